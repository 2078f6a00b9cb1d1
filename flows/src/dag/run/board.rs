//! Where each task of a run stands, and what follows from that.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use musher::{Failure, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Done;
use super::xcom::{Passed, Push, Wanted};
use crate::dag::model::{Operator, RESULT_KEY, Steering, Task, downstream, reach};
use crate::dag::rule::{Tally, Verdict};
use crate::{Edge, Graph, Node, NodeState, Secrets, offer};

/// One task in one run. A rerun starts from those of the run before.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::dag) struct Progress {
    pub(in crate::dag) node: Node,
    pub(super) tries: u32,
    /// Since it was last cleared.
    pub(super) retries: u32,
    pushed: Map<String, Value>,
    /// For each key, how many values had been passed on in the run before it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    ranks: BTreeMap<String, u64>,
    /// The Oozie job that it last started, whose finished actions its next try skips.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) last_job: Option<String>,
    /// The tasks that its result has had skipped.
    skips: Vec<String>,
}

pub(super) struct Board {
    pub(super) tasks: Vec<Task>,
    pub(super) progress: Vec<Progress>,
    positions: BTreeMap<String, usize>,
    after: Vec<Vec<usize>>,
    tallies: Vec<Tally>,
    /// Tasks that may begin a try, the most urgent first.
    ready: BTreeSet<(Reverse<i32>, usize)>,
    /// Tasks that were cleared, whose try or wait has yet to be told to stop.
    pub(super) cleared: Vec<usize>,
    /// The rank of the latest value that was passed on.
    rank: u64,
}

impl Board {
    pub(super) fn new(
        tasks: Vec<Task>,
        mut earlier: BTreeMap<String, Progress>,
        now: Timestamp,
    ) -> Self {
        let rank = earlier.values().flat_map(|it| it.ranks.values()).copied().max().unwrap_or(0);
        let progress = tasks.iter().map(|task| {
            let mut progress = earlier.remove(&task.id).unwrap_or_default();
            (progress.node.name, progress.node.kind) =
                (task.id.clone(), task.operator.kind().into());
            progress
        });
        let mut board = Self {
            progress: progress.collect(),
            positions: tasks.iter().map(|task| task.id.clone()).zip(0..).collect(),
            after: downstream(&tasks),
            tasks,
            tallies: Vec::new(),
            ready: BTreeSet::new(),
            cleared: Vec::new(),
            rank,
        };
        // A run that was killed or timed out may have left some under way.
        let is_cut_short =
            |it: &&mut Progress| !it.node.state.is_final() || it.node.state == NodeState::Killed;
        board.progress.iter_mut().filter(is_cut_short).for_each(Progress::reset);
        board.reconsider(now);
        board
    }

    /// The named tasks, or with none those that failed, and all that follow them.
    pub(super) fn to_clear(&self, names: &[String]) -> Result<Vec<usize>, Failure> {
        let find = |name: &String| {
            self.positions.get(name).copied().ok_or_else(|| {
                let remedy = offer(name, self.positions.keys().map(String::as_str));
                Failure::permanent(format!("the DAG has no task `{name}`; {remedy}"))
            })
        };
        let mut from = names.iter().map(find).collect::<Result<Vec<_>, _>>()?;
        if names.is_empty() {
            from.extend(self.all().filter(|task| self.state(*task) == NodeState::Failed));
        }
        let reached = reach(self.tasks.len(), from, |task| &self.after[task]);
        Ok(self.all().filter(|task| reached[*task]).collect())
    }

    pub(super) fn reset(&mut self, tasks: &[usize]) {
        tasks.iter().for_each(|task| self.progress[*task].reset());
        // What they give may change, so the work that was built on it is void.
        for next in tasks.iter().flat_map(|task| &self.after[*task]) {
            self.progress[*next].last_job = None;
        }
    }

