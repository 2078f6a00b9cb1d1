//! A DAG's tasks and groups: their names, and what is inside what.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::keys::Keys;
use super::task::default_args;
use crate::{FileLimits, offer};

/// A task or a group.
pub(super) struct Member<'a> {
    pub(super) name: String,
    /// With its groups in front.
    pub(super) id: String,
    pub(super) keys: Keys<'a>,
    /// The groups that it is in, as positions among the members, innermost first.
    pub(super) groups: Vec<usize>,
    /// A group's `default_args`.
    args: Keys<'a>,
}

pub(super) struct Members<'a> {
    /// The tasks, and then the groups, each in the order of the file.
    pub(super) all: Vec<Member<'a>>,
    pub(super) task_count: usize,
    /// By name, and by id.
    positions: HashMap<String, usize>,
}

impl<'a> Members<'a> {
    pub(super) fn read(dag: &Keys<'a>, limits: &FileLimits) -> Option<Self> {
        let (tasks, groups) =
            (dag.named("tasks", "task_id"), dag.named("task_groups", "group_name"));
        let (count, limit) = (tasks.len() + groups.len(), limits.nodes);
        if count > limit {
            let message =
                format!("the DAG has {count} tasks and groups, over the limit of {limit}");
            let remedy = "split it";
            return dag.reader.refuse(dag.place, "too-large", message, remedy);
        }
        if tasks.is_empty() {
            let remedy = "add some, or check their indentation; name a file of another kind in .airflowignore";
            return dag.reader.refuse(dag.place, "missing-key", "this DAG has no `tasks`", remedy);
        }
        let mut members =
            Self { all: Vec::new(), task_count: tasks.len(), positions: HashMap::new() };
        for (list, key) in [(&tasks, "task_group_name"), (&groups, "parent_group_name")] {
            for (name, keys) in list {
                super::check_name(dag.reader, keys.place, name)?;
                let around = enclosing(&groups, keys, key, limits.depth)?;
                let id = id_of(name, &around, &groups);
                dag.reader.spend(keys.place, id.len())?;
                let groups = around.iter().map(|group| tasks.len() + group).collect();
                let args = default_args(keys);
                members.add(Member { name: name.clone(), id, keys: keys.clone(), groups, args })?;
            }
        }
        if let Some(inside) = groups.values().find_map(|group| group.get("tasks")) {
            let remedy = "put them among the DAG's `tasks`, each with a `task_group_name`";
            return inside.refuse("bad-value", "a group cannot list its tasks", remedy);
        }
        Some(members)
    }

    fn add(&mut self, member: Member<'a>) -> Option<()> {
        let position = self.all.len();
        for name in [&member.name, &member.id] {
            if self.positions.insert(name.clone(), position).is_some_and(|other| other != position)
            {
                let message = format!("two tasks or groups are named `{name}`");
                let Keys { reader, place, .. } = member.keys;
                return reader.refuse(place, "duplicate-key", message, "rename one");
            }
        }
        self.all.push(member);
        Some(())
    }

    pub(super) fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    /// The `default_args` of the groups that a task is in.
    pub(super) fn args_around(&self, task: &Member<'a>) -> Keys<'a> {
        let none = Keys::none(task.keys.reader, task.keys.place);
        task.groups.iter().fold(none, |args, group| args.over(&self.all[*group].args))
    }
}

/// Positions in `groups`, innermost first.
fn enclosing(
    groups: &IndexMap<String, Keys<'_>>,
    keys: &Keys<'_>,
    key: &'static str,
    depth_max: usize,
) -> Option<Vec<usize>> {
    let (mut chain, mut next) = (Vec::new(), keys.get(key));
    while let Some(setting) = next {
        let name = setting.text()?;
        let Some((position, _, group)) = groups.get_full(&name) else {
            let remedy = offer(&name, groups.keys().map(String::as_str));
            return setting.refuse("unknown-group", format!("no group is named `{name}`"), remedy);
        };
        if chain.contains(&position) || chain.len() >= depth_max {
            let message = format!("the group `{name}` is inside itself, or nests too deep");
            return setting.refuse("cycle", message, "remove a `parent_group_name`");
        }
        chain.push(position);
        next = group.get("parent_group_name");
    }
    Some(chain)
}

fn id_of(name: &str, around: &[usize], groups: &IndexMap<String, Keys<'_>>) -> String {
    let around = around.iter().filter_map(|group| groups.get_index(*group));
    let prefixes = around.take_while(|(_, keys)| keys.flag("prefix_group_id").unwrap_or(true));
    prefixes.fold(name.into(), |id, (group, _)| format!("{group}.{id}"))
}
