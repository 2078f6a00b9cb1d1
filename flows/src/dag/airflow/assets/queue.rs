//! The run that gathers events for one DAG, and triggers it when they meet its condition.
//!
//! As in Airflow, events that come while the DAG is at its `max_active_runs` go to one later run.

use std::time::Duration;

use musher::schedule::ScheduleStatus;
use musher::{Activity, Attempt, Builder, Client, Context, Either, Error, Failure, Job, JobStatus};
use musher::{OnCancel, Pending, Policy, Reuse, RunHandle, Signal, Timestamp, Workflow, select};
use serde::{Deserialize, Serialize};
use serde_json::Map;

use super::{Condition, Event, Events, HISTORY_EVENTS_MAX, RETENTION, key_of, partitions};
use crate::dag::airflow::runs::{Cause, Details, Entry, Known, Order, has_run_named, iso};
use crate::dag::model::About;

const QUEUE: Workflow<Queue, ()> = Workflow::new("musher.dag.asset-queue");
const DELIVER: Signal<Delivery> = Signal::new("deliver");
/// Gives false if the DAG cannot take a run now.
const START: Activity<Start, bool> = Activity::new("musher.dag.asset-queue.start");
const AWAIT_PLACE: Activity<String, ()> = Activity::new("musher.dag.asset-queue.await-place");

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The most partitions that wait for more events. Past it, the one that has waited longest goes.
const OPEN_PARTITIONS_MAX: usize = 10_000;

/// The DAG as its latest delivery had it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Consumer {
    pub(super) about: About,
    pub(super) condition: Condition,
    is_partitioned: bool,
}

#[derive(Serialize, Deserialize)]
struct Delivery {
    consumer: Consumer,
    events: Vec<Event>,
}

#[derive(Serialize, Deserialize)]
struct Queue {
    consumer: Consumer,
    /// Those that wait for more events, oldest first. Without partitions there is at most one.
    open: Vec<Batch>,
    /// Partitions that wait for a place.
    ready: Vec<Batch>,
}

/// The events of one run to be.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Batch {
    pub(super) partition_key: Option<String>,
    pub(super) partition_date: Option<Timestamp>,
    pub(super) events: Events,
}

#[derive(Serialize, Deserialize)]
struct Start {
    dag: About,
    batch: Batch,
    date: Timestamp,
    /// Sets the run's id apart, as Airflow 3 does.
    suffix: String,
}

pub(super) fn register(builder: Builder) -> Builder {
    let await_place = Job::submit(|_, dag| Ok(dag)).poll(POLL_INTERVAL, |attempt, dag: String| {
        let is_over = schedule_of(&attempt.client(), &dag)?.is_none_or(|it| has_place(&it));
        Ok(if is_over { JobStatus::Done(()) } else { JobStatus::Running })
    });
    partitions::register(builder)
        .workflow(QUEUE, keep)
        .retention(QUEUE, RETENTION)
        .activity(START, start)
        .job(AWAIT_PLACE, await_place)
        .policy(AWAIT_PLACE, Policy::new().on_cancel(OnCancel::Try))
}

/// Sends a DAG those of the events that it waits for, if there are any.
pub(super) fn deliver(
    client: &Client,
    dag: &Entry,
    events: &[Event],
    key: &str,
) -> Option<Pending<RunHandle<()>>> {
    let (condition, is_partitioned) = (dag.links.condition.clone()?, dag.links.is_partitioned);
    let is_wanted =
        |it: &&Event| condition.concerns(it) && it.partition_key.is_some() == is_partitioned;
    let events: Vec<_> = events.iter().filter(is_wanted).cloned().collect();
    events.first()?;
    let consumer = Consumer { about: dag.about.clone(), condition, is_partitioned };
    let queue = Queue { consumer: consumer.clone(), open: Vec::new(), ready: Vec::new() };
    let launch = client.launch(QUEUE, format!("asset-queue:{}", key_of(&dag.about.id)), queue);
    Some(
        launch
            .reuse(Reuse::IfFinished)
            .signal_once(DELIVER, Delivery { consumer, events }, key)
            .start(),
    )
}

