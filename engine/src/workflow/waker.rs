//! A waker that tells the engine's own wakes from those of foreign futures.
//!
//! Whatever wakes a run while that run is being handled, on the same thread, is a consequence of
//! its history, so combinators such as `FuturesUnordered` and `Shared` work. Any other wake
//! would not come again on replay.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Wake;

use musher_storage::RunKey;

/// Tells the shard that a run was woken from outside.
pub(super) type Alarm = Arc<dyn Fn(RunKey) + Send + Sync>;

thread_local! {
    /// The address of the waker of the run that this thread is handling.
    static CURRENT: Cell<usize> = const { Cell::new(0) };
}

pub(super) struct RunWaker {
    run: RunKey,
    woken: AtomicBool,
    foreign: AtomicBool,
    alarm: Alarm,
}

impl RunWaker {
    pub(super) fn new(run: RunKey, alarm: Alarm) -> Arc<Self> {
        Arc::new(Self { run, woken: AtomicBool::new(true), foreign: AtomicBool::new(false), alarm })
    }

    /// Counts wakes from this thread as the run's own, until another run enters.
    pub(super) fn enter(self: &Arc<Self>) {
        CURRENT.set(Arc::as_ptr(self).addr());
    }

    pub(super) fn leave() {
        CURRENT.set(0);
    }

    pub(super) fn take_woken(&self) -> bool {
        self.woken.swap(false, Relaxed)
    }

    pub(super) fn was_woken_from_outside(&self) -> bool {
        self.foreign.load(Relaxed)
    }

    /// Silences the alarm, since the future is about to be dropped.
    pub(super) fn retire(&self) {
        self.foreign.store(true, Relaxed);
    }
}

impl Wake for RunWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if CURRENT.get() == Arc::as_ptr(self).addr() {
            self.woken.store(true, Relaxed);
        } else if !self.foreign.swap(true, Relaxed) {
            (self.alarm)(self.run);
        }
    }
}
