//! Values between tasks: Airflow's XComs.
//!
//! The run holds each once, and a task asks it for those that it wants. They are encoded
//! [`Data`](crate::dag::data::Data), with the environment's secrets concealed.

use std::time::Duration;

use musher::{Attempt, Error, Failure, Query, State, Update};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::board::Board;
use crate::secrets::reveal_in;

/// The most that a task may pass on under one key.
pub(super) const VALUE_BYTES_MAX: usize = 256 << 10;

const PULL: Query<Wanted, Option<Passed>> = Query::new("pull");
const PUSH: Update<Push, ()> = Update::new("push");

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

#[derive(Serialize, Deserialize)]
pub(super) struct Push {
    pub(super) task: String,
    pub(super) try_number: u32,
    pub(super) key: String,
    pub(super) value: Value,
}

pub(super) fn answer_requests(board: &State<Board>) {
    board.on_query(PULL, |board, wanted| board.pull(&wanted));
    board.on_update(PUSH, |_, _| Ok(()), Board::push);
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
