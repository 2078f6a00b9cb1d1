//! Oozie's workflows, coordinators and bundles, run unchanged. `docs/oozie.md` is the manual.
//!
//! ```
//! use musher::Engine;
//! use musher_flows::Workspace;
//! use musher_flows::oozie::{self, ActionOutput, Oozie, Settings, Submission};
//!
//! # let folder = tempfile::tempdir()?;
//! # let app = folder.path();
//! # std::fs::write(app.join("workflow.xml"), r#"
//! # <workflow-app xmlns="uri:oozie:workflow:1.0" name="page"><start to="a"/>
//! # <action name="a"><page xmlns="uri:acme"><team>${team}</team></page>
//! # <ok to="end"/><error to="end"/></action><end name="end"/></workflow-app>"#)?;
//! let oozie = Oozie::new(Workspace::new(app.join("work")), Settings::default())
//!     .action_type("page", |_attempt, action| {
//!         println!("paging {}", action.body.text_of("team").unwrap_or("everybody"));
//!         Ok(ActionOutput::default())
//!     });
//! oozie.install("nightly", app)?;
//! let engine = oozie.register(Engine::builder()).test()?;
//! let submission = Submission::new("nightly").property("team", "billing");
//! engine.run(oozie::WORKFLOW, "nightly-1", submission).wait()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod actions;
mod check;
mod configuration;
mod coordinator;
mod credentials;
mod definition;
mod el;
mod encoding;
mod files;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod id;
mod load;
mod outcome;
mod properties;
mod rerun;
mod rest;
mod run;
mod settings;
mod xml;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use actions::Action;
pub(crate) use actions::node_of;
pub use coordinator::{ActionData, Actions, Coordinator, CoordinatorFile, calendar};
pub use files::Mount;
use musher::{
    Attempt, Builder, Client, Error, EventKind, Failure, History, Pending, RunHandle, Workflow,
};
pub use outcome::ActionOutput;
use parking_lot::RwLock;
pub use properties::{Properties, read_properties};
pub(crate) use rerun::mark;
pub use rerun::{Rerun, rerun, rerun_actions};
pub use rest::Rest;
pub(crate) use run::{ACTION, Order, TIMEOUT_MESSAGE, task};
use serde::{Deserialize, Serialize};
pub use settings::{CLIENTS, Settings};
pub use xml::Element;

use crate::pipeline::DAG_LABEL;
use crate::{Handover, Report, Workspace};

/// Runs an [installed](Oozie::install) application. A job that does not succeed ends with a failure
/// whose code is [`KILLED`] or [`FAILED`].
pub const WORKFLOW: Workflow<Submission, ()> = Workflow::new("oozie");
/// The [code](Failure::code) for a job that reached a kill node.
pub const KILLED: &str = "killed";
/// The [code](Failure::code) for a job that could not go on, as when an expression is in error.
pub const FAILED: &str = "failed";
/// The [code](Failure::code) for a coordinator's action whose inputs did not come in time.
pub const TIMED_OUT: &str = "timedout";

type ActionCode = dyn Fn(&Attempt, &Action) -> Result<ActionOutput, Failure> + Send + Sync;

/// Checks, installs and runs applications. Clones share what is installed.
#[derive(Clone)]
pub struct Oozie {
    workspace: Workspace,
    settings: Arc<Settings>,
    action_types: BTreeMap<String, Arc<ActionCode>>,
    installed: Arc<RwLock<BTreeMap<String, PathBuf>>>,
    probe: Arc<files::Probe>,
}

/// The input of [`WORKFLOW`]. It names a definition, and never carries one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    application: String,
    #[serde(default)]
    properties: Properties,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rerun: Option<rerun::Plan>,
    /// Whether a signal that is recorded with the start says where the application is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_handed_over: bool,
    /// Whether it waits for Oozie's `-start`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    awaits_start: bool,
}

/// A job with its application's path and its settings.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct HandedJob {
    submission: Submission,
    origin: load::Origin,
}

impl HandedJob {
    pub(crate) fn start(self, client: &Client, id: &str) -> Pending<RunHandle<()>> {
        let name = Path::new(&self.submission.application).file_name().unwrap_or_default();
        let name = name.to_string_lossy().into_owned();
        let launch = client.launch(WORKFLOW, id, self.submission);
        let launch = if name.is_empty() { launch } else { launch.label(DAG_LABEL, name) };
        launch.signal_once(rerun::ORIGIN, Some(self.origin), "origin").start()
    }
}

