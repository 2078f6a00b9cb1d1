//! `musher logs`

use std::collections::HashMap;
use std::io::Write;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use musher_console::api::{GetGraph, GetLog, GetRun, Kind, Node};
use serde_json::json;

use crate::output::{BOLD, plain, print, printable};
use crate::session::Session;
use crate::{Context, Exit};

const POLL_INTERVAL: Duration = Duration::from_millis(300);
const NAMES_SHOWN: usize = 20;

/// Print what the tasks of a DAG's run, or the actions of an Oozie job, have printed
#[derive(clap::Args)]
#[command(after_help = "Examples:
  musher logs sales@2021-03-07T00:00:00Z
  musher logs sales@2021-03-07T00:00:00Z load --try 1
  musher logs nightly-7 'load[3]' --follow")]
pub(crate) struct Args {
    /// The run's id
    id: String,
    /// One task, or one instance of it such as load[3] [default: all]
    task: Option<String>,
    /// Which try, counted from 1 [default: the latest]
    #[arg(long = "try", value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    number: Option<u32>,
    /// Go on printing until the task, or else the run, has ended
    #[arg(long, short)]
    follow: bool,
}

/// How far each log has been printed, and which was last.
#[derive(Default)]
struct Printed {
    offsets: HashMap<String, u64>,
    last: Option<String>,
}

pub(super) fn run(args: Args, context: &Context) -> Result<Exit> {
    let (session, mut printed) = (Session::open(&context.place, Kind::Read)?, Printed::default());
    loop {
        // It is asked first, so that nothing can be printed after the last look.
        let run = session.call(GetRun { id: args.id.clone(), ..GetRun::default() })?.run;
        ensure!(
            musher_console::is_builtin(&run.workflow),
            "`{}` is no DAG's run or Oozie job, so it has no logs; see `musher history`",
            run.id
        );
        let nodes = args.nodes(&session)?;
        for node in &nodes {
            let number = args.number.map_or(node.logs.len(), |it| it as usize);
            if let Some(log) = number.checked_sub(1).and_then(|index| node.logs.get(index)) {
                let is_alone = nodes.len() == 1 && args.task.is_some();
                printed.add(&session, context, &args.id, (&node.name, number, log), is_alone)?;
            }
        }
        let is_over = |node: &Node| {
            node.ended_at.is_some() || args.number.is_some_and(|it| node.logs.len() > it as usize)
        };
        let has_ended = !run.status.is_open() || args.task.is_some() && nodes.iter().all(is_over);
        if !args.follow || has_ended || !session.is_live() {
            return printed.conclude(&args, &nodes, context);
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

impl Args {
    /// In the order in which they began.
    fn nodes(&self, session: &Session) -> Result<Vec<Node>> {
        let graph = session.call(GetGraph { id: self.id.clone(), ..GetGraph::default() })?;
        let is_named = |node: &Node| self.task.as_ref().is_none_or(|task| *task == node.name);
        let mut nodes = Vec::new();
        for node in &graph.nodes {
            let all =
                std::iter::once(node).filter(|it| it.instances.is_empty()).chain(&node.instances);
            nodes.extend(all.filter(|it| is_named(node) || is_named(it)).cloned());
        }
        if let Some(task) =
            self.task.as_ref().filter(|_| nodes.is_empty() && !graph.nodes.is_empty())
        {
            let names: Vec<_> = graph.nodes.iter().take(NAMES_SHOWN).map(|it| &*it.name).collect();
            bail!("`{}` has no task `{task}`; it has {}", self.id, names.join(", "));
        }
        nodes.sort_by_key(|node| node.started_at);
        Ok(nodes)
    }
}

impl Printed {
    fn add(
        &mut self,
        session: &Session,
        context: &Context,
        id: &str,
        (task, number, log): (&str, usize, &String),
        is_alone: bool,
    ) -> Result<()> {
        loop {
            let offset = self.offsets.entry(log.clone()).or_default();
            let part =
                session.call(GetLog { id: id.into(), log: log.clone(), offset: Some(*offset) })?;
            // A log that has been cut down is read again from its start.
            *offset = if part.size < *offset { 0 } else { part.next };
            if part.text.is_empty() {
                return Ok(());
            }
            let earlier = self.last.replace(log.clone());
            if context.output.json {
                context
                    .output
                    .show(&json!({ "task": task, "try": number, "text": part.text }), |_| {
                        String::new()
                    })?;
                continue;
            }
            if earlier.as_ref() != Some(log) && (!is_alone || earlier.is_some()) {
                print(format_args!("{BOLD}==> {}, try {number} <=={BOLD:#}", plain(task)))?;
            }
            if std::io::stdout().write_all(printable(&part.text).as_bytes()).is_err() {
                // Its reader has left, as `head` does.
                std::process::exit(0);
            }
        }
    }

    fn conclude(&self, args: &Args, nodes: &[Node], context: &Context) -> Result<Exit> {
        let tries = nodes.iter().map(|node| node.logs.len()).max().unwrap_or(0);
        match args.number {
            Some(number) if number as usize > tries => {
                bail!("there is no log of a try {number}; there are {tries}")
            }
            _ if self.last.is_none() => context.output.note("Nothing has been printed."),
            _ => {}
        }
        Ok(Exit::Success)
    }
}
