//! The gate: what it runs, what it says of that, and the commit that it delivers.

use crate::support::clients::CHECKOUT;
use crate::support::tasks::{Backlog, kept_folder};
use crate::support::*;

fn verdicts(id: &str) -> Value {
    ops::matching(json!({"verb": "verdict", "judge": "gate", "task": id})).into()
}

#[track_caller]
fn last_reason(id: &str) -> String {
    verdicts(id).column("reason").last().unwrap().to_string()
}

/// A claimed task with one committed and one loose file.
fn task_with_work(shop: &Backlog) -> (String, Repo) {
    let id = shop.add("work");
    let worktree = shop.claim(&id);
    worktree.write("committed", "one\n");
    worktree.git(&["add", "committed"]);
    worktree.git(&["commit", "--quiet", "--no-verify", "--message", "Halfway"]);
    worktree.write("loose", "two\n");
    (id, worktree)
}

#[test]
fn the_hook_sees_the_whole_change_staged_and_what_it_stages_is_delivered_and_tested() {
    session(|| {
        let shop = Backlog::new();
        let (id, worktree) = task_with_work(&shop);
        shop.repo.write("elsewhere", "");
        shop.repo.commit("Move the target");
        shop.gate(
            "git diff --cached --check || exit
            echo staged: $(git diff --cached --name-only)
            echo 2 > loose; git add loose",
        );
        shop.settings(&["gate: ['grep 2 loose && test -e elsewhere', 'touch report; git add report']"]);
        worktree.write("committed", "one \n");
        worktree.git(&["commit", "--quiet", "--no-verify", "--all", "--message", "Add a blank"]);
        assert_contains(&shop.cli(&["task", "close", &id]).exits(1).said(), "trailing whitespace");
        assert_eq!(worktree.git(&["status", "--short", "--branch"]), format!("## work/{id}"));

        worktree.write("committed", "one\n");
        let said = shop.cli(&["task", "close", &id]).exits(0).said();
        assert_contains(&said, "staged: committed loose\n");
        assert_contains(&said, "not delivered, because it appeared during the checks: report");
        assert_eq!(shop.repo.git(&["show", "--format=", "--name-only"]), "committed\nloose");
        assert_eq!(shop.repo.read("loose"), "2\n");
        assert_eq!(
            last_reason(&id),
            "the work passed the pre-commit hook and `grep 2 loose && test -e elsewhere` and \
             `touch report; git add report`"
        );
        shop.assert_tidy();
    });
}

#[test]
fn a_check_can_write_neither_the_users_checkout_nor_their_branch() {
    session(|| {
        let shop = Backlog::new();
        let (id, _) = task_with_work(&shop);
        let (top, before) = (shop.repo.dir(), shop.repo.git(&["rev-parse", "main"]));
        shop.settings(&[&format!(
            "gate: touch {top}/stray; git -C {top} add -A; git update-ref refs/heads/main work/{id}"
        )]);
        let cause = match Form::of_this_session() {
            Form::Namespaces => "Read-only file system",
            Form::Landlock => "Permission denied",
        };
        assert_contains(&shop.cli(&["task", "close", &id]).exits(1).said(), &format!("stray': {cause}"));
        assert!(!shop.repo.has("stray"));
        assert_eq!(shop.repo.git(&["rev-parse", "main"]), before);
    });
}

#[test]
fn a_target_that_moves_during_the_checks_is_merged_in_and_checked_again() {
    session(|| {
        let shop = Backlog::new();
        let (id, worktree) = task_with_work(&shop);
        let wait = format!("echo waiting; until [ -e {}/.git/go ]; do sleep 0.05; done", shop.repo.dir());
        shop.settings(&[&format!("gate: '{wait}; ! test -e breaks'")]);
        let closing = shop.cli(&["task", "close", &id]).spawn();
        await_true("the check to run", || closing.stderr().contains("waiting\n"));
        shop.repo.write("breaks", "");
        shop.repo.commit("Break the work");
        shop.repo.write(".git/go", "");
        assert_contains(&closing.finish().expect_exit(1).said(), "main has moved");
        assert!(shop.delivered().is_empty() && worktree.has("breaks"));
    });
}

