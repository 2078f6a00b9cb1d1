//! Queued runs keep their limits and their order, streams and debounced events lose and repeat
//! nothing, and an update that awaits gets its own answer.

use std::collections::BTreeMap;

use musher_storage::{MemoryStore, Store};

use super::Checked;
use crate::model::queue::KEY_LABEL;
use crate::model::stream::{Emitted, blob_of};
use crate::model::{Error, EventKind, envelope};
use crate::simulation::build::QUEUES;
use crate::simulation::errands::{DIGEST, ERRAND, Errand, LAPS, ODD, QUEUE};
use crate::simulation::ledger::{Exchange, Ledger, RunRecord, Tick};
use crate::simulation::requests::{Answer, Request};

pub(super) fn check(ledger: &Ledger, store: &MemoryStore) -> Checked {
    let errands: Vec<_> = runs_of(ledger, ERRAND.name()).collect();
    for run in errands.iter().copied().chain(runs_of(ledger, DIGEST.name())) {
        ensure!(run.ending().is_some(), "run {} is stuck after {:?}", run.key, run.entries.last());
    }
    check_places(&errands)?;
    check_order(ledger)?;
    errands.iter().try_for_each(|run| check_stream(ledger, run, store))?;
    check_answers(ledger)
}

fn runs_of<'a>(
    ledger: &'a Ledger,
    workflow: &str,
) -> impl Iterator<Item = &'a RunRecord> + use<'a> {
    let workflow = workflow.to_owned();
    ledger.other_runs.values().filter(move |run| *run.start.workflow == workflow)
}

fn errands(ledger: &Ledger) -> impl Iterator<Item = (&Exchange, &Errand)> {
    ledger.exchanges.iter().filter_map(|exchange| match &exchange.request {
        Request::Errand(errand) => Some((exchange, errand)),
        _ => None,
    })
}

fn admitted_at(run: &RunRecord) -> Option<Tick> {
    run.own().find(|entry| *entry.kind() == EventKind::Admitted).map(|entry| entry.tick)
}

/// A run that is rewound while it is open hands its place to the next of its id.
fn check_places(runs: &[&RunRecord]) -> Checked {
    let limits = QUEUES.iter().find(|queue| queue.name == QUEUE).unwrap();
    for (run, now) in runs.iter().filter_map(|run| Some((run, admitted_at(run)?))) {
        let holds_place = |other: &&&RunRecord| {
            admitted_at(other).is_some_and(|at| at <= now)
                && other.ending().is_none_or(|(closing, _)| closing.tick > now)
        };
        let holders = runs.iter().filter(holds_place);
        let keys: BTreeMap<_, _> =
            holders.map(|it| (&it.id, &it.start.labels[KEY_LABEL])).collect();
        let of_key = keys.values().filter(|key| ***key == run.start.labels[KEY_LABEL]).count();
        let is_within = keys.len() <= limits.concurrency && of_key <= limits.per_key;
        ensure!(is_within, "run {} overfilled its queue with {keys:?}", run.key);
    }
    Ok(())
}

/// In a group, order follows the clock, so it holds only while that moves forward.
fn check_order(ledger: &Ledger) -> Checked {
    let starts: Vec<_> = errands(ledger)
        .filter_map(|(exchange, errand)| match errand {
            Errand::Start { key } => Some((exchange, key, ledger.runs_of(&exchange.id).next()?)),
            _ => None,
        })
        .collect();
    for (first, key, earlier) in &starts {
        let Some((answered, Ok(_))) = first.answer else { continue };
        for (_, _, later) in starts.iter().filter(|it| it.1 == *key && it.0.sent > answered) {
            let is_ordered =
                first.tenure.is_some() || earlier.entries[0].event.at < later.entries[0].event.at;
            let is_in_order = admitted_at(earlier) < admitted_at(later);
            ensure!(is_in_order || !is_ordered, "run {} overtook run {}", later.key, earlier.key);
        }
    }
    Ok(())
}

fn check_stream(ledger: &Ledger, run: &RunRecord, store: &MemoryStore) -> Checked {
    let page = |page| store.blobs(run.key, &[blob_of(page)]).unwrap().pop().flatten();
    let items = (0..).map_while(page).flat_map(|it| envelope::decode::<Vec<Emitted>>(&it).unwrap());
    let laps: Vec<u64> = items.map(|item| item.value.decode().unwrap()).collect();
    let is_whole = match ledger.runs_of(&run.id).count() {
        1 => laps.iter().copied().eq(0..LAPS),
        _ => laps.is_sorted_by(|lap, next| lap + 1 == *next),
    };
    ensure!(is_whole, "run {} emitted {laps:?}", run.key);
    Ok(())
}

fn check_answers(ledger: &Ledger) -> Checked {
    let digests = runs_of(ledger, DIGEST.name());
    let edits: Vec<u64> =
        digests.flat_map(|run| run.start.input.decode::<Vec<_>>().unwrap()).collect();
    for (exchange, errand) in errands(ledger) {
        let is_right = match (errand, exchange.answer.as_ref().map(|(_, answer)| answer)) {
            (Errand::Edit(edit), answer) => {
                let least = usize::from(matches!(answer, Some(Ok(_))));
                (least..=1).contains(&edits.iter().filter(|it| *it == edit).count())
            }
            (Errand::Echo(number), Some(Ok(Answer::Updated(echo)))) => *number == *echo as u64,
            (Errand::Echo(number), Some(Err(Error::Rejected(failure)))) => {
                failure.detail(ODD) == Some(*number)
            }
            (Errand::Start { .. }, Some(Ok(_))) => ledger.runs_of(&exchange.id).next().is_some(),
            (Errand::Rewind(_), Some(Ok(_))) => ledger.runs_of(&exchange.id).count() > 1,
            _ => true,
        };
        ensure!(is_right, "{exchange:?} went wrong; the digests had {edits:?}");
    }
    Ok(())
}
