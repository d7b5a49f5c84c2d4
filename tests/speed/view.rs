//! The live view of a world of finished conversations: starting, reading, searching, and doing nothing.

use std::cell::Cell;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::samples::{at_most, interleaved, row};
use crate::support::systemd::{SERVER, systemctl};
use crate::support::world::{STEPS, WORDS, World};
use crate::support::*;
use crate::wire::Wire;
use crate::{storage, usage};

const IDLE: Duration = Duration::from_secs(10);
/// A conversation is some fifty small files, and each takes a page.
const CONVERSATION_BYTES: u64 = 250 << 10;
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

        // From here on the world is as it would be after a while at rest.
        let began = Instant::now();
        storage::pack();
        row("Packing them all", began.elapsed().as_secs_f64(), "s", "once");
        let [cold] = interleaved(3, [&|| start(true)]);
        at_most("Start, cache deleted", cold.median(), "ms", 1000.0 * self.growth);

        start(true);
        let began = Instant::now();
        self.await_index();
        let (seconds, cache) = (began.elapsed().as_secs_f64(), std::fs::read_dir(view::cache()).unwrap().flatten());
        let megabytes = cache.flat_map(|file| file.metadata()).map(|file| file.len()).sum::<u64>() >> 20;
        row("Indexing, from nothing", seconds, "s", &format!("once; the cache then holds {megabytes} MB"));
        self.memory("Memory, after indexing");

        let kept = || {
            let time = start(false);
            self.await_index();
            time
        };
        let [warm] = interleaved(5, [&kept]);
        at_most("Start, cache kept", warm.median(), "ms", 200.0 * self.growth);
    }

    fn queries(&self) {
        let agents = self.bus.call("Agents.List", &[], json!({}));
        let (handles, ping) = (agents.column("handle"), || self.wire.ping());
        let stopped = agents.items().iter().filter(|agent| agent["stop_reason"] == "provider").count();
        assert_eq!(stopped, self.size / 10, "every tenth conversation ends on an error");

        let get = || self.wire.call("Agents.Get", Some(handles[self.next()])).0;
        let [get, pings] = interleaved(1001, [&get, &ping]);
        row("Ping", pings.median(), "ms", "");
        at_most("Get, against Ping", get.median() / pings.median(), "x", 3.0);
        let [list] = interleaved(21, [&|| self.wire.call("Agents.List", None).0]);
        at_most("List, all rows", list.median(), "ms", 20.0 * self.growth);
        let [show] = interleaved(101, [&|| process(&["show", handles[self.next()]])]);
        show.print("yog show");
    }

    fn searches(&self) {
        let rare = || self.wire.list("Manager.Search", Some(&format!("needle{}x", self.next())), 1);
        let common = || self.wire.list("Manager.Search", Some(WORDS[self.next() % WORDS.len()]), HITS.min(self.size));
        let [rare, common] = interleaved(41, [&rare, &common]);
        rare.print("Search, a rare word");
        common.print("Search, a common word");
    }

    fn changes(&self) {
        // Only a conversation that is not packed can change.
        let number = self.next();
        self.bus.call("Agents.Steps", &[&self.world.ids[number]], json!({}));
        std::thread::sleep(Duration::from_secs(2));
        let change = || {
            let said = format!("Change {}", self.next());
            // git's own way to move a branch, without the time that it takes to start.
            let branch = self.world.git_dir().join(self.world.branch(number));
            write(branch.with_extension("lock"), self.world.prepare_reply(number, &said) + "\n");
            self.await_index();
            self.wire.until_changed(&said, || std::fs::rename(branch.with_extension("lock"), &branch).unwrap())
        };
        let [change] = interleaved(41, [&change]);
        at_most("Change on disk to signal", change.median(), "ms", 50.0);
    }

    fn rest(&self) {
        self.await_index();
        // The server saves its cache a moment after it starts.
        std::thread::sleep(Duration::from_secs(2));
        let idle = usage::idle(IDLE);
        at_most("Idle CPU", idle.cpu_percent, "%", 0.1);
        at_most("Idle, processes started", idle.started, "", 0.0);
        self.memory("Memory, after all the above");
    }

    fn memory(&self, label: &str) {
        let usage::Memory { resident_mb, anonymous_mb, peak_mb } = usage::memory();
        at_most(label, resident_mb, "MB", if self.size <= 1000 { 30.0 } else { 80.0 });
        row("  of that, anonymous", anonymous_mb, "MB", &format!("peak resident {peak_mb:.1}"));
    }

    /// Another conversation each time, spread over the world.
    fn next(&self) -> usize {
        self.turn.set(self.turn.get() + 1);
        self.turn.get() * 7919 % self.size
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

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

fn process(args: &[&str]) -> Duration {
    let began = Instant::now();
    assert!(Command::new(env!("CARGO_BIN_EXE_yog")).args(args).stdout(Stdio::null()).status().unwrap().success());
    began.elapsed()
}
