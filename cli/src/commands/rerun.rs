//! `musher rerun`

use anyhow::Result;
use musher::Client;
use musher_console::api::{Kind, Rerun};
use musher_flows::oozie::{Oozie, Submission};

use crate::engine::Engine;
use crate::flows::{self, ActionOptions, JobProperties};
use crate::hosting::{Listen, Site};
use crate::output::plain;
use crate::session::{Found, Session};
use crate::{Context, Exit, progress};

/// Run a definition again, under the same id. By default, what succeeded is skipped
#[derive(clap::Args)]
#[command(after_help = "Examples:
  musher rerun nightly-7
  musher rerun nightly-7 --skip extract,clean -D day=2021-03-08")]
pub(crate) struct Args {
    /// The run's id
    id: String,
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
    let request = Rerun { id: id.clone(), tasks: args.tasks, skip_nodes, properties };
    let history = match Found::at(place)? {
        Found::Store(store) => Client::reader(store)?.by_id(&id).history().wait()?,
        Found::Engine(remote) => {
            args.actions.check_none_typed()?;
            let started = Session::Live(remote).call(request)?;
            context.output.show(&started, |it| format!("The engine reruns {}", plain(&it.id)))?;
            return Ok(Exit::Success);
        }
    };
    if Submission::of_history(&history).is_ok() {
        let checker = Oozie::new(place.workspace(), settings.clone());
        if !super::run::admit(context, &checker.check_rerun(&history, &request.properties)?)? {
            return Ok(Exit::Unsuccessful);
        }
    }
    let host = flows::open(Site::claim(place, &Listen::default())?, place, settings, |_| {})?;
    Session::open(place, Kind::Read)?.call(request)?;
    progress::follow(context, Engine::Own(host), &id)
}
