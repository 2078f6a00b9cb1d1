//! What a shard does differently when it holds one partition of a shared store.

use musher_storage::{Partition, RunKey};

use super::outbox::Envelope;
use super::partition::{Notice, NoticeResponder};
use super::{Shard, Started};
use crate::commit::Responder;
use crate::dispatch::RunLimiter;
use crate::model::{Parent, invariant};
use crate::projection::Message;

impl Shard {
    /// Whether this shard, and not another partition's, decides for the runs with this id.
    pub(super) fn holds(&self, id: &str) -> bool {
        self.partition.as_ref().is_none_or(|link| link.partition == Partition::of(id))
    }

    /// The key that the next run will get.
    pub(super) fn coming_key(&self) -> RunKey {
        let partition = self.partition.as_ref().map(|link| link.partition);
        partition.map_or(self.next_key, |it| it.key_from(self.next_key, self.clock.now))
    }

    /// Has this commit hold where the rates stand, and a group's limiter hear what it changes.
    pub(super) fn settle_limits(&mut self) {
        self.give_places();
        // Jobs that hold permits must have been found before the limiter is told what is held.
        let is_loaded = !self.is_loading_busy_runs() && self.fault().is_none();
        let openings = match &mut self.partition {
            Some(link) => {
                if is_loaded {
                    link.send_claims(&mut self.dispatch, &self.log);
                }
                link.grant_permits(self.clock.now)
            }
            None if self.registry.is_offline() || self.log.is_writing() => None,
            None => Some(self.dispatch.openings()),
        };
        if let Some(mut openings) = openings {
            openings.extend(self.run_limiter.iter().flat_map(RunLimiter::openings));
            self.recovery.note_openings(openings, &mut self.log);
        }
        self.partition.iter_mut().for_each(|link| link.send_grants(&self.log));
    }

    fn give_places(&mut self) {
        let Some(limiter) = &mut self.run_limiter else { return };
        if self.partition.is_none()
            && let Some(standings) = self.places.take_standings(&self.log)
        {
            invariant(limiter.hear(standings).ok(), "a shard follows its own limiter");
        }
        for ((to, epoch), runs) in limiter.admit(self.clock.now) {
            match &mut self.partition {
                Some(link) => link.admit(to, epoch, runs),
                None => self.places.take_grants(epoch, epoch, runs),
            }
        }
    }

    /// Acknowledges the start of a queued run, once its queue knows of it.
    pub(crate) fn reply_once_in_line(&mut self, responder: Responder<Started>, started: Started) {
        match self.partition {
            Some(_) => self.places.hold_start((responder, started)),
            None => self.reply(responder, Ok(started)),
        }
    }

    /// Hears that the limiter has had a [`Notice::Standings`].
    pub(crate) fn handle_standings_heard(&mut self) {
        for (responder, started) in self.places.take_heard_starts() {
            self.reply(responder, Ok(started));
        }
    }

    /// What there is to tell other partitions.
    pub(crate) fn poll_notices(&mut self) -> Vec<(Partition, Notice)> {
        let Some(link) = &mut self.partition else { return Vec::new() };
        let mut notices = link.take_durable(&self.log);
        let standings = self.places.take_standings(&self.log);
        notices.extend(standings.map(|it| (Partition::FIRST, Notice::Standings(it))));
        notices
    }

    /// A delivery goes to the sender's [`handle_delivery`](Self::handle_delivery).
    pub(crate) fn handle_notice(&mut self, notice: Notice, responder: NoticeResponder) {
        let link = invariant(self.partition.as_mut(), "only a partition gets notices");
        match notice {
            Notice::Message(envelope) => return self.handle_forwarded(envelope, responder),
            Notice::Claims(claims) => link.hear_claims(claims, self.clock.now),
            Notice::Standings(standings) => {
                if let Some(Err(uninformed)) =
                    self.run_limiter.as_mut().map(|it| it.hear(standings))
                {
                    link.announce_limiter(uninformed);
                }
            }
            Notice::NewLimiter { limiter } => {
                self.dispatch.follow_limiter(limiter);
                self.places.follow(limiter, &self.registry, &self.log);
            }
            Notice::Grant { limiter, epoch, claim } if epoch == link.epoch => {
                self.dispatch.take_grant(limiter, claim);
            }
            Notice::Grant { .. } => {}
            Notice::Admit { limiter, epoch, runs } => self.places.take_grants(limiter, epoch, runs),
        }
        _ = responder.send(Ok(None));
    }

    /// A child's result waits for the answer to its start, which is sent again until that comes.
    /// Once its result is taken, the child may be purged, and a repeat would then start it anew.
    fn handle_forwarded(&mut self, envelope: Envelope, responder: NoticeResponder) {
        if let Message::ChildResult { parent: Parent { run, op, .. }, .. } = envelope.message
            && let Ok(Some(start)) = self.with_run(run, |txn| Ok(txn.unconfirmed_start(op)))
            && let Some(link) = &mut self.partition
        {
            link.early_results.entry((run, start)).or_default().push((envelope, responder));
        } else {
            self.take_forwarded(envelope, responder);
        }
    }

    pub(super) fn take_forwarded(&mut self, envelope: Envelope, responder: NoticeResponder) {
        // A child's key must be above its parent's, whatever the two engines' clocks say.
        self.next_key = self.next_key.max(RunKey(envelope.from.0 + 1));
        let (delivery, _) = self.take_message(envelope, true);
        self.reply(responder, Ok(Some(delivery)));
    }
}
