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
    in_both_forms(|_| {
        let dialogue = Dialogue::begin();
        let (repo, other) = (dialogue.place(), Repo::new("other"));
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
        for path in ["../stray", "link/stray", &format!("{}/stray", other.dir())] {
            add_file(&dialogue, path);
            assert!(!other.has("stray") && !repo.has("../stray"), "a patch wrote {path}");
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
        let missing = dialogue.fail("cat /tmp/operators");
        sh(missing.split('`').find(|part| part.starts_with("cd /tmp")).unwrap()).ok();
        dialogue.succeed("cat /tmp/operators");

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
    in_both_forms(|_| {
        let keys = [".ssh/id_ed25519", ".aws/credentials", ".gnupg/secring", ".netrc", ".config/gh/hosts.yml", "own"];
        for file in &keys {
            write(home().join(file), SECRET);
        }
        // Dotfile managers leave links where the keys would be, and some people's history goes to /dev/null.
        sh("mkdir .kube dotfiles; cp own dotfiles/kube; cp own dotfiles/pgpass; ln -s ../dotfiles/kube .kube/config
            ln -s dotfiles/pgpass .pgpass; ln -s /dev/null .bash_history; echo open > dotfiles/vimrc")
        .ok();
        write_config("sandbox: {hide: [~/own]}");
        let dialogue = Dialogue::begin();
        let files =
            keys.map(|file| home().join(file)).into_iter().chain([data().join("keys").join(PROVIDER), ops::file()]);
        let files = Vec::from_iter(files);
        for (number, file) in files.iter().enumerate() {
            assert!(file.exists(), "{}", file.display());
            std::os::unix::fs::symlink(file, dialogue.place().path.join(format!("link{number}"))).unwrap();
        }
        dialogue.fail("cat link*");
        assert_contains(&dialogue.fail_unjudged("cat ~/dotfiles/{vimrc,kube,pgpass}"), "the sandbox hides");
        dialogue.succeed("grep open ~/dotfiles/vimrc > /dev/null");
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
    in_both_forms(|_| {
        let dialogue = Dialogue::begin();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let connect = format!(": <> /dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
        dialogue.succeed(&connect);
        dialogue.yog.configure("sandbox: {network: false}");
        assert_contains(&dialogue.fail(&connect), "sandbox.network");
        let datagrams = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        dialogue.bash(&format!("echo out > /dev/udp/127.0.0.1/{}", datagrams.local_addr().unwrap().port()));
        datagrams.set_nonblocking(true).unwrap();
        assert!(datagrams.recv(&mut [0; 8]).is_err());
        dialogue.succeed("touch offline");
        assert_contains(&cli(&["start", "hello"]).ok(), "without network");
    });
}

#[test]
fn a_job_reaches_neither_the_bus_nor_the_manager_nor_the_journal() {
    in_both_forms(|_| {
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
    in_both_forms(|_| {
        let dialogue = Dialogue::begin();
        let (Dialogue { yog, repo, .. }, shared) = (&dialogue, home().join("shared"));
        std::fs::create_dir(&shared).unwrap();
        let denied = dialogue.fail("touch ~/shared/file");
        let remedy = format!("yog allow {} -C {}", shared.display(), repo.dir());
        for part in [&format!("Writable: {}", dialogue.place().dir()), "/tmp", &remedy] {
            assert_contains(&denied, part);
        }
        let row = ops::await_row(json!({"verb": "job.exit", "job": handle_after(&denied, "[job ")}));
        assert_contains(row.text("stderr"), "yog allow");
        assert_contains(&add_file(&dialogue, "~/shared/file"), "yog allow");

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
    in_both_forms(|_| {
        write(home().join("notes/kept"), "");
        let dialogue = Dialogue::begin();
        cli(&["allow", ".", "-C", dialogue.repo.dir()]).ok();
        dialogue.succeed("touch ~/notes/open");
        for attempt in [
            "touch ~/.local/share/yog/stray",
            "touch ~/.local/state/yog/stray",
            "touch ~/.config/systemd/user/stray",
            "mkdir -p ~/.config/yog && touch ~/.config/yog/config.yaml",
            "mv ~/.config ~/old-config",
            "touch ~/project/.git/hooks/pre-commit",
        ] {
            dialogue.fail_unjudged(attempt);
        }
    });
}

#[test]
fn where_the_sandbox_cannot_be_set_up_jobs_are_refused_and_the_setting_is_named() {
    in_both_forms(|form| {
        let dialogue = Dialogue::begin();
        let name = if form == Form::Landlock { "with Landlock" } else { "with user namespaces" };
        assert_has(&sandbox_check(), json!({"status": "ok"}));
        assert_contains(sandbox_check().text("detail"), name);
        assert_contains(&cli(&["start", "hello"]).ok(), &format!("sandbox on, {name}"));
        assert_lacks(&cli(&["install"]).exits(0).said(), "sandbox does not work");

        // A mount that must fail gives the status of a system that denies user namespaces. Without its call, Landlock
        // is missing too.
        for units in ["yog-job-", "yog-probe-"] {
            let file = home().join(format!(".config/systemd/user/{units}.service.d/break.conf"));
            let no_mounts = if form == Form::Namespaces { "InaccessiblePaths=/no/such/path" } else { "" };
            write(file, format!("[Service]\n{no_mounts}\nSystemCallFilter=~landlock_create_ruleset:ENOSYS\n"));
        }
        systemd::systemctl(&["daemon-reload"]).ok();
        assert_contains(&dialogue.bash("touch ran"), "sandbox: {enabled: false}");
        assert_contains(&add_file(&dialogue, "ran"), "sandbox: {enabled: false}");
        assert!(!dialogue.place().has("ran"));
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
    in_both_forms(|_| {
        // Outside git, the agent works in this very directory in both forms.
        let (yog, repo) = (Yog::ready(), Repo { path: home().join("project") });
        repo.write("README", "");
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

#[test]
fn each_kind_of_denial_names_its_cause_and_a_remedy_that_works() {
    in_both_forms(|form| {
        let dialogue = Dialogue::begin();
        // Debian's docker client is large, so this makes the same call and says what that says.
        let socket = format!("{}/docker.sock", std::env::var("XDG_RUNTIME_DIR").unwrap());
        let _engine = std::os::unix::net::UnixListener::bind(&socket).unwrap();
        let connect = format!(
            "python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{socket}\")' || ! echo {socket}"
        );
        let denied = dialogue.fail(&connect);
        assert_contains(&denied, "container engine's socket");
        assert_contains(&denied, "`unconfined: true`");
        let row = ops::await_row(json!({"verb": "job.exit", "job": handle_after(&denied, "[job ")}));
        assert_contains(row.text("stderr"), "container engine's socket");
        dialogue.hold_with(json!({"command": connect, "unconfined": true, "reason": "it needs the engine"}));
        assert_contains(&dialogue.answer(&["pass", "--unconfined"]), "Exit code: 0");

        let install = "node -e 'fs.mkdirSync(os.homedir() + \"/.cache/ms-playwright/chromium\", {recursive: true})'";
        let install = format!("PATH={} {install}", std::env::var("PATH").unwrap());
        let denied = dialogue.fail(&install);
        let remedy = denied.split('`').find(|part| part.contains("yog allow")).expect(&denied);
        assert_contains(remedy, "/.cache/ms-playwright -C");
        sh(remedy).ok();
        dialogue.succeed(&install);

        assert_contains(&dialogue.fail("systemctl --user status"), "the sandbox denies");
        assert_contains(&dialogue.fail("git config user.name Agent"), "git -c KEY=VALUE");
        if form == Form::Landlock {
            assert_contains(&dialogue.fail("echo > /tmp/scratch"), "Use $TMPDIR");
            dialogue.succeed("echo kept > $TMPDIR/scratch && mktemp");
            assert_contains(&dialogue.succeed("cat $TMPDIR/scratch"), "kept");
        }
        // A file's own mode is no denial of the sandbox's.
        assert_lacks(&dialogue.fail("touch own; chmod 0 own; cat $PWD/own /etc/shadow; ./README"), "sandbox");
        assert_lacks(&dialogue.fail("git fetch orign"), "sandbox");
    });
}

#[test]
fn bash_is_the_one_on_path() {
    session(|| {
        write_program(home().join("store/bash"), "export FROM=store; exec /usr/bin/bash \"$@\"");
        cli(&["install"]).path_first(&home().join("store")).ok();
        assert_eq!(cli(&["run", "echo $FROM"]).ok(), "store\n");
    });
}
