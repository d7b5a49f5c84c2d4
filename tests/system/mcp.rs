//! `yog mcp`, through the protocol's official Python client.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use crate::support::*;

struct Assistant {
    link: UnixStream,
    client: Running,
}

impl Assistant {
    fn connect(directory: impl AsRef<Path>, flags: &[&str]) -> Self {
        let socket = home().join(format!("assistant{}", fastrand::u32(..)));
        let listener = UnixListener::bind(&socket).unwrap();
        listener.set_nonblocking(true).unwrap();
        let script = clients::script("assistant.py").args(&[socket.to_str().unwrap(), "mcp"]);
        let mut client = script.args(flags).dir(directory).spawn();
        match await_some("the client", || listener.accept().ok().map(Some).or((!client.is_running()).then_some(None))) {
            Some((link, _)) => Self { link, client },
            None => panic!("the client ended:\n{}", client.finish().said()),
        }
    }

    fn ask(&self, request: Value) -> Value {
        writeln!(&self.link, "{request}").unwrap();
        serde_json::from_str(&BufReader::new(&self.link).lines().next().expect("the client answers").unwrap()).unwrap()
    }

    fn tools(&self) -> Value {
        self.ask(json!({}))["tools"].clone()
    }

    #[track_caller]
    fn texts(&self, tool: &str, arguments: Value, is_error: bool) -> Vec<String> {
        let result = self.ask(json!({"name": tool, "arguments": arguments}));
        assert_eq!(result["isError"], is_error, "{tool}({arguments}) gave {result:#}");
        result["content"].column("text").into_iter().map(str::to_owned).collect()
    }

    #[track_caller]
    fn call(&self, tool: &str, arguments: Value) -> Value {
        serde_json::from_str(&self.texts(tool, arguments, false)[0]).unwrap()
    }

    #[track_caller]
    fn refused(&self, tool: &str, arguments: Value) -> String {
        self.texts(tool, arguments, true).concat()
    }

    /// A list, a record at a time, for as long as the results say how to go on.
    #[track_caller]
    fn page_through(&self, tool: &str, mut arguments: Value) -> Value {
        let mut records = Vec::new();
        arguments["limit"] = 1.into();
        loop {
            let texts = self.texts(tool, arguments.clone(), false);
            records.extend(serde_json::from_str::<Vec<Value>>(&texts[0]).unwrap());
            let Some(more) = texts.get(1) else { return records.into() };
            arguments["after"] = serde_json::from_str(more.split_once("`after`: ").unwrap().1).unwrap();
        }
    }

    fn leave(self) {
        drop(self.link);
        assert_eq!(self.client.finish().expect_exit(0).stderr, "");
    }
}

