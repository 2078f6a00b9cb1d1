//! Reading a coordinator's file, and finding every problem in it.

mod controls;
mod data;
mod reader;

use std::path::{Path, PathBuf};

use musher::Timestamp;

pub(super) use self::reader::{Reader, Rigor, Visit};
use super::action::COUNTED_OUTPUT;
use super::deployment::{self, Deployment};
use super::functions::{ActionScope, Moment, evaluate};
use super::sla::Sla;
use super::{Coordinator, CoordinatorFile, time};
use crate::oozie::definition::{WORKFLOW_FILE, definition_file};
use crate::oozie::load::user_name;
use crate::oozie::{Element, Oozie, Properties, properties, read_properties};
use crate::secrets::has_reference;
use crate::{Problem, Report, Secrets};

impl Oozie {
    /// Reads a coordinator or a bundle, with a job's properties. It gives `None` for anything else,
    /// such as a workflow.
    ///
    /// `path` is its file, its folder, or a `.properties` file that names it.
    pub fn read_coordinators(
        &self,
        path: impl AsRef<Path>,
        properties: &Properties,
    ) -> Option<CoordinatorFile> {
        self.read_any(path.as_ref(), properties, Rigor::Job)
    }

    /// Like [`check`](Self::check), for a coordinator or a bundle.
    pub(in crate::oozie) fn check_coordinators(
        &self,
        path: &Path,
        given: &Properties,
    ) -> Option<Report> {
        Some(self.read_any(path, given, Rigor::Definition)?.report)
    }

    fn read_any(
        &self,
        path: &Path,
        given: &Properties,
        mut rigor: Rigor,
    ) -> Option<CoordinatorFile> {
        let (mut visit, mut all) = (Visit::new(self), Properties::new());
        let is_properties =
            path.extension().is_some_and(|it| it.eq_ignore_ascii_case("properties"));
        if is_properties {
            (all, rigor) = (read_properties(path).ok()?, Rigor::Job);
            visit.inputs.push(path.into());
        }
        all.extend(given.clone());
        all.values_mut().for_each(|value| *value = properties::decode_entities(value));
        if path.is_file() && !is_properties || deployment::named_by(&all).is_some() {
            all.entry("user.name".into()).or_insert_with(user_name);
        }
        let expanded = properties::expand(&all, self.settings.limits.bytes).unwrap_or(all.clone());
        let file = match deployment::named_by(&expanded) {
            Some((named, usual)) if is_properties || path.is_dir() => {
                let (named, absolute) = (deployment::with_file_name(named, usual), absolute(path));
                let folder = if is_properties { absolute.parent()? } else { &absolute };
                let found = deployment::find(&named, folder, &self.settings.mounts);
                found.ok_or_else(|| Report::new(path, vec![not_found(&named)]))
            }
            None if is_properties => return None,
            None if path.is_dir() && path.join(WORKFLOW_FILE).exists() => return None,
            None if path.is_dir() => {
                let usual = [deployment::BUNDLE_FILE, deployment::COORDINATOR_FILE];
                all.entry("user.name".into()).or_insert_with(user_name);
                Ok(usual.into_iter().map(|name| path.join(name)).find(|it| it.exists())?)
            }
            _ => Ok(path.into()),
        };
        let is_named = is_properties || path.is_dir();
        let read = match file.and_then(|file| visit.parse(&file)) {
            Err(report) if is_named => Err(report),
            Ok((_, root)) if !is_named && !root.name.ends_with("-app") => return None,
            Ok((_, root)) if !is_named && root.name == "workflow-app" => return None,
            parsed => Ok(parsed.ok()?),
        };
        let (report, name, coordinators) = match read {
            Ok((source, root)) => {
                let mut reader = Reader::new(&mut visit, &source, &root, all, rigor);
                let name = reader.attribute(&root, "name").unwrap_or_default();
                let coordinators = match &*root.name {
                    "bundle-app" => super::bundle::read(&mut reader, &name),
                    _ => reader.coordinator(&name).map(|it| vec![it]),
                };
                let report = reader.report();
                let coordinators = coordinators.filter(|_| report.is_valid()).unwrap_or_default();
                (report, name, coordinators)
            }
            Err(report) => (report, String::new(), Vec::new()),
        };
        let file =
            CoordinatorFile { report, name: name.clone(), coordinators, inputs: visit.inputs };
        Some(file.with_id(&name))
    }
}

pub(super) fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.into())
}

pub(super) fn not_found(path: &str) -> Problem {
    Problem::error("E0504", format!("`{path}` is not on this machine")).suggest(
        "lay the files out as they are on the cluster, or name a folder with `--mount URI=DIR`",
    )
}

