//! Deleting finished runs, by age or on request, a few in each commit.
//!
//! The runs of an id go oldest first, so a purge that is cut short leaves a whole, shorter chain.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use musher_storage::{Cursor, Summary};

use super::{Core, Responder};
use crate::projection::Target;
use crate::setup::Registry;
use crate::{Error, Filter, RunInfo, RunKey, Timestamp};

const PURGES_PER_COMMIT: usize = 1024;
/// Nothing tells a core that a sender in another partition is done, so it looks again this often.
const SENDER_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Retention {
    rules: Vec<Rule>,
    pub(super) requests: VecDeque<Request>,
    /// The commit that has had its share of purges.
    spent_commit: u64,
}

struct Rule {
    workflow: Arc<str>,
    age: Duration,
    /// `None` while time alone will make none of the workflow's runs ready to go.
    next_sweep: Option<Timestamp>,
    cursor: Option<Cursor>,
    /// The first time at which a run that this sweep has left may be ready.
    next_ready: Option<Timestamp>,
    /// Whether a run was left because an earlier run of its id is still there.
    is_held_up: bool,
}

pub(super) struct Request {
    /// Newest first.
    runs: Vec<RunKey>,
    responder: Responder<()>,
    not_before: Option<Timestamp>,
}

impl Retention {
    pub(super) fn new(registry: &Registry, now: Timestamp) -> Self {
        let rules = registry.workflows.values().filter_map(|def| {
            Some(Rule {
                workflow: def.name.clone(),
                age: def.retention?,
                next_sweep: Some(now),
                cursor: None,
                next_ready: None,
                is_held_up: false,
            })
        });
        Self { rules: rules.collect(), requests: VecDeque::new(), spent_commit: 0 }
    }

    pub(super) fn note_closed(&mut self, workflow: &str, now: Timestamp) {
        if let Some(rule) = self.rules.iter_mut().find(|rule| *rule.workflow == *workflow) {
            rule.look_again(now + rule.age.max(rule.pause()));
        }
    }

    /// A run has gone, which may be the one that another was waiting for.
    fn note_purged(&mut self, now: Timestamp) {
        for rule in self.rules.iter_mut().filter(|rule| rule.is_held_up) {
            rule.look_again(now + rule.pause());
        }
    }
}

impl Rule {
    fn look_again(&mut self, by: Timestamp) {
        for time in [&mut self.next_sweep, &mut self.next_ready] {
            *time = Some(time.map_or(by, |time| time.min(by)));
        }
    }

    /// The least time between sweeps, and so about how long a run may outstay its age.
    fn pause(&self) -> Duration {
        (self.age / 20).clamp(Duration::from_millis(250), Duration::from_secs(3600))
    }

    fn finished_runs(&self) -> Filter {
        Filter::all().workflow(&*self.workflow).closed().oldest_first()
    }
}

impl Core {
    /// Deletes every run that has had this id, and answers when the last is gone.
    pub(crate) fn purge(&mut self, target: &Target, responder: Responder<()>) {
        match self.chain(target) {
            Ok(runs) => {
                self.retention.requests.push_back(Request { runs, responder, not_before: None })
            }
            Err(error) => self.reply(responder, Err(error)),
        }
    }

    fn chain(&mut self, target: &Target) -> Result<Vec<RunKey>, Error> {
        let mut run = self.resolve(target)?;
        if run.status.is_open() {
            return Err(Error::WrongStatus {
                id: run.id,
                status: run.status,
                action: "be purged until it has ended".into(),
            });
        }
        if self.is_offline() && run.wake_at.is_some() {
            return Err(Error::Offline("purge a run that has messages to send or jobs to stop"));
        }
        let mut chain = vec![run.key];
        while let Some(previous) = run.previous.map(|key| self.summary(key)).transpose()?.flatten()
        {
            run = RunInfo::decode(previous)?;
            chain.push(run.key);
        }
        Ok(chain)
    }

    pub(super) fn next_sweep(&self) -> Option<Timestamp> {
        let sweeps = self.retention.rules.iter().filter_map(|rule| rule.next_sweep);
        let next =
            sweeps.chain(self.retention.requests.iter().filter_map(|it| it.not_before)).min();
        next.filter(|_| self.retention.spent_commit != self.log.number())
    }

    pub(super) fn purge_some(&mut self) -> bool {
        self.retention.spent_commit != self.log.number() && (self.purge_requested() || self.sweep())
    }

