//! What Oozie knows of the system that ran a node: its id and status there, and its counters.

use std::collections::BTreeMap;

use super::Job;
use crate::oozie::definition::Kind;
use crate::oozie::el::{self, Value};
use crate::oozie::outcome::Outcome;
use crate::oozie::{ActionOutput, Element, FAILED};

/// What Oozie gives for a node that it carries out itself.
const NONE: &str = "-";

impl Job<'_> {
    pub(super) fn external_id(&self, number: usize, outcome: &Outcome) -> String {
        let node = &self.definition.nodes[number];
        let own = outcome.as_ref().ok().and_then(|output| output.external_id.clone());
        match (node.kind, node.type_name(), own) {
            (_, "sub-workflow", _) => self.id_of_child(node.name),
            (_, _, Some(own)) => own,
            (Kind::Action(_), kind, _) if !matches!(kind, "fs" | "email") => {
                format!("{}@{}", self.id(), node.name)
            }
            _ => NONE.into(),
        }
    }

    pub(super) fn external_status(&self, number: usize, outcome: &Outcome) -> String {
        let node = &self.definition.nodes[number];
        let status = match (node.kind, node.type_name(), outcome) {
            (Kind::Decision, ..) => {
                return self.board.borrow().transitions.get(&number).cloned().unwrap_or_default();
            }
            (_, "fs" | "email" | "ssh", Ok(_)) => "OK",
            (_, "fs" | "email" | "ssh", Err(_)) => "ERROR",
            (Kind::Action(_), _, Ok(_)) => "SUCCEEDED",
            (_, "sub-workflow", Err(failure)) if failure.code() == Some(FAILED) => "FAILED",
            (_, "sub-workflow", Err(_)) => "KILLED",
            (Kind::Action(_), _, Err(_)) => "FAILED/KILLED",
            _ => "OK",
        };
        status.into()
    }

    pub(super) fn tracker_uri(&self, number: usize) -> Option<String> {
        let Kind::Action(body) = self.definition.nodes[number].kind else {
            return Some(NONE.into());
        };
        let properties = &self.pinned.properties;
        match &*body.name {
            "fs" | "email" => Some(NONE.into()),
            "sub-workflow" => Some("local".into()),
            "ssh" => match el::evaluate(body.text_of("host")?, properties).ok()? {
                host if host.contains('@') => Some(host),
                host => Some(format!("{}@{host}", properties.get("user.name")?)),
            },
            _ => {
                let mut layers = [body].into_iter().chain(self.start.globals.iter().rev());
                el::evaluate(layers.find_map(tracker)?, properties).ok()
            }
        }
    }

    /// What `hadoop:counters` gives, unless the action left none.
    pub(super) fn counters(&self, number: usize, output: &ActionOutput) -> Option<Value> {
        let statistics = output.statistics.iter();
        let mut all: BTreeMap<_, _> =
            statistics.map(|(name, it)| (name.clone(), Value::Text(it.clone()))).collect();
        for (group, counts) in &output.counters {
            let counts = counts.iter().map(|(name, count)| (name.clone(), Value::Integer(*count)));
            let counts = Value::Map(counts.collect());
            // `RECORDS` is this group's name from before Hadoop 2.
            if group == crate::oozie::actions::TASK_COUNTERS {
                all.extend(el::constant("RECORDS").map(|old| (old.to_string(), counts.clone())));
            }
            all.insert(group.clone(), counts);
        }
        // Some of Sqoop's tools start no job.
        let may_have_none =
            self.definition.nodes[number].type_name() == "sqoop" && !self.is_first_edition();
        (may_have_none || !all.is_empty()).then_some(Value::Map(all))
    }
}

fn tracker(holder: &Element) -> Option<&str> {
    holder.text_of("resource-manager").or(holder.text_of("job-tracker"))
}
