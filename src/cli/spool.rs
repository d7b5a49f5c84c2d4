//! Holds a job's output for a slow reader of standard output. The job's host waits for nobody.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use super::out::{PLAIN, paint, print, verbatim};
use crate::model::text::complete_utf8;

/// Past this much that the reader has yet to take, no more is accepted until it has.
const MOST_BYTES: u64 = 64 << 20;
const PAUSE: Duration = Duration::from_millis(5);

pub enum Shown {
    Verbatim,
    /// Control characters are shown as symbols.
    AsText,
}

pub struct Spool {
    writer: Sender<Vec<u8>>,
    pub added: u64,
    written: Arc<AtomicU64>,
}

impl Spool {
    pub fn new(shown: Shown) -> Self {
        let (writer, pieces) = mpsc::channel::<Vec<u8>>();
        let written = Arc::new(AtomicU64::new(0));
        let count = written.clone();
        std::thread::spawn(move || {
            let mut unshown = Vec::new();
            for piece in pieces {
                match shown {
                    Shown::Verbatim => verbatim(&piece),
                    Shown::AsText => {
                        unshown.extend_from_slice(&piece);
                        print(&paint(
                            PLAIN,
                            String::from_utf8_lossy(unshown.drain(..complete_utf8(&unshown)).as_slice()),
                        ));
                    }
                }
                count.fetch_add(piece.len() as u64, Ordering::SeqCst);
            }
        });
        Self { writer, added: 0, written }
    }

    pub fn add(&mut self, bytes: &[u8]) {
        while self.waiting() > MOST_BYTES {
            std::thread::sleep(PAUSE);
        }
        self.added += bytes.len() as u64;
        self.writer.send(bytes.to_vec()).expect("the thread ends only with the process");
    }

    /// Waits until the reader has taken everything, and says whether it has.
    pub fn drain(&self, is_interrupted: impl Fn() -> bool) -> bool {
        while self.waiting() > 0 && !is_interrupted() {
            std::thread::sleep(PAUSE);
        }
        self.waiting() == 0
    }

    fn waiting(&self) -> u64 {
        self.added - self.written.load(Ordering::SeqCst)
    }
}
