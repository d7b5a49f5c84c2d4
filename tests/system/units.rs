//! Drivers as systemd units: where they live, how they end, and that a stop sticks.

use crate::support::systemd::{SERVER, count_processes, property, systemctl};
use crate::support::*;

/// A root, its child and its grandchild, once only the grandchild is at work, on `goal`.
fn three_generations(yog: &Yog, goal: &str) -> [String; 3] {
    let roots_goal = format!("delegate: delegate: {goal}");
    let root = yog.start(&roots_goal);
    let child = yog.await_child(&root);
    let grandchild = yog.await_child(&child);
    await_true("the root to hear from its child", || yog.model.requests_for(&roots_goal).len() == 3);
    for agent in [&child, &root] {
        yog.await_agent(agent, json!({"state": "quiescent"}));
    }
    [root, child, grandchild]
}

#[test]
fn every_driver_is_a_transient_unit_in_the_slice_of_its_root() {
    session(|| {
        let yog = Yog::ready();
        let [root, _, grandchild] = three_generations(&yog, "hang");
        yog.model.await_prompt("hang");
        yog.message(&root, "run: sleep 902");
        await_true("the root's command to run", || count_processes("sleep 902") == 1);
        let stranger = yog.start("hang");

        for (agent, root) in [(&root, &root), (&grandchild, &root), (&stranger, &stranger)] {
            let record = yog.get(agent);
            let unit = record.text("unit");
            assert!(unit.starts_with(&format!("yog-agent-{agent}-")), "{unit}");
            assert_eq!([property(unit, "Transient"), property(unit, "Restart")], ["yes", "no"]);
            let slices = format!("/yog.slice/yog-home.slice/yog-home-{root}.slice/{unit}");
            assert_contains(&property(unit, "ControlGroup"), &slices);
        }
        assert_has(&yog.get(&root), json!({"stop_children": true}));
        assert_has(&yog.get(&grandchild), json!({"stop_children": false}));
        assert_lacks(&systemctl(&["show", "yog-*"]).ok(), "delegate:");
    });
}

/// systemd makes up a slice that it has forgotten, if a unit or a client names it.
#[test]
fn a_slice_that_systemd_has_made_up_gets_its_limits_and_goes_with_its_last_unit() {
    session(|| {
        let yog = Yog::ready();
        let agent = yog.start("hello");
        yog.finish(&agent);
        let slice = format!("yog-home-{agent}.slice");
        await_true("the slices to go", || systemd::units("yog-*.slice").is_empty());
        systemctl(&["start", &slice]).ok();
        assert_eq!(property(&slice, "TasksMax"), "infinity");

        yog.message(&agent, "hang");
        yog.model.await_prompt("hang");
        assert_ne!(property(&slice, "TasksMax"), "infinity");
        systemctl(&["daemon-reload"]).ok();
        yog.stop(&agent);
        await_true("the slices to go again", || systemd::units("yog-*.slice").is_empty());

        // Since the reload, systemd takes these slices for units whose files are missing.
        yog.message(&agent, "hello again");
        yog.finish(&agent);
        await_true("the slices to go once more", || systemd::units("yog-*.slice").is_empty());
    });
}

#[test]
fn an_agent_finishes_its_tools_and_its_child_with_the_server_stopped() {
    session(|| {
        let (gate, held) = Gate::pair();
        let yog = Yog::scripted(move |request| match (request.goal(), request.prompt(), request.round()) {
            ("lead", "lead", 0) => after(&held).then(bash("touch by-parent")).then(dispatch("run: touch by-child")),
            ("lead", "lead", _) => say("Waiting for the child."),
            ("lead", _, 0) => bash("touch after-child"),
            _ => obey(request),
        });
        let repo = Repo::new("project");
        let agent = yog.start_in(&repo, "lead");
        gate.await_arrivals(1);
        yog.stop_server();
        gate.open();

        await_true("the parent to hear from its child", || repo.has("after-child"));
        systemd::await_no_drivers();
        assert!(repo.has("by-parent") && repo.has("by-child"));
        assert_eq!(property(SERVER, "ActiveState"), "inactive", "no driver brought the server back");

        let exits = Value::from(ops::matching(json!({"verb": "agent.exit"})));
        assert!(exits.items().iter().all(|row| row["exit"] == 0 && row["reason"] == "finished"), "{exits:#}");
        assert_has(&yog.get(&agent), json!({"state": "quiescent", "attention": ["done"]}));
        let child = yog.await_child(&agent);
        assert!(exits.column("agent").contains(&agent.as_str()) && exits.column("agent").contains(&child.as_str()));
    });
}

