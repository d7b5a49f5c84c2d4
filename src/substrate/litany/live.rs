//! The reply that a model is writing now.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use brazen::{Delta, Event};

use super::events::LIVE;
use super::response::{self, complete_lines};
use crate::model::follow::Live;

/// Reads up to `most_bytes` of a step's events from `offset` on, and gives each with its length.
///
/// Returns `None` unless the step's reply is still open after the read.
pub fn events(step: &Path, offset: u64, most_bytes: usize) -> Option<Vec<(Live, u64)>> {
    let mut bytes = Vec::new();
    let mut file = File::open(step.join(response::FILE)).ok()?;
    file.seek(SeekFrom::Start(offset)).ok()?;
    file.take(most_bytes as u64).read_to_end(&mut bytes).ok()?;
    if !step.join(response::STAGING).exists() {
        return None;
    }
    Some(complete_lines(&bytes).map(|line| (event(line), line.len() as u64)).collect())
}

fn event(line: &[u8]) -> Live {
    match serde_json::from_slice(line) {
        Ok(Event::ContentDelta { index: LIVE, delta: Delta::TextDelta(text) }) => Live::Text(text),
        Ok(Event::MessageStart { .. }) => Live::Attempt,
        _ => Live::Other,
    }
}
