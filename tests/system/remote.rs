//! `--host`, through an sshd on loopback. The client has a session bus of its own, so only ssh leads to yog.

use rustix::process::Signal;

use crate::support::desktop::Desktop;
use crate::support::ssh::sshd;
use crate::support::systemd::{SERVER, systemctl};
use crate::support::tmux::Terminal;
use crate::support::*;

#[test]
fn the_verbs_follow_and_top_work_on_another_machine_with_its_paths_and_its_login() {
    session(|| {
        let (host, yog, repo) = (sshd(), Yog::ready(), Repo::new("shop"));
        write_program(home().join("tools/greet"), "echo greetings");
        write(
            home().join(".profile"),
            format!("echo Welcome\nexport THERE=yes PATH=$HOME/tools:{}\n", std::env::var("PATH").unwrap()),
        );
        let here = [("DBUS_SESSION_BUS_ADDRESS", "unix:path=/tmp/none"), ("XDG_RUNTIME_DIR", "/tmp"), ("HERE", "yes")];
        let local = |args: &[&str]| here.iter().fold(cli(args).dir("/tmp"), |cli, (name, value)| cli.env(name, value));
        let remote = |args: &[&str]| local(&["--host", &host]).args(args);
        assert_contains(&local(&["list"]).exits(1).stderr, "cannot reach your session bus");

        let started = remote(&["start", "-C", "shop", "run: echo $PWD $(greet) there=$THERE here=$HERE"]).json();
        let agent = started.text("handle");
        assert_contains(&remote(&["follow", agent]).ok(), &format!("{} greetings there=yes here=\n", repo.dir()));
        assert_eq!(remote(&["list"]).json().column("handle"), [agent]);
        assert_contains(&remote(&["install"]).exits(1).stderr, "log in to");
        let refused = local(&["--host", &host.replace("operator", "nobody"), "list"]).exits(1);
        assert_contains(&refused.stderr, "check that `ssh` logs in there");

        let terminal = Terminal::open("here", 24, 80);
        let variables = Vec::from_iter(here.iter().map(|(name, value)| format!("{name}={value}")));
        terminal.enter(&format!("cd /tmp; export {}; yog --host {host} top -C shop", variables.join(" ")));
        terminal.await_screen(&[agent, &host, "it finished its turn"]);
        yog.stop_server();
        terminal.await_screen(&["waiting for yog to start"]);
        systemctl(&["start", SERVER]).ok();
        terminal.press("n");
        terminal.enter("hang");
        terminal.await_screen(&["in-flight", "1 running"]);
        let second = yog.list().into_iter().find(|agent| agent["title"] == "hang").unwrap();
        assert_has(&second, json!({"directory": repo.dir()}));
        terminal.press("q");
        terminal.await_screen(&["ready>"]);

        // Ctrl-C reaches ssh too.
        terminal.enter(&format!("clear; yog --host {host} follow {}; echo status $?", second.text("handle")));
        terminal.await_screen(&["Ctrl-C detaches"]);
        terminal.press("C-c");
        assert_contains(&terminal.await_text("status 0"), &format!("To stop it: yog --host {host} stop"));
    });
}

#[test]
fn notify_brings_another_machines_notifications_and_buttons_to_this_desktop() {
    session(|| {
        let (host, desktop, dialogue) = (sshd(), Desktop::elsewhere(), Dialogue::begin());
        let Dialogue { yog, repo, agent, .. } = &dialogue;
        dialogue.reply(bash("git reset --hard; echo first >> ran"));
        yog.await_held(agent);
        let relay = desktop.at(cli(&["--host", &host, "notify"])).spawn();
        desktop.await_latest(&[&format!("{agent} on {host} waits for your approval"), "echo first"]);
        desktop.press("Allow");
        assert_contains(&dialogue.result(), "Exit code: 0");

        yog.crash_server();
        dialogue.reply(bash("git reset --hard; echo old >> ran"));
        desktop.await_latest(&["echo old"]);
        // A slow link: the press arrives when the agent is held on its next call.
        relay.signal(Signal::STOP);
        desktop.press("Allow");
        yog.answer(agent, "refuse", "call");
        dialogue.reply(bash("git reset --hard; echo new >> ran"));
        yog.await_held(agent);
        relay.signal(Signal::CONT);
        await_true("the new call to be shown", || desktop.received().iter().any(|one| one.body.contains("echo new")));
        relay.signal(Signal::TERM);
        relay.finish().expect_exit(0);
        assert_contains(yog.await_held(agent).text("command"), "echo new");
        assert_eq!(repo.read("ran"), "first\n");
        // All that may be left says that the old press came too late.
        let received = desktop.received();
        desktop.await_shown(received.iter().filter(|one| one.summary == "yog could not do that").count());
    });
}
