//! Promise 2: no attempt runs twice, and none is handed out once its call has an outcome.

use std::collections::BTreeSet;

use super::Checked;
use crate::model::EventKind;
use crate::simulation::ledger::Ledger;

pub(super) fn check(ledger: &Ledger) -> Checked {
    let mut seen = BTreeSet::new();
    for work in ledger.attempts() {
        ensure!(seen.insert((work.call, work.attempt)), "an attempt ran twice: {work:?}");
        let Some(run) = ledger.runs.get(&work.call.run) else { continue };
        let outcome =
            run.entries.iter().find(|it| it.is_outcome() && it.op() == Some(work.call.op));
        let end = outcome.or(run.ending().map(|(entry, _)| entry));
        // An engine can freeze between logging an attempt and making it. If another has taken the run
        // over meanwhile, history already says that the attempt may have had its effect.
        let is_start = |kind: &EventKind| {
            *kind == EventKind::AttemptStarted { op: work.call.op, attempt: work.attempt }
        };
        let start = run.entries.iter().find(|entry| is_start(entry.kind()));
        let was_replaced =
            start.is_some_and(|it| ledger.was_succeeded(it.gathering.tenure, work.handed_out));
        let is_in_time = end.is_none_or(|end| work.handed_out < end.tick);
        ensure!(is_in_time || was_replaced, "{work:?} came after {end:?}");
    }
    Ok(())
}
