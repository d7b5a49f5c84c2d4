//! Agents that start from a task: their worktrees, their review, and their tool.

use crate::support::tasks::{Backlog, title};
use crate::support::*;

#[test]
fn an_agent_works_in_its_tasks_worktree_and_raises_review_until_the_task_is_closed() {
    session(|| {
        let shop = Backlog::new();
        cli(&["price", PROVIDER, MODEL, "5000", "50000"]).ok();
        let id = shop.add_with("Greet", json!({"body": format!("{PAUSE}; rm paused resume; echo hello > greeting")}));
        let agent = shop.cli(&["start", "--task", &id]).json().text("handle").to_owned();
        let worktree = shop.worktree(&id);
        worktree.await_pause();
        assert_eq!(
            shop.yog.model.last().goal().trim_end(),
            format!("Greet\n\n{}", shop.task(&id).text("body").trim_end())
        );
        assert_has(&shop.yog.get(&agent), json!({"task": id, "directory": worktree.dir()}));
        assert_has(&shop.board()[0]["attempts"][0], json!({"agent": agent, "state": "live"}));
        assert_contains(&shop.refused("Refused", "Tasks.Close", &[&id], json!({})), &agent);
        assert_contains(&shop.refused("Refused", "Agents.Start", &[""], json!({"task": id})), &agent);

        worktree.resume();
        assert_has(&shop.await_review(&id), json!({"column": "claimed", "agents": [agent]}));
        assert_has(&shop.yog.await_signal(&agent, "review"), json!({"attention": ["review"]}));
        assert!((shop.board()[0]["cost_usd"].as_f64().unwrap() - 2.0).abs() < 1e-6);
        assert_contains(&shop.cli(&["board"]).ok(), "$2.00");
        assert!(!shop.repo.has("greeting"));

        shop.yog.message(&agent, "run: echo world >> greeting");
        shop.yog.finish(&agent);
        shop.await_review(&id);
        assert_contains(&shop.cli(&["task", "diff", &id]).ok(), "+hello\n+world");
        assert_contains(&cli(&["attention"]).ok(), &format!("yog task diff {id} · yog task close {id}"));
        shop.cli(&["task", "close", &id]).ok();
        assert_eq!(shop.repo.read("greeting"), "hello\nworld\n");
        shop.yog.await_agent(&agent, json!({"attention": []}));
        shop.assert_tidy();
    });
}

#[test]
fn copy_and_setup_come_before_the_first_model_call_in_any_new_worktree() {
    session(|| {
        // What the worktree has when the model is called, which the model then says.
        let shop = Backlog::scripted(|request| {
            let briefing = request.messages().concat();
            let directory = briefing.split("tools start in ").nth(1).unwrap().split(". That").next().unwrap();
            say(&std::fs::read_to_string(format!("{directory}/built")).unwrap_or_default())
        });
        shop.repo.write(".gitignore", "built\n");
        shop.repo.commit("Ignore what is built");
        shop.repo.write(".env", "PORT=80");
        shop.settings(&[
            "copy: [.env]",
            "setup: ['cat .env > built', 'echo \" [$SOME_TOKEN]\" >> built; ! touch ~/stray']",
        ]);
        let id = shop.add("work");
        for args in [["--task", &id], ["--worktree", "hello"]] {
            let started = shop.cli(&["start"]).args(&args).env("SOME_TOKEN", "hush").json();
            assert_has(&shop.yog.finish(started.text("handle")), json!({"last_said": "PORT=80 []"}));
        }
        assert_eq!(shop.call("Tasks.Diff", &[&id], json!({})), json!([]));
        assert!(!shop.repo.has("built"));
    });
}

#[test]
fn a_start_that_fails_leaves_no_claim_and_no_worktree() {
    session(|| {
        let shop = Backlog::new();
        let id = shop.add("work");
        shop.cli(&["start", "--task", &id, "--model", "m", "--role", "nobody"]).exits(1);
        shop.settings(&["setup: echo no such package; exit 7"]);
        for args in [["--task", &id], ["--worktree", "hello"]] {
            let started = shop.cli(&["start"]).args(&args).run();
            // Start waits only so long for the setup. After that, the agent has the failure.
            let agent = shop.yog.list().into_iter().max_by_key(|agent| agent.number("created_usec")).unwrap();
            let failed = shop.yog.rest(agent.text("handle"));
            assert_contains(failed.text("failure"), "no such package");
            assert!(started.code == Some(1) || started.said().contains("setup is running"), "{}", started.said());
            shop.assert_tidy();
        }
        assert_has(&shop.task(&id), json!({"column": "ready", "claimant": null}));
        assert!(shop.yog.model.requests().is_empty());

        shop.settings(&["setup: 'true'"]);
        shop.start(&id);
        shop.await_review(&id);
    });
}

#[test]
fn an_agent_reads_its_task_adds_a_note_and_files_a_follow_up() {
    session(|| {
        let shop = Backlog::scripted(|request| match (title(request), request.round()) {
            ("work", 0) => call("task", json!({"action": "note", "text": "The cache is stale."})),
            ("work", 1) => call("task", json!({"action": "read"})),
            ("work", 2) => call("task", json!({"action": "create", "title": "Clear the cache", "body": "All of it."})),
            _ => say("Done."),
        });
        let id = shop.add_with("work", json!({"body": "The body."}));
        let agent = shop.start(&id);
        let task = shop.await_review(&id);
        assert_contains(task.text("body"), "The cache is stale.");
        let request = shop.yog.model.last();
        for part in [&id, "The body.", "The cache is stale."] {
            assert_contains(request.results()[1], part);
        }
        let follow_up = shop.call("Tasks.Board", &[], json!({"column": "blocked"}))[0].clone();
        assert_has(&follow_up, json!({"title": "Clear the cache", "blockers": [id]}));
        assert_contains(request.last_result(), follow_up.text("id"));
        assert_contains(ops::await_row(json!({"verb": "task.create", "task": follow_up["id"]})).text("client"), &agent);
        shop.cli(&["task", "close", &id]).ok();
        assert_has(&shop.task(follow_up.text("id")), json!({"column": "ready"}));

        shop.yog.finish(&shop.yog.start("no task"));
        assert!(shop.yog.model.last().tool("task").is_none());
    });
}
