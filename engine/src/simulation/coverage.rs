//! Which kinds of event, request and fault have been exercised.

use std::collections::BTreeSet;

use musher_storage::Partition;

use super::faults::Fault;
use super::ledger::{Exit, Ledger};
use super::requests::Request;
use super::workload::TICK;
use crate::model::{
    AttemptEnd, Ending, EventKind, FailureKind, Interruption, Policy, StallKind, Timeout,
};

/// What a campaign has to come across, besides events, requests and faults.
pub(super) enum Situation {
    LeaseLapsed,
    Handover,
    /// A shard that has lost its lease tries to commit.
    CommitFenced,
    LetterLost,
    LetterLate,
    WorkTakenBack,
    ScheduledRun,
    ScheduledRunInGroup,
    /// Two partitions take turns in a queue with a rate.
    RateShared,
    /// Two partitions take turns in a queue with one place.
    PlaceShared,
}

pub(super) trait Kind {
    fn name(&self) -> &'static str;
}

/// The matches are exhaustive, so a new variant has to be listed, and then to be exercised.
macro_rules! kinds {
    ($($type:ident { $($variant:ident)+ })+) => {
        const ALL: &[&str] = &[$($(concat!(stringify!($type), "::", stringify!($variant)),)+)+];

        $(impl Kind for $type {
            fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => concat!(stringify!($type), "::", stringify!($variant)),)+
                }
            }
        })+
    };
}

kinds! {
    EventKind {
        Started Began BuildChanged ActivityCalled AttemptStarted ProgressReported JobSubmitted
        AttemptEnded RetryScheduled RetryDue TimerStarted TimerFired ChildCalled ChildStarted
        SignalSent OperationCancelling OperationCompleted OperationFailed ValueRecorded Patched
        SignalReceived SignalSetAside UpdateAccepted UpdateAnswered CancelRequested
        MessageDelivered Stalled Paused Resumed Forked Closed LateResult ResultDropped SignalsUnread
        JobStopping JobStopped Reseeded CallHeld CodeLagging CodeCaughtUp UpdateFailed Enqueued
        Admitted Rewound
    }
    AttemptEnd { Succeeded Failed Interrupted Withdrawn Cancelled Superseded }
    Interruption { Crash Shutdown Fork }
    Ending { Completed Failed Cancelled Terminated TimedOut Continued Rewound }
    Timeout { Queue Attempt Heartbeat Total Workflow }
    StallKind {
        Panicked Diverged Unregistered Undecodable InvalidCall ForeignFuture Blocked HistoryFull
        Interrupted Crashing
    }
    Request {
        Start Run Signal Garble Update Query Result Follow Subscribe Cancel Terminate Pause Resume
        SkipSignal RetryNow Supply Fork Purge Schedule Errand Callback
    }
    Fault {
        Crash Shutdown Redeploy CommitRefused CommitUnknown Takeover CutOff ReadFails ClockLeaps
        ClockStepsBack Freeze FuturesLost SlowCode ResultLost ResultRepeated ResultLate
        ReportsReordered
    }
    Exit { Crash StorageFailure Shutdown }
    Situation {
        LeaseLapsed Handover CommitFenced LetterLost LetterLate WorkTakenBack ScheduledRun
        ScheduledRunInGroup RateShared PlaceShared
    }
}

#[derive(Default)]
pub(super) struct Coverage(BTreeSet<&'static str>);

impl Coverage {
    pub(super) fn note(&mut self, kind: &impl Kind) {
        self.0.insert(kind.name());
    }

    /// Takes in one simulation. A request counts only if it succeeded.
    pub(super) fn add(&mut self, faults: &Self, ledger: &Ledger) {
        self.0.extend(&faults.0);
        ledger
            .runs
            .values()
            .chain(ledger.other_runs.values())
            .flat_map(|run| run.own())
            .for_each(|entry| self.note_event(entry.kind()));
        ledger.tenures.iter().filter_map(|it| it.exit).for_each(|exit| self.note(&exit));
        let granted = ledger.exchanges.iter().filter(|it| matches!(it.answer, Some((_, Ok(_)))));
        granted.for_each(|exchange| self.note(&exchange.request));
        let is_group = ledger.tenures.iter().any(|tenure| tenure.partition.is_some());
        if ledger.other_runs.values().any(|run| *run.start.workflow == *TICK.name()) {
            self.note(if is_group {
                &Situation::ScheduledRunInGroup
            } else {
                &Situation::ScheduledRun
            });
        }
        for (queue, situation) in
            [("paced", Situation::RateShared), ("narrow", Situation::PlaceShared)]
        {
            let is_in_queue =
                |call| ledger.policy(call).and_then(Policy::queue_name) == Some(queue);
            let attempts =
                ledger.attempts().filter(|attempt| is_group && is_in_queue(attempt.call));
            let partitions: BTreeSet<_> =
                attempts.map(|it| Partition::from(it.call.run.0)).collect();
            if partitions.len() > 1 {
                self.note(&situation);
            }
        }
    }

    fn note_event(&mut self, event: &EventKind) {
        self.note(event);
        match event {
            EventKind::Closed(ending) => self.note(ending),
            EventKind::Stalled { stall, .. } => self.note(&stall.kind),
            EventKind::AttemptEnded { end, .. } => {
                self.note(end);
                if let AttemptEnd::Interrupted(interruption) = end {
                    self.note(interruption);
                }
            }
            EventKind::OperationFailed { failure, .. } => {
                if let FailureKind::TimedOut(timeout) = failure.kind() {
                    self.note(&timeout);
                }
            }
            _ => {}
        }
    }

    pub(super) fn missing(&self) -> Vec<&'static str> {
        ALL.iter().copied().filter(|name| !self.0.contains(name)).collect()
    }
}
