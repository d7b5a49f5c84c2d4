//! `yog top` and the status line of `yog follow`, on a real terminal of 80 by 24.

use crate::support::systemd::{self, SERVER, systemctl};
use crate::support::tmux::Terminal;
use crate::support::*;

/// A terminal at the repository, whose shell knows its own settings.
fn terminal_in(directory: impl AsRef<std::path::Path>) -> Terminal {
    let terminal = Terminal::open("top", 24, 80);
    terminal.enter(&format!("cd {}; before=$(stty -g)", directory.as_ref().display()));
    terminal
}

#[track_caller]
fn assert_restored(terminal: &Terminal) {
    let modes = "#{pane_current_command} #{alternate_on} #{cursor_flag} #{scroll_region_upper}-#{scroll_region_lower}";
    let wanted = format!("bash 0 1 0-{}", terminal.property("#{e|-:#{pane_height},1}"));
    await_true("the shell to have the whole screen again", || terminal.property(modes) == wanted);
    let mark = fastrand::u32(..);
    terminal.enter(&format!("[ $(stty -g) = $before ] && echo same-$(({mark}))"));
    terminal.await_screen(&[&format!("same-{mark}")]);
}

/// Sends a signal to what runs in the terminal.
fn kill(terminal: &Terminal, signal: &str) {
    let child = Cmd::new("ps", &["-o", "pid=", "--ppid", &terminal.property("#{pane_pid}")]).ok();
    Cmd::new("kill", &["-s", signal, child.trim()]).ok();
}

#[test]
fn top_starts_answers_messages_and_stops_an_agent_across_a_restart_of_the_server() {
    session(|| {
        let (gate, in_script) = Gate::pair();
        let yog = Yog::scripted(move |request| match (request.prompt(), request.round()) {
            ("talk", _) => say("So far").then(after(&in_script)).then(say(", so good")).then(model::hang()),
            ("ask", 0) => call("ask", json!({"question": "Which database?"})),
            _ => obey(request),
        });
        cli(&["price", PROVIDER, MODEL, "1000", "1000"]).ok();
        let (repo, earlier) = (Repo::new("shop"), yog.start("Vec<T> && <b>x \x1b[2J"));
        yog.finish(&earlier);
        let terminal = terminal_in(&repo);
        terminal.enter("yog top");
        terminal.await_screen(&["1 needs you", "Vec<T> && <b>x ␛[2J", "n new", "q quit"]);

        terminal.press("n");
        terminal.enter("run: git reset --hard; echo made > file");
        let screen = terminal.await_screen(&["$ git reset --hard; echo made > file", "a allow  r refuse"]);
        let agent = yog.list().into_iter().find(|agent| agent["directory"] == repo.dir()).unwrap();
        let agent = agent.text("handle");
        assert!(screen.lines().nth(2).unwrap().starts_with(agent), "it is not first:\n{screen}");
        // Alt-Enter begins a line. What is typed on after a message has gone passes nothing either.
        terminal.press("m");
        terminal.press("M-Enter");
        terminal.press("add");
        terminal.await_screen(&["⏎add▏"]);
        terminal.press("Escape");
        terminal.await_screen(&["a allow"]);
        for stray in ["add a test", "ay", "a"] {
            terminal.enter(stray);
            terminal.await_screen(&["is still held"]);
        }
        yog.await_held(agent);
        terminal.press("a");
        terminal.enter("yes");
        yog.await_signal(agent, "done");
        terminal.await_screen(&["exited with 0", "it finished its turn", "$0.22", "$0.33"]);
        terminal.press("d");
        terminal.await_screen(&["+++ b/file", "+made", "d back"]);
        terminal.press("3");
        terminal.await_screen(&["exited 0", "$ git reset --hard; echo made > file"]);
        terminal.press("4");
        terminal.await_screen(&["operator pass", "tool     hold"]);
        terminal.press("1");

        // It is longer than the screen, and the question says so.
        yog.message(agent, &format!("run: git push{}", "\necho more".repeat(40)));
        terminal.await_screen(&["a allow"]);
        terminal.press("a");
        terminal.await_screen(&["has more of the call than is on the screen"]);
        terminal.press("C-c");
        terminal.press("r");
        terminal.enter("too long");
        terminal.await_screen(&["Refused the call", "it finished its turn"]);
        assert_contains(yog.model.last().last_result(), "too long");

        terminal.press("m");
        terminal.enter("ask");
        terminal.await_screen(&["it asks: Which database?", "m answer"]);
        terminal.press("m");
        terminal.enter("talk");
        terminal.await_screen(&["So far", "in-flight", "1 running"]);
        yog.stop_server();
        terminal.await_screen(&["waiting for yog to start"]);
        gate.open();
        assert_eq!(systemd::property(SERVER, "ActiveState"), "inactive");
        systemctl(&["start", SERVER]).ok();
        terminal.await_screen(&["\nSo far, so good", "1 running"]);
        yog.crash_server();

        terminal.press("s");
        terminal.press("y");
        terminal.await_screen(&[&format!("Stopped {agent}"), "u nudge"]);
        assert_has(&yog.get(agent), json!({"stop_reason": "operator"}));
        let child = yog.await_child(&yog.start_in(&repo, "delegate: hang"));
        terminal.resize(30, 120);
        terminal.await_screen(&["PROJECT", "% ", &child, "└ hang"]);
        for (rows, columns) in [(1, 1), (3, 10), (24, 80)] {
            terminal.resize(rows, columns);
        }
        terminal.await_screen(&["q quit"]);
        terminal.press("q");
        assert_restored(&terminal);
    });
}

