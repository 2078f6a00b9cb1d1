//! YAML as a tree that remembers its lines, and which of its keys were read.

use std::cell::Cell;
use std::rc::Rc;

use indexmap::IndexMap;

use crate::Problem;

/// A line of one of the files that are being read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Place {
    pub(super) file: usize,
    pub(super) line: usize,
}

/// An error, and where it is.
pub(super) type Fault = Rc<(Place, Problem)>;

#[derive(Clone)]
pub(super) struct Node {
    pub(super) place: Place,
    pub(super) shape: Shape,
    /// About its size in bytes, with aliases written out.
    pub(super) weight: usize,
    pub(super) depth: usize,
    /// Whether it is between `[ ]` or `{ }`, where more characters are syntax.
    pub(super) is_in_brackets: bool,
    /// The first error in it. It is kept here so that it spoils only the DAGs that use this node.
    pub(super) fault: Option<Fault>,
}

#[derive(Clone)]
pub(super) enum Shape {
    Scalar { text: Rc<str>, style: Style },
    List { items: Rc<[Node]>, is_tuple: bool },
    Map(Rc<Entries>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    /// Only this can be a number, a date, a truth value or null.
    Bare,
    SingleQuoted,
    DoubleQuoted,
    /// A block, or text that was joined or tagged.
    Other,
    /// `!!python/name:module.function`
    PythonName,
}

pub(super) type Entries = IndexMap<Rc<str>, Rc<Entry>>;

pub(super) struct Entry {
    pub(super) key: Node,
    pub(super) value: Node,
    pub(super) was_read: Cell<bool>,
}

impl Entry {
    pub(super) fn new(key: Node, value: Node) -> Rc<Self> {
        Rc::new(Self { key, value, was_read: false.into() })
    }
}

impl Node {
    pub(super) fn of_text(place: Place, text: &str, style: Style) -> Self {
        let shape = Shape::Scalar { text: text.into(), style };
        Self { place, shape, weight: text.len() + 1, depth: 0, is_in_brackets: false, fault: None }
    }

    pub(super) fn with_fault(self, fault: Fault) -> Self {
        Self { fault: self.fault.or(Some(fault)), ..self }
    }

    pub(super) fn bare(&self) -> Option<&str> {
        self.scalar().filter(|_| self.style() == Some(Style::Bare))
    }

    pub(super) fn scalar(&self) -> Option<&str> {
        if let Shape::Scalar { text, .. } = &self.shape { Some(text) } else { None }
    }

    pub(super) fn style(&self) -> Option<Style> {
        if let Shape::Scalar { style, .. } = &self.shape { Some(*style) } else { None }
    }

    pub(super) fn items(&self) -> Option<&[Node]> {
        if let Shape::List { items, .. } = &self.shape { Some(items) } else { None }
    }

    pub(super) fn entries(&self) -> Option<&Rc<Entries>> {
        if let Shape::Map(entries) = &self.shape { Some(entries) } else { None }
    }

    pub(super) fn member(&self, name: &str) -> Option<&Node> {
        self.entries()?.get(name).map(|entry| &entry.value)
    }

    /// Its entries, unless `__type__` makes an object of it.
    pub(super) fn dictionary(&self) -> Option<&Rc<Entries>> {
        self.entries().filter(|entries| !entries.contains_key("__type__"))
    }
}

pub(super) fn fault(place: Place, code: &'static str, message: &str, remedy: &str) -> Fault {
    Rc::new((place, Problem::error(code, message).suggest(remedy)))
}
