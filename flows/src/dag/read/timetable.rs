//! When a DAG runs.

use musher::Timestamp;
use musher::schedule::{Cadence, Fire, Timetable, Zone};

use super::dates::{Dates, Span};
use super::keys::{Keys, Setting};
use super::values::Typed;
use crate::Problem;

const KINDS: &str = "use a cron expression, a preset, a `timedelta`, or a cron or delta timetable";

/// `keys` are the DAG's own, and `args` its `default_args`.
pub(super) fn read(
    keys: &Keys<'_>,
    args: &Keys<'_>,
    dates: &Dates,
    span: Span,
    local_zone: &Zone,
) -> Option<Timetable> {
    let both = keys.clone().over(args);
    let start = span.start.unwrap_or(Timestamp::EPOCH);
    let mut timetable = Timetable::new(Cadence::Never, start).zone(dates.zone.clone());
    timetable.end = span.end;
    timetable.catchup = keys.flag("catchup").unwrap_or(true);
    let schedule = keys.any(&["schedule", "timetable", "schedule_interval"]);
    match &schedule {
        Some(schedule) => read_schedule(schedule, &mut timetable)?,
        None if span.start.is_some() => {
            let place = keys.stated(&["schedule"]).map_or(keys.place, |it| it.place);
            let message = "with no schedule, it runs only when triggered, as in Airflow 3; \
                           Airflow 2 with dag-factory would run it daily";
            keys.reader.warn(place, "differs", message, "write `schedule: None`, or give one");
        }
        None => {}
    }
    if let Some(fire) = keys.get("fire") {
        timetable.fire = match fire.text()?.to_lowercase().as_str() {
            "end" => Fire::End,
            "tick" => Fire::Tick,
            _ => return fire.expected("`end` or `tick`"),
        };
    }
    let needs_start = timetable.catchup || timetable.cadence == Cadence::Once;
    if needs_start && timetable.cadence != Cadence::Never && span.start.is_none() {
        both.require("start_date", "this DAG has a schedule, but");
        return None;
    }
    for trap in timetable.traps(dates.now, local_zone) {
        let about =
            if trap.code == "late-first-run" { both.get("start_date") } else { schedule.clone() };
        let place = about.map_or(keys.place, |it| it.place);
        keys.reader.note(place, Problem::warning(trap.code, trap.message));
    }
    Some(timetable)
}

fn read_schedule(schedule: &Setting<'_>, timetable: &mut Timetable) -> Option<()> {
    if schedule.node.scalar().is_some() {
        timetable.cadence = schedule.accept("bad-schedule", schedule.text()?.parse())?;
        return Some(());
    }
    let unknown = |what: &str| {
        schedule.refuse("bad-schedule", format!("{what} cannot be a schedule here"), KINDS)
    };
    let Some(typed) = schedule.typed().or_else(|| older_timetable(schedule)) else {
        // For a while, dag-factory had `{type: cron, value: …}`.
        let value = schedule.node.entries().and_then(|_| schedule.keys());
        let value = value.and_then(|keys| keys.get("type").and(keys.get("value")));
        return match value.filter(|value| value.node.scalar().is_some()) {
            Some(value) => read_schedule(&value, timetable),
            None => unknown("a dataset or an asset"),
        };
    };
    let given = |argument: Option<_>, name| argument.or_else(|| typed.keys.require(name, "it"));
    let mut lookback = None;
    match typed.class() {
        "timedelta" | "duration" | "relativedelta" => timetable.cadence = every(schedule)?,
        "CronDataIntervalTimetable" | "CronTriggerTimetable" => {
            let [cron, zone, interval] = typed.arguments(["cron", "timezone", "interval"])?;
            let cron = given(cron, "cron")?;
            timetable.cadence = Cadence::Cron(cron.accept("bad-schedule", cron.text()?.parse())?);
            if let Some(zone) = zone {
                timetable.zone = zone.zone()?;
            }
            lookback = interval;
        }
        "DeltaDataIntervalTimetable" | "DeltaTriggerTimetable" => {
            let [delta, interval] = typed.arguments(["delta", "interval"])?;
            timetable.cadence = every(&given(delta, "delta")?)?;
            lookback = interval;
        }
        "OnceTimetable" => timetable.cadence = Cadence::Once,
        "NullTimetable" => {}
        class => return unknown(&format!("`{class}`")),
    }
    if typed.class().contains("Trigger") {
        timetable.fire = Fire::Tick;
        timetable.lookback = lookback.and_then(|it| it.duration()).unwrap_or_default();
    } else if let Some(lookback) = lookback {
        return lookback.refuse(
            "bad-value",
            "only a trigger timetable has an `interval`",
            "remove it",
        );
    }
    Some(())
}

/// Older files have `callable` and `params` in place of `__type__`.
fn older_timetable<'a>(schedule: &Setting<'a>) -> Option<Typed<'a>> {
    schedule.node.member("callable")?;
    let keys = schedule.keys()?;
    Some(Typed { path: keys.get("callable")?.text()?, keys: keys.nested("params") })
}

fn every(step: &Setting<'_>) -> Option<Cadence> {
    let of_calendar =
        ["years", "months", "year", "month", "day", "weekday", "hour", "minute", "second"];
    if step
        .typed()
        .is_some_and(|it| it.class() != "timedelta" && it.keys.any(&of_calendar).is_some())
    {
        return step.refuse("bad-schedule", "a step by the calendar has no fixed length", KINDS);
    }
    step.accept("bad-schedule", Cadence::Every(step.duration()?).to_string().parse())
}
