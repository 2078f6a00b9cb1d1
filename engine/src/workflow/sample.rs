//! Makes up a value of any type, so that the deploy check can follow code past a call.

use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};

/// A type that holds itself would otherwise never end.
const DEPTH_MAX: u8 = 32;

/// Gives 1, `true`, empty text and collections, `None`, and each enum's first variant. A type that
/// accepts none of these has no sample.
pub(super) fn sample<T: DeserializeOwned>() -> Option<T> {
    T::deserialize(Sample { depth: 0 }).ok()
}

#[derive(Clone, Copy)]
struct Sample {
    depth: u8,
}

impl Sample {
    fn inner(self) -> Result<Self, Error> {
        let inner = (self.depth < DEPTH_MAX).then_some(Self { depth: self.depth + 1 });
        inner.ok_or_else(|| de::Error::custom("the type is endless"))
    }
}

type Names = &'static [&'static str];
type Made<'de, V> = Result<<V as Visitor<'de>>::Value, Error>;

macro_rules! samples {
    ($($($method:ident)+ => $visit:ident($($value:expr)?);)+) => {
        $(samples!(@each $visit ($($value)?) $($method)+);)+
    };
    (@each $visit:ident $value:tt $($method:ident)+) => {
        $(fn $method<V: Visitor<'de>>(self, visitor: V) -> Made<'de, V> {
            visitor.$visit $value
        })+
    };
}

impl<'de> de::Deserializer<'de> for Sample {
    type Error = Error;

    samples! {
        deserialize_any deserialize_ignored_any deserialize_unit => visit_unit();
        deserialize_bool => visit_bool(true);
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_f32 deserialize_f64 => visit_u8(1);
        deserialize_char => visit_char(' ');
        deserialize_str deserialize_string deserialize_identifier => visit_str("");
        deserialize_bytes deserialize_byte_buf => visit_bytes(&[]);
        deserialize_option => visit_none();
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Made<'de, V> {
        self.deserialize_tuple(0, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Made<'de, V> {
        self.deserialize_struct("", &[], visitor)
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Made<'de, V> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Made<'de, V> {
        visitor.visit_newtype_struct(self.inner()?)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, visitor: V) -> Made<'de, V> {
        visitor.visit_seq(SeqDeserializer::new(std::iter::repeat_n(self.inner()?, length)))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        length: usize,
        visitor: V,
    ) -> Made<'de, V> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: Names,
        visitor: V,
    ) -> Made<'de, V> {
        let inner = self.inner()?;
        visitor.visit_map(MapDeserializer::new(fields.iter().map(|field| (*field, inner))))
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: Names, visitor: V) -> Made<'de, V> {
        visitor.visit_enum(self.inner()?)
    }
}

impl IntoDeserializer<'_> for Sample {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> de::EnumAccess<'de> for Sample {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        Ok((seed.deserialize(IntoDeserializer::<Error>::into_deserializer(0_u32))?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Sample {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Made<'de, V> {
        de::Deserializer::deserialize_tuple(self, length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: Names, visitor: V) -> Made<'de, V> {
        de::Deserializer::deserialize_struct(self, "", fields, visitor)
    }
}
