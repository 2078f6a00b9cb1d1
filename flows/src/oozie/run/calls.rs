//! Waits that end when the job does, but only once their work has stopped.

use std::time::Duration;

use musher::{
    Activity, Builder, Call, Context, Data, Either, Failure, OnInterrupt, Policy, Retry, State,
    select,
};
use serde::{Deserialize, Serialize};

use crate::launch::policy;
use crate::oozie::outcome::error;

pub(in crate::oozie) const HOLD: Activity<String, Decision> = Activity::new("oozie.hold");
const STOPPED: &str = "stopped";

/// What an operator makes of a node that is held.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::oozie) enum Decision {
    Retry,
    Ok,
    Error,
}

pub(super) struct Calls {
    /// Shielded, since the walk passes a cancellation on as a stop.
    pub(super) ctx: Context,
    is_stopping: State<bool>,
}

/// The first attempt stalls the run, so a second means that an operator has resumed it.
pub(super) fn register(builder: Builder) -> Builder {
    builder.activity(HOLD, |attempt, reason| match attempt.round() {
        0 => Err(Failure::interrupted(reason)),
        _ => Ok(Decision::Retry),
    })
}

impl Calls {
    pub(super) fn new(ctx: &Context) -> Self {
        let ctx = ctx.shielded();
        Self { is_stopping: ctx.state(false), ctx }
    }

    pub(super) fn stop(&self) {
        self.is_stopping.set(true);
    }

    pub(super) fn go_on(&self) -> Result<(), Failure> {
        if self.is_stopping.get() { Err(error(STOPPED, "the job has ended")) } else { Ok(()) }
    }

    pub(super) async fn call<I: Data, O: Data>(
        &self,
        activity: Activity<I, O>,
        input: I,
        limit: Option<Duration>,
    ) -> Result<O, Failure> {
        self.call_under(policy(), activity, input, limit).await
    }

    pub(super) async fn call_under<I: Data, O: Data>(
        &self,
        policy: Policy,
        activity: Activity<I, O>,
        input: I,
        limit: Option<Duration>,
    ) -> Result<O, Failure> {
        self.go_on()?;
        self.finish(self.ctx.call(activity, input).policy(policy), Call::cancel, limit).await
    }

    pub(super) async fn hold(&self, reason: String) -> Result<Decision, Failure> {
        let policy = Policy::new().retry(Retry::forever()).on_interrupt(OnInterrupt::Stall);
        self.call_under(policy, HOLD, reason, None).await
    }

    pub(super) async fn sleep(&self, duration: Duration) -> Result<(), Failure> {
        self.go_on()?;
        select(self.ctx.sleep(duration), self.is_stopping.until(|is| *is)).await;
        self.go_on()
    }

    /// Awaits `work`, which is cancelled when the job stops or `limit` passes.
    pub(super) async fn finish<O, W: Future<Output = Result<O, Failure>> + Unpin>(
        &self,
        mut work: W,
        cancel: fn(&W),
        limit: Option<Duration>,
    ) -> Result<O, Failure> {
        let cut_short = async {
            let Some(limit) = limit else {
                return self.is_stopping.until(|is| *is).await.and(self.go_on());
            };
            self.sleep(limit).await?;
            Err(error("timeout", format!("it passed its timeout of {} s", limit.as_secs())))
        };
        match select(&mut work, cut_short).await {
            Either::Left(result) => result,
            Either::Right(reason) => {
                cancel(&work);
                work.await.map_err(|failure| reason.err().unwrap_or(failure))
            }
        }
    }
}
