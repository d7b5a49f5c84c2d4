//! Decides which agent the monitor checks next, and when.

use std::collections::{HashMap, VecDeque};
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::Server;
use crate::model::handle::Handle;
use crate::store::settings::MONITOR;
use crate::verbs::find;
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
        // What agents did while the server was down.
        let since = armed().map(|armed| armed.since_usec);
        let moved = Vec::from_iter(
            self.view()
                .agents()
                .filter(|agent| since.is_some_and(|since| agent.updated_usec >= since))
                .map(|agent| agent.handle),
        );
        self.monitor.enqueue(moved);

        let (mut due, mut tries, mut errors) = (HashMap::<Handle, Instant>::new(), HashMap::<Handle, u32>::new(), 0u32);
        loop {
            // The end of a turn is checked at once.
            let is_running = |agent| self.view().get(agent).is_some_and(|agent| agent.stoppable);
            let handle = self.monitor.next(|agent| {
                due.get(&agent)
                    .filter(|_| is_running(agent))
                    .map_or(Duration::ZERO, |due| due.saturating_duration_since(Instant::now()))
            });
            let (Some(armed), Ok(agent)) = (armed(), find::by_handle(&self.cx, handle)) else { continue };
            let checked = monitor::check(&self.cx, &armed, &agent);
            if checked == Ok(Checked::NothingNew) {
                continue;
            }
            let (every, tried) = (self.cx.config().monitor.every.0, tries.remove(&handle).unwrap_or(0) + 1);
            due.retain(|_, due| *due > Instant::now());
            due.insert(handle, Instant::now() + every.min(Duration::from_secs(86400)));
            errors = if checked.is_ok() { 0 } else { errors + 1 };
            match checked {
                Ok(checked) => self.monitor.enqueue((checked == Checked::Some).then_some(handle)),
                Err(cause) => {
                    monitor::record_failure(&self.cx, &agent, &cause).unwrap_or_else(|cause| log::error!("{cause}"));
                    tries.extend((tried < MOST_TRIES).then_some((handle, tried)));
                    self.monitor.enqueue((tried < MOST_TRIES).then_some(handle));
                }
            }
            std::thread::sleep(
                (GAP.min(every).max(GAP * errors.min(1)) * 4u32.pow(errors.min(5))).min(LONGEST_BACKOFF),
            );
        }
    }
}
