//! What PyYAML makes of tags and `<<`, and dag-factory of `__join__` and the built-in `__type__`s.

use std::rc::Rc;

use super::tree::{Entries, Entry, Fault, Node, Place, Shape, Style, fault};
use crate::dag::data::Data;
use crate::dag::scalar;
use crate::dag::variables::SEAM;

/// A list or a map whose end has not been met.
pub(super) struct Open {
    pub(super) place: Place,
    pub(super) anchor: usize,
    pub(super) is_map: bool,
    pub(super) tag: Option<String>,
    /// In a map, keys and values by turns.
    pub(super) items: Vec<Node>,
}

impl Open {
    pub(super) fn close(self) -> Node {
        let Self { place, is_map, tag, items, .. } = self;
        let weight = items.iter().map(|item| item.weight).sum::<usize>() + 1;
        let depth = items.iter().map(|item| item.depth).max().unwrap_or(0) + 1;
        let mut fault = items.iter().find_map(|item| item.fault.clone());
        let shape = if is_map {
            Shape::Map(entries(&items, &mut fault).into())
        } else {
            Shape::List { items: items.into(), is_tuple: tag.as_deref() == Some("!!python/tuple") }
        };
        let node = Node { place, shape, weight, depth, is_in_brackets: false, fault };
        match (tag.as_deref(), is_map) {
            (None | Some("!!map"), true) => with_directives(node),
            (None | Some("!!seq" | "!!python/tuple"), false) => node,
            // Older files have this for `__join__`.
            (Some("!join"), false) => join(&node),
            (Some(tag), _) => node.with_fault(unknown_tag(place, tag)),
        }
    }
}

pub(super) fn tag_scalar(node: Node, tag: String) -> Node {
    let (place, text) = (node.place, node.scalar().unwrap_or_default());
    if let Some(name) = tag.strip_prefix("!!python/name:") {
        return Node::of_text(place, name, Style::PythonName);
    }
    match (tag.as_str(), scalar::resolve(text)) {
        ("!!str", _) => Node::of_text(place, text, Style::Other),
        ("!!float", Some(Data::Int(whole))) if whole.to_string() == text => {
            Node::of_text(place, &format!("{whole}.0"), Style::Bare)
        }
        ("!!int", Some(Data::Int(_)))
        | ("!!float", Some(Data::Float(_)))
        | ("!!bool", Some(Data::Bool(_)))
        | ("!!null", Some(Data::Null))
        | ("!!timestamp", Some(Data::Date(_) | Data::DateTime(..))) => {
            Node::of_text(place, text, Style::Bare)
        }
        _ => node.with_fault(unknown_tag(place, &tag)),
    }
}

fn unknown_tag(place: Place, tag: &str) -> Fault {
    let message = format!("the tag `{tag:.60}` cannot be used on this value");
    fault(place, "yaml", &message, "remove it, or put the whole value in quotes")
}

/// What `<<` brings in comes first, and the map's own values then replace those.
fn entries(items: &[Node], first_fault: &mut Option<Fault>) -> Entries {
    let (mut merged, mut own) = (Entries::new(), Entries::new());
    let mut refuse = |place, code, message: &str, remedy| {
        let found = fault(place, code, message, remedy);
        first_fault.get_or_insert(found.clone());
        found
    };
    for [key, value] in items.as_chunks().0 {
        let Shape::Scalar { text: name, .. } = &key.shape else {
            let remedy = "if the value begins with `{{`, put it in quotes";
            refuse(key.place, "yaml", "a key must be text", remedy);
            continue;
        };
        if key.bare() == Some("<<") {
            // Of several maps, the first wins.
            for map in value.items().unwrap_or(std::slice::from_ref(value)).iter().rev() {
                match map.entries() {
                    Some(entries) => merged.extend(Entries::clone(entries)),
                    None => _ = refuse(key.place, "yaml", "`<<` takes maps", "give it `*anchor`"),
                }
            }
            continue;
        }
        let mut value = value.clone();
        if let Some(first) = own.get(name) {
            let message =
                format!("`{name}` is given twice, first on line {}", first.key.place.line);
            let twice = refuse(key.place, "duplicate-key", &message, "remove or rename one");
            value = value.with_fault(twice);
        }
        own.insert(name.clone(), Entry::new(key.clone(), value));
    }
    merged.extend(own);
    merged
}

fn with_directives(map: Node) -> Node {
    let class = map.member("__type__").and_then(Node::scalar);
    let plain = match (class, map.member("items"), map.member("__join__")) {
        (Some("builtins.list"), Some(items), _) => items.clone(),
        (Some("builtins.dict"), ..) if map.member("__args__").is_none() => {
            let mut entries = map.entries().map(|it| Entries::clone(it)).unwrap_or_default();
            entries.shift_remove("__type__");
            Node { shape: Shape::Map(Rc::new(entries)), ..map.clone() }
        }
        (None, _, Some(parts)) => join(parts),
        _ => return map,
    };
    map.fault.into_iter().fold(plain, Node::with_fault)
}

fn join(parts: &Node) -> Node {
    let texts =
        parts.items().and_then(|all| all.iter().map(python_text).collect::<Option<Vec<_>>>());
    let Some(texts) = texts else {
        let remedy = "give a list of text, with quotes round any time or long number";
        return parts.clone().with_fault(fault(
            parts.place,
            "yaml",
            "this cannot be joined",
            remedy,
        ));
    };
    let mut joined = String::new();
    let mut is_after_dollar = false;
    for text in texts {
        // `$A` and `B` do not make `$AB`.
        joined.extend(is_after_dollar.then_some(SEAM));
        is_after_dollar = text.contains('$');
        joined.push_str(&text);
    }
    Node { fault: parts.fault.clone(), ..Node::of_text(parts.place, &joined, Style::Other) }
}

/// What Python's `str` gives for a scalar.
fn python_text(node: &Node) -> Option<String> {
    let Some(bare) = node.bare() else { return node.scalar().map(Into::into) };
    Some(match scalar::resolve(bare)? {
        Data::Null => "None".into(),
        Data::Bool(truth) => if truth { "True" } else { "False" }.into(),
        Data::Int(whole) => whole.to_string(),
        // Beyond these, Python and Rust write exponents differently.
        Data::Float(it) if it == 0.0 || (1e-4..1e16).contains(&it.abs()) => format!("{it:?}"),
        Data::Text(_) | Data::Date(_) => bare.into(),
        _ => return None,
    })
}
