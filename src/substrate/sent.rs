//! The body that a provider was sent in each step.
//!
//! A body is mostly the one before it, so it is compressed against that one.

use std::io::{self, Read, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::error::{Doing, Result};

/// How often, in steps, a body is compressed on its own. That bounds the work of reading one.
const CHAIN_STEPS: u32 = 8;
/// zstd may look back 128 MiB, which is more than any two bodies.
const WINDOW_LOG: u32 = 27;

/// The file's first line. A zstd frame follows.
#[derive(Serialize, Deserialize)]
struct Header {
    last_entry: u32,
    is_against_previous: bool,
}

pub struct Sent {
    pub body: Vec<u8>,
    /// The conversation's last entry at the time.
    pub last_entry: u32,
}

/// Gives the file of each step of one conversation.
type Files<'a> = &'a dyn Fn(u32) -> PathBuf;

pub fn write(file_of: Files<'_>, step: u32, body: &[u8], last_entry: u32) -> Result<()> {
    let write = || -> io::Result<()> {
        let bytes = encode(step, body, last_entry, || Some(read(file_of, step - 1).ok()??.body))?;
        // An attempt replaces the one before it, perhaps while someone reads that.
        let file = file_of(step);
        let staged = file.with_extension("new");
        std::fs::write(&staged, bytes)?;
        std::fs::rename(staged, file)
    };
    write().doing("record the request")
}

/// Reads what a step sent. Returns `None` if its call was never made, or was made by a yog that kept no such record.
pub fn read(file_of: Files<'_>, step: u32) -> Result<Option<Sent>> {
    fn read(file_of: Files<'_>, step: u32) -> io::Result<Option<Sent>> {
        let bytes = match std::fs::read(file_of(step)) {
            Err(missing) if missing.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read?,
        };
        let previous = || step.checked_sub(1).map_or(Ok(None), |step| Ok(read(file_of, step)?.map(|sent| sent.body)));
        decode(&bytes, previous).map(Some)
    }
    read(file_of, step).doing(format_args!("read what step {step} sent"))
}

/// Makes the contents of a step's file. `previous` gives the body of the step before, if that has one.
pub fn encode(
    step: u32,
    body: &[u8],
    last_entry: u32,
    previous: impl FnOnce() -> Option<Vec<u8>>,
) -> io::Result<Vec<u8>> {
    let previous = if step.is_multiple_of(CHAIN_STEPS) { None } else { previous() };
    let header = Header { last_entry, is_against_previous: previous.is_some() };
    let previous = previous.unwrap_or_default();
    let mut encoder = zstd::Encoder::with_ref_prefix(serde_json::to_vec(&header)?, 1, &previous)?;
    encoder.get_mut().push(b'\n');
    encoder.set_pledged_src_size(Some(body.len() as u64))?;
    encoder.window_log(WINDOW_LOG)?;
    encoder.long_distance_matching(true)?;
    encoder.write_all(body)?;
    encoder.finish()
}

/// Undoes [`encode`].
pub fn decode(bytes: &[u8], previous: impl FnOnce() -> io::Result<Option<Vec<u8>>>) -> io::Result<Sent> {
    let (header, frame) = bytes.split_at(memchr::memchr(b'\n', bytes).map_or(0, |at| at + 1));
    let Header { last_entry, is_against_previous } = serde_json::from_slice(header)?;
    let previous = if is_against_previous { previous()?.unwrap_or_default() } else { Vec::new() };
    let mut body = Vec::with_capacity(previous.len());
    zstd::Decoder::with_ref_prefix(frame, &previous)?.read_to_end(&mut body)?;
    Ok(Sent { body, last_entry })
}
