//! Checkpoints: what they hold, one turn's diff, undo, and forks from a turn.

use std::path::Path;

use crate::support::tmux::Terminal;
use crate::support::*;

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

/// Has the agent run a command in a turn of its own.
#[track_caller]
fn turn(yog: &Yog, agent: &str, command: &str) {
    yog.message(agent, &format!("run: {command}"));
    yog.finish(agent);
}

#[track_caller]
fn changed_in(yog: &Yog, agent: &str, turn: u32) -> Vec<String> {
    let changes = yog.bus.call("Agents.Diff", &[agent], json!({"turn": turn}));
    changes.column("path").into_iter().map(str::to_owned).collect()
}

/// Every name with its kind, its mode and its content.
fn files(folder: impl AsRef<Path>) -> String {
    let list = r"find . -name .git -prune -o -printf '%y %m %p %l\n' -type f -exec md5sum {} + | sort";
    sh(list).dir(folder).ok()
}

#[test]
fn undo_takes_a_turn_back_whole_and_a_second_undo_takes_that_back() {
    session(|| {
        let yog = Yog::ready();
        let repo =
            Repo::with("project", &[("edited", "old\n"), ("gone/deep/file", "x"), ("to folder", ""), ("to/file", "")]);
        sh(r"echo mine > untracked; chmod 600 untracked; ln -s edited link; mkdir empty
            printf '\0\377' > $'odd\377\n'")
        .dir(&repo)
        .ok();
        repo.git(&["add", "link"]);
        let git =
            || [&["ls-files", "--stage"][..], &["for-each-ref", "refs/heads", "refs/stash"]].map(|args| repo.git(args));
        let (before, git_before) = (files(&repo), git());
        let work = "run: echo new > edited; chmod +x edited; rm -r gone untracked odd* link 'to folder' to empty
            mkdir -p 'to folder' made/deep; touch 'to folder/in' to made/deep/file; ln -s nowhere link";
        let agent = yog.start_in(&repo, work);
        yog.finish(&agent);
        let after = files(&repo);

        let undo = || yog.bus.call("Agents.Undo", &[&agent], json!({"request_id": "once"}));
        assert_eq!(undo(), undo());
        assert_eq!((files(&repo), git()), (before.clone(), git_before));
        assert_contains(&cli(&["undo", &agent]).ok(), "took the undo back");
        assert_eq!(files(&repo), after);
        cli(&["undo", &agent, "--to", "1"]).ok();
        assert_eq!(files(&repo), before);
        assert_eq!(ops::matching(json!({"verb": "agent.undo", "agent": agent, "exit": 0})).len(), 3);
        assert_contains(&cli(&["undo", &agent, "--to", "1"]).exits(1).said(), "nothing to undo");
    });
}

#[test]
fn the_agent_is_told_of_an_undo_when_it_next_wakes() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let agent = yog.start_in(&repo, "run: echo x > made");
        yog.finish(&agent);
        cli(&["undo", &agent]).ok();
        cli(&["scan"]).ok();
        assert_has(&yog.get(&agent), json!({"state": "quiescent", "attention": ["done"]}));
        assert_eq!(yog.model.requests().len(), 2);

        yog.message(&agent, "go on");
        yog.finish(&agent);
        assert_contains(
            &yog.model.last().everything(),
            "which took turn 1 back. These files have changed or gone:\\n- made",
        );
        assert_eq!(
            yog.ask("Agents.Checkpoints", &[&agent]).column("checkpoint"),
            ["1", "1.1", "1.2", "1.3", "2", "2.1"]
        );
    });
}

