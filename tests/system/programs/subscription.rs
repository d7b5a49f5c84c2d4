//! Claude Code on a subscription. The login is a dummy, and the scripted model stands in for the plan's server.

use std::sync::OnceLock;

use crate::support::model::http_answer;
use crate::support::programs::{CLAUDE, await_no_agent_units, cli_with_programs};
use crate::support::*;

const TOKEN: &str = "sk-ant-oat01-dummy";

/// Only the sign-in and the sign-out are scripted, since the real ones need a browser and a server.
fn sign_in(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Yog {
    let yog = Yog::without_provider(script);
    let login = json!({"claudeAiOauth": {
        "accessToken": TOKEN, "refreshToken": "none", "expiresAt": 4e12, "scopes": ["user:inference"],
        "subscriptionType": "max",
    }});
    let file = "\"$CLAUDE_CONFIG_DIR/.credentials.json\"";
    let cases = format!("'--cli auth login') echo '{login}' > {file};; '--cli auth logout') rm {file};;");
    write_program(home().join("bin/claude"), &format!("case $* in {cases} *) exec claude-agent-acp;; esac"));
    let url = yog.model.url(Protocol::Anthropic);
    yog.configure(&format!(
        "engines:\n  claude:\n    command: ~/bin/claude\n    env: {{ANTHROPIC_BASE_URL: '{url}'}}\n"
    ));
    assert_contains(&cli_with_programs(&["engine", "login", "claude"]).ok(), "use your subscription");
    yog
}

#[test]
fn the_login_is_the_programs_alone_and_a_limit_in_dollars_is_refused() {
    offline(Form::Namespaces, || {
        let login = data().join("logins/claude/.credentials.json");
        let file = login.clone();
        let yog = sign_in(move |request| match request.round() {
            0 => call("write", json!({"path": "look", "content": format!("cat {}", file.display())})),
            1 => bash("sh look"),
            2 => call("read_file", json!({"path": file})),
            _ => say("Done."),
        });
        let repo = Repo::new("project");
        let start =
            |more: &[&str]| cli_with_programs(&["start", "x", "--engine", "claude"]).args(more).dir(&repo).run();
        assert_contains(&start(&["--budget", "5"]).stderr, "cannot hold it to dollars");
        cli(&["ceiling", "5"]).ok();
        assert_contains(&start(&[]).stderr, "a daily ceiling is set");
        cli(&["ceiling", "off"]).ok();

        let agent = CLAUDE.start(&repo, &format!("look at @{}", login.display()));
        assert_has(&yog.finish(&agent), json!({"payment": "subscription", "input_tokens": 400}));
        let last = yog.model.last();
        assert_eq!(last.headers["authorization"], format!("Bearer {TOKEN}"));
        assert!(last.tool_names().iter().all(|tool| tool.starts_with("mcp__yog__")), "{:?}", last.tool_names());
        assert!(repo.has("look") && last.results().len() == 3);
        assert_lacks(&last.everything(), TOKEN);
        assert_lacks(&(journal::everything() + &read(ops::file())), TOKEN);
        assert_contains(&cli(&["show", &agent]).ok(), "estimate");
        yog.bus.refused("Refused", "Policy.SetBudget", &[&agent], json!({"usd": 1}));

        cli_with_programs(&["engine", "logout", "claude"]).ok();
        yog.message(&agent, "more");
        assert_contains(yog.rest(&agent).text("failure"), "yog engine login claude");
        assert_contains(&cli_with_programs(&["engine", "login", "codex"]).run().stderr, "needs a key");
    });
}

#[test]
fn at_its_plans_limit_an_agent_parks_until_that_resets() {
    offline(Form::Landlock, || {
        let resets = OnceLock::new();
        let yog = sign_in(move |request| {
            let now = jiff::Timestamp::now().as_second();
            let resets = *resets.get_or_init(|| now + 15);
            if now >= resets {
                return obey(request);
            }
            let reset = format!("anthropic-ratelimit-unified-reset: {resets}");
            let headers = [
                "anthropic-ratelimit-unified-status: rejected",
                "anthropic-ratelimit-unified-representative-claim: five_hour",
                "anthropic-ratelimit-unified-overage-status: rejected",
                &reset,
            ];
            http_answer(
                429,
                &headers,
                json!({"type": "error", "error": {"type": "rate_limit_error", "message": "Limit"}}),
            )
        });
        let repo = Repo::new("project");
        let agent = CLAUDE.start(&repo, "run: echo work > work");
        let parked = ops::await_row(json!({"verb": "agent.exit", "agent": agent}));
        assert_has(&parked, json!({"reason": "retry"}));
        assert_contains(parked.text("summary"), "the subscription's limit is reached");
        await_no_agent_units();
        let record = yog.await_agent(&agent, json!({"state": "quiescent", "last_said": "Done."}));
        assert_eq!(read(format!("{}/work", record.text("directory"))), "work\n");
    });
}

#[test]
fn a_turn_is_counted_as_it_goes_so_a_budget_ends_it_and_an_error_does_not_hide_it() {
    offline(Form::Namespaces, || {
        let yog = sign_in(|request| match (request.goal(), request.round()) {
            ("failing", 2) => http_error(400, "the scripted model refuses"),
            (_, round) => bash(&format!("echo {round}")),
        });
        let repo = Repo::new("project");
        let endless = CLAUDE.start_with(&repo, "endless", &["--budget-tokens", "300"]);
        yog.await_signal(endless.text("handle"), "budget");
        assert!(yog.model.requests().len() <= 5, "{}", yog.model.requests().len());

        let record = yog.rest(&CLAUDE.start(&repo, "failing"));
        assert_has(&record, json!({"state": "stopped", "tokens_estimated": true}));
        assert!(record.number("input_tokens") >= 200, "{record}");
    });
}
