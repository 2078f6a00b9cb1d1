//! The places in which any value is known to stay text. An error names the construct that is not
//! among them.
//!
//! A value is followed through the variables that it is assigned to, and through what is printed
//! of it: into pipes, substitutions and files.

use std::collections::BTreeSet;

use tree_sitter::Node;

use super::programs::{Kind, Usage, base_name, is_loader};
use super::syntax::{
    Syntax, UNREADABLE, ancestors, children, descendants, outputs, readers, redirected, unquoted,
};

/// A test evaluates the operands of these.
const EVALUATING_TESTS: [&str; 8] = ["-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-v", "-R"];
/// These take the names of variables, and evaluate what those hold.
const EVALUATING_BUILTINS: [&str; 2] = ["let", "eval"];

const HARMLESS_BUILTINS: [&str; 5] = ["break", "continue", "exit", "set", "wait"];

type Checked = Result<(), String>;

pub(super) struct Check<'a> {
    syntax: &'a Syntax<'a>,
    /// The variables that have been followed.
    seen: BTreeSet<String>,
    /// The places that hold the value, and have yet to be looked at.
    places: Vec<Node<'a>>,
    may_be_option: bool,
}

impl<'a> Check<'a> {
    pub(super) fn new(syntax: &'a Syntax<'a>) -> Self {
        Self { syntax, seen: BTreeSet::new(), places: Vec::new(), may_be_option: false }
    }

    pub(super) fn check(&mut self, at: usize, value: &str) -> Checked {
        if self.syntax.has_error() {
            return Err(UNREADABLE.into());
        }
        // A variable that is not in quotes is split, so any word of it may be an option.
        let may_be_option =
            value.split_whitespace().any(|word| word.len() > 1 && word.starts_with('-'));
        if may_be_option && !std::mem::replace(&mut self.may_be_option, true) {
            self.seen.clear();
        }
        self.places.push(self.syntax.node_at(at));
        while let Some(place) = self.places.pop() {
            self.check_place(place)?;
        }
        Ok(())
    }

    fn check_place(&mut self, mut child: Node<'a>) -> Checked {
        let syntax = self.syntax;
        for node in ancestors(child) {
            match node.kind() {
                "word"
                | "number"
                | "raw_string"
                | "string_content"
                | "string"
                | "concatenation"
                | "simple_expansion"
                | "command_substitution"
                | "variable_name"
                | "heredoc_content"
                | "unary_expression"
                | "binary_expression" => {}
                "expansion" if node == child => {}
                "comment" => return Ok(()),
                "case_statement" if node.child_by_field_name("value") == Some(child) => {
                    return Ok(());
                }
                "test_command" => return self.check_test(node),
                "variable_assignment" => return self.follow_variable(syntax.field(node, "name")),
                "for_statement" => return self.follow_variable(syntax.field(node, "variable")),
                "command" => return self.check_argument(node, child),
                "heredoc_body" => return self.check_input(node.parent()),
                "herestring_redirect" => return self.check_input(Some(node)),
                "file_redirect" if syntax.text_of(node).starts_with('<') => {
                    return self.check_input(Some(node));
                }
                "file_redirect" if !syntax.text_of(node).contains(">&") => return Ok(()),
                kind => return Err(construct(kind)),
            }
            child = node;
        }
        Err(UNREADABLE.into())
    }

    fn check_test(&self, test: Node<'a>) -> Checked {
        let mut operators = descendants(test).map(|it| self.syntax.text_of(it));
        match operators.find(|it| EVALUATING_TESTS.contains(it)) {
            Some(operator) => Err(format!("the test `{operator}`")),
            None => Ok(()),
        }
    }

    fn check_argument(&mut self, node: Node<'a>, argument: Node<'a>) -> Checked {
        let command = self.syntax.command(node);
        let (usage, words) = (Usage::of(&command.words), &command.words);
        let position = command.position(argument).ok_or(UNREADABLE)?;
        let program = words.get(usage.program).filter(|_| usage.program < position);
        let program = base_name(program.unwrap_or(&words[0]));
        let is_defined = self
            .syntax
            .all("function_definition")
            .any(|it| self.syntax.field(it, "name") == program);
        match usage.kind {
            _ if is_defined || position <= usage.program => Err(format!("`{program}`")),
            Kind::Script(file) if position > file => Ok(()),
            Kind::TextOnly => {
                let options = &words[usage.program + 1..position];
                match program {
                    "echo" => {}
                    "printf" if options.first().is_some_and(|format| !format.starts_with('-')) => {}
                    "printf" => return Err("the format or the variable of `printf`".into()),
                    "test" | "[" => self.check_test(node)?,
                    _ if self.may_be_option && !options.iter().any(|it| it == "--") => {
                        return Err(format!("`{program}`, which may take it for an option"));
                    }
                    _ => {}
                }
                self.follow_output(node)
            }
            _ => Err(format!("`{program}`, which may run it")),
        }
    }

    fn check_input(&mut self, redirect: Option<Node<'a>>) -> Checked {
        let command = redirect.and_then(redirected).ok_or("the input of a loop or a group")?;
        self.check_reader(command)?;
        self.follow_output(command)
    }

