//! Deleting finished runs, by age or on request, a few in each commit.
//!
//! The runs of an id go oldest first, so a purge that is cut short leaves a whole, shorter chain.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use musher_storage::{Cursor, Filter, RunKey, Summary, Timestamp};

use super::cache::RunCache;
use super::dedup::awaits_a_sender;
use crate::commit::{Log, Responder};
use crate::model::Error;
use crate::projection::{Run, RunInfo, Target};
use crate::registry::Registry;

const PURGES_PER_COMMIT: usize = 1024;
/// A sweep looks at this many runs in each commit, and more if more have ended, so that it keeps up
/// and yet delays no commit by much.
const SWEPT_PER_COMMIT: usize = 64;
/// Nothing tells a shard that a sender in another partition is done, so it looks again this often.
const SENDER_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Retention {
    rules: Vec<Rule>,
    purges: VecDeque<Purge>,
    /// The commit that has had its share of purges.
    spent_commit: u64,
}

struct Rule {
    workflow: Arc<str>,
    age: Duration,
    /// `None` while time alone will make none of the workflow's runs ready to go.
    next_sweep: Option<Timestamp>,
    cursor: Option<Cursor>,
    /// No finished run that is left has a lower key. Beginning there spares a sweep the rows of all
    /// that have gone, which a store may keep for a while.
    lowest: RunKey,
    /// For each commit that may not be durable yet, the lowest run that it ends.
    unlisted: VecDeque<(u64, RunKey)>,
    ended_since_page: usize,
    /// The first time at which a run that this sweep has left may be ready.
    next_ready: Option<Timestamp>,
    /// Whether a run was left because an earlier run of its id is still there.
    is_held_up: bool,
}

/// One that was asked for.
struct Purge {
    /// Newest first.
    runs: Vec<RunKey>,
    responder: Responder<()>,
    not_before: Option<Timestamp>,
}

/// What retention sees of its shard.
pub(super) struct Runs<'a> {
    pub(super) cache: &'a RunCache,
    pub(super) log: &'a mut Log,
    pub(super) registry: &'a Registry,
    pub(super) now: Timestamp,
    pub(super) is_partition: bool,
    /// Whether a message could come to this run again, or a late result still has its chance.
    pub(super) is_awaited: &'a dyn Fn(RunKey) -> bool,
}

impl Retention {
    pub(super) fn new(registry: &Registry, now: Timestamp) -> Self {
        let rules = registry.workflows.values().filter_map(|def| {
            Some(Rule {
                workflow: def.name.clone(),
                age: def.retention?,
                next_sweep: Some(now),
                cursor: None,
                lowest: RunKey(0),
                unlisted: VecDeque::new(),
                ended_since_page: 0,
                next_ready: None,
                is_held_up: false,
            })
        });
        Self { rules: rules.collect(), purges: VecDeque::new(), spent_commit: 0 }
    }

