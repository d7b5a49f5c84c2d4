//! Each tool call gets a verdict, and a held one waits for the operator's answer.

use crate::support::policy::{verdicts, would_get};
use crate::support::*;

/// A command that is held, and leaves a line in `ran` each time that it runs.
const RESET: &str = "git reset --hard; echo once >> ran";

#[test]
fn each_verdict_is_a_row_a_signal_and_a_journal_entry() {
    session(|| {
        let dialogue = Dialogue::begin();
        let Dialogue { yog, repo, agent, .. } = &dialogue;
        let signals = yog.bus.listen("Policy.Verdict");
        dialogue.succeed("ls");
        assert_contains(&dialogue.bash("touch ran; cat ~/.ssh/id_ed25519"), "secret");
        assert_has(&dialogue.hold("touch ran; sh -c 'git push'"), json!({"class": "publish", "tool": "bash"}));
        assert_contains(&dialogue.answer(&["refuse"]), "operator");
        assert!(!repo.has("ran"));

        let rows = verdicts(agent, "tool");
        assert_eq!(rows.column("verdict"), ["pass", "refuse", "hold"]);
        assert_eq!(verdicts(agent, "operator").column("verdict"), ["refuse"]);
        for row in rows.items() {
            signals.await_record(json!({"id": row["id"], "verdict": row["verdict"], "agent": agent}));
        }
        let entries = journal::await_entries(&["YOG_VERDICT=refuse"], 2);
        assert_has(&entries[0], json!({"YOG_AGENT": agent, "YOG_JUDGE": "tool", "YOG_ID": rows[1]["id"]}));
        assert_contains(entries[0].text("MESSAGE"), ".ssh/id_ed25519");
        let listed = cli(&["verdicts", "--agent", agent, "--judge", "tool", "--verdict", "refuse"]).json();
        assert_eq!(listed.column("id"), [rows[1].text("id")]);
    });
}

#[test]
fn a_call_is_held_with_the_server_down_and_stays_parked_with_no_process_until_it_is_answered() {
    session(|| {
        let dialogue = Dialogue::begin();
        let Dialogue { yog, repo, agent, .. } = &dialogue;
        dialogue.request();
        yog.stop_server();
        dialogue.succeed("ls");
        assert_contains(&dialogue.bash("cat ~/.aws/credentials"), "secret");
        dialogue.reply(bash(RESET));
        ops::await_row(json!({"verdict": "hold"}));
        systemd::await_no_drivers();
        jobs::await_no_jobs();
        assert_eq!(systemd::property(systemd::SERVER, "ActiveState"), "inactive");

        let held = yog.await_held(agent);
        assert_contains(&cli(&["wait", agent]).exits(3).said(), &format!("yog answer {agent}"));
        assert_contains(&cli(&["attention"]).ok(), RESET);
        yog.crash_server();
        yog.message(agent, "any news?");
        systemd::await_no_drivers();
        cli(&["scan"]).ok();
        systemd::await_no_drivers();
        assert_eq!(yog.await_held(agent), held);
        assert_eq!(ops::matching(json!({"verb": "verdict", "call": held["call"]})).len(), 1);
        assert!(!repo.has("ran"));

        assert_contains(&dialogue.answer(&["pass"]), "Exit code: 0");
        assert_eq!((&*repo.read("ran"), dialogue.request().prompt()), ("once\n", "any news?"));
        assert_has(&dialogue.finish(), json!({"held": null, "attention": ["done"]}));
    });
}

#[test]
fn an_answer_is_for_one_call_and_does_not_lift_the_sandbox() {
    session(|| {
        let dialogue = Dialogue::begin();
        let (Dialogue { yog, repo, agent, .. }, other) = (&dialogue, Repo::new("other"));
        let refused = |options| yog.bus.refused("Refused", "Policy.Answer", &[agent, "pass"], options);
        let first = dialogue.hold("rm -r ../other");
        yog.bus.refused("InvalidArgs", "Policy.Answer", &[agent, "hold"], json!({}));
        let named = json!({"call": first["call"], "request_id": "first"});
        yog.bus.call("Policy.Answer", &[agent, "pass"], named.clone());
        refused(json!({}));
        assert_contains(&dialogue.result(), "Read-only file system");
        assert!(other.has("README"));

        let second = dialogue.hold(RESET);
        assert_contains(&refused(json!({"call": first["call"]})), second.text("call"));
        yog.bus.call("Policy.Answer", &[agent, "pass"], named);
        assert_eq!(yog.await_held(agent), second);
        dialogue.answer(&["pass"]);

        assert_ne!(dialogue.hold(RESET)["call"], second["call"]);
        dialogue.answer(&["refuse"]);
        assert_eq!(repo.read("ran"), "once\n");

        // What cannot be read has no kind that an answer could cover.
        dialogue.hold("eval \"$(cat script)\"");
        refused(json!({"scope": "workspace"}));
    });
}

