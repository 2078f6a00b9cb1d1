//! The activities of a coordinator's action.
//!
//! Expressions are evaluated here, and not in its workflow, since the rules of time zones change.

use std::time::Duration;

use musher::schedule::ScheduledRun;
use musher::{Activity, Attempt, Builder, Failure, Job, JobStatus, Timestamp};
use serde::{Deserialize, Serialize};

use super::dataset::{Event, Pick};
use super::functions::{ActionScope, Moment, Uris, evaluate};
use super::inputs::{Lack, Needs, Readiness};
use super::sla::Deadlines;
use super::{Coordinator, Execution};
use crate::oozie::definition::APPLICATION_PATH;
use crate::oozie::files::{Files, Location};
use crate::oozie::outcome::error;
use crate::oozie::run::Order;
use crate::oozie::settings::Setup;
use crate::oozie::{Oozie, Properties};
use crate::secrets::mask_failure;
use crate::wait::{self, Wait};

pub(in crate::oozie) const MATERIALIZE: Activity<Times, Terms> = Activity::new("oozie.materialize");
/// Ends when the inputs are there, when other ones are missing than before, or at the deadline.
pub(in crate::oozie) const LOOK: Activity<Wait<Search>, Option<Readiness>> =
    Activity::new("oozie.inputs");
pub(in crate::oozie) const CONFIGURE: Activity<(Times, Uris), Properties> =
    Activity::new("oozie.configure");
pub(in crate::oozie) const CLEAN_UP: Activity<Times, ()> = Activity::new("oozie.clean-up");

pub(super) const COUNTED_OUTPUT: &str = "cannot use `latest` or `future`";

/// How late an action may begin under the order `NONE`.
const TOLERANCE: Duration = Duration::from_secs(60);
const CLIENT_PAUSE: Duration = Duration::from_millis(200);

/// Which action is meant.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::oozie) struct Times {
    pub(in crate::oozie) coordinator: Coordinator,
    pub(in crate::oozie) nominal: Timestamp,
    pub(in crate::oozie) actual: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub(in crate::oozie) struct Terms {
    pub(in crate::oozie) action_id: String,
    /// What `wf:id()` gives, if that does not come from the run's id.
    pub(in crate::oozie) job_id: Option<String>,
    pub(in crate::oozie) needs: Needs,
    /// When it is skipped, unless it has begun.
    pub(in crate::oozie) skip_at: Option<Timestamp>,
    pub(in crate::oozie) deadlines: Option<Deadlines>,
    pub(in crate::oozie) interval: Duration,
}

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::oozie) struct Search {
    pub(in crate::oozie) needs: Needs,
    pub(in crate::oozie) since: Timestamp,
    /// What the look before found.
    pub(in crate::oozie) known: Option<Lack>,
    pub(in crate::oozie) name_node: Option<String>,
    pub(in crate::oozie) setup: Setup,
}

pub(in crate::oozie) fn register(oozie: &Oozie, builder: Builder) -> Builder {
    let (looker, cleaner, interval) = (oozie.clone(), oozie.clone(), oozie.settings.poll_interval);
    let job = Job::submit(|_, wait| Ok(wait));
    let job = job.poll(wait::FIRST_LOOK_AFTER, move |attempt, wait| look(&looker, attempt, wait));
    builder
        .activity(MATERIALIZE, move |_, times| times.moment().terms(interval).map_err(refusal))
        .job(LOOK, job)
        .activity(CONFIGURE, |_, (times, inputs)| {
            times.moment().configure(&inputs).map_err(refusal)
        })
        .activity(CLEAN_UP, move |attempt, times| clean_up(&cleaner, attempt, &times))
}

fn refusal(cause: String) -> Failure {
    mask_failure(Failure::permanent(format!("E1004: {cause}")))
}

impl Times {
    pub(in crate::oozie) fn of(run: &ScheduledRun<Order>) -> Self {
        let coordinator = run.input.coordinator.clone();
        Self { coordinator, nominal: run.logical_date, actual: run.started_at }
    }

    fn moment(&self) -> Moment<'_> {
        Moment { coordinator: &self.coordinator, nominal: self.nominal, actual: self.actual }
    }
}

