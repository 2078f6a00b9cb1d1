//! Expressions that would fail, or give something else than in Oozie.

use super::Findings;
use crate::Problem;
use crate::oozie::Properties;
use crate::oozie::actions::JOB_IDS;
use crate::oozie::definition::{APPLICATION_PATH, Definition, Kind};
use crate::oozie::el::{self, Call, EL_ERROR};

pub(super) fn check(
    definition: &Definition,
    reached: &[usize],
    properties: &Properties,
    findings: &mut Findings,
) {
    let is_deployed = properties.get(APPLICATION_PATH).is_some_and(|it| !it.starts_with("file:"));
    for element in reached.iter().flat_map(|it| definition.nodes[*it].element.descendants()) {
        for text in element.values().filter(|text| text.contains("${")) {
            // A path that Musher reads leads to the same file in either form.
            let is_read =
                matches!(&*element.name, "app-path" | "job-xml" | "file" | "archive" | "script");
            let problems = problems(definition, text, is_deployed && !is_read);
            problems.into_iter().for_each(|it| findings.add(element, it));
        }
    }
}

fn problems(definition: &Definition, text: &str, is_deployed: bool) -> Vec<Problem> {
    let calls = match el::calls(text) {
        Ok(calls) => calls,
        Err(cause) => return vec![fails(cause)],
    };
    let mut problems: Vec<_> =
        calls.iter().filter_map(|it| of_call(definition, it, is_deployed)).collect();
    problems.dedup();
    if text.contains(JOB_IDS) {
        let message = format!("`{JOB_IDS}` has only the jobs that the end of a client's log names");
        problems.push(differs(message, "keep the client's logging at INFO"));
    }
    problems
}

fn of_call(definition: &Definition, call: &Call, is_deployed: bool) -> Option<Problem> {
    let literal = |number: usize| call.arguments.get(number)?.as_deref();
    match call.function {
        "hcat:exists" => Some(
            Problem::error("unsupported", "Musher cannot ask HCatalog")
                .suggest("ask in a shell action, or use `fs:exists` on the partition's folder"),
        ),
        "hadoop:conf" => Some(differs(
            "`hadoop:conf` ignores its host, and asks this machine's Hadoop client",
            "configure that client for the cluster",
        )),
        "wf:appPath" if is_deployed => Some(differs(
            format!("`wf:appPath()` gives this application's own path, not `{APPLICATION_PATH}`"),
            "for the path on the cluster, write `wf:conf('oozie.wf.application.path')`",
        )),
        "hadoop:counters" => counters(definition, literal(0)?),
        "replaceAll" => pattern(literal(1)?),
        "appendAll" => pattern(literal(2)?),
        function if el::is_for_coordinators(function) => {
            Some(fails(format!("there is no function `{function}` in a workflow")))
        }
        _ => None,
    }
}

fn pattern(text: &str) -> Option<Problem> {
    el::check_pattern(text).err().map(|cause| {
        let remedy = "write it with groups, and with no look-around or back-reference";
        Problem::error("unsupported", cause).suggest(remedy)
    })
}

fn counters(definition: &Definition, name: &str) -> Option<Problem> {
    let kind = definition.number(name).map(|number| definition.nodes[number].kind);
    let Some(Kind::Action(body)) = kind else {
        return Some(fails(format!("`hadoop:counters` names `{name}`, which is not an action")));
    };
    let is_external = body.child("streaming").or(body.child("pipes")).is_some();
    let known = match &*body.name {
        "map-reduce" if !is_external => return None,
        "map-reduce" | "sqoop" => "the counters that its client prints",
        "pig" => "the totals that Pig prints, such as RECORD_WRITTEN, and nothing for each job",
        "fs" | "email" | "ssh" | "shell" | "java" | "git" | "sub-workflow" | "hive" | "hive2"
        | "spark" | "distcp" => {
            return Some(fails(format!("`hadoop:counters` names `{name}`, which has none")));
        }
        _ => return None,
    };
    let message = format!("for `{name}`, `hadoop:counters` has only {known}");
    Some(differs(message, "keep the client's logging at INFO, and read only those"))
}

/// Oozie accepts these too, and fails the job only if it reaches them.
fn fails(cause: String) -> Problem {
    Problem::warning(EL_ERROR, cause).suggest("correct it, or the job fails at this node")
}

fn differs(message: impl std::fmt::Display, remedy: &str) -> Problem {
    Problem::warning("differs", message).suggest(remedy)
}
