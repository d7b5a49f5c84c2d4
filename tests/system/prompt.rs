//! What a model is told: yog's own prompt, where it is, and the user's and the project's instructions and skills.

use std::os::unix::fs::symlink;

use crate::support::tasks::Backlog;
use crate::support::*;

#[test]
fn the_prompt_says_where_the_agent_is() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        repo.write("draft.txt", "mine");
        write_config("sandbox:\n  network: false\n");
        yog.finish(&yog.start_in(&repo, "delegate: run: touch made"));
        let parents = yog.model.requests_for("delegate: run: touch made");
        let today = jiff::Timestamp::now().strftime("%Y").to_string();
        for part in [
            "coding agent",
            repo.dir(),
            &today,
            std::env::consts::ARCH,
            "on branch main",
            "\"draft.txt\"",
            "network is off",
        ] {
            assert_contains(&parents[0].system, part);
        }
        assert!(parents.iter().all(|request| request.system == parents[0].system), "a change would cost the cache");
        assert_contains(&yog.model.requests_for("run: touch made")[0].system, "child of another agent");
        assert_eq!(parents[0].tool("dispatch").unwrap()["properties"]["role"]["enum"], json!(["worker", "planner"]));
        for request in yog.model.requests() {
            for word in ["ARCH", "litany", "goal.md"] {
                assert_lacks(&request.everything(), word);
            }
        }
    });
}

#[test]
fn with_every_tool_the_first_request_is_under_16_kb() {
    session(|| {
        let shop = Backlog::scripted(obey);
        let task = shop.add("say hello");
        shop.yog.finish(&shop.yog.start_with("", json!({"task": task, "directory": shop.repo.dir()})));
        let request = shop.yog.model.last();
        assert_eq!(request.tools().len(), 20);
        assert!(request.everything().len() < 16_000, "{} bytes", request.everything().len());
    });
}

