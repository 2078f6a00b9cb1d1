//! The judge. It lives in the parent process, and knows only what the child has told it.

mod account;
mod books;
mod entry;
mod inventory;
mod record;
mod verdict;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use account::Account;
pub use books::receipt_in;
pub use entry::{Entry, Execution, History, Request, quote};
pub use inventory::{Changes, Inventory};
pub use verdict::{Check, Verdict, Violation};
pub(crate) use verdict::{require, violation};

use crate::plan::Errand;
use crate::tap::{Call, Harm, Struck};

#[derive(Clone, Default)]
pub struct Ledger {
    accounts: BTreeMap<String, Account>,
    /// The order and step that each idempotency key belongs to.
    keys: HashMap<String, (String, u32)>,
    /// What the acknowledged commits add up to.
    committed: Inventory,
    /// Every commit that the store has kept, in order.
    commits: Vec<Arc<Changes>>,
    /// How many of those there were when the last backup was asked for.
    before_backup: usize,
    /// The commit that was begun and not acknowledged.
    in_doubt: Option<Changes>,
    disk: DiskHealth,
    is_of_group: bool,
}

/// How the disk has treated the current life.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum DiskHealth {
    #[default]
    Sound,
    /// A call has failed, so the engine may stop.
    Failed,
    /// A sync has failed, so the engine must stop.
    SyncFailed,
    /// A commit has begun since then, and must not be acknowledged.
    CommittingRegardless,
}

impl Ledger {
    pub fn of_group() -> Self {
        Self { is_of_group: true, ..Self::default() }
    }

    /// What clients left unfinished.
    pub fn errands(&self) -> Vec<Errand> {
        self.accounts.values().filter_map(Account::errand).collect()
    }

    pub fn begin_life(&mut self) {
        self.disk = DiskHealth::Sound;
        self.accounts.values_mut().for_each(Account::begin_life);
    }

    /// Checks that a life which was not killed finished everything, unless its disk failed.
    pub fn check_finished(&self) -> Verdict {
        if self.disk != DiskHealth::Sound {
            return Ok(());
        }
        let due = self.accounts.values().filter(|account| !account.is_postponed);
        let open: Vec<_> = due.filter_map(Account::errand).map(|errand| errand.order).collect();
        require!(open.is_empty(), Progress, "these never finished: {open:?}");
        Ok(())
    }

    pub fn enter(&mut self, entry: Entry) -> Verdict {
        match entry {
            Entry::Recovered(found) => self.recover(found)?,
            Entry::Committing(changes) => {
                self.in_doubt = Some(changes);
                if self.disk == DiskHealth::SyncFailed {
                    self.disk = DiskHealth::CommittingRegardless;
                }
            }
            Entry::Committed => {
                let allowed = self.disk != DiskHealth::CommittingRegardless;
                require!(allowed, CleanStop, "a commit was acknowledged after a failed sync");
                self.keep_commit();
            }
            Entry::BackingUp => self.before_backup = self.commits.len(),
            Entry::BackedUp(found) => {
                let (held, due) = (self.commits_held_by(&found), self.before_backup);
                require!(held >= Some(due), Backups, "it holds {held:?} commits of at least {due}");
            }

            Entry::Ordered(order) => {
                _ = self.accounts.insert(order.id.clone(), Account::new(order))
            }
            Entry::Refused { order } => _ = self.accounts.remove(&order),
            Entry::Postponed { order } => {
                self.accounts.entry(order).and_modify(|account| account.is_postponed = true);
            }
            Entry::Acknowledged { order, request, answer } => {
                self.post(&order, |account| account.acknowledge(request, answer))?;
            }
            Entry::Executed(execution) => self.execute(execution)?,
            // A node that is killed or frozen takes its charges' results with it, at any time.
            Entry::Charged { .. } if self.is_of_group => {}
            Entry::Charged { order, receipt } => {
                self.post(&order, |account| account.books.charge(receipt))?;
            }
            Entry::Refunded { order } => {
                self.accounts.entry(order).and_modify(|account| account.books.refund());
            }
            Entry::Shown { order, receipts } => {
                self.accounts.entry(order).and_modify(|account| account.books.shown = receipts);
            }
            Entry::Found { order, histories } => {
                self.post(&order, |account| account.check_acknowledged(&histories))?;
            }
            Entry::Ended { order, histories } => {
                self.post(&order, |account| account.end(&histories))?;
            }

            Entry::Struck(struck) => self.disk = self.disk.max(health_after(struck)),
            Entry::Stopped(why) => {
                require!(self.disk != DiskHealth::Sound, Integrity, "on a sound disk: {why}");
            }
            Entry::Surprised(what) => return Err(violation!(Results, "{what}")),
            // sled's own threads panic on some failures. The host hears of it as an error.
            Entry::Panicked(what) => {
                require!(self.disk != DiskHealth::Sound, Integrity, "on a sound disk: {what}");
            }
            Entry::Verified(Some(problem)) => return Err(violation!(Integrity, "{problem}")),
            Entry::Verified(None) | Entry::Dying(_) | Entry::Pardoned => {}
        }
        Ok(())
    }

