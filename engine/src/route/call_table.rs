//! Which calls are out and which are being served, and where each message goes.
//!
//! A call is sent to one epoch of one partition, and only that epoch's shard may perform it. When
//! a partition changes hands, its unanswered calls are sent again, in their first order.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use futures_channel::mpsc::UnboundedSender;
use futures_channel::oneshot;
use futures_util::StreamExt;
use futures_util::stream::AbortHandle;
use musher_storage::Partition;
use musher_storage::postgres::{Letter, MemberId, Roster};
use parking_lot::Mutex;

use super::callers::{ShardCaller, SubscriptionPart};
use super::serve::{self, Answers, Mailbox};
use super::wire::{EncodedCall, Message, Tag};
use crate::model::envelope;
use crate::request::calls::Answer;
use crate::request::relay::Caller;
use crate::shard::{Notice, Subscriber};

/// What a call costs beyond its body.
const CALL_BYTES: usize = 256;
/// One large call must not shut out all others.
const COUNTED_BYTES_MAX: usize = 16 << 20;
const LETTER_BYTES: usize = 16 << 20;

/// Answers to pass on to a member.
pub(crate) type Serving = (MemberId, Tag, Answers);

pub(crate) struct CallTable {
    me: MemberId,
    holders: [Option<(MemberId, u64)>; Partition::COUNT],
    /// The epoch and inbox of each partition that this engine holds.
    hosted: [Option<(u64, Arc<dyn Mailbox>)>; Partition::COUNT],
    out: BTreeMap<u64, Out>,
    next_number: u64,
    /// The size of clients' calls that are out.
    pub(crate) bytes: usize,
    serving: HashMap<(MemberId, Tag), AbortHandle>,
    services: UnboundedSender<Serving>,
    unsent: BTreeMap<MemberId, VecDeque<Message>>,
}

struct Out {
    partition: Partition,
    request: EncodedCall,
    caller: Box<dyn Caller>,
    sent: Option<(MemberId, Tag)>,
}

/// Making calls.
impl CallTable {
    pub(crate) fn new(me: MemberId, services: UnboundedSender<Serving>) -> Self {
        let (holders, hosted, out, serving, unsent) = Default::default();
        Self { me, holders, hosted, out, next_number: 0, bytes: 0, serving, services, unsent }
    }

    pub(crate) fn call(
        &mut self,
        partition: Partition,
        request: EncodedCall,
        mut caller: Box<dyn Caller>,
    ) {
        // A call that had to look up its partition can come after the end.
        if self.services.is_closed() {
            return caller.give_up();
        }
        self.next_number += 1;
        self.bytes += cost(&request);
        self.out.insert(self.next_number, Out { partition, request, caller, sent: None });
        self.send_call(self.next_number);
    }

    /// Sends what the shard behind this mailbox has to tell other partitions. Once it is closing
    /// they are left to its next owner, whom they must not overtake.
    pub(crate) fn notify(&mut self, from: &Arc<dyn Mailbox>, notices: Vec<(Partition, Notice)>) {
        for (to, notice) in notices.into_iter().filter(|_| !from.is_closed()) {
            let call = EncodedCall::new(serve::NOTICE, envelope::encode(&notice), false);
            let sent_standings = matches!(notice, Notice::Standings(_));
            self.call(to, call, Box::new(ShardCaller { mailbox: from.clone(), sent_standings }));
        }
    }

    pub(crate) fn subscribe(&mut self, subscriber: Subscriber) -> Answer<()> {
        let (subscriber, (responder, answer)) = (Arc::new(subscriber), oneshot::channel());
        let opening = Arc::new(Mutex::new(responder));
        for to in Partition::all() {
            let part =
                SubscriptionPart { subscriber: subscriber.clone(), opening: Some(opening.clone()) };
            self.call(to, EncodedCall::new(serve::SUBSCRIBE, Vec::new(), false), Box::new(part));
        }
        answer
    }

    fn send_call(&mut self, number: u64) {
        let Some(Out { partition, request, sent, .. }) = self.out.get_mut(&number) else { return };
        let Some((holder, epoch)) = self.holders[partition.index()] else { return };
        let (tag, copy) = (Tag { number, partition: *partition, epoch }, request.clone());
        (*sent, request.is_repeat) = (Some((holder, tag)), true);
        self.send(holder, Message::Call(tag, copy));
    }

    fn forget(&mut self, number: u64) -> Option<(MemberId, Tag)> {
        let out = self.out.remove(&number)?;
        self.bytes -= cost(&out.request);
        out.sent
    }

    fn withdraw(&mut self, number: u64) {
        if let Some((holder, tag)) = self.forget(number) {
            self.send(holder, Message::Withdraw(tag));
        }
    }

    /// Drops the calls of callers who have gone.
    pub(crate) fn sweep(&mut self) {
        let gone = self.out.iter().filter(|(_, out)| out.caller.has_gone());
        let gone: Vec<_> = gone.map(|(number, _)| *number).collect();
        gone.into_iter().for_each(|number| self.withdraw(number));
    }

