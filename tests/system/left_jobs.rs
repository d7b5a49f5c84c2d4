//! Servers that agents leave running, and the ports that keep those of two worktrees apart.

use crate::support::jobs::{SERVE, await_no_jobs};
use crate::support::tasks::{Backlog, title};
use crate::support::*;

#[test]
fn two_agents_leave_servers_on_ports_of_their_own_and_their_tasks_are_delivered() {
    session(|| {
        let (gate, held) = Gate::pair();
        let shop = Backlog::scripted(move |request| match request.round() {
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
