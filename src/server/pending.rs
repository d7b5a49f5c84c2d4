//! Wakes a thread that sleeps until there is something to look at.

use std::sync::{Condvar, Mutex};
use std::time::Duration;

pub struct Pending<T> {
    noted: Mutex<Option<T>>,
    changed: Condvar,
}

impl<T> Default for Pending<T> {
    fn default() -> Self {
        Self { noted: Mutex::new(None), changed: Condvar::new() }
    }
}

impl<T: Default> Pending<T> {
    /// Wakes the thread, after `add` has noted what there is to look at.
    pub fn note(&self, add: impl FnOnce(&mut T)) {
        add(self.noted.lock().expect("a panic ends the server").get_or_insert_default());
        self.changed.notify_all();
    }

    /// Wakes the thread, with nothing more to note.
    pub fn wake(&self) {
        self.note(|_| ());
    }

    /// Returns all that was noted since the last wait.
    pub fn wait(&self, most: Option<Duration>) -> T {
        let noted = self.noted.lock().expect("a panic ends the server");
        let waited = self.changed.wait_timeout_while(noted, most.unwrap_or(Duration::MAX), |noted| noted.is_none());
        waited.expect("a panic ends the server").0.take().unwrap_or_default()
    }
}
