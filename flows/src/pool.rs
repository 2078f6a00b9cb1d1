//! Pools, which limit tasks across all DAGs, and the actions of a coordinator.
//!
//! A pool is one long-lived run. A task holds its slots through a *lease*, a child run that gives
//! them back when it is cancelled, so that even a terminated run leaks none.

use std::cmp::Reverse;
use std::time::Duration;

use musher::{Builder, Child, Context, Failure, OnParentClose, Reuse, Signal, Timestamp, Workflow};
use serde::{Deserialize, Serialize};

const CHANGE: Signal<Change> = Signal::new("change");

const HISTORY_EVENTS_MAX: u32 = 2000;
/// How long the runs that keep pools are kept once they have ended.
const RETENTION: Duration = Duration::from_secs(86_400);
/// How long an idle pool waits for claims that were made together with one.
const GATHERING: Duration = Duration::from_secs(1);

/// The names that one family of pools goes by. An engine may have either family without the other.
#[derive(Clone, Copy)]
pub(crate) struct Pools {
    pub(crate) keeper: &'static str,
    pub(crate) lease: &'static str,
    /// Of the ids of its keepers.
    pub(crate) prefix: &'static str,
    /// Whether order matters more than a prompt start. Claims made together arrive in any order.
    pub(crate) gathers: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PoolUse {
    pub(crate) name: String,
    pub(crate) size: u32,
    pub(crate) slots: u32,
}

/// Which logical dates are served first.
pub(crate) enum Rank {
    /// Among the claims of this priority.
    OldestFirst(i32),
    NewestFirst,
}

#[derive(Default, Serialize, Deserialize)]
struct Pool {
    /// As the latest claim gave it.
    size: u32,
    held: Vec<Claim>,
    /// The next to be served is first.
    waiting: Vec<Claim>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Claim {
    /// Unique, and the name of the signal that grants it.
    ticket: String,
    holder: String,
    pool: PoolUse,
    priority: i32,
    logical_date: Timestamp,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_newest_first: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    Claim(Claim),
    Release(String),
}

/// Slots that have been asked for. Dropping it gives them back.
pub(crate) struct Lease {
    child: Child<()>,
    ticket: String,
}

impl Pools {
    pub(crate) fn register(self, builder: Builder) -> Builder {
        builder
            .workflow(self.keeper(), move |ctx, pool| self.keep(ctx, pool))
            .workflow(self.lease(), move |ctx, claim| self.hold(ctx, claim))
            .retention(self.keeper(), RETENTION)
            .retention(self.lease(), RETENTION)
    }

    pub(crate) async fn ask(
        self,
        ctx: &Context,
        pool: PoolUse,
        rank: Rank,
        logical_date: Timestamp,
    ) -> Result<Lease, Failure> {
        let (ticket, holder) = (format!("slots-{}", ctx.uuid()), ctx.id());
        let (priority, is_newest_first) = match rank {
            Rank::OldestFirst(priority) => (priority, false),
            Rank::NewestFirst => (0, true),
        };
        let claim =
            Claim { ticket: ticket.clone(), holder, pool, priority, logical_date, is_newest_first };
        // Shielded, so that a cancelled task keeps its slots until it has stopped.
        let call = ctx.shielded().child(self.lease(), claim).on_parent_close(OnParentClose::Cancel);
        Ok(Lease { child: call.start().await?, ticket })
    }

    fn keeper(self) -> Workflow<Pool, ()> {
        Workflow::new(self.keeper)
    }

    fn lease(self) -> Workflow<Claim, ()> {
        Workflow::new(self.lease)
    }

