//! Copying what can still be read of a damaged store.

mod remains;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::path::Path;

use self::remains::Remains;
use super::folder::Folder;
use super::journal::replay;
use super::manifest::Manifest;
use super::rows::{self, Family};
use super::tables::{Blocks, Stack, StoredTable, TableFile};
use super::view::View;
use super::watermark::Watermark;
use crate::filling::{begin_filling, check_fits};
use crate::{Error, Exporter, RunKey, Store};

const CACHE_BYTES: u64 = 32 << 20;

/// What [`salvage`] could and could not save.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Salvaged {
    /// The number of runs copied.
    pub runs: u64,
    /// Empty if the copy is known to be complete.
    pub lost: Vec<Loss>,
}

/// Something that a salvage left behind.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loss {
    /// A run that was not copied, because some of it is unreadable.
    Run {
        /// Its number.
        key: RunKey,
        /// Its id, if that could be read.
        id: Option<String>,
    },
    /// A run that was copied without its receipts, so it may take a request a second time.
    Receipts(RunKey),
    /// The latest commits, from the first unreadable one. The copy is the store as it was before.
    Commits(RangeInclusive<u64>),
    /// A part whose contents are unknown. Runs may be missing, or older than they were.
    Unknown(String),
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Run { key, id: Some(id) } => write!(f, "run {key}, with id {id:?}"),
            Self::Run { key, id: None } => write!(f, "run {key}"),
            Self::Receipts(key) => write!(f, "the receipts of run {key}"),
            Self::Commits(lost) => write!(f, "commits {} to {}", lost.start(), lost.end()),
            Self::Unknown(part) => write!(f, "{part}, so runs may be missing or out of date"),
        }
    }
}

/// Copies what is readable of the sled store at `from` into a store that has never held a run.
///
/// The damaged store must not be open, and is left as it is. A run is copied whole or not at all.
pub fn salvage(from: impl AsRef<Path>, into: &dyn Store) -> Result<Salvaged, Error> {
    let from = from.as_ref();
    let _lock = Folder::lock_for_reading(from)?;
    let mut report = Salvaged::default();
    let view = rebuild(from, &mut report.lost)?;

    let epoch = begin_filling(into)?;
    let mut commit =
        |batch: &_| check_fits(into, batch).and_then(|()| Ok(into.commit(epoch, batch)?));
    let mut exporter = Exporter::new(&mut commit);
    for (key, id) in find_runs(&view, &mut report.lost) {
        let history = view.history(key);
        let readable = || {
            history.events().try_for_each(|event| event.map(drop))?;
            view.blobs(key).try_for_each(|blob| blob.map(drop))
        };
        match view.summary(key).and_then(|found| readable().map(|()| found)) {
            Ok(None) => {}
            Ok(Some(summary)) => {
                let receipts = view.receipts(key);
                report.lost.extend(receipts.is_err().then_some(Loss::Receipts(key)));
                exporter.run(summary, receipts.unwrap_or_default(), history.events())?;
                view.blobs(key).try_for_each(|blob| exporter.blob(blob?))?;
                report.runs += 1;
            }
            Err(_) => report.lost.push(Loss::Run { key, id }),
        }
    }
    exporter.finish(&view.head().note, RunKey(view.head().last_key))?;
    Ok(report)
}

/// The view that start-up would have made, as far as the remains allow.
fn rebuild(folder: &Path, lost: &mut Vec<Loss>) -> Result<View, Error> {
    let manifest = Manifest::read(folder).unwrap_or_else(|_| {
        lost.push(Loss::Unknown("the list of tables".into()));
        Manifest::default()
    });
    let mut tables = Vec::new();
    for &address in &manifest.tables {
        let path = TableFile::path(folder, address.number);
        match StoredTable::load(folder, address)
            .or_else(|_| StoredTable::load_spare(folder, address))
        {
            Ok(table) => tables.push(table),
            Err(_) => lost.push(Loss::Unknown(path.display().to_string())),
        }
    }

    let remains = Remains::search(folder)?;
    let recent = replay(&remains, manifest.head)?;
    let acknowledged = Watermark::read(folder);
    if acknowledged.is_err() {
        lost.push(Loss::Unknown("the number of the last commit".into()));
    }
    // Only the very last frame can have been interrupted.
    let finished = remains.last_commit().map(|last| last.saturating_sub(1));
    let missing = recent.head.commit + 1..=acknowledged.ok().max(finished).unwrap_or(0);
    lost.extend((!missing.is_empty()).then_some(Loss::Commits(missing)));

    let blocks = Blocks::new(CACHE_BYTES).into();
    Ok(View::new(folder, recent, Stack { tables: tables.into(), blocks }, manifest.usage))
}

/// Every run of which there is any trace, with its id if that is known.
fn find_runs(view: &View, lost: &mut Vec<Loss>) -> BTreeMap<RunKey, Option<String>> {
    let mut runs: BTreeMap<_, _> = view.active.runs.keys().map(|run| (*run, None)).collect();
    for stored in view.stack.tables.iter() {
        let (mut summaries_lost, mut ids_lost) = (false, false);
        for info in &stored.table.blocks {
            let family = Family::of(&info.first_key);
            let unreadable = match family {
                Ok(Family::Summary) => &mut summaries_lost,
                Ok(Family::Id) => &mut ids_lost,
                _ => continue,
            };
            let Ok(block) = stored.read(info) else {
                *unreadable = true;
                continue;
            };
            for row in block.rows() {
                let Ok(run) = rows::run_of(row.key) else { continue };
                let id = runs.entry(run).or_default();
                if family == Ok(Family::Id) {
                    *id = rows::id_of(row.key).ok();
                }
            }
        }
        // Either names every run that began in this table.
        if summaries_lost && ids_lost {
            let place = stored.file.path.display();
            lost.push(Loss::Unknown(format!("part of {place}")));
        }
    }
    runs
}
