//! The activities that carry out actions.

mod clients;
mod email;
mod job_xml;
mod jvm;
mod launched;
mod notification;
mod questions;
mod remote;
mod spark;
mod stage;
mod statistics;
mod words;

use std::collections::BTreeSet;

pub(super) use crate::http::parse_url;
pub(super) use clients::client_names;
pub(super) use job_xml::{JobXml, is_the_clients_too, with_hadoops_kept};
use musher::{Activity, Attempt, Builder, Data, Failure, Payload};
pub(super) use questions::Question;
pub(super) use remote::Remote;
use serde::{Deserialize, Serialize};
pub(super) use statistics::{JOB_IDS, TASK_COUNTERS};

use super::el::Value;
use super::files::{Files, Location, private_folder};
use super::outcome::error;
use super::settings::Setup;
use super::{ActionOutput, Element, Oozie, Properties};
use crate::Secrets;
use crate::launch::Logged;
use crate::secrets::{mask_failure, reveal_in};

pub(super) const ADDED: Activity<Action, ActionOutput> = Activity::new("oozie.added-type");
pub(super) const ASK: Activity<Question, Value> = Activity::new("oozie.ask");
pub(super) const EMAIL: Activity<Action, ActionOutput> = Activity::new("oozie.email");
pub(super) const FILES: Activity<Logged<FileCommand>, ()> = Activity::new("oozie.files");
pub(super) const JOB_XML: Activity<(JobXml, Setup), BTreeSet<String>> =
    Activity::new("oozie.job-xml");
pub(super) const LAUNCH: Activity<Logged<Action>, ActionOutput> = Activity::new("oozie.launch");
pub(super) const NOTIFY: Activity<String, ()> = Activity::new("oozie.notify");
pub(super) const REMOTE: Activity<Remote, ActionOutput> = Activity::new("oozie.remote");

pub(super) const LAUNCHER_ENV: &str = "oozie.launcher.env";
pub(super) const LAUNCHER_OPTIONS: &str = "oozie.launcher.javaopts";

/// An action that is about to run, with its expressions evaluated.
#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Action {
    /// Its node's name.
    pub node: String,
    /// Its own element, such as `<shell>`.
    pub body: Element,
    /// Its `<configuration>`, over the global one, over `config-default.xml`.
    pub configuration: Properties,
    /// Its own name node, or else the global one.
    pub name_node: Option<String>,
    /// The job's `user.name`.
    pub user: String,
    /// What `wf:id()` gives. In the first edition it is the run's id, and is not recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) job_id: Option<String>,
    pub(super) job_xml: Vec<String>,
    /// What the texts in those files that hold expressions come to.
    #[serde(default, skip_serializing_if = "Properties::is_empty")]
    pub(super) job_xml_values: Properties,
    /// In the first edition, the job's properties, from which those texts are filled in.
    #[serde(default, skip_serializing_if = "Properties::is_empty")]
    pub(super) properties: Properties,
    /// The application's.
    pub(super) folder: Location,
    /// Where the job's properties say that folder is on a cluster.
    pub(super) deployed_at: Option<String>,
    pub(super) library_path: Option<String>,
    pub(super) setup: Setup,
    pub(super) secrets: Secrets,
}

/// One command of `<fs>` or `<prepare>`.
#[derive(Serialize, Deserialize)]
pub(super) struct FileCommand {
    node: String,
    command: Element,
    name_node: Option<String>,
    setup: Setup,
    options: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    job_xml: Option<JobXml>,
}

