//! The options that say where alerts go.

use std::time::Duration;

use anyhow::Result;
use musher_flows::alert::Alerts;
use musher_flows::{Mailer, Workspace};

use crate::arguments;

#[derive(clap::Args, Default)]
#[command(about = None, long_about = None, next_help_heading = "Options for alerts")]
pub(crate) struct AlertOptions {
    /// Posts each alert as JSON, which a Slack-style webhook takes as it is
    #[arg(long, value_name = "URL", env = "MUSHER_ALERT_URL", hide_env_values = true)]
    alert_url: Vec<String>,
    /// Mails each alert, through --smtp
    #[arg(long, value_name = "ADDRESS")]
    alert_mail: Vec<String>,
    /// Runs a command for each alert, with its JSON on standard input
    #[arg(long, value_name = "CMD")]
    alert_command: Vec<String>,
    /// How long after it is due a run is late, as in 2h for all or sales=30m for one DAG
    #[arg(long, value_name = "[DAG=]DURATION", value_parser = deadline)]
    deadline: Vec<(Option<String>, Duration)>,
    /// The console's address as people reach it, for links [default: where it listens]
    #[arg(long, value_name = "URL")]
    pub(crate) public_url: Option<String>,
}

impl AlertOptions {
    pub(crate) fn alerts(
        &self,
        workspace: Workspace,
        mailer: &Mailer,
        console: Option<&str>,
    ) -> Alerts {
        let console = self.public_url.as_deref().or(console);
        let alerts = console.into_iter().fold(Alerts::new(workspace), Alerts::console_url);
        let alerts = self.alert_url.iter().filter(|it| !it.is_empty()).fold(alerts, Alerts::url);
        let alerts = self.alert_mail.iter().fold(alerts, |it, to| it.mail(mailer.clone(), to));
        let alerts = self.alert_command.iter().fold(alerts, Alerts::command);
        self.deadline.iter().cloned().fold(alerts, |it, (dag, limit)| match dag {
            Some(dag) => it.deadline_of(dag, limit),
            None => it.deadline(limit),
        })
    }

    /// A live engine has its own.
    pub(crate) fn check_none_typed(&self) -> Result<()> {
        let options = [
            (
                "--alert-url",
                !self.alert_url.is_empty() && std::env::var_os("MUSHER_ALERT_URL").is_none(),
            ),
            ("--alert-mail", !self.alert_mail.is_empty()),
            ("--alert-command", !self.alert_command.is_empty()),
            ("--deadline", !self.deadline.is_empty()),
        ];
        crate::flows::refuse(options.into_iter().find(|it| it.1).map(|it| it.0))
    }
}

fn deadline(argument: &str) -> Result<(Option<String>, Duration)> {
    let (dag, limit) = argument.split_once('=').unzip();
    Ok((dag.map(Into::into), arguments::duration(limit.unwrap_or(argument))?))
}
