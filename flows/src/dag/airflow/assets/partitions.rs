//! Sorting events into a DAG's partitions. Its mappers are Python code, so the helper is asked.

use std::collections::BTreeMap;
use std::time::Duration;

use musher::{Activity, Builder, Context, Failure, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Event;
use super::queue::{Batch, Consumer};
use crate::dag::airflow::helper::Helper;
use crate::dag::airflow::variables;
use crate::dag::model::About;
use crate::secrets::mask_failure;

const SORT: Activity<Request, Sorted> = Activity::new("musher.dag.asset-queue.sort");

const ANSWER_LIMIT: Duration = Duration::from_secs(120);

/// An event's asset, by name and URI, and its key.
type Brief = (String, String, Option<String>);

#[derive(Serialize, Deserialize)]
struct Request {
    dag: About,
    new: Vec<Brief>,
    known: BTreeMap<String, Vec<Brief>>,
}

/// What `assets.sort_partitions` gives.
#[derive(Serialize, Deserialize)]
struct Sorted {
    /// For each new event, the keys of the DAG's partitions that it belongs to.
    targets: Vec<Vec<String>>,
    partitions: BTreeMap<String, Partition>,
}

#[derive(Serialize, Deserialize)]
struct Partition {
    /// The assets that it has enough events of.
    complete: Vec<String>,
    /// The dates that its assets' mappers read in its key.
    dates: Vec<Timestamp>,
}

pub(super) fn register(builder: Builder) -> Builder {
    builder.activity(SORT, |attempt, Request { dag, new, known }| {
        let variables = variables::all_now(&attempt.client())?;
        let file = dag.file.to_string_lossy();
        let request = json!({ "file": file, "dag": dag.id, "new": new, "known": known, "variables": variables });
        let sorted = Helper::of(&dag).and_then(|it| it.ask("partitions", &request, ANSWER_LIMIT));
        sorted.map_err(|fault| mask_failure(fault.into()))
    })
}

/// Adds the events to the `open` partitions, and takes out those that are then ready to run.
pub(super) async fn sort(
    ctx: &Context,
    consumer: &Consumer,
    open: &mut Vec<Batch>,
    events: Vec<Event>,
) -> Result<Vec<Batch>, Failure> {
    let brief =
        |it: &Event| (it.asset.name.clone(), it.asset.uri.clone(), it.partition_key.clone());
    let known =
        |it: &Batch| Some((it.partition_key.clone()?, it.events.iter().map(brief).collect()));
    let (new, known) =
        (events.iter().map(brief).collect(), open.iter().filter_map(known).collect());
    let Sorted { targets, partitions } =
        ctx.call(SORT, Request { dag: consumer.about.clone(), new, known }).await?;
    for (event, keys) in events.iter().zip(targets) {
        for key in keys.into_iter().map(Some) {
            let place = open.iter().position(|it| it.partition_key == key).unwrap_or(open.len());
            if place == open.len() {
                let partition_date = event.partition_date.filter(|_| event.partition_key == key);
                open.push(Batch { partition_key: key, partition_date, ..Batch::default() });
            }
            open[place].add(event.clone());
        }
    }
    let is_ready = |batch: &mut Batch| {
        let partition = batch.partition_key.as_ref().and_then(|key| partitions.get(key));
        let Some(Partition { complete, dates }) = partition else { return false };
        batch.partition_date = match dates[..] {
            [] => batch.partition_date,
            [date] => Some(date),
            _ => None,
        };
        let counted = batch.events.iter().filter(|event| complete.contains(&event.asset.name));
        consumer.condition.is_met_by(&counted.collect::<Vec<_>>())
    };
    Ok(open.extract_if(.., is_ready).collect())
}
