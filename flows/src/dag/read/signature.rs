//! The parameters of Python functions, found in their source without running it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;

use super::reader::Reader;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Signature {
    pub(super) names: Vec<String>,
    /// Whether it has `**kwargs`.
    pub(super) takes_any: bool,
}

/// The source of `a.b`, if it is in one of these folders.
pub(super) fn module_file(reader: &Reader, module: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    let path = module.replace('.', "/");
    let names = [format!("{path}/__init__.py"), format!("{path}.py")];
    let mut files = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
    files.find(|file| reader.finds(file))
}

/// Those of the functions at the top level of a module, by name.
pub(super) fn signatures(source: &str) -> HashMap<String, Signature> {
    static DEF: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?m)^(?:async +)?def +(\w+) *\(").ok());
    let heads: Vec<_> = DEF.iter().flat_map(|def| def.captures_iter(source)).collect();
    let ends = heads.iter().skip(1).map(|next| next.get_match().start()).chain([source.len()]);
    let read = |(head, end): (&regex::Captures<'_>, usize)| {
        Some((head[1].to_owned(), parameters(&source[head.get_match().end()..end])?))
    };
    heads.iter().zip(ends).filter_map(read).collect()
}

/// Reads from just inside the opening bracket to the closing one.
fn parameters(text: &str) -> Option<Signature> {
    static TOKEN: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let strings = r#"(?s:""".*?"""|'''.*?''')|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"#;
        Regex::new(&format!(r"#.*|{strings}|\*{{0,2}}\w+|\S")).ok()
    });
    let (mut signature, mut depth, mut is_first) = (Signature::default(), 0_usize, true);
    for token in TOKEN.as_ref()?.find_iter(text).map(|it| it.as_str()) {
        match token {
            _ if token.starts_with('#') => continue,
            ")" if depth == 0 => return Some(signature),
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth = depth.saturating_sub(1),
            _ if is_first && token.starts_with("**") => signature.takes_any = true,
            _ if is_first && !token.starts_with(['*', '/']) => signature.names.push(token.into()),
            _ => {}
        }
        is_first = token == "," && depth == 0;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_annotations_and_comments_hide_no_parameter() {
        let found = signatures(
            "def plain(): pass
async def load(a, /, table: dict[str, int] = {'x': (1, 2)},  # the table, or (none
    sep=\"),\", *rest, owner='it\\'s', **context) -> dict:
    def inner(hidden): pass
def unfinished(a, b",
        );
        assert_eq!(found["plain"], Signature::default());
        assert_eq!(found["load"].names, ["a", "table", "sep", "owner"]);
        assert!(found["load"].takes_any);
        assert_eq!(found.len(), 2);
    }
}
