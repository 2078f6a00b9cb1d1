//! Python's operators, as filters.

use std::cmp::Ordering;

use minijinja::value::{Rest, Tuple, ValueKind};
use minijinja::{Environment, Error, State, Value};

use super::arguments::{defined, number, whole};
use super::text::type_name;
use super::time::Time;
use super::timedelta::{self, TimeDelta};
use super::{invalid, methods};

const OPERATORS: [&str; 15] =
    ["+", "-", "*", "/", "//", "%", "**", "==", "!=", "<", "<=", ">", ">=", "(in)", "(not in)"];

pub(super) fn add_filters(environment: &mut Environment<'_>) {
    for name in OPERATORS {
        environment.add_filter(name, move |state: &State<'_, '_>, left: Value, right: Value| {
            apply(state, name, &left, &right)
        });
    }
    for (name, aliases) in [
        ("<", &["<", "lt", "lessthan"][..]),
        ("<=", &["<=", "le"]),
        (">", &[">", "gt", "greaterthan"]),
        (">=", &[">=", "ge"]),
    ] {
        for alias in aliases {
            environment
                .add_test(*alias, move |left: Value, right: Value| compare(name, &left, &right));
        }
    }
    environment.add_filter("(negate)", |state: &State<'_, '_>, value: Value| {
        let is_signed =
            number(&value).is_some() || value.downcast_object_ref::<TimeDelta>().is_some();
        let refusal = || invalid(format!("a `{}` cannot be negated", type_name(&value)));
        if is_signed { apply(state, "*", &value, &Value::from(-1)) } else { Err(refusal()) }
    });
    environment.add_filter(
        "(chain)",
        |state: &State<'_, '_>, mut left: Value, rest: Rest<Value>| {
            for [name, right] in rest.as_chunks().0 {
                if !apply(state, name.as_str().unwrap_or_default(), &left, right)?.is_true() {
                    return Ok(false);
                }
                left = right.clone();
            }
            Ok::<_, Error>(true)
        },
    );
}

pub(super) fn apply(
    state: &State<'_, '_>,
    name: &str,
    left: &Value,
    right: &Value,
) -> Result<Value, Error> {
    let (left, right) = (&defined(left.clone())?, &defined(right.clone())?);
    let outcome = match (name, left.as_str()) {
        ("==", _) => Some((left == right).into()),
        ("!=", _) => Some((left != right).into()),
        ("<" | "<=" | ">" | ">=", _) => Some(compare(name, left, right)?.into()),
        ("(in)", _) => contains(right, left).map(Value::from),
        ("(not in)", _) => contains(right, left).map(|is_in| (!is_in).into()),
        ("%", Some(pattern)) => Some(methods::interpolate(pattern, right)?.into()),
        _ => match (whole(left).zip(whole(right)), number(left).zip(number(right))) {
            (Some((left, right)), _) => Some(on_wholes(name, left, right)?),
            (_, Some((left, right))) => Some(on_floats(name, left, right)?.into()),
            _ => on_sequences(state, name, left, right)?,
        },
    };
    match outcome {
        Some(outcome) => Ok(outcome),
        None => timedelta::apply(name, left, right)?.ok_or_else(|| mismatch(name, left, right)),
    }
}

fn mismatch(name: &str, left: &Value, right: &Value) -> Error {
    let (name, left, right) = (name.trim_matches(['(', ')']), type_name(left), type_name(right));
    invalid(format!(
        "`{name}` does not work on a `{left}` and a `{right}`; convert one, as `| int` does"
    ))
}

fn compare(name: &str, left: &Value, right: &Value) -> Result<bool, Error> {
    let order = order(&defined(left.clone())?, &defined(right.clone())?);
    let order = order.ok_or_else(|| mismatch(name, left, right))?;
    Ok(match order {
        Ordering::Less => name.starts_with('<'),
        Ordering::Equal => name.ends_with('='),
        Ordering::Greater => name.starts_with('>'),
    })
}

/// Gives `None` for two values that Python cannot order.
pub(super) fn order(left: &Value, right: &Value) -> Option<Ordering> {
    if let Some((left, right)) = whole(left).zip(whole(right)) {
        return Some(left.cmp(&right));
    }
    if let Some((left, right)) = number(left).zip(number(right)) {
        return left.partial_cmp(&right);
    }
    if let Some((left, right)) = left.downcast_object_ref::<Time>().zip(right.downcast_object_ref())
    {
        return left.order(right);
    }
    if let Some(left) = left.downcast_object_ref::<TimeDelta>() {
        return Some(left.cmp(right.downcast_object_ref()?));
    }
    if are_like_sequences(left, right) {
        let mut pairs = left.try_iter().ok()?.zip(right.try_iter().ok()?);
        return match pairs.find(|(left, right)| left != right) {
            Some((left, right)) => order(&left, &right),
            None => Some(left.len().cmp(&right.len())),
        };
    }
    Some(left.as_str()?.cmp(right.as_str()?))
}

