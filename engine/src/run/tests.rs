//! The rules, with no store, executor or engine around them.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use musher_storage::{RunKey, Timestamp};
use musher_worker::StopReason;

use super::{Clock, Effect, Effects, Journal, RunState, RunTxn};
use crate::dispatch::{Change, Ticket};
use crate::model::payload::Payloads;
use crate::model::start::Edition;
use crate::model::{
    Error, Event, EventKind, Failure, FailureKind, OnCancel, OnInterrupt, Payload, Policy, Queue,
    Retry, StallKind, Start,
};
use crate::projection::Run;
use crate::registry::{ActivityType, Registry, check_as};
use crate::work::{Outcome, Report, Token, WorkId};
use crate::workflow::{Decisions, Verdict};

const MINUTE: Duration = Duration::from_secs(60);

impl Journal for Vec<Event> {
    fn append(&mut self, _: &Run, event: &mut Event, _: bool) {
        self.push(event.clone());
    }

    fn read(&mut self, _: &Run) -> Result<Vec<Event>, Error> {
        Ok(self.clone())
    }
}

/// A run whose code has made one call.
struct Subject {
    run: RunState,
    registry: Registry,
    clock: Clock,
    events: Vec<Event>,
    effects: Effects,
    /// How many events have been [read](Self::news).
    read: usize,
}

impl Subject {
    /// Also gives the ticket of its call.
    fn calling(policy: Policy) -> (Self, Ticket) {
        let mut registry = Registry::new();
        let activity = ActivityType {
            name: "step".into(),
            index: 0,
            is_async: false,
            is_job: false,
            poll_interval: None,
            has_on_stop: false,
            check_input: check_as::<u32>,
            check_output: check_as::<u32>,
        };
        registry.activities.push(activity);
        registry.queues.push(Queue::new("narrow").concurrency(1));
        let (build, labels, not_before, deadline, parent, previous, origin, seed, secret) =
            Default::default();
        let (workflow, input, edition) = ("flow".into(), value(0), Edition::LATEST);
        let start = Start {
            workflow,
            input,
            build,
            labels,
            not_before,
            deadline,
            parent,
            previous,
            origin,
            seed,
            edition,
            secret,
        };
        let run = RunState::new(Run::new(RunKey(1), "run".into(), &start), Vec::new());
        let (clock, events, effects) = Default::default();
        let mut subject = Self { run, registry, clock, events, effects, read: 2 };
        subject.apply(|txn| txn.record(EventKind::Started(Box::new(start))));
        let policy = Some(Arc::new(policy.over(&Policy::new().on_cancel(OnCancel::Wait))));
        let call =
            EventKind::ActivityCalled { op: 0, name: "step".into(), input: value(0), policy };
        let effects = subject.decide(Decisions { commands: vec![call], ..Decisions::default() });
        (subject, ticket(effects))
    }

