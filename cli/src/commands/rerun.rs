//! `musher rerun`

use anyhow::{Context as _, Result};
use musher::Client;
use musher_console::api::{Kind, Rerun};
use musher_flows::oozie::{Oozie, Submission};

use crate::coordinators::Follower;
use crate::engine::Engine;
use crate::flows::{self, ActionOptions, JobProperties};
use crate::hosting::{Listen, Site, until_stopped};
use crate::output::plain;
use crate::session::{Found, Session};
use crate::{Context, Exit, progress};

/// Run a definition again, under the same id. By default, what succeeded is skipped
#[derive(clap::Args)]
#[command(after_help = "Examples:
  musher rerun nightly-7
  musher rerun nightly-7 --skip extract,clean -D day=2021-03-08
  musher rerun hourly-logs --action 1,3-5 --all
  musher rerun hourly-logs --date 2021-03-07T00:00Z::2021-03-07T23:00Z --cleanup")]
pub(crate) struct Args {
    /// The run's id, or with --action or --date the name of a coordinator
    id: String,
    /// Numbers of the coordinator's actions, as in 1,3-5
    #[arg(long, value_name = "NUMBERS", conflicts_with = "date")]
    action: Option<String>,
    /// Nominal times of its actions, with commas between them, or FROM::TO
    #[arg(long, value_name = "TIMES")]
    date: Option<String>,
    /// Delete an action's outputs first, as Oozie does, and skip no node
    #[arg(long, conflicts_with_all = ["skip", "failed"])]
    cleanup: bool,
    /// Skip every action that succeeded, as is the default
    #[arg(long, conflicts_with_all = ["skip", "all"])]
    failed: bool,
    /// Skip just these nodes of an Oozie job, which keep their output and outcome
    #[arg(long, value_name = "NODES", value_delimiter = ',', conflicts_with = "all")]
    skip: Vec<String>,
    /// Skip no node of an Oozie job
    #[arg(long)]
    all: bool,
    /// A task of a DAG to run again, with all that follow it
    #[arg(long = "task", value_name = "ID")]
    tasks: Vec<String>,
    #[command(flatten)]
    properties: JobProperties,
    #[command(flatten)]
    actions: ActionOptions,
}

pub(super) fn run(args: Args, context: &Context) -> Result<Exit> {
    let (place, id, settings) = (&context.place, args.id, args.actions.settings());
    let skip_nodes = (args.all || !args.skip.is_empty()).then_some(args.skip);
    let properties = args.properties.read()?;
    let (actions, dates, clean_up, tasks) = (args.action, args.date, args.cleanup, args.tasks);
    let is_scope = actions.is_some() || dates.is_some();
    let request = Rerun { id: id.clone(), actions, dates, clean_up, tasks, skip_nodes, properties };
    let history = match Found::at(place)? {
        Found::Store(_) if is_scope => None,
        Found::Store(store) => Some(Client::reader(store)?.by_id(&id).history().wait()?),
        Found::Engine(remote) => {
            args.actions.check_none_typed()?;
            let started = Session::Live(remote).call(request)?;
            context
                .output
                .show(&started, |it| format!("The engine reruns {}", plain(it.runs.join(", "))))?;
            return Ok(Exit::Success);
        }
    };
    if let Some(history) = history.filter(|it| Submission::of_history(it).is_ok()) {
        let checker = Oozie::new(place.workspace(), settings.clone());
        if !super::run::admit(context, &checker.check_rerun(&history, &request.properties)?)? {
            return Ok(Exit::Unsuccessful);
        }
    }
    let host = flows::open(
        Site::claim(place, &Listen::default())?,
        place,
        settings,
        Default::default(),
        |_| {},
    )?;
    let session = Session::open(place, Kind::Read)?;
    let runs = session.call(request)?.runs;
    if !is_scope {
        drop(session);
        return progress::follow(context, Engine::Own(host), &id);
    }
    let followed = until_stopped(Follower::new(context, &session).follow_runs(runs))?;
    let verdict = followed.map(|it| it.map(Follower::verdict));
    drop(session);
    host.close()?;
    verdict
        .context("stopped; the store's next engine goes on with the actions")??
        .show(context, &id)
}
