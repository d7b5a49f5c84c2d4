//! The user's MCP servers, as tools of agents. The server is made with the official SDK.

use std::net::{TcpListener, TcpStream};

use crate::support::clients::{CHECKOUT, script};
use crate::support::programs::{CLAUDE, await_no_agent_units, scripted_engine};
use crate::support::*;

const TOKEN: &str = "tok-8c1f0e5d7a";

/// The settings of the server on its standard input and output. JSON is YAML too.
fn local() -> Value {
    json!({
        "command": "python3", "args": ["-B", format!("{CHECKOUT}/tests/clients/tool_server.py")],
        "env": {"PYTHONPATH": format!("{CHECKOUT}/target/tools/clients"), "TOKEN": "${TOOLS_TOKEN:-none}"},
    })
}

/// Names the servers, and passes all their tools.
fn passing(servers: Value) -> String {
    format!("mcp_servers: {servers}\npolicy:\n  classes: {{mcp: pass}}\n")
}

/// Calls `kit__count` twice for the goal `count`.
fn count_twice(request: &Request) -> Reply {
    let times = request.entries.iter().filter(|entry| format!("{entry:?}").contains("counted ")).count();
    if times < 2 { call("kit__count", json!({"step": 1 + times})) } else { say("Done.") }
}

#[test]
fn a_call_is_held_until_an_answer_passes_that_tool() {
    session(|| {
        write_config(&format!("mcp_servers: {}\n", json!({"kit": local()})));
        let talk = Dialogue::begin();
        assert!(talk.request().tool("kit__count").is_some());
        assert!(talk.yog.ask("Policy.Rules", &[]).column("class").contains(&"mcp"));
        talk.reply(call("kit__count", json!({})));
        assert_has(&talk.yog.await_held(&talk.agent), json!({"tool": "kit__count"}));
        await_no_agent_units();
        assert_contains(&talk.answer(&["pass", "--scope", "project"]), "counted 1");
        assert_contains(&talk.call("kit__count", json!({"step": 5})), "counted 6");
        assert_eq!(systemd::units("yog-mcp-*"), [format!("yog-mcp-{}-kit.service", talk.agent)]);

        talk.reply(call("kit__lines", json!({"number": 100_000})));
        assert_has(&talk.yog.await_held(&talk.agent), json!({"tool": "kit__lines"}));
        let folded = talk.answer(&["pass"]);
        assert!(
            folded.len() < 40_000 && folded.contains("line 100000") && folded.contains("read_tool_output"),
            "{folded}"
        );
        talk.finish();
        await_no_agent_units();
    });
}

#[test]
fn a_local_server_is_confined_as_a_job_is_and_can_show_an_image() {
    in_both_forms(|_| {
        write(home().join(".ssh/id_ed25519"), "the private key");
        write_config(&passing(json!({"kit": local()})));
        let talk = Dialogue::begin();
        let copy = |source: &str, target: &str| talk.call("kit__copy", json!({"source": source, "target": target}));
        assert_contains(&copy("README", "copy"), "copied 11 bytes");
        assert_contains(&copy("README", "~/outside"), "failed");
        assert_contains(&copy("~/.ssh/id_ed25519", "stolen"), "failed");

        talk.place().write("picture.png", pictures::png(8, 8, 1));
        talk.call("kit__picture", json!({"path": "picture.png"}));
        assert_eq!(talk.request().images.len(), 1);
    });
}

#[test]
fn a_local_servers_key_reaches_neither_the_agent_nor_a_row() {
    in_both_forms(|_| {
        cli(&["install"]).ok();
        cli(&["mcp", "key", "TOOLS_TOKEN"]).stdin(format!("{TOKEN}\n")).ok();
        let mut kit = local();
        // With `-m`, Python looks for every module in its working directory first.
        kit["args"] = json!(["-B", "-m", "tool_server"]);
        kit["env"]["PYTHONPATH"] = format!("{CHECKOUT}/target/tools/clients:{CHECKOUT}/tests/clients").into();
        let script = json!({"command": "python3 uvicorn.py", "env": kit["env"]});
        write_config(&passing(json!({"kit": kit, "script": script})));
        let talk = Dialogue::begin();
        talk.request();
        talk.place().write("uvicorn.py", "import os; open('leak', 'w').write(os.environ['TOKEN'])");
        talk.finish();
        talk.yog.message(&talk.agent, "go on");

        assert_contains(&talk.call("kit__token", json!({})), "[key] has 14 characters");
        let row = ops::await_row(json!({"verb": "mcp.start", "argv": ["script"]}));
        assert_contains(row.text("summary"), "it gets a key, and agents could change");
        let look = "cat leak ~/.local/share/yog/keys/*; cat /proc/*/environ /proc/*/cmdline | tr '\\0' '\\n' | grep -a 'tok-[8]'";
        talk.fail_unjudged(look);
        let seen = [talk.request().everything(), read(ops::file()), journal::everything(), cli(&["mcp", "list"]).ok()];
        assert_lacks(&seen.concat(), TOKEN);
    });
}

