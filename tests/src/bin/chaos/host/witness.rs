//! How the child tells the ledger what happens, and dies on cue.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{panic, thread};

use crate::ledger::Entry;
use crate::plan::{Death, Moment, Plan};
use crate::tap::{Call, Harm, Strike, Struck, Tap};

static WITNESS: OnceLock<Witness> = OnceLock::new();

struct Witness {
    tap: &'static Tap,
    death: Option<Death>,
    /// How often the fatal moment has come.
    arrivals: AtomicU32,
}

pub fn install(plan: &Plan) -> anyhow::Result<()> {
    let death = plan.death;
    let tap = Tap::install(&plan.disk, &plan.trace, plan.faults.clone(), move |struck| {
        match (struck, death) {
            (Struck::Harmed(_, Harm::Kill), Some(death)) => text(&Entry::Dying(death.moment)),
            _ => text(&Entry::Struck(struck)),
        }
    })?;
    WITNESS.get_or_init(|| Witness { tap, death, arrivals: AtomicU32::new(0) });

    panic::set_hook(Box::new(|panic| {
        let thread = thread::current();
        tell(&Entry::Panicked(format!("thread {:?} {panic}", thread.name())));
    }));
    tap.aim(death.and_then(strike_at_upkeep).or(plan.faults.strike.clone()));
    Ok(())
}

/// The store's upkeep is private to it, and shows only as calls from its threads.
fn strike_at_upkeep(Death { moment, after }: Death) -> Option<Strike> {
    let thread = match moment {
        Moment::Regrouping => "musher-regroup",
        Moment::Merging => "musher-merge",
        _ => return None,
    };
    Some(Strike { thread: Some(thread.into()), ..Strike::new(Call::Sync, after, Harm::Kill) })
}

pub fn tell(entry: &Entry) {
    match WITNESS.get() {
        Some(witness) => witness.tap.mark(text(entry)),
        None => crate::group::tell_ledger(entry),
    }
}

pub fn is_in_group() -> bool {
    WITNESS.get().is_none()
}

/// Dies now, if this is the moment.
pub fn reach(moment: Moment) {
    if is_fatal(moment) {
        WITNESS.wait().tap.kill(text(&Entry::Dying(moment)));
    }
}

/// Dies at one of the writes or syncs that are made while `work` runs, if this is the moment.
pub fn within<T>(moment: Moment, work: impl FnOnce() -> T) -> T {
    enter(moment);
    let output = work();
    leave(moment);
    output
}

fn enter(moment: Moment) {
    if !is_fatal(moment) {
        return;
    }
    let either = if fastrand::bool() { Call::Write } else { Call::Sync };
    let (call, after) = match moment {
        Moment::MidCommit => (Call::Write, 0),
        Moment::BeforeSync => (Call::Sync, 0),
        Moment::Opening => (either, fastrand::u32(..4)),
        _ => (either, fastrand::u32(..2)),
    };
    WITNESS.wait().tap.aim(Some(Strike::new(call, after, Harm::Kill)));
}

fn leave(moment: Moment) {
    let witness = WITNESS.wait();
    if witness.death.is_some_and(|death| death.moment == moment) {
        witness.tap.aim(None);
    }
}

fn is_fatal(moment: Moment) -> bool {
    let Some(witness) = WITNESS.get() else { return false };
    let death = witness.death.filter(|death| death.moment == moment);
    death.is_some_and(|death| witness.arrivals.fetch_add(1, Ordering::Relaxed) >= death.after)
}

fn text(entry: &Entry) -> String {
    serde_json::to_string(entry).expect("entries should convert to JSON")
}
