//! A schedule's logical dates, each with its run or the lack of one.

use std::collections::BTreeMap;

use musher_storage::{Cursor, Filter, RunKey, Timestamp};

use crate::client::Client;
use crate::model::Error;
use crate::projection::RunInfo;
use crate::schedule::{Timetable, logical_date_of, run_id};

const RUNS_PER_READ: usize = 1000;

/// One page of a schedule's logical dates. See [`ScheduleHandle::grid`](super::ScheduleHandle::grid).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Grid {
    /// The dates, earliest first.
    pub cells: Vec<Cell>,
    /// Pass it as `until` for earlier dates. The last page has none.
    pub next: Option<Timestamp>,
}

/// A logical date in a [`Grid`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cell {
    /// The date.
    pub logical_date: Timestamp,
    /// The id that its run has, or would have.
    pub id: String,
    /// Its newest run, if it has one.
    pub run: Option<RunInfo>,
    /// Whether a triggered run for it waits for a place.
    pub is_waiting: bool,
}

/// The latest dates so far. It holds one more than a page, which is where the next page begins.
pub(super) struct Page {
    dates: BTreeMap<Timestamp, Option<RunInfo>>,
    until: Timestamp,
    capacity: usize,
}

impl Page {
    /// A timetable that cannot be backfilled, such as one that is only triggered, has no dates.
    /// Nor has one whose steps count from whenever it last ran.
    pub(super) fn of_due_dates(
        timetable: &Timetable,
        now: Timestamp,
        until: Timestamp,
        limit: usize,
    ) -> Self {
        let capacity = limit.saturating_add(1);
        let dates = timetable.backfill(
            timetable.start,
            until.min(timetable.end.unwrap_or(now)).min(now),
            now,
        );
        let dates = dates.into_iter().filter(|_| !timetable.is_adrift()).flatten();
        let due = dates.rev().filter(|date| date.run_after <= now).take(capacity);
        Self { dates: due.map(|date| (date.logical_date, None)).collect(), until, capacity }
    }

    /// Ids sort by date, so this reads a range of the id index however many other runs there are.
    pub(super) async fn add_runs(&mut self, client: &Client, schedule: &str) -> Result<(), Error> {
        let mut filter = Filter::all().id_prefix(format!("{schedule}@"));
        let earliest = self.dates.keys().next().filter(|_| self.dates.len() == self.capacity);
        filter.after = earliest.map(|date| Cursor::new(run_id(schedule, *date), RunKey(0)));
        loop {
            let page = client.list(filter.clone(), RUNS_PER_READ).await?;
            for run in page.runs {
                match logical_date_of(&run.id).filter(|date| run_id(schedule, *date) == run.id) {
                    Some(date) if date > self.until => return Ok(()),
                    Some(date) => _ = self.dates.insert(date, Some(run)),
                    None => {}
                }
                if self.dates.len() > self.capacity {
                    self.dates.pop_first();
                }
            }
            let Some(cursor) = page.next else { return Ok(()) };
            filter.after = Some(cursor);
        }
    }

    /// `triggered` has the ids of the runs that wait for a place.
    pub(super) fn into_grid(mut self, schedule: &str, triggered: &[String]) -> Grid {
        let waiting = triggered.iter().filter_map(|id| logical_date_of(id));
        for date in waiting.filter(|date| *date <= self.until) {
            self.dates.entry(date).or_default();
            if self.dates.len() > self.capacity {
                self.dates.pop_first();
            }
        }
        let extra = if self.dates.len() == self.capacity { self.dates.pop_first() } else { None };
        let cell = |(date, run): (_, Option<RunInfo>)| {
            let id = run_id(schedule, date);
            Cell { logical_date: date, is_waiting: triggered.contains(&id), id, run }
        };
        Grid {
            cells: self.dates.into_iter().map(cell).collect(),
            next: extra.map(|(date, _)| date),
        }
    }
}