pub(super) fn register(oozie: &Oozie, builder: Builder) -> Builder {
    fn with<I: Data, O>(
        oozie: &Oozie,
        code: fn(&Oozie, &Attempt, I) -> Result<O, Failure>,
    ) -> impl Fn(&Attempt, I) -> Result<O, Failure> + use<I, O> {
        let oozie = oozie.clone();
        move |attempt, input| code(&oozie, attempt, reveal_in(input)?).map_err(mask_failure)
    }
    builder
        .activity(ADDED, with(oozie, run_added_type))
        .activity(ASK, with(oozie, questions::answer))
        .activity(EMAIL, with(oozie, email::send))
        .activity(FILES, with(oozie, FileCommand::run))
        .activity(JOB_XML, with(oozie, job_xml::expressions))
        .activity(NOTIFY, with(oozie, |_, _, url: String| notification::notify(&url)))
        .job(LAUNCH, launched::job(oozie))
        .job(REMOTE, remote::job(&oozie.settings))
}

/// The node that a call of one of these activities is for.
pub(crate) fn node_of(activity: &str, input: &Payload) -> Option<String> {
    Some(match activity {
        _ if activity == LAUNCH.name() => input.decode::<Logged<Action>>().ok()?.input.node,
        _ if activity == FILES.name() => input.decode::<Logged<FileCommand>>().ok()?.input.node,
        _ if activity == REMOTE.name() => input.decode::<Remote>().ok()?.action.node,
        _ if activity == super::coordinator::LOOK.name() => super::run::INPUTS.into(),
        _ if [ADDED.name(), EMAIL.name()].contains(&activity) => {
            input.decode::<Action>().ok()?.node
        }
        _ => return None,
    })
}

fn run_added_type(
    oozie: &Oozie,
    attempt: &Attempt,
    action: Action,
) -> Result<ActionOutput, Failure> {
    let name = &action.body.name;
    let absent = || error("JA002", format!("this build lacks the action type `{name}`"));
    oozie.action_types.get(name).ok_or_else(absent)?(attempt, &action)
}

impl Action {
    /// Where a file that the action reads is.
    pub(super) fn locate(&self, path: &str) -> Location {
        self.folder.locate(path, self.deployed_at.as_deref(), self.name_node.as_deref())
    }

    pub(super) fn find_secrets(&mut self) {
        self.secrets.search_arguments(self.body.children.iter().map(|child| &*child.text));
        self.body.descendants().for_each(|it| self.secrets.search_property(&it.name, &it.text));
        self.configuration.iter().for_each(|(name, it)| self.secrets.search_property(name, it));
    }
}

impl FileCommand {
    pub(super) fn all_of(action: &Action) -> Vec<Self> {
        let body = &action.body;
        let holder = if body.name == "fs" { Some(body) } else { body.child("prepare") };
        let commands =
            holder.iter().flat_map(|it| &it.children).filter(|it| !it.attributes.is_empty());
        let options: Vec<_> = stage::defines(&action.configuration).collect();
        let has_job_xml = !action.job_xml.is_empty() && action.job_id.is_some();
        let command = |command: &Element| Self {
            node: action.node.clone(),
            command: command.clone(),
            name_node: action.name_node.clone(),
            setup: action.setup.clone(),
            options: options.clone(),
            job_xml: has_job_xml.then(|| JobXml::of(action)),
        };
        commands.map(command).collect()
    }

    fn run(oozie: &Oozie, attempt: &Attempt, logged: Logged<Self>) -> Result<(), Failure> {
        let Self { command, name_node, setup, options, job_xml, .. } = &logged.input;
        let log = oozie.workspace.log(attempt.run_id(), &logged.log)?;
        let values: Vec<_> = command.values().collect();
        log.note(format_args!("{} {}", command.name, values.join(" ").trim_end()))?;
        let (settings, mut all_options) = (&oozie.settings.for_job(setup), Vec::new());
        if let Some(job_xml) = job_xml {
            let weaker = job_xml.read(&Files::new(attempt, settings), private_folder()?.path())?;
            all_options.extend(stage::defines(&weaker));
        }
        all_options.extend_from_slice(options);
        let files = Files { attempt, settings, options: &all_options };
        files.apply(command, name_node.as_deref()).inspect_err(|failure| _ = log.note(failure))
    }
}

impl std::fmt::Debug for Action {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Action").field("node", &self.node).finish_non_exhaustive()
    }
}