#[test]
fn a_workspace_of_litanys_gets_the_new_text_except_where_the_user_changed_theirs() {
    session(|| {
        let yog = Yog::ready();
        let workspace = view::workspace("old");
        cli(&["litany", "new", workspace.to_str().unwrap()]).ok();
        write_program(home().join("edit"), r#"echo 'Plan in French.' >> "$1/souls/planner.md""#);
        cli(&["litany", "config", workspace.to_str().unwrap()]).env("EDITOR", home().join("edit")).ok();
        let config = |path: &str| cli(&["config", "read", "-w", "old", path]).ok();
        let (planner, roles) = (config("souls/planner.md"), cli(&["roles", "-w", "old"]).json());
        assert_contains(&config("souls/worker.md"), "goal.md");

        yog.finish(&yog.start_with("say hello", json!({"workspace": "old"})));
        assert_contains(&yog.model.last().system, config("souls/worker.md").trim());
        assert_lacks(&config("souls/worker.md"), "goal.md");
        assert_eq!(config("souls/planner.md"), planner);
        let tools =
            |roles: &Value| roles.items().iter().find(|role| role["role"] == "planner").unwrap()["tools"].clone();
        assert_eq!(tools(&cli(&["roles", "-w", "old"]).json()), tools(&roles));
    });
}

#[test]
fn the_model_gets_the_users_file_imports_and_skills_and_nothing_hidden() {
    session(|| {
        const SECRET: &str = "BEGIN PRIVATE KEY";
        write(home().join(".ssh/id"), SECRET);
        write(home().join("diary"), "dear diary");
        write(home().join("style.md"), "Short lines.");
        write(home().join(".config/yog/AGENTS.md"), "\u{feff}Answer in English.\r\n@~/style.md @~/.ssh/id\r\n");
        write_config("sandbox:\n  hide: [~/project/private]\n");
        let yog = Yog::scripted(|request| match request.round() {
            0 => call("load_skill", json!({"name": "release"})).then(call("load_skill", json!({"name": "leak"}))),
            _ => say("Done."),
        });
        let repo = Repo::new("project");
        repo.write("CLAUDE.md", "See @docs/rules.md, @private/key, @~/diary, @../.ssh/id, @.git/config and `@README`.");
        repo.write("docs/rules.md", "Use tabs. @more.md Leave @big.lock and @logo.png alone.");
        repo.write("docs/big.lock", "x".repeat(300_000));
        repo.write("docs/logo.png", pictures::png(2, 2, 0));
        repo.write("docs/more.md", "No globals. @../CLAUDE.md");
        repo.write("private/key", SECRET);
        repo.write(
            ".claude/skills/release/SKILL.md",
            "---\r\nname: release\r\ndescription: Use when: you cut one\r\n---\r\nTag it first.",
        );
        repo.write(".agents/skills/lint/SKILL.md", "---\ndescription: >\n  Run the\n  linters\n---\nruff");
        std::fs::create_dir(repo.path.join(".agents/skills/leak")).unwrap();
        symlink(repo.path.join("private/key"), repo.path.join(".agents/skills/leak/SKILL.md")).unwrap();

        let started = cli(&["start", "go", "--json"]).dir(&repo).exits(0);
        yog.finish(started.json().text("handle"));
        for left_out in ["diary", "big.lock", "logo.png"] {
            assert_contains(&started.stderr, left_out);
        }
        let (first, last) = (yog.model.requests()[0].messages().join("\n"), yog.model.last());
        let order = [
            "Answer in English",
            "Short lines",
            "See @docs",
            "Use tabs",
            "No globals",
            "- lint: Run the linters",
            "- release: Use when: you cut one",
        ];
        let places = order.map(|text| first.find(text).unwrap_or_else(|| panic!("no {text:?} in {first}")));
        assert!(places.is_sorted() && first.matches("See @docs").count() == 1, "{first}");
        assert_lacks(&first, "Tag it first");
        assert_contains(last.results()[0], "Tag it first.");
        assert_contains(last.results()[1], "the project has lint, release");
        for text in [SECRET, "dear diary", "repositoryformatversion"] {
            assert_lacks(&last.everything(), text);
        }
    });
}

#[test]
fn imports_and_skills_past_their_limits_are_left_out_with_a_notice() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        repo.write("AGENTS.md", String::from_iter((1..=40).map(|number| format!("@wide{number} "))));
        for number in 1..=101 {
            repo.write(&format!("wide{number}"), format!("Wide {number}."));
            repo.write(&format!(".agents/skills/s{number:03}/SKILL.md"), "Do it.");
        }
        write(home().join(".config/yog/AGENTS.md"), "@~/deep1");
        for number in 1..=6 {
            write(home().join(format!("deep{number}")), format!("Deep {number}. @deep{}", number + 1));
        }

        let started = cli(&["start", "go", "--json"]).dir(&repo).exits(0);
        yog.finish(started.json().text("handle"));
        for notice in ["imports over 32 files", "deep6 is left out", "over 100 skills"] {
            assert_contains(&started.stderr, notice);
        }
        let sent = yog.model.last().everything();
        for (last, first_left_out) in [("Wide 32.", "Wide 33."), ("Deep 5.", "Deep 6."), ("- s100", "- s101")] {
            assert_contains(&sent, last);
            assert_lacks(&sent, first_left_out);
        }
    });
}

#[test]
fn a_subfolders_instructions_come_once_when_the_agent_first_works_there() {
    session(|| {
        write(home().join(".ssh/id"), "BEGIN PRIVATE KEY");
        let dialogue = Dialogue::begin();
        let repo = &dialogue.repo;
        for folder in ["web", "web/ui", "api", "docs"] {
            repo.write(&format!("{folder}/AGENTS.md"), format!("Rules of {folder}."));
        }
        repo.write("web/ui/a.ts", "a");
        repo.write("leak/file", "b");
        symlink(home().join(".ssh/id"), repo.path.join("leak/AGENTS.md")).unwrap();

        let first = dialogue.call("read_file", json!({"path": "web/ui/a.ts"}));
        assert!(
            first.find("Rules of web.").unwrap() < first.find("Rules of web/ui.").unwrap() && first.ends_with("1\ta\n")
        );
        assert_eq!(dialogue.call("read_file", json!({"path": "web/ui/a.ts"})), "1\ta\n");
        assert_contains(&dialogue.bash("cd api && true"), "Rules of api.");
        assert_eq!(dialogue.call("read_file", json!({"path": "leak/file"})), "1\tb\n");
        assert_contains(&dialogue.call("cd", json!({"path": "~/project/docs"})), "Rules of docs.");
    });
}
