//! Taking up where the last process left off.
//!
//! Nothing is loaded up front. Runs with work in hand come first in the wake index, so they are
//! found at once; the rest are loaded when their time or a request comes.
//!
//! An attempt that kills the process is counted in its history. Workflow code that does so leaves
//! no event, and would run again at every start. So after a few starts in a row that did not get
//! through what was overdue, the engine durably notes each run before it runs that run's code.

use musher_storage::{Filter, RunKey, Status, Timestamp};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::commit::{Commit, Log};
use crate::dispatch::Openings;
use crate::model::{Error, Stall, StallKind, envelope};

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
    openings: Openings,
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

    /// What must be durable before this run's code runs, if the last starts went badly.
    pub(super) fn precaution(&self, run: RunKey, log: &mut Log) -> Option<Commit> {
        self.inherited.filter(|note| note.failed_starts >= FAILED_STARTS_BEFORE_CARE)?;
        log.set_note(self.note(None));
        Some(log.note_alone(self.note(Some((run, self.strikes(run) + 1)))))
    }

    /// Returns whether this is the first time.
    pub(super) fn note_tried(&mut self, run: RunKey) -> bool {
        self.tried.insert(run)
    }

    pub(super) fn forget(&mut self, run: RunKey) {
        self.tried.remove(&run);
    }

    /// Some more of the runs that stalled under an earlier process, unless all have been given.
    pub(super) fn next_stalled(&mut self, log: &mut Log) -> Option<Vec<RunKey>> {
        let filter = self.untried.take()?;
        let warn = |error: &Error| tracing::error!(%error, "stalled runs cannot be listed, so they stay stalled");
        let page = log.list(&filter, STALLED_PAGE).inspect_err(warn).ok()?;
        self.untried = page.next.map(|cursor| filter.after(cursor));
        Some(page.runs.iter().map(|run| run.key).collect())
    }

    /// When this process opened the store, unless it has recovered since.
    pub(super) fn under_way_since(&self) -> Option<Timestamp> {
        self.inherited.map(|_| self.opened_at)
    }

    /// Hears that all overdue runs have been loaded. Returns whether they have been survived.
    pub(super) fn has_survived(&mut self, is_quiet: bool, log: &Log) -> bool {
        self.untried.is_none() && {
            let caught_up_at = *self.caught_up_at.get_or_insert(log.number());
            is_quiet || log.number() >= caught_up_at + SETTLING_COMMITS
        }
    }

    /// Clears the count of failed starts.
    pub(super) fn finish(&mut self, log: &mut Log) {
        self.inherited = None;
        log.set_note(self.note(None));
    }

    pub(super) fn openings(&self) -> &Openings {
        &self.openings
    }

    /// Has this commit hold the times at which rates next allow a start, if they have moved.
    pub(super) fn note_openings(&mut self, openings: Openings, log: &mut Log) {
        if openings != self.openings {
            self.openings = openings;
            log.set_note(self.note(None));
        }
    }
}
