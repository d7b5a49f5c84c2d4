//! `ops.jsonl`, read straight from the disk, so that it works with the server down.

use std::path::PathBuf;

use serde_json::Value;

use super::check::has;
use super::{await_some, state};

pub fn file() -> PathBuf {
    state().join("ops.jsonl")
}

/// The whole rows of the current file, oldest first.
pub fn all() -> Vec<Value> {
    let bytes = std::fs::read(file()).unwrap_or_default();
    bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
}

/// The rows that have these keys with these values.
pub fn matching(wanted: Value) -> Vec<Value> {
    all().into_iter().filter(|row| has(row, &wanted)).collect()
}

/// The newest matching row, once there is one.
#[track_caller]
pub fn await_row(wanted: Value) -> Value {
    await_some(&format!("a row with {wanted}"), || matching(wanted.clone()).pop())
}

/// Keeps the rows that a test has written into the file from counting as ones that the journal missed.
pub fn skip_journal() {
    std::fs::remove_file(state().join("ops.relayed")).unwrap();
}