    fn apply<T>(&mut self, rule: impl FnOnce(&mut RunTxn<'_>) -> T) -> Effects {
        let Self { run, registry, clock, events, effects, .. } = self;
        rule(&mut RunTxn {
            run,
            registry,
            clock: *clock,
            is_shutting_down: false,
            journal: events,
            effects,
        });
        let mut left = Effects::default();
        (left.list, left.tickets, left.work) =
            (take(&mut effects.list), take(&mut effects.tickets), take(&mut effects.work));
        left
    }

    fn decide(&mut self, decisions: Decisions) -> Effects {
        self.apply(|txn| {
            assert!(txn.begin_turn().is_ok());
            txn.end_turn(Verdict::Decided(decisions), RunKey(2));
        })
    }

    fn start(&mut self, ticket: Ticket) -> WorkId {
        let effects = self.apply(|txn| txn.start_work(ticket.work));
        assert!(matches!(&effects.work[..], [it] if it.work.id == ticket.work));
        ticket.work
    }

    fn end(&mut self, work: WorkId, outcome: Outcome) -> Effects {
        let at = self.clock.now;
        self.apply(|txn| txn.handle_report(Report::Ended { work, began: at, at, outcome }))
    }

    fn wait(&mut self, time: Duration) {
        self.clock = Clock { now: self.clock.now + time, uptime: self.clock.uptime + time };
    }

    /// Loses all but the history, and takes the run up again.
    fn crash(&mut self) -> Effects {
        let run = Run::fold(RunKey(1), "run".into(), &self.events).unwrap();
        self.run = RunState::new(run, self.events.clone());
        self.apply(|txn| txn.recover(true))
    }

    /// The kinds of the events since this was last asked.
    fn news(&mut self) -> String {
        let new = &self.events[std::mem::replace(&mut self.read, self.events.len())..];
        let name =
            |event: &Event| format!("{:?}", event.kind).split([' ', '(']).next().map(String::from);
        new.iter().filter_map(name).collect::<Vec<_>>().join(" ")
    }

    fn failure(&self) -> &Failure {
        match &self.events.last().unwrap().kind {
            EventKind::OperationFailed { failure, .. } => failure,
            other => panic!("the last event is {other:?}"),
        }
    }
}

fn value(number: u32) -> Payload {
    Payloads::PLAIN.encode(&number, "a number").unwrap()
}

#[track_caller]
fn ticket(effects: Effects) -> Ticket {
    let mut tickets = effects.tickets.into_iter().filter_map(|change| match change {
        Change::Enqueue(ticket) => Some(ticket),
        _ => None,
    });
    tickets.next().expect("nothing was queued")
}

#[test]
fn a_call_is_logged_as_started_only_with_a_slot_and_gives_it_back_with_its_result() {
    let (mut run, ticket) = Subject::calling(Policy::new().priority(7));
    assert_eq!((ticket.priority, run.news()), (7, "".into()));
    let work = run.start(ticket);
    assert_eq!(run.news(), "AttemptStarted");
    let effects = run.end(work, Outcome::Done(value(1)));
    assert!(matches!(effects.tickets[..], [Change::Returned(..), Change::Leave(_)]));
    assert_eq!(run.news(), "AttemptEnded OperationCompleted");
    assert!(run.run.needs_executor() && !run.run.is_active());
}

#[test]
fn a_failure_waits_for_its_retry_with_no_ticket() {
    let (mut run, first) =
        Subject::calling(Policy::new().retry(Retry::forever().first_delay(MINUTE).jitter(0.0)));
    let work = run.start(first);
    run.end(work, Outcome::Failed(Failure::new("busy")));
    assert_eq!(run.run.next_alarm(), Some(Timestamp::EPOCH + MINUTE));
    assert!(run.apply(|txn| assert!(!txn.fire_timer())).tickets.is_empty() && !run.run.is_active());
    run.wait(MINUTE);
    let second = ticket(run.apply(|txn| txn.fire_timer()));
    assert_ne!(second.work, work);
    assert_eq!(run.news(), "AttemptStarted AttemptEnded RetryScheduled RetryDue");
}

#[test]
fn a_timeout_runs_from_the_beginning_and_a_late_success_is_kept() {
    let (mut run, ticket) = Subject::calling(Policy::new().timeout(MINUTE).retry(Retry::never()));
    let work = run.start(ticket);
    assert_eq!(run.run.next_call_alarm(), None);
    run.wait(MINUTE);
    let Clock { now: at, uptime } = run.clock;
    run.apply(|txn| txn.handle_report(Report::Began { work, at, uptime }));
    assert_eq!(run.run.next_call_alarm(), Some(uptime + MINUTE));
    run.wait(MINUTE);
    let Effect::Abandon(abandoned) = run.apply(|txn| txn.fire_call_alarm()).list.remove(0) else {
        panic!("it is awaited")
    };
    assert_eq!(abandoned.reason, Some(StopReason::TimedOut));
    assert!(run.end(work, Outcome::Done(value(1))).tickets.is_empty());
    run.apply(|txn| txn.handle_late_outcome(&abandoned, Outcome::Done(value(1))).unwrap());
    assert_eq!(run.news(), "AttemptStarted AttemptEnded OperationFailed LateResult");
}

#[test]
fn a_slot_that_comes_after_a_pause_starts_nothing() {
    let (mut run, ticket) = Subject::calling(Policy::new());
    run.apply(|txn| txn.pause().unwrap());
    assert!(run.apply(|txn| txn.start_work(ticket.work)).work.is_empty());
    assert_eq!(run.news(), "Paused");
}

#[test]
fn after_a_crash_a_call_needs_a_free_thread_then_runs_alone_then_stalls() {
    let (mut run, mut next) = Subject::calling(Policy::new());
    let mut demands = Vec::new();
    for _ in 0..4 {
        run.start(next);
        next = ticket(run.crash());
        demands.extend(next.demand.map(|it| (it.needs_free_thread, it.is_suspect)));
    }
    assert_eq!(demands, [(true, false), (true, false), (true, true), (true, true)]);
    run.start(next);
    run.crash();
    assert_eq!(run.run.stall.as_ref().map(|stall| stall.kind), Some(StallKind::Crashing));
}

#[test]
fn an_attempt_that_is_taken_back_keeps_its_turn_and_counts_for_nothing() {
    let (mut run, first) = Subject::calling(Policy::new());
    let work = run.start(first);
    let again = ticket(run.apply(|txn| txn.take_back(work)));
    assert!(again.has_waited);
    let effects = run.apply(|txn| txn.start_work(again.work));
    assert!(matches!(&effects.work[..], [it] if it.work.is_first && it.work.round == 0));
    run.decide(Decisions { cancels: vec![0], ..Decisions::default() });
    run.end(again.work, Outcome::NotBegun);
    assert_eq!(run.failure().kind(), FailureKind::Cancelled);
}

#[test]
fn an_attempt_that_is_taken_back_does_not_hide_an_interrupted_one_from_a_deadline() {
    let (mut run, first) = Subject::calling(Policy::new().on_interrupt(OnInterrupt::Repeat));
    run.start(first);
    let second = ticket(run.crash());
    let second = run.start(second);
    let third = ticket(run.end(second, Outcome::NotBegun));
    run.decide(Decisions { cancels: vec![0], ..Decisions::default() });
    let third = run.start(third);
    run.end(third, Outcome::Failed(Failure::cancelled()));
    assert_eq!(run.failure().kind(), FailureKind::Interrupted);
}

#[test]
fn a_job_keeps_its_place_under_a_build_that_lacks_its_code() {
    let (mut run, first) = Subject::calling(Policy::new().queue("narrow"));
    let work = run.start(first);
    run.end(work, Outcome::Submitted(value(7)));
    run.registry.activities.clear();
    let place = ticket(run.crash());
    assert!(place.queue == 1 && place.demand.is_none());
    assert_eq!(run.run.stall.as_ref().map(|stall| stall.kind), Some(StallKind::Unregistered));
}

#[test]
fn a_callback_for_a_call_with_no_attempt_is_refused() {
    let (mut run, ticket) = Subject::calling(Policy::new());
    let token = Token::new(&run.run.start.token_key(), ticket.work.call, 0);
    let events = run.events.len();
    run.apply(|txn| assert!(txn.settle(&token, Ok(value(7))).is_err()));
    assert_eq!(run.events.len(), events);
}

#[test]
#[should_panic(expected = "each event can follow the last")]
fn an_event_that_cannot_follow_stops_the_engine() {
    Subject::calling(Policy::new()).0.apply(|txn| txn.record(EventKind::TimerFired { op: 5 }));
}
