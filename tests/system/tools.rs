//! The tools that yog gives to models, and which roles have them.

use crate::support::jobs::{handle_after, seq};
use crate::support::*;

/// In the order of their names.
fn offered(request: &Request) -> Vec<&str> {
    let mut names: Vec<&str> = request.tools().into_iter().map(|tool| tool.text("name")).collect();
    names.sort_unstable();
    names
}

/// Types into a job, and returns its screen once that shows `part`.
fn type_and_see(dialogue: &Dialogue, job: &str, text: &str, part: &str) -> String {
    dialogue.call("job", json!({"action": "send", "job": job, "text": text, "keys": ["Enter"]}));
    dialogue.yog.await_screen(job, part);
    dialogue.call("job", json!({"action": "screen", "job": job}))
}

#[test]
fn a_model_keeps_a_python_repls_variables_across_calls_and_turns() {
    session(|| {
        let dialogue = Dialogue::begin();
        let Dialogue { yog, agent, .. } = &dialogue;
        let job = handle_after(&dialogue.call("bash", json!({"command": "python3 -q", "tty": true})), "screen of job ");
        yog.await_screen(&job, ">>>");
        let typed = dialogue.call("job", json!({"action": "send", "job": job, "text": "answer = 6 * 7\n"}));
        assert_contains(&typed, ">>> answer = 6 * 7");
        // A program that waits for typing is no result to wait for.
        assert_has(&dialogue.finish(), json!({"attention": ["done"]}));

        yog.message(agent, "go on");
        assert_contains(&type_and_see(&dialogue, &job, "answer + 1000", "1042"), "\n1042\n");
        assert_contains(&dialogue.call("job", json!({"action": "list"})), &job);
        dialogue.call("job", json!({"action": "restart", "job": job, "wait": 0}));
        yog.await_screen(&job, ">>>");
        assert_contains(&type_and_see(&dialogue, &job, "answer", "NameError"), "NameError");
    });
}

#[test]
fn a_model_answers_a_programs_prompt_with_the_server_down() {
    session(|| {
        let dialogue = Dialogue::begin();
        dialogue.yog.stop_server();
        let command = r#"read -rp 'Your name? ' name </dev/tty; echo "$name" > name; echo "Hello, $name""#;
        let asked = dialogue.call("bash", json!({"command": command, "tty": true}));
        assert_contains(&asked, "Your name?");
        let job = handle_after(&asked, "screen of job ");
        assert_contains(&dialogue.call("job", json!({"action": "send", "job": job, "text": "Ada\n"})), "Ada");
        let result = dialogue.call("job", json!({"action": "poll", "job": job, "wait": 600}));
        assert_contains(&result, "Your name? Ada\nHello, Ada\n");
        assert_eq!(dialogue.repo.read("name"), "Ada\n");
        assert_eq!(systemd::property(systemd::SERVER, "ActiveState"), "inactive");
    });
}

