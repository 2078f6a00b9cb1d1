//! Passing the messages and details of failures through the codec.
//!
//! A *sealed* text is the codec's output in base64, between two characters that Unicode keeps for
//! such uses. It is still text, so a run's summary can quote it with no codec at hand.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD_NO_PAD as BASE64;

use super::{Payload, Payloads};
use crate::model::{Error, Failure};

const OPENING: char = '\u{fdd3}';
const CLOSING: char = '\u{fdd4}';
const HIDDEN: &str = "(hidden by the service's codec)";

/// Whether cutting it short would make a part of it unreadable.
pub(crate) fn holds_sealed_text(text: &str) -> bool {
    text.contains(OPENING)
}

impl Payloads {
    /// Makes a failure fit to be stored, unless that has been done.
    pub(crate) fn seal(&self, failure: &mut Failure) {
        failure.texts_mut().for_each(|text| self.seal_text(text));
    }

    pub(crate) fn seal_text(&self, text: &mut String) {
        if self.codec.is_none() || sealed_payload(text).is_some() {
            return;
        }
        let unlimited = Self { bytes_max: usize::MAX, ..self.clone() };
        let sealed = unlimited.encode(&*text, "a failure").and_then(|payload| {
            Ok(format!("{OPENING}{}{CLOSING}", BASE64.encode(&*payload.contents()?)))
        });
        *text = sealed.unwrap_or_else(|error| error.to_string());
    }

    /// Undoes [`seal`](Self::seal), for code that acts on what the failure says.
    pub(crate) fn unseal(&self, failure: &mut Failure) -> Result<(), Error> {
        for text in failure.texts_mut() {
            if let Some(payload) = sealed_payload(text) {
                *text = self.decode(&payload, "a stored failure")?;
            }
        }
        Ok(())
    }

    /// Makes each sealed part of a text readable or, without the right codec, says that it is hidden.
    pub(crate) fn reveal_text(&self, text: &mut String) {
        let mut from = 0;
        while let Some(start) = text[from..].find(OPENING).map(|offset| from + offset)
            && let Some(offset) = text[start..].find(CLOSING)
        {
            let part = start..start + offset + CLOSING.len_utf8();
            let plain =
                sealed_payload(&text[part.clone()]).and_then(|it| self.decode(&it, "").ok());
            let plain: String = plain.unwrap_or_else(|| HIDDEN.into());
            text.replace_range(part, &plain);
            from = start + plain.len();
        }
    }

    pub(crate) fn reveal_error(&self, mut error: Error) -> Error {
        match &mut error {
            Error::Unsuccessful { failure, .. } | Error::Rejected(failure) => {
                failure.texts_mut().for_each(|text| self.reveal_text(text));
            }
            Error::Stalled { stall, .. } => self.reveal_text(&mut stall.message),
            _ => {}
        }
        error
    }
}

fn sealed_payload(text: &str) -> Option<Payload> {
    let encoded = text.strip_prefix(OPENING)?.strip_suffix(CLOSING)?;
    Some(Payload::new(BASE64.decode(encoded).ok()?)).filter(Payload::is_coded)
}
