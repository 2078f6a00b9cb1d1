//! What was seen from outside the engine: commits as the store took them, answers as callers got
//! them, and work as workers did it. No crash touches it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use musher_storage::{Batch, Partition, RunKey, Status, Timestamp};
use serde::de::DeserializeOwned;

use super::build::Build;
use super::requests::{Answer, Request};
use super::workload::{FLEETING, KEPT};
use crate::model::payload::Blobs;
use crate::model::uptime::Uptime;
use crate::model::{Ending, Error, Event, EventKind, Payload, Policy, Start};
use crate::work::{OpId, Role};

/// Orders what is in the ledger, whatever the clock does.
pub(super) type Tick = u64;

#[derive(Default)]
pub(super) struct Ledger {
    blobs: Arc<Blobs>,
    ticks: Tick,
    pub(super) runs: BTreeMap<RunKey, RunRecord>,
    /// Those of the schedule and the errands, once the simulation is over.
    pub(super) other_runs: BTreeMap<RunKey, RunRecord>,
    pub(super) exchanges: Vec<Exchange>,
    pub(super) executions: Vec<Execution>,
    /// Results and failures of activities are numbered, and this says where each came from.
    pub(super) sources: Vec<Source>,
    /// By receipt, which is the attempt's result.
    pub(super) charges: BTreeMap<u64, Charge>,
    pub(super) tenures: Vec<Tenure>,
}

#[derive(Debug)]
pub(super) struct RunRecord {
    pub(super) key: RunKey,
    pub(super) id: Arc<str>,
    pub(super) start: Start,
    pub(super) entries: Vec<Entry>,
    pub(super) statuses: Vec<(Tick, Status)>,
    pub(super) purged: Option<(Tick, Gathering)>,
}

/// A durable event.
#[derive(Debug)]
pub(super) struct Entry {
    pub(super) position: u32,
    pub(super) event: Event,
    pub(super) tick: Tick,
    pub(super) gathering: Gathering,
    /// Whether a fork copied it, so that it happened to another run.
    pub(super) is_copy: bool,
}

/// The stretch of time in which a commit was gathered.
#[derive(Clone, Copy, Debug)]
pub(super) struct Gathering {
    pub(super) tenure: usize,
    pub(super) from: Tick,
    pub(super) sealed: Tick,
    pub(super) clock_when_sealed: Timestamp,
    pub(super) clock_when_durable: Timestamp,
    pub(super) uptime_when_sealed: Uptime,
    /// The highest reading of the clock.
    pub(super) clock_max: Timestamp,
    /// How often the clock had stepped back by the end.
    pub(super) steps_back: u32,
}

#[derive(Debug)]
pub(super) struct Exchange {
    pub(super) id: Arc<str>,
    pub(super) request: Request,
    /// That of the shard which it was sent to, if there is only one.
    pub(super) tenure: Option<usize>,
    pub(super) sent: Tick,
    pub(super) answer: Option<(Tick, Result<Answer, Error>)>,
}

#[derive(Clone, Debug)]
pub(super) struct Execution {
    pub(super) call: OpId,
    pub(super) attempt: u32,
    pub(super) role: Role,
    pub(super) idempotency_key: String,
    pub(super) inherited_progress: Option<u64>,
    pub(super) handed_out: Tick,
    /// The threads of its engine, and how many attempts that cannot wait for one were then out.
    pub(super) threads: (usize, usize),
    /// Its beginning, then its heartbeats.
    pub(super) signs_of_life: Vec<(Tick, Uptime)>,
    /// When its future was dropped, if it is async.
    pub(super) dropped: Option<(Tick, Uptime)>,
}

/// A line in the books of the pretend bank, which every attempt that succeeds has charged.
#[derive(Debug)]
pub(super) struct Charge {
    pub(super) call: OpId,
    /// The tenure that was told, and when.
    pub(super) reported: Option<(usize, Tick)>,
}

#[derive(Clone, Debug)]
pub(super) enum Source {
    Attempt { call: OpId, attempt: u32 },
    Job { call: OpId, attempt: u32 },
    Operator { id: Arc<str>, op: u32 },
}

/// One shard's time with the store, or with a partition.
#[derive(Debug)]
pub(super) struct Tenure {
    pub(super) build: Build,
    pub(super) partition: Option<Partition>,
    pub(super) opened: Tick,
    pub(super) ended: Option<Tick>,
    pub(super) read_failed: Option<Tick>,
    /// When its latest durable commit was sealed.
    pub(super) durable_until: Tick,
    pub(super) exit: Option<Exit>,
}

