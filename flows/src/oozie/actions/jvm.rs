//! The `java` and `map-reduce` actions.

use std::path::Path;
use std::process::Command;

use musher::Failure;

use super::stage::{Stage, each, text, uris};
use super::{LAUNCHER_OPTIONS, words};
use crate::launch::Program;
use crate::oozie::files::{Location, output};
use crate::oozie::outcome::{Outcome, error};
use crate::oozie::{ActionOutput, Element, Properties, properties};
use crate::workspace::if_found;

pub(super) const OUTPUT_FILE: &str = ".output.properties";
const RESULTS_FILE: &str = ".job.properties";
/// Hadoop has no command that runs a job from its configuration and waits for it.
const DRIVER: &str = include_str!("MapReduceDriver.java");
const INPUT_NAMES: [&str; 2] = ["mapred.input.dir", "mapreduce.input.fileinputformat.inputdir"];
const OUTPUT_NAMES: [&str; 2] =
    ["mapred.output.dir", "mapreduce.output.fileoutputformat.outputdir"];

/// Where Oozie 4 took more options for `java` from.
const OLDER_OPTIONS: [&str; 2] =
    ["oozie.launcher.mapred.child.java.opts", "oozie.launcher.mapreduce.map.java.opts"];

/// Streaming overwrites these properties with its own defaults, unless they come as options.
const STREAMING_OPTIONS: [(&str, &str); 2] = [
    ("-inputformat", "mapred.input.format.class"),
    ("-outputformat", "mapred.output.format.class"),
];

pub(super) fn java(stage: &Stage) -> Result<Program, Failure> {
    let job = stage.action.job_id.as_deref().unwrap_or(stage.files.attempt.run_id());
    Ok(stage
        .client("java")
        .args(options(stage))
        .args([
            format!("-Doozie.job.id={job}"),
            format!("-Doozie.action.id={job}@{}", stage.action.node),
            format!("-Doozie.action.conf.xml={}", stage.write_configuration()?),
            format!("-Doozie.action.output.properties={}", text(&stage.folder.join(OUTPUT_FILE))),
        ])
        .args(["-cp", &class_path(stage, stage.jars())?, stage.required("main-class")?])
        .args(stage.arguments("arg")?))
}

/// Oozie puts these on a shell's command line, which takes their quotes off. The last one wins.
fn options(stage: &Stage) -> Vec<String> {
    let configured = |name: &str| stage.configuration.get(name).map(String::as_str);
    let older = OLDER_OPTIONS.into_iter().filter_map(configured);
    let mut options: Vec<_> = older.flat_map(words::split_anyhow).collect();
    let mut own: Vec<_> = stage.body.texts("java-opts").flat_map(words::split_anyhow).collect();
    for option in stage.body.texts("java-opt") {
        let words = words::split_anyhow(option);
        // As in `-Dtitle=daily sales`.
        let has_spaces = option.starts_with("-D") && words.iter().any(|it| !it.starts_with('-'));
        own.extend(if has_spaces { vec![words::unquote(option)] } else { words });
    }
    if own.is_empty() {
        own = words::split_anyhow(configured(LAUNCHER_OPTIONS).unwrap_or_default());
    }
    options.append(&mut own);
    options
}

pub(super) fn map_reduce(stage: &Stage) -> Result<Program, Failure> {
    let mut configuration = stage.configuration.clone();
    let is_path = |name: &str| INPUT_NAMES.contains(&name) || OUTPUT_NAMES.contains(&name);
    // Left bare, these would be taken for local paths when the name node is mounted.
    for (_, paths) in configuration.iter_mut().filter(|(name, _)| is_path(name)) {
        let name_node = stage.action.name_node.as_deref();
        let full =
            |path: &str| Location::on(name_node, path).map_or(path.into(), |it| it.to_string());
        *paths = stage.mounted(&paths.split(',').map(full).collect::<Vec<_>>().join(","))?;
    }
    if let Some(external) = stage.body.child("streaming").or(stage.body.child("pipes")) {
        return external_job(stage, external, configuration);
    }
    let (jars, files) = (stage.jars(), stage.files_except(&[".jar"]));
    let shipped = [("tmpjars", &jars), ("tmpfiles", &files), ("tmparchives", &stage.archives)];
    configuration
        .extend(shipped.into_iter().filter_map(|(name, it)| Some((name.into(), uris(it)?))));
    let driver = stage.write("MapReduceDriver.java", DRIVER)?;
    let job = stage.write(".job.xml", &properties::to_xml(&configuration))?;
    let program = stage.client("java").args(["-cp", &class_path(stage, jars)?, &driver, &job]);
    Ok(program.args([RESULTS_FILE]).args(stage.body.text_of("config-class")))
}

/// `mapred streaming` or `mapred pipes`, whose options are named as the element's children are.
fn external_job(
    stage: &Stage,
    job: &Element,
    mut configuration: Properties,
) -> Result<Program, Failure> {
    // Streaming adds `-input` to the configured paths, so any left there would be read twice.
    let mut take =
        |names: [&str; 2]| names.map(|it| configuration.remove(it)).into_iter().flatten().next();
    let (input, output) = (take(INPUT_NAMES), take(OUTPUT_NAMES));
    let program = stage.hadoop_tool("mapred", &job.name, &configuration)?;
    let mut program = program.args(each("-input", input)).args(each("-output", output));
    if job.name == "streaming" {
        for (option, name) in STREAMING_OPTIONS {
            program = program.args(each(option, configuration.get(name)));
        }
        let variables = configuration.get("stream.addenvironment").map_or("", String::as_str);
        program = program.args(each("-cmdenv", variables.split_whitespace()));
    }
    for Element { name, text, .. } in job.children.iter().filter(|it| !it.text.is_empty()) {
        program = match &**name {
            "env" => program.args(["-cmdenv", text]),
            "program" => {
                program.args(["-program", &stage.mounted(&stage.action.locate(text).to_string())?])
            }
            "record-reader-mapping" => program,
            "record-reader" => {
                let reader: Vec<_> =
                    [&**text].into_iter().chain(job.texts("record-reader-mapping")).collect();
                program.args(["-inputreader", &reader.join(",")])
            }
            _ => program.args([&format!("-{name}"), text]),
        };
    }
    Ok(program)
}

/// The id and counters that the driver left, if it was the driver that ran.
pub(super) fn job_results(folder: &Path) -> Outcome {
    let text = if_found(std::fs::read_to_string(folder.join(RESULTS_FILE)))?.unwrap_or_default();
    let mut results = properties::parse(&text).map_err(|_| error("JA018", "damaged counters"))?;
    let mut output = ActionOutput { external_id: results.remove("id"), ..ActionOutput::default() };
    for (key, count) in &results {
        let (group, name) = key.split_once('\t').unwrap_or_default();
        output.counters.entry(group.into()).or_default().insert(name.into(), count.parse()?);
    }
    Ok(output)
}

/// The working folder, the application's jars, and Hadoop's if this machine has it.
fn class_path(stage: &Stage, mut entries: Vec<String>) -> Result<String, Failure> {
    entries.insert(0, text(stage.folder));
    if let Some(hadoop) = stage.client("hadoop").locate() {
        let printed = output::of(Command::new(hadoop).arg("classpath"), stage.files.attempt)?;
        entries.extend(printed.or_error("JA018")?.lines().last().map(Into::into));
    }
    Ok(entries.join(":"))
}
