//! What simulated callers ask for, through the real [`Client`].

use std::sync::Arc;
use std::time::Duration;

use futures::future::LocalBoxFuture;
use futures::{FutureExt, TryFutureExt, TryStreamExt};
use musher_storage::{RunKey, Status};

use super::errands::Errand;
use super::workload::{ACTIVE_RUNS_MAX, ADD, DATES, Journal, KEPT, NOTE, Plan, READ, TICK};
use super::world::START;
use crate::client::{Client, Pending};
use crate::model::{Error, Failure, Reuse, Signal, Workflow};
use crate::schedule::{Schedule, Timetable};
use crate::work::Token;

#[derive(Clone, Debug)]
pub(super) enum Request {
    Start(Launch),
    /// A start that is answered with the run's result.
    Run(Launch),
    Signal(Message),
    /// A signal of the wrong type.
    Garble,
    Update(Message),
    Query,
    Result,
    /// Follows the run's events to its end.
    Follow,
    /// Waits for the next change of any run's status.
    Subscribe,
    Cancel,
    Terminate,
    Pause,
    Resume,
    SkipSignal {
        position: u32,
    },
    RetryNow {
        op: u32,
    },
    Supply {
        op: u32,
        value: u64,
    },
    Fork {
        position: u32,
        to: Arc<str>,
    },
    Purge,
    /// Defines the schedule.
    Schedule,
    Errand(Errand),
    Callback {
        token: Token,
        result: Result<u64, Failure>,
    },
}

#[derive(Clone, Debug)]
pub(super) struct Launch {
    pub(super) workflow: Workflow<Plan, Journal>,
    pub(super) plan: Plan,
    pub(super) delay: Option<Duration>,
    pub(super) timeout: Option<Duration>,
    pub(super) reuse: Reuse,
    pub(super) signal: Option<Message>,
}

/// Each has a higher value than the last. One with a key may be sent again.
#[derive(Clone, Copy, Debug)]
pub(super) struct Message {
    pub(super) value: u64,
    pub(super) has_key: bool,
}

#[derive(Debug)]
pub(super) enum Answer {
    Done,
    Started { is_new: bool },
    Journal(Journal),
    Updated(usize),
    Changed(RunKey, Status),
    Settled(crate::client::Settled),
}

pub(super) type Awaited = LocalBoxFuture<'static, Result<Answer, Error>>;

impl Request {
    pub(super) fn may_be_repeated(&self) -> bool {
        match self {
            Self::Start(launch) | Self::Run(launch) => launch.signal.is_none_or(|it| it.has_key),
            Self::Signal(message) | Self::Update(message) => message.has_key,
            Self::Callback { .. } | Self::Schedule => true,
            _ => false,
        }
    }

    pub(super) fn send(self, client: &Client, id: &str) -> Awaited {
        let run = client.handle(KEPT, id);
        match self {
            Self::Start(launch) => then(launch.prepare(client, id).start(), |run| {
                Answer::Started { is_new: run.is_new() }
            }),
            Self::Run(launch) => then(launch.prepare(client, id).run(), Answer::Journal),
            Self::Signal(Message { value, has_key: false }) => done(run.signal(NOTE, value)),
            Self::Signal(Message { value, .. }) => done(run.signal_once(NOTE, value, &key(value))),
            Self::Garble => done(run.signal(Signal::named(NOTE.name()), "garbled".to_owned())),
            Self::Update(Message { value, has_key: false }) => {
                then(run.update(ADD, value), Answer::Updated)
            }
            Self::Update(Message { value, .. }) => {
                then(run.update_once(ADD, value, &key(value)), Answer::Updated)
            }
            Self::Query => then(run.query(READ, ()), Answer::Journal),
            Self::Result => then(run.result(), Answer::Journal),
            Self::Follow => done(run.events().try_for_each(|_| async { Ok(()) })),
            Self::Subscribe => next_change(client.changes()).boxed_local(),
            Self::Cancel => done(run.cancel()),
            Self::Terminate => done(run.terminate("by an operator")),
            Self::Pause => done(run.pause()),
            Self::Resume => done(run.resume()),
            Self::SkipSignal { position } => done(run.skip_signal(position)),
            Self::RetryNow { op } => done(run.retry_now(op)),
            Self::Supply { op, value } => done(run.supply_result(op, value)),
            Self::Fork { position, to } => then(run.fork(position, to), |_| Answer::Done),
            Self::Schedule => {
                let timetable = Timetable::new("1s".parse().unwrap(), START)
                    .end(START + Duration::from_secs(DATES - 1));
                done(client.define_schedule(
                    Schedule::plain(id, timetable, TICK, ()).max_active_runs(ACTIVE_RUNS_MAX),
                ))
            }
            Self::Errand(errand) => errand.send(client, id),
            Self::Purge => done(run.purge()),
            Self::Callback { token, result: Ok(value) } => {
                then(client.complete(&token, value), Answer::Settled)
            }
            Self::Callback { token, result: Err(failure) } => {
                then(client.fail(&token, failure), Answer::Settled)
            }
        }
    }
}

impl Launch {
    fn prepare<'a>(self, client: &'a Client, id: &str) -> crate::client::Launch<'a, Journal> {
        let launch = client.launch(self.workflow, id, self.plan).reuse(self.reuse);
        let launch = self.delay.into_iter().fold(launch, crate::client::Launch::delay);
        let launch = self.timeout.into_iter().fold(launch, crate::client::Launch::timeout);
        match self.signal {
            Some(Message { value, has_key: true }) => launch.signal_once(NOTE, value, &key(value)),
            Some(Message { value, has_key: false }) => launch.signal(NOTE, value),
            None => launch,
        }
    }
}

fn key(value: u64) -> String {
    format!("key {value}")
}

fn then<T: 'static>(pending: Pending<T>, answer: fn(T) -> Answer) -> Awaited {
    pending.map_ok(answer).boxed_local()
}

fn done(pending: impl Future<Output = Result<(), Error>> + 'static) -> Awaited {
    pending.map_ok(|()| Answer::Done).boxed_local()
}

async fn next_change(
    changes: Pending<crate::client::Subscription<crate::projection::RunInfo>>,
) -> Result<Answer, Error> {
    let change = changes.await?.recv().await?;
    Ok(change.map_or(Answer::Done, |run| Answer::Changed(run.key, run.status)))
}