    fn recover(&mut self, found: Inventory) -> Verdict {
        if let Some(difference) = self.committed.difference(&found) {
            self.keep_commit();
            require!(self.committed == found, DurableCommits, "{difference}");
        }
        self.in_doubt = None;
        Ok(())
    }

    fn keep_commit(&mut self) {
        if let Some(changes) = self.in_doubt.take() {
            self.committed.apply(&changes);
            self.commits.push(changes.into());
        }
    }

    /// The weaker promise of the unsynced level: a power loss may take the latest commits, and
    /// leaves the store as it was after an earlier one. Gives how many acknowledged ones it took.
    pub fn check_rolled_back(&self, found: &Inventory) -> Verdict<usize> {
        let held = self.commits_held_by(found);
        let held = held.ok_or(violation!(DurableCommits, "the store is as no commit left it"))?;
        Ok(self.commits.len().saturating_sub(held))
    }

    /// The most commits that, taken in order from the first, add up to exactly this.
    fn commits_held_by(&self, found: &Inventory) -> Option<usize> {
        let commits = self.commits.iter().map(Arc::as_ref).chain(&self.in_doubt);
        let mut then = Inventory::default();
        let mut held = (then == *found).then_some(0);
        for (count, changes) in (1..).zip(commits) {
            then.apply(changes);
            held = (then == *found).then_some(count).or(held);
        }
        held
    }

    fn execute(&mut self, execution: Execution) -> Verdict {
        let call = (execution.task.order.clone(), execution.task.step);
        let owner = self.keys.entry(execution.idempotency_key.clone()).or_insert(call.clone());
        require!(*owner == call, IdempotencyKeys, "{call:?} has the key of {owner:?}");
        self.post(&call.0, |account| account.execute(execution))
    }

    /// Makes an entry in an order's account, and names the order in any violation.
    fn post(&mut self, order: &str, post: impl FnOnce(&mut Account) -> Verdict) -> Verdict {
        let Some(account) = self.accounts.get_mut(order) else {
            return Err(violation!(Results, "`{order}` ran, though it was never accepted"));
        };
        post(account).map_err(|Violation { check, detail }| Violation {
            check,
            detail: format!("in `{order}`, {detail}"),
        })
    }
}

fn health_after(struck: Struck) -> DiskHealth {
    match struck {
        Struck::Harmed(_, Harm::Kill) => DiskHealth::Sound,
        Struck::Harmed(Call::Write, _) | Struck::Full => DiskHealth::Failed,
        Struck::Harmed(Call::Sync | Call::WriteBack, _) => DiskHealth::SyncFailed,
    }
}
