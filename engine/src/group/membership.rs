//! The thread that keeps this engine's place in its group: it renews the lease, carries letters,
//! and holds a fair share of the partitions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use musher_storage::postgres::{Member, MemberId, News, Roster};
use musher_storage::{Error as StoreError, Partition};

use super::host::Host;
use super::wakeup::{Reasons, Wakeup};
use crate::model::{BROKEN, Error, envelope};
use crate::route::{Message, Router};
use crate::runtime::Resources;

/// After an outage, every lease has lapsed. Others get this many beats to renew theirs.
const GRACE_BEATS: u32 = 4;
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How often to look whether a partition that is ending has ended.
const ENDING_PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Membership {
    member: Member,
    router: Arc<Router>,
    resources: Resources,
    wakeup: Arc<Wakeup>,
    hosts: BTreeMap<Partition, Host>,
    next_beat: Instant,
    is_expelled: bool,
    is_in_outage: bool,
    /// No other member is expelled before this time.
    grace_ends: Instant,
    /// No partition is claimed before this time, so that one which keeps failing cannot spin.
    next_claim: Instant,
    leave: Option<Option<Instant>>,
}

impl Membership {
    pub(super) fn new(
        member: Member,
        router: Arc<Router>,
        resources: Resources,
        wakeup: Arc<Wakeup>,
    ) -> Self {
        let now = Instant::now();
        Self {
            member,
            router,
            resources,
            wakeup,
            hosts: BTreeMap::new(),
            next_beat: now,
            is_expelled: false,
            is_in_outage: false,
            grace_ends: now,
            next_claim: now,
            leave: None,
        }
    }

    pub(super) fn run(mut self) {
        // A shard that breaks an invariant may have spoilt what it shares with the others.
        while !self.hosts.values().any(|host| host.inbox.is_broken()) {
            let is_ending = self.hosts.values().any(Host::is_ending);
            let soon = Instant::now() + ENDING_PAUSE;
            let reasons =
                self.wakeup.wait(if is_ending { soon.min(self.next_beat) } else { self.next_beat });
            if let Some(until) = reasons.leave {
                self.leave = reasons.leave;
                self.next_beat = Instant::now();
                self.hosts.values().for_each(|host| host.shut_down(until));
            }
            let is_late = self.leave.flatten().is_some_and(|until| until <= Instant::now());
            self.hosts.values().filter(|_| is_late).for_each(Host::abandon_store);
            match self.round(reasons) {
                Ok(true) => return,
                Ok(false) => {}
                Err(_) if is_late => return,
                Err(error) => self.note_failure(error),
            }
        }
    }

    /// Returns true once this engine has left the group.
    fn round(&mut self, reasons: Reasons) -> Result<bool, StoreError> {
        let is_beat = self.next_beat <= Instant::now();
        if is_beat {
            self.beat()?;
        }
        let has_news = self.remove_ended_hosts() || reasons.roster || is_beat;
        if !has_news && !reasons.letters {
            return Ok(false);
        }
        let roster = has_news.then(|| self.member.roster()).transpose()?;
        // Before the letters, which may be from a member who is newer than this roster.
        if let Some(roster) = &roster {
            self.router.with_calls(|calls| calls.drop_departed(roster));
        }
        // Letters come second, so that all which were sent before a handover are seen before it is.
        let is_all_sent = self.carry_letters()?;
        let Some(mut roster) = roster else { return Ok(false) };
        if !is_all_sent {
            // An ended partition's last letters must go before its next owner's first.
            self.wakeup.announce(News::Roster);
        } else if self.leave.is_some() && self.hosts.is_empty() {
            return self.member.leave().map(|()| true);
        } else {
            self.balance(&mut roster)?;
        }
        if is_beat {
            self.note_success();
        }
        self.router.with_calls(|calls| calls.follow(&roster));
        Ok(false)
    }

    fn works(&self) -> bool {
        self.leave.is_none() && !self.resources.service.registry.is_client
    }

    fn beat(&mut self) -> Result<(), StoreError> {
        let began = Instant::now();
        if self.is_expelled || !self.member.renew(self.works())? {
            if !std::mem::replace(&mut self.is_expelled, true) {
                tracing::warn!("this engine's lease had lapsed, so it is joining its group again");
            }
            Partition::all().for_each(|partition| self.lose(partition));
            self.member.join(self.works())?;
            self.is_expelled = false;
            self.router.with_calls(|calls| calls.rejoin(self.member.id()));
        }
        let beat = self.member.beat();
        // A stall that held up this renewal may have held up everyone's.
        if self.is_in_outage || began.elapsed() > beat * 2 {
            self.grace_ends = Instant::now() + beat * GRACE_BEATS;
        }
        if self.grace_ends <= Instant::now() {
            self.member.remove_expired()?;
        }
        self.router.with_calls(|calls| calls.sweep());
        self.next_beat = began + beat;
        Ok(())
    }

