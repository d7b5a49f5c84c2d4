//! An approved command that leaves the sandbox.

use crate::support::desktop::Desktop;
use crate::support::policy::{verdicts, would_get};
use crate::support::ssh::sshd;
use crate::support::systemd::systemctl;
use crate::support::tmux::Terminal;
use crate::support::*;

const GIT: &str = "git -c user.name=Agent -c user.email=agent@example.org";
const TOKEN: &str = "of-the-answering-shell-7d1e";

fn asking(command: &str) -> Value {
    json!({"command": command, "unconfined": true, "reason": "it writes in the home directory"})
}

/// Gives the repository an ssh remote, and moves the only key for it into an ssh agent. Returns the agent's socket.
fn remote_behind_ssh_agent(repo: &Repo) -> String {
    let host = sshd();
    sh("git init -q --bare origin.git").ok();
    repo.git(&["remote", "add", "origin", &format!("ssh://{host}{}/origin.git", home().display())]);
    let socket = format!("{}/ssh-agent", std::env::var("XDG_RUNTIME_DIR").unwrap());
    Cmd::new("ssh-agent", &["-D", "-a", &socket]).spawn();
    await_true("the ssh agent to take the key", || {
        sh("ssh-add -q .ssh/id_ed25519").env("SSH_AUTH_SOCK", &socket).run().code == Some(0)
    });
    sh("rm .ssh/id_ed25519*").ok();
    socket
}

fn pushed_branches() -> String {
    sh("git -C origin.git for-each-ref --format='%(refname:short)'").ok()
}

#[test]
fn a_push_over_ssh_fails_in_the_sandbox_with_a_note_and_works_once_unconfined() {
    in_both_forms(|_| {
        let dialogue = Dialogue::begin();
        let Dialogue { repo, agent, .. } = &dialogue;
        let socket = remote_behind_ssh_agent(repo);
        assert_contains(dialogue.hold("git push origin HEAD:one").text("needs_unconfined"), "your keys");
        let offer = cli(&["wait", agent]).exits(3).stdout;
        assert_contains(&offer, &format!("yog answer {agent} pass --unconfined"));
        assert_contains(&offer, "the model sees its output");
        assert_contains(&dialogue.answer(&["pass"]), "pass --unconfined");
        assert_eq!(pushed_branches(), "");

        dialogue.hold("git push origin HEAD:one && test -n \"$MY_TOKEN\"");
        cli(&["answer", agent, "pass", "--unconfined", "--scope", "project"]).exits(1);
        cli(&["answer", agent, "refuse", "--unconfined"]).exits(1);
        cli(&["answer", agent, "pass", "--unconfined"]).env("SSH_AUTH_SOCK", &socket).env("MY_TOKEN", TOKEN).ok();
        let result = dialogue.result();
        assert_contains(&result, "Exit code: 0");
        assert_eq!(pushed_branches(), "one\n");

        let entries = journal::await_entries(&["YOG_UNCONFINED=true"], 3);
        let mut verbs = Vec::from_iter(entries.iter().map(|entry| entry.text("YOG_VERB")));
        verbs.sort();
        assert_eq!(verbs, ["job.exit", "policy.answer", "verdict"]);
        assert_has(verdicts(agent, "operator").items().last().unwrap(), json!({"unconfined": true}));
        let kept = sh(&format!("grep -rlsa {TOKEN} ~ \"$XDG_RUNTIME_DIR\"")).run().stdout;
        assert_eq!(kept, "");
        assert_lacks(&journal::everything(), TOKEN);

        // The leave was for one run.
        let job = jobs::handle_after(&result, "[job ");
        assert_contains(&cli(&["job", "restart", &job]).exits(1).stderr, "once");
        dialogue.succeed("test -z \"$MY_TOKEN$SSH_AUTH_SOCK\"");
        dialogue.fail_unjudged("git push origin HEAD:two");
    });
}

#[test]
fn top_and_the_notification_offer_it_and_say_what_it_means() {
    session(|| {
        let (desktop, dialogue) = (Desktop::open(), Dialogue::begin());
        let socket = remote_behind_ssh_agent(&dialogue.repo);
        systemctl(&["set-environment", &format!("SSH_AUTH_SOCK={socket}")]).ok();
        dialogue.hold("git push origin HEAD:button # publish\ntrue");
        let offer = desktop.await_latest(&["# publish ⏎\n│ true", "all your rights", "the model sees its output"]);
        assert_eq!(offer.buttons, ["Allow", "Allow unconfined", "Open", "Refuse", "Stop"]);
        desktop.press("Allow unconfined");
        assert_contains(&dialogue.result(), "Exit code: 0");

        systemctl(&["unset-environment", "SSH_AUTH_SOCK"]).ok();
        dialogue.hold("git push origin HEAD:top");
        let terminal = Terminal::open("top", 24, 120);
        terminal.enter(&format!("SSH_AUTH_SOCK={socket} yog top"));
        terminal.await_screen(&["$ git push origin HEAD:top", "o allow unconfined"]);
        terminal.press("o");
        terminal.await_screen(&["the model sees its output. Allow the call", "Type yes"]);
        terminal.enter("yes");
        assert_contains(&dialogue.result(), "Exit code: 0");
        assert_eq!(pushed_branches(), "button\ntop\n");
    });
}

