//! Records as `a{sv}`, and errors as error replies. Every string that leaves yog passes through here.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::{Serialize, Serializer};
use serde_json::Value;
use zbus::message::{Header, Message};
use zbus::names::ErrorName;
use zbus::{OwnedVariant, Signature, Type};

use super::fields::Fields;
use crate::model::error::{Error, Kind};
use crate::model::record::{self, Map};

const ERROR_PREFIX: &str = "org.yog.Yog1.Error.";

/// Replaces each NUL, since a string with one gets its sender thrown off the bus.
pub fn clean(text: &str) -> Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "␀").into() } else { text.into() }
}

pub struct Record(pub Map);

impl Record {
    pub fn of(value: &impl Serialize) -> Self {
        Self(record::to_map(value))
    }
}

impl Type for Record {
    const SIGNATURE: &'static Signature = HashMap::<String, OwnedVariant>::SIGNATURE;
}

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Dictionary(&self.0).serialize(serializer)
    }
}

/// A list of records. Each is made only as it is written, so a long list is never in memory twice.
pub struct Records(usize, Box<dyn Fn(usize) -> Fields + Send + Sync>);

impl Records {
    pub fn of<T: Serialize + Send + Sync + 'static>(items: Vec<T>) -> Self {
        Self(items.len(), Box::new(move |at| Fields::of(&items[at])))
    }
}

impl Type for Records {
    const SIGNATURE: &'static Signature = Vec::<Record>::SIGNATURE;
}

impl Serialize for Records {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((0..self.0).map(&self.1))
    }
}

impl Serialize for Fields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (clean(key), Member(value))))
    }
}

struct Dictionary<'a>(&'a Map);

impl Type for Dictionary<'_> {
    const SIGNATURE: &'static Signature = Record::SIGNATURE;
}

impl Serialize for Dictionary<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (clean(key), Member(value))))
    }
}

struct Member<'a>(&'a Value);

impl Serialize for Member<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        fn variant<S: Serializer>(value: impl Serialize + Type, serializer: S) -> Result<S::Ok, S::Error> {
            zbus::as_variant::Serialize(&value).serialize(serializer)
        }
        match self.0 {
            Value::Null => variant("", serializer),
            Value::Bool(flag) => variant(flag, serializer),
            // An integer stays one, because a client that reads it as such would refuse the whole record.
            Value::Number(number) => match number.as_i64().or(number.is_u64().then_some(i64::MAX)) {
                Some(integer) => variant(integer, serializer),
                None => variant(number.as_f64().unwrap_or_default(), serializer),
            },
            Value::String(text) => variant(&*clean(text), serializer),
            Value::Object(map) => variant(Dictionary(map), serializer),
            // The only numbers in a list are the bytes of a page.
            Value::Array(items) if items.first().is_some_and(Value::is_number) => {
                variant(Vec::from_iter(items.iter().filter_map(Value::as_u64).map(|byte| byte as u8)), serializer)
            }
            Value::Array(items) if items.first().is_some_and(Value::is_object) => {
                variant(Vec::from_iter(items.iter().filter_map(Value::as_object).map(Dictionary)), serializer)
            }
            Value::Array(items) => {
                variant(Vec::from_iter(items.iter().filter_map(Value::as_str).map(clean)), serializer)
            }
        }
    }
}

impl zbus::DBusError for Error {
    fn create_reply(&self, call: &Header<'_>) -> zbus::Result<Message> {
        Message::error(call, self.name()).build(&clean(&self.message))
    }

    fn name(&self) -> ErrorName<'_> {
        ErrorName::from_string_unchecked(format!("{ERROR_PREFIX}{}", self.kind))
    }

    fn description(&self) -> Option<&str> {
        Some(&self.message)
    }
}

/// The kind of one of yog's own error names.
pub fn error_kind(name: &str) -> Option<Kind> {
    clap::ValueEnum::from_str(name.strip_prefix(ERROR_PREFIX)?, false).ok()
}
