//! Wakes a thread that sleeps until there is something to look at.

use std::sync::{Condvar, Mutex};
use std::time::Duration;

pub struct Bell<T> {
    rung: Mutex<Option<T>>,
    changed: Condvar,
}

impl<T> Default for Bell<T> {
    fn default() -> Self {
        Self { rung: Mutex::new(None), changed: Condvar::new() }
    }
}

impl<T: Default> Bell<T> {
    /// `add` notes what there is to look at.
    pub fn ring(&self, add: impl FnOnce(&mut T)) {
        add(self.rung.lock().expect("a panic ends the server").get_or_insert_default());
        self.changed.notify_all();
    }

    /// Returns all that was noted since the last wait.
    pub fn wait(&self, most: Option<Duration>) -> T {
        let rung = self.rung.lock().expect("a panic ends the server");
        let waited = self.changed.wait_timeout_while(rung, most.unwrap_or(Duration::MAX), |rung| rung.is_none());
        waited.expect("a panic ends the server").0.take().unwrap_or_default()
    }
}
