//! Care around Musher's own workflows, whose values hold commands to run and passwords.

use musher::explain::{Explanation, Plain, Remedy, Style};
use musher::{Error, History, Replayer, RunInfo, Status};

use crate::api::Json;
use crate::{Console, Problem};

/// Its input names an installed definition, and never carries one.
const OOZIE: &str = "oozie";

/// Whether a workflow is one of Musher's own, which keep schedules and run Oozie and DAG files.
pub fn is_builtin(workflow: &str) -> bool {
    workflow.starts_with("musher.") || is_oozie(workflow)
}

/// Whether its runs are those of DAGs, Oozie jobs or coordinators.
pub(crate) fn is_pipeline(workflow: &str) -> bool {
    matches!(workflow, "musher.dag" | OOZIE | "oozie.action")
}

/// Whether it only serves other runs, as schedulers and pools do.
pub(crate) fn is_helper(workflow: &str) -> bool {
    is_builtin(workflow)
        && !is_pipeline(workflow)
        && !matches!(workflow, "musher.batch" | "oozie.sub-workflow")
}

pub(crate) fn is_oozie(workflow: &str) -> bool {
    workflow.split('.').next() == Some(OOZIE)
}

/// Those that would be [refused](check_takes_values) are not.
pub(crate) fn is_offered(remedy: &Remedy, run: &RunInfo) -> bool {
    match remedy {
        _ if !is_builtin(&run.workflow) => true,
        Remedy::Complete { .. } => run.status == Status::Stalled && is_oozie(&run.workflow),
        Remedy::Signal { .. } => false,
        _ => true,
    }
}

pub(crate) fn check_startable(workflow: &str) -> Result<(), Problem> {
    if workflow == OOZIE { Ok(()) } else { check_takes_values(workflow) }
}

/// The one result that such a run takes: the transition of an Oozie node that is held.
pub(crate) fn is_transition(result: &Json) -> bool {
    matches!(result.as_str(), "\"ok\"" | "\"error\"")
}

/// A value that reached one of these could name a command, or a workflow that runs one.
pub(crate) fn check_takes_values(workflow: &str) -> Result<(), Problem> {
    if is_builtin(workflow) {
        return Err(Problem::forbidden(format!(
            "`{workflow}` runs what the operator has installed, and takes no values from callers; \
             use trigger, backfill, retry or rerun"
        )));
    }
    Ok(())
}

/// Hides the passwords of one run. A service's own values are shown as they are.
#[derive(Default)]
pub(crate) struct Mask(#[cfg(feature = "flows")] Option<musher_flows::Secrets>);

#[cfg(feature = "flows")]
impl Mask {
    pub(crate) fn of(run: &RunInfo, history: &History) -> Self {
        Self(is_builtin(&run.workflow).then(|| musher_flows::Secrets::of_history(history)))
    }

    pub(crate) fn style(&self) -> &dyn Style {
        self.0.as_ref().map_or(&Plain, |secrets| secrets)
    }

    pub(crate) fn explain(&self, code: &Replayer, history: &History) -> Result<Explanation, Error> {
        match self.0 {
            Some(_) => musher_flows::explain(code, history),
            None => code.explain(history, &Plain),
        }
    }

    pub(crate) fn json(&self, value: &impl serde::Serialize) -> Result<Json, Problem> {
        let Some(secrets) = &self.0 else { return Json::of(value) };
        let mut value = serde_json::to_value(value).map_err(Problem::internal)?;
        secrets.mask_json(&mut value);
        Json::of(&value)
    }
}

#[cfg(not(feature = "flows"))]
impl Mask {
    pub(crate) fn of(_: &RunInfo, _: &History) -> Self {
        Self()
    }

    pub(crate) fn style(&self) -> &dyn Style {
        &Plain
    }

    pub(crate) fn explain(&self, code: &Replayer, history: &History) -> Result<Explanation, Error> {
        code.explain(history, &Plain)
    }

    pub(crate) fn json(&self, value: &impl serde::Serialize) -> Result<Json, Problem> {
        Json::of(value)
    }
}

impl Console {
    pub(crate) async fn mask(&self, run: &RunInfo) -> Result<Mask, Problem> {
        if !is_builtin(&run.workflow) {
            return Ok(Mask::default());
        }
        self.with_history(&run.id, Some(run.key.0), |_, mask| Ok(mask)).await
    }

    pub(crate) async fn check_takes_values(&self, id: &str) -> Result<(), Problem> {
        check_takes_values(&self.find(id, None).await?.workflow)
    }
}
