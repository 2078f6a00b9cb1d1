//! Where each task of a run stands, and what follows from that.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use musher::schedule::ScheduledRun;
use musher::{Failure, Timestamp};
use serde_json::Value;

use super::Done;
use super::contract::TryId;
use super::judge::Judge;
use super::mapping::{items_in, items_of};
use super::progress::{Key, Progress};
use super::relations::Relations;
use super::scope::Scope;
use super::skips::skipped_by;
use crate::dag::model::{About, Length, RESULT_KEY, Task};
use crate::dag::rule::{Tally, Verdict};
use crate::{Mark, Node, NodeState};

/// The most instances that a mapped task may have.
const INSTANCES_MAX: usize = 100_000;

pub(super) struct Board {
    pub(super) relations: Relations,
    pub(super) progress: Vec<Progress>,
    /// For each task, the instances straight before it, but for those of its own mapped group.
    tallies: Vec<Tally>,
    /// Instances that may begin a try or go on with one, the most urgent first.
    ready: BTreeSet<(Reverse<i32>, Key)>,
    /// Instances whose try or wait has yet to be told to stop.
    pub(super) to_stop: Vec<Key>,
    /// Tasks that lack only their past.
    pub(super) awaiting_past: BTreeSet<usize>,
    with_past_met: BTreeSet<usize>,
    /// The rank of the latest value that was passed on.
    rank: u64,
    /// The callback of the run's end, once that has begun.
    pub(super) callback: Option<Node>,
}

/// Reading it.
impl Board {
    pub(super) fn task(&self, key: Key) -> &Task {
        &self.relations.tasks[key.task]
    }

    /// `None` if its task has been expanded since, or cleared as a whole.
    pub(super) fn state(&self, key: Key) -> Option<NodeState> {
        self.progress[key.task].instance(key.index).map(|it| it.node.state)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = Key> {
        self.relations.present().flat_map(|task| self.keys_of(task))
    }

    pub(super) fn keys_of(&self, task: usize) -> impl Iterator<Item = Key> + use<> {
        self.progress[task].indexes().map(move |index| Key { task, index })
    }

    pub(super) fn first_pending(&self, task: usize) -> Option<Key> {
        self.keys_of(task).find(|key| self.state(*key) == Some(NodeState::Pending))
    }

    /// Its name, such as `load` or `load[3]`.
    pub(super) fn name(&self, key: Key) -> String {
        let index = key.index.map(|index| format!("[{index}]")).unwrap_or_default();
        self.task(key).id.clone() + &index
    }

    /// The instance of a try, unless that has been cleared or given up on.
    pub(super) fn find_try(&self, TryId { instance, number }: &TryId) -> Option<Key> {
        let key = Key { task: self.relations.find(&instance.task)?, index: instance.map_index };
        let Progress { tries, node, .. } = self.progress[key.task].instance(key.index)?;
        (tries == number && node.state != NodeState::Pending).then_some(key)
    }

    pub(super) fn outcome(&self) -> Result<(), Failure> {
        let nodes = |task: usize| self.progress[task].instances().iter().map(|it| &it.node);
        let is_bad = |it: &Node| matches!(it.state, NodeState::Failed | NodeState::UpstreamFailed);
        let mut leaves = self.relations.leaves().into_iter().flat_map(nodes);
        if !leaves.any(|it| is_bad(it) || it.state == NodeState::Killed) {
            return Ok(());
        }
        // A task that could not be expanded has failed no try, but has a reason.
        let causes = self.relations.all().flat_map(nodes).filter(|it| is_bad(it));
        let why = |it: &Node| Some(format!("task `{}` failed: {}", it.name, it.message.as_ref()?));
        Err(Failure::permanent(causes.filter_map(why).take(3).collect::<Vec<_>>().join("; ")))
    }
}

/// Changing it.
impl Board {
    pub(super) fn new(
        tasks: Vec<Task>,
        mut earlier: BTreeMap<String, Progress>,
        now: Timestamp,
    ) -> Self {
        let instances = earlier.values().flat_map(Progress::instances);
        let rank = instances.flat_map(|it| it.ranks.values()).copied().max().unwrap_or(0);
        let mut board = Self {
            progress: tasks.iter().map(|it| earlier.remove(&it.id).unwrap_or_default()).collect(),
            relations: Relations::new(tasks),
            tallies: Vec::new(),
            ready: BTreeSet::new(),
            to_stop: Vec::new(),
            awaiting_past: BTreeSet::new(),
            with_past_met: BTreeSet::new(),
            rank,
            callback: None,
        };
        board.name_nodes();
        // A run that was killed or timed out may have left some under way.
        let is_cut_short = |it: NodeState| !it.is_final() || it == NodeState::Killed;
        let keys: Vec<_> =
            board.keys().filter(|it| board.state(*it).is_some_and(is_cut_short)).collect();
        keys.into_iter().for_each(|key| board.instance(key).reset());
        board.reconsider(now);
        board
    }

