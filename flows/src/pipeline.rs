//! What DAGs and Oozie jobs have in common as runs.

use std::time::Duration;

use metrics::{counter, histogram};
use musher::{Context, Failure, RunInfo, Timestamp};

use crate::dag::DAG;
use crate::oozie;

/// Names the DAG or the application of a run that no schedule has started.
pub(crate) const DAG_LABEL: &str = "dag";
pub(crate) const SCHEDULE_LABEL: &str = "schedule";
/// How many seconds after it is due a run is late.
pub(crate) const DEADLINE_LABEL: &str = "deadline_seconds";

/// The workflows whose runs people think of as their pipelines' runs.
pub(crate) fn workflows() -> [String; 3] {
    [DAG.name().into(), oozie::WORKFLOW.name().into(), oozie::ACTION.name().into()]
}

/// Whether a workflow only serves others, as schedulers, pools and sub-workflows do.
pub(crate) fn is_helper(workflow: &str) -> bool {
    (workflow.starts_with("musher.") || workflow.starts_with("oozie."))
        && !workflows().iter().any(|it| it == workflow)
}

/// What a run is a run of, in people's words.
pub(crate) fn name_of(run: &RunInfo) -> &str {
    let labelled = [SCHEDULE_LABEL, DAG_LABEL].iter().find_map(|name| run.labels.get(*name));
    let is_builtin = is_helper(&run.workflow) || workflows().contains(&run.workflow);
    labelled.unwrap_or(if is_builtin { &run.id } else { &run.workflow })
}

/// The address of a run's page.
pub(crate) fn link(console: &str, id: &str) -> String {
    let id: String = form_urlencoded::byte_serialize(id.as_bytes()).collect();
    format!("{}/#/run?id={id}", console.trim_end_matches('/'))
}

/// A length of time as people write it, such as `1h 30m`.
pub(crate) fn spell(length: Duration) -> String {
    format!("{:#}", jiff::SignedDuration::try_from(length).unwrap_or(jiff::SignedDuration::MAX))
}

pub(crate) fn count_run(ctx: &Context, name: &str, began: Timestamp, end: &Result<(), Failure>) {
    if ctx.is_replaying() {
        return;
    }
    let status = match end {
        Ok(()) => "completed",
        Err(failure) if failure.is_cancelled() => "cancelled",
        Err(_) => "failed",
    };
    counter!("musher_dag_runs_total", "dag" => name.to_owned(), "status" => status).increment(1);
    histogram!("musher_dag_run_seconds", "dag" => name.to_owned()).record(ctx.now().since(began));
}

pub(crate) fn count_failed_try(ctx: &Context, name: &str) {
    if !ctx.is_replaying() {
        counter!("musher_dag_failed_tries_total", "dag" => name.to_owned()).increment(1);
    }
}