impl Tenure {
    pub(super) fn new(build: Build, partition: Option<Partition>, opened: Tick) -> Self {
        Self {
            build,
            partition,
            opened,
            ended: None,
            read_failed: None,
            durable_until: 0,
            exit: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Exit {
    Crash,
    StorageFailure,
    Shutdown,
}

impl Ledger {
    pub(super) fn tick(&mut self) -> Tick {
        self.ticks += 1;
        self.ticks
    }

    /// Whether another shard had taken this one's runs over by then.
    pub(super) fn was_succeeded(&self, tenure: usize, by: Tick) -> bool {
        let partition = self.tenures[tenure].partition;
        self.tenures[tenure + 1..]
            .iter()
            .any(|next| next.partition == partition && next.opened < by)
    }

    /// Most checkers know only the workload's own code.
    pub(super) fn set_other_runs_apart(&mut self) {
        self.other_runs = self.runs.extract_if(.., |_, run| run.is_other()).collect();
    }

    pub(super) fn policy(&self, call: OpId) -> Option<&Policy> {
        self.runs.get(&call.run)?.entries.iter().find_map(|entry| match entry.kind() {
            EventKind::ActivityCalled { op, policy, .. } if *op == call.op => policy.as_deref(),
            _ => None,
        })
    }

    /// Gives the number that stands for a new result or failure.
    pub(super) fn number(&mut self, source: Source) -> u64 {
        self.sources.push(source);
        self.sources.len() as u64 - 1
    }

    pub(super) fn note_commit(&mut self, batch: &Batch, gathering: Gathering) {
        self.tenures[gathering.tenure].durable_until = gathering.sealed;
        batch.blobs.iter().for_each(|blob| self.blobs.add(blob));
        for (key, position, bytes) in batch.events() {
            let (tick, mut event) = (self.tick(), Event::decode(bytes).unwrap());
            event.kind.payload_mut().into_iter().for_each(|value| value.bind(&self.blobs, key));
            if let EventKind::Started(start) = &event.kind {
                let summary = batch.summaries.iter().find(|summary| summary.key == key);
                let id = summary.expect("a run's first commit holds its summary").id.clone();
                self.runs.entry(key).or_insert_with(|| RunRecord::new(key, id, start));
            }
            let entries = &mut self.runs.get_mut(&key).expect("a run begins with a start").entries;
            if event.kind.ends_copy() {
                entries.iter_mut().for_each(|entry| entry.is_copy = true);
            }
            entries.push(Entry { position, event, tick, gathering, is_copy: false });
        }
        let tick = self.tick();
        for summary in &batch.summaries {
            self.runs
                .entry(summary.key)
                .and_modify(|run| run.statuses.push((tick, summary.status)));
        }
        for key in &batch.purges {
            self.runs.entry(*key).and_modify(|run| _ = run.purged.get_or_insert((tick, gathering)));
        }
    }

    pub(super) fn runs_of<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a RunRecord> {
        self.runs.values().chain(self.other_runs.values()).filter(move |run| *run.id == *id)
    }

    /// The run that had the id before this one.
    pub(super) fn previous(&self, run: &RunRecord) -> Option<&RunRecord> {
        self.runs.get(&run.start.previous?)
    }

    /// A run, and those that continue it.
    pub(super) fn chain<'a>(&'a self, run: &'a RunRecord) -> impl Iterator<Item = &'a RunRecord> {
        std::iter::successors(Some(run), |run| match run.ending()? {
            (_, Ending::Continued(next)) => self.runs.get(next),
            _ => None,
        })
    }

    pub(super) fn attempt(&self, call: OpId, attempt: u32) -> Option<&Execution> {
        self.attempts().find(|it| (it.call, it.attempt) == (call, attempt))
    }

    pub(super) fn attempts(&self) -> impl Iterator<Item = &Execution> {
        self.executions.iter().filter(|execution| execution.role == Role::Attempt)
    }
}

impl RunRecord {
    fn new(key: RunKey, id: Arc<str>, start: &Start) -> Self {
        let (entries, statuses) = Default::default();
        Self { key, id, start: start.clone(), entries, statuses, purged: None }
    }

    /// Whether it has to do with the schedule or the errands.
    pub(super) fn is_other(&self) -> bool {
        ![KEPT.name(), FLEETING.name()].contains(&&*self.start.workflow)
    }

    /// The events that happened to this very run.
    pub(super) fn own(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| !entry.is_copy)
    }

    pub(super) fn ending(&self) -> Option<(&Entry, &Ending)> {
        self.entries.iter().rev().find_map(|entry| match entry.kind() {
            EventKind::Closed(ending) => Some((entry, ending)),
            _ => None,
        })
    }

    pub(super) fn was_purged_before(&self, tick: Tick) -> bool {
        self.purged.is_some_and(|(purged, _)| purged < tick)
    }

    /// The events of each operation, from the one that opened it.
    pub(super) fn operations(&self) -> BTreeMap<u32, Vec<&Entry>> {
        let mut operations = BTreeMap::<_, Vec<_>>::new();
        for (op, entry) in self.entries.iter().filter_map(|entry| Some((entry.op()?, entry))) {
            operations.entry(op).or_default().push(entry);
        }
        operations
    }

    /// The signals that its code can read, in order.
    pub(super) fn signals(&self) -> impl Iterator<Item = (&Entry, u64)> {
        self.entries.iter().filter_map(|entry| match entry.kind() {
            EventKind::SignalReceived { value, .. } => Some((entry, value.decode().ok()?)),
            _ => None,
        })
    }

    /// The signals that no build of its code can read.
    pub(super) fn garbled(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| {
            matches!(entry.kind(), EventKind::SignalReceived { value, .. } if value.decode::<u64>().is_err())
        })
    }
}

impl Entry {
    pub(super) fn kind(&self) -> &EventKind {
        &self.event.kind
    }