#[test]
fn a_driver_killed_mid_tool_reads_stopped_with_the_reason_and_is_not_restarted() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let agent = yog.start_in(&repo, &format!("run: echo once >> runs; {PAUSE}"));
        repo.await_pause();
        let unit = yog.get(&agent).text("unit").to_owned();
        yog.stop_server();
        systemd::kill(&unit);

        let row = ops::await_row(json!({"verb": "agent.exit", "agent": agent}));
        assert_has(&row, json!({"exit": 137, "reason": "crash", "unit": unit}));
        systemd::await_no_drivers();
        let killed = yog.get(&agent);
        assert_has(
            &killed,
            json!({"state": "stopped", "stop_reason": "crash", "nudgeable": true, "attention": ["stopped"]}),
        );
        assert_contains(killed.text("failure"), "SIGKILL");
        assert_eq!(journal::await_entries(&["YOG_EXIT=137"], 1)[0]["PRIORITY"], "3");
        assert_eq!(yog.model.requests().len(), 1);

        repo.resume();
        yog.bus.call("Agents.Nudge", &[&agent], json!({}));
        yog.finish(&agent);
        assert_eq!(repo.read("runs"), "once\n");
    });
}

#[test]
fn a_unit_stopped_from_outside_yog_is_not_taken_for_a_finished_turn() {
    session(|| {
        let yog = Yog::ready();
        let agent = yog.start("hang");
        yog.model.await_prompt("hang");
        systemctl(&["stop", yog.get(&agent).text("unit")]).ok();
        let stopped = yog.rest(&agent);
        assert_has(&stopped, json!({"state": "stopped", "attention": ["stopped"]}));
        assert_contains(stopped.text("failure"), "SIGTERM");
        assert_eq!(ops::matching(json!({"verb": "agent.exit"})).len(), 1);
    });
}

#[test]
fn a_stop_reaches_every_descendant_and_sticks() {
    session(|| {
        let yog = Yog::ready();
        let [root, _, grandchild] = three_generations(&yog, "run: sleep 903");
        await_true("the grandchild's command to run", || count_processes("sleep 903") == 1);
        yog.message(&root, "hang");
        yog.model.await_prompt("hang");
        // Waiting mail is what makes litany launch a successor to a driver that was told to end.
        yog.message(&root, "queued for the root");
        yog.message(&grandchild, "queued for the grandchild");
        let calls = yog.model.requests().len();

        let stopped = json!({"state": "stopped", "stop_reason": "operator", "stoppable": false, "attention": []});
        assert_has(&yog.stop(&root), stopped.clone());
        assert_eq!(count_processes("sleep 903"), 0);
        assert_has(&yog.get(&grandchild), stopped.clone());
        ops::await_row(json!({"verb": "agent.exit", "agent": grandchild, "reason": "operator"}));

        yog.crash_server();
        assert_has(&yog.bus.call("Agents.Scan", &["home"], json!({})), json!({"woken": [], "reported": []}));
        let workspace = data().join("workspaces/home");
        cli(&["litany", "scan", workspace.to_str().unwrap()]).ok();
        await_true("litany's launches to end", || {
            !systemd::command_lines().iter().any(|line| line.contains(" advance "))
        });
        await_true("every unit and slice of the tree to go", || systemd::units(&format!("yog-*{root}*")).is_empty());
        systemd::await_no_drivers();
        assert_eq!(yog.model.requests().len(), calls);
        assert_has(&yog.get(&root), stopped);
        yog.bus.refused("Refused", "Agents.Stop", &[&root], json!({}));

        yog.message(&root, "carry on");
        yog.finish(&root);
        assert_contains(&yog.model.last().everything(), "queued for the root");
        assert_has(&yog.get(&grandchild), json!({"state": "stopped", "stop_reason": "operator"}));
    });
}

