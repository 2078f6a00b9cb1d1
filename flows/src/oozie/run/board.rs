//! Where each node of a run stands.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use musher::{Context, Query, Timestamp};
use serde::{Deserialize, Serialize};

use super::coordinated::{Gate, INPUTS, Stage};
use super::notify::Deliveries;
use crate::oozie::coordinator::Coordinator;
use crate::oozie::definition::{Definition, START};
use crate::oozie::load::Pinned;
use crate::oozie::outcome::{Outcome, error};
use crate::oozie::rerun::{Plan, RECORD, Record};
use crate::oozie::{Properties, el};
use crate::{Edge, GRAPH, Graph, Node, NodeState, Secrets};

pub(in crate::oozie) const SHEET: Query<(), Sheet> = Query::new("oozie.sheet");

/// What Oozie's REST API tells of a job, with passwords masked.
#[derive(Serialize, Deserialize)]
pub(in crate::oozie) struct Sheet {
    pub(in crate::oozie) name: String,
    pub(in crate::oozie) run: u32,
    pub(in crate::oozie) awaits_start: bool,
    pub(in crate::oozie) parent: Option<String>,
    pub(in crate::oozie) file: Option<String>,
    pub(in crate::oozie) definition: String,
    pub(in crate::oozie) properties: Properties,
    /// Those that have been reached, each with its transition and its outcome.
    pub(in crate::oozie) nodes: Vec<(Node, Option<String>, Option<Outcome>)>,
    /// These three are for a coordinator's action.
    pub(in crate::oozie) stage: Option<Stage>,
    pub(in crate::oozie) missing: Vec<String>,
    pub(in crate::oozie) job_id: Option<String>,
}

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
    pub(super) awaits_start: bool,
    pub(super) gate: Option<Gate>,
    /// The properties that it was given, masked, to show until it has read its definition.
    given: Properties,
    pinned: Option<Rc<Pinned>>,
}

impl Board {
    pub(super) fn new(plan: Plan, resumes: Option<String>) -> Self {
        Self { plan, resumes, ..Self::default() }
    }

    pub(super) fn of_action(plan: Plan, coordinator: &Coordinator, made_at: Timestamp) -> Self {
        let (name, kind, started_at) = (INPUTS.into(), "inputs".into(), Some(made_at));
        let node = Node { name, kind, state: NodeState::Running, started_at, ..Node::default() };
        let gate = Some(Gate { node, stage: Stage::Waiting, missing: Vec::new(), job_id: None });
        let graph = Graph { name: coordinator.name.clone(), ..Graph::default() };
        Self { plan, graph, gate, secrets: coordinator.secrets.clone(), ..Self::default() }
    }

    /// Has the run answer queries from it.
    pub(super) fn shown(ctx: &Context, board: Self) -> Rc<RefCell<Self>> {
        let (board, parent) = (Rc::new(RefCell::new(board)), ctx.parent_id());
        let shown = ctx.state(board.clone());
        shown.on_query(GRAPH, |board, ()| board.borrow().graph());
        shown.on_query(RECORD, |board, ()| board.borrow().record());
        shown.on_query(SHEET, move |board, ()| board.borrow().sheet(parent.clone()));
        board
    }

    pub(super) fn note_given(&mut self, properties: &Properties) {
        let mut secrets = self.secrets.clone();
        properties.iter().for_each(|(name, value)| secrets.search_property(name, value));
        self.given = properties.iter().map(|(name, it)| (name.clone(), secrets.mask(it))).collect();
    }

    pub(super) fn lay_out(&mut self, definition: &Definition, pinned: Rc<Pinned>) {
        let name = definition.root.attribute("name");
        self.graph.name = el::evaluate(name, &pinned.properties).unwrap_or_else(|_| name.into());
        self.secrets.include(&pinned.secrets);
        self.pinned = Some(pinned);
        for node in &definition.nodes {
            let (name, kind) = (node.name.into(), node.type_name().into());
            self.graph.nodes.push(Node { name, kind, ..Node::default() });
            for exit in node.transitions.iter().filter(|it| definition.number(it.to).is_some()) {
                let label = Some(exit.element.name.clone());
                let label = label.filter(|it| !matches!(&**it, "start" | "path" | "join"));
                self.graph.edges.push(Edge {
                    from: node.name.into(),
                    to: exit.to.into(),
                    label,
                    is_taken: None,
                });
            }
        }
    }

    fn graph(&self) -> Graph {
        let mut graph = self.graph.clone();
        let names = self
            .transitions
            .iter()
            .filter_map(|(number, next)| Some((&self.graph.nodes.get(*number)?.name, next)));
        let next_of: BTreeMap<_, _> = names.collect();
        for edge in &mut graph.edges {
            edge.is_taken = next_of.get(&edge.from).map(|next| *next == "*" || **next == edge.to);
        }
        for node in graph.nodes.iter_mut().filter(|node| node.kind == "decision") {
            node.message = next_of
                .get(&node.name)
                .map(|next| format!("it chose `{next}`"))
                .or(node.message.take());
        }
        if let Some(gate) = &self.gate {
            let edge = Edge { from: INPUTS.into(), to: START.into(), label: None, is_taken: None };
            graph.edges.splice(0..0, self.pinned.is_some().then_some(edge));
            graph.nodes.insert(0, gate.node.clone());
        }
        graph.nodes.extend(self.deliveries.node());
        let messages = graph.nodes.iter_mut().filter_map(|node| node.message.as_mut());
        messages.chain([&mut graph.name]).for_each(|text| *text = self.secrets.mask(text));
        graph
    }

    fn sheet(&self, parent: Option<String>) -> Sheet {
        let (pinned, gate) = (self.pinned.as_ref(), self.gate.as_ref());
        let mask = |text: &String| self.secrets.mask(text);
        let describe = |(number, node): (usize, &Node)| {
            let outcome = self.outcomes.get(&number).cloned().map(|mut outcome| {
                outcome
                    .iter_mut()
                    .flat_map(|it| it.data.values_mut())
                    .for_each(|it| *it = mask(it));
                outcome.map_err(|it| {
                    error(it.code().unwrap_or_default(), self.secrets.mask(it.message()))
                })
            });
            let node = Node { message: node.message.as_ref().map(mask), ..node.clone() };
            (node, self.transitions.get(&number).cloned(), outcome)
        };
        let reached = self.graph.nodes.iter().enumerate().filter(|(_, it)| it.started_at.is_some());
        let properties = pinned.map_or(&self.given, |it| &it.properties).iter();
        Sheet {
            name: mask(&self.graph.name),
            run: self.plan.number,
            awaits_start: self.awaits_start,
            parent,
            file: pinned.map(|it| it.file.to_string()),
            definition: pinned.map(|it| mask(&it.text)).unwrap_or_default(),
            properties: properties.map(|(name, value)| (name.clone(), mask(value))).collect(),
            nodes: reached.map(describe).collect(),
            stage: gate.map(|it| it.stage),
            missing: gate.iter().flat_map(|it| &it.missing).map(mask).collect(),
            job_id: gate.and_then(|it| it.job_id.clone()),
        }
    }

    fn record(&self) -> Record {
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
