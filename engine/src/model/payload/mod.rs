//! Users' values as they are stored: JSON, passed through the service's codec if it has one.
//!
//! A small value lies in its event. A [`Large`] one goes into its run's blobs, and its event holds a
//! [`Reference`]. From then on the engine keeps only that, and reads the value when it is needed.

mod binary;
mod blobs;
mod conversion;
mod large;
mod reference;
mod texts;

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Weak};

use musher_storage::{RunKey, Store};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use serde_json::value::RawValue;

pub use self::binary::Binary;
pub(crate) use self::blobs::Blobs;
pub use self::conversion::{Codec, Data};
pub(crate) use self::conversion::{Equality, Payloads};
pub(crate) use self::large::{Digest, Large};
pub(crate) use self::reference::{Extent, Reference};
pub(crate) use self::texts::holds_sealed_text;
use super::Error;

/// No JSON text begins with this byte, so it marks what a codec has encoded.
const CODED: u8 = 0;

/// Below this size, a reference and its row would cost about as much as they save.
const LARGE_BYTES: usize = 1 << 10;

const TINY_BYTES: usize = 22;

/// A value in a history. It prints as its JSON.
#[derive(Clone)]
pub struct Payload(Form);

#[derive(Clone)]
enum Form {
    /// Its length and bytes. Numbers and `null` are common, and so cost no allocation.
    Tiny(u8, [u8; TINY_BYTES]),
    Small(Arc<[u8]>),
    Large(Arc<Large>),
    Stored(Arc<Stored>),
}

struct Stored {
    reference: Arc<Reference>,
    /// Where to read it, and whose it is. It has none while its event is only folded.
    source: Option<(Arc<Blobs>, RunKey)>,
    /// Spares a read for as long as anything else keeps the value in memory.
    copy: Weak<Large>,
}

/// A payload's bytes, or its JSON.
pub(super) enum Contents<'a> {
    Borrowed(&'a [u8]),
    Shared(Arc<Large>),
    Decoded(Vec<u8>),
}

impl Payload {
    /// Reads the value as a `T`.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        Payloads::PLAIN.decode(self, "the value")
    }

    fn new(bytes: impl AsRef<[u8]> + Into<Vec<u8>>) -> Self {
        Self(match bytes.as_ref().len() {
            length @ ..=TINY_BYTES => {
                let mut tiny = [0; TINY_BYTES];
                tiny[..length].copy_from_slice(bytes.as_ref());
                Form::Tiny(length as u8, tiny)
            }
            length if length < LARGE_BYTES => Form::Small(bytes.as_ref().into()),
            _ => Form::Large(Large::new(bytes.into(), None)),
        })
    }

    pub(crate) fn null() -> Self {
        Self::new(b"null")
    }

    /// Its bytes if they are in memory, and otherwise where they are.
    fn bytes(&self) -> Result<&[u8], &Stored> {
        match &self.0 {
            Form::Tiny(length, bytes) => Ok(&bytes[..usize::from(*length)]),
            Form::Small(bytes) => Ok(bytes),
            Form::Large(large) => Ok(large.bytes()),
            Form::Stored(stored) => Err(stored),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes().map_or_else(|stored| stored.reference.length, <[u8]>::len)
    }

    pub(crate) fn is_coded(&self) -> bool {
        self.bytes().map_or_else(|stored| stored.reference.is_coded, |it| it.starts_with(&[CODED]))
    }

    fn contents(&self) -> Result<Contents<'_>, Error> {
        match self.bytes() {
            Ok(bytes) => Ok(Contents::Borrowed(bytes)),
            Err(stored) => stored.read().map(Contents::Shared),
        }
    }

    fn digest(&self) -> Option<Digest> {
        self.reference().map(|it| it.digest).or_else(|| Some(self.as_large()?.digest()))
    }
}

/// Going to the store, and coming back.
impl Payload {
    /// Does now the hashing that storing it will need, which spares the shard's thread.
    pub(crate) fn prepare(&self) {
        self.as_large().inspect(|large| large.prepare());
    }

    /// The value, if it is large and has not been stored.
    pub(crate) fn as_large(&self) -> Option<&Arc<Large>> {
        match &self.0 {
            Form::Large(large) => Some(large),
            _ => None,
        }
    }

    pub(crate) fn reference(&self) -> Option<&Arc<Reference>> {
        match &self.0 {
            Form::Stored(stored) => Some(&stored.reference),
            _ => None,
        }
    }

