//! Where a schedule stands.

use std::collections::BTreeMap;

use musher_storage::{Status, Timestamp};
use serde::{Deserialize, Serialize};

use super::definition::{name_of_scheduler, scheduler_id};
use super::ledger::{Ledger, Pause};
use super::scheduler::{DEFINE, SCHEDULER, STATUS};
use super::{BackfillProgress, Schedule};
use crate::client::Client;
use crate::inspect::History;
use crate::model::{Error, EventKind, Workflow};
use crate::projection::RunInfo;
use crate::schedule::{Cadence, Dates, Occurrence, Timetable, run_id};

/// Where a schedule stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScheduleStatus {
    /// Its name.
    pub name: String,
    /// The workflow that it runs.
    pub workflow: String,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// Its [details](Schedule::details).
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    pub details: serde_json::Value,
    /// Its timetable. A custom one lists the next few runs.
    pub timetable: Timetable,
    /// How many of its runs may be open at once.
    pub max_active_runs: usize,
    /// Whether it is paused or withdrawn.
    pub paused: bool,
    /// Whether it has been [withdrawn](super::ScheduleHandle::withdraw).
    #[serde(default)]
    pub withdrawn: bool,
    /// Whether the run that keeps it has [stalled](Status::Stalled), so that it starts no runs and
    /// takes no commands. The note says why, and the other fields may then be out of date.
    #[serde(default)]
    pub stalled: bool,
    /// Why its timetable is starting no runs, unless an operator simply paused it.
    pub note: Option<String>,
    /// The timetable's latest run that has been started or skipped.
    pub last: Option<Occurrence>,
    /// The ids of its open runs.
    pub active: Vec<String>,
    /// Triggered runs and reruns that wait for a place.
    pub queued: usize,
    /// The ids that the triggered ones will have.
    #[serde(default)]
    pub triggered: Vec<String>,
    /// Dates that [`Overlap::Skip`](super::Overlap::Skip) has left out.
    pub skipped: u64,
    /// Its latest backfill.
    pub backfill: Option<BackfillProgress>,
}

impl ScheduleStatus {
    /// The runs that it has yet to start, overdue ones first.
    pub fn upcoming(&self, now: Timestamp) -> Dates<'_> {
        self.timetable.upcoming(self.last, now)
    }

    /// Whether its timetable has made its last run. Open runs may go on.
    pub fn has_ended(&self, now: Timestamp) -> bool {
        match self.timetable.custom() {
            // Its calendar may have yet to answer.
            Some(_) => self
                .last
                .zip(self.timetable.end)
                .is_some_and(|(last, end)| last.logical_date >= end),
            None => self.timetable.cadence != Cadence::Never && self.upcoming(now).next().is_none(),
        }
    }

    /// How many of those are overdue.
    pub fn backlog(&self, now: Timestamp) -> u64 {
        self.timetable.due(self.last, now).total()
    }

    /// Where the schedule stands that this run keeps, even if the run cannot say.
    pub(super) async fn read(client: &Client, scheduler: RunInfo) -> Result<Self, Error> {
        let answer = client.handle(SCHEDULER, &scheduler.id).query(STATUS, ()).await;
        let (mut status, scheduler) = match answer {
            Ok(status) => (status, scheduler),
            Err(error) => {
                // Asking may be what has stalled it.
                let scheduler = client.info(scheduler.key).await?;
                if scheduler.status == Status::Running {
                    return Err(error);
                }
                let history = client.history(scheduler.key).await.ok();
                let ledger = history.as_ref().and_then(last_stored);
                (Self::of(&ledger.unwrap_or_else(|| unreadable(&scheduler))), scheduler)
            }
        };
        let id = scheduler_id(&status.name);
        if scheduler.status == Status::Paused {
            status.paused = true;
            status.note = Some(format!("the run that keeps it is paused; resume the run `{id}`"));
        } else if scheduler.status == Status::Stalled {
            let reason = scheduler.reason.unwrap_or_default();
            status.stalled = true;
            status.note = Some(format!("the run that keeps it, `{id}`, is stalled: {reason}"));
        }
        Ok(status)
    }

    pub(super) fn of(ledger: &Ledger) -> Self {
        let schedule = &ledger.schedule;
        let id = |date: &Timestamp| run_id(&schedule.name, *date);
        let failed = ledger.awaited_date().filter(|date| !ledger.active.contains_key(date));
        let note = match (&ledger.withdrawal, &ledger.pause) {
            (Some(reason), _) | (_, Some(Pause::AtFirst(reason))) => Some(reason.clone()),
            (_, Some(Pause::AfterFailures(count))) => {
                Some(format!("{count} of its runs in a row have failed; mend that, and resume it"))
            }
            _ => failed.map(|date| {
                format!(
                    "the next run depends on `{}`, which did not succeed; backfill that date, \
                     reprocessing `failed` runs",
                    id(&date)
                )
            }),
        };
        let failure = ledger.asked.as_ref().and_then(|asked| asked.failure.as_ref());
        let note = note.or(failure.map(|why| format!("its next dates are not known: {why}")));
        Self {
            name: schedule.name.clone(),
            workflow: schedule.target.workflow.clone(),
            labels: schedule.target.labels.clone(),
            details: schedule.details.clone(),
            timetable: schedule.timetable.clone(),
            max_active_runs: schedule.max_active_runs,
            paused: ledger.pause.is_some() || ledger.withdrawal.is_some(),
            withdrawn: ledger.withdrawal.is_some(),
            stalled: false,
            note,
            last: ledger.last,
            active: ledger.active.keys().map(id).chain(ledger.placed_reruns().cloned()).collect(),
            queued: ledger.triggered.len() + ledger.waiting_reruns.len(),
            triggered: ledger.triggered.iter().map(|run| id(&run.logical_date)).collect(),
            skipped: ledger.skipped,
            backfill: ledger.backfill.as_ref().map(|backfill| backfill.report()),
        }
    }
}

/// The ledger that a scheduler began with, under the definitions that it has been sent since.
fn last_stored(history: &History) -> Option<Ledger> {
    let EventKind::Started(start) = &history.events().first()?.kind else { return None };
    let mut ledger: Ledger = start.input.decode().ok()?;
    for event in history.events() {
        if let EventKind::SignalReceived { name, value, .. } = &event.kind
            && name == DEFINE.name()
            && let Ok(schedule) = value.decode()
        {
            ledger.redefine(schedule, event.at);
        }
    }
    Some(ledger)
}

/// Stands for a ledger of which only the name is known, as when the codec is missing.
fn unreadable(scheduler: &RunInfo) -> Ledger {
    let timetable = Timetable::new(Cadence::Never, Timestamp::EPOCH);
    let name = name_of_scheduler(&scheduler.id);
    Ledger::new(Schedule::plain(name, timetable, Workflow::<(), ()>::new(""), ()))
}
