//! `musher serve`

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result};
use musher::{Client, Error};
use musher_flows::dag::{Change, Folder};
use musher_flows::oozie::Oozie;

use crate::alerts::AlertOptions;
use crate::flows::{self, ActionOptions, Duties};
use crate::hosting::{Listen, Site, until_stopped};
use crate::{Context, Exit, arguments, dags};

const PORT: u16 = 7433;
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

/// Run a folder's schedules, with the console on 127.0.0.1:7433 by default
#[derive(clap::Args)]
#[command(after_help = "Examples:
  musher serve examples/dags
  musher serve dags --keep 30d --alert-mail oncall@example.com
  musher serve --config /etc/musher/musher.toml
  MUSHER_TOKEN=$(cat token) musher serve --listen 0.0.0.0:7433")]
pub(crate) struct Args {
    /// A folder of DAG files, or of Oozie's coordinators with their properties, which is watched for edits
    dir: Option<PathBuf>,
    /// A TOML file of these options, with `dir` for the folder
    #[arg(long = "config", id = "settings", value_name = "FILE")]
    _settings: Option<PathBuf>,
    /// Delete finished runs and their logs after this long, as in 30d [default: never]
    #[arg(long, value_name = "DURATION", value_parser = arguments::duration)]
    keep: Option<Duration>,
    #[command(flatten)]
    listen: Listen,
    #[command(flatten)]
    actions: ActionOptions,
    #[command(flatten)]
    alerts: AlertOptions,
}

pub(super) fn run(args: Args, context: &Context) -> Result<Exit> {
    let Args { dir, keep, mut listen, actions, alerts, .. } = args;
    let open = |dir: &PathBuf| {
        let oozie = Oozie::new(context.place.workspace(), actions.settings());
        let folder = Folder::new(dir, dags::read_options(context)).map(|it| it.oozie(oozie));
        folder.with_context(|| format!("{} is no folder to serve", dir.display()))
    };
    let folder = dir.as_ref().map(open).transpose()?;
    listen.listen.get_or_insert((Ipv4Addr::LOCALHOST, PORT).into());
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    let site = Site::claim(&context.place, &listen)?;
    let duties =
        Duties { alerts: Some(&alerts), keep, mails_contacts: true, rest: Some(dir.as_deref()) };
    let host = flows::open(site, &context.place, actions.settings(), duties, |_| {})?;
    let announce = || host.show_link(&context.output);
    until_stopped(watch(folder, &host.engine, announce, context))?.transpose()?;
    host.close()?;
    Ok(Exit::Success)
}

/// Announces the console once the folder's schedules are there to be asked about.
async fn watch(
    folder: Option<Folder>,
    client: &Client,
    announce: impl FnOnce() -> Result<()>,
    context: &Context,
) -> Result<()> {
    let Some(mut folder) = folder else {
        announce()?;
        return std::future::pending().await;
    };
    if folder.files().is_empty() && folder.read_coordinators().is_empty() {
        context.output.note("The folder has no DAG file or coordinator yet.");
    }
    sync(&mut folder, client, context)?;
    announce()?;
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        if let Err(error) = sync(&mut folder, client, context) {
            if let Err(stopped @ (Error::Stopped(_) | Error::ShutDown)) = client.health() {
                return Err(stopped.into());
            }
            context.output.note(format_args!("The folder will be read again: {error}"));
        }
    }
}

fn sync(folder: &mut Folder, client: &Client, context: &Context) -> Result<()> {
    for change in folder.sync(client)? {
        match change {
            Change::Reported(report) => dags::print_problems(&report),
            Change::Registered(id) => {
                let status = client.schedule(&id).status().wait()?;
                let state = if status.paused { "is paused; it would run" } else { "runs" };
                context.output.note(format_args!("{id} {state} {}", status.timetable));
            }
            Change::Withdrawn(id) => {
                context.output.note(format_args!("{id} is gone, and starts no more runs"))
            }
            _ => {}
        }
    }
    Ok(())
}
