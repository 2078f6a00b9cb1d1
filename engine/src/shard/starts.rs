//! Starting runs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use musher_storage::{Receipt, RunKey, Status, Summary, Timestamp};
use serde::{Deserialize, Serialize};

use super::Shard;
use crate::model::seed::{Purpose, Seed};
use crate::model::start::Edition;
use crate::model::{Error, Event, EventKind, Parent, Payload, Reuse, Start, request_keys};
use crate::projection::{Run, RunInfo, Target};
use crate::run::{NewSignal, RunTxn};
use crate::workflow::Continuation;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct NewRun {
    pub(crate) id: Arc<str>,
    pub(crate) workflow: Arc<str>,
    pub(crate) input: Payload,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) begin: Option<Begin>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) reuse: Reuse,
    pub(crate) signal: Option<Box<NewSignal>>,
    /// Chosen by a caller who may have to repeat the start, and knows its own run by it.
    pub(crate) seed: Option<Seed>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Begin {
    After(Duration),
    At(Timestamp),
}

/// The run that a start created or found.
#[derive(Serialize, Deserialize)]
pub(crate) struct Started {
    pub(crate) id: Arc<str>,
    pub(crate) key: RunKey,
    pub(crate) origin: RunKey,
    pub(crate) is_new: bool,
}

impl Shard {
    /// Hears that starts of these ids are on their way, which saves a round trip for each.
    pub(crate) fn expect_starts(&mut self, ids: Vec<Arc<str>>) {
        self.cache.look_ahead(ids, &mut self.log);
    }

    /// Starts a run for a client, or finds the one that the same request started.
    pub(crate) fn start(&mut self, new: NewRun) -> Result<Started, Error> {
        // Its repeat would start another run, if someone else had reused the id in between.
        let Some(mark) = new.seed.filter(|_| new.reuse != Reuse::Never) else {
            return self.start_or_find(new);
        };
        let (id, request_key) = (new.id.clone(), request_keys::of_start(mark));
        if let Some(origin) = self.log.receipt(&id, &request_key)? {
            let key = self
                .cache
                .resolve(&Target { id: id.clone(), origin: Some(origin) }, &mut self.log)?
                .key;
            return Ok(Started { id, key, origin, is_new: true });
        }
        let started = self.start_or_find(new)?;
        if started.is_new {
            self.log.add_receipt(Receipt { id, request_key, run: started.origin });
        }
        Ok(started)
    }

    fn start_or_find(&mut self, new: NewRun) -> Result<Started, Error> {
        let id = new.id.clone();
        let found = |run: &RunInfo| Started {
            id: id.clone(),
            key: run.key,
            origin: run.origin,
            is_new: false,
        };
        let existing = self.newest(&new.id)?;
        if let Some(existing) = existing.as_ref().filter(|_| new.seed.is_some())
            && self.cache.start(existing.origin, &mut self.log)?.map(|start| start.seed) == new.seed
        {
            return Ok(Started { is_new: true, ..found(existing) });
        }
        if let Some(signal) = &new.signal
            && let taker = self.earlier_taker(&new.id, signal)?
            && let Some(taker) = self.cache.info(taker, &mut self.log)?
        {
            let target = Target { id: new.id, origin: Some(taker.origin) };
            return Ok(found(&self.cache.resolve(&target, &mut self.log)?));
        }
        match existing {
            Some(existing) if !may_reuse(new.reuse, existing.status) => {
                self.check_same_start(&existing, &new)?;
                if let Some(signal) = new.signal {
                    self.signal(&Target { id: new.id, origin: None }, *signal)?;
                }
                Ok(found(&existing))
            }
            _ => {
                self.log.check_room()?;
                let key = self.create(new, None, existing.map(|existing| existing.key));
                Ok(Started { id, key, origin: key, is_new: true })
            }
        }
    }

    /// Starts a child, unless this very message has been delivered before. Returns its first run.
    pub(super) fn start_child(
        &mut self,
        new: NewRun,
        parent: Parent,
        is_resent: bool,
    ) -> Result<RunKey, Error> {
        let existing = self.newest(&new.id)?;
        if is_resent && let Some(child) = self.find_child(existing.clone(), &parent)? {
            return Ok(child);
        }
        if existing.as_ref().is_some_and(|existing| !may_reuse(new.reuse, existing.status)) {
            return Err(Error::conflict(&*new.id, "that is not this child"));
        }
        Ok(self.create(new, Some(parent), existing.map(|existing| existing.key)))
    }

    /// Looks back from an id's newest run, since the child may have ended and its id been reused.
    fn find_child(
        &mut self,
        mut candidate: Option<RunInfo>,
        parent: &Parent,
    ) -> Result<Option<RunKey>, Error> {
        while let Some(run) = candidate.filter(|run| run.origin > parent.run) {
            let Some(start) = self.cache.start(run.origin, &mut self.log)? else { break };
            if start.parent.as_ref() == Some(parent) {
                return Ok(Some(run.origin));
            }
            candidate = self.cache.info(start.previous, &mut self.log)?;
        }
        Ok(None)
    }

