//! inotify's limits: the view needs few watches, and recovers when the kernel runs out of room.

use rustix::process::Signal;

use crate::support::view::{server_pid, signal_server};
use crate::support::world::World;
use crate::support::*;

fn watches() -> usize {
    let files = std::fs::read_dir(format!("/proc/{}/fdinfo", server_pid())).unwrap().flatten();
    files.flat_map(|file| std::fs::read_to_string(file.path())).map(|text| text.matches("inotify wd:").count()).sum()
}

#[track_caller]
fn assert_doctor_names(limit: &str) {
    let report = cli(&["doctor"]).json();
    let check = report.items().iter().find(|check| check["check"] == "live view").expect("a check of the live view");
    assert_has(check, json!({"status": "warning"}));
    assert_contains(check.text("remedy"), limit);
}

#[test]
fn watches_grow_with_running_agents_only() {
    session(|| {
        let yog = Yog::ready();
        yog.finish(&yog.start("say hello"));
        let _world = World::lay("old", 100);
        yog.await_count(101);
        let at_rest = watches();
        assert!(at_rest < 40, "{at_rest} watches for two workspaces");

        let running = [(); 3].map(|()| yog.start("hang"));
        await_true("watches on the running agents", || watches() >= at_rest + running.len());
        for agent in &running {
            yog.stop(agent);
        }
        await_true("those watches to go", || watches() <= at_rest);
    });
}

#[test]
fn changes_that_a_full_queue_dropped_are_found_and_doctor_says_what_happened() {
    session(|| {
        let world = World::lay("old", 3);
        let yog = Yog::without_provider(obey);
        let changes = yog.bus.listen("Agents.Changed");
        let room: usize = read("/proc/sys/fs/inotify/max_queued_events").trim().parse().unwrap();

        signal_server(Signal::STOP);
        let noise = world.path.join("steps/noise");
        for _ in 0..room / 2 {
            write(&noise, "");
            std::fs::remove_file(&noise).unwrap();
        }
        world.reply(0, "Unheard.");
        world.mark("notify", 1);
        world.git(&["update-ref", "-d", &world.branch(2)]);
        let late = World::lay("late", 1);
        signal_server(Signal::CONT);

        changes.await_record(json!({"id": world.ids[0], "last_said": "Unheard."}));
        changes.await_record(json!({"id": world.ids[1], "attention": ["notify", "done"]}));
        changes.await_record(json!({"id": world.ids[2], "deleted": true}));
        changes.await_record(json!({"id": late.ids[0]}));
        assert_doctor_names("max_queued_events");
        late.reply(0, "Heard.");
        changes.await_record(json!({"last_said": "Heard."}));
    });
}

#[test]
fn without_enough_watches_the_view_keeps_up_and_takes_them_once_there_are_some() {
    session(|| {
        // A user namespace has a limit of its own, so the machine's stays as it is.
        const OWN_NAMESPACE: &str = "unshare --user --map-current-user --keep-caps";
        const LIMIT: &str = "/proc/sys/user/max_inotify_watches";
        sh(&format!("{OWN_NAMESPACE} sh -c 'echo 3 > {LIMIT}'")).ok();
        let world = World::lay("old", 2);
        let yog = Yog::without_provider(obey);
        let lift = format!("until [ -e ~/lift ]; do sleep 0.05; done; echo 1000 > {LIMIT}");
        let serve = format!("echo 3 > {LIMIT}; ({lift}) & exec {} serve", env!("CARGO_BIN_EXE_yog"));
        write_program(home().join("serve"), &serve);
        systemd::override_server(&format!("ExecStart=\nExecStart={OWN_NAMESPACE} %h/serve"));
        yog.stop_server();

        assert_eq!((yog.list().len(), watches()), (2, 3));
        assert_doctor_names("max_user_watches");
        let changes = yog.bus.listen("Agents.Changed");
        world.reply(0, "Unwatched.");
        changes.await_record(json!({"last_said": "Unwatched."}));

        write(home().join("lift"), "");
        await_true("the missing watches", || watches() > 3);
        world.reply(1, "Watched.");
        changes.await_record(json!({"last_said": "Watched."}));
    });
}
