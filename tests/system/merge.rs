//! What becomes of an agent's worktree: merge, a pull request, discard and gc.

use crate::support::tasks::{Backlog, kept_folder, restore};
use crate::support::*;

/// Starts an agent in a worktree, and returns its handle and its worktree once it has run the command.
#[track_caller]
fn finished(shop: &Backlog, args: &[&str], command: &str) -> (String, Repo) {
    let started = shop.cli(&["start", &format!("run: {command}")]).args(args).json();
    let record = shop.yog.finish(started.text("handle"));
    (record.text("handle").into(), Repo { path: record.text("directory").into() })
}

fn shop() -> Backlog {
    Backlog::scripted(obey)
}

#[test]
fn merge_runs_the_gate_delivers_one_commit_and_removes_the_worktree() {
    session(|| {
        let shop = shop();
        shop.settings(&["gate: 'test -e fixed || { echo error in line 3; exit 1; }'"]);
        let (agent, worktree) = finished(&shop, &["--worktree"], "echo work > work");
        assert_contains(&cli(&["attention"]).ok(), &format!("yog merge {agent} · yog discard {agent}"));
        shop.repo.write("elsewhere", "");
        shop.repo.commit("Move the target");
        assert_contains(&cli(&["merge", &agent]).exits(1).said(), &format!("agent {agent} is not merged"));
        let refused = shop.yog.await_signal(&agent, "review");
        assert_has(&refused, json!({"merge": "failed", "failing_lines": ["error in line 3"]}));
        assert_eq!(shop.yog.ask("Agents.Diff", &[&agent]).column("path"), ["work"]);

        worktree.write("fixed", "");
        let merge = || cli(&["merge", &agent, "--title", "Add work", "-m", "Why.", "--request-id", "once"]).json();
        assert_has(&merge(), json!({"merge": "merged", "attention": []}));
        merge();
        assert_eq!(
            shop.repo.git(&["log", "-1", "--format=%B"]).lines().take(5).collect::<Vec<_>>(),
            ["Add work", "", "Why.", "", "Done."]
        );
        assert_eq!(shop.repo.git(&["show", "--format=", "--name-only"]), "fixed\nwork");
        assert!(!worktree.path.exists());
        shop.assert_tidy();
        assert_eq!(ops::matching(json!({"verb": "agent.merge", "agent": agent})).len(), 2);
        let verdicts = Value::from(ops::matching(json!({"judge": "gate", "agent": agent})));
        assert_eq!(verdicts.column("verdict"), ["refuse", "pass"]);
        assert_contains(&cli(&["merge", &agent]).exits(1).said(), "gone already");
        assert_contains(&cli(&["diff", &agent]).ok(), "+work");
    });
}

#[test]
fn merge_and_discard_refuse_an_agent_that_is_at_work_or_has_no_worktree() {
    session(|| {
        let shop = shop();
        let (inside, _) = finished(&shop, &[], "true");
        let busy = shop.yog.start_with("hang", json!({"directory": shop.repo.dir(), "worktree": true}));
        for verb in ["merge", "discard"] {
            assert_contains(&cli(&[verb, &inside]).exits(1).said(), "has no worktree");
            assert_contains(&cli(&[verb, &busy]).exits(1).said(), &format!("yog stop {busy}"));
        }
        assert_contains(&cli(&["merge", &busy, "--pr"]).exits(1).said(), "pull_request");
        assert_has(&cli(&["discard", &busy, "--force"]).json(), json!({"saved": null}));
        shop.assert_tidy();
    });
}

#[test]
fn a_worktree_starts_at_its_base_and_is_merged_into_that_branch() {
    session(|| {
        let shop = shop();
        let repo = &shop.repo;
        repo.git(&["switch", "--quiet", "--create", "release"]);
        repo.write("version", "1\n");
        repo.commit("Release");
        repo.git(&["tag", "v1"]);
        repo.git(&["switch", "--quiet", "main"]);
        assert_contains(&shop.cli(&["start", "--base", "v2", "hello"]).exits(1).said(), "no commit \"v2\"");

        let (agent, _) = finished(&shop, &["--base", "release"], "echo 2 >> version");
        cli(&["merge", &agent]).ok();
        assert_eq!(repo.git(&["show", "release:version"]), "1\n2");
        assert!(!repo.has("version"));

        let (agent, _) = finished(&shop, &["--base", "v1"], "cp version copy");
        assert_contains(&cli(&["merge", &agent, "--into", "nowhere"]).exits(1).said(), "not a branch");
        assert_contains(&cli(&["merge", &agent]).exits(0).stderr, "began with 1 commit that main lacks");
        assert_eq!(repo.read("copy"), "1\n");
    });
}

