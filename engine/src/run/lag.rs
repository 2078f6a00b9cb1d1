//! Committing a run's events while its code is still at work on them.
//!
//! An event usually shares a commit with what the code decides on it, so replay takes every event
//! as handled. When the shard goes on without the code, history has to say where that stands.

use super::state::Purpose;
use super::txn::RunTxn;
use crate::model::EventKind;

impl RunTxn<'_> {
    /// Brings history into line with the code, after any rule but the one that begins a turn.
    pub(crate) fn reconcile_lag(&mut self) {
        let (run, code) = (&*self.run, &self.run.code);
        if !(run.is_lagging || run.is_having_turn()) || self.registry.is_offline() {
            return;
        }
        let purpose = code.turn.as_ref().map(|turn| &turn.purpose);
        let is_behind = match run.is_open() {
            true => code.has_news || matches!(purpose, Some(Purpose::HandleEvents)),
            false => code.owes_unread_list || matches!(purpose, Some(Purpose::ListUnread)),
        };
        // A halt says as much already.
        let is_said =
            (run.is_open() && run.is_halted()) || (run.is_lagging && run.seen == code.handled);
        if !is_behind {
            self.end_lag();
        } else if run.is_having_turn() && !is_said {
            self.record(EventKind::CodeLagging { seen: code.handled });
        }
    }

    pub(super) fn end_lag(&mut self) {
        if self.run.is_lagging {
            self.record(EventKind::CodeCaughtUp);
        }
    }

    /// Takes up the turn that an earlier process did not see the end of.
    pub(super) fn resume_lagging_turn(&mut self) {
        match (self.run.is_lagging, self.run.is_open()) {
            (true, true) => self.run.code.has_news = true,
            (true, false) => self.run.code.owes_unread_list = true,
            (false, _) => {}
        }
    }
}
