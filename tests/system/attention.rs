//! The attention queue: what raises each signal, and what quiets it.

use crate::support::view::{cache, leave_mail, workspace};
use crate::support::world::{HELD, World, hold};
use crate::support::*;

fn seen(yog: &Yog, agent: &str) {
    assert_has(&yog.ask("Agents.Seen", &[agent]), json!({"attention": [], "why": null}));
    assert_has(&yog.get(agent), json!({"attention": []}));
}

/// Each agent and set of signals that was ever announced, however briefly.
fn raised(changes: &bus::Signals) -> Vec<String> {
    let agents = changes.all().concat().into_iter().filter(|agent| agent["attention"] != json!([]));
    let mut raised = Vec::from_iter(agents.map(|agent| format!("{} {}", agent.text("handle"), agent["attention"])));
    raised.dedup();
    raised
}

#[test]
fn one_queue_holds_every_workspace_most_urgent_first_and_each_row_says_why() {
    session(|| {
        let (east, west) = (World::lay("east", 10), World::lay("west", 3));
        let response = east.path.join(format!("steps/{}/010/response.json", east.ids[4]));
        write(&response, read(&response).replace(r#""reason":"stop""#, r#""reason":"length""#));
        let yog = Yog::without_provider(obey);
        west.mark("budget-exhausted", 0);
        east.mark("conflicted", 0);
        yog.bus.call("Agents.Flag", &[&west.ids[1]], json!({"reason": "check the licence"}));
        east.mark("notify", 1);
        leave_mail(west.inbox(2), "anyone there?");
        hold(&east.path, &east.ids[2], HELD);

        let expected = [
            ("held", &east.ids[2], "it would push"),
            ("budget", &west.ids[0], "budget"),
            ("conflicted", &east.ids[0], "merge"),
            ("stopped", &east.ids[9], "overloaded"),
            ("truncated", &east.ids[4], "output limit"),
            ("flagged", &west.ids[1], "check the licence"),
            ("notify", &east.ids[1], "asked for you"),
            ("mail", &west.ids[2], "yog scan"),
        ];
        for (signal, id, _) in expected {
            await_true(signal, || yog.get(id)["attention"][0] == signal);
        }
        let (queue, shown) = (yog.ask("Agents.Attention", &[]), cli(&["attention"]).ok());
        for (row, (_, id, why)) in queue.items().iter().zip(expected) {
            assert_eq!(row.text("id"), id);
            assert_contains(row.text("why"), why);
            assert_contains(&shown, why);
            assert_contains(&shown, &row.text("last_said")[..30]);
        }
        assert_eq!(queue.items().len(), 13);
        assert!(queue.items()[8..].iter().all(|row| row["attention"] == json!(["done"])));
        assert_eq!(yog.bus.property("Manager.Attention"), 13);

        let page = |options| yog.bus.call("Agents.Attention", &[], options);
        assert_eq!(page(json!({"workspace": "west"})).column("id"), west.ids);
        assert_eq!(page(json!({"after": queue[1]["handle"], "limit": 2})).items(), &queue.items()[2..4]);
    });
}

#[test]
fn a_seen_mark_mail_or_flag_stays_quiet_across_a_restart_until_there_is_a_new_one() {
    session(|| {
        let world = World::lay("old", 1);
        let (yog, agent) = (Yog::without_provider(obey), "agent0");
        let raise_all = || {
            world.mark("conflicted", 0);
            world.mark("notify", 0);
            leave_mail(world.inbox(0), "hello");
            cli(&["flag", agent]).ok();
        };
        raise_all();
        yog.await_agent(agent, json!({"attention": ["conflicted", "flagged", "notify", "mail", "done"]}));
        let one_less = cli(&["seen", agent, "--signal", "notify"]).json();
        assert_has(&one_less, json!({"attention": ["conflicted", "flagged", "mail", "done"]}));
        seen(&yog, agent);

        yog.stop_server();
        std::fs::remove_dir_all(cache()).unwrap();
        assert_eq!(yog.ask("Agents.Attention", &[]), json!([]));

        world.reply(0, "More.");
        raise_all();
        await_true("each signal to come back", || {
            let raised = yog.get(agent)["attention"].clone();
            ["conflicted", "flagged", "notify", "mail"].iter().all(|signal| raised.items().contains(&json!(signal)))
        });
    });
}

#[test]
fn each_new_ending_raises_its_signal_again_after_it_was_seen() {
    session(|| {
        let yog = Yog::ready();
        let agent = yog.start("say hello");
        assert_has(&yog.finish(&agent), json!({"attention": ["done"], "last_said": "Done."}));
        for (text, signal) in [("again", "done"), ("fail", "stopped")] {
            seen(&yog, &agent);
            yog.message(&agent, text);
            assert_has(&yog.rest(&agent), json!({"attention": [signal]}));
        }
        seen(&yog, &agent);
        yog.ask("Agents.Nudge", &[&agent]);
        assert_has(&yog.rest(&agent), json!({"attention": ["stopped"]}));
    });
}

#[test]
fn a_root_is_done_only_when_no_descendant_runs_or_is_parked() {
    session(|| {
        let (gate, held) = Gate::pair();
        let yog = Yog::scripted(move |request| match request.goal() {
            "help" => after(&held).then(say("Helped.")),
            _ => obey(request),
        });
        let changes = yog.bus.listen("Agents.Changed");
        let root = yog.start("delegate: help");
        let child = yog.await_child(&root);
        yog.await_agent(&root, json!({"state": "quiescent", "busy": true, "attention": []}));

        gate.open();
        assert_has(&yog.finish(&root), json!({"attention": ["done"]}));
        assert_has(&yog.get(&child), json!({"attention": []}));
        let last = changes.await_record(json!({"handle": root, "attention": ["done"]}));
        assert_eq!(last["input_tokens"], yog.get(&root)["input_tokens"], "it was done before it read the result");
        assert_eq!(raised(&changes), [format!("{root} [\"done\"]")]);

        hold(&workspace("home"), yog.get(&child).text("id"), HELD);
        yog.await_agent(&root, json!({"attention": [], "waits_for": child}));
        assert_eq!(yog.ask("Agents.Attention", &[]).column("handle"), [&child]);
    });
}

#[test]
fn a_stop_that_the_operator_asked_for_never_raises_anything() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let changes = yog.bus.listen("Agents.Changed");
        let (parent, working) = (yog.start("delegate: hang"), yog.start_in(&repo, &format!("run: {PAUSE}")));
        yog.model.await_prompt("hang");
        yog.await_agent(&parent, json!({"state": "quiescent"}));
        repo.await_pause();
        yog.message(&working, "left waiting");

        yog.stop(&parent);
        yog.stop(&working);
        systemd::await_no_drivers();
        changes.await_record(json!({"handle": working, "state": "stopped"}));
        assert_eq!(raised(&changes), [""; 0]);
        yog.stop_server();
        assert_eq!(yog.ask("Agents.Attention", &[]), json!([]));
        assert_has(&yog.ask("Manager.Status", &[]), json!({"failed_ops": 0}));
    });
}

