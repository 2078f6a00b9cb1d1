//! Whether an instance runs, by all of Airflow's rules that look at other tasks of its run.

use super::progress::{Key, Progress};
use super::relations::Relations;
use crate::dag::model::{Length, Role};
use crate::dag::rule::{Tally, TriggerRule, Verdict};

pub(super) struct Judge<'a> {
    pub(super) relations: &'a Relations,
    pub(super) progress: &'a [Progress],
}

impl Judge<'_> {
    /// `unpaired` tallies the tasks straight before it, but for those of its own mapped group.
    pub(super) fn verdict(&self, key: Key, unpaired: Tally) -> Verdict {
        let verdicts = [self.by_setups(key), self.by_rule(key, unpaired), self.by_sources(key)];
        let mut gravest_first = [Verdict::UpstreamFailed, Verdict::Skip, Verdict::Wait].into_iter();
        gravest_first.find(|it| verdicts.contains(it)).unwrap_or_else(|| {
            let mut scope = self.relations.scopes[key.task].iter();
            let mut sources = self.relations.sources(key.task).filter(|_| key.index.is_none());
            let is_due = scope.all(|task| self.tally(key, *task).is_done())
                && sources.all(|task| self.progress[task].has_ended());
            if is_due { Verdict::Run } else { Verdict::Wait }
        })
    }

    /// How many instances a task has, or else the task whose result gives no length.
    pub(super) fn length<'a>(&self, length: &'a Length) -> Result<usize, &'a str> {
        let each = |parts: &'a [Length]| parts.iter().map(|it| self.length(it)).collect();
        let all = |parts| Result::<Vec<_>, _>::map(each(parts), Vec::into_iter);
        let length = match length {
            Length::Fixed(length) => Some(*length as usize),
            Length::Of(name) => {
                let task = self.relations.find(name).ok_or(&**name)?;
                let is_mapped = self.relations.tasks[task].expansion.is_some();
                Some(self.progress[task].result_count(is_mapped).ok_or(&**name)?)
            }
            Length::Product(parts) => all(parts)?.reduce(usize::saturating_mul),
            Length::Shortest(parts) => all(parts)?.min(),
            Length::Longest(parts) => all(parts)?.max(),
            Length::Sum(parts) => all(parts)?.reduce(usize::saturating_add),
        };
        Ok(length.unwrap_or(0))
    }

    fn by_rule(&self, key: Key, unpaired: Tally) -> Verdict {
        let task = &self.relations.tasks[key.task];
        let mut tally = unpaired;
        if task.expansion.as_ref().is_some_and(|it| it.group.is_some()) {
            let paired =
                task.upstream.iter().filter(|it| self.relations.are_paired(key.task, **it));
            tally = paired.fold(tally, |sum, before| sum + self.tally(key, *before));
        }
        match task.rule.verdict(tally) {
            Verdict::Run if task.rule == TriggerRule::AllDoneSetupSuccess => {
                let is_setup = |it: &&usize| self.relations.tasks[**it].role == Role::Setup;
                let setups = task.upstream.iter().filter(is_setup);
                TriggerRule::OneSuccess.verdict(setups.map(|it| self.tally(key, *it)).sum())
            }
            verdict => verdict,
        }
    }

    /// A setup straight before it counts only by its trigger rule.
    fn by_setups(&self, key: Key) -> Verdict {
        let task = &self.relations.tasks[key.task];
        let holds = |it: &&usize| task.rule != TriggerRule::Always && !task.upstream.contains(it);
        let setups = self.relations.setups[key.task].iter().filter(holds);
        TriggerRule::AllSuccess.verdict(setups.map(|setup| self.tally(key, *setup)).sum())
    }

    /// Whatever its rule, a task cannot be expanded with what another has failed to give.
    fn by_sources(&self, key: Key) -> Verdict {
        let sources = self.relations.sources(key.task).map(|it| &self.progress[it]);
        TriggerRule::AllSuccess
            .verdict(sources.filter(|it| !it.is_expanded()).map(Progress::tally).sum())
    }

    /// The instances of another task that bear on this one.
    fn tally(&self, key: Key, other: usize) -> Tally {
        let progress = &self.progress[other];
        if !progress.is_expanded() || !self.relations.are_paired(key.task, other) {
            return progress.tally();
        }
        match key.index {
            Some(_) => Tally::of(progress.instance(key.index).map(|it| it.node.state).into_iter()),
            None if self.relations.tasks[key.task].rule.needs_one() => progress.tally(),
            // It is expanded at once, so that each instance can go ahead by itself.
            None => Tally::default(),
        }
    }
}
