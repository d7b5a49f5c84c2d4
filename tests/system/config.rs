//! `config.yaml`, and reloading it.

use crate::support::systemd::{SERVER, property, systemctl};
use crate::support::*;

/// Whether the settings in force let a secret-looking variable through to a new agent.
fn lets_through(yog: &Yog, name: &str) -> bool {
    let started = yog.bus.call("Agents.Start", &["say hello"], json!({"environment": {name: "value"}}));
    !started["withheld"].items().contains(&name.into())
}

#[test]
fn a_bad_edit_is_refused_with_its_line_and_the_last_good_one_stays_in_force() {
    session(|| {
        let yog = Yog::ready();
        let server = property(SERVER, "MainPID");
        assert!(!lets_through(&yog, "CI_TOKEN"));

        write_config("\u{feff}# Saved on Windows\r\nenvironment:\r\n  allow:\r\n    - CI_TOKEN\r\n");
        systemctl(&["reload", SERVER]).ok();
        ops::await_row(json!({"verb": "manager.reload", "exit": 0}));
        assert!(lets_through(&yog, "CI_TOKEN"));

        for (edit, line, cause) in [
            ("environment:\n  allow: []\n  alow: [X]\n", 3, "alow"),
            ("# limits\nops:\n  rotate_at: plenty\n", 3, "plenty"),
            ("ops:\n\trotate_at: 1M\n", 2, ""),
        ] {
            write_config(edit);
            let refusal = yog.bus.refused("InvalidArgs", "Manager.Reload", &[], json!({}));
            assert_contains(&refusal, &format!("config.yaml:{line}:"));
            assert_contains(&refusal, cause);
        }
        systemctl(&["reload", SERVER]).exits(1);
        assert_eq!(property(SERVER, "MainPID"), server);
        assert!(lets_through(&yog, "CI_TOKEN"));

        yog.crash_server();
        assert!(lets_through(&yog, "CI_TOKEN"));

        let only_comments = "environment:\n  # allow: [CI_TOKEN]\n";
        write_config(only_comments);
        cli(&["reload"]).ok();
        assert!(!lets_through(&yog, "CI_TOKEN"));
        assert_eq!(read(home().join(".config/yog/config.yaml")), only_comments);
    });
}

const GUARDED: &str =
    "jobs:\n  keep: 30d\nsandbox:\n  network: false\npolicy:\n  rules:\n    - {command: touch, verdict: refuse}\n";

fn is_guarded() -> bool {
    cli(&["rules", "--json", "touch a"]).exits(0).json()[0]["verdict"] == "refuse"
}

fn config_error(yog: &Yog) -> Value {
    yog.ask("Manager.Status", &[])["config_error"].clone()
}

#[test]
fn with_a_bad_first_file_no_agent_starts_and_every_face_says_where_it_is_bad() {
    session(|| {
        let shop = crate::support::tasks::Backlog::new();
        let (yog, task) = (&shop.yog, shop.add("work"));
        let earlier = yog.start("hello");
        yog.finish(&earlier);
        let (working, terminal) = (yog.start("Push\n\ngit push"), crate::support::tmux::Terminal::open("top", 24, 200));
        yog.await_held(&working);
        yog.message(&working, "run: touch meanwhile");
        terminal.enter("yog top");
        terminal.await_screen(&["q quit"]);

        write_config(&GUARDED.replace("network", "netwrok"));
        for command in [&["start", "hello"][..], &["message", &earlier, "go on"], &["fork", &earlier, "go on"]] {
            let refusal = cli(command).exits(1).stderr;
            assert_contains(&refusal, "config.yaml:4: ");
            assert_contains(&refusal, "no agent starts");
        }
        for face in ["status", "attention", "doctor"] {
            assert_contains(&cli(&[face]).run().stdout, "config.yaml:4: ");
        }
        terminal.await_screen(&["config.yaml:4: "]);
        journal::await_entries(&["YOG_VERB=manager.settings", "YOG_EXIT=1"], 1);
        shop.fleet(1, true);
        assert_contains(shop.await_hold().text("why"), "config.yaml:4: ");
        assert_eq!(yog.list().len(), 2);
        yog.answer(&working, "refuse", "call");
        await_true("its next call to be held", || yog.await_held(&working)["command"] == "touch meanwhile");
        assert_contains(yog.await_held(&working).text("reason"), "config.yaml:4: ");

        write_config("sandbox:\n  network: false\n");
        shop.await_closed(&task);
        yog.await_signal(&working, "done");
        await_true("top to drop the error", || !terminal.screen().contains("config.yaml:4"));
    });
}

