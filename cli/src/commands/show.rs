//! `musher show`

use anyhow::Result;
use musher_console::api::{GetRun, RunDetails};

use super::Which;
use crate::output::{Cell, DIM, table, time};
use crate::{Context, Exit};

/// Show where a run stands, with its input and result
#[derive(clap::Args)]
#[command(after_help = "Example:\n  musher show order-17")]
pub(crate) struct Args {
    #[command(flatten)]
    run: Which,
}

pub(super) fn run(Args { run }: Args, context: &Context) -> Result<Exit> {
    print(context, &context.call(GetRun { id: run.id, key: run.key, wait_seconds: None })?)?;
    Ok(Exit::Success)
}

pub(super) fn print(context: &Context, details: &RunDetails) -> Result<()> {
    #[derive(serde::Serialize)]
    struct Flat<'a> {
        #[serde(flatten)]
        run: &'a musher_console::api::Run,
        input: &'a musher_console::api::Json,
        result: &'a Option<musher_console::api::Json>,
        parent: &'a Option<String>,
    }

    let RunDetails { run, input, result, parent, .. } = details;
    context.output.show(&Flat { run, input, result, parent }, |_| describe(details))
}

fn describe(RunDetails { run, input, result, parent, .. }: &RunDetails) -> String {
    let dropped = |count: u32| {
        (count > 0).then(|| Cell::new(format!("{count}; `musher explain` has their values")))
    };
    let fields = [
        ("id", Some(Cell::new(&run.id))),
        ("workflow", Some(Cell::new(&run.workflow))),
        ("status", Some(Cell::status(run.status))),
        ("reason", run.reason.as_ref().map(Cell::new)),
        ("dropped results", dropped(run.dropped_results)),
        ("unread signals", dropped(run.unread_signals)),
        ("started", Some(Cell::new(time(run.started_at)))),
        ("ended", run.closed_at.map(time).map(Cell::new)),
        ("parent", parent.as_ref().map(Cell::new)),
        ("key", Some(Cell::new(run.key))),
        ("previous key", run.previous.map(Cell::new)),
        ("input", Some(Cell::new(input))),
        ("result", result.as_ref().map(Cell::new)),
    ];
    let labels =
        run.labels.iter().map(|(name, it)| ("label", Some(Cell::new(format!("{name}={it}")))));
    let rows = fields.into_iter().chain(labels);
    table(rows.filter_map(|(name, value)| Some([Cell::new(name).style(DIM), value?])).collect())
}
