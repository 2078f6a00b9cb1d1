//! One run's future, fed one event at a time and polled until nothing can move.

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Poll, Waker};

use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use musher_worker::catch_panic;

use super::command::{Command, Kind};
use super::deadline::Shield;
use super::quiet::quietly;
use super::script::{Script, Turn};
use super::waker::RunWaker;
use super::{Context, Decisions, Finish, Interests, Mode, Probe};
use crate::model::{
    Data, Ending, Error, Event, EventKind, Failure, FailureKind, Payload, Stall, StallKind,
};

/// Code that keeps waking itself this often without asking for anything is waiting on the world.
const POLLS_MAX: u32 = 10_000_000;

/// How many waits the deploy check follows code past, in search of where it reads its signals.
const LOOK_AHEAD_MAX: u32 = 1_000;

type Code = LocalBoxFuture<'static, Result<Payload, Failure>>;

pub(crate) type WorkflowCode = Arc<dyn Fn(Context, Payload) -> Code + Send + Sync>;

/// Turns a typed workflow into a future from payload to payload.
pub(crate) fn launch<I: Data, O: Data, F>(
    ctx: Context,
    input: &Payload,
    code: &impl Fn(Context, I) -> F,
) -> Code
where
    F: Future<Output = Result<O, Failure>> + 'static,
{
    let input = ctx.script().decode(input, "the workflow's input");
    let Some(input) = input else { return Box::pin(std::future::pending()) };
    // Boxed apart, since an async block would hold room for it twice.
    let running = Box::pin(code(ctx.clone(), input));
    Box::pin(async move {
        let output = running.await?;
        let encoded = ctx.script().encode(&output, "the workflow's result");
        let invalid = |error| ctx.script().stall(Stall::new(StallKind::InvalidCall, error));
        Ok(ctx.or_halt(encoded.map_err(invalid).ok()).await)
    })
}

pub(super) struct Instance {
    ctx: Context,
    /// The workflow, if it is registered, and its input, until it begins.
    workflow: Option<WorkflowCode>,
    input: Option<Payload>,
    code: Option<Code>,
    /// The handlers of updates that are at work, once there has been one.
    updates: Option<FuturesUnordered<LocalBoxFuture<'static, ()>>>,
    /// Updates that a rewind has brought to before the code sets their handlers.
    early_updates: Vec<(u32, Cow<'static, str>, Payload)>,
    waker: Arc<RunWaker>,
}

impl Instance {
    pub(super) fn new(
        script: Script,
        workflow: Option<WorkflowCode>,
        input: Payload,
        waker: Arc<RunWaker>,
    ) -> Self {
        let script = Rc::new(RefCell::new(script));
        let ctx = Context { script, shielded: false, shield: Shield::default() };
        let (code, updates, early_updates) = Default::default();
        Self { ctx, workflow, input: Some(input), code, updates, early_updates, waker }
    }

    /// Hands the code its events, and returns what it decided beyond what they record.
    pub(super) fn advance(
        &mut self,
        events: Vec<(u32, Event)>,
        turn: Turn,
    ) -> Result<Decisions, Stall> {
        let mut deliveries = events;
        let span = {
            let script = &mut *self.ctx.script();
            script.turn = turn;
            for (position, event) in &deliveries {
                match &event.kind {
                    EventKind::Reseeded { salt } => script.salts.push((*position, *salt)),
                    kind if kind.ends_copy() => script.forked_at = *position,
                    kind => script.builds.note(*position, kind),
                }
            }
            let commands = deliveries.extract_if(.., |(_, event)| !event.kind.is_delivery());
            let commands = commands.filter(|(_, event)| event.kind.is_command());
            script.recorded.extend(commands.map(|(position, event)| (position, event.kind)));
            tracing::info_span!("workflow", run = &*script.id, workflow = &*script.workflow)
        };
        let (handled, fresh) =
            deliveries.split_at(deliveries.partition_point(|(at, _)| *at < turn.seen));
        self.waker.enter();
        let outcome = catch_panic(|| {
            if !handled.is_empty() {
                quietly(|| self.handle_all(handled));
            }
            match turn.mode {
                Mode::Live => span.in_scope(|| self.handle_all(fresh)),
                Mode::Dry => quietly(|| self.handle_all(fresh)),
                Mode::Past => {}
            }
        });
        RunWaker::leave();
        if let Err(message) = outcome {
            self.ctx.script().stall(Stall::panicked(&message));
        }
        let begun = self.input.is_none();
        let unhandled = if turn.mode == Mode::Past { fresh } else { &[] };
        let mut decisions = self.conclude(begun && unhandled.is_empty())?;
        let is_signal = |event: &Event| matches!(event.kind, EventKind::SignalReceived { .. });
        let unseen = unhandled.iter().filter(|(_, event)| turn.lists_unread && is_signal(event));
        decisions.unread.extend(unseen.map(|(position, _)| position));
        Ok(decisions)
    }

