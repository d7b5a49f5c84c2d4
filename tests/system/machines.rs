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

/// Runs the calling test again in a session for each machine. Returns the remote's folder, unless this is one of those.
fn on_both_machines(pre_receive: &str, machine: fn(&str, &str)) -> Option<tempfile::TempDir> {
    if let (Ok(name), Ok(url)) = (std::env::var(MACHINE), std::env::var(REMOTE)) {
        session(|| machine(&name, &url));
        return None;
    }
    let folder = tempfile::tempdir().unwrap();
    let remote = folder.path().join("shop.git");
    git(folder.path(), &["init", "--quiet", "--bare", "--initial-branch", "main", "shop.git"]);
    write_program(remote.join("hooks/pre-receive"), pre_receive);
    let (url, test) = (serve(&remote), std::thread::current().name().unwrap().to_owned());
    std::thread::scope(|scope| {
        for name in MACHINES {
            let (url, test) = (&url, &test);
            scope.spawn(move || run_inside(test, &[(MACHINE, name), (REMOTE, url)]));
        }
    });
    Some(folder)
}

#[track_caller]
fn await_ref(url: &str, wanted: &str) {
    await_true(wanted, || !Cmd::new("git", &["ls-remote", url, wanted]).ok().is_empty());
}

/// The first machine makes the project, and the other clones it once its backlog is shared.
fn project(name: &str, url: &str) -> Repo {
    if name != MACHINES[0] {
        await_ref(url, "refs/heads/balls/tasks");
        Cmd::new("git", &["clone", "--quiet", url, "clone"]).ok();
        return Repo { path: home().join("clone") };
    }
    let repo = Repo::new("shop");
    repo.git(&["remote", "add", "origin", url]);
    repo.git(&["push", "--quiet", "--set-upstream", "origin", "main"]);
    repo
}

/// Returns once both machines have come to this point.
fn meet(repo: &Repo, name: &str, url: &str, point: &str) {
    repo.git(&["push", "--quiet", "origin", &format!("origin/main:refs/{point}/{name}")]);
    for other in MACHINES {
        await_ref(url, &format!("refs/{point}/{other}"));
    }
}

