//! The session's units and processes.

use super::{Cmd, await_true, home, write};

pub const SERVER: &str = "yog.service";

/// `systemctl --user ARGS…`
pub fn systemctl(args: &[&str]) -> Cmd {
    Cmd::new("systemctl", &["--user", "--no-pager"]).args(args)
}

/// Gives the server's next start these lines of `[Service]`, in place of any that were given before.
#[track_caller]
pub fn override_server(settings: &str) {
    write(home().join(".config/systemd/user/yog.service.d/test.conf"), format!("[Service]\n{settings}\n"));
    systemctl(&["daemon-reload"]).ok();
}

pub fn property(unit: &str, name: &str) -> String {
    systemctl(&["show", "--value", "--property", name, "--", unit]).ok().trim_end().to_owned()
}

/// The loaded units that match a pattern such as `yog-agent-*`.
pub fn units(pattern: &str) -> Vec<String> {
    let table = systemctl(&["list-units", "--all", "--plain", "--no-legend", "--full", pattern]).ok();
    table.lines().filter_map(|line| line.split_whitespace().next()).map(str::to_owned).collect()
}

#[track_caller]
pub fn await_no_drivers() {
    await_true("every driver's unit to go", || units("yog-agent-*").is_empty());
}

/// Sends SIGKILL to a unit's main process.
pub fn kill(unit: &str) {
    let pid = property(unit, "MainPID").parse().ok().and_then(rustix::process::Pid::from_raw);
    rustix::process::kill_process(pid.expect("the unit has a main process"), rustix::process::Signal::KILL).unwrap();
}

/// The command line of each live process in the session, with blanks between the arguments.
pub fn command_lines() -> Vec<String> {
    let read = |entry: std::fs::DirEntry| std::fs::read(entry.path().join("cmdline")).ok();
    let lines = std::fs::read_dir("/proc").unwrap().flatten().filter_map(read);
    lines.map(|line| String::from_utf8_lossy(&line).replace('\0', " ").trim_end().to_owned()).collect()
}

/// How many processes have exactly this command line.
pub fn count_processes(command_line: &str) -> usize {
    command_lines().iter().filter(|line| *line == command_line).count()
}
