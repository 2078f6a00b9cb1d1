//! What the commands for definition files share: their settings, and the engine that runs them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use musher::{Builder, Engine, Replayer};
use musher_console::Console;
use musher_flows::dag::Dags;
use musher_flows::oozie::{self, CLIENTS, Mount, Oozie, Properties, Rest, Settings};
use musher_flows::{Mailer, Workspace};

use crate::alerts::AlertOptions;
use crate::arguments;
use crate::hosting::{Host, Site};
use crate::place::Place;

/// A job's properties.
#[derive(clap::Args, Default)]
#[command(about = None, long_about = None)]
pub(crate) struct JobProperties {
    /// A file of properties, such as job.properties, or a Hadoop configuration in XML
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A property, which overrides the file's
    #[arg(short = 'D', value_name = "KEY=VALUE", value_parser = arguments::pair)]
    pairs: Vec<(String, String)>,
}

impl JobProperties {
    pub(crate) fn read(&self) -> Result<Properties> {
        let file = self.config.as_ref().map(oozie::read_properties).transpose()?;
        Ok(file.into_iter().flatten().chain(self.pairs.clone()).collect())
    }
}

/// How Oozie's actions run on this machine.
#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Options for Oozie's actions")]
pub(crate) struct ActionOptions {
    /// A local folder that stands in for a cluster's, as in hdfs://localhost:8020=data
    #[arg(long = "mount", value_name = "URI=DIR")]
    mounts: Vec<Mount>,
    /// Where a client is, if not on PATH, as in hive=/opt/hive/bin/hive
    #[arg(long = "program", value_name = "NAME=PATH", value_parser = program)]
    #[arg(env = "MUSHER_PROGRAMS", value_delimiter = ',')]
    programs: Vec<(String, PathBuf)>,
    /// Sends an action type to a runner over HTTP
    #[arg(long = "remote", value_name = "TYPE=URL", value_parser = remote)]
    remotes: Vec<(String, String)>,
    /// How often inputs are looked for, and a runner is asked about a job [default: 5]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    poll_seconds: Option<u32>,
    /// The mail server [default: smtp://localhost:25]
    #[arg(long, value_name = "URL", env = "MUSHER_SMTP", hide_env_values = true)]
    smtp: Option<String>,
    /// The sender of mail [default: musher@localhost, or for Oozie oozie@localhost]
    #[arg(long, value_name = "ADDRESS", env = "MUSHER_MAIL_FROM")]
    mail_from: Option<String>,
    /// More error codes for retry-max to apply to, or ALL
    #[arg(long, value_name = "CODES", value_delimiter = ',')]
    retry_codes: Vec<String>,
    /// The cap on retry-max [default: 3]
    #[arg(long, value_name = "N")]
    retries_max: Option<u32>,
    /// The most that capture-output takes [default: 2048]
    #[arg(long, value_name = "BYTES")]
    output_bytes: Option<usize>,
}

impl ActionOptions {
    pub(crate) fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        settings.mounts.clone_from(&self.mounts);
        settings.programs.extend(self.programs.clone());
        settings.remotes.extend(self.remotes.clone());
        settings.retry_codes.extend(self.retry_codes.clone());
        let interval = self.poll_seconds.map(|seconds| Duration::from_secs(seconds.into()));
        settings.poll_interval = interval.unwrap_or(settings.poll_interval);
        (settings.smtp_url, settings.mail_from) = (self.smtp.clone(), self.mail_from.clone());
        (settings.retries_max, settings.output_bytes) = (self.retries_max, self.output_bytes);
        settings
    }

    /// A live engine has its own, and takes none from callers: they name programs and folders.
    pub(crate) fn check_none_typed(&self) -> Result<()> {
        refuse(self.typed().next())
    }

    /// An Oozie job that is handed to a live engine takes the others with it.
    pub(crate) fn check_a_job_keeps_all(&self) -> Result<()> {
        refuse(self.typed().find(|option| matches!(*option, "--poll-seconds" | "--smtp")))
    }

    fn typed(&self) -> impl Iterator<Item = &'static str> {
        // A variable is set for whichever engine may start, and not for this one command.
        let is_unset = |name| std::env::var_os(name).is_none();
        let options = [
            ("--mount", !self.mounts.is_empty()),
            ("--program", !self.programs.is_empty() && is_unset("MUSHER_PROGRAMS")),
            ("--remote", !self.remotes.is_empty()),
            ("--poll-seconds", self.poll_seconds.is_some()),
            ("--smtp", self.smtp.is_some() && is_unset("MUSHER_SMTP")),
            ("--mail-from", self.mail_from.is_some() && is_unset("MUSHER_MAIL_FROM")),
            ("--retry-codes", !self.retry_codes.is_empty()),
            ("--retries-max", self.retries_max.is_some()),
            ("--output-bytes", self.output_bytes.is_some()),
        ];
        options.into_iter().filter_map(|(option, is_typed)| is_typed.then_some(option))
    }
}

