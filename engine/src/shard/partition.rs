//! What the partitions of a group tell each other.

use musher_storage::{Partition, Timestamp};
use serde::{Deserialize, Serialize};

use super::outbox::Envelope;
use super::recovery::Recovery;
use crate::commit::{AfterCommit, Log};
use crate::dispatch::{Claims, Limiter, Openings, ShardDispatch};

/// Each may come more than once, but in order. Two releases may run side by side, so its encoding
/// may gain variants at its end, and nothing else.
#[derive(Serialize, Deserialize)]
pub(crate) enum Notice {
    Message(Envelope),
    Claims(Claims),
    /// The limiter with this epoch wants every claim.
    NewLimiter {
        limiter: u64,
    },
    Grant {
        limiter: u64,
        epoch: u64,
        claim: u64,
    },
}

/// One partition's end of that.
pub(super) struct PartitionLink {
    pub(super) partition: Partition,
    epoch: u64,
    unsent: AfterCommit<(Partition, Notice)>,
    limiter: Option<Limiter>,
}

impl PartitionLink {
    pub(super) fn new(partition: Partition, epoch: u64, openings: &Openings) -> Self {
        let mut link = Self { partition, epoch, unsent: AfterCommit::default(), limiter: None };
        if partition == Partition::FIRST {
            link.limiter = Some(Limiter::new(epoch, openings.clone()));
            Partition::all().for_each(|to| link.announce_limiter(to));
        }
        link
    }

    fn announce_limiter(&mut self, to: Partition) {
        self.unsent.push_ready((to, Notice::NewLimiter { limiter: self.epoch }));
    }

    pub(super) fn forward(&mut self, envelope: Envelope) {
        let to = Partition::of(envelope.message.receiver());
        self.unsent.push_ready((to, Notice::Message(envelope)));
    }

    /// They wait for the commit, since a permit is not free, nor its attempt begun, before that.
    pub(super) fn send_claims(&mut self, dispatch: &mut ShardDispatch, log: &Log) {
        if let Some(claims) = dispatch.take_claims(self.partition, self.epoch) {
            self.unsent.push(log, (Partition::FIRST, Notice::Claims(claims)));
        }
    }

    /// A grant waits until the rate that it has used up is stored, for the next limiter's sake.
    pub(super) fn grant_permits(&mut self, now: Timestamp, recovery: &mut Recovery, log: &mut Log) {
        let Some(limiter) = &mut self.limiter else { return };
        let grants = limiter.grant(now);
        recovery.note_openings(limiter.openings(), log);
        for (to, epoch, claim) in grants {
            self.unsent.push(log, (to, Notice::Grant { limiter: self.epoch, epoch, claim }));
        }
    }

    pub(super) fn take_durable(&mut self, log: &Log) -> Vec<(Partition, Notice)> {
        std::iter::from_fn(|| self.unsent.pop(log)).collect()
    }

    pub(super) fn awaited_opening(&self, now: Timestamp) -> Option<Timestamp> {
        self.limiter.as_ref()?.awaited_opening(now)
    }

    /// Gives back a message, which is for a run.
    pub(super) fn hear(
        &mut self,
        notice: Notice,
        dispatch: &mut ShardDispatch,
        now: Timestamp,
    ) -> Option<Envelope> {
        match notice {
            Notice::Message(envelope) => return Some(envelope),
            Notice::Claims(claims) => {
                if let Err(uninformed) = self.limiter.as_mut()?.hear(claims, now) {
                    self.announce_limiter(uninformed);
                }
            }
            Notice::NewLimiter { limiter } => dispatch.follow_limiter(limiter),
            Notice::Grant { limiter, epoch, claim } if epoch == self.epoch => {
                dispatch.take_grant(limiter, claim)
            }
            Notice::Grant { .. } => {}
        }
        None
    }
}
