//! The `coord:` functions.

use std::cell::Cell;
use std::collections::BTreeMap;

use musher::Timestamp;
use musher::schedule::Zone;

use super::dataset::{Dataset, Event, INSTANCES_MAX, Pick, Selection};
use super::time::{self, Unit};
use super::{Coordinator, date_format};
use crate::oozie::Properties;
use crate::oozie::el::{self, Halt, Scope, Value};

/// By name, the URIs of each input or output.
pub(in crate::oozie) type Uris = BTreeMap<String, Vec<String>>;

/// The times of one action.
#[derive(Clone, Copy)]
pub(super) struct Moment<'a> {
    pub(super) coordinator: &'a Coordinator,
    pub(super) nominal: Timestamp,
    /// When the action was made.
    pub(super) actual: Timestamp,
}

/// What the expressions in an action's configuration and its SLA see.
pub(super) struct ActionScope<'a> {
    pub(super) moment: Moment<'a>,
    pub(super) properties: &'a Properties,
    pub(super) inputs: &'a Uris,
    pub(super) outputs: &'a Uris,
}

/// What those that choose an instance see.
struct InstanceScope<'a> {
    moment: Moment<'a>,
    dataset: &'a Dataset,
    begins_range: bool,
    /// What `latest` or `future` has asked for, which has no time as yet.
    counted: Cell<Option<Pick>>,
}

/// What those of a coordinator's own attributes and controls see.
pub(super) struct JobScope<'a> {
    pub(super) properties: &'a Properties,
    /// What the last function of a frequency counted in, and whether it was an `endOf`.
    pub(super) unit: Cell<(Unit, bool)>,
}

/// Oozie evaluates in several rounds, so a property may itself hold a `coord:` function.
pub(super) fn evaluate(text: &str, scope: &dyn Scope) -> Result<String, String> {
    let once = |text: &str| el::evaluate(text, scope).map_err(|halt| halt.to_string());
    let value = once(text)?;
    if value.contains("${coord:") { once(&value) } else { Ok(value) }
}

fn of_job(properties: &Properties, function: &str, arguments: &[String]) -> Result<Value, Halt> {
    let text = |number: usize| arguments.get(number).map_or("", String::as_str);
    let time = || time::parse(text(0));
    Ok(Value::Text(match function {
        "coord:user" => return Ok(properties.get("user.name").map(String::as_str).into()),
        "coord:conf" | "bundle:conf" => {
            return Ok(properties.get(text(0)).map(String::as_str).into());
        }
        "coord:formatTime" => date_format::format(&time::local(time()?, &Zone::utc()), text(1))?,
        "coord:dateOffset" => time::spell(moved(time()?, text(1), text(2), &Zone::utc())?),
        "coord:dateTzOffset" => time::spell_in(time()?, &time::zone(text(1))?),
        "coord:epochTime" if text(1).eq_ignore_ascii_case("true") => {
            (time()?.as_micros() / 1000).to_string()
        }
        "coord:epochTime" => (time()?.as_micros() / 1_000_000).to_string(),
        _ if el::is_for_hcatalog(function) => {
            return Err(format!("`{function}` is for HCatalog, which Musher cannot ask").into());
        }
        _ => return Err(format!("`{function}` cannot be used here").into()),
    }))
}

/// A quotient such as `-8.0` is cut to a whole number, as Java does.
fn whole(text: &str) -> Result<i64, String> {
    let number = text.trim().parse::<f64>().ok().filter(|it| it.abs() <= i32::MAX.into());
    number.map(|it| it as i64).ok_or_else(|| format!("`{text}` is not a whole number"))
}

fn moved(time: Timestamp, count: &str, unit: &str, zone: &Zone) -> Result<Timestamp, String> {
    let (factor, step) = match &*unit.trim().to_uppercase() {
        "MINUTE" => (1, Unit::Minute),
        "HOUR" => (60, Unit::Minute),
        "DAY" => (1, Unit::Day),
        "WEEK" => (1, Unit::Week),
        "MONTH" => (1, Unit::Month),
        "YEAR" => (12, Unit::Month),
        _ => return Err(format!("`{unit}` is not MINUTE, HOUR, DAY, MONTH or YEAR")),
    };
    time::add(time, whole(count)? * factor, step, zone).ok_or_else(out_of_range)
}

fn out_of_range() -> String {
    "the time is not between 1970 and 9999".into()
}

