//! Coordinators, each of which is a schedule, and bundles of them.

mod action;
mod bundle;
mod dataset;
mod date_format;
mod deployment;
mod frequency;
mod functions;
mod inputs;
mod quartz;
mod read;
mod scope;
mod sla;
#[cfg(test)]
mod tests;
pub(super) mod time;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use musher::schedule::{Schedule, Timetable, Zone};
use musher::{Error, Timestamp};
use serde::{Deserialize, Serialize};

pub(super) use self::action::{
    CLEAN_UP, CONFIGURE, LOOK, MATERIALIZE, Search, Terms, Times, register,
};
use self::dataset::Event;
pub(super) use self::deployment::{BUNDLE_PATH, COORDINATOR_PATH};
pub use self::frequency::calendar;
pub(super) use self::frequency::{CALENDAR, Frequency};
use self::functions::Moment;
pub(super) use self::functions::Uris;
use self::inputs::Logic;
pub(super) use self::inputs::{Lack, Readiness};
pub use self::scope::Actions;
use self::sla::Sla;
use super::files::Location;
use super::run::{ACTION, Order};
use super::settings::Rules;
use super::{Properties, id};
use crate::{Report, Secrets};

/// The label that names the bundle of a coordinator.
pub(super) const BUNDLE_LABEL: &str = "bundle";

/// A coordinator, with its properties and the settings of the [`Oozie`](super::Oozie) that read it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Coordinator {
    /// The name of its schedule.
    pub(super) id: String,
    pub(super) name: String,
    pub(super) file: PathBuf,
    pub(super) properties: Properties,
    pub(super) frequency: Frequency,
    pub(super) start: Timestamp,
    /// No action is this late.
    pub(super) end: Timestamp,
    pub(super) zone: Zone,
    pub(super) controls: Controls,
    inputs: Vec<Event>,
    logic: Logic,
    outputs: Vec<Event>,
    /// As the file has it.
    app_path: String,
    /// Where that is.
    pub(super) workflow: Location,
    configuration: Vec<(String, String)>,
    sla: Option<Sla>,
    pub(super) bundle: Option<Bundle>,
    pub(super) rules: Rules,
    pub(super) secrets: Secrets,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Controls {
    /// How long an action waits for its inputs.
    pub(super) timeout: Duration,
    pub(super) concurrency: u32,
    pub(super) execution: Execution,
    pub(super) throttle: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(super) enum Execution {
    Fifo,
    Lifo,
    LastOnly,
    None,
}

/// What a coordinator knows of its bundle.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Bundle {
    pub(super) id: String,
    pub(super) name: String,
    pub(super) file: PathBuf,
    pub(super) kick_off: Option<Timestamp>,
}

/// A coordinator's file or a bundle's, as [`Oozie::read_coordinators`](super::Oozie::read_coordinators)
/// found it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CoordinatorFile {
    /// Its problems, and those of the files that it names.
    pub report: Report,
    /// The name of its `coordinator-app` or `bundle-app`.
    pub name: String,
    /// There are none if it has an error.
    pub coordinators: Vec<Coordinator>,
    /// Every file that was read for it, or looked for.
    pub(crate) inputs: Vec<PathBuf>,
}

/// What one action of a coordinator reads and writes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ActionData {
    /// Its number, counted from 1, unless its time is none of the coordinator's.
    pub number: Option<u64>,
    /// The URIs of each `data-in`. One that depends on what exists is an expression.
    pub inputs: BTreeMap<String, Vec<String>>,
    /// The URIs of each `data-out`.
    pub outputs: BTreeMap<String, Vec<String>>,
}

impl CoordinatorFile {
    /// Names its schedule `id`, or for a bundle, each of them `id.COORDINATOR`. By default that is
    /// the file's [name](Self::name).
    #[must_use]
    pub fn with_id(mut self, id: &str) -> Self {
        self.coordinators = self.coordinators.into_iter().map(|it| it.with_id(id)).collect();
        self
    }

    /// Whether an SLA of it has mail sent to its `alert-contact`.
    #[doc(hidden)]
    pub fn has_contacts(&self) -> bool {
        self.coordinators.iter().any(|it| it.sla.as_ref().is_some_and(Sla::has_contacts))
    }
}

impl Coordinator {
    /// The name of its [schedule](Self::schedule).
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Its file.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// Its nominal times. The [`calendar`] answers for it.
    pub fn timetable(&self) -> Timetable {
        let kick_off = self.bundle.as_ref().and_then(|it| it.kick_off).unwrap_or_default();
        let timetable = Timetable::new(self.frequency.cadence(kick_off), self.start);
        timetable.zone(self.zone.clone()).end(self.last_time().unwrap_or_default())
    }

    /// Pass it to [`Client::define_schedule`](musher::Client::define_schedule). Each action is a run
    /// with the id `NAME@NOMINAL_TIME`.
    pub fn schedule(&self) -> Schedule {
        let order = Order { coordinator: self.clone(), again: None };
        let schedule = Schedule::new(&self.id, self.timetable(), ACTION, order);
        let description = self.bundle.as_ref().map_or("An Oozie coordinator".into(), |it| {
            format!("An Oozie coordinator of the bundle {}", it.name)
        });
        let details = serde_json::json!({ "description": description, "tags": ["oozie"] });
        let schedule = schedule.max_active_runs(self.controls.throttle as usize).details(details);
        self.bundle.iter().fold(schedule, |it, bundle| it.label(BUNDLE_LABEL, &bundle.id))
    }

    /// The data of its action for a nominal time, if that were made `now`. Passwords are masked.
    pub fn action(&self, nominal: Timestamp, now: Timestamp) -> Result<ActionData, Error> {
        let moment = Moment { coordinator: self, nominal, actual: now.max(nominal) };
        let masked = |uris: Result<Uris, String>| {
            let mut uris = uris.map_err(|cause| Error::Invalid(self.secrets.mask(&cause)))?;
            uris.values_mut().flatten().for_each(|uri| *uri = self.secrets.mask(uri));
            Ok::<_, Error>(uris)
        };
        let (inputs, outputs) = (masked(moment.inputs())?, masked(moment.outputs())?);
        Ok(ActionData { number: self.frequency.number_of(nominal), inputs, outputs })
    }

    pub(crate) fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    pub(crate) fn with_id(mut self, id: &str) -> Self {
        self.id = id.replace('@', "-");
        if let Some(bundle) = &mut self.bundle {
            bundle.id = std::mem::take(&mut self.id);
            self.id = format!("{}.{}", bundle.id, self.name.replace('@', "-"));
        }
        self
    }

    pub(super) fn last_time(&self) -> Option<Timestamp> {
        self.frequency.between(self.start, self.end - Duration::from_micros(1)).next_back()
    }

    /// Oozie's name for an action.
    pub(super) fn action_id(&self, nominal: Timestamp) -> String {
        let number = self.frequency.number_of(nominal).unwrap_or(0);
        format!("{}@{number}", id::Id::of_coordinator(&self.id))
    }

    pub(super) fn workflow_id(&self, nominal: Timestamp) -> Option<String> {
        id::Id::of_action(&self.id, nominal).map(|it| it.to_string())
    }

    /// The file system of a dataset whose URI has no scheme.
    pub(super) fn name_node(&self) -> Option<&str> {
        deployment::name_node(&self.properties)
    }
}

impl std::fmt::Debug for Coordinator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Coordinator").field("id", &self.id).finish_non_exhaustive()
    }
}
