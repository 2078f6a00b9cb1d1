//! Settling an attempt from outside, by its token.

use super::{Client, Pending};
use crate::model::{AttemptEnd, Data, Error, EventKind, Failure, FailureKind, Payload};
use crate::projection::{Submission, decode_events, read_events};
use crate::request::calls::Settle;
use crate::work::Token;

/// What came of a [callback](Client::complete).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Settled {
    /// It settled its attempt.
    Now,
    /// It changed nothing, and no news is lost: an earlier callback or a poll had ended the attempt
    /// the same way, in success or in failure.
    Already,
    /// The run's code will never hear of it: the attempt had timed out, been given up on, or ended
    /// the other way. Work that it reports may have to be undone, so a success is kept as a
    /// [dropped outcome](crate::History::dropped_outcomes).
    TooLate,
    /// It changed nothing, since an operator had supplied the result or asked for a new attempt.
    /// Only they can tell whether the work is still wanted, so a success is kept for them to see.
    Superseded,
}

/// Callbacks.
impl Client {
    /// Gives the result of the attempt that made this [token](crate::Attempt::token).
    ///
    /// An `output` that does not decode as the activity's is an [`Error::BadValue`].
    ///
    /// ```
    /// # use musher::{Client, Error, Settled};
    /// # async fn refund(payment: &str) {}
    /// async fn on_paid(client: &Client, token: &str, payment: String) -> Result<(), Error> {
    ///     if client.complete(&token.parse()?, payment.clone()).await? == Settled::TooLate {
    ///         refund(&payment).await;
    ///     }
    ///     Ok(())
    /// }
    /// ```
    pub fn complete<O: Data>(&self, token: &Token, output: O) -> Pending<Settled> {
        let result = self.encode(&output, "the result").map(Ok);
        self.settle(token, result, |end| *end == AttemptEnd::Succeeded)
    }

    /// Like [`complete`](Self::complete), but fails the attempt, which its policy may retry.
    pub fn fail(&self, token: &Token, mut failure: Failure) -> Pending<Settled> {
        self.registry().payloads.seal(&mut failure);
        self.settle(token, Ok(Err(failure)), |end| match end {
            AttemptEnd::Failed(failure) => !matches!(failure.kind(), FailureKind::TimedOut(_)),
            _ => false,
        })
    }

    /// Fails unless an attempt made this token, void or not. It costs one small read.
    #[doc(hidden)]
    pub fn check_token(&self, token: &Token) -> Pending<()> {
        let token = token.clone();
        self.read(move |store, _| {
            let run = token.call.run;
            match decode_events(run, 0, &store.history(run, 0, 1)?)?.pop().map(|it| it.kind) {
                Some(EventKind::Started(start)) if token.is_genuine(&start.token_key()) => Ok(()),
                _ => Err(Token::unknown()),
            }
        })
    }

    fn settle(
        &self,
        token: &Token,
        result: Result<Result<Payload, Failure>, Error>,
        agrees: fn(&AttemptEnd) -> bool,
    ) -> Pending<Settled> {
        let sent = result.and_then(|result| self.send(Settle(token.clone(), result, None)));
        let (has_settled, client, token) = (self.pending(sent), self.clone(), token.clone());
        self.in_steps(async move {
            if has_settled.await? {
                return Ok(Settled::Now);
            }
            let looked_up = client.read(move |store, _| {
                let events = read_events(store, token.call.run)?;
                // It has been purged meanwhile.
                if events.is_empty() {
                    return Err(Token::unknown());
                }
                Ok(match Submission::find(&events, token.call.op, token.submission).end {
                    Some(AttemptEnd::Superseded) => Settled::Superseded,
                    Some(end) if agrees(end) => Settled::Already,
                    _ => Settled::TooLate,
                })
            });
            looked_up.await
        })
    }
}
