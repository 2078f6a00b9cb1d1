//! The matters that hold for a while: stalls, lateness, dropped outcomes, broken files and the disk.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use musher::schedule::{KIND_LABEL, RunKind, ScheduledRun, run_id};
use musher::{Client, Error, EventKind, Filter, RunInfo, RunKey, Status, Timestamp};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::watcher::{Known, for_each};
use super::{Alert, Alerts, Kind};
use crate::pipeline::{self, DEADLINE_LABEL, spell};
use crate::served_files;

const PAUSE_MIN: Duration = Duration::from_secs(1);
const PAUSE_MAX: Duration = Duration::from_secs(60);
/// A survey takes at most this share of the time, until the longest pause is reached.
const PAUSE_TIMES_COST: u32 = 200;
const GIB: u64 = 1 << 30;

/// Beyond this many cases of a matter, only their number is remembered.
const NAMED_CASES_MAX: usize = 100;

/// By matter, an alert for each of its cases, oldest first.
type Found = BTreeMap<String, Vec<Alert>>;

/// What people have been told of a matter.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Told {
    /// That of its latest case, with a count of all.
    #[serde(flatten)]
    alert: Alert,
    /// The count of each case, unless they are too many.
    cases: Option<BTreeMap<String, u64>>,
}

impl Told {
    fn of(cases: &[Alert]) -> Option<Self> {
        let alert = Alert { count: cases.iter().map(|it| it.count).sum(), ..cases.last()?.clone() };
        let named = || cases.iter().map(|it| (case_of(it), it.count)).collect();
        Some(Self { alert, cases: (cases.len() <= NAMED_CASES_MAX).then(named) })
    }

    /// One alert for those of the cases that it does not have.
    fn news(told: Option<&Self>, cases: &[Alert]) -> Option<Alert> {
        let Some(named) = told.and_then(|it| it.cases.as_ref()) else {
            let all = Self::of(cases)?.alert;
            let count = all.count.saturating_sub(told.map_or(0, |it| it.alert.count));
            return (count > 0).then_some(Alert { count, ..all });
        };
        let more = |it: &Alert| it.count.saturating_sub(*named.get(&case_of(it)).unwrap_or(&0));
        let latest = cases.iter().rfind(|it| more(it) > 0)?;
        Some(Alert { count: cases.iter().map(more).sum(), ..latest.clone() })
    }
}

/// A schedule that does not start is one case, however many of its dates go by.
fn case_of(alert: &Alert) -> String {
    alert.run_key.map_or_else(String::new, |_| alert.id.clone())
}

#[derive(Default)]
pub(super) struct Survey {
    found: Found,
    next_at: Timestamp,
    /// When each open run that has a deadline was due.
    due_at: HashMap<RunKey, Timestamp>,
}

impl Survey {
    /// The alerts for matters that have new cases, or are gone.
    pub(super) fn compare(
        &mut self,
        alerts: &Alerts,
        client: &Client,
        known: &mut Known,
        now: Timestamp,
    ) -> Result<Vec<Alert>, Error> {
        if now >= self.next_at || now + PAUSE_MAX < self.next_at {
            let began = Instant::now();
            self.found = self.find(alerts, client, known, now)?;
            self.next_at = now + (began.elapsed() * PAUSE_TIMES_COST).clamp(PAUSE_MIN, PAUSE_MAX);
        }
        let mut due = Vec::new();
        known.standing.retain(|matter, Told { alert, cases }| {
            if self.found.contains_key(matter) {
                return true;
            }
            // A late run that then failed is not mended, and purging does not mend what was dropped.
            let has_failed = known.failing.contains_key(&alert.subject)
                && matches!(alert.kind, Kind::Late | Kind::Stalled);
            if !has_failed && alert.kind != Kind::DroppedOutcome {
                due.push(mend(alert.clone(), now));
            }
            *cases = Some(BTreeMap::new());
            has_failed
        });
        for (matter, cases) in &self.found {
            let (told, Some(present)) = (known.standing.get(matter), Told::of(cases)) else {
                continue;
            };
            if told
                .is_none_or(|it| it.cases != present.cases || it.alert.count != present.alert.count)
            {
                due.extend(Told::news(told, cases));
                known.standing.insert(matter.clone(), present);
            }
        }
        Ok(due)
    }

    fn find(
        &mut self,
        alerts: &Alerts,
        client: &Client,
        known: &Known,
        now: Timestamp,
    ) -> Result<Found, Error> {
        let mut cases = Vec::new();
        for_each(client, Filter::all().status(Status::Stalled).oldest_first(), |run| {
            cases.push(Alert::of_run(Kind::Stalled, &run, now));
        })?;
        for_each(client, Filter::all().dropped_outcomes().oldest_first(), |run| {
            cases.extend(dropped(&run, now));
        })?;
        cases.extend(unstarted(alerts, client, now)?);
        cases.extend(self.late(alerts, client, now)?);
        cases.extend(broken_files(client, now)?);
        let was_filling = known.standing.values().any(|it| it.alert.kind == Kind::DiskFilling);
        cases.extend(filling_disk(alerts, client, was_filling, now)?);
        let mut found = Found::new();
        cases.into_iter().for_each(|alert| found.entry(alert.matter()).or_default().push(alert));
        Ok(found)
    }

