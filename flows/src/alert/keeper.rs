//! The workflow that remembers what people have been told.

use std::collections::BTreeMap;
use std::future::pending;
use std::time::Duration;

use musher::{
    Activity, Attempt, Builder, Context, Either, Failure, Job, JobStatus, OnCancel, Policy, Query,
    Signal, Workflow, select,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::throttle::Throttle;
use super::watcher::{Known, Watcher};
use super::{Alert, Alerts, delivery};

pub(super) const ID: &str = "musher:alerts";
pub(super) const KEEPER: Workflow<Ledger, ()> = Workflow::new("musher.alerts");
/// Has it send the alerts that it holds back.
pub(super) const RELEASE: Signal<()> = Signal::new("release");
/// What it has seen to, and whether it holds any alert back.
pub(super) const STANDING: Query<(), (Known, bool)> = Query::new("standing");
const RAISE: Signal<Alert> = Signal::new("raise");
/// Ends once there is news.
const WATCH: Activity<Known, (Known, Vec<Alert>)> = Activity::new("musher.alerts.watch");

const LOOK_INTERVAL: Duration = Duration::from_millis(250);
const HOUR: Duration = Duration::from_secs(3600);
const HISTORY_EVENTS_MAX: u32 = 2000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    known: Option<Known>,
    /// By matter.
    throttles: BTreeMap<String, Throttle>,
}

/// Lets workflow code tell of what only it can see. With no alerts started, it does nothing.
pub(crate) async fn raise(ctx: &Context, alert: Alert) {
    _ = ctx.signal(ID, RAISE, alert).await;
}

pub(super) fn register(alerts: &Alerts, builder: Builder) -> Builder {
    let (alerts, watcher) = (alerts.clone(), Mutex::new(Watcher::default()));
    let poll = move |attempt: &Attempt, known: Known| {
        if alerts.is_silent() {
            return Ok(JobStatus::AskAgainIn(HOUR));
        }
        let news = watcher.lock().look(&alerts, &attempt.client(), &known, attempt.now())?;
        Ok(news.map_or(JobStatus::Running, JobStatus::Done))
    };
    builder
        .workflow(KEEPER, keep)
        .retention(KEEPER, HOUR)
        .job(WATCH, Job::submit(|_, known| Ok(known)).poll(LOOK_INTERVAL, poll))
        .policy(WATCH, Policy::new().on_cancel(OnCancel::Try).priority(i32::MAX))
}

async fn keep(ctx: Context, Ledger { known, mut throttles }: Ledger) -> Result<(), Failure> {
    let mut known = known.unwrap_or_else(|| Known::as_of(ctx.now()));
    let standing = ctx.state((known.clone(), true));
    standing.on_query(STANDING, |standing, ()| standing.clone());
    let mut watch = None;
    // It continues only between two watches, so that no news is dropped.
    while watch.is_some() || ctx.history_length() < HISTORY_EVENTS_MAX {
        let opens_at = throttles.values().filter_map(Throttle::opens_at).min();
        standing.set((known.clone(), opens_at.is_some()));
        let opened = async {
            match opens_at.filter(|_| !known.channels.is_empty()) {
                Some(time) => ctx.sleep_until(time).await,
                None => pending().await,
            }
        };
        let news = watch.get_or_insert_with(|| ctx.call(WATCH, known.clone()));
        let others = select(ctx.receive(RAISE), select(ctx.receive(RELEASE), opened));
        let (alerts, is_forced) = match select(news, others).await {
            Either::Left(news) => {
                let alerts;
                ((known, alerts), watch) = (news?, None);
                (alerts, false)
            }
            Either::Right(Either::Left(alert)) => (vec![alert?], false),
            Either::Right(Either::Right(Either::Left(order))) => (order.map(|()| vec![])?, true),
            Either::Right(Either::Right(Either::Right(due))) => (due.map(|()| vec![])?, false),
        };
        alerts.into_iter().for_each(|it| throttles.entry(it.matter()).or_default().add(it));
        // Until its first look it does not know where they go.
        for throttle in throttles.values_mut().filter(|_| !known.channels.is_empty()) {
            for alert in throttle.take(ctx.now(), is_forced) {
                delivery::start(&ctx, &known.channels, alert).await?;
            }
        }
        throttles.retain(|_, throttle| !throttle.is_as_new(ctx.now()));
    }
    ctx.continue_as_new(KEEPER, Ledger { known: Some(known), throttles }).await
}
