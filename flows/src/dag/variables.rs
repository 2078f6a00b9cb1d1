//! `$NAME` and `${NAME}`, which dag-factory takes from the environment.
//!
//! It does so before it parses a file. Here, what a task is launched with keeps its references
//! until the launch, so that their values are never stored.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value};

use super::data::Data;
use super::model::{About, Bash};
use super::read::data_in;
use super::scalar;
use crate::secrets::ENGINE_SECRETS;

/// Keeps two pieces of text from being read as one reference, and is dropped when they are
/// expanded. Unicode sets this character aside for a program's own use.
pub(super) const SEAM: char = '\u{fdd0}';

/// Turns a DAG's stored values into those that its task is launched with. It reads the environment,
/// so it is not for workflow code. A trigger's values and tasks' results must not pass through it.
pub(super) struct Variables {
    is_active: bool,
}

impl Variables {
    pub(super) fn of(dag: &About) -> Self {
        Self { is_active: dag.keeps_references }
    }

    /// For `cwd`, `env` and `properties`. A name that is not set stays as it is written.
    pub(super) fn text(&self, text: &str) -> String {
        self.text_without(text, &[])
    }

    fn text_without(&self, text: &str, withheld: &[&str]) -> String {
        if !self.is_active {
            return text.into();
        }
        expand(text, |name| from_environment(name).filter(|_| !withheld.contains(&name)))
    }

    /// The template of a Bash task's command. It gets the engine's own credentials only through `env`.
    pub(super) fn command(&self, bash: &Bash) -> String {
        if bash.is_from_file {
            return bash.command.clone();
        }
        self.text_without(&bash.command, &ENGINE_SECRETS)
    }

    /// For `input` and a function's arguments.
    pub(super) fn data(&self, stored: &Value) -> Data {
        if !self.is_active {
            return Data::from_json(stored);
        }
        let mut data = Data::decode(stored);
        self.fill(&mut data);
        data
    }

    /// For `params` and `user_defined_macros`.
    pub(super) fn members(&self, stored: &Map<String, Value>) -> IndexMap<String, Data> {
        let Data::Map(members) = self.data(&stored.clone().into()) else { return IndexMap::new() };
        members.into_iter().map(|(key, value)| (key.to_name(), value)).collect()
    }

    fn fill(&self, data: &mut Data) {
        match data {
            Data::Text(text) => *text = self.text(text),
            Data::Plain(text) => {
                let text = self.text(text);
                match data_in(text.trim()) {
                    Some(parsed) => {
                        *data = parsed;
                        // It has no references, but may have seams.
                        self.fill(data);
                    }
                    None => *data = scalar::resolve(text.trim()).unwrap_or(Data::Text(text)),
                }
            }
            Data::List(items) | Data::Tuple(items) => items.iter_mut().for_each(|it| self.fill(it)),
            Data::Map(members) => {
                for (key, value) in members {
                    self.fill(key);
                    self.fill(value);
                }
            }
            _ => {}
        }
    }
}

pub(super) fn from_environment(name: &str) -> Option<String> {
    let is_name = !name.is_empty() && !name.contains(['=', '\0']);
    is_name.then(|| std::env::var_os(name))?.map(|value| value.to_string_lossy().into())
}

/// Expands as Python's `os.path.expandvars` does. `$$` is no escape, `${A:-b}` names the variable
/// `A:-b`, and what is put in is not looked at again.
pub(super) fn expand(text: &str, mut value_of: impl FnMut(&str) -> Option<String>) -> String {
    let mut expanded = String::with_capacity(text.len());
    for mut rest in text.split(SEAM) {
        while let Some(start) = rest.find('$') {
            let (name, length) = reference(&rest[start + 1..]);
            let (before, end) = (&rest[..start], start + 1 + length);
            expanded.push_str(before);
            match Some(name).filter(|name| !name.is_empty()).and_then(&mut value_of) {
                Some(value) => expanded.push_str(&value),
                None => expanded.push_str(&rest[start..end]),
            }
            rest = &rest[end..];
        }
        expanded.push_str(rest);
    }
    expanded
}

/// The names that a text refers to, each once.
pub(super) fn names_in(text: &str) -> Vec<String> {
    let mut names = IndexSet::new();
    if text.contains('$') {
        expand(text, |name| {
            names.insert(name.to_owned());
            None
        });
    }
    names.into_iter().collect()
}

/// The name in the text after a `$`, and how much of that text the reference takes.
fn reference(text: &str) -> (&str, usize) {
    if text.starts_with('{') {
        return text.find('}').map_or(("", text.len()), |end| (&text[1..end], end + 1));
    }
    let is_in_name = |it: &u8| it.is_ascii_alphanumeric() || *it == b'_';
    let length = text.bytes().take_while(is_in_name).count();
    (&text[..length], length)
}
