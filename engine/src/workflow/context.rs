//! Workflow code's one way to the world.

use std::cell::{RefCell, RefMut};
use std::fmt::Display;
use std::future::{pending, poll_fn};
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use musher_storage::Timestamp;

use super::command::{Command, Kind};
use super::deadline::Shield;
use super::operation::{Operation, listen};
use super::script::{Script, Site, Step};
use super::within::within;
use super::{Call, ChildCall, Continuation, Finish, Mode, State};
use crate::model::payload::Payloads;
use crate::model::seed::{fraction, uuid};
use crate::model::stream::Emitted;
use crate::model::{Activity, Data, EventKind, Failure, Payload, Signal, Stream, Workflow};

/// What a workflow acts through. Clones are cheap.
///
/// Workflow code is run again from its beginning whenever its future has to be rebuilt, with
/// recorded results in place of real ones. So it must ask for the same things in the same order
/// each time: no I/O, clocks, random numbers, `HashMap` order or futures from elsewhere.
///
/// ```
/// # use musher::{Activity, Context, Failure};
/// # use std::time::Duration;
/// const CHARGE: Activity<u64, String> = Activity::new("charge");
/// const SHIP: Activity<String, ()> = Activity::new("ship");
/// const REFUND: Activity<String, ()> = Activity::new("refund");
///
/// async fn order(ctx: Context, cents: u64) -> Result<(), Failure> {
///     let receipt = ctx.call(CHARGE, cents).await?;
///     let shipped = ctx.call(SHIP, receipt.clone()).timeout(Duration::from_secs(30)).await;
///     if shipped.is_err() {
///         ctx.shielded().call(REFUND, receipt).await?;
///     }
///     shipped
/// }
/// ```
#[derive(Clone)]
pub struct Context {
    pub(super) script: Rc<RefCell<Script>>,
    /// Whether a request to cancel the run passes its waits by.
    pub(super) shielded: bool,
    pub(super) shield: Shield,
}

/// Activities, children and time.
impl Context {
    /// Calls an activity, and resolves to its result once its retries are over.
    #[track_caller]
    pub fn call<I: Data, O: Data>(&self, activity: Activity<I, O>, input: I) -> Call<O> {
        Call::new(self, activity, &input)
    }

    /// Runs another workflow as a child of this one.
    #[track_caller]
    pub fn child<I: Data, O: Data>(&self, workflow: Workflow<I, O>, input: I) -> ChildCall<O> {
        ChildCall::new(self, &workflow, &input)
    }

    /// Sleeps on a durable timer, which holds no thread and keeps its deadline across restarts.
    ///
    /// It fails only if the run is cancelled. Dropping it cancels the timer.
    #[track_caller]
    pub fn sleep(
        &self,
        duration: Duration,
    ) -> impl Future<Output = Result<(), Failure>> + Unpin + use<> {
        self.timer(move |now| now + duration)
    }

    /// Like [`sleep`](Self::sleep), until a point in time.
    #[track_caller]
    pub fn sleep_until(
        &self,
        time: Timestamp,
    ) -> impl Future<Output = Result<(), Failure>> + Unpin + use<> {
        self.timer(move |_| time)
    }

    /// Waits for `future`, and gives `None` if it has not succeeded once `limit` has passed.
    ///
    /// The deadline cancels the calls, children, timers and receives inside, and then waits for the
    /// future to end, so that compensation cannot overtake it. A call that succeeds all the same
    /// gives its result, and if the future then succeeds, that is returned as `Some`. A permanent
    /// failure or an interruption is returned too.
    ///
    /// Later waits inside fail as cancelled, except for compensation through a
    /// [shielded](Self::shielded) context. Pass `&mut future` to stop waiting without cancelling.
    ///
    /// ```
    /// # use musher::{Context, Failure, Signal};
    /// # use std::time::Duration;
    /// const APPROVE: Signal<bool> = Signal::new("approve");
    ///
    /// async fn is_approved(ctx: &Context) -> Result<bool, Failure> {
    ///     let answer = ctx.within(Duration::from_secs(86_400), ctx.receive(APPROVE)).await?;
    ///     Ok(answer.unwrap_or(false))
    /// }
    /// ```
    #[track_caller]
    pub fn within<T, F>(
        &self,
        limit: Duration,
        future: F,
    ) -> impl Future<Output = Result<Option<T>, Failure>> + use<T, F>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let apart = Self { shielded: true, shield: Shield::APART, ..self.clone() };
        within(self.clone(), apart.sleep(limit), future)
    }

    #[track_caller]
    fn timer<D>(&self, deadline: D) -> impl Future<Output = Result<(), Failure>> + Unpin + use<D>
    where
        D: Fn(Timestamp) -> Timestamp + Unpin,
    {
        let mut operation = Operation::new(self);
        poll_fn(move |cx| {
            operation.open(|script, op, site| {
                script.command(
                    EventKind::TimerStarted { op, until: deadline(script.turn.now) },
                    Some(site),
                );
                Some(())
            })?;
            operation.poll(cx.waker()).map_ok(drop)
        })
    }
}

