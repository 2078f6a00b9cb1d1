//! The requests that clients make of a shard. They are plain data, so that they can travel to
//! the engine that holds their run.

use std::sync::Arc;

use futures_channel::oneshot;
use musher_storage::{RunKey, Summary};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::commit::Responder;
use crate::model::seed::Seed;
use crate::model::{Error, Failure, Payload, Rewind, invariant, request_keys};
use crate::projection::Target;
use crate::registry::Registry;
use crate::run::{Asked, NewSignal};
use crate::shard::{Extent, NewRun, Shard, Started};
use crate::work::Token;
use crate::workflow::{Probe, Question};

pub(crate) trait Call: Serialize + DeserializeOwned + Send + 'static {
    type Answer: Serialize + DeserializeOwned + Send + 'static;
    /// Names it between engines, whose releases may differ.
    const NAME: &'static str;
    /// Whether it mostly waits, so that a caller who has gone need not be answered.
    const WAITS: bool = false;

    fn address(&self) -> Address<'_>;

    fn perform(self, shard: &mut Shard, responder: Responder<Self::Answer>);

    /// Performs it when an earlier sending may have been performed already.
    fn perform_again(self, shard: &mut Shard, responder: Responder<Self::Answer>) {
        self.perform(shard, responder);
    }

    /// The id of the run that it starts, if it does.
    fn new_id(&self) -> Option<Arc<str>> {
        None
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
pub(crate) type Mark = Option<Arc<str>>;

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

    fn perform(self, shard: &mut Shard, responder: Responder<Started>) {
        let is_queued = self.labels.contains_key(Summary::QUEUE);
        match shard.start(self) {
            Ok(started) if is_queued => shard.reply_once_in_line(responder, started),
            started => shard.reply(responder, started),
        }
    }

    fn new_id(&self) -> Option<Arc<str>> {
        Some(self.id.clone())
    }

    fn bytes(&self) -> usize {
        let labels: usize = self.labels.iter().map(|(name, value)| name.len() + value.len()).sum();
        let signal = self.signal.as_ref().map_or(0, |signal| signal.value.len());
        self.id.len() + self.input.len() + labels + signal
    }

    fn make_repeatable(&mut self, mark: Seed) {
        self.seed.get_or_insert(mark);
        self.signal.iter_mut().for_each(|signal| mark_request(&mut signal.request_key, mark));
    }

    fn vet(&self, registry: &Registry) -> Result<(), Error> {
        registry.check_coded(&self.input)?;
        registry.check_input(&self.workflow, &self.input)?;
        registry.check_placement(&self.labels)?;
        self.signal.iter().try_for_each(|signal| registry.check_signal(&signal.name, &signal.value))
    }
}

/// Starts a run, and waits for its result.
#[derive(Serialize, Deserialize)]
pub(crate) struct RunToEnd(pub(crate) NewRun);

impl Call for RunToEnd {
    type Answer = Payload;
    const NAME: &'static str = "run";

    fn address(&self) -> Address<'_> {
        self.0.address()
    }

    fn perform(self, shard: &mut Shard, responder: Responder<Payload>) {
        let run = shard.start(self.0).map(|started| started.key);
        shard.await_result(run, responder);
    }

    fn new_id(&self) -> Option<Arc<str>> {
        self.0.new_id()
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
    pub(crate) source: Target,
    pub(crate) position: u32,
    pub(crate) id: Arc<str>,
    pub(crate) mark: Mark,
}

impl Call for Fork {
    type Answer = Started;
    const NAME: &'static str = "fork";

    fn address(&self) -> Address<'_> {
        Address::Id(&self.id)
    }

    fn perform(self, shard: &mut Shard, responder: Responder<Started>) {
        let Self { source, position, id, mark } = self;
        let forked = once(shard, &id, mark, |shard| shard.fork(&source, position, id.clone()));
        shard.reply(responder, forked.map(|key| Started { id, key, origin: key, is_new: true }));
    }

    fn make_repeatable(&mut self, mark: Seed) {
        mark_request(&mut self.mark, mark);
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AwaitResult(pub(crate) Target);

impl Call for AwaitResult {
    type Answer = Payload;
    const NAME: &'static str = "result";
    const WAITS: bool = true;

    fn address(&self) -> Address<'_> {
        Address::Id(&self.0.id)
    }

    fn perform(self, shard: &mut Shard, responder: Responder<Payload>) {
        let run = shard.resolve(&self.0);
        shard.await_result(run, responder);
    }
}

/// Waits until a history is longer than `length`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Watch {
    pub(crate) run: RunKey,
    pub(crate) length: u32,
}

impl Call for Watch {
    type Answer = ();
    const NAME: &'static str = "watch";
    const WAITS: bool = true;

    fn address(&self) -> Address<'_> {
        Address::Run(self.run)
    }

    fn perform(self, shard: &mut Shard, responder: Responder<()>) {
        shard.watch(self.run, self.length, responder);
    }
}

/// Waits until a run's streams have more than `pages`.
#[derive(Serialize, Deserialize)]
pub(crate) struct WatchPages {
    pub(crate) run: RunKey,
    pub(crate) pages: u32,
}

impl Call for WatchPages {
    type Answer = Extent;
    const NAME: &'static str = "watch-pages";
    const WAITS: bool = true;

    fn address(&self) -> Address<'_> {
        Address::Run(self.run)
    }

    fn perform(self, shard: &mut Shard, responder: Responder<Extent>) {
        shard.watch_pages(self.run, self.pages, responder);
    }
}

/// A query or an update.
#[derive(Serialize, Deserialize)]
pub(crate) struct Ask {
    pub(crate) target: Target,
    pub(crate) probe: Probe,
    pub(crate) request_key: Option<Arc<str>>,
}

