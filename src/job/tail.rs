//! The last words of a process that may write without end.

use std::io::Read;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::model::text::one_line;

const KEPT_BYTES: usize = 600;
/// A process's last words may still be on their way when its end is noticed.
const LAST_WORDS_TIME: Duration = Duration::from_millis(300);

pub struct Tail {
    kept: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Tail {
    /// Reads `from` to its end, on a thread of its own.
    pub fn of(mut from: impl Read + Send + 'static) -> Self {
        let kept = Arc::<Mutex<Vec<u8>>>::default();
        let shared = kept.clone();
        let reader = std::thread::spawn(move || {
            let mut buffer = [0; 16 << 10];
            while let Ok(bytes @ 1..) = from.read(&mut buffer) {
                let mut kept = shared.lock().expect("nothing panics under it");
                kept.extend_from_slice(&buffer[..bytes]);
                let surplus = kept.len().saturating_sub(KEPT_BYTES);
                kept.drain(..surplus);
            }
        });
        Self { kept, reader }
    }

    /// Adds the last words, if there are any, to a sentence about the process.
    pub fn after(&self, sentence: &str) -> String {
        let deadline = Instant::now() + LAST_WORDS_TIME;
        while !self.reader.is_finished() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        let kept = self.kept.lock().expect("nothing panics under it");
        match one_line(&String::from_utf8_lossy(&kept), KEPT_BYTES) {
            said if said.is_empty() => sentence.to_owned(),
            said if kept.len() == KEPT_BYTES => format!("{sentence}: …{said}"),
            said => format!("{sentence}: {said}"),
        }
    }
}
