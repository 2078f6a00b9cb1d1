//! Storing the pages of runs' streams, and telling readers of them.

use musher_storage::RunKey;
use serde::{Deserialize, Serialize};

use super::Shard;
use super::cache::CachedRun;
use super::observers::Awaited;
use crate::commit::{Log, Responder};
use crate::model::Error;
use crate::model::stream::{Emitted, PAGES_MAX};

/// How far a run has got.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub(crate) pages: u32,
    pub(crate) is_open: bool,
}

impl Shard {
    pub(super) fn store_page(&mut self, run: &mut CachedRun, items: &[Emitted]) {
        let id = run.state.id.clone();
        match count_pages(run, &mut self.log) {
            Ok(page) if page < PAGES_MAX && self.log.keeps_pages() => {
                self.log.add_page(run.state.key, page, items);
                run.pages = Some(page + 1);
                self.cache.touch(run, &self.log);
            }
            Ok(_) => tracing::error!(run = &*id, "the store has no place for a stream's items"),
            Err(error) => tracing::error!(run = &*id, %error, "a stream's items cannot be stored"),
        }
    }

    /// Answers once the run has more pages than these, or has ended.
    pub(crate) fn watch_pages(&mut self, key: RunKey, pages: u32, responder: Responder<Extent>) {
        match self.extent(key) {
            Ok(extent) if extent.is_open && extent.pages <= pages => {
                self.observers.add_watcher(key, Awaited::Page(pages, responder));
            }
            extent => self.reply(responder, extent),
        }
    }

    fn extent(&mut self, key: RunKey) -> Result<Extent, Error> {
        if !self.log.keeps_pages() {
            return Err(musher_storage::Error::Unsupported("streams").into());
        }
        if let Some(run) = self.cache.get_mut(key) {
            return Ok(Extent {
                pages: count_pages(run, &mut self.log)?,
                is_open: run.state.is_open(),
            });
        }
        let run = self.log.summary(key)?.ok_or_else(|| Error::NotFound(format!("#{key}")))?;
        Ok(Extent { pages: self.log.count_pages(key)?, is_open: run.status.is_open() })
    }
}

/// A run stays in memory until its pages are durable, so the store has all that it had before.
pub(super) fn count_pages(run: &mut CachedRun, log: &mut Log) -> Result<u32, Error> {
    let pages = run.pages.map_or_else(|| log.count_pages(run.state.key), Ok)?;
    Ok(*run.pages.insert(pages))
}
