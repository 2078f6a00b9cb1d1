//! The expression language: JSP 2.0's, with Oozie's functions.
//!
//! Expressions are evaluated in parsed text, so a value can never become markup.

mod functions;
mod parse;
mod value;

use std::cmp::Ordering::{Equal, Greater, Less};

pub(super) use functions::{check_pattern, constant, is_for_coordinators, is_for_hcatalog};
use parse::{Expression, INDEX};
pub(super) use value::Value;

use super::Properties;
use crate::closest;

pub(super) const EL_ERROR: &str = "EL_ERROR";

const UNDEFINED: &str = "is not defined";

/// An expression whose value is `${`.
pub(super) const ESCAPED_OPENER: &str = "${'${'}";

/// A call of a function, as it is written.
pub(super) struct Call<'a> {
    pub(super) function: &'a str,
    /// `None` for one that is not a literal.
    pub(super) arguments: Vec<Option<String>>,
}

/// What expressions can see.
pub(super) trait Scope {
    fn properties(&self) -> &Properties;

    /// Answers a function that concerns the job or the world.
    fn call(&self, function: &str, arguments: Vec<String>) -> Result<Value, Halt>;
}

/// Why evaluation stopped.
#[derive(Debug, PartialEq)]
pub(super) enum Halt {
    Error(String),
    /// It can be tried again once an activity has answered this call.
    Needs(String, Vec<String>),
}

impl From<String> for Halt {
    fn from(message: String) -> Self {
        Self::Error(message)
    }
}

impl std::fmt::Display for Halt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Error(message) => f.write_str(message),
            Self::Needs(function, _) => write!(f, "`{function}` cannot be used here"),
        }
    }
}

/// The scope before there is a job.
impl Scope for Properties {
    fn properties(&self) -> &Properties {
        self
    }

    fn call(&self, function: &str, arguments: Vec<String>) -> Result<Value, Halt> {
        let name = match function {
            "wf:conf" => &*arguments.concat(),
            "wf:user" => "user.name",
            "wf:group" => {
                ["oozie.job.acl", "group.name"][usize::from(!self.contains_key("oozie.job.acl"))]
            }
            _ => return Err(format!("`{function}` cannot be used here").into()),
        };
        Ok(self.get(name).map(String::as_str).into())
    }
}

/// The calls in a text, or what would be wrong with it whatever the properties.
pub(super) fn calls(text: &str) -> Result<Vec<Call<'_>>, String> {
    let parts = parse::template(text)?;
    let (mut unseen, mut calls): (Vec<_>, _) = (parts.iter().rev().collect(), Vec::new());
    while let Some(expression) = unseen.pop() {
        match expression {
            Expression::Literal(_) | Expression::Variable(_) => {}
            Expression::Call(function, arguments) => {
                calls.push(Call { function, arguments: arguments.iter().map(literal).collect() });
                unseen.extend(arguments);
            }
            Expression::Unary(_, operand) => unseen.push(operand),
            Expression::Choice(parts) => unseen.extend(&**parts),
            Expression::Chain(first, links) => {
                unseen.extend(links.iter().map(|(_, operand)| operand));
                unseen.push(first);
            }
        }
    }
    Ok(calls)
}

/// A text without its expressions.
pub(super) fn literal_parts(text: &str) -> String {
    parse::template(text).iter().flatten().filter_map(literal).collect()
}

fn literal(expression: &Expression) -> Option<String> {
    match expression {
        Expression::Literal(value) => Some(value.to_string()),
        _ => None,
    }
}

/// Replaces each `${…}` with its value.
pub(super) fn evaluate(text: &str, scope: &dyn Scope) -> Result<String, Halt> {
    parse::template(text)?.iter().map(|part| Ok(value_of(part, scope)?.to_string())).collect()
}

fn value_of(expression: &Expression, scope: &dyn Scope) -> Result<Value, Halt> {
    let value_of = |expression| value_of(expression, scope);
    Ok(match expression {
        Expression::Literal(value) => value.clone(),
        Expression::Variable(name) => variable(name, scope.properties())?,
        Expression::Call(function, arguments) => {
            let arguments = arguments.iter().map(value_of).collect::<Result<Vec<_>, _>>()?;
            if !["concat", "firstNotNull", "trim"].contains(&&**function)
                && !function.starts_with("fs:")
            {
                arguments.iter().try_for_each(check_is_known)?;
            }
            match functions::call(function, &arguments)? {
                Some(value) => value,
                None => scope.call(function, arguments.iter().map(Value::to_string).collect())?,
            }
        }
        Expression::Unary("-", operand) => Value::Integer(0).calculate("-", &value_of(operand)?)?,
        Expression::Unary("!", operand) => Value::Boolean(!value_of(operand)?.boolean()?),
        Expression::Unary(_, operand) => Value::Boolean(value_of(operand)?.is_empty()),
        Expression::Choice(parts) => {
            let [condition, then, otherwise] = &**parts;
            value_of(if value_of(condition)?.boolean()? { then } else { otherwise })?
        }
        Expression::Chain(first, links) => {
            links.iter().try_fold(value_of(first)?, |left, (operator, right)| {
                apply(&left, operator, || value_of(right))
            })?
        }
    })
}

