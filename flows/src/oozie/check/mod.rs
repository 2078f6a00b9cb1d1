//! Finding every problem in a definition, in the order that Oozie looks for them.

mod expressions;
mod forks;
mod ignored;
mod programs;
mod schema;
mod transitions;

use std::path::Path;

pub(super) use self::schema::check as check_schema;
use super::definition::{Definition, Kind};
use super::{Element, Oozie, Properties};
use crate::{Problem, Report, Source, closest};

const VALIDATE_FORKS: &str = "oozie.wf.validate.ForkJoin";

/// Problems, each with the byte offset that it concerns.
#[derive(Default)]
pub(super) struct Findings(Vec<(usize, Problem)>);

impl Findings {
    pub(super) fn add(&mut self, element: &Element, problem: Problem) {
        self.0.push((element.offset, problem));
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn report(self, source: &Source) -> Report {
        source.report(self.0.into_iter().map(|(at, problem)| source.place(at, problem)).collect())
    }
}

pub(super) fn check(
    oozie: &Oozie,
    file: &Path,
    root: &Element,
    properties: &Properties,
) -> Findings {
    let (mut findings, definition) = (Findings::default(), Definition::new(root));
    if let Some(problem) = refusal(&definition, oozie.settings.limits.nodes) {
        findings.add(root, problem);
        return findings;
    }
    check_schema(root, "workflow", &mut findings);
    check_parameters(root, &mut findings);
    check_types(oozie, &definition, &mut findings);
    transitions::check_each_node(&definition, &mut findings);
    let reached = transitions::walk(&definition, &mut findings);
    let is_waived =
        properties.get(VALIDATE_FORKS).is_some_and(|it| it.eq_ignore_ascii_case("false"));
    // Any error so far would show again as a fork that does not close.
    if findings.0.is_empty() && !is_waived {
        forks::check(&definition, &reached, &mut findings);
    }
    expressions::check(&definition, &reached, properties, &mut findings);
    ignored::check(oozie, file, &definition, &reached, properties, &mut findings);
    programs::check(oozie, file, &definition, properties, &mut findings);
    findings
}

/// Why the file is not looked into at all.
fn refusal(definition: &Definition, nodes_max: usize) -> Option<Problem> {
    let scheduled = |kind| {
        let message = format!("this is an Oozie {kind}, and a workflow is needed here");
        let remedy = "name its workflow.xml, or give this file to `musher run` or `musher serve`";
        Problem::error(kind, message).suggest(remedy)
    };
    let is_counted = |kind| !matches!(kind, Kind::Start | Kind::End | Kind::Kill);
    let nodes = definition.nodes.iter().filter(|node| is_counted(node.kind)).count();
    Some(match &*definition.root.name {
        "workflow-app" if nodes <= nodes_max => return None,
        "workflow-app" => {
            Problem::error("too-large", format!("{nodes} nodes are over the limit of {nodes_max}"))
                .suggest("move some into sub-workflows")
        }
        "coordinator-app" => scheduled("coordinator"),
        "bundle-app" => scheduled("bundle"),
        other => Problem::error("E0701", format!("`<{other}>` is not a workflow"))
            .suggest("name a file whose root is `<workflow-app>`"),
    })
}

fn check_parameters(root: &Element, findings: &mut Findings) {
    let parameters = root.all("parameters").flat_map(|it| it.all("property"));
    for unnamed in parameters.filter(|parameter| parameter.text_of("name").is_none()) {
        let problem = Problem::error("E0739", "a parameter has no name");
        findings.add(unnamed, problem.suggest("name it, or remove it"));
    }
}

fn check_types(oozie: &Oozie, definition: &Definition, findings: &mut Findings) {
    let added = oozie.action_types.keys().chain(oozie.settings.remotes.keys());
    let known: Vec<_> = schema::built_in_types().chain(added.map(String::as_str)).collect();
    for node in &definition.nodes {
        if let Kind::Action(body) = node.kind
            && body.name != "action"
            && !known.contains(&&*body.name)
        {
            let name = &body.name;
            let remedy = match closest(name, known.iter().copied()) {
                Some(near) => format!("did you mean `{near}`?"),
                None => {
                    format!("send it to a runner with `--remote {name}=URL`, or add it in Rust")
                }
            };
            let message = format!("`{}` has the unknown action type `{name}`", node.name);
            findings.add(body, Problem::error("E0723", message).suggest(remedy));
        }
    }
}
