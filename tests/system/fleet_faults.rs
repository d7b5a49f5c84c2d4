//! A fleet whose server is killed, whose agents fail, or whose provider turns it away.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::support::tasks::{Backlog, title, work};
use crate::support::*;

#[test]
fn a_fleet_that_is_killed_again_and_again_starts_and_delivers_each_task_once() {
    session(|| {
        let shop = Backlog::new();
        let names = ["a", "b", "c", "d"];
        let ids = names.map(|name| shop.add(name));
        shop.fleet(2, true);
        // Each falls beside another step: a claim, the next start, and a delivery.
        await_true("a claim", || shop.board().column("column").contains(&"claimed"));
        shop.yog.crash_server();
        for verb in ["task.close", "task.seal"] {
            ops::await_row(json!({"verb": verb}));
            shop.yog.crash_server();
        }
        for id in &ids {
            assert_eq!(shop.await_closed(id)["agents"].items().len(), 1);
        }
        let mut begun = shop.begun();
        begun.sort();
        assert_eq!(begun, names);
        assert_eq!(shop.delivered().len(), names.len());
        shop.assert_tidy();
    });
}

#[test]
fn a_gate_that_is_killed_after_its_commit_is_on_the_target_still_ends_in_one_delivery() {
    session(|| {
        let shop = Backlog::new();
        shop.yog.configure("fleet:\n  retry_after: 1ms\n");
        // git runs this once the branch has moved, which is before balls updates the checkout.
        let (hook, mark) = (shop.repo.path.join(".git/hooks/reference-transaction"), shop.repo.path.join(".git/moved"));
        let hold = format!("touch {}; sleep 999", mark.display());
        write_program(hook, &format!("if [ $1 = committed ] && grep -q refs/heads/main; then {hold}; fi"));
        shop.fleet(1, true);

        let mut delivered = Vec::new();
        for name in ["crashed", "cancelled"] {
            let id = shop.add(name);
            await_true("the target to move", || std::fs::remove_file(&mark).is_ok());
            delivered.push(format!("{name} [{id}]"));
            assert_eq!(shop.delivered(), delivered);
            let gate = shop.yog.ask("Jobs.Get", &[shop.task(&id).text("job")]);
            match name {
                "crashed" => systemd::kill(gate.text("unit")),
                _ => drop(cli(&["job", "kill", gate.text("handle")]).ok()),
            }
            shop.await_closed(&id);
            assert_eq!(shop.delivered(), delivered);
            assert_eq!(shop.repo.read(name), format!("{name}\n"));
            let verdicts = Value::from(ops::matching(json!({"judge": "gate", "task": id})));
            assert_contains(verdicts[0].text("reason"), "is on main already");
            assert_eq!(verdicts.column("verdict"), ["refuse", "pass"]);
        }
        assert_eq!(shop.begun(), ["crashed", "cancelled"]);
        shop.assert_tidy();
        assert_eq!(shop.repo.git(&["for-each-ref", "refs/yog"]), "");
    });
}

#[test]
fn failing_turns_are_capped_across_a_restart_and_neither_they_nor_empty_ones_are_closed() {
    session(|| {
        let shop = Backlog::scripted(|request| match (title(request), request.round()) {
            ("fails", 1) => http_error(400, "the scripted model refuses"),
            ("idles", _) => say("All done!"),
            _ => work(request),
        });
        shop.yog.configure("fleet:\n  retry_after: 200ms\n");
        let [fails, idles] = ["fails", "idles"].map(|name| shop.add(name));
        let failures = || {
            let requests = shop.yog.model.requests_for("fails");
            Vec::from_iter(requests.iter().filter(|request| request.round() == 1).map(|request| request.arrived))
        };
        shop.fleet(2, true);
        await_true("a second failure", || failures().len() >= 2);
        shop.yog.crash_server();
        shop.await_why(&fails, "gave up after 3 failures");
        assert_has(&shop.await_task(&fails, json!({"attention": ["stopped"]})), json!({"column": "claimed"}));
        assert_contains(shop.await_review(&idles).text("why"), "changed nothing");

        shop.yog.crash_server();
        let healthy = shop.add("healthy");
        shop.await_closed(&healthy);
        let [first, second, third] = failures()[..] else { panic!("{} tries", failures().len()) };
        assert!(second - first >= Duration::from_millis(200) && third - second >= Duration::from_millis(800));
        assert_eq!(shop.delivered(), [format!("healthy [{healthy}]")]);
    });
}

