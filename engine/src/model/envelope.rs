//! The stored form of events and of the engine's other records: a version byte, then bincode.
//!
//! bincode stores neither names nor lengths of structs. Within a version, a stored type may gain
//! variants at its end, and nothing else. Version 2 is a record of version 1 followed by an
//! extension. `docs/format.md` tells how to make any other change.

use serde::Serialize;
use serde::de::DeserializeOwned;

const PLAIN: u8 = 1;
const EXTENDED: u8 = 2;

/// Stops a damaged length from being allocated.
pub(super) const BYTES_MAX: usize = 1 << 30;

/// A later release's record looks damaged to this one, but needs no salvage.
const IF_NEWER: &str = "if a later release of Musher has used this store, run that release";

/// Replaces the contents of `bytes` with the encoded value.
pub(crate) fn encode_into(
    value: &impl Serialize,
    extension: Option<impl Serialize>,
    bytes: &mut Vec<u8>,
) {
    bytes.clear();
    bytes.push(if extension.is_some() { EXTENDED } else { PLAIN });
    append(value, bytes);
    extension.iter().for_each(|extension| append(extension, bytes));
}

fn append(value: &impl Serialize, bytes: &mut Vec<u8>) {
    /// Most writes are of one byte, and through `io::Write` each would be a call to `memcpy`.
    struct Inline<'a>(&'a mut Vec<u8>);

    impl bincode::enc::write::Writer for Inline<'_> {
        #[inline(always)]
        fn write(&mut self, bytes: &[u8]) -> Result<(), bincode::error::EncodeError> {
            self.0.extend_from_slice(bytes);
            Ok(())
        }
    }

    let written =
        bincode::serde::encode_into_writer(value, Inline(bytes), bincode::config::standard());
    debug_assert!(written.is_ok(), "our own types always encode into memory");
}

pub(crate) fn encode<T: Serialize>(value: &T) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(16);
    encode_into(value, None::<()>, &mut bytes);
    bytes
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    match bytes.split_first() {
        Some((&PLAIN, body)) => decode_body(body),
        Some((version, _)) => {
            Err(format!("it has format {version}, which this build cannot read; {IF_NEWER}"))
        }
        None => Err("it is empty".into()),
    }
}

/// Decodes a record that may have an extension.
pub(crate) fn decode_extended<T: DeserializeOwned, E: DeserializeOwned>(
    bytes: &[u8],
) -> Result<(T, Option<E>), String> {
    match bytes.strip_prefix(&[EXTENDED]) {
        Some(body) => decode_body(body).map(|(value, extension)| (value, Some(extension))),
        None => decode(bytes).map(|value| (value, None)),
    }
}

fn decode_body<T: DeserializeOwned>(body: &[u8]) -> Result<T, String> {
    let config = bincode::config::standard().with_limit::<BYTES_MAX>();
    match bincode::serde::borrow_decode_from_slice(body, config) {
        Ok((value, length)) if length == body.len() => Ok(value),
        Ok(_) => Err("bytes are left over after it".into()),
        Err(cause) => Err(format!("{cause}; {IF_NEWER}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Reuse;

    #[test]
    fn what_a_later_release_may_write_is_refused_with_the_remedy() {
        let decode = decode_extended::<Reuse, u8>;
        assert_eq!(decode(&[PLAIN, 2]), Ok((Reuse::IfFinished, None)));
        assert_eq!(decode(&[EXTENDED, 2, 7]), Ok((Reuse::IfFinished, Some(7))));
        for later in [[EXTENDED + 1, 2], [PLAIN, 99]] {
            assert!(decode(&later).unwrap_err().ends_with(IF_NEWER));
        }
    }
}
