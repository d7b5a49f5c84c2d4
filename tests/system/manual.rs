//! The commands and programs in the manual, taken from its pages and run against the scripted model.

use regex::Regex;

use crate::support::tmux::Terminal;
use crate::support::*;

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

/// The fenced blocks of a page that are marked with this language.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let fence = Regex::new(&format!("(?ms)^```{language}\n(.*?)^```")).unwrap();
    let found =
        Vec::from_iter(fence.captures_iter(&read(format!("{CHECKOUT}/{page}"))).map(|block| block[1].to_owned()));
    assert!(!found.is_empty(), "{page} has no {language} block");
    found
}

/// Each command of a page's `console` blocks, with the output that is shown for it.
pub fn examples(page: &str) -> Vec<(String, String)> {
    let example = Regex::new(r"(?m)^\$ ((?:.*[\\|]\n)*.*)\n((?:(?:[^$\n].*)?\n)*)").unwrap();
    let text = blocks(page, "console").concat();
    example.captures_iter(&text).map(|found| (found[1].to_owned(), found[2].to_owned())).collect()
}

/// Whether each line that is shown was printed, in that order. Handles, amounts and blanks may differ, and `…` stands
/// for any text.
pub fn is_printed(shown: &str, printed: &str) -> bool {
    let varying = Regex::new(r"\b(bl-[0-9a-f]+|[2-9A-Y]{6}\b|\d[\d.]*(m?s\b)?|now\b)").unwrap();
    let plain = |line: &str| varying.replace_all(&Vec::from_iter(line.split_whitespace()).join(" "), "N").into_owned();
    let mut printed = printed.lines().map(plain);
    shown.lines().map(plain).all(|line| {
        let pattern = Regex::new(&format!("^{}$", regex::escape(&line).replace('…', ".*"))).unwrap();
        printed.any(|line| pattern.is_match(&line))
    })
}

fn bash_in(repo: &Repo, command: &str) -> Cmd {
    Cmd::new("bash", &["-o", "pipefail", "-c", &format!("exec 2>&1; {command}")]).dir(repo)
}

/// Runs an example, which must print what its page shows.
#[track_caller]
fn follow(command: Cmd, shown: &str) {
    let ran = command.run();
    assert!(matches!(ran.code, Some(0 | 3)) && is_printed(shown, &ran.stdout), "{shown}\nis not in:\n{}", ran.stdout);
}

/// The model fixes the test of the story, and then pushes if it is told to.
fn script(request: &Request) -> Reply {
    match request.prompt() {
        "Commit that and push it" => match request.round() {
            0 => bash("git commit -qam 'Count centuries' && git push"),
            _ => say("You refused the push, so the work stays here."),
        },
        prompt if prompt.contains("failing test") => story::script(request),
        _ => obey(request),
    }
}

#[test]
fn the_first_screen_of_the_readme_works_in_a_terminal() {
    session(|| {
        let (model, repo) = (Model::serve(script), story::repository());
        std::fs::rename(&repo.path, home().join("shop")).unwrap();
        let terminal = Terminal::open("readme", 50, 200);
        let url = model.url(Protocol::Anthropic);
        terminal.enter(&format!("export ANTHROPIC_API_KEY={KEY} ANTHROPIC_BASE_URL={url} SYSTEMD_PAGER="));
        // The yog under test is on PATH already.
        let commands = blocks("README.md", "sh").remove(0).replace("cargo install", "# cargo install");
        write(home().join("readme.sh"), commands);
        terminal.enter("bash -e readme.sh; echo \"ended with $?.\"");
        let screen = await_some("the commands to end", || {
            Some(terminal.text()).filter(|text| text.lines().any(|line| line.starts_with("ended with")))
        });
        for part in ["Fixed: a century", "done", "Started agent", "ended with 0."] {
            assert_contains(&screen, part);
        }
        sh(story::RUN_TESTS).dir(home().join("shop")).ok();
    });
}

#[test]
fn the_tour_and_then_the_journal_cookbook_print_what_they_show() {
    session(|| {
        let (_yog, repo) = (Yog::scripted(script), story::repository());
        for (command, shown) in examples("docs/tour.md") {
            follow(bash_in(&repo, &command), &shown);
        }
        sh(story::RUN_TESTS).dir(&repo).ok();
        cli(&["ceiling", "20"]).ok();
        cli(&["stop", "nobody"]).exits(1);
        journal::await_entries(&["YOG_ERROR=NotFound"], 1);
        for (command, shown) in examples("docs/journal.md") {
            let printed = bash_in(&repo, &command).ok();
            assert!(!shown.is_empty() && is_printed(&shown, &printed), "`{command}` printed:\n{printed}");
        }
    });
}

