//! Holding recorded runs against code, with no engine.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use musher_storage::{Filter, Store};

use super::{History, for_each_run};
use crate::model::{Error, Event, EventKind, Stall};
use crate::projection::{Run, RunInfo, fetch_values, read_events};
use crate::registry::Registry;
use crate::workflow::{Activation, Executor, Mode, Verdict, Workflows};

/// Replays histories against this build's workflows. It runs no activity, and records nothing.
///
/// ```
/// # use musher::{Engine, Workflow};
/// # use std::time::Duration;
/// const NAP: Workflow<(), ()> = Workflow::new("nap");
///
/// let old = Engine::builder().workflow(NAP, |ctx, ()| ctx.sleep(Duration::from_secs(60))).test()?;
/// let history = old.start(NAP, "first", ()).wait()?.history().wait()?;
///
/// let new = Engine::builder().workflow(NAP, |_, ()| async { Ok(()) }).replayer()?;
/// assert!(new.replay(&history).is_err(), "the timer is gone");
/// # Ok::<(), musher::Error>(())
/// ```
#[derive(Clone)]
pub struct Replayer {
    pub(super) registry: Arc<Registry>,
    workflows: Arc<Workflows>,
}

/// What [`Replayer::check`] found. It prints as a report.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use]
pub struct DeployCheck {
    /// How many open runs were replayed.
    pub runs: usize,
    /// Those that would stall under this build, and why.
    pub stalls: Vec<(RunInfo, Stall)>,
    /// The names of signals that runs have yet to read, and that could not be checked: the
    /// code was not seen to come to them, and their types are not
    /// [declared](crate::Builder::declare_signal).
    pub unchecked_signals: BTreeSet<String>,
}

impl Replayer {
    pub(crate) fn new(workflows: Arc<Workflows>) -> Self {
        Self { registry: workflows.registry.clone(), workflows }
    }

    /// Checks that the code asks for what the history records. No activity need be registered.
    ///
    /// A mismatch is an [`Error::Stalled`] that names the event, both sides, and the source line.
    pub fn replay(&self, history: &History) -> Result<(), Error> {
        let run = history.fold()?;
        let activation = self.activation(&run, history.events().to_vec(), Mode::Past);
        match activation.map(|activation| self.executor().activate(activation)) {
            Err(stall) | Ok(Verdict::Stalled(stall)) => Err(run.stalled(stall)),
            Ok(_) => Ok(()),
        }
    }

    /// The deploy check: replays every open run of a store, and lists those that would stall.
    ///
    /// A run that holds unread signals is also followed onwards with made-up results, to see
    /// whether the code can read them. No activity or side effect runs.
    ///
    /// To check the runs of a live service, give it a backup.
    pub fn check(&self, store: &dyn Store) -> Result<DeployCheck, Error> {
        let mut report =
            DeployCheck { runs: 0, stalls: Vec::new(), unchecked_signals: BTreeSet::new() };
        for_each_run(store, Filter::all().open().oldest_first(), |summary| {
            let mut events = read_events(store, summary.key)?;
            fetch_values(store, summary.key, &mut events)?;
            let run = Run::fold(summary.key, summary.id.clone(), &events)?;
            report.runs += 1;
            if let Err(stall) = self.check_run(&run, events, &mut report.unchecked_signals) {
                report.stalls.push((RunInfo::decode(summary)?, stall));
            }
            Ok(())
        })?;
        Ok(report)
    }

    pub(crate) fn check_run(
        &self,
        run: &Run,
        events: Vec<Event>,
        unchecked: &mut BTreeSet<String>,
    ) -> Result<(), Stall> {
        self.registry.check_run(run)?;
        let signals = (0..).zip(&events).filter_map(|(position, event)| match &event.kind {
            EventKind::SignalReceived { name, value, .. } => {
                Some((position, name.clone(), value.clone()))
            }
            _ => None,
        });
        let mut signals: Vec<_> = signals.collect();
        let unread = self.executor().check_signals(self.activation(run, events, Mode::Dry)?)?;
        signals.retain(|(position, ..)| unread.binary_search(position).is_ok());
        for (position, name, value) in signals {
            if self.registry.signals.contains_key(&*name) {
                let checked = self.registry.check_signal(&name, &value);
                checked.map_err(|error| Stall::unreadable_signal(position, error))?;
            } else {
                unchecked.insert(name.into_owned());
            }
        }
        Ok(())
    }

    pub(super) fn executor(&self) -> Executor {
        Executor::detached(self.workflows.clone())
    }

    fn activation(&self, run: &Run, events: Vec<Event>, mode: Mode) -> Result<Activation, Stall> {
        // A run that has yet to begin has no code to replay, but needs its workflow all the same.
        let name = &run.start.workflow;
        let def = self
            .registry
            .workflows
            .get(&**name)
            .ok_or_else(|| Stall::unregistered("workflow", name))?;
        (def.check_input)(&self.registry.payloads, &run.start.input, &"the workflow's input")
            .map_err(Stall::undecodable)?;
        Ok(Activation::new(run, (0..).zip(events).collect(), mode))
    }
}

impl fmt::Display for DeployCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} open runs would stall", self.stalls.len(), self.runs)?;
        self.stalls.iter().try_for_each(|(run, stall)| write!(f, "\n  {}: {stall}", run.id))?;
        self.unchecked_signals.iter().try_for_each(|name| {
            write!(f, "\nunread `{name}` signals were not checked; add `Builder::declare_signal`")
        })
    }
}

impl std::fmt::Debug for Replayer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Replayer").finish_non_exhaustive()
    }
}
