//! `musher test-alert`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::alerts::AlertOptions;
use crate::flows::{self, ActionOptions};
use crate::output::plain;
use crate::{Context, Exit};

/// Send a test alert, as `serve` would with the same options
#[derive(clap::Args)]
#[command(after_help = "Examples:
  musher test-alert --alert-mail oncall@example.com --smtp smtp://localhost:25
  musher test-alert --config /etc/musher/musher.toml")]
pub(crate) struct Args {
    /// The TOML file that `serve` is given
    #[arg(long = "config", id = "settings", value_name = "FILE")]
    _settings: Option<PathBuf>,
    #[command(flatten)]
    alerts: AlertOptions,
    #[command(flatten)]
    actions: ActionOptions,
}

pub(super) fn run(Args { alerts, actions, .. }: Args, context: &Context) -> Result<Exit> {
    let alerts =
        alerts.alerts(context.place.workspace(), &flows::mailer(&actions.settings()), None);
    ensure!(!alerts.is_silent(), "give an --alert-url, an --alert-mail or an --alert-command");
    let mut exit = Exit::Success;
    for (channel, sent) in alerts.send_test() {
        let failure = sent.err().map(|failure| failure.message().to_owned());
        context.output.show(&json!({ "channel": channel, "failure": failure }), |_| {
            plain(format_args!("{channel}: {}", failure.as_deref().unwrap_or("delivered")))
        })?;
        exit = failure.map_or(exit, |_| Exit::Unsuccessful);
    }
    Ok(exit)
}
