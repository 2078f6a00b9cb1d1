//! The checks that every [`Store`] must pass, grouped by property.
//!
//! Describe how to open your store, then let [`conformance_tests!`](crate::conformance_tests)
//! write one test for each check:
//!
//! ```
//! use musher_storage::{MemoryStore, conformance_tests};
//!
//! conformance_tests!({
//!     let store = MemoryStore::new();
//!     move || store.clone()
//! });
//! ```

#![expect(clippy::unwrap_used, reason = "a check fails by panicking, as any test does")]

#[doc(hidden)]
pub mod atomicity;
#[doc(hidden)]
pub mod blobs;
#[doc(hidden)]
pub mod exporting;
#[doc(hidden)]
pub mod histories;
#[doc(hidden)]
pub mod labels;
#[doc(hidden)]
pub mod leases;
#[doc(hidden)]
pub mod listing;
#[doc(hidden)]
pub mod lookups;
#[doc(hidden)]
pub mod purging;

use crate::{Batch, Filter, Receipt, RunKey, Status, Store, Summary, Timestamp};

/// Writes a `#[test]` for each check of the [`conformance`](crate::conformance) suite.
///
/// The argument is evaluated once for each test. It gives a closure whose first call opens an
/// empty store, and whose later calls reopen that store after it has been dropped. An attribute
/// before it, such as `#[ignore]`, goes on each test.
#[macro_export]
macro_rules! conformance_tests {
    (#[$attribute:meta] $open:expr) => {
        $crate::conformance_tests! { @groups $attribute, $open;
            atomicity: readers_never_see_part_of_a_commit, an_empty_batch_changes_nothing;
            blobs: blobs_last_as_long_as_their_run;
            exporting: an_export_holds_one_moment;
            histories: events_come_back_in_order, pages_start_anywhere, large_events_survive;
            labels: a_gained_label_is_found, a_closed_run_gains_events_and_labels,
                a_purge_removes_what_a_closed_run_gained;
            leases: a_new_lease_fences_the_old, a_lease_carries_the_last_note,
                keys_are_never_reused;
            listing: every_filter_pages_in_order, a_run_moves_with_its_status,
                a_cursor_outlives_its_run;
            lookups: find_gives_the_newest_run, receipts_are_found_by_id,
                wakes_follow_the_summaries;
            purging: a_purge_removes_every_trace, purges_apply_last,
                a_purge_uncovers_the_older_run;
        }
    };
    (@groups $attribute:meta, $open:expr; $($group:ident: $($check:ident),+;)+) => {
        $($(
            #[test]
            #[$attribute]
            fn $check() {
                $crate::conformance::$group::$check($crate::conformance::Subject::new($open));
            }
        )+)+
    };
    ($open:expr) => {
        $crate::conformance_tests! { #[cfg(all())] $open }
    };
}

/// A store under test, with a lease on it.
#[doc(hidden)]
pub struct Subject {
    store: Box<dyn Store>,
    epoch: u64,
    open: Box<dyn FnMut() -> Box<dyn Store>>,
}

impl Subject {
    /// The first call of `open` gives an empty store; later calls reopen it.
    pub fn new<S: Store>(mut open: impl FnMut() -> S + 'static) -> Self {
        Self::opened_by(Box::new(move || Box::new(open())))
    }

    fn opened_by(mut open: Box<dyn FnMut() -> Box<dyn Store>>) -> Self {
        let store = open();
        let epoch = store.acquire().unwrap().epoch;
        Self { store, epoch, open }
    }

    fn reopen(self) -> Self {
        drop(self.store);
        Self::opened_by(self.open)
    }

    /// Checks the store as it is, and again after a restart.
    fn check_across_restart(self, check: impl Fn(&dyn Store)) -> Self {
        check(&*self.store);
        let reopened = self.reopen();
        check(&*reopened.store);
        reopened
    }

    fn commit(&self, fill: impl FnOnce(&mut Batch)) {
        self.store.commit(self.epoch, &batch(fill)).unwrap();
    }
}

impl std::fmt::Debug for Subject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Subject").finish_non_exhaustive()
    }
}

fn batch(fill: impl FnOnce(&mut Batch)) -> Batch {
    let mut batch = Batch::default();
    fill(&mut batch);
    batch
}

fn running(key: u64, id: &str) -> Summary {
    Summary {
        key: RunKey(key),
        id: id.into(),
        workflow: "order".into(),
        labels: [("region".into(), "north".into())].into(),
        started_at: Timestamp::from_micros(key),
        closed_at: None,
        status: Status::Running,
        wake_at: Some(Timestamp::EPOCH),
        detail: vec![1, 2, 3],
    }
}

fn completed(run: Summary) -> Summary {
    Summary { status: Status::Completed, closed_at: Some(Timestamp::MAX), wake_at: None, ..run }
}

fn start(batch: &mut Batch, run: Summary) {
    batch.append(run.key, 0, b"started");
    batch.summaries.push(run);
}

fn receipt(id: &str, request_key: &str, run: u64) -> Receipt {
    Receipt { id: id.into(), request_key: request_key.into(), run: RunKey(run) }
}

fn listed(store: &dyn Store, filter: &Filter) -> Vec<u64> {
    store.list(filter, usize::MAX).unwrap().runs.iter().map(|run| run.key.0).collect()
}
