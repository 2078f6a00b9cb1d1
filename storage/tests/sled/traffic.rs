//! Seeded batches of every kind, and a comparison of two stores that were given the same ones.

use std::collections::BTreeMap;

use fastrand::Rng;
use musher_storage::{
    Batch, Blob, Error, Filter, Receipt, RunKey, Status, Store, Summary, Timestamp,
};

const IDS: u32 = 40;
const REQUESTS: u32 = 3;
const STATUSES: [Status; 4] = [Status::Running, Status::Stalled, Status::Completed, Status::Failed];

pub(crate) struct Traffic {
    rng: Rng,
    pub(crate) last_key: u64,
    /// Each unpurged run's summary and number of events.
    runs: BTreeMap<RunKey, (Summary, u32)>,
}

impl Traffic {
    pub(crate) fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), last_key: 0, runs: BTreeMap::new() }
    }

    /// Commits the same batches to each store, under a new lease.
    pub(crate) fn commit(&mut self, count: usize, stores: &[&dyn Store]) {
        let leased: Vec<_> = stores.iter().map(|it| (it, it.acquire().unwrap().epoch)).collect();
        for _ in 0..count {
            let batch = self.batch();
            leased.iter().for_each(|(store, epoch)| store.commit(*epoch, &batch).unwrap());
        }
    }

    pub(crate) fn batch(&mut self) -> Batch {
        let mut batch = Batch::default();
        let mut touched: Vec<_> = (0..self.rng.u8(..5)).map(|_| self.start()).collect();
        let started = touched.clone();
        touched.extend((0..self.rng.u8(..6)).filter_map(|_| self.any_run()));
        for &run in &touched {
            self.advance(run, &mut batch);
        }
        touched.sort();
        touched.dedup();
        touched.retain(|run| started.contains(run) || self.rng.bool());
        batch.summaries = touched.into_iter().map(|run| self.update(run)).collect();
        for _ in 0..self.rng.u8(..3) {
            let purged = self.any_run();
            purged.map(|run| self.runs.remove(&run));
            batch.purges.extend(purged);
        }
        batch.note = (self.rng.u8(..8) == 0).then(|| self.bytes(20));
        batch
    }

    fn start(&mut self) -> RunKey {
        self.last_key += 1;
        let key = RunKey(self.last_key);
        let summary = Summary {
            key,
            id: format!("id-{}", self.rng.u32(..IDS)).into(),
            workflow: ["order", "refund"][self.rng.usize(..2)].into(),
            labels: [("shard".to_owned(), self.rng.u8(..9).to_string())].into(),
            started_at: Timestamp::from_micros(key.0 + self.rng.u64(..9)),
            closed_at: None,
            status: Status::Running,
            wake_at: None,
            detail: Vec::new(),
        };
        self.runs.insert(key, (summary, 0));
        key
    }

    /// Favours young runs, as real traffic does.
    fn any_run(&mut self) -> Option<RunKey> {
        let reach = if self.rng.bool() { 8 } else { self.last_key };
        let from = self.last_key.saturating_sub(self.rng.u64(..=reach));
        self.runs.range(RunKey(from)..).next().map(|(run, _)| *run)
    }

    fn advance(&mut self, run: RunKey, batch: &mut Batch) {
        for _ in 0..self.rng.u8(1..4) {
            let longest = if self.rng.u8(..40) == 0 { 2000 } else { 40 };
            let event = self.bytes(longest);
            let (_, events) = self.runs.get_mut(&run).unwrap();
            batch.append(run, *events, &event);
            *events += 1;
        }
        // An event's position serves as a number that its run has not used.
        if self.rng.u8(..4) == 0 {
            batch.blobs.push(Blob::new(run, self.runs[&run].1, self.bytes(900)));
        }
        if self.rng.u8(..3) == 0 {
            let request_key = self.rng.u32(..REQUESTS).to_string().into();
            batch.receipts.push(Receipt { id: self.runs[&run].0.id.clone(), request_key, run });
        }
    }

    fn update(&mut self, run: RunKey) -> Summary {
        let status = STATUSES[self.rng.usize(..STATUSES.len())];
        let time = Timestamp::from_micros(self.rng.u64(..6));
        Summary {
            status,
            wake_at: status.is_open().then_some(time),
            closed_at: (!status.is_open()).then_some(time),
            detail: self.bytes(4),
            ..self.runs[&run].0.clone()
        }
    }

    fn bytes(&mut self, longest: usize) -> Vec<u8> {
        (0..self.rng.usize(..=longest)).map(|_| self.rng.u8(..)).collect()
    }
}

/// Asks both stores about everything. It fails on a wrong answer, and passes on an error.
pub(crate) fn compare(store: &dyn Store, model: &dyn Store, last_key: u64) -> Result<(), Error> {
    macro_rules! same {
        ($method:ident($($argument:expr),*)) => {{
            let expected = model.$method($($argument),*).unwrap();
            let asked = (stringify!($method), $($argument),*);
            assert_eq!(store.$method($($argument),*)?, expected, "{asked:?}");
            expected
        }};
    }
    for run in (1..=last_key + 1).map(RunKey) {
        same!(summary(run));
        let events = same!(history(run, 0, usize::MAX));
        let numbers: Vec<_> = (0..=events.len() as u32).collect();
        same!(blobs(run, &numbers));
        same!(history(run, run.0 as u32 % 7, 3));
    }
    for id in (0..IDS).map(|id| format!("id-{id}")) {
        same!(find(&id));
        for request in 0..REQUESTS {
            same!(receipt(&id, &request.to_string()));
        }
    }
    let mut after = None;
    while let Some(last) = same!(wakes(after, 9)).last() {
        after = Some(*last);
    }
    let all = Filter::all;
    let middle = Timestamp::from_micros(last_key / 2);
    for mut filter in [
        all(),
        all().status(Status::Stalled),
        all().workflow("order").status(Status::Completed).status(Status::Failed).oldest_first(),
        all().label("shard", "3").started_from(middle),
        all().workflow("refund").started_before(middle),
        all().id_prefix("id-1"),
    ] {
        while let Some(cursor) = same!(list(&filter, 11)).next {
            filter = filter.after(cursor);
        }
    }
    Ok(())
}
