//! Reading an application, once, for a run to keep in its history.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use musher::{Activity, Attempt, Failure};
use serde::{Deserialize, Serialize};

use super::check::{self, Findings};
use super::definition::{APPLICATION_PATH, CLUSTER_ELEMENTS, WORKFLOW_FILE, definition_file};
use super::files::{Files, Location, missing, private_folder};
use super::outcome::error;
use super::settings::Rules;
use super::{Element, Oozie, Properties, Settings, configuration, el, encoding, properties};
use crate::secrets::has_reference;
use crate::{Problem, Report, Secrets, Source};

pub(super) const LOAD: Activity<Load, Pinned> = Activity::new("oozie.load");

const DEFAULTS_FILE: &str = "config-default.xml";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Load {
    Installed {
        application: String,
        properties: Properties,
        earlier: Option<Origin>,
    },
    Task {
        path: PathBuf,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        config: Option<PathBuf>,
        properties: Properties,
    },
    SubWorkflow {
        path: Location,
        properties: Properties,
        rules: Rules,
    },
}

/// How a definition is interpreted. Replay evaluates it again, so a run keeps the edition that it
/// began with.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Edition {
    /// That of runs whose history names none.
    #[default]
    First,
    Second,
}

/// All that decides what a run does.
#[derive(Serialize, Deserialize)]
pub(super) struct Pinned {
    /// The file, as it was.
    pub(super) text: String,
    pub(super) file: Location,
    pub(super) properties: Properties,
    /// From `config-default.xml`, which also configures actions.
    pub(super) defaults: Properties,
    pub(super) rules: Rules,
    pub(super) secrets: Secrets,
    #[serde(default)]
    pub(super) edition: Edition,
    /// Whether the job was given the file's path, rather than its folder's.
    #[serde(default)]
    pub(super) names_file: bool,
    #[serde(default)]
    pub(super) console_url: Option<String>,
}

/// What a rerun takes from the run before. It is a part of [`Pinned`], and is decoded from one.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Origin {
    file: Location,
    rules: Rules,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    names_file: bool,
    /// Whether it comes with a job that is handed over, and not from a run before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_new: bool,
}

impl Origin {
    /// The path as it was given.
    fn path(&self) -> Option<PathBuf> {
        let is_folder = !self.names_file && self.file.name() == WORKFLOW_FILE;
        if is_folder { self.file.parent() } else { self.file.clone() }.local(&[]).ok()?
    }
}

impl Oozie {
    pub(super) fn load(&self, attempt: &Attempt, load: Load) -> Result<Pinned, Failure> {
        let pinned = |(report, pinned): (Report, Option<Pinned>)| {
            let code = report.errors().next().map_or("E0701", |problem| problem.code);
            pinned.ok_or_else(|| error(code, &report))
        };
        match load {
            Load::Installed { application, properties, earlier } => {
                // Whoever starts a job could otherwise name any secret of the engine's.
                if properties.iter().any(|(name, it)| has_reference(name) || has_reference(it)) {
                    return Err(error("E0803", "a property holds U+FDD1; remove that character"));
                }
                let (reader, path) = self.find(&application, earlier.as_ref())?;
                pinned(reader.submit(&path, properties))
            }
            Load::Task { path, config, properties } => {
                let from_file = config.map(properties::read_properties).transpose();
                let mut all = from_file.map_err(|it| error("E0803", it))?.unwrap_or_default();
                all.extend(properties);
                pinned(self.submit(&path, all))
            }
            Load::SubWorkflow { path, properties, rules } => {
                let (mut settings, cache) =
                    (self.settings.for_job(&rules.setup), private_folder()?);
                settings.remotes.clone_from(&rules.remotes);
                let reader = self.with_settings(settings);
                let files = Files::new(attempt, &reader.settings);
                let fetch = |location: &Location| files.fetch(location, cache.path());
                let is_folder = files.entry(&path)?.is_some_and(|entry| entry.is_folder);
                let file = if is_folder { path.join(WORKFLOW_FILE) } else { path };
                let copy = fetch(&file)?.ok_or_else(|| missing("E0504", &file))?;
                let beside = file.parent().join(DEFAULTS_FILE);
                let defaults = fetch(&beside)?.map_or(Ok(Properties::new()), |copy| {
                    configuration::read(&copy, &beside, &self.settings.limits, &fetch)
                });

                let read = pinned(reader.read(&copy, defaults, properties))?;
                Ok(Pinned { file, rules, names_file: !is_folder, ..read })
            }
        }
    }