    /// Resets tasks in a run that is under way.
    pub(super) fn clear(&mut self, tasks: Vec<usize>, now: Timestamp) {
        self.reset(&tasks);
        self.cleared.extend(tasks);
        self.reconsider(now);
    }

    /// Takes the tasks of an edited file, ahead of a [`clear`](Self::clear).
    ///
    /// Tries know their tasks by position, so new tasks go last. One that the file has lost is
    /// stopped, and leaves a position that has no name and no edges.
    pub(super) fn replace_tasks(&mut self, tasks: Vec<Task>) {
        let known = std::mem::take(&mut self.positions);
        let mut placed = Vec::new();
        for task in &tasks {
            let position = known.get(&task.id).copied().unwrap_or(self.tasks.len());
            if position == self.tasks.len() {
                self.tasks.push(task.clone());
                self.progress.push(Progress::default());
            }
            self.positions.insert(task.id.clone(), position);
            placed.push(position);
        }
        for (mut task, &position) in tasks.into_iter().zip(&placed) {
            task.upstream.iter_mut().for_each(|before| *before = placed[*before]);
            let node = &mut self.progress[position].node;
            (node.name, node.kind) = (task.id.clone(), task.operator.kind().into());
            self.tasks[position] = task;
        }
        for (_, lost) in known.into_iter().filter(|(id, _)| !self.positions.contains_key(id)) {
            self.tasks[lost].upstream.clear();
            self.progress[lost].reset();
            self.progress[lost].node.state = NodeState::Skipped;
            self.cleared.push(lost);
        }
        self.after = downstream(&self.tasks);
        std::mem::take(&mut self.ready).into_iter().for_each(|(_, task)| self.make_ready(task));
    }

    /// Each task but those that the file has [lost](Self::replace_tasks).
    pub(super) fn present(&self) -> impl Iterator<Item = &Progress> {
        let is_present = |task: &usize| self.positions.get(&self.tasks[*task].id) == Some(task);
        self.all().filter(is_present).map(|task| &self.progress[task])
    }

    /// The most urgent task that may begin a try, other than those that are `busy`.
    pub(super) fn take_ready(&mut self, is_busy: impl Fn(usize) -> bool) -> Option<usize> {
        let next = *self.ready.iter().find(|(_, task)| !is_busy(*task))?;
        self.ready.take(&next).map(|(_, task)| task)
    }

    pub(super) fn make_ready(&mut self, task: usize) {
        self.ready.insert((Reverse(self.tasks[task].priority), task));
    }

    pub(super) fn pull(&self, Wanted { task, key }: &Wanted) -> Option<Passed> {
        let tasks = match task {
            Some(task) => self.positions.get(task).map(|it| *it..it + 1)?,
            None => self.all(),
        };
        let values = tasks.flat_map(|task| {
            let Progress { pushed, ranks, node, .. } = &self.progress[task];
            let wanted = pushed.iter().filter(|it| key.as_ref().is_none_or(|key| key == it.0));
            wanted.map(move |(key, value)| ((ranks.get(key), node.ended_at), task, value))
        });
        let (_, task, value) = values.max_by_key(|(age, ..)| *age)?;
        let Task { id, operator, .. } = &self.tasks[task];
        let is_concealed = matches!(operator, Operator::Bash(_) | Operator::Python(_));
        Some(Passed { task: id.clone(), value: value.clone(), is_concealed })
    }

    /// Takes a value from a try that is under way, unless that has been cleared or given up on.
    pub(super) fn push(&mut self, Push { task, try_number, key, value }: Push) {
        if let Some(&task) = self.positions.get(&task)
            && self.progress[task].tries == try_number
            && self.state(task) != NodeState::Pending
        {
            self.keep(task, key, value);
        }
    }

    fn keep(&mut self, task: usize, key: String, value: Value) {
        self.rank += 1;
        self.progress[task].ranks.insert(key.clone(), self.rank);
        self.progress[task].pushed.insert(key, value);
    }

