//! Replaying, in the background, the runs that an engine has found open.
//!
//! A sleeping run meets a new build only when it wakes, which may be weeks after the deploy.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use metrics::gauge;
use musher_storage::{Filter, Status, Timestamp};

use super::Client;
use crate::model::{BuildCheck, Error, Stall};
use crate::projection::{Run, RunInfo, fetch_values, read_events};

/// Recovery goes first.
const DELAY: Duration = Duration::from_secs(2);
/// The check takes one part in this many of a core.
const SHARE: u32 = 10;
const WORK_BETWEEN_PAUSES: Duration = Duration::from_millis(10);
const PAGE: usize = 256;

impl Client {
    /// What this engine's build will do to the runs that were open when it started.
    ///
    /// Each engine replays those on a thread of its own, with a tenth of a core, and changes none
    /// of them. Runs that have stalled already are left out.
    pub fn build_check(&self) -> BuildCheck {
        self.registry().build_check.lock().clone()
    }

    /// `pause` waits, and says whether to go on.
    pub(crate) fn check_build(&self, opened_at: Timestamp, pause: impl Fn(Duration) -> bool) {
        let (broken, is_finished) = (gauge!("musher_broken_runs"), gauge!("musher_build_checked"));
        is_finished.set(0);
        broken.set(0);
        let (registry, mut resumed) = (self.registry(), None::<Instant>);
        let mut filter = Some(Filter::all().open().oldest_first().started_before(opened_at));
        let mut rest = || {
            let worked = resumed.map(|since| since.elapsed());
            worked.is_some_and(|worked| worked < WORK_BETWEEN_PAUSES) || {
                let goes_on = pause(worked.map_or(DELAY, |worked| worked * (SHARE - 1)));
                resumed = Some(Instant::now());
                goes_on
            }
        };
        while let Some(unchecked) = filter.take() {
            let list = || patiently(|| self.list(unchecked.clone(), PAGE).wait(), &pause);
            let page = match rest().then(list).flatten() {
                Some(Ok(page)) => page,
                Some(Err(error)) => return tracing::error!(%error, "the build cannot be checked"),
                None => return,
            };
            filter = page.next.map(|cursor| unchecked.after(cursor));
            for run in page.runs.iter().filter(|run| run.status != Status::Stalled) {
                let replay = || patiently(|| self.replay(run), &pause);
                let Some(replayed) = rest().then(replay).flatten() else { return };
                let stall = replayed.unwrap_or_else(|it| Some(Stall::undecodable(it)));
                let mut check = registry.build_check.lock();
                check.runs += 1;
                if let Some(stall) = stall.filter(|_| self.link.check_open().is_ok())
                    && check.add_broken(&run.workflow, &run.id, &stall)
                {
                    tracing::error!(run = run.id, reason = %stall, "this build will stall a run");
                }
                broken.set(check.broken as f64);
            }
        }
        is_finished.set(1);
        let mut check = registry.build_check.lock();
        check.is_finished = true;
        if check.broken > 0 {
            tracing::error!("{check}");
        }
    }

    fn replay(&self, run: &RunInfo) -> Result<Option<Stall>, Error> {
        let key = run.key;
        let read = self.read(move |store, _| {
            let mut events = read_events(store, key)?;
            fetch_values(store, key, &mut events).map(|()| events)
        });
        let events = read.wait()?;
        // It may have been purged since it was listed, or have ended or stalled.
        if events.is_empty() {
            return Ok(None);
        }
        let run = Run::fold(key, run.id.as_str().into(), &events)?;
        let is_wanted = run.is_open() && run.check_safe_to_replay().is_ok();
        let check = || self.replayer().check_run(&run, events, &mut BTreeSet::new()).err();
        Ok(is_wanted.then(check).flatten())
    }
}

/// Tries until the store answers, or the check is to stop.
fn patiently<T>(
    read: impl Fn() -> Result<T, Error>,
    pause: impl Fn(Duration) -> bool,
) -> Option<Result<T, Error>> {
    loop {
        match read() {
            Err(error) if error.may_pass() => pause(DELAY).then_some(())?,
            answer => return Some(answer),
        }
    }
}
