//! Projects whose Close makes a pull request.

use crate::support::tasks::Backlog;
use crate::support::*;

#[test]
fn close_runs_the_users_command_and_dependents_wait_for_a_merge_or_a_squash() {
    session(|| {
        let shop = Backlog::new();
        shop.repo.git(&["init", "--quiet", "--bare", "../origin.git"]);
        shop.repo.git(&["remote", "add", "origin", home().join("origin.git").to_str().unwrap()]);
        shop.settings(&[
            r#"pull_request: git push -q origin "$YOG_BRANCH" && echo "$YOG_TASK $YOG_TITLE $YOG_TARGET $GH_TOKEN" > ~/asked"#,
        ]);
        for (name, how) in [("merged", "--no-ff"), ("squashed", "--squash")] {
            let id = shop.add(name);
            let (dependent, branch) = (shop.add_with("next", json!({"needs": [id]})), format!("work/{id}"));
            shop.claim(&id).write(name, "");
            let proposed = shop.cli(&["task", "close", &id]).env("GH_TOKEN", "hush").json();
            assert_has(&proposed, json!({"column": "gated"}));
            assert_eq!(read(home().join("asked")), format!("{id} {name} main hush\n"));
            assert_contains(&shop.repo.git(&["ls-remote", "origin"]), &branch);

            shop.repo.write("unrelated", name);
            shop.repo.commit("Move the target");
            shop.yog.crash_server();
            assert!(!shop.repo.has(name));
            assert_has(&shop.task(&dependent), json!({"column": "blocked"}));
            shop.repo.git(&["merge", how, "--no-commit", &branch]);
            shop.repo.commit("Take the pull request");
            shop.await_closed(&id);
            assert_has(&shop.task(&dependent), json!({"column": "ready"}));
        }
        shop.assert_tidy();
    });
}

#[test]
fn a_failed_gate_or_command_leaves_the_task_to_be_closed_again() {
    session(|| {
        let shop = Backlog::new();
        shop.settings(&["pull_request: touch ~/asked; echo not logged in; test -e ~/logged-in"]);
        let id = shop.add("work");
        let worktree = shop.claim(&id);
        let close = || shop.cli(&["task", "close", &id]);
        assert_contains(&close().exits(1).said(), "no change");
        shop.gate("test -e fixed");
        worktree.write("work", "");
        assert_contains(&close().exits(1).said(), "pre-commit hook failed");
        assert!(!home().join("asked").exists());

        worktree.write("fixed", "");
        assert_contains(&close().exits(1).said(), "not logged in");
        assert_has(&shop.task(&id), json!({"column": "claimed", "attention": ["review"]}));
        write(home().join("logged-in"), "");
        assert_has(&close().json(), json!({"column": "gated"}));
    });
}

#[test]
fn a_fleet_proposes_its_work_and_starts_a_dependent_after_the_merge() {
    session(|| {
        let shop = Backlog::new();
        shop.settings(&[r#"pull_request: echo "$GH_TOKEN" >> ~/asked"#]);
        let first = shop.add("first");
        let second = shop.add_with("second", json!({"needs": [first], "body": "cp first second"}));
        shop.cli(&["fleet", "start", "--cap", "2", "--auto-close"]).env("GH_TOKEN", "hush").ok();
        shop.await_task(&first, json!({"column": "gated"}));
        assert_eq!(shop.begun(), ["first"]);
        shop.repo.git(&["merge", "--ff-only", &format!("work/{first}")]);
        shop.await_task(&second, json!({"column": "gated"}));
        assert_eq!(shop.worktree(&second).read("second"), "first\n");
        assert_eq!(read(home().join("asked")), "hush\nhush\n");
    });
}
