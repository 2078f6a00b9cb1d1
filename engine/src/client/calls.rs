//! The requests that clients make of a core. They are plain data, so that they can travel to
//! the engine that holds their run.

use std::sync::Arc;

use futures_channel::oneshot;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::core::{Core, NewRun, NewSignal, Responder, Started};
use crate::model::request_keys;
use crate::model::seed::Seed;
use crate::projection::Target;
use crate::setup::Registry;
use crate::workflow::{Probe, Question};
use crate::{Error, Failure, Payload, RunKey, Token};

pub(crate) trait Call: Serialize + DeserializeOwned + Send + 'static {
    type Answer: Serialize + DeserializeOwned + Send + 'static;
    /// Names it between engines, whose releases may differ.
    const NAME: &'static str;
    /// Whether it mostly waits, so that a caller who has gone need not be answered.
    const WAITS: bool = false;

    fn address(&self) -> Address<'_>;

    fn perform(self, core: &mut Core, responder: Responder<Self::Answer>);

    /// Performs it when an earlier sending may have been performed already.
    fn perform_again(self, core: &mut Core, responder: Responder<Self::Answer>) {
        self.perform(core, responder);
    }

    /// The size of the users' values that it holds.
    fn bytes(&self) -> usize {
        0
    }

    /// Marks it so that a repeat, after a failover has lost the answer, is recognised.
    fn make_repeatable(&mut self, _mark: Seed) {}

    /// Checks what a client that has none of the service's code could not.
    fn vet(&self, _registry: &Registry) -> Result<(), Error> {
        Ok(())
    }
}

/// An answer on its way.
pub(crate) type Answer<T> = oneshot::Receiver<Result<T, Error>>;

/// The key of the receipt by which a repeat is known, for a call whose events hold no key.
pub(super) type Mark = Option<Arc<str>>;

/// What decides which engine of a group takes a call.
pub(crate) enum Address<'a> {
    Id(&'a str),
    Run(RunKey),
}

impl Call for NewRun {
    type Answer = Started;
    const NAME: &'static str = "start";

    fn address(&self) -> Address<'_> {
        Address::Id(&self.id)
    }

    fn perform(self, core: &mut Core, responder: Responder<Started>) {
        core.answer(responder, |core| core.start(self));
    }

    fn bytes(&self) -> usize {
        let labels: usize = self.labels.iter().map(|(name, value)| name.len() + value.len()).sum();
        let signal = self.signal.as_ref().map_or(0, |signal| signal.value.len());
        self.id.len() + self.input.len() + labels + signal
    }

    fn make_repeatable(&mut self, mark: Seed) {
        self.seed = Some(mark);
        self.signal.iter_mut().for_each(|signal| mark_request(&mut signal.request_key, mark));
    }

    fn vet(&self, registry: &Registry) -> Result<(), Error> {
        registry.check_coded(&self.input)?;
        registry.check_input(&self.workflow, &self.input)?;
        self.signal.iter().try_for_each(|signal| registry.check_signal(&signal.name, &signal.value))
    }
}

/// Starts a run, and waits for its result.
#[derive(Serialize, Deserialize)]
pub(crate) struct RunToEnd(pub(super) NewRun);

impl Call for RunToEnd {
    type Answer = Payload;
    const NAME: &'static str = "run";

    fn address(&self) -> Address<'_> {
        self.0.address()
    }

    fn perform(self, core: &mut Core, responder: Responder<Payload>) {
        match core.start(self.0) {
            Ok(started) => core.await_run(started.key, responder),
            Err(error) => core.reply(responder, Err(error)),
        }
    }

    fn bytes(&self) -> usize {
        self.0.bytes()
    }

    fn make_repeatable(&mut self, mark: Seed) {
        self.0.make_repeatable(mark);
    }

    fn vet(&self, registry: &Registry) -> Result<(), Error> {
        self.0.vet(registry)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Fork {
    pub(super) source: Target,
    pub(super) position: u32,
    pub(super) id: Arc<str>,
    pub(super) mark: Mark,
}

impl Call for Fork {
    type Answer = Started;
    const NAME: &'static str = "fork";

    fn address(&self) -> Address<'_> {
        Address::Id(&self.id)
    }

    fn perform(self, core: &mut Core, responder: Responder<Started>) {
        let Self { source, position, id, mark } = self;
        core.answer(responder, |core| {
            let fork = |core: &mut Core| Ok(core.fork(&source, position, id.clone())?.key);
            let key = core.once(&id, mark, fork)?;
            Ok(Started { id, key, origin: key, is_new: true })
        });
    }

    fn make_repeatable(&mut self, mark: Seed) {
        mark_request(&mut self.mark, mark);
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AwaitResult(pub(super) Target);

impl Call for AwaitResult {
    type Answer = Payload;
    const NAME: &'static str = "result";
    const WAITS: bool = true;

    fn address(&self) -> Address<'_> {
        Address::Id(&self.0.id)
    }

    fn perform(self, core: &mut Core, responder: Responder<Payload>) {
        core.await_result(&self.0, responder);
    }
}

/// Waits until a history is longer than `length`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Watch {
    pub(super) run: RunKey,
    pub(super) length: u32,
}