#[test]
fn the_users_later_edits_stay_and_an_overlap_changes_nothing() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::with("project", &[("a", LINES), ("b", LINES)]));
        let edit = |script: &str| drop(sh(script).dir(&repo).ok());
        let agent = yog.start_in(&repo, "run: sed -i s/1/one/ a b");
        yog.finish(&agent);
        edit("sed -i s/5/mine/ a; echo mine > notes");
        turn(&yog, &agent, "sed -i s/9/nine/ a; echo x > made");
        assert_eq!([1, 2, 0].map(|turn| changed_in(&yog, &agent, turn).join(" ")), ["a b", "a made", "a made"]);
        assert_lacks(&cli(&["diff", &agent, "--turn"]).ok(), "+mine");

        edit("sed -i s/one/uno/ b");
        let before = files(&repo);
        assert_contains(&cli(&["undo", &agent, "--to", "1"]).exits(1).said(), "later edits are in the way in b;");
        assert_eq!(files(&repo), before);

        assert_contains(
            &cli(&["undo", &agent, "--to", "1", "--", "b"]).exits(0).stderr,
            "your later edits to b are gone",
        );
        assert!(repo.read("b") == LINES && repo.has("made"));
        cli(&["undo", &agent]).ok();
        assert_eq!(files(&repo), before);

        edit("sed -i s/uno/one/ b");
        cli(&["undo", &agent, "--to", "1"]).ok();
        assert_eq!([repo.read("a"), repo.read("b")], [LINES.replace('5', "mine"), LINES.into()]);
        assert!(repo.has("notes") && !repo.has("made"));
        for (to, name) in [("9", "NotFound"), ("soon", "InvalidArgs")] {
            yog.bus.refused(name, "Agents.Undo", &[&agent], json!({"to": to}));
        }
    });
}

#[test]
fn an_edit_that_a_command_discards_can_be_brought_back() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let agent = yog.start_in(&repo, "say hello");
        yog.finish(&agent);
        for command in ["git checkout -- README", "git restore README", "git rm -qrf .", "rm -rf *"] {
            repo.write("README", command);
            turn(&yog, &agent, command);
            cli(&["undo", &agent]).ok();
            assert_eq!(repo.read("README"), command);
        }
    });
}

#[test]
fn an_edit_during_a_turn_is_saved_before_a_command_discards_it() {
    session(|| {
        let dialogue = Dialogue::begin();
        let Dialogue { yog, repo, agent, .. } = &dialogue;
        dialogue.succeed("echo x > made");
        repo.write("README", "Typed meanwhile.\n");
        assert_eq!(changed_in(yog, agent, 0), ["README", "made"]);
        assert_contains(&cli(&["undo", agent]).exits(1).said(), "is at work");
        dialogue.succeed("ls");
        dialogue.succeed("git checkout README");
        dialogue.finish();
        let listed = cli(&["checkpoints", agent]).ok();
        assert_contains(
            listed.lines().find(|line| line.starts_with("1.1 ")).unwrap(),
            "before a command: git checkout README",
        );

        cli(&["undo", agent, "--to", "1.1", "--", "README"]).dir(repo).ok();
        assert_eq!(repo.read("README"), "Typed meanwhile.\n");
    });
}

#[test]
fn a_turn_takes_in_its_children_and_jobs_and_not_what_the_user_does_while_it_is_held() {
    session(|| {
        let dialogue = Dialogue::begin();
        let Dialogue { yog, repo, agent, .. } = &dialogue;
        dialogue.reply(bash("git push; touch after-hold"));
        yog.await_held(agent);
        repo.write("mine", "");
        yog.answer(agent, "pass", "call");
        dialogue.detach(&format!("{PAUSE}; rm paused resume; touch by-job"));
        dialogue.end_turn();
        yog.await_agent(agent, json!({"state": "quiescent", "jobs_due": 1}));
        repo.resume();
        dialogue.reply(dispatch("run: touch by-child"));
        yog.finish(&yog.await_child(agent));
        while yog.get(agent)["busy"] == true {
            dialogue.end_turn();
            await_true("the next call or rest", || dialogue.is_called() || yog.get(agent)["busy"] == false);
        }
        assert_eq!(changed_in(yog, agent, 1), ["after-hold", "by-child", "by-job"]);
        cli(&["undo", agent]).ok();
        assert_eq!(repo.git(&["status", "--short"]), "?? mine");
    });
}

#[test]
fn checkpoints_are_out_of_an_agents_reach_and_outlast_the_repository() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        repo.write("wipe", "rm -rf ~/.local/state/yog/checkpoints .git/* README; true");
        repo.commit("Add a script");
        let agent = yog.start_in(&repo, "say hello");
        yog.finish(&agent);
        assert_eq!(repo.git(&["for-each-ref", "--format=%(refname)"]), "refs/heads/main");
        turn(&yog, &agent, "bash wipe");
        assert!(!repo.has("README") && !repo.has(".git/HEAD"));
        cli(&["undo", &agent]).ok();
        assert_eq!(repo.read("README"), "A project.\n");
    });
}

