//! The methods of Python's text and lists that `minijinja-contrib` lacks, or has otherwise.

use std::sync::LazyLock;

use minijinja::formatting::{FormatStyle, format};
use minijinja::value::{Tuple, ValueKind};
use minijinja::{Error, State, Value};
use minijinja_contrib::pycompat::unknown_method_callback;
use regex::Regex;

use super::arguments::{bind, defined, number};
use super::{invalid, text};

pub(super) fn call(
    state: &mut State<'_, '_>,
    value: &Value,
    method: &str,
    args: &[Value],
) -> Result<Value, Error> {
    let Some(text) = value.as_str() else {
        if method == "index" && value.kind() == ValueKind::Seq {
            let [item] = bind(args, ["value"])?;
            let found = value.try_iter()?.position(|it| Some(it) == item.value);
            return found.map(Value::from).ok_or_else(|| invalid("the list has no such item"));
        }
        return unknown_method_callback(state, value, method, args);
    };
    Ok(match method {
        "zfill" | "ljust" | "rjust" | "center" => pad(state, text, method, args)?.into(),
        "removeprefix" | "removesuffix" => {
            let [part] = bind(args, ["text"])?;
            let rest = match method {
                "removeprefix" => text.strip_prefix(part.text()?),
                _ => text.strip_suffix(part.text()?),
            };
            rest.unwrap_or(text).into()
        }
        "partition" | "rpartition" => {
            let [separator] = bind(args, ["sep"])?;
            let separator = separator.text()?;
            let (found, missing) = match method {
                "partition" => (text.split_once(separator), [text, "", ""]),
                _ => (text.rsplit_once(separator), ["", "", text]),
            };
            let parts = found.map_or(missing, |(before, after)| [before, separator, after]);
            Tuple::new(parts.map(Value::from).into()).into()
        }
        "split" | "rsplit" => split(text, method == "rsplit", args)?.into(),
        "index" => {
            let found = unknown_method_callback(state, value, "find", args)?;
            Some(found)
                .filter(|it| *it != (-1).into())
                .ok_or_else(|| invalid("the text is not there"))?
        }
        "title" => {
            let mut is_in_word = false;
            let recase = |letter: char| {
                let was_in_word = std::mem::replace(&mut is_in_word, letter.is_alphabetic());
                if was_in_word {
                    letter.to_lowercase().to_string()
                } else {
                    letter.to_uppercase().to_string()
                }
            };
            text.chars().map(recase).collect::<String>().into()
        }
        "join" => {
            let [items] = bind(args, ["iterable"])?;
            let texts = items
                .required()?
                .try_iter()?
                .map(|it| it.to_str().filter(|_| it.as_str().is_some()));
            let texts = texts.collect::<Option<Vec<_>>>();
            texts
                .ok_or_else(|| invalid("`join` takes only texts; use the filter"))?
                .join(text)
                .into()
        }
        _ => return unknown_method_callback(state, value, method, args),
    })
}

pub(super) fn pad(
    state: &State<'_, '_>,
    text: &str,
    method: &str,
    args: &[Value],
) -> Result<String, Error> {
    let [width, filler] = bind(args, ["width", "fillchar"])?;
    let width = usize::try_from(width.whole::<i64>()?).unwrap_or(0);
    let missing = width.saturating_sub(text.chars().count());
    state.consume_fuel(missing as u64)?;
    if method == "zfill" {
        let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
        return Ok(format!("{sign}{}{digits}", "0".repeat(missing)));
    }
    let before = match method {
        "ljust" => 0,
        "rjust" => missing,
        _ => missing / 2 + (missing & width & 1),
    };
    let filler = filler.text_or(" ")?;
    Ok(format!("{}{text}{}", filler.repeat(before), filler.repeat(missing - before)))
}

fn split(text: &str, is_from_right: bool, args: &[Value]) -> Result<Vec<String>, Error> {
    let [separator, limit] = bind(args, ["sep", "maxsplit"])?;
    let limit = usize::try_from(limit.whole_or(-1_i64)?).unwrap_or(usize::MAX);
    let turn =
        |text: &str| if is_from_right { text.chars().rev().collect() } else { text.to_owned() };
    let (text, mut parts) = (turn(text), Vec::new());
    if separator.value.is_some() {
        let separator = Some(turn(separator.text()?)).filter(|it| !it.is_empty());
        let separator = separator.ok_or_else(|| invalid("the separator is empty"))?;
        parts.extend(text.splitn(limit.saturating_add(1), &separator).map(turn));
    } else {
        let mut rest = text.trim_start();
        while !rest.is_empty() {
            let cut = rest.split_once(char::is_whitespace).filter(|_| parts.len() < limit);
            let (word, after) = cut.unwrap_or((rest, ""));
            parts.push(turn(word));
            rest = after.trim_start();
        }
    }
    if is_from_right {
        parts.reverse();
    }
    Ok(parts)
}

/// Python's `pattern % values`.
pub(super) fn interpolate(pattern: &str, values: &Value) -> Result<String, Error> {
    static FIELD: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"%(?:\(([^)]*)\))?([-+ #0-9.]*)(.?)").ok());
    let mut unused = match values.is_tuple() {
        true => values.try_iter()?.collect::<Vec<_>>().into_iter(),
        false => vec![values.clone()].into_iter(),
    };
    let (mut filled, mut copied) = (String::new(), 0);
    for field in FIELD.iter().flat_map(|it| it.captures_iter(pattern)) {
        filled += &pattern[copied..field.get_match().start()];
        copied = field.get_match().end();
        filled += &match (field.get(1), &field[3]) {
            (_, "%") => "%".into(),
            (Some(key), kind) => fill(&field[2], kind, values.get_item(&key.as_str().into())?)?,
            (None, kind) => {
                let value = unused.next().ok_or_else(|| invalid("the format needs more values"))?;
                fill(&field[2], kind, value)?
            }
        };
    }
    let may_be_unused =
        !values.is_tuple() && matches!(values.kind(), ValueKind::Map | ValueKind::Seq);
    if unused.next().is_some() && !may_be_unused {
        return Err(invalid("the format has no place for some of the values"));
    }
    Ok(filled + &pattern[copied..])
}

fn fill(options: &str, kind: &str, value: Value) -> Result<String, Error> {
    let (kind, value) = match (kind, number(&defined(value.clone())?)) {
        ("s", _) => ("s", text::of(&value)?.into()),
        ("r", _) => ("s", text::repr(&value, 0)?.into()),
        ("d" | "i", Some(number)) if !value.is_integer() => ("d", (number as i128).into()),
        ("c", _) | (_, Some(_)) => (kind, value),
        _ => return Err(invalid(format!("`%{kind}` takes a number; convert it with `| int`"))),
    };
    format(FormatStyle::Printf, &format!("%{options}{kind}"), &[value])
}
