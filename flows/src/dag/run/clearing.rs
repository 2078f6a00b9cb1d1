//! Which instances are cleared with those that were named.

use std::collections::BTreeSet;

use musher::Failure;

use super::board::Board;
use super::progress::Key;
use crate::{NodeState, offer};

/// The named tasks, or with none those that failed, and all that follow them, with their setups and
/// teardowns. `load[3]` names one instance. A key with no index stands for the whole task.
pub(super) fn to_clear(board: &Board, names: &[String]) -> Result<Vec<Key>, Failure> {
    let relations = &board.relations;
    let mut from = names.iter().map(|name| find(board, name)).collect::<Result<Vec<_>, _>>()?;
    if names.is_empty() {
        from.extend(board.keys().filter(|key| board.state(*key) == Some(NodeState::Failed)));
    }
    let beside = |key: Key, task| {
        let is_paired = relations.are_paired(key.task, task);
        let has_index = board.progress[task].instance(key.index).is_some();
        Key { task, index: key.index.filter(|_| is_paired && has_index) }
    };
    let mut keys = BTreeSet::new();
    while let Some(key) = from.pop() {
        if keys.insert(key) {
            from.extend(relations.after[key.task].iter().map(|next| beside(key, *next)));
        }
    }
    for key in keys.clone() {
        for &setup in &relations.setups[key.task] {
            keys.extend(relations.teardowns(setup).chain([setup]).map(|task| beside(key, task)));
        }
    }
    let is_covered = |key: &Key| key.index.is_some() && keys.contains(&Key::whole(key.task));
    Ok(keys.iter().copied().filter(|key| !is_covered(key)).collect())
}

/// The instances that a name stands for.
pub(super) fn named(board: &Board, name: &str) -> Result<Vec<Key>, Failure> {
    let key = find(board, name)?;
    Ok(if key.index.is_some() { vec![key] } else { board.keys_of(key.task).collect() })
}

fn find(board: &Board, name: &str) -> Result<Key, Failure> {
    let parts = name.strip_suffix(']').and_then(|it| it.rsplit_once('['));
    let id = parts.map_or(name, |(id, _)| id);
    let Some(task) = board.relations.find(id) else {
        let remedy = offer(id, board.relations.names());
        return Err(Failure::permanent(format!("the DAG has no task `{id}`; {remedy}")));
    };
    let Some((_, index)) = parts else { return Ok(Key::whole(task)) };
    match index.parse().ok().filter(|it| board.progress[task].instance(Some(*it)).is_some()) {
        Some(index) => Ok(Key { task, index: Some(index) }),
        None => Err(Failure::permanent(format!(
            "the task `{id}` has no instance `{index}` in this run; name the whole task, or take an \
             index from the run's graph"
        ))),
    }
}