    /// An application's path, and what to read it with. A rerun needs it installed nowhere.
    pub(super) fn find(
        &self,
        application: &str,
        earlier: Option<&Origin>,
    ) -> Result<(Self, PathBuf), Failure> {
        let is_handed_over = earlier.is_some_and(|origin| origin.is_new);
        let installed = self.installed.read().get(application).cloned().filter(|_| !is_handed_over);
        let path = installed.or_else(|| earlier?.path()).ok_or_else(|| {
            error("E0504", format!("no application is installed as `{application}`"))
        })?;
        let reader = match earlier {
            Some(new) if new.is_new => self.with_settings(self.settings.for_handover(&new.rules)),
            Some(earlier) => self.with_settings(self.settings.for_rerun(&earlier.rules)),
            None => self.clone(),
        };
        Ok((reader, path))
    }

    pub(super) fn origin_of_new(&self, path: &Path) -> Origin {
        let file = Location::of_file(&definition_file(path));
        Origin { file, rules: self.rules(), names_file: !path.is_dir(), is_new: true }
    }

    fn with_settings(&self, settings: Settings) -> Self {
        Self { settings: settings.into(), ..self.clone() }
    }

    pub(super) fn rules(&self) -> Rules {
        self.settings.rules(self.action_types.keys().cloned().collect())
    }

    /// What is wrong with a definition, whatever further properties a job is given.
    pub(super) fn check_definition(
        &self,
        path: &Path,
        given: &Properties,
    ) -> Result<Report, Report> {
        let file = chosen_file(path, given)?;
        let (source, root) = self.parse(&file)?;
        let (defaults, bytes_max) = (self.defaults_beside(&file)?, self.settings.limits.bytes);
        let known =
            job_properties(&root, &defaults, given.clone(), bytes_max, &mut Findings::default());
        Ok(check::check(self, &file, &root, &known).report(&source))
    }

    /// Everything that is wrong with a submission, and the run's terms if it can go ahead.
    pub(super) fn submit(&self, path: &Path, mut given: Properties) -> (Report, Option<Pinned>) {
        let file = match chosen_file(path, &given) {
            Ok(file) => file,
            Err(report) => return (report, None),
        };
        given.values_mut().for_each(|value| *value = properties::decode_entities(value));
        given.entry("user.name".into()).or_insert_with(user_name);
        let (report, pinned) = self.read(&file, self.defaults_beside(&file), given);
        (report, pinned.map(|pinned| Pinned { names_file: !path.is_dir(), ..pinned }))
    }

    fn parse(&self, file: &Path) -> Result<(Source, Element), Report> {
        let source = encoding::read_xml(file, &self.settings.limits)?;
        let root = Element::read(&source, self.settings.limits.depth)?;
        Ok((source, root))
    }

    fn defaults_beside(&self, file: &Path) -> Result<Properties, Report> {
        let defaults = file.with_file_name(DEFAULTS_FILE);
        if !defaults.exists() {
            return Ok(Properties::new());
        }
        configuration::read_local(&defaults, &self.settings.limits, &self.settings.mounts)
    }

