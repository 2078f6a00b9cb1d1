//! Airflow's filters, and those of Jinja2's that MiniJinja lacks or has otherwise.

use minijinja::value::{Rest, Tuple, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, State, Value};
use percent_encoding::utf8_percent_encode;

use super::arguments::{Argument, bind, defined, number, split, whole};
use super::text::{self, Json};
use super::time::Time;
use super::values::{Decimal, of_whole};
use super::{invalid, methods, operators};
use crate::secrets::IN_URLS;

type Filter = fn(&mut State<'_, '_>, &Value, &[Value]) -> Result<Value, Error>;

pub(super) fn add_filters(environment: &mut Environment<'_>) {
    let filters: [(&str, Filter); 17] = [
        ("abs", abs),
        ("center", center),
        ("float", float),
        ("format", format),
        ("int", int),
        ("join", join),
        ("max", |_, value, args| extreme(value, args, std::cmp::Ordering::Greater)),
        ("min", |_, value, args| extreme(value, args, std::cmp::Ordering::Less)),
        ("replace", replace),
        ("round", round),
        ("string", |_, value, _| text::of(value).map(Value::from)),
        ("sum", sum),
        ("title", title),
        ("tojson", tojson),
        ("truncate", truncate),
        ("urlencode", urlencode),
        ("wordcount", wordcount),
    ];
    for (name, filter) in filters {
        let call = move |state: &mut State<'_, '_>, value: Value, rest: Rest<ValueOrKwargs>| {
            filter(state, &defined(value)?, &rest.into_values())
        };
        environment.add_filter(name, call);
    }
    environment.add_filter("ts", |time: Value| with_time(&time, |time| Ok(time.iso('T'))));
    for (name, pattern) in [
        ("ds", "%F"),
        ("ds_nodash", "%Y%m%d"),
        ("ts_nodash", "%Y%m%dT%H%M%S"),
        ("ts_nodash_with_tz", "%Y%m%dT%H%M%S%z"),
    ] {
        environment
            .add_filter(name, move |time: Value| with_time(&time, |it| it.strftime(pattern)));
    }
}

fn with_time(
    value: &Value,
    spell: impl Fn(&Time) -> Result<String, Error>,
) -> Result<Value, Error> {
    match value.downcast_object_ref() {
        Some(time) => spell(time).map(Value::from),
        None if value.is_none() => Ok(value.clone()),
        None => Err(invalid("this filter takes a time")),
    }
}

fn abs(_: &mut State<'_, '_>, value: &Value, _: &[Value]) -> Result<Value, Error> {
    let of_float = || number(value).map(|it| it.abs().into());
    let size = whole(value).and_then(i128::checked_abs).map(of_whole).or_else(of_float);
    size.ok_or_else(|| invalid("`abs` takes a number"))
}

fn center(state: &mut State<'_, '_>, value: &Value, args: &[Value]) -> Result<Value, Error> {
    let [width] = bind(args, ["width"])?;
    methods::pad(state, &text::of(value)?, "center", &[width.whole_or(80)?.into()]).map(Value::from)
}

fn parse_float(value: &Value) -> Option<f64> {
    let text = value.as_str().or(value.downcast_object_ref().map(|Decimal(digits)| &**digits));
    number(value).or_else(|| without_separators(text?)?.parse().ok())
}

/// Python takes `1_000`.
fn without_separators(text: &str) -> Option<String> {
    let groups: Vec<_> = text.trim().split('_').collect();
    let is_between_digits = |pair: &[&str]| {
        pair[0].ends_with(char::is_numeric) && pair[1].starts_with(char::is_numeric)
    };
    groups.windows(2).all(is_between_digits).then(|| groups.concat())
}

fn float(_: &mut State<'_, '_>, value: &Value, args: &[Value]) -> Result<Value, Error> {
    let [default] = bind(args, ["default"])?;
    Ok(parse_float(value).map(Value::from).or(default.value).unwrap_or(0.0.into()))
}

