//! The backlog: its verbs, its board, and the gate.

use crate::support::tasks::{Backlog, restore};
use crate::support::*;

#[test]
fn the_first_use_sets_balls_up_for_the_whole_project_and_pushes_nothing() {
    session(|| {
        let shop = Backlog::new();
        shop.repo.git(&["init", "--quiet", "--bare", "../origin.git"]);
        shop.repo.git(&["remote", "add", "origin", home().join("origin.git").to_str().unwrap()]);
        assert_contains(&shop.cli(&["task", "list"]).ok(), "No tasks");

        shop.repo.write("src/deep/file", "");
        shop.repo.commit("Add a folder");
        std::os::unix::fs::symlink(shop.repo.path.join("src"), home().join("link")).unwrap();
        let first = cli(&["task", "create", "first"]).dir(shop.repo.path.join("src/deep")).json();
        let second = cli(&["task", "create", "second", "-C", "link"]).json();
        let worktree = shop.claim(first.text("id"));
        let third = cli(&["task", "create", "third"]).dir(&worktree).json();
        for task in [&first, &second, &third] {
            assert_has(task, json!({"project": shop.repo.dir(), "column": "ready"}));
        }
        assert_eq!(cli(&["board", "-C", "link"]).json().items().len(), 3);

        worktree.write("work", "");
        shop.cli(&["task", "close", first.text("id")]).ok();
        assert_eq!(shop.repo.git(&["ls-remote", "origin"]), "");
    });
}

#[test]
fn tasks_that_are_created_in_parallel_all_arrive() {
    session(|| {
        let shop = Backlog::new();
        let commands = Vec::from_iter((0..8).map(|number| shop.cli(&["task", "create", &format!("task {number}")])));
        std::thread::scope(|threads| {
            for command in commands {
                threads.spawn(move || command.ok());
            }
        });
        assert_eq!(shop.board().items().len(), 8);
    });
}

#[test]
fn every_field_can_be_changed_and_each_change_is_a_row_with_what_bl_said() {
    session(|| {
        let shop = Backlog::new();
        let (parent, before) = (shop.add("parent"), shop.add("before"));
        let (title, body) = ("-p $$ ${HOME} %h 100%; Vec<T> && <b>x", "-t one\n+++\n--\n`two` \u{1F980}");
        let id = shop.add_with(title, json!({"body": body, "priority": -2, "tags": ["ui"], "needs": [before]}));
        let task = shop.task(&id);
        assert_has(&task, json!({"title": title, "priority": -2, "tags": ["ui"], "blockers": [before]}));
        assert_eq!(task.text("body").trim_end(), body);

        let update = |args: &[&str]| shop.cli(&["task", "update", &id]).args(args).json();
        assert_has(&update(&["--title", "renamed", "-p", "3"]), json!({"title": "renamed", "priority": 3}));
        assert_has(
            &update(&["-t", "db", "--no-tag", "ui", "--no-priority"]),
            json!({"tags": ["db"], "priority": null}),
        );
        assert_has(
            &update(&["--parent", &parent, "--no-needs", &before]),
            json!({"parent": parent, "column": "ready"}),
        );
        assert_has(&update(&["--no-parent", "--needs", &parent]), json!({"parent": null, "column": "blocked"}));
        update(&["--body", "new body"]);
        let noted = update(&["--note", "a remark"]);
        assert!(noted.text("body").starts_with("new body") && noted.text("body").contains("a remark"), "{noted}");

        let worktree = shop.claim(&before);
        shop.cli(&["task", "unclaim", &before]).ok();
        shop.cli(&["task", "close", &before]).ok();
        let row = |verb| ops::await_row(json!({"verb": verb, "task": before, "origin": "balls", "exit": 0}));
        assert_eq!(row("task.create").text("stdout"), before);
        assert_eq!(row("task.claim").text("stdout"), worktree.dir());
        for verb in ["task.unclaim", "task.close", "task.seal"] {
            assert_has(&row(verb), json!({"cwd": shop.repo.dir()}));
        }
        assert_eq!(ops::matching(json!({"verb": "task.update", "task": id, "exit": 0})).len(), 6);

        let once = || shop.add_with("once", json!({"request_id": "r1"}));
        assert_eq!(once(), once());
    });
}

