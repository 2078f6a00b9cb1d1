//! Asking a run's code about any point of its history.

use super::{History, Replayer};
use crate::projection::Run;
use crate::workflow::{Activation, Executor, Mode, Probe, Question, Verdict};
use crate::{Client, Data, Error, Query};

/// The messages that a run's code is open to. See [`Replayer::interests`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interests {
    /// The signals that it is waiting for.
    pub signals: Vec<String>,
    /// The signals that have come, and that it has not taken.
    pub unread_signals: Vec<String>,
    /// The queries that it answers.
    pub queries: Vec<String>,
    /// The updates that it takes.
    pub updates: Vec<String>,
}

impl Client {
    /// A [`Replayer`] of this engine's code.
    pub fn replayer(&self) -> Replayer {
        Replayer { registry: self.registry() }
    }
}

/// Questions about the end of a history, which [may be cut short](History::as_of). The workflow's
/// code runs on the calling thread, where no watchdog guards it.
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
        let probe = Some(Probe { question: Question::Query, name: query.name, input });
        match Executor::detached(self.registry.clone()).activate(Activation { probe, ..activation })
        {
            Verdict::Answered { answer, .. } => payloads.decode(&answer?, "the answer"),
            Verdict::Stalled(stall) => Err(run.stalled(stall)),
            Verdict::Decided(_) => Err(run.cannot("answer a query")),
        }
    }

    /// What the run's code is open to: nothing, once it has returned.
    pub fn interests(&self, history: &History) -> Result<Interests, Error> {
        let (run, activation) = self.prepare(history)?;
        let interests = Executor::detached(self.registry.clone()).interests(activation);
        interests.map_err(|stall| run.stalled(stall))
    }

    fn prepare(&self, history: &History) -> Result<(Run, Activation), Error> {
        if self.registry.is_offline() {
            return Err(Error::Offline("run a workflow's code"));
        }
        let run = history.fold()?;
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