    fn read(
        &self,
        file: &Path,
        defaults: Result<Properties, Report>,
        given: Properties,
    ) -> (Report, Option<Pinned>) {
        let ((source, root), defaults) = match (self.parse(file), defaults) {
            (Ok(parsed), Ok(defaults)) => (parsed, defaults),
            (Err(report), _) | (_, Err(report)) => return (report, None),
        };
        let (mut findings, bytes_max) = (Findings::default(), self.settings.limits.bytes);
        let properties = job_properties(&root, &defaults, given, bytes_max, &mut findings);
        let mut report = check::check(self, file, &root, &properties).report(&source);
        report.problems.extend(findings.report(&source).problems);
        let defaults = for_actions(defaults, &properties, bytes_max);
        let mut secrets = Secrets::found_in(source.text());
        for (name, value) in properties.iter().chain(&defaults) {
            secrets.search_property(name, value);
        }
        let pinned = report.is_valid().then(|| Pinned {
            text: source.text().into(),
            file: Location::of_file(file),
            properties,
            defaults,
            rules: self.rules(),
            secrets,
            edition: Edition::Second,
            names_file: true,
            console_url: self.settings.console_url.clone(),
        });
        (report, pinned)
    }
}

/// The definition at a path. Properties never choose it, since callers of the console set those.
fn chosen_file(path: &Path, given: &Properties) -> Result<PathBuf, Report> {
    let file = definition_file(path);
    let named = given.get(APPLICATION_PATH).and_then(|it| it.trim().rsplit('/').next());
    match named.filter(|name| name.ends_with(".xml") && *name != WORKFLOW_FILE) {
        Some(name) if file != path && path.join(name).is_file() => {
            let message = format!("`{APPLICATION_PATH}` names `{name}`, and not `{WORKFLOW_FILE}`");
            let problem = Problem::error("E0711", message);
            let remedy = "give the path of the file that is meant, in place of its folder's";
            Err(Report::new(path.join(name), vec![problem.suggest(remedy)]))
        }
        _ => Ok(file),
    }
}

/// As in Oozie, a value is the file's own, unless it needs the job's properties to be complete.
fn for_actions(defaults: Properties, job: &Properties, bytes_max: usize) -> Properties {
    let mut own = properties::expand(&defaults, bytes_max).unwrap_or(defaults);
    for (name, value) in own.iter_mut().filter(|(_, value)| value.contains('$')) {
        if let Some(expanded) = job.get(name) {
            value.clone_from(expanded);
        }
    }
    own
}

/// What was given, over `config-default.xml`, over the defaults of `<parameters>`.
pub(super) fn job_properties(
    root: &Element,
    defaults: &Properties,
    given: Properties,
    bytes_max: usize,
    findings: &mut Findings,
) -> Properties {
    let mut all = defaults.clone();
    all.extend(given.into_iter().filter(|(_, value)| !value.trim().is_empty()));
    let addresses: BTreeSet<_> = root
        .descendants()
        .filter(|element| CLUSTER_ELEMENTS.contains(&&*element.name))
        .filter_map(|element| element.text.strip_prefix("${")?.strip_suffix('}'))
        .collect();
    let is_in_paths = |name: &str| {
        let others = root.descendants().filter(|it| !CLUSTER_ELEMENTS.contains(&&*it.name));
        others.flat_map(Element::values).any(|it| it.contains("${") && it.contains(name))
    };
    for parameter in root.all("parameters").flat_map(|it| it.all("property")) {
        let name = parameter.text_of("name").filter(|name| !all.contains_key(*name));
        match (name, parameter.child("value")) {
            (Some(name), Some(default)) => _ = all.insert(name.into(), default.text.clone()),
            (Some(name), None) if !addresses.contains(name) || is_in_paths(name) => {
                let problem = Problem::error("E0738", format!("the parameter `{name}` is not set"));
                findings.add(parameter, problem.suggest(format!("give it with `-D {name}=…`")));
            }
            _ => {}
        }
    }
    for name in all.keys().filter(|name| el::constant(name).is_some()) {
        let problem = Problem::error("E0808", format!("the property `{name}` hides a constant"));
        findings.add(root, problem.suggest("rename it"));
    }
    properties::expand(&all, bytes_max).unwrap_or_else(|problem| {
        findings.add(root, problem);
        all
    })
}

pub(super) fn user_name() -> String {
    let by_id = || {
        let output = std::process::Command::new("id").arg("-un").output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
    };
    std::env::var("USER").ok().or_else(by_id).unwrap_or_else(|| "musher".into())
}