#[test]
fn bl_and_yog_see_one_board_whose_outside_changes_are_signalled_and_searchable() {
    session(|| {
        let shop = Backlog::new();
        let changed = shop.yog.bus.listen("Tasks.Changed");
        let bl = |args: &[&str]| shop.cli(&["bl"]).args(args).ok().trim().to_owned();
        bl(&["prime", "--stealth"]);
        let outside = bl(&["create", "Fix the lexer", "--body", "It drops a zeugma."]);
        changed.await_record(json!({"id": outside, "column": "ready"}));
        let blocked = shop.add_with("blocked", json!({"needs": [outside]}));
        let urgent = shop.add_with("urgent", json!({"priority": 1}));
        for column in ["ready", "blocked"] {
            let own = shop.cli(&["board", "--column", column]).json();
            assert_eq!(shop.cli(&["bl", "list", "-s", column]).json().column("id"), own.column("id"));
        }
        assert_eq!(shop.board()[0]["id"], urgent);

        let hit = await_some("a hit", || shop.yog.ask("Manager.Search", &["zeugma"]).items().first().cloned());
        assert_has(&hit, json!({"kind": "task", "task": outside}));
        assert_has(&shop.yog.ask("Manager.Resolve", &[hit.text("handle")]), json!({"kind": "task", "id": outside}));

        bl(&["claim", &outside, "--as", "ada"]);
        changed.await_record(json!({"id": outside, "column": "claimed", "claimant": "ada"}));
        bl(&["close", &outside, "--as", "ada"]);
        changed.await_record(json!({"id": outside, "column": "closed"}));
        changed.await_record(json!({"id": blocked, "column": "ready"}));

        shop.yog.crash_server();
        bl(&["update", &urgent, "--title", "after the restart"]);
        changed.await_record(json!({"id": urgent, "title": "after the restart"}));
    });
}

#[test]
fn each_refusal_has_a_name_and_only_the_claimant_may_close() {
    session(|| {
        let shop = Backlog::new();
        let (first, none) = (shop.add("first"), || json!({}));
        let second = shop.add_with("second", json!({"needs": [first]}));
        shop.refused("NotFound", "Tasks.Claim", &["bl-zzzz"], none());
        shop.refused("NotFound", "Tasks.Create", &["x"], json!({"needs": ["bl-zzzz"]}));
        shop.refused("InvalidArgs", "Tasks.Create", &[" "], none());
        shop.refused("InvalidArgs", "Tasks.Create", &["two\nlines"], none());
        shop.refused("InvalidArgs", "Tasks.Create", &["x"], json!({"tags": ["two words"]}));
        shop.refused("LimitExceeded", "Tasks.Create", &["x"], json!({"body": "x".repeat(300_000)}));
        shop.refused("InvalidArgs", "Tasks.Update", &[&first], none());
        shop.refused("Refused", "Tasks.Update", &[&first], json!({"needs": [second]}));
        shop.refused("Refused", "Tasks.Unclaim", &[&first], none());
        shop.refused("InvalidArgs", "Tasks.StartFleet", &[], json!({"cap": 0}));
        shop.refused("NotFound", "Tasks.StopFleet", &[], none());
        shop.yog.bus.refused("InvalidArgs", "Tasks.Create", &["x"], json!({"directory": home()}));
        assert_contains(&shop.refused("Refused", "Tasks.Claim", &[&second], none()), &first);
        ops::await_row(json!({"verb": "task.claim", "task": second, "exit": 1, "error": "Refused"}));

        shop.call("Tasks.Claim", &[&first], json!({"actor": "ada"}));
        // `bl` itself lets anyone close at the second try.
        for method in ["Tasks.Claim", "Tasks.Close", "Tasks.Close", "Tasks.Unclaim"] {
            assert_contains(&shop.refused("Refused", method, &[&first], none()), "ada");
        }
        shop.refused("Refused", "Agents.Start", &[""], json!({"task": first}));
        shop.cli(&["task", "close", &first, "--as", "ada"]).ok();
        shop.refused("Refused", "Tasks.Close", &[&first], none());
        shop.call("Tasks.Claim", &[&second], json!({"actor": "ada"}));
        assert_has(&shop.cli(&["task", "close", &second, "--force"]).json(), json!({"column": "closed"}));
        shop.assert_tidy();
    });
}

#[test]
fn close_delivers_what_diff_shows_as_one_commit_of_the_users() {
    session(|| {
        let shop = Backlog::new();
        write(home().join(".gitconfig"), "[user]\nname = Ada\nemail = ada@example.org\n");
        let id = shop.add("Add things");
        let worktree = shop.claim(&id);
        worktree.write("committed", "one\n");
        worktree.write(".gitignore", "ignored\n");
        worktree.commit("Halfway");
        worktree.write("README", "Changed.\n");
        worktree.write("untracked", "two\n");
        worktree.write("ignored", "");
        shop.repo.write("elsewhere", "");
        shop.repo.commit("Move the target");

        let paths = [".gitignore", "README", "committed", "untracked"];
        assert_eq!(shop.call("Tasks.Diff", &[&id], json!({})).column("path"), paths);
        assert_contains(&shop.cli(&["task", "diff", &id]).ok(), "+two");
        shop.cli(&["task", "close", &id, "--note", "-"]).stdin("Because.").ok();
        assert_eq!(shop.repo.git(&["show", "--format=", "--name-only"]), paths.join("\n"));
        let commit = shop.repo.git(&["log", "-1", "--format=%an %ae %cn %ce%n%B"]);
        assert!(commit.starts_with(&format!("Ada ada@example.org Ada ada@example.org\nAdd things [{id}]")), "{commit}");
        assert_contains(&commit, "Because.");
        assert_eq!(shop.repo.git(&["rev-list", "--count", "main"]), "3");
        shop.assert_tidy();
    });
}

