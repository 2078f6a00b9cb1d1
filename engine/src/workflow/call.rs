//! Calling an activity.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::Context;
use super::command::{Command, Kind};
use super::operation::Operation;
use super::script::{Script, Site, Step};
use crate::model::payload::{Equality, Payloads};
use crate::model::{Activity, Data, EventKind, Failure, OnCancel, Payload, Policy, Retry};

/// A call of an activity, made when it is first awaited. See [`Context::call`].
///
/// Dropping it before it resolves cancels the call, and does not wait. If it succeeds all the same,
/// the result is kept as a [dropped outcome](crate::History::dropped_outcomes).
#[must_use = "an activity is not called until this is awaited"]
pub struct Call<O> {
    operation: Operation,
    terms: Terms,
    output: PhantomData<fn() -> O>,
}

struct Terms {
    name: Cow<'static, str>,
    /// `None` if it could not be encoded, which has stalled the run.
    input: Option<Payload>,
    policy: Option<Box<Policy>>,
    /// `None` if replay is not to compare the input.
    equality: Option<Equality>,
}

impl<O> Call<O> {
    #[track_caller]
    pub(super) fn new<I: Data>(ctx: &Context, activity: Activity<I, O>, input: &I) -> Self {
        let mut operation = Operation::new(ctx);
        operation.is_call = true;
        let input = ctx.encode(
            input,
            format_args!("the input of activity `{}`", activity.name),
            operation.site,
        );
        let terms = Terms {
            name: activity.name,
            input,
            policy: None,
            equality: Some(Payloads::are_equal_as::<I>),
        };
        Self { operation, terms, output: PhantomData }
    }

    /// Overrides the registered policy with whatever this one sets.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.terms.policy = Some(Box::new(match &self.terms.policy {
            Some(earlier) => policy.over(earlier),
            None => policy,
        }));
        self
    }

    /// Short for a [`policy`](Self::policy) that sets only [`Policy::retry`].
    pub fn retry(self, retry: Retry) -> Self {
        self.policy(Policy::new().retry(retry))
    }

    /// Short for a [`policy`](Self::policy) that sets only [`Policy::timeout`], for one attempt.
    pub fn timeout(self, limit: Duration) -> Self {
        self.policy(Policy::new().timeout(limit))
    }

    /// Lets the input differ from the recorded one on replay, after a deliberate change.
    pub fn ignore_input_on_replay(mut self) -> Self {
        self.terms.equality = None;
        self
    }

    /// Cancels the call, as its [policy](Policy::on_cancel) says. Unlike dropping it, this leaves
    /// its outcome to be awaited. It does nothing to a call that has ended or was never awaited.
    pub fn cancel(&self) {
        self.operation.cancel();
    }
}

impl Terms {
    /// Returns what cancelling the call does, by the policy that is recorded.
    fn ask(&mut self, script: &mut Script, op: u32, site: Site) -> Option<OnCancel> {
        let input = self.input.take()?;
        let request = Command::named(Kind::Activity, &self.name).with_input(&input, self.equality);
        match script.step(request, Some(site)) {
            Step::New => {}
            Step::Recorded(EventKind::ActivityCalled { policy, .. }) => {
                return policy.map(|policy| policy.cancel_action());
            }
            Step::Recorded(_) | Step::Halted => return None,
        }

        let env = script.env.clone();
        let registry = &env.registry;
        let registered = registry.policy(&self.name).map_err(|stall| script.stall(stall)).ok()?;
        let policy = match self.policy.take() {
            Some(own) => Arc::new(own.over(registered)),
            None => registered.clone(),
        };
        script.valid(site, policy.check())?;
        if let Some(key) = &policy.queue_key {
            script.valid(site, registry.limits.check_name("the queue key", key))?;
        }
        registry.queue_of(&policy).map_err(|stall| script.stall(stall)).ok()?;
        let (name, on_cancel, policy) = (self.name.clone(), policy.cancel_action(), Some(policy));
        script.decisions.commands.push(EventKind::ActivityCalled { op, name, input, policy });
        Some(on_cancel)
    }
}

impl<O: Data> Future for Call<O> {
    type Output = Result<O, Failure>;

    fn poll(self: Pin<&mut Self>, cx: &mut std::task::Context<'_>) -> Poll<Self::Output> {
        let Self { operation, terms, .. } = self.get_mut();
        std::task::ready!(operation.poll_turn(cx.waker()));
        if let Some(on_cancel) = operation.open(|script, op, site| terms.ask(script, op, site))? {
            operation.is_waited_for = on_cancel == OnCancel::Wait;
        }
        operation.poll_value(cx.waker(), &terms.name)
    }
}

impl<O> std::fmt::Debug for Call<O> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Call").field("activity", &self.terms.name).finish_non_exhaustive()
    }
}
