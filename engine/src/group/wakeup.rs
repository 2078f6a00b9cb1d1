//! Waking the membership thread, and telling it why.

use std::time::Instant;

use musher_storage::postgres::News;
use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub(super) struct Wakeup {
    reasons: Mutex<Reasons>,
    woken: Condvar,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Reasons {
    pub(super) letters: bool,
    pub(super) roster: bool,
    /// With the time that attempts have to end.
    pub(super) leave: Option<Option<Instant>>,
}

impl Wakeup {
    pub(super) fn wake(&self) {
        self.announce(News::Letters);
    }

    pub(super) fn announce(&self, news: News) {
        self.note(|reasons| match news {
            News::Letters => reasons.letters = true,
            News::Roster => reasons.roster = true,
        });
    }

    pub(super) fn ask_to_leave(&self, until: Option<Instant>) {
        self.note(|reasons| reasons.leave = Some(until));
    }

    fn note(&self, change: impl FnOnce(&mut Reasons)) {
        change(&mut self.reasons.lock());
        self.woken.notify_one();
    }

    pub(super) fn wait(&self, until: Instant) -> Reasons {
        let mut reasons = self.reasons.lock();
        self.woken.wait_while_until(&mut reasons, |reasons| *reasons == Reasons::default(), until);
        std::mem::take(&mut reasons)
    }
}