    pub(super) fn is_outcome(&self) -> bool {
        matches!(
            self.kind(),
            EventKind::OperationCompleted { .. }
                | EventKind::OperationFailed { .. }
                | EventKind::TimerFired { .. }
        )
    }

    pub(super) fn op(&self) -> Option<u32> {
        use EventKind::*;
        match self.kind() {
            ActivityCalled { op, .. }
            | AttemptStarted { op, .. }
            | ProgressReported { op, .. }
            | JobSubmitted { op, .. }
            | AttemptEnded { op, .. }
            | RetryScheduled { op, .. }
            | RetryDue { op }
            | TimerStarted { op, .. }
            | TimerFired { op }
            | ChildCalled { op, .. }
            | ChildStarted { op }
            | SignalSent { op, .. }
            | OperationCancelling { op }
            | OperationCompleted { op, .. }
            | OperationFailed { op, .. } => Some(*op),
            _ => None,
        }
    }
}

pub(super) fn holds<T: DeserializeOwned + PartialEq>(payload: &Payload, value: &T) -> bool {
    payload.decode::<T>().is_ok_and(|decoded| decoded == *value)
}

/// A line for each fact, led by its tick.
impl fmt::Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = BTreeMap::new();
        for RunRecord { key, id, entries, purged, .. } in
            self.runs.values().chain(self.other_runs.values())
        {
            for Entry { position, event, tick, gathering, .. } in entries {
                let Gathering { tenure, sealed, .. } = gathering;
                let place = format!("tenure {tenure} commit {sealed} run {key} `{id}`");
                lines.insert((*tick, *key), format!("{place} event {position} {event:?}"));
            }
            lines.extend(purged.map(|(tick, _)| ((tick, *key), format!("run {key} purged"))));
        }
        let mut add = |tick, line| lines.insert((tick, RunKey(0)), line);
        for Exchange { id, request, sent, answer, .. } in &self.exchanges {
            add(*sent, format!("request to `{id}` {request:?}"));
            answer
                .as_ref()
                .map(|(tick, answer)| add(*tick, format!("answer to {sent} {answer:?}")));
        }
        for execution in &self.executions {
            add(execution.handed_out, format!("{execution:?}"));
        }
        self.charges
            .iter()
            .try_for_each(|(receipt, it)| writeln!(f, "receipt {receipt} {it:?}"))?;
        self.tenures.iter().zip(0..).try_for_each(|(it, n)| writeln!(f, "tenure {n} {it:?}"))?;
        lines.iter().try_for_each(|((tick, _), line)| writeln!(f, "{tick} {line}"))
    }
}
