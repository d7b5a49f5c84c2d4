//! The desktop: notifications on a real dunst, the feed for status bars, and the desktop entry.

use rustix::process::Signal;

use crate::support::desktop::Desktop;
use crate::support::systemd::{self, systemctl};
use crate::support::world::World;
use crate::support::*;

/// A command that is held, and leaves its mark in `ran`.
fn held(mark: &str) -> String {
    format!("git reset --hard; echo {mark} >> ran")
}

#[test]
fn the_buttons_of_a_notification_act_and_an_old_one_never_answers_a_newer_call() {
    session(|| {
        let (desktop, dialogue) = (Desktop::open(), Dialogue::begin());
        let Dialogue { yog, repo, agent, .. } = &dialogue;
        dialogue.reply(bash(&held("allowed")));
        let first = desktop.await_latest(&[agent, "waits for your approval", "$ git reset --hard; echo allowed"]);
        assert!(first.is_urgent);
        assert_eq!(first.buttons, ["Allow", "Open", "Refuse", "Stop"]);
        // The next server takes over the notification that this one posted.
        yog.crash_server();
        await_true("the notification to be renewed", || desktop.received().len() == 2);
        assert_eq!(desktop.received()[1], first);
        desktop.press("Allow");
        assert_contains(&dialogue.result(), "Exit code: 0");
        desktop.await_shown(0);

        dialogue.reply(bash(&held("refused")));
        desktop.await_latest(&["echo refused"]);
        desktop.press("Refuse");
        assert_contains(&dialogue.result(), "operator");

        dialogue.reply(bash(&held("old")));
        let (old, press_old) = (desktop.await_latest(&["echo old"]), desktop.open_menu());
        cli(&["answer", agent, "refuse"]).ok();
        dialogue.reply(bash(&held("new")));
        assert_ne!(desktop.await_latest(&["echo new"]).id, old.id);
        press_old("Allow");
        desktop.await_shown(1);
        // Presses are taken in order, so the old one has had its turn when this one acts.
        desktop.press("Refuse");
        assert_contains(&dialogue.result(), "operator");
        assert_eq!(repo.read("ran"), "allowed\n");

        dialogue.reply(call("ask", json!({"question": "Which database?", "choices": ["SQLite", "Postgres"]})));
        let question = desktop.await_latest(&["has a question", "Which database?"]);
        assert_eq!(question.buttons, ["Open", "Postgres", "SQLite", "Stop"]);
        yog.bus.refused("Refused", "Agents.Message", &[agent, "SQLite"], json!({"call": "an earlier one"}));
        desktop.press("Postgres");
        assert_eq!(dialogue.request().prompt(), "Postgres");

        // The start of this one looks short.
        dialogue.reply(bash(&format!("git push{}; echo hidden", " ".repeat(3000))));
        assert_eq!(desktop.await_latest(&["git push", "see the rest"]).buttons, ["Open", "Refuse", "Stop"]);
        desktop.press("Stop");
        yog.await_agent(agent, json!({"state": "stopped", "stop_reason": "operator"}));
        desktop.await_shown(0);

        yog.message(agent, "go on");
        dialogue.end_turn();
        assert!(!desktop.await_latest(&[agent, "has finished", "Done."]).is_urgent);
        systemctl(&["set-environment", &format!("DISPLAY={}", desktop.display), "TERMINAL=xterm"]).ok();
        desktop.press("Open");
        let is_top = |line: &String| !line.contains("xterm") && line.ends_with(&format!("yog top {agent}"));
        await_true("yog top to run in an xterm", || systemd::command_lines().iter().any(is_top));
    });
}

