//! Where an agent works, what it is given there, and the user's uncommitted work.

use std::os::unix::fs::symlink;

use crate::support::*;

#[test]
fn an_agent_and_its_child_get_the_directory_the_environment_and_each_agents_md() {
    session(|| {
        let yog = Yog::ready();
        let repo = Repo::with(
            "project",
            &[
                ("AGENTS.md", "Rule of the root."),
                ("lib/AGENTS.md", "Rule of the library."),
                ("lib/parser/AGENTS.md", "Rule of the parser."),
                ("docs/AGENTS.md", "Rule of a sibling."),
            ],
        );
        write(home().join("AGENTS.md"), "Rule from above the repository.");
        let directory = repo.path.join("lib/parser");
        let report = r#"run: echo "in $(pwd) with $FLAVOUR.""#;

        let started = cli(&["start", report]).dir(&directory).env("FLAVOUR", "mint").json();
        let agent = started.text("handle");
        yog.finish(agent);
        let childs_goal = format!("{report} # child");
        yog.message(agent, &format!("delegate: {childs_goal}"));
        yog.finish(agent);
        assert_has(&yog.get(&yog.await_child(agent)), json!({"directory": directory, "state": "quiescent"}));

        for goal in [report, &childs_goal] {
            let request = &yog.model.requests_for(goal)[1];
            assert_contains(request.last_result(), &format!("in {} with mint.", directory.display()));
            let sent = request.everything();
            let rules = ["root", "library", "parser"].map(|of| sent.find(&format!("Rule of the {of}.")).expect(of));
            assert!(rules.is_sorted(), "the nearest file comes last");
            assert_lacks(&sent, "Rule of a sibling");
            assert_lacks(&sent, "Rule from above");
        }
    });
}

#[test]
fn instructions_that_link_out_of_the_repository_never_reach_the_model() {
    session(|| {
        let yog = Yog::scripted(|request| match request.round() {
            0 => call("cd", json!({"path": "sub"})).then(bash("true")),
            _ => say("Done."),
        });
        let repo = Repo::with("project", &[("sub/file", "")]);
        write(home().join("diary"), "a private thought");
        for link in ["AGENTS.md", "CLAUDE.md", "sub/AGENTS.md", "sub/CLAUDE.md"] {
            symlink(home().join("diary"), repo.path.join(link)).unwrap();
        }
        repo.commit("Link the instructions");

        let started = cli(&["start", "look around", "--json"]).dir(&repo).exits(0);
        assert_contains(&started.stderr, "AGENTS.md");
        yog.finish(started.json().text("handle"));
        assert_lacks(&yog.model.last().everything(), "a private thought");
    });
}

#[test]
fn secret_looking_variables_are_named_and_withheld_unless_let_through() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let start = cli(&["start", "run: env > seen", "--env", "NPM_TOKEN", "--json"]).dir(&repo);
        let start = start.env("GITHUB_TOKEN", "ghp_hidden").env("DATABASE_URL", "postgres://app:hidden@db/app");
        let started = start.env("NPM_TOKEN", "npm_wanted").env("EDITOR", "ed").exits(0);
        assert_contains(&started.stderr, "DATABASE_URL, GITHUB_TOKEN");
        assert_lacks(&started.said(), "NPM_TOKEN");
        yog.finish(started.json().text("handle"));

        let seen = repo.read("seen");
        assert_contains(&seen, "NPM_TOKEN=npm_wanted");
        assert_contains(&seen, "EDITOR=ed");
        assert_lacks(&seen, "hidden");
        assert_eq!(sh("grep -rl ghp_hidden .").run().stdout, "", "what is withheld is not stored either");
        assert_lacks(&(read(ops::file()) + &journal::everything()), "npm_wanted");
    });
}