    async fn hold(self, ctx: Context, claim: Claim) -> Result<(), Failure> {
        let (id, shielded) = (format!("{}{}", self.prefix, claim.pool.name), ctx.shielded());
        while shielded.signal(&id, CHANGE, Change::Claim(claim.clone())).await.is_err() {
            let pool = shielded.child(self.keeper(), Pool::default()).id(&*id);
            // This fails if another lease has just opened the pool.
            _ = pool.reuse(Reuse::IfFinished).on_parent_close(OnParentClose::Abandon).start().await;
        }
        ctx.cancelled().await;
        shielded.signal(&id, CHANGE, Change::Release(claim.ticket)).await
    }

    async fn keep(self, ctx: Context, mut pool: Pool) -> Result<(), Failure> {
        // Tasks are waiting on it, so it does not give way to cancellation.
        let ctx = ctx.shielded();
        loop {
            let was_idle = pool.held.is_empty() && pool.waiting.is_empty();
            pool.apply(ctx.receive(CHANGE).await?);
            if self.gathers && was_idle && !pool.waiting.is_empty() {
                ctx.sleep(GATHERING).await?;
            }
            while let Some(change) = ctx.try_receive(CHANGE) {
                pool.apply(change);
            }
            while let Some(claim) = pool.next_to_serve() {
                if ctx.signal(&claim.holder, Signal::named(&claim.ticket), ()).await.is_ok() {
                    pool.held.push(claim);
                }
            }
            // Only now, or a run that inherited a long backlog would pass it on unread for ever.
            if ctx.history_length() >= HISTORY_EVENTS_MAX {
                return ctx.continue_as_new(self.keeper(), pool).await;
            }
        }
    }
}

impl Lease {
    pub(crate) async fn granted(&self, ctx: &Context) -> Result<(), Failure> {
        ctx.receive(Signal::named(&self.ticket)).await
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.child.cancel();
    }
}

impl Pool {
    fn apply(&mut self, change: Change) {
        match change {
            Change::Claim(claim) => {
                let rank = |it: &Claim| {
                    let date = it.logical_date.as_micros();
                    (Reverse(it.priority), if it.is_newest_first { u64::MAX - date } else { date })
                };
                self.size = claim.pool.size;
                self.waiting
                    .insert(self.waiting.partition_point(|it| rank(it) <= rank(&claim)), claim);
            }
            Change::Release(ticket) => {
                self.held.retain(|claim| claim.ticket != ticket);
                self.waiting.retain(|claim| claim.ticket != ticket);
            }
        }
    }

    /// A claim that a shrunken pool could never fit runs alone.
    fn next_to_serve(&mut self) -> Option<Claim> {
        let taken: u32 = self.held.iter().map(|claim| claim.pool.slots).sum();
        let fits = taken == 0 || taken + self.waiting.first()?.pool.slots <= self.size;
        (fits && !self.waiting.is_empty()).then(|| self.waiting.remove(0))
    }
}

#[cfg(test)]
mod tests {
    use musher::Engine;

    use super::*;

    #[test]
    fn the_oldest_date_goes_first_though_its_claim_comes_a_moment_later() {
        const POOLS: Pools = Pools { keeper: "pool", lease: "lease", prefix: "p:", gathers: true };
        const HOLD: Workflow<Timestamp, Timestamp> = Workflow::new("hold");
        async fn hold(ctx: Context, date: Timestamp) -> Result<Timestamp, Failure> {
            let pool = PoolUse { name: "one".into(), size: 1, slots: 1 };
            let lease = POOLS.ask(&ctx, pool, Rank::OldestFirst(0), date).await?;
            lease.granted(&ctx).await?;
            ctx.sleep(Duration::from_secs(60)).await.map(|()| ctx.now())
        }
        let test = POOLS.register(Engine::builder()).workflow(HOLD, hold).test().unwrap();
        let date = test.now();
        let newer = test.start(HOLD, "newer", date + Duration::from_secs(3600)).wait().unwrap();
        test.advance(GATHERING / 2).unwrap();
        let older = test.start(HOLD, "older", date).wait().unwrap();
        assert!(older.result().wait().unwrap() < newer.result().wait().unwrap());
    }
}