    /// The input of a signal-with-start only matters if it is the one that starts the run.
    fn check_same_start(&mut self, existing: &RunInfo, new: &NewRun) -> Result<(), Error> {
        let first = self.cache.start(existing.origin, &mut self.log)?;
        let workflow = first.as_ref().map_or(&*existing.workflow, |start| &start.workflow);
        if *workflow != *new.workflow {
            let difference = format!("of workflow `{workflow}`, not `{}`", new.workflow);
            return Err(Error::conflict(&*new.id, difference));
        }
        let Some(first) = first.filter(|_| new.signal.is_none()) else { return Ok(()) };
        let (payloads, def) = (&self.registry.payloads, self.registry.workflow(&new.workflow)?);
        if (def.are_inputs_equal)(payloads, &first.input, &new.input)
            || payloads.are_equal(&first.input, &new.input)?
        {
            return Ok(());
        }
        Err(Error::conflict(&*new.id, "of the same workflow with a different input"))
    }

    pub(super) fn newest(&mut self, id: &str) -> Result<Option<RunInfo>, Error> {
        self.cache.newest(id, &mut self.log)?.map(RunInfo::decode).transpose()
    }

    fn create(&mut self, new: NewRun, parent: Option<Parent>, previous: Option<RunKey>) -> RunKey {
        // A signal is there for the code's first look. Under overload, a new run waits on disk.
        let is_overloaded = self.cache.timers.busy_runs >= self.registry.limits.busy_runs;
        let (now, is_queued) = (self.clock.now, new.labels.contains_key(Summary::QUEUE));
        let not_before = match new.begin {
            Some(Begin::After(delay)) => Some(now + delay),
            Some(Begin::At(time)) => Some(time.max(now)),
            None => (is_overloaded || is_queued || new.signal.is_some()).then_some(now),
        };
        let timeout = new.timeout.or_else(|| self.registry.workflows.get(&*new.workflow)?.timeout);
        let start = Start {
            workflow: new.workflow,
            input: new.input,
            build: self.registry.build.clone(),
            labels: new.labels,
            not_before,
            deadline: timeout.map(|limit| not_before.unwrap_or(now) + limit),
            parent,
            previous,
            origin: None,
            seed: new.seed.unwrap_or_else(|| self.next_seed()),
            edition: Edition::LATEST,
            secret: None,
        };
        self.begin_history(new.id, start, now, |txn| {
            let is_due = is_queued || (new.signal.is_some() && !is_overloaded);
            new.signal.into_iter().for_each(|signal| txn.record((*signal).into()));
            if is_due {
                txn.fire_timer();
            }
        })
    }

    /// Both runs have the same id, so they always live together and can share a commit. The new
    /// one begins on a later step, or a workflow that only continues would never yield.
    pub(super) fn continue_as_new(&mut self, run: &Run, next: Continuation) {
        let is_signal = |event: &EventKind| matches!(event, EventKind::SignalReceived { .. });
        let is_over =
            self.registry.workflows.get(&*next.workflow).is_some_and(|it| it.ends_when_idle)
                && !next.carried.iter().any(is_signal);
        let start = Start {
            workflow: next.workflow,
            input: next.input,
            build: self.registry.build.clone(),
            not_before: Some(self.clock.now),
            previous: Some(run.key),
            origin: Some(run.origin()),
            seed: self.next_seed(),
            edition: Edition::LATEST,
            ..run.start.clone()
        };
        self.begin_history(run.id.clone(), start, run.last_at, |txn| {
            next.carried.into_iter().for_each(|event| txn.record(event));
            txn.distrust_signals_so_far();
            if is_over {
                txn.end_unbegun();
            }
        });
    }

    fn next_seed(&self) -> Seed {
        Seed::new(self.seed.draw(Purpose::NewRun, &[self.next_key.0]))
    }

    /// Makes a run under the next key, with a secret of its own, and applies a first rule to it.
    pub(super) fn begin_history(
        &mut self,
        id: Arc<str>,
        mut start: Start,
        at: Timestamp,
        rule: impl FnOnce(&mut RunTxn<'_>),
    ) -> RunKey {
        start.secret = Some(Seed::new(self.seed.draw(Purpose::Secret, &[self.next_key.0])));
        let key = self.coming_key();
        self.next_key = RunKey(key.0 + 1);
        let mut run = self.cache.create(Run::new(key, id, &start));
        self.transact(&mut run, |txn| {
            txn.append(Event { at, kind: EventKind::Started(Box::new(start)) }, false);
            rule(txn);
        });
        self.put_back(run);
        key
    }
}

fn may_reuse(reuse: Reuse, status: Status) -> bool {
    match reuse {
        Reuse::Never => false,
        Reuse::IfUnsuccessful => !status.is_open() && status != Status::Completed,
        Reuse::IfFinished => !status.is_open(),
    }
}