    pub(super) fn instance(&mut self, key: Key) -> &mut Progress {
        self.progress[key.task].at(key.index)
    }

    /// What the instance's latest try knows.
    pub(super) fn scope(&mut self, key: Key, run: ScheduledRun, dag: About) -> Scope {
        let (items, try_number) = (items_of(self, key), self.instance(key).tries);
        // The other instances' items are not copied.
        let task = &mut self.relations.tasks[key.task];
        let mapped = std::mem::take(&mut task.mapped);
        let copy = task.clone();
        task.mapped = mapped;
        Scope { run, dag, task: copy, try_number, map_index: key.index, items, reason: None }
    }

    pub(super) fn reset(&mut self, keys: &[Key]) {
        keys.iter().for_each(|key| self.instance(*key).reset());
        // What they give may change, so the work that was built on it is void.
        for next in keys.iter().flat_map(|key| &self.relations.after[key.task]) {
            self.progress[*next].last_job = None;
        }
    }

    /// Resets instances in a run that is under way, and gives their names.
    pub(super) fn clear(&mut self, keys: &[Key], now: Timestamp) -> Vec<String> {
        for &key in keys {
            match key.index {
                Some(_) => self.to_stop.push(key),
                None => self.to_stop.extend(self.keys_of(key.task)),
            }
        }
        self.reset(keys);
        self.reconsider(now);
        keys.iter().map(|key| self.name(*key)).collect()
    }

    /// Ends instances on an operator's word, and takes up those that their failure had held back.
    pub(super) fn mark(&mut self, keys: &[Key], mark: Mark, now: Timestamp) {
        let (state, word) = match mark {
            Mark::Success => (NodeState::Succeeded, "succeeded"),
            Mark::Failed => (NodeState::Failed, "failed"),
        };
        for &key in keys {
            let instance = self.instance(key);
            let ended_at = instance.node.ended_at.filter(|_| instance.node.state.is_final());
            let message = format!("an operator marked it as {word}");
            instance.end(state, Some(message), ended_at.unwrap_or(now));
            self.to_stop.push(key);
        }
        let next = keys.iter().flat_map(|key| self.relations.after[key.task].clone());
        let later = self.relations.later(next.collect());
        let is_held_back =
            |key: &Key| later[key.task] && self.state(*key) == Some(NodeState::UpstreamFailed);
        let held_back: Vec<_> = self.keys().filter(is_held_back).collect();
        self.reset(&held_back);
        self.reconsider(now);
    }

    /// Takes the tasks of an edited file, ahead of a [`clear`](Self::clear). One that the file has
    /// lost is stopped.
    pub(super) fn replace_tasks(&mut self, tasks: Vec<Task>) {
        let lost;
        (self.relations, lost) = self.relations.edited(tasks);
        self.progress.resize_with(self.relations.tasks.len(), Progress::default);
        self.name_nodes();
        for task in lost {
            self.to_stop.extend(self.keys_of(task));
            self.progress[task].reset();
            self.progress[task].node.state = NodeState::Skipped;
        }
        std::mem::take(&mut self.ready).into_iter().for_each(|(_, key)| self.make_ready(key));
    }

    /// The most urgent instance that is ready, other than those that are `busy`.
    pub(super) fn take_ready(&mut self, is_busy: impl Fn(Key, &Task) -> bool) -> Option<Key> {
        let next = *self.ready.iter().find(|(_, key)| !is_busy(*key, self.task(*key)))?;
        self.ready.take(&next).map(|(_, key)| key)
    }

    pub(super) fn make_ready(&mut self, key: Key) {
        self.ready.insert((Reverse(self.task(key).priority), key));
    }

    pub(super) fn meet_past(&mut self, task: usize, now: Timestamp) {
        self.awaiting_past.remove(&task);
        self.with_past_met.insert(task);
        self.judge_whole(task, now);
    }

    pub(super) fn keep(&mut self, key: Key, name: String, value: Value) {
        self.rank += 1;
        let (rank, instance) = (self.rank, self.instance(key));
        instance.ranks.insert(name.clone(), rank);
        instance.pushed.insert(name, value);
    }