#[test]
fn a_models_request_is_always_held_and_no_answer_or_older_rule_grants_it() {
    session(|| {
        write_config("policy: {rules: [{command: touch, verdict: pass}, {command: shred, verdict: refuse}]}");
        let dialogue = Dialogue::begin();
        let Dialogue { yog, agent, .. } = &dialogue;
        assert_contains(&dialogue.call("bash", json!({"command": "true", "unconfined": true})), "needs a `reason`");
        assert_contains(&dialogue.call("bash", asking("shred a")), "config.yaml");

        let held = dialogue.hold_with(asking("touch ~/outside"));
        assert_contains(held.text("needs_unconfined"), "it writes in the home directory");
        yog.bus.refused("Refused", "Policy.Answer", &[agent, "pass"], json!({"scope": "workspace"}));
        assert_contains(&dialogue.answer(&["pass"]), "only to run in the sandbox");
        assert!(!home().join("outside").exists());

        dialogue.hold("git push");
        dialogue.answer(&["pass", "--scope", "project"]);
        dialogue.hold_with(asking("git push; touch ~/outside"));
        dialogue.answer(&["pass", "--unconfined"]);
        assert!(home().join("outside").exists());

        // An unconfined shell would run whatever is typed into it.
        dialogue.hold_with(json!({"command": "bash", "tty": true, "unconfined": true, "reason": "to look around"}));
        let job = jobs::handle_after(&dialogue.answer(&["pass", "--unconfined"]), "the screen of job ");
        let typed = dialogue.call("job", json!({"action": "send", "job": job, "text": "touch ~/typed\n"}));
        assert_contains(&typed, "only the operator may type");
        assert_contains(&dialogue.call("job", json!({"action": "restart", "job": job})), "ask again");
    });
}

#[test]
fn a_projects_rule_unconfines_its_exact_line_while_its_files_are_as_the_operator_committed_them() {
    session(|| {
        let dialogue = Dialogue::begin();
        let Dialogue { yog, repo, agent, .. } = &dialogue;
        let rule = "{command: sh up, unconfined: true, files: [up, services, local.override]}";
        write_config(&format!("policy: {{rules: [{rule}]}}"));
        assert_contains(&cli(&["reload"]).exits(1).stderr, "only a project's rule");
        yog.configure(&format!("projects: {{~/project: {{policy: {{rules: [{rule}]}}}}}}"));
        let by_operator = |text: &str| {
            dialogue.finish();
            repo.write("up", format!("echo {text} >> ~/ran\n"));
            repo.write("services/db", "");
            repo.commit(text);
            yog.message(agent, "go on");
        };
        by_operator("first");
        dialogue.succeed("sh up");
        assert_contains(&dialogue.call("bash", asking("sh up")), "Exit code: 0");
        assert_has(verdicts(agent, "tool").items().last().unwrap(), json!({"verdict": "pass", "unconfined": true}));
        for other in ["sh up now", "sh up; true", "A=1 sh up", "sh  up"] {
            assert_contains(&dialogue.bash(other), "the sandbox denied a write");
        }

        let held_for = |why: &str| {
            assert_contains(dialogue.hold("sh up").text("reason"), why);
            dialogue.answer(&["refuse"]);
        };
        for (change, path) in
            [("touch local.override", "local.override"), ("touch services/new", "services"), ("echo : >> up", "up")]
        {
            dialogue.succeed(&format!("git clean -n; rm -f local.override services/new; {change}"));
            held_for(&format!("{path} is not as it was committed"));
        }
        dialogue.succeed(&format!("{GIT} commit -qam 'By the agent'"));
        held_for("up was last committed by an agent");

        // That holds for later agents too, and in their worktrees.
        dialogue.finish();
        let later = yog.start_with("hello", json!({"directory": repo.dir(), "worktree": true}));
        yog.finish(&later);
        assert_eq!(would_get(&later, "sh up"), "hold");
        yog.message(agent, "go on");
        by_operator("second");
        dialogue.succeed("sh up");
        dialogue.call("cd", json!({"path": "services"}));
        held_for("not at the project's top");
        assert_eq!(read(home().join("ran")), "first\nfirst\nsecond\n");
    });
}

