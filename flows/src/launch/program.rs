//! A command line, before it runs.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use musher::Failure;
use rustix::fs::Access;

use crate::Secrets;
use crate::secrets::ENGINE_SECRETS;

/// A program and its arguments. No shell interprets them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Program {
    /// A path, or a name to look for on `PATH`.
    pub(crate) path: PathBuf,
    /// Each is passed as it is.
    pub(crate) args: Vec<String>,
    /// Added to the service's own environment.
    pub(crate) env: BTreeMap<String, String>,
    /// Whether it gets `env` alone.
    pub(crate) clears_env: bool,
    /// Where it runs, if not in the launch's [own folder](super::Scratch::folder).
    pub(crate) folder: Option<PathBuf>,
    /// What it can read from descriptor 3. Unlike a file or an argument, this is never on the disk
    /// and may be of any size.
    pub(crate) input: Option<String>,
    /// What is [kept](super::Ended::stdout) of its output, besides the log.
    pub(crate) kept: Kept,
    /// Files that are deleted when it ends, besides those of its own folder that hold secrets.
    pub(crate) erased: Vec<PathBuf>,
    /// What its log says was run, in place of its command line.
    pub(crate) title: Option<String>,
    /// What it was made from, before any variable was put in. A secret that is an ordinary word is
    /// concealed in what is kept only if this names its variable.
    pub(crate) source: String,
    /// Masked in its log, with those that it gives away and those of the service's environment.
    pub(crate) secrets: Secrets,
}

/// The part of a program's output that is its result. If any is kept, the program has ended only
/// once all that it started have closed that output.
///
/// What passes `bytes_max` is kept as that many stars and one more.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Kept {
    #[default]
    Nothing,
    Stdout {
        bytes_max: usize,
    },
    /// The last line on standard output or standard error, with its line feed.
    LastLine {
        bytes_max: usize,
    },
}

impl Program {
    /// A program with no arguments yet.
    pub(crate) fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    /// Adds arguments.
    #[must_use]
    pub(crate) fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// The absolute path of the executable file that would run, if there is one.
    pub(crate) fn locate(&self) -> Option<PathBuf> {
        if self.path.components().count() > 1 {
            return executable(&self.path);
        }
        let search =
            self.env.get("PATH").map(OsString::from).or_else(|| std::env::var_os("PATH"))?;
        std::env::split_paths(&search).find_map(|folder| executable(&folder.join(&self.path)))
    }

    /// All of its variables, when it runs in `folder`.
    pub(super) fn environment(&self, folder: &Path) -> BTreeMap<OsString, OsString> {
        let mut all = BTreeMap::new();
        if !self.clears_env {
            all.extend(std::env::vars_os());
            all.retain(|name, _| !ENGINE_SECRETS.iter().any(|it| name == it));
            all.insert("PWD".into(), folder.into());
        }
        all.extend(self.env.iter().map(|(name, value)| (name.into(), value.into())));
        all
    }

    /// The system would cut such a text short, and the program would do something else.
    pub(super) fn check(&self) -> Result<(), Failure> {
        let is_bad = |(name, value): &(&String, &String)| {
            name.is_empty() || name.contains(['=', '\0']) || value.contains('\0')
        };
        let problem = match self.env.iter().find(is_bad) {
            Some((name, _)) => format!("the variable {name:?} has a NUL, or `=` in its name"),
            None if self.args.iter().chain(&self.input).any(|it| it.contains('\0')) => {
                "the command has a NUL".into()
            }
            None => return Ok(()),
        };
        Err(Failure::permanent(format!("{problem}, which no program can be given; remove it")))
    }

    /// Its own secrets, and those that its arguments and variables give away.
    pub(crate) fn all_secrets(&self) -> Secrets {
        let mut secrets = self.secrets.clone();
        secrets.search_arguments(self.args.iter().map(String::as_str));
        secrets.search_commands(&format!("{} {}", self.path.display(), self.args.join(" ")));
        self.env.iter().for_each(|(name, value)| secrets.search_property(name, value));
        secrets
    }

    /// The command line as one would type it, with passwords masked.
    pub(super) fn describe(&self, secrets: &Secrets) -> String {
        if let Some(title) = &self.title {
            return secrets.mask(title);
        }
        let words = self.args.iter().map(|word| format!(" {}", quote(&secrets.mask(word))));
        words.fold(self.path.display().to_string(), |line, word| line + &word)
    }
}

fn executable(path: &Path) -> Option<PathBuf> {
    let is_executable = path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok();
    std::path::absolute(path).ok().filter(|_| is_executable)
}

/// Quotes a word so that a POSIX shell would read it as it is.
pub(crate) fn quote(word: &str) -> String {
    let is_inert = |it: char| it.is_ascii_alphanumeric() || "-_./:=,@%+".contains(it);
    if !word.is_empty() && word.chars().all(is_inert) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}
