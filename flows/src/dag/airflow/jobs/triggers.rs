//! Waiting for a deferred task's trigger.
//!
//! Nothing of a running trigger is kept. Each poll asks for it again, which starts it if this
//! engine's [triggerer](Triggerers) does not have it.

use std::time::Duration;

use musher::{Attempt, Failure, Job, JobStatus};
use serde_json::{Value, json};

use super::triggerer::{Triggerers, Wait};
use super::{Assignment, run_of};
use crate::Workspace;
use crate::dag::airflow::api::{Api, Ticket};
use crate::dag::run::contract::Deferral;
use crate::launch::Logged;
use crate::secrets::mask_failure;
use crate::workspace::if_found;

const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// It is its own handle, so that an engine with another workspace can go on with it.
type Input = Logged<Deferral>;

#[derive(Clone)]
struct Triggers {
    workspace: Workspace,
    api: Api,
    triggerers: Triggerers,
}

pub(super) fn job(workspace: &Workspace, api: &Api) -> Job<Input, Value, Input> {
    let triggerers = Triggerers::default();
    let triggers = Triggers { workspace: workspace.clone(), api: api.clone(), triggerers };
    let (for_poll, for_stop) = (triggers.clone(), triggers.clone());
    Job::submit(move |attempt, input| {
        triggers.ask_for(attempt, &input).map_err(mask_failure)?;
        Ok(input)
    })
    .poll(POLL_INTERVAL, move |attempt, input| {
        Ok(for_poll.ask_for(attempt, &input)?.map_or(JobStatus::Running, JobStatus::Done))
    })
    .on_stop(move |attempt, input| for_stop.stop(attempt, &input))
}

impl Triggers {
    /// Gives what the task resumes with, once there is that.
    fn ask_for(&self, attempt: &Attempt, input: &Input) -> Result<Option<Value>, Failure> {
        let Logged { log, input: Deferral { turn, trigger } } = input;
        let scope = &turn.scope;
        self.triggerers.ask_for(&scope.dag, &attempt.idempotency_key(), || {
            let log = self.workspace.log(attempt.run_id(), log)?;
            let assignment =
                Assignment::new(&self.api, &log, attempt, run_of(turn), Some(turn.clone()))?;
            // In Airflow 2, `execution_timeout` runs on while a task is deferred.
            let deadline =
                scope.task.timeout.filter(|_| scope.dag.is_legacy()).map(|it| turn.began_at + it);
            let assignment = serde_json::to_value(assignment)?;
            let request =
                json!({"assignment": assignment, "trigger": trigger, "deadline": deadline});
            let ticket = Ticket::file(&log, attempt);
            Ok((Wait { client: attempt.client(), token: attempt.token(), ticket, log }, request))
        })
    }

    fn stop(&self, attempt: &Attempt, Logged { log, input }: &Input) -> Result<(), Failure> {
        self.triggerers.stop(&input.turn.scope.dag, &attempt.idempotency_key());
        let ticket = Ticket::file(&self.workspace.log(attempt.run_id(), log)?, attempt);
        Ok(if_found(std::fs::remove_file(ticket)).map(drop)?)
    }
}