    /// Takes a try's outcome. A branch that names no task fails after all.
    pub(super) fn accept(
        &mut self,
        task: usize,
        done: Done,
        now: Timestamp,
    ) -> Result<(), Failure> {
        let Done::Succeeded { result, is_true, pushed } = done else {
            self.settle(task, NodeState::Skipped, None, now);
            return Ok(());
        };
        let skips = self.skipped_by(task, &result, is_true)?;
        pushed.into_iter().for_each(|(key, value)| self.keep(task, key, value));
        if self.tasks[task].pushes_result && !result.is_null() {
            self.keep(task, RESULT_KEY.into(), result);
        }
        self.progress[task].skips = skips.into_iter().map(|it| self.tasks[it].id.clone()).collect();
        self.obey_skips(task, now);
        self.settle(task, NodeState::Succeeded, None, now);
        Ok(())
    }

    /// Ends a task, and with it those whose rules then say that they will not run.
    pub(super) fn settle(
        &mut self,
        task: usize,
        state: NodeState,
        message: Option<String>,
        now: Timestamp,
    ) {
        self.progress[task].end(state, message, now);
        self.ready.remove(&(Reverse(self.tasks[task].priority), task));
        let mut ended = vec![task];
        while let Some(task) = ended.pop() {
            for next in self.after[task].clone() {
                self.tallies[next].count(self.progress[task].node.state);
                ended.extend(self.judge(next, now));
            }
        }
    }

    /// Ends every task that has not ended: as `begun` if it has had a try, or else as `others`.
    pub(super) fn abandon(&mut self, begun: NodeState, others: NodeState, now: Timestamp) {
        for progress in self.progress.iter_mut().filter(|it| !it.node.state.is_final()) {
            let state = if progress.node.started_at.is_some() { begun } else { others };
            if state.is_final() {
                progress.end(state, None, now);
            }
        }
    }

    /// As in Airflow, only the last tasks count.
    pub(super) fn outcome(&self) -> Result<(), Failure> {
        let is_bad = |task: &usize| {
            matches!(self.state(*task), NodeState::Failed | NodeState::UpstreamFailed)
        };
        if !self.all().filter(is_bad).any(|task| self.after[task].is_empty()) {
            return Ok(());
        }
        let failed =
            self.progress.iter().map(|it| &it.node).filter(|it| it.state == NodeState::Failed);
        let why = |it: &Node| {
            format!("task `{}` failed: {}", it.name, it.message.as_deref().unwrap_or_default())
        };
        Err(Failure::permanent(failed.take(3).map(why).collect::<Vec<_>>().join("; ")))
    }

    pub(super) fn graph(&self, name: &str, secrets: &Secrets) -> Graph {
        let masked = |it: &Progress| Node {
            message: it.node.message.as_deref().map(|it| secrets.mask(it)),
            ..it.node.clone()
        };
        let edges = self.tasks.iter().flat_map(|task| {
            let edge = |from: &usize| Edge {
                from: self.tasks[*from].id.clone(),
                to: task.id.clone(),
                label: None,
            };
            task.upstream.iter().map(edge)
        });
        Graph {
            name: name.into(),
            nodes: self.present().map(masked).collect(),
            edges: edges.collect(),
        }
    }

    fn all(&self) -> std::ops::Range<usize> {
        0..self.tasks.len()
    }

    fn state(&self, task: usize) -> NodeState {
        self.progress[task].node.state
    }

    /// Works out afresh what can be done about the tasks that have not begun.
    fn reconsider(&mut self, now: Timestamp) {
        let tally = |task: &Task| Tally::of(task.upstream.iter().map(|it| self.state(*it)));
        self.tallies = self.tasks.iter().map(tally).collect();
        self.ready.retain(|(_, task)| self.progress[*task].node.state == NodeState::Retrying);
        self.all().for_each(|task| self.obey_skips(task, now));
        for task in self.all() {
            if let Some(task) = self.judge(task, now) {
                self.settle(task, self.state(task), None, now);
            }
        }
    }

