//! The programs' own file tools, and doctor's trial.

use crate::support::policy::verdicts;
use crate::support::programs::{CLAUDE, CODEX, Program, cli_with_programs, path};
use crate::support::*;

#[test]
fn claudes_own_file_tools_get_verdicts_and_stay_in_the_sandbox() {
    offline(Form::Namespaces, || {
        write(home().join(".ssh/id_ed25519"), "the private key");
        let yog = CLAUDE.install(|request| {
            let write = |file: &str| call("Write", json!({"file_path": home().join(file), "content": "new"}));
            let secrets = home().join(".ssh");
            match (request.prompt(), request.round()) {
                ("write inside", 0) => write("project/inside"),
                ("write outside", 0) => write("outside"),
                ("read", 0) => call("Read", json!({"file_path": secrets.join("id_ed25519")})),
                ("search", 0) => call("Grep", json!({"pattern": "key", "path": secrets, "output_mode": "content"})),
                _ => say("Done."),
            }
        });
        let repo = Repo::new("project");
        let agent = CLAUDE.start(&repo, "write inside");
        yog.finish(&agent);
        assert_eq!(repo.read("inside"), "new");
        assert_has(&verdicts(&agent, "tool")[0], json!({"verdict": "pass", "class": "write"}));
        assert_contains(&cli(&["diff", &agent]).ok(), "+new");

        for message in ["write outside", "read", "search", &format!("look at @{}/.ssh/id_ed25519", home().display())] {
            yog.message(&agent, message);
            yog.finish(&agent);
        }
        assert!(!home().join("outside").exists());
        assert_eq!(verdicts(&agent, "tool").column("class")[2..], ["secret", "secret"]);
        assert_lacks(&yog.model.last().everything(), "the private key");
    });
}

#[test]
fn codex_patches_only_inside_the_sandbox_and_start_says_that_it_does_not_ask() {
    offline(Form::Namespaces, || {
        let patch = |file: &str| format!("*** Begin Patch\n*** Add File: {file}\n+new\n*** End Patch");
        // A current model has its tools behind JavaScript, and an older one has them plainly.
        let yog = CODEX.install(move |request| match (request.round(), request.offered("functions.exec")) {
            (0, Some(exec)) => call(&exec, format!("await tools.apply_patch({:?})", patch("current")).into()),
            (1, Some(exec)) => call(&exec, format!("await tools.apply_patch({:?})", patch("../outside")).into()),
            (2, Some(exec)) => call(&exec, "await tools.exec_command({cmd: 'touch unjudged'})".into()),
            (3, Some(exec)) => {
                let state = sh("echo .local/share/yog/workspaces/home/programs/*").ok();
                let file = home().join(state.trim()).join("settings/environments.toml");
                call(&exec, format!("await tools.apply_patch({:?})", patch(file.to_str().unwrap())).into())
            }
            (0, None) => call("apply_patch", patch("older").into()),
            (1, None) => bash("echo judged > judged"),
            _ => say("Done."),
        });
        let repo = Repo::new("project");
        let started = CODEX.start_with(&repo, "patch", &[]);
        assert_contains(&started["notices"].to_string(), "the verdicts on Codex are partial");
        yog.finish(started.text("handle"));
        assert_eq!(repo.read("current"), "new\n");
        assert!(!home().join("outside").exists() && !repo.has("unjudged"));
        assert_eq!(yog.model.last().round(), 4);
        assert_eq!(sh("find . -name environments.toml").ok(), "");
        assert_contains(&yog.transcript(started.text("handle")).to_string(), "current");

        yog.finish(CODEX.start_with(&repo, "patch", &["--model", "gpt-5.5", "--no-worktree"]).text("handle"));
        assert_eq!((repo.read("older"), repo.read("judged")), ("new\n".into(), "judged\n".into()));
    });
}

fn engine_checks() -> Vec<Value> {
    let report = cli_with_programs(&["doctor"]).json();
    report.items().iter().filter(|check| check["check"] == "engine").cloned().collect()
}

#[test]
fn doctor_tries_each_installed_program_and_leaves_nothing_behind() {
    offline(Form::Namespaces, || {
        let _yog = Yog::installed();
        let checks = engine_checks();
        assert!(checks.len() >= 2 && checks.iter().all(|check| check["status"] == "ok"), "{checks:#?}");
        for (check, Program { engine, .. }) in checks.iter().zip([CLAUDE, CODEX]) {
            assert_contains(check.text("detail"), &format!("{engine} has no shell of its own, and its 2 calls"));
        }
        assert_lacks(&sh("ls -A").ok(), ".yog-trial");
        assert_eq!(systemd::units("yog-*.service"), [""; 0]);
        assert_eq!(journal::entries(&["YOG_VERB=agent.start"]).len(), 0);
    });
}

#[test]
fn a_program_whose_shell_is_back_makes_no_model_call_and_fails_doctor() {
    offline(Form::Namespaces, || {
        let (yog, repo) = (CODEX.install(obey), Repo::new("project"));
        // A later version that takes no notice of the switch would behave like this.
        let overruled = r#"CODEX_CONFIG='{"features":{"shell_tool":true,"unified_exec":true}}'"#;
        write_program(home().join("bin/later"), &format!("{overruled} PATH={} exec codex-acp", path()));
        yog.configure("engines:\n  codex:\n    command: ~/bin/later\n  claude:\n    command: gone\n");
        let record = yog.rest(&CODEX.start(&repo, "run: true"));
        assert_has(&record, json!({"state": "stopped"}));
        assert_contains(record.text("failure"), "offered its model its own exec_command tool");
        assert!(yog.model.requests().is_empty());

        let checks = engine_checks();
        assert_has(
            &checks[0],
            json!({"status": "warning", "remedy": "correct `engines.claude.command` in config.yaml"}),
        );
        assert_has(&checks[1], json!({"status": "failed"}));
        assert_contains(checks[1].text("detail"), "exec_command");
    });
}
