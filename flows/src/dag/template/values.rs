//! A file's and a task's values, as a template holds them.

use std::fmt;
use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Object, ObjectRepr, Tuple};

use super::time::Time;
use super::timedelta::TimeDelta;
use crate::dag::data::Data;

/// It prints exactly, and takes part in no arithmetic until it is converted.
#[derive(Debug)]
pub(super) struct Decimal(pub(super) String);

impl Object for Decimal {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn is_true(self: &Arc<Self>) -> bool {
        self.0.parse() != Ok(0.0)
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub(super) fn of_data(data: &Data) -> Value {
    match data {
        Data::Null => ().into(),
        Data::Bool(truth) => (*truth).into(),
        Data::Int(number) => of_whole(*number),
        Data::Float(number) => (*number).into(),
        Data::Text(text) | Data::Plain(text) => text.into(),
        Data::Decimal(digits) => Value::from_object(Decimal(digits.clone())),
        Data::Date(date) => Time::Date(*date).into(),
        Data::DateTime(clock, zone) => {
            Time::on_clock(*clock, zone.as_deref()).map_or_else(Value::from, Value::from)
        }
        Data::TimeDelta(length) => TimeDelta(*length).into(),
        Data::List(items) => items.iter().map(of_data).collect::<Vec<_>>().into(),
        Data::Tuple(items) => Tuple::new(items.iter().map(of_data).collect()).into(),
        Data::Map(members) => {
            Value::from_pairs(members.iter().map(|(key, value)| (of_data(key), of_data(value))))
        }
    }
}

pub(super) fn of_json(json: &serde_json::Value) -> Value {
    of_data(&Data::from_json(json))
}

/// Keeps the order of an object's members, as Python does.
pub(super) fn parse_json(text: &str) -> Result<Value, minijinja::Error> {
    serde_json::from_str(text).map_err(|error| super::invalid(format!("this is not JSON: {error}")))
}

pub(super) fn of_whole(number: i128) -> Value {
    i64::try_from(number).map_or_else(|_| number.into(), Value::from)
}
