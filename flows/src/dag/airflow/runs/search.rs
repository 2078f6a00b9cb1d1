//! Finding a DAG's runs by Airflow's ids and by logical date.

use std::collections::BTreeMap;
use std::time::Duration;

use musher::schedule::{self, NAME_LABEL, ScheduledRun};
use musher::{Client, Cursor, Error, Filter, RunHandle, RunInfo, RunKey, Status, Timestamp};
use serde_json::Value;

use super::{Asker, DAG_LABEL, DATE_LABEL, logical_date, run_id};
use crate::dag::DAG;
use crate::dag::model::About;
use crate::dag::run::contract::ABOUT;

const RUNS_PER_READ: usize = 1000;
/// Ids can only be listed forwards, so earlier ones are read in spans that grow from this.
const FIRST_SPAN: Duration = Duration::from_secs(600);
const SPAN_GROWTH: u32 = 8;
/// How many runs may have logical dates within the interval of the one that is looked for.
const OVERLAPPING_RUNS_MAX: usize = 100;

/// A run of a DAG that has started.
#[derive(Clone)]
pub(in crate::dag) struct Found {
    pub(in crate::dag) info: RunInfo,
    pub(in crate::dag) handle: RunHandle<Value>,
}

impl Found {
    pub(super) fn new(client: &Client, info: RunInfo) -> Self {
        Self { handle: client.by_info(&info), info }
    }