    /// The run in whose blobs it is read.
    pub(crate) fn home(&self) -> Option<RunKey> {
        match &self.0 {
            Form::Stored(stored) => stored.source.as_ref().map(|(_, run)| *run),
            _ => None,
        }
    }

    /// The stored value's bytes, if they happen to be in memory.
    pub(crate) fn copy_in_memory(&self) -> Option<Arc<Large>> {
        match &self.0 {
            Form::Stored(stored) => stored.copy.upgrade(),
            _ => None,
        }
    }

    pub(crate) fn stored(
        value: &Arc<Large>,
        reference: Arc<Reference>,
        blobs: &Arc<Blobs>,
        run: RunKey,
    ) -> Self {
        let (source, copy) = (Some((blobs.clone(), run)), Arc::downgrade(value));
        Self(Form::Stored(Arc::new(Stored { reference, source, copy })))
    }

    /// Says where a reference is to be read.
    pub(crate) fn bind(&mut self, blobs: &Arc<Blobs>, run: RunKey) {
        if let Some(reference) = self.reference().cloned() {
            let (source, copy) = (Some((blobs.clone(), run)), Weak::new());
            self.0 = Form::Stored(Arc::new(Stored { reference, source, copy }));
        }
    }

    /// Reads the blobs that a run's values refer to, so that they no longer need the store. Each
    /// is put together only when it is looked at, since together they may be far larger.
    pub(crate) fn fetch<'a>(
        store: &dyn Store,
        run: RunKey,
        values: impl Iterator<Item = &'a mut Self>,
    ) -> Result<(), Error> {
        let values: Vec<_> = values.filter(|value| value.reference().is_some()).collect();
        if !values.is_empty() {
            let references = values.iter().filter_map(|value| value.reference());
            let blobs = Blobs::fetch(store, run, references.flat_map(|it| &it.extents))?;
            values.into_iter().for_each(|value| value.bind(&blobs, run));
        }
        Ok(())
    }

    /// Brings it into memory, so that it can leave its run.
    pub(crate) fn load(&mut self) -> Result<(), Error> {
        if let Form::Stored(stored) = &self.0 {
            self.0 = Form::Large(stored.read()?);
        }
        Ok(())
    }

    /// What an event stores in place of a value that is in blobs.
    pub(super) fn placeholder(&self) -> Option<Self> {
        self.reference().map(|reference| Self(Form::Small(reference.encode().into())))
    }

    /// Undoes [`placeholder`](Self::placeholder).
    pub(super) fn parse_placeholder(&mut self) -> Result<(), String> {
        let reference = self.bytes().map_or(Ok(None), Reference::decode)?;
        if let Some(reference) = reference.map(Arc::new) {
            self.0 = Form::Stored(Arc::new(Stored { reference, source: None, copy: Weak::new() }));
        }
        Ok(())
    }
}

impl Stored {
    fn read(&self) -> Result<Arc<Large>, Error> {
        match (self.copy.upgrade(), &self.source) {
            (Some(copy), _) => Ok(copy),
            (None, Some((blobs, run))) => blobs.read(*run, &self.reference),
            (None, None) => Err(Error::damaged("a large value", "its blobs have not been read")),
        }
    }
}

impl Deref for Contents<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Shared(large) => large.bytes(),
            Self::Decoded(json) => json,
        }
    }
}

/// A stored value is compared by its digest, and so is not read.
impl PartialEq for Payload {
    fn eq(&self, other: &Self) -> bool {
        match (self.bytes(), other.bytes()) {
            (Ok(own), Ok(others)) => own == others,
            _ => self.len() == other.len() && self.digest() == other.digest(),
        }
    }
}

impl Eq for Payload {}

impl fmt::Display for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_coded() {
            return f.write_str("<encoded>");
        }
        match self.contents() {
            Ok(json) => f.write_str(&String::from_utf8_lossy(&json)),
            Err(_) => write!(f, "<{} bytes>", self.len()),
        }
    }
}

impl fmt::Debug for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Payload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes = self.contents().map_err(ser::Error::custom)?;
        if serializer.is_human_readable() {
            let json: &RawValue = serde_json::from_slice(&bytes).map_err(ser::Error::custom)?;
            json.serialize(serializer)
        } else {
            serializer.serialize_bytes(&bytes)
        }
    }
}

impl<'de> Deserialize<'de> for Payload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            Box::<RawValue>::deserialize(deserializer).map(|json| Self::new(json.get()))
        } else {
            <&[u8]>::deserialize(deserializer).map(Self::new)
        }
    }
}
