//! Faults and gaps of litany and brazen that yog closes at its seams.

use crate::support::model::Entry;
use crate::support::*;

#[test]
fn a_reply_with_text_and_three_tool_calls_keeps_all_four() {
    session(|| {
        let commands = ["echo one >> log", "echo two >> log", "echo three >> log"];
        let yog = Yog::scripted(move |request| match request.round() {
            0 => commands.into_iter().map(bash).fold(say("Three ").then(say("things.")), Reply::then),
            _ => say("Done."),
        });
        for protocol in [Protocol::OpenAi, Protocol::Anthropic] {
            yog.use_protocol(protocol);
            let repo = Repo::new(protocol.name());
            let agent = yog.start_in(&repo, "do three things");
            yog.finish(&agent);
            assert_eq!(repo.read("log"), "one\ntwo\nthree\n");
            assert_eq!(yog.transcript(&agent).column("text")[1..5], [&["Three things."], &commands[..]].concat());

            let request = yog.model.last();
            assert_eq!((request.protocol, request.results().len()), (protocol, 3));
            let whole = |entry: &Entry| matches!(entry, Entry::Assistant(text, calls) if text == "Three things." && calls.len() == 3);
            assert!(request.entries.iter().any(whole), "{:?}", request.entries);
        }
    });
}

