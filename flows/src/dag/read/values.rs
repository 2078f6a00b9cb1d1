//! Truth values, numbers, and the values that are handed to templates and functions.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::keys::{Keys, Setting};
use super::tree::{Shape, Style};
use crate::dag::data::Data;
use crate::dag::scalar;

/// A map with `__type__`, which dag-factory turns into a Python object.
pub(super) struct Typed<'a> {
    pub(super) path: String,
    pub(super) keys: Keys<'a>,
}

impl<'a> Typed<'a> {
    /// The last part of its path.
    pub(super) fn class(&self) -> &str {
        self.path.rsplit('.').next().unwrap_or_default()
    }

    pub(super) fn positional(&self) -> Vec<Setting<'a>> {
        self.keys.get("__args__").map(|it| it.items()).unwrap_or_default()
    }

    /// Each of these parameters, given by name or by position. Any other is an error.
    pub(super) fn arguments<const N: usize>(
        &self,
        names: [&'static str; N],
    ) -> Option<[Option<Setting<'a>>; N]> {
        let positional = self.positional();
        let is_other = |name: &&str| !names.contains(name) && !name.starts_with("__");
        let other = self.keys.names().find(is_other).and_then(|name| self.keys.find(name));
        if let Some(other) = other.as_ref().or(positional.get(N)) {
            let message = format!("Musher's `{}` takes no such `{}`", self.class(), other.name());
            return other.refuse("bad-value", message, crate::offer(other.name(), names));
        }
        let mut positional = positional.into_iter();
        Some(names.map(|name| self.keys.get(name).or(positional.next().filter(|it| !it.is_null()))))
    }
}

impl<'a> Setting<'a> {
    pub(super) fn flag(&self) -> Option<bool> {
        let text = self.text()?;
        let flag = truth(&text).or_else(|| self.expected("`true` or `false`"))?;
        let is_text =
            self.node.bare().is_none() || scalar::resolve(&text) != Some(Data::Bool(flag));
        if is_text && !flag {
            let message = "this is text, which Musher reads as false and Airflow does not";
            self.differs(message, "write `false`, with no quotes");
        }
        Some(flag)
    }

    /// Its text, with a number in any of YAML's spellings brought to the usual one.
    pub(super) fn numeral(&self) -> Option<String> {
        let text = self.text()?;
        Some(match self.node.bare().and_then(|_| scalar::resolve(&text)) {
            Some(Data::Int(whole)) => whole.to_string(),
            Some(Data::Float(number)) => number.to_string(),
            _ => text.trim().into(),
        })
    }

    pub(super) fn number<T>(&self, range: RangeInclusive<T>) -> Option<T>
    where
        T: FromStr + PartialOrd + Display,
    {
        let number = self.numeral()?.parse().ok().filter(|number| range.contains(number));
        number.or_else(|| {
            self.expected(&format!("a number from {} to {}", range.start(), range.end()))
        })
    }

    /// The value that Python would be given, with its references kept.
    pub(super) fn data(&self) -> Option<Data> {
        match &self.node.shape {
            Shape::Scalar { style: Style::PythonName, .. } => {
                self.expected("a value, since only `python_callable` can be a Python name")
            }
            Shape::Scalar { style: Style::Bare, .. } => self.bare_data(),
            Shape::Scalar { .. } => self.by_reference().map(Data::Text),
            Shape::List { is_tuple, .. } => {
                let items = self.items().iter().map(Self::data).collect::<Option<_>>()?;
                Some(if *is_tuple { Data::Tuple(items) } else { Data::List(items) })
            }
            Shape::Map(_) => match self.typed() {
                Some(typed) => self.object(&typed),
                None => self.map().map(Data::Map),
            },
        }
    }

    fn bare_data(&self) -> Option<Data> {
        let text = self.value_by_reference()?;
        if !self.references().is_empty() {
            return Some(Data::Plain(text));
        }
        scalar::resolve(&text).or_else(|| self.expected("a real date or number, or text in quotes"))
    }

    pub(super) fn map(&self) -> Option<Vec<(Data, Data)>> {
        let (mut map, mut seen) = (Vec::new(), HashSet::new());
        for member in self.members() {
            if ["__and__", "__or__"].contains(&member.name()) {
                return member.refuse(
                    "unsupported",
                    "Musher has no datasets to combine",
                    "remove it",
                );
            }
            let key = member.of_key().data()?;
            if !seen.insert(identity(&key)) {
                let message =
                    format!("to Python, `{}` is the same as an earlier key", member.name());
                return member.refuse("duplicate-key", message, "put it in quotes");
            }
            map.push((key, member.data()?));
        }
        Some(map)
    }

    fn object(&self, typed: &Typed<'a>) -> Option<Data> {
        match typed.path.as_str() {
            "datetime.timedelta" | "pendulum.duration" => typed.length().map(Data::TimeDelta),
            "datetime.date" | "pendulum.date" => Some(Data::Date(typed.time()?.0.date())),
            "datetime.datetime" | "pendulum.datetime" => {
                let (time, zone) = typed.time()?;
                let implied = typed.path.starts_with("pendulum").then(|| "UTC".into());
                Some(Data::DateTime(time, zone.map(|zone| zone.to_string()).or(implied)))
            }
            "builtins.tuple" => {
                let [items] = typed.arguments(["iterable"])?;
                items.map_or(Some(Vec::new()), |items| items.list()).map(Data::Tuple)
            }
            path => {
                let message =
                    format!("Musher runs no Python as it reads, so it cannot make a `{path}`");
                let remedy = "give plain values, a date, a `datetime` or a `timedelta`, and make \
                              the object in the function";
                self.refuse("unsupported", message, remedy)
            }
        }
    }

    pub(super) fn list(&self) -> Option<Vec<Data>> {
        match self.data()? {
            Data::List(items) | Data::Tuple(items) => Some(items),
            _ => self.expected("a list"),
        }
    }

    /// A map of text, with its references kept.
    pub(super) fn texts(&self) -> Option<BTreeMap<String, String>> {
        let member = |it: &Self| Some((it.of_key().by_reference()?, it.by_reference()?));
        self.members().iter().map(member).collect()
    }

    pub(super) fn typed(&self) -> Option<Typed<'a>> {
        self.node.member("__type__")?;
        let keys = self.keys()?;
        Some(Typed { path: keys.get("__type__")?.text()?, keys })
    }
}

/// As YAML 1.1 has it, though in any case of letters.
pub(super) fn truth(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// To Python, `1`, `1.0` and `true` are one key.
fn identity(key: &Data) -> String {
    match key {
        Data::Bool(truth) => u8::from(*truth).to_string(),
        Data::Int(whole) => whole.to_string(),
        Data::Float(number) => number.to_string(),
        other => format!("{other:?}"),
    }
}
