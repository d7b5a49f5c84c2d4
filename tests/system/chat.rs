//! `yog chat`, on a real terminal.

use crate::support::programs::{SCRIPTED, scripted_engine};
use crate::support::tmux::Terminal;
use crate::support::*;

fn chat_in(repo: &Repo, arguments: &str) -> Terminal {
    let terminal = Terminal::open("chat", 30, 100);
    terminal.enter(&format!("cd {}; before=$(stty -g); yog chat {arguments}", repo.dir()));
    terminal.await_screen(&["Ctrl-D leaves", "›"]);
    terminal
}

#[track_caller]
fn only_agent(yog: &Yog) -> String {
    yog.await_count(1)[0].text("handle").to_owned()
}

/// Types a line once the chat reads one again.
#[track_caller]
fn send(terminal: &Terminal, line: &str) {
    await_true("an empty input", || terminal.screen().lines().any(|row| row.trim_end() == "›"));
    terminal.enter(line);
}

#[test]
fn a_chat_starts_an_agent_takes_several_lines_and_is_joined_again_after_leaving() {
    session(|| {
        let (gate, held) = Gate::pair();
        let yog = Yog::scripted(move |request| match request.prompt() {
            "hello" => say("It is **all** well.\n- one\n"),
            "slow" => say("So far").then(after(&held)).then(say(", so good")),
            prompt => say(&format!("Got {} bytes", prompt.len())),
        });
        yog.bus.call("Workspaces.SetModel", &[PROVIDER, MODEL], json!({"window": 100_000}));
        cli(&["price", PROVIDER, MODEL, "1000", "1000"]).ok();
        let repo = Repo::new("shop");
        assert_contains(&cli(&["chat"]).exits(1).stderr, "needs a terminal");
        let terminal = chat_in(&repo, "");
        send(&terminal, "hello");
        let agent = only_agent(&yog);
        terminal.await_screen(&["It is all well.", "• one", &format!("{agent} · {MODEL} · window "), "$0.11"]);
        assert_eq!(terminal.property("#{alternate_on}"), "0");
        // The operator has just read the reply.
        yog.await_agent(&agent, json!({"busy": false, "attention": []}));

        terminal.paste("pasted\nlines");
        terminal.press("M-Enter");
        terminal.enter("typed");
        yog.model.await_prompt("pasted\nlines\ntyped");
        terminal.await_screen(&["Got 18 bytes"]);
        send(&terminal, "slow");
        terminal.await_screen(&["So far", "It thinks", "Esc interrupts"]);
        terminal.press("C-d");
        terminal.await_screen(&[&format!("{agent} goes on"), "ready>"]);
        terminal.enter("[ $(stty -g) = $before ] && echo same-$((1))");
        terminal.await_screen(&["same-1"]);
        gate.open();
        assert_has(&yog.finish(&agent), json!({"attention": ["done"]}));

        yog.finish(&yog.start("elsewhere"));
        terminal.enter("clear; yog chat --last");
        terminal.await_screen(&[&format!("Joined {agent}"), "So far, so good", "window "]);
        yog.crash_server();
        terminal.press("Up");
        terminal.await_screen(&["› slow"]);
        terminal.enter("er");
        terminal.await_screen(&["Got 6 bytes"]);
        assert_eq!(terminal.text().matches("So far, so good").count(), 1);
        yog.finish(&agent);
        cli(&["delete", &agent]).ok();
        terminal.await_screen(&["has been deleted", "ready>"]);
    });
}

fn queues_and_interrupts(yog: &Yog, arguments: &str) {
    let repo = Repo::new("shop");
    let terminal = chat_in(&repo, arguments);
    send(&terminal, &format!("run: {PAUSE}"));
    repo.await_pause();
    send(&terminal, "and then");
    terminal.await_screen(&["It runs touch paused", "1 message queued"]);
    repo.resume();
    assert!(yog.model.await_prompt("and then").everything().contains("exited with 0"));
    let agent = only_agent(yog);
    yog.finish(&agent);

    send(&terminal, "run: sleep 600");
    await_true("the command to run", || systemd::count_processes("sleep 600") > 0);
    terminal.press("Escape");
    terminal.await_screen(&["Interrupted. Tell it what to do instead"]);
    await_true("the command to end", || systemd::count_processes("sleep 600") == 0);

    send(&terminal, "hang");
    yog.model.await_prompt("hang");
    send(&terminal, "this instead");
    terminal.await_screen(&["1 message queued"]);
    terminal.press("Escape");
    yog.model.await_prompt("this instead");
    yog.finish(&agent);

    send(&terminal, "/model scripted-2");
    terminal.await_screen(&["uses scripted-2"]);
    send(&terminal, "which model?");
    assert_eq!(yog.model.await_prompt("which model?").model, "scripted-2");
    terminal.await_screen(&["· scripted-2 ·"]);
}

