//! Fills a store with open runs of every kind, and waits to be killed. `tests/fixtures/write` runs
//! it as `fixtures STORE FOLDER`, in a folder that holds the definitions.

#[path = "../tests/processes/formats/service.rs"]
mod service;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use musher::schedule::{Backfill, Schedule, Timetable};
use musher::store::{SledOptions, SledStore};
use musher::{Builder, Client, Engine, Filter, History, Reuse, Rewind, Signal, Timestamp};
use musher_flows::dag::{DAG, DagFile, ReadOptions};
use musher_flows::oozie::{self, Oozie, Submission};
use service::{ADD, Build, HOUR, Mirror, REPORT, SCENE, WORD};

const OLD: Build = Build { is_old: true };
const PATIENCE: Duration = Duration::from_secs(60);
/// An idle store can only be told from a slow one by waiting.
const QUIET: Duration = Duration::from_secs(3);

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (place, folder) = arguments.next().zip(arguments.next()).context("give STORE FOLDER")?;
    let (folder, work) = (Path::new(&folder), Path::new(&folder).join("work"));
    let oozie = OLD.oozie(&work);
    oozie.install("import", "definitions/import").map_err(anyhow::Error::msg)?;

    let (engine, sled) = open(OLD.service(&oozie, &work).build_name("first"), &place)?;
    OLD.alerts(&work).start(&engine).wait()?;
    begin_scenes(&engine)?;
    begin_schedule(&engine)?;
    begin_flows(&engine, &oozie)?;
    await_quiet(&engine)?;
    engine.shutdown(PATIENCE)?;
    make_table(sled)?;

    let second = OLD.service(&oozie, &work).build_name("second").codec(Mirror);
    let (engine, sled) = open(second, &place)?;
    await_quiet(&engine)?;
    make_table(sled)?;
    steer(&engine)?;
    await_quiet(&engine)?;
    export(&engine, folder)?;
    println!("ready");
    loop {
        std::thread::park();
    }
}

fn open(service: Builder, place: &str) -> Result<(Engine, Option<Arc<SledStore>>)> {
    if place.starts_with("postgres://") {
        return Ok((service.open(place)?, None));
    }
    let options = SledOptions::default().block_bytes(1 << 10).segment_bytes(128 << 10);
    let sled = Arc::new(SledStore::open_with(place, options)?);
    Ok((service.open_store(sled.clone())?, Some(sled)))
}

fn make_table(sled: Option<Arc<SledStore>>) -> Result<()> {
    Ok(sled.iter().try_for_each(|store| store.settle())?)
}

fn begin_scenes(client: &Client) -> Result<()> {
    let launch = |id, scene: &str| client.launch(SCENE, id, scene.into());
    for scene in [
        "done",
        "failed",
        "in flight",
        "interrupted",
        "retry",
        "timer",
        "signal",
        "update",
        "parent",
        "continued",
        "job",
        "cancelling",
        "cancelling a child",
        "stalled",
        "recorded",
        "late",
        "hung",
        "stopped",
        "dropped",
        "streamed",
    ] {
        launch(scene, scene).label("scene", scene).start().wait()?;
    }
    for id in ["paused", "resumed", "terminated", "cancelled", "signalled by a run", "주문/é"] {
        launch(id, "signal").start().wait()?;
    }
    for id in ["admitted", "queued"] {
        launch(id, "streamed").queue("single").queue_key("customer").priority(-2).start().wait()?;
    }
    launch("rewound", "in flight").start().wait()?;
    launch("large", "large").start().wait()?;
    launch("sender", "sender").start().wait()?;
    launch("unread", "done").signal(WORD, "unheard".into()).start().wait()?;
    launch("purged", "done").run().wait()?;
    launch("reused", "done").run().wait()?;
    launch("reused", "timer").reuse(Reuse::IfFinished).start().wait()?;
    launch("begun", "timer").delay(Duration::from_millis(1)).start().wait()?;
    launch("delayed", "done").delay(HOUR).start().wait()?;
    launch("overdue", "signal").timeout(HOUR).start().wait()?;
    launch("timed out", "signal").timeout(Duration::from_millis(1)).start().wait()?;
    client.by_id("signal").signal(Signal::named("word"), 404).wait()?;
    client.by_id("signal").signal_once(WORD, "one".into(), "first word").wait()?;
    client.by_id("update").update_once(ADD, 4, "first sum").wait()?;
    Ok(())
}

