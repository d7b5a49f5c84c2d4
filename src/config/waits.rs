//! What each thread of this process is waiting on, for Dump.

use std::fmt::Display;
use std::sync::{Mutex, MutexGuard};
use std::thread::{self, ThreadId};
use std::time::Instant;

/// Each wait in progress, with its thread and its start. A thread's innermost wait comes last.
static WAITS: Mutex<Vec<(ThreadId, String, Instant)>> = Mutex::new(Vec::new());

fn waits() -> MutexGuard<'static, Vec<(ThreadId, String, Instant)>> {
    WAITS.lock().expect("nothing panics under it")
}

/// Runs `wait`, and meanwhile says that this thread waits on `what`.
pub fn on<T>(what: impl Display, wait: impl FnOnce() -> T) -> T {
    let own = thread::current().id();
    waits().push((own, what.to_string(), Instant::now()));
    let result = wait();
    let mut waits = waits();
    if let Some(at) = waits.iter().rposition(|(thread, ..)| *thread == own) {
        waits.remove(at);
    }
    result
}

/// Returns what a thread waits on, and since when.
pub fn of(thread: ThreadId) -> Option<(String, Instant)> {
    waits().iter().rfind(|(waiter, ..)| *waiter == thread).map(|(_, what, since)| (what.clone(), *since))
}
