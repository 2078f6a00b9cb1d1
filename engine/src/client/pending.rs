//! An answer that can be awaited or waited for.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;

use crate::model::Error;
use crate::request::Link;

/// The answer to a request: `.await` it on any runtime, or [`wait`](Self::wait) on a thread.
///
/// The request has been sent already, so many can share one sync, and requests from one thread
/// are recorded in the order sent. Dropping this does not take the request back. Calls on a
/// [schedule](crate::schedule) are the exception: they take several steps, made as they are awaited.
#[must_use = "the request is not known to be recorded until this is awaited or waited for"]
pub struct Pending<T> {
    link: Arc<dyn Link>,
    answer: BoxFuture<'static, Result<T, Error>>,
}

impl<T> Pending<T> {
    pub(super) fn new(
        link: Arc<dyn Link>,
        answer: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Self {
        Self { link, answer: Box::pin(answer) }
    }

    /// Blocks this thread until the answer comes.
    pub fn wait(self) -> Result<T, Error> {
        pollster::block_on(self)
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { link, answer } = self.get_mut();
        poll_lending(&**link, || answer.as_mut().poll(cx))?
    }
}

impl<T> std::fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pending").finish_non_exhaustive()
    }
}

/// Polls, lending this thread to an engine that has none of its own while there is no answer.
pub(super) fn poll_lending<T>(
    link: &dyn Link,
    mut poll: impl FnMut() -> Poll<T>,
) -> Result<Poll<T>, Error> {
    loop {
        let polled = poll();
        if polled.is_ready() || !link.lend_thread()? {
            return Ok(polled);
        }
    }
}
