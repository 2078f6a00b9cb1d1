//! The command lines of `shell`, and of the clients that take little more than arguments.

use std::path::Path;

use musher::Failure;

use super::stage::{Stage, each, link, settings_of, text, with_class_path};
use super::words;
use crate::launch::{Program, quote};
use crate::oozie::Element;
use crate::oozie::files::Location;
use crate::oozie::outcome::error;

/// The folder that is cloned into, when the clone goes on to a cluster.
pub(super) const CLONE: &str = "clone";
const SHELL_SPLITTER: &str = "oozie.action.sqoop.shellsplitter";
const QUEUE_NAMES: [&str; 3] =
    ["mapred.job.queue.name", "mapreduce.job.queuename", "tez.queue.name"];

/// The clients that an action runs.
pub(crate) fn client_names(body: &Element) -> &'static [&'static str] {
    match &*body.name {
        "distcp" => &["hadoop"],
        "git" => &["git"],
        "hive" => &["hive"],
        "hive2" => &["beeline"],
        "java" => &["java"],
        "map-reduce" if body.child("streaming").or(body.child("pipes")).is_some() => &["mapred"],
        "map-reduce" => &["hadoop", "java"],
        "pig" => &["pig"],
        "spark" => &["spark-submit"],
        "sqoop" => &["sqoop"],
        "ssh" => &["ssh"],
        _ => &[],
    }
}

pub(super) fn shell(stage: &Stage) -> Result<Program, Failure> {
    let exec = stage.required("exec")?;
    let name = Path::new(exec).file_name().unwrap_or_default();
    let mut program = Program::new(name).args(stage.body.texts("argument"));
    program.env.insert("OOZIE_ACTION_CONF_XML".into(), stage.write_configuration()?);
    for variable in stage.body.texts("env-var") {
        let refusal = || error("JA010", "an `<env-var>` has no `=`; write it as NAME=VALUE");
        let (name, value) = variable.split_once('=').ok_or_else(refusal)?;
        // As in `PATH=$PATH:more`.
        let (own, inherited) = (format!("${name}"), std::env::var(name).unwrap_or_default());
        let parts = value.split(':').map(|part| if part == own { &inherited } else { part });
        program.env.insert(name.into(), parts.collect::<Vec<_>>().join(":"));
    }
    // As in Oozie, a script finds the action's other files by their names alone.
    let search = program.env.remove("PATH").or_else(|| std::env::var("PATH").ok());
    let search: Vec<_> = [text(stage.folder)].into_iter().chain(search).collect();
    program.env.insert("PATH".into(), search.join(":"));
    let staged = stage.folder.join(name);
    if !staged.is_file() && program.locate().is_none() {
        // Oozie would give up here, though the path as written may lead to the program.
        let written = Some(exec.into()).filter(|_| exec.starts_with('/'));
        let found = written.or(stage.action.folder.join(exec).local(stage.files.mounts())?);
        found.filter(|path| path.is_file()).map(|path| link(&path, &staged)).transpose()?;
    }
    Ok(if staged.is_file() { Program { path: staged, ..program } } else { program })
}

pub(super) fn hive(stage: &Stage) -> Result<Program, Failure> {
    let client = with_class_path(stage.client("hive"), "HADOOP_CLASSPATH", &stage.jars());
    query(stage, client.args(each("--hiveconf", settings_of(&stage.configuration))))
}

/// A server refuses most properties from a client, so as in Oozie only the queue is passed on.
pub(super) fn beeline(stage: &Stage) -> Result<Program, Failure> {
    let mut queues = stage.configuration.clone();
    queues.retain(|name, _| QUEUE_NAMES.contains(&&**name));
    let program = stage
        .client("beeline")
        .args(["-u", stage.required("jdbc-url")?, "-n", &stage.action.user])
        .args(each("-p", stage.body.text_of("password")));
    query(stage, program.args(each("--hiveconf", settings_of(&queues))))
}

fn query(stage: &Stage, program: Program) -> Result<Program, Failure> {
    let script = match stage.body.child("query") {
        Some(query) => stage.write(".query.sql", &format!("{}\n", query.text))?,
        None => stage.resource(stage.required("script")?)?,
    };
    let program = program.args(each("--hivevar", stage.arguments("param")?));
    Ok(program.args(["-f", &script]).args(stage.arguments("argument")?))
}

