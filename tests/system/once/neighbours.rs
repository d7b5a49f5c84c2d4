//! What is cut short, slow, broken or old leaves the rest alone.

use super::{database, texts};
use crate::support::tasks::Backlog;
use crate::support::view::cache;
use crate::support::*;

#[test]
fn a_start_that_is_killed_in_its_checkout_and_never_repeated_leaves_nothing() {
    session(|| {
        let shop = Backlog::new();
        let (id, hook) = (shop.add("work"), shop.repo.pause_in_hook("post-checkout"));
        for options in [json!({"worktree": true}), json!({"task": id})] {
            let mut options = options;
            options["directory"] = shop.repo.dir().into();
            let start =
                std::thread::spawn(move || Bus::connect().try_call("Agents.Start", &["say hello"], options).is_ok());
            hook.await_pause();
            shop.yog.crash_server();
            assert!(!start.join().unwrap());

            await_true("the start to be taken back", || {
                texts("SELECT id FROM requests WHERE digest = 'step'").is_empty()
            });
            assert_eq!((shop.yog.list(), shop.task(&id).text("column")), (Vec::new(), "ready"));
            assert_eq!(systemd::units("yog-step-*"), [""; 0]);
            assert_eq!(shop.repo.git(&["branch", "--format=%(refname:short)"]), "main");
            assert_eq!(shop.repo.git(&["worktree", "list"]).lines().count(), 1);
            std::fs::remove_file(hook.path.join("paused")).unwrap();
        }
    });
}

#[test]
fn the_cli_waits_for_a_slow_service_and_for_an_action_that_outlasts_a_reply_and_says_on_what() {
    session(|| {
        let shop = Backlog::new();
        let hook = shop.repo.pause_in_hook("post-checkout");
        shop.yog.stop_server();
        // The start and the first reply together take longer than the 25 s that D-Bus clients usually wait.
        systemd::override_server("ExecStartPre=sleep 7");
        let start = shop.cli(&["start", "--worktree", "--json", "say hello"]).spawn();
        hook.await_pause();
        await_true("word of the wait", || start.stderr().contains("Agents.Start goes on, and waits on yog-step-"));
        hook.resume();
        shop.yog.finish(start.finish().expect_exit(0).json().text("handle"));
        assert_eq!(Value::from(ops::matching(json!({"verb": "agent.start"}))).column("client").len(), 1);
    });
}

#[test]
fn an_answer_takes_effect_for_the_others_when_one_parked_agent_cannot_be_woken() {
    session(|| {
        let yog = Yog::ready();
        let [broken, answered, other] = [(); 3].map(|()| {
            let agent = yog.start("run: git push");
            yog.await_held(&agent);
            agent
        });
        let no_driver = format!(
            "CREATE TRIGGER no_driver BEFORE INSERT ON runs WHEN new.agent = '{broken}' BEGIN SELECT raise(ABORT, 'no'); END"
        );
        database().execute_batch(&no_driver).unwrap();
        yog.answer(&answered, "refuse", "workspace");
        yog.finish(&answered);
        await_true("the other agent to go on", || {
            yog.get(&other)["state"] == "quiescent" && yog.get(&other)["held"].is_null()
        });
        await_true("the journal to say why", || {
            journal::everything().contains(&format!("Agent {broken} stays parked"))
        });
    });
}

#[test]
fn old_requests_and_letters_are_forgotten_while_the_server_runs() {
    session(|| {
        let yog = Yog::ready();
        let agent = yog.start("say hello");
        for id in ["old", "new"] {
            yog.finish(&agent);
            yog.bus.call("Agents.Message", &[&agent, id], json!({"request_id": id}));
        }
        let age = "UPDATE mail SET at = 1 WHERE key = (SELECT op FROM requests WHERE id = 'old');
                   UPDATE requests SET at = 1 WHERE id = 'old'";
        database().execute_batch(age).unwrap();
        // The hourly round prunes through the same function.
        yog.ask("Manager.Reload", &[]);
        assert_eq!(texts("SELECT id FROM requests WHERE id IN ('old', 'new')"), ["new"]);
        assert_eq!(texts("SELECT key FROM mail"), texts("SELECT op FROM requests WHERE id = 'new'"));
    });
}

#[test]
fn a_search_index_that_cannot_be_written_is_kept_and_the_cause_is_logged() {
    session(|| {
        let yog = Yog::ready();
        yog.await_index();
        let index = rusqlite::Connection::open(cache().join("search-2.db")).unwrap();
        index.execute_batch("CREATE TABLE witness (it); BEGIN IMMEDIATE").unwrap();
        let note = yog.ask("Manager.Note", &["pelican"]);
        await_true("the cause in the journal", || journal::everything().contains("database is locked"));
        drop(index);

        await_true("the note to be found", || {
            yog.ask("Manager.Search", &["pelican"]).column("handle") == [note.text("handle")]
        });
        let index = rusqlite::Connection::open(cache().join("search-2.db")).unwrap();
        assert_eq!(index.table_exists(None, "witness"), Ok(true));
    });
}

#[test]
fn a_start_that_is_refused_leaves_an_earlier_claim_and_its_work_alone() {
    session(|| {
        let shop = Backlog::new();
        let id = shop.add("work");
        let agent = shop.start(&id);
        shop.yog.finish(&agent);
        shop.yog.ask("Agents.Delete", &[&agent]);
        // With no branch checked out, the task has none to be delivered to.
        shop.repo.git(&["checkout", "--quiet", "--detach"]);
        shop.refused("Refused", "Agents.Start", &[""], json!({"task": id}));
        assert!(shop.worktree(&id).has("work"));
    });
}

#[test]
fn a_task_whose_progress_cannot_be_read_says_so_and_the_others_are_delivered() {
    session(|| {
        let shop = Backlog::new();
        let broken = shop.add("broken");
        database().execute("UPDATE tasks SET progress = '{' WHERE id = ?", [&broken]).unwrap();
        shop.claim(&broken);
        let sound = shop.add("sound");
        shop.fleet(1, true);
        shop.await_closed(&sound);
        assert_contains(shop.task(&broken).text("why"), "damaged: `progress`");
        assert_has(&shop.call("Tasks.Unclaim", &[&broken], json!({})), json!({"why": null}));
    });
}

#[test]
fn a_file_tools_job_that_has_no_unit_and_no_end_is_ended_when_no_agent_runs() {
    session(|| {
        let yog = Yog::scripted(|_| call("glob", json!({"pattern": "*"})));
        // A new server looks for such jobs once by itself, after 21 seconds.
        std::thread::sleep(std::time::Duration::from_secs(23));
        let refusal = "CREATE TRIGGER full BEFORE UPDATE OF ended ON jobs WHEN new.ended IS NOT NULL
                       BEGIN SELECT RAISE(FAIL, 'the disk is full'); END";
        database().execute_batch(refusal).unwrap();
        let agent = yog.start("look around");
        let unended = || texts("SELECT handle FROM jobs WHERE ended IS NULL");
        await_true("the exit hook to fail", || journal::everything().contains("the disk is full"));
        await_true("the job's unit to go", || systemd::units("yog-job-*").is_empty());
        systemd::kill(yog.get(&agent).text("unit"));
        systemd::await_no_drivers();
        assert_eq!(unended().len(), 1);

        database().execute_batch("DROP TRIGGER full").unwrap();
        await_true("the job's end to be recorded", || unended().is_empty());
    });
}
