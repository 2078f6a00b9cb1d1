//! Which elements and attributes go where. All versions of a schema are read as their union.

use super::Findings;
use crate::oozie::Element;
use crate::oozie::definition::CLUSTER_ELEMENTS;
use crate::{Problem, closest};

/// Each schema's name and versions, the newest last.
const SCHEMAS: [(&str, &str); 12] = [
    ("coordinator", "0.1 0.2 0.3 0.4 0.5"),
    ("bundle", "0.1 0.2"),
    ("workflow", "0.1 0.2 0.2.5 0.3 0.4 0.4.5 0.5 1.0"),
    ("distcp-action", "0.1 0.2 1.0"),
    ("email-action", "0.1 0.2"),
    ("git-action", "1.0"),
    ("hive-action", "0.2 0.3 0.4 0.5 0.6 1.0"),
    ("hive2-action", "0.1 0.2 1.0"),
    ("shell-action", "0.1 0.2 0.3 1.0"),
    ("spark-action", "0.1 0.2 1.0"),
    ("sqoop-action", "0.2 0.3 0.4 1.0"),
    ("ssh-action", "0.1 0.2"),
];

/// An element's `@attributes`, then its children in order. `|` separates choices; `?` is optional,
/// `*` repeatable and `+` at least one. `...` lets the cluster's elements stand anywhere in it.
const ACTIONS: [(&str, &str); 14] = [
    ("distcp", "... prepare? configuration? java-opts? arg*"),
    ("email", "to cc? bcc? subject body content_type? attachment?"),
    ("fs", "... job-xml* configuration? delete|mkdir|move|chmod|touchz|chgrp|setrep*"),
    ("git", "... prepare? git-uri branch? key-path? destination-uri configuration?"),
    ("hive", "... prepare? job-xml* configuration? script|query param* argument* file* archive*"),
    (
        "hive2",
        "... prepare? job-xml* configuration? jdbc-url password? script|query param* argument* \
         file* archive*",
    ),
    (
        "java",
        "... prepare? job-xml* configuration? main-class java-opts|java-opt* arg* file* archive* \
         capture-output?",
    ),
    (
        "map-reduce",
        "... prepare? streaming|pipes? job-xml* configuration? config-class? file* archive*",
    ),
    ("pig", "... prepare? job-xml* configuration? script param* argument* file* archive*"),
    (
        "shell",
        "... prepare? job-xml* configuration? exec argument* env-var* file* archive* \
         capture-output?",
    ),
    (
        "spark",
        "... prepare? job-xml* configuration? master mode? name class? jar spark-opts? arg* \
         file* archive*",
    ),
    ("sqoop", "... prepare? job-xml* configuration? command|arg+ file* archive*"),
    ("ssh", "host command args|arg* capture-output?"),
    ("sub-workflow", "app-path propagate-configuration? configuration?"),
];

/// The model of any other element, by its parent's name and its own. Most hold only text.
fn model(parent: &str, name: &str) -> &'static str {
    match (parent, name) {
        (_, "workflow-app") => {
            "@name parameters? global? credentials? start decision|fork|join|kill|action* end"
        }
        (_, "coordinator-app") => {
            "@name @frequency @start @end @timezone parameters? controls? datasets? input-events? \
             input-logic? output-events? action"
        }
        (_, "bundle-app") => "@name parameters? controls? coordinator+",
        ("bundle-app", "controls") => "kick-off-time?",
        (_, "coordinator") => "@name @critical? @enabled? app-path configuration?",
        (_, "controls") => "timeout? concurrency? execution? throttle?",
        (_, "datasets") => "include* dataset*",
        (_, "dataset") => "@name @frequency @initial-instance @timezone uri-template done-flag?",
        (_, "input-events") => "data-in*",
        ("input-events", "data-in") => "@name @dataset instance* start-instance? end-instance?",
        (_, "input-logic") => "and|or|combine|data-in*",
        (_, "and" | "or") => "@name? @min? @wait? and|or|combine|data-in+",
        (_, "combine") => "@name? @min? @wait? data-in data-in+",
        (_, "data-in") => "@dataset @name? @min? @wait?",
        (_, "output-events") => "data-out*",
        (_, "data-out") => "@name @dataset @nocleanup? instance",
        ("coordinator-app", "action") => "workflow",
        (_, "workflow") => "app-path configuration?",
        (_, "global") => "... job-xml* configuration?",
        (_, "parameters" | "configuration") => "property*",
        ("parameters", "property") => "name value? description?",
        (_, "property") => "name value description?",
        (_, "credentials") => "credential*",
        (_, "credential") => "@name @type property*",
        (_, "start" | "ok" | "error" | "case" | "default") => "@to",
        (_, "end") => "@name",
        (_, "kill") => "@name message",
        (_, "decision") => "@name switch",
        (_, "switch") => "case+ default",
        (_, "fork") => "@name path path+",
        (_, "path") => "@start",
        (_, "join") => "@name @to",
        (_, "action") => "@name @cred? @retry-max? @retry-interval? @retry-policy? ok error",
        (_, "prepare") => "delete* mkdir*",
        (_, "delete") => "@path @skip-trash?",
        (_, "mkdir" | "touchz") => "@path",
        (_, "move") => "@source @target",
        (_, "chmod") => "@path @permissions @dir-files? recursive?",
        (_, "chgrp") => "@path @group @dir-files? recursive?",
        (_, "setrep") => "@path @replication-factor",
        (_, "streaming") => "mapper? reducer? record-reader? record-reader-mapping* env*",
        (_, "pipes") => "map? reduce? inputformat? partitioner? writer? program?",
        _ => "",
    }
}

