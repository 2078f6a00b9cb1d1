//! Running a test again with a crash at each point where one could come.

use std::cell::RefCell;
use std::sync::Arc;

use musher_storage::Batch;
use musher_worker::catch_panic;
use parking_lot::Mutex;

use crate::activity::Attempt;
use crate::model::{Event, EventKind, StallKind};

thread_local! {
    static PLAN: RefCell<Option<Arc<Mutex<Plan>>>> = const { RefCell::new(None) };
}

/// Runs a test, then runs it again for each commit and each attempt that it made, with the engine
/// crashing right after that one. Returns the number of crashes.
///
/// Build the [`TestEngine`](super::TestEngine), and whatever its activities change, inside `test`.
/// After a crash the engine reopens and replays, and the test's waits go on as if nothing had
/// happened. So its assertions expose an activity that is not idempotent.
///
/// ```
/// # use musher::{Activity, Engine, Workflow, testing::crash_everywhere};
/// # use std::{collections::HashSet, sync::{Arc, Mutex}};
/// # const CHARGE: Activity<u32, ()> = Activity::new("charge");
/// # const ORDER: Workflow<u32, ()> = Workflow::new("order");
/// crash_everywhere(|| {
///     let charges = Arc::new(Mutex::new(HashSet::new()));
///     let bank = charges.clone();
///     let test = Engine::builder()
///         .workflow(ORDER, |ctx, cents| ctx.call(CHARGE, cents))
///         .activity(CHARGE, move |attempt, _| {
///             bank.lock().unwrap().insert(attempt.idempotency_key());
///             Ok(())
///         })
///         .test()
///         .unwrap();
///     test.run(ORDER, "order-1", 999).wait().unwrap();
///     assert_eq!(charges.lock().unwrap().len(), 1);
/// });
/// ```
///
/// # Panics
///
/// Naming the crash, if the test panics or a workflow diverges from its history. Also if the test
/// records nothing, since that would check nothing.
#[track_caller]
#[expect(clippy::panic, reason = "it is an assertion")]
pub fn crash_everywhere(mut test: impl FnMut()) -> usize {
    let mut attempt = |strike_at| {
        let plan = Arc::new(Mutex::new(Plan { strike_at, ..Plan::default() }));
        let outer = PLAN.replace(Some(plan.clone()));
        let outcome = catch_panic(&mut test);
        PLAN.set(outer);
        let Plan { points, struck, divergence, .. } = std::mem::take(&mut *plan.lock());
        let when = struck.map_or("no crash".into(), |place| format!("a crash {place}"));
        match divergence.or(outcome.err()) {
            Some(problem) => Err(format!("with {when}: {problem}")),
            None if points == 0 => {
                Err("the test recorded nothing on a test engine made inside it".into())
            }
            None => Ok(points),
        }
    };
    let checked = attempt(None).and_then(|points| {
        (1..=points).try_for_each(|point| attempt(Some(point)).map(drop)).map(|()| points)
    });
    match checked {
        Ok(points) => points,
        Err(problem) => panic!("{problem}"),
    }
}

pub(super) fn current_plan() -> Option<Arc<Mutex<Plan>>> {
    PLAN.with_borrow(Clone::clone)
}

/// Where to crash in one run of a test, and what was seen on the way.
#[derive(Default)]
pub(super) struct Plan {
    strike_at: Option<usize>,
    points: usize,
    struck: Option<String>,
    divergence: Option<String>,
}

impl Plan {
    pub(super) fn strikes_after_commit(&mut self, batch: &Batch) -> bool {
        let mut last = None;
        for (run, position, bytes) in batch.events() {
            let Ok(Event { kind, .. }) = Event::decode(bytes) else { continue };
            if let EventKind::Stalled { stall, .. } = &kind
                && stall.kind == StallKind::Diverged
            {
                self.divergence
                    .get_or_insert(format!("the workflow is not deterministic: {stall}"));
            }
            last = Some((run, position, kind));
        }
        last.is_some_and(|(run, position, kind)| {
            self.strikes(|| format!("after the commit of event {position} of run {run} ({kind})"))
        })
    }

    pub(super) fn strikes_after_effect(&mut self, attempt: &Attempt) -> bool {
        let (number, name, run) = (attempt.number(), attempt.activity(), attempt.run_id());
        self.strikes(|| format!("after attempt {number} of activity `{name}` in `{run}` ran, but before its outcome was recorded"))
    }

    fn strikes(&mut self, place: impl FnOnce() -> String) -> bool {
        self.points += 1;
        let strikes = self.strike_at == Some(self.points);
        if strikes {
            self.struck = Some(place());
        }
        strikes
    }
}
