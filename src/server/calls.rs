//! The method calls in progress.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use crate::systemd::names;

pub struct Caller {
    /// The process as the journal would name it: `busctl[4711]`.
    pub name: String,
    /// The process's id, if it is outside every agent's units.
    pub operator: Option<u32>,
}

impl Caller {
    /// Returns `None` if the process has gone.
    pub fn of_process(pid: u32) -> Option<Self> {
        let program = std::fs::read_to_string(format!("/proc/{pid}/comm")).ok()?;
        let cgroups = std::fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
        let inside = names::agents_unit(&cgroups).map(|(root, unit)| format!(" in {unit} of agent {root}"));
        let name = format!("{}[{pid}]{}", program.trim_end(), inside.as_deref().unwrap_or_default());
        Some(Self { name, operator: inside.is_none().then_some(pid) })
    }
}

#[derive(Debug, Clone)]
pub struct Call {
    pub method: String,
    pub client: String,
    pub request_id: Option<String>,
    pub began: Instant,
    pub thread: ThreadId,
}

#[derive(Default)]
pub struct Calls {
    open: Mutex<BTreeMap<u64, Call>>,
    ended: Condvar,
}

/// Lists its call for as long as it lives.
pub struct Listed(Arc<Calls>, u64);

impl Calls {
    pub fn begin(self: &Arc<Self>, call: Call) -> Listed {
        let mut open = self.lock();
        let number = open.last_key_value().map_or(0, |(number, _)| number + 1);
        open.insert(number, call);
        Listed(self.clone(), number)
    }

    /// Returns the thread that works on a request now.
    pub fn thread_of(&self, request_id: &str) -> Option<ThreadId> {
        self.lock().values().find(|call| call.request_id.as_deref() == Some(request_id)).map(|call| call.thread)
    }

    /// Lists the calls, oldest first.
    pub fn open(&self) -> Vec<Call> {
        self.lock().values().cloned().collect()
    }

    pub fn wait_until_none(&self, timeout: Duration) {
        drop(self.ended.wait_timeout_while(self.lock(), timeout, |open| !open.is_empty()));
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<u64, Call>> {
        self.open.lock().expect("a panic ends the server")
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1);
        self.0.ended.notify_all();
    }
}
