//! From what the helper says of a DAG to the model.

use std::path::Path;
use std::time::Duration;

use musher::Timestamp;
use musher::schedule::{Cadence, Timetable};
use serde::Deserialize;
use serde_json::Map;

use super::pools::Pools;
use crate::Problem;
use crate::dag::ReadOptions;
use crate::dag::airflow::timetable;
use crate::dag::model::{About, Callbacks, Dag, Runtime, Task};
use crate::dag::read::priority::{self, WeightRule};
use crate::secrets::Vault;

/// What `graph.describe` gives.
#[derive(Deserialize)]
pub(super) struct Described {
    id: String,
    line: Option<usize>,
    is_legacy: bool,
    description: Option<String>,
    tags: Vec<String>,
    timetable: timetable::Described,
    begins_paused: bool,
    max_active_runs: usize,
    max_active_tasks: usize,
    timeout: Option<Duration>,
    fails_fast: bool,
    checks_params: bool,
    param_defaults: serde_json::Value,
    callbacks: Callbacks,
    /// Their priorities are yet to be added up, and their pools have no sizes.
    tasks: Vec<Task>,
    weight_rules: Vec<WeightRule>,
    /// Positions in `tasks`, with each after all that it follows.
    order: Vec<usize>,
}

impl Described {
    pub(super) fn into_dag(
        self,
        [file, root, python]: [&Path; 3],
        pools: &Pools,
        options: &ReadOptions,
    ) -> (Dag, Vec<Problem>) {
        let secrets = Vault::of_environment().secrets();
        let about = About {
            id: self.id,
            file: file.into(),
            description: self.description.map(|it| secrets.mask(&it)),
            tags: self.tags.iter().map(|it| secrets.mask(it)).collect(),
            params: Map::new(),
            constants: Map::new(),
            root: Some(root.into()),
            keeps_references: false,
            airflow: Some(Runtime { python: python.into(), is_legacy: self.is_legacy }),
        };
        let mut defaults = self.param_defaults;
        secrets.mask_json(&mut defaults);
        let mut dag = Dag {
            about,
            timetable: Timetable::new(Cadence::Never, Timestamp::EPOCH),
            // It is known whose default the file has.
            states_catchup: true,
            begins_paused: self.begins_paused,
            max_active_runs: self.max_active_runs,
            max_active_tasks: self.max_active_tasks,
            // Each task waits for its own past.
            depends_on_past: false,
            timeout: self.timeout,
            tasks: self.tasks,
            fails_fast: self.fails_fast,
            checks_params: self.checks_params,
            param_defaults: serde_json::from_value(defaults).unwrap_or_default(),
            callbacks: self.callbacks,
            links: Default::default(),
            failures_max: 0,
            deadline: None,
        };
        let mut problems = timetable::apply(self.timetable, &mut dag, options);
        problems.extend(pools.assign(&mut dag.tasks));
        let (count, limit) = (dag.tasks.len(), options.limits.nodes);
        if count > limit {
            let message = format!("`{}` has {count} tasks, over the limit of {limit}", dag.id());
            problems.push(Problem::error("too-large", message).suggest("split it, or map a task"));
        } else {
            priority::add_up(&mut dag.tasks, &self.weight_rules, &self.order);
        }
        problems.iter_mut().for_each(|problem| problem.line = problem.line.or(self.line));
        (dag, problems)
    }
}
