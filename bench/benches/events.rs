//! Events per second through each part of the engine, beside a plain synced file.

use std::fs::File;
use std::hint::black_box;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode, Throughput};
use musher::store::{self, SledStore, Store};
use musher::{AttemptEnd, Engine, Event, EventKind, RunKey};
use musher_bench::{Ids, Traffic, workflows};
use musher_storage::{Batch, Summary};
use tempfile::TempDir;

const SHORT_STEPS: u64 = 3;
const LONG_STEPS: u64 = 1000;
const IN_FLIGHT: usize = 1000;
/// Makes a commit of about a thousand events.
const RUNS_PER_COMMIT: u64 = 75;

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_secs(1))
        .measurement_time(Duration::from_secs(3))
        .configure_from_args();
    append(&mut criterion);
    rebuild(&mut criterion);
    long_run(&mut criterion);
    short_runs(&mut criterion);
    criterion.final_summary();
}

/// The same recorded events, a synced commit at a time. The store also indexes their runs.
fn append(criterion: &mut Criterion) {
    let model = Recording::of_chain(SHORT_STEPS);
    let events = RUNS_PER_COMMIT * model.length();

    measure(criterion, "append", "plain_file", events, || {
        let folder = scratch();
        let mut file = File::create(folder.path().join("log")).unwrap();
        let bytes = model.events.concat().repeat(RUNS_PER_COMMIT as usize);
        move |commits| {
            let _kept = &folder;
            for _ in 0..commits {
                file.write_all(&bytes).unwrap();
                file.sync_data().unwrap();
            }
        }
    });

    measure(criterion, "append", "store", events, || {
        let folder = scratch();
        let store = SledStore::open(&folder).unwrap();
        let (lease, ids, model) = (store.acquire().unwrap(), Ids::fresh(), &model);
        let mut keys = lease.next_key.0..;
        move |commits| {
            let _kept = &folder;
            for _ in 0..commits {
                let mut batch = Batch::default();
                for key in keys.by_ref().take(RUNS_PER_COMMIT as usize) {
                    model.copy_into(&mut batch, RunKey(key), ids.get(key));
                }
                store.commit(lease.epoch, &batch).unwrap();
            }
            store.settle().unwrap();
        }
    });
}

/// Reads, decodes and folds every history of a store, and compares the result with its indexes.
fn rebuild(criterion: &mut Criterion) {
    const RUNS: u64 = 10_000;
    let events = RUNS * Recording::of_chain(SHORT_STEPS).length();
    measure(criterion, "rebuild", "projections", events, || {
        let rig = Rig::open();
        Traffic::new(&rig.engine, SHORT_STEPS).run(RUNS, IN_FLIGHT).unwrap();
        rig.store.settle().unwrap();
        move |passes| {
            let Rig { store, .. } = &rig;
            (0..passes).for_each(|_| assert_eq!(store::verify(&**store).unwrap().runs, RUNS));
        }
    });
}

/// One run as it is recorded, and as it is replayed from a history in memory.
fn long_run(criterion: &mut Criterion) {
    let events = 2 + (Recording::of_chain(1).length() - 2) * LONG_STEPS;

    measure(criterion, "long_run", "live", events, || {
        let rig = Rig::open();
        move |runs| rig.run_chains(LONG_STEPS, runs, 1)
    });

    measure(criterion, "long_run", "replay", events, || {
        let rig = Rig::open();
        let traffic = Traffic::new(&rig.engine, LONG_STEPS);
        traffic.run_one(0).unwrap();
        let history = rig.engine.by_id(traffic.ids.get(0)).history().wait().unwrap();
        assert_eq!(history.events().iter().filter(|it| is_usual(it)).count() as u64, events);
        let replayer = workflows::builder().replayer().unwrap();
        move |replays| (0..replays).for_each(|_| replayer.replay(black_box(&history)).unwrap())
    });
}

/// Whole workflows, as `load chain` runs them.
fn short_runs(criterion: &mut Criterion) {
    const RUNS: u64 = 10_000;
    let events = RUNS * Recording::of_chain(SHORT_STEPS).length();
    measure(criterion, "short_runs", "live", events, || {
        let rig = Rig::open();
        move |rounds| rig.run_chains(SHORT_STEPS, rounds * RUNS, IN_FLIGHT)
    });
}

/// `prepare` is called once, and only if the benchmark is chosen. It gives a function that does
/// some number of iterations, of `events` each.
fn measure<Work: FnMut(u64)>(
    criterion: &mut Criterion,
    group: &str,
    name: &str,
    events: u64,
    prepare: impl Fn() -> Work,
) {
    let (mut group, mut work) = (criterion.benchmark_group(group), None);
    group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(events));
    group.bench_function(name, |bencher| {
        let work = work.get_or_insert_with(&prepare);
        bencher.iter_custom(|iterations| {
            let began = Instant::now();
            work(iterations);
            began.elapsed()
        });
    });
}

/// A busy machine adds events, for code that lags and for attempts that are taken back.
fn is_usual(event: &Event) -> bool {
    !matches!(
        event.kind,
        EventKind::CodeLagging { .. }
            | EventKind::CodeCaughtUp
            | EventKind::AttemptEnded { end: AttemptEnd::Withdrawn, .. }
            | EventKind::AttemptStarted { attempt: 2.., .. }
    )
}

/// Under `target`, since the system's temporary folder is often in memory.
fn scratch() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

struct Rig {
    engine: Engine,
    store: Arc<SledStore>,
    _folder: TempDir,
}

impl Rig {
    fn open() -> Self {
        let folder = scratch();
        let store = Arc::new(SledStore::open(&folder).unwrap());
        let engine = workflows::builder().open_store(store.clone()).unwrap();
        Self { engine, store, _folder: folder }
    }

    /// Includes the work that the store put off.
    fn run_chains(&self, steps: u64, runs: u64, in_flight: usize) {
        Traffic::new(&self.engine, steps).run(runs, in_flight).unwrap();
        self.store.settle().unwrap();
    }
}

/// What the engine stores for one finished run.
struct Recording {
    summary: Summary,
    events: Vec<Vec<u8>>,
}

impl Recording {
    fn of_chain(steps: u64) -> Self {
        let rig = Rig::open();
        let traffic = Traffic::new(&rig.engine, steps);
        traffic.run_one(0).unwrap();
        let summary = rig.store.find(&traffic.ids.get(0)).unwrap().unwrap();
        let history = rig.engine.by_id(traffic.ids.get(0)).history().wait().unwrap();
        let stored = rig.store.history(summary.key, 0, 1 << 16).unwrap();
        let usual = stored.into_iter().zip(history.events()).filter(|(_, event)| is_usual(event));
        Self { events: usual.map(|(bytes, _)| bytes).collect(), summary }
    }

    fn length(&self) -> u64 {
        self.events.len() as u64
    }

    fn copy_into(&self, batch: &mut Batch, key: RunKey, id: String) {
        (0..).zip(&self.events).for_each(|(position, event)| batch.append(key, position, event));
        batch.summaries.push(Summary { key, id: id.into(), ..self.summary.clone() });
    }
}
