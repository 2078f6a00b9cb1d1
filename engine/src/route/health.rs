//! Whether this engine is getting its work to the database.
//!
//! Health runs out unless it is renewed. So it fails on time even while the thread that would
//! report a failure is itself waiting for an answer.

use std::time::{Duration, Instant};

use crate::model::Error;

pub(crate) struct Health {
    lease: Duration,
    /// The engine has been waiting for nothing since before this time.
    served_at: Instant,
    /// Why it has been waiting, if the database has said.
    failure: Option<Error>,
    silence: Error,
}

impl Health {
    pub(crate) fn new(lease: Duration, silence: Error) -> Self {
        Self { lease, served_at: Instant::now(), failure: None, silence }
    }

    pub(crate) fn note_success(&mut self, served_at: Instant) {
        (self.served_at, self.failure) = (served_at, None);
    }

    pub(crate) fn note_failure(&mut self, failure: Error) {
        self.failure = Some(failure);
    }

    pub(crate) fn check(&self, now: Instant) -> Result<(), Error> {
        if now.saturating_duration_since(self.served_at) <= self.lease {
            return Ok(());
        }
        Err(self.failure.as_ref().unwrap_or(&self.silence).clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn health_lasts_one_lease_whether_or_not_a_failure_is_reported() {
        let (lease, start) = (Duration::from_secs(10), Instant::now());
        let late = start + lease + Duration::from_millis(1);
        let mut health = Health::new(lease, Error::Lagged);
        health.note_success(start);
        assert!(health.check(start + lease).is_ok());
        assert!(matches!(health.check(late), Err(Error::Lagged)));

        health.note_failure(Error::Overloaded);
        assert!(health.check(start + lease).is_ok());
        assert!(matches!(health.check(late), Err(Error::Overloaded)));

        health.note_success(late);
        assert!(health.check(late).is_ok());
    }
}
