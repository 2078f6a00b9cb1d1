//! Coordinator jobs and bundles, which are schedules.

use std::collections::BTreeMap;
use std::path::Path;

use musher::schedule::{ScheduleStatus, run_id};
use musher::{Error, RunInfo, Status, Timestamp};
use serde_json::{Value, json};

use super::request::Refusal;
use super::submit::UNSTARTED;
use super::{Answer, Exchange};
use crate::oozie::coordinator::{
    Actions, BUNDLE_LABEL, BUNDLE_PATH, COORDINATOR_PATH, Coordinator, Frequency,
};
use crate::oozie::id::Id;
use crate::oozie::rerun::start_all_again;
use crate::oozie::run::{ACTION, Order, Stage};
use crate::oozie::{Rerun, TIMED_OUT, encoding, properties};

const CLOSED: [&str; 5] = ["SUCCEEDED", "KILLED", "FAILED", "TIMEDOUT", "SKIPPED"];
/// How many of its newest actions a coordinator's log has.
const LOGGED_ACTIONS: usize = 20;

type Job = (ScheduleStatus, Coordinator);

impl Exchange<'_> {
    pub(super) fn list_coordinators(&self) -> Result<Answer, Refusal> {
        let wanted = self.request.conditions(&["name", "user", "status", "id", "frequency"])?;
        let mut jobs = Vec::new();
        for job in self.coordinators(|_| true)? {
            let info = self.describe_coordinator(&job)?;
            let fields = [
                ("name", "coordJobName"),
                ("user", "user"),
                ("status", "status"),
                ("id", "coordJobId"),
                ("frequency", "frequency"),
            ];
            let is_wanted = fields
                .iter()
                .all(|(name, key)| wanted.allow(name, info[key].as_str().unwrap_or_default()));
            jobs.extend(is_wanted.then_some(info));
        }
        self.request.page("coordinatorjobs", jobs, 50, Ok).map(Answer::Json)
    }

    pub(super) fn list_bundles(&self) -> Result<Answer, Refusal> {
        let wanted = self.request.conditions(&["name", "user", "status", "id"])?;
        let mut bundles = BTreeMap::<_, Vec<_>>::new();
        for job in self.coordinators(|it| it.labels.contains_key(BUNDLE_LABEL))? {
            bundles.entry(job.0.labels.get(BUNDLE_LABEL).cloned()).or_default().push(job);
        }
        let mut jobs = Vec::new();
        for members in bundles.values().rev() {
            let info = self.describe_bundle(members)?;
            let fields = [
                ("name", "bundleJobName"),
                ("user", "user"),
                ("status", "status"),
                ("id", "bundleJobId"),
            ];
            let is_wanted = fields
                .iter()
                .all(|(name, key)| wanted.allow(name, info[key].as_str().unwrap_or_default()));
            jobs.extend(is_wanted.then_some(info));
        }
        self.request.page("bundlejobs", jobs, 50, Ok).map(Answer::Json)
    }

    pub(super) fn show_coordinator(&self, id: Id) -> Result<Answer, Refusal> {
        let job = self.find_coordinator(id)?;
        let runs = || job.1.runs(self.client, Timestamp::EPOCH..=Timestamp::MAX, usize::MAX).wait();
        match self.request.get("show").unwrap_or("info") {
            "info" => {}
            "status" => return Ok(Answer::Json(json!({"status": self.status_of(&job.0)?}))),
            "definition" => return self.definition(&job.1.file, &job.1),
            "log" => {
                let chosen = self.scope()?.map(|it| job.1.choose(self.client, &it).wait());
                return self.log_of(&job.1, chosen.unwrap_or_else(runs)?);
            }
            _ => return Err(self.request.unknown("show", "info, status, definition or log")),
        }
        let (wanted, mut actions) = (self.request.conditions(&["status", "status!"])?, Vec::new());
        let wants_closed = CLOSED.iter().any(|it| wanted.allow_status(it));
        for (time, run) in runs()? {
            let is_wanted = match self.request.get("filter") {
                None => true,
                Some(_) if !wants_closed && !run.status.is_open() => false,
                Some(_) => wanted.allow_status(self.status_of_action(&run)?),
            };
            let number = is_wanted.then(|| job.1.frequency.number_of(time)).flatten();
            actions.extend(number.map(|number| (number, time, run)));
        }
        if self.request.get("order") == Some("desc") {
            actions.reverse();
        }
        let describe = |(number, time, run)| self.describe_action(&job.1, number, time, &run);
        let (mut info, mut page) = (
            self.describe_coordinator(&job)?,
            self.request.page("actions", actions, 1000, describe)?,
        );
        (info["actions"], info["total"]) = (page["actions"].take(), page["total"].take());
        Ok(Answer::Json(info))
    }

    pub(super) fn show_action(&self, id: Id, text: &str) -> Result<Answer, Refusal> {
        let (_, coordinator) = self.find_coordinator(id)?;
        let missing = || Refusal::new("E0605", format!("Action does not exist [{id}@{text}]"));
        let number = text.parse().map_err(|_| missing())?;
        let time = coordinator.frequency.time_of(number).ok_or_else(missing)?;
        let run = match self.client.by_id(run_id(&coordinator.id, time)).info().wait() {
            Err(Error::NotFound(_)) => return Err(missing()),
            found => found?,
        };
        match self.request.get("show").unwrap_or("info") {
            "info" => self.describe_action(&coordinator, number, time, &run).map(Answer::Json),
            "status" => Ok(Answer::Json(json!({"status": self.status_of_action(&run)?}))),
            "log" => self.log_of(&coordinator, vec![(time, run)]),
            _ => Err(self.request.unknown("show", "info, status or log")),
        }
    }

    pub(super) fn show_bundle(&self, id: Id) -> Result<Answer, Refusal> {
        let members = self.find_bundle(id)?;
        let mut info = self.describe_bundle(&members)?;
        match (self.request.get("show").unwrap_or("info"), members.first()) {
            ("info", _) => Ok(Answer::Json(info)),
            ("status", _) => Ok(Answer::Json(json!({"status": info["status"].take()}))),
            ("definition", Some((_, first @ Coordinator { bundle: Some(bundle), .. }))) => {
                self.definition(&bundle.file, first)
            }
            _ => Err(self.request.unknown("show", "info, status or definition")),
        }
    }

    pub(super) fn steer_coordinator(&self, id: Id) -> Result<Answer, Refusal> {
        let (schedule, coordinator) = self.find_coordinator(id)?;
        let actions = self.scope()?;
        let chosen = |actions| coordinator.choose(self.client, actions).wait();
        match (self.request.get("action").unwrap_or_default(), &actions) {
            ("coord-rerun", Some(actions)) => self.rerun(chosen(actions)?)?,
            (action @ ("suspend" | "resume" | "kill"), Some(actions)) => {
                chosen(actions)?.iter().try_for_each(|(_, run)| self.steer_run(&run.id, action))?;
            }
            (action @ ("start" | "suspend" | "resume" | "kill"), None) => {
                return self.steer_schedule(&schedule, action).map(|()| Answer::Nothing);
            }
            _ => {
                return Err(self
                    .request
                    .unknown("action", "suspend, resume, kill, or coord-rerun with a `scope`"));
            }
        }
        let describe = |(time, run): (_, RunInfo)| {
            self.describe_action(&coordinator, coordinator.frequency.number_of(time)?, time, &run)
                .ok()
        };
        let runs = actions.as_ref().map(chosen).transpose()?.unwrap_or_default();
        Ok(Answer::Json(json!({"actions": Vec::from_iter(runs.into_iter().filter_map(describe))})))
    }

    fn scope(&self) -> Result<Option<Actions>, Refusal> {
        match (self.request.get("type"), self.request.get("scope").map(String::from)) {
            (Some("action"), Some(scope)) => Ok(Some(Actions::Numbers(scope))),
            (Some("date"), Some(scope)) => Ok(Some(Actions::Dates(scope))),
            (None, None) => Ok(None),
            _ => Err(self.request.unknown("type", "action or date, with a `scope`")),
        }
    }

    pub(super) fn steer_bundle(&self, id: Id) -> Result<Answer, Refusal> {
        let (members, action) =
            (self.find_bundle(id)?, self.request.get("action").unwrap_or_default());
        if ["start", "suspend", "resume", "kill"].contains(&action) {
            members.iter().try_for_each(|(schedule, _)| self.steer_schedule(schedule, action))?;
            return Ok(Answer::Nothing);
        }
        if action != "bundle-rerun" {
            return Err(self
                .request
                .unknown("action", "start, suspend, resume, kill or bundle-rerun"));
        }
        let names: Vec<_> =
            self.request.get("coord-scope").iter().flat_map(|it| it.split(',')).collect();
        let is_named = |name: &str| names.is_empty() || names.iter().any(|it| it.trim() == name);
        let dates =
            self.request.get("date-scope").unwrap_or("1970-01-01T00:00Z::9999-01-01T00:00Z");
        let (dates, mut runs) = (Actions::Dates(dates.into()), Vec::new());
        for (_, coordinator) in members.iter().filter(|(_, it)| is_named(&it.name)) {
            runs.extend(coordinator.choose(self.client, &dates).wait()?);
        }
        self.rerun(runs).map(|()| Answer::Nothing)
    }

    /// As in Oozie, outputs are deleted first, unless the request says otherwise.
    fn rerun(&self, actions: Vec<(Timestamp, RunInfo)>) -> Result<(), Refusal> {
        if actions.is_empty() {
            return Err(Refusal::new("E1018", "no action is in that scope"));
        }
        let mut how = Rerun::new().properties(self.request.properties()?);
        how.refreshes = self.request.is_set("refresh");
        let how = match (self.request.is_set("failed"), self.request.is_set("nocleanup")) {
            (true, _) => how,
            (_, true) => how.skip_nodes(Vec::<String>::new()),
            _ => how.clean_up(),
        };
        let (client, runs): (_, Vec<_>) =
            (self.client.clone(), actions.into_iter().map(|(_, run)| run).collect());
        Ok(self
            .client
            .in_steps(async move { start_all_again(&client, &runs, &how).await })
            .wait()?)
    }

    /// A kill pauses too, so that a served coordinator stays still when its file is read again.
    fn steer_schedule(&self, status: &ScheduleStatus, action: &str) -> Result<(), Refusal> {
        let schedule = self.client.schedule(&status.name);
        let is_over = self.is_over(status)?;
        match action {
            "start" if status.note.as_deref() == Some(UNSTARTED) => {
                return Ok(schedule.resume().wait()?);
            }
            _ if action == "start" || is_over => return Ok(()),
            "resume" => schedule.resume().wait()?,
            _ => schedule.pause().wait()?,
        }
        if action == "kill" {
            schedule.withdraw("it has been killed").wait()?;
            schedule.cancel_backfill().wait()?;
        }
        // An action that was ordered before the pause is yet to be listed.
        let began = std::time::Instant::now();
        while !schedule.unstarted().wait()?.is_empty() && began.elapsed().as_secs() < 2 {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        let open = self.client.list(schedule.runs().open(), 10_000).wait()?;
        open.runs.iter().try_for_each(|run| self.steer_run(&run.id, action))
    }

    /// The newest first, as far as their names tell.
    fn coordinators(
        &self,
        is_wanted: impl Fn(&ScheduleStatus) -> bool,
    ) -> Result<Vec<Job>, Refusal> {
        let all = self.client.schedules().wait()?.into_iter().rev();
        let read = |it: ScheduleStatus| {
            let order = self.client.schedule(&it.name).input::<Order>().wait()?;
            Ok((it, order.coordinator))
        };
        all.filter(|it| it.workflow == ACTION.name() && !it.stalled && is_wanted(it))
            .map(read)
            .collect()
    }

    pub(super) fn find_coordinator(&self, id: Id) -> Result<Job, Refusal> {
        let found = self.coordinators(|it| Id::of_coordinator(&it.name).stamp == id.stamp)?;
        found.into_iter().next().ok_or_else(|| Refusal::no_job(id))
    }

    fn find_bundle(&self, id: Id) -> Result<Vec<Job>, Refusal> {
        let is_member = |it: &ScheduleStatus| {
            it.labels.get(BUNDLE_LABEL).is_some_and(|it| Id::of_bundle(it) == id)
        };
        let members = self.coordinators(is_member)?;
        if members.is_empty() {
            Err(Refusal::no_job(id))
        } else {
            Ok(members.into_iter().rev().collect())
        }
    }

    fn definition(&self, file: &Path, coordinator: &Coordinator) -> Result<Answer, Refusal> {
        let source = encoding::read_xml(file, &self.rest.oozie.settings.limits)
            .map_err(|it| Refusal::from(&it))?;
        Ok(Answer::Xml(coordinator.secrets.mask(source.text())))
    }

    fn log_of(
        &self,
        coordinator: &Coordinator,
        runs: Vec<(Timestamp, RunInfo)>,
    ) -> Result<Answer, Refusal> {
        let mut log = String::new();
        for (time, run) in &runs[runs.len().saturating_sub(LOGGED_ACTIONS)..] {
            let (id, status, sheet) =
                (coordinator.action_id(*time), self.status_of_action(run)?, self.sheet(run)?);
            log +=
                &format!("{} ACTION[{id}] {status} {}\n", run.started_at, sheet.missing.join(" "));
            log += &self.log(sheet.job_id.as_ref().unwrap_or(&run.id), run, &sheet);
        }
        Ok(Answer::Text(log))
    }

    fn status_of_action(&self, run: &RunInfo) -> Result<&'static str, Refusal> {
        let job = self.summary(run)?;
        Ok(match (job.stage, job.status) {
            (Some(Stage::Waiting), "RUNNING") => "WAITING",
            (Some(Stage::Ready), "RUNNING") => "READY",
            (Some(Stage::Skipped), "SUCCEEDED") => "SKIPPED",
            (Some(Stage::TimedOut), "FAILED") => "TIMEDOUT",
            (_, status) => status,
        })
    }

    fn is_over(&self, schedule: &ScheduleStatus) -> Result<bool, Refusal> {
        let is_idle = schedule.active.is_empty() && schedule.queued == 0;
        Ok(schedule.has_ended(Timestamp::now()) && is_idle && !self.is_rerun(schedule)?)
    }

    /// Whether one of its actions is being run again.
    fn is_rerun(&self, schedule: &ScheduleStatus) -> Result<bool, Refusal> {
        let open = self.client.schedule(&schedule.name).runs().open();
        Ok(self.client.list(open, 1).wait()?.runs.iter().any(|run| run.previous.is_some()))
    }

    fn status_of(&self, schedule: &ScheduleStatus) -> Result<String, Refusal> {
        let (now, runs) = (Timestamp::now(), self.client.schedule(&schedule.name).runs());
        let unsuccessful =
            [Status::Failed, Status::Cancelled, Status::Terminated, Status::TimedOut];
        let unsuccessful = self.client.list(
            unsuccessful.into_iter().fold(runs.clone(), |it, status| it.status(status)),
            1000,
        );
        let is_newest = |run: &RunInfo| {
            self.client.by_id(&run.id).info().wait().is_ok_and(|it| it.key == run.key)
        };
        let mut errors = unsuccessful.wait()?.runs.into_iter().filter(is_newest).peekable();
        let suffix = if errors.peek().is_some() { "WITHERROR" } else { "" };
        if !self.is_over(schedule)? {
            let is_ahead = schedule.last.is_none()
                && schedule.upcoming(now).next().is_some_and(|it| it.run_after > now);
            return Ok(match schedule.paused {
                _ if schedule.withdrawn && self.is_rerun(schedule)? => format!("RUNNING{suffix}"),
                _ if schedule.withdrawn => "KILLED".into(),
                true if schedule.note.as_deref() == Some(UNSTARTED) => "PREP".into(),
                true if is_ahead => "PREPSUSPENDED".into(),
                true => format!("SUSPENDED{suffix}"),
                false if is_ahead => "PREP".into(),
                false => format!("RUNNING{suffix}"),
            });
        }
        let has_success =
            !self.client.list(runs.status(Status::Completed), 1).wait()?.runs.is_empty();
        let errors = errors
            .take(if has_success { 1 } else { usize::MAX })
            .map(|run| self.status_of_action(&run));
        let ends =
            errors.chain(has_success.then_some(Ok("SUCCEEDED"))).collect::<Result<Vec<_>, _>>()?;
        let is_killed = schedule.withdrawn && ends.contains(&"KILLED");
        Ok(if is_killed { "KILLED" } else { sum_up(&ends) }.into())
    }

    fn describe_coordinator(&self, (schedule, coordinator): &Job) -> Result<Value, Refusal> {
        let (id, status) =
            (Id::of_coordinator(&coordinator.id).to_string(), self.status_of(schedule)?);
        let (frequency, unit) = match &coordinator.frequency {
            Frequency::Steps(steps) => (steps.count.to_string(), json!(steps.unit)),
            Frequency::Cron(cron) => (cron.written.clone(), json!("CRON")),
        };
        let (controls, given) = (&coordinator.controls, &coordinator.properties);
        let masked =
            given.iter().map(|(name, it)| (name.clone(), coordinator.secrets.mask(it))).collect();
        let next = schedule.upcoming(Timestamp::now()).next().map(|it| it.logical_date);
        Ok(json!({
            "coordJobId": id,
            "coordJobName": coordinator.name,
            "coordJobPath": given.get(COORDINATOR_PATH).cloned().unwrap_or_else(|| coordinator.file.display().to_string()),
            "coordExternalId": null,
            "bundleId": coordinator.bundle.as_ref().map(|it| Id::of_bundle(&it.id).to_string()),
            "conf": properties::to_xml(&masked),
            "status": status,
            "executionPolicy": controls.execution,
            "frequency": frequency,
            "timeUnit": unit,
            "timeZone": coordinator.zone,
            "concurrency": controls.concurrency,
            "mat_throttling": controls.throttle,
            "timeOut": controls.timeout.as_secs() / 60,
            "startTime": self.date(coordinator.start),
            "endTime": self.date(coordinator.end),
            "lastAction": self.date(schedule.last.map(|it| it.logical_date)),
            "nextMaterializedTime": self.date(next),
            "pauseTime": null,
            "user": given.get("user.name"),
            "group": given.get("oozie.job.acl"),
            "acl": given.get("oozie.job.acl"),
            "consoleUrl": null,
            "actions": [],
            "total": 0,
            "toString": format!("Coordinator application id[{id}] status[{status}]"),
        }))
    }

    fn describe_action(
        &self,
        coordinator: &Coordinator,
        number: u64,
        time: Timestamp,
        run: &RunInfo,
    ) -> Result<Value, Refusal> {
        let (job, status) = (self.summary(run)?, self.status_of_action(run)?);
        let id = Id::of_coordinator(&coordinator.id);
        Ok(json!({
            "id": format!("{id}@{number}"),
            "coordJobId": id.to_string(),
            "actionNumber": number,
            "type": null,
            "status": status,
            "nominalTime": self.date(time),
            "createdTime": self.date(run.started_at),
            "lastModifiedTime": self.date(run.closed_at.unwrap_or(run.started_at)),
            "externalId": job.id,
            "externalStatus": null,
            "missingDependencies": job.missing.join("#"),
            "pushMissingDependencies": null,
            "createdConf": null,
            "runConf": null,
            "trackerUri": null,
            "consoleUrl": self.link(&run.id),
            "errorCode": (status == "TIMEDOUT").then_some(TIMED_OUT),
            "errorMessage": run.reason.as_ref().map(|it| coordinator.secrets.mask(it)),
            "toString": format!("CoordinatorAction name[{id}@{number}] status[{status}]"),
        }))
    }

    fn describe_bundle(&self, members: &[Job]) -> Result<Value, Refusal> {
        let Some((_, first @ Coordinator { bundle: Some(bundle), .. })) = members.first() else {
            return Ok(Value::Null);
        };
        let jobs = members
            .iter()
            .map(|it| self.describe_coordinator(it))
            .collect::<Result<Vec<_>, _>>()?;
        let statuses: Vec<_> = jobs.iter().filter_map(|it| it["status"].as_str()).collect();
        let has_errors =
            statuses.iter().any(|it| it.ends_with("ERROR") || ["KILLED", "FAILED"].contains(it));
        let is_any = |start| statuses.iter().any(|it| it.starts_with(start));
        let status = match ["RUNNING", "SUSPENDED", "PREPSUSPENDED", "PREP"]
            .into_iter()
            .find(|it| is_any(*it))
        {
            Some(open @ ("RUNNING" | "SUSPENDED")) if has_errors => format!("{open}WITHERROR"),
            Some(open) => open.into(),
            None => sum_up(&statuses).into(),
        };
        let id = Id::of_bundle(&bundle.id).to_string();
        Ok(json!({
            "bundleJobId": id,
            "bundleJobName": bundle.name,
            "bundleJobPath": first.properties.get(BUNDLE_PATH).cloned().unwrap_or_else(|| bundle.file.display().to_string()),
            "bundleExternalId": null,
            "conf": null,
            "status": status,
            "timeUnit": "MINUTE",
            "timeOut": 0,
            "kickoffTime": self.date(bundle.kick_off),
            "startTime": self.date(members.iter().map(|(_, it)| it.start).min()),
            "endTime": self.date(members.iter().map(|(_, it)| it.end).max()),
            "pauseTime": null,
            "user": first.properties.get("user.name"),
            "group": null,
            "acl": null,
            "consoleUrl": null,
            "toString": format!("Bundle id[{id}] status[{status}]"),
            "bundleCoordJobs": jobs,
        }))
    }
}

/// The status of a job whose parts have ended in these ways.
fn sum_up(ends: &[&str]) -> &'static str {
    let alike =
        ["SUCCEEDED", "KILLED", "FAILED"].into_iter().find(|it| ends.iter().all(|end| end == it));
    alike.unwrap_or("DONEWITHERROR")
}
