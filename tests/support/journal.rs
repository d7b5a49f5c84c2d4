//! The session's journal, as `journalctl --user` shows it.

use serde_json::Value;

use super::{Cmd, await_some};

/// The entries that pass matches such as `YOG_AGENT=K7M2QX`, oldest first.
pub fn entries(matches: &[&str]) -> Vec<Value> {
    let lines = Cmd::new("journalctl", &["--user", "--quiet", "--all", "--output=json"]).args(matches).ok();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// journald writes an entry a moment after it is sent.
#[track_caller]
pub fn await_entries(matches: &[&str], at_least: usize) -> Vec<Value> {
    let what = format!("{at_least} journal entries with {matches:?}");
    await_some(&what, || Some(entries(matches)).filter(|found| found.len() >= at_least))
}

/// Every field of every entry.
pub fn everything() -> String {
    Cmd::new("journalctl", &["--user", "--all", "--output=export"]).ok()
}
