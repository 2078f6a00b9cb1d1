//! The host's async runtime, on which async activities run.

#[cfg(not(feature = "tokio"))]
pub(crate) use absent::HostRuntime;
#[cfg(feature = "tokio")]
pub(crate) use present::HostRuntime;

#[cfg(not(feature = "tokio"))]
mod absent {
    use crate::activity::Attempt;
    use crate::model::Error;
    use crate::registry::Registry;

    #[derive(Clone, Default)]
    pub(crate) struct HostRuntime(());

    impl HostRuntime {
        pub(crate) fn or_current(self, _: &Registry) -> Result<Self, Error> {
            Ok(self)
        }

        /// No async activity can be registered without the feature.
        pub(crate) fn spawn(&self, _: Attempt) {}
    }
}

#[cfg(feature = "tokio")]
mod present {
    use std::future::poll_fn;
    use std::task::Poll;

    use musher_storage::Timestamp;
    use musher_worker::catch_panic;
    use tokio::runtime::Handle;
    use tracing::Instrument;

    use crate::activity::{Attempt, Body};
    use crate::model::Error;
    use crate::registry::Registry;
    use crate::work::Outcome;

    #[derive(Clone, Default)]
    pub(crate) struct HostRuntime(Option<Handle>);

    impl HostRuntime {
        pub(crate) fn new(handle: Handle) -> Self {
            Self(Some(handle))
        }

        pub(crate) fn handle(&self) -> Option<&Handle> {
            self.0.as_ref()
        }

        pub(crate) fn or_current(self, registry: &Registry) -> Result<Self, Error> {
            let handle = self.0.or_else(|| Handle::try_current().ok());
            match registry.activities.iter().find(|def| def.is_async) {
                Some(def) if handle.is_none() => Err(Error::Invalid(format!(
                    "activity `{}` is async, but there is no tokio runtime; open the engine inside \
                     one, or pass one to `Builder::runtime`",
                    def.name
                ))),
                _ => Ok(Self(handle)),
            }
        }

        pub(crate) fn spawn(&self, attempt: Attempt) {
            let span = attempt.span();
            let mut spawned = Spawned { attempt, began: None, is_over: false };
            self.0
                .as_ref()
                .map(|handle| handle.spawn(async move { spawned.run().await }.instrument(span)));
        }
    }

    /// Reports an attempt that the runtime drops as it shuts down.
    struct Spawned {
        attempt: Attempt,
        began: Option<Timestamp>,
        is_over: bool,
    }

    impl Spawned {
        async fn run(&mut self) {
            self.began = self.attempt.begin();
            if let Some(began) = self.began {
                let outcome = run_while_wanted(&self.attempt).await;
                self.attempt.end(began, outcome.unwrap_or(Ok(Outcome::Undecided)));
            }
            self.is_over = true;
        }
    }

    impl Drop for Spawned {
        fn drop(&mut self) {
            if !self.is_over {
                self.attempt
                    .end(self.began.unwrap_or_else(Timestamp::now), Ok(Outcome::RuntimeGone));
            }
        }
    }

    /// Gives `None` if the attempt is dropped before it ends.
    async fn run_while_wanted(attempt: &Attempt) -> Option<Result<Outcome, String>> {
        let Body::Async(code) = &attempt.def().body else { return None };
        let mut running = Box::pin(async { code(attempt.clone()).await });
        poll_fn(|cx| match catch_panic(|| running.as_mut().poll(cx)) {
            Ok(Poll::Pending) => attempt.handle().interest.poll_stop(cx.waker()).map(|_| None),
            Ok(Poll::Ready(outcome)) => Poll::Ready(Some(Ok(outcome))),
            Err(message) => Poll::Ready(Some(Err(message))),
        })
        .await
    }
}
