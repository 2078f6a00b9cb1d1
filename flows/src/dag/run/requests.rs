//! What a run answers about itself, and how it is told to clear tasks.

use std::collections::BTreeSet;

use musher::schedule::ScheduledRun;
use musher::{Context, Query, State, Update};
use serde_json::Value;

use super::Plan;
use super::board::Board;
use super::clearing::{named, to_clear};
use super::contract::{ABOUT, INSTANCES, InstanceId, InstanceInfo};
use super::progress::Key;
use crate::dag::Dag;
use crate::{Edge, GRAPH, Graph, Mark, Node, Secrets};

/// Clears tasks in an open run, and answers with their names.
pub(super) const CLEAR: Update<Vec<String>, Vec<String>> = Update::new("clear");
/// Marks a task of an open run.
pub(super) const MARK: Update<(String, Mark), ()> = Update::new("mark");
/// The run's input, with its tasks as they now stand. Only the named tasks have their values.
pub(super) const STANDING: Query<BTreeSet<String>, ScheduledRun<Plan>> = Query::new("standing");

pub(super) fn answer(ctx: &Context, board: &State<Board>, dag: &State<Dag>, dates: &ScheduledRun) {
    let (current, conf) = (dag.clone(), dates.conf.clone());
    board.on_query(GRAPH, move |board, ()| {
        let about = current.read(|dag| dag.about.clone());
        let given = [about.params, conf.clone()].map(Value::from);
        let mut secrets = Secrets::default();
        given.iter().for_each(|values| secrets.search_json(values));
        graph(board, about.id, &secrets)
    });
    let (current, run) = (dag.clone(), dates.clone());
    board.on_query(STANDING, move |board, wanted| {
        let tasks = board.relations.present().map(|task| &board.progress[task]);
        let earlier =
            tasks.map(|it| (it.node.name.clone(), it.copy(wanted.contains(&it.node.name))));
        run.with_input(Plan { dag: current.get(), earlier: earlier.collect() })
    });
    let (current, run) = (dag.clone(), dates.clone());
    board.on_query(ABOUT, move |_, ()| run.with_input(current.read(|dag| dag.about.clone())));
    board.on_query(INSTANCES, |board, names| {
        let tasks: BTreeSet<_> = match names {
            Some(names) => names.iter().filter_map(|name| board.relations.find(name)).collect(),
            None => board.relations.present().collect(),
        };
        let keys = tasks.into_iter().flat_map(|task| board.keys_of(task));
        keys.filter_map(|key| describe(board, key)).collect()
    });
    let clock = ctx.clone();
    board.on_update(
        MARK,
        |board, (name, _)| named(board, name).map(drop),
        move |board, (name, mark)| {
            board.mark(&named(board, &name).unwrap_or_default(), mark, clock.now())
        },
    );
    let ctx = ctx.clone();
    board.on_update(
        CLEAR,
        |board, names| to_clear(board, names).map(drop),
        move |board, names| board.clear(&to_clear(board, &names).unwrap_or_default(), ctx.now()),
    );
}

pub(super) fn describe(board: &Board, key: Key) -> Option<InstanceInfo> {
    let (task, instance) = (board.task(key), board.progress[key.task].instance(key.index)?);
    Some(InstanceInfo {
        id: InstanceId { task: task.id.clone(), map_index: key.index },
        state: instance.airflow_state().map(Into::into),
        operator: instance.node.kind.clone(),
        try_number: instance.tries,
        max_tries: instance.max_tries(task.retries.count),
        started_at: instance.node.started_at,
        ended_at: instance.node.ended_at,
    })
}

fn graph(board: &Board, name: String, secrets: &Secrets) -> Graph {
    let tasks = &board.relations.tasks;
    let edges = tasks.iter().flat_map(|task| {
        let edge = |from: &usize| Edge {
            from: tasks[*from].id.clone(),
            to: task.id.clone(),
            label: None,
            is_taken: None,
        };
        task.upstream.iter().map(edge)
    });
    let nodes = board.relations.present().map(|task| board.progress[task].summary());
    let nodes = nodes.chain(board.callback.clone()).map(|node| masked(node, secrets));
    Graph { name, nodes: nodes.collect(), edges: edges.collect() }
}

fn masked(node: Node, secrets: &Secrets) -> Node {
    let instances = node.instances.into_iter().map(|it| masked(it, secrets)).collect();
    Node { message: node.message.map(|it| secrets.mask(&it)), instances, ..node }
}
