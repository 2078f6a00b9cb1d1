//! How an open run takes its DAG as the file now has it.

use std::time::Duration;

use musher::{Context, Either, Failure, State, Update, select};
use serde::{Deserialize, Serialize};

use super::board::Board;
use super::clearing::to_clear;
use super::progress::Key;
use crate::dag::Dag;

/// Takes an edited DAG and clears tasks of it. It answers with their names, and the new tasks'.
pub(super) const RELOAD: Update<Reload, Vec<String>> = Update::new("reload");

#[derive(Serialize, Deserialize)]
pub(super) struct Reload {
    pub(super) dag: Dag,
    pub(super) clear: Vec<String>,
}

pub(super) fn accept_reloads(ctx: &Context, board: &State<Board>, current: &State<Dag>) {
    let (ctx, current) = (ctx.clone(), current.clone());
    // The sender has checked the names against the DAG that it sends.
    let validate = |_: &Board, _: &Reload| Ok(());
    board.on_update(RELOAD, validate, move |board, Reload { dag, clear }| {
        let known = board.relations.tasks.len();
        board.replace_tasks(dag.tasks.clone());
        current.set(dag);
        let mut keys = to_clear(board, &clear).unwrap_or_default();
        keys.retain(|key| key.task < known);
        keys.extend(board.relations.all().skip(known).map(Key::whole));
        board.clear(&keys, ctx.now())
    });
}

/// Waits until the run has lasted for its `dagrun_timeout`, and gives that.
pub(super) async fn deadline(ctx: &Context, dag: State<Dag>) -> Result<Duration, Failure> {
    let began = ctx.now();
    loop {
        let timeout = dag.read(|dag| dag.timeout);
        let passed = async {
            let Some(limit) = timeout else { return Err(ctx.cancelled().await) };
            ctx.sleep(limit.saturating_sub(ctx.now().since(began))).await.map(|()| limit)
        };
        match select(passed, dag.until(move |dag| dag.timeout != timeout)).await {
            Either::Left(end) => return end,
            Either::Right(edited) => edited?,
        }
    }
}