#[test]
fn an_answer_with_a_scope_covers_that_kind_there_until_it_is_forgotten() {
    session(|| {
        let (yog, repo, other) = (Yog::ready(), Repo::new("project"), Repo::new("other"));
        cli(&["workspace", "create", "away"]).ok();
        let places = [
            json!({"directory": repo.dir()}),
            json!({"directory": repo.dir(), "worktree": true}),
            json!({"directory": other.dir()}),
            json!({"directory": other.dir(), "workspace": "away"}),
        ];
        let agents = places.map(|place| yog.start_with("hello", place));
        for agent in &agents {
            yog.finish(agent);
        }
        let (agent, push) = (&agents[0], || agents.each_ref().map(|agent| would_get(agent, "git push origin topic")));

        for (scope, verdict, wanted) in [
            ("agent", "pass", ["pass", "hold", "hold", "hold"]),
            ("project", "refuse", ["refuse", "refuse", "hold", "hold"]),
            ("workspace", "pass", ["pass", "pass", "pass", "hold"]),
        ] {
            yog.message(agent, &format!("run: git push {scope}"));
            yog.await_held(agent);
            cli(&["answer", agent, verdict, "--scope", scope]).ok();
            yog.finish(agent);
            assert_eq!(push(), wanted, "for the {scope}");
            for beyond in ["git push --force", "npm publish", "git push; git reset --hard"] {
                assert_ne!(would_get(agent, beyond), "pass", "{beyond}");
            }
            yog.message(agent, "run: git push again");
            yog.finish(agent);
            assert_eq!(verdicts(agent, "tool").column("verdict").pop(), Some(verdict));

            let rules = cli(&["rules"]).json();
            let standing = rules.items().iter().find(|rule| rule["source"] == "answer").unwrap();
            assert_has(standing, json!({"kind": "git push", "scope": scope}));
            cli(&["forget", if scope == "agent" { "git push" } else { standing.text("id") }]).ok();
            assert_eq!(push(), ["hold"; 4]);
        }
        yog.bus.refused("NotFound", "Policy.Forget", &["git push"], json!({}));

        // Another agent that waits for the same kind goes on too.
        for agent in &agents[..2] {
            yog.message(agent, "run: git push both");
            yog.await_held(agent);
        }
        yog.answer(agent, "pass", "project");
        yog.await_agent(&agents[1], json!({"held": null, "attention": ["done"]}));
    });
}

#[test]
fn stop_and_interrupt_refuse_a_held_call() {
    session(|| {
        let dialogue = Dialogue::begin();
        let Dialogue { yog, repo, agent, .. } = &dialogue;
        dialogue.hold(RESET);
        cli(&["interrupt", agent, "leave that"]).ok();
        assert_contains(&dialogue.result(), "interrupted");
        assert_eq!(dialogue.request().prompt(), "leave that");

        dialogue.hold(RESET);
        assert_has(&yog.stop(agent), json!({"stop_reason": "operator", "held": null, "attention": []}));
        yog.bus.refused("Refused", "Policy.Answer", &[agent, "pass"], json!({}));
        cli(&["nudge", agent]).ok();
        assert_contains(&dialogue.result(), "stopped");
        assert!(!repo.has("ran"));
        assert_eq!(verdicts(agent, "operator").column("verdict"), ["refuse"; 2]);
    });
}

#[test]
fn the_config_overrides_classes_and_adds_rules_and_rules_says_why() {
    session(|| {
        let dialogue = Dialogue::begin();
        let Dialogue { yog, agent, .. } = &dialogue;
        let explained = cli(&["rules", "--json", "--", "ls && git push --force"]).exits(0).json();
        assert_eq!(explained.column("class"), ["destructive", "read"]);
        assert_contains(explained[0].text("reason"), "git push --force");
        assert_contains(&cli(&["rules", "git", "push"]).ok(), "publishes");

        dialogue.hold("git push");
        yog.configure(
            "policy:
  classes: {network: hold, destructive: refuse}
  rules:
    - {command: git push, verdict: pass}
    - {command: make deploy, class: publish}
    - {command: touch forbidden, verdict: refuse}",
        );
        assert_contains(&dialogue.result(), "Exit code: 128");
        assert_contains(&dialogue.bash("touch forbidden"), "config.yaml");
        assert!(!dialogue.repo.has("forbidden"));
        for (command, verdict) in
            [("git fetch", "hold"), ("git push -f", "refuse"), ("make -j2 deploy", "hold"), ("make test", "pass")]
        {
            assert_eq!(would_get(agent, command), verdict, "{command}");
        }
        assert_contains(&cli(&["rules"]).ok(), "make deploy");
    });
}