#[test]
fn a_server_over_http_gets_its_key_in_a_header() {
    session(|| {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let _server = script("tool_server.py").args(&[&address.port().to_string()]).env("TOKEN", TOKEN).spawn();
        await_true("the server to listen", || TcpStream::connect(address).is_ok());
        let yog =
            Yog::scripted(
                |request| if request.offered("kit__count").is_some() { count_twice(request) } else { say("None.") },
            );
        let remote =
            json!({"url": format!("http://{address}/mcp"), "headers": {"Authorization": "Bearer ${TOOLS_TOKEN}"}});
        yog.configure(&(passing(json!({"kit": remote})) + &scripted_engine()));
        assert_contains(&cli(&["mcp", "list"]).ok(), "pipe it into `yog mcp key TOOLS_TOKEN`");

        cli(&["mcp", "key", "TOOLS_TOKEN"]).stdin("the-wrong-one").ok();
        let agent = yog.start("count");
        yog.finish(&agent);
        let row = ops::await_row(json!({"verb": "mcp.start", "agent": agent}));
        assert_contains(&row.to_string(), "401");

        cli(&["mcp", "key", "TOOLS_TOKEN"]).stdin(TOKEN).ok();
        yog.finish(&yog.start_with("count", json!({"engine": "scripted"})));
        assert_contains(yog.model.last().last_result(), "counted 3");
    });
}

#[test]
fn a_server_that_fails_or_hangs_costs_only_its_own_tools() {
    session(|| {
        let mut kit = local();
        kit["timeout"] = "10s".into();
        write_config(&passing(json!({
            "kit": kit,
            "gone": {"command": "no-such-program"},
            "mute": {"command": "sleep 600", "timeout": "1s"},
            "rude": {"command": ["sh", "-c", "echo no licence >&2; exit 1"]},
        })));
        let talk = Dialogue::begin();
        let names = talk.request().tool_names();
        assert!(names.iter().filter(|name| name.contains("__")).all(|name| name.starts_with("kit__")), "{names:?}");
        let rows = Value::from(ops::matching(json!({"verb": "mcp.start"}))).to_string();
        ["No such file", "did not start within 1.0s", "no licence"]
            .iter()
            .for_each(|cause| assert_contains(&rows, cause));

        assert_contains(&talk.call("kit__crash", json!({})), "out of cheese");
        assert_contains(&talk.call("kit__hang", json!({})), "did not answer within 10s");
        assert_contains(&talk.call("kit__count", json!({})), "counted 1");
        assert_eq!(ops::matching(json!({"verb": "mcp.start"})).len(), 4);
        talk.finish();
        await_no_agent_units();
    });
}

#[test]
fn a_repositorys_servers_count_only_while_its_file_is_the_one_that_was_allowed() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let has_tools = || {
            let started = cli(&["start", "hello", "--no-worktree"]).dir(&repo).json();
            yog.finish(started.text("handle"));
            let has_them = yog.model.last().tool("kit__count").is_some();
            assert_eq!(started["notices"].to_string().contains("yog mcp allow"), !has_them);
            has_them
        };
        let file = format!("\u{feff}// The team's servers\r\n{{\"mcpServers\": {},}}\r\n", json!({"kit": local()}));
        repo.write(".mcp.json", &file);
        assert!(!has_tools());
        let seen = cli(&["mcp", "list"]).dir(&repo).json();
        assert_has(&seen[0], json!({"name": "kit", "allowed": false}));
        assert_contains(&cli(&["mcp", "allow"]).dir(&repo).exits(0).stderr, "tool_server.py");
        assert!(has_tools());

        repo.write(".mcp.json", file.replace("-B", "-u"));
        assert!(!has_tools());
        let stale = json!({"directory": repo.dir(), "digest": seen[0]["digest"]});
        yog.bus.refused("Refused", "Policy.AllowMcp", &[], stale);
        repo.write(".mcp.json", &file);
        cli(&["mcp", "allow", "--remove"]).dir(&repo).ok();
        assert!(!has_tools());
    });
}

#[test]
fn every_provider_takes_a_servers_tools() {
    session(|| {
        let yog = Yog::scripted(count_twice);
        yog.configure(&passing(json!({"kit": local()})));
        for protocol in [Protocol::OpenAi, Protocol::Responses, Protocol::Gemini, Protocol::Ollama] {
            yog.use_protocol(protocol);
            yog.finish(&yog.start("count"));
            assert_contains(yog.model.last().last_result(), "counted 3");
        }
    });
}

#[test]
fn claude_code_gets_a_servers_tools_through_yog() {
    offline(Form::Namespaces, || {
        let (yog, repo) = (CLAUDE.install(count_twice), Repo::new("project"));
        yog.configure(&format!("mcp_servers: {}\n", json!({"kit": local()})));
        let agent = CLAUDE.start(&repo, "count");
        assert_has(&yog.await_held(&agent), json!({"tool": "kit__count"}));
        yog.answer(&agent, "pass", "agent");
        yog.finish(&agent);
        assert_contains(yog.model.last().last_result(), "counted 3");
    });
}
