//! Which engine an agent gets, and when it gets none.

use crate::support::clients::CHECKOUT;
use crate::support::programs::{SCRIPTED, scripted_engine};
use crate::support::*;

#[test]
fn the_flag_outranks_the_projects_engine_which_outranks_the_general_one() {
    session(|| {
        let (yog, shop, other) = (Yog::ready(), Repo::new("shop"), Repo::new("other"));
        let engine_of = |repo: &Repo, flags: &[&str]| {
            let started = cli(&["start", "hello"]).args(flags).dir(repo).json();
            yog.finish(started.text("handle"))["engine"].clone()
        };
        yog.configure(&scripted_engine());
        assert_eq!(engine_of(&shop, &[]), Value::Null);
        assert_eq!(engine_of(&shop, &["--engine", "Scripted"]), SCRIPTED);
        super::configure(&yog, "projects:\n  ~/shop:\n    engine: litany\n");
        assert_eq!((engine_of(&shop, &[]), engine_of(&other, &[])), (Value::Null, SCRIPTED.into()));
        assert_eq!(engine_of(&other, &["--engine", "litany"]), Value::Null);

        let listed = cli(&["engine", "list"]).dir(&other).json();
        assert_eq!(listed.column("engine"), ["litany", "claude", "codex", "gemini", "opencode", SCRIPTED]);
        assert_has(&listed[5], json!({"default": true, "installed": true, "payment": "key"}));
        assert_contains(&cli(&["doctor"]).run().stdout, "the 2 calls of scripted to a scripted model were counted");
    });
}

#[test]
fn an_engine_that_cannot_run_is_refused_with_its_remedy_and_nothing_is_started() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let folders = [home().join("bin"), repo.path.join("bin")];
        let path = std::env::join_paths(folders).unwrap().into_string().unwrap();
        let refusal = |name: &str, mut options: Value| {
            (options["directory"], options["environment"]) = (repo.dir().into(), json!({"PATH": path}));
            yog.bus.refused(name, "Agents.Start", &["hello"], options)
        };
        let install = "npm install --global @agentclientprotocol/claude-agent-acp@";
        assert_contains(&refusal("NotEnabled", json!({"engine": "claude"})), install);
        assert_contains(&refusal("NotFound", json!({"engine": "clod"})), "there are litany, claude, codex");
        write_program(repo.path.join("bin/claude-agent-acp"), "true");
        assert_contains(&refusal("Refused", json!({"engine": "claude"})), "where the agent could change it");
        write_program(home().join("bin/codex-acp"), "true");
        assert_contains(&refusal("NotEnabled", json!({"engine": "codex"})), "yog provider add openai");
        let elsewhere = json!({"engine": "codex", "model": format!("{PROVIDER}/m")});
        assert_contains(&refusal("Refused", elsewhere), "Codex speaks openai_responses");
        assert_contains(&refusal("Refused", json!({"engine": "codex", "role": "planner"})), "only with litany");
        assert_eq!(yog.list().len(), 0);
    });
}

#[test]
fn the_tests_install_the_versions_that_the_profiles_name() {
    session(|| {
        let yog = Yog::installed();
        let listed = yog.bus.call("Workspaces.Engines", &[], json!({"environment": {"PATH": "/nowhere"}}));
        for engine in &listed.items()[1..] {
            let package = engine.text("install").rsplit(' ').next().unwrap();
            assert_contains(&read(format!("{CHECKOUT}/tests/rig/prepare")), package);
            assert_contains(&read(format!("{CHECKOUT}/docs/engines.md")), package);
        }
    });
}

#[test]
fn a_program_on_an_account_of_its_own_has_estimated_tokens_and_no_limit_in_dollars() {
    session(|| {
        let yog = Yog::installed();
        let command = format!("[/usr/bin/python3, -B, {CHECKOUT}/tests/clients/agent.py]");
        yog.configure(&format!("engines:\n  own:\n    command: {command}\n    env: {{SESSIONS: '{{home}}'}}\n"));
        yog.bus.refused("Refused", "Agents.Start", &["hello"], json!({"engine": "own", "budget_usd": 1}));
        let started = yog.bus.call("Agents.Start", &["hello"], json!({"engine": "own", "budget_tokens": 700}));
        assert_contains(&started["notices"].to_string(), "the verdicts on own are partial");
        let agent = started.text("handle");
        assert_has(&yog.finish(agent), json!({"payment": "own_account", "input_tokens": 700, "output_tokens": 70}));
        yog.message(agent, "more");
        yog.await_signal(agent, "budget");

        // The driver is not confined, so it must read, write and run nothing for a program.
        let reaching = yog.start_with("fault: reach", json!({"engine": "own"}));
        yog.finish(&reaching);
        assert_eq!(yog.transcript(&reaching)[1].text("text").matches("gave -32601").count(), 3);
    });
}