    /// Takes a try's outcome. A branch that names no task fails after all.
    pub(super) fn accept(&mut self, key: Key, done: Done, now: Timestamp) -> Result<(), Failure> {
        let Done::Succeeded { result, is_true, pushed } = done else {
            self.settle(key, NodeState::Skipped, None, now);
            return Ok(());
        };
        let instance = (key.task, &*self.progress[key.task].at(key.index));
        let skips = skipped_by(&self.relations, instance, &result, is_true)?;
        pushed.into_iter().for_each(|(name, value)| self.keep(key, name, value));
        if self.task(key).pushes_result && !result.is_null() {
            if !self.relations.watchers[key.task].is_empty() {
                self.instance(key).length = items_in(&result).map(|items| items.len() as u32);
            }
            self.keep(key, RESULT_KEY.into(), result);
        }
        let names = skips.into_iter().map(|it| self.relations.tasks[it].id.clone());
        self.progress[key.task].at(key.index).skips.extend(names);
        self.obey_skips(key, now);
        self.settle(key, NodeState::Succeeded, None, now);
        Ok(())
    }

    /// Ends an instance, and with it those whose rules then say that they will not run.
    pub(super) fn settle(
        &mut self,
        key: Key,
        state: NodeState,
        message: Option<String>,
        now: Timestamp,
    ) {
        self.instance(key).end(state, message, now);
        self.ready.remove(&(Reverse(self.task(key).priority), key));
        self.spread(vec![key], now);
    }

    /// Ends an instance that has failed, and all others but the teardowns, as `fail_fast` asks.
    pub(super) fn fail_all(&mut self, failed: Key, message: Option<String>, now: Timestamp) {
        self.instance(failed).end(NodeState::Failed, message, now);
        let reason = format!("`{}` failed, and the DAG has `fail_fast`", self.name(failed));
        let others: Vec<_> =
            self.keys().filter(|it| !self.relations.is_teardown(it.task)).collect();
        for key in others {
            let instance = self.instance(key);
            let state = match instance.node.state {
                state if state.is_final() => continue,
                NodeState::Running if instance.suspension.is_none() => NodeState::Failed,
                // Airflow calls it skipped, but here it fails the run, and a rerun takes it up.
                _ => NodeState::Killed,
            };
            instance.end(state, Some(reason.clone()), now);
            self.to_stop.push(key);
        }
        self.reconsider(now);
    }

    /// Ends every instance that has not ended: as `begun` if it has had a try, or else as `others`.
    pub(super) fn abandon(&mut self, begun: NodeState, others: NodeState, now: Timestamp) {
        for key in self.keys().collect::<Vec<_>>() {
            let instance = self.instance(key);
            let state = if instance.node.started_at.is_some() { begun } else { others };
            if state.is_final() && !instance.node.state.is_final() {
                instance.end(state, None, now);
            }
        }
    }

    fn name_nodes(&mut self) {
        for (task, Progress { node, .. }) in self.relations.tasks.iter().zip(&mut self.progress) {
            (node.name, node.kind) = (task.id.clone(), task.operator.kind().into());
        }
    }
}

/// What follows from a change.
impl Board {
    /// Works out afresh what can be done about the instances that have not begun.
    fn reconsider(&mut self, now: Timestamp) {
        // As in Airflow, a task that is mapped over a literal has its instances from the start.
        for (task, progress) in self.relations.tasks.iter().zip(&mut self.progress) {
            if let Some(&Length::Fixed(width)) = task.expansion.as_ref().map(|it| &it.length)
                && progress.instance(None).is_some_and(|it| it.node.state == NodeState::Pending)
                && width as usize <= INSTANCES_MAX
            {
                progress.expand(width);
            }
        }
        let own: Vec<_> = self.progress.iter().map(Progress::tally).collect();
        let tally = |task: usize| {
            let before = self.relations.tasks[task].upstream.iter();
            before.filter(|it| !self.relations.are_paired(task, **it)).map(|it| own[*it]).sum()
        };
        self.tallies = self.relations.all().map(tally).collect();
        let mut ready = std::mem::take(&mut self.ready);
        ready.retain(|(_, key)| {
            matches!(self.state(*key), Some(NodeState::Retrying | NodeState::Running))
        });
        self.ready = ready;
        self.awaiting_past.clear();
        self.keys().collect::<Vec<_>>().into_iter().for_each(|key| self.obey_skips(key, now));
        self.relations.all().for_each(|task| self.judge_whole(task, now));
    }

