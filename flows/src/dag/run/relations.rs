//! How the tasks of a run bear on each other. None of it depends on their states.

use std::collections::BTreeMap;

use crate::dag::model::{Role, Task, downstream, reach};

pub(super) struct Relations {
    pub(super) tasks: Vec<Task>,
    /// It leaves out the tasks that an edit has removed.
    positions: BTreeMap<String, usize>,
    pub(super) after: Vec<Vec<usize>>,
    /// For each task, the setups that it lies between and their teardowns, or that have none.
    pub(super) setups: Vec<Vec<usize>>,
    /// For each teardown, the tasks between its setups and itself.
    pub(super) scopes: Vec<Vec<usize>>,
    /// For each task, those that wait for it as a setup, as part of a scope, or to be expanded.
    pub(super) watchers: Vec<Vec<usize>>,
}

impl Relations {
    pub(super) fn new(tasks: Vec<Task>) -> Self {
        let positions = tasks.iter().map(|task| task.id.clone()).zip(0..).collect();
        Self::with_positions(tasks, positions)
    }

    /// The tasks of an edited file, and the positions of those that it has lost.
    ///
    /// Open tries keep their positions, so new tasks go last, and a lost one leaves a position that
    /// has no name and no edges.
    pub(super) fn edited(&self, edited: Vec<Task>) -> (Self, Vec<usize>) {
        let (mut tasks, mut positions) = (self.tasks.clone(), BTreeMap::new());
        let mut placed = Vec::new();
        for task in &edited {
            let position = self.find(&task.id).unwrap_or(tasks.len());
            if position == tasks.len() {
                tasks.push(task.clone());
            }
            positions.insert(task.id.clone(), position);
            placed.push(position);
        }
        for (mut task, &position) in edited.into_iter().zip(&placed) {
            task.upstream.iter_mut().for_each(|before| *before = placed[*before]);
            tasks[position] = task;
        }
        let lost = self.positions.iter().filter(|(id, _)| !positions.contains_key(*id));
        let lost: Vec<_> = lost.map(|(_, position)| *position).collect();
        lost.iter().for_each(|task| tasks[*task].upstream.clear());
        (Self::with_positions(tasks, positions), lost)
    }

    fn with_positions(tasks: Vec<Task>, positions: BTreeMap<String, usize>) -> Self {
        let none = || vec![Vec::new(); tasks.len()];
        let (after, setups, scopes, watchers) = (downstream(&tasks), none(), none(), none());
        let mut relations = Self { tasks, positions, after, setups, scopes, watchers };
        for task in relations.all() {
            match relations.tasks[task].role {
                Role::Work => {}
                Role::Setup => relations.add_setup(task),
                Role::Teardown { .. } => relations.scopes[task] = relations.scope_of(task),
            }
        }
        for task in relations.all() {
            let others = relations.setups[task].iter().chain(&relations.scopes[task]).copied();
            let watched: Vec<_> = others.chain(relations.sources(task)).collect();
            watched.into_iter().for_each(|other| relations.watchers[other].push(task));
        }
        relations
    }

    fn add_setup(&mut self, setup: usize) {
        let teardowns: Vec<_> = self.teardowns(setup).collect();
        let later = self.later(self.after[setup].clone());
        let before = teardowns.iter().flat_map(|it| self.tasks[*it].upstream.clone());
        let within = self.earlier(before.collect());
        for task in self.all().filter(|task| later[*task]) {
            if (teardowns.is_empty() || within[task]) && !self.is_teardown(task) {
                self.setups[task].push(setup);
            }
        }
    }

    fn scope_of(&self, teardown: usize) -> Vec<usize> {
        let before = &self.tasks[teardown].upstream;
        let setups = before.iter().filter(|it| self.tasks[**it].role == Role::Setup);
        let later = self.later(setups.flat_map(|it| self.after[*it].clone()).collect());
        let earlier = self.earlier(before.clone());
        self.all().filter(|task| later[*task] && earlier[*task]).collect()
    }

    pub(super) fn all(&self) -> std::ops::Range<usize> {
        0..self.tasks.len()
    }

    /// Each task but those that an edit has removed.
    pub(super) fn present(&self) -> impl Iterator<Item = usize> {
        self.all().filter(|task| self.find(&self.tasks[*task].id) == Some(*task))
    }

    pub(super) fn find(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.positions.keys().map(String::as_str)
    }

    /// Marks these tasks and all that follow them.
    pub(super) fn later(&self, from: Vec<usize>) -> Vec<bool> {
        reach(self.tasks.len(), from, |task| &self.after[task])
    }

    fn earlier(&self, from: Vec<usize>) -> Vec<bool> {
        reach(self.tasks.len(), from, |task| &self.tasks[task].upstream)
    }

    /// The tasks whose values this one is expanded with.
    pub(super) fn sources(&self, task: usize) -> impl Iterator<Item = usize> {
        let names = self.tasks[task].expansion.iter().flat_map(|it| &it.sources);
        names.filter_map(|name| self.find(name))
    }

    pub(super) fn teardowns(&self, setup: usize) -> impl Iterator<Item = usize> {
        self.after[setup].iter().copied().filter(|task| self.is_teardown(*task))
    }

    pub(super) fn is_teardown(&self, task: usize) -> bool {
        matches!(self.tasks[task].role, Role::Teardown { .. })
    }

    /// Whether both are in one mapped group, where an instance follows only those of its own index.
    pub(super) fn are_paired(&self, one: usize, other: usize) -> bool {
        let group = |task: usize| self.tasks[task].expansion.as_ref()?.group.as_ref();
        group(one).is_some() && group(one) == group(other)
    }

    /// The tasks whose states are the run's. As in Airflow, they are the last, teardowns aside.
    pub(super) fn leaves(&self) -> Vec<usize> {
        let counts = |task: &usize| self.tasks[*task].role != Role::Teardown { fails_run: false };
        let is_last = |task: &usize| !self.after[*task].iter().any(counts);
        let leaves: Vec<_> = self.all().filter(counts).filter(is_last).collect();
        if !leaves.is_empty() {
            return leaves;
        }
        self.all().filter(|task| self.after[*task].is_empty()).collect()
    }
}
