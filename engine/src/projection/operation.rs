//! The operations that a run is waiting on.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use musher_storage::Timestamp;

use crate::model::maps::OpMap;
use crate::model::{ChildStart, Failure, Payload, Policy};

static DEFAULT_POLICY: LazyLock<Policy> = LazyLock::new(Policy::new);

/// An operation that has no outcome yet.
#[derive(Debug)]
pub(crate) enum Operation {
    Activity(Box<ActivityCall>),
    Timer { until: Timestamp },
    Child { start: Arc<ChildStart>, started: bool, cancelled_at: Option<Timestamp> },
    Signal,
}

#[derive(Debug)]
pub(crate) struct ActivityCall {
    pub(crate) name: Cow<'static, str>,
    pub(crate) input: Payload,
    pub(crate) policy: Option<Arc<Policy>>,
    pub(crate) called_at: Timestamp,
    pub(crate) phase: Phase,
    /// The number of the latest attempt.
    pub(crate) attempt: u32,
    /// Attempts that are known never to have begun.
    pub(crate) withdrawn: u32,
    /// Whether the next attempt waits for its activity's hung threads.
    pub(crate) is_held: bool,
    /// Attempts that count against the retry policy.
    pub(crate) failures: u32,
    /// Crashes since an attempt last came to an end of its own.
    pub(crate) crashes: u32,
    /// Attempts that failed or were superseded.
    pub(crate) round: u32,
    /// Rises when an attempt is given up on, which makes its callback token void. One that was
    /// interrupted or failed to submit may have got its job through, so the next inherits its token.
    pub(crate) submission: u32,
    /// The latest attempt was cut short, and nothing has been decided since.
    pub(crate) interrupted: bool,
    pub(crate) last_failure: Option<Failure>,
    pub(crate) progress: Option<Payload>,
    /// When it was asked to stop, if its outcome is being waited for.
    pub(crate) cancelled_at: Option<Timestamp>,
    /// Whether history says that the latest attempt's job is to be stopped.
    pub(crate) is_job_stopping: bool,
}

#[derive(Debug)]
pub(crate) enum Phase {
    Queued { since: Timestamp },
    Running,
    Elsewhere { handle: Payload, began: Timestamp, attended: bool },
    Backoff { until: Timestamp },
}

/// A job that has yet to be told to stop.
#[derive(Debug)]
pub(crate) struct JobStop {
    pub(crate) activity: Cow<'static, str>,
    pub(crate) handle: Payload,
    pub(crate) round: u32,
    pub(crate) submission: u32,
}

impl Operation {
    /// When the wait for a cancelled operation's outcome ends, if it has a limit.
    pub(crate) fn wait_deadline(&self) -> Option<Timestamp> {
        let (cancelled_at, action) = match self {
            Self::Activity(call) => (call.cancelled_at?, call.policy().cancel_action()),
            Self::Child { start, cancelled_at, .. } => ((*cancelled_at)?, start.on_cancel),
            Self::Timer { .. } | Self::Signal => return None,
        };
        Some(cancelled_at + action.wait_limit()?)
    }

    fn alarm(&self) -> Option<Timestamp> {
        let own = match self {
            Self::Timer { until } => Some(*until),
            Self::Activity(call) => call.alarm(),
            Self::Child { .. } | Self::Signal => None,
        };
        own.into_iter().chain(self.wait_deadline()).min()
    }
}

impl ActivityCall {
    pub(crate) fn is_cancelling(&self) -> bool {
        self.cancelled_at.is_some()
    }

    pub(crate) fn policy(&self) -> &Policy {
        self.policy.as_deref().unwrap_or_else(|| &DEFAULT_POLICY)
    }

    pub(crate) fn total_deadline(&self) -> Option<Timestamp> {
        self.policy().total_timeout.map(|limit| self.called_at + limit)
    }

    pub(crate) fn has_attempt_out(&self) -> bool {
        matches!(self.phase, Phase::Running | Phase::Elsewhere { .. })
    }

    /// The deadlines of an attempt that runs here are not durable, since the attempt is not.
    fn alarm(&self) -> Option<Timestamp> {
        let of_phase = match self.phase {
            Phase::Backoff { until } => Some(until),
            Phase::Elsewhere { began, .. } => self.policy().timeout.map(|limit| began + limit),
            Phase::Queued { .. } | Phase::Running => None,
        };
        of_phase.into_iter().chain(self.total_deadline()).min()
    }
}

