//! Python's way of passing arguments: each by its position or by its name.

use minijinja::{Error, ErrorKind, Value};

use super::invalid;
use super::text::type_name;

/// An argument, which may have been left out. `None` counts as left out.
#[derive(Clone)]
pub(super) struct Argument {
    name: &'static str,
    pub(super) value: Option<Value>,
}

/// Matches what a call gives to the parameters of these names.
pub(super) fn bind<const N: usize>(
    given: &[Value],
    names: [&'static str; N],
) -> Result<[Argument; N], Error> {
    let mut bound = names.map(|name| Argument { name, value: None });
    let (positional, named) = split(given);
    if positional.len() > N {
        return Err(ErrorKind::TooManyArguments.into());
    }
    for (argument, value) in bound.iter_mut().zip(positional) {
        argument.value = Some(value.clone());
    }
    for (name, value) in named {
        let argument = bound.iter_mut().find(|it| it.name == name && it.value.is_none());
        let argument = argument.ok_or_else(|| invalid(format!("`{name}` is no argument here")))?;
        argument.value = Some(value);
    }
    for argument in &mut bound {
        argument.value = argument.value.take().map(defined).transpose()?.filter(|it| !it.is_none());
    }
    Ok(bound)
}

/// Those that are given by position, and those by name.
pub(super) fn split(given: &[Value]) -> (&[Value], Vec<(String, Value)>) {
    match given.split_last() {
        Some((named, positional)) if named.is_kwargs() => {
            let entry = |name: Value| Some((name.to_string(), named.get_item(&name).ok()?));
            (positional, named.try_iter().into_iter().flatten().filter_map(entry).collect())
        }
        _ => (given, Vec::new()),
    }
}

pub(super) fn defined(value: Value) -> Result<Value, Error> {
    if value.is_undefined() { Err(ErrorKind::UndefinedError.into()) } else { Ok(value) }
}

/// A whole number. `True` is one too, and `1.0` is not.
pub(super) fn whole(value: &Value) -> Option<i128> {
    match value.kind() {
        minijinja::value::ValueKind::Bool => Some(value.is_true().into()),
        _ if value.is_integer() => value.clone().try_into().ok(),
        _ => None,
    }
}

pub(super) fn number(value: &Value) -> Option<f64> {
    match whole(value) {
        Some(whole) => Some(whole as f64),
        None => value.clone().try_into().ok().filter(|_| value.is_number()),
    }
}

impl Argument {
    pub(super) fn required(&self) -> Result<&Value, Error> {
        self.value.as_ref().ok_or_else(|| invalid(format!("`{}` is missing", self.name)))
    }

    pub(super) fn text(&self) -> Result<&str, Error> {
        self.required()?.as_str().ok_or_else(|| self.must_be("text"))
    }

    pub(super) fn text_or<'a>(&'a self, default: &'a str) -> Result<&'a str, Error> {
        if self.value.is_some() { self.text() } else { Ok(default) }
    }

    pub(super) fn whole<T: TryFrom<i128>>(&self) -> Result<T, Error> {
        let whole = whole(self.required()?).ok_or_else(|| self.must_be("a whole number"))?;
        T::try_from(whole).map_err(|_| invalid(format!("`{}` is out of range", self.name)))
    }

    pub(super) fn whole_or<T: TryFrom<i128>>(&self, default: T) -> Result<T, Error> {
        if self.value.is_some() { self.whole() } else { Ok(default) }
    }

    pub(super) fn number_or_zero(&self) -> Result<f64, Error> {
        self.value.as_ref().map_or(Some(0.0), number).ok_or_else(|| self.must_be("a number"))
    }

    pub(super) fn is_true(&self) -> bool {
        self.value.as_ref().is_some_and(Value::is_true)
    }

    fn must_be(&self, kind: &str) -> Error {
        let given = self.value.as_ref().map_or("NoneType", type_name);
        invalid(format!("`{}` must be {kind}, and is of the type `{given}`", self.name))
    }
}
