//! Callback tokens.

use std::fmt;
use std::str::FromStr;

use musher_storage::RunKey;
use serde::{Deserialize, Serialize};

use super::OpId;
use crate::model::Error;
use crate::model::seed::{Purpose, Seed};

/// Lets whoever holds it complete one attempt, and nothing else.
///
/// It prints and parses as text that is safe in a URL. It outlives restarts, and is void once
/// its attempt has failed or timed out, unless that was while it submitted a [`Job`](crate::Job).
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Token {
    pub(crate) call: OpId,
    pub(crate) submission: u32,
    secret: u128,
}

impl Token {
    /// A fork of the first release shares its source's key, so the run goes into the secret too.
    pub(crate) fn new(key: &Seed, call: OpId, submission: u32) -> Self {
        let secret = key.draw(Purpose::Token, &[call.run.0, call.op.into(), submission.into()]);
        Self { call, submission, secret }
    }

    pub(crate) fn is_genuine(&self, key: &Seed) -> bool {
        Self::new(key, self.call, self.submission).secret == self.secret
    }

    pub(crate) fn unknown() -> Error {
        let message = "the token belongs to no attempt; pass it on exactly as the activity gave it";
        Error::Unknown(message.into())
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}-{:032x}", self.call.run, self.call.op, self.submission, self.secret)
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Token({}-{}-{}-…)", self.call.run, self.call.op, self.submission)
    }
}

impl FromStr for Token {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut parts = text.trim().splitn(4, '-');
        let mut parse = || {
            let (run, op) = (RunKey(parts.next()?.parse().ok()?), parts.next()?.parse().ok()?);
            let submission = parts.next()?.parse().ok()?;
            let secret = u128::from_str_radix(parts.next()?, 16).ok()?;
            Some(Self { call: OpId { run, op }, submission, secret })
        };
        parse().ok_or_else(Self::unknown)
    }
}

impl From<Token> for String {
    fn from(token: Token) -> Self {
        token.to_string()
    }
}

impl TryFrom<String> for Token {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}