#[test]
fn a_gate_that_is_killed_ends_its_check_and_leaves_the_worktree_on_its_branch() {
    session(|| {
        let shop = Backlog::new();
        let (id, worktree) = task_with_work(&shop);
        shop.settings(&["gate: echo waiting; sleep 999"]);
        let closing = shop.cli(&["task", "close", &id]).spawn();
        await_true("the check to run", || closing.stderr().contains("waiting\n"));
        cli(&["job", "kill", shop.task(&id).text("job")]).ok();
        closing.finish().expect_exit(1);
        assert!(systemd::units("yog-step-*").is_empty());
        assert_eq!(worktree.git(&["status", "--short", "--branch"]), format!("## work/{id}"));
        assert_eq!(worktree.git(&["log", "--format=%s"]), format!("work [{id}]\nHalfway\nBegin"));
    });
}

#[test]
fn a_check_that_exists_and_cannot_run_refuses_the_delivery() {
    session(|| {
        let shop = Backlog::new();
        shop.repo.write(".husky/pre-commit", "true\n");
        shop.repo.commit("Add a hook");
        let (id, worktree) = task_with_work(&shop);
        let hook = ".git/hooks/pre-commit";
        for (fault, words) in [
            (format!("echo true > {hook}"), "is not executable"),
            (format!("echo '#!/no/such/python' > {hook}; chmod +x {hook}"), "pre-commit hook failed"),
            (format!("echo \"echo Can\\'t find lefthook in PATH\" > {hook}"), "cannot run"),
            (format!("ln -sf nowhere {hook}"), "a link to nothing"),
            (format!("rm {hook}; git config core.hooksPath .husky/_"), ".husky/_/pre-commit is missing"),
            (
                format!("mkdir .husky/_; ln -s /bin/true .husky/_/pre-commit; rm {}/.husky/*", worktree.dir()),
                "deletes it",
            ),
        ] {
            sh(&fault).dir(&shop.repo).ok();
            shop.cli(&["task", "close", &id]).exits(1);
            assert_contains(&last_reason(&id), words);
        }
        shop.repo.git(&["config", "--unset", "core.hooksPath"]);
        shop.settings(&["gate: no-such-program"]);
        assert_contains(
            &shop.cli(&["task", "close", &id]).exits(1).said(),
            "`no-such-program` failed, for want of a program",
        );
        assert!(shop.delivered().is_empty());
    });
}

#[test]
fn with_no_check_the_verdict_says_so_and_a_closing_fleet_warns() {
    session(|| {
        let shop = Backlog::new();
        let setting = "`projects.PATH.gate`";
        let fleet = |extra: &[&str]| shop.cli(&["fleet", "start", "--cap", "1"]).args(extra).exits(0).stderr;
        assert_lacks(&fleet(&[]), setting);
        assert_contains(&fleet(&["--auto-close"]), setting);
        let id = shop.add("work");
        shop.await_closed(&id);
        assert_has(&verdicts(&id)[0], json!({"verdict": "pass"}));
        assert!(last_reason(&id).starts_with("nothing was checked") && last_reason(&id).contains(setting));

        shop.gate("true");
        assert_lacks(&fleet(&["--auto-close"]), setting);
    });
}

#[test]
fn attention_shows_the_failing_lines_and_work_that_weakens_its_own_checks() {
    session(|| {
        let shop = Backlog::new();
        write_program(shop.repo.path.join("check"), "seq 100; echo 'FAILED test_add: 1 != 3'; seq 100; exit 1");
        for file in ["tests/test_add.py", "tests/test_moved.py"] {
            shop.repo.write(file, "");
        }
        shop.repo.commit("Add tests");
        shop.settings(&["gate: ./check"]);
        let id =
            shop.add_with("work", json!({"body": "rm tests/test_add.py; mkdir unit; mv tests/test_moved.py unit"}));
        let agent = shop.start(&id);
        shop.await_review(&id);
        assert_contains(
            shop.yog.get(&agent).text("why"),
            "ready for review; its work deletes tests (tests/test_add.py)",
        );

        shop.cli(&["task", "close", &id]).exits(1);
        let attention =
            await_some("the failure", || Some(cli(&["attention"]).ok()).filter(|text| text.contains("failed")));
        for part in ["`./check` failed with status 1", "│ FAILED test_add: 1 != 3", "│ 100", "deletes tests"] {
            assert_contains(&attention, part);
        }

        shop.yog.message(&agent, "run: echo true > check");
        assert!(shop.yog.finish(&agent)["failing_lines"].is_null());
        let said = shop.cli(&["task", "close", &id]).exits(0).said();
        for text in [said, last_reason(&id)] {
            assert_contains(&text, "the work changes the gate's own hook or scripts (check)");
        }

        let id = shop.add_with("unseen", json!({"body": "rm -r unit"}));
        shop.fleet(1, true);
        let agent = shop.await_closed(&id)["agents"][0].as_str().unwrap().to_owned();
        assert_contains(shop.yog.await_signal(&agent, "flagged").text("why"), "deletes tests (unit/test_moved.py)");
    });
}

