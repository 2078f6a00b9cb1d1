//! Testing workflows in process, on the real engine, with a virtual clock.
//!
//! ```
//! use musher::{Activity, Context, Engine, Failure, Workflow};
//! use std::time::Duration;
//!
//! const CHARGE: Activity<u32, u32> = Activity::new("charge");
//! const BILL: Workflow<u32, u32> = Workflow::new("bill");
//! const MONTH: Duration = Duration::from_secs(30 * 86_400);
//!
//! async fn bill(ctx: Context, price: u32) -> Result<u32, Failure> {
//!     let mut total = 0;
//!     for _ in 0..12 {
//!         total += ctx.call(CHARGE, price).await?;
//!         ctx.sleep(MONTH).await?;
//!     }
//!     Ok(total)
//! }
//!
//! let test = Engine::builder().workflow(BILL, bill).mock(CHARGE, |_, price| Ok(price)).test()?;
//! assert_eq!(test.run(BILL, "customer-1", 10).wait()?, 120);
//! assert_eq!(test.elapsed(), 12 * MONTH);
//! # Ok::<(), musher::Error>(())
//! ```

mod crashes;
mod director;
mod executor_thread;
mod host;
mod lockstep;
mod queued;
mod world;

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

pub use crashes::crash_everywhere;
use director::Director;
use musher_storage::Timestamp;
use world::{START, World};

use crate::builder::Builder;
use crate::client::Client;
use crate::model::{Activity, Data, Error, Signal};
use crate::store::Store;
use crate::work::{OpId, Token};

/// An engine in memory that moves only while a test waits on it. It derefs to a [`Client`].
///
/// Waiting for an answer runs all that can happen now. If that does not bring the answer, the clock
/// jumps to the next timer, and so on; with nothing left to happen, it is an [`Error::Stuck`].
///
/// The clock starts at 2030-01-01T00:00:00Z, and a test goes the same way every time. Activities
/// run one at a time and take no time, except in [`Attempt::sleep`](crate::Attempt::sleep). Async
/// ones run with no runtime, so [mock](Builder::mock) those that need it, or the test fails.
pub struct TestEngine {
    client: Client,
    world: Arc<World>,
}

impl Builder {
    /// Opens a [`TestEngine`], in place of a real one.
    pub fn test(self) -> Result<TestEngine, Error> {
        let world = World::open(self.finish()?)?;
        Ok(TestEngine { client: Client::new(world.clone()), world })
    }
}

impl TestEngine {
    /// A client to hand to other code.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// The time on the virtual clock.
    pub fn now(&self) -> Timestamp {
        self.world.lockstep.now()
    }

    /// How far the virtual clock has moved.
    pub fn elapsed(&self) -> Duration {
        self.now().since(START)
    }

    /// Moves the clock on, running everything that falls due on the way.
    pub fn advance(&self, duration: Duration) -> Result<(), Error> {
        self.world.direct(|director| director.advance_to(self.now() + duration))
    }

    /// Steps the clock forward or back at once, as when a machine's time is corrected.
    /// No time passes for attempts, so none of them wakes or times out.
    pub fn set_clock(&self, time: Timestamp) -> Result<(), Error> {
        self.world.direct(|director| director.set_clock(time))
    }

    /// Has `action` done once the clock has moved this far. If it fails, so does the test's wait.
    pub fn after(
        &self,
        delay: Duration,
        action: impl FnOnce(&Client) -> Result<(), Error> + Send + 'static,
    ) {
        let client = self.client();
        self.world.script(self.now() + delay, Box::new(move || action(&client)));
    }

    /// Has a signal sent once the clock has moved this far.
    pub fn signal_after<T: Data + Send>(
        &self,
        delay: Duration,
        id: &str,
        signal: Signal<T>,
        value: T,
    ) {
        let id = id.to_owned();
        self.after(delay, move |client| client.by_id(id).signal(signal, value).wait());
    }

    /// The token of the attempt that a run has under way for this job, to play its
    /// [callback](Client::complete) with. Of several calls, it gives the oldest's.
    ///
    /// The clock does not move, so [`advance`](Self::advance) to the call if it comes later.
    pub fn token<I, O>(&self, id: impl AsRef<str>, job: Activity<I, O>) -> Result<Token, Error> {
        let (id, name) = (id.as_ref(), job.name());
        let run = self.world.direct(|director| director.settled_run(id))?;
        let found = run
            .operations
            .activities()
            .find(|(_, call)| call.name == name && call.has_attempt_out());
        let (op, call) = found.ok_or_else(|| {
            Error::Unknown(format!(
                "`{id}` has no attempt of `{name}` under way; advance the clock to its call, and \
                 stand in for a job with `mock_job` rather than `mock`"
            ))
        })?;
        Ok(Token::new(&run.start.token_key(), OpId { run: run.key, op }, call.submission))
    }

    /// Drops every run's future, as eviction does, so that each is replayed when next needed.
    pub fn drop_futures(&self) -> Result<(), Error> {
        self.world.direct(Director::drop_futures)
    }

    /// Crashes the engine and opens it again. Attempts that are sleeping are interrupted.
    pub fn crash(&self) -> Result<(), Error> {
        self.world.direct(|director| director.redeploy(None))
    }

    /// Like [`crash`](Self::crash), but opens it again with other code, as a deploy does.
    ///
    /// Clients and handles stay valid.
    pub fn redeploy(&self, code: Builder) -> Result<(), Error> {
        self.world.direct(|director| director.redeploy(Some(code.finish()?)))
    }

    /// Its store, for [`Replayer::check`](crate::Replayer::check) or [`verify`](crate::store::verify).
    pub fn store(&self) -> &dyn Store {
        &*self.world.store
    }
}

impl Deref for TestEngine {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for TestEngine {
    fn drop(&mut self) {
        self.world.close();
    }
}

impl std::fmt::Debug for TestEngine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TestEngine").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::activity::Job;
    use crate::inspect::History;
    use crate::model::{Activity, EventKind, Workflow};
    use crate::runtime::Engine;

    #[test]
    fn no_token_can_be_made_from_an_exported_history() {
        const FLOW: Workflow<(), ()> = Workflow::new("flow");
        const JOB: Activity<(), ()> = Activity::new("job");
        let builder = Engine::builder().workflow(FLOW, |ctx, ()| ctx.call(JOB, ()));
        let test = builder.job(JOB, Job::submit(|_, ()| Ok(()))).test().unwrap();
        let run = test.start(FLOW, "run", ()).wait().unwrap();
        let genuine = test.token("run", JOB).unwrap();

        let shown = run.history().wait().unwrap();
        for history in [History::from_json(&shown.to_json().unwrap()).unwrap(), shown] {
            let EventKind::Started(start) = &history.events()[0].kind else { panic!("no start") };
            let forged = Token::new(&start.token_key(), genuine.call, genuine.submission);
            assert!(test.complete(&forged, ()).wait().is_err());
        }
        test.complete(&genuine, ()).wait().unwrap();
    }
}
