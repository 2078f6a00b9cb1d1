//! The items that the instances of a YAML file's mapped task are given.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::board::Board;
use super::progress::Key;
use crate::dag::data::Data;
use crate::dag::model::{Items, RESULT_KEY};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::dag) enum Item {
    Written(Value),
    Passed { value: Value, is_concealed: bool },
}

/// A list's items, or a map's pairs. A command can only print text, so that may be a list in JSON.
pub(super) fn items_in(result: &Value) -> Option<Cow<'_, [Value]>> {
    match result {
        Value::Array(items) => Some(items.into()),
        Value::String(text) => serde_json::from_str::<Vec<Value>>(text).ok().map(Cow::Owned),
        other => match Data::decode(other) {
            Data::List(items) | Data::Tuple(items) => {
                Some(items.iter().map(Data::encode).collect())
            }
            Data::Map(members) => Some(
                members.into_iter().map(|(key, it)| Data::Tuple(vec![key, it]).encode()).collect(),
            ),
            _ => None,
        },
    }
}

pub(super) fn items_of(board: &Board, key: Key) -> BTreeMap<String, Item> {
    let mut rest = key.index.unwrap_or(0) as usize;
    let mut take = |length: usize| {
        let index = rest.checked_rem(length)?;
        rest /= length;
        Some(index)
    };
    let mut item = |items: &Items| match items {
        Items::Written(all) => Some(Item::Written(all[take(all.len())?].clone())),
        Items::ResultOf(name) => {
            let source = board.relations.find(name)?;
            let (task, instances) =
                (&board.relations.tasks[source], board.progress[source].instances());
            let mut results = instances.iter().filter_map(|it| it.pushed.get(RESULT_KEY));
            let value = if task.expansion.is_some() {
                results.nth(take(results.clone().count())?)?.clone()
            } else {
                let all = items_in(results.next()?)?;
                all[take(all.len())?].clone()
            };
            Some(Item::Passed { value, is_concealed: task.operator.is_program() })
        }
    };
    let keys = board.task(key).mapped.iter().rev();
    keys.filter_map(|(name, items)| Some((name.clone(), item(items)?))).collect()
}
