//! Ops rows and checks.

use serde_json::Value;

use super::local_time;
use crate::cli::out::{ACCENT, BAD, DIM, GOOD, NOTABLE, PLAIN};
use crate::cli::table::{align, cell, styled, table};
use crate::model::health::{Check, Grade};
use crate::model::record::Map;
use crate::model::time::Usec;

/// `rows` come newest first. Like a log, the table ends with the newest.
pub fn ops(rows: &[Map]) -> String {
    let row = |row: &Map| {
        let text = |key| row.get(key).and_then(Value::as_str).unwrap_or_default();
        let number = |key| row.get(key).and_then(Value::as_i64).unwrap_or_default();
        let (time, exit) = (local_time(Usec(number("ts_usec"))), number("exit"));
        let exit = styled(if exit == 0 { PLAIN } else { BAD }, exit);
        [styled(ACCENT, text("id")), styled(DIM, time), cell(text("verb")), exit, cell(text("summary"))]
    };
    table(["OP", "TIME", "VERB", "EXIT", "WHAT"], rows.iter().rev().map(row), "No ops.")
}

pub fn checks(checks: &[Check]) -> String {
    let mut rows = Vec::new();
    for Check { check, status, detail, remedy } in checks {
        let style = match status {
            Grade::Ok => GOOD,
            Grade::Warning => NOTABLE,
            Grade::Failed => BAD,
        };
        rows.push([styled(style, status), cell(check), cell(detail)]);
        rows.extend(remedy.as_ref().map(|remedy| [cell(""), cell(""), styled(style, format_args!("→ {remedy}"))]));
    }
    align(&rows, None)
}
