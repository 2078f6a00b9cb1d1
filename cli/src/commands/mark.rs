//! `musher mark`

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use musher_console::api::{Kind, Mark};

use crate::engine::Engine;
use crate::flows::{self, ActionOptions};
use crate::hosting::{Listen, Site};
use crate::output::plain;
use crate::session::Session;
use crate::{Context, Exit, progress};

/// Have a task count as succeeded or failed, so that its run goes on from there
#[derive(clap::Args)]
#[command(after_help = "With no engine running, the command carries the run on to its end.

Example:
  musher mark sales@2021-03-07T00:00:00Z check_quality success")]
pub(crate) struct Args {
    /// The run's id
    id: String,
    /// The task, one instance of it such as load[3], or an Oozie job's action
    task: String,
    /// How it is to count
    #[arg(value_parser = state(), ignore_case = true)]
    state: musher_flows::Mark,
    #[command(flatten)]
    actions: ActionOptions,
}

fn state() -> impl TypedValueParser<Value = musher_flows::Mark> {
    PossibleValuesParser::new(["success", "failed"])
        .try_map(|name| serde_json::from_value(name.to_lowercase().into()))
}

pub(super) fn run(Args { id, task, state, actions }: Args, context: &Context) -> Result<Exit> {
    let (place, done) = (&context.place, format!("Marked {} of", plain(&task)));
    let request = Mark { id: id.clone(), task, state };
    if Session::open(place, Kind::Read)?.is_live() {
        actions.check_none_typed()?;
        return super::steer(context, &done, request);
    }
    let site = Site::claim(place, &Listen::default())?;
    let host = flows::open(site, place, actions.settings(), Default::default(), |_| {})?;
    musher_flows::mark(&host.engine, &id, &request.task, state).wait()?;
    progress::follow(context, Engine::Own(host), &id)
}