    pub(super) fn note_closed(&mut self, run: &Run, now: Timestamp, log: &Log) {
        let Some(rule) = self.rules.iter_mut().find(|it| it.workflow == run.start.workflow) else {
            return;
        };
        rule.look_again(now + rule.age.max(rule.pause()));
        (rule.lowest, rule.ended_since_page) =
            (rule.lowest.min(run.key), rule.ended_since_page + 1);
        rule.unlisted.retain(|(commit, _)| !log.is_durable(*commit));
        match rule.unlisted.back_mut().filter(|(commit, _)| *commit == log.number()) {
            Some((_, lowest)) => *lowest = run.key.min(*lowest),
            None => rule.unlisted.push_back((log.number(), run.key)),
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

    /// Gives the place to begin after.
    fn begin_sweep(&mut self, now: Timestamp, log: &Log) -> Option<Cursor> {
        // Runs that have ended in commits still on their way are not listed yet.
        let has_unlisted = log.is_writing() || !log.is_blank();
        (self.next_ready, self.is_held_up) = (has_unlisted.then_some(now), false);
        self.ended_since_page = 0;
        let unlisted = self.unlisted.iter().filter(|(commit, _)| !log.is_durable(*commit));
        let next_lowest = unlisted.map(|(_, run)| *run).min().unwrap_or(RunKey(u64::MAX));
        let RunKey(lowest) = std::mem::replace(&mut self.lowest, next_lowest);
        Some(Cursor::new("", RunKey(lowest.checked_sub(1)?)))
    }

    /// The least time between sweeps, and so about how long a run may outstay its age.
    fn pause(&self) -> Duration {
        (self.age / 20).clamp(Duration::from_millis(250), Duration::from_secs(3600))
    }

    fn finished_runs(&self) -> Filter {
        Filter::all().workflow(&*self.workflow).closed().oldest_first()
    }
}

/// Deleting.
impl Retention {
    /// Deletes every run that has had this id, and answers when the last is gone.
    pub(super) fn purge(&mut self, runs: &mut Runs<'_>, target: &Target, responder: Responder<()>) {
        match runs.chain(target) {
            Ok(runs) => self.purges.push_back(Purge { runs, responder, not_before: None }),
            Err(error) => runs.log.reply(responder, Err(error)),
        }
    }

    pub(super) fn adopt_purges(&mut self, crashed: Self) {
        self.purges = crashed.purges;
    }

    pub(super) fn next_sweep(&self, log: &Log) -> Option<Timestamp> {
        let sweeps = self.rules.iter().filter_map(|rule| rule.next_sweep);
        let next = sweeps.chain(self.purges.iter().filter_map(|purge| purge.not_before)).min();
        next.filter(|_| self.spent_commit != log.number())
    }

    /// Returns whether there was anything to do.
    pub(super) fn step(&mut self, runs: &mut Runs<'_>) -> bool {
        self.spent_commit != runs.log.number() && (self.purge_requested(runs) || self.sweep(runs))
    }

    fn purge_requested(&mut self, runs: &mut Runs<'_>) -> bool {
        let due = self.purges.iter().position(|purge| purge.not_before <= Some(runs.now));
        let Some(mut purge) = due.and_then(|index| self.purges.remove(index)) else { return false };
        let oldest = purge.runs.last().and_then(|oldest| runs.cache.get(*oldest));
        if let Some(run) = oldest.filter(|run| run.has_job_stop_trouble()) {
            let refusal = run.cannot("be purged until its job's `on_stop` has succeeded");
            runs.log.reply(purge.responder, Err(refusal));
            return true;
        }
        let mut purged = 0;
        purge.not_before = None;
        while let Some(&oldest) = purge.runs.last().filter(|_| purged < PURGES_PER_COMMIT) {
            if let Ok(Some(run)) = runs.cache.summary(oldest, runs.log)
                && !runs.may_go(&run)
            {
                purge.not_before = runs.is_partition.then(|| runs.now + SENDER_PAUSE);
                break;
            }
            runs.delete(oldest);
            purge.runs.pop();
            purged += 1;
        }
        if purged > 0 {
            self.note_purged(runs.now);
        }
        if purged == PURGES_PER_COMMIT {
            self.spent_commit = runs.log.number();
        }
        if purge.runs.is_empty() {
            runs.log.reply(purge.responder, Ok(()));
        } else {
            self.purges.push_back(purge);
        }
        purged > 0
    }

    fn sweep(&mut self, runs: &mut Runs<'_>) -> bool {
        let is_due = |rule: &Rule| rule.next_sweep.is_some_and(|time| time <= runs.now);
        let Some(index) = self.rules.iter().position(is_due) else { return false };
        let mut rule = self.rules.remove(index);
        if let Err(error) = self.sweep_page(&mut rule, runs) {
            tracing::error!(%error, workflow = &*rule.workflow, "old runs could not be listed for deletion");
            (rule.cursor, rule.next_sweep) = (None, Some(runs.now + rule.pause()));
            rule.lowest = RunKey(0);
        }
        self.rules.push(rule);
        if self.spent_commit == runs.log.number() {
            self.note_purged(runs.now);
        }
        true
    }

    /// Goes through the finished runs by age, as far as the first that began too late to be old.
    fn sweep_page(&mut self, rule: &mut Rule, runs: &mut Runs<'_>) -> Result<(), Error> {
        let (mut filter, now) = (rule.finished_runs(), runs.now);
        filter.after = rule.cursor.take().or_else(|| rule.begin_sweep(now, runs.log));
        let count = SWEPT_PER_COMMIT + 2 * std::mem::take(&mut rule.ended_since_page);
        let page = runs.log.list(&filter, count.min(PURGES_PER_COMMIT))?;
        rule.cursor = page.next;
        for run in page.runs {
            let old_at = run.closed_at.unwrap_or(run.started_at) + rule.age;
            if run.started_at + rule.age > now {
                rule.look_again(run.started_at + rule.age);
                (rule.cursor, rule.lowest) = (None, rule.lowest.min(run.key));
                break;
            } else if old_at > now || !runs.may_go(&run) {
                rule.look_again(old_at);
            } else if runs.cache.info(RunInfo::decode(run.clone())?.previous, runs.log)?.is_some() {
                rule.is_held_up = true;
            } else {
                runs.delete(run.key);
                self.spent_commit = runs.log.number();
                continue;
            }
            rule.lowest = rule.lowest.min(run.key);
        }
        if rule.cursor.is_none() {
            rule.next_sweep = rule.next_ready.map(|time| time.max(now + rule.pause()));
        }
        Ok(())
    }
}

impl Runs<'_> {
    /// The runs that have had an id, newest first, if they may be purged.
    fn chain(&mut self, target: &Target) -> Result<Vec<RunKey>, Error> {
        let mut run = self.cache.resolve(target, self.log)?;
        if run.status.is_open() {
            let action = "be purged until it has ended".into();
            return Err(Error::WrongStatus { id: run.id, status: run.status, action });
        }
        if run.wake_at.is_some() {
            self.registry.check_online("purge a run that has messages to send or jobs to stop")?;
        }
        let mut chain = vec![run.key];
        while let Some(previous) = self.cache.info(run.previous, self.log)? {
            run = previous;
            chain.push(run.key);
        }
        Ok(chain)
    }

    /// A run that has ended stays until it is durable, its last messages both ways are done, its
    /// jobs are stopped, and a late result has had its chance.
    fn may_go(&mut self, run: &Summary) -> bool {
        let is_in_use = run.wake_at.is_some()
            || self.cache.get(run.key).is_some()
            || (self.is_awaited)(run.key);
        !(is_in_use || (self.is_partition && awaits_a_sender(run, self.log)))
    }

    /// The service's hooks hear of the last run of each id.
    fn delete(&mut self, key: RunKey) {
        let mut announced = None;
        if !self.registry.purge_hooks.is_empty()
            && let Ok(Some(run)) = self.cache.info(Some(key), self.log)
            && let Ok(Some(newest)) = self.cache.newest(&run.id, self.log)
        {
            announced = (newest.key == key).then_some(run);
        }
        self.log.purge(key, announced);
    }
}
