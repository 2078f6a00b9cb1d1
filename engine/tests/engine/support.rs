//! What the tests share.

use std::fmt::Debug;
use std::sync::Arc;

pub(crate) use std::time::Duration;

pub(crate) use musher::testing::{TestEngine, crash_everywhere};
pub(crate) use musher::*;
use parking_lot::Mutex;

pub(crate) const FLOW: Workflow<u32, u32> = Workflow::new("flow");
pub(crate) const STEP: Activity<u32, u32> = Activity::new("step");
pub(crate) const NUMBER: Signal<u32> = Signal::new("number");

pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

pub(crate) type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// `code` as [`FLOW`], beside a [`STEP`] that adds one.
pub(crate) fn flow<F>(code: impl Fn(Context, u32) -> F + Send + Sync + 'static) -> Builder
where
    F: Future<Output = Result<u32, Failure>> + 'static,
{
    Engine::builder().workflow(FLOW, code).activity(STEP, |_, number| Ok(number + 1))
}

/// A [`FLOW`] that calls [`STEP`] once, under this policy.
pub(crate) fn one_step(policy: Policy) -> Builder {
    flow(|ctx, number| ctx.call(STEP, number)).policy(STEP, policy)
}

/// Takes ten minutes whatever it is told, as a request to a bank would, and gives the amount.
pub(crate) const CHARGE: Activity<u32, u32> = Activity::new("charge");
pub(crate) const REFUND: Activity<u32, u32> = Activity::new("refund");

/// Adds [`CHARGE`] and [`REFUND`], which write what they do in `books`.
pub(crate) fn with_bank(builder: Builder, books: &Ledger<&'static str>) -> Builder {
    let (charges, refunds) = (books.clone(), books.clone());
    builder
        .activity(CHARGE, move |attempt, amount| {
            attempt.sleep_shielded(10 * MINUTE);
            charges.add("charge");
            Ok(amount)
        })
        .activity(REFUND, move |_, amount| {
            refunds.add("refund");
            Ok(amount)
        })
}

/// Text that has nothing in common with that of another seed.
pub(crate) fn noise(seed: u64, bytes: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..bytes).map(|_| rng.alphanumeric()).collect()
}

/// A list that activities write and tests read.
#[derive(Clone, Default)]
pub(crate) struct Ledger<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Ledger<T> {
    /// One handle to read, and one to give away.
    pub(crate) fn pair() -> (Self, Self) {
        let ledger = Self(Arc::default());
        (ledger.clone(), ledger)
    }

    pub(crate) fn add(&self, entry: T) {
        self.0.lock().push(entry);
    }

    pub(crate) fn entries(&self) -> Vec<T> {
        self.0.lock().clone()
    }
}

/// The kind and value of each outcome of the run that reached no code.
pub(crate) fn dropped(client: &Client, id: &str) -> Vec<(DroppedKind, u32)> {
    let outcomes = history(client, id).dropped_outcomes().into_iter();
    outcomes.map(|outcome| (outcome.kind, outcome.value.decode().unwrap())).collect()
}

pub(crate) fn failure_of(result: Result<impl Debug, Error>) -> Failure {
    match result {
        Err(Error::Unsuccessful { failure, .. }) => failure,
        other => panic!("expected a failure, got {other:?}"),
    }
}

pub(crate) fn stall_of(result: Result<impl Debug, Error>) -> Stall {
    match result {
        Err(Error::Stalled { stall, .. }) => stall,
        other => panic!("expected a stall, got {other:?}"),
    }
}

#[track_caller]
pub(crate) fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from {text:?}");
    }
}

#[track_caller]
pub(crate) fn assert_refused<T>(result: Result<T, Error>, parts: &[&str]) {
    assert_mentions(result.err().expect("it was accepted"), parts);
}

pub(crate) fn status(client: &Client, id: &str) -> Status {
    client.by_id(id).info().wait().unwrap().status
}

pub(crate) fn history(client: &Client, id: &str) -> History {
    client.by_id(id).history().wait().unwrap()
}

/// How each attempt of the run ended, as people read it.
pub(crate) fn attempt_ends(client: &Client, id: &str) -> Vec<String> {
    let attempts = history(client, id).attempts().into_iter();
    attempts.map(|attempt| attempt.end.map_or("running".into(), |end| end.to_string())).collect()
}

pub(crate) fn count_events(
    client: &Client,
    id: &str,
    wanted: impl Fn(&EventKind) -> bool,
) -> usize {
    history(client, id).events().iter().filter(|event| wanted(&event.kind)).count()
}

/// Runs the workflow with a crash at every point in turn, and expects the same result each time.
pub(crate) fn survives_every_crash(code: impl Fn() -> Builder, input: u32, output: u32) {
    crash_everywhere(|| {
        let test = code().test().unwrap();
        assert_eq!(test.run(FLOW, "run", input).wait().unwrap(), output);
        store::verify(test.store()).unwrap();
    });
}
