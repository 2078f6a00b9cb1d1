//! Bringing a run into memory, recording its events, and letting it go again.

use musher_storage::Summary;

use super::Core;
use super::residents::Resident;
use crate::projection::{Run, Target, follow};
use crate::{Error, Event, EventKind, RunInfo, RunKey};

impl Core {
    /// Works on a run, loading it if need be.
    pub(super) fn visit<T>(
        &mut self,
        key: RunKey,
        work: impl FnOnce(&mut Self, &mut Resident) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut run = match self.residents.take(key) {
            Some(run) => run,
            None => self.load(key)?,
        };
        let result = work(self, &mut run);
        self.put_back(run);
        result
    }

    /// A visit that no caller waits on. A run that cannot be read must not hold up the others.
    pub(super) fn attend(&mut self, key: RunKey, work: impl FnOnce(&mut Self, &mut Resident)) {
        let visited = self.visit(key, |core, run| {
            work(core, run);
            Ok(())
        });
        if let Err(error @ Error::Store(_)) = visited {
            tracing::error!(%error, "a run cannot be read, so it is passed over");
        }
    }

    /// A visit for a request, which takes its place after whatever was already due.
    pub(super) fn visit_target<T>(
        &mut self,
        target: &Target,
        work: impl FnOnce(&mut Self, &mut Resident) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let key = self.resolve(target)?.key;
        self.visit(key, |core, run| {
            while core.ring_run_alarm(run) {}
            work(core, run)
        })
    }

    pub(super) fn resolve(&mut self, target: &Target) -> Result<RunInfo, Error> {
        let newest = self.newest(&target.id)?;
        follow(target, newest, |key| self.summary(key))
    }

    pub(super) fn newest(&mut self, id: &str) -> Result<Option<Summary>, Error> {
        if let Some(run) = self.residents.created_with_id(id) {
            return Ok(Some(run.summary()));
        }
        let stored = self.log.find(id)?;
        Ok(stored.map(|stored| self.residents.get(stored.key).map_or(stored, |run| run.summary())))
    }

    pub(super) fn summary(&mut self, key: RunKey) -> Result<Option<Summary>, Error> {
        match self.residents.get(key) {
            Some(run) => Ok(Some(run.summary())),
            None => self.log.summary(key),
        }
    }

    /// The history of any run. It is empty if the run has been purged.
    pub(super) fn history_of(&mut self, key: RunKey) -> Result<Vec<Event>, Error> {
        match self.residents.get(key) {
            Some(run) => self.log.history(run),
            None => self.log.durable_history(key),
        }
    }

    fn load(&mut self, key: RunKey) -> Result<Box<Resident>, Error> {
        let summary = self.log.summary(key)?.ok_or_else(|| Error::NotFound(format!("#{key}")))?;
        let events = self.log.durable_history(key)?;
        let mut run = Resident::new(Run::fold(key, summary.id, &events)?);
        run.feed = (0..).zip(events).collect();
        run.summarised = Some((run.status(), run.wake_at(), run.detail()));
        run.wake_at().into_iter().for_each(|time| self.agenda.remove((time, key)));
        self.post_mail(&mut run, true);
        self.recover(&mut run);
        Ok(run)
    }

    /// Appends an event to a run's history, and applies it.
    pub(super) fn record(&mut self, run: &mut Resident, kind: EventKind) {
        let at = self.now.max(run.last_at);
        if run.is_open() && run.build != self.registry.build {
            let build = self.registry.build.clone();
            self.append(run, Event { at, kind: EventKind::BuildChanged { build } });
        }
        self.append(run, Event { at, kind });
    }

    pub(super) fn append(&mut self, run: &mut Resident, event: Event) {
        let position = run.length;
        self.log.append(run, &event);
        if let Err(error) = run.run.apply(&event) {
            self.log.fail(format_args!("the engine was about to record {event:?}, but {error}"));
        }
        if std::mem::replace(&mut run.last_commit, self.log.number()) != self.log.number() {
            self.log.touched.push(run.key);
        }
        if event.kind.is_delivery() {
            run.stirred = true;
            if run.has_future || !run.feed.is_empty() || position == 0 {
                run.feed.push((position, event));
            }
        }
    }

    /// Ends a visit, and follows up whatever it changed.
    pub(super) fn put_back(&mut self, mut run: Box<Resident>) {
        let key = run.key;
        self.post_mail(&mut run, false);
        if run.needs_executor() && !self.is_offline() {
            self.turns.enqueue(&mut run);
        } else if !run.has_future {
            run.feed = Vec::new();
        }
        let unchanged = self.log.is_durable(run.last_commit);
        self.residents.put(run);
        if unchanged {
            self.evict_if_idle(key);
        }
        while let Some(oldest) = self.residents.pop_over_budget(self.registry.limits.resident_runs)
        {
            if let Some(run) = self.residents.get_mut(oldest).filter(|run| !run.in_line) {
                self.turns.drop_future(run);
            }
            self.evict_if_idle(oldest);
        }
    }

    /// Lets a run go if the budget does not keep it and the store has all there is to know.
    pub(super) fn evict_if_idle(&mut self, key: RunKey) {
        let idle =
            |run: &Resident| !run.is_busy() && !run.in_line && self.log.is_durable(run.last_commit);
        if self.residents.get(key).is_some_and(idle)
            && !self.residents.is_recent(key)
            && let Some(mut run) = self.residents.remove(key)
        {
            self.turns.drop_future(&mut run);
            run.wake_at().into_iter().for_each(|time| self.agenda.add((time, key)));
        }
    }

    /// Writes the summaries that this commit changes, and tells those who are watching.
    pub(super) fn summarise_touched(&mut self) {
        let touched = std::mem::take(&mut self.log.touched);
        let mut changes = Vec::new();
        for &key in &touched {
            self.notify_watchers(key);
            let Some(run) = self.residents.get_mut(key) else { continue };
            let current = Some((run.status(), run.wake_at(), run.detail()));
            if run.summarised != current {
                let old = std::mem::replace(&mut run.summarised, current);
                if old.is_none_or(|(status, ..)| status != run.status()) {
                    self.meters.count_change(run.status());
                    changes.extend(self.observers.has_subscribers().then(|| run.summary()));
                }
                self.log.put(run.summary());
            }
        }
        self.log.touched = touched;
        self.publish(changes);
    }
}
