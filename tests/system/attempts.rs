//! Several agents on one task.

use crate::support::tasks::{Backlog, restore};
use crate::support::*;

#[test]
fn attempts_on_different_models_are_compared_and_one_is_delivered() {
    session(|| {
        let shop = Backlog::scripted(|request| match (request.body.text("model"), request.round()) {
            ("terse", 0) => bash("echo terse > answer"),
            ("wordy", 0) => bash("seq 3 > answer; echo why > notes"),
            ("stuck", _) => model::hang(),
            _ => say("Done."),
        });
        cli(&["price", PROVIDER, "terse", "5000", "50000"]).ok();
        let id = shop.add("Answer");
        let fan = shop.cli(&["task", "fan", &id, "--model", "terse", "--model", "wordy", "--model", "stuck"]).json();
        let [terse, wordy, stuck] = fan["attempts"].column("agent")[..] else { panic!("{fan:#}") };
        assert_ne!(shop.yog.finish(terse)["directory"], shop.yog.finish(wordy)["directory"]);

        let attempts = shop.cli(&["task", "compare", &id]).json()["attempts"].clone();
        assert_has(&attempts[0], json!({"files": 1, "added_lines": 1}));
        assert_has(&attempts[1], json!({"files": 2, "added_lines": 4}));
        let table = shop.cli(&["task", "compare", &id]).ok();
        for part in ["terse", "wordy", "+4", "$2.00", "TIME"] {
            assert_contains(&table, part);
        }
        assert_contains(&shop.cli(&["task", "diff", &id, "--agent", wordy]).ok(), "+why");
        shop.refused("Ambiguous", "Tasks.Diff", &[&id], json!({}));
        assert_contains(&shop.refused("Refused", "Tasks.Close", &[&id], json!({})), "deliver");
        shop.refused("Refused", "Tasks.Deliver", &[stuck], json!({}));

        assert_has(&shop.cli(&["task", "deliver", terse]).json(), json!({"column": "closed"}));
        assert_eq!(shop.delivered(), [format!("Answer [{id}]")]);
        assert_eq!(shop.repo.read("answer"), "terse\n");
        shop.refused("Refused", "Tasks.Deliver", &[wordy], json!({}));
        let said = shop.cli(&["task", "retire", &id]).exits(0).said();
        assert_has(&shop.yog.rest(stuck), json!({"stop_reason": "operator"}));
        shop.assert_tidy();
        // Its answer would conflict with the delivered one.
        shop.repo.git(&["switch", "--quiet", "--detach", "HEAD^"]);
        restore(&said, &shop.repo);
        assert_eq!(shop.repo.read("notes"), "why\n");
    });
}

#[test]
fn retiring_every_attempt_gives_the_task_back() {
    session(|| {
        let shop = Backlog::new();
        let id = shop.add("work");
        shop.refused("InvalidArgs", "Tasks.Fan", &[&id], json!({"count": 17}));
        let fan = shop.call("Tasks.Fan", &[&id], json!({"count": 2}));
        let agents = fan["attempts"].column("agent");
        for agent in &agents {
            shop.yog.finish(agent);
        }
        assert_has(&shop.call("Tasks.Retire", &[&id], json!({"agent": agents[0]})), json!({"column": "claimed"}));
        shop.refused("Refused", "Tasks.Deliver", &[agents[0]], json!({}));
        assert_has(&shop.call("Tasks.Retire", &[&id], json!({})), json!({"column": "ready"}));
        shop.assert_tidy();
    });
}
