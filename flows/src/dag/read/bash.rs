//! The settings of `BashOperator`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::keys::{Keys, Setting};
use super::references::Taken;
use super::task::TaskReader;
use crate::Source;
use crate::dag::model::{Bash, Task};
use crate::dag::variables::{from_environment, names_in};

/// Airflow takes text that ends so for the name of a template.
const SCRIPT_ENDINGS: [&str; 2] = [".sh", ".bash"];

impl TaskReader<'_> {
    pub(super) fn bash(&self, task: &Task, keys: &Keys<'_>, command: Setting<'_>) -> Option<Bash> {
        let script = self.script(&command)?;
        let env = self.texts(task, keys, "env");
        match &script {
            Some(script) => self.check_template(task, &command, script),
            None => {
                self.check_template(task, &command, &command.expanded()?);
                // The shell may know a name that is not set here, so that is not reported.
                command.warn_of_syntax(Taken::AsText);
                env.iter().for_each(|env| warn_of_hidden(&command, env));
            }
        }
        check_encoding(keys);
        if env.is_some() {
            keys.get("env")
                .iter()
                .flat_map(Setting::members)
                .for_each(|it| self.warn_if_script(&it));
        }
        let skip_codes = match keys.get("skip_exit_code").or(keys.stated(&["skip_on_exit_code"])) {
            None => vec![99],
            Some(none) if none.is_null() => Vec::new(),
            Some(codes) => codes.items().iter().filter_map(|it| it.number(1..=255)).collect(),
        };
        Some(Bash {
            is_from_file: script.is_some(),
            command: script.or_else(|| command.verbatim())?,
            env,
            appends_env: keys.flag("append_env").unwrap_or(false),
            folder: keys.get("cwd").and_then(|it| self.templated(task, it)?.by_reference()),
            skip_codes,
        })
    }

    /// The text of the script that the command names, if it names one.
    fn script(&self, command: &Setting<'_>) -> Option<Option<String>> {
        if !is_script_name(&command.expanded()?) {
            return Some(None);
        }
        let Some(file) = self.script_file(command) else {
            let message =
                "this runs as a command, but Airflow would look for a script of that name";
            command.differs(message, "end it with a space, or correct the script's path");
            return Some(None);
        };
        match Source::read(&file, self.limits) {
            Ok(source) => {
                command.reader.spend(command.place, source.text().len())?;
                Some(Some(source.text().into()))
            }
            Err(report) => command.refuse("unreadable", report, "mend the script"),
        }
    }

    fn script_file(&self, setting: &Setting<'_>) -> Option<PathBuf> {
        let name = setting.expanded().filter(|name| is_script_name(name))?;
        let mut files = self.script_folders.iter().map(|folder| folder.join(&name));
        files.find(|file| setting.reader.finds(file))
    }

    fn warn_if_script(&self, variable: &Setting<'_>) {
        if self.script_file(variable).is_some() {
            let message =
                "the variable gets this name, but Airflow would give it the script's text";
            variable.differs(message, "if the text is meant, read the file in the command");
        }
    }
}

fn is_script_name(text: &str) -> bool {
    SCRIPT_ENDINGS.iter().any(|ending| text.ends_with(ending))
}

/// The command's `$NAME` is replaced before the shell starts, so the task's `env` comes too late.
fn warn_of_hidden(command: &Setting<'_>, env: &BTreeMap<String, String>) {
    for name in command.references() {
        let (Some(own), Some(outer)) = (env.get(&name), from_environment(&name)) else { continue };
        let passes_it_on =
            *own == outer || names_in(own) == [name.clone()] && own.len() <= name.len() + 3;
        if !passes_it_on {
            let message = format!(
                "as in dag-factory, `${name}` in the command has its value from where the DAG is \
                 served, and not from `env`"
            );
            command.warn("outranked", message, format!("rename it, or write `${{{name}:-}}`"));
        }
    }
}

fn check_encoding(keys: &Keys<'_>) {
    let Some(encoding) = keys.get("output_encoding") else { return };
    let label = encoding.text().unwrap_or_default();
    if encoding_rs::Encoding::for_label(label.as_bytes()) != Some(encoding_rs::UTF_8) {
        let remedy = "remove it, and pipe the output through `iconv`";
        encoding.refuse::<()>("unsupported", "Musher reads a command's output as UTF-8", remedy);
    }
}