#[test]
fn a_revoked_agent_and_its_descendants_ask_for_everything_beyond_reading_until_restored() {
    session(|| {
        let dialogue = Dialogue::begin();
        let Dialogue { yog, repo, agent, .. } = &dialogue;
        dialogue.request();
        cli(&["revoke", agent]).ok();
        dialogue.succeed("cat README; git log");
        assert_contains(&dialogue.call("read_file", json!({"path": "README"})), "A project.");
        assert_contains(dialogue.hold("touch by-parent").text("reason"), "revoked");
        dialogue.answer(&["refuse"]);

        dialogue.reply(dispatch("run: touch by-child"));
        assert_has(&yog.await_held(agent), json!({"tool": "dispatch"}));
        dialogue.answer(&["pass"]);
        let child = yog.await_child(agent);
        assert_has(&yog.await_held(&child), json!({"command": "touch by-child"}));
        assert_contains(&yog.bus.refused("Refused", "Policy.Restore", &[&child], json!({})), agent);
        assert!(!repo.has("by-parent") && !repo.has("by-child"));

        cli(&["restore", agent]).ok();
        await_true("the child to go on", || repo.has("by-child"));
        assert_eq!([agent, &child].map(|agent| would_get(agent, "touch a")), ["pass"; 2]);
        cli(&["revoke", agent]).ok();
        assert_eq!(would_get(&child, "touch a"), "hold");
    });
}

#[test]
fn a_question_parks_the_agent_until_a_message_answers_it() {
    session(|| {
        let dialogue = Dialogue::begin();
        let Dialogue { yog, agent, .. } = &dialogue;
        assert!(dialogue.request().tool("ask").is_some());
        assert_contains(
            &dialogue.call("ask", json!({"question": "Which?", "choices": ["a", "b", "c", "d", "e"]})),
            "4",
        );

        dialogue.reply(call("ask", json!({"question": "Which database?", "choices": ["SQLite", "Postgres"]})));
        let asked = yog.await_signal(agent, "question");
        assert_has(&asked["held"], json!({"reason": "Which database?", "choices": ["SQLite", "Postgres"]}));
        assert_contains(&cli(&["wait", agent]).exits(3).said(), "SQLite | Postgres");
        assert_contains(&cli(&["answer", agent, "pass"]).exits(1).stderr, "yog message");
        yog.crash_server();
        cli(&["scan"]).ok();
        systemd::await_no_drivers();
        yog.await_signal(agent, "question");

        yog.message(agent, "SQLite");
        assert_eq!(dialogue.request().prompt(), "SQLite");
        assert_has(&dialogue.finish(), json!({"attention": ["done"]}));
    });
}

#[test]
fn each_call_of_one_reply_has_its_own_verdict_and_runs_once() {
    session(|| {
        let dialogue = Dialogue::begin();
        let Dialogue { yog, repo, agent, .. } = &dialogue;
        let commands = ["echo first >> ran", RESET, "git push; echo never >> ran", "echo last >> ran"];
        dialogue.reply(commands.map(bash).into_iter().reduce(Reply::then).unwrap());
        for (command, verdict) in [(commands[1], "pass"), (commands[2], "refuse")] {
            await_true(&format!("`{command}` to be held"), || yog.await_held(agent)["command"] == command);
            yog.answer(agent, verdict, "call");
        }
        assert_eq!(dialogue.request().results().len(), 4);
        assert_eq!(repo.read("ran"), "first\nonce\nlast\n");
        assert_eq!(verdicts(agent, "tool").column("verdict"), ["pass", "hold", "hold", "pass"]);
    });
}

#[test]
fn waiting_ends_for_a_held_call_although_a_job_of_the_agent_runs() {
    session(|| {
        let _yog = Yog::scripted(|request| match request.round() {
            0 => call("bash", json!({"command": "sleep 600", "wait": 0})),
            _ => bash("git push"),
        });
        let agent = cli(&["start", "- serve, then push"]).dir(Repo::new("project")).json();
        assert_has(&agent, json!({"title": "- serve, then push"}));
        cli(&["wait", agent.text("handle")]).exits(3);
        cli(&["start", "--wroktree"]).exits(2);
    });
}

#[test]
fn a_line_that_overflows_the_parsers_stack_is_held() {
    session(|| {
        let dialogue = Dialogue::begin();
        dialogue.reply(bash(&"if ".repeat(340_000)));
        assert_has(&dialogue.yog.await_held(&dialogue.agent), json!({"class": "unknown"}));
    });
}