#[test]
fn two_fleets_on_one_remote_do_each_task_once_and_their_code_meets_on_a_shared_branch() {
    let Some(folder) = on_both_machines(PRE_RECEIVE, machine) else { return };
    let remote = folder.path().join("shop.git");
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
    let shop = Backlog { yog, repo: project(name, url) };
    let meet = |point: &str| meet(&shop.repo, name, url, point);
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

#[test]
fn a_task_waits_for_the_code_that_it_needs_and_code_remote_brings_that() {
    let Some(folder) = on_both_machines("true", dependent_machine) else { return };
    let remote = folder.path().join("shop.git");
    assert_eq!(git(&remote, &["show", "main:last"]), "base\nbase\nlast\n");
    assert_eq!(git(&remote, &["rev-list", "--count", "main"]), "4\n");
}

/// The desktop does `base`, then the laptop `next`, and then the desktop `last`. Each needs the one before.
fn dependent_machine(name: &str, url: &str) {
    let shop = Backlog { yog: Yog::scripted(work), repo: project(name, url) };
    let meet = |point: &str| meet(&shop.repo, name, url, point);
    let configure = |more: &str| shop.yog.configure(&format!("fleet: {{sync_every: 1s}}\n{more}"));
    let code_remote = format!("projects: {{{}: {{code_remote: origin}}}}", shop.repo.dir());
    let start = || shop.cli(&["fleet", "start", "--cap", "1", "--auto-close", "--tag", name]).exits(0).stderr;
    let id_of =
        |title: &str| shop.board().items().iter().find(|task| task["title"] == title).unwrap().text("id").to_owned();
    if name == MACHINES[0] {
        let base = shop.add_with("base", json!({"tags": [name]}));
        let next =
            shop.add_with("next", json!({"tags": [MACHINES[1]], "needs": [base], "body": "cat base base > next"}));
        shop.add_with("last", json!({"tags": [name], "needs": [next], "body": "cp next last; echo last >> last"}));
    }
    configure("");
    shop.cli(&["task", "share", "origin"]).ok();
    assert_contains(&start(), "the backlog is shared, and the code is not");
    shop.await_closed(&id_of("base"));
    if name == MACHINES[1] {
        shop.await_idle(&format!("needs the code of {}", id_of("base")));
        assert_contains(&shop.cli(&["task", "claim", &id_of("next")]).exits(1).stderr, "has not arrived");
    }
    configure(&code_remote);
    if name == MACHINES[0] {
        shop.await_idle("has commits that the code's remote lacks; push them first");
    }
    meet("apart");
    if name == MACHINES[0] {
        shop.repo.git(&["push", "--quiet"]);
    }
    shop.await_closed(&id_of("last"));
    await_true("the last delivery to arrive", || shop.repo.has("last"));
    assert_eq!(shop.yog.list().len(), if name == MACHINES[0] { 2 } else { 1 });
    shop.assert_tidy();
}

#[test]
fn a_delivery_that_loses_the_race_to_the_remote_is_checked_again_and_large_files_travel() {
    session(|| {
        let shop = Backlog::new();
        let script = "git lfs install --local; git lfs track '*.bin'; echo old > old.bin; git add .; git commit -qm Large
            git init -q --bare -b main ../remote.git; git remote add origin file://$HOME/remote.git; git push -qu origin main
            git clone -q file://$HOME/remote.git ../other; git -C ../other lfs install --local";
        let as_operator = |script: &str| sh(&format!("set -e; {script}")).dir(&shop.repo).ok();
        as_operator("git config --global user.name Operator; git config --global user.email operator@example.org");
        as_operator(script);
        shop.settings(&["code_remote: origin"]);
        let id = shop.add("work");
        shop.claim(&id).write("ours.bin", "ours\n");
        let gate = shop.repo.pause_in_hook("pre-commit");
        let closing = shop.cli(&["task", "close", &id]).spawn();
        gate.await_pause();
        as_operator("cd ../other; echo theirs > theirs.bin; git add theirs.bin; git commit -qm Theirs; git push -q");
        gate.resume();
        closing.finish().expect_exit(0);
        assert_eq!(shop.repo.read("theirs.bin"), "theirs\n");
        assert_eq!(as_operator("cd ../other; git pull -q; cat ours.bin"), "ours\n");
        assert_eq!(shop.repo.git(&["rev-parse", "origin/main"]), shop.repo.git(&["rev-parse", "main"]));

        write_program(home().join("remote.git/hooks/pre-receive"), "echo main is protected; exit 1");
        let id = shop.add("more");
        shop.claim(&id).write("more", "more");
        assert_contains(&shop.cli(&["task", "close", &id]).exits(1).said(), "main is protected");
        assert!(!shop.repo.has("more") && shop.worktree(&id).has("more"));
    });
}

#[test]
fn a_fleet_publishes_no_commit_of_the_operators_and_outlasts_an_outage_of_the_codes_remote() {
    session(|| {
        let (gate, held) = Gate::pair();
        let shop = Backlog::scripted(move |request| after(&held).then(work(request)));
        let [remote, away] = ["remote.git", "away.git"].map(|name| home().join(name));
        shop.repo.git(&["init", "--quiet", "--bare", "../remote.git"]);
        shop.repo.git(&["remote", "add", "origin", remote.to_str().unwrap()]);
        shop.yog.configure("fleet: {tries: 1, sync_every: 2s}\nprojects: {~/shop: {code_remote: origin}}");
        let parent = shop.add("whole");
        let part = shop.add_with("part", json!({"parent": parent, "subtask": true}));
        shop.claim(&part).write("part", "part");
        assert_contains(&shop.cli(&["task", "close", &part]).exits(1).stderr, "lacks main");
        assert_eq!(shop.repo.git(&["ls-remote", "origin"]), "");
        shop.repo.git(&["push", "--quiet", "origin", "main"]);
        shop.cli(&["task", "close", &part]).ok();

        shop.fleet(1, true);
        gate.await_arrivals(1);
        std::fs::rename(&remote, &away).unwrap();
        gate.open();
        shop.yog.finish(&shop.await_agent(&parent));
        shop.await_idle("cannot fetch main");
        std::fs::rename(&away, &remote).unwrap();
        shop.await_closed(&parent);
        assert_eq!(shop.repo.git(&["ls-tree", "--name-only", "origin/main"]), "README\npart\nwhole");
    });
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
