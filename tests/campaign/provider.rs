//! The scripted model of the campaign. Each call has a number, which its usage, its text and its command all carry.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use crate::support::model::{Entry, hang, hang_up};
use crate::support::*;

/// Dollars per million tokens, in and out.
pub const PRICE: f64 = 2.0;

pub struct Provider {
    seed: u64,
    calls: AtomicU64,
    faults: AtomicU64,
    is_calm: AtomicBool,
}

/// The input and output tokens that a call reports.
pub fn usage(call: u64) -> (u64, u64) {
    (1000 + call, 10 + call % 7)
}

pub fn call_with_input(tokens: u64) -> u64 {
    tokens.wrapping_sub(1000)
}

/// The call whose reply begins with this text.
pub fn call_that_said(text: &str) -> Option<u64> {
    text.strip_prefix("Call ")?.strip_suffix('.')?.parse().ok()
}

impl Provider {
    pub fn new(seed: u64) -> Self {
        Self { seed, calls: 0.into(), faults: Default::default(), is_calm: false.into() }
    }

    pub fn calm(&self) {
        self.is_calm.store(true, SeqCst);
    }

    pub fn calls(&self) -> u64 {
        self.calls.load(SeqCst)
    }

    pub fn tally(&self) -> String {
        format!(
            "{}, of which {} stalled, were dropped, got a 429 or were malformed",
            self.calls(),
            self.faults.load(SeqCst)
        )
    }

    pub fn reply(&self, request: &Request) -> Reply {
        let number = self.calls.fetch_add(1, SeqCst);
        let mut rng = fastrand::Rng::with_seed(self.seed << 32 | number);
        let (input, output) = usage(number);
        let start = say(&format!("Call {number}.")).usage(input, output);
        if self.is_calm.load(SeqCst) || rng.u8(..5) > 0 {
            return start.then(work(request, number, &mut rng));
        }
        // In turn, so that the short form meets each of them too.
        match self.faults.fetch_add(1, SeqCst) % 4 {
            0 => start.then(hang()),
            1 => start.then(hang_up()),
            2 => http_error(429, "the scripted model is busy"),
            _ => start.then(raw("event: content_block_delta\ndata: {\"type\": \"content_bl\n\n")),
        }
    }
}

/// Each command adds its call's mark to a file, and then prints it.
fn work(request: &Request, number: u64, rng: &mut fastrand::Rng) -> Reply {
    let mark = |file: &str| format!("echo mark-{number} >> {file}; sleep 0.2; echo wrote mark-{number}");
    if let Some(task) = request.goal().strip_prefix("Task ") {
        let is_done = |entry: &Entry| matches!(entry, Entry::ToolResult(text) if text.contains("wrote mark-"));
        return if request.entries.iter().any(is_done) {
            Reply::default()
        } else {
            bash(&mark(&format!("task-{task}")))
        };
    }
    let is_asked = ["Agent ", "Message "].iter().any(|start| request.prompt().starts_with(start));
    match rng.u8(..8) {
        _ if request.round() > 0 || !is_asked => Reply::default(),
        0 if request.offered("dispatch").is_some() => dispatch("Child"),
        1 | 2 => call("bash", json!({"command": format!("sleep 1; {}", mark("marks")), "wait": 0})),
        3 => Reply::default(),
        _ => bash(&mark("marks")),
    }
}
