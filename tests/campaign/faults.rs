//! What is done to yog's processes and to the session around them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use fastrand::Rng;
use rustix::process::{Pid, Signal, kill_process};

use crate::Plan;
use crate::support::systemd::{SERVER, systemctl};
use crate::support::*;

const SERVER_KILLS: &str = "server kills";

#[derive(Default)]
pub struct Storm {
    done: Mutex<BTreeMap<&'static str, usize>>,
    is_over: AtomicBool,
}

pub fn binary() -> PathBuf {
    home().join("bin/yog")
}

/// As a package manager does it: a new file takes the name.
pub fn replace_binary() {
    sh(r#"mkdir -p bin && cp "$(command -v yog)" bin/yog.new && mv bin/yog.new bin/yog"#).ok();
}

/// Kills the main process of one of the units, and says whether there was one.
fn kill_one(pattern: &str, rng: &mut Rng) -> bool {
    let listed = systemctl(&["show", "--value", "--property", "MainPID", pattern]).run().stdout;
    let processes = Vec::from_iter(listed.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)));
    rng.choice(processes).is_some_and(|process| kill_process(process, Signal::KILL).is_ok())
}

impl Storm {
    /// Goes on until the server has been killed often enough, and the clients are through.
    pub fn rage(&self, plan: &Plan) {
        let mut rng = Rng::with_seed(plan.seed);
        for round in 0.. {
            let is_server_spared = self.server_kills() >= plan.server_kills;
            if is_server_spared && self.is_over.load(SeqCst) {
                return;
            }
            let mut pause = rng.fork();
            let mut pause = |most| std::thread::sleep(Duration::from_millis(pause.u64(..most)));
            // Sometimes this hits a server that is still starting.
            pause(1200);
            self.count(SERVER_KILLS, !is_server_spared && kill_one(SERVER, &mut rng.fork()));
            pause(400);
            self.count("driver kills", round % 2 == 0 && kill_one("yog-agent-*", &mut rng.fork()));
            pause(400);
            self.count("job host kills", round % 2 == 1 && kill_one("yog-job-*", &mut rng.fork()));
            self.count("program kills", round % 3 == 0 && kill_one("yog-program-*", &mut rng.fork()));
            self.count("packer kills", round % 3 == 1 && kill_one("yog-pack.service", &mut rng.fork()));
            match round % 8 {
                2 => self.count("bus restarts", systemctl(&["restart", "dbus.service"]).run().code == Some(0)),
                4 => self.count("re-executions of the manager", systemctl(&["daemon-reexec"]).run().code == Some(0)),
                6 => {
                    replace_binary();
                    self.count("new binaries", true);
                }
                _ => {}
            }
        }
    }

    pub fn end(&self) {
        self.is_over.store(true, SeqCst);
    }

    fn count(&self, fault: &'static str, happened: bool) {
        *self.done.lock().unwrap().entry(fault).or_default() += usize::from(happened);
    }

    pub fn server_kills(&self) -> usize {
        self.done.lock().unwrap().get(SERVER_KILLS).copied().unwrap_or(0)
    }

    pub fn tally(&self) -> String {
        Vec::from_iter(self.done.lock().unwrap().iter().map(|(fault, count)| format!("{count} {fault}"))).join(", ")
    }
}