#[test]
fn a_failed_start_waits_for_its_next_try_across_a_restart_and_the_tries_are_capped() {
    session(|| {
        let shop = Backlog::new();
        let configure = |wait| {
            let project = format!("projects:\n  ~/shop:\n    setup: test -e {}/mended\n", shop.repo.dir());
            shop.yog.configure(&format!("fleet:\n  tries: 2\n  retry_after: {wait}\n{project}"));
        };
        configure("1h");
        let id = shop.add("work");
        shop.fleet(1, true);
        shop.await_why(&id, "tried again");
        shop.yog.crash_server();
        shop.assert_tidy();
        assert_eq!(shop.task(&id)["agents"].items().len(), 1);

        configure("1ms");
        shop.await_why(&id, "gave up after 2 failures");
        shop.assert_tidy();
        assert_has(&shop.task(&id), json!({"column": "ready", "attention": ["review"]}));
        assert_eq!(shop.yog.ask("Agents.Attention", &[]).items().len(), 1);

        shop.repo.write("mended", "");
        shop.fleet(1, true);
        shop.await_closed(&id);
    });
}

#[test]
fn a_fleet_starts_nothing_while_the_remote_of_its_backlog_is_away() {
    session(|| {
        let shop = Backlog::new();
        shop.yog.configure("fleet:\n  sync_every: 500ms\n");
        let (id, remote, away) = (shop.add("work"), home().join("backlog.git"), home().join("away"));
        assert_contains(&shop.cli(&["task", "share", "../backlog.git"]).exits(1).said(), "not shared");
        shop.repo.git(&["init", "--quiet", "--bare", "../backlog.git"]);
        shop.cli(&["task", "share", "../backlog.git"]).ok();
        std::fs::rename(&remote, &away).unwrap();
        shop.fleet(1, false);
        assert_contains(shop.await_hold().text("why"), "cannot be reached");
        assert_has(&shop.task(&id), json!({"column": "ready", "agents": []}));
        std::fs::rename(&away, &remote).unwrap();
        shop.await_review(&id);

        let pushed = shop.repo.git(&["ls-remote", "../backlog.git"]);
        shop.cli(&["task", "share", "off"]).ok();
        shop.cli(&["task", "close", &id]).ok();
        assert_eq!(shop.repo.git(&["ls-remote", "../backlog.git"]), pushed);
    });
}

/// With two agents turned away at once, and a third task in the queue. `resume` gets the agent that has the news.
fn pauses_on(refusal: Reply, message: &str, resume: fn(&Backlog, &str)) {
    let ((gate, held), is_mended) = (Gate::pair(), Arc::new(AtomicBool::new(false)));
    let mended = is_mended.clone();
    let shop = Backlog::scripted(move |_| match mended.load(Ordering::Relaxed) {
        true => say("Done."),
        false => after(&held).then(refusal.clone()),
    });
    let ids = [1, 2, 3].map(|number| shop.add_with("work", json!({"priority": number})));
    shop.fleet(2, false);
    gate.await_arrivals(2);
    gate.open();
    let fleet = shop.await_hold();
    assert_contains(fleet.text("why"), message);
    ids[..2].iter().for_each(|id| drop(shop.await_why(id, message)));
    systemd::await_no_drivers();
    let calls = shop.yog.model.requests().len();

    shop.yog.crash_server();
    assert_eq!(shop.yog.ask("Agents.Attention", &[]).column("handle"), [fleet.text("paused_by")]);
    assert_has(&shop.task(&ids[2]), json!({"column": "ready", "agents": []}));
    assert_eq!(shop.yog.model.requests().len(), calls);

    is_mended.store(true, Ordering::Relaxed);
    resume(&shop, fleet.text("paused_by"));
    for id in &ids {
        assert_eq!(shop.await_review(id)["agents"].items().len(), 1);
    }
    assert_eq!(ops::matching(json!({"verb": "fleet.pause"})).len(), 1);
}

#[test]
fn a_refused_key_pauses_the_fleet_until_it_is_started_again() {
    session(|| pauses_on(http_error(401, "invalid x-api-key"), "invalid x-api-key", |shop, _| shop.fleet(2, false)));
}

#[test]
fn a_lack_of_credit_pauses_the_fleet_until_its_agent_gets_through() {
    session(|| {
        let error = json!({"type": "error", "error": {"type": "billing_error", "message": "Your balance is too low"}});
        pauses_on(raw(format!("event: error\ndata: {error}\n\n")), "Your balance is too low", |shop, agent| {
            drop(cli(&["nudge", agent]).dir(&shop.repo).ok())
        })
    });
}

#[test]
fn a_rate_limit_that_outlasts_the_retries_pauses_the_fleet() {
    session(|| {
        write_config("model_calls:\n  retry_for: 1s\n");
        pauses_on(http_error(429, "slow down"), "slow down", |shop, _| shop.fleet(2, false));
    });
}
