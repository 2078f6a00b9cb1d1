//! What all the runs of an executor share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::registry::Registry;

pub(super) struct Environment {
    pub(super) registry: Arc<Registry>,
    pub(super) progress: Arc<AtomicU64>,
}

impl Environment {
    /// Shows the watchdog that the code is getting somewhere.
    pub(super) fn pulse(&self) {
        self.progress.store(self.progress.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
    }
}
