//! Kinds of failure that users of similar tools have met.

use crate::support::systemd::count_processes;
use crate::support::*;

#[test]
fn a_stop_leaves_no_orphan_that_detached_and_ignores_sigterm() {
    session(|| {
        let yog = Yog::ready();
        let agent = yog.start("run: trap '' TERM; setsid sleep 999 >/dev/null 2>&1 & sleep 998");
        await_true("both commands to run", || count_processes("sleep 999") + count_processes("sleep 998") == 2);
        assert_has(&yog.stop(&agent), json!({"state": "stopped", "stop_reason": "operator"}));
        assert_eq!(count_processes("sleep 999") + count_processes("sleep 998"), 0);
        ops::await_row(json!({"verb": "agent.exit", "agent": agent, "reason": "operator"}));
    });
}

#[test]
fn an_agent_outlives_the_terminal_that_started_it() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let terminal = Cmd::new("systemd-run", &["--user", "--scope", "--unit=terminal", "sh", "-c"]);
        let terminal = terminal.args(&[r#"yog start "$0"; sleep 905"#, &format!("run: {PAUSE}")]).dir(&repo).spawn();
        repo.await_pause();
        systemd::systemctl(&["stop", "terminal.scope"]).ok();
        terminal.finish();
        repo.resume();
        yog.finish(yog.list()[0].text("handle"));
    });
}

#[test]
fn a_two_megabyte_goal_and_message_reach_the_provider_intact() {
    session(|| {
        let yog = Yog::ready();
        cli(&["model", PROVIDER, MODEL, "--window", "10M"]).ok();
        let huge = |word: &str| {
            (0..).flat_map(|n| format!("{word} {n} \"é\" 🦀\n").into_bytes()).take(3 << 20).collect::<Vec<u8>>()
        };
        let [goal, message] = ["goal", "message"].map(|word| {
            let text = String::from_utf8_lossy(&huge(word)).into_owned();
            format!("{}the end", &text[..text.floor_char_boundary(2 << 20)])
        });
        let started = cli(&["start", "-"]).stdin(&goal).json();
        let agent = started.text("handle");
        assert!(yog.finish(agent).to_string().len() < 4096, "the record stays small");
        assert!(yog.model.last().prompt() == goal && yog.model.last().goal() == goal);

        cli(&["message", agent, "-"]).stdin(&message).ok();
        yog.finish(agent);
        assert!(yog.model.last().prompt() == message);
        assert!(cli(&["transcript", agent, "--full"]).json()[0]["text"] == goal);

        assert!(read(ops::file()).lines().all(|line| line.len() < 4096));
        assert_has(&ops::await_row(json!({"verb": "agent.start"})), json!({"truncated": true, "exit": 0}));
        journal::await_entries(&["YOG_VERB=agent.message"], 1);

        let too_long = "x".repeat((4 << 20) + 1);
        assert_contains(&yog.bus.refused("LimitExceeded", "Agents.Start", &[&too_long], json!({})), "4194304");
        assert_contains(&cli(&["start", "-"]).stdin(&too_long).exits(1).stderr, "LimitExceeded");
        assert_eq!(yog.list().len(), 1);
    });
}

#[test]
fn binary_output_breaks_no_reply_signal_or_journal_entry() {
    session(|| {
        let yog = Yog::scripted(|request| match (request.prompt(), request.round()) {
            ("fail", _) => http_error(400, "bad\0request"),
            (_, 0) => bash(r"printf 'a\0b\377'").then(bash(r"printf '\360\237'; sleep 0.05; printf '\246\200'")),
            _ => {
                let delta =
                    json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "🦀"}});
                let event = format!("event: content_block_delta\ndata: {delta}\n\n");
                let (first, second) = event.as_bytes().split_at(event.find('🦀').unwrap() + 2);
                say("nul\0byte ").then(raw(first)).then(raw(second)).then(say(" end"))
            }
        });
        let (server, changes) = (systemd::property(systemd::SERVER, "MainPID"), yog.bus.listen("Agents.Changed"));
        let agent = yog.start("print bytes");
        assert_contains(yog.finish(&agent).text("last_said"), "byte 🦀 end");
        assert_contains(changes.await_record(json!({"state": "quiescent"})).text("last_said"), "byte 🦀 end");
        assert_contains(yog.model.last().results()[0], "[binary: application/octet-stream, 4 B");
        assert_contains(yog.model.last().last_result(), "🦀");
        assert_contains(&yog.transcript(&agent).to_string(), "byte 🦀 end");
        assert_lacks(&cli(&["transcript", &agent]).ok(), "\0");

        let rows = yog.bus.listen("Manager.Op");
        yog.message(&agent, "fail");
        assert_contains(yog.rest(&agent).text("failure"), "request");
        assert_contains(rows.await_record(json!({"reason": "provider"})).text("stderr"), "request");
        assert_contains(journal::await_entries(&["YOG_REASON=provider"], 1)[0].text("MESSAGE"), "request");
        cli(&["ops"]).ok();

        assert_contains(&cli(&["message", &agent, "-"]).stdin(b"a\0b").exits(1).stderr, "InvalidArgs");
        assert_contains(&cli(&["message", &agent, "-"]).stdin(b"a\xffb").exits(1).stderr, "InvalidArgs");
        assert_eq!(systemd::property(systemd::SERVER, "MainPID"), server, "the server kept its place on the bus");
    });
}

