//! The workflow that starts a scheduler's runs and reports how they end.

use std::collections::BTreeMap;

use futures_channel::oneshot;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use musher_storage::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::EVERY_RUN_COUNTS;
use super::definition::{Target, scheduler_id};
use super::lookup::{POLL_INTERVAL, look_up, wait_for_end};
use crate::model::{Failure, FailureKind, OnCancel, OnParentClose, Reuse, Signal, Workflow};
use crate::schedule::{KIND_LABEL, NAME_LABEL, RunKind, ScheduledRun, run_id};
use crate::workflow::{Child, Context, Either, select};

/// Its input is the scheduler's id.
pub(super) const LAUNCHER: Workflow<String, ()> = Workflow::new("musher.schedule.crew");
pub(super) const ORDER: Signal<Order> = Signal::new("order");
/// The run of this date has started, so it need not be ordered again if its launcher is lost.
pub(super) const STARTED: Signal<Timestamp> = Signal::new("started");
pub(super) const REPORT: Signal<Report> = Signal::new("report");

pub(super) const SCHEDULE_LABEL: &str = "schedule";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Order {
    Start {
        target: Target,
        runs: Vec<(ScheduledRun, Reuse)>,
    },
    Cancel(Timestamp),
    /// No more runs will be ordered.
    Retire,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Report {
    pub(super) logical_date: Timestamp,
    pub(super) outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outcome {
    Succeeded,
    Failed,
    /// The date had a run already, so none was started.
    Existed,
}

impl<I> ScheduledRun<I> {
    /// Tells the schedule that this date has now succeeded. A run that was started again by other
    /// means than a backfill calls it, to release the runs that
    /// [depend on it](super::Schedule::depends_on_past).
    pub async fn report_mended(&self, ctx: &Context) {
        if ctx.id() == run_id(&self.schedule, self.logical_date) {
            let report = Report { logical_date: self.logical_date, outcome: Outcome::Succeeded };
            // It fails only if the schedule has been removed.
            _ = ctx.signal(&scheduler_id(&self.schedule), REPORT, report).await;
        }
    }
}

/// The result of a workflow of any type, which is not read.
#[derive(Deserialize)]
struct Unread(IgnoredAny);

impl Serialize for Unread {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_unit()
    }
}

pub(super) async fn serve_orders(ctx: Context, scheduler: String) -> Result<(), Failure> {
    // Its scheduler counts on a report of every run, so it does not give way to cancellation.
    let ctx = ctx.shielded();
    let mut open = FuturesUnordered::new();
    let mut cancellers = BTreeMap::new();
    let mut is_retired = false;
    while !is_retired || !open.is_empty() {
        let next = if open.is_empty() {
            Either::Right(ctx.receive(ORDER).await)
        } else {
            select(open.select_next_some(), ctx.receive(ORDER)).await
        };
        match next {
            Either::Left(Ok(())) => cancellers.retain(|_, it| !oneshot::Sender::is_canceled(it)),
            // The scheduler is gone.
            Either::Left(Err(_)) => is_retired = true,
            Either::Right(order) => match order? {
                Order::Start { target, runs } => {
                    for (run, reuse) in runs {
                        let (canceller, cancelled) = oneshot::channel();
                        cancellers.insert(run.logical_date, canceller);
                        let (ctx, scheduler, target) = (&ctx, &*scheduler, target.clone());
                        let launch = Launch { ctx, scheduler, target, run, reuse };
                        open.push(launch.run_and_report(cancelled));
                    }
                }
                Order::Cancel(date) => _ = cancellers.remove(&date).map(|it| it.send(())),
                Order::Retire => is_retired = true,
            },
        }
    }
    Ok(())
}

/// One date, from its order to its report.
struct Launch<'a> {
    ctx: &'a Context,
    scheduler: &'a str,
    target: Target,
    run: ScheduledRun,
    reuse: Reuse,
}

impl Launch<'_> {
    async fn run_and_report(self, cancelled: oneshot::Receiver<()>) -> Result<(), Failure> {
        let logical_date = self.run.logical_date;
        let outcome = self.run(cancelled).await.unwrap_or(Outcome::Failed);
        self.ctx.signal(self.scheduler, REPORT, Report { logical_date, outcome }).await
    }

    async fn run(&self, cancelled: oneshot::Receiver<()>) -> Result<Outcome, Failure> {
        let Some(mut child) = self.start().await? else { return Ok(Outcome::Existed) };
        if self.ctx.patched(EVERY_RUN_COUNTS) {
            // It fails only if the schedule has been removed.
            _ = self.ctx.signal(self.scheduler, STARTED, self.run.logical_date).await;
        }
        let result = match select(&mut child, cancelled).await {
            Either::Left(result) => result,
            Either::Right(order) => {
                order.inspect(|()| child.cancel()).ok();
                child.await
            }
        };
        result.map(|_| Outcome::Succeeded)
    }

    /// Gives `None` if the date has had its run. A manual run that merely has the date's id is
    /// waited for, and then gives the id up.
    async fn start(&self) -> Result<Option<Child<Unread>>, Failure> {
        let (ctx, id) = (self.ctx, run_id(&self.run.schedule, self.run.logical_date));
        let mut reuse = self.reuse;
        loop {
            match self.start_child(&id, reuse).await {
                Err(failure) if failure.kind() == FailureKind::Refused => {}
                started => return started.map(Some),
            }
            if self.run.kind == RunKind::Manual || !ctx.patched(EVERY_RUN_COUNTS) {
                return Ok(None);
            }
            match look_up(ctx, &id).await? {
                Some(holder) if holder.covers(&self.run) => return Ok(None),
                Some(holder) if holder.status.is_open() => _ = wait_for_end(ctx, &id).await?,
                Some(_) if reuse != Reuse::IfFinished => reuse = Reuse::IfFinished,
                // The refusal had a cause that has passed, or one that was not the id.
                _ => ctx.sleep(POLL_INTERVAL).await?,
            }
        }
    }

    async fn start_child(&self, id: &str, reuse: Reuse) -> Result<Child<Unread>, Failure> {
        let Self { ctx, target, run, .. } = self;
        let workflow = Workflow::<_, Unread>::named(&target.workflow);
        let mut call = ctx
            .child(workflow, target.input_for(run)?)
            .id(id)
            .reuse(reuse)
            .on_cancel(OnCancel::Wait)
            .on_parent_close(OnParentClose::Abandon);
        for (name, value) in &target.labels {
            call = call.label(name, value);
        }
        if let Some(name) = &run.name {
            call = call.label(NAME_LABEL, name);
        }
        if let Some(limit) = target.timeout {
            call = call.timeout(limit);
        }
        call.label(SCHEDULE_LABEL, &run.schedule)
            .label(KIND_LABEL, run.kind.to_string())
            .start()
            .await
    }
}
