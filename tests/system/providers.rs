//! Providers, models and keys.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn with_no_provider_start_is_refused_before_anything_is_created() {
    session(|| {
        let (yog, repo) = (Yog::without_provider(obey), Repo::new("project"));
        repo.write("README", "uncommitted");
        let refusal = cli(&["start", "say hello", "--worktree"]).dir(&repo).exits(1).stderr;
        assert_contains(&refusal, "NotEnabled");
        assert_contains(&refusal, "yog provider add");

        cli(&["provider", "add", "local", "--url", &yog.model.url(Protocol::OpenAi)]).ok();
        assert_contains(&cli(&["start", "say hello"]).dir(&repo).exits(1).stderr, "yog model local");
        assert!(yog.list().is_empty());
        assert!(!data().join("workspaces/home").exists());
        assert_eq!(repo.git(&["for-each-ref", "--format=%(refname)"]), "refs/heads/main");
    });
}

#[test]
fn the_first_start_needs_only_the_usual_variables_and_says_where_the_key_went() {
    session(|| {
        let (yog, repo) = (Yog::without_provider(obey), Repo::new("project"));
        let start = cli(&["start", "run: env > seen", "--json"]).dir(&repo).env("ANTHROPIC_API_KEY", KEY);
        let started = start.env("ANTHROPIC_BASE_URL", yog.model.url(Protocol::Anthropic)).exits(0);
        yog.finish(started.json().text("handle"));

        let providers = cli(&["provider", "list"]).json();
        let key_file = providers[0].text("key_file");
        assert_contains(&started.stderr, key_file);
        assert_eq!(read(key_file).trim(), KEY);
        assert_eq!(std::fs::metadata(key_file).unwrap().permissions().mode() & 0o777, 0o600);
        assert_lacks(&(started.said() + &repo.read("seen")), KEY);

        let request = yog.model.last();
        assert_eq!((request.protocol, request.headers["x-api-key"].as_str()), (Protocol::Anthropic, KEY));
        assert!(request.headers.contains_key("anthropic-version"));
        assert!(request.body.number("max_tokens") >= 16_000, "a reply has room for a whole file");

        yog.finish(cli(&["start", "from a shell without the key"]).json().text("handle"));
    });
}

#[test]
fn the_usual_openai_variables_reach_a_compatible_server() {
    session(|| {
        let yog = Yog::without_provider(obey);
        let start = cli(&["start", "say hello", "--model", "local-7b"]).env("OPENAI_API_KEY", KEY);
        yog.finish(start.env("OPENAI_BASE_URL", yog.model.url(Protocol::OpenAi)).json().text("handle"));
        let request = yog.model.last();
        assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
        assert_has(&request.body, json!({"model": "local-7b", "stream": true}));
    });
}

#[test]
fn a_local_server_needs_no_key_and_its_model_ids_arrive_as_typed() {
    session(|| {
        let yog = Yog::without_provider(|request| obey(request).usage(50, 5));
        let model = "Qwen/Qwen3-Coder:30b";
        cli(&["provider", "add", "local", "--url", &yog.model.url(Protocol::OpenAi)]).ok();
        cli(&["model", "local", model]).ok();
        let agent = yog.finish(&yog.start("run: echo works"));
        assert_has(&agent, json!({"model": model, "provider": "local", "input_tokens": 100, "output_tokens": 10}));

        let request = yog.model.last();
        assert_contains(request.last_result(), "works");
        assert_eq!((request.protocol, request.body.text("model")), (Protocol::OpenAi, model));
        assert!(request.body.number("max_tokens") >= 16_000, "a reply has room for a whole file");
        assert_eq!(request.headers.get("authorization"), None);
    });
}

