//! Starting runs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use musher_storage::Receipt;
use serde::{Deserialize, Serialize};

use super::residents::Resident;
use super::{Core, NewSignal};
use crate::model::request_keys;
use crate::model::seed::{Purpose, Seed};
use crate::model::start::Edition;
use crate::projection::{Run, Target};
use crate::{
    Error, Event, EventKind, Parent, Payload, Reuse, RunInfo, RunKey, Start, Status, Timestamp,
};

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

impl Core {
    /// Starts a run for a client, or finds the one that the same request started.
    pub(crate) fn start(&mut self, new: NewRun) -> Result<Started, Error> {
        // Its repeat would start another run, if someone else had reused the id in between.
        let Some(mark) = new.seed.filter(|_| new.reuse != Reuse::Never) else {
            return self.start_or_find(new);
        };
        let (id, request_key) = (new.id.clone(), request_keys::of_start(mark));
        if let Some(origin) = self.log.receipt(&id, &request_key)? {
            let key = self.resolve(&Target { id: id.clone(), origin: Some(origin) })?.key;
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
        let existing = self.newest(&new.id)?.map(RunInfo::decode).transpose()?;
        if let Some(existing) = existing.as_ref().filter(|_| new.seed.is_some())
            && self.start_of(existing.origin)?.map(|start| start.seed) == new.seed
        {
            return Ok(Started { is_new: true, ..found(existing) });
        }
        if let Some(signal) = &new.signal
            && let Some(taker) = self.earlier_taker(&new.id, signal)?
            && let Some(taker) = self.summary(taker)?
        {
            let origin = Some(RunInfo::decode(taker)?.origin);
            return Ok(found(&self.resolve(&Target { id: new.id, origin })?));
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
        let existing = self.newest(&new.id)?.map(RunInfo::decode).transpose()?;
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
            let Some(start) = self.start_of(run.origin)? else { break };
            if start.parent.as_ref() == Some(parent) {
                return Ok(Some(run.origin));
            }
            let earlier = start.previous.map(|key| self.summary(key)).transpose()?.flatten();
            candidate = earlier.map(RunInfo::decode).transpose()?;
        }
        Ok(None)
    }

    /// The input of a signal-with-start only matters if it is the one that starts the run.
    fn check_same_start(&mut self, existing: &RunInfo, new: &NewRun) -> Result<(), Error> {
        let first = self.start_of(existing.origin)?;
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

    /// How a run was started, unless it has been purged.
    fn start_of(&mut self, key: RunKey) -> Result<Option<Start>, Error> {
        if let Some(run) = self.residents.get(key) {
            return Ok(Some(run.start.clone()));
        }
        Ok(match self.log.event(key, 0)? {
            Some(Event { kind: EventKind::Started(start), .. }) => Some(*start),
            _ => None,
        })
    }

    fn create(&mut self, new: NewRun, parent: Option<Parent>, previous: Option<RunKey>) -> RunKey {
        // A signal is there for the code's first look. Under overload, a new run waits on disk.
        let overloaded = self.residents.busy() >= self.registry.limits.busy_runs;
        let not_before = match new.begin {
            Some(Begin::After(delay)) => Some(self.now + delay),
            Some(Begin::At(time)) => Some(time.max(self.now)),
            None => (overloaded || new.signal.is_some()).then_some(self.now),
        };
        let timeout = new.timeout.or_else(|| self.registry.workflows.get(&*new.workflow)?.timeout);
        let start = Start {
            workflow: new.workflow,
            input: new.input,
            build: self.registry.build.clone(),
            labels: new.labels,
            not_before,
            deadline: timeout.map(|limit| not_before.unwrap_or(self.now) + limit),
            parent,
            previous,
            origin: None,
            seed: new.seed.unwrap_or_else(|| self.next_seed()),
            edition: Edition::LATEST,
            secret: None,
        };
        let mut run = self.begin_history(new.id, start, self.now);
        if let Some(signal) = new.signal {
            self.record(&mut run, signal.into_event());
            if !overloaded {
                self.ring_run_alarm(&mut run);
            }
        }
        let key = run.key;
        self.put_back(run);
        key
    }

    pub(super) fn next_seed(&self) -> Seed {
        Seed::new(self.seed.draw(Purpose::NewRun, &[self.next_key.0]))
    }

    /// Makes a run under the next key, with a secret of its own. The caller puts it back.
    pub(super) fn begin_history(
        &mut self,
        id: Arc<str>,
        mut start: Start,
        at: Timestamp,
    ) -> Box<Resident> {
        start.secret = Some(Seed::new(self.seed.draw(Purpose::Secret, &[self.next_key.0])));
        let mut run = Resident::new(Run::new(self.coming_key(), id, &start));
        self.next_key = RunKey(run.key.0 + 1);
        self.residents.note_created(&run);
        self.append(&mut run, Event { at, kind: EventKind::Started(Box::new(start)) });
        run
    }
}

fn may_reuse(reuse: Reuse, status: Status) -> bool {
    match reuse {
        Reuse::Never => false,
        Reuse::IfUnsuccessful => !status.is_open() && status != Status::Completed,
        Reuse::IfFinished => !status.is_open(),
    }
}
