//! What the running server uses, as the kernel counts it.

use std::time::{Duration, Instant};

use crate::support::read;
use crate::support::systemd::{SERVER, property};

pub struct Memory {
    pub resident_mb: f64,
    /// The part that no file backs.
    pub anonymous_mb: f64,
    pub peak_mb: f64,
}

pub fn memory() -> Memory {
    let status = read(format!("/proc/{}/status", property(SERVER, "MainPID")));
    let [resident_mb, anonymous_mb, peak_mb] = ["VmRSS:", "RssAnon:", "VmHWM:"].map(|key| field(&status, key) / 1024.0);
    Memory { resident_mb, anonymous_mb, peak_mb }
}

pub struct Idle {
    pub cpu_percent: f64,
    /// Processes and threads, in the whole session.
    pub started: f64,
}

/// Watches the service for this long, and starts nothing meanwhile.
pub fn idle(span: Duration) -> Idle {
    let cpu = format!("/sys/fs/cgroup{}/cpu.stat", property(SERVER, "ControlGroup"));
    let counters = || (field(&read(&cpu), "usage_usec"), last_pid());
    let (before, began) = (counters(), Instant::now());
    std::thread::sleep(span);
    let after = counters();
    Idle { cpu_percent: 100.0 * (after.0 - before.0) / began.elapsed().as_micros() as f64, started: after.1 - before.1 }
}

/// The session has its own process ids, so the last one given out counts even what ends at once.
pub fn last_pid() -> f64 {
    read("/proc/loadavg").split_whitespace().last().unwrap().parse().unwrap()
}

/// The processor time so far of systemd, the bus and all their units. The benchmark's own is left out.
pub fn cpu_of_units() -> Duration {
    let own = format!("/sys/fs/cgroup{}", read("/proc/self/cgroup").rsplit("0::").next().unwrap().trim());
    let [manager, own] = [format!("{own}/.."), own].map(|cgroup| field(&read(cgroup + "/cpu.stat"), "usage_usec"));
    Duration::from_micros((manager - own) as u64)
}

pub fn field(table: &str, key: &str) -> f64 {
    table.split_whitespace().skip_while(|word| *word != key).nth(1).and_then(|value| value.parse().ok()).expect(key)
}