#[test]
fn an_assistant_hands_work_over_runs_jobs_and_reads_the_results() {
    session(|| {
        let yog =
            Yog::scripted(|request| if request.goal() == story::GOAL { story::script(request) } else { obey(request) });
        let repo = story::repository();
        let assistant = Assistant::connect(&repo, &[]);

        let agent = assistant.call("start", json!({"goal": story::GOAL, "name": null}))["handle"].clone();
        assert_has(&assistant.call("wait", json!({"agent": agent})), json!({"busy": false, "directory": repo.dir()}));
        assert_contains(assistant.call("diff", json!({"agent": agent}))[0].text("patch"), "% 400");
        assert_contains(ops::await_row(json!({"verb": "agent.start"})).text("client"), "yog-mcp");
        await_true("the index", || assistant.call("search", json!({"text": "centuries"}))[0]["agent"] == agent);

        let job = assistant.call("run", json!({"command": "sh test.sh; seq 50000; printf 'a\\0\\377'", "wait": 18}));
        assert_contains(job.text("output"), "ok: 4 years");
        assert_lacks(job.text("output"), "31337");
        let found = assistant.call("page", json!({"handle": job["blob"], "operation": "grep", "pattern": "^31337$"}));
        assert_contains(found.text("text"), "31337");
        assert_has(
            &assistant.call("page", json!({"handle": job["blob"], "operation": "tail"})),
            json!({"bytes": null}),
        );

        let terminal =
            assistant.call("run", json!({"command": "read -r word; echo got $word; cat", "tty": true, "wait": 0}));
        let terminal = &terminal["handle"];
        assistant.call("send", json!({"job": terminal, "text": "it", "keys": ["Enter"]}));
        await_true("the echo", || assistant.call("screen", json!({"job": terminal})).text("text").contains("got it"));
        assert_has(&assistant.call("kill", json!({"job": terminal})), json!({"state": "exited"}));

        let first = assistant.call("create_task", json!({"title": "Add the months", "tags": ["dates"]}))["id"].clone();
        assistant.call("create_task", json!({"title": "Add the weeks", "needs": [first]}));
        assert_eq!(assistant.call("board", json!({"column": "blocked"})).column("title"), ["Add the weeks"]);

        let slow = assistant.call("start", json!({"goal": "hang"}))["handle"].clone();
        yog.model.await_prompt("hang");
        assert_has(&assistant.call("wait", json!({"agent": slow, "seconds": 0.1})), json!({"busy": true}));
        assistant.call("stop", json!({"agent": slow}));

        yog.crash_server();
        let of_agent = json!({"agent": agent});
        for (tool, arguments) in [("list_agents", &json!({})), ("board", &json!({}))]
            .into_iter()
            .chain(["transcript", "ops", "verdicts", "list_jobs"].map(|tool| (tool, &of_agent)))
        {
            let whole = assistant.call(tool, arguments.clone());
            assert!(whole.items().len() > 1, "{tool}");
            assert_eq!(assistant.page_through(tool, arguments.clone()), whole, "{tool}");
        }

        assert_contains(&assistant.refused("wait", json!({"agent": "nobody"})), "NotFound");
        assert_contains(&assistant.refused("message", json!({"agent": agent})), "`text`");
        assert_contains(&assistant.refused("start", json!({"goal": "x", "allow_env": ["GH_TOKEN"]})), "allow_env");
        let left_out = assistant.ask(json!({"name": "delete_agent", "arguments": {"agent": agent}}));
        assert_contains(left_out.text("error"), "--allow-unsafe");

        let outlasting = assistant.call("start", json!({"goal": format!("run: {PAUSE}")}));
        assistant.leave();
        repo.resume();
        yog.finish(outlasting.text("handle"));
    });
}

#[test]
fn the_flag_adds_the_unsafe_tools_and_every_tool_fits_its_method() {
    session(|| {
        let yog = Yog::ready();
        let (careful, trusted) = (Assistant::connect("/", &[]), Assistant::connect("/", &["--allow-unsafe"]));
        let (usual, all) = (careful.tools(), trusted.tools());
        let added = Vec::from_iter(all.column("name").into_iter().filter(|name| !usual.column("name").contains(name)));
        assert_eq!(
            added,
            ["answer", "allow", "restore", "set_budget", "set_ceiling", "delete_agent", "discard", "unclaim_task"]
        );

        let started = careful.call("start", json!({"goal": "run: git push origin main"}));
        assert_contains(started.text("directory"), "/scratch/");
        let agent = started.text("handle");
        let held = careful.call("wait", json!({"agent": agent}))["held"].clone();
        trusted.call("answer", json!({"agent": agent, "verdict": "refuse", "call": held.text("call")}));
        yog.finish(agent);
        trusted.call("delete_agent", json!({"agent": agent}));
        assert!(yog.list().is_empty());

        // A value of the wrong type gets its own error only from a method that knows the option.
        let manual = read(format!("{}/docs/mcp.md", clients::CHECKOUT));
        for tool in all.items() {
            let (name, schema) = (tool.text("name"), &tool["inputSchema"]);
            assert_contains(&manual, &format!("`{name}`"));
            let is_text = |key: &&Value| schema["properties"][key.as_str().unwrap()]["type"] == "string";
            let required = schema["required"].items().iter().filter(is_text);
            let texts = Value::from_iter(required.map(|key| (key.as_str().unwrap(), "ZZZZZZ")));
            for option in schema["properties"].as_object().unwrap().keys().filter(|key| texts.get(key).is_none()) {
                let mut arguments = texts.clone();
                arguments[option] = json!({"wrong": true});
                assert_contains(&trusted.refused(name, arguments), &format!("InvalidArgs: option `{option}`"));
            }
            let result = trusted.ask(json!({"name": name, "arguments": texts}));
            for mismatch in ["unknown option", "older yog", "did not answer"] {
                assert_lacks(result["content"][0].text("text"), mismatch);
            }
        }
    });
}