#[test]
fn outside_git_there_are_diffs_undo_and_forks_too() {
    session(|| {
        let (yog, folder) = (Yog::ready(), home().join("plain"));
        write(folder.join("file"), "one\n");
        let agent = yog.start_in(&folder, "run: echo two >> file");
        yog.finish(&agent);
        turn(&yog, &agent, "echo three >> file");
        assert_contains(&cli(&["diff", &agent]).ok(), " one\n+two\n+three\n");
        let fork = cli(&["fork", &agent, "say hello", "--turn", "2"]).json();
        assert_eq!(read(format!("{}/file", fork.text("directory"))), "one\ntwo\n");
        cli(&["undo", &agent]).ok();
        assert_eq!(read(folder.join("file")), "one\ntwo\n");
    });
}

#[test]
fn what_is_over_the_cap_hidden_or_behind_a_link_is_named_and_not_copied() {
    session(|| {
        let (yog, repo) =
            (Yog::ready(), Repo::with("project", &[(".gitignore", ".env\n"), ("docs/page", "Public.\n")]));
        yog.configure("checkpoints: {file_size: 100k, size: 150k}\nsandbox: {hide: [~/project/secret]}");
        write(home().join("elsewhere/page"), "Private.\n");
        sh("head -c 200k /dev/urandom > huge; head -c 90k /dev/urandom > large; head -c 80k /dev/urandom > fits
            echo Private. | tee secret > .env; ln -s ../elsewhere out; mkfifo pipe")
        .dir(&repo)
        .ok();
        let work = "run: rm -r docs huge .env fits; ln -s ../elsewhere docs";
        let started = cli(&["start", work, "--json"]).dir(&repo).exits(0);
        assert_contains(&started.stderr, "large (past checkpoints.size), huge (over checkpoints.file_size)");
        let record = started.json();
        let agent = record.text("handle");
        assert_contains(yog.await_held(agent).text("reason"), "no checkpoint has huge");
        yog.answer(agent, "pass", "call");
        let record = yog.await_signal(agent, "done");
        assert_eq!(repo.git(&["diff", "--name-only", "HEAD", record.text("snapshot")]), "fits\nout");
        let first = &yog.ask("Agents.Checkpoints", &[agent])[0];
        assert_eq!(first["skipped"].column("path"), ["huge", "large", "secret", ".env"]);
        assert_eq!(first["skipped"].column("why"), ["too_large", "over_cap", "hidden", "ignored"]);
        assert_contains(&cli(&["checkpoints", agent]).ok(), "secret (hidden from agents)");
        assert_lacks(&cli(&["diff", agent, "--turn"]).ok(), "Private.");

        let said = cli(&["undo", agent]).exits(0).stderr;
        assert_contains(&said, "checkpoints do not hold it: .env (ignored by git), huge (over checkpoints.file_size)");
        assert!(repo.read("docs/page") == "Public.\n" && repo.has("fits") && repo.has("large"));
        assert_eq!(read(home().join("elsewhere/page")), "Private.\n");
    });
}

#[test]
fn old_checkpoints_and_those_of_a_deleted_agent_go_from_the_disk() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let kib = || {
            sh("du -sk --apparent-size checkpoints")
                .dir(state())
                .ok()
                .split('\t')
                .next()
                .unwrap()
                .parse::<u32>()
                .unwrap()
        };
        let [kept, deleted] = ["run: touch small", "run: head -c 2M /dev/urandom > large"].map(|goal| {
            let agent = yog.start_in(&repo, goal);
            yog.finish(&agent);
            agent
        });
        assert!(kib() > 2000);
        cli(&["delete", &deleted]).ok();
        assert!(kib() < 100);
        cli(&["undo", &kept]).ok();

        yog.configure("checkpoints: {keep: 1ms}");
        assert_contains(&cli(&["undo", &kept]).exits(1).said(), "checkpoints.keep");
        assert_eq!(sh("ls checkpoints").dir(state()).ok(), "");
        yog.configure("");
        turn(&yog, &kept, "touch later");
        assert_eq!(yog.ask("Agents.Checkpoints", &[&kept]).column("checkpoint"), ["2", "2.1"]);
    });
}

#[test]
fn a_checkpoint_that_fails_is_a_failed_row_and_keeps_a_command_from_discarding_files() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        write(state().join("checkpoints"), "in the way");
        let agent = yog.start_in(&repo, "run: rm README");
        yog.finish(&agent);
        assert_contains(
            yog.model.last().last_result(),
            "not run: it may discard files, and they cannot be saved first",
        );
        assert!(repo.has("README"));
        ops::await_row(json!({"verb": "agent.checkpoint", "agent": agent, "exit": 1}));
    });
}

