//! What the tests share.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use musher::store::MemoryStore;
use musher::{Builder, Engine};

/// Waits for something that another process does. The deadline only keeps a failure from hanging.
#[track_caller]
pub(crate) fn eventually(what: &str, mut has_happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !has_happened() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// An engine on the real clock, for programs that must be seen running.
pub(crate) fn live(builder: Builder) -> Engine {
    builder.open_store(Arc::new(MemoryStore::new())).unwrap()
}

/// A file's text, or nothing if it is not there.
pub(crate) fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

/// A path, and every file and folder beneath it.
pub(crate) fn entries(path: &Path) -> Vec<PathBuf> {
    let inside = path.read_dir().into_iter().flatten().flat_map(|it| entries(&it.unwrap().path()));
    inside.chain([path.into()]).collect()
}

/// Whether the process whose id a file holds is running. A zombie is not.
pub(crate) fn is_running(id_file: impl AsRef<Path>) -> bool {
    let stat = read(format!("/proc/{}/stat", read(id_file).trim()));
    stat.rsplit_once(") ").is_some_and(|(_, rest)| !rest.starts_with('Z'))
}

/// Runs a test again in a process that has these variables. Gives `true` in that process.
#[allow(dead_code, reason = "the unit tests share this file, and have no use for it")]
pub(crate) fn with_environment(variables: &[(String, String)]) -> bool {
    const MARK: &str = "MUSHER_TEST_HAS_ENVIRONMENT";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let output = std::process::Command::new(std::env::current_exe().unwrap())
        .args([std::thread::current().name().unwrap(), "--exact", "--include-ignored"])
        .envs(variables.iter().cloned())
        .env(MARK, "1")
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && printed.contains(" 1 passed"), "{printed}");
    false
}
