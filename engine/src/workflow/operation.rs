//! The code's end of a wait: for an operation's outcome, or for a message.

use std::task::{Poll, Waker, ready};

use super::Context;
use super::deadline::Wait;
use super::script::{Script, Site};
use super::waits::{Resolution, Slot, register};
use crate::model::{Data, Failure, FailureKind};

/// The code's end of an operation, which opens when it is first polled.
pub(super) struct Operation {
    pub(super) ctx: Context,
    pub(super) site: Site,
    pub(super) cancel_on_drop: bool,
    /// Whether it is an activity call, whose success nothing but the code can act on.
    pub(super) is_call: bool,
    pub(super) is_child: bool,
    /// Whether its policy is to wait for its outcome once it is cancelled.
    pub(super) is_waited_for: bool,
    op: Option<u32>,
    /// Its place among the listeners, while it waits for its turn.
    listener: Option<u64>,
}

impl Operation {
    #[track_caller]
    pub(super) fn new(ctx: &Context) -> Self {
        Self {
            ctx: ctx.clone(),
            site: std::panic::Location::caller(),
            cancel_on_drop: true,
            is_call: false,
            is_child: false,
            is_waited_for: false,
            listener: None,
            op: None,
        }
    }

    /// Takes over an operation that was dropped inside a deadline.
    pub(super) fn straggler(ctx: &Context, op: u32) -> Self {
        let mut operation = Self::new(ctx);
        (operation.op, operation.is_waited_for) = (Some(op), true);
        operation
    }

    /// Holds compensation back until the calls that a cancelled run has dropped have ended. A
    /// `try_join` drops its other calls as soon as one fails.
    pub(super) fn poll_turn(&mut self, waker: &Waker) -> Poll<()> {
        let waits = &mut self.ctx.script().waits;
        if self.op.is_some() || !self.ctx.shielded || waits.stragglers.is_empty() {
            self.listener.take().into_iter().for_each(|it| waits.stop_listening(it));
            return Poll::Ready(());
        }
        let number = *self.listener.get_or_insert_with(|| waits.new_listener());
        register(waits.listeners.entry(number).or_default(), waker);
        waits.deadlines.note_wait(Wait::Listener(number), self.ctx.shield);
        Poll::Pending
    }

    /// Has `ask` make the request and gives its answer, unless that has been done. Fails if
    /// cancellation or a deadline forestalls it.
    pub(super) fn open<T>(
        &mut self,
        ask: impl FnOnce(&mut Script, u32, Site) -> Option<T>,
    ) -> Result<Option<T>, Failure> {
        if self.op.is_some() {
            return Ok(None);
        }
        let script = &mut *self.ctx.script();
        if !self.ctx.shielded && script.waits.notice_cancellation() {
            return Err(Failure::cancelled());
        }
        match script.waits.deadlines.refusal(self.ctx.shield) {
            Some(Poll::Ready(failure)) => return Err(failure),
            Some(Poll::Pending) => return Ok(None),
            None => {}
        }
        let op = script.waits.next_op;
        self.op = Some(op);
        let answer = ask(script, op, self.site);
        if self.is_call || self.is_child {
            script.waits.deadlines.note_action();
        }
        script.waits.open(Slot::new(self.ctx.shielded, self.is_call));
        Ok(answer)
    }

    /// Waits for the outcome, and leaves it unread.
    pub(super) fn poll_resolved(&self, waker: &Waker) -> Poll<()> {
        let script = &mut *self.ctx.script();
        let Some(op) = self.op.filter(|_| !script.halted) else { return Poll::Pending };
        let Some(slot) = script.waits.slots.get_mut(op) else { return Poll::Pending };
        if slot.resolution.is_some() {
            return Poll::Ready(());
        }
        register(&mut slot.waker, waker);
        script.waits.deadlines.note_wait(Wait::Operation(op), self.ctx.shield);
        if script.waits.deadlines.has_passed(self.ctx.shield) {
            script.cancel_overdue(op);
        }
        Poll::Pending
    }

    pub(super) fn poll(&mut self, waker: &Waker) -> Poll<Resolution> {
        ready!(self.poll_resolved(waker));
        let waits = &mut self.ctx.script().waits;
        let Some(Slot { resolution: Some(resolution), is_overdue, .. }) =
            self.op.and_then(|op| waits.slots.remove(op))
        else {
            return Poll::Pending;
        };
        if is_overdue && (resolution.is_err() || self.is_call || self.is_child) {
            waits.deadlines.note_overdue(self.op.filter(|_| resolution.is_ok()));
        }
        let resolution = if is_overdue { resolution.map_err(overdue) } else { resolution };
        if resolution.as_ref().is_err_and(Failure::is_cancelled) && !self.ctx.shielded {
            waits.notice_cancellation();
        }
        Poll::Ready(resolution)
    }

