//! Telling the limiter where this shard's runs stand in their queues, and hearing which of
//! them may begin.
//!
//! A shard keeps nothing about a waiting run. For each new limiter it lists them all from the store,
//! and after that it sends only changes.

use std::collections::{BTreeMap, VecDeque};

use musher_storage::{Filter, Partition, RunKey, Status, Summary, Timestamp};

use super::Started;
use super::cache::RunCache;
use crate::commit::{AfterCommit, Log, Responder};
use crate::dispatch::{Standing, Standings};
use crate::model::Error;
use crate::model::queue::Placement;
use crate::projection::{Detail, Place, Run};
use crate::registry::Registry;

const PAGE: usize = 2048;

pub(super) struct Places {
    partition: Option<Partition>,
    epoch: u64,
    /// The epoch of the limiter that it follows, or 0.
    limiter: u64,
    has_spoken: bool,
    listing: Option<Listing>,
    joining: Vec<Standing>,
    /// A place is not free until that is durable. `None` ends the listing.
    others: AfterCommit<Option<Standing>>,
    admitted: VecDeque<RunKey>,
    starts: HeldStarts,
}

pub(super) type StartReply = (Responder<Started>, Started);

/// A start is not acknowledged until the limiter has heard of its run, so that no later start of its
/// key, in any partition, can be heard of first.
#[derive(Default)]
struct HeldStarts {
    untold: Vec<StartReply>,
    /// Those behind each notice that the limiter has yet to confirm, oldest first.
    unheard: VecDeque<Vec<StartReply>>,
}

struct Listing {
    /// What is left of each queue.
    filters: Vec<Filter>,
    /// Runs that joined before the listing began are in the store once this commit is.
    after_commit: u64,
}

impl Places {
    pub(super) fn new(partition: Option<Partition>, epoch: u64) -> Self {
        let (limiter, has_spoken, listing, joining, others, admitted, starts) = Default::default();
        Self { partition, epoch, limiter, has_spoken, listing, joining, others, admitted, starts }
    }

    pub(super) fn follow(&mut self, limiter: u64, registry: &Registry, log: &Log) {
        if limiter > self.limiter {
            let filter = |name| Filter::all().open().queue(name).oldest_first();
            let filters = registry.queues.iter().map(|queue| filter(&queue.name)).collect();
            let listing = Some(Listing { filters, after_commit: log.barrier() });
            let starts = std::mem::take(&mut self.starts);
            *self = Self { limiter, listing, starts, ..Self::new(self.partition, self.epoch) };
        }
    }

    /// Hears that a run's place has changed.
    pub(super) fn note(&mut self, run: &Run, log: &Log) {
        let standing = self.standing(run.key, &run.start.labels, run.started_at, run.place);
        match standing.filter(|_| self.limiter > 0) {
            Some(standing) if run.place == Place::Awaited => self.joining.push(standing),
            Some(standing) => self.others.push(log, Some(standing)),
            None => {}
        }
    }

    fn standing(
        &self,
        run: RunKey,
        labels: &BTreeMap<String, String>,
        started_at: Timestamp,
        place: Place,
    ) -> Option<Standing> {
        let Placement { queue, key, priority } = Placement::of(labels)?;
        // The keys of two partitions are in order only to the millisecond.
        let arrival = self.partition.map_or(run.0, |_| started_at.as_micros());
        Some(Standing { run, queue: queue.into(), key, priority, arrival, place })
    }

    /// Lists another page of runs, and says whether there was one to list.
    pub(super) fn list_some(&mut self, cache: &RunCache, log: &mut Log) -> bool {
        let Some(mut listing) = self.listing.take_if(|it| log.is_durable(it.after_commit)) else {
            return false;
        };
        let Some(filter) = listing.filters.pop() else {
            self.others.push(log, None);
            return true;
        };
        let warn = |error: &Error| tracing::error!(%error, "some runs of a queue cannot be read");
        if let Ok(page) = log.list(&filter, PAGE).inspect_err(warn) {
            listing.filters.extend(page.next.map(|cursor| filter.after(cursor)));
            for run in page.runs {
                let place = place_of(&run, cache, log).inspect_err(warn).unwrap_or(Place::None);
                let standing = self.standing(run.key, &run.labels, run.started_at, place);
                standing.into_iter().for_each(|it| self.others.push(log, Some(it)));
            }
        }
        self.listing = Some(listing);
        true
    }

    /// What there is to tell the limiter. The first says that this shard has taken over.
    pub(super) fn take_standings(&mut self, log: &Log) -> Option<Standings> {
        let (mut changes, mut is_complete) = (std::mem::take(&mut self.joining), false);
        while let Some(standing) = self.others.pop(log) {
            is_complete |= standing.is_none();
            changes.extend(standing);
        }
        let is_first = !std::mem::replace(&mut self.has_spoken, true);
        let (from, epoch) = (self.partition.unwrap_or(Partition::FIRST), self.epoch);
        if !is_first && !is_complete && changes.is_empty() && self.starts.untold.is_empty() {
            return None;
        }
        if self.partition.is_some() {
            self.starts.unheard.push_back(std::mem::take(&mut self.starts.untold));
        }
        Some(Standings { from, epoch, limiter: self.limiter, changes, is_complete })
    }

    pub(super) fn hold_start(&mut self, reply: StartReply) {
        self.starts.untold.push(reply);
    }

    /// Hears that the limiter has had one more notice, and gives the starts that waited for it.
    pub(super) fn take_heard_starts(&mut self) -> Vec<StartReply> {
        self.starts.unheard.pop_front().unwrap_or_default()
    }

    pub(super) fn take_grants(&mut self, limiter: u64, epoch: u64, runs: Vec<RunKey>) {
        if (limiter, epoch) == (self.limiter, self.epoch) {
            self.admitted.extend(runs);
        }
    }

    pub(super) fn next_admitted(&mut self, has_room: bool) -> Option<RunKey> {
        self.admitted.pop_front_if(|_| has_room)
    }

    /// Whether there is something to do that no input will prompt.
    pub(super) fn has_work(&self, has_room: bool, log: &Log) -> bool {
        (has_room && !self.admitted.is_empty())
            || self.listing.as_ref().is_some_and(|it| log.is_durable(it.after_commit))
    }
}

fn place_of(run: &Summary, cache: &RunCache, log: &mut Log) -> Result<Place, Error> {
    if let Some(cached) = cache.get(run.key) {
        return Ok(cached.place);
    }
    let is_first = || Detail::decode(&run.detail).is_ok_and(|detail| detail.origin.is_none());
    Ok(match run.status {
        Status::Queued => Place::Awaited,
        Status::Running | Status::Retrying => Place::Held,
        Status::Scheduled if is_first() => Place::None,
        _ => Run::fold(run.key, run.id.clone(), &log.durable_history(run.key)?)?.place,
    })
}
