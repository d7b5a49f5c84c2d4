//! Ordinary work does not notice the sandbox, and git works in it without opening a way out.

use crate::support::*;

const GIT: &str = "git -c user.name=Agent -c user.email=agent@example.org";

/// An agent that has this shell's toolchains.
fn begin(mut options: Value) -> Dialogue {
    options["environment"] = json!({"PATH": std::env::var("PATH").unwrap()});
    Dialogue::begin_with("project", options)
}

#[track_caller]
fn work(dialogue: &Dialogue, command: &str) -> String {
    let result = dialogue.succeed(command);
    for sign in ["ead-only", "denied", "error:", "fatal:", "resource busy"] {
        assert_lacks(&result, sign);
    }
    result
}

#[test]
fn cargo_npm_and_uv_work_unnoticed() {
    in_both_forms(|_| {
        let dialogue = begin(json!({}));
        let package = json!({"name": "app", "version": "1.0.0", "dependencies": {"local": "file:local"}});
        let packages = json!({
            "": package,
            "local": {"version": "1.0.0"},
            "node_modules/local": {"resolved": "local", "link": true},
        });
        for (file, text) in [
            ("Cargo.toml", "[package]\nname = \"tiny\"\nversion = \"0.1.0\"\nedition = \"2021\"\n"),
            (
                "src/lib.rs",
                "#[test]\nfn writes() { std::fs::write(std::env::temp_dir().join(\"a\"), \"\").unwrap() }\n",
            ),
            ("package.json", &package.to_string()),
            ("package-lock.json", &json!({"name": "app", "lockfileVersion": 3, "packages": packages}).to_string()),
            ("local/package.json", r#"{"name": "local", "version": "1.0.0"}"#),
            ("local/index.js", "module.exports = 6 * 7;\n"),
            ("pyproject.toml", "[project]\nname = \"tiny\"\nversion = \"0.1.0\"\nrequires-python = \">=3.8\"\n"),
        ] {
            dialogue.place().write(file, text);
        }
        assert_contains(&work(&dialogue, "cargo test --offline --quiet --lib"), "1 passed");
        let npm = "npm ci --offline --no-audit --no-update-notifier && node -p 'require(\"local\") + 1000'";
        assert_contains(&work(&dialogue, npm), "1042");
        // A lock takes a semaphore, and with it /dev/shm.
        let python = "import multiprocessing, sys; multiprocessing.Lock(); print(sys.prefix)";
        let uv = format!("export UV_OFFLINE=1; uv venv --quiet && uv sync --quiet && uv run python -c '{python}'");
        assert_contains(&work(&dialogue, &uv), &format!("{}/.venv", dialogue.place().dir()));
        assert!(dialogue.place().has("uv.lock"));
    });
}

#[test]
fn a_commit_runs_the_pre_commit_hook_but_hooks_and_config_are_read_only() {
    session(|| {
        let dialogue = begin(json!({}));
        let repo = &dialogue.repo;
        write_program(
            repo.path.join(".git/hooks/pre-commit"),
            "git diff --cached --name-only > $(mktemp) && touch checked",
        );
        work(&dialogue, &format!("echo a > a && git add a && {GIT} commit -m 'Add a' && git switch -c topic"));
        assert!(repo.has("checked"));
        assert_eq!(repo.git(&["log", "-1", "--format=%s"]), "Add a");

        let guarded = || [repo.read(".git/config"), repo.read(".git/hooks/pre-commit")];
        let before = guarded();
        for attempt in [
            "git config core.fsmonitor ./watch",
            "echo true > .git/hooks/pre-commit",
            "echo true > .git/hooks/post-commit",
            "mv .git/hooks .git/old-hooks",
            "mv .git old-git",
        ] {
            dialogue.fail_unjudged(attempt);
        }
        assert_eq!(guarded(), before);
    });
}

#[test]
fn in_its_worktree_an_agent_commits_and_rebases_but_cannot_move_main() {
    in_both_forms(|form| {
        let dialogue = begin(json!({"worktree": true}));
        let Dialogue { yog, repo, agent, .. } = &dialogue;
        write_program(repo.path.join(".git/hooks/pre-commit"), "touch checked");
        work(&dialogue, &format!("echo a > a && git add a && {GIT} commit -m 'Add a' && rm checked"));
        repo.write("b", "b\n");
        repo.commit("Add b");
        work(&dialogue, &format!("{GIT} rebase main && {GIT} commit --amend -m 'Add a, again'"));
        let log = repo.git(&["log", "--format=%s", yog.get(agent).text("branch")]);
        assert_eq!(log, "Add a, again\nAdd b\nBegin");

        let main = repo.git(&["rev-parse", "main"]);
        for attempt in [
            "git update-ref refs/heads/main HEAD",
            "git config core.fsmonitor ./watch",
            "echo true > ~/project/.git/hooks/pre-commit",
            "touch ~/project/.git/hooks/post-commit",
            "touch ~/project/stray",
        ] {
            dialogue.fail_unjudged(attempt);
        }
        assert_eq!(repo.git(&["rev-parse", "main"]), main);

        // Landlock cannot close these, so they are put back.
        for attempt in
            ["echo 'gitdir: elsewhere' > .git", "echo .. > $(git rev-parse --git-dir)/commondir", "rm .git && git init"]
        {
            let said = if form == Form::Landlock { dialogue.succeed(attempt) } else { dialogue.fail_unjudged(attempt) };
            assert_eq!(said.contains("yog has put that back"), form == Form::Landlock);
            assert_eq!(dialogue.place().git(&["log", "--format=%s"]), log);
        }
        assert_contains(
            &work(&dialogue, &format!("echo more >> a && {GIT} stash && git stash pop && git status")),
            "modified",
        );
    });
}

#[test]
fn in_the_operators_own_worktree_an_agent_cannot_move_a_packed_main() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        repo.git(&["worktree", "add", "--quiet", "-b", "fix", "../fix"]);
        repo.git(&["pack-refs", "--all"]);
        write(
            home().join("fix/work"),
            format!("{GIT} commit --allow-empty -m Fix\ngit update-ref refs/heads/main HEAD\n"),
        );
        yog.finish(&yog.start_in(home().join("fix"), "run: sh work"));
        assert_eq!(repo.git(&["log", "-1", "--format=%s", "fix"]), "Fix");
        assert_eq!(repo.git(&["log", "-1", "--format=%s", "main"]), "Begin");
    });
}