pub(crate) fn refuse(option: Option<&str>) -> Result<()> {
    let Some(option) = option else { return Ok(()) };
    bail!(
        "the running engine takes no {option} from a command; give it to that engine, or stop the \
         engine first"
    )
}

/// What an engine is given besides the settings of Oozie's actions.
#[derive(Default)]
pub(crate) struct Duties<'a> {
    pub(crate) alerts: Option<&'a AlertOptions>,
    /// How long finished runs are kept.
    pub(crate) keep: Option<Duration>,
    /// Whether it watches for alerts even with none of those options, for the contacts of SLAs.
    pub(crate) mails_contacts: bool,
    /// Whether it serves Oozie's REST API, and from which folder.
    pub(crate) rest: Option<Option<&'a Path>>,
}

pub(crate) fn mailer(settings: &Settings) -> Mailer {
    let mut mailer = Mailer::default();
    (mailer.server, mailer.sender) = (settings.smtp_url.clone(), settings.mail_from.clone());
    mailer
}

/// The code of schedules, DAGs and Oozie jobs.
pub(crate) fn code(oozie: &Oozie, dags: Dags) -> Builder {
    oozie.register(dags.register(Engine::builder().enable_schedules()))
}

/// Replays the runs of DAGs and Oozie jobs.
pub(crate) fn replayer(workspace: Workspace) -> Result<Replayer> {
    Ok(code(&Oozie::new(workspace.clone(), Settings::default()), Dags::new(workspace))
        .replayer()?)
}

/// Opens an engine that can resume every kind of run in the store. `install` comes first, since a
/// run that a crash left at its very start looks for its application at once.
pub(crate) fn open(
    site: Site,
    place: &Place,
    mut settings: Settings,
    duties: Duties<'_>,
    install: impl FnOnce(&Oozie),
) -> Result<Host> {
    let (workspace, mailer, none) = (place.workspace(), mailer(&settings), AlertOptions::default());
    let options = duties.alerts.unwrap_or(&none);
    let public_url = options.public_url.clone().unwrap_or_else(|| site.url());
    let alerts = options.alerts(workspace.clone(), &mailer, Some(&public_url));
    let alerts = if duties.mails_contacts { alerts.contacts(mailer.clone()) } else { alerts };
    settings.console_url = Some(site.url());
    let oozie = Oozie::new(workspace.clone(), settings);
    install(&oozie);
    let dags = Dags::new(workspace.clone()).mailer(mailer).console_url(public_url);
    let code =
        duties.keep.into_iter().fold(alerts.register(code(&oozie, dags)), Builder::max_retention);
    let rest = duties.rest.map(|folder| folder.into_iter().fold(Rest::new(oozie), Rest::folder));
    site.open(code, alerts, |console| {
        rest.into_iter().fold(console.workspace(workspace), Console::oozie)
    })
}

fn program(argument: &str) -> Result<(String, PathBuf)> {
    let (name, path) = arguments::pair(argument)?;
    ensure!(CLIENTS.contains(&&*name), "the clients are {}", CLIENTS.join(", "));
    Ok((name, path.into()))
}

fn remote(argument: &str) -> Result<(String, String)> {
    let (kind, url) = arguments::pair(argument)?;
    let is_http = url.starts_with("http://") || url.starts_with("https://");
    ensure!(is_http, "write it like hive=http://127.0.0.1:7500/jobs");
    Ok((kind, url))
}
