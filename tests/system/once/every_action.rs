//! Kills the server inside each action that it serves, and repeats the call.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::cases::{self, Case};
use super::crashes::{self, Crashes};
use super::texts;
use crate::support::tasks::Backlog;
use crate::support::view::workspace;
use crate::support::*;

/// The keys that follow an agent or a job as it goes on, between the first try and the repeat.
const MOVING: [&str; 11] = [
    "state",
    "doing",
    "id",
    "updated_usec",
    "input_tokens",
    "output_tokens",
    "window_source",
    "window_tokens",
    "window_used_tokens",
    "duration_ms",
    "exit",
];

#[test]
fn every_action_has_one_effect_one_row_and_its_first_result_after_a_kill() {
    let everywhere = std::env::var_os("YOG_TEST_EVERY_CRASH_POINT").is_some();
    session_within(Duration::from_secs(if everywhere { 1200 } else { 500 }), || {
        let mut shop = Backlog::scripted(cases::script);
        crashes::restart_at_once();
        let actions = Vec::from_iter(interface::methods(&shop.yog.bus).into_iter().filter(|method| method.is_action));
        assert!(actions.len() > 50, "only {} actions were found", actions.len());
        let mut failed = Vec::new();
        for (number, action) in actions.iter().enumerate() {
            eprintln!("--- {}", action.name);
            shop.repo = Repo::new(&format!("shop{number}"));
            let run = || {
                let case = cases::prepare(&action.name, &shop).expect("each action has a case in cases.rs");
                check(&shop, &action.name, case, everywhere);
            };
            if catch_unwind(AssertUnwindSafe(run)).is_err() {
                failed.push(&action.name);
            }
        }
        assert!(failed.is_empty(), "these failed, as the lines above say: {failed:?}");
    });
}

fn check(shop: &Backlog, method: &str, mut case: Case<'_>, everywhere: bool) {
    case.options["request_id"] = method.into();
    let call =
        || shop.yog.bus.try_call(method, &Vec::from_iter(case.args.iter().map(String::as_str)), case.options.clone());
    let crashes =
        if everywhere || case.has_parts { Crashes::everywhere() } else { Crashes::before_result_of(case.verb) };
    let mut after_first_effect = None;
    let result = loop {
        match call() {
            Ok(result) => break result,
            Err(refusal) => {
                assert!(refusal.name.ends_with("NoReply"), "{method}: {}: {}", refusal.name, refusal.message)
            }
        }
        // This call also waits for the next server.
        shop.yog.ask("Manager.Status", &[]);
        let op = texts(&format!("SELECT op FROM requests WHERE id = '{method}'")).remove(0);
        if after_first_effect.is_none() && crashes.first_result_of(&op).is_some() {
            after_first_effect = Some(effects(shop));
        }
    };

    let rows = ops::matching(json!({"request_id": method}));
    assert_eq!(rows.len(), 1, "{method} has the rows {rows:#?}");
    assert_has(&rows[0], json!({"verb": case.verb, "exit": 0}));
    let first = crashes.first_result_of(rows[0].text("id")).expect("the action comes to its crash point");
    drop(crashes);
    if case.returns_result {
        assert_eq!(lasting(&result), lasting(&first["Ok"]), "{method} gave another result");
    }
    assert_eq!(Some(effects(shop)), after_first_effect, "{method} had another effect on its repeat");
    assert_eq!(texts("SELECT id FROM requests WHERE digest IN ('step', 'row')"), [""; 0], "{method} left steps");
    (case.has_happened)(&result);
}

fn lasting(value: &Value) -> Value {
    match value {
        Value::Object(map) => {
            let kept = map.iter().filter(|(key, _)| !MOVING.contains(&key.as_str()));
            kept.map(|(key, value)| (key.clone(), lasting(value))).collect()
        }
        Value::Array(items) => items.iter().map(lasting).collect(),
        other => other.clone(),
    }
}

/// Lists all that actions change, and that nothing else changes while every agent hangs or is at rest.
fn effects(shop: &Backlog) -> Vec<String> {
    let tables = [
        "handle, drivers, halted_by, flag, seen, budget, revoked, released FROM agents",
        "handle, runs, killed_by FROM jobs WHERE agent IS NULL",
        "key FROM mail WHERE key NOT IN (SELECT exit_op FROM jobs)",
        "handle, id, progress FROM tasks",
        "handle FROM notes",
        "root, turn, within FROM checkpoints WHERE record LIKE '%undo%'",
        "id FROM answers",
        "project, path FROM allowed",
        "provider FROM providers",
        "setting FROM models",
        "price FROM prices",
        "json_remove(fleet, '$.idle') FROM fleets",
    ];
    let rows = |table: &&str| {
        let (columns, rest) = table.split_once(" FROM ").unwrap();
        texts(&format!("SELECT json_array({columns}) FROM {rest}"))
    };
    let mut effects = Vec::from_iter(tables.iter().flat_map(rows));
    effects.push(shop.repo.git(&["for-each-ref", "--format=%(refname)"]));
    effects.push(Cmd::new("ls", &["-A"]).dir(data().join("workspaces")).ok());
    if let Ok(configs) = std::fs::read_dir(workspace("home").join("repo.git/refs/heads/config")) {
        effects.extend(configs.map(|config| read(config.unwrap().path())));
    }
    effects
}
