//! What the partitions of a group tell each other.

use std::collections::BTreeMap;

use musher_storage::{Partition, RunKey, Timestamp};
use serde::{Deserialize, Serialize};

use super::outbox::{Delivery, Envelope};
use crate::commit::{AfterCommit, Log, Responder};
use crate::dispatch::{Claims, Limiter, Openings, ShardDispatch, Standings};
use crate::model::Queue;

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
    Standings(Standings),
    Admit {
        limiter: u64,
        epoch: u64,
        runs: Vec<RunKey>,
    },
}

/// A message is answered with its delivery, once that is durable, and any other notice at once.
pub(crate) type NoticeResponder = Responder<Option<Delivery>>;

/// One partition's end of that.
pub(super) struct PartitionLink {
    pub(super) partition: Partition,
    pub(super) epoch: u64,
    unsent: AfterCommit<(Partition, Notice)>,
    limiter: Option<Limiter>,
    grants: Vec<(Partition, Notice)>,
    /// Children's results, by the parent and number of the start that each has overtaken.
    pub(super) early_results: BTreeMap<(RunKey, u32), Vec<(Envelope, NoticeResponder)>>,
}

impl PartitionLink {
    pub(super) fn new(
        partition: Partition,
        epoch: u64,
        openings: &Openings,
        queues: &[Queue],
    ) -> Self {
        let (unsent, limiter, grants, early_results) = Default::default();
        let mut link = Self { partition, epoch, unsent, limiter, grants, early_results };
        if partition == Partition::FIRST {
            link.limiter = Some(Limiter::new(epoch, openings.clone(), queues));
            Partition::all().for_each(|to| link.announce_limiter(to));
        }
        link
    }

    pub(super) fn announce_limiter(&mut self, to: Partition) {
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

    /// Gives where the rates then stand, if it has the limiter.
    pub(super) fn grant_permits(&mut self, now: Timestamp) -> Option<Openings> {
        let limiter = self.limiter.as_mut()?;
        for (to, epoch, claim) in limiter.grant(now) {
            self.grants.push((to, Notice::Grant { limiter: self.epoch, epoch, claim }));
        }
        Some(limiter.openings())
    }

    pub(super) fn admit(&mut self, to: Partition, epoch: u64, runs: Vec<RunKey>) {
        self.grants.push((to, Notice::Admit { limiter: self.epoch, epoch, runs }));
    }

    /// A grant waits until the rate that it has used up is stored, for the next limiter's sake.
    pub(super) fn send_grants(&mut self, log: &Log) {
        self.grants.drain(..).for_each(|grant| self.unsent.push(log, grant));
    }

    pub(super) fn take_durable(&mut self, log: &Log) -> Vec<(Partition, Notice)> {
        std::iter::from_fn(|| self.unsent.pop(log)).collect()
    }

    pub(super) fn awaited_opening(&self, now: Timestamp) -> Option<Timestamp> {
        self.limiter.as_ref()?.awaited_opening(now)
    }

    pub(super) fn hear_claims(&mut self, claims: Claims, now: Timestamp) {
        if let Some(Err(uninformed)) = self.limiter.as_mut().map(|it| it.hear(claims, now)) {
            self.announce_limiter(uninformed);
        }
    }
}