    fn judge_whole(&mut self, task: usize, now: Timestamp) {
        let mut changed = Vec::new();
        self.keys_of(task).for_each(|key| self.judge(key, &mut changed, now));
        self.spread(changed, now);
    }

    /// Judges all that the changed instances bear on. One with no state has been expanded.
    fn spread(&mut self, mut changed: Vec<Key>, now: Timestamp) {
        while let Some(key) = changed.pop() {
            let Relations { after, watchers, .. } = &self.relations;
            let (after, watchers) = (after[key.task].clone(), watchers[key.task].clone());
            for next in after {
                if let Some(state) = self.state(key)
                    && !self.relations.are_paired(key.task, next)
                {
                    self.tallies[next].count(state);
                }
                self.judge_after(key, next, &mut changed, now);
            }
            watchers.into_iter().for_each(|next| self.judge_after(key, next, &mut changed, now));
        }
    }

    fn judge_after(&mut self, cause: Key, task: usize, changed: &mut Vec<Key>, now: Timestamp) {
        let is_paired = cause.index.is_some() && self.relations.are_paired(cause.task, task);
        if is_paired && self.progress[task].is_expanded() {
            return self.judge(Key { task, index: cause.index }, changed, now);
        }
        self.keys_of(task).for_each(|key| self.judge(key, changed, now));
    }

    /// Applies the rules to a pending instance, and adds it to `changed` if that ends or expands it.
    fn judge(&mut self, key: Key, changed: &mut Vec<Key>, now: Timestamp) {
        if self.state(key) != Some(NodeState::Pending) {
            return;
        }
        let (task, judge) =
            (self.task(key), Judge { relations: &self.relations, progress: &self.progress });
        let lacks_past = task.past.is_some() && !self.with_past_met.contains(&key.task);
        let expansion = task.expansion.as_ref().filter(|_| key.index.is_none());
        let (state, message) = match (judge.verdict(key, self.tallies[key.task]), expansion) {
            (Verdict::Wait, _) => return,
            (Verdict::Skip, _) => (NodeState::Skipped, None),
            (Verdict::UpstreamFailed, _) => (NodeState::UpstreamFailed, None),
            (Verdict::Run, _) if lacks_past => {
                self.awaiting_past.insert(key.task);
                return;
            }
            (Verdict::Run, None) => return self.make_ready(key),
            (Verdict::Run, Some(expansion)) => match judge.length(&expansion.length) {
                Ok(0) => (NodeState::Skipped, Some("there is nothing to map it over".into())),
                Ok(width @ ..=INSTANCES_MAX) => return self.expand(key.task, width, changed, now),
                Ok(width) => {
                    let message = format!(
                        "it would have {width} instances, and the most is {INSTANCES_MAX}; map it \
                         over batches"
                    );
                    (NodeState::Failed, Some(message))
                }
                Err(source) => {
                    let message = format!("`{source}` returned no list to map it over");
                    (NodeState::UpstreamFailed, Some(message))
                }
            },
        };
        self.instance(key).end(state, message, now);
        changed.push(key);
    }

    fn expand(&mut self, task: usize, width: usize, changed: &mut Vec<Key>, now: Timestamp) {
        self.progress[task].expand(width as u32);
        for &next in &self.relations.after[task] {
            if !self.relations.are_paired(task, next) {
                self.tallies[next].add_pending(width - 1);
            }
        }
        changed.push(Key::whole(task));
        for key in self.keys_of(task) {
            let Task { id, upstream, .. } = self.task(key);
            let before = upstream.iter().filter_map(|it| self.progress[*it].instance(key.index));
            match before.into_iter().find(|it| it.skips.contains(id)).map(skipped_note) {
                Some(note) => {
                    self.instance(key).end(NodeState::Skipped, Some(note), now);
                    changed.push(key);
                }
                None => self.judge(key, changed, now),
            }
        }
    }

    /// An instance of a mapped task skips only those of its own index.
    fn obey_skips(&mut self, by: Key, now: Timestamp) {
        for name in self.instance(by).skips.clone() {
            let Some(task) = self.relations.find(&name) else { continue };
            let keys: Vec<_> = match by.index {
                Some(_) => vec![Key { task, index: by.index }],
                None => self.keys_of(task).collect(),
            };
            for key in keys {
                if self.state(key) == Some(NodeState::Pending) {
                    let note = skipped_note(self.instance(by));
                    self.settle(key, NodeState::Skipped, Some(note), now);
                }
            }
        }
    }
}

fn skipped_note(by: &Progress) -> String {
    format!("skipped by `{}`", by.node.name)
}
