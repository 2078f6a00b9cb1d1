//! Waiting for a future until a deadline, then cancelling it and waiting for its end.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Wake, Waker};

use super::deadline::{Deadline, Phase, Wait};
use super::operation::Operation;
use super::{Context, Either, select};
use crate::model::Failure;

pub(super) async fn within<T, F>(
    ctx: Context,
    timer: impl Future<Output = Result<(), Failure>>,
    future: F,
) -> Result<Option<T>, Failure>
where
    F: Future<Output = Result<T, Failure>>,
{
    let knew_of_cancellation = ctx.script().waits.is_cancellation_noticed();
    let mut scope = Scope::begin(&ctx);
    let mut future = Box::pin(future);
    let in_time = poll_fn(|cx| scope.enter(|| future.as_mut().poll(cx)));
    match select(in_time, timer).await {
        Either::Left(result) => return result.map(Some),
        Either::Right(fired) => fired?,
    }
    // A future that owns nothing, such as `&mut call`, is only lent. Its owner can still await it.
    if !std::mem::needs_drop::<F>() {
        return Ok(None);
    }
    if !ctx.script().has_waiting_deadlines() {
        scope.deadline.phase = Phase::Dropping;
        scope.finish(future).await;
        return Ok(None);
    }
    scope.pass();
    let result = poll_fn(|cx| scope.poll_overdue(future.as_mut(), cx.waker())).await;
    if !matches!(result, Some(Ok(_))) {
        scope.report_late_successes();
    }
    scope.finish(future).await;

    let waits = &mut ctx.script().waits;
    let is_run_cancelled =
        !ctx.shielded && !knew_of_cancellation && waits.is_cancellation_noticed();
    match result {
        Some(Ok(value)) => Ok(Some(value)),
        Some(Err(failure)) if !failure.is_cancelled() => Err(failure),
        _ if is_run_cancelled || waits.deadlines.has_passed(ctx.shield) => {
            Err(Failure::cancelled())
        }
        _ => Ok(None),
    }
}

/// A deadline between the polls of the code inside it.
struct Scope<'a> {
    ctx: &'a Context,
    deadline: Deadline,
    stragglers: Vec<Operation>,
}

impl<'a> Scope<'a> {
    fn begin(ctx: &'a Context) -> Self {
        Self {
            ctx,
            deadline: ctx.script().waits.deadlines.begin(ctx.shielded),
            stragglers: Vec::new(),
        }
    }

    fn enter<T>(&mut self, code: impl FnOnce() -> T) -> T {
        self.ctx.script().waits.deadlines.enter(std::mem::take(&mut self.deadline));
        let output = code();
        self.deadline = self.ctx.script().waits.deadlines.leave();
        let dropped = self.deadline.stragglers.drain(..);
        self.stragglers.extend(dropped.map(|op| Operation::straggler(self.ctx, op)));
        output
    }

    /// Cancels the operations that the deadline reaches, and has its listeners find that out.
    fn pass(&mut self) {
        self.deadline.phase = Phase::Passed;
        let script = &mut *self.ctx.script();
        for (wait, _) in self.deadline.waits.iter().filter(|(_, is_reached)| **is_reached) {
            match *wait {
                Wait::Operation(op) => script.cancel_overdue(op),
                Wait::Listener(number) => script.waits.wake_listener(number),
            }
        }
    }

    /// Gives `None` if the future waits only for what no cancellation ends, such as a channel.
    fn poll_overdue<F: Future>(
        &mut self,
        future: Pin<&mut F>,
        waker: &Waker,
    ) -> Poll<Option<F::Output>> {
        let relay = Arc::new(Relay { waker: waker.clone(), was_woken: AtomicBool::new(false) });
        let inner = Waker::from(relay.clone());
        match self.enter(|| future.poll(&mut std::task::Context::from_waker(&inner))) {
            Poll::Ready(output) => Poll::Ready(Some(output)),
            Poll::Pending if relay.was_woken.load(Relaxed) || self.watch_a_wait(waker) => {
                Poll::Pending
            }
            Poll::Pending => Poll::Ready(None),
        }
    }

    /// Makes sure that some wait inside will wake the code, and says whether one is left.
    fn watch_a_wait(&mut self, waker: &Waker) -> bool {
        let waits = &mut self.ctx.script().waits;
        while let Some(first) = self.deadline.waits.first_entry() {
            if let Some(registered) = waits.waker_of(*first.key()) {
                registered.get_or_insert_with(|| waker.clone());
                return true;
            }
            first.remove();
        }
        false
    }

    /// The code inside read these, but could do no more with them than drop them.
    fn report_late_successes(&mut self) {
        let (script, ops) = (&mut *self.ctx.script(), &self.deadline.late_successes);
        script.waits.deadlines.forget_successes(ops);
        ops.iter().for_each(|op| script.note_dropped_result(*op));
    }

    /// Drops the future, and waits for whatever it leaves behind.
    async fn finish(mut self, future: impl Future) {
        self.enter(|| drop(future));
        for straggler in self.stragglers {
            poll_fn(|cx| straggler.poll_resolved(cx.waker())).await;
        }
    }
}

/// Passes wakes on, and notes that there was one.
struct Relay {
    waker: Waker,
    was_woken: AtomicBool,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.was_woken.store(true, Relaxed);
        self.waker.wake_by_ref();
    }
}
