//! The Debian package, as an ordinary user meets it.

use crate::Check;
use crate::support::systemd::{SERVER, property, systemctl};
use crate::support::*;

/// These begin with a user who has never run yog.
pub const FIRST: &[Check] = &[
    ("upgrade", "the bus starts yog, whose agent keeps the machine awake and outlasts an upgrade", upgrade),
    ("install", "`yog install` and `uninstall` leave the package's files in force", install),
];
pub const LAST: &[Check] = &[("remove", "removing the package ends the agents, and keeps the data", remove)];

const PACKAGED_UNIT: &str = "/usr/lib/systemd/user/yog.service";

/// `tests/vm/guest` serves these.
#[track_caller]
fn as_root(request: &str) {
    write("/run/request", format!("{request}\n"));
    assert_eq!(read("/run/answer"), "0\n", "{request}");
}

/// The processes that keep the machine from sleeping in yog's name.
fn inhibitors() -> Vec<String> {
    let table = Cmd::new("systemd-inhibit", &["--list", "--no-legend", "--no-pager"]).ok();
    let process = |line: &str| match Vec::from_iter(line.split_whitespace())[..] {
        ["yog", _, "tester", process, _, "sleep", .., "block"] => Some(process.to_owned()),
        _ => None,
    };
    table.lines().filter_map(process).collect()
}

fn binary_of(unit: &str) -> String {
    std::fs::read_link(format!("/proc/{}/exe", property(unit, "MainPID"))).unwrap().display().to_string()
}

fn upgrade() {
    assert_eq!([property(SERVER, "FragmentPath"), property(SERVER, "ActiveState")], [PACKAGED_UNIT, "inactive"]);
    assert_contains(&cli(&["status"]).ok(), "running");
    assert_eq!(property(SERVER, "ActiveState"), "active");
    cli(&["doctor"]).ok();
    assert_contains(&sh("journalctl --list-catalog --no-pager").ok(), "yog did");

    // polkit lets only a user who is logged in at the machine keep it awake.
    as_root("log-in");
    await_true("a session on a seat", || sh("loginctl list-sessions").ok().contains("seat0"));
    let (yog, repo) = (Yog { bus: Bus::connect(), model: Model::serve(obey) }, Repo::new("upgrade"));
    yog.use_protocol(Protocol::Anthropic);
    assert!(inhibitors().is_empty());
    // The first Start makes the workspace, which can take an emulated processor longer than one call may last.
    let goal = "run: touch paused; until [ -e resume ]; do sleep 1; done; echo over the upgrade";
    let start = || yog.bus.try_call("Agents.Start", &[goal], json!({"directory": repo.dir(), "request_id": "first"}));
    let agent = start().or_else(|_| start()).unwrap().text("handle").to_owned();
    repo.await_pause();
    let (server, driver) = (property(SERVER, "MainPID"), yog.get(&agent).text("unit").to_owned());
    await_true("the inhibitor", || inhibitors() == [server.as_str()]);

    as_root("upgrade");
    assert_ne!(property(SERVER, "MainPID"), server);
    assert_eq!([binary_of(SERVER), binary_of(&driver)], ["/usr/bin/yog", "/usr/bin/yog (deleted)"]);
    assert_has(&yog.get(&agent), json!({"state": "live", "unit": driver}));
    await_true("the new server's inhibitor", || inhibitors() == [property(SERVER, "MainPID")]);

    repo.resume();
    yog.finish(&agent);
    assert_contains(yog.model.last().last_result(), "over the upgrade");
    assert_eq!(yog.model.requests().len(), 2, "no model call was repeated");
    await_true("the inhibitor to go", || inhibitors().is_empty());
}

fn install() {
    let own_files = || sh("find .config .local/share -path '*/share/yog' -prune -o -type f -ipath '*yog*' -print").ok();
    sh("install -D /usr/bin/yog .cargo/bin/yog && .cargo/bin/yog install").ok();
    assert_contains(&cli(&["doctor"]).ok(), ".cargo/bin/yog");

    cli(&["install"]).path_first(&home().join("tools")).ok();
    assert_eq!([property(SERVER, "FragmentPath"), property(SERVER, "UnitFileState")], [PACKAGED_UNIT, "enabled"]);
    assert_eq!(binary_of(SERVER), "/usr/bin/yog");
    assert_contains(&property(SERVER, "Environment"), "PATH=/home/tester/tools:");
    assert_eq!(own_files(), ".config/systemd/user/yog.service.d/install.conf\n");
    assert_lacks(&cli(&["doctor"]).ok(), ".cargo/bin/yog");

    assert_contains(&cli(&["uninstall"]).ok(), "package");
    assert_eq!([property(SERVER, "UnitFileState"), property(SERVER, "ActiveState")], ["disabled", "inactive"]);
    assert_eq!(own_files(), "");
    cli(&["list"]).ok();
}

fn remove() {
    let yog = Yog::ready();
    let agent = yog.start("hang");
    yog.model.await_prompt("hang");
    as_root("remove");
    assert_eq!([property(SERVER, "LoadState"), property(SERVER, "ActiveState")], ["not-found", "inactive"]);
    assert_eq!(systemctl(&["list-units", "--no-legend", "yog*.service"]).ok(), "");
    assert_eq!(ops::matching(json!({"verb": "agent.exit", "agent": agent})).len(), 1);
    assert!(data().join("workspaces/home").is_dir());
}
