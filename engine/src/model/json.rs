//! Writing users' values as JSON, without the silent loss of what JSON cannot hold.

use std::cell::Cell;
use std::io;
use std::mem::take;

use serde::de::DeserializeOwned;
use serde::ser::{self, Error as _, Serialize, Serializer};
use serde_json::Error;
use serde_json::ser::Formatter;

const SPARE_BYTES_MAX: usize = 256 << 10;

thread_local! {
    /// A buffer that has served before. Growing a new one for each value costs more than a copy.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// A value as JSON.
pub(crate) struct Json {
    pub(crate) bytes: Vec<u8>,
    /// How many of its `null`s stand for a `Some`, as in `Some(None)` and `Some(())`.
    hidden_somes: usize,
}

impl Json {
    /// serde_json writes all that it loses as `null`, so only a value with one is searched.
    pub(crate) fn of<T: Serialize + ?Sized>(value: &T) -> Result<Self, Error> {
        let (mut bytes, mut has_null) = (SPARE.try_with(Cell::take).unwrap_or_default(), false);
        let formatter = NoticeNull(&mut has_null);
        value.serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, formatter))?;
        let hidden_somes = if has_null { search(value)? } else { 0 };
        Ok(Self { bytes, hidden_somes })
    }

    /// Fails if a `T` that is read from it would lack a `Some`. A type that tells `null` from a
    /// missing field, with `deserialize_with`, keeps them.
    pub(crate) fn check_reads_back<T: Serialize + DeserializeOwned>(&self) -> Result<(), Error> {
        let read_back = || search(&serde_json::from_slice::<T>(&self.bytes)?);
        if self.hidden_somes == 0 || read_back()? == self.hidden_somes {
            return Ok(());
        }
        self.check_hides_nothing()
    }

    /// For a value that is to be held as a `serde_json::Value`.
    pub(crate) fn check_fits_a_value(&self) -> Result<(), Error> {
        if has_wide_integer(&self.bytes) {
            return Err(Error::custom("it holds an integer of over 64 bits; pass that as text"));
        }
        self.check_hides_nothing()
    }

    /// For a value that may be read as any type.
    pub(crate) fn check_hides_nothing(&self) -> Result<(), Error> {
        match self.hidden_somes {
            0 => Ok(()),
            _ => Err(Error::custom(
                "it holds a `Some` of null, such as `Some(None)`, `Some(())` or `Some(Value::Null)`, \
                 which would read back as `None`; use an enum or a `bool`",
            )),
        }
    }
}

impl AsRef<[u8]> for Json {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl From<Json> for Vec<u8> {
    fn from(mut json: Json) -> Self {
        if json.bytes.capacity() > SPARE_BYTES_MAX {
            take(&mut json.bytes)
        } else {
            json.bytes.clone()
        }
    }
}

impl Drop for Json {
    fn drop(&mut self) {
        if self.bytes.capacity() <= SPARE_BYTES_MAX {
            self.bytes.clear();
            _ = SPARE.try_with(|spare| spare.set(take(&mut self.bytes)));
        }
    }
}

/// Whether it holds an integer of over 64 bits, which a `serde_json::Value` would round.
pub(crate) fn has_wide_integer(json: &[u8]) -> bool {
    let (mut is_in_text, mut is_escaped) = (false, false);
    let ends_token = |byte: &u8| {
        let was_in_text = is_in_text;
        is_in_text ^= *byte == b'"' && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
        was_in_text || !(byte.is_ascii_alphanumeric() || b"+-.".contains(byte))
    };
    json.split(ends_token).filter_map(|token| str::from_utf8(token).ok()).any(|token| {
        let digits = token.trim_start_matches('-');
        let is_integer = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        is_integer && token.parse::<i64>().is_err() && token.parse::<u64>().is_err()
    })
}

/// Counts the `Some`s that are written as `null`, and fails on NaN or an infinity.
fn search<T: Serialize + ?Sized>(value: &T) -> Result<usize, Error> {
    let hidden_somes = Cell::new(0);
    value.serialize(Search(&hidden_somes))?;
    Ok(hidden_somes.get())
}

struct NoticeNull<'a>(&'a mut bool);

impl Formatter for NoticeNull<'_> {
    fn write_null<W: io::Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        *self.0 = true;
        writer.write_all(b"null")
    }
}

/// A serializer that writes nothing. Each method says whether JSON has `null` for its value.
#[derive(Clone, Copy)]
struct Search<'a>(&'a Cell<usize>);