impl Call for Ask {
    type Answer = Payload;
    const NAME: &'static str = "ask";

    fn address(&self) -> Address<'_> {
        Address::Id(&self.target.id)
    }

    fn perform(self, shard: &mut Shard, responder: Responder<Payload>) {
        let Self { target, probe, request_key } = self;
        shard.ask(target, Asked { probe, request_key, responder });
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
pub(crate) struct Settle(pub(crate) Token, pub(crate) Result<Payload, Failure>, pub(crate) Mark);

impl Call for Settle {
    type Answer = bool;
    const NAME: &'static str = "settle";

    fn address(&self) -> Address<'_> {
        Address::Run(self.0.call.run)
    }

    fn perform(self, shard: &mut Shard, responder: Responder<bool>) {
        let Self(token, result, mark) = self;
        let run = token.call.run;
        let settle = |shard: &mut Shard| shard.settle(&token, result);
        let settled = match mark.and_then(|mark| Some((shard.id_of(run).ok()??, mark))) {
            Some((id, mark)) => {
                shard.once(&id, mark, |it| Ok(settle(it)?.then_some(run))).map(|it| it.is_some())
            }
            None => settle(shard),
        };
        shard.reply(responder, settled);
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
pub(crate) struct Steer(pub(crate) Target, pub(crate) Command, pub(crate) Mark);

#[derive(Clone, Serialize, Deserialize)]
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
    RetryWaiting,
    Rewind(Rewind),
}

impl Command {
    fn bytes(&self) -> usize {
        match self {
            Self::Signal(NewSignal { value, .. }) | Self::SupplyResult(_, value) => value.len(),
            Self::Terminate(reason) => reason.len(),
            _ => 0,
        }
    }

    fn carry_out(self, shard: &mut Shard, target: &Target) -> Result<(), Error> {
        match self {
            Self::Signal(signal) => return shard.signal(target, signal),
            Self::Rewind(to) => return shard.rewind(target, &to),
            _ => {}
        }
        shard.with_target(target, |txn| {
            match self {
                Self::Cancel => txn.cancel(),
                Self::Terminate(reason) => txn.terminate(reason),
                Self::Pause => txn.pause()?,
                Self::Resume => txn.resume()?,
                Self::RetryNow(op) => txn.retry_now(op)?,
                Self::SupplyResult(op, output) => txn.supply_result(op, output)?,
                Self::SkipSignal(position) => txn.skip_signal(position)?,
                Self::RetryWaiting => txn.retry_waiting()?,
                Self::Signal(_) | Self::Purge | Self::Rewind(_) => {
                    unreachable!("they are more than one rule of a run")
                }
            }
            Ok(())
        })
    }
}

impl Call for Steer {
    type Answer = ();
    const NAME: &'static str = "steer";

    fn address(&self) -> Address<'_> {
        Address::Id(&self.0.id)
    }

    fn perform(self, shard: &mut Shard, responder: Responder<()>) {
        let Self(target, command, mark) = self;
        if let Command::Purge = command {
            return shard.purge(&target, responder);
        }
        let steered = match mark {
            None => command.carry_out(shard, &target),
            mark => {
                let steer = |it: &mut Shard| {
                    command.carry_out(it, &target).and_then(|()| it.resolve(&target))
                };
                once(shard, &target.id, mark, steer).map(drop)
            }
        };
        shard.reply(responder, steered);
    }

    /// A purge takes its receipts with it, so the run's absence has to do.
    fn perform_again(self, shard: &mut Shard, responder: Responder<()>) {
        if matches!(self.1, Command::Purge)
            && matches!(shard.resolve(&self.0), Err(Error::NotFound(_)))
        {
            shard.reply(responder, Ok(()));
        } else {
            self.perform(shard, responder);
        }
    }

    fn bytes(&self) -> usize {
        self.1.bytes()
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

/// A batch's command, for a run that it has listed. The answer says whether to count the run, which
/// is not so if the batch has met the id before, as an earlier run of the same chain.
#[derive(Serialize, Deserialize)]
pub(crate) struct SteerListed {
    pub(crate) target: Target,
    pub(crate) listed: RunKey,
    pub(crate) command: Command,
    pub(crate) mark: Arc<str>,
}

impl Call for SteerListed {
    type Answer = bool;
    const NAME: &'static str = "steer-listed";

    fn address(&self) -> Address<'_> {
        Address::Id(&self.target.id)
    }

    fn perform(self, shard: &mut Shard, responder: Responder<bool>) {
        let Self { target, listed, command, mark } = self;
        let counted = shard.once(&target.id, request_keys::of_listing(&mark, listed), |shard| {
            let mut affected = None;
            shard.once(&target.id, mark, |shard| {
                command.carry_out(shard, &target)?;
                affected = Some(shard.resolve(&target)?);
                Ok(affected)
            })?;
            Ok(affected)
        });
        shard.reply(responder, counted.map(|run| run.is_some()));
    }

    fn bytes(&self) -> usize {
        self.command.bytes()
    }
}

/// Acts on a run of this id and returns it, unless the call with this mark has done so before.
fn once(
    shard: &mut Shard,
    id: &Arc<str>,
    mark: Mark,
    act: impl FnOnce(&mut Shard) -> Result<RunKey, Error>,
) -> Result<RunKey, Error> {
    let Some(mark) = mark else { return act(shard) };
    let run = shard.once(id, mark, |shard| act(shard).map(Some))?;
    Ok(invariant(run, "an act that succeeds has a run"))
}

fn mark_request(request_key: &mut Option<Arc<str>>, mark: Seed) {
    request_key.get_or_insert_with(|| request_keys::of_call(mark));
}