#[test]
fn a_workflow_raises_notify_and_budget() {
    session(|| {
        let yog = Yog::ready();
        yog.ask("Workspaces.Create", &["home"]);
        yog.edit_config("default", "workflow.yaml", |text| {
            text.replace("- deliver_result", "- deliver_result\n  - notify_ui")
                .replace("max_depth:", "max_total_tokens: 400\n  max_depth:")
        });
        let agent = yog.start("delegate: help");
        yog.await_child(&agent);
        assert!(yog.rest(&agent)["attention"].items().contains(&json!("notify")));

        // Each call uses 110 tokens, so these spend what is left.
        for text in ["more", "and more"] {
            seen(&yog, &agent);
            yog.message(&agent, text);
            yog.rest(&agent);
        }
        assert_has(&yog.get(&agent), json!({"attention": ["budget"], "state": "quiescent"}));
        cli(&["wait", &agent]).exits(3);
    });
}

#[test]
fn ack_quiets_one_failed_op_or_all_and_keeps_their_rows() {
    session(|| {
        let yog = Yog::ready();
        let unacked = || yog.bus.call("Manager.Ops", &[], json!({"unacked": true}));
        yog.rest(&yog.start("fail"));
        yog.rest(&yog.start("fail"));
        let failed = await_some("two failed ops", || Some(unacked()).filter(|rows| rows.items().len() == 2));
        assert_contains(&cli(&["status"]).ok(), "2 failed ops");

        cli(&["ack", &failed[0].text("id").to_lowercase()]).ok();
        yog.stop_server();
        assert_eq!(unacked().items(), &failed.items()[1..]);
        yog.ask("Manager.Ack", &[]);
        assert_has(&yog.ask("Manager.Status", &[]), json!({"failed_ops": 0}));
        assert_eq!(yog.bus.call("Manager.Ops", &[], json!({"failed": true})), failed);

        yog.rest(&yog.start("fail"));
        await_true("a new failure to count", || unacked().column("verb") == ["agent.exit"]);
    });
}

#[test]
fn steering_an_agent_raises_nothing_on_the_way() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let changes = yog.bus.listen("Agents.Changed");
        let agent = yog.start_in(&repo, "hang");
        yog.model.await_prompt("hang");
        yog.ask("Agents.Interrupt", &[&agent, &format!("run: {PAUSE}")]);
        repo.await_pause();
        yog.ask("Agents.Interrupt", &[&agent, "say hello"]);
        yog.finish(&agent);
        for _ in 0..3 {
            yog.message(&agent, "again");
            yog.finish(&agent);
        }
        changes.await_record(json!({"attention": ["done"], "input_tokens": yog.get(&agent)["input_tokens"]}));
        assert_eq!(raised(&changes), [format!("{agent} [\"done\"]")]);
    });
}
