//! What each release left behind when it was killed opens, and its runs finish. The files are in
//! `tests/fixtures`, and `docs/format.md` describes them.

mod finish;
mod midway;
mod service;
mod variants;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Result, ensure};
use musher::store::{self, MemoryStore, PostgresStore, SledStore, Store};
use musher::{Builder, EventKind, Filter, History, Status};
use musher_storage::Partition;
use service::{Build, Mirror};
use tempfile::TempDir;
use walkdir::WalkDir;

/// One folder for each release.
fn releases() -> Vec<PathBuf> {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures");
    let entries = fixtures.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let releases: Vec<_> = entries.filter(|path| path.join("sled").is_dir()).collect();
    assert!(releases.contains(&fixtures.join("0.1.0")));
    releases
}

fn copy(folder: &Path) -> Result<TempDir> {
    let copy = tempfile::tempdir()?;
    for entry in WalkDir::new(folder).min_depth(1) {
        let from = entry?.into_path();
        let to = copy.path().join(from.strip_prefix(folder)?);
        if from.is_dir() { fs::create_dir(to)? } else { _ = fs::copy(from, to)? }
    }
    Ok(copy)
}

fn new_build(folder: &Path) -> Builder {
    let (build, work) = (Build { is_old: false }, folder.join("work"));
    build.service(&build.oozie(&work), &work).codec(Mirror)
}

fn exported(folder: &Path) -> Result<Vec<History>> {
    folder.join("histories").read_dir()?.map(|entry| Ok(History::load(entry?.path())?)).collect()
}

/// What must hold of a store that no engine of this build has touched.
fn check_untouched(store: &dyn Store, folder: &Path) -> Result<()> {
    store::verify(store)?;
    let check = new_build(folder).replayer()?.check(store)?;
    assert!(check.runs > 30 && check.stalls.is_empty(), "{check}");
    let ids = |filter| -> Result<Vec<String>> {
        Ok(store.list(&filter, 9)?.runs.iter().map(|run| run.id.to_string()).collect())
    };
    assert_eq!(ids(Filter::all().label("scene", "done"))?, ["done"]);
    let failed = ids(Filter::all().workflow("scene").status(Status::Failed))?;
    // The first release lacks the other two scenes.
    assert!(failed == ["failed"] || failed == ["stopped", "late", "failed"], "{failed:?}");
    assert_eq!(ids(Filter::all().id_prefix("주"))?, ["주문/é"]);
    Ok(())
}

fn finish_in(store: Arc<dyn Store>, folder: &Path) -> Result<()> {
    check_untouched(&*store, folder)?;
    let engine = new_build(folder).open_store(store.clone())?;
    finish::every_run(&engine)?;
    // Exports name every field and variant, so this shows that the bytes mean what they meant.
    for then in exported(folder)? {
        let now = engine.history(then.key()).wait()?;
        assert_eq!(now.as_of(u32::try_from(then.events().len())? - 1), then);
    }
    drop(engine);
    store::verify(&*store)?;
    Ok(())
}

#[test]
fn a_folder_opens_and_its_runs_finish() -> Result<()> {
    for release in releases() {
        let folder = copy(&release.join("sled"))?;
        finish_in(Arc::new(SledStore::open(folder.path().join("store"))?), folder.path())?;
    }
    Ok(())
}

#[test]
fn a_folder_can_be_salvaged() -> Result<()> {
    for release in releases() {
        let (folder, saved) = (copy(&release.join("sled"))?, MemoryStore::new());
        let lost = store::salvage(folder.path().join("store"), &saved)?.lost;
        assert!(lost.is_empty(), "{lost:?}");
        assert_eq!(store::verify(&saved)?, store::verify_backup(folder.path().join("backup"))?);
    }
    Ok(())
}

#[test]
fn a_backup_restores_and_its_runs_finish() -> Result<()> {
    for release in releases() {
        let (folder, restored) = (copy(&release.join("sled"))?, MemoryStore::new());
        store::restore(folder.path().join("backup"), &restored)?;
        finish_in(Arc::new(restored), folder.path())?;
    }
    Ok(())
}

#[test]
#[ignore = "needs a server; see .ci/postgres"]
fn a_schema_opens_and_its_runs_finish() -> Result<()> {
    let server = std::env::var("MUSHER_TEST_POSTGRES")?;
    let psql = |sql: &[&str]| {
        let mut psql = Command::new("psql");
        let output = psql.args(["-XAtq1", "-v", "ON_ERROR_STOP=1", &server]).args(sql).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    };
    for release in releases() {
        let folder = copy(&release.join("postgres"))?;
        let (dump, schema) =
            (folder.path().join("dump.sql"), format!("test_{}", fastrand::u64(..)));
        let rename = format!("ALTER SCHEMA fixture RENAME TO {schema}");
        psql(&["-f", &dump.to_string_lossy(), "-c", &rename])?;
        let rows = psql(&["-c", &format!("SELECT partition, id FROM {schema}.runs")])?;
        for (partition, id) in rows.lines().map(|row| row.split_once('|').unwrap()) {
            assert_eq!(Partition::of(id).to_string(), partition, "{id}");
        }
        let url = format!("{server}?schema={schema}");
        check_untouched(&PostgresStore::open(&url)?, folder.path())?;
        let engine = new_build(folder.path()).open(&url)?;
        finish::every_run(&engine)?;
        drop(engine);
        store::verify(&PostgresStore::open(&url)?)?;
    }
    Ok(())
}

#[test]
fn exported_histories_replay_and_hold_every_kind_of_event() -> Result<()> {
    let mut kinds = BTreeSet::new();
    for folder in releases().iter().map(|release| release.join("sled")) {
        let replayer = new_build(&folder).replayer()?;
        for history in exported(&folder)? {
            replayer.replay(&history)?;
            kinds.extend(history.events().iter().map(|event| variants::name_of(&event.kind)));
        }
    }
    let mut missing = variants::of::<EventKind>();
    missing.retain(|kind| !kinds.contains(kind));
    assert!(missing.is_empty(), "no fixture holds {missing:?}; see CONTRIBUTING.md");
    Ok(())
}
