//! Bytes as a value.

use std::fmt;
use std::ops::{Deref, DerefMut};

use base64::Engine;
use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, Deserialize, Deserializer, SeqAccess, Visitor};
use serde::{Serialize, Serializer};

/// Bytes that cost about their own size on disk. Use it in place of a `Vec<u8>`, which JSON writes
/// as a list of numbers, at 3.6 times the size.
///
/// Its JSON is text in base64. It also reads a list of numbers, so a field can become a `Binary`
/// while runs are open.
///
/// ```
/// use musher::{Activity, Binary};
///
/// const RESIZE: Activity<Binary, Binary> = Activity::new("resize");
///
/// let image = Binary::from(vec![0x89, b'P', b'N', b'G']);
/// assert_eq!(serde_json::to_string(&image)?, r#""iVBORw==""#);
/// assert_eq!(serde_json::from_str::<Binary>("[137, 80, 78, 71]")?, image);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Binary(pub Vec<u8>);

impl From<Vec<u8>> for Binary {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }
}

impl From<Binary> for Vec<u8> {
    fn from(binary: Binary) -> Self {
        binary.0
    }
}

impl AsRef<[u8]> for Binary {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Deref for Binary {
    type Target = Vec<u8>;

    fn deref(&self) -> &Vec<u8> {
        &self.0
    }
}

impl DerefMut for Binary {
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.0
    }
}

impl fmt::Debug for Binary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Binary({} bytes)", self.len())
    }
}

impl Serialize for Binary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&Base64Display::new(self, &STANDARD))
    }
}

impl<'de> Deserialize<'de> for Binary {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            deserializer.deserialize_any(BinaryVisitor)
        } else {
            deserializer.deserialize_str(BinaryVisitor)
        }
    }
}

struct BinaryVisitor;

impl<'de> Visitor<'de> for BinaryVisitor {
    type Value = Binary;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("bytes, as text in base64")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Binary, E> {
        let not_base64 = |cause| E::custom(format_args!("the text is not base64 ({cause})"));
        STANDARD.decode(text).map(Binary).map_err(not_base64)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, numbers: A) -> Result<Binary, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(numbers)).map(Binary)
    }
}