fn is_sequence(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}

fn are_like_sequences(left: &Value, right: &Value) -> bool {
    is_sequence(left) && is_sequence(right) && left.is_tuple() == right.is_tuple()
}

fn contains(container: &Value, item: &Value) -> Option<bool> {
    match container.kind() {
        ValueKind::String => Some(container.as_str()?.contains(item.as_str()?)),
        ValueKind::Map => Some(!container.get_item(item).ok()?.is_undefined()),
        _ if is_sequence(container) => Some(container.try_iter().ok()?.any(|it| it == *item)),
        _ => None,
    }
}

fn on_wholes(name: &str, left: i128, right: i128) -> Result<Value, Error> {
    let outcome = match name {
        "+" => left.checked_add(right),
        "-" => left.checked_sub(right),
        "*" => left.checked_mul(right),
        "**" if right >= 0 => right.try_into().ok().and_then(|power| left.checked_pow(power)),
        "//" if right != 0 => floor_division(left, right).map(|(quotient, _)| quotient),
        "%" if right != 0 => floor_division(left, right).map(|(_, remainder)| remainder),
        _ => return on_floats(name, left as f64, right as f64).map(Value::from),
    };
    outcome.map(super::values::of_whole).ok_or_else(|| invalid("a number has over 127 bits"))
}

/// The remainder has the divisor's sign.
pub(super) fn floor_division(left: i128, right: i128) -> Option<(i128, i128)> {
    let (quotient, remainder) = (left.checked_div(right)?, left.checked_rem(right)?);
    let is_rounded_up = remainder != 0 && (remainder < 0) != (right < 0);
    Some(if is_rounded_up { (quotient - 1, remainder + right) } else { (quotient, remainder) })
}

fn on_floats(name: &str, left: f64, right: f64) -> Result<f64, Error> {
    let remainder = match left % right {
        0.0 => 0_f64.copysign(right),
        remainder if (remainder < 0.0) != (right < 0.0) => remainder + right,
        remainder => remainder,
    };
    Ok(match name {
        "+" => left + right,
        "-" => left - right,
        "*" => left * right,
        "**" => Some(left.powf(right))
            .filter(|power| power.is_finite())
            .ok_or_else(|| invalid("the power is no real number"))?,
        _ if right == 0.0 => return Err(invalid("a number is divided by zero")),
        "/" => left / right,
        "%" => remainder,
        _ => ((left - remainder) / right).round().copysign(left / right),
    })
}

fn on_sequences(
    state: &State<'_, '_>,
    name: &str,
    left: &Value,
    right: &Value,
) -> Result<Option<Value>, Error> {
    let are_texts = left.as_str().and(right.as_str()).is_some();
    let (parts, times) = match (name, whole(left), whole(right)) {
        ("+", ..) if are_texts || are_like_sequences(left, right) => (vec![left, right], 1),
        ("*", Some(times), _) => (vec![right], times),
        ("*", _, Some(times)) => (vec![left], times),
        _ => return Ok(None),
    };
    let times = usize::try_from(times.max(0)).unwrap_or(usize::MAX);
    let size = |part: &&Value| part.as_str().map(str::len).or(part.len()).unwrap_or_default();
    let total = parts.iter().map(size).sum::<usize>().saturating_mul(times) as u64;
    if let Some(texts) = parts.iter().map(|it| it.as_str()).collect::<Option<Vec<_>>>() {
        state.consume_fuel(total / 16)?;
        return Ok(Some(texts.concat().repeat(times).into()));
    }
    if !is_sequence(parts[0]) {
        return Ok(None);
    }
    let once: Vec<_> = parts.iter().flat_map(|it| it.try_iter().into_iter().flatten()).collect();
    let length = once.len().saturating_mul(times);
    state.consume_fuel(length as u64)?;
    let items: Vec<_> = once.into_iter().cycle().take(length).collect();
    Ok(Some(if parts[0].is_tuple() { Tuple::new(items).into() } else { items.into() }))
}