#[test]
fn top_takes_a_task_from_the_board_to_main_and_restores_the_terminal_after_any_signal() {
    session(|| {
        sh("git config --global user.name Operator; git config --global user.email operator@example.org").ok();
        let _yog =
            Yog::scripted(|request| if request.round() == 0 { bash("echo hello > greeting") } else { say("Done.") });
        let repo = Repo::new("shop");
        let task = cli(&["task", "create", "Add a greeting"]).dir(&repo).json();
        assert_contains(&cli(&["top"]).exits(1).stderr, "needs a terminal");
        // The board has every project's tasks.
        let terminal = terminal_in(home());
        terminal.enter("yog top");
        terminal.await_screen(&["No agents"]);
        terminal.press("2");
        terminal.await_screen(&[task.text("id"), "ready", "Add a greeting", "n start"]);
        terminal.press("n");
        terminal.press("y");
        terminal.await_screen(&["review    claimed", "c close"]);
        terminal.press("d");
        terminal.await_screen(&["+++ b/greeting", "+hello"]);
        terminal.press("c");
        terminal.press("y");
        terminal.await_screen(&["closed"]);
        assert_eq!(repo.git(&["show", "main:greeting"]), "hello");
        terminal.press("C-c");
        assert_restored(&terminal);

        for signal in ["TERM", "INT", "HUP", "QUIT"] {
            terminal.enter("yog top");
            terminal.await_screen(&["q quit"]);
            kill(&terminal, signal);
            assert_restored(&terminal);
        }
    });
}

#[test]
fn follow_pins_a_status_line_under_its_output_and_gives_the_row_back() {
    session(|| {
        let [(rest, rest_in_script), (end, end_in_script)] = [Gate::pair(), Gate::pair()];
        let lines: String = (1..=40).map(|number| format!("line {number}\n")).collect();
        let (full_row, start) = ("x".repeat(80), lines.clone());
        let reply =
            say(&(start + &full_row)).then(after(&rest_in_script)).then(say("y\nmore\n")).then(after(&end_in_script));
        let yog = Yog::scripted(move |_| reply.clone());
        let (agent, terminal) = (yog.start("talk"), terminal_in(home()));
        let await_pinned = || {
            let is_last = |screen: String| screen.lines().last().is_some_and(|last| last.contains("Ctrl-C detaches"));
            await_true("the status line", || is_last(terminal.screen()));
            assert_eq!(terminal.screen().matches(&format!(" {agent} thinks")).count(), 1);
        };
        terminal.enter(&format!("yog follow {agent}"));
        terminal.await_screen(&[&full_row]);
        rest.open();
        terminal.await_screen(&["more"]);
        await_pinned();
        let text: String = terminal.text().lines().map(|line| format!("{}\n", line.trim_end())).collect();
        assert_contains(&text, &format!("{lines}{full_row}y\nmore\n"));
        terminal.resize(30, 100);
        await_pinned();

        terminal.press("C-z");
        assert_restored(&terminal);
        terminal.enter("fg");
        await_pinned();
        kill(&terminal, "TERM");
        assert_restored(&terminal);

        terminal.enter(&format!("yog follow {agent}"));
        await_pinned();
        end.open();
        terminal.await_screen(&["finished its turn"]);
        assert_restored(&terminal);
        assert_lacks(&terminal.text(), "Ctrl-C detaches");
    });
}

#[test]
fn top_lists_its_keys_filters_its_rows_and_raises_a_budget() {
    session(|| {
        let yog = Yog::ready();
        cli(&["price", PROVIDER, MODEL, "1000", "1000"]).ok();
        let poor = yog.start_with("run: true", json!({"name": "poor", "budget_usd": 0.1}));
        yog.await_signal(&poor, "budget");
        yog.finish(&yog.start_with("Paint the shed", json!({"name": "painter"})));
        let terminal = terminal_in(home());
        terminal.enter("yog top");
        terminal.await_screen(&["poor", "waits at a spe", "$0.11", "painter", "? keys"]);
        terminal.press("?");
        terminal.await_screen(&["Raise the agent's budget", "Any key goes back"]);
        terminal.press("q");
        terminal.enter("/SHED");
        assert_lacks(&terminal.await_screen(&["1 of 1 with SHED", "? keys"]), "poor");
        terminal.press("Escape");
        terminal.await_screen(&["poor", "of 2"]);
        terminal.press("g");
        terminal.await_screen(&["b budget"]);
        terminal.enter("blots");
        terminal.await_screen(&["is not a number of dollars"]);
        terminal.press("b");
        terminal.press("C-u");
        terminal.enter("$2.50");
        yog.await_agent(&poor, json!({"budget_usd": 2.5, "attention": ["done"]}));
    });
}
