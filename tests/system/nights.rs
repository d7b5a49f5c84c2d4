//! A fleet with nobody there: agents that wait for the operator, and the limits of a night.

use crate::support::tasks::{Backlog, title, work};
use crate::support::*;

/// The tasks `asks` and `pushes` park their agents first. Every task then writes a file.
fn parks(request: &Request) -> Reply {
    match (title(request), request.replies()) {
        ("asks", 0) => call("ask", json!({"question": "Which database?"})),
        ("pushes", 0) => bash("git push"),
        (name @ ("asks" | "pushes"), 1) => bash(&format!("touch {name}")),
        ("asks" | "pushes", _) => say("Done."),
        _ => work(request),
    }
}

fn add_in_order<const N: usize>(shop: &Backlog, titles: [&str; N]) -> [String; N] {
    std::array::from_fn(|at| shop.add_with(titles[at], json!({"priority": at})))
}

#[test]
fn an_agent_that_waits_frees_its_slot_and_once_answered_waits_for_one_also_across_a_restart() {
    session(|| {
        let (gate, held) = Gate::pair();
        let shop = Backlog::scripted(move |request| match title(request) {
            "slow" => after(&held).then(work(request)),
            _ => parks(request),
        });
        let yog = &shop.yog;
        let [asks, pushes, slow, last] = add_in_order(&shop, ["asks", "pushes", "slow", "last"]);
        shop.fleet(1, true);
        gate.await_arrivals(1);
        shop.await_idle("its only slot is taken");
        let [asker, pusher] = [&asks, &pushes].map(|id| shop.await_agent(id));
        assert_contains(&cli(&["message", &asker, "SQLite"]).exits(0).stderr, "once its fleet has a free slot");
        yog.answer(&pusher, "refuse", "call");
        yog.crash_server();
        for agent in [&asker, &pusher] {
            yog.await_agent(
                agent,
                json!({"doing": "waits for a free slot in its fleet", "busy": true, "attention": []}),
            );
        }
        assert_eq!(systemd::units("yog-agent-*").len(), 1);

        gate.open();
        for id in [&asks, &pushes, &slow, &last] {
            shop.await_closed(id);
        }
        // No agent's model calls came between another's, and the new task came last.
        let mut turns = Vec::from_iter(yog.model.requests().iter().map(|request| title(request).to_owned()));
        turns.dedup();
        turns[3..5].sort();
        assert_eq!(turns, ["asks", "pushes", "slow", "asks", "pushes", "last"]);
        shop.await_idle("no task is open");
    });
}

#[test]
fn past_max_waiting_an_agent_keeps_its_slot_and_an_unattended_fleet_refuses_with_a_reason() {
    session(|| {
        let shop = Backlog::scripted(parks);
        let tasks = add_in_order(&shop, ["asks", "pushes", "last"]);
        shop.cli(&["fleet", "start", "--cap", "1", "--auto-close", "--max-waiting", "1"]).ok();
        shop.await_idle("--max-waiting");
        assert_contains(
            &cli(&["fleet", "list"]).ok(),
            "It starts nothing now: its only slot is taken, 1 by waiting for you",
        );
        assert_eq!(shop.begun(), ["asks", "pushes"]);

        let started = shop.cli(&["fleet", "start", "--cap", "1", "--auto-close", "--unattended", "--until-empty"]).ok();
        assert_contains(&started, "unattended, so held calls and questions are refused");
        for id in &tasks {
            shop.await_closed(id);
        }
        assert_contains(&shop.yog.model.requests_for("asks")[1].everything(), "Take the most likely reading");
        assert_contains(shop.yog.model.requests_for("pushes")[1].last_result(), "nobody can approve it");
        assert_contains(ops::await_row(json!({"verb": "fleet.stop"})).text("summary"), "no task is open");
        assert_eq!(shop.yog.ask("Tasks.Fleets", &[]), json!([]));
    });
}