    pub(in crate::dag) async fn by_id(client: &Client, id: &str) -> Result<Option<Self>, Error> {
        match client.by_id(id).info().await {
            Ok(info) => Ok((info.workflow == DAG.name()).then(|| Self::new(client, info))),
            Err(Error::NotFound(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The run with this logical date, if it has one that Airflow sees. Of several, the asker's own
    /// goes first, and then the newest.
    pub(in crate::dag) async fn by_date(
        client: &Client,
        asker: &Asker,
        dag: &str,
        date: Timestamp,
    ) -> Result<Option<Self>, Error> {
        if dag == asker.run.input.id && Some(date) == logical_date(&asker.run) {
            return Self::by_id(client, &asker.id).await;
        }
        Self::of_date(client, dag, date).await
    }

    /// Like [`by_date`](Self::by_date), for no asker.
    pub(in crate::dag) async fn of_date(
        client: &Client,
        dag: &str,
        date: Timestamp,
    ) -> Result<Option<Self>, Error> {
        let by_hand = runs().label(DAG_LABEL, dag).label(DATE_LABEL, date.to_string());
        let by_hand = Self::newest(client, by_hand).await?;
        let others = Self::by_id(client, &schedule::run_id(dag, date)).await?;
        match by_hand.into_iter().chain(others).max_by_key(|run| run.info.started_at) {
            Some(run) if logical_date(&run.about().await?).is_some() => Ok(Some(run)),
            _ => Ok(None),
        }
    }

    /// The run with this id of Airflow's.
    pub(in crate::dag) async fn by_run_id(
        client: &Client,
        asker: &Asker,
        dag: &str,
        id: &str,
    ) -> Result<Option<Self>, Error> {
        if asker.is(dag, id) {
            return Self::by_id(client, &asker.id).await;
        }
        let named = client.schedule(dag).runs().workflow(DAG.name()).label(NAME_LABEL, id);
        if let Some(run) = Self::newest(client, named).await? {
            return Ok(Some(run));
        }
        let Some((kind, time)) = id.split_once("__") else { return Ok(None) };
        let Ok(time) = time.parse::<Timestamp>() else { return Ok(None) };
        // The time is the logical date, or in Airflow 3 the end of the interval that begins there.
        let mut candidates = earlier(client, dag, time + Duration::from_micros(1));
        for _ in 0..if kind == "manual" { 1 } else { OVERLAPPING_RUNS_MAX } {
            let Some(found) = candidates.next_run().await? else { break };
            let run = found.about().await?;
            if run_id(&run, &run.input) == id {
                return Ok(Some(found));
            }
            if run.name.is_none() && run.kind.to_string() == kind && run.run_after < time {
                break;
            }
        }
        Ok(None)
    }

    async fn newest(client: &Client, filter: Filter) -> Result<Option<Self>, Error> {
        Ok(client.list(filter, 1).await?.runs.pop().map(|info| Self::new(client, info)))
    }

    pub(in crate::dag) async fn about(&self) -> Result<ScheduledRun<About>, Error> {
        self.handle.query(ABOUT, ()).await
    }

    /// Airflow's word for where it stands.
    pub(in crate::dag) fn state(&self) -> &'static str {
        match self.info.status {
            Status::Completed => "success",
            status if status.is_open() => "running",
            _ => "failed",
        }
    }
}

impl Asker {
    pub(in crate::dag) fn is(&self, dag: &str, id: &str) -> bool {
        dag == self.run.input.id && id == run_id(&self.run, &self.run.input)
    }
}

fn runs() -> Filter {
    Filter::all().workflow(DAG.name())
}

/// The run with this id of Airflow's.
pub(in crate::dag) async fn find(
    client: &Client,
    asker: &Asker,
    dag: &str,
    id: &str,
) -> Result<Option<RunHandle<Value>>, Error> {
    if asker.is(dag, id) {
        return Ok(Some(client.by_id(&asker.id)));
    }
    Ok(Found::by_run_id(client, asker, dag, id).await?.map(|run| run.handle))
}

/// A DAG's runs with logical dates before a time, the latest first, and one for each date.
pub(in crate::dag) fn earlier(client: &Client, dag: &str, before: Timestamp) -> Earlier {
    let (client, dag, read) = (client.clone(), dag.into(), BTreeMap::new());
    Earlier { client, dag, first: None, read, unread_before: before, span: None }
}

/// The run with this id of Airflow's, and then the [`earlier`] ones.
pub(in crate::dag) async fn with_earlier(
    client: &Client,
    asker: &Asker,
    dag: &str,
    id: &str,
) -> Result<Earlier, Error> {
    let first = Found::by_run_id(client, asker, dag, id).await?;
    let before = match &first {
        Some(run) => run.about().await?.logical_date,
        None => Timestamp::EPOCH,
    };
    Ok(Earlier { first, ..earlier(client, dag, before) })
}

pub(in crate::dag) struct Earlier {
    client: Client,
    dag: String,
    first: Option<Found>,
    read: BTreeMap<Timestamp, RunInfo>,
    /// The runs with ids of dates before this have yet to be listed.
    unread_before: Timestamp,
    /// That of the last listing.
    span: Option<Duration>,
}

impl Earlier {
    pub(in crate::dag) async fn next(&mut self) -> Result<Option<RunHandle<Value>>, Error> {
        Ok(self.next_run().await?.map(|run| run.handle))
    }

    pub(in crate::dag) async fn next_run(&mut self) -> Result<Option<Found>, Error> {
        if let Some(first) = self.first.take() {
            return Ok(Some(first));
        }
        while self.unread_before > Timestamp::EPOCH
            && self.read.last_key_value().is_none_or(|(date, _)| *date < self.unread_before)
        {
            self.read_span().await?;
        }
        Ok(self.read.pop_last().map(|(_, info)| Found::new(&self.client, info)))
    }

    async fn read_span(&mut self) -> Result<(), Error> {
        let before = self.unread_before;
        if self.span.is_none() {
            let date_of = |run: &RunInfo| run.labels.get(DATE_LABEL)?.parse().ok();
            let by_hand = runs().label(DAG_LABEL, &self.dag);
            self.read_listing(by_hand, date_of, Timestamp::EPOCH..before, Timestamp::MAX).await?;
        }
        let span = *self.span.insert(self.span.map_or(FIRST_SPAN, |span| span * SPAN_GROWTH));
        // Within a second, ids do not sort as their dates do.
        let second = Duration::from_secs(1);
        let mut filter = runs().id_prefix(format!("{}@", self.dag));
        let from = schedule::run_id(&self.dag, before - span - second);
        filter.after = (before - span > Timestamp::EPOCH).then(|| Cursor::new(from, RunKey(0)));
        let date_of = |run: &RunInfo| schedule::logical_date_of(&run.id);
        self.read_listing(filter, date_of, before - span..before, before + second).await?;
        self.unread_before = before - span;
        Ok(())
    }

    /// Keeps the runs whose dates are `wanted`, and reads no page after one that has passed `end`.
    async fn read_listing(
        &mut self,
        mut filter: Filter,
        date_of: impl Fn(&RunInfo) -> Option<Timestamp>,
        wanted: std::ops::Range<Timestamp>,
        end: Timestamp,
    ) -> Result<(), Error> {
        loop {
            let page = self.client.list(filter.clone(), RUNS_PER_READ).await?;
            let is_past = page.runs.last().and_then(&date_of).is_some_and(|date| date > end);
            for run in page.runs {
                let Some(date) = date_of(&run).filter(|date| wanted.contains(date)) else {
                    continue;
                };
                let age = |run: &RunInfo| (run.started_at, run.key);
                if self.read.get(&date).is_none_or(|other| age(other) < age(&run)) {
                    self.read.insert(date, run);
                }
            }
            match page.next {
                Some(cursor) if !is_past => filter.after = Some(cursor),
                _ => return Ok(()),
            }
        }
    }
}
