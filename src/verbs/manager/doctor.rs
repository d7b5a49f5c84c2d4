//! Checks of the machine and of yog's data. They need no server.

use std::io::Write;
use std::path::Path;

use crate::config::{Paths, Workspace, process};
use crate::context::Context;
use crate::model::error::{Doing, Result, bail};
use crate::model::health::Check;
use crate::model::name::{RoleName, WorkspaceName};
use crate::model::text::{count, size, some_of};
use crate::model::time::{Usec, span};
use crate::provider::keys;
use crate::substrate::directory::space_of;
use crate::substrate::git;
use crate::systemd::journal;
use crate::verbs::policy::sandbox;
use crate::verbs::workspaces::models;
use crate::{conversation, store};

const OLDEST_SYSTEMD: u32 = 252;

pub fn checks(cx: &Context) -> Vec<Check> {
    let check = |name: &str, result: Result<String>, remedy: &str| match result {
        Ok(detail) => Check::ok(name, detail),
        Err(cause) => Check::failed(name, cause.message, remedy),
    };
    let journal = journal::Sender::connect().map(|_| "journald is listening".into()).doing("reach journald");
    let mut checks = vec![
        check(
            "systemd",
            systemd(cx),
            "log in to a session of systemd 252 or newer, with the dbus-user-session package installed",
        ),
        check("git", git::require_version(Path::new("git")), "install git 2.42 or newer, then run `yog install`"),
        check("journal", journal, "run `sudo systemctl start systemd-journald`; it then gets the rows that it missed"),
        clock(cx),
        lingering(),
        limits(cx),
        sandbox::try_out(cx),
        config(cx),
        check("data", writable(cx), "make room on the disk, or make the folder yours and writable"),
        space(&cx.paths),
    ];
    let database = cx.paths.state().join("state.db");
    let sound = if database.exists() { cx.db.read(store::quick_check) } else { Ok(()) };
    checks.push(match sound {
        Ok(()) => Check::ok("database", database.display().to_string()),
        Err(cause) => {
            let (detail, remedy) = cause.message.split_once("; ").unwrap_or((&cause.message, "fix the failures above"));
            Check::failed("database", detail, remedy)
        }
    });
    checks.push(model(cx, database.exists()));
    for workspace in Workspace::all(&cx.paths) {
        let agents = conversation::workspace::count(&workspace);
        let detail = agents.map(|agents| format!("{}: {}", workspace.name, count(agents, "agent")));
        checks.push(check("workspace", detail, &conversation::workspace::remedy_for_damage(&workspace)));
    }
    checks
}

pub fn systemd(cx: &Context) -> Result<String> {
    let version = cx.systemd.version()?;
    let major = version.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse::<u32>().ok());
    if major.is_some_and(|major| major < OLDEST_SYSTEMD) {
        bail!(NotEnabled, "systemd {version} is too old; yog needs {OLDEST_SYSTEMD} or newer");
    }
    Ok(version)
}

pub fn lingering() -> Check {
    match process::user() {
        Some(user) if Path::new("/var/lib/systemd/linger").join(&user).exists() => {
            Check::ok("lingering", "agents go on after you log out")
        }
        _ => Check::warning(
            "lingering",
            "it is off, so your last logout ends every agent",
            "run `loginctl enable-linger`",
        ),
    }
}

fn config(cx: &Context) -> Check {
    let file = cx.paths.config_file();
    let missing = cx.config().missing_projects(&cx.paths);
    match cx.in_force().trouble() {
        Some(trouble) => Check::failed("config", trouble, "correct that line"),
        None if !missing.is_empty() => Check::warning(
            "config",
            format!("it has settings for {}, which is no folder", some_of(missing.iter().map(|top| top.display()))),
            "correct that path under `projects`, or remove it",
        ),
        None if file.exists() => Check::ok("config", file.display().to_string()),
        None => Check::ok("config", format!("the defaults; there is no {}", file.display())),
    }
}