#[test]
fn start_snapshots_uncommitted_work_and_leaves_it_as_it_was() {
    session(|| {
        let yog = Yog::ready();
        let repo = Repo::with("project", &[("edited", "old"), ("staged", "old"), (".gitignore", "build/\n")]);
        let clean = yog.finish(&yog.start_in(&repo, "say hello"));
        assert_has(&clean, json!({"snapshot": null}));

        repo.write("staged", "in the index");
        repo.git(&["add", "staged"]);
        for file in ["edited", "staged", "new/untracked", "build/ignored"] {
            repo.write(file, "precious");
        }
        let state =
            || [&["status", "--short"][..], &["rev-parse", "HEAD"], &["stash", "list"]].map(|args| repo.git(args));
        let before = state();
        let started = cli(&["start", "say hello", "--json"]).dir(&repo).exits(0);
        let record = yog.finish(started.json().text("handle"));
        let snapshot = record.text("snapshot");
        assert_contains(&started.stderr, snapshot);
        assert_eq!(state(), before);

        yog.message(record.text("handle"), "run: git reset --hard && git clean -fd");
        yog.await_agent(record.text("handle"), json!({"attention": ["held"]}));
        cli(&["answer", record.text("handle"), "pass"]).ok();
        yog.finish(record.text("handle"));
        assert_eq!(repo.read("edited"), "old");
        repo.git(&["restore", "--source", snapshot, "."]);
        for file in ["edited", "staged", "new/untracked"] {
            assert_eq!(repo.read(file), "precious", "{file}");
        }
        assert_eq!(repo.git(&["show", &format!("{snapshot}^2:staged")]), "in the index");
        assert_lacks(&repo.git(&["ls-tree", "-r", snapshot]), "ignored");
    });
}

#[test]
fn a_worktree_is_made_when_asked_for_or_when_another_agent_runs_in_the_directory() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let start = |extra: &[&str]| {
            let started = cli(&["start", "run: cat README > copy", "--json"]).args(extra).dir(&repo).exits(0);
            (yog.finish(started.json().text("handle")), started.stderr)
        };
        let assert_apart = |agent: &Value| {
            assert_eq!(read(format!("{}/copy", agent.text("directory"))), "A project.\n");
            assert_eq!(repo.git(&["-C", agent.text("directory"), "branch", "--show-current"]), agent.text("branch"));
            assert_ne!(agent["branch"], "main");
            assert_eq!(repo.git(&["status", "--short", "--branch"]), "## main");
        };
        assert_apart(&start(&["--worktree"]).0);

        let neighbour = yog.start_in(&repo, "hang");
        let (agent, notice) = start(&[]);
        assert_apart(&agent);
        assert_contains(&notice, &neighbour);
        assert_contains(&notice, "worktree");

        yog.stop(&neighbour);
        assert_has(&start(&[]).0, json!({"directory": repo.dir(), "branch": "main"}));
    });
}

#[test]
fn of_agents_started_at_once_in_one_directory_only_one_works_in_it() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let starts: Vec<Running> = (0..4).map(|_| cli(&["start", "hang"]).dir(&repo).spawn()).collect();
        for start in starts {
            start.finish().expect_exit(0);
        }
        let agents = Value::from(yog.list());
        let directories: std::collections::HashSet<&str> = agents.column("directory").into_iter().collect();
        assert_eq!(directories.len(), 4);
        assert!(directories.contains(repo.dir()));
    });
}

#[test]
fn from_the_home_directory_or_with_none_an_agent_gets_a_scratch_one() {
    session(|| {
        let yog = Yog::ready();
        let from_home = cli(&["start", "run: touch made"]).json().text("handle").to_owned();
        let directories =
            [from_home, yog.start("run: touch made")].map(|agent| yog.finish(&agent).text("directory").to_owned());
        assert_ne!(directories[0], directories[1]);
        for directory in &directories {
            read(format!("{directory}/made"));
        }
        assert!(!home().join("made").exists());
    });
}

#[test]
fn a_folder_outside_git_and_a_repository_without_a_commit_both_work() {
    session(|| {
        let yog = Yog::ready();
        sh("mkdir plain && git init --quiet unborn && echo draft > unborn/notes").ok();
        for folder in ["plain", "unborn"].map(|name| home().join(name)) {
            yog.finish(&yog.start_in(&folder, "run: touch made"));
            assert!(folder.join("made").exists());
            cli(&["start", "--worktree", "say hello"]).dir(&folder).exits(1);
        }
        assert_eq!(yog.list().len(), 2);
    });
}
