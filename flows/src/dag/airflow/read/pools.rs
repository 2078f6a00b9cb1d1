//! The sizes of pools, from the `pools.json` that `airflow pools export` writes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::dag::ReadOptions;
use crate::dag::model::Task;
use crate::pool::PoolUse;
use crate::{Problem, Source};

/// Unless the file gives it a size, only the engine's own limit on tasks holds for it.
const DEFAULT_POOL: &str = "default_pool";

pub(super) struct Pools {
    pub(super) file: PathBuf,
    /// The error is what is wrong with the file.
    sizes: Result<BTreeMap<String, Pool>, String>,
}

#[derive(Deserialize)]
struct Pool {
    /// -1 stands for no limit.
    slots: i64,
}

impl Pools {
    pub(super) fn read(root: &Path, options: &ReadOptions) -> Self {
        let file = root.join("pools.json");
        let sizes = match Source::read(&file, &options.limits) {
            _ if file.symlink_metadata().is_err() => Ok(BTreeMap::new()),
            Ok(source) => serde_json::from_str(source.text()).map_err(|it| it.to_string()),
            Err(report) => Err(report.errors().map(|it| it.message.as_str()).collect()),
        };
        Self { file, sizes }
    }

    /// Gives each task's pool its size.
    pub(super) fn assign(&self, tasks: &mut [Task]) -> Vec<Problem> {
        let sizes = match &self.sizes {
            Ok(sizes) => sizes,
            Err(cause) => {
                let problem =
                    Problem::error("bad-pools", format!("{}: {cause}", self.file.display()));
                return vec![problem.suggest(r#"write it like {"db": {"slots": 4}}"#)];
            }
        };
        let mut problems = BTreeMap::new();
        for task in tasks {
            let Some(PoolUse { name, slots, .. }) = task.pool.take() else { continue };
            let size = match sizes.get(&name).map(|pool| pool.slots) {
                None if name == DEFAULT_POOL => continue,
                Some(..0) => continue,
                Some(size) => u32::try_from(size).unwrap_or(u32::MAX),
                None => {
                    problems.insert(name.clone(), self.unknown(&name));
                    slots
                }
            };
            if slots > size {
                let message =
                    format!("`{}` takes {slots} of the {size} slots of the pool `{name}`", task.id);
                let remedy = "lower `pool_slots`, or enlarge the pool; it would never run";
                problems.insert(name.clone(), Problem::error("bad-pools", message).suggest(remedy));
            }
            task.pool = Some(PoolUse { name, size, slots });
        }
        problems.into_values().collect()
    }

    fn unknown(&self, name: &str) -> Problem {
        let message = format!("the pool `{name}` has no size, so it runs one task at a time");
        let remedy = format!(r#"add {{"{name}": {{"slots": 4}}}} to {}"#, self.file.display());
        Problem::warning("unknown-pool", message).suggest(remedy)
    }
}
