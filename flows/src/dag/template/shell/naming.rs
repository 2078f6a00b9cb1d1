//! Whether a word would become the name of a command: where it stands, through a variable, or in a
//! script that is handed to another shell.

use std::collections::BTreeSet;
use std::ops::Range;

use tree_sitter::Node;

use super::STAND_IN;
use super::programs::{Kind, Usage, base_name, is_loader};
use super::syntax::{Command, Syntax, ancestors, outputs, readers, redirected, unquoted};

/// How many shells within shells are followed.
const DEPTH_MAX: u32 = 8;

pub(super) struct Check<'a> {
    syntax: &'a Syntax<'a>,
    /// The variables that have been followed.
    seen: BTreeSet<String>,
    /// The places that hold the word, and have yet to be looked at.
    places: Vec<Range<usize>>,
    is_path: bool,
    depth: u32,
}

impl<'a> Check<'a> {
    pub(super) fn new(syntax: &'a Syntax<'a>) -> Self {
        Self { syntax, seen: BTreeSet::new(), places: Vec::new(), is_path: false, depth: 0 }
    }

    pub(super) fn finds_command(&mut self, at: usize, value: &str) -> bool {
        self.is_path = value.contains('/');
        self.places.push(at..at + STAND_IN.len());
        while let Some(place) = self.places.pop() {
            if self.is_command(&place) {
                return true;
            }
        }
        false
    }

    fn is_command(&mut self, place: &Range<usize>) -> bool {
        let syntax = self.syntax;
        let mut child = syntax.node_at(place.start);
        for node in ancestors(child) {
            match node.kind() {
                "command_name" => return true,
                "variable_assignment" => {
                    let (name, value) =
                        (syntax.field(node, "name"), syntax.text_around(child, place));
                    // In `CMD="load WORD"`, the word is an argument wherever `$CMD` is run.
                    if !unquoted(&value).contains(' ') || self.is_in_script(&unquoted(&value)) {
                        self.follow_variable(name);
                    }
                    return is_loader(name);
                }
                "for_statement" => {
                    self.follow_variable(syntax.field(node, "variable"));
                    return false;
                }
                // `export NAME=value` could set any variable.
                "declaration_command" => return true,
                "heredoc_body" | "herestring_redirect" => return self.is_input_run(node, place),
                "command" => {
                    let command = syntax.command(node);
                    let Some(position) = command.position(child) else { return false };
                    if self.is_argument_run(&command, position, place) {
                        return true;
                    }
                    let prints = ["echo", "printf"].contains(&command.words[0].as_str());
                    if prints && self.is_output_run(node) {
                        return self.is_in_script(&self.script(
                            &command,
                            1..command.words.len(),
                            place,
                        ));
                    }
                    // What it prints goes on only from a substitution.
                    if !ancestors(node).take(4).any(|it| it.kind().ends_with("_substitution")) {
                        return false;
                    }
                }
                "file_redirect" | "test_command" | "case_statement" | "comment" => return false,
                _ => {}
            }
            child = node;
        }
        false
    }

    fn is_argument_run(
        &mut self,
        command: &Command<'_>,
        position: usize,
        place: &Range<usize>,
    ) -> bool {
        let name = &command.words[0];
        let is_function =
            self.syntax.all("function_definition").any(|it| self.syntax.field(it, "name") == name);
        if is_function || name == "set" {
            let number =
                position - command.words[1..position].iter().filter(|it| *it == "--").count();
            let may_move = self.syntax.text.contains("shift");
            let numbers = if may_move { 1..=number } else { number..=number };
            let lists = ["@", "*"].into_iter().filter(|_| numbers.contains(&1)).map(String::from);
            lists
                .chain(numbers.clone().map(|it| it.to_string()))
                .for_each(|it| self.follow_variable(&it));
            return false;
        }
        let mut first = 0;
        loop {
            let Usage { program, kind } = Usage::of(&command.words[first..]);
            let word = unquoted(&self.syntax.text_around(command.nodes[position], place));
            let own = position - first;
            return match kind {
                _ if own == program => true,
                _ if own < program => word.split_once('=').is_some_and(|(name, _)| is_loader(name)),
                Kind::Script(file) => {
                    own == file
                        && (self.is_path || word.starts_with(['<']) || word.starts_with(STAND_IN))
                }
                Kind::Shell(words) if words.contains(&own) => self.is_in_script(&self.script(
                    command,
                    first + words.start..first + words.end,
                    place,
                )),
                Kind::Launcher(next) if own >= next => {
                    first += next;
                    continue;
                }
                _ => false,
            };
        }
    }

