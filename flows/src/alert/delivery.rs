//! Putting one alert into words, and sending it by one channel until that succeeds.

use std::time::Duration;

use musher::{
    Activity, Attempt, Builder, Client, Context, Error, Failure, OnParentClose, Policy, Queue,
    Retry, RunKey, Workflow,
};
use serde::{Deserialize, Serialize};

use super::{Alert, Alerts, CONTACTS, Kind};
use crate::{GRAPH, NodeState, Secrets, pipeline};

pub(super) const DELIVERY: Workflow<Delivery, ()> = Workflow::new("musher.alert");
const SEND: Activity<Delivery, ()> = Activity::new("musher.alert.send");
/// It keeps the alerts of one matter in order, on each channel.
const QUEUE: &str = "musher.alerts";

const DAY: Duration = Duration::from_secs(86_400);
const LOG_BYTES: usize = 2000;

#[derive(Serialize, Deserialize)]
pub(super) struct Delivery {
    channel: String,
    alert: Alert,
}

pub(super) fn register(alerts: &Alerts, builder: Builder) -> Builder {
    let alerts = alerts.clone();
    let retry = Retry::forever().max_delay(Duration::from_secs(300));
    builder
        .workflow(DELIVERY, |ctx, delivery| ctx.call(SEND, delivery))
        .retention(DELIVERY, 7 * DAY)
        .activity(SEND, move |attempt, delivery| send(&alerts, attempt, delivery))
        .policy(SEND, Policy::new().retry(retry).total_timeout(3 * DAY).priority(i32::MAX))
        .queue(Queue::new(QUEUE).concurrency(4_096).per_key(1))
}

pub(super) async fn start(ctx: &Context, channels: &[String], alert: Alert) -> Result<(), Failure> {
    let alert = Alert { key: ctx.uuid(), ..alert };
    let matter = blake3::hash(alert.matter().as_bytes()).to_hex();
    for channel in
        channels.iter().filter(|it| alert.contacts.is_some() || !it.starts_with(CONTACTS))
    {
        let call = ctx.child(DELIVERY, Delivery { channel: channel.clone(), alert: alert.clone() });
        let call = call.id(format!("alert:{}:{}", alert.key, channel.replace(' ', "-")));
        let call = call.queue(QUEUE).queue_key(format!("{channel} {matter:.16}"));
        call.on_parent_close(OnParentClose::Abandon).start().await?;
    }
    Ok(())
}

fn send(alerts: &Alerts, attempt: &Attempt, delivery: Delivery) -> Result<(), Failure> {
    let Delivery { channel, mut alert } = delivery;
    let missing = || format!("this engine has no alert {channel}; give it as the last one had it");
    let channel = alerts.channels.get(&channel).ok_or_else(missing)?;
    // A run that raises an alert does not know its own key.
    if alert.kind == Kind::Late && alert.run_key.is_none() {
        alert.run_key = attempt.client().by_id(&alert.id).info().wait().ok().map(|run| run.key);
    }
    if let Some(run) = alert.run_key {
        // An alert matters more than its details, and the run may have been purged.
        _ = add_details(alerts, &attempt.client(), run, &mut alert);
    }
    alert.url = alerts.console_url.as_ref().map(|console| match alert.run_key {
        Some(_) => pipeline::link(console, &alert.id),
        None => console.clone(),
    });
    alert.text = words(&alert);
    channel.send(&alert).inspect_err(|error| tracing::warn!(%error, "an alert was not delivered"))
}

fn add_details(
    alerts: &Alerts,
    client: &Client,
    run: RunKey,
    alert: &mut Alert,
) -> Result<(), Error> {
    let history = client.history(run).wait()?;
    let secrets = Secrets::of_history(&history);
    alert.reason = secrets.mask(&alert.reason);
    if alert.mended || !pipeline::workflows().contains(&history.info()?.workflow) {
        return Ok(());
    }
    let graph = client.replayer().query(&history, GRAPH, ())?;
    let likeliest_first = match alert.kind {
        Kind::Late => [NodeState::Retrying, NodeState::Running],
        Kind::TimedOut => [NodeState::Killed, NodeState::Failed],
        _ => [NodeState::Failed, NodeState::Held],
    };
    let last_in =
        |state| graph.instances().filter(|it| it.state == state).max_by_key(|it| it.ended_at);
    let Some(node) = likeliest_first.into_iter().find_map(last_in) else { return Ok(()) };
    alert.task = Some(node.name.clone());
    let tail = |log: &String| alerts.workspace.log(&alert.id, log).ok()?.tail(LOG_BYTES).ok();
    alert.log = node.logs.last().and_then(tail).map(|log| secrets.mask(&log));
    Ok(())
}

pub(super) fn headline(Alert { kind, mended, id, subject, count, status, .. }: &Alert) -> String {
    let what = match (kind, mended) {
        (Kind::Failed | Kind::TimedOut, true) => format!("{subject} has succeeded again"),
        (Kind::Stalled, true) => format!("No run of {subject} is stalled any more"),
        (Kind::Late, true) if status == "completed" => format!("{id} has succeeded, late"),
        (Kind::Late | Kind::NotStarted, true) => format!("No run of {subject} is late any more"),
        (Kind::BrokenFile, true) => format!("{subject} has no error any more"),
        (_, true) => "The disk has room again".into(),
        (Kind::Failed, _) => format!("{id} has failed"),
        (Kind::TimedOut, _) => format!("{id} has timed out"),
        (Kind::Stalled, _) => format!("{id} is stalled"),
        (Kind::Late, _) => format!("{id} is late"),
        (Kind::NotStarted, _) => format!("{id} has not started"),
        (Kind::DroppedOutcome, _) => format!("An outcome of {id} has reached no code"),
        (Kind::BrokenFile, _) => format!("{subject} cannot be loaded"),
        (Kind::DiskFilling, _) => "The disk is filling".into(),
        (Kind::Test, _) => "This is a test alert".into(),
    };
    if *count > 1 { format!("{what}, the latest of {count} such in {subject}") } else { what }
}

pub(super) fn words(alert: &Alert) -> String {
    let log = alert.task.as_ref().zip(alert.log.as_ref()).map(|(task, log)| {
        format!("The end of the log of {task}:\n```\n{}\n```", log.trim_end().replace("```", "'''"))
    });
    let first = format!("{}: {}", headline(alert), alert.reason);
    [first].into_iter().chain(alert.url.clone()).chain(log).collect::<Vec<_>>().join("\n")
}