#[test]
fn a_notification_shows_text_as_typed_follows_its_signal_and_a_burst_is_one() {
    session(|| {
        let world = World::lay("laid", 8);
        sh("find steps -type f -exec touch -d yesterday {} +").dir(world.path).ok();
        let yog = Yog::ready();
        yog.await_count(8);
        let agent = yog.start("Vec<T> && <b>x \x1b[2J");
        yog.finish(&agent);
        // It is told of what happened before it came, but not of agents that finished long ago.
        let desktop = Desktop::open();
        let finished = desktop.await_latest(&[&agent, "has finished"]);
        assert_eq!(finished.body, "Vec&lt;T&gt; &amp;&amp; &lt;b&gt;x ␛[2J\nDone.");

        cli(&["flag", &agent, "look at <i>this"]).ok();
        assert_eq!(desktop.await_latest(&[&agent, "look at &lt;i&gt;this"]).id, finished.id);
        desktop.await_shown(1);
        cli(&["seen", &agent]).ok();
        desktop.await_shown(0);

        let names = Vec::from_iter((0..8).map(|number| format!("agent{number}")));
        // With the notifier waiting for dunst, these come together however slow the machine is.
        desktop.signal(Signal::STOP);
        for name in &names {
            yog.ask("Agents.Flag", &[name]);
        }
        desktop.signal(Signal::CONT);
        let burst = desktop.await_latest(&["8 agents need you", "and 2 more"]);
        desktop.await_shown(1);
        yog.ask("Agents.Seen", &["agent0"]);
        assert_eq!(desktop.await_latest(&["7 agents need you"]).id, burst.id);

        // A restart tells neither what was dismissed nor what came while notifications were off.
        desktop.dismiss_all();
        write_config("desktop:\n  notifications: off\n");
        let unannounced = yog.start("unannounced");
        let memory = format!("{}/yog/notifications.json", std::env::var("XDG_RUNTIME_DIR").unwrap());
        await_true("the notifier to pass it over", || read(&memory).contains(&unannounced));
        yog.configure("");
        let before = desktop.received().len();
        yog.crash_server();
        cli(&["flag", &agent, "once more"]).ok();
        desktop.await_latest(&["once more"]);
        assert_eq!(desktop.received().len(), before + 1, "{:#?}", desktop.received());
    });
}

#[test]
fn a_notification_server_that_never_answers_delays_no_verb() {
    session(|| {
        let (desktop, yog) = (Desktop::open(), Yog::ready());
        desktop.signal(Signal::STOP);
        let agent = yog.start("run: git push");
        yog.await_held(&agent);
        // Each changes a notification. If they waited for it, they would outlast the test's timeout.
        let flags = sh(&format!(
            "for n in $(seq 20); do yog flag {agent} $n && yog seen {agent} --signal flagged || exit; done"
        ));
        flags.ok();
        yog.answer(&agent, "refuse", "call");
        yog.finish(&agent);
        yog.message(&agent, "run: git push --force");
        yog.await_held(&agent);

        desktop.signal(Signal::CONT);
        desktop.await_latest(&["$ git push --force"]);
        desktop.await_shown(1);
    });
}

#[test]
fn a_status_bar_gets_a_line_for_each_change_and_never_starts_a_stopped_service() {
    session(|| {
        let yog = Yog::ready();
        let bar = cli(&["status", "--watch"]).spawn();
        let await_line = |class: &str| {
            let last = || serde_json::from_str::<Value>(bar.stdout().lines().last()?).ok();
            await_some(&format!("the bar to be {class}"), || last().filter(|line| line["class"] == class))
        };
        assert_has(&await_line("idle"), json!({"text": "yog", "running": 0, "attention": 0}));
        let agent = yog.start("hang");
        assert_has(&await_line("running"), json!({"text": "yog 1▶", "alt": "running"}));
        yog.model.await_prompt("hang");
        let other = yog.start("Vec<T> && <b>x");
        assert_contains(
            await_line("attention").text("tooltip"),
            &format!("{other} done: Vec&lt;T&gt; &amp;&amp; &lt;b&gt;x"),
        );
        yog.stop(&agent);
        await_true("the count to fall", || await_line("attention")["text"] == "yog 1!");

        yog.stop_server();
        await_line("off");
        assert_eq!(systemd::property(systemd::SERVER, "ActiveState"), "inactive");
        systemctl(&["start", systemd::SERVER]).ok();
        await_line("attention");
    });
}

#[test]
fn install_adds_a_valid_desktop_entry_with_its_icon_and_uninstall_removes_them() {
    session(|| {
        cli(&["install"]).ok();
        let share = home().join(".local/share");
        let entry = share.join("applications/org.yog.Yog1.desktop");
        let icon = share.join("icons/hicolor/scalable/apps/org.yog.Yog1.svg");
        assert_eq!(Cmd::new("desktop-file-validate", &[entry.to_str().unwrap()]).exits(0).said(), "");
        let binary = std::fs::canonicalize(env!("CARGO_BIN_EXE_yog")).unwrap();
        assert_contains(&read(&entry), &format!("\nExec=\"{}\" top\nIcon=org.yog.Yog1\n", binary.display()));
        assert_contains(&read(&icon), "<svg");
        cli(&["uninstall"]).ok();
        assert!(!entry.exists() && !icon.exists());
    });
}