    fn late(
        &mut self,
        alerts: &Alerts,
        client: &Client,
        now: Timestamp,
    ) -> Result<Vec<Alert>, Error> {
        let mut runs = Vec::new();
        for workflow in pipeline::workflows() {
            for_each(client, Filter::all().workflow(workflow).open().oldest_first(), |run| {
                let limit = deadline(alerts, pipeline::name_of(&run), &run.labels);
                runs.extend(limit.map(|limit| (run, limit)));
            })?;
        }
        let (earlier, mut late) = (std::mem::take(&mut self.due_at), Vec::new());
        for (run, limit) in runs {
            let due_at = earlier.get(&run.key).copied().unwrap_or_else(|| due_at(client, &run));
            self.due_at.insert(run.key, due_at);
            if due_at + limit < now {
                let reason =
                    format!("it was due at {due_at}, and has not ended within {}", spell(limit));
                late.push(Alert { reason, ..Alert::of_run(Kind::Late, &run, now) });
            }
        }
        Ok(late)
    }
}

fn mend(alert: Alert, at: Timestamp) -> Alert {
    let reason = format!("earlier, {}", alert.reason);
    Alert { mended: true, status: "mended".into(), reason, count: 1, at, ..alert }
}

fn deadline(alerts: &Alerts, name: &str, labels: &BTreeMap<String, String>) -> Option<Duration> {
    let given = |name: Option<&str>| alerts.deadlines.get(&name.map(Into::into)).copied();
    let in_file = || labels.get(DEADLINE_LABEL)?.parse().ok().map(Duration::from_secs);
    given(Some(name)).or_else(in_file).or_else(|| given(None))
}

/// A run that a person has asked for, or has had run again, is due when it starts.
fn due_at(client: &Client, run: &RunInfo) -> Timestamp {
    let is_scheduled = run.labels.get(KIND_LABEL) == Some(&RunKind::Scheduled.to_string());
    let scheduled = || match client.events(run.key, 0, 1).wait().ok()?.pop()?.kind {
        EventKind::Started(start) => start.input.decode::<ScheduledRun<IgnoredAny>>().ok(),
        _ => None,
    };
    let dates = (is_scheduled && run.previous.is_none()).then(scheduled).flatten();
    dates.map_or(run.started_at, |dates| dates.run_after)
}

fn unstarted(alerts: &Alerts, client: &Client, now: Timestamp) -> Result<Vec<Alert>, Error> {
    let mut overdue = Vec::new();
    for schedule in client.schedules().wait()?.iter().filter(|it| !it.withdrawn) {
        if let Some(limit) = deadline(alerts, &schedule.name, &schedule.labels)
            && let Some(next) =
                schedule.upcoming(now).next().filter(|it| it.run_after + limit < now)
        {
            let usual =
                if schedule.paused { "it is paused" } else { "earlier runs hold its places" };
            let reason = format!(
                "it was due at {}, and {}",
                next.run_after,
                schedule.note.as_deref().unwrap_or(usual)
            );
            let alert = Alert::new(Kind::NotStarted, &schedule.name, "not_started", reason, now);
            overdue.push(Alert { id: run_id(&schedule.name, next.logical_date), ..alert });
        }
    }
    Ok(overdue)
}

/// A pipeline's signals are Musher's own, and one that is left over is no loss.
fn dropped(run: &RunInfo, now: Timestamp) -> Option<Alert> {
    let is_pipeline = pipeline::workflows().contains(&run.workflow);
    let count = u64::from(run.dropped_results + if is_pipeline { 0 } else { run.unread_signals });
    let reason = "a result or a signal was not read; `musher explain` has its value".into();
    let is_of_use = count > 0 && !pipeline::is_helper(&run.workflow);
    is_of_use.then(|| Alert { reason, count, ..Alert::of_run(Kind::DroppedOutcome, run, now) })
}

fn broken_files(client: &Client, now: Timestamp) -> Result<Vec<Alert>, Error> {
    let describe = |file: crate::ServedFile| {
        let error = file.errors.first()?;
        let line = error.line.map(|line| format!("at line {line}, ")).unwrap_or_default();
        let reason = format!("{line}{}", error.message);
        Some(Alert::new(Kind::BrokenFile, &file.path, "broken", reason, now))
    };
    Ok(served_files(client).wait()?.into_iter().filter_map(describe).collect())
}

/// A store refuses new runs once there is no room for a copy of itself.
fn filling_disk(
    alerts: &Alerts,
    client: &Client,
    was_filling: bool,
    now: Timestamp,
) -> Result<Option<Alert>, Error> {
    let folder = alerts.workspace.folder();
    let disk = folder.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok());
    let (size, of_logs) =
        disk.map_or((0, u64::MAX), |it| (it.f_blocks * it.f_frsize, it.f_bavail * it.f_frsize));
    let of_store =
        client.vitals().wait()?.map(|it| it.bytes_available.saturating_sub(it.bytes_used));
    let (room, least) =
        (of_logs.min(of_store.unwrap_or(u64::MAX)), (size / 50).max(GIB.min(size / 2)));
    // A disk that hovers at the mark is one matter, and not many.
    let is_filling = room < if was_filling { least + least / 4 } else { least };
    let reason =
        format!("{} MiB are left to use; add room, or keep runs for less long", room >> 20);
    Ok(is_filling.then(|| {
        Alert::new(Kind::DiskFilling, &folder.display().to_string(), "filling", reason, now)
    }))
}
