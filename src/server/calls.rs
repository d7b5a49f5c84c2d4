//! The method calls in progress.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

#[derive(Debug, Clone)]
pub struct Call {
    pub method: String,
    pub client: String,
    pub began: Instant,
    pub thread: std::thread::ThreadId,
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

    /// Oldest first.
    pub fn open(&self) -> Vec<Call> {
        self.lock().values().cloned().collect()
    }

    pub fn wait_until_none(&self, patience: Duration) {
        drop(self.ended.wait_timeout_while(self.lock(), patience, |open| !open.is_empty()));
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
