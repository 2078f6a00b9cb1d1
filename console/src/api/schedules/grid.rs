//! A schedule's logical dates, each with its run or the lack of one.

use musher::{Status, Timestamp, schedule};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::{Endpoint, Kind, page_size, values};
use crate::console::blocking;
use crate::{Console, Problem};

/// Gives a schedule's latest logical dates: those of its timetable, and those that were triggered.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetGrid {
    /// The schedule's name.
    pub name: String,
    /// The latest date to give: the previous page's `next`.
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
}

impl Endpoint for GetGrid {
    const PATH: &'static str = "/api/schedule/grid";
    const KIND: Kind = Kind::Read;
    type Answer = Grid;

    async fn answer(self, console: &Console) -> Result<Grid, Problem> {
        let (limit, until) = (page_size(self.limit)?, self.until.unwrap_or(Timestamp::MAX));
        let grid = console.client.schedule(self.name).grid(Timestamp::now(), until, limit);
        // The calendar's arithmetic is kept off the async threads.
        let grid = blocking(|| Ok(grid.wait()?)).await?;
        let cell =
            |schedule::Cell { logical_date, id, status, .. }| Cell { logical_date, id, status };
        Ok(Grid { cells: grid.cells.into_iter().map(cell).collect(), next: grid.next })
    }
}