pub(super) fn pig(stage: &Stage) -> Result<Program, Failure> {
    let (jars, mut configuration) = (stage.jars(), stage.configuration.clone());
    if !jars.is_empty() {
        configuration.entry("pig.additional.jars".into()).or_insert(jars.join(":"));
    }
    Ok(with_class_path(stage.client("pig"), "PIG_CLASSPATH", &jars)
        .args(settings_of(&configuration).map(|setting| format!("-D{setting}")))
        .args(["-file", &stage.resource(stage.required("script")?)?])
        .args(each("-param", stage.arguments("param")?))
        .args(stage.arguments("argument")?))
}

pub(super) fn sqoop(stage: &Stage) -> Result<Program, Failure> {
    let heeds_quotes =
        stage.configuration.get(SHELL_SPLITTER).is_some_and(|it| it.eq_ignore_ascii_case("true"));
    let words = match stage.body.text_of("command") {
        Some(command) if heeds_quotes => words::split(command).ok_or_else(|| {
            error("SQOOP002", "`<command>` ends inside a quote; close it, or use `<arg>`")
        })?,
        Some(command) => command.split_whitespace().map(String::from).collect(),
        None => stage.body.texts("arg").map(String::from).collect::<Vec<_>>(),
    };
    let words = words.iter().skip_while(|word| word.eq_ignore_ascii_case("sqoop"));
    let words = words.map(|word| stage.mounted(word)).collect::<Result<Vec<_>, _>>()?;
    Ok(match words.split_first() {
        Some((tool, rest)) if !tool.starts_with('-') => {
            stage.hadoop_tool("sqoop", tool, &stage.configuration)?.args(rest)
        }
        // The tool's name is in an options file, which leaves no place for generic options.
        _ => with_class_path(stage.client("sqoop"), "HADOOP_CLASSPATH", &stage.jars()).args(&words),
    })
}

pub(super) fn distcp(stage: &Stage) -> Result<Program, Failure> {
    let program = stage.hadoop_tool("hadoop", "distcp", &stage.configuration)?;
    let mut program = program.args(stage.arguments("arg")?);
    let options = stage.body.text_of("java-opts");
    program.env.extend(options.map(|it| ("HADOOP_CLIENT_OPTS".into(), it.into())));
    Ok(program)
}

/// `ssh` hands the far shell one line, so each word is quoted for it.
pub(super) fn ssh(stage: &Stage) -> Result<Program, Failure> {
    let mut words = words::split_anyhow(stage.required("command")?);
    if stage.body.child("args").is_some() {
        words.extend(words::split_anyhow(&stage.body.texts("args").collect::<Vec<_>>().join(" ")));
        // Oozie's script on the far side splits these again, once their quotes are gone.
        words = words.join(" ").split_whitespace().map(String::from).collect();
    }
    words.extend(stage.body.texts("arg").filter(|it| !it.is_empty()).map(words::unquote));
    let line = words.iter().map(|word| far_word(word)).collect::<Vec<_>>().join(" ");
    let host = match stage.required("host")? {
        host if host.contains('@') => host.into(),
        host => format!("{}@{host}", stage.action.user),
    };
    let options = each("-o", ["BatchMode=yes", "ConnectTimeout=20"]);
    Ok(stage.client("ssh").args(options).args(["--", &host, &line]))
}

/// The far shell may expand a leading `~/`, and nothing else.
fn far_word(word: &str) -> String {
    word.strip_prefix("~/").map_or_else(|| quote(word), |path| format!("~/{}", quote(path)))
}

pub(super) fn git(stage: &Stage, upload: &mut Option<Location>) -> Result<Program, Failure> {
    let name_node = stage.action.name_node.as_deref();
    let destination = Location::on(name_node, stage.required("destination-uri")?)?;
    let local = destination.local(stage.files.mounts())?;
    *upload = local.is_none().then_some(destination);
    let folder = text(&local.unwrap_or_else(|| stage.folder.join(CLONE)));
    let mut program = stage
        .client("git")
        .args(["clone"])
        .args(each("--branch", stage.body.text_of("branch")))
        .args(["--", stage.required("git-uri")?, &folder]);
    program.env.insert("GIT_TERMINAL_PROMPT".into(), "0".into());
    if let Some(key) = stage.body.text_of("key-path") {
        // `ssh` takes only a key that others cannot read, as a staged copy is.
        let copy = stage.folder.join(".key");
        link(stage.resource(key)?.as_ref(), &copy)?;
        let (ssh, key) = (quote(&text(&stage.client("ssh").path)), quote(&text(&copy)));
        program.env.insert("GIT_SSH_COMMAND".into(), format!("{ssh} -o BatchMode=yes -i {key}"));
    }
    Ok(program)
}
