//! Actions that a runner elsewhere carries out. `docs/oozie.md` gives the protocol.

use musher::{Attempt, Failure, Job, JobStatus};
use serde::{Deserialize, Serialize};
use serde_json::json;
use ureq::http::Method;

use super::Action;
use crate::http::{self, Unanswered, shown};
use crate::launch::VANISHED;
use crate::oozie::outcome::error;
use crate::oozie::{ActionOutput, Settings};
use crate::secrets::{mask_failure, reveal_in};

#[derive(Serialize, Deserialize)]
pub(crate) struct Remote {
    pub(crate) runner: String,
    pub(crate) action: Action,
}

#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
enum Status {
    Running,
    Succeeded(ActionOutput),
    Failed { message: String, code: Option<String> },
}

/// Its handle is the URL of the job at the runner.
pub(super) fn job(settings: &Settings) -> Job<Remote, ActionOutput, String> {
    let console = settings.console_url.clone();
    Job::submit(move |attempt, remote| {
        submit(attempt, &reveal_in(remote)?, console.as_deref()).map_err(mask_failure)
    })
    .poll(settings.poll_interval, |_, url: String| poll(&url))
    .on_stop(|_, url| stop(&url))
}

fn submit(attempt: &Attempt, remote: &Remote, console: Option<&str>) -> Result<String, Failure> {
    let Remote { runner, action } = remote;
    let id = format!("{}-{}", attempt.idempotency_key(), attempt.round());
    let url = format!("{}/{id}", runner.trim_end_matches('/'));
    let callback = console.map(|console| {
        let base = format!("{}/api/callbacks/{}", console.trim_end_matches('/'), attempt.token());
        json!({"complete": format!("{base}/complete"), "fail": format!("{base}/fail")})
    });
    let request = json!({
        "run": attempt.run_id(),
        "node": action.node,
        "action": action.body,
        "configuration": action.configuration,
        "job_xml": action.job_xml,
        "name_node": action.name_node,
        "user": action.user,
        "callback": callback,
    });
    let runner = shown(runner);
    match http::send(&Method::PUT, &url, Some(&request.to_string())) {
        Ok(answer) if answer.status().is_success() || answer.status() == 303 => Ok(url),
        Ok(mut answer) => {
            let (status, text) = (answer.status(), answer.body_mut().read_to_string());
            let code = if status.is_server_error() || status == 429 { "JA009" } else { "JA018" };
            let text = text.unwrap_or_default();
            Err(error(code, format!("the runner {runner} answered {status}: {text:.500}")))
        }
        // It may have taken the job, and a second try would have another id. The poll finds out.
        Err(Unanswered { may_have_arrived: true, .. }) => Ok(url),
        Err(Unanswered { cause, is_lasting, .. }) => {
            let code = if is_lasting { "JA002" } else { "JA006" };
            Err(error(code, format!("the runner {runner} cannot be reached: {cause}")))
        }
    }
}

/// What will not mend by itself goes to an operator, or the job would wait for ever in silence.
fn poll(url: &str) -> Result<JobStatus<ActionOutput>, Failure> {
    let describe = |cause: &str| format!("the runner cannot tell of {}: {cause}", shown(url));
    let lost = |cause: &str| Ok(JobStatus::Failed(error(VANISHED, describe(cause))));
    let mut answer = match http::send(&Method::GET, url, None) {
        Ok(answer) => answer,
        Err(Unanswered { cause, is_lasting: true, .. }) => return lost(&cause),
        Err(Unanswered { cause, .. }) => return Err(Failure::new(describe(&cause))),
    };
    let refusal = format!("it answered {}", answer.status());
    match answer.status().as_u16() {
        200..300 => {}
        404 => return lost("it has no such job"),
        408 | 429 | 500.. => return Err(Failure::new(describe(&refusal))),
        _ => return lost(&refusal),
    }
    Ok(match serde_json::from_str(&answer.body_mut().read_to_string()?) {
        Ok(Status::Running) => JobStatus::Running,
        Ok(Status::Succeeded(output)) => JobStatus::Done(output),
        Ok(Status::Failed { message, code }) => {
            JobStatus::Failed(error(code.as_deref().unwrap_or("JA018"), message))
        }
        Err(cause) => return lost(&format!("its answer is not a status: {cause}")),
    })
}

fn stop(url: &str) -> Result<(), Failure> {
    let cause = match http::send(&Method::DELETE, url, None) {
        Ok(answer) if answer.status().is_server_error() => {
            format!("it answered {}", answer.status())
        }
        Ok(_) => return Ok(()),
        Err(unanswered) => unanswered.cause,
    };
    Err(Failure::new(format!("the runner did not stop {}: {cause}", shown(url))))
}
