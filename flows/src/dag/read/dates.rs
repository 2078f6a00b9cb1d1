//! Start and end dates: the DAG's, those in its `default_args`, and a task's own.

use musher::Timestamp;
use musher::schedule::Zone;

use super::keys::{Keys, Setting};
use super::times::Written;
use crate::dag::model::Task;

/// A first and a last logical date.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub(super) start: Option<Timestamp>,
    pub(super) end: Option<Timestamp>,
}

pub(super) struct Dates {
    /// The DAG's, which is that of its start date.
    pub(super) zone: Zone,
    pub(super) now: Timestamp,
    of_dag: Span,
    of_args: Span,
}

impl Dates {
    pub(super) fn read(dag: &Keys<'_>, args: &Keys<'_>, now: Timestamp) -> Self {
        let (near, far) = if dag.get("start_date").is_some() { (dag, args) } else { (args, dag) };
        let (beside, elsewhere) = (near.get("timezone"), far.get("timezone"));
        let start = near.get("start_date");
        let zone = match start.as_ref().and_then(own_zone) {
            Some(zone) => zone,
            None => beside
                .as_ref()
                .or(elsewhere.as_ref())
                .and_then(Setting::zone)
                .unwrap_or(Zone::utc()),
        };
        let theirs =
            start.as_ref().and(beside.as_ref()).and_then(Setting::zone).unwrap_or(Zone::utc());
        let cause = start.filter(|it| own_zone(it).is_some()).or(beside).or(elsewhere);
        if let Some(cause) = cause.filter(|_| zone != theirs) {
            let message = format!(
                "the DAG runs in {zone}, but under dag-factory it would run in {theirs}, since \
                 that heeds only a `timezone` beside the `start_date`"
            );
            cause.differs(message, "put `timezone` and `start_date` side by side");
        }
        let mut dates = Self { zone, now, of_dag: Span::default(), of_args: Span::default() };
        let is_said = dates.zone != theirs;
        (dates.of_dag, dates.of_args) = (dates.span(dag, is_said), dates.span(args, is_said));
        dates
    }

    /// `is_said` tells that there is a warning about the zone already.
    fn span(&self, keys: &Keys<'_>, is_said: bool) -> Span {
        let beside = keys.get("timezone").and_then(|it| it.zone());
        let read = |name| {
            let setting = keys.get(name)?;
            let written = setting.written_time()?;
            let ours = written.time(beside.as_ref().unwrap_or(&self.zone), self.now);
            let ours = setting.accept("bad-date", ours)?;
            let their_zone = beside.clone().unwrap_or(Zone::utc());
            let theirs = written.as_dag_factory_reads().time(&their_zone, self.now).unwrap_or(ours);
            if theirs != ours && !is_said {
                let message = format!("this is {ours}, but dag-factory would read it as {theirs}");
                setting.differs(message, "give a date with no offset, and a `timezone` beside it");
            }
            Some(ours)
        };
        Span { start: read("start_date"), end: read("end_date") }
    }

    /// A task's, from its own settings and its groups', or else from the DAG's `default_args`.
    pub(super) fn of_task(&self, keys: &Keys<'_>) -> Span {
        let read = |name, default| match keys.stated(&[name]) {
            Some(setting) if setting.is_null() => None,
            Some(setting) => self.own_date(&setting),
            None => default,
        };
        Span {
            start: read("start_date", self.of_args.start),
            end: read("end_date", self.of_args.end),
        }
    }

    /// dag-factory hands these straight to Airflow, which takes a time with no zone as UTC.
    fn own_date(&self, setting: &Setting<'_>) -> Option<Timestamp> {
        let written = setting.written_time()?;
        let is_datetime = setting.typed().is_some()
            || setting.node.bare().is_some_and(|_| setting.text().is_some_and(|it| is_stamp(&it)));
        let zone = match written {
            Written::Clock(..) if is_datetime => Zone::utc(),
            _ => self.zone.clone(),
        };
        let time = setting.accept("bad-date", written.time(&zone, self.now))?;
        if !is_datetime || matches!(written, Written::Text(_)) {
            let message = "Musher heeds this date, but on a task Airflow heeds only a full time";
            setting.differs(message, format!("write `{time}`, with no quotes"));
        }
        Some(time)
    }

    /// The dates that the DAG runs between. Its tasks keep theirs only where they are narrower.
    pub(super) fn settle(&self, tasks: &mut [Task]) -> Span {
        let ends: Option<Vec<_>> = tasks.iter().map(|task| task.end).collect();
        let earliest = tasks.iter().filter_map(|task| task.start).min();
        let start = self.of_dag.start.or(earliest).or(self.of_args.start);
        let end = self.of_dag.end.or(ends.and_then(|ends| ends.into_iter().max()));
        for task in tasks {
            task.start = task.start.filter(|own| start.is_none_or(|start| *own > start));
            task.end = task.end.filter(|own| end.is_none_or(|end| *own < end));
        }
        Span { start, end }
    }
}

/// The zone that a `datetime` names. An offset in text gives only the instant.
fn own_zone(date: &Setting<'_>) -> Option<Zone> {
    date.typed()?.keys.any(&["tz", "tzinfo"])?.zone()
}

fn is_stamp(text: &str) -> bool {
    matches!(crate::dag::scalar::resolve(text), Some(crate::dag::data::Data::DateTime(..)))
}
