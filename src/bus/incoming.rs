//! `a{sv}` as it arrives: a method's options in the server, and a record in a client.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use zbus::{Signature, Type};

use super::wire::Record;
use crate::model::error::{Error, Result, error};
use crate::model::limits::{MOST_OPTION_VALUES, OPTION_BYTES};
use crate::model::record::Map;

/// A method's options, unless they are too large to read. Unpacked, a long array takes many times its size.
#[derive(Clone)]
pub struct Options(pub Result<Map>);

impl Options {
    pub fn too_large() -> Error {
        error!(LimitExceeded, "the options are over the limit of {OPTION_BYTES} bytes or {MOST_OPTION_VALUES} values")
    }
}

impl Type for Options {
    const SIGNATURE: &'static Signature = Record::SIGNATURE;
}

impl<'de> Deserialize<'de> for Options {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let room = Cell::new(Some(Room { values: MOST_OPTION_VALUES, bytes: OPTION_BYTES }));
        match read(deserializer, &room) {
            // The options are the last argument, so nothing needs what is left unread.
            Err(_) if room.get().is_none() => Ok(Self(Err(Self::too_large()))),
            options => options.map(Ok).map(Self),
        }
    }
}

impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        read(deserializer, &Cell::new(Some(Room { values: usize::MAX, bytes: usize::MAX }))).map(Self)
    }
}

fn read<'de, D: Deserializer<'de>>(deserializer: D, room: &Cell<Option<Room>>) -> Result<Map, D::Error> {
    match (Reader { signature: Record::SIGNATURE, room }).deserialize(deserializer)? {
        Value::Object(map) => Ok(map),
        _ => Err(de::Error::custom("expected a{sv}")),
    }
}

/// What may still be read.
#[derive(Clone, Copy)]
struct Room {
    values: usize,
    bytes: usize,
}

/// Reads one value of a known type as JSON.
#[derive(Clone, Copy)]
struct Reader<'a> {
    signature: &'a Signature,
    /// This is `None` once the room is used up.
    room: &'a Cell<Option<Room>>,
}

impl Reader<'_> {
    fn take<E: de::Error>(self, values: usize, bytes: usize) -> Result<(), E> {
        let less =
            |room: Room| Some(Room { values: room.values.checked_sub(values)?, bytes: room.bytes.checked_sub(bytes)? });
        self.room.set(self.room.get().and_then(less));
        self.room.get().map(drop).ok_or_else(|| E::custom("it is too large"))
    }
}

/// Returns the stand-in for a value of a type that no option has. It is refused as wrong, where null would pass as
/// absent.
fn misfit() -> Value {
    Value::Array(vec![Value::Null])
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        match self.signature {
            Signature::Fd | Signature::ObjectPath | Signature::Signature => {
                IgnoredAny::deserialize(deserializer).map(|_| misfit())
            }
            _ => deserializer.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a value of type {}", self.signature)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(if number.is_finite() { number.into() } else { misfit() })
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        self.take(0, text.len()).map(|()| text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        match self.signature {
            Signature::Array(item) => {
                while let Some(item) = members.next_element_seed(Reader { signature: item.signature(), ..self })? {
                    self.take(1, 0)?;
                    items.push(item);
                }
                Ok(items.into())
            }
            Signature::Structure(fields) => {
                for signature in fields.iter() {
                    self.take(1, 0)?;
                    members.next_element_seed(Reader { signature, ..self })?;
                }
                Ok(misfit())
            }
            // A variant is its value's type, and then the value.
            _ => {
                let missing = || de::Error::custom("a variant is cut short");
                let signature: Signature = members.next_element()?.ok_or_else(missing)?;
                members.next_element_seed(Reader { signature: &signature, ..self })?.ok_or_else(missing)
            }
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let Signature::Dict { key, value } = self.signature else { return Ok(misfit()) };
        let [key, value] = [key, value].map(|part| Reader { signature: part.signature(), ..self });
        let mut map = Map::new();
        while let Some((name, member)) = entries.next_entry_seed(key, value)? {
            self.take(1, 0)?;
            map.insert(if let Value::String(name) = name { name } else { name.to_string() }, member);
        }
        Ok(map.into())
    }
}