#[test]
fn the_commit_and_the_pull_request_have_the_tasks_body_and_the_agents_summary() {
    session(|| {
        let summary = "# Summary\n\nAdded `work`; $(nothing) else.";
        let shop = Backlog::scripted(move |request| match request.round() {
            0 => bash("echo $RANDOM > work"),
            _ => say(summary),
        });
        write_program(
            shop.repo.path.join(".git/hooks/commit-msg"),
            "grep -q ^feat $1 && printf '\\nReviewed: no\\n' >> $1",
        );
        let finished = |title| {
            let id = shop.add_with(title, json!({"body": "Because it is missing."}));
            shop.start(&id);
            shop.await_review(&id);
            id
        };
        let (id, body) = (finished("Add work"), format!("Because it is missing.\n\n{summary}\n\nReviewed: no"));
        assert_contains(
            &shop.cli(&["task", "close", &id]).exits(1).said(),
            "commit-msg hook failed with status 1; `yog task",
        );
        shop.cli(&["task", "update", &id, "--title", "feat: add work"]).ok();
        shop.cli(&["task", "close", &id]).ok();
        assert_eq!(shop.repo.git(&["log", "-1", "--format=%B"]), format!("feat: add work [{id}]\n\n{body}"));

        shop.settings(&[r#"pull_request: printf %s "$YOG_BODY" > ~/asked"#]);
        shop.cli(&["task", "close", &finished("feat: more")]).ok();
        assert_eq!(read(home().join("asked")), body);
    });
}

#[test]
fn husky_runs_lint_staged_on_the_whole_change() {
    session(|| {
        let shop = Backlog::new();
        let repo = &shop.repo;
        repo.write(".gitignore", "node_modules\n");
        repo.write(".husky/pre-commit", "lint-staged\n");
        repo.write("package.json", r#"{"lint-staged": {"*.js": ["node --check", "sed -i s/var/let/"]}}"#);
        repo.commit("Add hooks");
        let modules = format!("ln -s {CHECKOUT}/target/tools/node/node_modules .");
        sh(&format!(
            "{modules}; node_modules/.bin/husky; echo mine >> README; git -c user.name=a -c user.email=a@b stash"
        ))
        .dir(repo)
        .ok();
        // husky's installer cannot write the config from a worktree, and exits with 0 all the same.
        shop.settings(&[&format!("setup: {modules} && node_modules/.bin/husky")]);
        let id = shop.add_with("work", json!({"body": "echo 'var (' > sum.js"}));
        let agent = shop.start(&id);
        shop.await_review(&id);
        assert_contains(&shop.cli(&["task", "close", &id]).env("HUSKY", "0").exits(1).said(), "SyntaxError");

        shop.yog.message(&agent, "run: echo 'var a;' > sum.js");
        shop.yog.finish(&agent);
        shop.cli(&["task", "close", &id]).ok();
        assert_eq!(
            (repo.read("sum.js"), last_reason(&id)),
            ("let a;\n".into(), "the work passed the pre-commit hook".into())
        );
        assert_eq!(repo.git(&["show", "--format=", "--name-only"]), "sum.js");
        assert_eq!(repo.git(&["stash", "list"]).lines().count(), 1);
        shop.assert_tidy();
    });
}

#[test]
fn pre_commit_checks_the_files_of_the_whole_change() {
    session(|| {
        let shop = Backlog::new();
        let hook = "{id: no-todo, name: no todo, language: pygrep, entry: TODO, files: committed}";
        shop.repo.write(".pre-commit-config.yaml", format!("repos: [{{repo: local, hooks: [{hook}]}}]\n"));
        shop.repo.commit("Add hooks");
        let (id, _) = task_with_work(&shop);
        assert_contains(&shop.cli(&["task", "close", &id]).exits(0).said(), "its hook is not installed");

        sh("pre-commit install").dir(&shop.repo).ok();
        let id = shop.add("more");
        let worktree = shop.claim(&id);
        worktree.write("committed", "TODO\n");
        worktree.git(&["commit", "--quiet", "--no-verify", "--all", "--message", "Leave it"]);
        assert_contains(&shop.cli(&["task", "close", &id]).exits(1).said(), "committed:1:TODO");
        worktree.write("committed", "done\n");
        assert_contains(&shop.cli(&["task", "close", &id]).exits(0).said(), "Passed");
        shop.assert_tidy();
    });
}

#[test]
fn what_is_delivered_is_what_the_commands_checked_and_nothing_that_they_made() {
    session(|| {
        let shop = Backlog::new();
        let (id, worktree) = task_with_work(&shop);
        shop.gate("echo fixed > committed");
        shop.settings(&["gate: date > report; echo fixed > loose; grep fixed committed"]);
        assert_contains(&shop.cli(&["task", "close", &id]).exits(1).said(), "changed loose, so what it checked is not");
        assert!(shop.delivered().is_empty() && worktree.has("report"));
        shop.cli(&["task", "close", &id]).ok();
        assert_eq!(shop.repo.git(&["show", "--format=", "--name-only"]), "committed\nloose");
        assert_eq!([shop.repo.read("committed"), shop.repo.read("loose")], ["fixed\n"; 2]);
    });
}

#[test]
fn a_hook_that_the_project_has_not_committed_yet_runs_and_is_not_delivered() {
    session(|| {
        let shop = Backlog::new();
        let (id, worktree) = task_with_work(&shop);
        write_program(shop.repo.path.join(".githooks/pre-commit"), "test -e fixed");
        shop.repo.git(&["config", "core.hooksPath", ".githooks"]);
        shop.repo.git(&["add", ".githooks"]);
        assert_contains(&shop.cli(&["task", "close", &id]).exits(1).said(), "pre-commit hook failed");
        worktree.write("fixed", "");
        shop.cli(&["task", "close", &id]).ok();
        assert_eq!(shop.repo.git(&["show", "--format=", "--name-only"]), "committed\nfixed\nloose");
    });
}

#[test]
fn ignored_files_are_neither_overwritten_nor_leaked_nor_dropped_unsaid() {
    session(|| {
        let shop = Backlog::new();
        shop.repo.write(".gitignore", ".env\nlocal.cfg\nlib/\n");
        shop.repo.commit("Ignore some");
        sh("echo mine | tee .env > local.cfg").dir(&shop.repo).ok();
        shop.settings(&["copy: [.env]"]);
        let body = "echo lib/ > .gitignore; echo theirs > local.cfg; mkdir lib; echo code > lib/util.py";
        let id = shop.add_with("work", json!({"body": body}));
        shop.start(&id);
        shop.await_review(&id);
        assert_contains(&shop.cli(&["task", "close", &id]).exits(1).said(), "uncommitted changes to local.cfg in");
        assert_eq!(shop.repo.read("local.cfg"), "mine\n");

        sh("rm local.cfg").dir(&shop.repo).ok();
        let said = shop.cli(&["task", "close", &id]).exits(0).said();
        assert_eq!(shop.repo.git(&["show", "--format=", "--name-only"]), ".gitignore\nlocal.cfg");
        assert_contains(&said, "not delivered, because git ignores it: lib");
        assert_eq!(read(kept_folder(&said).join("lib/util.py")), "code\n");
    });
}

#[test]
fn text_that_looks_like_a_conflict_and_an_edit_that_git_was_told_to_overlook_are_delivered() {
    session(|| {
        let shop = Backlog::new();
        let (id, worktree) = task_with_work(&shop);
        worktree.git(&["update-index", "--assume-unchanged", "README"]);
        worktree.write("README", "Overlooked.\n");
        shop.repo.write("loose", "other\n");
        shop.repo.write("manual", "<<<<<<< ours\n>>>>>>> theirs\n");
        shop.repo.commit("Move the target");
        assert_contains(&shop.cli(&["task", "close", &id]).exits(1).said(), "conflicts with main, in loose;");
        worktree.write("loose", "both\n");
        worktree.git(&["add", "loose"]);
        shop.cli(&["task", "close", &id]).ok();
        assert_eq!([shop.repo.read("README"), shop.repo.read("loose")], ["Overlooked.\n", "both\n"]);
    });
}

#[test]
fn without_the_sandbox_the_gate_checks_and_delivers_all_the_same() {
    session(|| {
        let shop = Backlog::new();
        shop.yog.configure(&format!(
            "sandbox: {{enabled: false}}\nprojects:\n  {}: {{gate: touch ~/ran}}\n",
            shop.repo.dir()
        ));
        let (id, _) = task_with_work(&shop);
        shop.cli(&["task", "close", &id]).ok();
        assert!(home().join("ran").exists() && shop.repo.has("loose"));
        shop.assert_tidy();
    });
}

#[test]
fn an_ignored_file_is_in_the_way_of_a_folder_and_one_in_a_folder_is_in_the_way_of_a_link() {
    session(|| {
        let shop = Backlog::new();
        shop.repo.write("data/schema", "");
        shop.repo.commit("Add data");
        sh("printf 'my.db\\n/result\\n' >> .git/info/exclude; echo mine | tee data/my.db > result")
            .dir(&shop.repo)
            .ok();
        for (work, mine) in [
            ("mv data store; ln -s store data", "data/my.db"),
            ("mkdir result; touch result/new; git add --force result", "result"),
        ] {
            let id = shop.add("work");
            sh(work).dir(shop.claim(&id)).ok();
            assert_contains(&shop.cli(&["task", "close", &id]).exits(1).said(), &format!("changes to {mine} in"));
            assert_eq!(shop.repo.read(mine), "mine\n");
        }
    });
}

#[test]
fn what_a_killed_check_did_to_the_files_is_not_delivered() {
    session(|| {
        let shop = Backlog::new();
        let (id, worktree) = task_with_work(&shop);
        shop.settings(&["gate: touch report; git add report; echo mutant > loose; rm README; echo waiting; sleep 999"]);
        let closing = shop.cli(&["task", "close", &id]).spawn();
        await_true("the check to run", || closing.stderr().contains("waiting\n"));
        cli(&["job", "kill", shop.task(&id).text("job")]).ok();
        let said = closing.finish().expect_exit(1).said();
        let saved = said.split(' ').find(|word| word.starts_with("refs/yog/saved/")).expect(&said);
        assert_eq!(shop.repo.git(&["show", &format!("{saved}:loose")]), "mutant");
        assert_eq!(worktree.git(&["status", "--short"]), "?? report");

        shop.settings(&["gate: 'true'"]);
        shop.cli(&["task", "close", &id]).ok();
        assert_eq!(shop.repo.git(&["show", "--format=", "--name-only"]), "committed\nloose");
        assert_eq!(shop.repo.read("loose"), "two\n");
    });
}

#[test]
fn a_gate_that_is_killed_once_the_target_has_moved_still_updates_the_checkout() {
    session(|| {
        let shop = Backlog::new();
        let (id, _) = task_with_work(&shop);
        let hook = ".git/hooks/reference-transaction";
        shop.repo.write(hook, "#!/bin/sh\nif [ $1 = committed ] && grep -q refs/heads/main; then sleep 999; fi\n");
        sh(&format!("chmod +x {hook}")).dir(&shop.repo).ok();
        let closing = shop.cli(&["task", "close", &id]).spawn();
        await_true("main to move", || !shop.delivered().is_empty());
        cli(&["job", "kill", shop.task(&id).text("job")]).ok();
        closing.finish().expect_exit(1);
        assert_eq!(shop.repo.git(&["status", "--short"]), "");
        assert_eq!(shop.repo.read("loose"), "two\n");
    });
}