/// Values that are the same on replay.
impl Context {
    /// The run's id.
    pub fn id(&self) -> String {
        self.script().id.to_string()
    }

    /// The id of the run that this one is a child of. No client can set it.
    pub fn parent_id(&self) -> Option<String> {
        self.script().parent.as_deref().map(str::to_owned)
    }

    /// The time of the event that last woke the code. It never decreases.
    pub fn now(&self) -> Timestamp {
        self.script().now
    }

    /// A random number in `0.0..1.0`.
    pub fn random(&self) -> f64 {
        fraction(self.script().draw())
    }

    /// A random UUID.
    pub fn uuid(&self) -> String {
        uuid(self.script().draw())
    }

    /// Runs a quick function once and records its value, which replay gives back instead.
    ///
    /// It can run again if the process dies before the value is recorded, so it should only read.
    #[track_caller]
    pub fn side_effect<T: Data, F>(
        &self,
        name: &'static str,
        effect: F,
    ) -> impl Future<Output = T> + use<T, F>
    where
        F: FnOnce() -> T,
    {
        let (ctx, site) = (self.clone(), Location::caller());
        async move {
            let what = format!("the value of side effect `{name}`");
            let step = ctx.script().step(Command::named(Kind::SideEffect, name), Some(site));
            let value = match step {
                Step::Recorded(EventKind::ValueRecorded { value, .. }) => Some(value),
                Step::New if ctx.script().turn.mode == Mode::Live => {
                    ctx.encode(&ctx.unreplayed(effect), &what, site).inspect(|value| {
                        let command =
                            EventKind::ValueRecorded { name: name.into(), value: value.clone() };
                        ctx.script().decisions.commands.push(command);
                    })
                }
                _ => None,
            };
            let value = value.and_then(|value| ctx.script().decode(&value, &what));
            ctx.or_halt(value).await
        }
    }

    /// Whether the code is going over events that it has handled before.
    ///
    /// Use it to keep from printing or counting twice, and never to decide what to do. `tracing`
    /// is silenced during replay without it.
    pub fn is_replaying(&self) -> bool {
        self.script().is_replaying()
    }
}

/// Messages and state.
impl Context {
    /// Waits for the oldest unread signal of this name. A wait that is dropped takes nothing.
    #[track_caller]
    pub fn receive<T: Data>(
        &self,
        signal: Signal<T>,
    ) -> impl Future<Output = Result<T, Failure>> + use<T> {
        let site = Location::caller();
        listen(self.clone(), move |ctx| ctx.script().take_signal(&signal.name, site))
    }

    /// Takes the oldest unread signal of this name, if one has come.
    #[track_caller]
    pub fn try_receive<T: Data>(&self, signal: Signal<T>) -> Option<T> {
        self.script().take_signal(&signal.name, Location::caller())
    }

    /// Sends a signal to another run, exactly once. It fails if that run is not open.
    #[track_caller]
    pub fn signal<T: Data>(
        &self,
        id: &str,
        signal: Signal<T>,
        value: T,
    ) -> impl Future<Output = Result<(), Failure>> + Unpin + use<T> {
        let mut operation = Operation::new(&self.shielded());
        operation.cancel_on_drop = false;
        let value = self.encode(&value, format_args!("signal `{}`", signal.name), operation.site);
        let mut message = value.map(|value| (Arc::from(id), signal.name, value));
        poll_fn(move |cx| {
            operation.open(|script, op, site| {
                let (to, name, value) = message.take()?;
                script.valid(site, script.env.registry.limits.check_name("the id", &to))?;
                let command = EventKind::SignalSent { op, to, name, value: value.clone() };
                let equality = Payloads::are_equal_as::<T>;
                let request = Command::of(&command).with_input(&value, Some(equality));
                if let Step::New = script.step(request, Some(site)) {
                    script.decisions.commands.push(command);
                }
                Some(())
            })?;
            operation.poll(cx.waker()).map_ok(drop)
        })
    }

    /// Adds an item to one of the run's streams, exactly once. It leaves no event in the history,
    /// so a new build may emit other items.
    #[track_caller]
    pub fn emit<T: Data>(&self, stream: Stream<T>, item: &T) {
        let script = &mut *self.script();
        if script.is_live() && !script.halted {
            let item = Emitted::new(stream, item, script.payloads(), &script.env.registry.limits);
            let item = script.valid(Location::caller(), item);
            script.decisions.items.extend(item);
        }
    }

    /// Makes a value that queries can read, updates can change, and the code can wait on.
    pub fn state<S: 'static>(&self, initial: S) -> State<S> {
        State::new(self, initial)
    }
}

