//! What yog adds to litany before a new agent's first model call.

use std::time::{Duration, Instant};

use crate::samples::{at_most, interleaved, row};
use crate::support::*;

const ROUNDS: usize = 41;
const TARGET_MS: f64 = 50.0;
const GOAL: &str = "say hello";

pub fn run() {
    let (yog, repo) = (Yog::ready(), story::repository());
    // The first Start makes the workspace that both sides then use.
    yog.finish(&yog.start_in(&repo, GOAL));
    let workspace = data().join("workspaces/home");

    // Each run ends with the machine at rest, so that it costs the next one nothing.
    let until_request = |converse: &dyn Fn()| -> Duration {
        let (earlier, began) = (yog.model.requests().len(), Instant::now());
        converse();
        systemd::await_no_drivers();
        await_true("every agent to be at rest", || yog.bus.property("Manager.Running") == 0);
        yog.model.requests()[earlier].arrived - began
    };
    let bare = || until_request(&|| drop(cli(&["litany", "prompt", workspace.to_str().unwrap(), GOAL]).ok()));
    let through_yog = || {
        until_request(&|| {
            let earlier = yog.model.requests().len();
            let agent = yog.start_in(&repo, GOAL);
            // Asking yog before the request is in would take a core from what is being timed.
            await_true("the request", || yog.model.requests().len() > earlier);
            yog.finish(&agent);
        })
    };

    let [bare, through_yog] = interleaved(ROUNDS, [&bare, &through_yog]);
    bare.print("yog litany prompt");
    through_yog.print("Agents.Start");
    at_most("yog adds", through_yog.median() - bare.median(), "ms", TARGET_MS);
    row("ratio", through_yog.median() / bare.median(), "x", "");
}
