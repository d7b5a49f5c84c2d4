//! The names of the keys that Send presses.

use proptest::prelude::*;

use super::{for_all, for_all_mutations};
use crate::model::error::Kind;
use crate::model::keys::encode;

/// Gives a key's name, with the code that a terminal in application mode sends for it.
fn keys() -> impl Strategy<Value = (String, String)> {
    let named = |pattern: &'static str, code: &'static str| pattern.prop_map(move |name| (name, code.to_owned()));
    let control = ("C-|c-|Ctrl-|ctrl\\+", 0..26u8)
        .prop_map(|(prefix, index)| (format!("{prefix}{}", char::from(b'a' + index)), char::from(index + 1).into()));
    prop_oneof![
        any::<char>().prop_map(|character| (character.to_string(), character.to_string())),
        control,
        named("(?i-u)enter|return", "\r"),
        named("(?i-u)page[_-]?up", "\x1b[5~"),
        named("(?i-u)left", "\x1bOD"),
        named("[Ff]1", "\x1bOP"),
        named("[Ff]12", "\x1b[24~"),
    ]
}

#[test]
fn a_key_is_its_short_code_or_is_refused() {
    for_all((keys(), "M-|m-|Alt-|alt\\+"), |((name, code), alt)| {
        assert_eq!(encode(&name, true).unwrap(), code);
        assert_eq!(encode(&format!("{alt}{name}"), true).unwrap(), format!("\x1b{code}"));
    });

    let samples = &["Enter", "C-c", "Ctrl+D", "M-M-Left", "alt+page_up", "F12", "é"];
    for_all_mutations(samples, |text| match encode(text, true) {
        Ok(code) => assert!((1..=16).contains(&code.len())),
        Err(refusal) => assert_eq!(refusal.kind, Kind::InvalidArgs),
    });
}
