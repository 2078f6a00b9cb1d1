//! A parsed script, and the questions that the checks ask of it.

use tree_sitter::{Node, Parser, Tree};

use super::{Refusal, STAND_IN};

pub(super) struct Syntax<'a> {
    pub(super) text: &'a str,
    tree: Tree,
}

/// The quotes that a place is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Quoting {
    None,
    Single,
    /// Also a here-document, and a comment.
    Double,
    /// A here-document in which nothing is expanded.
    Verbatim,
}

/// One simple command.
pub(super) struct Command<'t> {
    /// Its name, and then its arguments.
    pub(super) nodes: Vec<Node<'t>>,
    /// The same, without their quotes.
    pub(super) words: Vec<String>,
}

impl<'a> Syntax<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Self, Refusal> {
        let mut parser = Parser::new();
        let is_ready = parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_ok();
        let tree = parser.parse(text, None).filter(|_| is_ready);
        Ok(Self { text, tree: tree.ok_or_else(|| super::may_be_run(UNREADABLE))? })
    }

    pub(super) fn has_error(&self) -> bool {
        self.tree.root_node().has_error()
    }

    /// The innermost node at an offset.
    pub(super) fn node_at(&self, at: usize) -> Node<'_> {
        let root = self.tree.root_node();
        root.named_descendant_for_byte_range(at, at + 1).unwrap_or(root)
    }

    pub(super) fn text_of(&self, node: Node<'_>) -> &'a str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    /// The text of one of a node's fields.
    pub(super) fn field(&self, node: Node<'_>, name: &str) -> &'a str {
        node.child_by_field_name(name).map_or("", |child| self.text_of(child))
    }

    pub(super) fn all(&self, kind: &'static str) -> impl Iterator<Item = Node<'_>> {
        descendants(self.tree.root_node()).filter(move |node| node.kind() == kind)
    }

    pub(super) fn command_count(&self) -> usize {
        self.all("command").count()
    }

    pub(super) fn quoting(&self, at: usize) -> Quoting {
        for node in ancestors(self.node_at(at)) {
            match node.kind() {
                "raw_string" | "ansi_c_string" => return Quoting::Single,
                "string" | "comment" => return Quoting::Double,
                "heredoc_body" => {
                    let start = node.parent().into_iter().flat_map(children);
                    let mut start = start.filter(|it| it.kind() == "heredoc_start");
                    let is_quoted = start.any(|it| self.text_of(it).contains(['\'', '"', '\\']));
                    return if is_quoted { Quoting::Verbatim } else { Quoting::Double };
                }
                "command_substitution" => break,
                _ => {}
            }
        }
        Quoting::None
    }

    pub(super) fn command<'t>(&self, command: Node<'t>) -> Command<'t> {
        let cursor = &mut command.walk();
        let arguments = command.children_by_field_name("argument", cursor);
        let nodes: Vec<_> =
            command.child_by_field_name("name").into_iter().chain(arguments).collect();
        Command { words: nodes.iter().map(|it| unquoted(self.text_of(*it))).collect(), nodes }
    }

    /// A node's text, with a stand-in for `part` and for nothing else.
    pub(super) fn text_around(&self, node: Node<'_>, part: &std::ops::Range<usize>) -> String {
        let other = |range| {
            self.text.get(range).map_or(String::new(), |it: &str| it.replace(STAND_IN, "x"))
        };
        if !node.byte_range().contains(&part.start) {
            return other(node.byte_range());
        }
        other(node.start_byte()..part.start) + STAND_IN + &other(part.end..node.end_byte())
    }
}

pub(super) const UNREADABLE: &str = "a script whose syntax Musher cannot follow";

impl Command<'_> {
    /// Which of its words a node is.
    pub(super) fn position(&self, node: Node<'_>) -> Option<usize> {
        self.nodes.iter().position(|it| *it == node)
    }
}

pub(super) fn unquoted(word: &str) -> String {
    shlex::split(word).map_or_else(|| word.into(), |parts| parts.join(" "))
}

/// Beginning with itself.
pub(super) fn ancestors(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    std::iter::successors(Some(node), Node::parent)
}

pub(super) fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).collect()
}

/// Beginning with itself.
pub(super) fn descendants(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let mut unseen = vec![node];
    std::iter::from_fn(move || {
        let next = unseen.pop()?;
        unseen.extend(children(next).into_iter().rev());
        Some(next)
    })
}

/// The command that a redirection belongs to.
pub(super) fn redirected(redirect: Node<'_>) -> Option<Node<'_>> {
    let mut owner = redirect.parent()?;
    loop {
        owner = match owner.kind() {
            "command" => return Some(owner),
            "heredoc_redirect" => owner.parent()?,
            "redirected_statement" => owner.child_by_field_name("body")?,
            "list" | "pipeline" => children(owner).pop()?,
            _ => return None,
        };
    }
}

/// The commands that may read what a command prints, through pipes.
pub(super) fn readers(command: Node<'_>) -> Vec<Node<'_>> {
    let mut later = Vec::new();
    for node in ancestors(command).take_while(|it| it.kind() != "command_substitution") {
        let parts = children(node).into_iter().filter(|it| it.start_byte() >= command.end_byte());
        match node.kind() {
            "pipeline" => later.extend(parts),
            // The parser puts the rest of a pipeline inside a here-document's redirection.
            "redirected_statement" => {
                let inner = parts.flat_map(descendants);
                later.extend(
                    inner.filter(|it| ["pipeline", "process_substitution"].contains(&it.kind())),
                );
            }
            _ => {}
        }
    }
    later.into_iter().flat_map(descendants).filter(|it| it.kind() == "command").collect()
}

/// The redirections of a command's output to files.
pub(super) fn outputs<'t>(syntax: &Syntax<'_>, command: Node<'t>) -> Vec<Node<'t>> {
    let around = ancestors(command).take_while(|it| it.kind() != "command_substitution");
    let redirects = around.flat_map(children).filter(|it| it.kind().ends_with("_redirect"));
    let is_to_file = |redirect: &Node<'_>| {
        let (text, file) = (syntax.text_of(*redirect), syntax.field(*redirect, "destination"));
        let is_stream =
            text.contains(">&") || file.starts_with('>') || unquoted(file).starts_with("/dev/");
        redirect.kind() == "file_redirect" && !text.starts_with('<') && !is_stream
    };
    redirects.flat_map(descendants).filter(is_to_file).collect()
}
