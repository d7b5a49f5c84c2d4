//! Decides which agent the monitor checks next, and when.

use std::collections::{HashMap, VecDeque};
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::Server;
use crate::model::handle::Handle;
use crate::registry::find;
use crate::store::settings::MONITOR;
use crate::verbs::policy::monitor::{self, Checked};

/// The least time between any two checks.
const GAP: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// After this many errors in a row, an agent is tried again only when it has done more.
const MOST_TRIES: u32 = 5;

#[derive(Default)]
pub struct Monitor {
    /// Each agent once, the one that has waited longest first.
    queue: Mutex<VecDeque<Handle>>,
    changed: Condvar,
}

impl Monitor {
    pub fn enqueue(&self, agents: impl IntoIterator<Item = Handle>) {
        let mut queue = self.queue();
        for agent in agents {
            if !queue.contains(&agent) {
                queue.push_back(agent);
            }
        }
        self.changed.notify_all();
    }

    fn queue(&self) -> MutexGuard<'_, VecDeque<Handle>> {
        self.queue.lock().expect("a panic ends the server")
    }

    /// Waits for the first agent whose time has come.
    fn next(&self, wait_for: impl Fn(Handle) -> Duration) -> Handle {
        let mut queue = self.queue();
        loop {
            if let Some(agent) =
                queue.iter().position(|agent| wait_for(*agent).is_zero()).and_then(|at| queue.remove(at))
            {
                return agent;
            }
            queue = match queue.iter().map(|agent| wait_for(*agent)).min() {
                Some(wait) => self.changed.wait_timeout(queue, wait).expect("a panic ends the server").0,
                None => self.changed.wait(queue).expect("a panic ends the server"),
            };
        }
    }
}

impl Server {
    /// The monitor's thread.
    pub(super) fn monitor(&self) {
        let armed = || self.cx.db.read(|db| MONITOR.get(db)).ok().flatten();
        // Agents may have worked while the server was down.
        let since = armed().map(|armed| armed.since_usec);
        let moved = Vec::from_iter(
            self.view()
                .agents()
                .filter(|agent| since.is_some_and(|since| agent.updated_usec >= since))
                .map(|agent| agent.handle),
        );
        self.monitor.enqueue(moved);

        let (mut paces, mut errors) = (HashMap::<Handle, Pace>::new(), 0);
        loop {
            let is_running = |agent| self.view().get(agent).is_some_and(|agent| agent.stoppable);
            let handle = self
                .monitor
                .next(|agent| paces.get(&agent).map_or(Duration::ZERO, |pace| pace.wait(is_running(agent))));
            let (Some(model), Ok(agent)) = (armed(), find::by_handle(&self.cx, handle)) else { continue };
            let checked = monitor::check(&self.cx, &model, &agent);
            if checked == Ok(Checked::NothingNew) {
                continue;
            }
            errors = if checked.is_ok() { 0 } else { errors + 1 };
            let (failures, again) = match checked {
                Err(cause) | Ok(Checked::Unreadable(cause)) => {
                    monitor::record_failure(&self.cx, &agent, &cause).unwrap_or_else(|cause| log::error!("{cause}"));
                    let failures = paces.get(&handle).map_or(1, |pace| pace.failures + 1);
                    (failures, failures < MOST_TRIES)
                }
                Ok(checked) => (0, checked == Checked::Part),
            };
            let every = self.cx.config().monitor.every.0;
            paces.retain(|_, pace| pace.checked.elapsed() < pace.every.max(LONGEST_BACKOFF * 2));
            paces.insert(handle, Pace { checked: Instant::now(), every, failures });
            if again {
                self.monitor.enqueue([handle]);
            }

            // A provider that fails does so for every agent. Another model need not wait out this one's errors.
            let until = Instant::now() + backoff(errors).max(GAP.min(every));
            while Instant::now() < until && armed().as_ref() == Some(&model) {
                std::thread::sleep(until.saturating_duration_since(Instant::now()).min(GAP));
            }
            if armed().as_ref() != Some(&model) {
                paces.clear();
                errors = 0;
            }
        }
    }
}

/// How an agent's last check went.
struct Pace {
    checked: Instant,
    every: Duration,
    /// How many checks in a row have failed.
    failures: u32,
}

impl Pace {
    /// Returns the time until the next check. The end of a turn is checked at once, unless the last check failed.
    fn wait(&self, is_running: bool) -> Duration {
        let least = if is_running { self.every } else { Duration::ZERO };
        least.max(backoff(self.failures)).saturating_sub(self.checked.elapsed())
    }
}

/// Returns 2 s after one failure, and four times as long after each further one.
fn backoff(failures: u32) -> Duration {
    if failures == 0 { Duration::ZERO } else { (GAP * 4u32.pow(failures.min(5))).min(LONGEST_BACKOFF) }
}
