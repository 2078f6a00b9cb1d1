//! Datasets, the events that pick from them, and input logic.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Reader, Rigor, not_found};
use crate::oozie::coordinator::dataset::{Dataset, Event, TIME_VARIABLES};
use crate::oozie::coordinator::deployment::{Deployment, name_node};
use crate::oozie::coordinator::frequency::Frequency;
use crate::oozie::coordinator::inputs::{Logic, Operator};
use crate::oozie::files::Location;
use crate::oozie::{Element, el};
use crate::{Problem, offer};

/// By name. One that is in error, or that nothing uses, is `None`.
type Datasets = BTreeMap<String, Option<Dataset>>;

/// What an element of input logic hands down to those in it.
#[derive(Clone, Copy, Default)]
struct Inherited {
    min: Option<usize>,
    wait: usize,
}

impl Reader<'_, '_> {
    /// The inputs, their logic, and the outputs.
    pub(super) fn data(
        &mut self,
        deployment: &Deployment,
    ) -> Option<(Vec<Event>, Logic, Vec<Event>)> {
        let root = self.root;
        let events = |name| root.all(name).flat_map(|it| &it.children);
        let used = events("input-events").chain(events("output-events"));
        let used: BTreeSet<_> = used.filter_map(|it| self.attribute(it, "dataset")).collect();
        let (mut datasets, mut is_whole) = (Datasets::new(), true);
        for include in root.all("datasets").flat_map(|it| it.all("include")) {
            let included = self.included(include, deployment, &used);
            is_whole &= included.is_some();
            for (name, dataset) in included.into_iter().flatten() {
                if datasets.insert(name.clone(), dataset.clone()).is_some_and(|it| it != dataset) {
                    let message = format!("two included files define the dataset `{name}`");
                    self.refuse::<()>(include, "E1002", message, "rename one");
                }
            }
        }
        root.all("datasets").for_each(|it| datasets.extend(self.datasets(it, &used)));
        let inputs = self.events(events("input-events"), &datasets, is_whole);
        let outputs = self.events(events("output-events"), &datasets, is_whole);
        let names = || events("input-events").map(|it| it.attribute("name"));
        let logic = match root.child("input-logic") {
            Some(logic) => self.logic(logic, Inherited::default(), &names().collect::<Vec<_>>()),
            None => Some(Logic::all_of(names().map(Into::into))),
        };
        let on_cluster = |event: &Event| {
            let location = Location::on(name_node(&self.properties), &event.dataset.template);
            location.is_ok_and(|it| matches!(it.local(&self.visit.oozie.settings.mounts), Ok(None)))
        };
        let remote =
            events("input-events").zip(inputs.iter().flatten()).find(|it| on_cluster(it.1));
        if let Some((element, event)) = remote {
            self.need_client(element, &format!("the input `{}`", event.name));
        }
        Some((inputs?, logic?, outputs?))
    }

    fn included(
        &mut self,
        include: &Element,
        deployment: &Deployment,
        used: &BTreeSet<String>,
    ) -> Option<Datasets> {
        let written = self.text(include, &include.text)?;
        let file = deployment.locate(&written).local(&self.visit.oozie.settings.mounts);
        let Ok(Some(file)) = file else {
            let mut problem = not_found(&written);
            if self.rigor == Rigor::Definition {
                problem = Problem { severity: crate::Severity::Warning, ..problem };
            }
            self.findings.add(include, problem);
            return None;
        };
        let (source, root) =
            self.visit.parse(&file).map_err(|it| self.include(include, it)).ok()?;
        let mut reader =
            Reader::new(self.visit, &source, &root, self.properties.clone(), self.rigor);
        let datasets = reader.check_schema("datasets").map(|()| reader.datasets(&root, used));
        let report = reader.report();
        self.include(include, report);
        datasets
    }

    /// A shared file may have datasets whose properties only other jobs set.
    fn datasets(&mut self, parent: &Element, used: &BTreeSet<String>) -> Datasets {
        let mut datasets = Datasets::new();
        for element in parent.all("dataset") {
            let name = element.attribute("name");
            let dataset = used.contains(name).then(|| self.dataset(element)).flatten();
            if datasets.insert(name.into(), dataset).is_some() {
                let message = format!("the dataset `{name}` is defined twice");
                self.refuse::<()>(element, "E1002", message, "rename one");
            }
        }
        datasets
    }

