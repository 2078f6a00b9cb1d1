//! A schedule's logical dates, each with its run or the lack of one.

use musher::{Status, Timestamp, schedule};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::consulting;
use crate::api::{Endpoint, Kind, Run, page_size, values};
use crate::{Console, Problem};

/// Gives a schedule's latest logical dates: those of its timetable, and those that were triggered.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetGrid {
    /// The schedule's name.
    pub name: String,
    /// The latest date to give, such as the previous page's `next`. By default it is now, or the
    /// timetable's last run if no run is that recent.
    #[schemars(with = "Option<values::Time>")]
    pub until: Option<Timestamp>,
    /// The size of the page. Default: 100.
    #[schemars(range(min = 1, max = 1000))]
    pub limit: Option<usize>,
}

/// One page of logical dates.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Grid {
    /// The dates, earliest first.
    pub cells: Vec<Cell>,
    /// Pass it as `until` for earlier dates. The last page has none.
    #[schemars(with = "Option<values::Time>")]
    pub next: Option<Timestamp>,
}

/// A logical date.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Cell {
    /// The date.
    #[schemars(with = "values::Time")]
    pub logical_date: Timestamp,
    /// The id that its run has, or would have.
    pub id: String,
    /// The status of its newest run, if it has one.
    #[schemars(with = "Option<values::Status>")]
    pub status: Option<Status>,
    /// The date by the schedule's own clocks, as in `2021-03-08 00:31:00 KST`.
    pub local_time: String,
    /// That run, without its reason.
    pub run: Option<Run>,
    /// Whether a triggered run for it waits for a place.
    pub is_waiting: bool,
}

impl Endpoint for GetGrid {
    const PATH: &'static str = "/api/schedule/grid";
    const KIND: Kind = Kind::Read;
    type Answer = Grid;

    async fn answer(self, console: &Console) -> Result<Grid, Problem> {
        let (limit, schedule) = (page_size(self.limit)?, console.client.schedule(self.name));
        let (status, now) = (schedule.status().await?, Timestamp::now());
        let page = |until| consulting(schedule.grid(now, until, limit));
        let mut grid = page(self.until.unwrap_or(Timestamp::MAX)).await??;
        let is_blank =
            self.until.is_none() && grid.cells.iter().all(|it| it.run.is_none() && !it.is_waiting);
        if let Some(last) = status.last.filter(|_| is_blank) {
            grid = page(last.logical_date).await??;
        }
        let cell = |schedule::Cell { logical_date, id, run, is_waiting, .. }| {
            let state = run.as_ref().map(|it: &musher::RunInfo| it.status);
            let run = run.map(|run| Run { reason: None, ..run.into() });
            let local_time = status.timetable.zone.format(logical_date);
            Cell { logical_date, id, status: state, local_time, run, is_waiting }
        };
        Ok(Grid { cells: grid.cells.into_iter().map(cell).collect(), next: grid.next })
    }
}
