//! A fleet at work: its order, its cap, and its deliveries.

use std::sync::Arc;

use crate::support::tasks::{Backlog, title, work};
use crate::support::*;

fn is_return(request: &Request) -> bool {
    request.round() == 0 && request.prompt().contains("was not delivered")
}

#[test]
fn ready_tasks_start_by_priority_up_to_the_cap_and_review_holds_no_slot() {
    session(|| {
        let gates = Arc::new([(); 4].map(|()| Gate::default()));
        let held = gates.clone();
        let shop = Backlog::scripted(move |request| match title(request).parse::<usize>() {
            Ok(number) => after(&held[number]).then(say("Done.")),
            Err(_) => say("Done."),
        });
        let last = shop.add("3");
        let [_, first, _] = [2, 0, 1].map(|number| shop.add_with(&number.to_string(), json!({"priority": number})));
        let dependent = shop.add_with("dependent", json!({"priority": -1, "needs": [first]}));
        let started = || Value::from(ops::matching(json!({"verb": "agent.start", "client": "fleet"})));

        shop.fleet(2, false);
        gates[..2].iter().for_each(|gate| gate.await_arrivals(1));
        assert_eq!(shop.yog.list().len(), 2);
        assert_eq!(started()[0]["task"], first);
        gates[0].open();
        gates[2].await_arrivals(1);
        shop.await_review(&first);
        assert_has(&shop.task(&last), json!({"column": "ready"}));

        shop.cli(&["task", "close", &first]).ok();
        gates[1].open();
        gates[3].await_arrivals(1);
        assert_eq!(shop.begun()[2..], ["2", "dependent", "3"]);
        shop.await_review(&dependent);

        shop.cli(&["fleet", "stop"]).ok();
        let late = shop.add("late");
        gates.iter().for_each(Gate::open);
        shop.await_review(&last);
        assert_has(&shop.task(&late), json!({"column": "ready"}));
        assert_eq!(started().items().len(), 5);
    });
}

#[test]
fn auto_close_delivers_one_at_a_time_with_the_environment_of_whoever_started_the_fleet() {
    session(|| {
        let shop = Backlog::new();
        write_program(home().join("tools/only-here"), "echo $COLOUR");
        let busy = shop.repo.path.join(".git/busy");
        shop.gate(&format!("mkdir {0} && [ $(only-here) = teal ] && rmdir {0}", busy.display()));
        let [a, b] = ["a", "b"].map(|name| shop.add_with(name, json!({"body": format!("only-here > {name}")})));
        let both = shop.add_with("both", json!({"needs": [a, b], "body": "cat a b > both; only-here >> both"}));
        let fleet = shop.cli(&["fleet", "start", "--cap", "3", "--auto-close"]);
        fleet.path_first(&home().join("tools")).env("COLOUR", "teal").ok();
        shop.await_closed(&both);
        assert_eq!(shop.repo.read("both"), "teal\nteal\nteal\n");

        shop.yog.crash_server();
        shop.await_closed(&shop.add_with("late", json!({"body": "only-here > late"})));
        assert_eq!(shop.repo.read("late"), "teal\n");
        assert_eq!(shop.delivered().len(), 4);
        assert!(ops::matching(json!({"judge": "gate", "verdict": "refuse"})).is_empty());
        shop.assert_tidy();
        assert_eq!(shop.yog.ask("Agents.Attention", &[]), json!([]));
    });
}

#[test]
fn a_conflict_goes_back_to_the_agent_and_its_resolution_is_delivered() {
    session(|| {
        let (gate, held) = Gate::pair();
        let shop = Backlog::scripted(move |request| match is_return(request) {
            true => bash("grep -v '^[<=>]' README > both; mv both README; git add README"),
            false => after(&held).then(work(request)),
        });
        let id = shop.add_with("work", json!({"body": "echo agent > README"}));
        shop.fleet(1, true);
        gate.await_arrivals(1);
        shop.repo.write("README", "operator\n");
        shop.repo.commit("Move the target");
        gate.open();
        shop.await_closed(&id);
        assert_eq!(shop.repo.read("README"), "agent\noperator\n");
        assert_contains(shop.yog.model.last().prompt(), "Conflict in README");
        shop.assert_tidy();
    });
}

#[test]
fn a_failed_gate_goes_back_a_bounded_number_of_times_and_then_to_the_operator() {
    session(|| {
        let shop = Backlog::new();
        shop.yog.configure("fleet:\n  returns: 2\n");
        shop.gate("test -e mended || { echo lint found a fault; exit 1; }");
        let id = shop.add("work");
        shop.fleet(1, true);
        shop.await_why(&id, "gave up");
        let agent = shop.await_review(&id)["agents"][0].as_str().unwrap().to_owned();
        let returns = Vec::from_iter(shop.yog.model.requests().into_iter().filter(|request| is_return(request)));
        assert_eq!(returns.len(), 2);
        assert_contains(returns[1].prompt(), "lint found a fault");
        assert!(shop.delivered().is_empty());

        shop.yog.message(&agent, "run: touch mended");
        shop.await_closed(&id);
    });
}

#[test]
fn a_fleet_does_subtasks_first_and_delivers_them_with_their_parent() {
    session(|| {
        let shop = Backlog::new();
        let parent = shop.add_with("whole", json!({"body": "cat one two > whole", "priority": 0}));
        for part in ["one", "two"] {
            shop.add_with(part, json!({"parent": parent, "subtask": true}));
        }
        shop.fleet(3, true);
        shop.await_closed(&parent);
        assert_eq!(shop.delivered(), [format!("whole [{parent}]")]);
        assert_eq!(shop.repo.read("whole"), "one\ntwo\n");
        shop.assert_tidy();
    });
}

#[test]
fn a_task_whose_agent_is_stopped_stays_claimed_and_one_that_is_closed_outside_stops_its_agent() {
    session(|| {
        let shop = Backlog::scripted(|request| if title(request) == "hangs" { model::hang() } else { say("Done.") });
        let [id, next] =
            [("hangs", 1), ("next", 2)].map(|(title, rank)| shop.add_with(title, json!({"priority": rank})));
        let await_agent = |number: usize| {
            await_true("a request", || shop.yog.model.requests_for("hangs").len() > number);
            shop.task(&id)["attempts"][number].text("agent").to_owned()
        };
        shop.fleet(1, true);
        shop.yog.stop(&await_agent(0));
        shop.await_review(&next);
        assert_has(&shop.task(&id), json!({"column": "claimed", "attention": null, "job": null}));
        assert_eq!(shop.begun(), ["hangs", "next"]);

        shop.cli(&["task", "unclaim", &id]).ok();
        let second = await_agent(1);
        shop.cli(&["bl", "close", &id, "--as", shop.task(&id).text("claimant")]).ok();
        assert_has(&shop.yog.rest(&second), json!({"state": "stopped", "attention": []}));
    });
}

#[test]
fn the_ceiling_keeps_tasks_in_the_queue_until_it_is_raised() {
    session(|| {
        let shop = Backlog::scripted(|_| say("Done."));
        cli(&["price", PROVIDER, MODEL, "5000", "50000"]).ok();
        cli(&["ceiling", "0.5"]).ok();
        let [first, second] = [1, 2].map(|number| shop.add_with("work", json!({"priority": number})));
        shop.fleet(1, false);
        shop.await_review(&first);
        assert_contains(shop.await_hold().text("why"), "ceiling");
        assert_has(&shop.task(&second), json!({"column": "ready", "agents": []}));
        cli(&["ceiling", "off"]).ok();
        shop.await_review(&second);
    });
}
