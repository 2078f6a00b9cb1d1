//! Airflow's `macros`.

use std::sync::Arc;

use jiff::civil::DateTime;
use jiff::{SignedDuration, Timestamp, Zoned};
use minijinja::value::{Enumerator, Object, ObjectRepr};
use minijinja::{Error, ErrorKind, State, Value};

use super::arguments::bind;
use super::invalid;
use super::text::Json;
use super::time::{FIELDS, Time};
use super::timedelta::{Shift, TimeDelta};
use super::values::parse_json;

type Function = fn(&[Value]) -> Result<Value, Error>;

/// Each by its path from `macros`.
const FUNCTIONS: [(&str, Function); 18] = [
    ("ds_add", ds_add),
    ("ds_format", ds_format),
    ("timedelta", |args| TimeDelta::new(args).map(Value::from)),
    ("datetime", datetime),
    ("datetime.now", |args| now(args, Zoned::now().datetime())),
    ("datetime.today", |args| now(args, Zoned::now().datetime())),
    ("datetime.utcnow", |args| now(args, jiff::tz::Offset::UTC.to_datetime(Timestamp::now()))),
    ("datetime.strptime", strptime),
    ("datetime.strftime", strftime),
    ("datetime.fromisoformat", parse_iso),
    ("dateutil.parser.isoparse", parse_iso),
    ("dateutil.relativedelta.relativedelta", |args| Shift::of_units(args).map(Value::from_object)),
    ("dateutil.tz.gettz", |args| Ok(bind(args, ["name"])?[0].text()?.into())),
    ("json.dumps", dumps),
    ("json.loads", |args| parse_json(bind(args, ["s"])?[0].text()?)),
    ("random", |_| Ok(fastrand::f64().into())),
    ("time.time", |_| Ok((Timestamp::now().as_microsecond() as f64 / 1e6).into())),
    ("uuid.uuid4", |_| Ok(uuid().into())),
];

/// `macros` itself, or a module or a function in it.
#[derive(Debug, Default)]
pub(super) struct Macro {
    path: String,
}

impl Macro {
    fn path_of(&self, name: &str) -> String {
        if self.path.is_empty() { name.into() } else { format!("{}.{name}", self.path) }
    }

    /// The names of what is in it.
    pub(super) fn members(&self) -> impl Iterator<Item = &'static str> {
        let prefix = self.path_of("");
        FUNCTIONS.iter().filter_map(move |(path, _)| path.strip_prefix(&prefix)?.split('.').next())
    }
}

impl Object for Macro {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::NonEnumerable
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = self.members().find(|it| key.as_str() == Some(it))?;
        Some(Value::from_object(Self { path: self.path_of(name) }))
    }

    fn call(self: &Arc<Self>, _: &mut State<'_, '_>, args: &[Value]) -> Result<Value, Error> {
        let found = FUNCTIONS.iter().find(|(path, _)| *path == self.path);
        found.ok_or(ErrorKind::UnknownFunction)?.1(args)
    }

    fn call_method(
        self: &Arc<Self>,
        state: &mut State<'_, '_>,
        method: &str,
        args: &[Value],
    ) -> Result<Value, Error> {
        self.get_value(&method.into()).ok_or(ErrorKind::UnknownMethod)?.call(state, args)
    }
}

fn ds_add(args: &[Value]) -> Result<Value, Error> {
    let [ds, days] = bind(args, ["ds", "days"])?;
    let (ds, days) = (ds.required()?.to_string(), days.whole::<i32>()?);
    if days == 0 {
        return Ok(ds.into());
    }
    let shifted = Time::strptime(&ds, "%Y-%m-%d")?.after(SignedDuration::from_hours(24) * days)?;
    shifted.strftime("%F").map(Value::from)
}

fn ds_format(args: &[Value]) -> Result<Value, Error> {
    let [ds, from, to] = bind(args, ["ds", "input_format", "output_format"])?;
    Time::strptime(&ds.required()?.to_string(), from.text()?)?.strftime(to.text()?).map(Value::from)
}

fn datetime(args: &[Value]) -> Result<Value, Error> {
    let fields = bind(args, FIELDS)?;
    fields[..3].iter().try_for_each(|field| field.required().map(drop))?;
    Time::Naive(DateTime::ZERO).replace(fields).map(Value::from)
}

fn now(args: &[Value], clock: DateTime) -> Result<Value, Error> {
    Ok(match &bind(args, ["tz"])?[0].value {
        Some(zone) => Time::at(musher::Timestamp::now(), &zone.to_string())?.into(),
        None => Time::Naive(clock).into(),
    })
}

fn strptime(args: &[Value]) -> Result<Value, Error> {
    let [text, pattern] = bind(args, ["date_string", "format"])?;
    Time::strptime(text.text()?, pattern.text()?).map(Value::from)
}

fn strftime(args: &[Value]) -> Result<Value, Error> {
    let [time, pattern] = bind(args, ["self", "format"])?;
    let time = time.required()?.downcast_object_ref::<Time>();
    time.ok_or_else(|| invalid("`strftime` takes a time"))?
        .strftime(pattern.text()?)
        .map(Value::from)
}

fn parse_iso(args: &[Value]) -> Result<Value, Error> {
    Time::parse_iso(bind(args, ["date_string"])?[0].text()?).map(Value::from)
}

fn dumps(args: &[Value]) -> Result<Value, Error> {
    let [value, indent, sorts_keys] = bind(args, ["obj", "indent", "sort_keys"])?;
    let indent = indent.value.is_some().then(|| indent.whole()).transpose()?;
    let json = Json { indent, sorts_keys: sorts_keys.is_true() };
    json.write(&value.value.unwrap_or(().into()), 0).map(Value::from)
}

fn uuid() -> String {
    let (version, variant) = (0x4000 | fastrand::u16(..0x1000), 0x8000 | fastrand::u16(..0x4000));
    let (first, second, last) = (fastrand::u32(..), fastrand::u16(..), fastrand::u64(..1 << 48));
    format!("{first:08x}-{second:04x}-{version:04x}-{variant:04x}-{last:012x}")
}
