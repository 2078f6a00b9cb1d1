//! Parsing YAML text, within the limits.
//!
//! An alias shares what it stands for, but counts against the limits as a copy would.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use saphyr_parser::{Event, Parser, ScalarStyle, ScanError, Tag};

use super::compose::{self, Open};
use super::tree::{Fault, Node, Place, Style, fault};
use crate::FileLimits;
use crate::dag::variables::SEAM;

/// These stand in for `$`, `${` and `}` during parsing. dag-factory expands a file before it parses
/// it, so `[${A}]` is a list of one, and `"\x24A"` is no reference.
const DOLLAR: &str = "\u{fde0}";
const OPEN: &str = "\u{fde1}";
const CLOSE: &str = "\u{fde2}";

/// Gives `None` for a file with nothing in it.
pub(super) fn parse(text: &str, file: usize, limits: &FileLimits) -> Result<Option<Node>, Fault> {
    static BRACED: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"\$\{([A-Za-z0-9_]+)\}").ok());
    let hide = |braced: &Regex| braced.replace_all(text, format!("{OPEN}${{1}}{CLOSE}"));
    let text = BRACED.as_ref().map_or(text.into(), hide);
    parse_leniently(text.replace('$', DOLLAR), file, limits)
}

/// A variable's value, if it is a list, a map or quoted text. No `$` in it is a reference.
pub(super) fn parse_value(text: &str) -> Option<Node> {
    text.starts_with(['[', '{', '"', '\'']).then_some(())?;
    let node = parse_strictly(text, 0, &FileLimits::default()).ok()??;
    node.fault.is_none().then_some(node)
}

/// PyYAML lets a closing bracket stand under its key, and dag-factory's own examples have that.
/// The standard does not, so each bracket that the parser refuses is moved in.
fn parse_leniently(
    mut text: String,
    file: usize,
    limits: &FileLimits,
) -> Result<Option<Node>, Fault> {
    let mut bytes_left = limits.bytes;
    loop {
        let parsed = parse_strictly(&text, file, limits);
        let refusal = parsed.as_ref().err().map(|fault| &**fault);
        let refusal = refusal.filter(|(_, it)| it.message.ends_with("invalid indentation"));
        let Some((place, _)) = refusal else { return parsed };
        let offset =
            text.split_inclusive('\n').take(place.line.saturating_sub(1)).map(str::len).sum();
        if bytes_left < offset || !text.split_at(offset).1.trim_start().starts_with([']', '}']) {
            return parsed;
        }
        bytes_left -= offset;
        text.insert_str(offset, "    ");
    }
}

