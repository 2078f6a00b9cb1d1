//! A `workflow-app`, as nodes and the transitions between them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::files::Location;
use super::{Element, Properties};

pub(super) const APPLICATION_PATH: &str = "oozie.wf.application.path";
pub(super) const LIBRARY_PATH: &str = "oozie.libpath";
pub(super) const WORKFLOW_FILE: &str = "workflow.xml";
pub(super) const START: &str = ":start:";
/// What a cluster would supply. Actions may leave these out, or name properties that are not set.
pub(super) const CLUSTER_ELEMENTS: [&str; 4] =
    ["job-tracker", "resource-manager", "name-node", "launcher"];

/// Built from any tree, valid or not, so that a stricter build still reads a pinned definition.
pub(super) struct Definition<'a> {
    pub(super) root: &'a Element,
    pub(super) nodes: Vec<Node<'a>>,
    /// The first node of each name.
    numbers: HashMap<&'a str, usize>,
}

pub(super) struct Node<'a> {
    pub(super) name: &'a str,
    pub(super) kind: Kind<'a>,
    pub(super) element: &'a Element,
    pub(super) transitions: Vec<Transition<'a>>,
}

#[derive(Clone, Copy)]
pub(super) enum Kind<'a> {
    Start,
    End,
    Kill,
    Decision,
    Fork,
    Join,
    /// With its body, such as `<shell>`.
    Action(&'a Element),
}

#[derive(Clone, Copy)]
pub(super) struct Transition<'a> {
    pub(super) to: &'a str,
    /// Such as `<ok>` or `<case>`.
    pub(super) element: &'a Element,
}

impl<'a> Definition<'a> {
    pub(super) fn new(root: &'a Element) -> Self {
        let nodes: Vec<_> = root.children.iter().filter_map(Node::new).collect();
        let numbers = nodes.iter().enumerate().rev().map(|(number, node)| (node.name, number));
        Self { root, numbers: numbers.collect(), nodes }
    }

    pub(super) fn number(&self, name: &str) -> Option<usize> {
        self.numbers.get(name).copied()
    }
}

impl<'a> Node<'a> {
    fn new(element: &'a Element) -> Option<Self> {
        let is_outcome = |child: &&Element| matches!(&*child.name, "ok" | "error");
        let (kind, exits): (_, Vec<_>) = match &*element.name {
            "start" => (Kind::Start, vec![element]),
            "end" => (Kind::End, vec![]),
            "kill" => (Kind::Kill, vec![]),
            "fork" => (Kind::Fork, element.all("path").collect()),
            "join" => (Kind::Join, vec![element]),
            "decision" => {
                (Kind::Decision, element.all("switch").flat_map(|it| &it.children).collect())
            }
            "action" => {
                let body = element.children.first().filter(|it| !is_outcome(it));
                let exits = element.children.iter().filter(is_outcome).collect();
                (Kind::Action(body.unwrap_or(element)), exits)
            }
            _ => return None,
        };
        let transition = |element: &'a Element| {
            let to = element.attributes.get("to").or(element.attributes.get("start"))?;
            Some(Transition { to, element })
        };
        let name = if matches!(kind, Kind::Start) { START } else { element.attribute("name") };
        let transitions = exits.into_iter().filter_map(transition).collect();
        Some(Self { name, kind, element, transitions })
    }

    /// Where its `ok`, `error` or `default` leads.
    pub(super) fn exit(&self, label: &str) -> Option<&'a str> {
        self.transitions.iter().find(|it| it.element.name == label).map(|it| it.to)
    }

    /// Such as `fork` or `shell`.
    pub(super) fn type_name(&self) -> &'a str {
        match self.kind {
            Kind::Action(body) => &body.name,
            _ => &self.element.name,
        }
    }
}

pub(super) fn definition_file(path: &Path) -> PathBuf {
    if path.is_dir() { path.join(WORKFLOW_FILE) } else { path.into() }
}

/// What `wf:appPath()` gives. Oozie gives the path as it was submitted, so this has the same form:
/// that of the job's property, or else of the path that was run, which `names_file` or a folder.
pub(super) fn application_path(file: &Location, names_file: bool, job: &Properties) -> String {
    let deployed_at = job.get(APPLICATION_PATH);
    if file.name() != WORKFLOW_FILE || deployed_at.map_or(names_file, |it| it.ends_with(".xml")) {
        return file.to_string();
    }
    match deployed_at {
        Some(folder) if folder.ends_with('/') => file.parent().join("").to_string(),
        _ => file.parent().to_string(),
    }
}
