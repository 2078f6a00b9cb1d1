//! All that the outside world saw of one order, held against what its histories say.

use std::collections::BTreeMap;

use musher::{AttemptEnd, Ending, EventKind, Status};

use super::books::Books;
use super::record::Record;
use super::{Execution, History, Request, Verdict, quote, require, violation};
use crate::plan::Errand;
use crate::workload::{Conduct, DELAY, Kind, Line, Order};

#[derive(Clone)]
pub struct Account {
    order: Order,
    answers: BTreeMap<Request, String>,
    executions: Vec<Execution>,
    /// How many of those were in earlier lives.
    before_crash: usize,
    record: Option<Record>,
    pub books: Books,
    /// Whether a lack of room keeps it from finishing in this life.
    pub is_postponed: bool,
}

impl Account {
    pub fn new(order: Order) -> Self {
        Self {
            order,
            answers: BTreeMap::new(),
            executions: Vec::new(),
            before_crash: 0,
            record: None,
            books: Books::default(),
            is_postponed: false,
        }
    }

    pub fn begin_life(&mut self) {
        self.before_crash = self.executions.len();
        self.is_postponed = false;
        self.books.begin_life();
    }

    /// What its client has yet to do.
    pub fn errand(&self) -> Option<Errand> {
        let judged = self.record.is_some();
        let purge_is_due = self.order.purge && !self.answers.contains_key(&Request::Purge);
        // Retention may have deleted an ephemeral run, so its client cannot come back to it.
        (self.order.kind != Kind::Ephemeral && (!judged || purge_is_due)).then(|| Errand {
            order: self.order.clone(),
            acknowledged: self.answers.keys().copied().collect(),
            token: self.executions.last().and_then(|execution| execution.token.clone()),
            resumed: true,
            judged,
        })
    }

    pub fn acknowledge(&mut self, request: Request, answer: String) -> Verdict {
        if let Request::Update(number) = request {
            let due = (number + 1).to_string();
            require!(answer == due, Results, "{request:?} was answered {answer}, not {due}");
        }
        let earlier = self.answers.entry(request).or_insert_with(|| answer.clone());
        require!(*earlier == answer, Results, "{request:?} was answered {earlier}, then {answer}");
        Ok(())
    }

    pub fn execute(&mut self, new: Execution) -> Verdict {
        let Execution { task, attempt, at, .. } = &new;
        require!(task.not_before <= Some(*at), Timers, "{task:?} ran at {at}, before its timer");
        let is_same = |old: &Execution| old.task.step == task.step && old.attempt == *attempt;
        let forgotten = self.executions[..self.before_crash].iter().any(is_same);
        require!(
            !forgotten,
            DurableReplies,
            "attempt {attempt} of {task:?} ran, and was forgotten"
        );
        for old in self.executions.iter().filter(|old| old.task.step == task.step) {
            require!(old.attempt != *attempt, NoRepeats, "attempt {attempt} of {task:?} ran twice");
            require!(task.conduct != Conduct::AtMostOnce, Attempts, "{task:?} ran twice");
            let same_key = old.idempotency_key == new.idempotency_key;
            require!(same_key, IdempotencyKeys, "the key changed from {old:?} to {new:?}");
        }
        // An attempt that timed out can be slow enough to begin after its run has ended.
        if let Some(record) = &self.record {
            check_granted(record, &new)?;
        }
        self.executions.push(new);
        Ok(())
    }

    /// Checks that the histories hold every request that was acknowledged.
    pub fn check_acknowledged(&self, histories: &[History]) -> Verdict {
        for (&request, answer) in &self.answers {
            let mut events = histories.iter().flatten();
            let recorded = match request {
                Request::Event(at) => events.nth(at as usize).map(quote).as_ref() == Some(answer),
                _ => events.any(|event| records(&event.kind, request)),
            };
            require!(recorded, DurableReplies, "{request:?} was acknowledged, and is not recorded");
        }
        Ok(())
    }