#[test]
fn the_gate_is_a_confined_job_with_a_verdict_whose_output_the_cli_shows() {
    session(|| {
        let shop = Backlog::new();
        let id = shop.add("work");
        let worktree = shop.claim(&id);
        worktree.write("work", "");
        write(home().join(".ssh/id_test"), "private-key");
        let keys = shop.yog.ask("Workspaces.Providers", &[])[0].text("key_file").to_owned();
        shop.gate(&format!(
            "busctl --user status org.yog.Yog1 && echo reached-the-bus
             cat {keys} ~/.ssh/id_test; touch ~/stray; echo \"[$COLOUR] [$SOME_TOKEN]\"
             until [ -e {}/.git/go ]; do sleep 0.05; done; test -e fixed",
            shop.repo.dir()
        ));
        let closing = shop.cli(&["task", "close", &id]).env("COLOUR", "teal").env("SOME_TOKEN", "hush").spawn();
        await_true("the gate's output", || closing.stderr().contains("[teal] []"));
        assert_contains(&shop.refused("Refused", "Tasks.Unclaim", &[&id], json!({})), "being closed");
        shop.repo.write(".git/go", "");
        let said = closing.finish().expect_exit(1).said();
        assert_contains(&said, "pre-commit hook failed");
        for secret in ["reached-the-bus", KEY, "private-key"] {
            assert_lacks(&said, secret);
        }
        assert!(!home().join("stray").exists() && shop.delivered().is_empty());
        assert_has(&shop.task(&id), json!({"column": "claimed"}));

        worktree.write("fixed", "");
        assert_has(&shop.cli(&["task", "close", &id]).json(), json!({"column": "closed"}));
        let verdicts = Value::from(ops::matching(json!({"verb": "verdict", "judge": "gate", "task": id})));
        assert_eq!(verdicts.column("verdict"), ["refuse", "pass"]);
        assert!(!home().join("stray").exists());
    });
}

#[test]
fn a_close_keeps_the_users_own_uncommitted_changes_and_waits_for_those_in_its_way() {
    session(|| {
        let shop = Backlog::new();
        let id = shop.add("work");
        shop.claim(&id).write("work", "done\n");
        shop.repo.write("README", "Mine.\n");
        shop.repo.write("notes", "Mine too.\n");
        shop.repo.write("staged", "");
        shop.repo.git(&["add", "staged"]);
        shop.repo.write("work", "In the way.\n");
        assert_contains(&shop.cli(&["task", "close", &id]).exits(1).said(), "uncommitted changes to work in");
        assert!(shop.delivered().is_empty());

        std::fs::remove_file(shop.repo.path.join("work")).unwrap();
        shop.cli(&["task", "close", &id]).ok();
        assert_eq!(shop.repo.git(&["status", "--porcelain"]), " M README\nA  staged\n?? notes");
        assert_eq!([shop.repo.read("README"), shop.repo.read("work")], ["Mine.\n", "done\n"]);
    });
}

#[test]
fn a_subtask_delivers_to_its_parent_which_is_gated_until_then() {
    session(|| {
        let shop = Backlog::new();
        let parent = shop.add("whole");
        let part = shop.add_with("part", json!({"parent": parent, "subtask": true}));
        shop.claim(&parent).write("whole", "");
        assert_has(&shop.task(&parent), json!({"column": "gated", "blockers": [part]}));
        assert_contains(&shop.refused("Refused", "Tasks.Close", &[&parent], json!({})), &part);

        shop.claim(&part).write("part", "");
        shop.cli(&["task", "close", &part]).ok();
        assert!(shop.delivered().is_empty());
        assert_eq!(shop.call("Tasks.Diff", &[&parent], json!({})).column("path"), ["part", "whole"]);
        shop.cli(&["task", "close", &parent]).ok();
        assert_eq!(shop.delivered(), [format!("whole [{parent}]")]);
        assert!(shop.repo.has("part") && shop.repo.has("whole"));
        shop.assert_tidy();
    });
}

#[test]
fn work_that_is_unclaimed_after_a_crash_can_be_recovered_as_yog_says() {
    session(|| {
        let shop = Backlog::new();
        let id = shop.add_with("work", json!({"body": "echo changed > README; echo new > untracked"}));
        shop.start(&id);
        shop.await_review(&id);
        shop.yog.crash_server();
        let said = shop.cli(&["task", "unclaim", &id]).exits(0).said();
        assert_has(&shop.task(&id), json!({"column": "ready", "worktree": null, "attention": null}));
        shop.assert_tidy();
        assert_contains(ops::await_row(json!({"verb": "task.unclaim"})).text("summary"), "git merge --squash");

        let worktree = shop.claim(&id);
        restore(&said, &worktree);
        assert_eq!([worktree.read("README"), worktree.read("untracked")], ["changed\n", "new\n"]);

        worktree.commit("Halfway");
        assert_contains(&shop.cli(&["task", "unclaim", &id]).exits(0).said(), &format!("work/{id}"));
        assert!(shop.claim(&id).has("untracked"));
    });
}
