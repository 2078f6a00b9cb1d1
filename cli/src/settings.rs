//! The TOML file of `serve`. Its keys are the long options, so the two cannot drift apart.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, bail};
use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory};
use toml::{Table, Value};

use crate::Cli;

/// The option that names the file.
const OPTION: &str = "settings";
const FOLDER_KEY: &str = "dir";

/// The options that the command's file adds. What was typed wins over it.
pub(crate) fn arguments(typed: &ArgMatches) -> Result<Vec<OsString>> {
    let Some((command, typed)) = typed.subcommand() else { return Ok(Vec::new()) };
    let Ok(Some(path)) = typed.try_get_one::<PathBuf>(OPTION) else { return Ok(Vec::new()) };
    let read = || -> Result<Vec<OsString>> {
        let text = std::fs::read_to_string(path)?;
        let text = text.trim_start_matches('\u{feff}');
        // Its own message would quote the line, which may hold a password.
        let table: Table = text.parse().map_err(|error: toml::de::Error| {
            let line = error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
            anyhow!("line {line} is not TOML: {}", error.message())
        })?;
        let folder = path.parent().unwrap_or(path);
        let options = table.iter().map(|(key, value)| option(command, typed, folder, key, value));
        Ok(options.collect::<Result<Vec<_>>>()?.concat())
    };
    read().with_context(|| path.display().to_string())
}

fn option(
    command: &str,
    typed: &ArgMatches,
    folder: &Path,
    key: &str,
    value: &Value,
) -> Result<Vec<OsString>> {
    let (mut cli, name) = (Cli::command(), key.to_lowercase().replace('_', "-"));
    cli.build();
    let find = |command| {
        let mut all = cli.find_subcommand(command)?.get_arguments();
        all.find(|it| it.get_long().unwrap_or(FOLDER_KEY) == name && it.get_id() != OPTION)
    };
    let Some(argument) = find("serve").filter(|it| it.get_action().takes_values()) else {
        bail!(
            "`{key}` is no setting; use the options of `musher serve --help`, and `{FOLDER_KEY}` for the folder"
        );
    };
    let is_typed =
        |it: &clap::Arg| typed.value_source(it.get_id().as_str()) == Some(ValueSource::CommandLine);
    if find(command).is_some_and(is_typed) {
        return Ok(Vec::new());
    }
    let spell = |text: String| {
        let text = anchored(&name, text, folder);
        OsString::from(if argument.is_positional() { text } else { format!("--{name}={text}") })
    };
    let words: Vec<_> = texts(value)
        .with_context(|| format!("`{key}` must be text, a number, or a list or table of those"))?
        .into_iter()
        .map(spell)
        .collect();
    if let Some(missing) = words.iter().find(|it| name == FOLDER_KEY && !Path::new(it).is_dir()) {
        bail!("`{key}` is {}, which is no folder", missing.display());
    }
    let line = ["musher", "serve"].map(OsString::from).into_iter().chain(words.clone());
    match Cli::command().try_get_matches_from(line) {
        // Another command takes the settings that it has options for.
        Ok(_) => Ok(find(command).map(|_| words).unwrap_or_default()),
        Err(error) => match std::error::Error::source(&error) {
            Some(cause) => bail!("`{key}` is invalid: {cause}"),
            None => bail!("`{key}` is invalid; give it one value, as `musher serve --help` shows"),
        },
    }
}

/// A list repeats an option, and a table stands for its `NAME=VALUE`s.
fn texts(value: &Value) -> Option<Vec<String>> {
    let text = |value: &Value| {
        value.as_str().map(String::from).or(value.as_integer().map(|it| it.to_string()))
    };
    match value {
        Value::Array(items) => items.iter().map(text).collect(),
        Value::Table(pairs) => {
            pairs.iter().map(|(name, it)| Some(format!("{name}={}", text(it)?))).collect()
        }
        one => text(one).map(|text| vec![text]),
    }
}

/// A relative path starts from the file's folder, so the file means the same wherever it is used.
fn anchored(name: &str, text: String, folder: &Path) -> String {
    let from_file = |path: &str| folder.join(path).display().to_string();
    match (name, text.split_once('=')) {
        ("store", _) if musher::store::is_url(&text) => text,
        ("store" | FOLDER_KEY, _) => from_file(&text),
        ("python", _) if text.contains('/') => from_file(&text),
        ("mount", Some((uri, path))) => format!("{uri}={}", from_file(path)),
        ("program", Some((client, path))) if path.contains('/') => {
            format!("{client}={}", from_file(path))
        }
        _ => text,
    }
}
