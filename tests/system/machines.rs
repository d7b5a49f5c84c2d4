//! Two machines on one backlog. Each is a session, with its own files, systemd, bus and yog; they share only a remote.

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::support::tasks::{Backlog, work};
use crate::support::*;

const MACHINES: [&str; 2] = ["desktop", "laptop"];
const TASKS: [&str; 5] = ["a", "b", "c", "d", "e"];
const MACHINE: &str = "YOG_TEST_MACHINE";
const REMOTE: &str = "YOG_TEST_REMOTE";

/// Holds the first claim until there is a second, so that the two fleets really race for one task.
const PRE_RECEIVE: &str = r#"while read -r _ new _; do
    claim=$(git log -1 --format='%(trailers:key=bl-op,valueonly,separator=) %s' "$new" | grep '^claim ') || continue
    echo "$claim" >> claims
    for _ in $(seq 800); do [ "$(wc -l < claims)" -lt 2 ] || break; sleep 0.05; done
done"#;

#[test]
fn two_fleets_on_one_remote_do_each_task_once_and_their_code_meets_on_a_shared_branch() {
    if let (Ok(name), Ok(url)) = (std::env::var(MACHINE), std::env::var(REMOTE)) {
        return session(|| machine(&name, &url));
    }
    let folder = tempfile::tempdir().unwrap();
    let remote = folder.path().join("shop.git");
    git(folder.path(), &["init", "--quiet", "--bare", "--initial-branch", "main", "shop.git"]);
    write_program(remote.join("hooks/pre-receive"), PRE_RECEIVE);
    let (url, test) = (serve(&remote), std::thread::current().name().unwrap().to_owned());
    std::thread::scope(|scope| {
        for name in MACHINES {
            let (url, test) = (&url, &test);
            scope.spawn(move || run_inside(test, &[(MACHINE, name), (REMOTE, url)]));
        }
    });

    assert!(read(remote.join("claims")).starts_with("claim a\nclaim a\n"), "there was no race");
    let subjects = |args: &[&str]| {
        let log = git(&remote, &[&["log", "--format=%s"], args].concat());
        let mut titles = Vec::from_iter(log.lines().map(|subject| subject.split(' ').next().unwrap().to_owned()));
        titles.sort();
        titles
    };
    assert_eq!(subjects(&["--grep=^bl-op: claim$", "balls/tasks"]), TASKS);
    assert_eq!(subjects(&["--grep= \\[bl-", "main"]), TASKS);
}

fn machine(name: &str, url: &str) {
    let (gate, held) = Gate::pair();
    let yog = Yog::scripted(move |request| after(&held).then(work(request)));
    let is_first = name == MACHINES[0];
    let await_ref = |wanted: &str| await_true(wanted, || !Cmd::new("git", &["ls-remote", url, wanted]).ok().is_empty());
    let repo = if is_first {
        let repo = Repo::new("shop");
        repo.git(&["remote", "add", "origin", url]);
        repo.git(&["push", "--quiet", "--set-upstream", "origin", "main"]);
        repo
    } else {
        await_ref("refs/heads/balls/tasks");
        Cmd::new("git", &["clone", "--quiet", url, "clone"]).ok();
        Repo { path: home().join("clone") }
    };
    let shop = Backlog { yog, repo };
    let meet = |point: &str| {
        shop.repo.git(&["push", "--quiet", "origin", &format!("origin/main:refs/{point}/{name}")]);
        for other in MACHINES {
            await_ref(&format!("refs/{point}/{other}"));
        }
    };
    if is_first {
        for (title, priority) in TASKS.iter().zip(1..) {
            shop.add_with(title, json!({"priority": priority}));
        }
    }
    shop.yog.configure("fleet:\n  sync_every: 1s\n");
    shop.cli(&["task", "share", "origin"]).ok();
    assert_eq!(shop.board().column("title"), TASKS);

    meet("shared");
    shop.fleet(1, true);
    gate.await_arrivals(1);
    meet("working");
    gate.open();
    for id in shop.board().column("id") {
        shop.await_closed(id);
    }
    // The loser of a race started no agent, and kept nothing of its claim.
    let delivered = shop.delivered();
    assert_eq!(shop.begun(), Vec::from_iter(delivered.iter().map(|subject| subject.split(' ').next().unwrap())));
    assert_eq!(shop.yog.list().len(), delivered.len());
    assert_eq!(shop.yog.ask("Agents.Attention", &[]), json!([]));
    shop.assert_tidy();

    shop.repo.git(&["config", "user.name", name]);
    shop.repo.git(&["config", "user.email", "operator@example.org"]);
    let exchange =
        || await_true("a push", || sh("git pull --rebase && git push").dir(&shop.repo).run().code == Some(0));
    exchange();
    meet("pushed");
    exchange();
    assert!(TASKS.iter().all(|file| shop.repo.has(file)));
}

/// Serves a bare repository on loopback, which is all that sessions have in common. Returns its URL.
fn serve(remote: &Path) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("git://{}/shop.git", listener.local_addr().unwrap());
    let base = format!("--base-path={}", remote.parent().unwrap().display());
    std::thread::spawn(move || {
        for connection in listener.incoming().flatten().map(OwnedFd::from) {
            let mut daemon = own_git();
            daemon.args([
                "daemon",
                "--inetd",
                "--export-all",
                "--enable=receive-pack",
                "--log-destination=none",
                &base,
            ]);
            daemon.stdin(connection.try_clone().unwrap()).stdout(connection).stderr(Stdio::null());
            std::thread::spawn(move || daemon.status());
        }
    });
    url
}

/// Outside a session, where the config of whoever runs the tests must not count.
fn own_git() -> Command {
    let mut git = Command::new("git");
    git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("GIT_CONFIG_NOSYSTEM", "1");
    git
}

#[track_caller]
fn git(directory: &Path, args: &[&str]) -> String {
    let ran = own_git().args(args).current_dir(directory).output().unwrap();
    assert!(ran.status.success(), "git {args:?}: {}", String::from_utf8_lossy(&ran.stderr));
    String::from_utf8(ran.stdout).unwrap()
}
