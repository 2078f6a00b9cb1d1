//! Reading one run, and sending it messages.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::sync::Arc;

use musher_storage::{RunKey, Store};

use super::{Client, Pending};
use crate::inspect::History;
use crate::model::payload::Payloads;
use crate::model::{Data, Error, Query, Signal, Update};
use crate::projection::{RunInfo, Target, follow};
use crate::request::calls::{Ask, AwaitResult, Command, Steer, SteerListed};
use crate::run::NewSignal;
use crate::shard::Started;
use crate::workflow::{Probe, Question};

/// Stands for a run whose result is an `O`, and follows it when it continues as new.
///
/// ```
/// # use musher::{Engine, Signal, Status, Workflow};
/// const WAIT: Workflow<(), u32> = Workflow::new("wait");
/// const GO: Signal<u32> = Signal::new("go");
///
/// let engine = Engine::builder().workflow(WAIT, |ctx, ()| ctx.receive(GO)).test()?;
/// let run = engine.start(WAIT, "first", ()).wait()?;
/// assert_eq!(run.info().wait()?.status, Status::Running);
/// run.signal(GO, 7).wait()?;
/// assert_eq!(run.result().wait()?, 7);
/// # Ok::<(), musher::Error>(())
/// ```
pub struct RunHandle<O> {
    pub(crate) client: Client,
    pub(crate) target: Target,
    is_new: bool,
    output: PhantomData<fn() -> O>,
}

impl<O: Data> RunHandle<O> {
    pub(super) fn new(client: Client, target: Target) -> Self {
        Self { client, target, is_new: false, output: PhantomData }
    }

    pub(super) fn started(client: Client, Started { id, origin, is_new, .. }: Started) -> Self {
        Self { is_new, ..Self::new(client, Target { id, origin: Some(origin) }) }
    }

    /// The run's id.
    pub fn id(&self) -> &str {
        &self.target.id
    }

    /// Whether the request that gave this handle created the run, and did not just find it.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    /// Waits for the run to end.
    ///
    /// A run that ends without a value gives [`Error::Unsuccessful`]. A stalled one gives
    /// [`Error::Stalled`] at once, though it is still open; ask again when it has been mended.
    pub fn result(&self) -> Pending<O> {
        let sent = self.client.send(AwaitResult(self.target.clone()));
        self.client.pending_value(sent, "the run's result")
    }

    /// Where the run stands.
    pub fn info(&self) -> Pending<RunInfo> {
        let target = self.target.clone();
        self.client.read(move |store, payloads| {
            let mut info = locate(store, &target)?;
            info.reveal_reason(payloads);
            Ok(info)
        })
    }

    /// Everything that has happened to the run, since it last continued as new.
    pub fn history(&self) -> Pending<History> {
        let target = self.target.clone();
        self.client.read(move |store, payloads| {
            History::read(store, locate(store, &target)?.key, &target.id, payloads)
        })
    }

    /// Sends a signal, which the run keeps until its code [receives](crate::Context::receive) it.
    pub fn signal<T: Data>(&self, signal: Signal<T>, value: T) -> Pending<()> {
        self.send_signal(signal, &value, None)
    }

    /// Like [`signal`](Self::signal), but a repeat with the same key does nothing.
    ///
    /// The key of another request is an [`Error::Conflict`]. If the run has ended without reading
    /// the signal, a repeat is an [`Error::WrongStatus`], as a new signal would be.
    pub fn signal_once<T: Data>(
        &self,
        signal: Signal<T>,
        value: T,
        request_key: &str,
    ) -> Pending<()> {
        self.send_signal(signal, &value, Some(request_key))
    }

    /// Asks about the [state](crate::State::on_query) of the run, open or finished.
    pub fn query<I: Data, A: Data>(&self, query: Query<I, A>, input: I) -> Pending<A> {
        self.ask(Question::Query, query.name, &input, None)
    }

    /// Has the run validate a request, [apply](crate::State::on_update) it and answer.
    pub fn update<I: Data, A: Data>(&self, update: Update<I, A>, input: I) -> Pending<A> {
        self.ask(Question::Validate, update.name, &input, None)
    }

