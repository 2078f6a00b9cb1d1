//! Runs that 0.1.0 left in the middle of a case whose default has changed. What was recorded stands,
//! and what they do from here on has the new default.

mod service;

use std::sync::Arc;

use anyhow::Result;
use musher::store::{self, MemoryStore};
use musher::{Error, Status};

use self::service::{GO, SCENE, service};
use super::finish::await_end;

const BACKUP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/0.1.0/midway.backup");

#[test]
fn they_replay_as_recorded_and_finish() -> Result<()> {
    let restored = Arc::new(MemoryStore::new());
    store::restore(BACKUP, &*restored)?;
    let check = service(false).replayer()?.check(&*restored)?;
    assert!(check.runs >= 11 && check.stalls.is_empty(), "{check}");

    let engine = service(false).open_store(restored.clone())?;
    for (id, is_signalled, result) in [
        ("deadline ahead", false, r#"Some("receipt")"#),
        ("deadline waiting", false, "None"),
        ("deadline round a child", true, "None"),
        ("parent", true, "left"),
        ("job cancelling", false, "exported"),
        ("unread", false, "receipt"),
        ("set", false, "50"),
        ("some none", true, "recorded"),
        ("deadline passed", true, r#"None Some("receipt")"#),
    ] {
        if is_signalled {
            engine.by_id(id).signal(GO, 0).wait()?;
        }
        assert_eq!(engine.handle(SCENE, id).result().wait()?, result, "{id}");
    }
    assert_eq!(await_end(&engine, "refunding")?, Status::Cancelled);
    assert_eq!(await_end(&engine, "left child")?, Status::Terminated);
    await_end(&engine, "overdue child")?;

    let unread = engine.by_id("unread");
    assert_eq!(unread.info().wait()?.unread_signals, 1);
    assert!(matches!(unread.signal_once(GO, 1, "key").wait(), Err(Error::WrongStatus { .. })));
    assert!(matches!(unread.signal_once(GO, 2, "key").wait(), Err(Error::Conflict { .. })));
    drop(engine);
    store::verify(&*restored)?;
    Ok(())
}
