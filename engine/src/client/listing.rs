//! Listing and counting the runs that match a filter.

use musher_storage::{Filter, Page, Store, Summary};

use super::{Client, Pending};
use crate::model::Error;
use crate::projection::{Run, RunInfo, read_events};
use crate::request::Length;

const PAGE_MAX: usize = 10_000;

impl Client {
    /// Lists the first `limit` runs that match, at most 10,000.
    pub fn list(&self, filter: Filter, limit: usize) -> Pending<Page<RunInfo>> {
        let length = if reads_histories(&filter) { Length::Long } else { Length::Short };
        self.read_for(length, move |store, payloads| {
            if !(1..=PAGE_MAX).contains(&limit) {
                let message =
                    format!("a page of {limit} runs is asked for; ask for 1 to {PAGE_MAX}");
                return Err(Error::Invalid(message));
            }
            list(store, filter, limit)?.try_map(|run| RunInfo::reveal(run, payloads))
        })
    }

    /// Counts the runs that match. It takes time in proportion, and holds up no other request.
    pub fn count(&self, mut filter: Filter) -> Pending<u64> {
        self.read_for(Length::Long, move |store, _| {
            let mut count = 0;
            loop {
                let page = list(store, filter.clone(), PAGE_MAX)?;
                (count, filter.after) = (count + page.runs.len() as u64, page.next);
                if filter.after.is_none() {
                    return Ok(count);
                }
            }
        })
    }
}

fn reads_histories(filter: &Filter) -> bool {
    filter.build.is_some() || filter.failure_code.is_some()
}

fn list(store: &dyn Store, mut filter: Filter, limit: usize) -> Result<Page, Error> {
    if !reads_histories(&filter) {
        return Ok(store.list(&filter, limit)?);
    }
    let mut matching = Vec::new();
    loop {
        let page = store.list(&filter, limit.max(256))?;
        for run in page.runs {
            if matching.len() <= limit && history_matches(store, &run, &filter)? {
                matching.push(Ok(run));
            }
        }
        filter.after = page.next;
        if filter.after.is_none() || matching.len() > limit {
            return Ok(Page::collect(matching.into_iter(), limit)?);
        }
    }
}

fn history_matches(store: &dyn Store, run: &Summary, filter: &Filter) -> Result<bool, Error> {
    let events = read_events(store, run.key)?;
    let has_build = |name| events.iter().any(|event| event.kind.build() == Some(name));
    // With no events, it has been purged meanwhile.
    if events.is_empty() || !filter.build.as_deref().is_none_or(has_build) {
        return Ok(false);
    }
    let Some(code) = &filter.failure_code else { return Ok(true) };
    Ok(Run::fold(run.key, run.id.clone(), &events)?.has_failure_code(code))
}
