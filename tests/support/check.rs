//! Assertions whose failures show the evidence, and waiting for a condition.

use std::time::{Duration, Instant};

use serde_json::Value;

/// Only a failing test waits this long, so it can allow for a slow and busy machine.
pub(super) const PATIENCE: Duration = Duration::from_secs(45);

#[track_caller]
pub fn await_some<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep((began.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(100)));
    }
}

#[track_caller]
pub fn await_true(what: &str, mut probe: impl FnMut() -> bool) {
    await_some(what, || probe().then_some(()));
}

/// Whether the record has each key of `wanted` with that value. `null` stands for an absent key.
pub(super) fn has(record: &Value, wanted: &Value) -> bool {
    let matches = |(key, value): (&String, &Value)| record.get(key) == Some(value).filter(|value| !value.is_null());
    wanted.as_object().expect("the wanted keys are an object").iter().all(matches)
}

/// The record has each key of `wanted` with that value. `null` stands for an absent key.
#[track_caller]
pub fn assert_has(record: &Value, wanted: Value) {
    assert!(has(record, &wanted), "wanted {wanted}\nin {}", excerpt(&format!("{record:#}")));
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "wanted {:?} in:\n{}", excerpt(part), excerpt(text));
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    if let Some(at) = text.find(part) {
        let from = text.floor_char_boundary(at.saturating_sub(300));
        panic!("did not want {part:?} in:\n{}", excerpt(&text[from..]));
    }
}

pub(super) fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(4000)]
}

/// The keys of a record, which must be there and have the type.
pub trait Fields {
    fn text(&self, key: &str) -> &str;
    fn number(&self, key: &str) -> i64;
    /// The members of a list.
    fn items(&self) -> &[Value];
    /// One text key of each record in a list.
    fn column(&self, key: &str) -> Vec<&str>;
}

impl Fields for Value {
    #[track_caller]
    fn text(&self, key: &str) -> &str {
        let Some(text) = self[key].as_str() else { panic!("no text `{key}` in {self:#}") };
        text
    }

    #[track_caller]
    fn number(&self, key: &str) -> i64 {
        let Some(number) = self[key].as_i64() else { panic!("no integer `{key}` in {self:#}") };
        number
    }

    #[track_caller]
    fn items(&self) -> &[Value] {
        let Some(items) = self.as_array() else { panic!("not a list: {self:#}") };
        items
    }

    #[track_caller]
    fn column(&self, key: &str) -> Vec<&str> {
        self.items().iter().map(|record| record.text(key)).collect()
    }
}
