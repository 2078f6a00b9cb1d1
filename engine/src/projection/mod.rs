//! The state of a run, as a pure fold of its events. Live operation and recovery share it.

mod fold;
mod info;
mod inheritance;
mod operation;
mod run;
mod submission;

pub use info::RunInfo;
pub(crate) use info::{Detail, Target, follow};
pub(crate) use operation::{ActivityCall, JobStop, Operation, Phase};
pub(crate) use run::{Message, OFFLINE_BUILD, Place, Run};
pub(crate) use submission::Submission;

use musher_storage::RunKey;

use crate::model::{Error, Event, Payload};

/// Decodes events that were read from position `from` of a run's history.
pub(crate) fn decode_events(
    run: RunKey,
    from: u32,
    stored: &[Vec<u8>],
) -> Result<Vec<Event>, Error> {
    let decode = |(position, bytes): (u32, &Vec<u8>)| {
        Event::decode(bytes)
            .map_err(|problem| Error::damaged(format!("event {position} of run {run}"), problem))
    };
    (from..).zip(stored).map(decode).collect()
}

/// Reads the large values of a run's events, for a reader that is to look at them.
pub(crate) fn fetch_values(
    store: &dyn musher_storage::Store,
    run: RunKey,
    events: &mut [Event],
) -> Result<(), Error> {
    Payload::fetch(store, run, Event::values_mut(events))
}

/// Reads a run's whole history, a page at a time so that it is never in memory twice. Its large
/// values stay in the store.
pub(crate) fn read_events(
    store: &dyn musher_storage::Store,
    run: RunKey,
) -> Result<Vec<Event>, Error> {
    const PAGE: usize = 1 << 16;
    let mut events = Vec::new();
    loop {
        let from = events.len() as u32;
        let page = store.history(run, from, PAGE)?;
        events.append(&mut decode_events(run, from, &page)?);
        if page.len() < PAGE {
            return Ok(events);
        }
    }
}
