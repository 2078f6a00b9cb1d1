//! The Oozie coordinators and bundles that a folder's `.properties` files name.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::reading::{Stamp, stamp};
use crate::oozie::{CoordinatorFile, Oozie, Properties};

/// What a file names may come to exist in a place that is not watched.
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct Coordinators(BTreeMap<PathBuf, Reading>);

#[derive(Debug)]
struct Reading {
    /// `None` for properties of anything else.
    file: Option<CoordinatorFile>,
    inputs: Vec<(PathBuf, Stamp)>,
    /// Whether the next look must read it again, since it may have been edited during this one.
    is_doubtful: bool,
    at: Instant,
}

impl Coordinators {
    /// Reads those whose text or inputs have changed, and tells whether anything is different.
    pub(super) fn refresh(&mut self, paths: &[PathBuf], oozie: &Oozie) -> bool {
        let mut earlier = std::mem::take(&mut self.0);
        let mut has_changed = earlier.len() != paths.len();
        for path in paths {
            let reading = match earlier.remove(path) {
                Some(reading) if reading.holds() => reading,
                before => {
                    let file = oozie.read_coordinators(path, &Properties::new());
                    let inputs = file.as_ref().map_or(vec![path.clone()], |it| it.inputs.clone());
                    let inputs: Vec<_> =
                        inputs.into_iter().map(|it| (it.clone(), stamp(&it))).collect();
                    let is_doubtful = before.as_ref().is_none_or(|it| it.inputs != inputs);
                    has_changed |= before.is_none_or(|it| it.file != file);
                    Reading { file, inputs, is_doubtful, at: Instant::now() }
                }
            };
            self.0.insert(path.clone(), reading);
        }
        has_changed
    }

    /// Each with its properties file.
    pub(super) fn all(&self) -> Vec<(PathBuf, CoordinatorFile)> {
        self.0.iter().filter_map(|(path, it)| Some((path.clone(), it.file.clone()?))).collect()
    }
}

impl Reading {
    fn holds(&self) -> bool {
        let is_broken = self.file.as_ref().is_some_and(|it| !it.report.is_valid());
        !self.is_doubtful
            && (!is_broken || self.at.elapsed() < RETRY_INTERVAL)
            && self.inputs.iter().all(|(path, then)| stamp(path) == *then)
    }
}
