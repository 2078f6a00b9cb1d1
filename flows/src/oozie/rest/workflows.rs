//! Workflow jobs, whoever started them.

use std::collections::HashSet;
use std::fmt::Write;

use musher::schedule::run_id;
use musher::{Error, Filter, RunInfo, RunKey, Status};
use serde_json::{Value, json};

use super::request::Refusal;
use super::{Answer, Exchange};
use crate::oozie::coordinator::time;
use crate::oozie::definition::APPLICATION_PATH;
use crate::oozie::id::{Id, Kind};
use crate::oozie::outcome::Outcome;
use crate::oozie::run::{ACTION, PARENT_ID, SHEET, START, SUB_WORKFLOW, Sheet, Stage};
use crate::oozie::{Rerun, WORKFLOW, properties, rerun};
use crate::{Node, NodeState};

/// A list covers this many of the newest runs, of each workflow that runs jobs.
const LISTED_MAX: usize = 10_000;
const SUMMARIES_MAX: usize = 50_000;
/// How much of the end of each try's output a job's log has, and how much it has in all.
const TRY_LOG_BYTES: usize = 256 << 10;
const LOG_BYTES_MAX: usize = 16 << 20;

/// A job without its actions, its properties and its definition.
#[derive(Clone)]
pub(super) struct Summary {
    /// `None` for an action whose job has not begun.
    pub(super) id: Option<String>,
    pub(super) status: &'static str,
    pub(super) stage: Option<Stage>,
    pub(super) missing: Vec<String>,
    name: String,
    user: String,
    group: Option<String>,
    path: Option<String>,
    run: u32,
    parent: Option<String>,
    began_at: Option<musher::Timestamp>,
}

