//! What a long history adds to a step, with its spending check, its verdict and its rows.

use crate::history;
use crate::samples::row;
use crate::steps::{Steps, Turn};
use crate::support::*;

const STEPS: usize = 60;
const OPS_ROWS: usize = 1_000_000;
const LEDGER_ROWS: usize = 100_000;

pub fn run() {
    let (turn, repo) = (Turn::default(), Repo::new("project"));
    let seen = turn.clone();
    let yog = Yog::scripted(move |request| match seen.note(request) {
        step @ ..=STEPS => bash(&format!("true {step} && echo $(pwd) 2>&1 | grep -v '^ok'")),
        _ => say("Done."),
    });
    let measure = |history: &str| {
        let mut steps = Steps::default();
        crate::long::converse(&repo, "run the commands");
        turn.end(&mut steps);
        steps.print(history).0
    };

    let empty = measure("an empty history");
    yog.stop_server();
    history::lengthen_ops(OPS_ROWS);
    history::lengthen_ledger(LEDGER_ROWS);
    assert!(yog.bus.call("Policy.Spend", &[], json!({"by": "model"}))[0].number("calls") > LEDGER_ROWS as i64);
    let long = measure("a million rows");
    row("  against an empty history", long / empty, "x", "target: the same");
}
