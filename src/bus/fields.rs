//! A record's fields as a list. Building a map of each record would be half the work of a long list of them.

use std::borrow::Cow;

use serde::ser::{Error as _, Impossible, SerializeMap, SerializeStruct};
use serde::{Serialize, Serializer};
use serde_json::{Error, Value};

use crate::model::record;

/// The keys that have a value, in the order that a [`record::Map`] has.
pub struct Fields(pub Vec<(Cow<'static, str>, Value)>);

impl Fields {
    pub fn of(record: &impl Serialize) -> Self {
        let mut fields = record.serialize(Self(Vec::with_capacity(32))).expect("a record is a struct or a map");
        fields.0.retain(|(_, value)| !value.is_null());
        fields.0.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        fields
    }
}

impl SerializeStruct for Fields {
    type Ok = Self;
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, key: &'static str, value: &T) -> Result<(), Error> {
        match record::to_value(&value) {
            Value::Null => {}
            value => self.0.push((key.into(), value)),
        }
        Ok(())
    }

    fn end(self) -> Result<Self, Error> {
        Ok(self)
    }
}

impl SerializeMap for Fields {
    type Ok = Self;
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        self.0.push((serde_json::from_value(record::to_value(&key))?, Value::Null));
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        self.0.last_mut().expect("its key comes first").1 = record::to_value(&value);
        Ok(())
    }

    fn end(self) -> Result<Self, Error> {
        Ok(self)
    }
}

/// Writes the methods for all that is no record.
macro_rules! refuse {
    ($($method:ident $(<$any:ident>)? ($($argument:ty),*) -> $ok:ty;)*) => {$(
        fn $method $(<$any: Serialize + ?Sized>)? (self, $(_: $argument),*) -> Result<$ok, Error> {
            Err(Error::custom("it is no record"))
        }
    )*};
}

type Never = Impossible<Fields, Error>;
type Name = &'static str;

impl Serializer for Fields {
    type Ok = Self;
    type Error = Error;
    type SerializeStruct = Self;
    type SerializeMap = Self;
    type SerializeSeq = Never;
    type SerializeTuple = Never;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeStructVariant = Never;

    fn serialize_struct(self, _: Name, _: usize) -> Result<Self, Error> {
        Ok(self)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self, Error> {
        Ok(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, inner: &T) -> Result<Self, Error> {
        inner.serialize(self)
    }

    refuse! {
        serialize_bool(bool) -> Self; serialize_char(char) -> Self; serialize_str(&str) -> Self;
        serialize_i8(i8) -> Self; serialize_i16(i16) -> Self; serialize_i32(i32) -> Self; serialize_i64(i64) -> Self;
        serialize_u8(u8) -> Self; serialize_u16(u16) -> Self; serialize_u32(u32) -> Self; serialize_u64(u64) -> Self;
        serialize_f32(f32) -> Self; serialize_f64(f64) -> Self; serialize_bytes(&[u8]) -> Self;
        serialize_none() -> Self; serialize_some<T>(&T) -> Self;
        serialize_unit() -> Self; serialize_unit_struct(Name) -> Self; serialize_unit_variant(Name, u32, Name) -> Self;
        serialize_newtype_variant<T>(Name, u32, Name, &T) -> Self;
        serialize_seq(Option<usize>) -> Never; serialize_tuple(usize) -> Never;
        serialize_tuple_struct(Name, usize) -> Never; serialize_tuple_variant(Name, u32, Name, usize) -> Never;
        serialize_struct_variant(Name, u32, Name, usize) -> Never;
    }
}
