//! The command line of `spark-submit`.

use std::path::PathBuf;

use musher::Failure;

use super::stage::{Stage, each, settings_of, text};
use crate::launch::Program;

pub(super) fn submit(stage: &Stage) -> Result<Program, Failure> {
    let (body, libraries) = (stage.body, &stage.libraries);
    let (master, mode) = match stage.required("master")? {
        old @ ("yarn-client" | "yarn-cluster") => ("yarn", old.strip_prefix("yarn-")),
        master => (master, body.text_of("mode")),
    };
    let application = application(stage, libraries)?;
    let with = |extensions: &[&str]| {
        let fits = |it: &&PathBuf| extensions.iter().any(|end| text(it).ends_with(end));
        libraries.iter().filter(fits).map(|it| text(it)).filter(|it| *it != application).collect()
    };
    // Spark takes only the last of each of these options, so ours and the action's are merged.
    let mut lists: [(_, Vec<_>); 4] = [
        ("--jars", with(&[".jar"])),
        ("--py-files", with(&[".py", ".zip", ".egg"])),
        ("--files", stage.files_except(&[".jar", ".py", ".zip", ".egg"])),
        ("--archives", stage.archives.clone()),
    ];
    let settings = settings_of(&stage.configuration).map(|it| format!("spark.hadoop.{it}"));
    let mut program = stage
        .client("spark-submit")
        .args(["--master", master])
        .args(each("--deploy-mode", mode))
        .args(each("--name", body.text_of("name")))
        .args(each("--class", body.text_of("class")))
        .args(each("--conf", settings));
    for (option, value) in options(body.text_of("spark-opts").unwrap_or_default()) {
        let value = Some(stage.mounted(&value)?).filter(|value| !value.is_empty());
        match lists.iter_mut().find(|(name, _)| *name == option) {
            Some((_, list)) => list.extend(value),
            None => program = program.args([option]).args(value),
        }
    }
    let lists = lists.into_iter().filter(|(_, list)| !list.is_empty());
    let program = program.args(lists.flat_map(|(option, list)| [option.into(), list.join(",")]));
    Ok(program.args([application]).args(stage.arguments("arg")?))
}

/// A bare name is looked for among the libraries. What is on a cluster, Spark fetches itself.
fn application(stage: &Stage, libraries: &[PathBuf]) -> Result<String, Failure> {
    let written = stage.required("jar")?;
    if let Some(library) = libraries.iter().find(|it| it.file_name() == Some(written.as_ref())) {
        return Ok(text(library));
    }
    let location = stage.action.locate(written);
    match location.local(stage.files.mounts())? {
        Some(_) => stage.resource(written),
        None => Ok(location.to_string()),
    }
}

/// Splits before each `--option` that is outside quotes, and takes the quotes off its value.
fn options(text: &str) -> Vec<(&str, String)> {
    let (mut starts, mut is_quoted, mut previous) = (Vec::new(), false, ' ');
    for (at, character) in text.char_indices() {
        is_quoted ^= character == '"';
        if !is_quoted && previous.is_whitespace() && text[at..].starts_with("--") {
            starts.push(at);
        }
        previous = character;
    }
    let ends = starts.iter().skip(1).copied().chain([text.len()]);
    let pieces = starts.iter().zip(ends).map(|(start, end)| text[*start..end].trim());
    let pairs = pieces.map(|it| it.split_once(['=', ' ', '\t', '\n']).unwrap_or((it, "")));
    pairs.map(|(option, value)| (option, unquote(value.trim()))).collect()
}

fn unquote(value: &str) -> String {
    match value.split('"').collect::<Vec<_>>()[..] {
        [name, inside, ""] if name.is_empty() || name.ends_with('=') => [name, inside].concat(),
        _ => value.into(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn options_are_split_and_unquoted() {
        let text =
            "--verbose\n --queue=a--b --conf k=\"-Da=1 --b\" --conf \"x=y z\" --conf l=-Da -Db";
        let expected = [
            ("--verbose", ""),
            ("--queue", "a--b"),
            ("--conf", "k=-Da=1 --b"),
            ("--conf", "x=y z"),
            ("--conf", "l=-Da -Db"),
        ];
        assert_eq!(super::options(text), expected.map(|(option, value)| (option, value.into())));
    }
}
