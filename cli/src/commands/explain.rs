//! `musher explain`

use anyhow::Result;
use musher_console::api::{Explain, Explanation, Finding, Kind, Remedy};

use super::Which;
use crate::output::{BOLD, DIM, plain};
use crate::session::Session;
use crate::{Context, Exit};

/// Say what a run is waiting for, and why an activity ran more than once
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  musher explain order-17\n  musher explain order-17 --as-of 6")]
pub(crate) struct Args {
    #[command(flatten)]
    run: Which,
    /// Explain the run as it was just after this event
    #[arg(long, value_name = "POSITION")]
    as_of: Option<u32>,
}

pub(super) fn run(Args { run, as_of }: Args, context: &Context) -> Result<Exit> {
    let session = Session::open(&context.place, Kind::Read)?;
    let explanation = session.call(Explain { id: run.id.clone(), key: run.key, as_of })?;
    if !session.is_live() && !explanation.waits.is_empty() {
        context.output.note("No engine is running, so nothing moves until one opens the store.");
    }
    drop(session);
    context.output.show(&explanation, |explanation| describe(explanation, &run.id))?;
    Ok(Exit::Success)
}

fn describe(explanation: &Explanation, id: &str) -> String {
    let mut paragraphs = vec![paragraph(&explanation.summary, id)];
    let Explanation { dropped, waits, repeats, .. } = explanation;
    let sections = [("Reached no code", dropped), ("Waiting", waits), ("Repeats", repeats)];
    for (heading, findings) in sections {
        let mut section: Vec<_> = findings.iter().map(|it| paragraph(it, id)).collect();
        if let Some(first) = section.first_mut() {
            first.insert_str(0, &format!("{BOLD}{heading}{BOLD:#}\n"));
        }
        paragraphs.append(&mut section);
    }
    paragraphs.join("\n\n")
}

fn paragraph(finding: &Finding, id: &str) -> String {
    let commands =
        finding.remedies.iter().filter_map(|remedy| command(remedy, &quoted(id))).map(plain);
    commands.fold(plain(&finding.text), |text, it| format!("{text}\n  {DIM}musher {it}{DIM:#}"))
}

fn command(remedy: &Remedy, id: &str) -> Option<String> {
    Some(match remedy {
        Remedy::Resume => format!("resume {id}"),
        Remedy::SkipSignal { position, .. } => format!("resume {id} --skip-signal {position}"),
        Remedy::Retry { op, .. } => format!("retry {id} --op {op}"),
        Remedy::Complete { op, .. } => format!("complete {id} --op {op} RESULT"),
        Remedy::Signal { name, .. } => format!("signal {id} {} VALUE", quoted(name)),
        Remedy::Explain { id, .. } => format!("explain {}", quoted(id)),
        _ => return None,
    })
}

/// These commands get pasted into shells.
fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into()
}
