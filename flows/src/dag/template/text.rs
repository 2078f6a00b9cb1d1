//! Values as Python prints them, and as it writes them in JSON.

use minijinja::value::ValueKind;
use minijinja::{Error, Value};

use super::arguments::{defined, number};
use super::time::Time;
use super::timedelta::TimeDelta;
use super::values::Decimal;
use super::{invalid, operators};
use crate::secrets::in_ascii;

/// A namespace can be made to hold itself.
const DEPTH_MAX: usize = 100;

/// Python's `str`.
pub(super) fn of(value: &Value) -> Result<String, Error> {
    match value.kind() {
        ValueKind::String | ValueKind::Plain => Ok(value.to_string()),
        _ => repr(&defined(value.clone())?, 0),
    }
}

pub(super) fn repr(value: &Value, depth: usize) -> Result<String, Error> {
    let inner = |item: &Value| repr(item, deeper(depth)?);
    if let Some(time) = value.downcast_object_ref::<Time>() {
        return Ok(time.repr());
    }
    if let Some(length) = value.downcast_object_ref::<TimeDelta>() {
        return Ok(length.repr());
    }
    if let Some(Decimal(digits)) = value.downcast_object_ref() {
        return Ok(format!("Decimal('{digits}')"));
    }
    Ok(match value.kind() {
        ValueKind::Number if !value.is_integer() => float(number(value).unwrap_or(f64::NAN)),
        ValueKind::Seq | ValueKind::Iterable => {
            let items = value.try_iter()?.map(|it| inner(&it)).collect::<Result<Vec<_>, _>>()?;
            match (value.is_tuple(), &items[..]) {
                (true, [only]) => format!("({only},)"),
                (true, _) => format!("({})", items.join(", ")),
                (false, _) => format!("[{}]", items.join(", ")),
            }
        }
        ValueKind::Map => {
            let entry = |key| Ok(format!("{}: {}", inner(&key)?, inner(&value.get_item(&key)?)?));
            let entries = value.try_iter()?.map(entry).collect::<Result<Vec<_>, Error>>()?;
            format!("{{{}}}", entries.join(", "))
        }
        _ => format!("{:?}", defined(value.clone())?),
    })
}

fn deeper(depth: usize) -> Result<usize, Error> {
    Some(depth + 1)
        .filter(|it| *it < DEPTH_MAX)
        .ok_or_else(|| invalid("a value is nested too deep"))
}

fn float(number: f64) -> String {
    let scientific = format!("{number:e}");
    let parts = scientific.split_once('e').and_then(|(a, b)| Some((a, b.parse::<i32>().ok()?)));
    match parts {
        Some((_, -4..16)) if number.fract() == 0.0 => format!("{number}.0"),
        Some((_, -4..16)) => number.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => scientific.to_lowercase(),
    }
}

pub(super) fn type_name(value: &Value) -> &'static str {
    match value.kind() {
        ValueKind::None => "NoneType",
        ValueKind::Bool => "bool",
        ValueKind::Number if value.is_integer() => "int",
        ValueKind::Number => "float",
        ValueKind::String => "str",
        ValueKind::Seq if value.is_tuple() => "tuple",
        ValueKind::Seq | ValueKind::Iterable => "list",
        ValueKind::Map => "dict",
        _ if value.downcast_object_ref::<Decimal>().is_some() => "Decimal",
        _ if value.downcast_object_ref::<TimeDelta>().is_some() => "timedelta",
        _ => value.downcast_object_ref().map_or("object", Time::type_name),
    }
}

/// The options of Python's `json.dumps`.
#[derive(Clone, Copy)]
pub(super) struct Json {
    pub(super) indent: Option<u8>,
    pub(super) sorts_keys: bool,
}

impl Json {
    pub(super) fn write(self, value: &Value, depth: usize) -> Result<String, Error> {
        let inner = |item: &Value| self.write(item, deeper(depth)?);
        Ok(match value.kind() {
            ValueKind::None => "null".into(),
            ValueKind::Bool => value.is_true().to_string(),
            ValueKind::Number => of(value)?.replace("nan", "NaN").replace("inf", "Infinity"),
            ValueKind::String => ascii_string(value.as_str().unwrap_or_default()),
            ValueKind::Seq | ValueKind::Iterable => {
                let items = value.try_iter()?.map(|it| inner(&it)).collect::<Result<_, _>>()?;
                format!("[{}]", self.lay_out(items, depth))
            }
            ValueKind::Map => {
                let mut keys: Vec<_> = value.try_iter()?.collect();
                if self.sorts_keys {
                    if keys.iter().skip(1).any(|key| operators::order(key, &keys[0]).is_none()) {
                        return Err(invalid("keys of several types cannot be sorted"));
                    }
                    keys.sort();
                }
                let entry = |key: &Value| {
                    let name = if key.as_str().is_some() { of(key)? } else { inner(key)? };
                    Ok(format!("{}: {}", ascii_string(&name), inner(&value.get_item(key)?)?))
                };
                let entries = keys.iter().map(entry).collect::<Result<_, Error>>()?;
                format!("{{{}}}", self.lay_out(entries, depth))
            }
            _ => {
                let name = type_name(&defined(value.clone())?);
                return Err(invalid(format!("JSON has no `{name}`; make it text first")));
            }
        })
    }

    fn lay_out(self, items: Vec<String>, depth: usize) -> String {
        let Some(indent) = self.indent.filter(|_| !items.is_empty()) else {
            return items.join(", ");
        };
        let [outer, inner] = [depth, depth + 1].map(|it| " ".repeat(it * usize::from(indent)));
        format!("\n{inner}{}\n{outer}", items.join(&format!(",\n{inner}")))
    }
}

fn ascii_string(text: &str) -> String {
    serde_json::Value::from(text).to_string().encode_utf16().map(in_ascii).collect()
}