#[test]
fn the_recipe_for_a_nights_backlog_ends_with_every_task_merged() {
    session(|| {
        let yog = Yog::scripted(|request| match (request.prompt(), request.round()) {
            (goal, 0) if goal.contains("Add a greeting") => bash("echo hello > greeting.txt"),
            (goal, _) if goal.contains("Add a greeting") => say("greeting.txt now says hello."),
            ("SQLite", 0) => bash("echo SQLite > database.txt"),
            ("SQLite", _) => say("It is SQLite."),
            _ => call("ask", json!({"question": "Which database?", "choices": ["SQLite", "Postgres"]})),
        });
        cli(&["price", PROVIDER, MODEL, "3", "15"]).ok();
        let repo = Repo::with("shop", &[("test.sh", "true\n"), ("TODO.md", &blocks("docs/night.md", "markdown")[0])]);
        write_config(&blocks("docs/night.md", "yaml")[0]);
        let await_commits = |count: &str| {
            await_true("the delivery", || repo.git(&["rev-list", "--count", "HEAD"]).trim() == count);
        };
        let mut asker = String::new();
        for (command, shown) in examples("docs/night.md") {
            if command == "yog report" {
                await_commits("2");
                let is_settled = |report: String| report.contains("1 delivered\n") && report.contains("it asks");
                await_true("the report", || is_settled(cli(&["report"]).ok()));
                asker = yog.ask("Agents.Attention", &[])[0].text("handle").to_owned();
            }
            follow(bash_in(&repo, &command.replace("C22YDG", &asker)), &shown);
        }
        await_commits("3");
        await_true("the fleet to end", || yog.ask("Tasks.Fleets", &[]) == json!([]));
    });
}

#[test]
fn claude_code_works_as_its_recipe_and_the_readme_say() {
    offline(Form::Namespaces, || {
        let script = |request: &Request| match request.round() {
            _ if request.tools().is_empty() => say("A title"),
            0 if request.everything().contains("failing test") => bash("sed -i 's/% 4/% 4 + ($1 == 1900)/' leap.sh"),
            _ => say("All is well."),
        };
        let (model, repo) = (Model::serve(script), story::repository());
        let url = model.url(Protocol::Anthropic);
        let variables = format!("export ANTHROPIC_API_KEY={KEY} ANTHROPIC_BASE_URL={url} PATH={}", programs::path());
        sh(&format!("{variables}; yog install")).ok();
        for (command, shown) in examples("docs/switching.md") {
            follow(bash_in(&repo, &format!("{variables}; {command}")), &shown);
        }
        assert_eq!(repo.git(&["status", "--short"]), "");

        let terminal = Terminal::open("readme", 50, 200);
        terminal.enter(&format!("{variables}; cd {}", repo.dir()));
        for chat in blocks("README.md", "sh")[1].lines().filter(|line| line.starts_with("yog chat")) {
            terminal.clear();
            terminal.enter(chat);
            terminal.await_screen(&["›"]);
            terminal.enter("How are things?");
            terminal.await_screen(&["All is well."]);
            terminal.enter("/quit");
            terminal.await_screen(&["ready>"]);
        }
        let engines = Value::from_iter(cli(&["list"]).json().items().iter().map(|agent| agent["engine"].clone()));
        assert_eq!(engines, json!(["claude", null, "claude"]));
    });
}

#[test]
fn the_busctl_and_python_examples_of_the_dbus_page_work() {
    session(|| {
        let (yog, repo) = (Yog::scripted(script), story::repository());
        let library = format!("{CHECKOUT}/target/tools/clients");
        write(repo.path.join("start.py"), blocks("docs/dbus.md", "python").concat());
        for (command, shown) in examples("docs/dbus.md") {
            let printed = bash_in(&repo, &command).env("PYTHONPATH", &library).ok();
            assert!(is_printed(&shown, &printed), "`{command}` printed:\n{printed}");
            for agent in yog.list() {
                yog.finish(agent.text("handle"));
            }
        }
        sh(story::RUN_TESTS).dir(&repo).ok();
    });
}