fn unit_of(function: &str) -> Option<(Unit, bool)> {
    Some(match function {
        "coord:minutes" | "coord:hours" => (Unit::Minute, false),
        "coord:days" => (Unit::Day, false),
        "coord:months" => (Unit::Month, false),
        "coord:endOfDays" => (Unit::Day, true),
        "coord:endOfWeeks" => (Unit::Week, true),
        "coord:endOfMonths" => (Unit::Month, true),
        _ => return None,
    })
}

impl Scope for JobScope<'_> {
    fn properties(&self) -> &Properties {
        self.properties
    }

    fn call(&self, function: &str, arguments: Vec<String>) -> Result<Value, Halt> {
        let Some(unit) = unit_of(function) else {
            return of_job(self.properties, function, &arguments);
        };
        self.unit.set(unit);
        let factor = if function == "coord:hours" { 60 } else { 1 };
        Ok(Value::Integer(whole(&arguments.concat())? * factor))
    }
}

impl Moment<'_> {
    fn call(&self, function: &str, arguments: &[String]) -> Result<Value, Halt> {
        let coordinator = self.coordinator;
        Ok(Value::Text(match function {
            "coord:nominalTime" => time::spell(self.nominal),
            "coord:actualTime" => time::spell(self.actual),
            "coord:name" => coordinator.name.clone(),
            "coord:actionId" => coordinator.action_id(self.nominal),
            _ => return of_job(&coordinator.properties, function, arguments),
        }))
    }

    /// `daysInMonth` or `hoursInDay`, so many steps from the nominal time.
    fn length(&self, function: &str, count: i64, unit: Unit, zone: &Zone) -> Result<Value, Halt> {
        let time = time::add(self.nominal, count, unit, zone).ok_or_else(out_of_range)?;
        let local = time::local(time, zone);
        if function == "coord:daysInMonth" {
            return Ok(Value::Integer(local.days_in_month().into()));
        }
        let start = local.start_of_day().ok().and_then(|it| time::instant(it.timestamp()));
        let (start, end) =
            start.zip(time::end_of(Unit::Day, time, zone)).ok_or_else(out_of_range)?;
        Ok(Value::Integer((end.since(start).as_secs() / 3600) as i64))
    }

    pub(super) fn select(self, event: &Event) -> Result<Selection, String> {
        let (dataset, steps) = (&event.dataset, &event.dataset.steps);
        // Oozie makes no such action, and it would run with none of its data.
        if self.nominal < self.coordinator.start.min(steps.first) {
            let first = time::spell(steps.first);
            return Err(format!(
                "its dataset begins at {first}; move that `initial-instance` back"
            ));
        }
        let mut picks = Vec::new();
        for (number, text) in event.instances.iter().enumerate() {
            let begins_range = event.is_range && number == 0;
            let scope = InstanceScope { moment: self, dataset, begins_range, counted: None.into() };
            let value = evaluate(text, &scope)?;
            let time = || (!value.is_empty()).then(|| time::parse(&value).map(Pick::At));
            picks.extend(scope.counted.take().map(Ok).or_else(time).transpose()?);
        }
        if event.is_range {
            picks = match &picks[..] {
                [start, end] => vec![range(dataset, start, end)?],
                _ => Vec::new(),
            };
        }
        picks.retain(|pick| !matches!(pick, Pick::At(time) if *time < steps.first));
        Ok(Selection { name: event.name.clone(), dataset: dataset.clone(), picks })
    }
}

fn range(dataset: &Dataset, start: &Pick, end: &Pick) -> Result<Pick, String> {
    let (pick, span) = match (start.clone(), end.clone()) {
        (Pick::At(start), Pick::At(end)) => {
            let (first, last) = (dataset.steps.index_from(start), dataset.steps.index_at(end));
            (Pick::Range(first.max(0), last), if start > end { -1 } else { (last - first).max(0) })
        }
        (Pick::Latest { to, index, .. }, Pick::Latest { from, .. }) => {
            (Pick::Latest { index, from, to }, to as i64 - from as i64)
        }
        (Pick::Future { from, .. }, Pick::Future { index, to, limit, .. }) => {
            (Pick::Future { index, from, to, limit }, to as i64 - from as i64)
        }
        _ => return Err("a range must begin and end with the same function".into()),
    };
    match span {
        ..0 => Err("its start-instance is after its end-instance".into()),
        INSTANCES_MAX.. => Err(format!("its range has over {INSTANCES_MAX} instances")),
        _ => Ok(pick),
    }
}

