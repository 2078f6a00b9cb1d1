//! A pretend bank, whose charges go through just after the engine has asked them to stop, and the
//! workflows that pay through it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::Duration;

use musher::{Activity, Attempt, Builder, Context, Failure, Retry, StopReason};
use parking_lot::Mutex;
use tokio::runtime::Runtime;

use super::{AGES, Kind, Order};
use crate::host::{reach, tell};
use crate::ledger::Entry;
use crate::plan::Moment;
use crate::setup::Plant;

/// Each takes an order's id, and a charge gives a receipt.
const CHARGE: Activity<String, String> = Activity::new("charge");
const ASYNC_CHARGE: Activity<String, String> = Activity::new("async charge");
const REFUND: Activity<String, ()> = Activity::new("refund");

const DEADLINE: Duration = Duration::from_millis(12);

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("threads should start"));
static ACCOUNTS: Mutex<BTreeMap<String, Account>> = Mutex::new(BTreeMap::new());

/// What this process has charged to one order.
#[derive(Default)]
struct Account {
    receipts: BTreeSet<String>,
    is_closed: bool,
}

/// Refuses further charges to an order, and gives the receipts of those that were made.
pub fn close_account(order: &str) -> BTreeSet<String> {
    let mut accounts = ACCOUNTS.lock();
    let account = accounts.entry(order.into()).or_default();
    account.is_closed = true;
    account.receipts.clone()
}

pub fn register(builder: Builder) -> Builder {
    builder
        .runtime(RUNTIME.handle().clone())
        .activity(CHARGE, |attempt, order| {
            _ = attempt.sleep(AGES);
            charge(attempt, order)
        })
        .async_activity(ASYNC_CHARGE, |attempt, order| async move {
            attempt.stopped().await;
            charge(&attempt, order)
        })
        .activity(REFUND, |_, order| {
            tell(&Entry::Refunded { order });
            Ok(())
        })
}

fn charge(attempt: &Attempt, order: String) -> Result<String, Failure> {
    // Or the order could be over before its client has cancelled or terminated it.
    if attempt.stop_reason() == Some(StopReason::Shutdown) {
        attempt.heartbeat()?;
    }
    let receipt = format!("receipt {} {}", attempt.idempotency_key(), attempt.number());
    let mut accounts = ACCOUNTS.lock();
    let account = accounts.entry(order.clone()).or_default();
    if account.is_closed {
        return Err(Failure::permanent("the account is closed"));
    }
    account.receipts.insert(receipt.clone());
    tell(&Entry::Charged { order, receipt: receipt.clone() });
    drop(accounts);
    reach(Moment::AfterEffect);
    Ok(receipt)
}

/// Returns the receipts that reached the code.
pub async fn pay(
    ctx: &Context,
    order: &Order,
    plant: Option<Plant>,
) -> Result<Vec<String>, Failure> {
    let activity = if order.size.is_multiple_of(2) { CHARGE } else { ASYNC_CHARGE };
    let charge = ctx.call(activity, order.id.clone());
    let receipt = match order.kind {
        Kind::Overdue if plant == Some(Plant::LostReceipt) => {
            ctx.within(DEADLINE, charge).await.map(|_| None)?
        }
        Kind::Overdue => ctx.within(DEADLINE, charge).await?,
        Kind::ChargedLate => {
            let retry = Retry::attempts(2).first_delay(DEADLINE);
            charge.timeout(DEADLINE).retry(retry).await.ok()
        }
        _ => charge.await.ok(),
    };
    if order.kind == Kind::Refunded {
        ctx.shielded().call(REFUND, order.id.clone()).await?;
    }
    Ok(receipt.into_iter().collect())
}
