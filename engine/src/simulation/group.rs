//! Engines that share the store: their leases, and the letters between them. The real
//! [`CallTable`](crate::route::CallTable) routes their calls.

use std::collections::BTreeMap;
use std::task::{Context, Poll, Waker};

use futures::StreamExt;
use futures_channel::mpsc::UnboundedReceiver;
use musher_storage::postgres::{MemberId, Roster};
use musher_storage::{Partition, Timestamp};

use super::coverage::Situation;
use super::ledger::Exit;
use super::shards::Phase;
use super::world::World;
use crate::model::envelope;
use crate::route::{Message, Serving};

/// What the database holds for the group.
#[derive(Default)]
pub(super) struct Group {
    roster: Roster,
    members_so_far: i64,
    /// By recipient, each with its sender and when it was sent.
    letters: BTreeMap<MemberId, Vec<(MemberId, Timestamp, Vec<u8>)>>,
}

/// An engine's part in the group.
pub(super) struct Member {
    id: MemberId,
    /// It cannot renew its lease or carry letters, though its commits may still get through.
    pub(super) is_cut_off: bool,
    hosted: Vec<Partition>,
    arriving: UnboundedReceiver<Serving>,
    serving: Vec<Serving>,
}

impl Member {
    pub(super) fn new(arriving: UnboundedReceiver<Serving>) -> Self {
        Self {
            id: MemberId::default(),
            is_cut_off: false,
            hosted: Vec::new(),
            arriving,
            serving: Vec::new(),
        }
    }
}

impl Group {
    fn has(&self, id: MemberId) -> bool {
        self.roster.members.iter().any(|(member, _)| *member == id)
    }

    /// Returns whether any letters were lost with it.
    fn remove(&mut self, id: MemberId) -> bool {
        self.roster.members.retain(|(member, _)| *member != id);
        self.roster.holders.iter_mut().for_each(|it| _ = it.take_if(|(holder, _)| *holder == id));
        self.letters.remove(&id).is_some()
    }
}

impl World {
    fn member(&mut self, engine: usize) -> &mut Member {
        self.engines[engine].member.as_mut().unwrap()
    }

    /// Expels a member that has died or is cut off, and says whether there was one.
    pub(super) fn expel(&mut self) -> bool {
        let Some(group) = &mut self.group else { return false };
        let renews = |id| {
            self.engines.iter().flat_map(|it| &it.member).any(|it| it.id == id && !it.is_cut_off)
        };
        let Some(&(lapsed, _)) = group.roster.members.iter().find(|(id, _)| !renews(*id)) else {
            return false;
        };
        self.coverage.note(&Situation::LeaseLapsed);
        if group.remove(lapsed) {
            self.coverage.note(&Situation::LetterLost);
        }
        true
    }

    /// Passes on the answers that an engine's shards have given, and says whether there were any.
    pub(super) fn pass_on_answers(&mut self, engine: usize) -> bool {
        let port = self.engines[engine].port.clone();
        let Some(member) = &mut self.engines[engine].member else { return false };
        let (cx, mut has_moved) = (&mut Context::from_waker(Waker::noop()), false);
        while let Poll::Ready(Some(serving)) = member.arriving.poll_next_unpin(cx) {
            member.serving.push(serving);
        }
        member.serving.retain_mut(|(caller, tag, answers)| {
            while let Poll::Ready(answer) = answers.poll_next_unpin(cx) {
                has_moved = true;
                let Some(answer) = answer else {
                    port.with_calls(|calls| calls.end_service(*caller, *tag));
                    return false;
                };
                port.with_calls(|calls| calls.send(*caller, Message::Answer(*tag, answer)));
            }
            true
        });
        if has_moved {
            self.hear_answers();
        }
        has_moved
    }

    /// One round of the membership thread. Says whether it came to anything.
    pub(super) fn keep_membership(&mut self, engine: usize) -> bool {
        if self.engines[engine].member.as_ref().is_none_or(|member| member.is_cut_off) {
            return false;
        }
        let port = self.engines[engine].port.clone();
        let mut has_moved = self.renew(engine) | self.pass_on_answers(engine);
        port.with_calls(|calls| calls.drop_departed(&self.group.as_ref().unwrap().roster));
        has_moved |= self.carry_letters(engine) | self.balance(engine);
        if self.engines[engine].is_shutting_down && self.member(engine).hosted.is_empty() {
            let id = self.member(engine).id;
            self.group.as_mut().unwrap().remove(id);
            self.restart(engine, Exit::Shutdown);
            return true;
        }
        port.with_calls(|calls| calls.follow(&self.group.as_ref().unwrap().roster));
        self.hear_answers();
        has_moved || port.with_calls(|calls| calls.has_unsent())
    }

