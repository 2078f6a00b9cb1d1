//! Following the actions of Oozie's coordinators.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use musher::Status;
use musher_console::api::{GetGraph, GetRun, ListRuns, ListSchedules, Run, Schedule};
use musher_flows::oozie::{Coordinator, CoordinatorFile};
use serde_json::json;

use crate::output::plain;
use crate::session::Session;
use crate::{Context, Exit};

pub(crate) const WORKFLOW: &str = "oozie.action";
const PAUSE: Duration = Duration::from_millis(200);
/// How many unsuccessful actions a verdict names.
const NAMED_MAX: usize = 10;

/// The coordinator that has this id, or those of the bundle that has it.
pub(crate) fn schedules_of(session: &Session, id: &str) -> Result<Vec<Schedule>> {
    let (mut found, mut after, member) = (Vec::new(), None, format!("{id}."));
    loop {
        let page = session.call(ListSchedules {
            search: Some(id.into()),
            after,
            limit: Some(1000),
            with_recent: false,
        })?;
        let is_its = |it: &Schedule| {
            it.workflow == WORKFLOW && (it.name == id || it.name.starts_with(&member))
        };
        found.extend(page.schedules.into_iter().filter(is_its));
        after = page.next;
        if after.is_none() {
            return Ok(found);
        }
    }
}

pub(crate) fn is_over(schedule: &Schedule) -> bool {
    schedule.active.is_empty() && (schedule.withdrawn || schedule.ended && schedule.waiting == 0)
}

/// The file's one coordinator, or the one with this name.
pub(crate) fn choose(file: CoordinatorFile, name: Option<&str>) -> Result<Coordinator> {
    let (all, member) = (&file.coordinators, format!("{}.{}", file.name, name.unwrap_or_default()));
    let is_meant = |it: &&Coordinator| name.is_none_or(|name| it.id() == name || it.id() == member);
    if let [only] = all.iter().filter(is_meant).collect::<Vec<_>>()[..] {
        return Ok(only.clone());
    }
    let ids: Vec<_> = all.iter().map(Coordinator::id).collect();
    bail!("give --dag one of {}", ids.join(", "))
}

/// Prints what becomes of some actions.
pub(crate) struct Follower<'a> {
    context: &'a Context,
    session: &'a Session,
    /// For each open action, what was last said of each node.
    open: BTreeMap<String, BTreeMap<String, String>>,
    /// Why each that did not succeed has ended.
    failures: BTreeMap<String, String>,
    is_killed: bool,
}

impl<'a> Follower<'a> {
    pub(crate) fn new(context: &'a Context, session: &'a Session) -> Self {
        let (open, failures, is_killed) = Default::default();
        Self { context, session, open, failures, is_killed }
    }

    /// Until the last action of a coordinator or a bundle has ended.
    pub(crate) async fn follow_job(mut self, id: &str) -> Result<Self> {
        let (mut cursors, mut notes) = (BTreeMap::new(), BTreeMap::new());
        loop {
            let schedules = schedules_of(self.session, id)?;
            for schedule in &schedules {
                self.take_new(&schedule.name, cursors.entry(schedule.name.clone()).or_default())?;
                let note = schedule.note.clone().or(schedule.paused.then(|| "it is paused".into()));
                if notes.insert(schedule.name.clone(), note.clone()).flatten() != note {
                    note.iter().for_each(|it| {
                        self.context.output.note(format_args!("{}: {it}", schedule.name))
                    });
                }
            }
            self.look()?;
            if self.open.is_empty() && schedules.iter().all(is_over) {
                self.is_killed = schedules.is_empty() || schedules.iter().any(|it| !it.ended);
                return Ok(self);
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    pub(crate) async fn follow_runs(mut self, ids: Vec<String>) -> Result<Self> {
        self.open.extend(ids.into_iter().map(|id| (id, BTreeMap::new())));
        while !self.open.is_empty() {
            tokio::time::sleep(PAUSE).await;
            self.look()?;
        }
        Ok(self)
    }

    pub(crate) fn verdict(self) -> Verdict {
        let named = self.failures.iter().take(NAMED_MAX).map(|(id, why)| format!("\n{id}: {why}"));
        let count = self.failures.len();
        let head = format!("{count} action{} did not succeed", if count == 1 { "" } else { "s" });
        let message = (count > 0).then(|| head + &named.collect::<String>());
        let usual = if message.is_some() { "failed" } else { "succeeded" };
        Verdict { status: if self.is_killed { "killed" } else { usual }, message }
    }

    fn take_new(&mut self, schedule: &str, cursor: &mut Option<String>) -> Result<()> {
        loop {
            let (label, after) = (vec![format!("schedule={schedule}")], cursor.clone());
            let page = self.session.call(ListRuns {
                label,
                after,
                oldest_first: true,
                ..ListRuns::default()
            })?;
            for run in page.runs {
                *cursor = Some(format!("{}:{}", run.key, run.id));
                if run.status.is_open() {
                    self.open.entry(run.id).or_default();
                } else {
                    self.note_end(&run);
                }
            }
            if page.next.is_none() {
                return Ok(());
            }
        }
    }

    fn look(&mut self) -> Result<()> {
        for (id, mut said) in std::mem::take(&mut self.open) {
            let run = self.session.call(GetRun { id: id.clone(), ..GetRun::default() })?.run;
            let graph = self.session.call(GetGraph { id: id.clone(), ..GetGraph::default() });
            let nodes = graph.map(|it| it.nodes).unwrap_or_default().into_iter();
            for node in
                nodes.filter(|it| it.state != "pending" && !["start", "end"].contains(&&*it.kind))
            {
                let line = match (&*node.kind, &node.message) {
                    ("inputs", None) => continue,
                    ("inputs", Some(_)) if node.ended_at.is_some() => continue,
                    ("inputs", Some(message)) => format!("{:<10} {id} is {message}", "waiting"),
                    (kind, message) => {
                        let message =
                            message.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
                        format!("{:<10} {id} {} ({kind}){message}", node.state, node.name)
                    }
                };
                if said.insert(node.name, line.clone()).as_ref() != Some(&line) {
                    self.context.output.note(line);
                }
            }
            if run.status.is_open() {
                self.open.insert(id, said);
            } else {
                self.note_end(&run);
            }
        }
        Ok(())
    }

    fn note_end(&mut self, run: &Run) {
        let graph = GetGraph { id: run.id.clone(), key: Some(run.key), as_of: None };
        let is_skipped = || {
            self.session.call(graph).is_ok_and(|it| it.nodes.iter().all(|it| it.state == "skipped"))
        };
        let word = match run.status {
            Status::Completed if is_skipped() => "skipped",
            Status::Completed => "succeeded",
            Status::Cancelled | Status::Terminated => "killed",
            _ => "failed",
        };
        self.context.output.note(format_args!("{word:<10} {}", run.id));
        self.failures.remove(&run.id);
        if run.status != Status::Completed {
            self.failures.insert(run.id.clone(), run.reason.clone().unwrap_or_else(|| word.into()));
        }
    }
}

pub(crate) struct Verdict {
    status: &'static str,
    message: Option<String>,
}

impl Verdict {
    pub(crate) fn show(self, context: &Context, id: &str) -> Result<Exit> {
        let Self { status, message } = self;
        context.output.show(&json!({"id": id, "status": status, "message": message}), |_| {
            let reason = message.iter().flat_map(|message| message.lines());
            reason
                .fold(format!("{} {status}", plain(id)), |text, line| text + "\n  " + &plain(line))
        })?;
        Ok(if status == "succeeded" { Exit::Success } else { Exit::Unsuccessful })
    }
}