    fn is_input_run(&mut self, input: Node<'_>, place: &Range<usize>) -> bool {
        let is_document = input.kind() == "heredoc_body";
        let redirect = if is_document { input.parent() } else { Some(input) };
        let Some(owner) = redirect.and_then(redirected) else { return false };
        let text = self.syntax.text_around(input, place);
        let script = if is_document { text } else { unquoted(text.trim_start_matches('<')) };
        (self.runs_input(owner) || self.is_output_run(owner)) && self.is_in_script(&script)
    }

    /// Whether a shell runs what a command prints, from a pipe or from a file.
    fn is_output_run(&mut self, command: Node<'_>) -> bool {
        let syntax = self.syntax;
        let is_run = |redirect: Node<'_>| {
            let file = unquoted(syntax.field(redirect, "destination"));
            syntax.all("command").map(|it| syntax.command(it).words).any(|words| {
                let Kind::Script(script) = Usage::of(&words).kind else { return false };
                words.get(script).is_some_and(|it| base_name(it) == base_name(&file))
            })
        };
        readers(command).into_iter().any(|it| self.runs_input(it))
            || outputs(syntax, command).into_iter().any(is_run)
    }

    fn runs_input(&mut self, command: Node<'_>) -> bool {
        let words = self.syntax.command(command).words;
        if let Some(("read", names)) = words.split_first().map(|(it, rest)| (it.as_str(), rest)) {
            names.iter().for_each(|name| self.follow_variable(name));
        }
        match Usage::of(&words).kind {
            Kind::Shell(script) => {
                script.is_empty() || words.last().is_some_and(|it| base_name(it).ends_with("sh"))
            }
            Kind::Launcher(next) => {
                Usage::of(&words[next..]).program + next >= words.len() && next < words.len()
            }
            _ => false,
        }
    }

    /// The script that some of a command's words make.
    fn script(&self, command: &Command<'_>, words: Range<usize>, place: &Range<usize>) -> String {
        let nodes = command.nodes.iter().take(words.end).skip(words.start);
        nodes.map(|it| unquoted(&self.syntax.text_around(*it, place))).collect::<Vec<_>>().join(" ")
    }

    fn is_in_script(&self, script: &str) -> bool {
        let Some(at) = script.find(STAND_IN) else { return false };
        let Ok(syntax) = Syntax::parse(script) else { return true };
        let mut inner = Check { depth: self.depth + 1, ..Check::new(&syntax) };
        inner.depth > DEPTH_MAX || inner.finds_command(at, if self.is_path { "/" } else { "" })
    }

    /// Adds every expansion of a variable, once.
    fn follow_variable(&mut self, variable: &str) {
        if !self.seen.insert(variable.into()) {
            return;
        }
        let syntax = self.syntax;
        let names = syntax.all("variable_name").chain(syntax.all("special_variable_name"));
        let expansions = names.filter(|it| syntax.text_of(*it) == variable).filter_map(|name| {
            ancestors(name)
                .take(3)
                .find(|it| ["simple_expansion", "expansion"].contains(&it.kind()))
        });
        self.places.extend(expansions.map(|it| it.byte_range()));
    }
}
