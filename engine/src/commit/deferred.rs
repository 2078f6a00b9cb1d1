//! What has to wait for a sync.

use std::sync::Arc;

use futures_channel::oneshot;
use musher_worker::StopReason;

use crate::model::Error;
use crate::work::WorkHandle;

/// Where the answer to a request goes. Dropping it tells the caller that the engine has stopped.
pub(crate) type Responder<T> = oneshot::Sender<Result<T, Error>>;

/// Everything that reveals a commit's events.
#[derive(Default)]
pub(crate) struct Deferred {
    pub(crate) stops: Vec<(Arc<WorkHandle>, StopReason)>,
    /// Async attempts to drop, if they have been told to stop.
    pub(crate) drops: Vec<Arc<WorkHandle>>,
    /// Work whose thread the pool is to replace.
    pub(crate) written_off: Vec<Arc<WorkHandle>>,
    pub(crate) work: Vec<Arc<WorkHandle>>,
    pub(crate) replies: Vec<Box<dyn FnOnce() + Send>>,
}

impl Deferred {
    pub(super) fn len(&self) -> usize {
        let Self { stops, drops, written_off, work, replies } = self;
        stops.len() + drops.len() + written_off.len() + work.len() + replies.len()
    }

    /// Work is told to stop before `run` gets any, so that what is stopped at once never begins.
    pub(crate) fn release(self, run: impl FnOnce(Vec<Arc<WorkHandle>>)) {
        self.stops.into_iter().for_each(|(work, reason)| work.control.stop(reason));
        self.drops.into_iter().for_each(|work| work.lose_interest());
        run(self.work);
        self.replies.into_iter().for_each(|reply| reply());
    }
}