impl Moment<'_> {
    fn terms(self, interval: Duration) -> Result<Terms, String> {
        let coordinator = self.coordinator;
        let skip_at = match coordinator.controls.execution {
            Execution::LastOnly => {
                coordinator.frequency.after(self.nominal).filter(|it| *it < coordinator.end)
            }
            Execution::None => Some(self.nominal + TOLERANCE),
            Execution::Fifo | Execution::Lifo => None,
        };
        Ok(Terms {
            action_id: coordinator.action_id(self.nominal),
            job_id: coordinator.workflow_id(self.nominal),
            needs: self.needs()?,
            skip_at,
            deadlines: coordinator.sla.as_ref().map(|sla| sla.deadlines(self)).transpose()?,
            interval,
        })
    }

    fn needs(self) -> Result<Needs, String> {
        let inputs = self.coordinator.inputs.iter().map(|event| {
            self.select(event).map_err(|cause| format!("the input `{}`: {cause}", event.name))
        });
        Ok(Needs {
            inputs: inputs.collect::<Result<_, _>>()?,
            logic: self.coordinator.logic.clone(),
        })
    }

    /// Its inputs, as far as they are known without looking.
    pub(super) fn inputs(self) -> Result<Uris, String> {
        self.needs()?.inputs.iter().map(|it| Ok((it.name.clone(), it.uris()?))).collect()
    }

    pub(super) fn outputs(self) -> Result<Uris, String> {
        let outputs = self.coordinator.outputs.iter();
        outputs.map(|event| Ok((event.name.clone(), self.output(event)?))).collect()
    }

    fn output(self, event: &Event) -> Result<Vec<String>, String> {
        let selection = self.select(event)?;
        if !selection.picks.iter().all(Pick::is_fixed) {
            return Err(format!("the output `{}` {COUNTED_OUTPUT}", event.name));
        }
        selection.uris()
    }

    /// The properties of its workflow.
    pub(super) fn configure(self, inputs: &Uris) -> Result<Properties, String> {
        let (coordinator, outputs) = (self.coordinator, &self.outputs()?);
        let scope =
            ActionScope { moment: self, properties: &coordinator.properties, inputs, outputs };
        let mut properties = coordinator.properties.clone();
        properties.retain(|name, _| {
            !name.starts_with("oozie.coord.") && !name.starts_with("oozie.bundle.")
        });
        for (name, value) in &coordinator.configuration {
            let value = evaluate(value, &scope).map_err(|cause| format!("`{name}`: {cause}"))?;
            properties.insert(evaluate(name, &scope)?, value);
        }
        properties.insert(APPLICATION_PATH.into(), coordinator.app_path.clone());
        Ok(properties)
    }
}

/// Like [`wait::job`], but it can also have to wait for its turn at the client.
fn look(
    oozie: &Oozie,
    attempt: &Attempt,
    wait: Wait<Search>,
) -> Result<JobStatus<Option<Readiness>>, Failure> {
    let (search, now) = (&wait.target, attempt.now());
    let settings = oozie.settings.for_job(&search.setup);
    let ask = |paths: &[String]| {
        let locate = |path: &String| Location::on(search.name_node.as_deref(), path);
        let locations: Vec<_> = paths.iter().map(locate).collect();
        oozie.probe.ask(&Files::new(attempt, &settings), &locations, wait.interval)
    };
    let readiness = search.needs.look(&ask, now.since(search.since));
    // A look that a shutdown has cut short says nothing.
    attempt.heartbeat()?;
    Ok(match readiness {
        None => JobStatus::AskAgainIn(CLIENT_PAUSE),
        Some(Readiness::Lacking(lack)) if search.known.as_ref() == Some(&lack) => wait.go_on(now),
        news => JobStatus::Done(news),
    })
}

fn clean_up(oozie: &Oozie, attempt: &Attempt, times: &Times) -> Result<(), Failure> {
    let coordinator = &times.coordinator;
    let settings = oozie.settings.for_job(&coordinator.rules.setup);
    for event in coordinator.outputs.iter().filter(|event| !event.is_kept) {
        for uri in times.moment().output(event).map_err(|cause| error("E1004", cause))? {
            Files::new(attempt, &settings).delete(&uri, coordinator.name_node())?;
        }
    }
    oozie.probe.forget();
    Ok(())
}