fn parse_strictly(text: &str, file: usize, limits: &FileLimits) -> Result<Option<Node>, Fault> {
    let (mut open, mut anchors) = (Vec::<Open>::new(), HashMap::<usize, Node>::new());
    let (mut root, mut weight) = (None::<Node>, 0_usize);
    // PyYAML gives a block no last line feed if the file has none.
    let last_line = text.rsplit('\n').next().unwrap_or_default();
    let bare_end = (!last_line.trim().is_empty()).then(|| text.chars().count());
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| syntax_error(&error, text, file))?;
        let place = Place { file, line: span.start.line() };
        let is_map = matches!(event, Event::MappingStart(..));
        let (node, anchor) = match event {
            Event::SequenceStart(anchor, tag) | Event::MappingStart(anchor, tag) => {
                let tag = tag.as_deref().map(spell);
                open.push(Open { place, anchor, is_map, tag, items: Vec::new() });
                check_depth(open.len(), place, limits)?;
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(mut ended) = open.pop() else { continue };
                // The end of an indented list or map takes up no text.
                ended.items.iter_mut().for_each(|item| item.is_in_brackets |= !span.is_empty());
                let is_marked = |it: &&Node| it.bare().is_some_and(|text| text.starts_with('?'));
                if let Some(marked) =
                    ended.items.iter().find(is_marked).filter(|_| !span.is_empty())
                {
                    let message = "between brackets, PyYAML takes `?` for the start of a key";
                    return Err(fault(marked.place, "yaml", message, "put the value in quotes"));
                }
                let anchor = ended.anchor;
                (ended.close(), anchor)
            }
            Event::Scalar(text, style, anchor, tag) => {
                weight += text.len();
                let is_block = matches!(style, ScalarStyle::Literal | ScalarStyle::Folded);
                let is_cut = is_block && bare_end.is_some_and(|end| span.end.index() >= end);
                let text = text.strip_suffix('\n').filter(|_| is_cut).unwrap_or(&text);
                let node = scalar(place, text, style);
                (tag.as_deref().map(spell).into_iter().fold(node, compose::tag_scalar), anchor)
            }
            Event::Alias(anchor) => {
                let circular =
                    || fault(place, "yaml", "this alias is inside its anchor", "move it");
                let node = anchors.get(&anchor).ok_or_else(circular)?.clone();
                weight += node.weight;
                check_depth(open.len() + node.depth, place, limits)?;
                (node, 0)
            }
            _ => continue,
        };
        if weight > limits.bytes.saturating_mul(2) {
            let message = format!("with its aliases, the file is over {} bytes", limits.bytes);
            return Err(fault(place, "too-large", &message, "split it, or use fewer aliases"));
        }
        if anchor != 0 {
            anchors.insert(anchor, node.clone());
        }
        match open.last_mut() {
            Some(parent) => parent.items.push(node),
            None if matches!(node.bare(), Some("" | "~" | "null")) => {}
            None if root.is_none() => root = Some(node),
            None => {
                return Err(fault(node.place, "yaml", "a second document begins", "remove `---`"));
            }
        }
    }
    Ok(root)
}

fn scalar(mut place: Place, text: &str, style: ScalarStyle) -> Node {
    // A block's text begins on the line after its `|`.
    place.line += usize::from(style == ScalarStyle::Literal);
    let style = match style {
        ScalarStyle::Plain => Style::Bare,
        ScalarStyle::SingleQuoted => Style::SingleQuoted,
        ScalarStyle::DoubleQuoted => Style::DoubleQuoted,
        ScalarStyle::Literal | ScalarStyle::Folded => Style::Other,
    };
    let text = text.replace('$', &format!("${SEAM}"));
    Node::of_text(place, &text.replace(DOLLAR, "$").replace(OPEN, "${").replace(CLOSE, "}"), style)
}

/// As it is usually written: `!!str` or `!join`.
fn spell(tag: &Tag) -> String {
    let handle = if tag.is_yaml_core_schema() { "!!" } else { &tag.handle };
    format!("{handle}{}", tag.suffix)
}

fn check_depth(depth: usize, place: Place, limits: &FileLimits) -> Result<(), Fault> {
    if depth <= limits.depth {
        return Ok(());
    }
    let message = format!("the file nests deeper than the limit of {}", limits.depth);
    Err(fault(place, "too-deep", &message, "flatten it"))
}

fn syntax_error(error: &ScanError, text: &str, file: usize) -> Fault {
    let place = Place { file, line: error.marker().line() };
    let line = text.lines().nth(place.line.saturating_sub(1)).unwrap_or_default();
    let remedy = match line.split_once(": ").map(|(_, value)| value.trim()) {
        _ if text.contains('\u{a0}') => "replace the file's non-breaking spaces with plain ones",
        _ if line.starts_with("```") => "remove the Markdown fence",
        _ if line.starts_with('\t') => "indent with spaces, not tabs",
        Some(value) if value.starts_with(['*', '@', '{', '%', '`']) || value.contains(": ") => {
            "put the value in quotes"
        }
        _ => "check the indentation, quotes and brackets up to here",
    };
    fault(place, "yaml", &format!("the file is not valid YAML: {}", error.info()), remedy)
}
