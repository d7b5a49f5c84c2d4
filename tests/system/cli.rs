//! The command line: exit statuses, JSON, tables and colour.

use unicode_width::UnicodeWidthStr;

use crate::support::*;

#[test]
fn each_subcommand_prints_the_record_that_the_bus_gives() {
    session(|| {
        let yog = Yog::ready();
        let started = cli(&["start"]).stdin("hang").json();
        let agent = started.text("handle");
        yog.model.await_prompt("hang");
        assert_has(&cli(&["stop", agent]).json(), json!({"handle": agent, "state": "stopped"}));
        for verb in [&["nudge", agent][..], &["message", agent, "a note"], &["interrupt", agent, "wrap up"]] {
            assert_has(&cli(verb).json(), json!({"handle": agent}));
        }
        assert_eq!(cli(&["wait", agent]).json(), yog.finish(agent));
        assert_has(&cli(&["show", agent]).json(), yog.get(agent));
        assert_has(&cli(&["scan"]).json(), json!({"workspace": "home"}));

        for (args, method, arguments) in [
            (&["show", agent][..], "Manager.Resolve", &[agent][..]),
            (&["transcript", agent], "Agents.Transcript", &[agent]),
            (&["list"], "Agents.List", &[]),
            (&["ops"], "Manager.Ops", &[]),
            (&["provider", "list"], "Workspaces.Providers", &[]),
            (&["model"], "Workspaces.Models", &[]),
            (&["roles"], "Workspaces.Roles", &[]),
        ] {
            assert_eq!(cli(args).json(), yog.bus.call(method, arguments, json!({})), "{args:?}");
            assert_ne!(cli(args).ok(), "", "{args:?}");
        }
    });
}

#[test]
fn wait_tells_by_its_exit_status_how_the_agent_ended() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let failed = yog.start("fail");
        assert_contains(&cli(&["wait", &failed]).exits(1).said(), "the scripted model refuses");
        assert_has(&cli(&["wait", &failed]).json(), json!({"state": "stopped"}));

        let goal = format!("delegate: run: {PAUSE}");
        let parent = yog.start_in(&repo, &goal);
        repo.await_pause();
        yog.await_agent(&parent, json!({"state": "quiescent"}));
        assert_contains(&cli(&["wait", &parent, "--timeout", "0.1"]).exits(124).said(), "yog stop");
        assert_has(&cli(&["wait", &parent, "--timeout", "0"]).json(), json!({"busy": true}));

        let mut waiting = cli(&["wait", &parent]).spawn();
        yog.crash_server();
        assert!(waiting.is_running(), "neither a resting parent nor a restart ends the wait");
        repo.resume();
        waiting.finish().expect_exit(0);
        assert_eq!(yog.model.requests_for(&goal).len(), 3, "the parent had read its child's result by then");
    });
}

#[test]
fn usage_errors_exit_with_2_and_refusals_with_1() {
    session(|| {
        assert_contains(&cli(&["--version"]).ok(), env!("CARGO_PKG_VERSION"));
        assert_contains(&cli(&["--help"]).ok(), "124");
        assert_contains(&cli(&["list"]).exits(1).stderr, "yog install");
        for args in [&[][..], &["dance"], &["stop"], &["list", "--colour"], &["wait", "K7M2QX", "--timeout", "soon"]] {
            assert_eq!(cli(args).exits(2).stdout, "", "{args:?}");
        }

        cli(&["install"]).ok();
        for args in [&["show", "nobody"][..], &["wait", "nobody"], &["stop", "nobody", "--json"]] {
            let refusal = cli(args).exits(1);
            assert_contains(&refusal.stderr, "NotFound");
            assert_eq!(refusal.stdout, "", "{args:?}");
        }
        assert_contains(&cli(&["list"]).ok(), "yog start");
        assert_eq!(cli(&["list"]).json(), json!([]));
    });
}

#[test]
fn tables_are_aligned_and_coloured_only_on_a_terminal() {
    session(|| {
        let yog = Yog::ready();
        yog.finish(&yog.start_in(Repo::new("日本語"), "say hello"));
        yog.rest(&yog.start_in(Repo::new("a-longer-name"), "fail"));

        let table = cli(&["list"]).ok();
        assert_lacks(&table, "\x1b");
        let column_of = |text: &str| table.lines().find_map(|line| Some(line[..line.find(text)?].width())).expect(text);
        assert_eq!([column_of("say hello"), column_of("fail")], [column_of("TITLE"); 2], "\n{table}");
        assert_eq!([column_of("quiescent"), column_of("stopped")], [column_of("STATE"); 2], "\n{table}");

        let on_terminal = |command| Cmd::new("script", &["-qec", command, "/dev/null"]).env("TERM", "xterm").ok();
        assert_contains(&on_terminal("yog list"), "\x1b[");
        assert_lacks(&on_terminal("NO_COLOR=1 yog list"), "\x1b");
        assert_lacks(&on_terminal("yog list --json"), "\x1b");
        assert_lacks(&on_terminal("yog list | cat"), "\x1b");
    });
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is_one() {
    session(|| {
        let yog = Yog::ready();
        let agent = yog.start(&"a long line\n".repeat(20_000));
        yog.finish(&agent);
        let piped = format!("set -o pipefail; yog transcript {agent} --full | head -n 1");
        assert_eq!(Cmd::new("bash", &["-c", &piped]).exits(0).stderr, "");
        assert_contains(&sh("yog list > /dev/full").exits(1).stderr, "cannot write");
    });
}