impl Submission {
    /// A job of the application that is installed under this name.
    pub fn new(application: impl Into<String>) -> Self {
        let (application, properties) = (application.into(), Properties::new());
        Self { application, properties, rerun: None, is_handed_over: false, awaits_start: false }
    }

    /// The submission that a job was started with.
    pub fn of_history(history: &History) -> Result<Self, Error> {
        match history.events().first().map(|event| &event.kind) {
            Some(EventKind::Started(start)) if *start.workflow == *WORKFLOW.name() => {
                start.input.decode()
            }
            _ => Err(Error::Invalid(format!(
                "E0604: `{}` is not an Oozie job; a sub-workflow is rerun through its parent",
                history.id()
            ))),
        }
    }

    /// The name of its application.
    pub fn application(&self) -> &str {
        &self.application
    }

    /// Sets a job property.
    #[must_use]
    pub fn property(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties([(name.into(), value.into())])
    }

    /// Sets job properties.
    #[must_use]
    pub fn properties(mut self, properties: impl IntoIterator<Item = (String, String)>) -> Self {
        self.properties.extend(properties);
        self
    }
}

impl Oozie {
    /// Programs will work, and leave their output, in the workspace.
    pub fn new(workspace: Workspace, settings: Settings) -> Self {
        let (settings, action_types) = (Arc::new(settings), BTreeMap::new());
        Self { workspace, settings, action_types, installed: Arc::default(), probe: Arc::default() }
    }

    /// Adds an action type, or replaces one. It runs as an activity, so a crash repeats it. A
    /// failure takes the error transition, and its code is the node's.
    #[must_use]
    pub fn action_type(
        mut self,
        name: impl Into<String>,
        code: impl Fn(&Attempt, &Action) -> Result<ActionOutput, Failure> + Send + Sync + 'static,
    ) -> Self {
        self.action_types.insert(name.into(), Arc::new(code));
        self
    }

    /// Finds every problem in a workflow, a coordinator or a bundle, given its file or its folder.
    /// It runs nothing, and needs no properties.
    pub fn check(&self, path: impl AsRef<Path>, properties: &Properties) -> Report {
        let path = path.as_ref();
        let of_workflow =
            || self.check_definition(path, properties).unwrap_or_else(|report| report);
        self.check_coordinators(path, properties).unwrap_or_else(of_workflow)
    }

    /// Like [`check`](Self::check) for a workflow, and also finds what a job with just these
    /// properties lacks.
    pub fn check_job(&self, path: impl AsRef<Path>, properties: &Properties) -> Report {
        self.submit(path.as_ref(), properties.clone()).0
    }

    /// Lets jobs be started by this name, even on an engine that is already open. Each job reads
    /// the file, and checks it, as it begins.
    pub fn install(&self, name: impl Into<String>, path: impl AsRef<Path>) -> Result<(), Report> {
        let (path, limits) = (path.as_ref(), &self.settings.limits);
        let source = encoding::read_xml(&definition::definition_file(path), limits)?;
        Element::read(&source, limits.depth)?;
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        self.installed.write().insert(name.into(), path);
        Ok(())
    }

    /// Packs a job of the application at a path, with these settings, for an engine that lacks it.
    pub fn hand_over(&self, path: impl AsRef<Path>, submission: Submission) -> Handover {
        let submission = Submission { is_handed_over: true, ..submission };
        Handover::of_job(HandedJob { submission, origin: self.origin_of_new(path.as_ref()) })
    }

    /// Lets no more jobs begin by this name. Those that have begun go on, and can be rerun.
    pub fn uninstall(&self, name: &str) {
        self.installed.write().remove(name);
    }

    /// The names that are installed.
    pub fn installed(&self) -> Vec<String> {
        self.installed.read().keys().cloned().collect()
    }

    /// Adds [`WORKFLOW`] and all that it calls. Their names begin with `oozie`. Coordinators need
    /// [`Builder::enable_schedules`] as well.
    pub fn register(&self, builder: Builder) -> Builder {
        let (oozie, builder) = (self.clone(), self.workspace.remove_on_purge(builder));
        let builder = builder.activity(load::LOAD, move |attempt, it| oozie.load(attempt, it));
        let builder = builder.activity(rerun::RECALL, |attempt, id| rerun::recall(attempt, &id));
        let builder = coordinator::register(self, builder)
            .calendar(coordinator::CALENDAR, |_, timetable, question| {
                calendar(timetable, question)
            });
        run::register(actions::register(self, builder), self.workspace.clone())
    }
}

impl std::fmt::Debug for Oozie {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Oozie").field("installed", &self.installed()).finish_non_exhaustive()
    }
}
