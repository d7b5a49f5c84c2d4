//! What this process finds in its own environment and on its machine.

use std::ffi::OsString;
use std::sync::LazyLock;

use crate::model::environment::Environment;
use crate::model::handle::Handle;

/// Names the agent in a driver's unit, for the processes that litany tells nothing: the adapter and the launcher.
pub const AGENT_VARIABLE: &str = "YOG_AGENT";

/// The variables that are text. D-Bus cannot carry the others.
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

/// A unit has no `USER` unless its manager was started by a login.
pub fn user() -> Option<String> {
    variable("USER").or_else(|| {
        let own = rustix::process::getuid().as_raw().to_string();
        let users = std::fs::read_to_string("/etc/passwd").ok()?;
        Some(users.lines().find(|line| line.split(':').nth(2) == Some(&own))?.split(':').next()?.to_owned())
    })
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

/// Differs after every reboot.
pub fn boot_id() -> &'static str {
    static BOOT: LazyLock<String> =
        LazyLock::new(|| std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default());
    BOOT.trim()
}

/// Since the boot, sleep included. Setting the clock does not move it.
pub fn uptime() -> std::time::Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::Boottime).try_into().unwrap_or_default()
}

pub fn random() -> u64 {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty()).expect("the kernel has getrandom");
    u64::from_ne_bytes(bytes)
}
