//! A long history, written without living through it: ops rows, model calls and tasks.

use std::io::{BufWriter, Write};

use crate::support::*;

/// A well-formed handle that differs for each number.
fn handle(number: usize) -> String {
    const ALPHABET: &[u8; 27] = b"23456789ACDEFGHJKMNPQRTVWXY";
    let digit = |place| char::from(ALPHABET[number / 27usize.pow(place) % 27]);
    (0..5).map(digit).chain(['Y']).collect()
}

fn database() -> rusqlite::Connection {
    rusqlite::Connection::open(state().join("state.db")).unwrap()
}

/// Appends copies of a verdict's row. Each has a handle in the database too.
pub fn lengthen_ops(rows: usize) {
    let mut row = ops::await_row(json!({"verb": "verdict"}));
    (row["id"], row["argv"]) = ("HANDLE".into(), json!(["bash", "true"]));
    let line = row.to_string();
    let (before, after) = line.split_once("HANDLE").unwrap();
    let mut log = BufWriter::new(std::fs::File::options().append(true).open(ops::file()).unwrap());
    let mut database = database();
    let batch = database.transaction().unwrap();
    for handle in (0..rows).map(handle) {
        writeln!(log, "{before}{handle}{after}").unwrap();
        batch.prepare_cached("INSERT OR IGNORE INTO handles VALUES (?, 'op')").unwrap().execute([handle]).unwrap();
    }
    batch.commit().unwrap();
    log.flush().unwrap();
    ops::skip_journal();
}

/// Adds model calls like the first, ten to an agent, and spread over the last 30 days.
pub fn lengthen_ledger(rows: usize) {
    let mut database = database();
    let batch = database.transaction().unwrap();
    let copy = "INSERT INTO ledger (at, day, purpose, workspace, root, agent, provider, model)
        SELECT at - ?2 * 86400000000, date(day, -?2 || ' days'), purpose, workspace, ?1, ?1, provider, model
        FROM ledger WHERE id = 1";
    for number in 0..rows {
        let days_ago = (rows - 1 - number) * 30 / rows;
        assert_eq!(batch.prepare_cached(copy).unwrap().execute((handle(number / 10), days_ago)).unwrap(), 1);
    }
    // The totals follow updates only, so the usage goes in as a second step.
    batch.execute("UPDATE ledger SET input = 1000, output = 100, cost = 0.003 WHERE input = 0", []).unwrap();
    batch.commit().unwrap();
}

pub fn id(number: usize) -> String {
    format!("bl-{number:04x}")
}

/// Makes a backlog in one commit. `task` gives a task's title, its body, and the tasks that it needs.
pub fn import(repo: &Repo, tasks: usize, task: impl Fn(usize) -> (String, String, Vec<usize>)) {
    let record = |number| {
        let ((title, body, needs), at) = (task(number), 1_750_000_000 + number);
        let blockers = Vec::from_iter(needs.into_iter().map(|other| json!({"id": id(other), "on": "claim"})));
        json!({"id": id(number), "title": title, "body": body, "blockers": blockers, "created": at, "updated": at})
    };
    cli(&["bl", "prime", "--stealth"]).dir(repo).ok();
    cli(&["bl", "import"]).dir(repo).stdin(Value::from_iter((0..tasks).map(record)).to_string()).ok();
}
