//! Forking and rewinding runs.

use std::sync::Arc;

use musher_storage::RunKey;

use super::Shard;
use crate::model::{Error, Rewind, Start};
use crate::projection::{Place, Run, Target};
use crate::run::{Rewinding, RunTxn, run_before};

impl Shard {
    /// Starts a run whose history is a copy of another's events before position `length`.
    pub(crate) fn fork(
        &mut self,
        source: &Target,
        length: u32,
        id: Arc<str>,
    ) -> Result<RunKey, Error> {
        if self.newest(&id)?.is_some() {
            return Err(Error::conflict(&*id, "already"));
        }
        self.log.check_room()?;
        if self.holds(&source.id) {
            self.with_target(source, |_| Ok(()))?;
        }
        let key = self.cache.resolve(source, &mut self.log)?.key;
        let mut events = self.cache.history(key, &mut self.log)?;
        run_before(&Run::fold(key, source.id.clone(), &events)?, &events, length, "forked at")?;
        events.truncate(length as usize);
        self.log.copy_values(&mut events, key, self.coming_key())?;
        // Its input now lies in the new run's blobs.
        let then = Run::fold(key, source.id.clone(), &events[..1])?;
        let deadline = then.start.deadline.map(|it| self.clock.now + it.since(then.started_at));
        let start = Start { deadline, parent: None, previous: None, origin: None, ..then.start };
        let at = events[0].at;
        let copy =
            |txn: &mut RunTxn<'_>| txn.copy_history(source.id.clone(), events.into_iter().skip(1));
        Ok(self.begin_history(id, start, at, copy))
    }

    /// Has a run go on from an earlier point, as a new run of its id and its chain.
    pub(crate) fn rewind(&mut self, target: &Target, to: &Rewind) -> Result<(), Error> {
        let key = self.with_target(target, |txn| {
            if txn.run.begun && txn.run.place != Place::Awaited {
                Ok(txn.run.key)
            } else {
                Err(txn.run.cannot("be rewound, since it has yet to begin"))
            }
        })?;
        if self.newest(&target.id)?.is_some_and(|newest| newest.key != key) {
            return Err(Error::conflict(&*target.id, "that was started later"));
        }
        self.log.check_room()?;
        let (events, next) = (self.cache.history(key, &mut self.log)?, self.coming_key());
        let mut run = Run::fold(key, target.id.clone(), &events)?;
        let mut rewinding = Rewinding::plan(&mut run, events, to, &self.registry.payloads)?;
        self.log.copy_values(&mut rewinding.events, key, next)?;
        let first = Run::fold(key, target.id.clone(), &rewinding.events[..1])?;
        let deadline = run.start.deadline.map(|it| self.clock.now + it.since(run.started_at));
        let (previous, origin) = (Some(key), Some(run.origin()));
        let start = Start { deadline, previous, origin, ..first.start };
        self.begin_history(run.id, start, first.started_at, |txn| txn.take_up(rewinding));
        self.update(key, |txn| txn.give_way_to(next));
        Ok(())
    }
}