#[test]
fn every_face_shows_each_line_of_a_held_call_and_each_part_that_is_held() {
    session(|| {
        let dialogue = Dialogue::begin();
        let agent = &dialogue.agent;
        let long = format!("echo {} end-of-the-line", "x".repeat(3000));
        let held = dialogue.hold(&format!("git push # publish\nrm -rf ../other\n{long}"));
        assert_eq!(held["parts"].column("kind"), ["rm -r", "git push"]);

        let terminal = crate::support::tmux::Terminal::open("faces", 200, 80);
        for face in ["attention", &format!("show {agent}"), &format!("wait {agent}"), "verdicts"] {
            terminal.clear();
            terminal.enter(&format!("yog {face}; echo shown-$((1 + 1))"));
            let shown = terminal.await_text("shown-2");
            let has_line = |end: &str| shown.lines().any(|line| line.trim_end().ends_with(end));
            for line in ["$ git push # publish", "│ rm -rf ../other", &format!("│ {long}"), "`git push` publishes"]
            {
                assert!(has_line(line), "`yog {face}` lacks {line:.40}:\n{shown}");
            }
            assert_contains(&shown, "`rm -r` is destructive");
        }
        let entry = &journal::await_entries(&["YOG_VERDICT=hold"], 1)[0];
        assert_contains(entry.text("MESSAGE"), "git push # publish ⏎ rm -rf ../other");
        dialogue.answer(&["refuse"]);

        // Only bash has a command, whatever the input of another tool says.
        cli(&["revoke", agent]).ok();
        dialogue.reply(call("write", json!({"path": "a", "content": "one\ntwo", "command": "ls"})));
        await_true("the write to be held", || dialogue.yog.await_held(agent)["tool"] == "write");
        let shown = cli(&["show", agent]).ok();
        for line in ["│ path: a\n", "│ content: one\n", "│   two\n"] {
            assert_contains(&shown, line);
        }
    });
}

#[test]
fn a_refusal_tells_the_model_why_and_a_message_says_that_it_waits() {
    session(|| {
        let dialogue = Dialogue::begin();
        let agent = &dialogue.agent;
        dialogue.hold("git push");
        let sent = cli(&["message", agent, "not yet"]).exits(0);
        assert_contains(&sent.stderr, &format!("yog answer {agent} refuse \"REASON\""));
        dialogue.yog.await_held(agent);
        assert_contains(&cli(&["answer", agent, "pass", "fine"]).exits(1).stderr, "only a refusal");

        let told = dialogue.answer(&["refuse", "open a pull request instead", "--scope", "project"]);
        assert_contains(&told, "open a pull request instead");
        assert_lacks(&told, "in another way");
        assert_contains(&dialogue.bash("git push origin main"), "open a pull request instead");
        assert_eq!(cli(&["message", agent, "go on"]).exits(0).stderr, "");
    });
}

#[test]
fn a_command_is_judged_by_what_it_runs_and_by_what_no_checkpoint_has() {
    session(|| {
        let dialogue = Dialogue::begin();
        let Dialogue { repo, agent, .. } = &dialogue;
        sh("git config --global alias.pf 'push --force'; git config --global alias.st status").ok();
        repo.git(&["config", "alias.undo", "!git reset --hard"]);
        repo.write("package.json", r#"{"scripts": {"release": "npm test && npm publish", "test": "rm -rf $OUT"}}"#);
        let verdicts = |lines: [&str; 3]| lines.map(|line| would_get(agent, line));
        assert_eq!(verdicts(["git st", "npm test", "rm -rf *"]), ["pass"; 3]);
        assert_eq!(verdicts(["git PF", "git undo", "npm run release"]), ["hold"; 3]);
        assert_contains(
            dialogue.hold("git pf").text("reason"),
            "`git push --force` is destructive, and `git pf` runs it",
        );
        dialogue.answer(&["refuse"]);

        repo.write(".gitignore", "target\n");
        repo.write("target/built", "");
        repo.write("src/kept", "");
        assert_eq!(verdicts(["rm -rf target", "rm -rf src", "rm -rf *"]), ["pass", "pass", "hold"]);
        Repo::new("project/p1");
        assert_eq!(verdicts(["rm -rf p1", "mv p1 /tmp", "mv .git /tmp/x"]), ["hold"; 3]);
        assert_contains(dialogue.hold("rm -rf p1").text("reason"), "no checkpoint has p1/.git");
        dialogue.answer(&["refuse"]);

        let message = "Steps: 1) add 2) test :) don't `git push`";
        let git = "git -c user.name=Agent -c user.email=agent@example.org";
        dialogue.succeed(&format!("{git} commit -q --allow-empty -m \"$(cat <<'END'\n{message}\nEND\n)\""));
        assert_eq!(repo.git(&["log", "-1", "--format=%s"]), message);

        repo.git(&["branch", "behind", "HEAD~"]);
        assert_eq!(verdicts(["git checkout -B behind", "git switch -C new main", "git checkout -B main"]), ["pass"; 3]);
        assert_eq!(would_get(agent, "git checkout -B main behind"), "hold");
    });
}
