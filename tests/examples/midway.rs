//! Catches runs in the middle of each case whose default has changed since 0.1.0, and backs them up
//! to the file that it is given. Built at that release, it wrote `fixtures/0.1.0/midway.backup`.

#[path = "../tests/processes/formats/midway/service.rs"]
mod service;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use musher::store::MemoryStore;
use service::{GO, SCENE, service};

/// Long enough for every deadline to pass, and for every run to come to rest.
const QUIET: Duration = Duration::from_secs(2);

fn main() -> Result<()> {
    let file = std::env::args().nth(1).context("name the backup's file")?;
    let engine = service(true).open_store(Arc::new(MemoryStore::new()))?;
    for scene in [
        "deadline ahead",
        "deadline passed",
        "deadline waiting",
        "deadline round a child",
        "parent",
        "refunding",
        "job cancelling",
        "unread",
        "set",
        "some none",
    ] {
        engine.start(SCENE, scene, scene.into()).wait()?;
    }
    std::thread::sleep(QUIET);
    engine.by_id("refunding").cancel().wait()?;
    engine.by_id("job cancelling").cancel().wait()?;
    engine.by_id("unread").signal_once(GO, 1, "key").wait()?;
    std::thread::sleep(QUIET);
    engine.backup(file).wait()?;
    // A shutdown would wait for the activities, which never end.
    std::process::exit(0)
}
