//! An agent that is at work when the machine goes down.

use crate::Check;
use crate::support::systemd::{SERVER, property};
use crate::support::*;

/// `tests/vm/guest` calls [`leave_running`] and ends the boot before each of these.
pub const CHECKS: &[Check] = &[
    ("power-cut", "after a power cut, an agent and its job read `reboot`, and it resumes", || {
        find_stopped("power-cut")
    }),
    ("shutdown", "after a shutdown, an agent and its job read `reboot`, and it resumes", || find_stopped("shutdown")),
];

pub fn leave_running(name: &str) {
    write_config("");
    let dialogue = Dialogue::begin_with(name, json!({"name": name}));
    dialogue.reply(bash(&format!("echo before the end; touch paused; sleep 1000")));
    dialogue.repo.await_pause();
    let jobs = dialogue.yog.bus.call("Jobs.List", &[], json!({"agent": name}));
    dialogue.yog.await_output(jobs[0].text("handle"), "before the end");
}

fn find_stopped(name: &str) {
    await_true("the service to start with the user's manager", || property(SERVER, "SubState") == "running");
    let yog = Yog { bus: Bus::connect(), model: Model::serve(obey) };
    let agent = yog.rest(name);
    let job = yog.await_exit(yog.bus.call("Jobs.List", &[], json!({"agent": name}))[0].text("handle"));
    println!("  the agent: {}; its job: {}", agent["failure"], job["failure"]);
    assert_eq!(job["output"], "before the end\n");
    assert_eq!(ops::matching(json!({"verb": "job.exit", "job": job["handle"]})).len(), 1);
    assert_eq!(ops::matching(json!({"verb": "agent.exit", "agent": agent["handle"]})).len(), 1, "it was not woken");

    yog.use_protocol(Protocol::Anthropic);
    assert_eq!(cli(&["resume"]).json()["resumed"], json!([agent["handle"]]));
    yog.finish(name);
    assert_eq!(jobs::results_of(&yog.model.last(), job.text("handle")).len(), 1);
    assert_has(&agent, json!({"state": "stopped", "stop_reason": "reboot"}));
    assert_eq!(agent["attention"][0], "stopped");
    assert_has(&job, json!({"reason": "reboot"}));
}