impl Call for Watch {
    type Answer = ();
    const NAME: &'static str = "watch";
    const WAITS: bool = true;

    fn address(&self) -> Address<'_> {
        Address::Run(self.run)
    }

    fn perform(self, core: &mut Core, responder: Responder<()>) {
        core.watch(self.run, self.length, responder);
    }
}

/// A query or an update.
#[derive(Serialize, Deserialize)]
pub(crate) struct Ask {
    pub(super) target: Target,
    pub(super) probe: Probe,
    pub(super) request_key: Option<Arc<str>>,
}

impl Call for Ask {
    type Answer = Payload;
    const NAME: &'static str = "ask";

    fn address(&self) -> Address<'_> {
        Address::Id(&self.target.id)
    }

    fn perform(self, core: &mut Core, responder: Responder<Payload>) {
        core.ask(&self.target, self.probe, self.request_key, responder);
    }

    fn bytes(&self) -> usize {
        self.probe.input.len()
    }

    fn make_repeatable(&mut self, mark: Seed) {
        if self.probe.question == Question::Validate {
            mark_request(&mut self.request_key, mark);
        }
    }

    fn vet(&self, registry: &Registry) -> Result<(), Error> {
        registry.check_coded(&self.probe.input)
    }
}

/// Gives the result of the attempt that made a token.
#[derive(Serialize, Deserialize)]
pub(crate) struct Settle(pub(super) Token, pub(super) Result<Payload, Failure>, pub(super) Mark);

impl Call for Settle {
    type Answer = bool;
    const NAME: &'static str = "settle";

    fn address(&self) -> Address<'_> {
        Address::Run(self.0.call.run)
    }

    fn perform(self, core: &mut Core, responder: Responder<bool>) {
        let Self(token, result, mark) = self;
        let settle = |core: &mut Core| core.complete(&token, result);
        core.answer(responder, |core| core.settle_once(token.call.run, mark, settle));
    }

    fn make_repeatable(&mut self, mark: Seed) {
        mark_request(&mut self.2, mark);
    }

    fn bytes(&self) -> usize {
        self.1.as_ref().map_or_else(|failure| failure.message().len(), Payload::len)
    }

    fn vet(&self, registry: &Registry) -> Result<(), Error> {
        self.1.iter().try_for_each(|output| registry.check_coded(output))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Steer(pub(super) Target, pub(super) Command, pub(super) Mark);

#[derive(Serialize, Deserialize)]
pub(crate) enum Command {
    Signal(NewSignal),
    Cancel,
    Terminate(String),
    Pause,
    Resume,
    RetryNow(u32),
    SupplyResult(u32, Payload),
    Purge,
    SkipSignal(u32),
}

impl Call for Steer {
    type Answer = ();
    const NAME: &'static str = "steer";

    fn address(&self) -> Address<'_> {
        Address::Id(&self.0.id)
    }

    fn perform(self, core: &mut Core, responder: Responder<()>) {
        let Self(target, command, mark) = self;
        if let Command::Purge = command {
            return core.purge(&target, responder);
        }
        let steer = |core: &mut Core| match command {
            Command::Signal(signal) => core.signal(&target, signal),
            Command::Cancel => core.cancel(&target),
            Command::Terminate(reason) => core.terminate(&target, reason),
            Command::Pause => core.pause(&target),
            Command::Resume => core.resume(&target),
            Command::RetryNow(op) => core.retry_now(&target, op),
            Command::SupplyResult(op, output) => core.supply_result(&target, op, output),
            Command::SkipSignal(position) => core.skip_signal(&target, position),
            Command::Purge => Ok(()),
        };
        core.answer(responder, |core| core.steer_once(&target, mark, steer));
    }

    /// A purge takes its receipts with it, so the run's absence has to do.
    fn perform_again(self, core: &mut Core, responder: Responder<()>) {
        if matches!(self.1, Command::Purge) && core.is_missing(&self.0) {
            core.reply(responder, Ok(()));
        } else {
            self.perform(core, responder);
        }
    }

    fn bytes(&self) -> usize {
        match &self.1 {
            Command::Signal(NewSignal { value, .. }) | Command::SupplyResult(_, value) => {
                value.len()
            }
            Command::Terminate(reason) => reason.len(),
            _ => 0,
        }
    }

    fn make_repeatable(&mut self, mark: Seed) {
        match &mut self.1 {
            Command::Signal(signal) => mark_request(&mut signal.request_key, mark),
            _ => mark_request(&mut self.2, mark),
        }
    }

    fn vet(&self, registry: &Registry) -> Result<(), Error> {
        match &self.1 {
            Command::Signal(NewSignal { name, value, .. }) => {
                registry.check_coded(value).and(registry.check_signal(name, value))
            }
            Command::SupplyResult(_, output) => registry.check_coded(output),
            _ => Ok(()),
        }
    }
}

fn mark_request(request_key: &mut Option<Arc<str>>, mark: Seed) {
    request_key.get_or_insert_with(|| request_keys::of_call(mark));
}
