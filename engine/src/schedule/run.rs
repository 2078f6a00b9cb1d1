//! What a scheduled run knows about itself.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;

use jiff::Zoned;
use jiff::civil::Date;
use musher_storage::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Occurrence, Timetable, Zone};

/// The label that holds a run's [`kind`](ScheduledRun::kind).
pub const KIND_LABEL: &str = "run_kind";
/// The label that holds a run's [`name`](ScheduledRun::name).
pub const NAME_LABEL: &str = "run_name";

/// The id of a schedule's run for a logical date, such as `sales@2021-03-07T00:00:00Z`.
///
/// An id runs once, which is why a logical date does.
pub fn run_id(schedule: &str, logical_date: Timestamp) -> String {
    format!("{schedule}@{logical_date}")
}

/// Undoes [`run_id`].
pub fn logical_date_of(id: &str) -> Option<Timestamp> {
    id.rsplit_once('@')?.1.parse().ok()
}

/// The name of the schedule in a [`run_id`].
pub fn schedule_of(id: &str) -> Option<&str> {
    logical_date_of(id).and(id.rsplit_once('@')).map(|(schedule, _)| schedule)
}

/// What brought a run about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunKind {
    /// The timetable, or a [trigger](super::Trigger) for one of its dates that is due.
    Scheduled,
    /// Any other trigger.
    Manual,
    /// A backfill.
    Backfill,
}

impl fmt::Display for RunKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Scheduled => "scheduled",
            Self::Manual => "manual",
            Self::Backfill => "backfill",
        })
    }
}

/// The input of a scheduled workflow. It derefs to its [`Occurrence`], for `run.logical_date`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScheduledRun<I = ()> {
    /// The schedule's name.
    pub schedule: String,
    /// What brought the run about.
    pub kind: RunKind,
    /// Its logical date and interval.
    pub occurrence: Occurrence,
    /// When it was really started, which after downtime or in a backfill is long after it was due.
    pub started_at: Timestamp,
    /// The schedule's zone.
    pub zone: Zone,
    /// The timetable's logical date before this one. As in Airflow, [`Fire::Tick`](super::Fire)
    /// has none, and a manual run has its own.
    pub previous_date: Option<Timestamp>,
    /// The timetable's logical date after this one.
    pub next_date: Option<Timestamp>,
    /// The id of the run that this one follows, unless it is a schedule's or a backfill's first.
    pub previous_run: Option<String>,
    /// Values that were given with the trigger.
    pub conf: serde_json::Map<String, serde_json::Value>,
    /// What its trigger or its calendar called it. It is also the run's label `run_name`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// What its trigger or its calendar has to tell the workflow, apart from `conf`.
    #[serde(default, skip_serializing_if = "serde_json::Map::is_empty")]
    pub details: serde_json::Map<String, serde_json::Value>,
    /// The schedule's input.
    pub input: I,
}

impl ScheduledRun {
    /// The run that a schedule with this name and timetable would make.
    pub fn new(
        schedule: impl Into<String>,
        timetable: &Timetable,
        kind: RunKind,
        occurrence: Occurrence,
        started_at: Timestamp,
    ) -> Self {
        let date = occurrence.logical_date;
        let (ticks, reach) = (timetable.ticks(date + timetable.reach()), timetable.reach());
        let (previous_date, next_date) = match kind {
            RunKind::Manual => (Some(date), Some(date)),
            _ if timetable.joins_ticks() => (ticks.before(date), Some(occurrence.interval_end)),
            _ => (None, ticks.after(date + reach).map(|tick| tick - reach)),
        };
        let listed = timetable.listed().iter().find(|run| run.occurrence.logical_date == date);
        Self {
            schedule: schedule.into(),
            kind,
            occurrence,
            started_at,
            zone: timetable.zone.clone(),
            previous_date,
            next_date,
            previous_run: None,
            conf: serde_json::Map::new(),
            name: listed.and_then(|run| run.name.clone()),
            details: listed.map(|run| run.details.clone()).unwrap_or_default(),
            input: (),
        }
    }
}

