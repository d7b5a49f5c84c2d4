//! A fleet's own actions happen once, and one project's fleet never waits for another's.

use super::crashes::{self, Crashes};
use crate::support::tasks::Backlog;
use crate::support::*;

#[test]
fn a_fleet_that_is_killed_at_each_point_of_its_actions_takes_each_once() {
    session(|| {
        let shop = Backlog::scripted(|request| match request.round() {
            0 if request.prompt().contains("was not delivered") => bash("touch fixed"),
            _ => tasks::work(request),
        });
        crashes::restart_at_once();
        shop.gate("test -e fixed");
        shop.fleet(1, true);
        let crashes = Crashes::everywhere();
        shop.cli(&["task", "create", "work"]).ok();
        await_true("the task to be closed", || !ops::matching(json!({"verb": "task.seal"})).is_empty());

        let rows = Value::from(ops::matching(json!({"client": "fleet"})));
        assert_eq!(rows.column("verb"), ["agent.start", "task.close", "agent.message", "task.close"]);
        for row in rows.items() {
            assert!(row["exit"] == 0 && row["request_id"].is_string(), "{row}");
            assert!(crashes.first_result_of(row.text("id")).is_some(), "{row}");
        }
        assert_eq!((shop.yog.list().len(), shop.delivered().len()), (1, 1));
        shop.assert_tidy();
    });
}

#[test]
fn a_remote_that_hangs_holds_up_only_its_own_fleet_which_says_so_and_can_be_stopped() {
    session(|| {
        let mut shop = Backlog::new();
        shop.add("work");
        shop.repo.git(&["init", "--quiet", "--bare", "../backlog.git"]);
        shop.cli(&["task", "share", "../backlog.git"]).ok();
        // git waits for ever to read this.
        sh("rm config && mkfifo config").dir(home().join("backlog.git")).ok();
        shop.fleet(1, true);
        let hanging = std::mem::replace(&mut shop.repo, Repo::new("other"));

        let id = shop.add("work");
        shop.fleet(1, true);
        shop.await_closed(&id);
        await_true("the fleet to say why it waits", || {
            cli(&["fleet", "list"]).ok().contains("waits for the backlog's remote")
        });
        cli(&["fleet", "stop"]).dir(&hanging).ok();
        assert_eq!(shop.yog.ask("Tasks.Fleets", &[]).column("project"), [shop.repo.dir()]);
        assert_eq!(systemd::units("yog-bl-*").len(), 1, "the fetch hangs all the while");
    });
}

#[test]
fn a_remote_that_goes_away_between_two_fetches_costs_one_failed_start() {
    session(|| {
        let shop = Backlog::new();
        shop.yog.configure("fleet:\n  sync_every: 1h\n");
        let first = shop.add("first");
        shop.repo.git(&["init", "--quiet", "--bare", "../backlog.git"]);
        shop.cli(&["task", "share", "../backlog.git"]).ok();
        shop.fleet(3, false);
        shop.await_review(&first);
        std::fs::rename(home().join("backlog.git"), home().join("away")).unwrap();
        shop.add("second");
        shop.add("third");
        assert_contains(shop.await_hold().text("why"), "cannot be reached");
        assert_eq!(ops::matching(json!({"verb": "agent.start", "exit": 1})).len(), 1);
    });
}