    /// Joins under a new number, if the engine is new or has been expelled.
    fn renew(&mut self, engine: usize) -> bool {
        let id = self.member(engine).id;
        if self.group.as_ref().unwrap().has(id) {
            return false;
        }
        while let Some(shard) = self.shards.iter().position(|shard| shard.engine == engine) {
            self.remove_shard(shard, Exit::StorageFailure);
        }
        let (group, port) = (self.group.as_mut().unwrap(), self.engines[engine].port.clone());
        group.members_so_far += 1;
        let id = group.members_so_far.into();
        group.roster.members.push((id, true));
        let member = self.member(engine);
        member.id = id;
        member.hosted.drain(..).for_each(|lost| port.with_calls(|calls| calls.host(lost, None)));
        port.with_calls(|calls| calls.rejoin(id));
        true
    }

    fn carry_letters(&mut self, engine: usize) -> bool {
        let (me, now, port) =
            (self.member(engine).id, self.now(), self.engines[engine].port.clone());
        let (group, sent) =
            (self.group.as_mut().unwrap(), port.with_calls(|calls| calls.take_letters()));
        let arrived = group.letters.remove(&me).unwrap_or_default();
        let has_moved = !sent.is_empty() || !arrived.is_empty();
        for (to, letter) in sent {
            if group.has(to) {
                group.letters.entry(to).or_default().push((me, now, letter));
            } else {
                self.coverage.note(&Situation::LetterLost);
            }
        }
        for (from, sent_at, letter) in arrived {
            if now.since(sent_at).as_secs() > 0 {
                self.coverage.note(&Situation::LetterLate);
            }
            let messages: Vec<Message> = envelope::decode(&letter).unwrap();
            messages.into_iter().for_each(|it| port.with_calls(|calls| calls.receive(from, it)));
        }
        has_moved
    }

    /// Frees the partitions whose shards have ended, and then takes or offers some for a fair share.
    fn balance(&mut self, engine: usize) -> bool {
        let (me, port) = (self.member(engine).id, self.engines[engine].port.clone());
        let before = self.member(engine).hosted.clone();
        for partition in before.iter().copied() {
            let is_open = self
                .shards
                .iter()
                .any(|it| (it.engine, it.store.partition) == (engine, Some(partition)));
            // An ended partition's last letters must go before its next owner's first.
            if !is_open
                && !port.with_calls(|calls| calls.is_serving(partition) || calls.has_unsent())
            {
                port.with_calls(|calls| calls.host(partition, None));
                self.member(engine).hosted.retain(|other| *other != partition);
                self.group.as_mut().unwrap().roster.holders[partition.index()] = None;
            }
        }
        let mut has_moved = self.member(engine).hosted != before;
        let members = self.group.as_ref().unwrap().roster.members.len();
        let share = if self.engines[engine].is_shutting_down {
            0
        } else {
            Partition::COUNT.div_ceil(members)
        };
        for partition in Partition::all() {
            let has_room = self.member(engine).hosted.len() < share;
            let holder = &mut self.group.as_mut().unwrap().roster.holders[partition.index()];
            if holder.is_none() && has_room {
                let store = self.database.claim(Some(partition));
                let epoch = store.lease.epoch;
                *holder = Some((me, epoch));
                let inbox = self.open_shard(engine, store);
                port.with_calls(|calls| calls.host(partition, Some((epoch, inbox))));
                self.member(engine).hosted.push(partition);
                has_moved = true;
            }
        }
        let staying =
            self.shards.iter_mut().filter(|it| it.engine == engine && it.phase == Phase::Running);
        // A result that was lost would have it try for ever.
        let is_stormy = self.is_stormy;
        for excess in staying.skip(share).filter(|it| is_stormy || !it.shard.expects_late_results())
        {
            excess.hand_over(true);
            has_moved = true;
        }
        has_moved
    }
}
