//! What the tests share.

use std::process::Command;
use std::time::Instant;

pub(crate) use std::sync::Arc;
pub(crate) use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
pub(crate) use std::time::Duration;

pub(crate) use musher::*;
pub(crate) use parking_lot::Mutex;

pub(crate) const FLOW: Workflow<u32, u32> = Workflow::new("flow");
pub(crate) const STEP: Activity<u32, u32> = Activity::new("step");
pub(crate) const NUMBER: Signal<u32> = Signal::new("number");
pub(crate) const MINUTE: Duration = Duration::from_secs(60);

pub(crate) type Outcome = Result<(), Box<dyn std::error::Error>>;

pub(crate) fn server() -> String {
    std::env::var("MUSHER_TEST_POSTGRES").expect("run `eval \"$(.ci/postgres start)\"` first")
}

/// What a program prints. It must succeed.
#[track_caller]
pub(crate) fn output(program: &mut Command) -> String {
    let output = program.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

pub(crate) fn sql(url: &str, sql: &str) -> String {
    output(Command::new("psql").args(["-XAtq", url, "-c", sql]))
}

/// Makes a database on the shared server, and gives its URL.
pub(crate) fn new_database(options: &str) -> String {
    let Schema(name) = Schema::new();
    sql(&server(), &format!("CREATE DATABASE {name} TEMPLATE template0 {options}"));
    format!("{}/{name}", server().rsplit_once('/').unwrap().0)
}

/// An engine whose [`FLOW`] takes one [`STEP`].
pub(crate) fn one_step(address: &str) -> Result<Engine, Error> {
    flow(|ctx, n| ctx.call(STEP, n)).open(address)
}

/// A schema that no other test uses.
pub(crate) struct Schema(pub(crate) String);

impl Schema {
    pub(crate) fn new() -> Self {
        Self(format!("test_{}", fastrand::u64(..)))
    }

    pub(crate) fn url(&self) -> String {
        format!("{}?schema={}", server(), self.0)
    }

    pub(crate) fn sql(&self, sql: &str) -> String {
        let mut psql = Command::new("psql");
        psql.env("PGOPTIONS", format!("-c search_path={}", self.0));
        output(psql.args(["-XAtq", &server(), "-c", sql]))
    }

    /// Waits until the engines hold this many partitions each, oldest first.
    pub(crate) fn await_shares(&self, shares: &str) {
        let held =
            "SELECT count(*) FROM partitions WHERE owner IS NOT NULL GROUP BY owner ORDER BY owner";
        eventually(|| self.sql(held).replace('\n', " ") == shares);
    }

    /// Two engines, once each has half of the partitions.
    pub(crate) fn pair(&self, code: impl Fn() -> Builder) -> [Engine; 2] {
        let engines = ["a", "b"].map(|name| code().build_name(name).open(self.url()).unwrap());
        self.await_shares("8 8");
        engines
    }
}

/// `code` as [`FLOW`], beside a [`STEP`] that adds one.
pub(crate) fn flow<F>(code: impl Fn(Context, u32) -> F + Send + Sync + 'static) -> Builder
where
    F: Future<Output = Result<u32, Failure>> + 'static,
{
    Engine::builder().workflow(FLOW, code).activity(STEP, |_, number| Ok(number + 1))
}

/// Reads as many signals as its input says, as digits.
pub(crate) async fn digits(ctx: Context, count: u32) -> Result<u32, Failure> {
    let mut digits = 0;
    for _ in 0..count {
        digits = digits * 10 + ctx.receive(NUMBER).await?;
    }
    Ok(digits)
}

/// Enough ids to fall on both engines of a pair.
pub(crate) fn ids() -> impl Iterator<Item = String> {
    (0..40).map(|number| format!("run-{number}"))
}

/// Sends one request for each id, and then waits for them all.
pub(crate) fn for_all<T>(request: impl Fn(String) -> Pending<T>) -> Result<Vec<T>, Error> {
    let sent: Vec<_> = ids().map(request).collect();
    sent.into_iter().map(Pending::wait).collect()
}

/// Leases follow the server's clock, which a test cannot move.
#[track_caller]
pub(crate) fn eventually(mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < 2 * MINUTE, "it never came true");
        std::thread::sleep(Duration::from_millis(100));
    }
}

#[track_caller]
pub(crate) fn refusal<T>(result: Result<T, Error>, part: &str) -> String {
    let message = result.err().expect("it was accepted").to_string();
    assert!(message.contains(part), "{part:?} is missing from {message:?}");
    message
}