pub(super) fn built_in_types<'a>() -> impl Iterator<Item = &'a str> {
    ACTIONS.iter().map(|(name, _)| *name)
}

pub(in crate::oozie) fn check(root: &Element, schema: &str, findings: &mut Findings) {
    check_namespace(root, schema, findings);
    check_element(root, model("", &root.name), findings);
}

fn check_namespace(element: &Element, schema: &str, findings: &mut Findings) {
    let Some((_, versions)) = SCHEMAS.iter().find(|(name, _)| *name == schema) else { return };
    let known: Vec<_> = versions.split(' ').map(|it| format!("uri:oozie:{schema}:{it}")).collect();
    if let Some(newest) = known.last().filter(|_| !known.contains(&element.namespace)) {
        let message = format!("`<{}>` has no schema `{}`", element.name, element.namespace);
        findings.add(element, invalid(message, format!("write `xmlns=\"{newest}\"`")));
    }
}

/// One term of a model.
struct Term {
    choices: &'static str,
    is_required: bool,
    repeats: bool,
    is_met: bool,
}

impl Term {
    fn new(text: &'static str) -> Self {
        let (is_required, repeats) = (!text.ends_with(['?', '*']), text.ends_with(['*', '+']));
        Self {
            choices: text.trim_matches(['@', '?', '*', '+']),
            is_required,
            repeats,
            is_met: false,
        }
    }

    fn takes(&self, name: &str) -> bool {
        self.choices.split('|').any(|choice| choice == name)
    }
}

fn check_element(element: &Element, own_model: &'static str, findings: &mut Findings) {
    let parent = &*element.name;
    let terms = own_model.split_whitespace().filter(|term| *term != "...");
    check_attributes(element, terms.clone().filter(|term| term.starts_with('@')), findings);
    let mut terms: Vec<_> = terms.filter(|term| !term.starts_with('@')).map(Term::new).collect();
    let mut children = element.children.iter().peekable();
    if own_model.ends_with("ok error") {
        let body = children.next_if(|child| !matches!(&*child.name, "ok" | "error"));
        check_body(element, body, findings);
    }
    let mut reached = 0;
    for child in children {
        let name = &*child.name;
        let is_sla = child.namespace.starts_with("uri:oozie:sla:");
        if is_sla || own_model.starts_with("...") && CLUSTER_ELEMENTS.contains(&name) {
            continue;
        }
        let is_free = |term: &Term| term.takes(name) && (term.repeats || !term.is_met);
        if let Some(ahead) = terms[reached..].iter().position(is_free) {
            reached += ahead;
            terms[reached].is_met = true;
        } else if let Some(term) = terms.iter_mut().find(|term| term.takes(name)) {
            term.is_met = true;
            let order: Vec<_> = terms.iter().map(|term| term.choices).collect();
            let message = format!("`<{name}>` is repeated or out of order in `<{parent}>`");
            findings.add(child, invalid(message, format!("the order is {}", order.join(", "))));
        } else {
            let message = format!("`<{name}>` does not belong in `<{parent}>`");
            findings.add(child, invalid(message, nearest(name, &terms)));
            continue;
        }
        check_element(child, model(parent, name), findings);
    }
    for term in terms.iter().filter(|term| term.is_required && !term.is_met) {
        let missing = term.choices.replace('|', ">` or `<");
        findings.add(element, invalid(format!("`<{parent}>` lacks `<{missing}>`"), "add it"));
    }
}

fn check_attributes(
    element: &Element,
    terms: impl Iterator<Item = &'static str>,
    findings: &mut Findings,
) {
    let (terms, parent): (Vec<_>, _) = (terms.map(Term::new).collect(), &element.name);
    for name in element.attributes.keys().filter(|name| !terms.iter().any(|it| it.takes(name))) {
        let message = format!("`<{parent}>` takes no attribute `{name}`");
        findings.add(element, invalid(message, nearest(name, &terms)));
    }
    for Term { choices: name, .. } in terms.iter().filter(|term| term.is_required) {
        if !element.attributes.contains_key(*name) {
            let message = format!("`<{parent}>` lacks the attribute `{name}`");
            findings.add(element, invalid(message, format!("add `{name}=\"…\"`")));
        }
    }
}

/// The body of a type that a service has added is that service's to judge.
fn check_body(action: &Element, body: Option<&Element>, findings: &mut Findings) {
    let Some(body) = body else {
        let remedy = "begin it with `<shell>`, `<fs>` or the like";
        return findings.add(action, invalid("the action has no type", remedy));
    };
    if let Some((name, model)) = ACTIONS.iter().find(|(name, _)| *name == body.name) {
        // The first schema has `ssh` built in.
        if !(*name == "ssh" && body.namespace == "uri:oozie:workflow:0.1") {
            check_namespace(body, &format!("{name}-action"), findings);
        }
        check_element(body, model, findings);
    }
}

fn nearest(wrong: &str, terms: &[Term]) -> String {
    let known = terms.iter().flat_map(|term| term.choices.split('|'));
    closest(wrong, known).map_or("remove it".into(), |name| format!("did you mean `{name}`?"))
}

fn invalid(message: impl std::fmt::Display, remedy: impl std::fmt::Display) -> Problem {
    Problem::error("E0701", message).suggest(remedy)
}
