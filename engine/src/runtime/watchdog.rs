//! Rescues the driver from a thread on which workflow code is taking long.
//!
//! While users' code runs, the driver is left in a slot. If one task lasts for about a tenth of a
//! second, the watchdog takes the driver out, and its own thread carries on with it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::model::Error;

/// Counting ticks, and not elapsed time, keeps a suspended process from looking slow.
const TICK: Duration = Duration::from_millis(20);
const TICKS_MAX: u32 = 4;

pub(super) struct Watch<T>(Arc<Shared<T>>);

struct Shared<T> {
    slot: Mutex<Slot<T>>,
    changed: Condvar,
}

struct Slot<T> {
    held: Option<T>,
    /// How many tasks have begun.
    tasks: u64,
    /// The watchdog sleeps until it is called, so that an idle engine uses no CPU.
    dozing: bool,
    over: bool,
}

impl<T: Send + 'static> Watch<T> {
    pub(super) fn start(take_over: fn(T)) -> Result<Self, Error> {
        let slot = Mutex::new(Slot { held: None, tasks: 0, dozing: false, over: false });
        let shared = Arc::new(Shared { slot, changed: Condvar::new() });
        let watched = shared.clone();
        super::threads::spawn("watchdog", move || {
            watched.wait_for_slow_task().into_iter().for_each(take_over)
        })?;
        Ok(Self(shared))
    }

    /// Runs `code`, and gives `held` back unless the watchdog has taken it meanwhile.
    pub(super) fn guard<R>(&self, held: T, code: impl FnOnce() -> R) -> (Option<T>, R) {
        let mut slot = self.0.slot.lock();
        slot.held = Some(held);
        slot.tasks += 1;
        if std::mem::take(&mut slot.dozing) {
            self.0.changed.notify_one();
        }
        drop(slot);
        let output = code();
        (self.0.slot.lock().held.take(), output)
    }
}

impl<T> Drop for Watch<T> {
    fn drop(&mut self) {
        self.0.slot.lock().over = true;
        self.0.changed.notify_one();
    }
}

impl<T> Shared<T> {
    fn wait_for_slow_task(&self) -> Option<T> {
        let mut slot = self.slot.lock();
        let (mut last, mut ticks) = (0, 0);
        while ticks < TICKS_MAX && !slot.over {
            self.changed.wait_for(&mut slot, TICK);
            if std::mem::replace(&mut last, slot.tasks) != slot.tasks {
                ticks = 0;
            } else if slot.held.is_some() {
                ticks += 1;
            } else {
                (slot.dozing, ticks) = (true, 0);
                self.changed.wait_while(&mut slot, |slot| slot.dozing && !slot.over);
            }
        }
        slot.held.take()
    }
}
