//! The values that a file gives to templates and functions, as Python has them.
//!
//! They are stored as JSON. What JSON can hold is written as it is, and the rest in these forms:
//!
//! | Value | Stored as |
//! |---|---|
//! | A map whose keys are text, and not in sorted order | Its members, and `"__order__": [keys]` |
//! | Anything else | `{"__kind__": KIND, "value": VALUE}` |
//!
//! | Kind | Value |
//! |---|---|
//! | `int`, `float` | Text, for a number too large for JSON, or `inf`, `-inf` or `NaN` |
//! | `date` | `"2021-03-07"` |
//! | `datetime` | `["2021-03-07T03:00:00", ZONE]`. The zone is null, a name or `"+09:00"`. |
//! | `timedelta` | Microseconds |
//! | `tuple` | A list |
//! | `map` | A list of `[key, value]` |
//! | `plain` | The text of a scalar with `$NAME` in it and no quotes round it |
//! | `decimal` | Its digits |
//! | `set`, `frozenset`, `time` | A list, or text. Only Python writes them, and they are read as that. |

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};
use serde_json::{Map, Value, json};

const KIND: &str = "__kind__";
const ORDER: &str = "__order__";

/// Unlike JSON, it has dates, and its maps keep their order and the types of their keys.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Data {
    #[default]
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    /// Its digits.
    Decimal(String),
    Text(String),
    /// Its type is known only once its variables are put in. [`Variables`](super::variables::Variables) does
    /// that, and never gives one back.
    Plain(String),
    Date(Date),
    /// The time on a clock, and its zone if it has one: a name, or an offset such as `+09:00`.
    DateTime(DateTime, Option<String>),
    TimeDelta(SignedDuration),
    List(Vec<Data>),
    Tuple(Vec<Data>),
    Map(Vec<(Data, Data)>),
}

impl Data {
    /// Its stored form, which loses nothing.
    pub(super) fn encode(&self) -> Value {
        let all = |items: &[Self]| items.iter().map(Self::encode).collect();
        match self {
            Self::Null | Self::Bool(_) | Self::Text(_) => self.to_json(),
            Self::Int(number) => serde_json::Number::from_i128(*number)
                .map_or_else(|| tagged("int", number.to_string().into()), Value::Number),
            Self::Float(number) if number.is_finite() => (*number).into(),
            Self::Float(number) => tagged("float", number.to_string().into()),
            Self::Decimal(digits) => tagged("decimal", digits.as_str().into()),
            Self::Plain(text) => tagged("plain", text.as_str().into()),
            Self::Date(date) => tagged("date", date.to_string().into()),
            Self::DateTime(time, zone) => tagged("datetime", json!([time.to_string(), zone])),
            Self::TimeDelta(length) => {
                tagged("timedelta", i64::try_from(length.as_micros()).unwrap_or(i64::MAX).into())
            }
            Self::List(items) => all(items),
            Self::Tuple(items) => tagged("tuple", all(items)),
            Self::Map(members) => encode_map(members).into(),
        }
    }

    /// Reads what [`encode`](Self::encode) wrote.
    pub(super) fn decode(value: &Value) -> Self {
        match value {
            Value::Array(items) => Self::List(items.iter().map(Self::decode).collect()),
            Value::Object(object) => decode_object(object).unwrap_or_else(|| {
                let member =
                    |(key, value): (&String, _)| (key.as_str().into(), Self::decode(value));
                Self::Map(object.iter().map(member).collect())
            }),
            scalar => Self::from_json(scalar),
        }
    }