fn int(_: &mut State<'_, '_>, value: &Value, args: &[Value]) -> Result<Value, Error> {
    let [default, base] = bind(args, ["default", "base"])?;
    let base = Some(base.whole_or(10_u32)?).filter(|base| (2..=36).contains(base));
    let base = base.ok_or_else(|| invalid("the base must be from 2 to 36"))?;
    let prefix =
        [(2, "0b"), (8, "0o"), (16, "0x")].iter().find(|it| it.0 == base).map_or("", |it| it.1);
    let parsed = value.as_str().and_then(without_separators).and_then(|text| {
        i128::from_str_radix(text.strip_prefix(prefix).unwrap_or(&text), base).ok()
    });
    let cut = || parse_float(value).filter(|it| it.is_finite()).map(|it| it as i128);
    Ok(whole(value).or(parsed).or_else(cut).map(of_whole).or(default.value).unwrap_or(0.into()))
}

fn format(_: &mut State<'_, '_>, value: &Value, args: &[Value]) -> Result<Value, Error> {
    let values = match split(args) {
        (positional, named) if named.is_empty() => Tuple::new(positional.into()).into(),
        (_, named) => Value::from_pairs(named),
    };
    methods::interpolate(&text::of(value)?, &values).map(Value::from)
}

/// The items, or with an attribute such as `owner.name`, that of each.
fn items(value: &Value, attribute: &Argument) -> Result<Vec<Value>, Error> {
    let path = attribute.value.as_ref().map(Value::to_string);
    let step = |item: Value, part: &str| {
        defined(item.get_item(&part.parse::<i64>().map_or(part.into(), Value::from))?)
    };
    if value.is_none() {
        return Err(invalid("`None` has no items"));
    }
    let pick = |item| path.iter().flat_map(|path| path.split('.')).try_fold(item, step);
    value.try_iter()?.map(pick).collect()
}

fn join(state: &mut State<'_, '_>, value: &Value, args: &[Value]) -> Result<Value, Error> {
    let [separator, attribute] = bind(args, ["d", "attribute"])?;
    let separator = separator.value.as_ref().map(text::of).transpose()?.unwrap_or_default();
    let texts = items(value, &attribute)?.iter().map(text::of).collect::<Result<Vec<_>, _>>()?;
    state.consume_fuel((separator.len() * texts.len() / 16) as u64)?;
    Ok(texts.join(&separator).into())
}

fn extreme(value: &Value, args: &[Value], wanted: std::cmp::Ordering) -> Result<Value, Error> {
    let [heeds_case, attribute] = bind(args, ["case_sensitive", "attribute"])?;
    let keys = items(value, &attribute)?.into_iter().map(|key| match key.as_str() {
        Some(text) if !heeds_case.is_true() => text.to_lowercase().into(),
        _ => key,
    });
    let mut all = keys.zip(value.try_iter()?);
    let Some(mut best) = all.next() else { return Ok(Value::UNDEFINED) };
    for next in all {
        let order = operators::order(&next.0, &best.0);
        if order.ok_or_else(|| invalid("values of several types cannot be compared"))? == wanted {
            best = next;
        }
    }
    Ok(best.1)
}

fn replace(state: &mut State<'_, '_>, value: &Value, args: &[Value]) -> Result<Value, Error> {
    let [old, new, count] = bind(args, ["old", "new", "count"])?;
    let (subject, old, new) =
        (text::of(value)?, text::of(old.required()?)?, text::of(new.required()?)?);
    let count = usize::try_from(count.whole_or(-1_i64)?).unwrap_or(usize::MAX);
    state.consume_fuel((subject.matches(&old).take(count).count() * new.len() / 16) as u64)?;
    Ok(subject.replacen(&old, &new, count).into())
}

