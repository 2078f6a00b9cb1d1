//! Dependencies between tasks and groups, brought down to which task follows which.
//!
//! A group stands for its first or last tasks *at the time* that a link is made, as in Airflow. So
//! links are made in dag-factory's order: results, then tasks' dependencies, then groups'.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexSet;

use super::groups::Members;
use super::reader::Reader;
use super::tree::Place;
use crate::dag::model::{Items, Operator, Task, downstream};
use crate::{FileLimits, offer};

/// Joining two groups takes the product of their sizes.
const EDGES_PER_TASK_MAX: usize = 20;

/// A member that another depends on, and where that is said.
type Link = (usize, Place);

/// Finds what each member depends on. It comes first, so that it reports even if a task is broken.
pub(super) fn dependencies(members: &Members<'_>) -> Vec<Vec<Link>> {
    let of_member = |after: usize| {
        let listed = members.all[after].keys.get("dependencies").into_iter();
        let link = |it: super::keys::Setting<'_>| {
            Some((find(members, after, &it.text()?, it.place)?, it.place))
        };
        listed.flat_map(|list| list.items()).filter_map(link).collect()
    };
    (0..members.all.len()).map(of_member).collect()
}

/// Fills in what each task follows, and gives an order in which they could run.
pub(super) fn connect(
    members: &Members<'_>,
    dependencies: &[Vec<Link>],
    tasks: &mut [Task],
    limits: &FileLimits,
) -> Option<Vec<usize>> {
    let mut edges = Edges::new(members, limits.nodes.saturating_mul(EDGES_PER_TASK_MAX));
    for (after, task) in tasks.iter_mut().enumerate() {
        let arguments = if let Operator::Python(it) = &mut task.operator { Some(it) } else { None };
        let sources = task.mapped.iter_mut().filter_map(|(_, items)| match items {
            Items::ResultOf(name) => Some(name),
            Items::Written(_) => None,
        });
        let place = members.all[after].keys.place;
        for name in arguments.into_iter().flat_map(|it| it.results.values_mut()).chain(sources) {
            let before = find(members, after, name, place)?;
            if before >= members.task_count {
                let message = format!("`{name}` is a group, and so has no result");
                return edges.reader.refuse(
                    place,
                    "unknown-dependency",
                    message,
                    "name a task in it",
                );
            }
            edges.join(before, after, place)?;
            name.clone_from(&members.all[before].id);
        }
    }
    for (after, links) in dependencies.iter().enumerate() {
        for &(before, place) in links {
            for before in edges.through_empty(before, dependencies, place)? {
                edges.join(before, after, place)?;
            }
        }
    }
    for (task, upstream) in tasks.iter_mut().zip(edges.upstream) {
        (task.upstream, task.expansion) = (upstream, super::mapping::expansion(&task.mapped));
    }
    sort(edges.reader, tasks, &edges.places)
}

/// A dependency may name a task or a group, with or without its groups in front.
fn find(members: &Members<'_>, after: usize, name: &str, place: Place) -> Option<usize> {
    let after = &members.all[after];
    members.position(name).or_else(|| {
        (!after.keys.reader.has_given_up()).then_some(())?;
        let message = format!("`{}` depends on `{name}`, which is no task or group", after.name);
        let remedy = offer(name, members.all.iter().map(|it| it.name.as_str()));
        after.keys.reader.refuse(place, "unknown-dependency", message, remedy)
    })
}

struct Edges<'a> {
    reader: &'a Reader,
    members: &'a Members<'a>,
    count_max: usize,
    upstream: Vec<Vec<usize>>,
    places: HashMap<(usize, usize), Place>,
    /// For each member, its tasks that follow no other of its tasks, and those that none follows.
    first: Vec<BTreeSet<usize>>,
    last: Vec<BTreeSet<usize>>,
    is_empty: Vec<bool>,
    /// For each group, the groups inside it.
    inside: Vec<Vec<usize>>,
}