    /// Takes ordinary JSON, in which no key is special.
    pub(super) fn from_json(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(truth) => Self::Bool(*truth),
            Value::Number(number) => match number.as_i128() {
                Some(whole) => Self::Int(whole),
                None => Self::Float(number.as_f64().unwrap_or(f64::NAN)),
            },
            Value::String(text) => text.as_str().into(),
            Value::Array(items) => Self::List(items.iter().map(Self::from_json).collect()),
            Value::Object(object) => Self::Map(
                object.iter().map(|(key, it)| (key.as_str().into(), Self::from_json(it))).collect(),
            ),
        }
    }

    /// The nearest ordinary JSON. Dates become ISO 8601 text, and a `timedelta` its seconds.
    pub(super) fn to_json(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Bool(truth) => (*truth).into(),
            Self::Int(number) => serde_json::Number::from_i128(*number)
                .map_or_else(|| (*number as f64).into(), Value::Number),
            Self::Float(number) => (*number).into(),
            Self::Text(text) | Self::Plain(text) | Self::Decimal(text) => text.as_str().into(),
            Self::Date(date) => date.to_string().into(),
            Self::DateTime(time, zone) => iso_8601(*time, zone.as_deref()).into(),
            Self::TimeDelta(length) => length.as_secs_f64().into(),
            Self::List(items) | Self::Tuple(items) => items.iter().map(Self::to_json).collect(),
            Self::Map(members) => {
                let members = members.iter().map(|(key, value)| (key.to_name(), value.to_json()));
                Value::Object(members.collect())
            }
        }
    }

    /// As a key, where keys must be text.
    pub(super) fn to_name(&self) -> String {
        match self.to_json() {
            Value::String(text) => text,
            other => other.to_string(),
        }
    }

    /// Changes each text that Airflow would render as a template: all but the keys of maps.
    pub(super) fn change_texts<E>(
        &mut self,
        change: &mut impl FnMut(&str) -> Result<String, E>,
    ) -> Result<(), E> {
        match self {
            Self::Text(text) => change(text).map(|changed| *text = changed),
            Self::List(items) | Self::Tuple(items) => {
                items.iter_mut().try_for_each(|item| item.change_texts(change))
            }
            Self::Map(members) => {
                members.iter_mut().try_for_each(|(_, value)| value.change_texts(change))
            }
            _ => Ok(()),
        }
    }
}

impl From<&str> for Data {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

/// The stored form of a map.
pub(super) fn encode_map(members: &[(Data, Data)]) -> Map<String, Value> {
    let name = |(key, _): &(Data, Data)| match key {
        Data::Text(name) if name != KIND && name != ORDER => Some(name.clone()),
        _ => None,
    };
    let Some(names) = members.iter().map(name).collect::<Option<Vec<_>>>() else {
        let pairs = members.iter().map(|(key, value)| json!([key.encode(), value.encode()]));
        return Map::from_iter([(KIND.into(), "map".into()), ("value".into(), pairs.collect())]);
    };
    let values = members.iter().map(|(_, value)| value.encode());
    let mut object: Map<_, _> = names.iter().cloned().zip(values).collect();
    if !names.is_sorted() {
        object.insert(ORDER.into(), names.into());
    }
    object
}

fn tagged(kind: &str, value: Value) -> Value {
    json!({KIND: kind, "value": value})
}

/// Gives `None` for an object that is in none of the special forms.
fn decode_object(object: &Map<String, Value>) -> Option<Data> {
    if let Some(order) = object.get(ORDER) {
        let member = |name: &Value| {
            let name = name.as_str()?;
            Some((name.into(), Data::decode(object.get(name)?)))
        };
        return order.as_array()?.iter().map(member).collect::<Option<_>>().map(Data::Map);
    }
    let value = object.get("value")?;
    Some(match object.get(KIND)?.as_str()? {
        "int" => value.as_str()?.parse().map_or_else(|_| Data::from_json(value), Data::Int),
        "decimal" => Data::Decimal(value.as_str()?.into()),
        "time" => Data::from_json(value),
        "set" | "frozenset" => Data::decode(value),
        "float" => Data::Float(value.as_str()?.parse().ok()?),
        "plain" => Data::Plain(value.as_str()?.into()),
        "date" => Data::Date(value.as_str()?.parse().ok()?),
        "datetime" => {
            Data::DateTime(value[0].as_str()?.parse().ok()?, value[1].as_str().map(Into::into))
        }
        "timedelta" => Data::TimeDelta(SignedDuration::from_micros(value.as_i64()?)),
        "tuple" => Data::Tuple(value.as_array()?.iter().map(Data::decode).collect()),
        "map" => {
            let pair = |pair: &Value| (Data::decode(&pair[0]), Data::decode(&pair[1]));
            Data::Map(value.as_array()?.iter().map(pair).collect())
        }
        _ => return None,
    })
}

fn iso_8601(time: DateTime, zone: Option<&str>) -> String {
    let Some(zone) = zone else { return time.to_string() };
    match time.in_tz(zone) {
        Ok(zoned) => zoned.timestamp().display_with_offset(zoned.offset()).to_string(),
        Err(_) => format!("{time}{zone}"),
    }
}
