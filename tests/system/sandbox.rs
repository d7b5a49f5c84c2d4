//! What an agent's commands and file tools can write, read and reach, and how the operator changes that.

use crate::support::jobs::handle_after;
use crate::support::*;

const SECRET: &str = "not-for-agents-51c2";

fn add_file(dialogue: &Dialogue, path: &str) -> String {
    dialogue
        .call("apply_patch", json!({"input": format!("*** Begin Patch\n*** Add File: {path}\n+text\n*** End Patch")}))
}

fn sandbox_check() -> Value {
    let checks = cli(&["doctor"]).json();
    checks.items().iter().find(|check| check["check"] == "sandbox").expect("doctor tries the sandbox").clone()
}

#[test]
fn commands_and_patches_write_only_where_the_agent_started_even_after_cd() {
    session(|| {
        let dialogue = Dialogue::begin();
        let (Dialogue { repo, .. }, other) = (&dialogue, Repo::new("other"));
        dialogue.succeed("mkdir deep && touch deep/file ~/.npm/cached");
        let closed = [
            home(),
            other.path.clone(),
            data(),
            data().join("libexec"),
            data().join("workspaces/home"),
            state(),
            home().join(".config"),
            home().join(".cache"),
            "/var/tmp".into(),
        ];
        let attempts = closed.iter().map(|folder| format!("touch {}/stray\n", folder.display()));
        dialogue.fail_unjudged(&attempts.collect::<String>());
        for folder in closed {
            assert!(!folder.join("stray").exists(), "a command wrote in {}", folder.display());
        }

        add_file(&dialogue, "patched");
        assert_eq!(repo.read("patched"), "text\n");
        std::os::unix::fs::symlink(&other, repo.path.join("link")).unwrap();
        for path in ["../other/stray", "link/stray", &format!("{}/stray", other.dir())] {
            add_file(&dialogue, path);
            assert!(!other.has("stray"), "a patch wrote {path}");
        }

        dialogue.call("cd", json!({"path": other.dir()}));
        assert_contains(&dialogue.fail("cat README; touch stray"), "A project.");
        add_file(&dialogue, "stray");
        assert!(!other.has("stray"));
        dialogue.succeed(&format!("touch {}/still-open", repo.dir()));
    });
}

#[test]
fn a_private_tmp_lasts_between_jobs_and_leaves_room_for_a_directory_under_tmp() {
    session(|| {
        write("/tmp/operators", "");
        let dialogue = Dialogue::begin();
        dialogue.succeed("test ! -e /tmp/operators && echo kept-between-jobs > /tmp/own && mktemp");
        assert_contains(&dialogue.succeed("cat /tmp/own"), "kept-between-jobs");
        assert_contains(&dialogue.call("read_file", json!({"path": "/tmp/own"})), "kept-between-jobs");
        assert!(!std::fs::exists("/tmp/own").unwrap());

        write("/tmp/deep/project/README", "Under tmp.\n");
        let goal = "run: cat README > copy; ls /tmp > listing";
        dialogue.yog.finish(&dialogue.yog.start_in("/tmp/deep/project", goal));
        assert_eq!(read("/tmp/deep/project/copy"), "Under tmp.\n");
        let listing = read("/tmp/deep/project/listing");
        assert!(!listing.lines().any(|name| ["own", "operators"].contains(&name)), "{listing}");
    });
}

#[test]
fn keys_and_state_stay_unread_by_commands_and_by_read_file_through_a_symlink() {
    session(|| {
        let keys = [".ssh/id_ed25519", ".aws/credentials", ".gnupg/secring", ".netrc", ".config/gh/hosts.yml", "own"];
        for file in &keys {
            write(home().join(file), SECRET);
        }
        write_config("sandbox: {hide: [~/own]}");
        let dialogue = Dialogue::begin();
        let files =
            keys.map(|file| home().join(file)).into_iter().chain([data().join("keys").join(PROVIDER), ops::file()]);
        let files = Vec::from_iter(files);
        for (number, file) in files.iter().enumerate() {
            assert!(file.exists(), "{}", file.display());
            std::os::unix::fs::symlink(file, dialogue.repo.path.join(format!("link{number}"))).unwrap();
        }
        dialogue.fail("cat link*");
        for path in ["link0", "link6", "link7", files[0].to_str().unwrap()] {
            dialogue.call("read_file", json!({"path": path}));
        }
        let seen = dialogue.request().everything();
        for hidden in [SECRET, KEY, "agent.start"] {
            assert_lacks(&seen, hidden);
        }
        assert_contains(&dialogue.call("read_file", json!({"path": "README"})), "A project.");
    });
}