impl<I> ScheduledRun<I> {
    /// The same run with another input.
    pub fn with_input<J>(&self, input: J) -> ScheduledRun<J> {
        ScheduledRun {
            schedule: self.schedule.clone(),
            kind: self.kind,
            occurrence: self.occurrence,
            started_at: self.started_at,
            zone: self.zone.clone(),
            previous_date: self.previous_date,
            next_date: self.next_date,
            previous_run: self.previous_run.clone(),
            conf: self.conf.clone(),
            name: self.name.clone(),
            details: self.details.clone(),
            input,
        }
    }

    /// The logical date's day in UTC, such as `2021-03-07`.
    pub fn ds(&self) -> String {
        Zone::utc().at(self.logical_date).date().to_string()
    }

    /// The logical date's day in the schedule's zone.
    pub fn local_ds(&self) -> String {
        self.zone.at(self.logical_date).date().to_string()
    }

    /// Airflow's names for the run's dates, such as `ds`, `ts` and `prev_ds`, as it renders them.
    ///
    /// They are in UTC. With `local_` in front, each is in the schedule's zone.
    pub fn macros(&self) -> BTreeMap<String, String> {
        let utc = Zone::utc();
        let local = self.dates_in(&self.zone).map(|(name, text)| (format!("local_{name}"), text));
        let id = |time| format!("{}__{}", self.kind, iso(&utc.at(time), 'T'));
        let ids = [("run_id", id(self.run_after)), ("run_id_v2", id(self.logical_date))];
        self.dates_in(&utc).chain(local).chain(ids.map(|(name, id)| (name.into(), id))).collect()
    }

    fn dates_in(&self, zone: &Zone) -> impl Iterator<Item = (String, String)> {
        let logical = zone.at(self.logical_date);
        let day = |time: Option<Timestamp>| time.map(|time| zone.at(time).date());
        let days = [
            ("ds", Some(logical.date())),
            ("yesterday_ds", logical.date().yesterday().ok()),
            ("tomorrow_ds", logical.date().tomorrow().ok()),
            ("prev_ds", day(self.previous_date)),
            ("next_ds", day(self.next_date)),
        ];
        let times = [
            ("logical_date", Some(self.logical_date)),
            ("execution_date", Some(self.logical_date)),
            ("prev_execution_date", self.previous_date),
            ("next_execution_date", self.next_date),
            ("data_interval_start", Some(self.interval_start)),
            ("data_interval_end", Some(self.interval_end)),
        ];
        let stamps = [
            ("ts", Some(iso(&logical, 'T'))),
            ("ts_nodash", Some(logical.strftime("%Y%m%dT%H%M%S").to_string())),
            ("ts_nodash_with_tz", Some(without_dashes(&logical))),
        ];
        let days = days.into_iter().flat_map(|(name, day): (_, Option<Date>)| {
            let spell = |format| day.map(|day| day.strftime(format).to_string());
            [(name.to_owned(), spell("%F")), (format!("{name}_nodash"), spell("%Y%m%d"))]
        });
        let times = times.map(|(name, time)| (name, time.map(|time| iso(&zone.at(time), ' '))));
        let others = times.into_iter().chain(stamps).map(|(name, text)| (name.to_owned(), text));
        days.chain(others).map(|(name, text)| (name, text.unwrap_or("None".into())))
    }
}

impl<I> Deref for ScheduledRun<I> {
    type Target = Occurrence;

    fn deref(&self) -> &Occurrence {
        &self.occurrence
    }
}

/// As Python's `isoformat` writes it.
fn iso(time: &Zoned, separator: char) -> String {
    time.strftime(&format!("%F{separator}%T{}%:z", fraction(time))).to_string()
}

fn without_dashes(time: &Zoned) -> String {
    time.strftime(&format!("%Y%m%dT%H%M%S{}%z", fraction(time))).to_string()
}

fn fraction(time: &Zoned) -> &'static str {
    if time.subsec_nanosecond() == 0 { "" } else { "%.6f" }
}
