//! Client programs that a definition needs and this machine lacks.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Findings, transitions};
use crate::Problem;
use crate::oozie::actions::client_names;
use crate::oozie::definition::{
    APPLICATION_PATH, Definition, Kind, application_path, definition_file,
};
use crate::oozie::el::{self, Halt, Scope, Value};
use crate::oozie::files::Location;
use crate::oozie::{Element, Oozie, Properties, encoding, properties};

/// What is known of a job, or of a sub-workflow, before it runs.
struct Foreseen {
    file: PathBuf,
    properties: Properties,
}

struct Search<'a> {
    oozie: &'a Oozie,
    clients: BTreeSet<&'static str>,
    files: BTreeSet<PathBuf>,
    /// Sub-workflows that are yet to be looked into.
    unread: Vec<Foreseen>,
}

pub(super) fn check(
    oozie: &Oozie,
    file: &Path,
    definition: &Definition,
    properties: &Properties,
    findings: &mut Findings,
) {
    let job = Foreseen { file: file.into(), properties: properties.clone() };
    let files = file.canonicalize().into_iter().collect();
    let mut search = Search { oozie, clients: BTreeSet::new(), files, unread: Vec::new() };
    for (name, body) in actions(definition) {
        let mut problems = search.action(&job, definition, body, &format!("`{name}`"));
        while let Some(child) = search.unread.pop() {
            problems.extend(search.sub_workflow(&child));
        }
        problems.into_iter().for_each(|problem| findings.add(body, problem));
    }
}

/// The name and body of each action that can be reached.
fn actions<'a>(definition: &Definition<'a>) -> Vec<(&'a str, &'a Element)> {
    let reached = transitions::walk(definition, &mut Findings::default()).into_iter();
    let action = |number: usize| match definition.nodes[number].kind {
        Kind::Action(body) => Some((definition.nodes[number].name, body)),
        _ => None,
    };
    reached.filter_map(action).collect()
}

impl Search<'_> {
    /// One that cannot be read is passed over, since an earlier action may yet write it.
    fn sub_workflow(&mut self, job: &Foreseen) -> Vec<Problem> {
        let limits = &self.oozie.settings.limits;
        let read =
            encoding::read_xml(&job.file, limits).and_then(|it| Element::read(&it, limits.depth));
        let Ok(root) = read else { return Vec::new() };
        let definition = Definition::new(&root);
        let problems = |(name, body)| {
            self.action(job, &definition, body, &format!("`{name}` in {}", job.file.display()))
        };
        actions(&definition).into_iter().flat_map(problems).collect()
    }

    fn action(
        &mut self,
        job: &Foreseen,
        definition: &Definition,
        body: &Element,
        title: &str,
    ) -> Vec<Problem> {
        let (oozie, settings) = (self.oozie, &self.oozie.settings);
        if settings.remotes.contains_key(&body.name) || oozie.action_types.contains_key(&body.name)
        {
            return Vec::new();
        }
        let global = || definition.root.child("global")?.text_of("name-node");
        let name_node = body.text_of("name-node").or_else(global).and_then(|it| job.resolve(it));
        self.note_child(job, body, name_node.as_deref());
        let is_on_cluster = |element: &Element| {
            let path = element.attributes.get("path").or(element.attributes.get("source"));
            let path = path.and_then(|path| job.resolve(path));
            let location = path.and_then(|it| Location::on(name_node.as_deref(), &it).ok());
            location.is_some_and(|it| matches!(it.local(&settings.mounts), Ok(None)))
        };
        let for_files = (!self.clients.contains("hadoop") && body.descendants().any(is_on_cluster))
            .then_some(("hadoop", ", or name a local folder with `--mount URI=DIR`"));
        let missing = |(name, or_else): (&'static str, &str)| {
            let program = settings.program(name);
            (self.clients.insert(name) && program.locate().is_none()).then(|| {
                let path = program.path.display();
                let message = format!("{title} needs the program `{path}`, which is missing");
                let remedy = format!("install it, or give its path with `--program {name}=PATH`");
                Problem::warning(Problem::MISSING_PROGRAM, message).suggest(remedy + or_else)
            })
        };
        client_names(body).iter().map(|it| (*it, "")).chain(for_files).filter_map(missing).collect()
    }

    /// Notes the sub-workflow that an action starts, if its file is on this machine.
    fn note_child(
        &mut self,
        job: &Foreseen,
        body: &Element,
        name_node: Option<&str>,
    ) -> Option<()> {
        let written = job.resolve(body.text_of("app-path")?)?;
        let deployed_at = job.properties.get(APPLICATION_PATH).map(String::as_str);
        let location =
            Location::of_file(&job.file).parent().locate(&written, deployed_at, name_node);
        let file = definition_file(&location.local(&self.oozie.settings.mounts).ok()??);
        (file.is_file() && self.files.insert(file.canonicalize().ok()?)).then_some(())?;
        let handed_down = body.child("propagate-configuration").map(|_| job.properties.clone());
        let mut all = handed_down.unwrap_or_default();
        let own = body.all("configuration").flat_map(properties::of_element);
        all.extend(own.filter_map(|(name, value)| Some((name, job.resolve(&value)?))));
        all.insert(APPLICATION_PATH.into(), written);
        self.unread.push(Foreseen { file, properties: all });
        Some(())
    }
}

impl Foreseen {
    fn resolve(&self, text: &str) -> Option<String> {
        el::evaluate(text, self).ok()
    }
}

impl Scope for Foreseen {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn call(&self, function: &str, arguments: Vec<String>) -> Result<Value, Halt> {
        match function {
            "wf:appPath" => {
                let file = Location::of_file(&self.file);
                Ok(Value::Text(application_path(&file, false, &self.properties)))
            }
            _ => self.properties.call(function, arguments),
        }
    }
}