    fn lose(&mut self, partition: Partition) {
        if self.hosts.remove(&partition).map(drop).is_some() {
            self.router.with_calls(|calls| calls.host(partition, None));
        }
    }

    fn remove_ended_hosts(&mut self) -> bool {
        let is_over = |partition: &Partition, host: &mut Host| {
            host.has_ended()
                && !host.inbox.is_broken()
                && !self.router.with_calls(|calls| calls.is_serving(*partition))
        };
        let ended: Vec<_> = self.hosts.extract_if(.., is_over).collect();
        for (partition, host) in &ended {
            self.router.with_calls(|calls| calls.host(*partition, None));
            if host.inbox.has_failed() {
                self.next_claim = Instant::now() + self.member.beat();
            }
        }
        !ended.is_empty()
    }

    /// Returns whether everything that was waiting to be sent has gone.
    fn carry_letters(&mut self) -> Result<bool, StoreError> {
        let mut is_all_sent = false;
        let arrived = self.member.exchange(|| {
            self.router.with_calls(|calls| {
                let letters = calls.take_letters();
                is_all_sent = !calls.has_unsent();
                letters
            })
        })?;
        if !is_all_sent || !arrived.is_empty() {
            self.wakeup.wake();
        }
        for (from, letter) in arrived {
            match envelope::decode::<Vec<Message>>(&letter) {
                Ok(messages) => self.router.with_calls(|calls| {
                    messages.into_iter().for_each(|message| calls.receive(from, message));
                }),
                Err(problem) => tracing::error!(problem, "another engine's letter cannot be read"),
            }
        }
        Ok(is_all_sent)
    }

    fn balance(&mut self, roster: &mut Roster) -> Result<(), StoreError> {
        let me = self.member.id();
        let share = if self.works() { share(roster, me) } else { 0 };
        for partition in Partition::all() {
            let holder = &mut roster.holders[partition.index()];
            match self.hosts.get(&partition) {
                Some(host) if *holder == Some((me, host.epoch)) => continue,
                // Delivery from a member who was not expelled. If it is idle, no commit will show it.
                Some(_) => self.lose(partition),
                None => {}
            }
            if holder.take_if(|(owner, _)| *owner == me).is_some() {
                self.member.release(partition)?;
            }
            let is_wanted = self.hosts.len() < share && self.next_claim <= Instant::now();
            if holder.is_none() && is_wanted {
                *holder = self.claim(partition)?.map(|epoch| (me, epoch));
            }
        }
        self.offer_excess(share);
        Ok(())
    }

    /// Asks the partitions beyond this engine's share to end, the last ones first.
    fn offer_excess(&mut self, share: usize) {
        let staying: Vec<_> = self.hosts.values_mut().filter(|host| !host.is_ending()).collect();
        let mut excess = staying.len().saturating_sub(share);
        for host in staying.into_iter().rev() {
            if excess > 0 && host.offer() {
                excess -= 1;
            }
        }
    }

    fn claim(&mut self, partition: Partition) -> Result<Option<u64>, StoreError> {
        let Some(store) = self.member.claim(partition)? else { return Ok(None) };
        match Host::start(store, &self.resources, self.router.clone()) {
            Ok(host) => {
                let (epoch, inbox) = (host.epoch, host.inbox.clone());
                self.router.with_calls(|calls| calls.host(partition, Some((epoch, inbox))));
                self.hosts.insert(partition, host);
                Ok(Some(epoch))
            }
            Err(error) => {
                tracing::error!(%error, %partition, "a partition could not be opened");
                self.next_claim = Instant::now() + self.member.beat();
                Ok(None)
            }
        }
    }

    fn note_success(&mut self) {
        if std::mem::take(&mut self.is_in_outage) {
            tracing::info!("the database is back");
        }
        // Commits use other connections, and can be stuck while this one is served.
        let oldest_commit = self.hosts.values().filter_map(Host::commit_began).min();
        self.router.health.lock().note_success(oldest_commit.unwrap_or_else(Instant::now));
    }

    /// The next round is a beat, which does all that this one left undone.
    fn note_failure(&mut self, error: StoreError) {
        if !std::mem::replace(&mut self.is_in_outage, true) {
            tracing::warn!(%error, "the engine is waiting for its database");
        }
        self.router.health.lock().note_failure(error.into());
        std::thread::sleep(RETRY_PAUSE.min(self.member.beat()));
        self.next_beat = Instant::now();
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.router.close(Error::Stopped(BROKEN.into()));
        self.hosts.clear();
        self.router.with_calls(|calls| calls.give_up());
    }
}

/// Older members take the partitions that do not divide evenly.
fn share(roster: &Roster, me: MemberId) -> usize {
    let workers = roster.members.iter().filter(|(_, works)| *works);
    let (count, mut workers) = (workers.clone().count(), workers);
    let Some(rank) = workers.position(|(member, _)| *member == me) else { return 0 };
    Partition::COUNT / count + usize::from(rank < Partition::COUNT % count)
}
