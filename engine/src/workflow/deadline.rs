//! The deadlines around the code that is being polled, and which of its waits they reach.

use std::collections::BTreeMap;
use std::task::Poll;

use crate::model::Failure;

/// Code that asks this often for what a deadline refuses is taken to be ignoring it.
const REFUSALS_MAX: u32 = 100_000;

/// Deadlines are numbered from 1 as they begin, and those numbered below a shield do not reach past
/// it. The default is no shield.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Shield(u32);

impl Shield {
    /// For a wait that no deadline cancels or waits for.
    pub(super) const APART: Self = Self(u32::MAX);
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Wait {
    Operation(u32),
    Listener(u64),
}

#[derive(Default)]
pub(super) struct Deadlines {
    begun: u32,
    /// Outermost first.
    around: Vec<Deadline>,
}

#[derive(Default)]
pub(super) struct Deadline {
    number: u32,
    pub(super) phase: Phase,
    /// What the code inside waits for, and whether the deadline reaches it. Some may have ended.
    pub(super) waits: BTreeMap<Wait, bool>,
    /// Operations that were dropped after it passed, whose ends it must wait for.
    pub(super) stragglers: Vec<u32>,
    /// Calls and children that succeeded after it had cancelled them, unless the code inside has
    /// gone on to compensate.
    pub(super) late_successes: Vec<u32>,
    /// Whether its own context is shielded, so that a shield cannot mean compensation.
    is_shielded: bool,
    /// Whether some wait inside has failed by it.
    is_noticed: bool,
    refusals: u32,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Ahead,
    Passed,
    /// It is dropping the code inside, as a run of the first edition recorded.
    Dropping,
}

impl Deadline {
    fn reaches(&self, shield: Shield) -> bool {
        // What is shielded and comes after a failure is compensation, wherever its shield was made.
        let is_compensation = self.is_noticed && !self.is_shielded && shield != Shield::default();
        self.number >= shield.0 && !is_compensation
    }
}

impl Deadlines {
    pub(super) fn begin(&mut self, is_shielded: bool) -> Deadline {
        self.begun += 1;
        Deadline { number: self.begun, is_shielded, ..Deadline::default() }
    }

    /// A shield against every deadline that has begun.
    pub(super) fn shield(&self) -> Shield {
        Shield(self.begun + 1)
    }

    pub(super) fn enter(&mut self, deadline: Deadline) {
        self.around.push(deadline);
    }

    pub(super) fn leave(&mut self) -> Deadline {
        self.around.pop().unwrap_or_default()
    }

    pub(super) fn note_wait(&mut self, wait: Wait, shield: Shield) {
        for deadline in self.around.iter_mut().filter(|_| shield != Shield::APART) {
            deadline.waits.insert(wait, deadline.reaches(shield));
        }
    }

    /// Notes that the code inside has read the outcome of an operation that a deadline cancelled.
    pub(super) fn note_overdue(&mut self, success: Option<u32>) {
        for deadline in self.around.iter_mut().filter(|it| it.phase == Phase::Passed) {
            deadline.is_noticed |= success.is_none();
            deadline.late_successes.extend(success);
        }
    }

    /// Notes that a call or a child has begun, which past a deadline is compensation.
    pub(super) fn note_action(&mut self) {
        self.around.iter_mut().for_each(|deadline| deadline.late_successes.clear());
    }

    /// Keeps the deadlines further out from reporting these again.
    pub(super) fn forget_successes(&mut self, ops: &[u32]) {
        self.around.iter_mut().for_each(|it| it.late_successes.retain(|op| !ops.contains(op)));
    }

    pub(super) fn forget_wait(&mut self, wait: Wait) {
        self.around.iter_mut().for_each(|deadline| _ = deadline.waits.remove(&wait));
    }

    pub(super) fn has_passed(&mut self, shield: Shield) -> bool {
        self.passed(shield).is_some()
    }

    /// What a wait gets if a deadline has passed: a failure, or at last no answer at all.
    pub(super) fn refusal(&mut self, shield: Shield) -> Option<Poll<Failure>> {
        let deadline = self.passed(shield)?;
        deadline.refusals = deadline.refusals.saturating_add(1);
        deadline.is_noticed = true;
        let is_ignored = deadline.refusals > REFUSALS_MAX;
        Some(if is_ignored { Poll::Pending } else { Poll::Ready(Failure::cancelled()) })
    }

    /// Has a deadline wait for an operation that is being dropped, and says whether one will.
    pub(super) fn adopt(&mut self, op: u32, shield: Shield, is_waited_for: bool) -> bool {
        let adopter = match self.around.last_mut() {
            Some(deadline) if deadline.phase == Phase::Dropping => {
                is_waited_for.then_some(deadline)
            }
            _ => self.passed(shield),
        };
        adopter.map(|deadline| deadline.stragglers.push(op)).is_some()
    }

    fn passed(&mut self, shield: Shield) -> Option<&mut Deadline> {
        let mut innermost_first = self.around.iter_mut().rev();
        innermost_first.find(|it| it.phase == Phase::Passed && it.reaches(shield))
    }
}
