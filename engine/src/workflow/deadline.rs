//! The deadlines around the code that is being polled, and which of its waits they reach.

use std::collections::BTreeMap;
use std::task::Poll;

use crate::Failure;

/// Code that asks this often for what a deadline refuses is taken to be ignoring it.
const REFUSALS_MAX: u32 = 100_000;

/// Deadlines are numbered as they begin, and those numbered below a shield do not reach past it.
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
        self.number >= shield.0
    }
}

impl Deadlines {
    pub(super) fn begin(&mut self) -> Deadline {
        let number = self.begun;
        self.begun += 1;
        Deadline { number, ..Deadline::default() }
    }

    /// A shield against every deadline that has begun.
    pub(super) fn shield(&self) -> Shield {
        Shield(self.begun)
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