impl Reader<'_, '_> {
    /// Each part is read even if an earlier one is wrong, so that all problems are found at once.
    pub(super) fn coordinator(&mut self, name: &str) -> Option<Coordinator> {
        let (root, file) = (self.root, absolute(self.source.path()));
        self.check_schema("coordinator")?;
        let (oozie, properties) = (self.visit.oozie, self.properties.clone());
        let deployment = Deployment::new(&file, &properties, &oozie.settings.mounts);
        let (start, end) = (self.time(root, "start", "E1002"), self.time(root, "end", "E1002"));
        let zone = self.zone(root);
        let frequency = self.frequency(root, start, zone.clone());
        let controls = self.controls();
        let data = self.data(&deployment);
        let action = root.child("action")?;
        let (workflow, path) =
            action.child("workflow").and_then(|it| Some((it, it.child("app-path")?)))?;
        let app_path = self.text(path, &path.text);
        let settings: Vec<_> =
            workflow.all("configuration").flat_map(|it| it.all("property")).collect();
        let pair = |it: &&Element| {
            let text = |name| it.text_of(name).unwrap_or_default().to_owned();
            (text("name"), text("value"))
        };
        let mut secrets = Secrets::found_in(self.source.text());
        for (name, value) in &properties {
            secrets.search_property(name, value);
            if has_reference(name) || has_reference(value) {
                self.refuse::<()>(
                    root,
                    "E0803",
                    "a property holds U+FDD1",
                    "remove that character",
                );
            }
        }
        let (inputs, logic, outputs) = data?;
        let coordinator = Coordinator {
            id: name.into(),
            name: name.into(),
            file,
            frequency: frequency?,
            start: start?,
            end: end?,
            zone: zone?,
            controls: controls?,
            inputs,
            logic,
            outputs,
            workflow: deployment.locate(app_path.as_ref()?),
            app_path: app_path?,
            configuration: settings.iter().map(pair).collect(),
            sla: action.child("info").map(Sla::of),
            bundle: None,
            rules: oozie.rules(),
            secrets,
            properties,
        };
        if name.trim().is_empty() {
            return self.refuse(root, "E1002", "the coordinator has no name", "give it one");
        }
        let Some(first) =
            coordinator.last_time().and(coordinator.frequency.between(start?, end?).next())
        else {
            let (start, end) = (time::spell(start?), time::spell(end?));
            let message = format!("there is no nominal time from {start} to before {end}");
            return self.refuse(root, "E1003", message, "give it a later `end`");
        };
        let actual = Timestamp::now().max(first);
        let moment = Moment { coordinator: &coordinator, nominal: first, actual };
        let properties = self.try_action(moment, &settings)?;
        self.check_workflow(path, &coordinator, &properties);
        Some(coordinator)
    }

    /// Evaluates all that the first action would, and gives its workflow's properties.
    fn try_action(&mut self, moment: Moment, settings: &[&Element]) -> Option<Properties> {
        let (root, coordinator) = (self.root, moment.coordinator);
        let inputs = root.all("input-events").flat_map(|it| &it.children).zip(&coordinator.inputs);
        let outputs =
            root.all("output-events").flat_map(|it| &it.children).zip(&coordinator.outputs);
        for (element, event) in inputs.chain(outputs) {
            self.evaluated(element, moment.select(event).and_then(|it| it.uris()));
        }
        if let Some((info, sla)) = root.child("action")?.child("info").zip(coordinator.sla.as_ref())
        {
            self.evaluated(info, sla.deadlines(moment));
        }
        let outputs = match moment.outputs() {
            Err(cause) if cause.ends_with(COUNTED_OUTPUT) => {
                // Oozie takes such a file too, and fails each action.
                let problem = Problem::warning("E1006", cause)
                    .suggest("use `coord:current`, or every action fails");
                self.findings.add(root.child("output-events")?, problem);
                return Some(coordinator.properties.clone());
            }
            outputs => outputs.ok()?,
        };
        let mut inputs = moment.inputs().ok()?;
        coordinator.logic.name_all(&mut inputs);
        // Those that depend on what exists are expressions, which must not be evaluated.
        inputs.values_mut().flatten().for_each(|uri| *uri = uri.replace("${", "{"));
        let properties = &coordinator.properties;
        let scope = ActionScope { moment, properties, inputs: &inputs, outputs: &outputs };
        for part in settings.iter().flat_map(|it| it.all("name").chain(it.all("value"))) {
            self.evaluated(part, evaluate(&part.text, &scope));
        }
        moment.configure(&inputs).ok()
    }

    /// Oozie reads the workflow only as an action starts, so its errors are warnings here.
    fn check_workflow(
        &mut self,
        place: &Element,
        coordinator: &Coordinator,
        properties: &Properties,
    ) {
        let oozie = self.visit.oozie;
        let local = coordinator.workflow.local(&oozie.settings.mounts).ok().flatten();
        let Some(path) = local else {
            return self.need_client(place, "its workflow, which is on the cluster,");
        };
        self.visit.inputs.push(definition_file(&path));
        let (mut report, _) = oozie.submit(&path, properties.clone());
        report.problems.retain(|it| {
            it.code == Problem::MISSING_PROGRAM || it.severity == crate::Severity::Error
        });
        report.problems.iter_mut().for_each(|it| it.severity = crate::Severity::Warning);
        self.include(place, report);
    }
}
