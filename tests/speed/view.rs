//! The live view of a world of finished conversations: starting, reading, searching, and doing nothing.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::samples::{Samples, interleaved, row};
use crate::support::systemd::{SERVER, systemctl};
use crate::support::world::{STEPS, WORDS, World};
use crate::support::*;
use crate::usage;
use crate::wire::Wire;

const IDLE: Duration = Duration::from_secs(10);
/// A conversation is some fifty small files, and each takes a page.
const CONVERSATION_BYTES: u64 = 250 << 10;
const TMPFS: rustix::fs::FsWord = 0x0102_1994;
/// How many hits Search returns unasked.
const HITS: usize = 20;

struct Bench {
    world: World,
    wire: Wire,
    bus: Bus,
    size: usize,
    /// Targets are set at 1,000 conversations. Those that may grow with the world are multiplied by this.
    growth: f64,
    turn: Cell<usize>,
}

pub fn run(size: usize) {
    let disk = rustix::fs::statfs(home()).unwrap();
    let (free, needed) = (disk.f_bavail * disk.f_bsize as u64, size as u64 * CONVERSATION_BYTES);
    assert!(free > needed, "this world needs {} MB, and the session has {} MB", needed >> 20, free >> 20);
    cli(&["install"]).ok();
    stop_server();
    let (began, world) = (Instant::now(), World::lay("bench", size));
    let (seconds, megabytes) = (began.elapsed().as_secs_f64(), needed >> 20);
    println!("  {size} conversations of {STEPS} steps, about {megabytes} MB, laid in {seconds:.1} s");
    if disk.f_type == TMPFS {
        println!("  The files are on tmpfs, so no figure includes a wait for a disk.");
    }
    println!("  Times are medians. `read` is a plain read of the same files, by one thread that parses nothing.\n");

    let growth = (size as f64 / 1000.0).max(1.0);
    let bench = Bench { world, wire: Wire::connect(), bus: Bus::connect(), size, growth, turn: Cell::new(0) };
    bench.starts();
    bench.queries();
    bench.searches();
    bench.changes();
    bench.rest();
}

impl Bench {
    fn starts(&self) {
        let start = |forget: bool| {
            stop_server();
            if forget {
                std::fs::remove_dir_all(home().join(".cache/yog")).unwrap();
            }
            // The call itself starts the server, through the bus and systemd.
            self.wire.list("Agents.List", None, self.size)
        };
        row("First start ever", millis(start(false)), "ms", "once; it also gives out the handles");

        let branches = files_in(&self.world.git_dir().join("refs/heads/agents"));
        let responses = named(files_in(&self.world.path.join("steps")), "response.json");
        let sources = [files_in(&self.world.git_dir()), responses].concat();
        let [cold, ping, plain] = interleaved(3, [&|| start(true), &|| self.wire.ping(), &|| read_all(&sources)]);
        report("Start, cache deleted", &cold, 1000.0 * self.growth, &ping, &plain);

        start(true);
        let began = Instant::now();
        self.await_index();
        let (seconds, cache) = (began.elapsed().as_secs_f64(), files_in(&home().join(".cache/yog")));
        let megabytes = cache.iter().flat_map(|file| file.metadata()).map(|file| file.len()).sum::<u64>() >> 20;
        row("Indexing, from nothing", seconds, "s", &format!("once; the cache then holds {megabytes} MB"));
        self.memory("Memory, after indexing");

        let kept = || {
            let time = start(false);
            self.await_index();
            time
        };
        let [warm, ping, plain] = interleaved(5, [&kept, &|| self.wire.ping(), &|| read_all(&branches)]);
        report("Start, cache kept", &warm, 200.0 * self.growth, &ping, &plain);
    }

    fn queries(&self) {
        let agents = self.bus.call("Agents.List", &[], json!({}));
        let (handles, ping) = (agents.column("handle"), || self.wire.ping());
        let stopped = agents.items().iter().filter(|agent| agent["stop_reason"] == "provider").count();
        assert_eq!(stopped, self.size / 10, "every tenth conversation ends on an error");
        let read_one = || read_all(&self.latest_files(self.next()));

        let get = || self.wire.call("Agents.Get", Some(handles[self.next()])).0;
        let [get, pings] = interleaved(1001, [&get, &ping]);
        let [plain] = interleaved(1001, [&read_one]);
        report("Get", &get, 3.0 * pings.median(), &pings, &plain);

        let latest: Vec<PathBuf> = (0..self.size).flat_map(|number| self.latest_files(number)).collect();
        let list = || self.wire.call("Agents.List", None).0;
        let [list, pings, plain] = interleaved(21, [&list, &ping, &|| read_all(&latest)]);
        report("List, all rows", &list, 25.0 * self.growth, &pings, &plain);

        let show = || process(env!("CARGO_BIN_EXE_yog"), &["show", handles[self.next()]]);
        let cat = || process("cat", &self.latest_files(self.next()));
        let [show, pings, cat] = interleaved(101, [&show, &ping, &cat]);
        report("yog show (read: by cat)", &show, 10.0 * self.growth, &pings, &cat);
    }

