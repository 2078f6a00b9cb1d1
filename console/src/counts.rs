//! Counting open runs, without letting that become a load.

use std::sync::Arc;
use std::time::Instant;

use musher::{Client, Filter, Status};
use tokio::sync::Mutex;

use crate::Problem;
use crate::builtin::is_helper;

/// A count is kept this many times as long as it took, which bounds its share of a core.
const REST: u32 = 200;
const PAGE: usize = 2000;
/// A small count is mostly the wait for a thread, and should not be kept for that.
const FRESH_BELOW: u64 = 100;

/// The latest count for each open status.
#[derive(Debug)]
pub(crate) struct CountCache(Vec<(Status, Arc<Mutex<Option<Count>>>)>);

#[derive(Clone, Copy, Debug)]
struct Count {
    runs: u64,
    good_until: Instant,
}

impl CountCache {
    pub(crate) fn new() -> Self {
        let open = Status::ALL.iter().filter(|status| status.is_open());
        Self(open.map(|status| (*status, Arc::default())).collect())
    }

    pub(crate) async fn take(&self, client: &Client) -> Result<Vec<(Status, u64)>, Problem> {
        let mut counts = Vec::new();
        for (status, latest) in &self.0 {
            // As a task, so that a caller who gives up cannot leave a count running unrecorded.
            let count = tokio::spawn(count(client.clone(), *status, latest.clone()));
            counts.push((*status, count.await.map_err(Problem::internal)??));
        }
        Ok(counts)
    }
}

async fn count(
    client: Client,
    status: Status,
    latest: Arc<Mutex<Option<Count>>>,
) -> Result<u64, Problem> {
    let mut latest = latest.lock().await;
    let began = Instant::now();
    if let Some(count) = latest.filter(|count| began < count.good_until) {
        return Ok(count.runs);
    }
    let (mut runs, mut filter) = (0, Filter::all().status(status));
    loop {
        let page = client.list(filter.clone(), PAGE).await?;
        // A helper matters only when it is in trouble.
        runs += page
            .runs
            .iter()
            .filter(|it| status != Status::Running || !is_helper(&it.workflow))
            .count() as u64;
        let Some(cursor) = page.next else { break };
        filter.after = Some(cursor);
    }
    let good_until = began + began.elapsed() * REST;
    *latest = (runs >= FRESH_BELOW).then_some(Count { runs, good_until });
    Ok(runs)
}
