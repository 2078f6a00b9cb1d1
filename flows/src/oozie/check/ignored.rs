//! What Oozie would heed in a definition or its properties, and Musher does not.

use std::collections::BTreeSet;
use std::path::Path;

use super::Findings;
use crate::Problem;
use crate::oozie::actions::{is_the_clients_too, parse_url};
use crate::oozie::definition::{APPLICATION_PATH, Definition, Kind, Node};
use crate::oozie::files::Location;
use crate::oozie::{Element, Oozie, Properties, credentials, el, properties};

const NOTIFICATION_URLS: [&str; 2] =
    ["oozie.wf.workflow.notification.url", "oozie.wf.action.notification.url"];
/// Oozie's own properties that count among a job's.
const HEEDED_IN_A_JOB: &str = "application.path validate.ForkJoin workflow.notification.url \
    action.notification.url rerun.failnodes rerun.skip.nodes subworkflow.classpath.inheritance \
    parent.id";
const HEEDED_ANYWHERE: [&str; 3] = ["oozie.libpath", "oozie.job.acl", credentials::SKIP];
/// Oozie's own properties that count in an action's configuration.
const HEEDED_IN_AN_ACTION: [&str; 7] = [
    "oozie.action.external.stats.write",
    "oozie.action.sqoop.shellsplitter",
    "oozie.launcher.env",
    "oozie.launcher.javaopts",
    "oozie.launcher.mapred.child.java.opts",
    "oozie.launcher.mapreduce.map.java.opts",
    "oozie.launcher.oozie.libpath",
];
/// The types whose work goes to a resource manager.
const SUBMITTING: [&str; 6] = ["distcp", "hive", "map-reduce", "pig", "spark", "sqoop"];
const SHELL_SYNTAX: [char; 9] = ['$', '`', '*', '?', ';', '|', '&', '<', '>'];

struct Search<'a> {
    oozie: &'a Oozie,
    file: &'a Path,
    root: &'a Element,
    properties: &'a Properties,
    findings: &'a mut Findings,
    /// Each thing is warned of at its first place only.
    said: BTreeSet<String>,
}

pub(super) fn check(
    oozie: &Oozie,
    file: &Path,
    definition: &Definition,
    reached: &[usize],
    properties: &Properties,
    findings: &mut Findings,
) {
    let root = definition.root;
    let mut search = Search { oozie, file, root, properties, findings, said: BTreeSet::new() };
    search.job_properties();
    root.all("global").for_each(|global| search.settings(global));
    search.service_levels(root);
    for node in reached.iter().map(|number| &definition.nodes[*number]) {
        if let Kind::Action(body) = node.kind {
            search.action(node, body);
        }
    }
}