impl<'a> Edges<'a> {
    fn new(members: &'a Members<'a>, count_max: usize) -> Self {
        let mut tasks = vec![BTreeSet::new(); members.all.len()];
        let mut inside = vec![Vec::new(); members.all.len()];
        for (position, member) in members.all.iter().enumerate() {
            if position < members.task_count {
                member
                    .groups
                    .iter()
                    .chain([&position])
                    .for_each(|it| _ = tasks[*it].insert(position));
            } else {
                member.groups.iter().for_each(|group| inside[*group].push(position));
            }
        }
        Self {
            reader: members.all[0].keys.reader,
            members,
            count_max,
            upstream: vec![Vec::new(); members.task_count],
            places: HashMap::new(),
            is_empty: tasks.iter().map(BTreeSet::is_empty).collect(),
            first: tasks.clone(),
            last: tasks,
            inside,
        }
    }

    /// Joins the last tasks of one member to the first of another.
    fn join(&mut self, before: usize, after: usize, place: Place) -> Option<()> {
        let pairs = self.last[before].len() * self.first[after].len();
        if self.places.len() + pairs > self.count_max {
            let message = format!("the DAG has over {} dependencies", self.count_max);
            let remedy = "put an empty task between large groups";
            return self.reader.refuse(place, "too-large", message, remedy);
        }
        self.reader.spend(place, pairs)?;
        let with_first = |&from: &usize| self.first[after].iter().map(move |&to| (from, to));
        let pairs: Vec<_> = self.last[before].iter().flat_map(with_first).collect();
        for (from, to) in pairs {
            if self.places.insert((from, to), place).is_some() {
                continue;
            }
            self.upstream[to].push(from);
            let outermost_first = |task: usize| self.members.all[task].groups.iter().rev();
            let shared = outermost_first(from).zip(outermost_first(to)).take_while(|(a, b)| a == b);
            for (&group, _) in shared {
                self.last[group].remove(&from);
                self.first[group].remove(&to);
            }
        }
        Some(())
    }

    /// The member itself, unless it is an empty group. That stands for all that it would wait for.
    fn through_empty(
        &self,
        member: usize,
        dependencies: &[Vec<Link>],
        place: Place,
    ) -> Option<Vec<usize>> {
        let (mut found, mut next) = (IndexSet::from([member]), 0);
        while let Some(&group) = found.get_index(next) {
            next += 1;
            if self.is_empty[group] {
                let related = self.members.all[group].groups.iter().chain(&self.inside[group]);
                for links in related.chain([&group]).map(|it| &dependencies[*it]) {
                    self.reader.spend(place, links.len() + 1)?;
                    found.extend(links.iter().map(|(before, _)| *before));
                }
            }
        }
        found.retain(|it| !self.is_empty[*it]);
        if self.is_empty[member] && !found.is_empty() {
            let message = format!(
                "the group `{}` has no tasks, so this waits for what it depends on; Airflow 2 \
                 would wait for nothing",
                self.members.all[member].name
            );
            self.reader.warn(place, "differs", message, "put an `EmptyOperator` in the group");
        }
        Some(found.into_iter().collect())
    }
}

/// Refuses a cycle.
fn sort(
    reader: &Reader,
    tasks: &[Task],
    places: &HashMap<(usize, usize), Place>,
) -> Option<Vec<usize>> {
    let (after, mut order) = (downstream(tasks), Vec::new());
    let mut waits: Vec<_> = tasks.iter().map(|task| task.upstream.len()).collect();
    let mut free: Vec<_> = (0..tasks.len()).filter(|task| waits[*task] == 0).collect();
    while let Some(task) = free.pop() {
        order.push(task);
        for &next in &after[task] {
            waits[next] -= 1;
            free.extend((waits[next] == 0).then_some(next));
        }
    }
    // Whatever still waits does so for another that waits, so going back must come round.
    let Some(mut task) = waits.iter().position(|count| *count > 0) else { return Some(order) };
    let mut path = indexmap::IndexSet::new();
    while path.insert(task) {
        task = *tasks[task].upstream.iter().find(|before| waits[**before] > 0)?;
    }
    let ring: Vec<_> = path.iter().skip_while(|it| **it != task).copied().chain([task]).collect();
    let names: Vec<_> = ring.iter().take(20).map(|task| format!("`{}`", tasks[*task].id)).collect();
    let message = format!("the tasks form a cycle: {}", names.join(" waits for "));
    reader.refuse(
        *places.get(&(ring[1], ring[0]))?,
        "cycle",
        message,
        "remove one of those dependencies",
    )
}