#[test]
fn stopping_a_fleet_lets_an_answered_agent_go_on_and_stopping_the_agent_takes_it_out_of_the_queue() {
    session(|| {
        let shop = Backlog::scripted(|request| if title(request) == "hangs" { model::hang() } else { parks(request) });
        let [asks, pushes, _] = add_in_order(&shop, ["asks", "pushes", "hangs"]);
        shop.fleet(1, true);
        shop.yog.model.await_request("the third agent", |request| title(request) == "hangs");
        let [asker, pusher] = [&asks, &pushes].map(|id| shop.await_agent(id));
        shop.yog.message(&asker, "SQLite");
        shop.yog.answer(&pusher, "refuse", "call");
        assert_has(&shop.yog.stop(&pusher), json!({"state": "stopped", "queued": null}));
        shop.cli(&["fleet", "stop"]).ok();
        shop.await_review(&asks);
        assert_eq!(shop.yog.model.requests_for("pushes").len(), 1);
    });
}

#[test]
fn a_fleet_keeps_to_its_tag_and_its_total_budget_and_names_the_command_that_goes_on() {
    session(|| {
        let shop = Backlog::new();
        let unpriced =
            shop.cli(&["fleet", "start", "--cap", "1", "--tag", "none", "--total-budget", "1"]).exits(0).stderr;
        assert!(unpriced.contains("has no price") && unpriced.contains("no open task has the tag none"), "{unpriced}");
        // Each model call costs $0.11, and each task takes two.
        cli(&["price", PROVIDER, MODEL, "1000", "1000"]).ok();
        let other = shop.add_with("other", json!({"priority": 0}));
        let [a, b, c] = [1, 2, 3].map(|n| shop.add_with(&format!("t{n}"), json!({"priority": n, "tags": ["Night"]})));
        let flags = ["--cap", "1", "--auto-close", "--tag", "night", "--total-budget", "0.3", "--until-empty"];
        let started = shop.cli(&["fleet", "start"]).args(&flags).ok();
        assert_contains(&started, "In force: 1 agent at once; 16 more may wait for you; a total budget of $0.30");
        shop.await_closed(&a);
        let parked = shop.yog.await_signal(&shop.await_agent(&b), "budget");
        shop.await_idle("$0.33 of the fleet's total budget of $0.30 is spent");
        assert_has(&shop.task(&c), json!({"column": "ready"}));

        sh(&parked["next"][0].as_str().unwrap().replace("USD", "1")).ok();
        shop.await_closed(&b);
        shop.await_closed(&c);
        assert_contains(ops::await_row(json!({"verb": "fleet.stop"})).text("summary"), "1 without the fleet's tags");
        assert_has(&shop.task(&other), json!({"column": "ready", "agents": []}));
    });
}

#[test]
fn the_total_budget_of_a_stopped_fleet_still_binds_its_agents() {
    session(|| {
        let (gate, held) = Gate::pair();
        let shop = Backlog::scripted(move |request| after(&held).then(bash(&format!("touch {}", request.round()))));
        cli(&["price", PROVIDER, MODEL, "1000", "1000"]).ok();
        let tasks = ["a", "b"].map(|name| shop.add(name));
        shop.cli(&["fleet", "start", "--cap", "2", "--total-budget", "0.44"]).ok();
        gate.await_arrivals(2);
        shop.cli(&["fleet", "stop"]).ok();
        gate.open();
        for id in &tasks {
            shop.yog.await_signal(&shop.await_agent(id), "budget");
        }
        assert_eq!(shop.yog.model.requests().len(), 4);
    });
}

#[test]
fn a_message_to_an_agent_whose_work_waits_for_review_waits_for_a_slot_too() {
    session(|| {
        let (gate, held) = Gate::pair();
        let shop =
            Backlog::scripted(
                move |request| if title(request) == "slow" { after(&held).then(work(request)) } else { work(request) },
            );
        let [first, _] = add_in_order(&shop, ["first", "slow"]);
        shop.fleet(1, false);
        gate.await_arrivals(1);
        let agent = shop.await_agent(&first);
        assert_has(&shop.yog.message(&agent, "run: touch more"), json!({"queued": true}));
        gate.open();
        shop.yog.finish(&agent);
        assert!(shop.worktree(&first).has("more"));
    });
}