#[test]
fn a_pull_request_keeps_the_worktree_until_gc_finds_it_merged() {
    session(|| {
        let shop = shop();
        shop.settings(&[r#"pull_request: echo "$YOG_BRANCH $YOG_TARGET $YOG_BODY $GH_TOKEN" > ~/asked"#]);
        let (agent, worktree) = finished(&shop, &["--worktree"], "touch work");
        let proposed = cli(&["merge", &agent, "--pr"]).env("GH_TOKEN", "hush").json();
        assert_has(&proposed, json!({"merge": "proposed"}));
        assert_eq!(read(home().join("asked")), format!("{} main Done. hush\n", proposed.text("branch")));
        for _ in 0..5 {
            assert_contains(&cli(&["merge", &agent, "--pr"]).ok(), &format!("Proposed {agent}"));
        }
        cli(&["gc", "--remove"]).ok();
        assert!(worktree.has("work") && !shop.repo.has("work"));

        shop.repo.git(&["merge", "--squash", proposed.text("branch")]);
        shop.repo.commit("Take the pull request");
        cli(&["gc", "--remove"]).ok();
        shop.assert_tidy();
    });
}

#[test]
fn discard_saves_commits_and_loose_work() {
    session(|| {
        let shop = shop();
        let (agent, worktree) = finished(&shop, &["--worktree"], "echo one > committed");
        worktree.commit("Halfway");
        worktree.write("loose", "two\n");
        let discard = || shop.yog.bus.call("Agents.Discard", &[&agent], json!({"request_id": "once"}));
        let discarded = discard();
        assert_eq!(discard(), discarded);
        shop.assert_tidy();
        assert_has(&shop.yog.get(&agent), json!({"merge": "discarded", "attention": []}));
        assert_contains(&shop.repo.git(&["log", "--format=%s", discarded.text("saved")]), "Halfway");
        shop.repo.write("later", "");
        shop.repo.commit("Go on");
        shop.repo.write("README", "Mine.\n");
        restore(ops::await_row(json!({"verb": "agent.discard", "agent": agent})).text("summary"), &shop.repo);
        assert_eq!([shop.repo.read("committed"), shop.repo.read("loose")], ["one\n", "two\n"]);
        assert!(shop.repo.has("later") && shop.repo.read("README") == "Mine.\n");
    });
}

#[test]
fn for_an_agent_with_a_task_merge_closes_it_and_discard_puts_it_back() {
    session(|| {
        let shop = Backlog::new();
        let id = shop.add("work");
        let agent = shop.start(&id);
        shop.await_review(&id);
        assert_contains(&cli(&["discard", &agent]).exits(0).stderr, "git merge --squash");
        assert_has(&shop.task(&id), json!({"column": "ready"}));
        shop.assert_tidy();

        let next = shop.start(&id);
        shop.await_review(&id);
        assert_contains(&cli(&["discard", &agent]).exits(1).said(), "no longer works on");
        assert_has(&cli(&["merge", &next]).json(), json!({"id": id, "column": "closed"}));
        assert_eq!(shop.delivered(), [format!("work [{id}]")]);
        shop.assert_tidy();
    });
}

#[test]
fn gc_lists_what_finished_agents_left_and_removes_all_but_unsaved_work() {
    session(|| {
        let shop = shop();
        let (yog, repo) = (&shop.yog, &shop.repo);
        assert_contains(&cli(&["gc"]).ok(), "nothing behind");
        let (clean, clean_worktree) = finished(&shop, &["--worktree"], "touch /tmp/file");
        let (dirty, dirty_worktree) = finished(&shop, &["--worktree"], "touch work");
        let (deleted, deleted_worktree) = finished(&shop, &["--worktree"], "true");
        cli(&["delete", &deleted]).ok();
        let held = shop.cli(&["start", "--worktree", "run: git push"]).json();
        yog.await_held(held.text("handle"));
        repo.write("notes", "first\n");
        let (overwrote, _) = finished(&shop, &[], "echo second > notes");
        let (spared, _) = finished(&shop, &[], "true");
        let [empty, made] = ["say hello", "run: touch made"].map(|goal| yog.finish(&yog.start(goal)));

        let fate = |listed: &Value, kind: &str, agent: &str| {
            let own = listed["leftovers"].items().iter().find(|own| own["kind"] == kind && own["agent"] == agent);
            own.map(|own| (own["kept"].is_string(), own["removed"] == true))
        };
        for remove in [false, true] {
            let listed = yog.bus.call("Manager.Gc", &[], json!({"remove": remove}));
            let (goes, stays) = (Some((false, remove)), Some((true, false)));
            for (kind, agent, wanted) in [
                ("worktree", &*clean, goes),
                ("tmp", &clean, goes),
                ("worktree", &deleted, goes),
                ("worktree", &dirty, stays),
                ("worktree", held.text("handle"), None),
                ("snapshot", &overwrote, stays),
                ("snapshot", &spared, goes),
                ("scratch", empty.text("handle"), goes),
                ("scratch", made.text("handle"), stays),
            ] {
                assert_eq!(fate(&listed, kind, agent), wanted, "{kind} {agent} in {listed:#}");
            }
            assert_eq!([&clean_worktree, &deleted_worktree].map(|own| own.path.exists()), [!remove; 2]);
        }
        assert!(dirty_worktree.has("work"));
        assert_has(&yog.get(&clean), json!({"attention": []}));
        assert_eq!(repo.git(&["for-each-ref", "--format=%(refname:lstrip=3)", "refs/yog"]), overwrote);
        assert_has(&yog.get(&spared), json!({"snapshot": null}));

        let saved = cli(&["discard", &dirty]).json().text("saved").to_owned();
        yog.configure("checkpoints: {keep: 1ms}");
        assert_contains(&shop.cli(&["gc", "--remove", "-C", "."]).ok(), "the only copy of its work");
        assert_eq!(repo.git(&["for-each-ref", "--format=%(refname)", "refs/yog"]), saved);
    });
}

#[test]
fn a_start_beside_an_agent_that_is_held_asks_or_waits_for_a_job_gets_a_worktree() {
    session(|| {
        let yog = Yog::scripted(|request| match (request.goal(), request.round()) {
            ("ask", 0) => call("ask", json!({"question": "Which?"})),
            ("wait", 0) => call("bash", json!({"command": "sleep 999", "wait": 0})),
            _ => obey(request),
        });
        let repo = Repo::new("project");
        for goal in ["run: git push", "ask", "wait"] {
            let first = yog.start_in(&repo, goal);
            assert_has(&yog.await_agent(&first, json!({"state": "quiescent"})), json!({"directory": repo.dir()}));
            let second = cli(&["start", "say hello", "--json"]).dir(&repo).exits(0);
            assert_contains(&second.stderr, &format!("agent {first} is at work"));
            assert_has(&second.json(), json!({"project": repo.dir()}));
            yog.stop(&first);
            yog.rest(&first);
        }
    });
}

#[test]
fn merge_waits_for_the_users_rebase_and_delivers_work_that_was_reverted() {
    session(|| {
        let shop = shop();
        let (repo, (agent, worktree)) = (&shop.repo, finished(&shop, &["--worktree"], "echo work > work"));
        worktree.commit("Work");
        repo.git(&["cherry-pick", "-x", &worktree.git(&["rev-parse", "HEAD"])]);
        repo.git(&["revert", "--no-edit", "HEAD"]);
        repo.git(&["-c", "sequence.editor=sed -i 1s/pick/edit/", "rebase", "--interactive", "HEAD~2"]);
        assert_contains(&cli(&["merge", &agent]).exits(1).said(), "in the middle of a merge, a rebase");
        repo.git(&["rebase", "--abort"]);
        cli(&["merge", &agent]).ok();
        assert_eq!(repo.read("work"), "work\n");
    });
}

#[test]
fn no_worktree_goes_from_under_an_agent_and_one_made_from_it_outlasts_it() {
    session(|| {
        let shop = shop();
        let (yog, (agent, worktree)) = (&shop.yog, finished(&shop, &["--worktree"], "true"));
        let guest = yog.start_in(&worktree, "hang");
        cli(&["gc", "--remove"]).ok();
        for verb in ["merge", "discard"] {
            assert_contains(&cli(&[verb, &agent]).exits(1).said(), &format!("agent {guest} is at work"));
        }
        yog.stop(&guest);
        let (offshoot, _) = finished(&shop, &["--worktree", "-C", worktree.dir()], "touch later");

        worktree.write("work", "");
        let wait = format!("echo waiting; until [ -e {}/.git/go ]; do sleep 0.05; done", shop.repo.dir());
        shop.settings(&[&format!("gate: '{wait}'")]);
        let merging = cli(&["merge", &agent]).spawn();
        await_true("the check to run", || merging.stderr().contains("waiting\n"));
        assert_contains(&cli(&["delete", &agent]).exits(1).said(), "is being merged");
        yog.message(&agent, "run: touch meanwhile");
        shop.repo.write(".git/go", "");
        merging.finish().expect_exit(0);
        yog.finish(&agent);
        assert_contains(yog.model.last().last_result(), "working directory is gone");

        cli(&["merge", &offshoot]).ok();
        assert!(shop.repo.has("work") && shop.repo.has("later"));
        shop.assert_tidy();
    });
}

#[test]
fn gc_keeps_a_saved_stash_and_the_users_branch_that_a_deleted_agent_had_checked_out() {
    session(|| {
        let shop = shop();
        let stash = "touch draft; git -c user.name=a -c user.email=a@b stash -u; touch work";
        let (stashed, _) = finished(&shop, &["--worktree"], stash);
        assert_contains(&cli(&["merge", &stashed]).exits(0).stderr, "its stash is saved");
        shop.repo.git(&["branch", "mine"]);
        let (strayed, _) = finished(&shop, &["--worktree"], "git switch mine");
        cli(&["delete", &strayed]).ok();
        let refs = shop.repo.git(&["for-each-ref"]);
        cli(&["gc", "--remove"]).ok();
        assert_eq!(shop.repo.git(&["for-each-ref"]), refs);
    });
}

#[test]
fn ignored_work_keeps_gc_away_and_discard_keeps_it_whatever_its_size() {
    session(|| {
        let shop = shop();
        shop.repo.write(".gitignore", "data/\nmodel.bin\nnode_modules/\n");
        shop.repo.commit("Ignore some");
        shop.repo.write("data/input.csv", "1\n");
        shop.yog.configure("checkpoints: {file_size: 1K}");
        let work =
            "mkdir data node_modules; echo 1 | tee data/{input,results}.csv > node_modules/a; seq 999 > model.bin";
        let (agent, worktree) = finished(&shop, &["--worktree"], work);
        cli(&["gc", "--remove"]).ok();
        assert!(worktree.has("model.bin"));
        let folder = kept_folder(&cli(&["discard", &agent]).exits(0).said());
        assert_eq!(sh("find . -type f | sort").dir(folder).ok().trim(), "./data/results.csv\n./model.bin");
    });
}

#[test]
fn a_forks_worktree_has_its_sources_target_and_a_target_that_is_gone_is_not_guessed() {
    session(|| {
        let shop = shop();
        let repo = &shop.repo;
        repo.git(&["branch", "release"]);
        let (source, worktree) = finished(&shop, &["--base", "release"], "touch first");
        worktree.commit("First");
        let fork = cli(&["fork", &source, "run: touch second", "--worktree"]).json().text("handle").to_owned();
        shop.yog.finish(&fork);
        cli(&["merge", &source]).ok();
        assert_contains(&cli(&["fork", &source, "again"]).exits(1).said(), "--turn");

        repo.git(&["branch", "--move", "release", "stable"]);
        assert_contains(&cli(&["merge", &fork]).exits(1).said(), "\"release\" is not a branch");
        repo.git(&["branch", "--move", "stable", "release"]);
        assert!(!cli(&["merge", &fork]).exits(0).said().contains("began with"));
        assert_eq!(repo.git(&["diff", "--name-only", "main", "release"]), "first\nsecond");
    });
}