    fn dataset(&mut self, element: &Element) -> Option<Dataset> {
        let (first, zone) = (self.time(element, "initial-instance", "E1021"), self.zone(element));
        let frequency = self.frequency(element, first, zone);
        let flag = element.child("done-flag");
        let done_flag = flag.map_or(Some("_SUCCESS".into()), |it| self.text(it, &it.text));
        let (written, before) = (element.child("uri-template")?, self.properties.clone());
        // They stand for themselves until there is an instance.
        self.properties.extend(TIME_VARIABLES.map(|name| (name.into(), format!("${{{name}}}"))));
        let template = self.text(written, &written.text);
        self.properties = before;
        let start = template.as_ref().unwrap_or(&written.text).to_lowercase();
        if start.starts_with("hcat:") {
            return self
                .refuse_hcatalog(written, &format!("the dataset {}", element.attribute("name")));
        }
        let Frequency::Steps(steps) = frequency? else {
            let message = "a dataset's frequency cannot be a cron expression";
            return self.refuse(element, "E1003", message, "write it like `${coord:hours(1)}`");
        };
        let dataset = Dataset { steps, template: template?, done_flag: done_flag? };
        let uri = self.evaluated(written, dataset.uri(first?))?;
        if let Err(failure) = Location::on(name_node(&self.properties), &uri) {
            let remedy = "begin it with hdfs:// or file://";
            return self.refuse(written, "E1002", failure.message().split("; ").next()?, remedy);
        }
        Some(dataset)
    }

    fn events<'e>(
        &mut self,
        elements: impl Iterator<Item = &'e Element>,
        datasets: &Datasets,
        is_whole: bool,
    ) -> Option<Vec<Event>> {
        let mut names = BTreeSet::new();
        let events = elements.map(|element| {
            let (name, instances) = (element.attribute("name"), self.instances(element));
            if !names.insert(name) {
                let message = format!("two `<{}>` have the name `{name}`", element.name);
                return self.refuse(element, "E1002", message, "rename one");
            }
            let wanted = self.attribute(element, "dataset")?;
            if is_whole && !datasets.contains_key(&wanted) {
                let remedy = offer(&wanted, datasets.keys().map(String::as_str));
                return self.refuse(
                    element,
                    "E1002",
                    format!("there is no dataset `{wanted}`"),
                    remedy,
                );
            }
            Some(Event {
                name: name.into(),
                dataset: datasets.get(&wanted)?.clone()?,
                instances: instances?,
                is_range: element.child("start-instance").is_some(),
                is_kept: element.attribute("nocleanup").eq_ignore_ascii_case("true"),
            })
        });
        events.collect::<Vec<_>>().into_iter().collect()
    }

    fn instances(&mut self, event: &Element) -> Option<Vec<String>> {
        let names: Vec<_> = event.children.iter().map(|it| &*it.name).collect();
        let is_list = !names.is_empty() && names.iter().all(|name| *name == "instance");
        if !is_list && names != ["start-instance", "end-instance"] {
            let remedy = "give it `<instance>`, or both `<start-instance>` and `<end-instance>`";
            return self.refuse(
                event,
                "E0701",
                "it names no instances, or mixes the two ways",
                remedy,
            );
        }
        let texts = event.children.iter().map(|element| {
            let name = &element.name;
            if element.text.is_empty() {
                let remedy = "write an expression such as `${coord:current(0)}`";
                return self.refuse(element, "E1021", format!("`<{name}>` is empty"), remedy);
            }
            if el::literal_parts(&element.text).contains(',') {
                let message = format!("`<{name}>` holds several instances");
                return self.refuse(
                    element,
                    "E1021",
                    message,
                    "give each an `<instance>` of its own",
                );
            }
            Some(element.text.clone())
        });
        texts.collect::<Vec<_>>().into_iter().collect()
    }

    fn logic(&mut self, element: &Element, mut rules: Inherited, inputs: &[&str]) -> Option<Logic> {
        rules.min = self.count(element, "min")?.or(rules.min);
        rules.wait = self.count(element, "wait")?.unwrap_or(rules.wait);
        let wait = Duration::from_secs((rules.wait as u64).saturating_mul(60));
        let operator = match &*element.name {
            "data-in" | "combine" => {
                let leaves = element.descendants().filter(|it| it.name == "data-in");
                let names = leaves.map(|leaf| {
                    let name = self.attribute(leaf, "dataset")?;
                    if !inputs.contains(&&*name) {
                        let remedy = offer(&name, inputs.iter().copied());
                        return self.refuse(
                            leaf,
                            "E1002",
                            format!("there is no input `{name}`"),
                            remedy,
                        );
                    }
                    Some(name)
                });
                Operator::Inputs { names: names.collect::<Option<_>>()?, min: rules.min, wait }
            }
            name => {
                let parts = element.children.iter().map(|it| self.logic(it, rules, inputs));
                let parts = parts.collect::<Option<_>>()?;
                if name == "or" { Operator::Or(parts) } else { Operator::And(parts) }
            }
        };
        Some(Logic {
            name: Some(self.attribute(element, "name")?).filter(|it| !it.is_empty()),
            operator,
        })
    }

    /// The inner `None` is for an attribute that is missing, or -1.
    fn count(&mut self, element: &Element, name: &str) -> Option<Option<usize>> {
        match &*self.attribute(element, name)? {
            "" | "-1" => Some(None),
            text => text.parse().ok().map(Some).or_else(|| {
                self.refuse(
                    element,
                    "E1002",
                    format!("`{name}` is `{text}`"),
                    "give a whole number",
                )
            }),
        }
    }
}
