//! Readings from a cgroup's files.

use std::path::{Path, PathBuf};

use crate::model::job::Readings;

pub struct Cgroup(PathBuf);

impl Cgroup {
    /// Finds a cgroup by its path, as systemd's `ControlGroup` property gives that.
    pub fn at(path: &str) -> Self {
        // On a host with hybrid cgroups the unified tree is one level down.
        let root = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"]
            .map(Path::new)
            .into_iter()
            .find(|root| root.join("cgroup.controllers").exists());
        Self(root.unwrap_or(Path::new("/sys/fs/cgroup")).join(path.trim_start_matches('/')))
    }

    pub fn own() -> Option<Self> {
        std::fs::read_to_string("/proc/self/cgroup")
            .ok()?
            .lines()
            .find_map(|line| line.strip_prefix("0::"))
            .map(Self::at)
    }

    pub fn readings(&self) -> Readings {
        Readings {
            wall_usec: None,
            cpu_usec: self.number("cpu.stat", "usage_usec "),
            memory_peak: self.number("memory.peak", ""),
            pids_peak: self.number("pids.peak", ""),
            cpu_pressure_usec: self.number("cpu.pressure", "total="),
            memory_pressure_usec: self.number("memory.pressure", "total="),
            io_pressure_usec: self.number("io.pressure", "total="),
        }
    }

    /// Returns the cgroup of nested units, which are given outermost first.
    pub fn below(&self, units: &[String]) -> Self {
        Self(units.iter().fold(self.0.clone(), |path, unit| path.join(unit)))
    }

    pub fn memory_in_use(&self) -> Option<u64> {
        self.number("memory.current", "")
    }

    pub fn parent(&self) -> Self {
        Self(self.0.parent().unwrap_or(&self.0).to_owned())
    }

    pub fn is_directly_in(&self, slice: &str) -> bool {
        self.parent().0.ends_with(slice)
    }

    pub fn processes(&self) -> Vec<rustix::process::Pid> {
        let listed = std::fs::read_to_string(self.0.join("cgroup.procs")).unwrap_or_default();
        listed.lines().filter_map(|line| rustix::process::Pid::from_raw(line.parse().ok()?)).collect()
    }

    /// Whether it is still there, and has no process.
    pub fn is_empty(&self) -> bool {
        self.number("cgroup.events", "populated ") == Some(0)
    }

    pub fn has_lost_a_process_to_memory(&self) -> bool {
        self.number("memory.events", "oom_kill ").is_some_and(|times| times > 0)
    }

    /// Whether one of its processes listens on a TCP port.
    pub fn listens(&self) -> bool {
        const LISTEN: &str = "0A";
        self.processes().into_iter().any(|process| {
            let own = PathBuf::from(format!("/proc/{}", process.as_raw_nonzero()));
            let files = std::fs::read_dir(own.join("fd")).into_iter().flatten().flatten();
            let socket = |link: PathBuf| Some(link.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.to_owned());
            let sockets = Vec::from_iter(files.filter_map(|file| socket(file.path().read_link().ok()?)));
            // The tables are those of the process's own network.
            let tables = ["net/tcp", "net/tcp6"].into_iter().filter(|_| !sockets.is_empty());
            tables.filter_map(|table| std::fs::read_to_string(own.join(table)).ok()).any(|table| {
                table.lines().map(|line| Vec::from_iter(line.split_whitespace())).any(|columns| {
                    matches!(columns[..], [_, _, _, LISTEN, _, _, _, _, _, inode, ..] if sockets.iter().any(|own| own == inode))
                })
            })
        })
    }

    /// Whether this very cgroup's memory limit was reached, and not one above or below it.
    pub fn ran_out_of_memory(&self) -> bool {
        self.number("memory.events.local", "\noom ").is_some_and(|times| times > 0)
    }

    pub fn memory_limit(&self) -> Option<u64> {
        self.number("memory.max", "")
    }

    /// Whether it has had as many processes as it may.
    pub fn ran_out_of_processes(&self) -> bool {
        self.number("pids.max", "").zip(self.number("pids.peak", "")).is_some_and(|(most, peak)| peak >= most)
    }

    pub fn has_controller(&self, name: &str) -> bool {
        std::fs::read_to_string(self.0.join("cgroup.controllers"))
            .is_ok_and(|all| all.split_whitespace().any(|own| own == name))
    }

    /// Reads the first number after `label` in one of the cgroup's files.
    fn number(&self, file: &str, label: &str) -> Option<u64> {
        std::fs::read_to_string(self.0.join(file)).ok()?.split_once(label)?.1.split_whitespace().next()?.parse().ok()
    }
}