#[test]
fn a_line_typed_during_a_turn_is_queued_and_esc_interrupts() {
    session(|| queues_and_interrupts(&Yog::ready(), ""));
}

#[test]
fn a_chat_with_a_program_queues_and_interrupts_too() {
    session(|| {
        let yog = Yog::ready();
        yog.configure(&scripted_engine());
        queues_and_interrupts(&yog, &format!("--engine {SCRIPTED}"));
    });
}

#[test]
fn held_calls_and_questions_are_answered_in_place_and_never_by_a_line_begun_before() {
    session(|| {
        let (gate, held) = Gate::pair();
        let yog = Yog::scripted(move |request| match (request.prompt(), request.round()) {
            ("ask", 0) => call("ask", json!({"question": "Which database?", "choices": ["SQLite", "Postgres"]})),
            ("late", 0) => after(&held).then(bash("git push late")),
            ("child", 0) => dispatch("run: git push child"),
            _ => obey(request),
        });
        let repo = Repo::new("shop");
        let terminal = chat_in(&repo, "");
        let told = |words: &str| drop(yog.model.await_request(words, |request| request.everything().contains(words)));
        let await_call = |command: &str| terminal.await_screen(&[&format!("$ {command}"), "Type yes"]);
        send(&terminal, "run: git reset --hard; echo passed-$((1))");
        await_call("git reset --hard; echo passed");
        send(&terminal, "yes");
        told("passed-1");
        let agent = only_agent(&yog);
        yog.finish(&agent);

        send(&terminal, "ask");
        terminal.await_screen(&["It asks: Which database?", "2. Postgres", "Type a number"]);
        send(&terminal, "2");
        await_true("the answer", || {
            yog.model.last().prompt() == "Postgres" || yog.model.last().results().concat().contains("Postgres")
        });
        yog.finish(&agent);

        send(&terminal, "late");
        gate.await_arrivals(1);
        terminal.press("y");
        terminal.await_screen(&["› y"]);
        gate.open();
        await_call("git push late");
        terminal.enter("es");
        terminal.await_screen(&["held while you were typing"]);
        assert_eq!(yog.get(&agent)["held"]["command"], "git push late");
        send(&terminal, "no, open a pull request");
        told("and says: open a pull request");
        yog.finish(&agent);

        send(&terminal, "child");
        let child = yog.await_child(&agent);
        terminal.await_screen(&[&format!("Its child {child} waits for your approval"), "Type yes"]);
        send(&terminal, "n");
        ops::await_row(json!({"agent": child, "judge": "operator", "verdict": "refuse"}));
    });
}

#[test]
fn the_commands_of_a_chat_review_undo_attach_compact_and_merge() {
    session(|| {
        let yog = Yog::scripted(|request| if request.wants_summary() { say("A summary.") } else { obey(request) });
        let repo = Repo::new("shop");
        write(home().join("my notes.txt"), "Remember the milk.");
        let terminal = chat_in(&repo, "--worktree");
        let command = |line: &str, shown: &str| {
            send(&terminal, line);
            terminal.await_text(shown);
        };
        command("/diff", "there is no agent yet");
        command("/dif", "there is no command /dif");
        command("/help", "/attach [FILE...]");
        let turn = |line: &str| {
            send(&terminal, line);
            yog.model.await_request(line, |request| request.prompt().starts_with(line));
            yog.finish(&only_agent(&yog))
        };
        turn("run: echo kept-$((1)) > kept");
        command("/diff", "+kept-1");
        let worktree = Repo { path: turn("run: echo mistake > mistake").text("directory").into() };
        send(&terminal, "/undo");
        await_true("the undo", || !worktree.has("mistake"));

        command("/attach missing.txt", "there is no file");
        command("/attach '~/my notes.txt'", "1 file attached");
        turn("/etc/hosts is a path");
        assert_contains(&yog.model.last().everything(), "Remember the milk.");
        send(&terminal, "/compact keep the plan");
        yog.model.await_request("a summary", |request| {
            request.wants_summary() && request.everything().contains("keep the plan")
        });
        yog.finish(&only_agent(&yog));
        command("/merge", "Its work is merged");
        assert!(repo.has("kept") && !repo.has("mistake"));
        command("/quit", "is at rest");
    });
}
