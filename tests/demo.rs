//! The main job, told as it happens: every command shown is run, and what follows it is its real output.

mod support;

use std::process::ExitCode;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use support::*;

const AGENTS: &str = "org.yog.Yog1 /org/yog/Yog1 org.yog.Yog1.Agents";

fn main() -> ExitCode {
    if is_run_for_other_tests("demo") {
        return ExitCode::SUCCESS;
    }
    session_main(Duration::from_secs(300), tell)
}

fn tell() {
    // The model's third reply waits here, so that yog is killed in the middle of the agent's work.
    let (gate, held) = Gate::pair();
    let model = Model::serve(move |request| match request.round() {
        _ if let Some(reply) = story::chore_script(request) => reply,
        2 => after(&held).then(story::script(request)),
        _ => story::script(request),
    });
    let shell = Shell(story::repository());

    narrate("This is a throwaway systemd user session. Everything in it is real but the model, which is scripted.");
    shell.run("yog install");
    shell.run(&format!("yog provider add scripted --url {}", model.url(Protocol::OpenAi)));
    shell.run("yog model scripted scripted-1");
    let yog = Yog { bus: Bus::connect(), model };

    narrate("Here is a git repository with a failing test.");
    shell.show(story::RUN_TESTS).expect_exit(1);

    narrate("Every verb is a D-Bus method, so busctl can start an agent on it.");
    let goal = story::GOAL;
    shell.run(&format!(
        "busctl --user call {AGENTS} \\\n    Start 'sa{{sv}}' '{goal}' 1 directory s \"$PWD\" | fold -sw 100"
    ));
    gate.await_arrivals(1);
    let agent = yog.list()[0].text("handle").to_owned();

    narrate("Every agent is a systemd unit. This one has run the tests, read the code, and now waits for its model.");
    let unit = yog.await_agent(&agent, json!({"state": "in-flight"}))["unit"].clone();
    shell.run("systemctl --user list-units --no-legend 'yog*'");

    narrate("Now kill yog. systemd starts another, which finds the agent still at work.");
    shell.run("systemctl --user kill --signal=KILL --kill-whom=main yog");
    await_true("systemd to restart yog", || {
        systemd::property(systemd::SERVER, "NRestarts") == "1"
            && systemd::property(systemd::SERVER, "SubState") == "running"
    });
    shell.run("yog list");
    assert_has(&yog.get(&agent), json!({"state": "in-flight", "unit": unit}));

    narrate("The model answers, and the agent goes on. It has noticed nothing.");
    gate.open();
    shell.run(&format!("yog wait {agent}"));
    shell.run(&format!("yog transcript {agent}"));

    narrate("The test passes.");
    shell.run("git diff");
    shell.run(story::RUN_TESTS);

    narrate("The journal tells what happened to the agent, and to yog in between.");
    journal::await_entries(&[&format!("YOG_AGENT={agent}")], 2);
    let told = shell.run(&format!("journalctl --user --no-hostname YOG_AGENT={agent} + USER_UNIT=yog.service"));
    for event in [goal, "status=9/KILL", "finished its turn"] {
        assert_contains(&told, event);
    }

    tell_backlog(&shell, tasks::Backlog { yog, repo: Repo { path: shell.0.path.clone() } });
}

fn tell_backlog(shell: &Shell, backlog: tasks::Backlog) {
    narrate("Now a backlog. The repository's pre-commit hook is the gate for its work, so have that run the tests.");
    shell.run("git config user.name Operator && git config user.email operator@example.org");
    shell.run("git commit --quiet --all --message 'Mind the centuries'");
    shell.run(r"printf '#!/bin/sh\nfor t in test*.sh; do sh $t || exit; done\n' > .git/hooks/pre-commit");
    shell.run("chmod +x .git/hooks/pre-commit");

    narrate("Here are three tasks. The last needs the one before it.");
    let create = |chore: story::Chore, options: &str| {
        shell.run(&format!("yog task create '{}'{options}", chore.title));
        backlog.board().items().iter().find(|task| task["title"] == chore.title).unwrap().text("id").to_owned()
    };
    let (year, month) = (create(story::YEAR, ""), create(story::MONTH, ""));
    let day = create(story::DAY, &format!(" --needs {month}"));
    shell.run("yog board");

    narrate("A fleet gives each ready task an agent and a worktree, and delivers what passes the gate.");
    shell.run("yog fleet start --cap 2 --auto-close");
    backlog.await_closed(&year);
    let agent = backlog.await_task(&month, json!({"attention": ["held"]}))["attempts"][0].text("agent").to_owned();

    narrate("One is delivered. The other agent wants to push, so its call is held, and the third task waits.");
    assert_contains(&shell.run("yog board"), "blocked");
    shell.show(&format!("yog wait {agent}")).expect_exit(3);
    shell.run(&format!("yog answer {agent} refuse"));

    narrate("The agent finishes without the push. Once its work is delivered, the third task starts by itself.");
    backlog.await_closed(&day);
    shell.run("yog board");
    shell.run("git log --oneline");
    assert_eq!(shell.run(". ./day.sh && day_of_year 2024 12 31"), "366\n");
    assert_eq!(backlog.delivered().len(), 3);
    backlog.assert_tidy();

    narrate("The journal has the verdicts on that call, and on each delivery.");
    journal::await_entries(&["YOG_JUDGE=gate"], 3);
    shell.run("journalctl --user --output=cat YOG_VERDICT=hold + YOG_JUDGE=operator + YOG_JUDGE=gate");
}

fn narrate(text: &str) {
    let style = AnsiColor::Cyan.on_default();
    anstream::println!("\n{style}# {text}{style:#}");
}

/// A shell in the repository.
struct Shell(Repo);

impl Shell {
    fn run(&self, command: &str) -> String {
        self.show(command).expect_exit(0).stdout
    }

    fn show(&self, command: &str) -> Ran {
        let style = Style::new().bold();
        anstream::println!("{style}$ {command}{style:#}");
        let ran = Cmd::new("bash", &["-o", "pipefail", "-c", &format!("exec 2>&1; {command}")]).dir(&self.0).run();
        print!("{}", ran.stdout);
        ran
    }
}
