//! What judging one tool call costs, with an empty history and with a long one.

use std::cell::Cell;
use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::samples::{at_most, interleaved, row};
use crate::support::*;

const ROUNDS: usize = 201;
const TARGET_MS: f64 = 5.0;
const OPS_ROWS: usize = 1_000_000;
const LEDGER_ROWS: usize = 100_000;
const COMMAND: &str =
    "cargo fmt --check && cargo test --workspace 2>&1 | grep -v '^ok'; git diff $(git merge-base @ main)";

pub fn run() {
    let (yog, repo) = (Yog::ready(), Repo::new("project"));
    let agent = yog.finish(&yog.start_in(&repo, "run: true"));
    let calls = Cell::new(0);
    let judge = || time_verdict(&agent, calls.replace(calls.get() + 1));
    let measure = |history: &str| {
        let [floor, verdict] =
            interleaved(ROUNDS, [&|| time_process(Command::new("yog").arg("--version"), "").0, &judge]);
        println!("  {history}");
        floor.print("  yog --version");
        verdict.print("  a verdict, whole process");
        at_most("  median", verdict.median(), "ms", TARGET_MS);
        verdict.median()
    };

    let empty = measure("an empty history");
    yog.stop_server();
    measure("an empty history, the server down");
    lengthen_ops();
    lengthen_database(agent.text("handle"));
    assert!(yog.bus.call("Policy.Spend", &[], json!({}))[0].number("calls") > LEDGER_ROWS as i64);
    let long = measure("a million ops rows and 100,000 ledger rows");
    row("  against an empty history", long / empty, "x", "target: the same");
}

/// A call id that was judged before would be answered from the record, so each is new.
fn time_verdict(agent: &Value, number: usize) -> Duration {
    let (id, input) = (format!("timed_{number}"), json!({"command": COMMAND}));
    let request = json!({"id": id, "name": "bash", "input": input, "role": "worker", "agent_id": agent["id"]});
    let mut control = Command::new(data().join("libexec/yog-control"));
    control.current_dir(data().join("workspaces").join(agent.text("workspace")));
    let (time, verdict) = time_process(&mut control, &request.to_string());
    assert_eq!(verdict.trim_end(), r#"{"verdict":"pass"}"#);
    time
}

fn time_process(command: &mut Command, input: &str) -> (Duration, String) {
    let began = Instant::now();
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let time = began.elapsed();
    assert!(output.status.success());
    (time, String::from_utf8(output.stdout).unwrap())
}

/// A well-formed handle that differs for each number.
fn handle(number: usize) -> String {
    const ALPHABET: &[u8; 27] = b"23456789ACDEFGHJKMNPQRTVWXY";
    let digit = |place| char::from(ALPHABET[number / 27usize.pow(place) % 27]);
    (0..5).map(digit).chain(['Y']).collect()
}

fn lengthen_ops() {
    let mut row = ops::await_row(json!({"verb": "verdict"}));
    (row["id"], row["argv"]) = ("HANDLE".into(), json!(["bash", "true"]));
    let line = row.to_string();
    let (before, after) = line.split_once("HANDLE").unwrap();
    let mut log = BufWriter::new(std::fs::File::options().append(true).open(ops::file()).unwrap());
    (0..OPS_ROWS).for_each(|number| writeln!(log, "{before}{}{after}", handle(number)).unwrap());
    log.flush().unwrap();
    ops::skip_journal();
}

/// Each ops row has a handle in the database too.
fn lengthen_database(agent: &str) {
    let mut database = rusqlite::Connection::open(state().join("state.db")).unwrap();
    let batch = database.transaction().unwrap();
    let mut mint = batch.prepare("INSERT OR IGNORE INTO handles VALUES (?, 'op')").unwrap();
    for number in 0..OPS_ROWS {
        mint.execute([handle(number)]).unwrap();
    }
    drop(mint);
    let copy = "WITH RECURSIVE numbers (n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM numbers WHERE n < ?1)
        INSERT INTO ledger (at, day, purpose, workspace, root, agent, provider, model)
        SELECT at, day, purpose, workspace, root, agent, provider, model
        FROM numbers, (SELECT * FROM ledger WHERE agent = ?2 LIMIT 1)";
    assert_eq!(batch.execute(copy, (LEDGER_ROWS, agent)).unwrap(), LEDGER_ROWS);
    // The totals follow updates only, so the usage goes in as a second step.
    batch.execute("UPDATE ledger SET input = 1000, output = 100, cost = 0.003 WHERE input = 0", []).unwrap();
    batch.commit().unwrap();
}