    fn check_reader(&mut self, command: Node<'a>) -> Checked {
        let words = self.syntax.command(command).words;
        let usage = Usage::of(&words);
        let program = words.get(usage.program).map_or("", |it| base_name(it));
        if program == "tee" {
            words[usage.program + 1..]
                .iter()
                .try_for_each(|file| self.check_file(command, file))?;
        }
        match usage.kind {
            Kind::TextOnly | Kind::Script(_) => Ok(()),
            _ => Err(format!("the input of `{program}`, which may run it")),
        }
    }

    fn follow_output(&mut self, command: Node<'a>) -> Checked {
        readers(command).into_iter().try_for_each(|reader| self.check_reader(reader))?;
        let syntax = self.syntax;
        let is_bare_exec = |it: &Node<'_>| syntax.command(*it).words == ["exec"];
        let writers = syntax.all("command").filter(is_bare_exec).chain([command]);
        for redirect in writers.flat_map(|writer| outputs(syntax, writer)) {
            self.check_file(command, &unquoted(syntax.field(redirect, "destination")))?;
        }
        for node in ancestors(command) {
            match node.kind() {
                "command_substitution" => {
                    self.places.push(node);
                    break;
                }
                "function_definition" | "process_substitution" => {
                    return Err(construct(node.kind()));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A file has many names, so nothing that could run one may follow the command that writes it.
    fn check_file(&self, writer: Node<'a>, file: &str) -> Checked {
        let syntax = self.syntax;
        let repeats = |it: &Node<'_>| it.kind() == "do_group";
        let from = ancestors(writer).filter(repeats).last().unwrap_or(writer).start_byte();
        let is_in_function =
            |it: Node<'_>| ancestors(it).any(|it| it.kind() == "function_definition");
        for command in
            syntax.all("command").filter(|it| it.start_byte() >= from || is_in_function(*it))
        {
            let words = syntax.command(command).words;
            let usage = Usage::of(&words);
            let is_another = |script: &String| {
                !base_name(file).contains(['$', '`'])
                    && syntax.text.matches(base_name(script)).count() == 1
            };
            match usage.kind {
                Kind::TextOnly => {}
                Kind::Script(script) if words.get(script).is_some_and(is_another) => {}
                _ if words.first().is_some_and(|it| HARMLESS_BUILTINS.contains(&it.as_str())) => {}
                _ => {
                    let program = words.get(usage.program).map_or("", |it| base_name(it));
                    return Err(format!("a file, which `{program}` could then run"));
                }
            }
        }
        Ok(())
    }

    fn follow_variable(&mut self, name: &str) -> Checked {
        let syntax = self.syntax;
        if is_loader(name) || name.contains('[') {
            return Err(format!("the variable `{name}`"));
        }
        if !self.seen.insert(name.into()) {
            return Ok(());
        }
        let is_in_name = |it: char| it.is_ascii_alphanumeric() || it == '_';
        for (at, _) in syntax.text.match_indices(name) {
            let (before, after) = (&syntax.text[..at], &syntax.text[at + name.len()..]);
            if !before.ends_with(is_in_name) && !after.starts_with(is_in_name) {
                self.check_mention(syntax.node_at(at), name, after)?;
            }
        }
        Ok(())
    }

    /// Looks at one place that has a variable's name.
    fn check_mention(&mut self, mention: Node<'a>, name: &str, after: &str) -> Checked {
        let syntax = self.syntax;
        let is_plain_expansion = |it: Node<'_>| {
            let keeps_text = after.trim_start_matches(':').starts_with(['-', '=', '+', '?'])
                || after.starts_with(['}', '#', '%', '/', '^', ',']);
            it.kind() == "simple_expansion"
                || it.kind() == "expansion"
                    && it.start_byte() + 2 == mention.start_byte()
                    && keeps_text
        };
        if let Some(expansion) = mention.parent().filter(|it| is_plain_expansion(*it)) {
            self.places.push(expansion);
            return Ok(());
        }
        for node in ancestors(mention) {
            let text = syntax.text_of(node);
            let evaluates = match node.kind() {
                "arithmetic_expansion" | "c_style_for_statement" | "subscript" | "expansion" => {
                    true
                }
                "compound_statement" => text.starts_with("(("),
                "declaration_command" => {
                    children(node).iter().any(|it| syntax.text_of(*it).starts_with('-'))
                }
                "test_command" => return self.check_test(node),
                "command" if EVALUATING_BUILTINS.contains(&syntax.field(node, "name")) => true,
                "command" | "do_group" => return Ok(()),
                _ => false,
            };
            if evaluates {
                return Err(format!(
                    "the variable `{name}`, and from there to {}",
                    construct(node.kind())
                ));
            }
        }
        Ok(())
    }
}

/// What people call a kind of syntax.
fn construct(kind: &str) -> String {
    match kind {
        "arithmetic_expansion" | "compound_statement" | "c_style_for_statement" => {
            "arithmetic".into()
        }
        "command_name" => "a command's name".into(),
        "command" => "a command that evaluates it".into(),
        "expansion" => "a `${…}` expansion".into(),
        "array" | "subscript" => "an array".into(),
        "ansi_c_string" => "a `$'…'` string".into(),
        other => format!("a {}", other.replace('_', " ")),
    }
}
