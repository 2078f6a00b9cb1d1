//! Reading histories and stores, and holding them against code. Nothing here changes a run.

mod attempts;
mod dropped;
mod history;
mod past;
mod replay;
mod timeline;
mod verify;

pub use attempts::{AttemptRecord, OpenCall};
pub use dropped::{DroppedKind, DroppedOutcome};
pub use history::History;
use musher_storage::{Store, Summary};
pub use replay::{DeployCheck, Replayer};
pub use verify::verify;

use musher_storage::Filter;

use crate::model::Error;

/// Goes through every run that matches, a page at a time.
fn for_each_run(
    store: &dyn Store,
    mut filter: Filter,
    mut visit: impl FnMut(Summary) -> Result<(), Error>,
) -> Result<(), Error> {
    loop {
        let page = store.list(&filter, 1024)?;
        page.runs.into_iter().try_for_each(&mut visit)?;
        let Some(cursor) = page.next else { return Ok(()) };
        filter = filter.after(cursor);
    }
}
