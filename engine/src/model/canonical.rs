//! A form in which equal values are identical, whatever order their sets and maps come in.

use std::any::type_name;
use std::fmt::Debug;

use serde::ser::{self, Serialize, Serializer};
use serde_json::Error;

/// A scalar's text or a variant's name, and the parts within. Only compare those of one type.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Node(String, Vec<Node>);

pub(crate) fn canonical<T: Serialize + ?Sized>(value: &T) -> Result<Node, Error> {
    value.serialize(Canonical)
}

/// serde shows a set as a sequence, so only the name of its type gives it away.
fn is_unordered<T>() -> bool {
    type_name::<T>().split('<').next().is_some_and(|outer| outer.ends_with("HashSet"))
}

fn scalar(value: impl Debug) -> Result<Node, Error> {
    Ok(Node(format!("{value:?}"), Vec::new()))
}

fn container(name: &str) -> Result<Node, Error> {
    Ok(Node(name.into(), Vec::new()))
}

fn wrapped<T: Serialize + ?Sized>(name: &str, value: &T) -> Result<Node, Error> {
    Ok(Node(name.into(), vec![canonical(value)?]))
}

struct Canonical;

macro_rules! scalars {
    ($($method:ident($type:ty)),+) => {$(
        fn $method(self, value: $type) -> Result<Node, Error> {
            scalar(value)
        }
    )+};
}

impl Serializer for Canonical {
    type Ok = Node;
    type Error = Error;
    type SerializeSeq = Node;
    type SerializeTuple = Node;
    type SerializeTupleStruct = Node;
    type SerializeTupleVariant = Node;
    type SerializeMap = Node;
    type SerializeStruct = Node;
    type SerializeStructVariant = Node;

    scalars! {
        serialize_bool(bool), serialize_char(char), serialize_str(&str), serialize_bytes(&[u8]),
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64),
        serialize_i128(i128), serialize_u128(u128), serialize_f32(f32), serialize_f64(f64),
        serialize_unit_struct(&'static str)
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result<Node, Error> {
        let parts = items.into_iter().map(|item| canonical(&item));
        let mut parts = parts.collect::<Result<Vec<_>, _>>()?;
        if is_unordered::<I>() {
            parts.sort_unstable();
        }
        Ok(Node("[]".into(), parts))
    }

    fn serialize_none(self) -> Result<Node, Error> {
        scalar(None::<()>)
    }

    fn serialize_unit(self) -> Result<Node, Error> {
        scalar(())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Node, Error> {
        wrapped("Some", value)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result<Node, Error> {
        container(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: &str,
        value: &T,
    ) -> Result<Node, Error> {
        wrapped(name, value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        variant: &str,
        value: &T,
    ) -> Result<Node, Error> {
        wrapped(variant, value)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Node, Error> {
        container("[]")
    }

    fn serialize_tuple(self, _: usize) -> Result<Node, Error> {
        container("[]")
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Node, Error> {
        container("{}")
    }

    fn serialize_struct(self, name: &str, _: usize) -> Result<Node, Error> {
        container(name)
    }

    fn serialize_tuple_struct(self, name: &str, _: usize) -> Result<Node, Error> {
        container(name)
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Node, Error> {
        container(variant)
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Node, Error> {
        container(variant)
    }
}

/// Containers whose parts keep their order, and may come with a name.
macro_rules! ordered {
    ($($container:ident { $method:ident($($name:ident)?) })+) => {$(
        impl ser::$container for Node {
            type Ok = Self;
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(
                &mut self,
                $($name: &'static str,)?
                part: &T,
            ) -> Result<(), Error> {
                $(self.1.push(container($name)?);)?
                self.1.push(canonical(part)?);
                Ok(())
            }

            fn end(self) -> Result<Self, Error> {
                Ok(self)
            }
        }
    )+};
}

ordered! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeStruct { serialize_field(name) }
    SerializeStructVariant { serialize_field(name) }
}

impl ser::SerializeMap for Node {
    type Ok = Self;
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        self.1.push(wrapped("entry", key)?);
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        let entry = self.1.last_mut().ok_or_else(|| ser::Error::custom("a value has no key"))?;
        entry.1.push(canonical(value)?);
        Ok(())
    }

    fn end(mut self) -> Result<Self, Error> {
        self.1.sort_unstable();
        Ok(self)
    }
}
