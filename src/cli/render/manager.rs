//! Ops rows, checks, and the service's status.

use serde_json::Value;

use super::{local_time, millis};
use crate::cli::out::{ACCENT, BAD, DIM, GOOD, NOTABLE, PLAIN, lines, paint};
use crate::cli::table::{align, cell, detail_row, styled, table};
use crate::model::health::{Check, Grade, Overview, Wait};
use crate::model::record::{self, Map};
use crate::model::text::count;
use crate::model::time::Usec;

/// Renders ops, which come newest first. Like a log, the table ends with the newest.
pub fn ops(rows: &[Map]) -> String {
    let row = |row: &Map| {
        let text = |key| record::text(row, key);
        let number = |key| row.get(key).and_then(Value::as_i64).unwrap_or_default();
        let time = local_time(Usec(number("ts_usec")));
        let exit = number("exit");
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
        if let Some(remedy) = remedy {
            rows.push(detail_row(styled(style, format_args!("→ {remedy}"))));
        }
    }
    align(&rows, None)
}

pub fn status(overview: &Overview) -> String {
    let Overview { version, counts, agents, failed_ops, indexing, today_usd, ceiling_usd, monitor, fleets, .. } =
        overview;
    let spent = format!(
        "Spent today: {today_usd}, {}",
        ceiling_usd.map_or("with no ceiling".into(), |ceiling| format!("of a ceiling of {ceiling}"))
    );
    let mut texts = vec![format!("yog {version}: {counts}, {agents} in all"), spent];
    texts.extend(fleets.iter().map(super::fleet));
    if let Some(model) = monitor {
        texts.push(format!("The monitor is armed, with {model}"));
    }
    if *failed_ops > 0 {
        texts.push(format!("{}: `yog ops --unacked` shows, and `yog ack` quiets", count(*failed_ops, "failed op")));
    }
    if *indexing > 0 {
        texts.push(format!("The search index has {} to go", count(*indexing, "conversation")));
    }
    lines(texts) + &config_error(overview)
}

/// The line that says what is wrong with `config.yaml`, or nothing if it is in force.
pub fn config_error(overview: &Overview) -> String {
    overview.config_error.iter().map(|error| paint(BAD, error) + "\n").collect()
}

pub fn dump(waits: &[Wait]) -> String {
    let row = |wait: &Wait| {
        [
            cell(wait.kind),
            styled(ACCENT, &wait.name),
            cell(millis(wait.duration_ms)),
            cell(millis(wait.waited_ms)),
            cell(&wait.waits_on),
        ]
    };
    table(["KIND", "NAME", "RUNNING", "WAITED", "ON"], waits.iter().map(row), "Nothing is in progress.")
}
