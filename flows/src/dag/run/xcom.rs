//! Values between tasks: Airflow's XComs.
//!
//! The run holds each once, and a task asks it for those that it wants. Those of a YAML file's
//! tasks are encoded [`Data`](crate::dag::data::Data). The environment's secrets are concealed.

use std::iter::repeat;
use std::time::Duration;

use musher::{Attempt, Error, Failure, Query, State, Update};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::board::Board;
use super::contract::{
    FORGET, InstanceId, PUSH, Part, Push, SELECT, SKIP, STORE, STORED, Selected, Selection,
    StoreChange, TryId,
};
use super::progress::Progress;
use crate::dag::model::Task;
use crate::secrets::reveal_in;

/// The most that a task may pass on under one key.
pub(super) const VALUE_BYTES_MAX: usize = 256 << 10;

const PULL: Query<Wanted, Option<Passed>> = Query::new("pull");

const PAUSE: Duration = Duration::from_millis(200);
/// The kind that stands for a Bash task's last line, if that is over the limit.
const TOO_LONG: &str = "too_long";

/// With no task or no key, it is the newest of any.
#[derive(Serialize, Deserialize)]
pub(super) struct Wanted {
    pub(super) task: Option<String>,
    pub(super) key: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Passed {
    pub(super) task: String,
    pub(super) value: Value,
    /// Only a program's values are concealed. In any other, a reference would be a forgery.
    pub(super) is_concealed: bool,
}

pub(super) fn answer_requests(board: &State<Board>) {
    board.on_query(PULL, |board, wanted| newest(board, &wanted));
    board.on_query(SELECT, select);
    board.on_query(STORED, |board, (InstanceId { task, map_index }, name)| {
        board.progress[board.relations.find(&task)?].instance(map_index)?.stored.get(&name).cloned()
    });
    board.on_update(
        PUSH,
        |_, _| Ok(()),
        |board, Push { task, map_index, try_number: number, key: name, value, length }| {
            let pusher = TryId { instance: InstanceId { task, map_index }, number };
            let Some(key) = board.find_try(&pusher) else { return };
            board.instance(key).length = length.or(board.instance(key).length);
            board.keep(key, name, value);
        },
    );
    on_update_by_try(board, FORGET, |instance, name| _ = instance.pushed.remove(&name));
    on_update_by_try(board, SKIP, |instance, skipped| {
        instance.skips.extend(skipped.into_iter().map(|it| it.task));
    });
    on_update_by_try(board, STORE, |instance, change| match change {
        StoreChange::Set(name, value) => _ = instance.stored.insert(name, value),
        StoreChange::Remove(name) => _ = instance.stored.remove(&name),
        StoreChange::Clear => instance.stored.clear(),
    });
}

/// A try that has been cleared or given up on changes nothing.
fn on_update_by_try<I: musher::Data>(
    board: &State<Board>,
    update: Update<(TryId, I), ()>,
    apply: fn(&mut Progress, I),
) {
    let apply = move |board: &mut Board, (by, input)| {
        if let Some(key) = board.find_try(&by) {
            apply(board.instance(key), input);
        }
    };
    board.on_update(update, |_, _| Ok(()), apply);
}

/// The task that last passed on such a value, with the key and the value.
fn find_newest<'a>(board: &'a Board, wanted: &Wanted) -> Option<(usize, &'a String, &'a Value)> {
    let tasks = match &wanted.task {
        Some(task) => board.relations.find(task).map(|it| it..it + 1)?,
        None => board.relations.all(),
    };
    let instances =
        tasks.flat_map(|task| board.progress[task].instances().iter().zip(repeat(task)));
    let values = instances.flat_map(|(Progress { pushed, ranks, node, .. }, task)| {
        let values = pushed.iter().filter(|it| wanted.key.as_ref().is_none_or(|key| key == it.0));
        values.map(move |(key, value)| ((ranks.get(key), node.ended_at), task, key, value))
    });
    values.max_by_key(|(age, ..)| *age).map(|(_, task, key, value)| (task, key, value))
}

fn newest(board: &Board, wanted: &Wanted) -> Option<Passed> {
    let (task, key, value) = find_newest(board, wanted)?;
    let Task { id, operator, expansion, .. } = &board.relations.tasks[task];
    let of_all = || board.progress[task].instances().iter().filter_map(|it| it.pushed.get(key));
    let value = if expansion.is_some() { of_all().cloned().collect() } else { value.clone() };
    Some(Passed { task: id.clone(), value, is_concealed: operator.is_program() })
}

fn select(board: &Board, Selection { task, key, part }: Selection) -> Selected {
    let wanted = Wanted { task, key: Some(key).filter(|key| !key.is_empty()) };
    let Some((task, key, _)) = find_newest(board, &wanted) else {
        return Selected { total: 0, values: Vec::new() };
    };
    let progress = &board.progress[task];
    let all = progress.instances().iter().filter_map(|it| it.pushed.get(key));
    let values = match part {
        Part::Index(index) => progress
            .instance(index)
            .and_then(|it| it.pushed.get(key))
            .into_iter()
            .cloned()
            .collect(),
        Part::Range(from, to) => all.clone().take(to).skip(from).cloned().collect(),
    };
    Selected { total: all.count(), values }
}

/// A task that prints a long line has not failed, but one that asks for that line must not get less.
pub(super) fn too_long() -> Value {
    json!({"__kind__": TOO_LONG})
}

/// Gives the value with its secrets revealed. It waits for as long as the engine cannot answer.
pub(super) fn pull(
    attempt: &Attempt,
    task: Option<&str>,
    key: Option<&str>,
) -> Result<Option<Value>, Failure> {
    loop {
        match try_pull(attempt, Wanted { task: task.map(Into::into), key: key.map(Into::into) }) {
            Ok(pulled) => return pulled,
            Err(_) => attempt.sleep(PAUSE)?,
        }
    }
}

/// The outer error says that the engine cannot answer now.
pub(super) fn try_pull(
    attempt: &Attempt,
    wanted: Wanted,
) -> Result<Result<Option<Value>, Failure>, Error> {
    let open = |Passed { task, value, is_concealed }| match is_concealed {
        _ if value == too_long() => Err(Failure::permanent(format!(
            "the last line of `{task}` has over {VALUE_BYTES_MAX} bytes; write it to a file, and print the path"
        ))),
        true => reveal_in(value),
        false => Ok(value),
    };
    let passed = attempt.client().by_id(attempt.run_id()).query(PULL, wanted).wait()?;
    Ok(passed.map(open).transpose())
}

pub(super) fn try_push(attempt: &Attempt, push: Push) -> Result<(), Error> {
    attempt.client().by_id(attempt.run_id()).update(PUSH, push).wait()
}
