//! Promise 1: no answer, notification or activity reveals an event before it is durable.

use super::Checked;
use crate::client::Settled;
use crate::model::{Ending, Error, EventKind};
use crate::simulation::ledger::{Entry, Exchange, Ledger, RunRecord, Tick, holds};
use crate::simulation::requests::{Answer, Request};
use crate::simulation::workload::Journal;
use crate::work::Role;

pub(super) fn check(ledger: &Ledger) -> Checked {
    for exchange in &ledger.exchanges {
        if let Some((tick, answer)) = &exchange.answer {
            let evidence = Evidence { ledger, exchange, tick: *tick };
            let is_backed = match answer {
                Ok(answer) => evidence.backs(answer),
                Err(error) => evidence.backs_error(error),
            };
            ensure!(is_backed, "nothing durable backs {exchange:?}");
        }
    }
    for work in &ledger.executions {
        let entries = ledger.runs.get(&work.call.run).map_or(&[][..], |run| &run.entries);
        let mut durable = entries.iter().filter(|entry| entry.tick < work.handed_out);
        let is_backed = durable.any(|entry| match (entry.kind(), work.role) {
            (EventKind::AttemptStarted { op, attempt }, Role::Attempt) => {
                (*op, *attempt) == (work.call.op, work.attempt)
            }
            (EventKind::JobSubmitted { op, .. }, Role::PollJob)
            | (EventKind::JobStopping { op, .. }, Role::StopJob) => *op == work.call.op,
            _ => false,
        });
        ensure!(is_backed, "nothing durable backs {work:?}");
    }
    Ok(())
}

/// What was durable when an answer came.
struct Evidence<'a> {
    ledger: &'a Ledger,
    exchange: &'a Exchange,
    tick: Tick,
}

