//! Servers that agents leave running, and the ports that keep those of two worktrees apart.

use crate::support::jobs::{SERVE, await_no_jobs, handle_after, until};
use crate::support::tasks::{Backlog, title};
use crate::support::*;

#[test]
fn two_agents_leave_servers_on_ports_of_their_own_and_their_tasks_are_delivered() {
    session(|| {
        let (gate, held) = Gate::pair();
        let shop = Backlog::scripted(move |request| match request.replies() {
            0 => call("bash", json!({"command": SERVE, "wait": 0})),
            1 => bash(&format!(
                "until (: < /dev/tcp/127.0.0.1/$YOG_PORT) 2> /dev/null; do sleep 0.1; done; echo $YOG_PORTS > {}",
                title(request)
            )),
            _ => after(&held).then(say("Done.")),
        });
        shop.yog.configure("jobs: {server_after: 1s}");
        // The agent's server must have made way for the gate's.
        shop.gate(r#"python3 -c "import socket; socket.create_server(('127.0.0.1', $YOG_PORT))""#);
        let tasks = ["a", "b"].map(|name| shop.add(name));
        shop.fleet(2, true);
        gate.await_arrivals(2);
        gate.open();
        for id in &tasks {
            shop.await_closed(id);
        }
        let [a, b] = ["a", "b"].map(|name| shop.repo.read(name));
        assert_ne!(a, b);
        assert_contains(&shop.yog.model.requests_for("a")[0].everything(), a.trim());
        assert_contains(ops::await_row(json!({"verb": "job.leave"})).text("summary"), "listens on a port");
        assert_eq!(shop.begun().len(), 2);
        await_no_jobs();
        shop.assert_tidy();
    });
}

#[test]
fn a_job_at_work_is_awaited_and_an_idle_one_is_left_and_still_wakes_its_agent() {
    session(|| {
        let dialogue = Dialogue::begin();
        let (yog, agent) = (&dialogue.yog, &dialogue.agent);
        yog.configure("jobs: {server_after: 400ms, idle_after: 3s}");
        let silent = dialogue.detach("until [ -e go ]; do sleep 1; done");
        let printing = dialogue.detach("until [ -e built ]; do echo compiling; sleep 0.1; done");
        dialogue.end_turn();
        ops::await_row(json!({"verb": "job.leave", "job": silent}));
        let record = yog.await_agent(agent, json!({"jobs_due": 1}));
        assert_has(&record, json!({"busy": true, "attention": []}));
        assert_contains(record.text("doing"), &format!("waits for job {printing}"));

        dialogue.repo.write("built", "");
        let record = dialogue.finish();
        assert_has(&record, json!({"attention": ["done"]}));
        assert_contains(record.text("doing"), &format!("left job {silent} running"));
        dialogue.repo.write("go", "");
        assert_eq!(jobs::results_of(&dialogue.request(), &silent).len(), 1);
    });
}

#[test]
fn an_agent_is_warned_once_before_a_fleet_ends_its_job_and_no_job_holds_a_slot_for_ever() {
    session(|| {
        let shop = Backlog::scripted(|request| {
            let is_warned = request.prompt().contains("still runs");
            match (title(request), request.round()) {
                ("waits", 0) if is_warned => {
                    call("job", json!({"action": "poll", "job": handle_after(request.prompt(), "job "), "wait": 600}))
                }
                ("waits", 0) => {
                    call("bash", json!({"command": format!("{SERVE} & {}; touch whole", until("go")), "wait": 0}))
                }
                ("prints", 0) => {
                    call("bash", json!({"command": "while sleep 0.1; do touch half; date; done", "wait": 0}))
                }
                _ => say("Done."),
            }
        });
        shop.yog.configure("fleet: {job_wait: 1s}\njobs: {server_after: 400ms}");
        let [waits, prints] = ["waits", "prints"].map(|name| shop.add(name));
        shop.fleet(2, true);
        shop.await_closed(&prints);
        assert_eq!(shop.yog.model.requests_for("prints").len(), 4);
        ops::await_row(json!({"verb": "job.leave", "agent": shop.await_agent(&waits)}));
        shop.worktree(&waits).write("go", "");
        shop.await_closed(&waits);
        assert!(shop.repo.has("whole"));
    });
}

#[test]
fn a_left_job_that_ends_after_its_fleet_wakes_an_agent_that_is_still_within_the_total_budget() {
    session(|| {
        let shop = Backlog::scripted(|request| match request.replies() {
            0 => call("bash", json!({"command": "until [ -e go ]; do sleep 1; done", "wait": 0})),
            1 => say("Done."),
            number => bash(&format!("touch {number}")),
        });
        shop.yog.configure("jobs: {server_after: 400ms, idle_after: 1s}");
        cli(&["price", PROVIDER, MODEL, "1000", "1000"]).ok();
        let id = shop.add("work");
        shop.cli(&["fleet", "start", "--cap", "1", "--total-budget", "0.33", "--until-empty"]).ok();
        ops::await_row(json!({"verb": "fleet.stop"}));
        shop.worktree(&id).write("go", "");
        shop.yog.await_signal(&shop.await_agent(&id), "budget");
        assert_eq!(shop.yog.model.requests().len(), 3);
    });
}
