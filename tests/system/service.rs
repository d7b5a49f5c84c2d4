//! `yog.service`: installing it, its life under systemd, and `doctor`.

use std::os::unix::fs::PermissionsExt;

use crate::support::systemd::{SERVER, property, systemctl};
use crate::support::*;

#[test]
fn install_leaves_an_enabled_notify_service_that_answers() {
    session(|| {
        assert_contains(&cli(&["install"]).exits(0).said(), "loginctl enable-linger");
        let owner = ["call", "org.freedesktop.DBus", "/", "org.freedesktop.DBus", "NameHasOwner", "s", bus::NAME];
        assert_eq!(bus::busctl(&owner).ok(), "b true\n");
        for (name, value) in [("Type", "notify"), ("SubState", "running"), ("UnitFileState", "enabled")] {
            assert_eq!(property(SERVER, name), value, "{name}");
        }
        assert_ne!(property(SERVER, "StatusText"), "");
        assert_eq!(Bus::connect().property("Manager.Version"), env!("CARGO_PKG_VERSION"));
        assert_eq!(data().metadata().unwrap().permissions().mode() & 0o077, 0, "only the user may enter the data");

        cli(&["install"]).ok();
        assert_eq!(property(SERVER, "SubState"), "running");
    });
}

#[test]
fn the_service_feeds_its_watchdog_and_is_replaced_when_it_freezes() {
    session(|| {
        let yog = Yog::without_provider(obey);
        assert!(!["0", "infinity"].contains(&property(SERVER, "WatchdogUSec").as_str()));
        // A frozen process cannot act on the usual SIGABRT.
        systemd::override_server("WatchdogSec=3\nWatchdogSignal=SIGKILL");
        systemctl(&["restart", SERVER]).ok();

        let (first, fed) = (property(SERVER, "InvocationID"), property(SERVER, "WatchdogTimestampMonotonic"));
        await_true("the watchdog to be fed", || property(SERVER, "WatchdogTimestampMonotonic") != fed);
        assert_eq!(property(SERVER, "InvocationID"), first);

        systemctl(&["kill", "--signal=STOP", SERVER]).ok();
        await_true("another server", || property(SERVER, "InvocationID") != first);
        assert!(yog.list().is_empty());
    });
}

#[test]
fn the_status_line_and_the_properties_count_the_agents() {
    session(|| {
        let yog = Yog::ready();
        assert_eq!([yog.bus.property("Manager.Running"), yog.bus.property("Manager.Attention")], [0, 0]);
        yog.finish(&yog.start("say hello"));
        yog.start("hang");
        await_true("the status line", || property(SERVER, "StatusText").contains("1 agent running"));
        await_true("the counts", || {
            yog.bus.property("Manager.Running") == 1 && yog.bus.property("Manager.Attention") == 1
        });
        assert_contains(&cli(&["status"]).ok(), "1 agent running");
    });
}

#[test]
fn the_service_stops_cleanly_and_a_call_starts_it_again() {
    session(|| {
        let yog = Yog::ready();
        let agent = yog.start("say hello");
        let before = yog.finish(&agent);
        yog.stop_server();
        assert_eq!([property(SERVER, "ActiveState"), property(SERVER, "Result")], ["inactive", "success"]);

        // The cache holds nothing that cannot be derived again.
        std::fs::remove_dir_all(home().join(".cache/yog")).unwrap();
        assert_eq!(yog.get(&agent), before);
        await_true("the unit to be running", || property(SERVER, "SubState") == "running");
    });
}

#[test]
fn a_second_server_on_the_same_data_is_refused() {
    session(|| {
        let yog = Yog::without_provider(obey);
        let first = property(SERVER, "MainPID");
        assert_contains(&cli(&["serve"]).exits(1).stderr, "already");
        let on_another_bus = Cmd::new("dbus-run-session", &["yog", "serve"]);
        assert_contains(&on_another_bus.exits(1).stderr, "already");
        assert!(yog.list().is_empty());
        assert_eq!(property(SERVER, "MainPID"), first);
    });
}

#[test]
fn uninstall_removes_the_service_and_keeps_the_data() {
    session(|| {
        let yog = Yog::ready();
        let agent = yog.start("say hello");
        let before = yog.finish(&agent);

        cli(&["uninstall"]).ok();
        assert_eq!([property(SERVER, "LoadState"), property(SERVER, "ActiveState")], ["not-found", "inactive"]);
        assert_eq!(sh("find .config/systemd .local/share/dbus-1 -iname '*yog*'").run().stdout, "");
        assert_contains(&cli(&["list"]).exits(1).stderr, "yog install");
        cli(&["uninstall"]).ok();

        cli(&["install"]).ok();
        assert_eq!(yog.get(&agent), before);
    });
}

