//! What judging one tool call costs, with an empty history and with a long one.

use std::cell::Cell;
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::history;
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
    history::lengthen_ops(OPS_ROWS);
    history::lengthen_ledger(LEDGER_ROWS);
    assert!(yog.bus.call("Policy.Spend", &[], json!({"by": "model"}))[0].number("calls") > LEDGER_ROWS as i64);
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
