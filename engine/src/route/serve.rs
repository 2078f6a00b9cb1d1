//! Handing a call that has arrived to its partition's shard.

use std::sync::Arc;

use bytes::Bytes;
use futures_channel::oneshot;
use futures_util::future::ready;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use musher_storage::Summary;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::wire::EncodedCall;
use crate::commit::Responder;
use crate::model::{Error, envelope};
use crate::request::Request;
use crate::request::answers::encode_answer;
use crate::request::calls::{
    Ask, AwaitResult, Call, Fork, RunToEnd, Settle, Steer, SteerListed, Watch, WatchPages,
};
use crate::shard::{NewRun, Notice, Shard, Subscriber};

pub(crate) const NOTICE: &str = "notice";
pub(crate) const SUBSCRIBE: &str = "subscribe";
const CHANGES_PER_ANSWER: usize = 1024;

/// Where one partition's shard takes requests.
pub(crate) trait Mailbox: Send + Sync {
    /// Queues a request that its sender has counted against a limit, unless the shard is closing.
    fn admit(&self, request: Request);

    /// Says that the next request is a start of this id.
    fn expect_start(&self, _id: Arc<str>) {}

    fn is_closed(&self) -> bool;

    /// Fails while a workflow's runs are held back by its blocked threads.
    fn check_lanes(&self) -> Result<(), Error> {
        Ok(())
    }
}

/// A call's answers. There are none if the shard ends first, and then the call will come again.
pub(crate) type Answers = BoxStream<'static, Bytes>;

pub(crate) fn serve(inbox: &dyn Mailbox, request: &EncodedCall) -> Answers {
    let answers = match &*request.name {
        NewRun::NAME => call::<NewRun>(inbox, request),
        RunToEnd::NAME => call::<RunToEnd>(inbox, request),
        Fork::NAME => call::<Fork>(inbox, request),
        AwaitResult::NAME => call::<AwaitResult>(inbox, request),
        Watch::NAME => call::<Watch>(inbox, request),
        WatchPages::NAME => call::<WatchPages>(inbox, request),
        Ask::NAME => call::<Ask>(inbox, request),
        Settle::NAME => call::<Settle>(inbox, request),
        Steer::NAME => call::<Steer>(inbox, request),
        SteerListed::NAME => call::<SteerListed>(inbox, request),
        NOTICE => decode(request).map(|notice| notify(inbox, notice)),
        SUBSCRIBE => Ok(subscribe(inbox)),
        _ => Err(not_understood(request)),
    };
    answers.unwrap_or_else(|error| stream::iter([encode_answer::<()>(Err(error))]).boxed())
}

fn call<C: Call>(inbox: &dyn Mailbox, request: &EncodedCall) -> Result<Answers, Error> {
    let (call, &EncodedCall { needs_vetting, is_repeat, .. }) = (decode::<C>(request)?, request);
    call.new_id().into_iter().for_each(|id| inbox.expect_start(id));
    Ok(submit(inbox, move |shard, responder| {
        match needs_vetting.then(|| call.vet(shard.registry())) {
            Some(Err(error)) => shard.reply(responder, Err(error)),
            _ if is_repeat => call.perform_again(shard, responder),
            _ => call.perform(shard, responder),
        }
    }))
}

fn notify(inbox: &dyn Mailbox, notice: Notice) -> Answers {
    submit(inbox, |shard, responder| shard.handle_notice(notice, responder))
}

/// The first answer is empty, and says that the subscription has begun.
fn subscribe(inbox: &dyn Mailbox) -> Answers {
    let (subscriber, changes) = Subscriber::new();
    let begun = submit(inbox, |shard, responder| {
        shard.subscribe(Arc::new(subscriber));
        shard.reply(responder, Ok(Vec::<Summary>::new()));
    });
    let changes = changes.ready_chunks(CHANGES_PER_ANSWER).map(Ok);
    begun.chain(changes.chain(stream::iter([Err(Error::Lagged)])).map(encode_answer)).boxed()
}

fn submit<T: Serialize + Send + 'static>(
    inbox: &dyn Mailbox,
    request: impl FnOnce(&mut Shard, Responder<T>) + Send + 'static,
) -> Answers {
    let (responder, answer) = oneshot::channel();
    inbox.admit(Box::new(move |shard| request(shard, responder)));
    answer.into_stream().filter_map(|answer| ready(answer.ok().map(encode_answer))).boxed()
}

fn decode<T: DeserializeOwned>(request: &EncodedCall) -> Result<T, Error> {
    envelope::decode(&request.body).map_err(|_| not_understood(request))
}

fn not_understood(request: &EncodedCall) -> Error {
    Error::Unknown(format!(
        "the engine that holds the run does not understand the call `{}`; upgrade it",
        request.name
    ))
}
