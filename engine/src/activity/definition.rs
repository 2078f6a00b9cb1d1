//! A registered activity, with its types erased.

use std::borrow::Cow;
use std::time::Duration;

use super::Attempt;
use crate::model::{Activity, Data, Failure};
use crate::registry::{ActivityType, Check, check_as};
use crate::work::Outcome;

pub(crate) type Blocking = Box<dyn Fn(&Attempt) -> Outcome + Send + Sync>;

pub(crate) struct ActivityDef {
    pub(crate) name: Cow<'static, str>,
    pub(crate) body: Body,
    pub(crate) is_job: bool,
    pub(crate) poll: Option<Poller>,
    pub(crate) cancel: Option<Blocking>,
    pub(crate) check_input: Check,
    pub(crate) check_output: Check,
}

pub(crate) enum Body {
    Blocking(Blocking),
    #[cfg(feature = "tokio")]
    Async(Box<dyn Fn(Attempt) -> futures_util::future::BoxFuture<'static, Outcome> + Send + Sync>),
}

pub(crate) struct Poller {
    pub(crate) interval: Duration,
    pub(crate) code: Blocking,
}

impl ActivityDef {
    pub(super) fn new<I: Data, O: Data>(activity: Activity<I, O>, body: Body) -> Self {
        let (check_input, check_output) = (check_as::<I>, check_as::<O>);
        Self {
            name: activity.name,
            body,
            is_job: false,
            poll: None,
            cancel: None,
            check_input,
            check_output,
        }
    }

    pub(crate) fn blocking<I: Data, O: Data>(
        activity: Activity<I, O>,
        code: impl Fn(&Attempt, I) -> Result<O, Failure> + Send + Sync + 'static,
    ) -> Self {
        let body =
            erase(move |attempt, input| attempt.conclude(code(attempt, input), Outcome::Done));
        Self::new(activity, Body::Blocking(body))
    }

    #[cfg(feature = "tokio")]
    pub(crate) fn asynchronous<I: Data, O: Data, F>(
        activity: Activity<I, O>,
        code: impl Fn(Attempt, I) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<O, Failure>> + Send + 'static,
    {
        let body = Body::Async(Box::new(move |attempt| {
            let running = attempt.argument().map(|input| code(attempt.clone(), input));
            Box::pin(async move {
                match running {
                    Ok(running) => attempt.conclude(running.await, Outcome::Done),
                    Err(outcome) => outcome,
                }
            })
        }));
        Self::new(activity, body)
    }

    pub(crate) fn describe(&self, index: usize) -> ActivityType {
        ActivityType {
            name: self.name.clone(),
            index,
            is_async: self.is_async(),
            is_job: self.is_job,
            poll_interval: self.poll.as_ref().map(|poll| poll.interval),
            has_on_stop: self.cancel.is_some(),
            check_input: self.check_input,
            check_output: self.check_output,
        }
    }

    fn is_async(&self) -> bool {
        !matches!(self.body, Body::Blocking(_))
    }
}

/// Wraps a function so that it decodes its own argument.
pub(super) fn erase<T: Data>(
    code: impl Fn(&Attempt, T) -> Outcome + Send + Sync + 'static,
) -> Blocking {
    Box::new(move |attempt| match attempt.argument() {
        Ok(argument) => code(attempt, argument),
        Err(outcome) => outcome,
    })
}
