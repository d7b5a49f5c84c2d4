//! What cannot be read is shown as damaged, and hides nothing else.

use std::time::Duration;

use crate::support::jobs::until;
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

/// Changes `state.db` from outside. The server reads the row of `handle` again at its next event.
fn edit_row(handle: &str, sql: &str) {
    let db = rusqlite::Connection::open(state().join("state.db")).unwrap();
    assert_eq!(db.execute(sql, [handle]).unwrap(), 1, "{sql}");
    db.execute("INSERT OR REPLACE INTO changes (handle) VALUES (?)", [handle]).unwrap();
    write(state().join("changed"), "");
}

#[track_caller]
fn await_damage(yog: &Yog, agent: &str, column: &str) -> Value {
    let record = yog.await_agent(agent, json!({"damaged": true}));
    assert_contains(record.text("failure"), &format!("damaged: `{column}` in state.db"));
    record
}

#[test]
fn an_agent_with_a_damaged_row_is_shown_gets_no_driver_and_hides_no_other() {
    session(|| {
        let yog = Yog::ready();
        let damages = [("budget", "'{'"), ("retry", "'not JSON'"), ("confines", "'[]'"), ("created", "'today'")];
        let agents = damages.map(|_| yog.start("say hello"));
        for (agent, (column, value)) in agents.iter().zip(damages) {
            yog.finish(agent);
            edit_row(agent, &format!("UPDATE agents SET {column} = {value} WHERE handle = ?"));
        }

        for _ in ["in this server", "in the next"] {
            for (agent, (column, _)) in agents.iter().zip(damages) {
                assert_has(&await_damage(&yog, agent, column), json!({"state": "stopped", "attention": ["stopped"]}));
                assert_contains(&yog.bus.refused("Refused", "Agents.Message", &[agent, "go on"], json!({})), column);
                assert_contains(&yog.bus.refused("Refused", "Agents.Nudge", &[agent], json!({})), column);
            }
            // A start in a directory looks at every agent that may be working there.
            let repo = Repo::new(&format!("project{}", yog.list().len()));
            yog.finish(&yog.start_in(&repo, "say hello"));
            assert_eq!(cli(&["list"]).ok().matches("damaged").count(), agents.len());
            yog.stop_server();
        }
        assert!(yog.model.requests().iter().all(|request| request.prompt() != "go on"));

        edit_row(&agents[0], "UPDATE agents SET budget = NULL WHERE handle = ?");
        yog.await_agent(&agents[0], json!({"damaged": null, "state": "quiescent"}));
        yog.message(&agents[0], "go on");
        yog.model.await_prompt("go on");
        for agent in &agents[1..] {
            yog.bus.call("Agents.Delete", &[agent], json!({}));
        }
        yog.await_count(3);
    });
}

#[test]
fn a_running_agent_with_a_damaged_row_can_be_stopped_and_deleted() {
    session(|| {
        let yog = Yog::ready();
        let agent = yog.start("hang");
        yog.await_agent(&agent, json!({"state": "in-flight"}));
        edit_row(&agent, "INSERT INTO calls VALUES (?, 1, 'not JSON')");
        assert_has(&await_damage(&yog, &agent, "judged"), json!({"stoppable": true}));
        assert_has(&yog.stop(&agent), json!({"state": "stopped", "damaged": true, "unit": null}));
        yog.bus.call("Agents.Delete", &[&agent], json!({}));
        yog.await_count(0);
    });
}

#[test]
fn a_driver_makes_no_call_once_its_row_is_damaged() {
    session(|| {
        let (gate, in_script) = Gate::pair();
        let yog = Yog::scripted(move |request| match request.prompt() {
            "wait" => after(&in_script).then(bash("touch ran")),
            _ => obey(request),
        });
        let lose_budget = |agent| edit_row(agent, "UPDATE agents SET budget = '{' WHERE handle = ?");

        let before_tool_call = yog.start("wait");
        gate.await_arrivals(1);
        lose_budget(&before_tool_call);
        gate.open();
        let record = yog.await_agent(&before_tool_call, json!({"state": "stopped", "damaged": true}));
        assert!(!std::path::Path::new(record.text("directory")).join("ran").exists());
        assert_eq!(yog.model.requests().len(), 1);

        let repo = Repo::new("project");
        let before_model_call = yog.start_in(&repo, &format!("run: touch begun; {}", until("go")));
        await_true("the command to begin", || repo.path.join("begun").exists());
        lose_budget(&before_model_call);
        repo.write("go", "");
        yog.await_agent(&before_model_call, json!({"state": "stopped", "damaged": true}));
        assert_eq!(yog.model.requests().len(), 2);
    });
}

#[test]
fn mail_from_a_child_does_not_wake_a_damaged_parent() {
    session(|| {
        let (gate, in_script) = Gate::pair();
        let yog = Yog::scripted(move |request| match request.prompt() {
            "wait" => after(&in_script).then(say("Done.")),
            _ => obey(request),
        });
        let parent = yog.start("delegate: wait");
        let child = yog.await_child(&parent);
        gate.await_arrivals(1);
        yog.await_agent(&parent, json!({"state": "quiescent"}));
        let drivers = || ops::matching(json!({"verb": "agent.exit", "agent": parent})).len();
        assert_eq!(drivers(), 1);

        edit_row(&parent, "UPDATE agents SET flag = '{' WHERE handle = ?");
        gate.open();
        yog.finish(&child);
        assert_has(&yog.rest(&parent), json!({"damaged": true, "attention": ["stopped", "mail"]}));
        assert_eq!(drivers(), 1);
    });
}

#[test]
fn rows_that_cannot_be_shown_are_left_out_and_named() {
    session(|| {
        let yog = Yog::ready();
        let [sound_job, job] = ["true", "false"].map(|command| yog.run(command).text("handle").to_owned());
        let agent = yog.start("say hello");
        yog.finish(&agent);
        edit_row(&job, r#"UPDATE jobs SET "order" = '{' WHERE handle = ?"#);
        edit_row(&agent, "UPDATE agents SET root = 'nonsense' WHERE handle = ?");

        for _ in ["in this server", "in the next"] {
            let sound_agent = yog.start("say hello");
            yog.finish(&sound_agent);
            assert!(yog.list().iter().all(|listed| listed["handle"] != agent.as_str()));
            assert_eq!(yog.bus.call("Jobs.List", &[], json!({"limit": 1})).column("handle"), [&sound_job]);
            let refusal = yog.bus.refused("Failed", "Jobs.Get", &[&job], json!({}));
            assert_contains(&refusal, &format!("job {job} is damaged: `order` in state.db"));
            yog.stop_server();
        }
        for warning in [format!("job {job} is damaged: `order`"), format!("agent {agent} is damaged: `root`")] {
            await_true(&warning, || journal::everything().contains(&format!("Left out a row, because {warning}")));
        }
    });
}
