//! The runs whose end a scheduler must notice even if it is not told.

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::task::Poll;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use musher_storage::Timestamp;

use super::lookup::{Found, POLL_INTERVAL, wait_for_end};
use crate::schedule::run_id;
use crate::workflow::{Child, Context};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Watched {
    Launcher(String),
    /// The run of this date, whose launcher is gone.
    Orphan(Timestamp),
    Rerun(String),
}

/// Dropping a watch cancels it.
#[derive(Default)]
pub(super) struct Watches(BTreeMap<Watched, LocalBoxFuture<'static, Option<Found>>>);

impl Watches {
    /// A child's end is heard of at once, where any other run has to be polled.
    pub(super) fn add_child(&mut self, launcher: Child<()>) {
        self.0
            .insert(Watched::Launcher(launcher.id().into()), launcher.map(|_| None).boxed_local());
    }

    pub(super) fn remove(&mut self, watched: &Watched) {
        self.0.remove(watched);
    }

    /// Watches just these from now on.
    pub(super) fn set(&mut self, ctx: &Context, schedule: &str, wanted: BTreeSet<Watched>) {
        self.0.retain(|watched, _| wanted.contains(watched));
        for watched in wanted {
            self.0.entry(watched).or_insert_with_key(|watched| {
                let (id, may_report) = match watched {
                    Watched::Launcher(id) | Watched::Rerun(id) => (id.clone(), true),
                    Watched::Orphan(date) => (run_id(schedule, *date), false),
                };
                watch(ctx.shielded(), id, may_report).boxed_local()
            });
        }
    }

    /// Waits for one of them to end, and says how it was left.
    pub(super) async fn next_end(&mut self) -> (Watched, Option<Found>) {
        poll_fn(|cx| {
            for (watched, watch) in &mut self.0 {
                if let Poll::Ready(found) = watch.poll_unpin(cx) {
                    let watched = watched.clone();
                    self.0.remove(&watched);
                    return Poll::Ready((watched, found));
                }
            }
            Poll::Pending
        })
        .await
    }
}

/// With a shielded context, and retries that have no limit, nothing here fails.
async fn watch(ctx: Context, id: String, may_report: bool) -> Option<Found> {
    if may_report {
        // A short run reports before this, and then nothing has to be looked up.
        _ = ctx.sleep(POLL_INTERVAL).await;
    }
    wait_for_end(&ctx, &id).await.unwrap_or_default()
}