    /// Ends every call, once the engine has left its group.
    pub(crate) fn give_up(&mut self) {
        std::mem::take(&mut self.out).into_values().for_each(|mut out| out.caller.give_up());
        self.bytes = 0;
        self.serving.drain().for_each(|(_, service)| service.abort());
        self.services.close_channel();
    }
}

/// Passing messages.
impl CallTable {
    pub(crate) fn send(&mut self, to: MemberId, message: Message) {
        if to == self.me {
            self.receive(to, message);
        } else {
            self.unsent.entry(to).or_default().push_back(message);
        }
    }

    pub(crate) fn receive(&mut self, from: MemberId, message: Message) {
        match message {
            Message::Call(tag, request) => {
                let hosted = self.hosted[tag.partition.index()].as_ref();
                let Some((_, inbox)) = hosted.filter(|(epoch, _)| *epoch == tag.epoch) else {
                    return;
                };
                let (answers, handle) =
                    futures_util::stream::abortable(serve::serve(&**inbox, &request));
                self.serving.insert((from, tag), handle);
                _ = self.services.unbounded_send((from, tag, answers.boxed()));
            }
            Message::Answer(tag, answer) => {
                let out = self.out.get_mut(&tag.number).filter(|out| out.sent == Some((from, tag)));
                if out.is_some_and(|out| !out.caller.hear(&answer)) {
                    let is_stream = self.out[&tag.number].request.name == serve::SUBSCRIBE;
                    if is_stream { self.withdraw(tag.number) } else { _ = self.forget(tag.number) }
                }
            }
            Message::Withdraw(tag) => {
                self.serving.remove(&(from, tag)).iter().for_each(AbortHandle::abort)
            }
        }
    }

    pub(crate) fn end_service(&mut self, caller: MemberId, tag: Tag) {
        self.serving.remove(&(caller, tag));
    }

    pub(crate) fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    pub(crate) fn take_letters(&mut self) -> Vec<Letter> {
        let letters = self.unsent.iter_mut().map(|(to, messages)| {
            let mut bytes = 0;
            let fits = |message: &&Message| {
                let has_room = bytes < LETTER_BYTES;
                bytes += message.bytes() + CALL_BYTES;
                has_room
            };
            let count = messages.iter().take_while(fits).count();
            (*to, envelope::encode(&messages.drain(..count).collect::<Vec<_>>()))
        });
        let letters = letters.collect();
        self.unsent.retain(|_, messages| !messages.is_empty());
        letters
    }
}

/// Following the group's changes.
impl CallTable {
    pub(crate) fn host(&mut self, partition: Partition, hosted: Option<(u64, Arc<dyn Mailbox>)>) {
        self.hosted[partition.index()] = hosted;
        self.sweep();
    }

    pub(crate) fn mailboxes(&self) -> impl Iterator<Item = &(dyn Mailbox + 'static)> {
        self.hosted.iter().flatten().map(|(_, mailbox)| &**mailbox)
    }

    /// Whether answers from this partition may be yet to be passed on.
    pub(crate) fn is_serving(&self, partition: Partition) -> bool {
        self.serving.keys().any(|(_, tag)| tag.partition == partition)
    }

    /// Stops serving those who have left. The roster must be newer than every call received.
    pub(crate) fn drop_departed(&mut self, roster: &Roster) {
        let is_member = |id: MemberId| roster.members.iter().any(|(member, _)| *member == id);
        let orphans = self.serving.extract_if(|(caller, _), _| !is_member(*caller));
        orphans.for_each(|(_, service)| service.abort());
    }

    pub(crate) fn follow(&mut self, roster: &Roster) {
        if std::mem::replace(&mut self.holders, roster.holders) == roster.holders {
            return;
        }
        let has_moved = |out: &Out| {
            let sent_to = out.sent.map(|(holder, tag)| (holder, tag.epoch));
            roster.holders[out.partition.index()].is_some_and(|holder| Some(holder) != sent_to)
        };
        let moved = self.out.iter_mut().filter(|(_, out)| has_moved(out));
        let moved: Vec<_> =
            moved.map(|(number, out)| (*number, out.caller.will_repeat())).collect();
        for (number, is_wanted) in moved {
            if is_wanted { self.send_call(number) } else { _ = self.forget(number) }
        }
    }

    /// Letters to and from the old number are lost, so every call is to be sent again.
    pub(crate) fn rejoin(&mut self, me: MemberId) {
        (self.me, self.holders, self.unsent) = (me, Default::default(), BTreeMap::new());
        self.out.values_mut().for_each(|out| out.sent = None);
    }
}

/// Notices are bounded by the runs in memory, and must not crowd out clients.
fn cost(request: &EncodedCall) -> usize {
    if request.name == serve::NOTICE {
        0
    } else {
        request.body.len().min(COUNTED_BYTES_MAX) + CALL_BYTES
    }
}