#[test]
fn an_empty_or_half_written_file_leaves_the_last_good_one_in_force_until_a_reload() {
    session(|| {
        let yog = Yog::ready();
        let file = home().join(".config/yog/config.yaml");
        // The server keeps a good file as it is saved, before anything has had a use for it.
        write_config(GUARDED);
        await_true("the file to be kept", || state().join("config.last-good.yaml").exists());

        let cut = &GUARDED[..GUARDED.find("policy").unwrap()];
        for (text, fault) in [
            ("", ":1: the file is empty"),
            ("# nothing\n", ":1: the file is empty"),
            ("sandbox:\n  netwrok: false\n", ":2: "),
            (cut, ":4: the file ends here"),
        ] {
            write_config(text);
            assert!(is_guarded(), "{text:?} replaced the settings");
            assert_contains(config_error(&yog).as_str().unwrap(), fault);
        }
        let started = cli(&["start", "hello"]).exits(0);
        assert_contains(&started.stderr, "the last good settings stay in force");
        assert_contains(&started.stdout, "without network");
        std::fs::remove_file(&file).unwrap();
        assert!(is_guarded());

        let mut writer = std::fs::File::create(&file).unwrap();
        std::io::Write::write_all(&mut writer, b"jobs:\n  keep: 1d\n").unwrap();
        assert!(is_guarded());
        assert_contains(&cli(&["reload"]).exits(1).stderr, "still writing");
        drop(writer);
        assert!(!is_guarded());

        // Last lines that only let something through can be deleted like any others.
        write_config(&format!("{GUARDED}    - {{command: git push, verdict: pass}}\n"));
        assert!(is_guarded());
        write_config(GUARDED);
        assert_eq!(config_error(&yog), Value::Null);

        // What is left of a line or of a rule may open more than all of it did.
        for (whole, last) in [
            ("sandbox:\n  write:\n    - ~/datasets\n", "~/"),
            ("policy:\n  rules:\n    - verdict: pass\n      command: git push\n        origin topic\n", "git push\n"),
            (
                "projects:\n  ~/a:\n    policy:\n      rules:\n        - command: up\n          unconfined: true\n          files: [up]\n",
                "true\n",
            ),
        ] {
            yog.configure(whole);
            write_config(&whole[..whole.find(last).unwrap() + last.len()]);
            assert_contains(config_error(&yog).as_str().unwrap(), "the file ends here");
        }

        write_config("");
        cli(&["reload"]).ok();
        assert!(!is_guarded());
        assert_eq!(config_error(&yog), Value::Null);
    });
}

#[test]
fn a_project_has_its_own_sandbox_policy_and_limits_in_its_worktrees_too() {
    session(|| {
        write_config(
            "policy: {rules: [{command: make, verdict: refuse}]}
limits: {job: {processes: 500}}
projects:
  ~/project:
    sandbox: {network: false, hide: [notes], write: [~/shared]}
    policy: {classes: {publish: refuse}, rules: [{command: make test*, verdict: pass}]}
    limits: {job: {processes: 77}}",
        );
        for file in ["shared/kept", "project/notes", "other/notes"] {
            write(home().join(file), "private");
        }
        let dialogue = Dialogue::begin_with("project", json!({"worktree": true}));
        let Dialogue { yog, agent, .. } = &dialogue;
        let other = yog.bus.call(
            "Agents.Start",
            &["run: cat notes; touch ~/shared/by-other"],
            json!({"directory": home().join("other")}),
        );
        assert_lacks(&other["limits"].to_string(), "without network");
        let other = other.text("handle");
        yog.finish(other);
        assert!(!home().join("shared/by-other").exists());

        let verdicts =
            |agent| ["git push", "make test-all", "make"].map(|line| crate::support::policy::would_get(agent, line));
        assert_eq!(
            (verdicts(agent), verdicts(other)),
            (["refuse", "pass", "refuse"].map(String::from), ["hold", "refuse", "refuse"].map(String::from))
        );
        dialogue.succeed("touch ~/shared/own");
        assert_contains(&dialogue.fail_unjudged("cat ~/project/notes"), "the sandbox hides");
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let connect = format!(": <> /dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
        assert_contains(&dialogue.fail(&connect), "the sandbox has no network");
        let job = dialogue.detach("sleep 600");
        assert_eq!(property(yog.job(&job).text("unit"), "TasksMax"), "77");
        assert_contains(&cli(&["rules"]).ok(), "`make test*` in ~/project");
    });
}

#[test]
fn the_settings_of_a_folder_in_a_repository_hold_there_and_a_missing_project_is_named() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        repo.write("client/fixtures", "private");
        yog.configure("projects: {~/project/client: {sandbox: {network: false, hide: [fixtures]}}, ~/porject: {}}");
        assert_contains(&cli(&["start", "-C", "client", "hello"]).dir(&repo).ok(), "without network");
        let above = cli(&["start", "--no-worktree", "--name", "above", "hello"]).dir(&repo).exits(0);
        assert_contains(&above.stderr, "project/client, only `sandbox.hide` holds");
        assert_eq!(crate::support::policy::would_get("above", "cat client/fixtures"), "refuse");
        assert_contains(&cli(&["doctor"]).run().stdout, "porject, which is no folder");
    });
}
