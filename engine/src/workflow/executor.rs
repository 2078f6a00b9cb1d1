//! The cache of futures.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;
use std::sync::Arc;

use musher_storage::RunKey;

use super::environment::{Environment, Progress};
use super::instance::{Instance, WorkflowCode};
use super::script::{Script, Turn};
use super::waker::{Alarm, RunWaker};
use super::{Activation, Interests, Task, Verdict};
use crate::model::maps::SerialMap;
use crate::model::{Event, EventKind, Stall};
use crate::registry::Registry;

/// The registered workflows' code.
pub(crate) struct Workflows {
    pub(crate) registry: Arc<Registry>,
    pub(crate) code: BTreeMap<String, WorkflowCode>,
}

/// Polls workflow code. It stays on one thread, so futures need not be `Send`.
pub(crate) struct Executor {
    env: Rc<Environment>,
    workflows: Arc<Workflows>,
    alarm: Alarm,
    instances: SerialMap<RunKey, Instance>,
}

impl Executor {
    /// `alarm` hears of wakes from outside.
    pub(crate) fn new(workflows: Arc<Workflows>, progress: Arc<Progress>, alarm: Alarm) -> Self {
        Self {
            env: Rc::new(Environment { registry: workflows.registry.clone(), progress }),
            workflows,
            alarm,
            instances: SerialMap::default(),
        }
    }

    /// An executor for replays that are thrown away, and that nobody watches.
    pub(crate) fn detached(workflows: Arc<Workflows>) -> Self {
        Self::new(workflows, Arc::default(), Arc::new(|_| {}))
    }

    /// Gives a verdict for each activation, and none for other tasks.
    pub(crate) fn perform(&mut self, task: Task) -> Option<(RunKey, Verdict)> {
        self.env.pulse();
        match task {
            Task::Activate(activation) => Some((activation.run, self.activate(activation))),
            Task::Forget(runs) => {
                for run in runs {
                    self.env.pulse();
                    self.instances.remove(&run);
                }
                None
            }
        }
    }

    pub(crate) fn has_future(&self, run: RunKey) -> bool {
        self.instances.contains_key(&run)
    }

    /// Replays a run, and says what its code is then open to.
    pub(crate) fn interests(mut self, activation: Activation) -> Result<Interests, Stall> {
        let run = activation.run;
        if let Verdict::Stalled(stall) = self.activate(Activation { keep: true, ..activation }) {
            return Err(stall);
        }
        Ok(self.instances.remove(&run).map(Instance::into_interests).unwrap_or_default())
    }

    /// Replays a run and follows its code onwards, to see whether it can read the signals that
    /// it holds. Returns the positions of those of which that is not known.
    pub(crate) fn check_signals(mut self, activation: Activation) -> Result<Vec<u32>, Stall> {
        let run = activation.run;
        if let Verdict::Stalled(stall) = self.activate(Activation { keep: true, ..activation }) {
            return Err(stall);
        }
        self.instances.remove(&run).map_or(Ok(Vec::new()), Instance::look_ahead)
    }

    pub(crate) fn activate(&mut self, activation: Activation) -> Verdict {
        let Activation { seen, length, now, mode, cut_at, set_aside, lists_unread, .. } =
            activation;
        let Activation { run, id, events, keep, probe, .. } = activation;
        let turn = Turn { seen, length, now, mode, cut_at, set_aside, lists_unread };
        let instance = match (events.first(), self.instances.entry(run)) {
            (Some((_, Event { kind: EventKind::Started(start), .. })), entry) => {
                let script = Script::new(self.env.clone(), run, id, start, turn);
                let workflow = self.workflows.code.get(&*start.workflow).cloned();
                let waker = RunWaker::new(run, self.alarm.clone());
                entry
                    .insert_entry(Instance::new(script, workflow, start.input.clone(), waker))
                    .into_mut()
            }
            (_, Entry::Occupied(entry)) => entry.into_mut(),
            (_, Entry::Vacant(_)) => return Verdict::FutureLost,
        };
        let (verdict, alive) = match (instance.advance(events, turn), probe) {
            (Err(stall), _) => (Verdict::Stalled(stall), false),
            (Ok(decisions), None) => {
                let alive = decisions.finish.is_none();
                (Verdict::Decided(decisions), alive)
            }
            (Ok(_), Some(probe)) => {
                let (answer, sound) = instance.probe(&probe);
                (Verdict::Answered { answer, kept: keep && sound }, sound)
            }
        };
        if !(keep && alive) {
            self.instances.remove(&run);
        }
        verdict
    }
}