#[test]
fn a_fork_from_a_turn_has_that_turns_files_and_not_its_message() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::with("project", &[("src/file", "zero\n"), ("src/gone", "")]));
        let agent = yog.start_in(repo.path.join("src"), "run: echo one >> file; rm gone");
        yog.finish(&agent);
        repo.write("src/mine", "");
        turn(&yog, &agent, "echo two >> file");
        repo.commit("Keep it all");
        for (from, names, text) in [("2", "file\nmine\n", "zero\none\n"), ("1", "file\ngone\n", "zero\n")] {
            let fork = cli(&["fork", &agent, &format!("say {from}"), "--turn", from]).json();
            let directory = yog.finish(fork.text("handle")).text("directory").to_owned();
            assert_eq!(sh("ls; cat file; git log --format=%s").dir(&directory).ok(), format!("{names}{text}Begin\n"));
            let sent = yog.model.last().everything();
            assert!(sent.contains("echo one") == (from == "2") && !sent.contains("echo two"), "{sent}");
        }
        assert_eq!(repo.git(&["status", "--short"]), "");
        assert_contains(&cli(&["fork", &agent, "go", "--turn", "7"]).exits(1).said(), "no checkpoint 7");
    });
}

#[test]
fn diff_takes_paths_and_pages_on_a_terminal() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::with("project", &[("src/kept", "")]));
        let agent = yog.start_in(&repo, "run: touch src/a.py src/b.rs c.py; seq 500 > long");
        yog.finish(&agent);
        for turn in [&[][..], &["--turn"]] {
            let paths = |directory: &Path, paths: &[&str]| {
                let diff = cli(&["--json", "diff", &agent]).args(turn).args(&["--"]).args(paths).dir(directory);
                diff.exits(0).json().column("path").join(" ")
            };
            assert_eq!(paths(&home(), &["src"]), "src/a.py src/b.rs");
            assert_eq!(paths(&repo.path, &["*.py"]), "c.py src/a.py");
            assert_eq!(paths(&repo.path.join("src"), &["b.rs", "../long"]), "long src/b.rs");
        }
        assert_contains(&cli(&["diff", &agent, "--", "/etc"]).exits(1).said(), "is outside");

        let terminal = Terminal::open("diff", 24, 80);
        terminal
            .enter(&format!("PAGER='sed -n s/+499/paged/p' yog diff {agent}; PAGER=missing yog diff {agent} -- c.py"));
        assert_lacks(&terminal.await_screen(&["paged", "diff --git a/c.py"]), "+500");
    });
}

#[test]
fn a_folder_that_was_ignored_and_then_removed_comes_back() {
    session(|| {
        let dialogue = Dialogue::begin();
        let Dialogue { yog, repo, agent, .. } = &dialogue;
        dialogue.finish();
        repo.write("notes/mine", "Mine.\n");
        yog.message(agent, "tidy up");
        dialogue.succeed("echo notes/ > .gitignore");
        dialogue.succeed("rm -r notes");
        dialogue.finish();
        assert_eq!(changed_in(yog, agent, 2), [".gitignore", "notes/mine"]);
        cli(&["undo", agent]).ok();
        assert_eq!(repo.read("notes/mine"), "Mine.\n");
    });
}

#[test]
fn an_undo_that_was_cut_short_is_finished_by_the_next() {
    session(|| {
        let yog = Yog::ready();
        let repo = Repo::with("project", &[("a", "old\n"), ("b", "old\n")]);
        let agent = yog.start_in(&repo, "run: echo new | tee a > b");
        yog.finish(&agent);
        assert_contains(&cli(&["undo", &agent, "--", ""]).exits(1).said(), "a path is empty");
        cli(&["undo", &agent]).ok();
        // As a crash between the two files leaves it.
        repo.write("b", "new\n");
        let db = rusqlite::Connection::open(state().join("state.db")).unwrap();
        db.execute("DELETE FROM checkpoints WHERE rowid = (SELECT max(rowid) FROM checkpoints)", []).unwrap();
        assert_contains(&cli(&["undo", &agent]).ok(), "took turn 1 back");
        assert_eq!([repo.read("a"), repo.read("b")], ["old\n"; 2]);
    });
}