impl Exchange<'_> {
    pub(super) fn list_workflows(&self) -> Result<Answer, Refusal> {
        let known =
            ["name", "user", "group", "status", "id", "text", "startcreatedtime", "endcreatedtime"];
        let wanted = self.request.conditions(&known)?;
        let time = |name| {
            let time = wanted.values(name).last().map(|it| time::parse(it)).transpose();
            time.map_err(|cause| Refusal::new("E0420", cause))
        };
        let (from, to) = (time("startcreatedtime")?, time("endcreatedtime")?);
        let mut filter = from.into_iter().fold(Filter::all(), Filter::started_from);
        if !["SUCCEEDED", "KILLED", "FAILED"].iter().any(|it| wanted.allow_status(it)) {
            filter = filter.open();
        }
        let (mut jobs, mut seen) = (Vec::new(), HashSet::new());
        for workflow in [WORKFLOW.name(), SUB_WORKFLOW.name(), ACTION.name()] {
            for run in self.client.list(filter.clone().workflow(workflow), LISTED_MAX).wait()?.runs
            {
                if !seen.insert(run.id.clone()) || to.is_some_and(|to| run.started_at > to) {
                    continue;
                }
                // One that is purged meanwhile, or no longer replays, must not hide the rest.
                let Ok(job) = self.summary(&run) else { continue };
                let Some(id) = &job.id else { continue };
                let mentions =
                    |text: &String| [&job.name, &job.user, id].iter().any(|it| it.contains(text));
                if wanted.allow("name", &job.name)
                    && wanted.allow("user", &job.user)
                    && wanted.allow("group", job.group.as_deref().unwrap_or_default())
                    && wanted.allow("id", id)
                    && wanted.allow_status(job.status)
                    && wanted.values("text").iter().all(mentions)
                {
                    jobs.push((run, job));
                }
            }
        }
        jobs.sort_by_key(|(run, _)| std::cmp::Reverse((run.started_at, run.key)));
        self.request
            .page("workflows", jobs, 50, |(run, job)| Ok(self.describe(&run, &job)))
            .map(Answer::Json)
    }

    pub(super) fn show_workflow(&self, id: Id, node: Option<&str>) -> Result<Answer, Refusal> {
        let run = self.find_workflow(id)?;
        let (job, sheet) = (self.summary(&run)?, self.sheet(&run)?);
        let name = job.id.clone().ok_or_else(|| Refusal::no_job(id))?;
        let mut nodes: Vec<_> = sheet.nodes.iter().collect();
        nodes.sort_by_key(|(node, ..)| node.started_at);
        let describe = |(node, next, outcome): &(_, _, _)| {
            self.describe_node(&name, &run, node, next, outcome)
        };
        if let Some(node) = node {
            let found = nodes.into_iter().find(|(it, ..)| it.name == node);
            let missing = || Refusal::new("E0605", format!("Action does not exist [{id}@{node}]"));
            return describe(found.ok_or_else(missing)?).map(Answer::Json);
        }
        match self.request.get("show").unwrap_or("info") {
            "info" => {
                let mut info = self.describe(&run, &job);
                info["conf"] = properties::to_xml(&sheet.properties).into();
                info["actions"] =
                    self.request.page("actions", nodes, usize::MAX, describe)?["actions"].take();
                Ok(Answer::Json(info))
            }
            "status" => Ok(Answer::Json(json!({"status": job.status}))),
            "definition" => Ok(Answer::Xml(sheet.definition)),
            "log" => Ok(Answer::Text(self.log(&name, &run, &sheet))),
            _ => Err(self.request.unknown("show", "info, status, definition or log")),
        }
    }

    pub(super) fn steer_workflow(&self, id: Id) -> Result<Answer, Refusal> {
        let run = self.find_workflow(id)?;
        match self.request.get("action").unwrap_or_default() {
            "start" if self.summary(&run)?.status == "PREP" => {
                self.client.by_info(&run).signal_once(START, (), "start").wait()?;
            }
            "start" => {}
            action @ ("suspend" | "resume" | "kill") => self.steer_run(&run.id, action)?,
            "rerun" => {
                let mut given = self.request.properties()?;
                // A rerun reads the file that the job ran from.
                given.remove(APPLICATION_PATH);
                rerun(self.client, &run.id, Rerun::new().properties(given)).wait()?;
            }
            _ => {
                return Err(self
                    .request
                    .unknown("action", "start, suspend, resume, kill or rerun"));
            }
        }
        Ok(Answer::Nothing)
    }

    fn find_workflow(&self, id: Id) -> Result<RunInfo, Refusal> {
        let name = match id.kind {
            Kind::Run => {
                let first = self.client.info(RunKey(id.number)).wait().ok();
                first
                    .filter(|it| Id::of_run(it) == id && it.workflow.starts_with(WORKFLOW.name()))
                    .map(|it| it.id)
            }
            Kind::Action => {
                let (_, coordinator) = self.find_coordinator(id)?;
                Some(run_id(&coordinator.id, id.nominal_time()))
            }
            _ => Some(id.to_string()),
        };
        match self.client.by_id(name.ok_or_else(|| Refusal::no_job(id))?).info().wait() {
            Err(Error::NotFound(_)) => Err(Refusal::no_job(id)),
            found => Ok(found?),
        }
    }

    pub(super) fn sheet(&self, run: &RunInfo) -> Result<Sheet, Refusal> {
        Ok(self.client.by_info(run).query(SHEET, ()).wait()?)
    }

    pub(super) fn summary(&self, run: &RunInfo) -> Result<Summary, Refusal> {
        if let Some(known) = self.rest.summaries.lock().get(&run.key) {
            return Ok(known.clone());
        }
        let sheet = self.sheet(run)?;
        let reached_kill = sheet.nodes.iter().any(|(node, ..)| node.kind == "kill");
        let status = match run.status {
            Status::Completed => "SUCCEEDED",
            Status::Cancelled | Status::Terminated => "KILLED",
            Status::Failed if reached_kill => "KILLED",
            Status::Paused | Status::Stalled => "SUSPENDED",
            status if !status.is_open() => "FAILED",
            _ if sheet.awaits_start => "PREP",
            _ => "RUNNING",
        };
        let property = |name: &str| sheet.properties.get(name).cloned();
        let (id, parent) = match (sheet.stage, &sheet.parent) {
            (Some(Stage::Running), _) => {
                let id = sheet.job_id.clone().unwrap_or_else(|| self.id_of(run).to_string());
                (Some(id), sheet.job_id.as_ref().and(property(PARENT_ID)))
            }
            (Some(_), _) => (None, None),
            (None, parent) => {
                let parent =
                    parent.as_ref().and_then(|it| self.client.by_id(it).info().wait().ok());
                let parent = parent.filter(|it| it.workflow.starts_with(WORKFLOW.name()));
                (
                    Some(self.id_of(run).to_string()),
                    parent.and_then(|it| self.summary(&it).ok()?.id),
                )
            }
        };
        let summary = Summary {
            id,
            status,
            stage: sheet.stage,
            user: property("user.name").unwrap_or_default(),
            group: property("oozie.job.acl").or(property("group.name")),
            path: property(APPLICATION_PATH).or(sheet.file),
            run: sheet.run,
            parent,
            began_at: sheet.nodes.iter().filter_map(|(node, ..)| node.started_at).min(),
            missing: sheet.missing,
            name: sheet.name,
        };
        if !run.status.is_open() {
            let mut summaries = self.rest.summaries.lock();
            if summaries.len() >= SUMMARIES_MAX {
                summaries.clear();
            }
            summaries.insert(run.key, summary.clone());
        }
        Ok(summary)
    }

    /// It stays the same through reruns.
    fn id_of(&self, run: &RunInfo) -> Id {
        let earlier = |run: &RunInfo| self.client.info(run.previous?).wait().ok();
        let first = || std::iter::successors(earlier(run), earlier).last();
        Id::parse(&run.id).unwrap_or_else(|| Id::of_run(first().as_ref().unwrap_or(run)))
    }

    fn describe(&self, run: &RunInfo, job: &Summary) -> Value {
        let id = job.id.as_deref().unwrap_or_default();
        json!({
            "id": id,
            "appName": job.name,
            "appPath": job.path,
            "status": job.status,
            "run": job.run,
            "user": job.user,
            "group": job.group,
            "acl": job.group,
            "conf": null,
            "parentId": job.parent,
            "externalId": null,
            "consoleUrl": self.link(&run.id),
            "createdTime": self.date(run.started_at),
            "startTime": self.date(job.began_at),
            "lastModTime": self.date(run.closed_at.or(job.began_at).unwrap_or(run.started_at)),
            "endTime": self.date(run.closed_at),
            "actions": [],
            "toString": format!("Workflow id[{id}] status[{}]", job.status),
        })
    }

    fn describe_node(
        &self,
        job: &str,
        run: &RunInfo,
        node: &Node,
        next: &Option<String>,
        outcome: &Option<Outcome>,
    ) -> Result<Value, Refusal> {
        let (status, name) = (status_of(node, outcome), &node.name);
        let (output, failure) =
            outcome.as_ref().map_or((None, None), |it| (it.as_ref().ok(), it.as_ref().err()));
        let child = node.child.as_ref().and_then(|it| self.client.by_id(it).info().wait().ok());
        let external_id = match child {
            Some(child) => self.summary(&child)?.id,
            None => output.and_then(|it| it.external_id.clone()).or(Some("-".into())),
        };
        let kind = match &*node.kind {
            "decision" => "switch".into(),
            kind @ ("start" | "end" | "kill" | "fork" | "join") => {
                format!(":{}:", kind.to_uppercase())
            }
            kind => kind.into(),
        };
        let external_status = match status {
            "OK" if node.kind == "decision" => next.as_deref(),
            "OK" => Some(if kind.starts_with(':') || kind == "fs" { "OK" } else { "SUCCEEDED" }),
            "ERROR" => Some("FAILED/KILLED"),
            other => Some(other),
        };
        Ok(json!({
            "id": format!("{job}@{name}"),
            "name": name,
            "type": kind,
            "status": status,
            "conf": null,
            "cred": null,
            "transition": next.as_ref().filter(|it| *it != "null"),
            "data": output.filter(|it| !it.data.is_empty()).map(|it| properties::to_text(&it.data)),
            "stats": null,
            "retries": 0,
            "userRetryCount": node.logs.len().saturating_sub(1),
            "externalId": external_id,
            "externalChildIDs": null,
            "externalStatus": external_status,
            "trackerUri": "-",
            "consoleUrl": self.link(&run.id),
            "errorCode": failure.and_then(|it| it.code()),
            "errorMessage": failure.map(|it| it.message()).or(node.message.as_deref()),
            "startTime": self.date(node.started_at),
            "endTime": self.date(node.ended_at),
            "toString": format!("Action name[{name}] status[{status}]"),
        }))
    }

    /// A line for each node that has been reached, and then what its programs printed.
    pub(super) fn log(&self, job: &str, run: &RunInfo, sheet: &Sheet) -> String {
        let (mut log, mut nodes) = (String::new(), Vec::from_iter(&sheet.nodes));
        nodes.sort_by_key(|(node, ..)| node.started_at);
        for (node, _, outcome) in nodes {
            let time = node.started_at.unwrap_or(run.started_at);
            let (status, note) =
                (status_of(node, outcome), node.message.as_deref().unwrap_or_default());
            _ = writeln!(log, "{time} JOB[{job}] ACTION[{job}@{}] {status} {note}", node.name);
            for name in &node.logs {
                let bytes = TRY_LOG_BYTES.min(LOG_BYTES_MAX.saturating_sub(log.len()));
                let tail =
                    self.rest.oozie.workspace.log(&run.id, name).and_then(|it| it.tail(bytes));
                log += &tail.unwrap_or_else(|cause| format!("[musher] {name}: {cause}\n"));
            }
        }
        log
    }
}

fn status_of(node: &Node, outcome: &Option<Outcome>) -> &'static str {
    match (node.state, outcome) {
        (_, Some(Err(_))) if node.kind != "kill" => "ERROR",
        (_, Some(_)) => "OK",
        (NodeState::Retrying, _) => "USER_RETRY",
        (NodeState::Held, _) => "START_MANUAL",
        (NodeState::Failed, _) => "FAILED",
        (NodeState::Killed, _) => "KILLED",
        _ => "RUNNING",
    }
}
