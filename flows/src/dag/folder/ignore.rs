//! `.airflowignore`, whose lines are regular expressions in Airflow 2 and globs in Airflow 3.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use regex::Regex;

use crate::{FileLimits, Problem, Report, Source};

pub(super) const IGNORE_FILE: &str = ".airflowignore";

/// How Airflow is told which syntax to use.
const SYNTAX_VARIABLE: &str = "AIRFLOW__CORE__DAG_IGNORE_FILE_SYNTAX";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Syntax {
    Regexp,
    Glob,
    /// Whatever either would ignore is ignored, since running an unwanted DAG does more harm.
    Either,
}

impl Syntax {
    pub(super) fn from_environment() -> Self {
        match std::env::var(SYNTAX_VARIABLE).unwrap_or_default().to_lowercase().as_str() {
            "regexp" => Self::Regexp,
            "glob" => Self::Glob,
            _ => Self::Either,
        }
    }
}

/// One `.airflowignore`.
pub(super) struct Rules {
    /// Its folder, from the root.
    folder: PathBuf,
    source: Source,
    lines: Vec<Line>,
}

struct Line {
    number: usize,
    regex: Option<Regex>,
    glob: Option<Glob>,
}

/// A line in the syntax of `.gitignore`.
struct Glob {
    pattern: Pattern,
    is_negated: bool,
    is_for_folders: bool,
}

/// What the rules above a file or a folder say of it.
pub(super) enum Verdict {
    Kept,
    Ignored,
    /// It is ignored, but one version of Airflow would read it.
    Disputed(Report),
}

impl Rules {
    pub(super) fn read(
        file: &Path,
        folder: &Path,
        syntax: Syntax,
        limits: &FileLimits,
    ) -> Result<Self, Report> {
        let (source, mut lines) = (Source::read(file, limits)?, Vec::new());
        for (number, line) in (1..).zip(source.text().lines()) {
            let text = line.split('#').next().unwrap_or_default().trim();
            if text.is_empty() {
                continue;
            }
            // Python refuses `**`. Airflow passes over what Python refuses.
            let regex = Regex::new(text).ok().filter(|_| !text.contains("**"));
            if regex.is_none() && syntax != Syntax::Glob && text.contains("(?") {
                let problem = Problem::error("bad-pattern", "Musher cannot read this expression")
                    .suggest("write it without looking ahead or behind");
                return Err(
                    source.report(vec![source.place(source.offset_of_line(number), problem)])
                );
            }
            lines.push(Line { number, regex, glob: Glob::new(text) });
        }
        Ok(Self { folder: folder.into(), source, lines })
    }

    fn dispute(&self, line: &Line, path: &str, [by, not_by]: [&str; 2]) -> Verdict {
        let message = format!("`{path}` is ignored, as it is if this is {by}, but not if {not_by}");
        let remedy = format!("set {SYNTAX_VARIABLE} to `regexp` (Airflow 2) or `glob` (Airflow 3)");
        let problem = Problem::warning("differs", message).suggest(remedy);
        let placed = self.source.place(self.source.offset_of_line(line.number), problem);
        Verdict::Disputed(self.source.report(vec![placed]))
    }
}

/// `above` has the outermost first, and `path` is from the root.
pub(super) fn judge(above: &[&Rules], path: &Path, is_folder: bool, syntax: Syntax) -> Verdict {
    let text = format!("{}{}", path.display(), if is_folder { "/" } else { "" });
    let lines = || above.iter().flat_map(|rules| rules.lines.iter().map(move |line| (rules, line)));
    let by_regex =
        lines().find(|(_, line)| line.regex.as_ref().is_some_and(|it| it.is_match(&text)));
    let last_glob = lines().rfind(|(rules, line)| {
        let inner = path.strip_prefix(&rules.folder).unwrap_or(path);
        line.glob.as_ref().is_some_and(|glob| glob.matches(inner, is_folder))
    });
    let by_glob = last_glob.filter(|(_, line)| line.glob.as_ref().is_some_and(|it| !it.is_negated));
    match (syntax, by_regex, by_glob) {
        (Syntax::Regexp, None, _) | (Syntax::Glob, _, None) | (_, None, None) => Verdict::Kept,
        (Syntax::Either, Some((rules, line)), None) => {
            rules.dispute(line, &text, ["a regular expression", "it is a glob"])
        }
        (Syntax::Either, None, Some((rules, line))) => {
            rules.dispute(line, &text, ["a glob", "it is a regular expression"])
        }
        _ => Verdict::Ignored,
    }
}

impl Glob {
    fn new(line: &str) -> Option<Self> {
        let (is_negated, line) = line.strip_prefix('!').map_or((false, line), |rest| (true, rest));
        let (is_for_folders, line) = line.strip_suffix('/').map_or((false, line), |it| (true, it));
        // Only a `/` at its start or in its middle ties it to its own folder.
        let anywhere = if line.contains('/') { "" } else { "**/" };
        let parts: Vec<_> = line.trim_start_matches('/').split('/').map(translate).collect();
        let pattern = Pattern::new(&format!("{anywhere}{}", parts.join("/"))).ok()?;
        Some(Self { pattern, is_negated, is_for_folders })
    }

    /// What matches a folder matches all that is in it.
    fn matches(&self, path: &Path, is_folder: bool) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let fits = |path: &Path| self.pattern.matches_path_with(path, options);
        let mut folders = path.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty());
        (is_folder || !self.is_for_folders) && fits(path) || folders.any(fits)
    }
}

/// From Git's spelling of one part of a path to that of the `glob` crate.
fn translate(part: &str) -> String {
    if part == "**" {
        return part.into();
    }
    let (mut translated, mut characters) = (String::new(), part.chars());
    while let Some(character) = characters.next() {
        match character {
            '\\' => translated.extend(characters.next().map(|it| Pattern::escape(&it.to_string()))),
            '*' if translated.ends_with('*') => {}
            '^' if translated.ends_with('[') => translated.push('!'),
            other => translated.push(other),
        }
    }
    translated
}