#[test]
fn interleaved_calls_repeated_ids_and_broken_arguments_from_a_local_server_are_survived() {
    fn piece(index: u32, id: Option<&str>, arguments: &str) -> Reply {
        let mut call = json!({"index": index, "function": {"arguments": arguments}});
        if let Some(id) = id {
            (call["id"], call["type"], call["function"]["name"]) = (id.into(), "function".into(), "bash".into());
        }
        raw(format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": {"tool_calls": [call]}}]})))
    }
    session(|| {
        let yog = Yog::scripted(|request| {
            let calls = match request.round() {
                0 => piece(0, Some("call_0"), r#"{"command":"#)
                    .then(piece(1, Some("call_1"), r#"{"command":"#))
                    .then(piece(0, None, r#""echo one >> log"}"#))
                    .then(piece(1, None, r#""echo two >> log"}"#)),
                1 => piece(0, Some("call_0"), r#"{"command":"echo three >> log"}"#),
                2 => piece(0, Some("call_0"), r#"{"command": echo"#),
                _ => return say("Done."),
            };
            let finish = json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]});
            say("Working.").then(calls).then(raw(format!("data: {finish}\n\ndata: [DONE]\n\n")))
        });
        yog.use_protocol(Protocol::OpenAi);
        let repo = Repo::new("project");
        yog.finish(&yog.start_in(&repo, "do three things"));
        assert_eq!(repo.read("log"), "one\ntwo\nthree\n");
        assert_eq!(yog.model.last().results().len(), 4);
    });
}

#[test]
fn no_titler_runs_to_wedge_a_conversation() {
    session(|| {
        let yog = Yog::scripted(|_| say("The same title"));
        let agent = yog.start("say hello");
        for text in ["again", "and again"] {
            yog.finish(&agent);
            yog.message(&agent, text);
        }
        yog.finish(&agent);
        assert_eq!(yog.model.requests().iter().map(|request| request.role()).collect::<Vec<_>>(), ["worker"; 3]);
        assert_eq!(yog.list().len(), 1);
    });
}

#[test]
fn a_stop_spares_a_bystander_that_has_the_inbox_open() {
    session(|| {
        let yog = Yog::ready();
        let agent = yog.start("say hello");
        let (workspace, id) = (data().join("workspaces/home"), yog.finish(&agent).text("id").to_owned());
        // Older than the drivers and the leader of a group, it is what litany's own stop would pick.
        let mut bystander = sh("exec setsid sleep 904 < .").dir(workspace.join("inbox").join(&id)).spawn();
        await_true("the bystander", || systemd::count_processes("sleep 904") == 1);
        let server = systemd::property(systemd::SERVER, "MainPID");

        for stop in [&["stop", &agent][..], &["litany", "stop", workspace.to_str().unwrap(), &id]] {
            assert_has(&yog.get(&agent), json!({"stoppable": false}));
            yog.message(&agent, "hang");
            yog.await_agent(&agent, json!({"state": "in-flight"}));
            cli(stop).ok();
            assert_has(&yog.get(&agent), json!({"state": "stopped", "stop_reason": "operator"}));
            assert!(bystander.is_running());
        }
        assert_eq!(systemd::property(systemd::SERVER, "MainPID"), server);
    });
}

#[test]
fn a_driver_outlives_the_server_that_woke_it_and_the_parent_that_launched_it() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let agent = yog.start_in(&repo, "say hello");
        yog.finish(&agent);
        yog.message(&agent, &format!("delegate: run: {PAUSE}; touch survived"));
        systemd::systemctl(&["restart", systemd::SERVER]).ok();
        repo.await_pause();
        yog.await_agent(&agent, json!({"state": "quiescent", "unit": null}));
        await_true("the parent's unit to go", || systemd::units(&format!("yog-agent-{agent}-*")).is_empty());
        repo.resume();
        yog.finish(&agent);
        assert!(repo.has("survived"));
    });
}

#[test]
fn a_git_that_is_too_old_is_named_and_units_use_the_one_that_install_saw() {
    session(|| {
        write_program(home().join("old/git"), "echo git version 2.39.5");
        let with_old_git = |args| cli(args).path_first(&home().join("old"));
        assert_contains(&with_old_git(&["install"]).exits(1).stderr, "2.42");
        assert_contains(&with_old_git(&["doctor"]).exits(1).stdout, "2.39.5");

        let yog = Yog::ready();
        systemd::systemctl(&["set-environment", &format!("PATH={}/old:/usr/bin:/bin", home().display())]).ok();
        yog.crash_server();
        yog.finish(with_old_git(&["start", "delegate: run: git --version"]).json().text("handle"));
        assert_contains(yog.model.requests_for("run: git --version")[1].last_result(), "2.39.5");
    });
}

#[test]
fn yog_needs_no_git_identity_and_an_agents_commits_carry_the_users() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        sh("git config --global user.useConfigOnly true && ! git var GIT_AUTHOR_IDENT").ok();
        repo.write("README", "uncommitted");
        let agent = yog.start_in(&repo, "delegate: say hello");
        yog.finish(&agent);

        sh("git config --global user.name Ada && git config --global user.email ada@example.org").ok();
        yog.message(&agent, "run: git commit --all --message Work");
        yog.finish(&agent);
        assert_eq!(repo.git(&["log", "-1", "--format=%s by %an, %ce"]), "Work by Ada, ada@example.org");
    });
}

#[test]
fn the_users_git_signing_and_hooks_do_not_apply_to_conversations() {
    session(|| {
        write_program(home().join("hooks/pre-commit"), "exit 1");
        write(home().join("ignore"), "*.json\n*.md\n");
        let settings =
            "[commit]\ngpgsign = true\n[gpg]\nprogram = false\n[core]\nhooksPath = ~/hooks\nexcludesFile = ~/ignore\n";
        write(home().join(".gitconfig"), settings);
        let yog = Yog::ready();
        yog.finish(&yog.start("delegate: run: echo works"));
        assert_contains(yog.model.requests_for("run: echo works")[1].last_result(), "works");
    });
}

#[test]
fn a_conversation_that_litany_once_compacted_goes_on_from_its_summary() {
    session(|| {
        const SUMMARY: &str = "So far the agent has counted.";
        let yog = Yog::ready();
        let agent = yog.start("run: echo first");
        let worktree = view::workspace("home").join("agents").join(yog.finish(&agent).text("id"));
        // litany's compactor could delete a call and leave its result.
        write(worktree.join("summary/001.md"), SUMMARY);
        let git = "git -c user.name=litany -c user.email=litany@localhost";
        sh(&format!("rm messages/00[12]-* && {git} add -A && {git} commit -qm compact")).dir(&worktree).ok();

        yog.message(&agent, "run: echo second");
        assert_has(&yog.finish(&agent), json!({"attention": ["done"], "title": "run: echo first"}));
        assert_contains(&yog.model.last().messages().concat(), SUMMARY);
        assert_eq!(yog.model.refusals(), [""; 0]);
        assert_has(&yog.transcript(&agent)[0], json!({"kind": "summary", "text": SUMMARY}));
    });
}

#[test]
fn litany_is_granted_no_tool_and_runs_no_compactor_whatever_is_written_to_the_config() {
    session(|| {
        let yog = Yog::ready();
        yog.ask("Workspaces.Create", &["home"]);
        yog.edit_config("default", "providers.yaml", |text| text.replace("- bash\n", "- bash\n    - edit\n"));
        let compaction = "compaction:\n  intermediate:\n    trigger: every_n_commits\n    n: 2\n";
        yog.edit_config("default", "workflow.yaml", |text| {
            text.replace("events:\n", "events:\n  worker_flush:\n  - dispatch(compactor)\n") + compaction
        });
        assert_contains(&cli(&["config", "read", "providers.yaml"]).ok(), "- edit");
        let stored = |file: &str| {
            let show = Cmd::new("git", &["show", &format!("config/default:{file}")]);
            show.dir(view::workspace("home").join("repo.git")).ok()
        };
        assert_lacks(&stored("providers.yaml"), "tools:");
        for text in ["dispatch(compactor)", "every_n_commits"] {
            assert_lacks(&stored("workflow.yaml"), text);
        }
        yog.finish(&yog.start("run: true"));
        assert_eq!((yog.list().len(), yog.model.requests().len()), (1, 2));
    });
}

#[test]
fn the_python_tool_is_neither_offered_nor_run() {
    session(|| {
        let yog = Yog::scripted(|request| match request.round() {
            0 => call("python", json!({"program": "open('ran', 'w')"})),
            _ => say("Done."),
        });
        let repo = Repo::new("project");
        yog.finish(&yog.start_in(&repo, "use python"));
        let first = &yog.model.requests()[0];
        assert!(first.tool("bash").is_some() && first.tool("python").is_none());
        assert!(!repo.has("ran"));
    });
}

#[test]
fn a_parent_is_told_once_when_its_childs_model_call_fails() {
    session(|| {
        let yog = Yog::ready();
        let parent = yog.start("delegate: fail");
        yog.finish(&parent);
        assert_has(&yog.get(&yog.await_child(&parent)), json!({"state": "stopped", "stop_reason": "provider"}));
        assert_has(&yog.bus.call("Agents.Scan", &["home"], json!({})), json!({"woken": [], "reported": []}));

        let heard = yog.model.requests_for("delegate: fail").pop().unwrap();
        assert_eq!(heard.messages().iter().filter(|text| text.contains("the scripted model refuses")).count(), 1);
    });
}

#[test]
fn scan_does_not_report_a_running_child_as_dead() {
    session(|| {
        let yog = Yog::ready();
        let parent = yog.start("delegate: hang");
        await_true("the child's model call", || {
            assert_has(&yog.bus.call("Agents.Scan", &["home"], json!({})), json!({"reported": []}));
            !yog.model.requests_for("hang").is_empty()
        });
        yog.await_agent(&parent, json!({"state": "quiescent"}));
        assert_eq!(yog.model.requests_for("delegate: hang").len(), 2);
    });
}

#[test]
fn messages_sent_at_once_all_arrive_once() {
    session(|| {
        let yog = Yog::ready();
        let agent = yog.start("say hello");
        let notes: Vec<String> = (0..10).map(|n| format!("note {n}")).collect();
        let senders: Vec<Running> = notes.iter().map(|note| cli(&["message", &agent, note]).spawn()).collect();
        for sender in senders {
            sender.finish().expect_exit(0);
        }
        yog.finish(&agent);

        let transcript = yog.transcript(&agent);
        let mut arrived = transcript.column("text");
        arrived.retain(|text| text.starts_with("note"));
        arrived.sort_unstable();
        assert_eq!(arrived, notes);
    });
}

#[test]
fn a_driver_started_by_hand_is_seen_and_so_is_its_death() {
    session(|| {
        let yog = Yog::ready();
        yog.finish(&yog.start("say hello"));
        let changes = yog.bus.listen("Agents.Changed");
        let workspace = data().join("workspaces/home");
        let by_hand = cli(&["litany", "prompt", workspace.to_str().unwrap(), "hang", "--name", "manual"]).spawn();
        changes.await_record(json!({"name": "manual", "state": "in-flight"}));
        yog.model.await_prompt("hang");

        // A killed process releases its lock without any change to a file.
        by_hand.signal(rustix::process::Signal::KILL);
        by_hand.finish();
        changes.await_record(json!({"name": "manual", "state": "stopped", "stop_reason": "crash"}));
    });
}