#[test]
fn a_model_is_set_for_every_role_for_one_role_or_for_one_agent() {
    session(|| {
        let yog = Yog::ready();
        let agent = yog.start("say hello");
        yog.finish(&agent);

        cli(&["model", PROVIDER, "large"]).ok();
        cli(&["model", PROVIDER, "small", "--role", "compactor"]).ok();
        for role in yog.bus.call("Workspaces.Roles", &[], json!({})).items() {
            let model = if role["role"] == "compactor" { "small" } else { "large" };
            assert_has(role, json!({"provider": PROVIDER, "model": model}));
        }
        assert_eq!(yog.bus.call("Workspaces.Models", &[], json!({})).items().len(), 2);
        yog.message(&agent, "and again");
        assert_has(&yog.finish(&agent), json!({"model": "large"}));
        assert_eq!(yog.model.last().body["model"], "large");

        let before = yog.model.requests().len();
        let special = yog.start_with("delegate: help out", json!({"model": "special"}));
        assert_has(&yog.finish(&special), json!({"model": "special"}));
        assert_eq!(yog.model.requests_for("help out").len(), 1);
        assert!(yog.model.requests()[before..].iter().all(|request| request.body["model"] == "special"));

        cli(&["provider", "remove", PROVIDER]).ok();
        assert_eq!(sh(&format!("grep -rl {KEY} .")).run().stdout, "");
        yog.message(&agent, "once more");
        assert_contains(yog.rest(&agent).text("failure"), "yog provider add");
    });
}

#[test]
fn a_key_shows_in_no_unit_argument_row_or_tool_environment() {
    session(|| {
        let yog = Yog::without_provider(|request| match request.prompt() {
            "quote the key" => http_error(401, &format!("Incorrect API key provided: {KEY}")),
            _ => obey(request),
        });
        let (repo, url) = (Repo::new("project"), yog.model.url(Protocol::OpenAi));
        let added =
            cli(&["provider", "add", PROVIDER, "--url", &url, "--key-stdin"]).stdin(format!("{KEY}\r\n")).json();
        cli(&["model", PROVIDER, MODEL]).ok();
        let mut shown = added.to_string();
        for wrong in [
            json!({"url": url, "kye": KEY}),
            json!({"url": url, "key": [KEY]}),
            json!({"url": format!("{url}?key={KEY}")}),
        ] {
            shown += &yog.bus.refused("InvalidArgs", "Workspaces.AddProvider", &["other"], wrong);
        }

        let start = cli(&["start", "run: env > seen"]).dir(&repo).env("INNOCENT_NAME", format!("Bearer {KEY}"));
        let agent = start.json().text("handle").to_owned();
        yog.finish(&agent);
        yog.message(&agent, "hang");
        assert_eq!(yog.model.await_prompt("hang").headers["authorization"], format!("Bearer {KEY}"));
        shown += &systemd::systemctl(&["show", "yog*"]).ok();
        shown += &systemd::command_lines().join("\n");
        shown += &sh("cat /proc/[0-9]*/environ").run().stdout;

        yog.bus.call("Agents.Interrupt", &[&agent, "quote the key"], json!({}));
        assert_contains(yog.rest(&agent).text("failure"), "Incorrect API key");
        journal::await_entries(&["YOG_REASON=provider"], 1);
        shown += &(journal::everything() + &sh("yog list --json; yog provider list --json; yog doctor").run().said());
        assert_lacks(&shown, KEY);
        let holders =
            Cmd::new("grep", &["-rlF", "-D", "skip", KEY]).args(&[home().to_str().unwrap(), "/run/user"]).run();
        assert_eq!(holders.stdout.trim(), added.text("key_file"));
    });
}

#[test]
fn a_provider_that_misbehaves_stops_the_agent_with_the_cause() {
    session(|| {
        write_config("model_calls:\n  silence: 1s\n  retry_for: 2s\n");
        let yog = Yog::scripted(|request| match request.goal() {
            "overloaded" => http_error(529, "Overloaded"),
            "not an API" => raw("<html>Please sign in</html>"),
            "cut short" => say("Half a").then(raw("data: {\"type\":\"content_blo")),
            _ => say("Half a").then(model::hang()),
        });
        let agents = ["overloaded", "not an API", "cut short", "silent"].map(|goal| yog.start(goal));
        for agent in agents.each_ref().map(|agent| yog.rest(agent)) {
            assert_has(&agent, json!({"state": "stopped", "stop_reason": "provider", "nudgeable": true}));
            assert_ne!(agent.text("failure"), "");
        }
        assert_contains(yog.get(&agents[0]).text("failure"), "Overloaded");
        assert!((2..=5).contains(&yog.model.requests_for("overloaded").len()), "it is tried again, a few times");
    });
}