    fn conclude(&mut self, saw_everything: bool) -> Result<Decisions, Stall> {
        let script = &mut *self.ctx.script();
        script.skip_deprecated_patches();
        // Taken rather than emptied, so that a long replay's buffer does not stay behind.
        let mut recorded = std::mem::take(&mut script.recorded);
        if let Some((position, command)) = recorded.pop_front().filter(|_| saw_everything) {
            let request = Command::of(&command);
            script.diverge(format_args!(
                "event {position} recorded {request}, but the code did not ask for it"
            ));
        }
        let mut decisions = std::mem::take(&mut script.decisions);
        if decisions.finish.is_some() || script.turn.lists_unread {
            decisions.unread = script.unread_positions();
        }
        if decisions.finish.is_some() {
            let held = script.waits.slots.iter().filter(|(_, slot)| slot.holds_result());
            decisions.dropped_results.extend(held.map(|(op, _)| op));
        }
        if let Some(Finish::Continue(next)) = &mut decisions.finish {
            next.carried = script.leftovers();
        }
        script.stall.take().map_or(Ok(decisions), Err)
    }

    fn handle_all(&mut self, deliveries: &[(u32, Event)]) {
        for (position, event) in deliveries {
            self.deliver(*position, event);
            self.settle();
            while let Some((update, name, input)) = self.take_early_update() {
                self.apply_update(update, &name, &input);
                self.settle();
            }
        }
    }

    fn take_early_update(&mut self) -> Option<(u32, Cow<'static, str>, Payload)> {
        let script = self.ctx.script();
        let mut names = self.early_updates.iter().map(|(_, name, _)| name);
        let first = names.position(|name| script.handlers.updates.contains_key(&**name))?;
        (self.code.is_some() && !script.halted).then(|| self.early_updates.remove(first))
    }