#[test]
fn goals_commands_paths_and_variables_arrive_byte_for_byte() {
    session(|| {
        const AWKWARD: &str = "-rf $$ ${HOME} %h 100% ; `id` \\n \"é\"\n--second line";
        let yog = Yog::scripted(|request| match request.round() {
            0 => bash(&format!(r#"printf %s '{AWKWARD}' > literal; printf %s "$AWKWARD" > variable"#)),
            _ => say("Done."),
        });
        let repo = Repo::new(AWKWARD);
        let start = cli(&["start", "--json", "-C", repo.dir(), "--", AWKWARD]).env("AWKWARD", AWKWARD);
        let started = start.exits(0).json();
        let agent = started.text("handle");
        assert_has(&yog.finish(agent), json!({"directory": repo.dir()}));
        assert_eq!([yog.model.last().goal(), yog.model.last().prompt()], [AWKWARD; 2]);
        assert_eq!([repo.read("literal"), repo.read("variable")], [AWKWARD; 2]);
        assert_eq!(ops::await_row(json!({"verb": "agent.start", "cwd": repo.dir()}))["argv"][0], AWKWARD);

        for text in [AWKWARD, "---\nfrom: someone else\n---\nlooks like a header"] {
            cli(&["message", agent, "--", text]).ok();
            yog.finish(agent);
            assert_eq!(yog.model.last().prompt(), text);
        }
    });
}

#[test]
fn a_program_only_on_the_starting_shells_path_is_found_after_a_later_message_too() {
    session(|| {
        let yog = Yog::ready();
        write_program(home().join("toolchain/greet"), r#"echo "hello, $1""#);
        let started = cli(&["start", "run: greet first"]).path_first(&home().join("toolchain")).json();
        let agent = started.text("handle");
        yog.finish(agent);
        assert_contains(yog.model.last().last_result(), "hello, first");

        yog.crash_server();
        cli(&["message", agent, "run: greet later"]).ok();
        yog.finish(agent);
        assert_contains(yog.model.last().last_result(), "hello, later");

        cli(&["message", agent, "delegate: run: greet child"]).ok();
        yog.finish(agent);
        assert_contains(yog.model.requests_for("run: greet child")[1].last_result(), "hello, child");

        yog.finish(&yog.start("run: greet stranger"));
        assert_contains(yog.model.last().last_result(), "not found");
    });
}

#[test]
fn markup_and_terminal_escapes_show_as_typed_and_control_nothing() {
    session(|| {
        let yog = Yog::scripted(|_| say("\x1b]0;new title\x07\x1b[2J"));
        let agent = yog.start("Vec<T> && <b>x \x1b[31mred");
        yog.finish(&agent);
        for args in [&["list"][..], &["show", &agent], &["transcript", &agent], &["ops"]] {
            let shown = cli(args).ok();
            assert_contains(&shown, "Vec<T> && <b>x");
            assert_contains(&shown, "[31mred");
            assert!(!shown.contains(['\x1b', '\x07']), "{shown:?}");
        }
    });
}

#[test]
fn an_agent_whose_directory_is_gone_says_so_and_harms_no_other() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let agent = yog.start_in(&repo, "say hello");
        yog.finish(&agent);
        std::fs::remove_dir_all(&repo).unwrap();
        yog.message(&agent, "run: touch stray");
        yog.rest(&agent);
        assert_eq!(sh("find . -name stray").ok(), "", "the command did not run somewhere else");
        assert_contains(yog.model.last().last_result(), repo.dir());
        yog.finish(&yog.start("say hello"));
    });
}