    fn searches(&self) {
        let transcripts = files_in(&self.world.path.join("agents"));
        let [plain] = interleaved(3, [&|| read_all(&transcripts)]);
        let rare = || self.wire.list("Manager.Search", Some(&format!("needle{}x", self.next())), 1);
        let common = || self.wire.list("Manager.Search", Some(WORDS[self.next() % WORDS.len()]), HITS.min(self.size));
        let [rare, common, ping] = interleaved(41, [&rare, &common, &|| self.wire.ping()]);
        report("Search, a rare word", &rare, 5.0 * self.growth, &ping, &plain);
        report("Search, a common word", &common, 5.0 * self.growth, &ping, &plain);
    }

    fn changes(&self) {
        let change = || {
            let (number, said) = (self.next(), format!("Change {}", self.turn.get()));
            // git's own way to move a branch, without the time that it takes to start.
            let branch = self.world.git_dir().join(self.world.branch(number));
            write(branch.with_extension("lock"), self.world.prepare_reply(number, &said) + "\n");
            self.await_index();
            self.wire.until_changed(&said, || std::fs::rename(branch.with_extension("lock"), &branch).unwrap())
        };
        let read_one = || read_all(&self.latest_files(self.next()));
        let [change, ping, plain] = interleaved(41, [&change, &|| self.wire.ping(), &read_one]);
        report("Change on disk to signal", &change, 50.0, &ping, &plain);
    }

    fn rest(&self) {
        self.await_index();
        // The server saves its cache a moment after it starts.
        std::thread::sleep(Duration::from_secs(2));
        let (idle, span) = (usage::idle(IDLE), IDLE.as_secs());
        let (cpu, started) = (verdict(idle.cpu_percent, 0.1, "%"), verdict(idle.started, 0.0, ""));
        row("Idle CPU", idle.cpu_percent, "%", &format!("{cpu} over {span} s"));
        row("Idle, processes started", idle.started, "", &format!("{started} threads too, in the whole session"));
        self.memory("Memory, after all the above");
    }

    fn memory(&self, label: &str) {
        let usage::Memory { resident_mb, anonymous_mb, peak_mb } = usage::memory();
        let outcome = verdict(resident_mb, if self.size <= 1000 { 30.0 } else { 80.0 }, "MB");
        row(label, resident_mb, "MB", &format!("{outcome} resident; anonymous {anonymous_mb:.1}, peak {peak_mb:.1}"));
    }

    /// Another conversation each time, spread over the world.
    fn next(&self) -> usize {
        self.turn.set(self.turn.get() + 1);
        self.turn.get() * 7919 % self.size
    }

    /// The least that tells how a conversation stands: its branch, its goal and its last response.
    fn latest_files(&self, number: usize) -> [PathBuf; 3] {
        let (id, branch) = (&self.world.ids[number], self.world.branch(number));
        [format!("repo.git/{branch}"), format!("agents/{id}/goal.md"), format!("steps/{id}/{STEPS:03}/response.json")]
            .map(|file| self.world.path.join(file))
    }

    /// A large world may take longer than a test would wait.
    fn await_index(&self) {
        while self.bus.call("Manager.Status", &[], json!({}))["indexing"] != 0 {
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

fn stop_server() {
    systemctl(&["stop", SERVER]).ok();
}

fn report(label: &str, times: &Samples, target_ms: f64, ping: &Samples, plain: &Samples) {
    let (time, ping, plain) = (times.median(), ping.median(), plain.median());
    let baselines = format!("Ping {ping:.3} ms ({:.1} x), read {plain:.3} ms ({:.2} x)", time / ping, time / plain);
    row(label, time, "ms", &format!("{} {baselines}", verdict(time, target_ms, "ms")));
}

/// A miss is printed and fails nothing: the machine may just be busy.
fn verdict(value: f64, target: f64, unit: &str) -> String {
    let (shown, outcome) = ((target * 100.0).round() / 100.0, if value <= target { "met" } else { "MISSED" });
    format!("{:25}", format!("target {}, {outcome};", format!("{shown} {unit}").trim_end()))
}

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

fn process(program: &str, args: &[impl AsRef<std::ffi::OsStr>]) -> Duration {
    let began = Instant::now();
    assert!(Command::new(program).args(args).stdout(Stdio::null()).status().unwrap().success());
    began.elapsed()
}

fn read_all(files: &[PathBuf]) -> Duration {
    let began = Instant::now();
    files.iter().for_each(|file| drop(std::hint::black_box(std::fs::read(file).unwrap())));
    began.elapsed()
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let below = |entry: std::fs::DirEntry| {
        if entry.file_type().unwrap().is_dir() { files_in(&entry.path()) } else { vec![entry.path()] }
    };
    std::fs::read_dir(folder).unwrap().flatten().flat_map(below).collect()
}

fn named(files: Vec<PathBuf>, name: &str) -> Vec<PathBuf> {
    files.into_iter().filter(|file| file.ends_with(name)).collect()
}