    /// Signals and cancellation are noted even after the code has ended, to be carried over.
    fn deliver(&mut self, position: u32, event: &Event) {
        let mut script = self.ctx.script();
        script.env.pulse();
        (script.position, script.now) = (position, event.at);
        if let EventKind::OperationCompleted { output: value, .. }
        | EventKind::SignalReceived { value, .. }
        | EventKind::UpdateAccepted { input: value, .. } = &event.kind
        {
            script.value_bytes += value.len();
        }
        match &event.kind {
            EventKind::Started(start) if start.not_before.is_some() => {}
            EventKind::Started(_) | EventKind::Began => {
                (script.began_at, script.value_bytes) = (position, 0);
                drop(script);
                self.begin();
            }
            EventKind::OperationCompleted { op, .. }
            | EventKind::OperationFailed { op, .. }
            | EventKind::TimerFired { op }
            | EventKind::ChildStarted { op }
                if *op >= script.waits.opened() =>
            {
                let problem = match script.recorded.front() {
                    Some((at, command)) => format!("event {at} recorded {}", Command::of(command)),
                    None => format!("event {position} settles operation {op}"),
                };
                script.diverge(format_args!("{problem}, but the code did not ask for it"));
            }
            EventKind::OperationCompleted { op, output } => {
                let was_dropped = script.waits.resolve(*op, Ok(output.clone()));
                if was_dropped {
                    script.note_dropped_result(*op);
                }
            }
            EventKind::OperationFailed { op, failure } => {
                let mut failure = failure.clone();
                match script.payloads().unseal(&mut failure) {
                    Ok(()) => _ = script.waits.resolve(*op, Err(failure)),
                    Err(error) => script.stall(Stall::undecodable(error)),
                }
            }
            EventKind::TimerFired { op } => _ = script.waits.resolve(*op, Ok(Payload::null())),
            EventKind::ChildStarted { op } => script.waits.mark_started(*op),
            EventKind::SignalReceived { name, value, .. } => {
                script
                    .signals
                    .entry(name.clone())
                    .or_default()
                    .push_back((position, value.clone()));
                script.waits.wake_listeners();
            }
            EventKind::UpdateAccepted { name, input, .. } if !script.halted => {
                if script.forked_at > 0 && !script.handlers.updates.contains_key(&**name) {
                    return self.early_updates.push((position, name.clone(), input.clone()));
                }
                drop(script);
                self.apply_update(position, name, input);
            }
            EventKind::CancelRequested => {
                script.waits.request_cancellation().into_iter().for_each(|op| script.cancel(op));
            }
            _ => {}
        }
    }

    fn begin(&mut self) {
        let Some(input) = self.input.take() else { return };
        match self.workflow.take() {
            Some(workflow) => self.code = Some(workflow(self.ctx.clone(), input)),
            None => {
                let name = self.ctx.script().workflow.clone();
                self.ctx.script().stall(Stall::unregistered("workflow", &name));
            }
        }
    }

    fn apply_update(&mut self, update: u32, name: &str, input: &Payload) {
        let Some(handler) = self.ctx.script().handlers.updates.get(name).cloned() else {
            return self.ctx.script().diverge(format_args!(
                "event {update} is update `{name}`, which the code does not take"
            ));
        };
        self.updates.get_or_insert_default().push(handler(update, input.clone()));
        self.poll_updates(&Waker::from(self.waker.clone()));
    }

    fn poll_updates(&mut self, waker: &Waker) {
        let Some(updates) = &mut self.updates else { return };
        let mut cx = std::task::Context::from_waker(waker);
        while let Poll::Ready(Some(())) = updates.poll_next_unpin(&mut cx) {}
    }

    /// Handlers go first, so that one which lets the code end has answered by then.
    fn settle(&mut self) {
        if self.code.is_none() {
            return;
        }
        let waker = Waker::from(self.waker.clone());
        let mut polls = 0;
        while self.waker.take_woken() {
            polls += 1;
            if self.ctx.script().halted || self.waker.was_woken_from_outside() || polls > POLLS_MAX
            {
                break;
            }
            self.poll_updates(&waker);
            if let Some(code) = &mut self.code
                && let Poll::Ready(result) =
                    code.as_mut().poll(&mut std::task::Context::from_waker(&waker))
            {
                self.code = None;
                return self.finish(result);
            }
        }
        let mut script = self.ctx.script();
        if !script.halted
            && (!script.waits.any() || self.waker.was_woken_from_outside() || polls > POLLS_MAX)
        {
            script.stall(Stall::foreign_future());
        }
    }

    fn finish(&self, result: Result<Payload, Failure>) {
        let mut script = self.ctx.script();
        let (kind, ending) = match result {
            Ok(output) => (Kind::Completion, Ending::Completed(output)),
            Err(failure) if failure.is_cancelled() && script.waits.is_cancellation_requested() => {
                (Kind::Failure, Ending::Cancelled)
            }
            Err(failure) => (Kind::Failure, Ending::Failed(failure)),
        };
        script.finish(kind, None, Finish::End(ending));
    }