fn apply(
    left: &Value,
    operator: &str,
    right: impl FnOnce() -> Result<Value, Halt>,
) -> Result<Value, Halt> {
    let right = || right().and_then(|value| check_is_known(&value).map(|()| value));
    check_is_known(left)?;
    Ok(Value::Boolean(match (operator, left) {
        (INDEX, Value::Null) => return Ok(Value::Null),
        (INDEX, Value::Map(map)) => {
            return Ok(map.get(&right()?.to_string()).cloned().unwrap_or(Value::Null));
        }
        (INDEX, _) => return Err(format!("`{left}` has no part `{}`", right()?).into()),
        ("&&", _) => left.boolean()? && right()?.boolean()?,
        ("||", _) => left.boolean()? || right()?.boolean()?,
        ("==", _) => left.compare(&right()?)? == Some(Equal),
        ("!=", _) => left.compare(&right()?)? != Some(Equal),
        ("<", _) => left.compare(&right()?)? == Some(Less),
        (">", _) => left.compare(&right()?)? == Some(Greater),
        ("<=", _) => matches!(left.compare(&right()?)?, Some(Less | Equal)),
        (">=", _) => matches!(left.compare(&right()?)?, Some(Greater | Equal)),
        _ => return Ok(left.calculate(operator, &right()?)?),
    }))
}

/// A job holds only a reference to a secret, so to compute with it would give a wrong answer.
fn check_is_known(value: &Value) -> Result<(), Halt> {
    if matches!(value, Value::Text(text) if crate::secrets::has_reference(text)) {
        let problem = "an expression cannot look into a secret; pass it whole to the action";
        return Err(problem.to_owned().into());
    }
    Ok(())
}

fn variable(name: &str, properties: &Properties) -> Result<Value, String> {
    let value = constant(name).or_else(|| properties.get(name).cloned().map(Value::Text));
    value.ok_or_else(|| {
        let dotted = properties.keys().find(|it| it.split('.').next() == Some(name));
        let remedy = match (dotted, closest(name, properties.keys().map(String::as_str))) {
            (Some(dotted), _) => format!("a name with dots is read as `wf:conf('{dotted}')`"),
            (_, Some(near)) => format!("did you mean `{near}`?"),
            _ => format!("set it with `-D {name}=…`"),
        };
        format!("the variable `{name}` {UNDEFINED}; {remedy}")
    })
}

/// Whether an error is only that a property is not set.
pub(super) fn is_undefined(error: &str) -> bool {
    error.contains(UNDEFINED)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(text: &str) -> Result<String, Halt> {
        let pairs = [("n", "10"), ("yes", "TRUE"), ("blank", ""), ("a.b", "dotted")];
        evaluate(text, &Properties::from(pairs.map(|(name, it)| (name.into(), it.into()))))
    }

    #[test]
    fn values_are_coerced_as_jsp_says() {
        for (text, expected) in [
            (
                "${1 + 2 * 3} ${4/2} ${7 mod 4} ${-n} ${n + '0.5'} ${blank + 1}",
                "7 2.0 3 -10 10.5 1",
            ),
            ("${10 * GB} ${1e7} ${1/0} ${1.5e-4}", "10737418240 1.0E7 Infinity 1.5E-4"),
            ("${n gt 9} ${n gt '9'} ${yes eq true} ${n <= 10}", "true false true true"),
            ("${null == ''} ${empty blank} ${not empty n} [${null}]", "false true true []"),
            ("${false and missing} ${true || missing} ${yes ? n:blank}", "false true 10"),
            (r"${'${'}x} #{n} ${'it\'s}'} $n", "${x} #{n} it's} $n"),
            ("${wf:conf('a.b')} ${firstNotNull(wf:conf('z'), 'b')}", "dotted b"),
            ("${concat(null, trim(' a '))} ${urlEncode('a b&c')}", "a a+b%26c"),
            (r"${replaceAll('a-b', '(\\w)-', '$1x\\$')}", "ax$b"),
            ("${appendAll('/a,/b,', '/x', ',')}", "/a/x,/b/x"),
        ] {
            assert_eq!(run(text), Ok(expected.into()), "{text}");
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, cause) in [
            ("${empty missing}", "`missing` is not defined"),
            ("${a.b}", "wf:conf('a.b')"),
            ("${'a' + 1}", "not a whole number"),
            ("${1 % 0}", "zero"),
            ("${urlEncode('\u{fdd1}PW\u{fdd2}')}", "secret"),
            ("${'a' eq '\u{fdd1}PW\u{fdd2}'}", "secret"),
            ("${fs:exsts(n)}", "`fs:exists`?"),
            ("${concat(n)}", "takes 2"),
            ("${n", "`}` is missing"),
            (&format!("${{{}1}}", "(".repeat(100_000)), "limit of 64"),
        ] {
            let halt = format!("{:?}", run(text).unwrap_err());
            assert!(halt.replace('\\', "").contains(cause), "{halt}");
        }
    }
}
