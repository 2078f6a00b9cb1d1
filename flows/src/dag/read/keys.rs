//! Settings that are looked up through layers of defaults.

use std::fmt::Display;
use std::rc::Rc;

use indexmap::IndexMap;

use super::reader::Reader;
use super::tree::{Entries, Entry, Node, Place, Shape};

/// A map of settings, over its defaults.
#[derive(Clone)]
pub(super) struct Keys<'a> {
    pub(super) reader: &'a Reader,
    /// Where to point when a setting is missing.
    pub(super) place: Place,
    /// The first that has a key decides it.
    layers: Vec<Rc<Entries>>,
}

/// One value, and the key that it was given under.
#[derive(Clone)]
pub(super) struct Setting<'a> {
    pub(super) reader: &'a Reader,
    pub(super) key: Node,
    pub(super) place: Place,
    pub(super) node: Node,
}

impl<'a> Keys<'a> {
    pub(super) fn none(reader: &'a Reader, place: Place) -> Self {
        Self { reader, place, layers: Vec::new() }
    }

    pub(super) fn of(reader: &'a Reader, place: Place, entries: Rc<Entries>) -> Self {
        reader.expect_to_read(&entries);
        Self { reader, place, layers: vec![entries] }
    }

    /// These, with `defaults` for whatever they leave out.
    pub(super) fn over(mut self, defaults: &Self) -> Self {
        self.layers.extend(defaults.layers.iter().cloned());
        self
    }

    pub(super) fn without(&self, is_dropped: impl Fn(&str) -> bool) -> Self {
        let keep = |layer: &Rc<Entries>| {
            let mut kept = Entries::clone(layer);
            kept.retain(|name, _| !is_dropped(name));
            Rc::new(kept)
        };
        Self { layers: self.layers.iter().map(keep).collect(), ..*self }
    }

