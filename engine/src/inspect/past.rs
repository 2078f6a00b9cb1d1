//! Asking a run's code about any point of its history.

use super::{History, Replayer};
use crate::model::{Data, Error, Query};
use crate::projection::Run;
use crate::workflow::{Activation, Interests, Mode, Probe, Question, Verdict};

/// Questions about the end of a history, which [may be cut short](History::as_of). The workflow's
/// code runs on the calling thread, where no watchdog guards it. So a run that is stalled because
/// its code [blocks](crate::StallKind::Blocked) or [crashes](crate::StallKind::Crashing) is not
/// replayed, and gives [`Error::Stalled`].
impl Replayer {
    /// Answers a query as the run would have.
    pub fn query<I: Data, A: Data>(
        &self,
        history: &History,
        query: Query<I, A>,
        input: I,
    ) -> Result<A, Error> {
        let (run, activation) = self.prepare(history)?;
        let payloads = &self.registry.payloads;
        let input = payloads.encode(&input, format_args!("the input of `{}`", query.name))?;
        let probe = Some(Box::new(Probe { question: Question::Query, name: query.name, input }));
        match self.executor().activate(Activation { probe, ..activation }) {
            Verdict::Answered { answer, .. } => payloads.decode(&answer?, "the answer"),
            Verdict::Stalled(stall) => Err(run.stalled(stall)),
            Verdict::Decided(_) | Verdict::FutureLost => Err(run.cannot("answer a query")),
        }
    }

    /// What the run's code is open to: nothing, once it has returned.
    pub fn interests(&self, history: &History) -> Result<Interests, Error> {
        let (run, activation) = self.prepare(history)?;
        let interests = self.executor().interests(activation);
        interests.map_err(|stall| run.stalled(stall))
    }

    fn prepare(&self, history: &History) -> Result<(Run, Activation), Error> {
        self.registry.check_online("run a workflow's code")?;
        let run = history.fold()?;
        run.check_safe_to_replay()?;
        if let Some(stall) = history.later_stall().filter(|stall| stall.harms_the_process()) {
            return Err(run.stalled(stall.clone()));
        }
        let events = (0..).zip(history.events().iter().cloned()).collect();
        let seen = if run.is_halted() { run.seen } else { run.length };
        let activation = Activation {
            seen,
            cut_at: Some(run.closing.as_ref().map_or(run.last_at, |closing| closing.at)),
            ..Activation::new(&run, events, Mode::Past)
        };
        Ok((run, activation))
    }
}