impl Evidence<'_> {
    fn backs(&self, answer: &Answer) -> bool {
        use EventKind::*;
        match (&self.exchange.request, answer) {
            (Request::Start(launch), Answer::Started { is_new }) => {
                let is_this = |it: &EventKind| matches!(it, Started(start) if holds(&start.input, &launch.plan));
                (if *is_new { self.has_new(is_this) } else { self.has(|_| true) })
                    && launch.signal.is_none_or(|signal| self.has_signal(signal.value))
            }
            (Request::Signal(signal), _) => self.has_signal(signal.value),
            (Request::Garble, _) => self.has_new(|it| matches!(it, SignalReceived { .. })),
            (Request::Update(update), Answer::Updated(count)) => {
                self.runs().any(|run| self.has_update(run, update.value, *count))
            }
            (Request::Query, Answer::Journal(journal)) => self.runs().any(|run| self.shows(run, journal)),
            (_, Answer::Journal(journal)) => self.runs().any(|run| {
                let is_result = |it: &EventKind| matches!(it, Closed(Ending::Completed(output)) if holds(output, journal));
                self.entries(run).any(|entry| is_result(entry.kind())) && self.shows(run, journal)
            }),
            (_, Answer::Changed(key, status)) => self.ledger.runs.get(key).or(self.ledger.other_runs.get(key)).is_some_and(|run| {
                run.statuses.iter().any(|(tick, it)| *tick < self.tick && it == status)
            }),
            (Request::Follow | Request::Terminate, _) => self.has(|it| matches!(it, Closed(_))),
            (Request::Cancel, _) => self.has(|it| matches!(it, CancelRequested | Closed(_))),
            (Request::Pause, _) => self.has(|it| matches!(it, Paused { .. })),
            (Request::RetryNow { op }, _) => self.has_new(|it| *it == RetryDue { op: *op }),
            (Request::Supply { value, .. }, _) => self.has_result(*value),
            (Request::Callback { result: Ok(value), .. }, Answer::Settled(Settled::Now)) => self.has_result(*value),
            (Request::Callback { result: Ok(value), .. }, Answer::Settled(Settled::TooLate | Settled::Superseded)) => {
                self.has(|it| matches!(it, LateResult { output, .. } if holds(output, value)))
            }
            (Request::Callback { token, .. }, _) => {
                self.has(|it| matches!(it, AttemptEnded { op, .. } if *op == token.call.op))
            }
            (Request::Fork { to, .. }, _) => {
                self.ledger.runs_of(to).any(|run| self.entries(run).next().is_some())
            }
            (Request::Schedule, _) => self.ledger.other_runs.values().any(|run| self.entries(run).next().is_some()),
            // A group repeats a purge whose answer was lost, and then the run's absence has to do.
            (Request::Purge, _) if self.exchange.tenure.is_none() && self.backs_error(&Error::NotFound(String::new())) => true,
            (Request::Purge, _) => self.runs().any(|run| run.was_purged_before(self.tick)),
            (Request::Resume | Request::SkipSignal { .. }, _) => self.has(|_| true),
            // They have a checker of their own.
            (Request::Errand(_), _) => true,
            _ => false,
        }
    }

    fn backs_error(&self, error: &Error) -> bool {
        match error {
            Error::Unsuccessful { status, .. } => {
                self.has(|it| matches!(it, EventKind::Closed(ending) if ending.status() == *status))
            }
            Error::WrongStatus { .. } | Error::Conflict { .. } => self.has(|_| true),
            // One run that was there all along, and so should have been found, is enough.
            Error::NotFound(_) => !self.runs().any(|run| {
                run.entries[0].tick < self.exchange.sent
                    && self.ledger.chain(run).all(|run| !run.was_purged_before(self.tick))
                    && !matches!(self.exchange.request, Request::Follow)
            }),
            _ => true,
        }
    }

    /// The runs of the id that the request may have met.
    fn runs(&self) -> impl Iterator<Item = &RunRecord> {
        self.ledger
            .runs_of(&self.exchange.id)
            .filter(|run| !run.was_purged_before(self.exchange.sent))
    }

    fn entries<'a>(&self, run: &'a RunRecord) -> impl Iterator<Item = &'a Entry> {
        run.entries.iter().take_while(|entry| entry.tick < self.tick)
    }

    fn has(&self, wanted: impl Fn(&EventKind) -> bool) -> bool {
        self.runs().flat_map(|run| self.entries(run)).any(|entry| wanted(entry.kind()))
    }

    fn has_new(&self, wanted: impl Fn(&EventKind) -> bool) -> bool {
        let mut entries = self.runs().flat_map(|run| self.entries(run));
        entries.any(|entry| entry.tick > self.exchange.sent && wanted(entry.kind()))
    }

    fn has_signal(&self, sent: u64) -> bool {
        self.has(|it| matches!(it, EventKind::SignalReceived { value, .. } if holds(value, &sent)))
    }

    fn has_result(&self, value: u64) -> bool {
        self.has_new(|it| matches!(it, EventKind::OperationCompleted { output, .. } if holds(output, &value)))
    }

    fn has_update(&self, run: &RunRecord, value: u64, count: usize) -> bool {
        self.updates(run).get(count - 1) == Some(&value)
            && self.entries(run).any(|entry| {
                matches!(entry.kind(), EventKind::UpdateAnswered { output, .. } if holds(output, &count))
            })
    }

    fn updates(&self, run: &RunRecord) -> Vec<u64> {
        let updates = self.entries(run).filter_map(|entry| match entry.kind() {
            EventKind::UpdateAccepted { input, .. } => input.decode().ok(),
            _ => None,
        });
        updates.collect()
    }

    /// Whether the code saw its signals and updates in order, and each call's own result.
    fn shows(&self, run: &RunRecord, journal: &Journal) -> bool {
        let signals = run.signals().filter(|(entry, _)| entry.tick < self.tick);
        let signals: Vec<_> = signals.map(|(_, value)| value).collect();
        let operations = run.operations();
        let calls = operations.values().filter_map(|entries| {
            let last = entries.last().filter(|entry| entry.tick < self.tick)?;
            match (entries[0].kind(), last.kind()) {
                (
                    EventKind::ActivityCalled { input, .. },
                    EventKind::OperationCompleted { output, .. },
                ) => input.decode().ok().zip(output.decode().ok()),
                _ => None,
            }
        });
        let calls: Vec<(u64, u64)> = calls.collect();
        signals.starts_with(&journal.signals)
            && self.updates(run).starts_with(&journal.updates)
            && journal.calls.iter().all(|call| calls.contains(call))
    }
}
