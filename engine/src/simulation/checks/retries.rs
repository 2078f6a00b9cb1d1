//! Promise 3: an unfinished activity runs again under the same key, as often as its policy says,
//! and history says why.

use std::collections::BTreeMap;

use super::{Call, Checked};
use crate::model::{
    AttemptEnd, EventKind, Failure, FailureKind, Interruption, OnInterrupt, Timeout,
};
use crate::simulation::ledger::{Entry, Exit, Ledger};
use crate::simulation::workload::{ATTEMPT_LIMITS, retry};

pub(super) fn check(ledger: &Ledger, calls: &[Call<'_>]) -> Checked {
    let (mut keys, mut owners) = (BTreeMap::new(), BTreeMap::new());
    for work in &ledger.executions {
        let key = &work.idempotency_key;
        ensure!(*keys.entry(work.call).or_insert(key) == key, "the key changed for {work:?}");
        ensure!(*owners.entry(key).or_insert(work.call) == work.call, "{work:?} has another's key");
    }
    // A fork may cut a call's history anywhere, and is documented to run it again.
    for call in calls.iter().filter(|call| !call.entries[0].is_copy) {
        let mut course = Course::new(ledger, call);
        let checked = call.entries.iter().try_for_each(|entry| course.follow(entry));
        checked.map_err(|problem| format!("{call}: {problem}"))?;
    }
    Ok(())
}

/// A call's life so far.
struct Course<'a> {
    ledger: &'a Ledger,
    call: &'a Call<'a>,
    /// Zero for none.
    limit: u32,
    attempts: u32,
    failures: u32,
    out: Option<&'a Entry>,
    interruption: Option<&'a Entry>,
    /// Whether the attempt that ended last came after one that was interrupted.
    followed_interruption: bool,
    /// Whether the last attempt to have begun was interrupted.
    is_interrupted: bool,
    progress: Option<u64>,
    is_cancelling: bool,
}

impl<'a> Course<'a> {
    fn new(ledger: &'a Ledger, call: &'a Call<'a>) -> Self {
        let limit = ATTEMPT_LIMITS.into_iter().find(|it| call.policy.retry == Some(retry(*it)));
        let (attempts, failures, out, interruption, progress, is_cancelling) = Default::default();
        let limit = limit.unwrap_or(0);
        Self {
            followed_interruption: false,
            is_interrupted: false,
            ledger,
            call,
            limit,
            attempts,
            failures,
            out,
            interruption,
            progress,
            is_cancelling,
        }
    }

    fn on_interrupt(&self) -> OnInterrupt {
        let default = if self.limit == 1 { OnInterrupt::Fail } else { OnInterrupt::Repeat };
        self.call.policy.on_interrupt.unwrap_or(default)
    }

    fn has_retries_left(&self) -> bool {
        self.limit == 0 || self.failures < self.limit
    }

    fn follow(&mut self, entry: &'a Entry) -> Checked {
        match entry.kind() {
            EventKind::AttemptStarted { .. } => return self.start(entry),
            EventKind::AttemptEnded { end, .. } => return self.end(entry, end),
            EventKind::OperationFailed { failure, .. } => return self.fail(failure),
            EventKind::ProgressReported { progress, .. } => self.progress = progress.decode().ok(),
            EventKind::OperationCancelling { .. } => self.is_cancelling = true,
            _ => {}
        }
        Ok(())
    }

    fn start(&mut self, entry: &'a Entry) -> Checked {
        self.attempts += 1;
        ensure!(self.out.replace(entry).is_none(), "history does not say why an attempt ended");
        ensure!(self.has_retries_left(), "it has more attempts than its policy allows");
        if let Some(interruption) = self.interruption.take() {
            let between =
                &self.call.run.entries[interruption.position as usize..entry.position as usize];
            let may_repeat = match self.on_interrupt() {
                OnInterrupt::Repeat => true,
                OnInterrupt::Fail => false,
                OnInterrupt::Stall => between.iter().any(|it| *it.kind() == EventKind::Resumed),
            };
            ensure!(may_repeat, "an interrupted attempt was repeated against its policy");
        }
        let work = self.ledger.attempt(self.call.id, self.attempts);
        let inherits = work.is_none_or(|work| work.inherited_progress == self.progress);
        ensure!(inherits, "attempt {} was not given the last progress", self.attempts);
        Ok(())
    }

    fn end(&mut self, entry: &'a Entry, end: &AttemptEnd) -> Checked {
        let tenure = self.out.take().map(|start| start.gathering.tenure);
        self.followed_interruption = self.is_interrupted;
        if *end != AttemptEnd::Withdrawn {
            self.is_interrupted = matches!(end, AttemptEnd::Interrupted(_));
        }
        self.interruption = matches!(end, AttemptEnd::Interrupted(_)).then_some(entry);
        match end {
            AttemptEnd::Failed(_) => self.failures += 1,
            AttemptEnd::Interrupted(Interruption::Crash) => {
                let died = tenure.filter(|tenure| *tenure < entry.gathering.tenure);
                let exit = died.and_then(|tenure| self.ledger.tenures[tenure].exit);
                ensure!(
                    exit.is_some_and(|it| it != Exit::Shutdown),
                    "it blames a crash that never was"
                );
            }
            AttemptEnd::Withdrawn => {
                let work = self.ledger.attempt(self.call.id, self.attempts);
                ensure!(
                    work.is_none_or(|it| it.signs_of_life.is_empty()),
                    "a withdrawn attempt began"
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn fail(&self, failure: &Failure) -> Checked {
        let has_deadline =
            self.call.policy.total_timeout.is_some() || self.call.run.start.deadline.is_some();
        let is_right = match failure.kind() {
            FailureKind::Interrupted => {
                self.interruption.is_some() && self.on_interrupt() == OnInterrupt::Fail
                    || self.is_cancelling && self.followed_interruption
            }
            FailureKind::Application
            | FailureKind::TimedOut(Timeout::Attempt | Timeout::Heartbeat) => {
                failure.is_permanent()
                    || !self.has_retries_left()
                    || self.is_cancelling
                    || has_deadline
            }
            _ => true,
        };
        ensure!(is_right, "it failed with {failure:?} when its policy says otherwise");
        Ok(())
    }
}
