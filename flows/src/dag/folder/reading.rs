//! One reading of a file, and whether it still holds.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use crate::dag::{DagFile, ReadOptions};

/// As in Airflow. A file that is slow to read waits longer, to take a small share of the time.
const REFRESH_INTERVAL_MIN: Duration = Duration::from_secs(30);
const REFRESH_TIMES_COST: u32 = 20;
/// How far a file's times may lag behind the clock.
const TIME_GRAIN: Duration = Duration::from_millis(20);

/// A file's identity, size and times. A deploy may keep the size and the time of writing.
pub(super) type Stamp = Option<([u64; 3], [i64; 4])>;

/// The stamps of one look at a folder. Many files share their inputs.
#[derive(Default)]
pub(super) struct Stamps(HashMap<PathBuf, Stamp>);

#[derive(Debug)]
pub(super) struct Reading {
    pub(super) file: DagFile,
    inputs: Vec<(PathBuf, Stamp)>,
    /// When it is to be read again, though no file has changed.
    expires_at: Option<Instant>,
}

impl Reading {
    pub(super) fn of(path: &Path, options: &ReadOptions) -> Self {
        let (began, began_at) = (Instant::now(), SystemTime::now());
        let file = DagFile::read_in_folder(path, options);
        let inputs: Vec<_> = file.inputs.iter().map(|it| (it.clone(), stamp(it))).collect();
        // Its inputs are known only now, so one may have been edited since it was read.
        let meanwhile = began_at - TIME_GRAIN..SystemTime::now();
        let is_doubtful = inputs.iter().filter_map(changed_at).any(|at| meanwhile.contains(&at));
        let pause = REFRESH_INTERVAL_MIN.max(began.elapsed() * REFRESH_TIMES_COST);
        let refresh_at = file.import.asks_outside.then(|| Instant::now() + pause);
        Self { file, inputs, expires_at: is_doubtful.then_some(began).or(refresh_at) }
    }

    pub(super) fn holds(&self, stamps: &mut Stamps, options: &ReadOptions) -> bool {
        self.expires_at.is_none_or(|at| Instant::now() < at)
            && self.inputs.iter().all(|(path, then)| stamps.of(path) == *then)
            && !self.file.import.variables_have_changed(&options.variables)
    }
}

impl Stamps {
    fn of(&mut self, path: &Path) -> Stamp {
        match self.0.get(path) {
            Some(known) => *known,
            None => *self.0.entry(path.into()).or_insert_with(|| stamp(path)),
        }
    }
}

pub(super) fn stamp(path: &Path) -> Stamp {
    let it = path.metadata().ok()?;
    Some((
        [it.dev(), it.ino(), it.len()],
        [it.mtime(), it.mtime_nsec(), it.ctime(), it.ctime_nsec()],
    ))
}

fn changed_at((_, stamp): &(PathBuf, Stamp)) -> Option<SystemTime> {
    let (_, [.., seconds, nanos]) = (*stamp)?;
    let since_epoch = Duration::new(seconds.try_into().ok()?, nanos.try_into().ok()?);
    SystemTime::UNIX_EPOCH.checked_add(since_epoch)
}