#[test]
fn a_model_gets_long_output_folded_and_its_pages_uncut() {
    session(|| {
        let dialogue = Dialogue::begin();
        let folded = dialogue.bash("seq 20000; exit 3");
        assert!(folded.starts_with(&format!("Exit code: 3\n{}", seq(1..=1200))) && folded.len() < 17_000, "{folded}");
        assert_contains(&folded, &seq(18_300..=20_000));
        let first_omitted: u32 = folded.split("and line ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
        assert_contains(&folded, &format!("\n{}\n[…", first_omitted - 1));
        let blob = handle_after(&folded, "read_tool_output with address ");

        let first = dialogue.call("read_tool_output", json!({"address": blob}));
        assert_contains(&first, &seq(1..=3498));
        let next = first.split_whitespace().find(|word| word.starts_with(&format!("{blob}@"))).unwrap();
        assert_contains(&dialogue.call("read_tool_output", json!({"address": next})), &seq(3499..=6000));
        let page = |mut input: Value| {
            input["address"] = blob.clone().into();
            dialogue.call("read_tool_output", input)
        };
        assert_contains(&page(json!({"operation": "tail", "lines": 1500})), &seq(18_501..=20_000));
        assert_contains(&page(json!({"pattern": "^12345$"})), "12345:12345");
        assert_ne!(handle_after(&page(json!({"pattern": "1"})), "with address "), blob);
        assert_contains(&page(json!({"operation": "stat"})), "text/plain");
        assert_lacks(
            &dialogue.request().entries.iter().map(|entry| format!("{entry:?}")).collect::<String>(),
            "output.json",
        );
    });
}

#[test]
fn a_model_searches_resolves_and_writes_notes() {
    session(|| {
        let dialogue = Dialogue::begin();
        let Dialogue { yog, agent, .. } = &dialogue;
        let earlier = yog.start("fix the flux capacitor");
        yog.finish(&earlier);
        await_true("the goal to be indexed", || !yog.ask("Manager.Search", &["capacitor"]).items().is_empty());
        yog.stop_server();

        assert_contains(&dialogue.call("search", json!({"text": "flux capacitor"})), &earlier);
        assert_contains(&dialogue.call("resolve", json!({"handle": earlier})), "fix the flux capacitor");
        let job = handle_after(&dialogue.bash("echo tried"), "[job ");
        let note = handle_after(&dialogue.call("note", json!({"text": format!("{job} was a cul-de-sac")})), "note ");
        let resolved = dialogue.call("resolve", json!({"handle": job}));
        assert!(resolved.contains("echo tried") && resolved.contains("cul-de-sac"), "{resolved}");
        assert_eq!(systemd::property(systemd::SERVER, "ActiveState"), "inactive");

        assert_contains(yog.ask("Manager.Resolve", &[&note]).text("client"), agent);
        await_true("the note to be indexed", || yog.ask("Manager.Search", &["sac"]).column("handle").contains(&&*note));
    });
}

#[test]
fn a_wrong_tool_call_tells_the_model_why_and_does_nothing() {
    session(|| {
        let dialogue = Dialogue::begin();
        let operators = dialogue.yog.launch("cat", json!({"tty": true}));
        let calls = [
            ("bash", json!({"cmd": "true"}), "command"),
            ("bash", json!({"command": "true", "wait": "long"}), "wait"),
            ("bash", json!({"command": "echo \0"}), "NUL"),
            ("job", json!({"action": "poll"}), "handle"),
            ("job", json!({"action": "send", "job": operators, "text": "typed"}), "not yours"),
            ("job", json!({"action": "kill", "job": operators}), "not yours"),
            ("read_tool_output", json!({"address": "ZZZZZZ"}), "ZZZZZZ"),
            ("resolve", json!({"handle": "ZZZZZZ"}), "ZZZZZZ"),
        ];
        dialogue.reply(calls.iter().map(|(tool, input, _)| call(tool, input.clone())).reduce(Reply::then).unwrap());
        let request = dialogue.request();
        assert_eq!(request.results().len(), calls.len());
        for (result, (.., cause)) in request.results().iter().zip(&calls) {
            assert!(result.starts_with("Exit code: 1") && result.contains(cause), "wanted {cause:?} in {result}");
        }
        assert_eq!(dialogue.yog.ask("Jobs.List", &[]).column("handle"), [&operators]);
        assert_has(&dialogue.yog.ask("Jobs.Screen", &[&operators]), json!({"state": "running", "text": ""}));
    });
}

#[test]
fn a_role_has_only_the_tools_that_it_is_granted() {
    session(|| {
        let yog = Yog::scripted(|request| match request.round() {
            0 => bash("touch by-command")
                .then(call("write", json!({"path": "by-write", "content": ""})))
                .then(call("note", json!({"text": "a note"}))),
            _ => say("Done."),
        });
        let repo = Repo::new("project");
        let planner = yog.start_with("plan", json!({"role": "planner", "directory": repo.dir()}));
        yog.finish(&planner);
        let reads = ["read_file", "grep", "glob", "read_tool_output", "search", "search_history", "resolve"];
        let request = yog.model.last();
        assert!(reads.iter().all(|tool| offered(&request).contains(tool)), "{:?}", offered(&request));
        assert!(
            ["bash", "job", "edit", "write", "apply_patch", "note"].iter().all(|tool| request.tool(tool).is_none())
        );
        for result in request.results() {
            assert_contains(result, "you have no tool named");
        }
        assert!(!repo.has("by-command") && !repo.has("by-write"));
        assert!(ops::all().iter().all(|row| !row.text("verb").contains("note")));

        // A list may name a tool of yog's own, which then comes alone.
        yog.edit_config("default", "providers.yaml", |text| {
            let mut config: serde_yaml::Value = serde_yaml::from_str(text).unwrap();
            config["roles"]["planner"]["tools"] = vec!["write"].into();
            serde_yaml::to_string(&config).unwrap()
        });
        yog.message(&planner, "again");
        yog.finish(&planner);
        assert_eq!(offered(&yog.model.last()), ["read_tool_output", "write"]);
        assert!(!repo.has("by-command") && repo.has("by-write"));

        yog.finish(&yog.start_in(&repo, "work"));
        let request = yog.model.last();
        assert_eq!(offered(&request).len(), 19);
        let description = request.tools().into_iter().find(|tool| tool["name"] == "bash").unwrap().text("description");
        for word in ["head", "timeout", "nohup", "&"] {
            assert_contains(description, word);
        }
    });
}

#[test]
fn a_model_sees_16_kb_of_output_whole_and_the_operator_sees_the_fold_and_the_description() {
    session(|| {
        let dialogue = Dialogue::begin();
        let Dialogue { yog, agent, .. } = &dialogue;
        let whole = dialogue.call("bash", json!({"command": "seq 3400", "description": "Count\nthe sheep"}));
        assert_contains(&whole, &seq(1..=3400));
        let job = yog.job(&handle_after(&whole, "[job "));
        assert!(job.text("output").len() < 300 && job.text("output").contains("omitted"), "{job}");
        assert_eq!(job["description"], "Count the sheep");
        assert_contains(&cli(&["job", "list"]).ok(), "seq 3400  # Count the sheep");
        assert_contains(&cli(&["transcript", agent]).ok(), "→ bash: Count the sheep");
    });
}