#[test]
fn agents_run_after_the_binary_at_an_odd_path_is_replaced() {
    session(|| {
        let binary = home().join("my tools/100% $HOME/yog");
        let upgrade = || {
            let copy = r#"mkdir -p "${TO%/*}" && cp "$(command -v yog)" "$TO.new" && mv "$TO.new" "$TO""#;
            sh(copy).env("TO", &binary).ok()
        };
        upgrade();
        Cmd::new(&binary, &["install"]).ok();
        let yog = Yog { bus: Bus::connect(), model: Model::serve(obey) };
        yog.use_protocol(Protocol::Anthropic);
        upgrade();
        yog.finish(&yog.start("run: echo still here"));
        assert_contains(yog.model.last().last_result(), "still here");
    });
}

fn check(report: &Value, name: &str) -> Value {
    report
        .items()
        .iter()
        .find(|check| check["check"] == name)
        .unwrap_or_else(|| panic!("no {name} in {report:#}"))
        .clone()
}

#[track_caller]
fn assert_remedies(report: &Value) {
    for check in report.items().iter().filter(|check| check["status"] != "ok") {
        assert_ne!(check.text("remedy"), "");
    }
}

#[test]
fn doctor_works_without_the_service_and_gives_a_remedy_for_each_failure() {
    session(|| {
        assert_contains(&cli(&["doctor"]).exits(1).stdout, "yog install");
        write_config("ops: [\n");
        let report = cli(&["doctor"]).json();
        assert_has(&check(&report, "service"), json!({"status": "failed"}));
        assert_has(&check(&report, "config"), json!({"status": "failed"}));
        assert_has(&check(&report, "systemd"), json!({"status": "ok"}));
        assert_contains(check(&report, "lingering").text("remedy"), "enable-linger");
        assert_remedies(&report);
        assert!(!data().exists(), "doctor creates nothing");

        let nowhere = home().join("no-session");
        let no_bus = format!("unix:path={}/bus", nowhere.display());
        let report = cli(&["doctor"]).env("XDG_RUNTIME_DIR", &nowhere).env("DBUS_SESSION_BUS_ADDRESS", no_bus).json();
        assert_has(&check(&report, "systemd"), json!({"status": "failed"}));
        assert_remedies(&report);

        write_config("");
        let yog = Yog::ready();
        cli(&["doctor"]).ok();
        assert_has(&check(&yog.bus.call("Manager.Doctor", &[], json!({})), "model"), json!({"status": "ok"}));
        yog.stop_server();
        assert_remedies(&cli(&["doctor"]).json());
        assert_eq!(property(SERVER, "ActiveState"), "inactive", "doctor starts nothing");
    });
}

#[test]
fn doctor_names_a_damaged_database_that_keeps_the_service_from_starting() {
    session(|| {
        Yog::ready().stop_server();
        sh("rm state.db*; yes damaged | head -c 8192 > state.db").dir(state()).ok();
        systemctl(&["start", SERVER]).exits(1);
        let report = cli(&["doctor"]).json();
        assert_has(&check(&report, "service"), json!({"status": "failed"}));
        assert_has(&check(&report, "database"), json!({"status": "failed"}));
        assert_remedies(&report);
    });
}

#[test]
fn the_server_starts_no_process_to_load_its_view_or_to_answer_a_query() {
    session(|| {
        let yog = Yog::ready();
        let agent = yog.start("run: true");
        yog.finish(&agent);
        yog.stop_server();
        std::fs::remove_dir_all(home().join(".cache/yog")).unwrap();

        for query in ["Agents.List", "Manager.Ops", "Workspaces.Providers", "Workspaces.Models", "Workspaces.Roles"] {
            yog.bus.call(query, &[], json!({}));
        }
        yog.get(&agent);
        yog.transcript(&agent);
        // The eleventh field counts the page faults of ended children, and every process has some.
        let stat = read(format!("/proc/{}/stat", property(SERVER, "MainPID")));
        assert_eq!(stat.split(' ').nth(10), Some("0"), "{stat}");
    });
}

#[test]
fn the_shells_xdg_directories_hold_for_the_service_and_its_drivers() {
    session(|| {
        let elsewhere = home().join("else where");
        let install = ["CONFIG", "DATA", "STATE", "CACHE"]
            .into_iter()
            .fold(cli(&["install"]), |install, kind| install.env(&format!("XDG_{kind}_HOME"), elsewhere.join(kind)));
        install.ok();
        let yog = Yog { bus: Bus::connect(), model: Model::serve(obey) };
        yog.use_protocol(Protocol::Anthropic);
        yog.finish(&yog.start("delegate: say hello"));
        assert!(elsewhere.join("DATA/yog/workspaces/home").is_dir());
        assert_contains(&read(elsewhere.join("STATE/yog/ops.jsonl")), "agent.exit");
        assert!(!data().exists() && !state().exists());

        yog.stop_server();
        assert_eq!(yog.list().len(), 2, "bus activation works from there too");
    });
}
