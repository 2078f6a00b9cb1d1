//! The engine's threads and async attempts, and who has them.
//!
//! An attempt is logged before it runs. Logging only for free threads would cap throughput at one
//! attempt for each thread and sync. So a *surplus* of attempts may wait in the pool, as long as
//! they are expected to begin within the [`HORIZON`].

use std::time::Duration;

use super::{Account, Demand};
use crate::registry::Registry;

const HORIZON: Duration = Duration::from_millis(10);
pub(super) const SURPLUS_MAX: usize = 2048;
/// An activity's expected time is about the mean of this many of its latest attempts.
const SAMPLES_WEIGHED: u32 = 256;
/// Once this many activities' worth of threads are hung, one hung thread holds an activity back.
const HUNG_ACTIVITIES_MAX: usize = 4;

pub(super) struct Slots {
    threads: usize,
    async_max: usize,
    hung_max: usize,
    /// Blocking work that is out, the surplus included.
    blocking: usize,
    /// The part of it that may take longer than the horizon.
    long: usize,
    /// The expected time of the rest, in all.
    short_load: Duration,
    running_async: usize,
    hung: usize,
    /// Two for each activity.
    accounts: Vec<Usage>,
}

#[derive(Clone, Default)]
struct Usage {
    out: u32,
    hung: usize,
    samples: u32,
    expected: Duration,
}

pub(super) struct Slot {
    pub(super) account: Account,
    pub(super) is_surplus: bool,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Async,
    Long,
    Short(Duration),
}

impl Slot {
    pub(super) fn is_thread(&self) -> bool {
        self.kind != Kind::Async
    }
}

impl Slots {
    pub(super) fn new(registry: &Registry) -> Self {
        Self {
            threads: registry.threads,
            async_max: registry.limits.async_attempts,
            hung_max: registry.limits.hung_threads,
            blocking: 0,
            long: 0,
            short_load: Duration::ZERO,
            running_async: 0,
            hung: 0,
            accounts: vec![Usage::default(); 2 * registry.activities.len()],
        }
    }

    pub(super) fn take(&mut self, demand: Demand) -> Option<Slot> {
        let usage = &self.accounts[index(demand.account)];
        let kind = match usage.expected {
            _ if demand.is_async => Kind::Async,
            expected if usage.samples > 0 && expected < HORIZON => Kind::Short(expected),
            _ => Kind::Long,
        };
        let is_free = match kind {
            Kind::Async => self.running_async < self.async_max,
            Kind::Long | Kind::Short(_) => self.blocking < self.threads,
        };
        if !is_free && !self.may_wait_in_pool(demand, kind) {
            return None;
        }
        let slot = Slot { account: demand.account, is_surplus: !is_free, kind };
        self.accounts[index(slot.account)].out += 1;
        self.blocking += usize::from(slot.is_thread());
        match kind {
            Kind::Async => self.running_async += 1,
            Kind::Long => self.long += 1,
            Kind::Short(expected) => self.short_load += expected,
        }
        Some(slot)
    }

    fn may_wait_in_pool(&self, demand: Demand, kind: Kind) -> bool {
        let Kind::Short(expected) = kind else { return false };
        // Quick attempts report first, so an estimate is trusted only as far as it has samples.
        let Usage { out, samples, .. } = self.accounts[index(demand.account)];
        let open_threads = u32::try_from(self.threads - self.long).unwrap_or(u32::MAX);
        !demand.needs_free_thread
            && out < samples
            && self.blocking - self.threads < SURPLUS_MAX
            && self.short_load + expected < HORIZON * open_threads
    }

    pub(super) fn release(&mut self, slot: Slot) {
        self.accounts[index(slot.account)].out -= 1;
        self.blocking -= usize::from(slot.is_thread());
        match slot.kind {
            Kind::Async => self.running_async -= 1,
            Kind::Long => self.long -= 1,
            Kind::Short(expected) => self.short_load -= expected,
        }
    }

    pub(super) fn add_sample(&mut self, account: Account, took: Duration) {
        let usage = &mut self.accounts[index(account)];
        usage.samples = usage.samples.saturating_add(1);
        let weight = usage.samples.min(SAMPLES_WEIGHED);
        usage.expected = (usage.expected * (weight - 1) + took) / weight;
    }

    /// For an activity whose work has not gone as expected.
    pub(super) fn forget_samples(&mut self, account: Account) {
        self.accounts[index(account)].samples = 0;
    }

    pub(super) fn stop_async(&mut self) {
        self.async_max = 0;
    }

    pub(super) fn add_hung(&mut self, account: Account) {
        self.accounts[index(account)].hung += 1;
        self.hung += 1;
    }

    pub(super) fn remove_hung(&mut self, account: Account) {
        self.accounts[index(account)].hung -= 1;
        self.hung -= 1;
    }

    /// The account's hung threads, if they are too many for it to have another.
    pub(super) fn excess_hung(&self, account: Account) -> Option<usize> {
        let hung = self.accounts[index(account)].hung;
        let is_engine_full = self.hung >= self.hung_max * HUNG_ACTIVITIES_MAX;
        (hung >= self.hung_max || (hung > 0 && is_engine_full)).then_some(hung)
    }
}

fn index(account: Account) -> usize {
    2 * account.activity + usize::from(account.is_stop)
}
