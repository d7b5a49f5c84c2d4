//! `notify.command`, and the recipes of `docs/away.md`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use crate::manual::blocks;
use crate::support::systemd::systemctl;
use crate::support::tasks::Backlog;
use crate::support::*;

/// The records that the command has added to `~/told`, once there are so many.
#[track_caller]
fn await_told(number: usize) -> Value {
    let told = || std::fs::read_to_string(home().join("told")).unwrap_or_default();
    await_true(&format!("{number} runs of the command"), || told().matches('\n').count() >= number);
    told().lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
}

#[test]
fn the_command_runs_once_for_each_matter_with_the_record_only_on_its_input() {
    session(|| {
        let shop = Backlog::scripted(obey);
        let yog = &shop.yog;
        yog.finish(&yog.start("from before the command was set"));
        let spy = r#"env > seen; cat /proc/$$/cmdline >> seen; systemctl --user show "yog-notify-*" >> seen"#;
        yog.configure(&format!("fleet: {{tries: 1}}\nnotify:\n  command: '{spy}; cat >> told'\n"));
        let agent = yog.start_in(&shop.repo, "run: git push '$(touch owned)'");
        let told = await_told(1);
        assert_has(&told[0], json!({"kind": "agent", "handle": agent, "signal": "held"}));
        assert_eq!(told[0]["held"]["command"], "git push '$(touch owned)'");
        let seen = read(home().join("seen"));
        assert!(seen.contains("Id=yog-notify-") && !seen.contains("owned") && !seen.contains(&agent), "{seen}");

        yog.crash_server();
        yog.answer(&agent, "refuse", "call");
        await_told(2);
        // A matter that arises with the server down.
        yog.message(&agent, &format!("run: {PAUSE}"));
        shop.repo.await_pause();
        yog.stop_server();
        shop.repo.resume();
        systemd::await_no_drivers();
        yog.get(&agent);
        assert_eq!(await_told(3).column("signal"), ["held", "done", "done"]);

        // git can then make no branch below `work/`, so no agent starts.
        shop.repo.git(&["branch", "work"]);
        let id = shop.add("work");
        shop.fleet(1, true);
        assert_has(&await_told(4)[3], json!({"kind": "task", "id": id, "signal": "review"}));
    });
}

#[test]
fn a_fleet_that_is_held_up_is_one_matter_for_as_long_as_that_lasts() {
    session(|| {
        let shop = Backlog::new();
        shop.yog.configure("fleet: {sync_every: 100ms}\nnotify: {command: cat >> told}");
        shop.fleet(1, true);
        for number in 1..=2 {
            cli(&["ceiling", "5"]).ok();
            let told = await_told(number);
            assert_eq!(told.column("signal"), vec!["halted"; number]);
            assert_contains(told[0].text("why"), "has no price");
            cli(&["ceiling", "off"]).ok();
            shop.await_closed(&shop.add(&format!("work{number}")));
        }
    });
}

#[test]
fn a_command_that_hangs_or_fails_delays_nothing_and_leaves_a_row() {
    session(|| {
        let yog = Yog::ready();
        yog.configure("notify: {command: 'cat >> told; sleep 600'}");
        for number in 1..=2 {
            yog.finish(&yog.start("hello"));
            await_told(number);
        }
        await_true("both to hang", || systemd::units("yog-notify-*").len() == 2);
        for (settings, cause) in [
            ("{command: 'sleep 600', timeout: 100ms}", "which is notify.timeout"),
            ("{command: 'echo no route >&2; exit 7'}", "it exited with 7: no route"),
        ] {
            yog.configure(&format!("notify: {settings}"));
            let agent = yog.start("hello");
            assert_contains(ops::await_row(json!({"verb": "manager.notify", "agent": agent})).text("summary"), cause);
        }
        await_true("both to count", || yog.ask("Manager.Status", &[])["failed_ops"] == 2);
    });
}

/// Takes one message as ntfy does: a POST to the topic, with its token, of at most 4,096 bytes of UTF-8.
fn receive_push(listener: &TcpListener) -> String {
    listener.set_nonblocking(true).unwrap();
    let (connection, _) = await_some("a push", || listener.accept().ok());
    let mut reader = BufReader::new(&connection);
    let head = Vec::from_iter((&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
    assert_eq!(head[0], "POST /YOUR-TOPIC HTTP/1.1");
    assert!(head.contains(&"Authorization: Bearer YOUR-TOKEN".into()), "{head:?}");
    let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")).unwrap().parse().unwrap();
    assert!(length <= 4096);
    let mut message = String::new();
    reader.take(length).read_to_string(&mut message).unwrap();
    (&connection).write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}").unwrap();
    message
}

#[test]
fn the_recipe_for_a_phone_pushes_a_held_call_and_no_agent_can_read_its_token() {
    session(|| {
        let dialogue = Dialogue::begin();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let settings = blocks("docs/away.md", "text").remove(0).replace("https://ntfy.sh", &address);
        assert_contains(&settings, &address);
        write(home().join(".secrets/ntfy"), settings);
        dialogue.yog.configure(&blocks("docs/away.md", "yaml").remove(0));
        assert_lacks(&dialogue.fail_unjudged("cat ~/.config/yog/config.yaml ~/.secrets/ntfy"), "YOUR-TOKEN");
        dialogue.hold("git push");
        let message = receive_push(&listener);
        assert_contains(&message, "git push");
        assert_contains(&message, &format!("\nyog answer {} pass\n", dialogue.agent));
        assert_has(&ops::await_row(json!({"verb": "manager.notify"})), json!({"exit": 0}));
    });
}

#[test]
fn the_recipe_for_a_nightly_agent_starts_one_from_its_timer() {
    session(|| {
        let yog = Yog::scripted(|request| if request.round() == 0 { bash("git push") } else { say("All is current.") });
        cli(&["price", PROVIDER, MODEL, "1", "1"]).ok();
        let (repo, units) = (Repo::new("shop"), home().join(".config/systemd/user"));
        write(home().join(".profile"), format!("PATH={}\n", std::env::var("PATH").unwrap()));
        for unit in blocks("docs/away.md", "ini") {
            write(units.join(&unit.lines().next().unwrap()[2..]), &unit);
        }
        write(units.join("nightly.timer.d/now.conf"), "[Timer]\nOnActiveSec=0\nAccuracySec=1ms\n");
        systemctl(&["enable", "--now", "nightly.timer"]).ok();
        assert_contains(&systemd::property("nightly.timer", "TimersCalendar"), "03:00:00");
        let agent = yog.await_count(1)[0].text("handle").to_owned();
        assert_has(&yog.finish(&agent), json!({"project": repo.dir(), "budget_usd": 2.0}));
        let report = cli(&["report", "--context", "nightly"]).ok();
        for part in ["All is current.", &format!("yog merge {agent}"), "Refused"] {
            assert_contains(&report, part);
        }
    });
}
