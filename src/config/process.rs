//! What this process finds in its own environment and on its machine.

use std::ffi::OsString;
use std::sync::LazyLock;

use crate::model::environment::Environment;
use crate::model::handle::Handle;

/// The variable that names the agent in a driver's unit. The adapter and the launcher need it, because litany tells
/// them nothing.
pub const AGENT_VARIABLE: &str = "YOG_AGENT";

/// Returns the variables that are valid UTF-8. D-Bus cannot carry the others.
pub fn environment() -> Environment {
    let text = |(name, value): (OsString, OsString)| Some((name.into_string().ok()?, value.into_string().ok()?));
    Environment(std::env::vars_os().filter_map(text).collect())
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn search_path() -> String {
    variable("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into())
}

/// Returns the user's name. A unit has no `USER` unless its manager was started by a login.
pub fn user() -> Option<String> {
    if let Some(name) = variable("USER") {
        return Some(name);
    }
    let uid = rustix::process::getuid().as_raw().to_string();
    let users = std::fs::read_to_string("/etc/passwd").ok()?;
    let entry = users.lines().find(|line| line.split(':').nth(2) == Some(&uid))?;
    entry.split(':').next().map(str::to_owned)
}

/// The name that the operating system gives itself.
pub fn system_name() -> String {
    let release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    let name = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="));
    name.unwrap_or("Linux").trim_matches('"').to_owned()
}

/// The agent whose unit this process runs in.
pub fn agent() -> Option<Handle> {
    variable(AGENT_VARIABLE)?.parse().ok()
}

pub fn is_running(process: u32) -> bool {
    // One that has ended, and that its parent has yet to reap, has no program.
    std::fs::read_link(format!("/proc/{process}/exe")).is_ok()
}

/// Returns an id that differs after every reboot.
pub fn boot_id() -> &'static str {
    static BOOT: LazyLock<String> =
        LazyLock::new(|| std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default());
    BOOT.trim()
}

/// Returns the time since the boot, sleep included. Setting the clock does not change it.
pub fn uptime() -> std::time::Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::Boottime).try_into().unwrap_or_default()
}

pub fn random() -> u64 {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty()).expect("the kernel has getrandom");
    u64::from_ne_bytes(bytes)
}
