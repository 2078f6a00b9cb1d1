//! Converting between users' values and payloads.

use std::any::TypeId;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{CODED, Contents, Digest, Form, LARGE_BYTES, Large, Payload};
use crate::model::Error;
use crate::model::canonical::canonical;
use crate::model::json::{Json, has_wide_integer};

/// A type that can be an input, a result or a message: whatever serde can write as JSON and
/// read back. A value that would not read back as it was written is refused: one that holds NaN,
/// an infinity, `Some(None)` or `Some(())`.
pub trait Data: Serialize + DeserializeOwned + 'static {}

impl<T: Serialize + DeserializeOwned + 'static> Data for T {}

/// Encrypts or compresses every input, result, message and failure on its way to the store.
///
/// Ids, names, labels and the codes of failures are stored as they are. Values stored before
/// a codec was set stay readable.
///
/// ```
/// # use musher::{Codec, Engine};
/// # fn seal(key: &[u8], bytes: &[u8]) -> std::io::Result<Vec<u8>> { Ok(bytes.into()) }
/// # fn unseal(key: &[u8], bytes: &[u8]) -> std::io::Result<Vec<u8>> { Ok(bytes.into()) }
/// type Bytes = Result<Vec<u8>, Box<dyn std::error::Error + Send + Sync>>;
///
/// struct Cipher([u8; 32]);
///
/// impl Codec for Cipher {
///     fn encode(&self, json: &[u8]) -> Bytes {
///         Ok(seal(&self.0, json)?)
///     }
///
///     fn decode(&self, stored: &[u8]) -> Bytes {
///         Ok(unseal(&self.0, stored)?)
///     }
/// }
/// # let key = [0; 32];
/// let builder = Engine::builder().codec(Cipher(key));
/// ```
pub trait Codec: Send + Sync + 'static {
    /// Turns a value's JSON into the bytes to store. Equal inputs may give different bytes.
    fn encode(&self, json: &[u8]) -> Result<Vec<u8>, Box<dyn std::error::Error + Send + Sync>>;

    /// Undoes [`encode`](Self::encode), for every version of it that has stored something.
    fn decode(&self, stored: &[u8]) -> Result<Vec<u8>, Box<dyn std::error::Error + Send + Sync>>;
}

/// [`Payloads::are_equal_as`], for a type that is no longer in view.
pub(crate) type Equality = fn(&Payloads, &Payload, &Payload) -> bool;

/// Converts between values and payloads. `what` names the value in errors.
#[derive(Clone)]
pub(crate) struct Payloads {
    pub(crate) codec: Option<Arc<dyn Codec>>,
    pub(crate) bytes_max: usize,
}

impl Payloads {
    pub(crate) const PLAIN: Self = Self { codec: None, bytes_max: usize::MAX };

    pub(crate) fn encode<T: Data>(
        &self,
        value: &T,
        what: impl fmt::Display,
    ) -> Result<Payload, Error> {
        self.encode_checked(value, what, Json::check_reads_back::<T>)
    }

    pub(crate) fn encode_checked<T: Serialize + ?Sized>(
        &self,
        value: &T,
        what: impl fmt::Display,
        check: impl FnOnce(&Json) -> serde_json::Result<()>,
    ) -> Result<Payload, Error> {
        let json = Json::of(value).map_err(|cause| bad_value(&what, "encode", cause))?;
        if let Err(cause) = check(&json) {
            // If it is a result, this message is all that is kept of it. A codec's values are secret.
            let shown = self.codec.is_none().then(|| String::from_utf8_lossy(&json.bytes));
            let shown = shown.map(|text| format!(" (it was {text:.1000})")).unwrap_or_default();
            return Err(bad_value(&what, "encode", format!("{cause}{shown}")));
        }
        if json.bytes.len() > self.bytes_max {
            return Err(Error::too_large(what, json.bytes.len(), self.bytes_max, "value_bytes"));
        }
        let Some(codec) = &self.codec else { return Ok(Payload::new(json)) };
        let coded =
            apply(|| codec.encode(&json.bytes)).map_err(|e| bad_value(what, "encode", e))?;
        let coded = [&[CODED], &coded[..]].concat();
        if coded.len() < LARGE_BYTES {
            return Ok(Payload::new(coded));
        }
        Ok(Payload(Form::Large(Large::new(coded, Some(Digest::of(&json.bytes))))))
    }

    pub(crate) fn decode<T: DeserializeOwned>(
        &self,
        payload: &Payload,
        what: impl fmt::Display,
    ) -> Result<T, Error> {
        parse(payload, &self.json(payload, &what)?, what)
    }

