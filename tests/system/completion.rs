//! The result of an agent's detached job: it is delivered exactly once, and until then the agent is not done.

use crate::support::jobs::{await_no_jobs, handle_after, results_of, until};
use crate::support::systemd::{SERVER, count_processes, property};
use crate::support::*;

/// How often the agent has heard of the job's end, once nothing more can be on its way.
fn times_delivered(dialogue: &Dialogue, job: &str) -> usize {
    await_no_jobs();
    dialogue.yog.crash_server();
    dialogue.yog.ask("Agents.Scan", &["home"]);
    dialogue.yog.message(&dialogue.agent, "anything else?");
    let request = dialogue.request();
    assert_eq!(request.prompt(), "anything else?");
    results_of(&request, job).len()
}

/// Whether a tool call is waiting for the job. No record on the bus shows that.
fn is_being_polled(job: &str) -> bool {
    let db = rusqlite::Connection::open(state().join("state.db")).unwrap();
    db.query_row("SELECT reader IS 'call' FROM jobs WHERE handle = ?", [job], |row| row.get(0)).unwrap()
}

#[test]
fn a_result_wakes_its_agent_once_with_the_server_down_and_until_then_it_is_not_done() {
    session(|| {
        let dialogue = Dialogue::begin();
        let Dialogue { yog, repo, agent, .. } = &dialogue;
        let changes = yog.bus.listen("Agents.Changed");
        let command = format!("echo building; {}; seq 5000; exit 2", until("go"));
        let detached = dialogue.call("bash", json!({"command": command, "wait": 3}));
        assert!(detached.starts_with("building\n"), "a running job has no exit code: {detached}");
        assert_lacks(&yog.transcript(agent).to_string(), "Exit code");
        let job = handle_after(&detached, "still running as job ");
        dialogue.end_turn();
        systemd::await_no_drivers();
        yog.await_agent(agent, json!({"state": "quiescent", "busy": true, "attention": []}));
        cli(&["wait", agent, "--timeout", "0.1"]).exits(124);
        let record = yog.job(&job);
        assert_eq!(record["agent"], **agent);
        assert_eq!(property(record.text("unit"), "Slice"), format!("yog-home-{agent}.slice"));
        assert!(changes.all().iter().all(|signal| signal[0]["attention"] == json!([])), "{:?}", changes.all());

        yog.stop_server();
        repo.write("go", "");
        let woken = dialogue.request();
        for part in
            [&format!("Job {job} has ended"), "building\n1\n", "read_tool_output", "5000\n", "exited with 2", "CPU"]
        {
            assert_contains(woken.prompt(), part);
        }
        assert_contains(&dialogue.bash("echo $((6 * 7))x"), "42x");
        assert_eq!(property(SERVER, "ActiveState"), "inactive");
        assert_has(&dialogue.finish(), json!({"attention": ["done"]}));
        assert_eq!(times_delivered(&dialogue, &job), 1);
    });
}

#[test]
fn a_result_that_the_model_has_read_is_not_sent_again() {
    session(|| {
        let dialogue = Dialogue::begin();
        let polled = dialogue.detach(&format!("{}; echo built", until("go")));
        assert_contains(&dialogue.call("job", json!({"action": "poll", "job": polled})), "still running");
        dialogue.reply(call("job", json!({"action": "poll", "job": polled, "wait": 600})));
        await_true("the poll to begin", || is_being_polled(&polled));
        dialogue.repo.write("go", "");
        assert_contains(&dialogue.result(), "built");

        // This one ends while the model thinks, so its result is in the inbox when the poll comes.
        let late = dialogue.detach(&format!("{}; echo tested", until("again")));
        dialogue.repo.write("again", "");
        await_no_jobs();
        assert_contains(&dialogue.call("job", json!({"action": "poll", "job": late})), "tested");

        let killed = dialogue.detach("sleep 951");
        assert_contains(&dialogue.call("job", json!({"action": "kill", "job": killed})), "exited with");
        // Unless the model says, a command is waited for longer than `yog run` waits.
        assert_contains(&dialogue.call("bash", json!({"command": "sleep 4; echo in time"})), "in time");
        assert_has(&dialogue.finish(), json!({"attention": ["done"]}));
        assert_eq!(times_delivered(&dialogue, &polled), 0);
        assert_lacks(&dialogue.request().everything(), "has ended: ");
    });
}

#[test]
fn results_that_come_during_a_model_call_or_race_with_a_poll_arrive_once_each() {
    session(|| {
        let dialogue = Dialogue::begin();
        let (during, by_operator) = (dialogue.detach(&until("go")), dialogue.detach("sleep 952"));
        dialogue.repo.write("go", "");
        cli(&["job", "kill", &by_operator]).ok();
        await_no_jobs();
        dialogue.end_turn();
        let request = dialogue.request();
        assert_eq!([&during, &by_operator].map(|job| results_of(&request, job).len()), [1, 1]);
        assert_contains(results_of(&request, &by_operator)[0], "it was ended by");

        // The waits straddle the time that a job takes, so some calls get the result and some just miss it.
        let waits = [0.0, 0.02, 0.04, 0.06, 0.09, 0.13, 0.2, 0.4];
        let calls = waits.map(|wait| call("bash", json!({"command": format!("true {wait}"), "wait": wait})));
        dialogue.reply(calls.into_iter().reduce(Reply::then).unwrap());
        dialogue.request();
        await_no_jobs();
        dialogue.bash("echo last");
        let conversation = dialogue.request().everything();
        for job in dialogue.yog.ask("Jobs.List", &[]).column("handle") {
            assert_eq!(conversation.matches(&format!("[job {job} exited")).count(), 1, "{job}");
        }
    });
}

