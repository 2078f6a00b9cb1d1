//! Asking whether paths exist, for all the actions that wait for data.
//!
//! The Hadoop client takes seconds to start. So each call asks about every path that anybody waits
//! for on a file system, and its answers are shared.

use std::collections::{BTreeMap, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use musher::{Failure, Timestamp};
use parking_lot::Mutex;

use super::hadoop::MISSING;
use super::{Files, Location, output};

/// Far below what any system allows a command line.
const ARGUMENT_BYTES_MAX: usize = 100_000;
/// Answers last this many times as long as they took, so that the client is mostly idle.
const LIFE_TIMES_COST: u32 = 10;
const LIFE_MIN: Duration = Duration::from_millis(500);
const LIFE_MAX: Duration = Duration::from_secs(60);

/// Whether a path exists, or why that is not known.
pub(in crate::oozie) type Presence = Result<bool, String>;

#[derive(Default)]
pub(in crate::oozie) struct Probe(Mutex<BTreeMap<(PathBuf, String), Arc<FileSystem>>>);

#[derive(Default)]
struct FileSystem {
    /// Until when each path is of interest.
    wanted: Mutex<BTreeMap<String, Timestamp>>,
    /// It is locked during a call.
    answers: Mutex<Answers>,
}

#[derive(Default)]
struct Answers {
    known: BTreeMap<String, Presence>,
    fresh_until: Timestamp,
}

impl Probe {
    /// Gives `None` while another thread has the client, since a cluster that hangs would otherwise
    /// take every thread.
    pub(in crate::oozie) fn ask(
        &self,
        files: &Files,
        locations: &[Result<Location, Failure>],
        interval: Duration,
    ) -> Option<Vec<Presence>> {
        let (mut answers, mut remote) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (at, location) in locations.iter().enumerate() {
            let place = location.clone().and_then(|it| Ok((it.local(files.mounts())?, it)));
            answers.push(match place {
                Ok((Some(path), _)) => exists(&path),
                Ok((None, location)) => {
                    remote.entry(location.join("/").to_string()).or_default().push((at, location));
                    Ok(false)
                }
                Err(failure) => Err(failure.message().into()),
            });
        }
        for (root, asked) in remote {
            let client = files.settings.program("hadoop").path;
            let system = self.0.lock().entry((client, root)).or_default().clone();
            let paths: Vec<_> = asked.iter().map(|(_, it)| it.normalized().to_string()).collect();
            for ((at, _), answer) in asked.iter().zip(system.ask(files, &paths, interval)?) {
                answers[*at] = answer;
            }
        }
        Some(answers)
    }

    /// Drops all answers, since files have been deleted.
    pub(in crate::oozie) fn forget(&self) {
        self.0.lock().clear();
    }
}

fn exists(path: &Path) -> Presence {
    match path.try_exists() {
        Err(cause) if cause.kind() == ErrorKind::NotADirectory => Ok(false),
        answer => answer.map_err(|cause| format!("{}: {cause}", path.display())),
    }
}

impl FileSystem {
    fn ask(&self, files: &Files, paths: &[String], interval: Duration) -> Option<Vec<Presence>> {
        let now = files.attempt.now();
        self.wanted.lock().extend(paths.iter().map(|path| (path.clone(), now + interval * 2)));
        let mut answers = self.answers.try_lock()?;
        if answers.fresh_until <= now || !paths.iter().all(|it| answers.known.contains_key(it)) {
            let wanted = {
                let mut wanted = self.wanted.lock();
                wanted.retain(|_, until| *until >= now);
                Vec::from_iter(wanted.keys().cloned())
            };
            let began = Instant::now();
            answers.known = list(files, &wanted);
            let life = (began.elapsed() * LIFE_TIMES_COST).clamp(LIFE_MIN, LIFE_MAX);
            // A call that was cut short for one attempt says nothing to the others.
            let life =
                files.attempt.heartbeat().map_or(Duration::ZERO, |()| life.max(interval / 2));
            answers.fresh_until = files.attempt.now() + life;
        }
        paths.iter().map(|path| answers.known.get(path).cloned()).collect()
    }
}

fn list(files: &Files, paths: &[String]) -> BTreeMap<String, Presence> {
    let longest = paths.iter().map(String::len).max().unwrap_or(0);
    let mut known = BTreeMap::new();
    for batch in paths.chunks((ARGUMENT_BYTES_MAX / (longest + 1)).max(1)) {
        let mut client = Command::new(files.settings.program("hadoop").path);
        let said = output::of(client.args(["fs", "-ls", "-d"]).args(batch), files.attempt);
        let (listed, complaints) = match &said {
            Ok(output) => (&*output.stdout, &*output.stderr),
            Err(failure) => ("", failure.message()),
        };
        let listed: HashSet<_> = listed.lines().filter_map(listed_path).collect();
        let missing: HashSet<_> = complaints.lines().filter_map(missing_path).collect();
        let others = complaints.lines().filter(|it| !it.contains(MISSING) && !it.trim().is_empty());
        // Log lines come before the client's own complaint.
        let trouble =
            others.clone().find(|it| it.starts_with("ls: ")).or(others.clone().next_back());
        for path in batch {
            let answer = match (listed.contains(path), missing.contains(&**path)) {
                (false, false) => Err(trouble.unwrap_or("the client did not list it").into()),
                (exists, _) => Ok(exists),
            };
            known.insert(path.clone(), answer);
        }
    }
    known
}

/// A line ends with its path, which may have spaces.
fn listed_path(line: &str) -> Option<String> {
    let start = line[..line.find(":/")?].rfind(' ').map_or(0, |space| space + 1);
    Some(Location::parse(&line[start..])?.normalized().to_string())
}

fn missing_path(line: &str) -> Option<&str> {
    line.strip_prefix("ls: `")?.trim_end().strip_suffix(MISSING)?.strip_suffix("': ")
}
