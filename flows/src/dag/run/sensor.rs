//! What all sensors share: their deadline, and what a timeout or a failure does to the task.

use musher::{Failure, FailureKind, Timestamp};

use super::Done;
use super::attempt::Try;
use super::programs::POKE;
use super::scope::Scope;
use crate::dag::model::Sensor;
use crate::launch::{self, Logged};
use crate::pipeline::spell;
use crate::wait::Wait;

impl Sensor {
    pub(super) fn wait_for<T>(&self, target: T, now: Timestamp) -> Wait<T> {
        Wait { target, interval: self.interval, deadline: now + self.timeout }
    }

    /// Takes the end of a wait for `what`, which is `None` at its deadline.
    pub(super) fn conclude(
        &self,
        end: Result<Option<Done>, Failure>,
        what: &str,
    ) -> Result<Done, Failure> {
        let timeout =
            || format!("it has waited for {what} for its `timeout` of {}", spell(self.timeout));
        let is_late = |it: &Failure| matches!(it.kind(), FailureKind::TimedOut(_));
        match end {
            Ok(Some(done)) => Ok(done),
            Ok(None) if self.soft_fail || self.never_fail => Ok(Done::Skipped),
            Ok(None) => Err(Failure::permanent(timeout())),
            Err(failure) if failure.is_cancelled() => Err(failure),
            Err(failure) if self.never_fail || self.soft_fail && is_late(&failure) => {
                Ok(Done::Skipped)
            }
            Err(failure) => Err(failure),
        }
    }

    /// Takes the end of one look.
    pub(super) fn excuse<T>(&self, look: Result<Option<T>, Failure>) -> Result<Option<T>, Failure> {
        look.or_else(|it| if self.silent_fail && !it.is_permanent() { Ok(None) } else { Err(it) })
    }
}

/// Runs a sensor whose looks are a command's or a function's.
pub(super) async fn poke(
    task: &mut Try,
    terms: Sensor,
    logged: Logged<Scope>,
) -> Result<Done, Failure> {
    let what = "its check to pass";
    task.change(|it| it.node.message = Some(format!("waiting for {what}")));
    let wait = Logged { log: logged.log, input: terms.wait_for(logged.input, task.ctx.now()) };
    let policy = task.terms(launch::policy(), task.scope.task.timeout);
    match task.call(task.ctx.call(POKE, wait).policy(policy)).await {
        // The check itself has given up, as with `AirflowFailException`.
        Err(failure) if terms.soft_fail && failure.is_permanent() && !failure.is_cancelled() => {
            Ok(Done::Skipped)
        }
        end => terms.conclude(end, what),
    }
}
