//! How a DAG's settings merge with its file's `default` and with each `defaults.yml`.
//!
//! dag-factory does it in three steps, and they differ:
//!
//! 1. `default_args` are gathered key by key: the outermost `defaults.yml`, the others, `default`.
//! 2. Any other key is taken whole from the DAG, or else from the nearest `defaults.yml` with it.
//!    The `tags` of those files add up.
//! 3. `default` fills in what is still missing, at every depth of every map.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::keys::{Keys, Setting};
use super::reader::Reader;
use super::tree::{Entries, Entry, Node, Shape};

const ARGS: &str = "default_args";

pub(super) struct Defaults {
    /// From the `defaults.yml` files, all but `default_args`.
    of_folders: Entries,
    /// The file's `default`, with everyone's `default_args`.
    of_file: Entries,
}

impl Defaults {
    /// `files` has the nearest first.
    pub(super) fn new(default: Option<&Setting<'_>>, files: &[Setting<'_>]) -> Option<Self> {
        let mut of_folders = Entries::new();
        for file in files.iter().rev() {
            file.reader.admit(file.node.fault.as_ref())?;
            for (name, entry) in file.entries()?.iter() {
                let outer = of_folders.get(name);
                let entry = match &**name {
                    ARGS => add_args(file.reader, outer, entry)?,
                    "tags" => add_tags(file.reader, outer, entry),
                    _ => entry.clone(),
                };
                of_folders.insert(name.clone(), entry);
            }
        }
        let mut args = of_folders.shift_remove(ARGS);
        let mut of_file = Entries::new();
        if let Some(default) = default {
            default.reader.admit(default.node.fault.as_ref())?;
            of_file = Entries::clone(&*default.entries()?);
            if let Some(own) = of_file.get(ARGS) {
                args = Some(add_args(default.reader, args.as_ref(), own)?);
            }
            warn_of_outranked(default.reader, &of_file, &of_folders);
        }
        of_file.extend(args.map(|args| (ARGS.into(), args)));
        Some(Self { of_folders, of_file })
    }

    /// A DAG's settings, with these filled in.
    pub(super) fn under<'a>(&self, dag: &Setting<'a>) -> Option<Keys<'a>> {
        let mut own = Entries::clone(&*dag.entries()?);
        dag.reader.spend(dag.place, self.of_folders.len())?;
        for (name, entry) in &self.of_folders {
            own.entry(name.clone()).or_insert_with(|| entry.clone());
        }
        for name in ["tasks", "task_groups"] {
            if let (Some(own), Some(shared)) = (own.get(name), self.of_file.get(name))
                && !can_merge(own, shared)
            {
                let message = format!("these `{name}` replace those of `default`, as a list does");
                let remedy = "to have both, write both as maps";
                dag.reader.warn(own.key.place, "outranked", message, remedy);
            }
        }
        Some(Keys::of(dag.reader, dag.place, fill(dag, &own, &self.of_file)?))
    }
}

fn fill(dag: &Setting<'_>, own: &Entries, defaults: &Entries) -> Option<Rc<Entries>> {
    dag.reader.spend(dag.place, own.len() + defaults.len())?;
    let mut filled = own.clone();
    for (name, default) in defaults {
        let entry = filled.entry(name.clone()).or_insert_with(|| default.clone());
        if !Rc::ptr_eq(entry, default) && can_merge(entry, default) {
            let both = fill(dag, entry.value.entries()?, default.value.entries()?)?;
            *entry = with_shape(entry, Shape::Map(both));
        }
    }
    Some(filled.into())
}

fn can_merge(one: &Entry, other: &Entry) -> bool {
    one.value.dictionary().is_some() && other.value.dictionary().is_some()
}

fn add_args(reader: &Reader, outer: Option<&Rc<Entry>>, inner: &Entry) -> Option<Rc<Entry>> {
    let outer = outer.and_then(|it| it.value.entries());
    let mut args = outer.map(|it| Entries::clone(it)).unwrap_or_default();
    args.extend(Entries::clone(&*Setting::of(reader, inner).entries()?));
    Some(with_shape(inner, Shape::Map(args.into())))
}

/// Each tag once, in sorted order.
fn add_tags(reader: &Reader, outer: Option<&Rc<Entry>>, inner: &Entry) -> Rc<Entry> {
    let lists = outer.map(|it| &**it).into_iter().chain([inner]).map(|it| Setting::of(reader, it));
    let tags = lists.filter(|list| !list.is_null()).flat_map(|list| list.items());
    let tags: BTreeMap<_, _> = tags.map(|tag| (tag.text(), tag.node)).collect();
    with_shape(inner, Shape::List { items: tags.into_values().collect(), is_tuple: false })
}

fn with_shape(entry: &Entry, shape: Shape) -> Rc<Entry> {
    Entry::new(entry.key.clone(), Node { shape, ..entry.value.clone() })
}

/// Few would expect the further file to win.
fn warn_of_outranked(reader: &Reader, of_file: &Entries, of_folders: &Entries) {
    for (name, entry) in of_file {
        let Some(winner) = of_folders.get(name) else { continue };
        let is_same = entry.value.scalar().is_some_and(|it| Some(it) == winner.value.scalar());
        if !is_same && !can_merge(entry, winner) {
            let message = format!("as in dag-factory, the `{name}` of defaults.yml wins over this");
            reader.warn(entry.key.place, "outranked", message, "give it in the DAG itself");
        }
    }
}
