//! Calling a notification's URL.

use musher::Failure;
use ureq::http::Method;

use crate::http::{Unanswered, send, shown};

pub(super) fn notify(url: &str) -> Result<(), Failure> {
    let describe = |cause| format!("the notification to {} failed: {cause}", shown(url));
    let cause = match send(&Method::GET, url, None) {
        Ok(answer) if answer.status().is_success() => return Ok(()),
        Ok(answer) => format!("it answered {}", answer.status()),
        Err(Unanswered { cause, is_lasting: true, .. }) => {
            return Err(Failure::permanent(describe(cause)));
        }
        Err(unanswered) => unanswered.cause,
    };
    Err(Failure::new(describe(cause)))
}