/// Methods that have nothing to look at, and all give one value.
macro_rules! pass {
    ($this:ident: $output:ty = $value:expr; $($method:ident($($argument:ty),*)),+) => {$(
        fn $method($this, $(_: $argument),*) -> Result<$output, Error> {
            Ok($value)
        }
    )+};
}

impl Serializer for Search<'_> {
    type Ok = bool;
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    fn serialize_f64(self, number: f64) -> Result<bool, Error> {
        if number.is_finite() {
            return Ok(false);
        }
        Err(Error::custom(format_args!("it holds {number}, which JSON cannot; use `None` or text")))
    }

    fn serialize_f32(self, number: f32) -> Result<bool, Error> {
        self.serialize_f64(number.into())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<bool, Error> {
        let is_null = value.serialize(self)?;
        self.0.update(|count| count + usize::from(is_null));
        Ok(is_null)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _name: &'static str,
        value: &T,
    ) -> Result<bool, Error> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _name: &'static str,
        _index: u32,
        _variant: &'static str,
        value: &T,
    ) -> Result<bool, Error> {
        value.serialize(self).map(|_| false)
    }

    /// The default would format the value.
    fn collect_str<T: std::fmt::Display + ?Sized>(self, _: &T) -> Result<bool, Error> {
        Ok(false)
    }

    pass! { self: bool = true;
        serialize_none(), serialize_unit(), serialize_unit_struct(&'static str)
    }

    pass! { self: bool = false;
        serialize_bool(bool), serialize_char(char), serialize_str(&str), serialize_bytes(&[u8]),
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64),
        serialize_i128(i128), serialize_u128(u128),
        serialize_unit_variant(&'static str, u32, &'static str)
    }

    pass! { self: Self = self;
        serialize_seq(Option<usize>), serialize_map(Option<usize>), serialize_tuple(usize),
        serialize_struct(&'static str, usize), serialize_tuple_struct(&'static str, usize),
        serialize_tuple_variant(&'static str, u32, &'static str, usize),
        serialize_struct_variant(&'static str, u32, &'static str, usize)
    }
}

/// Containers look at each of their parts, which may come with a name.
macro_rules! search_parts {
    ($($container:ident { $($method:ident($($name:ty)?)),+ })+) => {$(
        impl ser::$container for Search<'_> {
            type Ok = bool;
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(
                &mut self,
                $(_: $name,)?
                part: &T,
            ) -> Result<(), Error> {
                part.serialize(*self).map(drop)
            })+

            fn end(self) -> Result<bool, Error> {
                Ok(false)
            }
        }
    )+};
}

search_parts! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key(), serialize_value() }
    SerializeStruct { serialize_field(&'static str) }
    SerializeStructVariant { serialize_field(&'static str) }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::{Json, has_wide_integer};

    #[derive(serde::Serialize)]
    enum Shape {
        Wrapped(f32),
        Pair(u128, f64),
        Named { reading: Option<f64> },
        Nested(Vec<(BTreeMap<u8, f64>, ())>),
    }

    fn shapes(number: f64) -> [Shape; 4] {
        [
            Shape::Wrapped(number as f32),
            Shape::Pair(u128::MAX, number),
            Shape::Named { reading: Some(number) },
            Shape::Nested(vec![([(1, number)].into(), ())]),
        ]
    }

    #[test]
    fn a_number_that_json_lacks_is_found_at_any_depth() {
        for number in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
            for shape in shapes(number) {
                let refusal = Json::of(&shape).err().unwrap().to_string();
                assert!(refusal.contains(&format!("holds {number},")), "{refusal}");
            }
        }
    }

    #[test]
    fn other_values_are_written_as_serde_json_writes_them() {
        let value = (shapes(-0.5), None::<f64>, "null");
        assert_eq!(Json::of(&value).unwrap().bytes, serde_json::to_vec(&value).unwrap());
    }

    #[test]
    fn only_integers_past_64_bits_are_wide() {
        let (over, under) = (u128::from(u64::MAX) + 1, i128::from(i64::MIN) - 1);
        for json in [format!("{over}"), format!("[{under}]"), format!(r#"{{"\\":{over}}}"#)] {
            assert!(has_wide_integer(json.as_bytes()), "{json}");
        }
        let narrow = format!(r#"["{over}","\",{over}",{over}.5,1e300,{},{}]"#, u64::MAX, i64::MIN);
        assert!(!has_wide_integer(narrow.as_bytes()));
    }
}
