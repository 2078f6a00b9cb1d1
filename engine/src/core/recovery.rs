//! Taking up where the last process left off, and leaving in good order for the next.
//!
//! Nothing is loaded up front. Runs with work in hand come first in the wake index, so they are
//! found at once; the rest are loaded when their time or a request comes.
//!
//! An attempt that kills the process is counted in its history. Workflow code that does so leaves
//! no event, and would run again at every start. So after a few starts in a row that did not get
//! through what was overdue, the engine durably notes each run before it runs that run's code.

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::dispatch::Openings;
use super::log::Log;
use super::outcomes::Cause;
use super::residents::Resident;
use super::{Commit, Core, Effect};
use crate::model::envelope;
use crate::projection::Phase;
use crate::workflow::Task;
use crate::{Error, Filter, Interruption, RunKey, Stall, StallKind, Status, StopReason, Timestamp};

const FAILED_STARTS_BEFORE_CARE: u32 = 3;
const STRIKES_MAX: u32 = 2;
const STALLED_PAGE: usize = 64;
/// An overdue run can pass its trouble on by a message, which takes this many commits.
const SETTLING_COMMITS: u64 = 3;

/// What one process leaves in the store for the next, along with its queues' [`Openings`].
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Note {
    /// Starts in a row, this one included, that have not got through what was overdue.
    failed_starts: u32,
    /// The run whose code was running, and how many processes in a row have ended there.
    suspect: Option<(RunKey, u32)>,
}

pub(super) struct Recovery {
    opened_at: Timestamp,
    /// As the last process left it; `None` once this one has recovered.
    inherited: Option<Note>,
    /// As last noted, so that a restart does not let a queue exceed its rate.
    pub(super) openings: Openings,
    /// The commit by which everything overdue had been attended to.
    caught_up_at: Option<u64>,
    /// The stalled runs that are yet to be tried under this build.
    untried: Option<Filter>,
    /// The stalled runs that this process has tried.
    tried: FxHashSet<RunKey>,
}

impl Recovery {
    pub(super) fn begin(note: &[u8], now: Timestamp, log: &mut Log) -> Result<Self, Error> {
        let (inherited, openings) = match note {
            [] => Default::default(),
            _ => envelope::decode(note)
                .map_err(|problem| Error::damaged("the engine's note", problem))?,
        };
        let untried = Some(Filter::all().status(Status::Stalled).oldest_first());
        let recovery = Self { inherited: Some(inherited), openings, untried, ..Self::none(now) };
        log.set_note(recovery.note(None));
        Ok(recovery)
    }

    /// Leaves the note, and all that is overdue, to a later process.
    pub(super) fn none(now: Timestamp) -> Self {
        let (openings, tried) = Default::default();
        Self { opened_at: now, inherited: None, openings, caught_up_at: None, untried: None, tried }
    }

    fn note(&self, suspect: Option<(RunKey, u32)>) -> Vec<u8> {
        let failed_starts = self.inherited.map_or(0, |note| note.failed_starts.saturating_add(1));
        envelope::encode(&(Note { failed_starts, suspect }, &self.openings))
    }

    fn strikes(&self, run: RunKey) -> u32 {
        self.inherited
            .and_then(|note| note.suspect)
            .filter(|(key, _)| *key == run)
            .map_or(0, |(_, strikes)| strikes)
    }

    pub(super) fn check_innocent(&mut self, run: RunKey) -> Result<(), Stall> {
        if self.strikes(run) < STRIKES_MAX {
            return Ok(());
        }
        self.inherited.iter_mut().for_each(|note| note.suspect = None);
        let message =
            "the process keeps dying while this workflow's code runs; mend it and resume the run";
        Err(Stall::new(StallKind::Crashing, message))
    }

    pub(super) fn note_tried(&mut self, run: RunKey) {
        self.tried.insert(run);
    }

    pub(super) fn forget(&mut self, run: RunKey) {
        self.tried.remove(&run);
    }
}

impl Core {
    /// Takes up a run that has just been loaded.
    pub(super) fn recover(&mut self, run: &mut Resident) {
        if self.is_offline() {
            return;
        }
        let by_another_build = run.build != self.registry.build;
        self.take_up_offline_requests(run);
        self.resume_job_stops(run);
        let untried = run.stall.is_some() && run.is_open() && self.recovery.tried.insert(run.key);
        let stalled_before = run.stall.clone();
        // A run with an attempt running never leaves memory, so this one's process has died.
        for op in run.operations.calls_where(|call| matches!(call.phase, Phase::Running)) {
            self.interrupt(run, op, Interruption::Crash, Cause::Left);
        }
        self.tend_all(run);
        let worth_trying = stalled_before
            .filter(|stall| run.stall.as_ref() == Some(stall))
            .is_some_and(|stall| match stall.kind {
                StallKind::Interrupted => false,
                StallKind::Crashing => by_another_build,
                _ => true,
            });
        if untried && worth_trying && !run.paused {
            match self.registry.check_run(run) {
                Ok(()) => (run.on_trial, run.stirred) = (true, true),
                Err(stall) => self.stall(run, stall),
            }
        }
    }