/// A run's open operations, with tallies that keep each step's cost independent of their number.
#[derive(Debug, Default)]
pub(crate) struct Operations {
    open: OpMap<Operation>,
    tally: Tally,
}

#[derive(Debug, Default)]
struct Tally {
    alarms: BTreeSet<(Timestamp, u32)>,
    retrying: BTreeSet<u32>,
    held: BTreeSet<u32>,
    open: isize,
    queued: isize,
    in_hand: isize,
}

impl Tally {
    fn count(&mut self, op: u32, operation: &Operation, present: bool) {
        fn set<T: Ord>(set: &mut BTreeSet<T>, item: T, present: bool) {
            _ = if present { set.insert(item) } else { set.remove(&item) };
        }
        let step = if present { 1 } else { -1 };
        self.open += step;
        if let Some(alarm) = operation.alarm() {
            set(&mut self.alarms, (alarm, op), present);
        }
        let Operation::Activity(call) = operation else { return };
        if call.failures > 0 {
            set(&mut self.retrying, op, present);
        }
        if call.is_held {
            set(&mut self.held, op, present);
        }
        match call.phase {
            Phase::Queued { .. } => self.queued += step,
            Phase::Running | Phase::Elsewhere { attended: true, .. } => self.in_hand += step,
            Phase::Elsewhere { .. } | Phase::Backoff { .. } => {}
        }
    }
}

impl Operations {
    pub(crate) fn get(&self, op: u32) -> Option<&Operation> {
        self.open.get(op)
    }

    pub(crate) fn len(&self) -> usize {
        self.tally.open as usize
    }

    pub(crate) fn activity(&self, op: u32) -> Option<&ActivityCall> {
        match self.open.get(op)? {
            Operation::Activity(call) => Some(call),
            _ => None,
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (u32, &Operation)> {
        self.open.iter()
    }

    pub(crate) fn activities(&self) -> impl Iterator<Item = (u32, &ActivityCall)> {
        self.iter().filter_map(|(op, operation)| match operation {
            Operation::Activity(call) => Some((op, &**call)),
            _ => None,
        })
    }

    /// The numbers of the activity calls that meet a condition, to go through while they change.
    pub(crate) fn calls_where(&self, wanted: impl Fn(&ActivityCall) -> bool) -> Vec<u32> {
        self.activities().filter(|(_, call)| wanted(call)).map(|(op, _)| op).collect()
    }

    pub(crate) fn next_alarm(&self) -> Option<(Timestamp, u32)> {
        self.tally.alarms.first().copied()
    }

    pub(crate) fn first_retrying(&self) -> Option<&ActivityCall> {
        self.activity(*self.tally.retrying.first()?)
    }

    pub(super) fn first_held(&self) -> Option<&ActivityCall> {
        self.activity(*self.tally.held.first()?)
    }

    pub(super) fn any_queued(&self) -> bool {
        self.tally.queued > 0
    }

    pub(super) fn any_in_hand(&self) -> bool {
        self.tally.in_hand > 0
    }

    pub(super) fn insert(&mut self, op: u32, operation: Operation) {
        self.tally.count(op, &operation, true);
        self.open.insert(op, operation);
    }

    pub(super) fn remove(&mut self, op: u32) -> Option<Operation> {
        let operation = self.open.remove(op)?;
        self.tally.count(op, &operation, false);
        Some(operation)
    }

    pub(super) fn change<T>(
        &mut self,
        op: u32,
        change: impl FnOnce(&mut Operation) -> Option<T>,
    ) -> Option<T> {
        let operation = self.open.get_mut(op)?;
        self.tally.count(op, operation, false);
        let changed = change(operation);
        self.tally.count(op, operation, true);
        changed
    }

    pub(super) fn change_activity(
        &mut self,
        op: u32,
        change: impl FnOnce(&mut ActivityCall) -> Option<()>,
    ) -> Option<()> {
        self.change(op, |operation| match operation {
            Operation::Activity(call) => change(call),
            _ => None,
        })
    }
}