fn round(_: &mut State<'_, '_>, value: &Value, args: &[Value]) -> Result<Value, Error> {
    let [precision, method] = bind(args, ["precision", "method"])?;
    let precision = precision.whole_or(0_i8)?;
    let scale = 10_f64.powi(precision.into());
    let unrounded = number(value).ok_or_else(|| invalid("`round` takes a number"))?;
    let rounded = match (method.text_or("common")?, usize::try_from(precision)) {
        ("ceil", _) => return Ok(((unrounded * scale).ceil() / scale + 0.0).into()),
        ("floor", _) => return Ok(((unrounded * scale).floor() / scale + 0.0).into()),
        ("common", Ok(_)) if whole(value).is_some() => {
            return Ok(whole(value).map(of_whole).into());
        }
        // Printing rounds the number's exact value, as Python does.
        ("common", Ok(digits)) => format!("{unrounded:.digits$}").parse().unwrap_or(unrounded),
        ("common", Err(_)) => {
            (unrounded * scale).round_ties_even() * 10_f64.powi(-i32::from(precision))
        }
        _ => return Err(invalid("the method must be `common`, `ceil` or `floor`")),
    };
    Ok(if whole(value).is_some() { of_whole(rounded as i128) } else { rounded.into() })
}

fn sum(state: &mut State<'_, '_>, value: &Value, args: &[Value]) -> Result<Value, Error> {
    let [attribute, start] = bind(args, ["attribute", "start"])?;
    let add = |total: Value, item: Value| operators::apply(state, "+", &total, &item);
    items(value, &attribute)?.into_iter().try_fold(start.value.unwrap_or(0.into()), add)
}

fn title(_: &mut State<'_, '_>, value: &Value, _: &[Value]) -> Result<Value, Error> {
    let capitalize = |word: &str| {
        let (first, rest) = word.split_at(word.ceil_char_boundary(1));
        first.to_uppercase() + &rest.to_lowercase()
    };
    let ends_word = |it: char| it.is_whitespace() || "-({[<".contains(it);
    Ok(text::of(value)?.split_inclusive(ends_word).map(capitalize).collect::<String>().into())
}

fn tojson(_: &mut State<'_, '_>, value: &Value, args: &[Value]) -> Result<Value, Error> {
    let [indent] = bind(args, ["indent"])?;
    let indent = indent.value.is_some().then(|| indent.whole()).transpose()?;
    let json = Json { indent, sorts_keys: true }.write(value, 0)?;
    let escape = |json: String, it: char| json.replace(it, &format!("\\u{:04x}", u32::from(it)));
    Ok("<>&'".chars().fold(json, escape).into())
}

/// `minijinja-contrib`'s takes its arguments only by name.
fn truncate(state: &mut State<'_, '_>, value: &Value, args: &[Value]) -> Result<Value, Error> {
    let names = ["length", "killwords", "end", "leeway"];
    let given = names.into_iter().zip(bind(args, names)?);
    let named = given.filter_map(|(name, argument)| Some((name, argument.value?)));
    minijinja_contrib::filters::truncate(state, value, named.collect())
}

fn urlencode(_: &mut State<'_, '_>, value: &Value, _: &[Value]) -> Result<Value, Error> {
    let quote =
        |value: &Value| Ok::<_, Error>(utf8_percent_encode(&text::of(value)?, IN_URLS).to_string());
    let pair = |item: Value| {
        let (name, value) = match value.kind() {
            ValueKind::Map => (item.clone(), value.get_item(&item)?),
            _ if item.len() == Some(2) => (item.get_item_by_index(0)?, item.get_item_by_index(1)?),
            _ => return Err(invalid("`urlencode` takes text, a map or a list of pairs")),
        };
        Ok(format!("{}={}", quote(&name)?, quote(&value)?).replace("%20", "+"))
    };
    Ok(match value.kind() {
        ValueKind::Map | ValueKind::Seq | ValueKind::Iterable => {
            value.try_iter()?.map(pair).collect::<Result<Vec<_>, _>>()?.join("&").into()
        }
        _ => quote(value)?.replace("%2F", "/").into(),
    })
}

fn wordcount(_: &mut State<'_, '_>, value: &Value, _: &[Value]) -> Result<Value, Error> {
    let text = text::of(value)?;
    let words = text.split(|it: char| !it.is_alphanumeric() && it != '_');
    Ok(words.filter(|word| !word.is_empty()).count().into())
}
