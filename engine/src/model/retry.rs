//! When a failed activity is tried again.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Failure;

/// How often, and how soon, a failed activity is tried again.
///
/// The default is Temporal's: no limit on attempts, and delays that double from one second to
/// a hundred. Attempts cut short by a crash or a shutdown are not counted.
///
/// ```
/// # use std::time::Duration;
/// # use musher::Retry;
/// const BRISK: Retry = Retry::attempts(5).first_delay(Duration::from_millis(200)).jitter(0.2);
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct Retry {
    /// 0 stands for no limit.
    attempts: u32,
    /// No attempt at all was asked for, which is refused before it could be stored.
    #[serde(skip)]
    is_void: bool,
    first_delay: Duration,
    factor: f64,
    max_delay: Option<Duration>,
    jitter: f64,
    except: Vec<String>,
}

impl Default for Retry {
    fn default() -> Self {
        Self::forever()
    }
}

impl Retry {
    /// Tries until it succeeds.
    pub const fn forever() -> Self {
        Self {
            attempts: 0,
            is_void: false,
            first_delay: Duration::from_secs(1),
            factor: 2.0,
            max_delay: None,
            jitter: 0.0,
            except: Vec::new(),
        }
    }

    /// Runs at most once. Even an interrupted attempt is not repeated, unless
    /// [`Policy::on_interrupt`](crate::Policy::on_interrupt) says so.
    pub const fn never() -> Self {
        Self::attempts(1)
    }

    /// Makes at most this many attempts, the first included. Zero is refused.
    pub const fn attempts(attempts: u32) -> Self {
        let mut retry = Self::forever();
        (retry.attempts, retry.is_void) = (attempts, attempts == 0);
        retry
    }

    /// The delay after the first failure.
    pub const fn first_delay(mut self, first_delay: Duration) -> Self {
        self.first_delay = first_delay;
        self
    }

    /// What each delay is multiplied by to give the next: at least 1.
    pub const fn factor(mut self, factor: f64) -> Self {
        self.factor = factor;
        self
    }

    /// The longest delay. By default, a hundred times the first.
    pub const fn max_delay(mut self, delay: Duration) -> Self {
        self.max_delay = Some(delay);
        self
    }

    /// Shortens each delay at random by up to this share of it, from 0 to 1.
    pub const fn jitter(mut self, jitter: f64) -> Self {
        self.jitter = jitter;
        self
    }

    /// Never retries a failure with this [code](Failure::with_code).
    pub fn except(mut self, code: impl Into<String>) -> Self {
        self.except.push(code.into());
        self
    }

    pub(crate) fn is_single_attempt(&self) -> bool {
        self.attempts == 1
    }

    /// The delay after failure number `failures`, if there is to be another attempt.
    /// `chance` is uniform in `0.0..1.0`.
    pub(crate) fn delay(&self, failures: u32, failure: &Failure, chance: f64) -> Option<Duration> {
        let spent = self.attempts != 0 && failures >= self.attempts;
        let excepted = failure.code().is_some_and(|code| self.except.iter().any(|c| c == code));
        if spent || excepted || failure.is_permanent() {
            return None;
        }
        let cap = self.max_delay.unwrap_or(self.first_delay.saturating_mul(100));
        let growth = self.factor.powf(failures.saturating_sub(1).into());
        let seconds = (self.first_delay.as_secs_f64() * growth).min(cap.as_secs_f64());
        let delay = Duration::try_from_secs_f64(seconds * (1.0 - self.jitter * chance));
        Some(failure.chosen_delay().unwrap_or(delay.unwrap_or(cap)))
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        if self.is_void {
            Err("the limit on attempts is 0; use `Retry::never` or `Retry::forever`".into())
        } else if !(1.0..f64::INFINITY).contains(&self.factor) {
            Err(format!("the retry factor is {}, but must be a number of at least 1", self.factor))
        } else if !(0.0..=1.0).contains(&self.jitter) {
            Err(format!("the retry jitter is {}, but must be from 0 to 1", self.jitter))
        } else if self.first_delay.is_zero() && self.attempts == 0 {
            Err("unlimited retries with no delay would spin; set a first delay or a limit".into())
        } else if let Some(cap) = self.max_delay.filter(|cap| *cap < self.first_delay) {
            let first = self.first_delay;
            Err(format!("the longest retry delay, {cap:?}, is less than the first, {first:?}"))
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(retry: &Retry, failures: u32, chance: f64) -> Option<f64> {
        retry.delay(failures, &Failure::new("no"), chance).map(|delay| delay.as_secs_f64())
    }

    #[test]
    fn default_delays_double_up_to_a_hundred_seconds() {
        let delays = [1, 2, 3, 7, 8, u32::MAX].map(|n| seconds(&Retry::default(), n, 0.5));
        assert_eq!(delays, [1.0, 2.0, 4.0, 64.0, 100.0, 100.0].map(Some));
    }

    #[test]
    fn jitter_only_shortens() {
        let retry = Retry::forever().jitter(0.5);
        assert_eq!([0.0, 0.5].map(|chance| seconds(&retry, 3, chance)), [Some(4.0), Some(3.0)]);
    }

    #[test]
    fn a_failure_can_choose_the_delay_but_not_add_attempts() {
        let hour = Duration::from_secs(3600);
        let failure = Failure::new("busy").retry_after(hour);
        assert_eq!(Retry::attempts(2).delay(1, &failure, 0.0), Some(hour));
        assert_eq!(Retry::attempts(2).delay(2, &failure, 0.0), None);
    }

    #[test]
    fn permanent_and_excepted_failures_end_retrying() {
        let retry = Retry::forever().except("declined");
        assert_eq!(retry.delay(1, &Failure::permanent("no"), 0.0), None);
        assert_eq!(retry.delay(1, &Failure::new("no").with_code("declined"), 0.0), None);
        assert!(retry.delay(1, &Failure::new("no").with_code("busy"), 0.0).is_some());
    }

    #[test]
    fn senseless_settings_are_refused() {
        let forever = Retry::forever;
        for retry in [
            Retry::attempts(0),
            forever().factor(0.5),
            forever().factor(f64::NAN),
            forever().jitter(1.5),
            forever().first_delay(Duration::ZERO),
            forever().max_delay(Duration::from_millis(1)),
        ] {
            assert!(retry.check().is_err(), "{retry:?}");
        }
    }
}