async fn keep(ctx: Context, mut queue: Queue) -> Result<(), Failure> {
    // It holds events, so it does not give way to cancellation.
    let ctx = ctx.shielded();
    let mut place = None;
    loop {
        while let Some(delivery) = ctx.try_receive(DELIVER) {
            queue.take(&ctx, delivery).await?;
        }
        if ctx.history_length() >= HISTORY_EVENTS_MAX || ctx.should_continue_as_new() {
            return ctx.continue_as_new(QUEUE, queue).await;
        }
        let delivery = match (&mut place, queue.next_batch()) {
            (Some(wait), _) => match select(wait, ctx.receive(DELIVER)).await {
                Either::Left(_) => {
                    place = None;
                    continue;
                }
                Either::Right(delivery) => delivery?,
            },
            (None, Some(batch)) => {
                let (dag, batch) = (queue.consumer.about.clone(), batch.clone());
                let suffix = ctx.uuid().chars().take(8).collect();
                match ctx.call(START, Start { dag, batch, date: ctx.now(), suffix }).await? {
                    true if queue.ready.is_empty() => queue.open.clear(),
                    true => _ = queue.ready.remove(0),
                    false => place = Some(ctx.call(AWAIT_PLACE, queue.consumer.about.id.clone())),
                }
                continue;
            }
            (None, None) => ctx.receive(DELIVER).await?,
        };
        queue.take(&ctx, delivery).await?;
    }
}

impl Queue {
    async fn take(&mut self, ctx: &Context, delivery: Delivery) -> Result<(), Failure> {
        let Delivery { consumer, events } = delivery;
        if consumer.is_partitioned != self.consumer.is_partitioned {
            self.open.clear();
        }
        self.consumer = consumer;
        if self.consumer.is_partitioned {
            self.ready.extend(partitions::sort(ctx, &self.consumer, &mut self.open, events).await?);
            self.open.drain(..self.open.len().saturating_sub(OPEN_PARTITIONS_MAX));
        } else {
            self.open.resize_with(1, Batch::default);
            events.into_iter().for_each(|event| self.open[0].add(event));
        }
        Ok(())
    }

    fn next_batch(&self) -> Option<&Batch> {
        let Consumer { condition, is_partitioned, .. } = &self.consumer;
        let is_met = |batch: &&Batch| condition.is_met_by(&batch.events.iter().collect::<Vec<_>>());
        self.ready.first().or(self.open.first().filter(|it| !is_partitioned && is_met(it)))
    }
}

impl Batch {
    /// An event is forgotten only for a later one that counts for as much.
    pub(super) fn add(&mut self, event: Event) {
        self.events.add(event, |old, new| {
            (&old.asset.name, &old.aliases, &old.partition_key)
                == (&new.asset.name, &new.aliases, &new.partition_key)
        });
    }
}

fn start(attempt: &Attempt, start: Start) -> Result<bool, Failure> {
    let (client, dag) = (attempt.client(), start.dag.id.clone());
    // The events go with a schedule that has been removed.
    let Some(status) = schedule_of(&client, &dag)? else { return Ok(true) };
    let order = start.into_order();
    let name = order.name.clone();
    if has_place(&status) && Known::Served(status.into()).start(&client, order)? {
        return Ok(true);
    }
    // Another attempt may have started it.
    Ok(has_run_named(&client, &dag, &name)?)
}

impl Start {
    fn into_order(self) -> Order {
        let Self { dag, batch: Batch { partition_key, partition_date, events }, date, suffix } =
            self;
        let mut details = Details {
            cause: Some(Cause::Assets),
            events: events.iter().map(Event::consumed).collect(),
            partition_key,
            partition_date,
            ..Details::default()
        };
        let intervals = events.iter().map(|event| event.source.interval);
        let interval = intervals.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        details.is_undated = !dag.is_legacy();
        let name = match dag.is_legacy() {
            true => format!("dataset_triggered__{}", iso(date)),
            false => format!("asset_triggered__{}_{suffix}", iso(date)),
        };
        let interval = interval.filter(|_| dag.is_legacy()).or(Some((date, date)));
        Order { name, date, interval, conf: Map::new(), details }
    }
}

fn schedule_of(client: &Client, dag: &str) -> Result<Option<ScheduleStatus>, Error> {
    match client.schedule(dag).status().wait() {
        Err(Error::Unknown(_)) => Ok(None),
        status => status.map(Some),
    }
}

fn has_place(schedule: &ScheduleStatus) -> bool {
    !schedule.paused && schedule.active.len() + schedule.queued < schedule.max_active_runs
}
