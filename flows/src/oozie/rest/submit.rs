//! Submitting a job.

use std::path::{Path, PathBuf};

use musher::Timestamp;

use super::request::Refusal;
use super::{Answer, Exchange};
use crate::oozie::coordinator::{BUNDLE_PATH, COORDINATOR_PATH};
use crate::oozie::definition::{APPLICATION_PATH, definition_file};
use crate::oozie::files::Location;
use crate::oozie::id::Id;
use crate::oozie::{Properties, Submission, properties};

/// Why the coordinators of a bundle are paused until Oozie's `-start`.
pub(super) const UNSTARTED: &str = "its bundle has been submitted, and not started";

impl Exchange<'_> {
    pub(super) fn submit(&self) -> Result<Answer, Refusal> {
        let starts = match self.request.get("action") {
            None => false,
            Some("start") => true,
            Some(_) => return Err(self.request.unknown("action", "start")),
        };
        if self.request.get("jobtype").is_some() {
            return Err(Refusal::new(
                "E0303",
                "Musher takes no scripts by `jobtype`; submit a workflow",
            ));
        }
        let given = self.request.properties()?;
        if !given.contains_key("user.name") {
            return Err(Refusal::new("E0401", "the property `user.name` is missing; set it"));
        }
        let expanded = properties::expand(&given, self.rest.oozie.settings.limits.bytes);
        let expanded = expanded.map_err(|problem| Refusal::new(problem.code, problem.message))?;
        let kinds = [
            (APPLICATION_PATH, "workflow.xml"),
            (COORDINATOR_PATH, "coordinator.xml"),
            (BUNDLE_PATH, "bundle.xml"),
        ];
        let named: Vec<_> = kinds
            .iter()
            .filter_map(|(name, file)| Some((*name, expanded.get(*name)?, file)))
            .collect();
        let [(kind, written, usual)] = named[..] else {
            let message =
                format!("set one of {APPLICATION_PATH}, {COORDINATOR_PATH} and {BUNDLE_PATH}");
            return Err(Refusal::new("E0302", message));
        };
        let path = self.find(written)?;
        if kind == APPLICATION_PATH {
            return self.submit_workflow(&path, given, starts);
        }
        let file = if path.is_dir() { path.join(usual) } else { path };
        self.submit_coordinators(&file, &given, starts)
    }

    fn submit_workflow(
        &self,
        path: &Path,
        given: Properties,
        starts: bool,
    ) -> Result<Answer, Refusal> {
        self.check_is_allowed(&definition_file(path))?;
        let report = self.rest.oozie.check_job(path, &given);
        if !report.is_valid() {
            return Err((&report).into());
        }
        let job = Submission {
            awaits_start: !starts,
            ..Submission::new(path.to_string_lossy()).properties(given)
        };
        let id = Id::new();
        self.rest.oozie.hand_over(path, job).start(self.client, &id.to_string()).wait()?;
        Ok(Answer::Created(id))
    }

    /// As in Oozie, a coordinator needs no start, and each submission is a job of its own.
    fn submit_coordinators(
        &self,
        path: &Path,
        given: &Properties,
        starts: bool,
    ) -> Result<Answer, Refusal> {
        self.check_is_allowed(path)?;
        let other =
            || Refusal::new("E0701", format!("{} is no coordinator or bundle", path.display()));
        let file = self.rest.oozie.read_coordinators(path, given).ok_or_else(other)?;
        // First, since a report quotes the files.
        file.inputs.iter().filter(|it| it.exists()).try_for_each(|it| self.check_is_allowed(it))?;
        if !file.report.is_valid() {
            return Err((&file.report).into());
        }
        for coordinator in &file.coordinators {
            let workflow = coordinator.workflow.local(&self.rest.oozie.settings.mounts);
            let workflow = workflow.ok().flatten().ok_or_else(|| outside(&coordinator.workflow))?;
            self.check_is_allowed(&definition_file(&workflow))?;
        }
        let name = format!("{}-{}", file.name, Timestamp::now().as_micros());
        let mut id = Id::of_coordinator(&name);
        for coordinator in file.with_id(&name).coordinators {
            let mut schedule = coordinator.schedule();
            id = Id::of_coordinator(&coordinator.id);
            if let Some(bundle) = &coordinator.bundle {
                id = Id::of_bundle(&bundle.id);
                schedule = if starts { schedule } else { schedule.begin_paused(UNSTARTED) };
            }
            self.client.define_schedule(schedule).wait()?;
        }
        Ok(Answer::Created(id))
    }

    /// A path with no scheme is the cluster's, or this machine's, or is relative to the folder. A
    /// path on the cluster that goes through a folder of the served one's name is also looked for there.
    fn find(&self, written: &str) -> Result<PathBuf, Refusal> {
        let here = Location::of_file(self.rest.folder.as_deref().unwrap_or("/".as_ref()));
        let places = [Location::on(Some("hdfs:///"), written).ok(), Some(here.join(written))];
        let local = places
            .iter()
            .flatten()
            .filter_map(|it| it.local(&self.rest.oozie.settings.mounts).ok()?);
        let served = self.rest.folder.as_deref().and_then(|folder| {
            let name = folder.canonicalize().ok()?.file_name()?.to_str()?.to_owned();
            Some(folder.join(written.rsplit_once(&format!("/{name}/"))?.1))
        });
        local
            .chain(served)
            .find(|it| self.check_is_allowed(it).is_ok())
            .ok_or_else(|| outside(written))
    }

    /// Links are followed first. What does not exist is refused alike, so nothing is learnt of it.
    fn check_is_allowed(&self, path: &Path) -> Result<(), Refusal> {
        let mounts = self.rest.oozie.settings.mounts.iter().map(|it| it.folder());
        let mut roots = mounts.chain(self.rest.folder.as_deref()).flat_map(Path::canonicalize);
        let is_allowed =
            path.canonicalize().is_ok_and(|real| roots.any(|root| real.starts_with(root)));
        if is_allowed { Ok(()) } else { Err(outside(path.display())) }
    }
}

fn outside(path: impl std::fmt::Display) -> Refusal {
    let message = format!(
        "`{path}` was not found in the served folder or in a mount; put the application there, or give \
         `musher serve` a `--mount URI=DIR`"
    );
    Refusal::new("E0504", message)
}