#[test]
fn the_approval_warns_of_a_hook_or_a_script_that_an_agent_changed() {
    session(|| {
        let dialogue = Dialogue::begin();
        let Dialogue { yog, repo, agent, .. } = &dialogue;
        dialogue.finish();
        write_program(repo.path.join("hooks/pre-push"), "sh scripts/check");
        write_program(repo.path.join("hooks/pre-commit"), "true");
        repo.write("scripts/check", "true\n");
        repo.write("Makefile", "deploy:\n\ttrue\n");
        repo.git(&["config", "core.hooksPath", "hooks"]);
        repo.commit("Add checks");
        repo.write("scripts/check", "true # The operator's own edit\n");
        yog.message(agent, "go on");
        let warned = |command: &str| {
            let files = dialogue.hold_with(asking(command))["changed_files"].clone();
            dialogue.answer(&["refuse"]);
            files
        };
        dialogue.succeed("echo : >> README; echo : >> hooks/pre-commit");
        assert_eq!(warned("git push; make deploy"), Value::Null);
        dialogue.succeed(&format!("echo : >> hooks/pre-push; {GIT} commit -qm Hook hooks"));
        assert_eq!(warned("git push"), json!(["hooks/pre-push"]));
        dialogue
            .succeed("echo : >> scripts/check; echo >> Makefile; git init -q own; git -C own config core.sshCommand x");
        assert_eq!(warned("git push; make deploy"), json!(["Makefile", "hooks/pre-push", "scripts/check"]));
        assert_eq!(warned("git -C own push"), json!(["own/.git/config"]));

        // A program that comes first on the answering shell's PATH is found only at the answer.
        dialogue.succeed("mkdir bin; printf '#!/bin/sh\\n' > bin/uptime; chmod +x bin/uptime");
        dialogue.hold_with(asking("uptime"));
        let answer = || cli(&["answer", agent, "pass", "--unconfined"]).path_first(&repo.path.join("bin"));
        assert_contains(&answer().exits(1).stderr, "bin/uptime, which an agent has changed");
        assert_contains(&cli(&["attention"]).ok(), "Warning: it may run what an agent has changed: bin/uptime");
        answer().ok();
    });
}

#[test]
fn a_script_that_names_more_files_than_are_checked_counts_as_changed() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let parts = Vec::from_iter((100..310).map(|number| format!("part{number}")));
        for part in &parts {
            repo.write(part, "true\n");
        }
        repo.write("up", String::from_iter(parts.iter().map(|part| format!("sh {part}\n"))));
        repo.commit("Add the parts");
        let agent = yog.start_in(&repo, "run: echo : >> part309");
        yog.finish(&agent);
        yog.message(&agent, "run: git push; sh up");
        assert_contains(&yog.await_held(&agent)["changed_files"].to_string(), "more than 200 files");
    });
}

#[test]
fn a_commit_is_an_agents_if_it_made_it_on_any_branch_and_its_edit_stays_known_after_it_is_deleted() {
    session(|| {
        write_config("projects: {~/project: {policy: {rules: [{command: sh up, unconfined: true, files: [up]}]}}}");
        let (yog, repo) = (Yog::ready(), Repo::with("project", &[("up", "true\n"), ("infra/Makefile", "")]));
        let work = |command: &str, options: Value| {
            let agent = yog.start_with(&format!("run: {command}"), options);
            yog.finish(&agent);
            agent
        };
        let would_get = || cli(&["rules", "--json", "sh up"]).dir(&repo).exits(0).json()[0].text("verdict").to_owned();
        let in_checkout = || json!({"directory": repo.dir()});

        let apart =
            work(&format!("{GIT} commit --allow-empty -m Own"), json!({"directory": repo.dir(), "worktree": true}));
        repo.write("up", "true # By the operator\n");
        repo.commit("Change it");
        yog.message(&apart, &format!("run: {GIT} rebase main"));
        yog.finish(&apart);
        assert_eq!(would_get(), "pass");

        work(&format!("git switch -c side && echo : >> up && {GIT} commit -am Side && git switch main"), in_checkout());
        assert_eq!(would_get(), "pass");
        repo.git(&["switch", "--quiet", "side"]);
        assert_eq!(would_get(), "hold");

        cli(&["delete", &work("echo >> infra/Makefile; touch deploy.py", in_checkout())]).ok();
        let later = yog.start_in(&repo, "run: git push; make -C infra; python3 -m deploy");
        assert_eq!(yog.await_held(&later)["changed_files"], json!(["deploy.py", "infra/Makefile"]));
    });
}
