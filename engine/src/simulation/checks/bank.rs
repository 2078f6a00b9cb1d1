//! Promise 8: each charge in the bank's books, and each accepted signal, has reached the code or is
//! shown as a dropped outcome.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Checked;
use crate::inspect::{DroppedOutcome, History};
use crate::model::payload::Payloads;
use crate::model::{Ending, EventKind};
use crate::projection::{Run, RunInfo};
use crate::simulation::ledger::{Charge, Ledger, RunRecord, holds};
use crate::simulation::workload::{Journal, READ};
use crate::workflow::{Activation, Executor, Mode, Probe, Question, Verdict, Workflows};

pub(super) fn check(ledger: &Ledger, workflows: &Arc<Workflows>) -> Checked {
    let mut executor = Executor::detached(workflows.clone());
    for run in ledger.runs.values() {
        let account = Account::of(run, &mut executor)?;
        let charges = ledger.charges.iter().filter(|(_, charge)| charge.call.run == run.key);
        for (receipt, charge) in charges.filter(|(_, charge)| is_owed(ledger, run, charge)) {
            let is_read = run.entries.iter().any(|entry| match entry.kind() {
                EventKind::ActivityCalled { op, input, .. } if *op == charge.call.op => account
                    .journal
                    .calls
                    .iter()
                    .any(|call| holds(input, &call.0) && call.1 == *receipt),
                _ => false,
            });
            let shown = account.times_shown(run, charge.call.op, receipt);
            // What is read inside a deadline that then gives nothing is shown as well.
            ensure!(
                usize::from(is_read) + shown == 1
                    || (is_overdue(run, charge.call.op) && shown == 1),
                "receipt {receipt} of {charge:?} was read: {is_read}, and is shown {shown} times"
            );
        }
        check_signals(run, &account)?;
    }
    Ok(())
}

/// Whether a deadline cancelled the call, or would have if the code had seen its timer before the
/// call ended.
fn is_overdue(run: &RunRecord, op: u32) -> bool {
    let kinds = || run.entries.iter().map(|entry| entry.kind());
    let is_end = |kind: &EventKind| matches!(kind, EventKind::OperationCompleted { op: it, .. } if *it == op);
    let before = kinds().rev().skip_while(|kind| !is_end(kind));
    let mut unseen = before.take_while(|kind| !kind.is_command());
    kinds().any(|kind| *kind == EventKind::OperationCancelling { op })
        || unseen.any(|kind| matches!(kind, EventKind::TimerFired { .. }))
}

/// What a run's code got, by its own word, and what an operator is shown besides.
struct Account {
    journal: Journal,
    dropped: Vec<DroppedOutcome>,
}

impl Account {
    fn of(record: &RunRecord, executor: &mut Executor) -> Result<Self, String> {
        let events: Vec<_> = record.entries.iter().map(|entry| entry.event.clone()).collect();
        let run = Run::fold(record.key, record.id.clone(), &events).map_err(|it| it.to_string())?;
        let dropped =
            History::new(record.id.to_string(), record.key, events.clone()).dropped_outcomes();
        let info = RunInfo::decode(run.summary()).map_err(|error| error.to_string())?;
        let count = info.dropped_results + info.unread_signals;
        ensure!(count as usize == dropped.len(), "run {} miscounts {dropped:?}", run.key);

        let input = Payloads::PLAIN.encode(&(), "nothing").unwrap();
        let probe = Some(Box::new(Probe { question: Question::Query, name: READ.name, input }));
        let activation = Activation::new(&run, (0..).zip(events).collect(), Mode::Past);
        let journal = match executor.activate(Activation { probe, ..activation }) {
            Verdict::Answered { answer: Ok(journal), .. } => journal.decode().unwrap(),
            _ => Journal::default(),
        };
        Ok(Self { journal, dropped })
    }

    fn times_shown(&self, run: &RunRecord, call: u32, receipt: &u64) -> usize {
        let is_of_call = |it: &&DroppedOutcome| match run.entries[it.position as usize].kind() {
            EventKind::LateResult { op, .. } | EventKind::OperationCompleted { op, .. } => {
                *op == call
            }
            _ => false,
        };
        self.dropped.iter().filter(is_of_call).filter(|it| holds(&it.value, receipt)).count()
    }
}

/// A result that a crash overtakes leaves an attempt that is recorded as interrupted, and promise 3
/// covers that. One that comes after its run has been deleted has nowhere to go.
fn is_owed(ledger: &Ledger, run: &RunRecord, charge: &Charge) -> bool {
    charge.reported.is_some_and(|(tenure, tick)| {
        tick < ledger.tenures[tenure].durable_until
            && run.purged.is_none_or(|(_, gathering)| tick < gathering.from)
    })
}

/// A run that continues hands its signals on, and `messages` checks that.
fn check_signals(run: &RunRecord, account: &Account) -> Checked {
    if matches!(run.ending(), Some((_, Ending::Continued(_)))) {
        return Ok(());
    }
    let shown: BTreeSet<_> = account.dropped.iter().map(|outcome| outcome.position).collect();
    let is_certain = !run
        .own()
        .any(|entry| matches!(entry.kind(), EventKind::SignalsUnread { is_certain: false, .. }));
    // The replay here reads on past events that a forced end kept from the code.
    let is_cut_short = run.ending().is_some_and(|(closing, ending)| {
        let mut before = run.entries[..closing.position as usize].iter().rev();
        let last = before.find(|it| it.kind().is_delivery() || it.kind().is_command());
        ending.is_forced() && last.is_some_and(|it| it.kind().is_delivery())
    });
    let is_certain = is_certain && !is_cut_short;
    for (place, (entry, value)) in run.signals().enumerate() {
        let is_read = account.journal.signals.get(place) == Some(&value);
        let is_shown = shown.contains(&entry.position);
        let is_right = if is_certain { is_read != is_shown } else { is_read || is_shown };
        ensure!(is_right, "{entry:?} of run {} was read: {is_read}, shown: {is_shown}", run.key);
    }
    let hidden = run.garbled().find(|entry| !entry.is_copy && !shown.contains(&entry.position));
    ensure!(hidden.is_none(), "run {} does not show {hidden:?}", run.key);
    Ok(())
}