#[test]
fn a_child_is_not_finished_while_its_job_is_due_and_then_its_parent_gets_its_answer() {
    session(|| {
        let yog = Yog::scripted(|request| match (request.goal(), request.round()) {
            ("build", _) if request.prompt().contains("has ended") => say("The build passed."),
            ("build", 0) => call("bash", json!({"command": until("go"), "wait": 0})),
            ("build", _) => say("Waiting for the build."),
            _ => obey(request),
        });
        let repo = Repo::new("project");
        let parent = yog.start_in(&repo, "delegate: build");
        let child = yog.await_child(&parent);
        await_true("the child to wait", || yog.transcript(&child).to_string().contains("Waiting for the build."));
        yog.await_agent(&parent, json!({"state": "quiescent", "busy": true, "attention": []}));
        let job = yog.bus.call("Jobs.List", &[], json!({"agent": child}))[0].text("handle").to_owned();

        yog.stop_server();
        repo.write("go", "");
        let request = yog.model.await_prompt("The build passed.");
        assert_eq!((request.goal(), results_of(&request, &job).len()), ("delegate: build", 0));
        assert_has(&yog.finish(&parent), json!({"attention": ["done"]}));
        assert_eq!(results_of(&yog.model.requests_for("build").pop().unwrap(), &job).len(), 1);
        assert_lacks(&yog.transcript(&parent).to_string(), "Waiting for the build.");
        assert!(yog.model.requests().iter().all(|request| !request.everything().contains("await_jobs")));
    });
}

#[test]
fn a_stop_ends_the_jobs_of_a_resting_agent_and_their_results_wake_nobody() {
    session(|| {
        let dialogue = Dialogue::begin();
        let Dialogue { yog, agent, .. } = &dialogue;
        let job = dialogue.detach("trap '' TERM HUP; setsid sleep 953 & sleep 953");
        dialogue.call("bash", json!({"command": "sleep 953", "tty": true, "wait": 0}));
        let operators = yog.launch("sleep 954", json!({}));
        dialogue.end_turn();
        await_true("the commands to run", || count_processes("sleep 953") == 3);
        systemd::await_no_drivers();

        let (calls, stopped) = (
            dialogue.model_calls(),
            json!({"state": "stopped", "stop_reason": "operator", "busy": false, "attention": []}),
        );
        assert_has(&yog.stop(agent), stopped.clone());
        assert_eq!((count_processes("sleep 953"), count_processes("sleep 954")), (0, 1));
        assert_has(&yog.job(&job), json!({"reason": "killed"}));
        yog.bus.refused("Refused", "Jobs.Restart", &[&job], json!({}));
        yog.ask("Jobs.Kill", &[&operators]);
        await_no_jobs();
        yog.ask("Agents.Scan", &["home"]);
        systemd::await_no_drivers();
        assert_has(&yog.get(agent), stopped);
        assert_eq!((dialogue.model_calls(), times_delivered(&dialogue, &job)), (calls, 1));
    });
}

#[test]
fn a_job_outlives_a_killed_driver_and_its_result_waits_for_the_operator() {
    session(|| {
        let dialogue = Dialogue::begin();
        let Dialogue { yog, repo, agent, .. } = &dialogue;
        dialogue.reply(bash(&format!("{PAUSE}; echo survived")));
        repo.await_pause();
        systemd::kill(yog.get(agent).text("unit"));
        systemd::await_no_drivers();
        let job = yog.ask("Jobs.List", &[])[0].text("handle").to_owned();
        repo.resume();
        assert_has(&yog.await_exit(&job), json!({"exit": 0, "output": "survived\n"}));
        await_no_jobs();
        assert_has(&yog.rest(agent), json!({"state": "stopped", "stop_reason": "crash"}));
        assert_eq!(dialogue.model_calls(), 1);

        yog.ask("Agents.Nudge", &[agent]);
        assert_contains(results_of(&dialogue.request(), &job)[0], "survived");
        dialogue.finish();
        assert_eq!(times_delivered(&dialogue, &job), 1);
    });
}

#[test]
fn an_agent_hears_of_a_restarted_job_once_and_of_a_killed_host() {
    session(|| {
        let dialogue = Dialogue::begin();
        let Dialogue { yog, agent, .. } = &dialogue;
        let job = dialogue.detach("echo up; sleep 955");
        dialogue.end_turn();
        systemd::await_no_drivers();
        yog.ask("Jobs.Restart", &[&job]);
        let unit = yog.await_output(&job, "up")["unit"].clone();
        assert_has(&yog.get(agent), json!({"state": "quiescent", "busy": true}));

        systemd::kill(unit.as_str().unwrap());
        assert_contains(dialogue.request().prompt(), "SIGKILL");
        dialogue.finish();
        assert_eq!(times_delivered(&dialogue, &job), 1);
    });
}
