//! What earlier versions stored and offered, as `tests/formats/freeze` kept it.

#[path = "../formats/sample.rs"]
mod sample;

use std::path::PathBuf;

use sample::{Exchange, PASSING, Sample};

use crate::support::*;

/// The folders in `tests/formats`. Each needs a test that opens it.
const FIXTURES: [&str; 2] = ["1", "2"];

fn fixture(name: &str, file: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/formats", name, file].iter().collect()
}

/// A record may have gained keys, and nothing else may differ.
#[track_caller]
fn assert_kept(place: &str, then: &Value, now: &Value) {
    match (then, now) {
        (Value::Object(then), Value::Object(_)) => {
            for (key, member) in then.iter().filter(|(key, _)| !PASSING.contains(&key.as_str())) {
                assert_kept(&format!("{place}.{key}"), member, &now[key]);
            }
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            for (then, now) in then.iter().zip(now) {
                assert_kept(place, then, now);
            }
        }
        // The last digit of a double may not survive the file.
        (Value::Number(then), Value::Number(now)) if then.is_f64() && now.is_f64() => {
            assert!((then.as_f64().unwrap() - now.as_f64().unwrap()).abs() < 1e-12, "{place}: {then} is now {now}");
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

fn unpack(name: &str) {
    Cmd::new("tar", &["-xpzf", fixture(name, "home.tar.gz").to_str().unwrap()]).ok();
}

fn open_and_go_on(name: &str) -> Yog {
    unpack(name);
    let yog = Yog::installed();
    yog.await_index();
    for line in read(fixture(name, "queries.jsonl")).lines() {
        let Exchange { method, args, options, result } = serde_json::from_str(line).unwrap();
        let args = Vec::from_iter(args.iter().map(String::as_str));
        assert_kept(&method, &result, &yog.bus.call(&method, &args, options));
    }

    // The stored provider has the port of a scripted model that is long gone. Its key and its model stay.
    yog.bus.call("Workspaces.AddProvider", &[PROVIDER], json!({"url": yog.model.url(Protocol::Anthropic)}));
    let cost = yog.get("finished")["cost_usd"].as_f64().unwrap();
    yog.message("finished", "run: cat greeting");
    assert!(yog.finish("finished")["cost_usd"].as_f64().unwrap() > cost);
    let request = yog.model.last();
    assert_eq!((request.goal(), &*request.headers["x-api-key"]), ("run: echo hello > greeting", KEY));
    assert_contains(request.last_result(), "hello");
    assert_contains(&request.system, "You are a coding agent, run by yog");
    assert!(request.entries.iter().any(|entry| matches!(entry, model::Entry::Assistant(_, calls)
        if calls.iter().any(|(_, input)| input["command"] == "echo hello > greeting"))));

    yog.answer("held", "pass", "call");
    yog.finish("held");
    assert_contains(yog.model.last().last_result(), "push destination");

    let task = yog.ask("Tasks.Board", &[])[0].text("id").to_owned();
    yog.ask("Tasks.StopFleet", &[]);
    assert_has(&yog.ask("Tasks.Unclaim", &[&task]), json!({"column": "ready"}));
    yog
}

#[test]
fn data_of_format_1_is_read_whole_and_its_work_goes_on() {
    session(|| drop(open_and_go_on("1")));
}

/// The session has a network of its own, since the stored web view has a fixed port.
#[test]
fn data_of_format_2_is_read_whole_and_its_work_goes_on() {
    offline(Form::Namespaces, || {
        sample::install_program();
        let yog = open_and_go_on("2");
        let say = |agent: &str, text: &str| {
            yog.message(agent, text);
            yog.finish(agent);
            yog.model.last()
        };
        for (agent, said) in [("packed", "long ago"), ("program", "by a program")] {
            assert_contains(yog.bus.call("Agents.Step", &[agent], json!({"step": 1})).text("sent"), said);
            assert_contains(&say(agent, "and now?").everything(), said);
        }
        assert_contains(&say("long", "and now?").everything(), "replaced by this summary");

        let after_undo = say("undone", "run: cat price");
        assert_contains(after_undo.last_result(), "2\n");
        assert_eq!(after_undo.images.len(), 1);
        let gate = yog.ask("Agents.Merge", &["undone"]);
        assert_has(&yog.await_exit(gate.text("handle")), json!({"exit": 0}));
        assert_eq!([read(home().join("kiosk/menu")), read(home().join("kiosk/price"))], ["tea\n", "2\n"]);

        assert_eq!(systemd::property("yog-web.socket", "ActiveState"), "active");
    });
}

#[test]
fn a_workflow_of_format_1_still_gets_its_verdicts_through_litanys_tool_control() {
    session(|| {
        unpack("1");
        let yog = Yog::installed();
        yog.bus.call("Workspaces.AddProvider", &[PROVIDER], json!({"url": yog.model.url(Protocol::Anthropic)}));
        let git = |args: &[&str]| Cmd::new("git", args).dir(view::workspace("home").join("repo.git")).ok();
        assert_contains(&git(&["show", "config/default:workflow.yaml"]), "tool_control");
        let mark = format!("refs/litany/workflow/{}", yog.get("finished").text("id"));
        git(&["update-ref", &mark, "config/default"]);

        yog.message("finished", "run: git push");
        yog.await_held("finished");
        yog.answer("finished", "refuse", "call");
        let agent = yog.finish("finished");
        assert!(yog.model.last().last_result().starts_with("not run: the call was refused: "));
        assert_eq!(policy::verdicts(agent.text("handle"), "tool").column("verdict"), ["pass", "hold"]);
    });
}

#[test]
fn an_ollama_provider_of_format_1_moves_to_the_protocol_that_can_set_a_window() {
    session(|| {
        unpack("1");
        let add = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute(sys.argv[2]); db.commit()";
        let row = "INSERT INTO providers SELECT '', 'ollama', json_set(provider, '$.name', 'ollama', '$.protocol', \
                   'openai_chat', '$.url', 'http://localhost:11434/v1') FROM providers";
        Cmd::new("python3", &["-c", add, ".local/state/yog/state.db", row]).dir(home()).ok();
        let providers = Yog::installed().ask("Workspaces.Providers", &[]);
        assert_has(
            &providers[0],
            json!({"name": "ollama", "protocol": "ollama_chat", "url": "http://localhost:11434"}),
        );
        assert_has(&providers[1], json!({"name": PROVIDER, "protocol": "anthropic_messages"}));
    });
}

#[test]
fn every_member_option_and_key_that_was_once_offered_still_is() {
    session(|| {
        let yog = Yog::ready();
        let offered = Sample::make(&yog).interface(&yog);
        for name in FIXTURES {
            let frozen = read(fixture(name, "interface.txt"));
            let lost = Vec::from_iter(frozen.lines().filter(|line| !offered.contains(*line)));
            assert!(lost.is_empty(), "tests/formats/{name} has these, and the service does not: {lost:#?}");
        }
    });
}