impl Search<'_> {
    fn job_properties(&mut self) {
        let root = self.root;
        let expressions: Vec<_> =
            root.descendants().flat_map(Element::values).filter(|it| it.contains("${")).collect();
        for (name, value) in self.properties {
            if NOTIFICATION_URLS.contains(&&**name)
                && let Err(cause) = parse_url(value)
            {
                let message = format!("`{name}` gets no notification: {cause}");
                self.warn(root, message, "write it like http://host/done?id=$jobId");
            }
            let rest = name.strip_prefix("oozie.wf.").unwrap_or_default();
            let is_heeded = !name.starts_with("oozie.")
                || HEEDED_IN_A_JOB.split(' ').any(|heeded| heeded == rest)
                || HEEDED_ANYWHERE.contains(&&**name)
                || HEEDED_IN_AN_ACTION.contains(&&**name)
                || expressions.iter().any(|text| text.contains(name));
            if !is_heeded {
                self.property(root, name);
            }
            if value.contains("</") && holds_elements(value) {
                let message = format!("the XML in the property `{name}` stays text");
                self.warn(root, message, "write any elements in the definition itself");
            }
        }
    }

    fn property(&mut self, place: &Element, name: &str) {
        let remedy = match name {
            _ if name.contains("sharelib") || name == "oozie.use.system.libpath" => {
                "there is no share lib; clients bring their own jars, and others go in `lib/`"
            }
            _ if name.starts_with("oozie.launcher.") => "programs run on the engine's machine",
            _ => "remove it, if the job can do without",
        };
        self.warn(place, format!("the property `{name}` is ignored"), remedy);
    }

    fn action(&mut self, node: &Node, body: &Element) {
        self.service_levels(node.element);
        let (name, kind) = (node.name, &*body.name);
        // These are handed the whole element.
        if self.oozie.settings.remotes.contains_key(kind)
            || self.oozie.action_types.contains_key(kind)
        {
            return;
        }
        self.credentials(node, kind);
        if kind != "sub-workflow" {
            self.settings(body);
        }
        if SUBMITTING.contains(&kind) {
            self.tracker(body);
        }
        for element in body.descendants() {
            if element.attribute("path").starts_with("hcat://") {
                let problem = Problem::error("unsupported", "Musher cannot change HCatalog");
                self.findings.add(element, problem.suggest("drop the partition in a hive action"));
            }
        }
        match kind {
            "ssh" => self.ssh(name, body),
            "sqoop" => self.sqoop(name, body),
            "map-reduce" if body.child("streaming").or(body.child("pipes")).is_some() => {
                for class in body.all("config-class") {
                    let message = format!("the `<config-class>` of `{name}` is ignored");
                    self.warn(class, message, "set its properties in `<configuration>`");
                }
            }
            _ => {}
        }
    }

    /// What an action and `<global>` can both hold.
    fn settings(&mut self, holder: &Element) {
        for setting in holder.all("launcher").flat_map(|launcher| &launcher.children) {
            if !matches!(&*setting.name, "java-opts" | "env") {
                let message = format!("`<{}>` in `<launcher>` is ignored", setting.name);
                self.warn(setting, message, "programs run on the engine's machine");
            }
        }
        for property in holder.all("configuration").flat_map(|it| it.all("property")) {
            let Some((name, _)) = properties::of_property(property) else { continue };
            let is_heeded = HEEDED_IN_AN_ACTION.contains(&&*name) || name == credentials::SKIP;
            if name.starts_with("oozie.") && !is_heeded {
                self.property(property, &name);
            }
        }
        for job_xml in holder.all("job-xml") {
            if let Some(file) = self.missing_site_file(&job_xml.text) {
                let message = format!("`{file}` is missing, and is passed over");
                self.warn(job_xml, message, "add it, unless the client has its own");
            }
        }
    }

    fn missing_site_file(&self, written: &str) -> Option<Location> {
        let path = el::evaluate(written, self.properties).ok()?;
        let deployed_at = self.properties.get(APPLICATION_PATH).map(String::as_str);
        let file = Location::of_file(self.file).parent().locate(&path, deployed_at, None);
        let local = file.local(&self.oozie.settings.mounts).ok()??;
        (is_the_clients_too(&file) && !local.exists()).then_some(file)
    }

    fn tracker(&mut self, body: &Element) {
        let mut settings =
            [body].into_iter().chain(self.root.all("global")).flat_map(|it| &it.children);
        if let Some(tracker) =
            settings.find(|it| matches!(&*it.name, "job-tracker" | "resource-manager"))
        {
            let message = format!("`<{}>` is ignored", tracker.name);
            self.warn(tracker, message, "each client submits to the cluster that it is set up for");
        }
    }

    fn service_levels(&mut self, holder: &Element) {
        for block in holder.children.iter().filter(|it| it.namespace.starts_with("uri:oozie:sla:"))
        {
            let remedy = "no alert is sent; `musher.action.timeout.seconds` limits an action";
            self.warn(block, "SLA blocks are ignored".into(), remedy);
        }
    }

    fn credentials(&mut self, node: &Node, kind: &str) {
        for (name, credential) in credentials::of_action(self.root, node.element) {
            let Some(credential) = credential else {
                let message = format!("the credential `{name}` is not defined, and is ignored");
                self.warn(node.element, message, "define it in `<credentials>`, or remove it");
                continue;
            };
            let message = match (kind, credential.attribute("type")) {
                ("hive2", "hive2") => format!("the credential `{name}` gives only its principal"),
                _ => format!("the credential `{name}` is ignored"),
            };
            self.warn(credential, message, "no token is fetched; run `kinit` as the engine's user");
        }
    }

    fn ssh(&mut self, name: &str, body: &Element) {
        for word in body.children.iter().filter(|it| it.name != "host") {
            let text = el::evaluate(&word.text, self.properties);
            let text = text.unwrap_or_else(|_| el::literal_parts(&word.text));
            if let Some(mark) = text.chars().find(|it| SHELL_SYNTAX.contains(it)) {
                let message = format!("in `{name}`, the far shell does not act on `{mark}`");
                self.warn(word, message, "if it should, put the line in a script on that host");
            }
        }
    }

    fn sqoop(&mut self, name: &str, body: &Element) {
        let words = body.texts("command").chain(body.texts("arg")).flat_map(str::split_whitespace);
        let mut words = words.skip_while(|word| word.eq_ignore_ascii_case("sqoop"));
        if words.next() == Some("--options-file") {
            let message =
                format!("`{name}` begins with `--options-file`, so its configuration is ignored");
            self.warn(body, message, "begin the command with the tool's name, such as `import`");
        }
    }

    fn warn(&mut self, place: &Element, message: String, remedy: &str) {
        if self.said.insert(message.clone()) {
            self.findings.add(place, Problem::warning("ignored", message).suggest(remedy));
        }
    }
}

/// Oozie puts such a value into an action as markup.
fn holds_elements(value: &str) -> bool {
    let depth_max = crate::FileLimits::default().depth;
    Element::parse(&format!("<value>{value}</value>"), depth_max)
        .is_ok_and(|it| !it.children.is_empty())
}
