//! Finding what people have not been told.
//!
//! All that a watcher holds is a cache. A new one reads the store, and finds the same.

use std::collections::BTreeMap;
use std::time::Duration;

use musher::{Client, Error, Filter, RunInfo, RunKey, Status, Subscription, Timestamp};
use serde::{Deserialize, Serialize};

use super::standing::{Survey, Told};
use super::{Alert, Alerts, Kind};
use crate::pipeline::{self, DAG_LABEL, SCHEDULE_LABEL};
use crate::{dag, oozie};

/// A run's end is stamped before it is durable, so it may be seen only this much later.
const MARGIN: Duration = Duration::from_secs(60);
const PAGE: usize = 1000;

/// What people have been told.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Known {
    pub(super) channels: Vec<String>,
    /// All runs that ended before this have been seen to, and of later ones, those in `told`.
    since: Timestamp,
    told: Vec<(RunKey, Timestamp)>,
    /// By subject, the latest failure that no success has followed.
    pub(super) failing: BTreeMap<String, Failed>,
    /// By matter, what still holds.
    pub(super) standing: BTreeMap<String, Told>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Failed {
    workflow: String,
    /// The label that its subject comes from.
    label: Option<String>,
    closed_at: Timestamp,
}

#[derive(Default)]
pub(super) struct Watcher {
    changes: Option<Subscription<RunInfo>>,
    failures: BTreeMap<RunKey, RunInfo>,
    /// By subject, the latest to have started.
    successes: BTreeMap<String, RunInfo>,
    survey: Survey,
}

impl Known {
    pub(super) fn as_of(since: Timestamp) -> Self {
        let (channels, told, failing, standing) = Default::default();
        Self { channels, since, told, failing, standing }
    }
}

impl Failed {
    fn of(run: &RunInfo) -> Self {
        let label = [SCHEDULE_LABEL, DAG_LABEL].into_iter().find(|it| run.labels.contains_key(*it));
        let (workflow, label) = (run.workflow.clone(), label.map(Into::into));
        Self { workflow, label, closed_at: closed_at(run) }
    }

    fn is_mended_by(&self, success: &RunInfo) -> bool {
        success.started_at >= self.closed_at
    }
}

impl Watcher {
    /// The alerts that are due, and what is known once they are sent. It gives `None` for no news.
    pub(super) fn look(
        &mut self,
        alerts: &Alerts,
        client: &Client,
        before: &Known,
        now: Timestamp,
    ) -> Result<Option<(Known, Vec<Alert>)>, Error> {
        if self.follow_changes().is_none() {
            self.read_store(client, before)?;
        }
        let channels = alerts.channels.keys().cloned().collect();
        let mut known = Known { channels, ..before.clone() };
        let mut due = self.new_failures(&mut known, now);
        due.extend(self.mends(&mut known, now));
        due.extend(self.survey.compare(alerts, client, &mut known, now)?);
        let is_of_use = |subject: &String, run: &mut RunInfo| {
            closed_at(run) + MARGIN >= now || before.failing.contains_key(subject)
        };
        if due.is_empty() && known == *before {
            self.successes.retain(is_of_use);
            return Ok(None);
        }
        known.since = known.since.max(now - MARGIN);
        known.told.retain(|(_, closed_at)| *closed_at >= known.since);
        Ok(Some((known, due)))
    }

    /// Gives `None` if some may have been missed.
    fn follow_changes(&mut self) -> Option<()> {
        let mut changes = self.changes.take()?;
        while let Some(run) = changes.try_recv().ok()? {
            self.note(run);
        }
        self.changes = Some(changes);
        Some(())
    }

    fn read_store(&mut self, client: &Client, known: &Known) -> Result<(), Error> {
        let changes = client.changes().wait()?;
        for_each(client, Filter::all().status(Status::Failed).status(Status::TimedOut), |run| {
            if closed_at(&run) >= known.since {
                self.note(run);
            }
        })?;
        let mut failing = known.failing.clone();
        failing.extend(
            self.failures.values().map(|run| (pipeline::name_of(run).into(), Failed::of(run))),
        );
        for (subject, Failed { workflow, label, closed_at }) in failing {
            let later = Filter::all().workflow(workflow).started_from(closed_at);
            let later = label.into_iter().fold(later, |it, label| it.label(label, &subject));
            let page = client.list(later.status(Status::Completed), 10).wait()?;
            page.runs.into_iter().for_each(|run| self.note(run));
        }
        self.changes = Some(changes);
        Ok(())
    }

    fn note(&mut self, run: RunInfo) {
        match run.status {
            _ if pipeline::is_helper(&run.workflow) => {}
            Status::Failed | Status::TimedOut => _ = self.failures.insert(run.key, run),
            Status::Completed => {
                let subject = pipeline::name_of(&run);
                if self.successes.get(subject).is_none_or(|it| it.started_at <= run.started_at) {
                    self.successes.insert(subject.into(), run);
                }
            }
            _ => {}
        }
    }

    /// One for each subject, however many of its runs have failed.
    fn new_failures(&mut self, known: &mut Known, now: Timestamp) -> Vec<Alert> {
        known.told.iter().for_each(|(run, _)| _ = self.failures.remove(run));
        self.failures.retain(|_, run| closed_at(run) >= known.since);
        let mut runs: Vec<_> = self.failures.values().collect();
        runs.sort_by_key(|run| run.closed_at);
        let mut due = BTreeMap::<String, Alert>::new();
        for run in runs {
            let has_timed_out = run.status == Status::TimedOut
                || run.reason.as_ref().is_some_and(|it| {
                    it.starts_with(dag::TIMEOUT_MESSAGE) || it.starts_with(oozie::TIMEOUT_MESSAGE)
                });
            let kind = if has_timed_out { Kind::TimedOut } else { Kind::Failed };
            let mut alert = Alert::of_run(kind, run, now);
            alert.count += due.get(&alert.subject).map_or(0, |earlier| earlier.count);
            known.told.push((run.key, closed_at(run)));
            known.failing.insert(alert.subject.clone(), Failed::of(run));
            due.insert(alert.subject.clone(), alert);
        }
        due.into_values().collect()
    }

    fn mends(&self, known: &mut Known, now: Timestamp) -> Vec<Alert> {
        let is_mended = |subject: &String, failed: &mut Failed| {
            self.successes.get(subject).is_some_and(|success| failed.is_mended_by(success))
        };
        let mended = known.failing.extract_if(.., is_mended);
        let describe = |run: &RunInfo| {
            let reason = format!("the run {} has completed", run.id);
            Alert { mended: true, reason, ..Alert::of_run(Kind::Failed, run, now) }
        };
        mended.filter_map(|(subject, _)| self.successes.get(&subject)).map(describe).collect()
    }
}

fn closed_at(run: &RunInfo) -> Timestamp {
    run.closed_at.unwrap_or(run.started_at)
}

pub(super) fn for_each(
    client: &Client,
    mut filter: Filter,
    mut visit: impl FnMut(RunInfo),
) -> Result<(), Error> {
    loop {
        let page = client.list(filter.clone(), PAGE).wait()?;
        page.runs.into_iter().for_each(&mut visit);
        filter.after = page.next;
        if filter.after.is_none() {
            return Ok(());
        }
    }
}