    /// Like [`decode`](Self::decode), but refuses a `Value` that would hold a rounded integer.
    pub(crate) fn decode_exactly<T: Data>(
        &self,
        payload: &Payload,
        what: &str,
    ) -> Result<T, Error> {
        if TypeId::of::<T>() == TypeId::of::<Value>()
            && has_wide_integer(&self.json(payload, what)?)
        {
            let cause = "it holds an integer of over 64 bits, which would be rounded; ask for its \
                         own type or a `Box<RawValue>`, through `Client::handle`";
            return Err(bad_value(what, "decode as `serde_json::Value`", cause));
        }
        self.decode(payload, what)
    }

    /// Whether two payloads read as the same `T`. The order of a set then does not count, and
    /// neither does a field that one of them leaves to its default.
    pub(crate) fn are_equal_as<T: Data>(&self, left: &Payload, right: &Payload) -> bool {
        let read = |payload| canonical(&self.decode::<T>(payload, "").ok()?).ok();
        let are_equal = || read(left).is_some_and(|left| Some(left) == read(right));
        // Users' own serde code may panic, and this runs on the engine's thread.
        left == right || musher_worker::catch_panic(are_equal).unwrap_or(false)
    }

    /// Whether two payloads of unknown type hold the same JSON, in any order of keys.
    pub(crate) fn are_equal(&self, left: &Payload, right: &Payload) -> Result<bool, Error> {
        let (left_json, right_json) = (self.json(left, "a value")?, self.json(right, "a value")?);
        if has_wide_integer(&left_json) {
            return Ok(*left_json == *right_json);
        }
        self.compare(left, right, |left, right| left == right)
    }

    /// The same for all payloads that [are equal](Self::are_equal).
    pub(crate) fn digest(&self, payload: &Payload) -> Result<String, Error> {
        let json = self.json(payload, "a stored input")?;
        let value = (!has_wide_integer(&json)).then(|| serde_json::from_slice::<Value>(&json));
        let Some(Ok(mut value)) = value else { return Ok(blake3::hash(&json).to_string()) };
        value.sort_all_objects();
        Ok(blake3::hash(value.to_string().as_bytes()).to_string())
    }

    /// Whether the codec can undo its encoding, whatever the value then turns out to be.
    pub(crate) fn is_readable(&self, payload: &Payload) -> bool {
        self.json(payload, "").is_ok()
    }

    /// Takes the codec's encoding off a value, if it has any.
    pub(crate) fn reveal(&self, payload: &mut Payload) -> Result<(), Error> {
        if payload.is_coded() {
            let revealed = Payload::new(&*self.json(payload, "a stored value")?);
            *payload = revealed;
        }
        Ok(())
    }

    /// Compares two payloads as JSON values, so that the order of keys does not count.
    pub(crate) fn compare(
        &self,
        left: &Payload,
        right: &Payload,
        alike: impl FnOnce(&Value, &Value) -> bool,
    ) -> Result<bool, Error> {
        const WHAT: &str = "a stored input";
        if left == right {
            return Ok(true);
        }
        let (left_json, right_json) = (self.json(left, WHAT)?, self.json(right, WHAT)?);
        Ok(*left_json == *right_json
            || alike(&parse(left, &left_json, WHAT)?, &parse(right, &right_json, WHAT)?))
    }

    fn json<'a>(
        &self,
        payload: &'a Payload,
        what: impl fmt::Display,
    ) -> Result<Contents<'a>, Error> {
        let contents = payload.contents()?;
        let json = match (contents.strip_prefix(&[CODED]), &self.codec) {
            (None, _) => return Ok(contents),
            (Some(coded), Some(codec)) => apply(|| codec.decode(coded)),
            (Some(_), None) => Err("it was stored through a codec, and none is set".into()),
        };
        json.map(Contents::Decoded).map_err(|cause| bad_value(what, "decode", cause))
    }
}

/// Reads the `json` that a payload holds.
fn parse<T: DeserializeOwned>(
    payload: &Payload,
    json: &[u8],
    what: impl fmt::Display,
) -> Result<T, Error> {
    // Checking all the text at once is quicker than having serde check each string.
    let text = str::from_utf8(json).map_err(|cause| bad_value(&what, "decode", cause))?;
    serde_json::from_str(text).map_err(|cause| {
        let cause = if payload.is_coded() { discreet(&cause) } else { cause.to_string() };
        bad_value(what, "decode", cause)
    })
}

/// A codec is users' code that runs on the engine's threads, so its panics are contained.
fn apply<E: fmt::Display>(codec: impl FnOnce() -> Result<Vec<u8>, E>) -> Result<Vec<u8>, String> {
    musher_worker::catch_panic(codec)?.map_err(|cause| cause.to_string())
}

/// The message may be stored with no codec, and most of serde's quote the value.
fn discreet(cause: &serde_json::Error) -> String {
    Some(cause.to_string()).filter(|it| it.starts_with("missing field")).unwrap_or_else(|| {
        format!("its JSON, which a codec hides, does not fit at byte {}", cause.column())
    })
}

fn bad_value(what: impl fmt::Display, action: &str, cause: impl fmt::Display) -> Error {
    Error::BadValue(format!("{what} does not {action}: {cause}"))
}