    pub fn end(&mut self, histories: &[History]) -> Verdict {
        self.check_acknowledged(histories)?;
        if self.order.kind.is_payment() {
            return self.end_payment(histories);
        }
        let record = Record::read(histories)?;
        self.executions.iter().try_for_each(|execution| check_granted(&record, execution))?;
        for call in record.calls.values() {
            let task = &call.task;
            for (attempt, end) in (1..).zip(&call.attempts) {
                let ran = self.executions.iter().any(|e| e.task == *task && e.attempt == attempt);
                let credited = *end == AttemptEnd::Succeeded;
                let is_job = task.conduct == Conduct::AwaitsCallback;
                require!(ran || !credited || is_job, OneOutcome, "{task:?} succeeded unseen");
            }
        }
        let (fired, due) = (record.timers_fired, self.order.timers());
        require!(fired == due, Timers, "{fired} timers fired, not {due}");
        if self.order.kind == Kind::Delayed {
            let (due, ran) = (histories[0][0].at + DELAY, self.executions.first().map(|it| it.at));
            require!(ran >= Some(due), Timers, "it was to begin at {due}, and ran at {ran:?}");
        }
        self.check_result(&record)?;
        self.record = Some(record);
        Ok(())
    }

    fn end_payment(&mut self, histories: &[History]) -> Verdict {
        let record = Record::of_endings(histories);
        self.check_endings(&record)?;
        self.books.check(self.answers.get(&Request::Result).map_or("", |it| it), histories)?;
        self.record = Some(record);
        Ok(())
    }

    fn check_endings(&self, record: &Record) -> Verdict {
        let (ended, endings) = (&record.endings, self.order.endings());
        require!(*ended == endings, Results, "its runs ended as {ended:?}, not {endings:?}");
        Ok(())
    }

    fn check_result(&self, record: &Record) -> Verdict {
        let text = |line| match line {
            Line::Message(number) => Ok(number.to_string()),
            Line::Step(step) => match record.calls.get(&step) {
                Some(call) => Ok(call.outcome.clone()),
                None => Err(violation!(Results, "step {step} was never called")),
            },
        };
        let lines = self.order.lines().into_iter().map(text).collect::<Verdict<Vec<_>>>()?;
        self.check_endings(record)?;
        let due = match record.endings[0] {
            Status::Completed => lines.join("; "),
            status => status.to_string(),
        };
        let result = self.answers.get(&Request::Result);
        require!(result == Some(&due), Results, "the result is {result:?}, not {due:?}");
        Ok(())
    }
}

/// Checks that history owns up to an execution, with the very input that it was given.
fn check_granted(record: &Record, execution: &Execution) -> Verdict {
    let Execution { task, attempt, .. } = execution;
    let Some(call) = record.calls.get(&task.step).filter(|call| call.task == *task) else {
        return Err(violation!(DurableReplies, "{task:?} ran, and its call is not recorded"));
    };
    let end = call.attempts.get(*attempt as usize - 1);
    let granted = end.is_some_and(|end| *end != AttemptEnd::Withdrawn);
    require!(granted, NoRepeats, "attempt {attempt} of {task:?} ran, and history says {end:?}");
    let previous = call.attempts[..*attempt as usize - 1].last();
    if task.conduct == Conduct::Flaky && matches!(previous, Some(AttemptEnd::Failed(_))) {
        let given = execution.progress;
        require!(given == Some(attempt - 1), Attempts, "{task:?} got the progress {given:?}");
    }
    Ok(())
}

fn records(event: &EventKind, request: Request) -> bool {
    match (event, request) {
        (EventKind::Started(_), Request::Start)
        | (EventKind::CancelRequested, Request::Cancel)
        | (EventKind::Closed(Ending::Terminated(_)), Request::Terminate)
        | (EventKind::OperationCompleted { .. }, Request::Complete)
        | (EventKind::Paused { .. }, Request::Pause)
        | (EventKind::RetryDue { .. }, Request::RetryNow)
        | (EventKind::Resumed, Request::Resume)
        | (EventKind::Forked { .. }, Request::Fork) => true,
        (EventKind::Started(start), Request::Restart) => start.previous.is_some(),
        (EventKind::SignalReceived { request_key, .. }, Request::Signal(_))
        | (EventKind::UpdateAccepted { request_key, .. }, Request::Update(_)) => {
            request_key.as_deref() == Some(&request.key())
        }
        (EventKind::Closed(ending), Request::Result) => !matches!(ending, Ending::Continued(_)),
        _ => false,
    }
}
