//! Where each node of a run stands.

use std::collections::BTreeMap;

use super::notify::Deliveries;
use crate::oozie::definition::Definition;
use crate::oozie::el;
use crate::oozie::load::Pinned;
use crate::oozie::outcome::Outcome;
use crate::oozie::rerun::{Plan, Record};
use crate::{Edge, Graph, Node, NodeState, Secrets};

/// Nodes go by their numbers in the definition.
#[derive(Default)]
pub(super) struct Board {
    /// What it took over from the run before.
    plan: Plan,
    /// The run that it has yet to take that from.
    resumes: Option<String>,
    pub(super) graph: Graph,
    pub(super) outcomes: BTreeMap<usize, Outcome>,
    pub(super) transitions: BTreeMap<usize, String>,
    pub(super) last_error_node: Option<String>,
    /// Whether an action that was not skipped has ended.
    pub(super) has_acted: bool,
    pub(super) deliveries: Deliveries,
    pub(super) secrets: Secrets,
}

impl Board {
    pub(super) fn new(plan: Plan, resumes: Option<String>) -> Self {
        Self { plan, resumes, ..Self::default() }
    }

    pub(super) fn lay_out(&mut self, definition: &Definition, pinned: &Pinned) {
        let name = definition.root.attribute("name");
        self.graph.name = el::evaluate(name, &pinned.properties).unwrap_or_else(|_| name.into());
        self.secrets.include(&pinned.secrets);
        for node in &definition.nodes {
            let (name, kind) = (node.name.into(), node.type_name().into());
            self.graph.nodes.push(Node { name, kind, ..Node::default() });
            for exit in node.transitions.iter().filter(|it| definition.number(it.to).is_some()) {
                let label = Some(exit.element.name.clone());
                let label = label.filter(|it| !matches!(&**it, "start" | "path" | "join"));
                self.graph.edges.push(Edge { from: node.name.into(), to: exit.to.into(), label });
            }
        }
    }

    pub(super) fn graph(&self) -> Graph {
        let mut graph = self.graph.clone();
        graph.nodes.extend(self.deliveries.node());
        let messages = graph.nodes.iter_mut().filter_map(|node| node.message.as_mut());
        messages.chain([&mut graph.name]).for_each(|text| *text = self.secrets.mask(text));
        graph
    }

    pub(super) fn record(&self) -> Record {
        let mut record = Record {
            number: self.plan.number,
            plans: self.plan.children.clone(),
            decisions: self.plan.decisions.clone(),
            job_id: self.plan.job_id.clone(),
            resumes: self.resumes.clone(),
            ..Record::default()
        };
        let nodes = self.graph.nodes.iter().enumerate();
        for (number, node) in nodes.filter(|(_, node)| node.state != NodeState::Pending) {
            record.nodes.insert(node.name.clone(), self.outcomes.get(&number).cloned());
            record.children.extend(node.child.clone().map(|id| (node.name.clone(), id)));
            if let Some(next) = self.transitions.get(&number).filter(|_| node.kind == "decision") {
                record.decisions.insert(node.name.clone(), next.clone());
            }
        }
        // A rerun that ends early must not make the next repeat what had finished before it.
        for (name, outcome) in &self.plan.skipped {
            record.nodes.entry(name.clone()).or_default().get_or_insert_with(|| outcome.clone());
        }
        record
    }
}