    /// Like [`update`](Self::update), but a repeat with the same key only gives the first answer.
    ///
    /// The key of another request is an [`Error::Conflict`].
    pub fn update_once<I: Data, A: Data>(
        &self,
        update: Update<I, A>,
        input: I,
        request_key: &str,
    ) -> Pending<A> {
        self.ask(Question::Validate, update.name, &input, Some(request_key))
    }

    /// Asks the run to cancel, which its code can answer by compensating. Answers once the
    /// request is recorded. It does nothing to a run that has ended.
    pub fn cancel(&self) -> Pending<()> {
        self.command(Ok(Command::Cancel))
    }

    /// Of commands with the same `mark`, only the first to an id has an effect. See [`SteerListed`].
    pub(crate) fn command_once(
        &self,
        command: Command,
        mark: Arc<str>,
        listed: RunKey,
    ) -> Pending<bool> {
        let target = self.target.clone();
        self.client.pending(self.client.send(SteerListed { target, listed, command, mark }))
    }

    pub(super) fn command(&self, command: Result<Command, Error>) -> Pending<()> {
        let send = |command| self.client.send(Steer(self.target.clone(), command, None));
        self.client.pending(command.and_then(send))
    }

    fn send_signal<T: Data>(
        &self,
        signal: Signal<T>,
        value: &T,
        request_key: Option<&str>,
    ) -> Pending<()> {
        let signal = match self.client.new_signal(signal, value, request_key) {
            Ok(signal) if request_key.is_some() => signal,
            signal => return self.command(signal.map(Command::Signal)),
        };
        let (target, value) = (self.target.clone(), signal.value.clone());
        self.client.send_keyed(value, Payloads::are_equal_as::<T>, move |client, value| {
            let command = Command::Signal(NewSignal { value, ..signal.clone() });
            client.pending(client.send(Steer(target.clone(), command, None)))
        })
    }

    fn ask<I: Data, A: Data>(
        &self,
        question: Question,
        name: Cow<'static, str>,
        input: &I,
        request_key: Option<&str>,
    ) -> Pending<A> {
        let (client, target) = (&self.client, self.target.clone());
        let encoded = client.request_key(request_key).and_then(|request_key| {
            Ok((request_key, client.encode(input, format_args!("the input of `{name}`"))?))
        });
        let (request_key, input) = match encoded {
            Ok(encoded) => encoded,
            Err(error) => return client.pending_value(Err(error), "the answer"),
        };
        client.send_keyed(input, Payloads::are_equal_as::<I>, move |client, input| {
            let probe = Probe { question, name: name.clone(), input };
            let ask = Ask { target: target.clone(), probe, request_key: request_key.clone() };
            client.pending_value(client.send(ask), "the answer")
        })
    }
}

impl Client {
    pub(crate) fn new_signal<T: Data>(
        &self,
        signal: Signal<T>,
        value: &T,
        request_key: Option<&str>,
    ) -> Result<NewSignal, Error> {
        let value = self.encode(value, format_args!("signal `{}`", signal.name))?;
        self.registry().check_signal(&signal.name, &value)?;
        Ok(NewSignal { name: signal.name, value, request_key: self.request_key(request_key)? })
    }

    fn request_key(&self, key: Option<&str>) -> Result<Option<Arc<str>>, Error> {
        key.map(|key| {
            self.registry().limits.check_name("the request key", key).map(|()| key.into())
        })
        .transpose()
    }
}

pub(super) fn locate(store: &dyn Store, target: &Target) -> Result<RunInfo, Error> {
    follow(target, store.find(&target.id)?, |key| Ok(store.summary(key)?))
}

impl<O> Clone for RunHandle<O> {
    fn clone(&self) -> Self {
        Self { client: self.client.clone(), target: self.target.clone(), ..*self }
    }
}

impl<O> std::fmt::Debug for RunHandle<O> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("RunHandle").field(&self.target.id).finish()
    }
}
