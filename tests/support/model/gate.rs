//! Holds a reply until the test lets it go.

use std::sync::{Arc, Condvar, Mutex};

use super::super::await_true;

#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    open: bool,
    arrivals: usize,
}

impl Gate {
    /// The same gate twice: one for the test, and one to move into the script.
    pub fn pair() -> (Self, Self) {
        let gate = Self::default();
        (gate.clone(), gate)
    }

    /// It stays open.
    pub fn open(&self) {
        self.0.0.lock().unwrap().open = true;
        self.0.1.notify_all();
    }

    /// Returns once this many replies have come to the gate.
    #[track_caller]
    pub fn await_arrivals(&self, count: usize) {
        await_true("a reply to reach its gate", || self.0.0.lock().unwrap().arrivals >= count);
    }

    pub(super) fn pass(&self) {
        let mut state = self.0.0.lock().unwrap();
        state.arrivals += 1;
        drop(self.0.1.wait_while(state, |state| !state.open).unwrap());
    }
}
