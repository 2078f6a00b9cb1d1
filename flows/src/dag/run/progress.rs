//! Where one task of a run stands.

use std::collections::BTreeMap;

use musher::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::dag::model::{RESULT_KEY, is_default};
use crate::dag::rule::Tally;
use crate::{Node, NodeState};

/// An instance of a task: its position in the run's tasks, and its index if it has been expanded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub(super) task: usize,
    pub(super) index: Option<u32>,
}

/// A task, or one index of a mapped task. A rerun starts from those of the run before.
///
/// A mapped task is its own one instance until it is expanded, as in Airflow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::dag) struct Progress {
    pub(in crate::dag) node: Node,
    pub(super) tries: u32,
    /// Since it was last cleared.
    pub(super) retries: u32,
    pub(super) pushed: Map<String, Value>,
    /// For each key, how many values had been passed on in the run before it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) ranks: BTreeMap<String, u64>,
    /// The Oozie job that it last started, whose finished actions its next try skips.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) last_job: Option<String>,
    /// The tasks that its result has had skipped.
    pub(super) skips: Vec<String>,
    /// The length of its result, if tasks are mapped over that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) length: Option<u32>,
    /// Airflow's state store, which lasts from try to try.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) stored: Map<String, Value>,
    /// Every index that it has had. Those past `width` only keep their try numbers and logs.
    #[serde(default, skip_serializing_if = "is_default")]
    mapped: Vec<Progress>,
    /// How many instances it is expanded into.
    #[serde(default, skip_serializing_if = "is_default")]
    width: u32,
    #[serde(skip)]
    pub(super) suspension: Option<Suspension>,
}

/// Why a try that is under way has no process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Suspension {
    Rescheduled,
    Deferred,
}

impl Key {
    pub(super) fn whole(task: usize) -> Self {
        Self { task, index: None }
    }
}

/// A task and its instances.
impl Progress {
    pub(super) fn is_expanded(&self) -> bool {
        self.width > 0
    }

    pub(super) fn indexes(&self) -> impl Iterator<Item = Option<u32>> + use<> {
        (!self.is_expanded()).then_some(None).into_iter().chain((0..self.width).map(Some))
    }

    pub(super) fn instances(&self) -> &[Progress] {
        match self.mapped.get(..self.width as usize) {
            Some(mapped) if self.is_expanded() => mapped,
            _ => std::slice::from_ref(self),
        }
    }

    /// The instance with this index, unless the task has none such now.
    pub(super) fn instance(&self, index: Option<u32>) -> Option<&Progress> {
        let place = index.filter(|_| self.is_expanded()).map(|index| index as usize);
        let is_whole = index.is_none() && !self.is_expanded();
        self.instances().get(place.or(is_whole.then_some(0))?)
    }

    /// Gives what is kept for an index that it has or has had, and otherwise the task itself.
    pub(super) fn at(&mut self, index: Option<u32>) -> &mut Progress {
        match index.map(|index| index as usize).filter(|index| *index < self.mapped.len()) {
            Some(index) => &mut self.mapped[index],
            None => self,
        }
    }

    pub(super) fn expand(&mut self, width: u32) {
        let (name, kind) = (&self.node.name, &self.node.kind);
        let new = (self.mapped.len()..width as usize).map(|index| Progress {
            node: Node { name: format!("{name}[{index}]"), kind: kind.clone(), ..Node::default() },
            ..Progress::default()
        });
        self.mapped.extend(new);
        self.width = width;
    }

    pub(super) fn tally(&self) -> Tally {
        Tally::of(self.instances().iter().map(|it| it.node.state))
    }

    pub(super) fn has_ended(&self) -> bool {
        self.instances().iter().all(|it| it.node.state.is_final())
    }

    /// How many results it has to be mapped over.
    pub(super) fn result_count(&self, is_mapped: bool) -> Option<usize> {
        let results = self.instances().iter().filter(|it| it.pushed.contains_key(RESULT_KEY));
        if is_mapped { Some(results.count()) } else { self.length.map(|it| it as usize) }
    }

    /// Its node. That of a mapped task sums up its instances, and holds them.
    pub(super) fn summary(&self) -> Node {
        use NodeState::{Failed, Killed, Pending, Retrying, Running, Skipped, Succeeded};
        if !self.is_expanded() {
            return self.node.clone();
        }
        let instances: Vec<_> = self.instances().iter().map(|it| it.node.clone()).collect();
        let any = |state: &NodeState| instances.iter().any(|it| it.state == *state);
        let started_at = instances.iter().filter_map(|it| it.started_at).min();
        let order =
            [Running, Retrying, Pending, Failed, NodeState::UpstreamFailed, Killed, Succeeded];
        let state = match order.into_iter().find(any).unwrap_or(Skipped) {
            Pending if started_at.is_some() => Running,
            state => state,
        };
        let ended_at =
            instances.iter().filter_map(|it| it.ended_at).max().filter(|_| state.is_final());
        Node { state, started_at, ended_at, instances, message: None, ..self.node.clone() }
    }

    pub(super) fn copy(&self, with_values: bool) -> Self {
        let Self { node, ranks, last_job, skips, stored, pushed, mapped, .. } = self;
        Self {
            node: node.clone(),
            pushed: if with_values { pushed.clone() } else { Map::new() },
            ranks: ranks.clone(),
            last_job: last_job.clone(),
            skips: skips.clone(),
            stored: stored.clone(),
            mapped: mapped.iter().map(|it| it.copy(with_values)).collect(),
            ..*self
        }
    }
}

/// One instance.
impl Progress {
    /// Gives the try's number.
    pub(super) fn begin_try(&mut self) -> u32 {
        self.forget_values();
        (self.tries, self.node.state) = (self.tries + 1, NodeState::Running);
        (self.node.until, self.suspension) = (None, None);
        self.tries
    }

    /// As in Airflow, each try and each poke begins with nothing passed on.
    pub(super) fn forget_values(&mut self) {
        (self.pushed, self.ranks, self.length, self.skips) = Default::default();
    }

    /// The number of its last try, less one, if it goes on failing.
    pub(super) fn max_tries(&self, retries_max: u32) -> u32 {
        let is_in_try = !matches!(self.node.state, NodeState::Pending | NodeState::Retrying);
        let before_clearing = self.tries.saturating_sub(self.retries + u32::from(is_in_try));
        before_clearing.saturating_add(retries_max)
    }

    /// Airflow's name for its state.
    pub(super) fn airflow_state(&self) -> Option<&'static str> {
        match (self.node.state, self.suspension) {
            (NodeState::Running, Some(Suspension::Deferred)) => Some("deferred"),
            (NodeState::Running, Some(Suspension::Rescheduled)) => Some("up_for_reschedule"),
            (state, _) => state.in_airflow(),
        }
    }

    /// Try numbers keep rising, and logs are kept. A mapped task is expanded afresh.
    pub(super) fn reset(&mut self) {
        let Self { node, tries, last_job, stored, mut mapped, .. } = std::mem::take(self);
        mapped.iter_mut().for_each(Self::reset);
        let node = Node { name: node.name, kind: node.kind, logs: node.logs, ..Node::default() };
        *self = Self { node, tries, last_job, stored, mapped, ..Self::default() };
    }

    pub(super) fn end(&mut self, state: NodeState, message: Option<String>, now: Timestamp) {
        (self.node.state, self.node.message, self.node.ended_at) = (state, message, Some(now));
        self.node.until = None;
    }
}
