//! Checking a run's values against the rules that its DAG's file has for `params`.

use musher::schedule::ScheduledRun;
use musher::{Attempt, Failure};
use serde_json::json;

use super::helper::Helper;
use super::read::IMPORT_LIMIT;
use super::variables;
use crate::dag::model::About;
use crate::secrets::mask_failure;

pub(in crate::dag) fn check(attempt: &Attempt, run: ScheduledRun<About>) -> Result<(), Failure> {
    let dag = &run.input;
    let request = json!({
        "file": dag.file.to_string_lossy(),
        "dag_id": dag.id,
        "kind": super::runs::run_type(&run, dag),
        "conf": run.conf,
        "variables": variables::all_now(&attempt.client())?,
    });
    let answer = Helper::of(dag)?.ask::<Option<String>>("check_params", &request, IMPORT_LIMIT);
    match answer.map_err(|fault| mask_failure(fault.into()))? {
        Some(reason) => Err(mask_failure(Failure::permanent(reason))),
        None => Ok(()),
    }
}