    pub(super) fn get(&self, name: &'static str) -> Option<Setting<'a>> {
        self.any(&[name])
    }

    /// A setting that has had several names. A null one is as good as none.
    pub(super) fn any(&self, names: &[&'static str]) -> Option<Setting<'a>> {
        self.stated(names).filter(|setting| !setting.is_null())
    }

    /// Like [`any`](Self::any), even if it is null.
    pub(super) fn stated(&self, names: &[&'static str]) -> Option<Setting<'a>> {
        self.reader.know(names);
        self.layers.iter().find_map(|layer| {
            let first = names.iter().filter_map(|name| layer.get_index_of(*name)).min()?;
            Some(Setting::of(self.reader, &layer[first]))
        })
    }

    /// A setting whose name is the file's own.
    pub(super) fn find(&self, name: &str) -> Option<Setting<'a>> {
        self.layers.iter().find_map(|layer| layer.get(name)).map(|it| Setting::of(self.reader, it))
    }

    pub(super) fn flag(&self, name: &'static str) -> Option<bool> {
        self.get(name)?.flag()
    }

    pub(super) fn require(&self, name: &'static str, owner: &str) -> Option<Setting<'a>> {
        self.get(name).or_else(|| {
            let (message, remedy) =
                (format!("{owner} has no `{name}`"), "add it, or check its indentation");
            self.reader.refuse(self.place, "missing-key", message, remedy)
        })
    }

    /// The names in every layer.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.layers.iter().flat_map(|layer| layer.keys()).map(|name| &**name)
    }

    /// The settings inside one, such as `default_args`.
    pub(super) fn nested(&self, name: &'static str) -> Self {
        let keys = self.get(name).and_then(|setting| setting.keys());
        keys.unwrap_or(Self::none(self.reader, self.place))
    }

    /// Each of the things in a list or a map, such as `tasks`, by its name.
    pub(super) fn named(&self, name: &'static str, id: &'static str) -> IndexMap<String, Self> {
        let mut all = IndexMap::new();
        let Some(setting) = self.get(name) else { return all };
        let is_map = setting.node.entries().is_some();
        for item in if is_map { setting.members() } else { setting.items() } {
            let Some(keys) = item.keys() else { continue };
            let own = if is_map { keys.get(id) } else { keys.require(id, "this item") };
            let own = own.and_then(|it| it.text());
            let Some(key) = (if is_map { item.of_key().text() } else { own.clone() }) else {
                continue;
            };
            if own.is_some_and(|own| own != key) {
                let message = format!("`{id}` has no effect, since the key `{key}` is the name");
                item.warn("unused-key", message, "remove it");
            }
            if all.insert(key.clone(), keys).is_some() {
                item.refuse::<()>(
                    "duplicate-key",
                    format!("`{key}` is in `{name}` twice"),
                    "rename one",
                );
            }
        }
        all
    }
}

impl<'a> Setting<'a> {
    pub(super) fn of(reader: &'a Reader, entry: &Entry) -> Self {
        entry.was_read.set(true);
        Self { reader, key: entry.key.clone(), place: entry.key.place, node: entry.value.clone() }
    }

    /// A whole file, or the like.
    pub(super) fn root(reader: &'a Reader, node: Node) -> Self {
        let key = Node::of_text(node.place, "the file", super::tree::Style::Other);
        Self { reader, key, place: node.place, node }
    }

    /// Its key, as it is written.
    pub(super) fn name(&self) -> &str {
        self.key.scalar().unwrap_or_default()
    }

    /// Its key, to be read as a value is.
    pub(super) fn of_key(&self) -> Self {
        Self { node: self.key.clone(), ..self.clone() }
    }

    pub(super) fn entries(&self) -> Option<Rc<Entries>> {
        if self.is_null() {
            return Some(Rc::default());
        }
        self.node.entries().cloned().or_else(|| self.expected("a map of settings"))
    }

    pub(super) fn keys(&self) -> Option<Keys<'a>> {
        Some(Keys::of(self.reader, self.place, self.entries()?))
    }

    /// A list's items. Anything else stands for a list of itself.
    pub(super) fn items(&self) -> Vec<Self> {
        let node = self.value_as_yaml().unwrap_or(self.node.clone());
        let Some(items) = node.items() else { return vec![self.clone()] };
        let item = |item: &Node| {
            // What came out of a variable has no lines of its own.
            let place = if self.node.items().is_some() { item.place } else { self.place };
            Self { place, node: item.clone(), ..self.clone() }
        };
        let cost = self.reader.spend(self.place, items.len());
        cost.map(|()| items.iter().map(item).collect()).unwrap_or_default()
    }

    /// A map's values.
    pub(super) fn members(&self) -> Vec<Self> {
        let entries = self.node.entries().or_else(|| self.expected("a map"));
        let entries = entries.filter(|it| self.reader.spend(self.place, it.len()).is_some());
        let entries = entries.into_iter().flat_map(|entries| entries.values());
        entries.map(|entry| Self::of(self.reader, entry)).collect()
    }

    pub(super) fn expected<T>(&self, what: &str) -> Option<T> {
        let found = match &self.node.shape {
            Shape::Scalar { text, .. } => format!("`{text:.60}`"),
            Shape::List { .. } => "a list".into(),
            Shape::Map(_) => "a map".into(),
        };
        let message = format!("`{}` cannot be {found}", self.name());
        self.refuse("bad-value", message, format!("give {what}"))
    }

    pub(super) fn refuse<T>(
        &self,
        code: &'static str,
        message: impl Display,
        remedy: impl Display,
    ) -> Option<T> {
        self.reader.refuse(self.place, code, message, remedy)
    }

    pub(super) fn warn(&self, code: &'static str, message: impl Display, remedy: impl Display) {
        self.reader.warn(self.place, code, message, remedy);
    }

    /// Says that Musher reads this otherwise than Airflow with dag-factory does, on purpose.
    pub(super) fn differs(&self, message: impl Display, remedy: impl Display) {
        self.warn("differs", message, remedy);
    }

    /// Reports one of the engine's errors, which name their remedy after a semicolon.
    pub(super) fn accept<T>(
        &self,
        code: &'static str,
        read: Result<T, musher::Error>,
    ) -> Option<T> {
        read.map_or_else(
            |error| {
                let error = self.without_values(&error.to_string());
                let (message, remedy) = error.rsplit_once("; ").unwrap_or((&error, "correct it"));
                self.refuse(code, message, remedy)
            },
            Some,
        )
    }
}
