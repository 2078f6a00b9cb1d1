//! What all the runs of an executor share.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::model::payload::Payloads;
use crate::registry::Registry;

pub(super) struct Environment {
    pub(super) registry: Arc<Registry>,
    pub(super) progress: Arc<Progress>,
}

/// Shows another thread whether an executor's code is getting anywhere.
#[derive(Default)]
pub(crate) struct Progress {
    steps: AtomicU64,
    is_converting: AtomicBool,
}

impl Progress {
    pub(crate) fn steps(&self) -> u64 {
        self.steps.load(Relaxed)
    }

    /// Whether a value is being read, decoded or encoded, which for a large one takes long.
    pub(crate) fn is_converting(&self) -> bool {
        self.is_converting.load(Relaxed)
    }
}

impl Environment {
    pub(super) fn pulse(&self) {
        self.progress.steps.store(self.progress.steps() + 1, Relaxed);
    }

    pub(super) fn convert<T>(&self, convert: impl FnOnce(&Payloads) -> T) -> T {
        self.progress.is_converting.store(true, Relaxed);
        let converted = convert(&self.registry.payloads);
        self.progress.is_converting.store(false, Relaxed);
        self.pulse();
        converted
    }
}
