//! `$NAME` in a setting: putting its value in, and what `check` says of it.

use super::keys::Setting;
use super::tree::{Node, Style};
use super::yaml;
use crate::dag::variables::{expand, from_environment, names_in};

/// A shorter value would be found inside other words, and is hardly a secret.
const HIDDEN_BYTES_MIN: usize = 4;

/// What Musher makes of a scalar with no quotes, once its variables are put in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Taken {
    AsText,
    /// It is trimmed, and may be a list, a map or quoted text.
    AsYaml,
}

impl Setting<'_> {
    /// As it is written.
    pub(super) fn verbatim(&self) -> Option<String> {
        let text = self.node.scalar().or_else(|| self.expected("text, in quotes if need be"))?;
        self.reader.spend(self.place, text.len()).map(|()| text.into())
    }

    /// For text that is used at launch. It keeps its references, so no secret is stored.
    pub(super) fn by_reference(&self) -> Option<String> {
        self.warn_of_unset();
        self.warn_of_syntax(Taken::AsText);
        self.verbatim()
    }

    /// Like [`by_reference`](Self::by_reference), where a variable may give a value of any type.
    pub(super) fn value_by_reference(&self) -> Option<String> {
        self.warn_of_unset();
        self.warn_of_syntax(Taken::AsYaml);
        self.verbatim()
    }

    /// With `$NAME` and `${NAME}` replaced, if the environment has them.
    pub(super) fn expanded(&self) -> Option<String> {
        let value_of = |name: &str| {
            from_environment(name).filter(|it| self.reader.spend(self.place, it.len()).is_some())
        };
        Some(expand(&self.verbatim()?, value_of))
    }

    /// For a value that is needed now.
    pub(super) fn text(&self) -> Option<String> {
        self.value_by_reference()?;
        if let Some(quoted) = self.value_as_yaml().as_ref().and_then(Node::scalar) {
            return Some(expand(quoted, |_| None));
        }
        let text = self.expanded()?;
        Some(if self.node.bare().is_some() { text.trim().into() } else { text })
    }

    pub(super) fn is_null(&self) -> bool {
        let is_null = |text: &str| ["", "~", "null", "Null", "NULL"].contains(&text.trim());
        match self.node.bare() {
            Some(text) if text.starts_with('$') => self.expanded().is_some_and(|it| is_null(&it)),
            text => text.is_some_and(is_null),
        }
    }

    /// What a bare `$NAME` stands for, if its value is a list, a map or quoted text.
    pub(super) fn value_as_yaml(&self) -> Option<Node> {
        self.node.bare().filter(|text| text.starts_with('$'))?;
        yaml::parse_value(self.expanded()?.trim())
    }

    /// A message about this setting, with each variable's name in place of its value.
    pub(super) fn without_values(&self, message: &str) -> String {
        let hide = |message: String, name: String| match from_environment(&name) {
            Some(value) if value.len() >= HIDDEN_BYTES_MIN => {
                message.replace(&value, &format!("${name}"))
            }
            _ => message,
        };
        self.references().into_iter().fold(message.into(), hide)
    }

    pub(super) fn references(&self) -> Vec<String> {
        names_in(self.node.scalar().unwrap_or_default())
    }

    fn warn_of_unset(&self) {
        for name in self.references() {
            // `$1` is SQL's, or a regular expression's, and `${{ price }}` has a template.
            let is_no_name = name.starts_with(|it: char| it.is_ascii_digit() || it == '{');
            if is_no_name || from_environment(&name).is_some() {
                continue;
            }
            let remedy = match name.contains(":-") {
                true => "only `$NAME` and `${NAME}` are replaced; a default needs a shell",
                false => "set it where the DAG is served, or correct its name",
            };
            let message = format!("the variable `{name:.60}` is not set, so it stays as written");
            self.warn("unset-variable", message, remedy);
        }
    }

    /// dag-factory would take some characters of a value for YAML, and so cut or change it.
    pub(super) fn warn_of_syntax(&self, taken: Taken) {
        let set = |name: String| Some((from_environment(&name)?, name));
        let (values, names): (Vec<_>, Vec<_>) =
            self.references().into_iter().filter_map(set).unzip();
        let has_any = |syntax: &[char]| values.iter().any(|value| value.contains(syntax));
        let is_changed = match self.node.style() {
            _ if names.is_empty() => false,
            Some(Style::Bare) if taken == Taken::AsYaml && self.value_as_yaml().is_some() => false,
            Some(Style::Bare) => {
                let text = self.expanded().unwrap_or_default();
                has_any(&['\n', '\r'])
                    || self.node.is_in_brackets && has_any(&[',', '[', ']', '{', '}', '?'])
                    || taken == Taken::AsText && text.trim() != text
                    || needs_quotes(text.trim())
            }
            Some(Style::SingleQuoted) => has_any(&['\n', '\r', '\'']),
            Some(Style::DoubleQuoted) => has_any(&['\n', '\r', '"', '\\']),
            _ => has_any(&['\n', '\r']),
        };
        if is_changed {
            let message = format!(
                "the value of `{}` is put in whole, though dag-factory would read some of its \
                 characters as YAML",
                names.join("` and `")
            );
            self.differs(message, "take out any quotes or escapes that it has for YAML's sake");
        }
    }
}

fn needs_quotes(text: &str) -> bool {
    let spaced = format!("{} ", text.replace('\t', " "));
    text.starts_with(|first| "#&*!|>'\"%@`[]{},".contains(first))
        || ["- ", "? "].iter().any(|start| spaced.starts_with(start))
        || [" #", ": "].iter().any(|inner| spaced.contains(inner))
}