    /// Gives some of the runs that stalled under an earlier process another try.
    pub(super) fn revisit_stalled(&mut self) -> bool {
        let Some(filter) = self.recovery.untried.take() else { return false };
        match self.log.list(&filter, STALLED_PAGE) {
            Ok(page) => {
                self.recovery.untried = page.next.map(|cursor| filter.after(cursor));
                page.runs.iter().for_each(|run| self.attend(run.key, |_, _| {}));
            }
            Err(error) => {
                tracing::error!(%error, "stalled runs cannot be listed, so they stay stalled")
            }
        }
        true
    }

    fn has_unloaded_runs_due(&self, by: Timestamp) -> bool {
        self.agenda.wanted().is_some() || self.agenda.first().is_some_and(|(time, _)| time <= by)
    }

    pub(super) fn is_loading_busy_runs(&self) -> bool {
        self.recovery.inherited.is_some() && self.has_unloaded_runs_due(Timestamp::EPOCH)
    }

    /// What must be durable before the executor takes this task, if the last starts went badly.
    pub(crate) fn precaution(&mut self, task: &Task) -> Option<Commit> {
        let Task::Activate(activation) = task else { return None };
        self.recovery.inherited.filter(|note| note.failed_starts >= FAILED_STARTS_BEFORE_CARE)?;
        self.log.set_note(self.recovery.note(None));
        let strikes = self.recovery.strikes(activation.run) + 1;
        Some(self.log.note_alone(self.recovery.note(Some((activation.run, strikes)))))
    }

    /// Clears the count of failed starts once everything overdue has been survived.
    pub(super) fn note_recovery(&mut self) {
        let recovery = &self.recovery;
        if recovery.inherited.is_none()
            || recovery.untried.is_some()
            || self.has_unloaded_runs_due(recovery.opened_at)
        {
            return;
        }
        let caught_up_at = *self.recovery.caught_up_at.get_or_insert(self.log.number());
        if (self.log.is_blank() && self.mail.ready.is_empty())
            || self.log.number() >= caught_up_at + SETTLING_COMMITS
        {
            self.mark_recovered();
        }
    }

    /// Has this commit hold the times at which rates next allow a start, if they have moved.
    pub(super) fn note_openings(&mut self) {
        let openings = self.gate_openings().unwrap_or_else(|| self.calls.dispatch.openings());
        if openings != self.recovery.openings {
            self.recovery.openings = openings;
            self.log.set_note(self.recovery.note(None));
        }
    }

    fn mark_recovered(&mut self) {
        if self.recovery.inherited.take().is_some() {
            self.meters.recovery.set(self.now.since(self.recovery.opened_at));
            self.log.set_note(self.recovery.note(None));
        }
    }

    /// Starts no more attempts, and asks those that are running to stop.
    pub(crate) fn begin_shutdown(&mut self) {
        self.shutting_down = true;
        for (_, line) in self.calls.working() {
            self.log.afterwards(Effect::Stop {
                line,
                reason: Some(StopReason::Shutdown),
                abandoned: false,
            });
        }
    }

    /// Tells all work to stop, when nothing more will be recorded.
    pub(crate) fn abandon_work(&mut self) {
        let current = self.calls.working();
        for line in current.iter().map(|(_, line)| line).chain(self.abandoned.lines()) {
            line.stop(Some(StopReason::Shutdown), true);
            line.lose_interest();
        }
    }

    /// Takes over the callers who waited on a core that crashed between two commits, as if each
    /// had asked again.
    pub(crate) fn adopt_callers(&mut self, crashed: Self) {
        self.observers = crashed.observers;
        self.retention.requests = crashed.retention.requests;
    }

    pub(crate) fn is_any_work_out(&self) -> bool {
        self.calls.dispatch.is_any_work_out() || self.abandoned.next_grace_end().is_some()
    }

    /// Gives up on the attempts that are still running. Jobs go on elsewhere.
    pub(crate) fn finish_shutdown(&mut self) {
        for (call, _) in self.calls.working() {
            self.attend(call.run, |core, run| {
                if run
                    .operations
                    .activity(call.op)
                    .is_some_and(|call| matches!(call.phase, Phase::Running))
                {
                    core.interrupt(
                        run,
                        call.op,
                        Interruption::Shutdown,
                        Cause::Stopped(StopReason::Shutdown),
                    );
                }
            });
            self.calls.end_work(call);
        }
        self.mark_recovered();
    }
}
