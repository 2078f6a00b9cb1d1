//! What others leave for the director.

use std::collections::VecDeque;

use musher_storage::Timestamp;

use crate::dispatch::Dispatcher;
use crate::model::Error;
use crate::request::Request;
use crate::service::Service;

pub(super) type Action = Box<dyn FnOnce() -> Result<(), Error> + Send>;

/// Kept apart from the director, since those who fill it go on while the director waits.
pub(super) struct Queued {
    pub(super) service: Service,
    /// That of the process which is alive now.
    pub(super) dispatcher: Dispatcher,
    pub(super) requests: VecDeque<Request>,
    /// In order of time.
    pub(super) script: VecDeque<(Timestamp, Action)>,
    /// Why the test cannot go on.
    pub(super) ended: Option<Error>,
}
