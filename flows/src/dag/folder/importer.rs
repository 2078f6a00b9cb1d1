//! Reading Python files a few at a time, so that one which hangs holds up no other.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::reading::Reading;
use crate::dag::ReadOptions;
use crate::dag::airflow::read::start_helper;

/// Airflow's default.
const PARALLELISM: usize = 2;
/// A file that has taken this long gives its place to the next, and is left to finish by itself.
const SLOW: Duration = Duration::from_secs(5);
const PARALLELISM_WITH_SLOW: usize = 8;
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Whether slow files are waited for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wait {
    ForAll,
    ForQuick,
}

#[derive(Debug)]
pub(super) struct Importer {
    /// When each began.
    running: BTreeMap<PathBuf, Instant>,
    sender: Sender<(PathBuf, Reading)>,
    /// The lock only lets threads share a folder.
    receiver: Mutex<Receiver<(PathBuf, Reading)>>,
}

impl Default for Importer {
    fn default() -> Self {
        let (sender, receiver) = channel();
        Self { running: BTreeMap::new(), sender, receiver: receiver.into() }
    }
}

impl Importer {
    pub(super) fn is_reading(&self, path: &Path) -> bool {
        self.running.contains_key(path)
    }

    /// Gives these files' readings, and those of slow files that have ended since the last call.
    pub(super) fn read(
        &mut self,
        paths: Vec<PathBuf>,
        options: &ReadOptions,
        wait: Wait,
    ) -> Vec<(PathBuf, Reading)> {
        if !paths.is_empty() {
            start_helper(options);
        }
        let (mut paths, mut readings) = (paths.into_iter().peekable(), Vec::new());
        loop {
            let quick = self.running.values().filter(|began| began.elapsed() < SLOW).count();
            let has_room = quick < PARALLELISM && self.running.len() < PARALLELISM_WITH_SLOW;
            if let Some(path) = paths.next_if(|_| has_room) {
                readings.extend(self.begin(path, options));
                continue;
            }
            let awaited = if wait == Wait::ForAll { self.running.len() } else { quick };
            let is_done = awaited == 0 && paths.peek().is_none();
            let patience = if is_done { Duration::ZERO } else { POLL_INTERVAL };
            match self.receiver.get_mut().recv_timeout(patience) {
                Ok((path, reading)) => {
                    self.running.remove(&path);
                    readings.push((path, reading));
                }
                Err(_) if is_done => return readings,
                Err(_) => {}
            }
        }
    }

    /// If there is no thread to be had, it reads the file itself.
    fn begin(&mut self, path: PathBuf, options: &ReadOptions) -> Option<(PathBuf, Reading)> {
        let (sender, own_path, own_options) = (self.sender.clone(), path.clone(), options.clone());
        let read = move || {
            let reading = Reading::of(&own_path, &own_options);
            _ = sender.send((own_path, reading));
        };
        if std::thread::Builder::new().name("import".into()).spawn(read).is_err() {
            let reading = Reading::of(&path, options);
            return Some((path, reading));
        }
        self.running.insert(path, Instant::now());
        None
    }
}