fn clock(cx: &Context) -> Check {
    let rows = cx.log.page(None, 100, &[], |_| true).ok().flatten().unwrap_or_default();
    let latest = rows.iter().filter_map(|row| row.get("ts_usec")?.as_i64()).max().map(Usec).unwrap_or_default();
    match latest.since(Usec::now()) {
        ahead if ahead.as_secs() < 60 => Check::ok("clock", "no recent row is from the future"),
        ahead => Check::warning(
            "clock",
            format!("it has jumped: a recent row is from {} in the future", span(ahead)),
            "check it with `timedatectl`; rows and spending keep the times that they were given",
        ),
    }
}

fn limits(cx: &Context) -> Check {
    let (manager, config) = (cx.systemd.cgroup(None), cx.config().general_guards(&cx.paths).limits);
    let mut needed = vec!["memory", "pids"];
    if config.job().cores.or(config.tree().cores).is_some() {
        needed.push("cpu");
    }
    let lacks = |name: &&str| !manager.as_ref().is_some_and(|cgroup| cgroup.has_controller(name));
    let missing = Vec::from_iter(needed.into_iter().filter(lacks)).join(", ");
    if missing.is_empty() {
        return Check::ok("limits", "the kernel enforces them");
    }
    Check::warning(
        "limits",
        format!("they are not enforced, because the user manager lacks these cgroup controllers: {missing}"),
        "boot with cgroup v2, and give user@.service `Delegate=cpu memory pids`",
    )
}

fn writable(cx: &Context) -> Result<String> {
    for folder in [cx.paths.data(), cx.paths.state()] {
        let existing = folder.ancestors().find(|folder| folder.exists()).unwrap_or(&folder);
        let probe = tempfile::tempfile_in(existing).and_then(|mut file| file.write_all(&[0; 4096]));
        probe.doing(format_args!("write in {}", existing.display()))?;
    }
    cx.log.check_writable()?;
    Ok(cx.paths.data().display().to_string())
}

/// Says what takes the space, the largest first.
fn space(paths: &Paths) -> Check {
    let in_data = |names: &[&str]| Vec::from_iter(names.iter().map(|name| paths.data().join(name)));
    let in_state = |start: &str| {
        let entries = std::fs::read_dir(paths.state()).into_iter().flatten().flatten();
        Vec::from_iter(entries.filter(|own| own.file_name().to_string_lossy().starts_with(start)).map(|own| own.path()))
    };
    let parts = [
        ("conversations", vec![paths.workspaces()]),
        ("worktrees and scratch directories", in_data(&["worktrees", "scratch", "scratch-git", "tmp"])),
        ("checkpoints and saved work", [in_state("checkpoints"), in_state("saved")].concat()),
        ("job output", in_data(&["blobs", "captures"])),
        ("the record", in_state("ops")),
        ("the database", in_state("state.db")),
        ("search", vec![paths.cache(), paths.embedding_models()]),
    ];
    let mut parts = parts.map(|(name, places)| (name, places.iter().map(|place| space_of(place)).sum::<u64>()));
    parts.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
    let total = size(parts.iter().map(|(_, bytes)| bytes).sum());
    let used = parts.iter().filter(|(_, bytes)| *bytes > 0).map(|(name, bytes)| format!("{name} {}", size(*bytes)));
    let used = Vec::from_iter(used).join(", ");
    if used.is_empty() {
        return Check::ok("space", "nothing is stored yet");
    }
    Check::ok("space", format!("{total}: {used}"))
}

fn model(cx: &Context, has_database: bool) -> Check {
    let home = Workspace::named(&cx.paths, &WorkspaceName::home());
    let chosen = if has_database {
        models::choose(cx, &home, &RoleName::worker(), None, None)
    } else {
        Err(models::no_provider())
    };
    let choice = match chosen {
        Ok(choice) => choice,
        Err(cause) => return Check::warning("model", "no agent can start yet", cause.message),
    };
    let key_files = cx
        .db
        .read(store::providers::all)
        .into_iter()
        .flatten()
        .filter_map(|provider| Some((provider.name, provider.key_file?)));
    for (name, file) in key_files {
        if let Err(cause) = keys::read(&file) {
            return Check::failed(
                "model",
                cause.message,
                format!("store it again with `yog provider add {name} --key-stdin`"),
            );
        }
    }
    Check::ok("model", format!("{} on {}", choice.model, choice.provider))
}