/// It is the 7th: two dates are overdue, two are yet to come, and a backfill has one open and one waiting.
fn begin_schedule(client: &Client) -> Result<()> {
    let day = |number: u8| format!("2025-03-{number:02}T00:00:00Z").parse::<Timestamp>();
    let timetable = Timetable::new("0 0 * * *".parse()?, day(5)?).end(day(8)?);
    client.define_schedule(Schedule::new("daily", timetable, REPORT, "sales".into())).wait()?;
    client.schedule("daily").backfill(Backfill::new(day(1)?, day(2)?).max_active_runs(1)).wait()?;
    Ok(())
}

fn begin_flows(client: &Client, oozie: &Oozie) -> Result<()> {
    let job = Submission::new("import").property("team", "billing").property("user.name", "etl");
    client.start(oozie::WORKFLOW, "oozie", job).wait()?;
    for (id, path) in [("dag", "definitions/sales.yml"), ("waits", "definitions/waits.yml")] {
        let (file, date) = (DagFile::read(path, &ReadOptions::default()), "2025-03-04T18:00:00Z");
        client
            .start(DAG, id, file.choose(None)?.manual_run(date.parse()?, Timestamp::now()))
            .wait()?;
    }
    let properties = [("team", "billing"), ("user.name", "etl")];
    let properties = properties.map(|(name, value)| (name.into(), value.into())).into();
    let file = oozie.read_coordinators("definitions/hourly", &properties);
    let hourly = file.and_then(|mut it| it.coordinators.pop()).context("it is invalid")?;
    client.define_schedule(hourly.schedule()).wait()?;
    Ok(())
}

/// What the journal holds, and no table.
fn steer(client: &Client) -> Result<()> {
    client.start(SCENE, "in the journal", "in flight".into()).wait()?;
    client.start(SCENE, "large in the journal", "large".into()).wait()?;
    client.launch(SCENE, "codec", "signal".into()).signal(WORD, "coded".into()).start().wait()?;
    client.by_id("purged").purge().wait()?;
    client.by_id("retry").retry_now(0).wait()?;
    client.by_id("cancelling").cancel().wait()?;
    client.by_id("cancelling a child").cancel().wait()?;
    client.by_id("cancelled").cancel().wait()?;
    client.by_id("terminated").terminate("not wanted").wait()?;
    client.by_id("paused").pause().wait()?;
    client.by_id("paused").signal(WORD, "held".into()).wait()?;
    client.by_id("resumed").pause().wait()?;
    client.by_id("resumed").resume().wait()?;
    ensure!(client.by_id("streamed").update_once(ADD, 9, "refused").wait().is_err());
    let length = client.by_id("rewound").history().wait()?.events().len();
    client.by_id("rewound").rewind(Rewind::Event(length.try_into()?)).wait()?;
    let length = client.by_id("recorded").history().wait()?.events().len();
    client.by_id("recorded").fork(length.try_into()?, "forked").wait()?;
    Ok(())
}

fn histories(client: &Client) -> Result<Vec<History>> {
    let runs = client.list(Filter::all().oldest_first(), 1000).wait()?.runs;
    // Retention deletes the built-in workflows' finished runs as soon as the store is opened.
    let lasting = runs.iter().filter(|run| run.status.is_open() || run.workflow == SCENE.name());
    lasting.map(|run| Ok(client.history(run.key).wait()?)).collect()
}

fn await_quiet(client: &Client) -> Result<()> {
    let (began, mut before) = (Instant::now(), Vec::new());
    loop {
        let now = histories(client)?;
        if now == before {
            return Ok(());
        }
        ensure!(began.elapsed() < PATIENCE, "the runs never come to rest");
        before = now;
        std::thread::sleep(QUIET);
    }
}

fn export(client: &Client, folder: &Path) -> Result<()> {
    client.backup(folder.join("backup")).wait()?;
    std::fs::create_dir(folder.join("histories"))?;
    for history in histories(client)? {
        history.save(folder.join(format!("histories/{:02}.json", history.key().0)))?;
    }
    Ok(())
}
