//! The workflow that runs a DAG for one logical date.

pub(super) mod attempt;
mod bash;
mod board;
mod clearing;
pub(super) mod contract;
mod judge;
mod mapping;
pub(super) mod past;
pub(super) mod programs;
mod progress;
mod python;
pub(super) mod reactions;
mod relations;
mod reload;
mod requests;
mod rerun;
mod runner;
pub(super) mod scope;
mod sensor;
mod skips;
pub(super) mod standard;
#[cfg(test)]
mod tests;
mod turns;
mod xcom;

use std::collections::BTreeMap;

use musher::schedule::{ScheduledRun, within_limit};
use musher::{Context, Failure, Workflow};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use self::board::Board;
use self::contract::CHECK_PARAMS;
use self::progress::Progress;
pub(crate) use self::rerun::mark;
pub use self::rerun::rerun;
use self::runner::Runner;
use super::Dag;
use super::airflow::runs::wait_until_due;
use crate::{launch, pipeline};

/// How the failure of a run that is out of time begins.
pub(crate) const TIMEOUT_MESSAGE: &str = "the run passed its `dagrun_timeout`";
pub(super) const POOLS: crate::pool::Pools = crate::pool::Pools {
    keeper: "musher.dag.pool",
    lease: "musher.dag.lease",
    prefix: "pool:",
    gathers: false,
};

/// The workflow that runs a DAG. [`Dag::manual_run`] makes its input.
///
/// That input holds commands, so never let a caller whom you do not trust start it.
pub const DAG: Workflow<ScheduledRun<Plan>, ()> = Workflow::new("musher.dag");

/// A DAG, and what an earlier run of the same date has left of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub(super) dag: Dag,
    earlier: BTreeMap<String, Progress>,
}

impl From<Dag> for Plan {
    fn from(dag: Dag) -> Self {
        Self { dag, earlier: BTreeMap::new() }
    }
}

/// A try that did not fail.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Done {
    Succeeded { result: Value, is_true: bool, pushed: Map<String, Value> },
    Skipped,
}

impl Done {
    fn returning(result: Value) -> Self {
        Self::Succeeded { result, is_true: true, pushed: Map::new() }
    }
}

pub(super) async fn run_dag(ctx: Context, run: ScheduledRun<Plan>) -> Result<(), Failure> {
    let (dates, Plan { dag, earlier }) = (run.with_input(()), run.input);
    let is_rerun = !earlier.is_empty();
    let board = ctx.state(Board::new(dag.tasks.clone(), earlier, ctx.now()));
    let dag = ctx.shielded().state(dag);
    requests::answer(&ctx, &board, &dag, &dates);
    xcom::answer_requests(&board);
    reload::accept_reloads(&ctx, &board, &dag);
    if let Some(about) = dag.read(|dag| dag.checks_params.then(|| dag.about.clone())) {
        ctx.call(CHECK_PARAMS, dates.with_input(about)).policy(launch::policy()).await?;
    }
    wait_until_due(&ctx, &dates).await?;
    let (began, runner) = (ctx.now(), Runner::new(&ctx, &dag, &dates, board));
    let end = within_limit(&ctx, &dates.schedule, runner.run()).await;
    pipeline::count_run(&ctx, &dates.schedule, began, &end);
    end?;
    if is_rerun && dag.read(|dag| dag.depends_on_past) {
        dates.report_mended(&ctx).await;
    }
    Ok(())
}