#[test]
fn a_stop_skips_the_remaining_calls_of_a_reply() {
    session(|| {
        let yog = Yog::scripted(|_| bash(PAUSE).then(bash("touch too-late")));
        let repo = Repo::new("project");
        let agent = yog.start_in(&repo, "two steps");
        repo.await_pause();
        assert_has(&yog.stop(&agent), json!({"state": "stopped", "stop_reason": "operator"}));
        systemd::await_no_drivers();
        assert!(!repo.has("too-late"));
        assert_eq!(yog.model.requests().len(), 1);
    });
}

#[test]
fn an_agent_stopped_as_it_starts_stays_stopped_and_can_be_resumed() {
    session(|| {
        let (gate, held) = Gate::pair();
        let yog = Yog::scripted(move |request| after(&held).then(obey(request)));
        let changes = yog.bus.listen("Agents.Changed");
        // The signal gives the handle before Start has returned, while litany is still making the agent.
        let start = cli(&["start", "say hello"]).spawn();
        let first = changes.await_record(json!({"stoppable": true}));
        let agent = first.text("handle");
        assert_has(&yog.stop(agent), json!({"state": "stopped", "stop_reason": "operator"}));
        start.finish().expect_exit(0);
        systemd::await_no_drivers();

        gate.open();
        yog.message(agent, "run: echo resumed");
        yog.finish(agent);
        assert_contains(yog.model.last().last_result(), "resumed");
        assert_eq!(yog.list().len(), 1);
    });
}

#[test]
fn a_stop_just_before_a_model_call_ends_the_driver_without_a_kill() {
    session(|| {
        let yog = Yog::ready();
        // Start returns as the first call is about to be made, so some of these stops come just ahead of it.
        for _ in 0..8 {
            let agent = yog.start("hang");
            yog.stop(&agent);
            assert_has(
                &ops::await_row(json!({"verb": "agent.exit", "agent": agent})),
                json!({"exit": 0, "reason": "operator"}),
            );
        }
    });
}

#[test]
fn stopping_a_child_leaves_its_parent_alone() {
    session(|| {
        let yog = Yog::ready();
        let parent = yog.start("delegate: hang");
        yog.model.await_prompt("hang");
        yog.await_agent(&parent, json!({"state": "quiescent", "busy": true, "attention": []}));
        let child = yog.await_child(&parent);
        assert_has(&yog.stop(&child), json!({"state": "stopped", "stop_reason": "operator"}));
        yog.finish(&parent);
    });
}

#[test]
fn a_parent_is_told_when_its_childs_driver_is_killed_with_the_server_stopped() {
    session(|| {
        let yog = Yog::ready();
        let parent = yog.start("delegate: hang");
        yog.model.await_prompt("hang");
        yog.await_agent(&parent, json!({"state": "quiescent"}));
        let child = yog.get(&yog.await_child(&parent));
        yog.stop_server();
        systemd::kill(child.text("unit"));

        yog.model.await_request("the parent to be told", |request| request.prompt().contains("SIGKILL"));
        assert_eq!(property(SERVER, "ActiveState"), "inactive");
        ops::await_row(json!({"verb": "agent.exit", "agent": child["handle"], "exit": 137}));
        yog.finish(&parent);
    });
}

#[test]
fn a_driver_that_cannot_be_launched_fails_the_call_at_once_and_loses_no_message() {
    session(|| {
        let yog = Yog::ready();
        let agent = yog.start("say hello");
        yog.finish(&agent);
        systemd::await_no_drivers();
        let (programs, aside) = (data().join("libexec"), data().join("aside"));
        std::fs::rename(&programs, &aside).unwrap();

        let refusal = yog.bus.refused("Failed", "Agents.Message", &[&agent, "are you there?"], json!({}));
        assert_contains(&refusal, "libexec");
        let failed = yog.rest(&agent);
        assert_has(&failed, json!({"state": "stopped", "stop_reason": "crash"}));
        assert_contains(failed.text("failure"), "libexec");
        assert_ne!(ops::await_row(json!({"verb": "agent.exit", "reason": "crash"}))["exit"], 0);

        std::fs::rename(&aside, &programs).unwrap();
        yog.bus.call("Agents.Nudge", &[&agent], json!({}));
        yog.finish(&agent);
        assert_eq!(yog.model.last().prompt(), "are you there?");
    });
}
