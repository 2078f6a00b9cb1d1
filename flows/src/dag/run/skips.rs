//! Which tasks a branch or a short circuit has skipped.

use musher::Failure;
use serde::Deserialize;
use serde_json::Value;

use super::progress::Progress;
use super::relations::Relations;
use crate::dag::model::{Operator, Steering};
use crate::offer;

/// Where Airflow's operators pass on their choice. For a mapped one there is no other word of it.
const CHOICE_KEY: &str = "skipmixin_key";

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Choice {
    Followed(Vec<String>),
    Skipped(Vec<String>),
}

/// For an instance that has succeeded with this result. A branch that names no task fails.
pub(super) fn skipped_by(
    relations: &Relations,
    (task, instance): (usize, &Progress),
    result: &Value,
    is_true: bool,
) -> Result<Vec<usize>, Failure> {
    let next = relations.after[task].iter().copied();
    let steering = match &relations.tasks[task].operator {
        Operator::Python(python) => python.steering,
        Operator::Airflow { .. } => {
            let is_skipped = |choice: &Choice, id| match choice {
                Choice::Followed(ids) => !ids.contains(id),
                Choice::Skipped(ids) => ids.contains(id),
            };
            let text = instance.pushed.get(CHOICE_KEY).and_then(Value::as_str);
            let choice = text.and_then(|text| serde_json::from_str(text).ok());
            let id = |task: &usize| &relations.tasks[*task].id;
            return Ok(next.filter(|it| choice.iter().any(|by| is_skipped(by, id(it)))).collect());
        }
        _ => Steering::None,
    };
    Ok(match steering {
        Steering::Branch => {
            let followed = relations.later(chosen(relations, task, result)?);
            next.filter(|it| !followed[*it]).collect()
        }
        Steering::StopNext if !is_true => next.collect(),
        Steering::StopAll if !is_true => {
            let later = relations.later(next.collect());
            relations.all().filter(|it| later[*it]).collect()
        }
        _ => Vec::new(),
    })
}

/// The tasks that a branch's result names. A group stands for its tasks.
fn chosen(relations: &Relations, task: usize, result: &Value) -> Result<Vec<usize>, Failure> {
    let names = result.as_array().map_or(std::slice::from_ref(result), Vec::as_slice);
    let (next, id) = (&relations.after[task], |task: &usize| &*relations.tasks[*task].id);
    let mut chosen = Vec::new();
    for name in names.iter().filter(|name| !name.is_null()) {
        let text = name.as_str().unwrap_or_default();
        let is_in_group =
            |it: &usize| id(it).strip_prefix(text).is_some_and(|it| it.starts_with('.'));
        let count = chosen.len();
        chosen.extend(relations.find(text));
        chosen.extend(next.iter().copied().filter(is_in_group));
        if chosen.len() == count {
            let remedy = offer(text, next.iter().map(id));
            return Err(Failure::permanent(format!(
                "the branch chose {name}, which is no task; {remedy}"
            )));
        }
    }
    Ok(chosen)
}