    /// Has everything that waits look again, to see what it looks for.
    pub(super) fn into_interests(mut self) -> Interests {
        self.ctx.script().sought = Some(Default::default());
        self.waker.enter();
        self.ctx.script().waits.wake_listeners();
        _ = quietly(|| catch_panic(|| self.settle()));
        RunWaker::leave();
        let mut script = self.ctx.script();
        let sought = script.sought.take().unwrap_or_default();
        Interests {
            signals: sought.keys().cloned().collect(),
            examples: sought.into_iter().filter_map(|(name, it)| Some((name, it?))).collect(),
            unread_signals: (script.signals.iter())
                .filter(|(_, queue)| !queue.is_empty())
                .map(|(name, _)| name.to_string())
                .collect(),
            queries: script.handlers.queries.keys().map(ToString::to_string).collect(),
            updates: script.handlers.updates.keys().map(ToString::to_string).collect(),
        }
    }

    /// Lets each wait succeed with a made-up result, until the code has come to the signals that
    /// it holds. Only there can their types be seen. Returns those that it did not come to.
    pub(super) fn look_ahead(mut self) -> Result<Vec<u32>, Stall> {
        {
            let script = &mut *self.ctx.script();
            (script.is_looking_ahead, script.position) = (true, script.turn.length);
        }
        self.waker.enter();
        for _ in 0..LOOK_AHEAD_MAX {
            let mut script = self.ctx.script();
            if script.halted || script.unread_signals() == 0 || script.owes_signal {
                break;
            }
            if !script.waits.resolve_any() {
                script.owes_signal = true;
                script.waits.wake_listeners();
            }
            drop(script);
            if quietly(|| catch_panic(|| self.settle())).is_err() {
                break;
            }
        }
        RunWaker::leave();
        let mut script = self.ctx.script();
        // Any other trouble may be the made-up results' doing.
        let stall = script.stall.take().filter(|stall| stall.kind == StallKind::Undecodable);
        stall.map_or_else(|| Ok(script.unread_positions()), Err)
    }

    /// Asks a query or validator. Also returns whether the future is still to be trusted, which it
    /// is not if the handler panicked or reached for the context.
    pub(super) fn probe(&self, probe: &Probe) -> (Result<Payload, Error>, bool) {
        let trace = |script: &Script| {
            (script.draws, script.waits.opened(), script.unread_signals(), script.halted)
        };
        let (env, before) = {
            let script = self.ctx.script();
            (script.env.clone(), trace(&script))
        };
        let handler = self.ctx.script().handlers.find(probe.question, &probe.name);
        self.waker.enter();
        let answer = catch_panic(|| handler?(&env.registry.payloads, &probe.input));
        RunWaker::leave();
        let script = self.ctx.script();
        let untouched = trace(&script) == before
            && script.decisions.commands.is_empty()
            && script.decisions.items.is_empty()
            && !self.waker.take_woken();
        match answer {
            Ok(answer) => (answer, untouched),
            Err(message) => {
                let message = format_args!("the handler of `{}` panicked: {message}", probe.name);
                (Err(Error::Rejected(Failure::of(FailureKind::Panicked, message))), false)
            }
        }
    }
}

/// Whatever destructors do, they find the script halted, so nothing is recorded or cancelled.
impl Drop for Instance {
    fn drop(&mut self) {
        self.waker.retire();
        // Handlers hold contexts, which would keep the script alive for ever.
        let handlers = self.ctx.try_script().map(|mut script| {
            script.halted = true;
            std::mem::take(&mut script.handlers)
        });
        let dropped = match (self.code.take(), self.updates.take()) {
            (None, None) => catch_panic(|| drop(handlers)),
            futures => quietly(|| catch_panic(|| drop((futures, handlers)))),
        };
        if let Err(message) = dropped {
            tracing::warn!(message, "a workflow panicked while it was dropped");
        }
    }
}