/// Cancellation.
impl Context {
    /// A context whose calls, timers, children and waits a request to cancel does not reach.
    ///
    /// Compensate through it, since the request may come while you are compensating. Called inside
    /// [`within`](Self::within), it shields against that deadline too.
    pub fn shielded(&self) -> Self {
        let shield = self.try_script().map_or(self.shield, |it| it.waits.deadlines.shield());
        Self { shielded: true, shield, ..self.clone() }
    }

    /// Whether the run has been asked to cancel.
    pub fn is_cancelled(&self) -> bool {
        self.script().waits.is_cancellation_requested()
    }

    /// Waits for a request to cancel. Return the failure to end the run as cancelled.
    pub fn cancelled(&self) -> impl Future<Output = Failure> + use<> {
        let ctx = Self { shielded: false, shield: Shield::APART, ..self.clone() };
        let wait = listen(ctx.clone(), |ctx| ctx.is_cancelled().then_some(()));
        async move {
            _ = wait.await;
            ctx.script().waits.notice_cancellation();
            Failure::cancelled()
        }
    }
}

/// Long lives and new builds.
impl Context {
    /// Guards a change to the code: false while replaying what the old code did, true from then
    /// on. In a loop, the rounds already recorded stay old and the next one is new.
    pub fn patched(&self, name: &'static str) -> bool {
        self.script().patched(name, false)
    }

    /// Like [`patched`](Self::patched), for a change that has already shipped with no guard, in the
    /// [build](crate::Builder::build_name) of this name. It is also true while replaying what that
    /// build did, so the runs of the old code and of that build all go on.
    pub fn patched_in(&self, name: &'static str, build: &str) -> bool {
        self.script().patched_in(name, build)
    }

    /// Stands in for [`patched`](Self::patched) once no open run needs the old branch. Remove it
    /// when every run that called `patched` has ended too.
    pub fn deprecate_patch(&self, name: &'static str) {
        self.script().patched(name, true);
    }

    /// The length of the history, up to the event that last woke the code.
    pub fn history_length(&self) -> u32 {
        self.script().position + 1
    }

    /// Whether the history has grown long enough to [continue as new](Self::continue_as_new), in
    /// [events](crate::Limits::history_hint) or in [bytes](crate::Limits::history_hint_bytes).
    ///
    /// Signals that were there before the code began do not count, or a long backlog would be
    /// handed from run to run and never read.
    pub fn should_continue_as_new(&self) -> bool {
        let mut script = self.script();
        script.position + 1 - script.began_at >= script.env.registry.limits.history_hint
            || script.has_large_history()
    }

    /// Ends this run and starts another under the same id, with an empty history. It never
    /// resolves: write `return ctx.continue_as_new(..).await`.
    ///
    /// Unread signals, labels, the deadline and whoever awaits the result pass to the new run.
    /// For open children, this counts as their parent's end.
    #[track_caller]
    pub fn continue_as_new<I: Data, O>(
        &self,
        workflow: Workflow<I, O>,
        input: I,
    ) -> impl Future<Output = Result<O, Failure>> + use<I, O> {
        let (ctx, site) = (self.clone(), Location::caller());
        async move {
            if let Some(input) =
                ctx.encode(&input, format_args!("the input of `{}`", workflow.name), site)
            {
                let next =
                    Continuation { workflow: workflow.name().into(), input, carried: Vec::new() };
                ctx.script().finish(
                    Kind::Continuation,
                    Some(site),
                    Finish::Continue(Box::new(next)),
                );
            }
            pending().await
        }
    }
}

impl Context {
    pub(super) fn script(&self) -> RefMut<'_, Script> {
        self.script.borrow_mut()
    }

    /// For destructors, which may run while a panic has left the script borrowed.
    pub(super) fn try_script(&self) -> Option<RefMut<'_, Script>> {
        self.script.try_borrow_mut().ok()
    }

    /// Encodes a value, or stalls the run.
    pub(super) fn encode<T: Data>(
        &self,
        value: &T,
        what: impl Display,
        site: Site,
    ) -> Option<Payload> {
        let script = &mut *self.script();
        script.valid(site, script.encode(value, what))
    }

    /// Runs code that replay will skip. Its random numbers come from a range of their own, so
    /// that those drawn afterwards do not depend on it.
    fn unreplayed<T>(&self, code: impl FnOnce() -> T) -> T {
        let draws = {
            let script = &mut *self.script();
            let position = u64::from(script.turn.length) + script.decisions.commands.len() as u64;
            std::mem::replace(&mut script.draws, 1 << 63 | position << 32)
        };
        let output = code();
        self.script().draws = draws;
        output
    }

    /// Gives the value if there is one. Otherwise the code goes no further.
    pub(super) async fn or_halt<T>(&self, value: Option<T>) -> T {
        let Some(value) = value else {
            self.script().halted = true;
            return pending().await;
        };
        value
    }
}

impl std::fmt::Debug for Context {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Context").field("shielded", &self.shielded).finish_non_exhaustive()
    }
}