    /// Like [`poll`](Self::poll), for an operation with a result.
    pub(super) fn poll_value<T: Data>(
        &mut self,
        waker: &Waker,
        name: &str,
    ) -> Poll<Result<T, Failure>> {
        let output = ready!(self.poll(waker))?;
        let what = format_args!("the result of `{name}`, called at {},", self.site);
        let value = self.ctx.script().decode(&output, what);
        value.map_or(Poll::Pending, |value| Poll::Ready(Ok(value)))
    }

    /// Waits for a child to start, or to fail without starting.
    pub(super) fn poll_started(&mut self, waker: &Waker) -> Poll<Result<(), Failure>> {
        let started = |op| self.ctx.script().waits.slots.get(op).is_some_and(|slot| slot.started);
        if self.op.is_some_and(started) {
            Poll::Ready(Ok(()))
        } else {
            self.poll(waker).map_ok(drop)
        }
    }

    pub(super) fn cancel(&self) {
        self.op.into_iter().for_each(|op| self.ctx.script().cancel(op));
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        let Some(mut script) = self.ctx.try_script() else { return };
        self.listener.into_iter().for_each(|it| script.waits.stop_listening(it));
        let Some(op) = self.op else { return };
        let holds_back =
            self.is_waited_for && !self.ctx.shielded && script.waits_for_dropped_calls();
        let waits = &mut script.waits;
        waits.deadlines.forget_wait(Wait::Operation(op));
        let Some(slot) = waits.slots.get(op) else { return };
        if slot.resolution.is_some() {
            if waits.slots.remove(op).is_some_and(|slot| slot.holds_result()) {
                script.note_dropped_result(op);
            }
        } else if waits.deadlines.adopt(op, self.ctx.shield, self.is_waited_for) {
            // Nobody meant to leave it to itself, so a child's success is now news too.
            if let Some(slot) = waits.slots.get_mut(op) {
                slot.is_call |= self.is_child;
            }
            script.cancel(op);
        } else {
            waits.abandon(op);
            if holds_back && waits.is_cancellation_requested() {
                waits.stragglers.insert(op);
            }
            if self.cancel_on_drop {
                script.cancel(op);
            }
        }
    }
}

/// After a deadline, a failure that might have been retried counts as the deadline's doing. A
/// definite refusal, or word that the effect is unknown, is passed on.
fn overdue(failure: Failure) -> Failure {
    if failure.is_cancelled()
        || failure.is_permanent()
        || failure.kind() == FailureKind::Interrupted
    {
        return failure;
    }
    Failure::of(FailureKind::Cancelled, format_args!("cancelled by a deadline, after: {failure}"))
}

/// Waits until `look` finds something. It looks again after each signal or change of state, and
/// takes nothing until it returns, so a wait that loses a race loses no message.
pub(super) async fn listen<T>(
    ctx: Context,
    mut look: impl FnMut(&Context) -> Option<T>,
) -> Result<T, Failure> {
    struct Listener(Context, u64);

    impl Drop for Listener {
        fn drop(&mut self) {
            if let Some(mut script) = self.0.try_script() {
                script.waits.stop_listening(self.1);
            }
        }
    }

    let number = ctx.script().waits.new_listener();
    let listener = Listener(ctx, number);
    std::future::poll_fn(|cx| {
        let ctx = &listener.0;
        if let Some(found) = look(ctx) {
            return Poll::Ready(Ok(found));
        }
        let waits = &mut ctx.script().waits;
        let was_waiting = waits.cancellation.as_ref().is_some_and(|it| number < it.listeners);
        if !ctx.shielded && (waits.notice_cancellation() || was_waiting) {
            return Poll::Ready(Err(Failure::cancelled()));
        }
        if let Some(refusal) = waits.deadlines.refusal(ctx.shield) {
            waits.listeners.remove(&number);
            return refusal.map(Err);
        }
        register(waits.listeners.entry(number).or_default(), cx.waker());
        waits.deadlines.note_wait(Wait::Listener(number), ctx.shield);
        Poll::Pending
    })
    .await
}