    /// Applies a pending task's rule, and gives the task if that ended it.
    fn judge(&mut self, task: usize, now: Timestamp) -> Option<usize> {
        let state = match self.tasks[task].rule.verdict(self.tallies[task]) {
            _ if self.state(task) != NodeState::Pending => return None,
            Verdict::Wait => return None,
            Verdict::Run => {
                self.make_ready(task);
                return None;
            }
            Verdict::Skip => NodeState::Skipped,
            Verdict::UpstreamFailed => NodeState::UpstreamFailed,
        };
        self.progress[task].end(state, None, now);
        Some(task)
    }

    fn obey_skips(&mut self, task: usize, now: Timestamp) {
        for name in self.progress[task].skips.clone() {
            let pending =
                self.positions.get(&name).filter(|it| self.state(**it) == NodeState::Pending);
            if let Some(&skipped) = pending {
                let message = format!("skipped by `{}`", self.tasks[task].id);
                self.settle(skipped, NodeState::Skipped, Some(message), now);
            }
        }
    }

    fn skipped_by(
        &self,
        task: usize,
        result: &Value,
        is_true: bool,
    ) -> Result<Vec<usize>, Failure> {
        let Operator::Python(python) = &self.tasks[task].operator else { return Ok(Vec::new()) };
        let (next, from) =
            (&self.after[task], |from| reach(self.tasks.len(), from, |it| &self.after[it]));
        Ok(match python.steering {
            Steering::Branch => {
                let followed = from(self.chosen(task, result)?);
                next.iter().copied().filter(|it| !followed[*it]).collect()
            }
            Steering::StopNext if !is_true => next.clone(),
            Steering::StopAll if !is_true => {
                let later = from(next.clone());
                self.all().filter(|it| later[*it]).collect()
            }
            _ => Vec::new(),
        })
    }

    /// The tasks that a branch's result names. A group stands for its tasks.
    fn chosen(&self, task: usize, result: &Value) -> Result<Vec<usize>, Failure> {
        let names = result.as_array().map_or(std::slice::from_ref(result), Vec::as_slice);
        let mut chosen = Vec::new();
        for name in names.iter().filter(|name| !name.is_null()) {
            let text = name.as_str().unwrap_or_default();
            let is_in_group = |it: &usize| {
                self.tasks[*it].id.strip_prefix(text).is_some_and(|it| it.starts_with('.'))
            };
            let count = chosen.len();
            chosen.extend(self.positions.get(text));
            chosen.extend(self.after[task].iter().copied().filter(is_in_group));
            if chosen.len() == count {
                let remedy = offer(text, self.after[task].iter().map(|it| &*self.tasks[*it].id));
                return Err(Failure::permanent(format!(
                    "the branch chose {name}, which is no task; {remedy}"
                )));
            }
        }
        Ok(chosen)
    }
}

impl Progress {
    pub(super) fn copy(&self, with_values: bool) -> Self {
        Self { pushed: if with_values { self.pushed.clone() } else { Map::new() }, ..self.clone() }
    }

    /// Gives the try's number. As in Airflow, what an earlier try passed on is forgotten.
    pub(super) fn begin_try(&mut self) -> u32 {
        (self.pushed, self.ranks) = Default::default();
        (self.tries, self.node.state) = (self.tries + 1, NodeState::Running);
        self.tries
    }

    /// Try numbers keep rising, and logs are kept.
    fn reset(&mut self) {
        let Node { name, kind, logs, .. } = std::mem::take(&mut self.node);
        let node = Node { name, kind, logs, ..Node::default() };
        *self = Self { node, tries: self.tries, last_job: self.last_job.take(), ..Self::default() };
    }

    fn end(&mut self, state: NodeState, message: Option<String>, now: Timestamp) {
        (self.node.state, self.node.message, self.node.ended_at) = (state, message, Some(now));
    }
}