    /// A run that has ended stays until it is durable, its last messages both ways are done, its
    /// jobs are stopped, and a late result has had its chance.
    fn is_settled(&self, run: &Summary) -> bool {
        run.wake_at.is_none()
            && self.residents.get(run.key).is_none()
            && !self.may_meet_a_repeat(run.key)
            && !self.abandoned.has_grace(run.key)
    }

    fn purge_requested(&mut self) -> bool {
        let requests = &mut self.retention.requests;
        let due = requests.iter().position(|request| request.not_before <= Some(self.now));
        let Some(Request { mut runs, responder, .. }) = due.and_then(|it| requests.remove(it))
        else {
            return false;
        };
        let oldest = runs.last().and_then(|oldest| self.residents.get(*oldest));
        if let Some(run) = oldest.filter(|run| self.job_stops.is_troubled(run)) {
            let refusal = run.cannot("be purged until its job's `on_stop` has succeeded");
            self.reply(responder, Err(refusal));
            return true;
        }
        let (mut purged, mut not_before) = (0, None);
        while let Some(&oldest) = runs.last().filter(|_| purged < PURGES_PER_COMMIT) {
            if let Ok(Some(run)) = self.summary(oldest)
                && (!self.is_settled(&run) || self.awaits_a_sender(&run))
            {
                not_before = self.sharing.as_ref().map(|_| self.now + SENDER_PAUSE);
                break;
            }
            self.purge_run(oldest);
            runs.pop();
            purged += 1;
        }
        if purged > 0 {
            self.retention.note_purged(self.now);
        }
        if purged == PURGES_PER_COMMIT {
            self.retention.spent_commit = self.log.number();
        }
        if runs.is_empty() {
            self.reply(responder, Ok(()));
        } else {
            self.retention.requests.push_back(Request { runs, responder, not_before });
        }
        purged > 0
    }

    fn sweep(&mut self) -> bool {
        let due = |rule: &Rule| rule.next_sweep.is_some_and(|time| time <= self.now);
        let Some(index) = self.retention.rules.iter().position(due) else { return false };
        let mut rule = self.retention.rules.remove(index);
        if let Err(error) = self.sweep_page(&mut rule) {
            tracing::error!(%error, workflow = &*rule.workflow, "old runs could not be listed for deletion");
            (rule.cursor, rule.next_sweep) = (None, Some(self.now + rule.pause()));
        }
        self.retention.rules.push(rule);
        if self.retention.spent_commit == self.log.number() {
            self.retention.note_purged(self.now);
        }
        true
    }

    /// Goes through the finished runs by age, as far as the first that began too late to be old.
    fn sweep_page(&mut self, rule: &mut Rule) -> Result<(), Error> {
        let mut filter = rule.finished_runs();
        filter.after = rule.cursor.take();
        if filter.after.is_none() {
            // Runs that have ended in commits still on their way are not listed yet.
            let has_unlisted = self.log.is_writing() || !self.log.is_blank();
            (rule.next_ready, rule.is_held_up) = (has_unlisted.then_some(self.now), false);
        }
        let page = self.log.list(&filter, PURGES_PER_COMMIT)?;
        rule.cursor = page.next;
        for run in page.runs {
            let old_at = run.closed_at.unwrap_or(run.started_at) + rule.age;
            if run.started_at + rule.age > self.now {
                rule.look_again(run.started_at + rule.age);
                rule.cursor = None;
                break;
            } else if old_at > self.now || !self.is_settled(&run) || self.awaits_a_sender(&run) {
                rule.look_again(old_at);
            } else if self.has_earlier_run(&run)? {
                rule.is_held_up = true;
            } else {
                self.purge_run(run.key);
                self.retention.spent_commit = self.log.number();
            }
        }
        if rule.cursor.is_none() {
            rule.next_sweep = rule.next_ready.map(|time| time.max(self.now + rule.pause()));
        }
        Ok(())
    }

    fn purge_run(&mut self, key: RunKey) {
        if !self.registry.purge_hooks.is_empty()
            && let Ok(Some(run)) = self.summary(key)
            && self.newest(&run.id).is_ok_and(|newest| newest.is_some_and(|it| it.key == key))
        {
            self.log.purged.extend(RunInfo::decode(run));
        }
        self.log.purge(key);
    }

    fn has_earlier_run(&mut self, run: &Summary) -> Result<bool, Error> {
        let Some(previous) = RunInfo::decode(run.clone())?.previous else { return Ok(false) };
        Ok(self.summary(previous)?.is_some())
    }
}
