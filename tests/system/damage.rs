//! What cannot be read is shown as damaged, and hides nothing else.

use std::time::Duration;

use crate::support::view::{server_pid, workspace};
use crate::support::world::{World, hold};
use crate::support::*;

#[test]
fn each_kind_of_damage_to_an_agent_shows_at_once_and_goes_with_its_repair() {
    session(|| {
        let (yog, world) = (Yog::without_provider(obey), World::lay("old", 4));
        yog.await_count(4);
        let (sound, branch) = (yog.get("agent3"), |number| world.git_dir().join(world.branch(number)));
        let tips = [0, 1, 2].map(|number| read(branch(number)));

        write(branch(0), "nonsense\n");
        write(branch(1), format!("{}\n", "1".repeat(40)));
        let reply = world.prepare_reply(2, "Soon lost.");
        let blob = world.git(&["rev-parse", &format!("{reply}:messages/021-laid.json")]);
        std::fs::remove_file(world.git_dir().join("objects").join(&blob[..2]).join(&blob[2..])).unwrap();
        write(branch(2), reply + "\n");
        for name in ["agent0", "agent1", "agent2"] {
            let agent = yog.await_agent(name, json!({"damaged": true, "state": "stopped", "attention": ["stopped"]}));
            assert_contains(agent.text("why"), "damaged");
        }
        assert_eq!(yog.get("agent3"), sound);
        assert_eq!(cli(&["list"]).ok().matches("damaged").count(), 3);
        let kinds = yog.transcript("agent2");
        assert_eq!((kinds.column("kind")[0], kinds.column("kind").pop()), ("message", Some("damaged")));
        yog.await_index();
        assert_eq!(yog.ask("Manager.Search", &["needle3x"]).column("handle"), [sound.text("handle")]);

        for (number, tip) in tips.iter().enumerate() {
            write(branch(number), tip);
            yog.await_agent(&world.ids[number], json!({"damaged": null, "state": "quiescent", "input_tokens": 10_000}));
        }
    });
}

#[test]
fn a_damaged_mark_does_not_keep_the_server_reading() {
    session(|| {
        let (yog, world) = (Yog::without_provider(obey), World::lay("old", 1));
        yog.await_count(1);
        hold(&world.path, &world.ids[0], "not JSON");
        yog.await_agent("agent0", json!({"damaged": true}));
        let counters = format!("/proc/{}/io", server_pid());
        await_true("the server to read nothing for a while", || {
            let before = read(&counters);
            std::thread::sleep(Duration::from_millis(300));
            read(&counters) == before
        });
    });
}

#[test]
fn a_damaged_workspace_is_named_and_hides_no_other() {
    session(|| {
        let (yog, world) = (Yog::ready(), World::lay("old", 2));
        write(workspace("hollow").join("repo.git/config"), "[unclosed");
        write(workspace("stray-file"), "not a workspace");
        let sound = yog.finish(&yog.start("say hello"));
        yog.await_count(3);
        let handle = yog.handle("agent0");

        let head = world.git_dir().join("HEAD");
        std::fs::rename(&head, home().join("HEAD")).unwrap();
        yog.await_agent(&handle, json!({"damaged": true}));
        for _ in ["in this server", "in the next"] {
            let workspaces = yog.ask("Workspaces.List", &[]);
            assert_eq!(workspaces.column("name"), ["hollow", "home", "old"]);
            assert_has(&workspaces[0], json!({"damaged": true, "agents": 0}));
            assert_has(&workspaces[1], json!({"damaged": null, "agents": 1}));
            assert_has(&workspaces[2], json!({"damaged": true, "agents": 2}));
            assert_eq!(yog.get(sound.text("handle")), sound);
            yog.stop_server();
        }
        assert_contains(&cli(&["workspace", "list"]).ok(), "damaged");
        yog.finish(&yog.start("say hello"));

        std::fs::rename(home().join("HEAD"), &head).unwrap();
        yog.await_agent(&handle, json!({"damaged": null, "state": "quiescent"}));
        yog.bus.refused("Refused", "Workspaces.Delete", &["hollow"], json!({}));
        yog.bus.call("Workspaces.Delete", &["hollow"], json!({"agents": true}));
        assert!(!workspace("hollow").exists());
    });
}
