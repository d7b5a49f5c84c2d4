//! Records as RDF: one subject for each, one statement for each key, and one graph for each kind.

use serde_json::Value;

use crate::model::record::{self, Map};
use crate::model::text::inert_json;

const XSD: &str = "http://www.w3.org/2001/XMLSchema#";
/// The keys whose values are handles, and so other subjects.
const LINKS: [&str; 4] = ["agent", "root", "job", "blob"];

pub fn statements(subject: &str, row: &Map) -> String {
    let (subject, graph) = (name("", subject), name("graph:", record::text(row, "kind")));
    let mut lines = String::new();
    for (key, value) in row {
        let object = match value {
            Value::String(handle) if LINKS.contains(&key.as_str()) => name("", handle),
            Value::String(_) if key == "time" => format!("{value}^^<{XSD}dateTime>"),
            // JSON's escapes are all valid in N-Quads.
            Value::String(_) => value.to_string(),
            Value::Bool(flag) => format!("\"{flag}\"^^<{XSD}boolean>"),
            Value::Number(number) => {
                format!("\"{number}\"^^<{XSD}{}>", if number.is_f64() { "double" } else { "integer" })
            }
            other => Value::from(other.to_string()).to_string(),
        };
        lines += &format!("{subject} {} {} {graph} .\n", name("key:", key), inert_json(&object));
    }
    lines
}

/// The IRI for `word`, with every byte that an IRI might not allow percent-encoded.
fn name(prefix: &str, word: &str) -> String {
    let escape = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"-_".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    format!("<urn:yog:{prefix}{}>", String::from_iter(word.bytes().map(escape)))
}
