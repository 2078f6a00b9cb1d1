//! Choosing some of a coordinator's actions.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use musher::schedule::{Zone, logical_date_of, parse_time, run_id};
use musher::{Client, Cursor, Error, Filter, Pending, RunInfo, RunKey, Timestamp};

use super::{Coordinator, time};
use crate::oozie::run::{ACTION, Order};

/// The most actions that one request covers.
const ACTIONS_MAX: usize = 1000;

/// An action's nominal time, and its newest run.
type Dated = (Timestamp, RunInfo);

/// Some of a coordinator's actions, as Oozie's `-action` and `-date` name them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Actions {
    /// Numbers and ranges of them, as in `1,3-5`.
    Numbers(String),
    /// Nominal times and ranges of them, as in `2009-01-01T01:00Z::2009-01-01T05:00Z`.
    Dates(String),
}

impl Coordinator {
    /// The one that this schedule runs.
    pub(in crate::oozie) async fn of_schedule(client: &Client, name: &str) -> Result<Self, Error> {
        let schedule = client.schedule(name);
        if schedule.status().await?.workflow != ACTION.name() {
            return Err(Error::Invalid(format!("`{name}` is no coordinator; backfill it")));
        }
        Ok(schedule.input::<Order>().await?.coordinator)
    }

    /// The newest run of each action in a range of nominal times, oldest first.
    pub(in crate::oozie) fn runs(
        &self,
        client: &Client,
        times: RangeInclusive<Timestamp>,
        limit: usize,
    ) -> Pending<Vec<Dated>> {
        let mut filter = Filter::all().id_prefix(format!("{}@", self.id)).workflow(ACTION.name());
        filter.after = Some(Cursor::new(run_id(&self.id, *times.start()), RunKey(0)));
        let (reader, mut found) = (client.clone(), Vec::<Dated>::new());
        client.in_steps(async move {
            loop {
                let page = reader.list(filter.clone(), ACTIONS_MAX).await?;
                for run in page.runs {
                    let Some(time) = logical_date_of(&run.id) else { continue };
                    found.pop_if(|(_, older)| older.id == run.id);
                    if time > *times.end() || found.len() == limit {
                        return Ok(found);
                    }
                    found.push((time, run));
                }
                let Some(cursor) = page.next else { return Ok(found) };
                filter.after = Some(cursor);
            }
        })
    }

    /// The runs of those of the actions that have one.
    pub(in crate::oozie) fn choose(
        &self,
        client: &Client,
        actions: &Actions,
    ) -> Pending<Vec<Dated>> {
        let refuse = |cause: String| Error::Invalid(format!("E0302: {cause}"));
        let (Actions::Numbers(scope) | Actions::Dates(scope)) = actions;
        let read = |item: &str| {
            let (from, to) = match actions {
                Actions::Numbers(_) => self.of_numbers(item)?,
                Actions::Dates(_) => of_dates(item)?,
            };
            if from > to {
                return Err(format!("`{item}` ends before it begins; swap its ends"));
            }
            Ok(self.runs(client, from..=to, ACTIONS_MAX + 1))
        };
        let parts: Result<Vec<_>, _> = scope.split(',').map(str::trim).map(read).collect();
        client.in_steps(async move {
            let mut chosen = BTreeMap::new();
            for part in parts.map_err(refuse)? {
                chosen.extend(part.await?);
                if chosen.len() > ACTIONS_MAX {
                    let remedy = "take them in parts, or use `musher backfill`";
                    return Err(refuse(format!("that is over {ACTIONS_MAX} actions; {remedy}")));
                }
            }
            Ok(chosen.into_iter().collect())
        })
    }

    fn of_numbers(&self, item: &str) -> Result<(Timestamp, Timestamp), String> {
        let time = |text: &str| match text.trim().parse() {
            Ok(number @ 1..) => Ok(self.frequency.time_of(number).unwrap_or(Timestamp::MAX)),
            _ => Err(format!("`{item}` is neither an action's number nor a range such as 3-5")),
        };
        let (from, to) = item.split_once('-').unwrap_or((item, item));
        Ok((time(from)?, time(to)?))
    }
}

fn of_dates(item: &str) -> Result<(Timestamp, Timestamp), String> {
    let time = |text: &str| {
        let usual = |_| parse_time(text, &Zone::utc(), Timestamp::now());
        time::parse(text).or_else(usual).map_err(|error| error.to_string())
    };
    let (from, to) = item.split_once("::").unwrap_or((item, item));
    Ok((time(from)?, time(to)?))
}
