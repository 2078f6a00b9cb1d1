//! Putting values from outside into a shell command as text, and never as code.
//!
//! A *plain word* means nothing to a shell, so it is pasted in as Airflow would paste it, unless it
//! would [name a command](naming). Any other value goes into a variable, so that the shell cannot
//! run it however it reads the script. It must also go only where it is [known to stay
//! text](places), since a program may run what the shell would not.

mod naming;
mod places;
mod programs;
mod syntax;

use std::fmt;

use self::syntax::{Quoting, Syntax, ancestors};

/// These bracket a value from outside. Unicode sets them aside for a program's own use.
const OPEN: char = '\u{fdd3}';
const CLOSE: char = '\u{fdd4}';
/// Stands for each value while the script is parsed.
const STAND_IN: &str = "MUSHERVALUE";

/// With one of these a value is no harmless list of words, and Airflow would run part of it.
const OPERATORS: [char; 10] = [';', '&', '|', '<', '>', '$', '`', '(', ')', '\n'];
/// Outside quotes, a shell would take these away or expand them.
const PATTERNS: [char; 9] = ['\'', '"', '\\', '*', '?', '[', '{', '~', '#'];

/// A part of a rendered command.
#[derive(Clone, Copy)]
pub(super) enum Piece<'a> {
    /// What the DAG's author wrote.
    Code(&'a str),
    Value(&'a str),
}

impl<'a> Piece<'a> {
    /// What a template prints for a text, for [`split`](Self::split) to read.
    pub(super) fn mark(text: &str, is_from_outside: bool) -> String {
        let text = text.replace([OPEN, CLOSE], "");
        if is_from_outside { format!("{OPEN}{text}{CLOSE}") } else { text }
    }

    pub(super) fn split(marked: &'a str) -> Vec<Self> {
        let mut runs = marked.split(OPEN);
        let first = runs.next().map(Self::Code);
        let others = runs.map(|run| run.split_once(CLOSE).unwrap_or((run, "")));
        first
            .into_iter()
            .chain(others.flat_map(|(it, code)| [Self::Value(it), Self::Code(code)]))
            .collect()
    }
}

/// Why a command is not run.
pub(super) enum Refusal {
    NamesCommand,
    /// Names the construct that could run the value.
    MayBeRun(String),
    NeedsQuotes,
}

impl Refusal {
    pub(super) fn remedy(&self) -> &'static str {
        match self {
            Self::NamesCommand => "choose among commands with `case`, or pass it in `env`",
            Self::MayBeRun(_) => "pass it in `env`, and have the program read it there",
            Self::NeedsQuotes => "put quotes round it to keep it as text, or pass it in `env`",
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value from the trigger or from another task ")?;
        match self {
            Self::NamesCommand => f.write_str("would choose the command that runs"),
            Self::MayBeRun(construct) => write!(f, "is not a plain word, and goes to {construct}"),
            Self::NeedsQuotes => {
                f.write_str("has symbols that the shell acts on, and is not in quotes")
            }
        }
    }
}

pub(super) fn assemble(pieces: &[Piece<'_>]) -> Result<String, Refusal> {
    if let [Piece::Code(code)] = pieces {
        return Ok((*code).into());
    }
    let pieces = split_words(pieces)?;
    let (outline, values) = outline(&pieces);
    let syntax = Syntax::parse(&outline)?;
    let (mut naming, mut places) = (naming::Check::new(&syntax), places::Check::new(&syntax));
    let (mut variables, mut script, mut copied) = (String::new(), String::new(), 0);
    for (number, &(at, value)) in (1..).zip(&values) {
        script += &outline[copied..at];
        copied = at + STAND_IN.len();
        if !value.is_empty() && naming.finds_command(at, value) {
            return Err(Refusal::NamesCommand);
        }
        if is_plain(value) {
            script += value;
            continue;
        }
        places.check(at, value).map_err(Refusal::MayBeRun)?;
        let name = format!("MUSHER_VALUE_{number}");
        script += &match syntax.quoting(at) {
            Quoting::Verbatim if !value.contains('\n') => value.into(),
            Quoting::Verbatim => return Err(may_be_run("a here-document with a quoted delimiter")),
            _ if script.ends_with(['\\', '$']) => {
                return Err(may_be_run("a place after `\\` or `$`"));
            }
            Quoting::None => format!("\"${{{name}}}\""),
            Quoting::Double => format!("${{{name}}}"),
            Quoting::Single => format!("'\"${{{name}}}\"'"),
        };
        // On one line, so that the shell's messages have the script's own line numbers. Secrets
        // are still known in this spelling, and so are masked in the log.
        let escaped = value.replace('\'', r"'\''").replace('\n', r"'$'\n''");
        variables += &format!("{name}='{escaped}'; ");
    }
    script += &outline[copied..];
    // A pasted word may end a here-document, or be `do`.
    if Syntax::parse(&script)?.command_count() > syntax.command_count() {
        return Err(Refusal::NamesCommand);
    }
    Ok(variables + &script)
}

fn may_be_run(construct: &str) -> Refusal {
    Refusal::MayBeRun(construct.into())
}

/// A leading `-` would make it an option, which can be as good as code.
fn is_plain(value: &str) -> bool {
    let is_option = value.starts_with('-') && value.parse::<f64>().is_err() || value.contains("--");
    !is_option && value.chars().all(|it| it.is_alphanumeric() || "_-.,:/@%+=".contains(it))
}

/// The script with a stand-in for each value, and each value with its offset there.
fn outline<'a>(pieces: &[Piece<'a>]) -> (String, Vec<(usize, &'a str)>) {
    let (mut outline, mut values) = (String::new(), Vec::new());
    for piece in pieces {
        match piece {
            Piece::Code(code) => outline += code,
            Piece::Value(value) => {
                values.push((outline.len(), *value));
                outline += STAND_IN;
            }
        }
    }
    (outline, values)
}

/// Outside quotes a shell splits at spaces, and drops what is empty.
fn split_words<'a>(pieces: &[Piece<'a>]) -> Result<Vec<Piece<'a>>, Refusal> {
    let (outline, values) = outline(pieces);
    let (syntax, mut offsets) = (Syntax::parse(&outline)?, values.iter().map(|(at, _)| *at));
    let mut split = Vec::new();
    for &piece in pieces {
        let Piece::Value(value) = piece else {
            split.push(piece);
            continue;
        };
        let bare = offsets.next().filter(|at| syntax.quoting(*at) == Quoting::None);
        // As one word of text, it would be no list to loop over, and no pattern to match.
        let kinds =
            ["command", "for_statement", "test_command", "case_item", "variable_assignment"];
        let owner =
            bare.and_then(|at| ancestors(syntax.node_at(at)).find(|it| kinds.contains(&it.kind())));
        let would_change = match owner.map(|it| it.kind()) {
            Some("for_statement") => value.contains(OPERATORS),
            Some("test_command" | "case_item") => !is_plain(value),
            _ => false,
        };
        if !value.is_empty() && !would_change && (bare.is_none() || value.contains(OPERATORS)) {
            split.push(piece);
        } else if would_change || value.contains(PATTERNS) {
            return Err(Refusal::NeedsQuotes);
        } else {
            for run in value.split_inclusive([' ', '\t']) {
                let (word, space) = run.split_at(run.trim_end_matches([' ', '\t']).len());
                split.extend((!word.is_empty()).then_some(Piece::Value(word)));
                split.push(Piece::Code(space));
            }
        }
    }
    Ok(split)
}
