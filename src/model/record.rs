//! Records and options as untyped maps: the form between the typed values and the bus, JSON or the journal.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::error::{Result, error};
use super::text::clip;

pub type Map = serde_json::Map<String, Value>;

/// Converts a value to JSON, and leaves out every key whose value is absent.
pub fn to_value(value: &impl Serialize) -> Value {
    let mut value = serde_json::to_value(value).expect("records have string keys");
    drop_nulls(&mut value);
    value
}

pub fn to_map(record: &impl Serialize) -> Map {
    match to_value(record) {
        Value::Object(map) => map,
        _ => Map::new(),
    }
}

/// Returns the text of a key, which is empty if the key is absent.
pub fn text<'a>(record: &'a Map, key: &str) -> &'a str {
    record.get(key).and_then(Value::as_str).unwrap_or_default()
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => map.retain(|_, member| {
            drop_nulls(member);
            !member.is_null()
        }),
        Value::Array(items) => {
            for item in items {
                drop_nulls(item);
            }
        }
        _ => {}
    }
}

/// Reads a method's options. The error names the option that is unknown or wrong.
pub fn options<T: DeserializeOwned>(map: Map) -> Result<T> {
    serde_path_to_error::deserialize(Value::Object(map)).map_err(|wrong| {
        // serde_json tells an unknown field from a wrong value only in its message.
        let message = wrong.inner().to_string();
        let cause = message.replacen("unknown field", "unknown option", 1);
        let cause = clip(&cause, 600).replace(", there are no fields", "; leave it out");
        if message.starts_with("unknown field") {
            error!(InvalidArgs, "{cause}")
        } else {
            error!(InvalidArgs, "option `{}`: {cause}", clip(&wrong.path().to_string(), 80))
        }
    })
}