impl Scope for InstanceScope<'_> {
    fn properties(&self) -> &Properties {
        &self.moment.coordinator.properties
    }

    fn call(&self, function: &str, arguments: Vec<String>) -> Result<Value, Halt> {
        let (moment, steps) = (self.moment, &self.dataset.steps);
        let text = |number: usize| arguments.get(number).map_or("", String::as_str);
        let (count, current) = (|| whole(text(0)), steps.index_at(moment.nominal));
        let counted = |pick| {
            self.counted.set(Some(pick));
            Ok(Value::Null)
        };
        let place = |count: i64, rule: &str| {
            usize::try_from(count).ok().filter(|_| count < INSTANCES_MAX).ok_or_else(|| {
                format!(
                    "`{function}` takes {rule}, within {INSTANCES_MAX}, and is given {}",
                    text(0)
                )
            })
        };
        let index = match function {
            "coord:current" | "coord:offset" if current < 0 => return Ok(Value::Null),
            "coord:current" => current + count()?,
            "coord:offset" => {
                let base = steps.nth(current).ok_or_else(out_of_range)?;
                let time = moved(base, text(0), text(1), &steps.zone)?;
                if self.begins_range { steps.index_from(time) } else { steps.index_at(time) }
            }
            "coord:absolute" => self.index_of(time::parse(text(0))?)?,
            "coord:latest" => {
                let (at, index) = (place(-count()?, "0 or less")?, steps.index_at(moment.actual));
                return counted(Pick::Latest { index, from: at, to: at });
            }
            "coord:future" => {
                let (at, limit) = (place(count()?, "0 or more")?, whole(text(1))?);
                let (index, limit) = (current.max(0), limit.min(INSTANCES_MAX));
                return counted(Pick::Future { index, from: at, to: at, limit });
            }
            "coord:daysInMonth" | "coord:hoursInDay" if current < 0 => {
                return Ok(Value::Integer(-1));
            }
            "coord:daysInMonth" | "coord:hoursInDay" => {
                let count = count()?.saturating_mul(steps.count.into());
                return moment.length(function, count, steps.unit, &steps.zone);
            }
            "coord:tzOffset" => {
                let offset = |zone| time::offset(moment.nominal, zone).0;
                let difference =
                    offset(&steps.zone).duration_since(offset(&moment.coordinator.zone));
                return Ok(Value::Integer(difference.as_mins()));
            }
            _ => match unit_of(function) {
                Some((unit, true)) => {
                    let (end, count) = (time::end_of(unit, moment.nominal, &steps.zone), count()?);
                    let end = end.and_then(|end| time::add(end, count, unit, &steps.zone));
                    self.index_of(end.ok_or_else(out_of_range)?)?
                }
                _ => return moment.call(function, &arguments),
            },
        };
        // One from before 1970 is before the first instance, and is dropped like any such.
        let time = steps.nth(index).or((index < 0).then_some(Timestamp::EPOCH));
        Ok(Value::Text(time::spell(time.ok_or_else(out_of_range)?)))
    }
}

impl InstanceScope<'_> {
    fn index_of(&self, time: Timestamp) -> Result<i64, String> {
        let steps = &self.dataset.steps;
        Some(steps.index_at(time)).filter(|index| steps.nth(*index) == Some(time)).ok_or_else(
            || format!("the dataset has no instance at {}; see its frequency", time::spell(time)),
        )
    }
}

impl Scope for ActionScope<'_> {
    fn properties(&self) -> &Properties {
        self.properties
    }

    fn call(&self, function: &str, arguments: Vec<String>) -> Result<Value, Halt> {
        let (name, zone) = (arguments.concat(), &self.moment.coordinator.zone);
        let (uris, kind) = match function {
            "coord:dataIn" => (self.inputs, "data-in"),
            "coord:dataOut" => (self.outputs, "data-out"),
            "coord:daysInMonth" => {
                return self.moment.length(function, whole(&name)?, Unit::Month, zone);
            }
            "coord:hoursInDay" => {
                return self.moment.length(function, whole(&name)?, Unit::Day, zone);
            }
            _ => return self.moment.call(function, &arguments),
        };
        let unknown = || {
            let remedy = crate::offer(&name, uris.keys().map(String::as_str));
            format!("there is no {kind} `{name}`; {remedy}")
        };
        Ok(Value::Text(uris.get(&name).ok_or_else(unknown)?.join(",")))
    }
}