#[test]
fn the_network_is_on_until_it_is_turned_off() {
    session(|| {
        let dialogue = Dialogue::begin();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let connect = format!(": <> /dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
        dialogue.succeed(&connect);
        dialogue.yog.configure("sandbox: {network: false}");
        assert_contains(&dialogue.fail(&connect), "connect");
        dialogue.succeed("touch offline");
        assert_contains(&cli(&["start", "hello"]).ok(), "without network");
    });
}

#[test]
fn a_job_reaches_neither_the_bus_nor_the_manager_nor_the_journal() {
    session(|| {
        let dialogue = Dialogue::begin();
        let yog = &dialogue.yog;
        let held = yog.start("run: git push");
        yog.await_held(&held);
        let runtime = std::env::var("XDG_RUNTIME_DIR").unwrap();
        let addresses = format!("export XDG_RUNTIME_DIR={runtime} DBUS_SESSION_BUS_ADDRESS=unix:path={runtime}/bus");
        for attempt in [
            &format!("busctl --user call {} {} {0}.Policy Answer 'ssa{{sv}}' {held} pass 0", bus::NAME, bus::PATH),
            &format!("yog answer {held} pass"),
            "systemd-run --user --wait touch ~/unconfined",
        ] {
            assert_lacks(&dialogue.fail_unjudged(&format!("{addresses}; {attempt}")), "command not found");
        }
        let forge = "printf 'MESSAGE=forged\\nYOG_VERDICT=forged\\n' | logger --journald";
        assert_lacks(&dialogue.bash(forge), "command not found");
        // The same line from outside arrives, and the journal keeps its order.
        sh(&forge.replace("forged", "genuine")).ok();
        journal::await_entries(&["YOG_VERDICT=genuine"], 1);
        assert!(journal::entries(&["YOG_VERDICT=forged"]).is_empty());
        assert!(ops::matching(json!({"verb": "policy.answer"})).is_empty() && !home().join("unconfined").exists());
        yog.await_held(&held);
    });
}

#[test]
fn a_denied_write_says_what_is_writable_and_allow_opens_a_path_for_that_project() {
    session(|| {
        let dialogue = Dialogue::begin();
        let (Dialogue { yog, repo, .. }, shared) = (&dialogue, home().join("shared"));
        std::fs::create_dir(&shared).unwrap();
        let denied = dialogue.fail("touch ~/shared/file");
        for part in [&format!("Writable: {}", repo.dir()), "/tmp", "yog allow"] {
            assert_contains(&denied, part);
        }
        let row = ops::await_row(json!({"verb": "job.exit", "job": handle_after(&denied, "[job ")}));
        assert_contains(row.text("stderr"), "yog allow");
        assert_contains(&add_file(&dialogue, "../shared/file"), "yog allow");

        cli(&["allow", "../shared"]).dir(repo).ok();
        dialogue.succeed("touch ~/shared/file");
        assert_contains(&cli(&["rules"]).ok(), "shared");
        yog.finish(&yog.start_in(Repo::new("other"), "run: touch ~/shared/by-another-project"));
        assert!(!shared.join("by-another-project").exists());
        yog.finish(
            &yog.start_with("run: touch ~/shared/by-a-worktree", json!({"directory": repo.dir(), "worktree": true})),
        );
        assert!(shared.join("by-a-worktree").exists());

        cli(&["allow", "--remove", "shared", "-C", repo.dir()]).ok();
        dialogue.fail("touch ~/shared/later");
        for closed in [state(), data().join("keys")] {
            yog.bus.refused("Refused", "Policy.Allow", &[closed.to_str().unwrap()], json!({"directory": repo.dir()}));
        }
    });
}

#[test]
fn opening_the_whole_home_directory_leaves_yogs_own_folders_closed() {
    session(|| {
        let dialogue = Dialogue::begin();
        cli(&["allow", ".", "-C", dialogue.repo.dir()]).ok();
        dialogue.succeed("touch ~/open");
        for attempt in [
            "touch ~/.local/share/yog/stray",
            "touch ~/.local/state/yog/stray",
            "touch ~/.config/systemd/user/stray",
            "mkdir -p ~/.config/yog && touch ~/.config/yog/config.yaml",
            "mv ~/.config ~/old-config",
        ] {
            dialogue.fail_unjudged(attempt);
        }
    });
}

#[test]
fn where_the_sandbox_cannot_be_set_up_jobs_are_refused_and_the_setting_is_named() {
    session(|| {
        let dialogue = Dialogue::begin();
        assert_has(&sandbox_check(), json!({"status": "ok"}));
        assert_lacks(&cli(&["install"]).exits(0).said(), "sandbox does not work");

        // A mount that must fail gives the status of a system that denies user namespaces.
        for units in ["yog-job-", "yog-probe-"] {
            let file = home().join(format!(".config/systemd/user/{units}.service.d/break.conf"));
            write(file, "[Service]\nInaccessiblePaths=/no/such/path\n");
        }
        systemd::systemctl(&["daemon-reload"]).ok();
        assert_contains(&dialogue.bash("touch ran"), "sandbox: {enabled: false}");
        assert_contains(&add_file(&dialogue, "ran"), "sandbox: {enabled: false}");
        assert!(!dialogue.repo.has("ran"));
        let check = sandbox_check();
        assert_ne!(check["status"], "ok");
        assert_contains(check.text("remedy"), "sandbox: {enabled: false}");
        assert_contains(&cli(&["install"]).run().said(), "sandbox: {enabled: false}");
    });
}

#[test]
fn without_the_sandbox_operator_verbs_still_refuse_an_agents_job_and_the_row_names_it() {
    session(|| {
        write_config("sandbox: {enabled: false}");
        let dialogue = Dialogue::begin();
        let Dialogue { yog, agent, .. } = &dialogue;
        assert_has(&sandbox_check(), json!({"status": "warning"}));
        dialogue.succeed("touch ~/anywhere");

        let held = yog.start("run: git push");
        yog.await_held(&held);
        let address = std::env::var("DBUS_SESSION_BUS_ADDRESS").unwrap();
        for (command, verb) in [
            (&*format!("answer {held} pass"), "policy.answer"),
            ("ceiling off", "ceiling.set"),
            ("run true", "job.run"),
            ("start hello", "agent.start"),
        ] {
            let said = dialogue.fail_unjudged(&format!("DBUS_SESSION_BUS_ADDRESS={address} yog {command}"));
            assert_contains(&said, "only the operator");
            let row = ops::await_row(json!({"verb": verb}));
            assert_ne!(row["exit"], 0);
            assert_contains(row.text("client"), agent);
            assert_contains(row.text("client"), &handle_after(&said, "[job "));
        }
        yog.await_held(&held);
        // The operator's own job is the operator.
        assert_has(
            &yog.run(&format!("DBUS_SESSION_BUS_ADDRESS={address} yog answer {held} refuse")),
            json!({"exit": 0}),
        );
    });
}

#[test]
fn a_cache_that_an_agent_replaces_with_a_link_opens_nothing() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        write(home().join("outside/kept"), "");
        let environment =
            json!({"PATH": std::env::var("PATH").unwrap(), "PIP_CACHE_DIR": format!("{}/cache", repo.dir())});
        let plant = format!("run: rm -rf cache && ln -s {}/outside cache", home().display());
        let agent = yog.start_with(&plant, json!({"directory": repo.dir(), "environment": environment}));
        yog.finish(&agent);
        yog.message(&agent, "run: ls cache/; touch cache/escaped");
        yog.finish(&agent);
        assert_contains(yog.model.last().last_result(), "kept");
        assert!(!home().join("outside/escaped").exists());
    });
}
