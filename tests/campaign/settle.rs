//! What an operator does after the storm, with nothing but yog's own verbs.

use std::time::{Duration, Instant};

use crate::Stage;
use crate::support::*;

/// Has every stopped agent go on, and waits until all are at rest and the backlog is empty.
pub fn settle(stage: &Stage, yog: &Yog) {
    let (began, here) = (Instant::now(), json!({"directory": stage.project.dir()}));
    loop {
        // A task's agent is the fleet's affair, unless it has paused the fleet.
        let paused_by = yog.ask("Tasks.Fleets", &[])[0]["paused_by"].clone();
        let mut agents = yog.list();
        agents.retain(|agent| {
            agent["busy"] == true
                || agent["state"] == "stopped" && agent["task"].is_null()
                || agent["handle"] == paused_by
        });
        let board = yog.bus.call("Tasks.Board", &[], here.clone());
        let open = Vec::from_iter(board.items().iter().filter(|task| task["column"] != "closed"));
        if agents.is_empty() && open.is_empty() {
            break;
        }
        assert!(
            began.elapsed() < Duration::from_secs(150),
            "these do not come to rest:\n{}\n{}",
            json!(agents),
            json!(open)
        );
        for agent in agents.iter().filter(|agent| agent["state"] == "stopped") {
            // Something else may have woken it since.
            let _ = yog.bus.try_call("Agents.Nudge", &[agent.text("handle")], json!({}));
        }
        std::thread::sleep(Duration::from_millis(500));
    }
    yog.bus.call("Tasks.StopFleet", &[], here);
    await_true("every job to end", || yog.bus.call("Jobs.List", &[], json!({"state": "running"})).items().is_empty());
    println!("Everything was at rest {:.0?} after the storm.", began.elapsed());
}
