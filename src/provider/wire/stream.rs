//! Reads a response on its way to brazen, one frame at a time.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brazen::TransportResponse;
use reqwest::blocking::Response;
use serde_json::Value;

use crate::model::failure::Complaint;
use crate::model::replay::Replay;
use crate::provider::transport;

/// The most of a response that is read. No model writes this much.
pub const MOST_BYTES: u64 = 256 << 20;
/// The most of a refused call's response that is read.
pub const MOST_ERROR_BYTES: u64 = 1 << 20;
const DONE: &[u8] = b"[DONE]";

/// What a response held that brazen does not pass on.
#[derive(Default)]
pub struct Extras {
    pub replay: Replay,
    pub cache_write_tokens: Option<u64>,
    /// An error that came inside a 200.
    pub complaint: Option<Complaint>,
    pub retry_after: Option<Duration>,
}

/// Reads the frames of one protocol.
pub trait Reader {
    /// The frames that brazen gets in place of this one.
    fn frame(&mut self, frame: Value, extras: &mut Extras) -> Vec<Value>;

    /// The frames that were held back. `is_done` says whether the server marked the end of its stream.
    fn end(&mut self, _is_done: bool, _extras: &mut Extras) -> Vec<Value> {
        Vec::new()
    }

    /// Whether frames are server-sent events, and not bare lines of JSON.
    fn has_events(&self) -> bool {
        true
    }
}

/// A successful response's body, as the frames that a [`Reader`] makes of it.
struct Tap {
    body: BufReader<io::Take<Response>>,
    reader: Box<dyn Reader>,
    extras: Arc<Mutex<Extras>>,
    /// The lines so far of a frame that has several.
    frame: Vec<u8>,
    has_ended: bool,
}

pub fn tap(response: Response, reader: Box<dyn Reader>, extras: Arc<Mutex<Extras>>) -> TransportResponse {
    let status = response.status();
    let retry_after = transport::header(&response, "retry-after");
    let mut body = BufReader::new(response.take(MOST_BYTES));
    let body: Box<dyn Iterator<Item = io::Result<Vec<u8>>>> = if status.is_success() {
        Box::new(Tap { body, reader, extras, frame: Vec::new(), has_ended: false })
    } else {
        let mut error = Vec::new();
        Box::new(std::iter::once(body.by_ref().take(MOST_ERROR_BYTES).read_to_end(&mut error).map(|_| error)))
    };
    TransportResponse { status: status.as_u16(), retry_after, body }
}

impl Iterator for Tap {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_ended {
            return None;
        }
        let mut line = Vec::new();
        let read = self.body.read_until(b'\n', &mut line);
        let shared = self.extras.clone();
        let extras = &mut *shared.lock().expect("nothing panics under it");
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        let is_done = data_of(line) == Some(DONE);
        let frames = if matches!(read, Ok(1..)) && !is_done {
            self.take_line(line, extras)
        } else {
            self.has_ended = true;
            let held_back = self.reader.end(is_done, extras);
            if held_back.is_empty()
                && let Err(cause) = read
            {
                return Some(Err(cause));
            }
            held_back
        };
        let (before, after) = if self.reader.has_events() { ("data: ", "\n\n") } else { ("", "\n") };
        Some(Ok(frames.iter().map(|frame| format!("{before}{frame}{after}")).collect::<String>().into_bytes()))
    }
}

impl Tap {
    /// Adds a line to the open frame. If that makes the frame whole, it returns what brazen gets in its place.
    fn take_line(&mut self, line: &[u8], extras: &mut Extras) -> Vec<Value> {
        if let Some(data) = data_of(line) {
            self.frame.extend_from_slice(data);
        } else if line.starts_with(b"{") || !self.frame.is_empty() {
            // A server that does not stream sends bare JSON.
            self.frame.extend_from_slice(line);
        }
        if self.frame.ends_with(b"}")
            && let Ok(frame) = serde_json::from_slice::<Value>(&self.frame)
        {
            self.frame.clear();
            let Some(complaint) = complaint(&frame, line.starts_with(b"error:")) else {
                return self.reader.frame(frame, extras);
            };
            extras.complaint = Some(complaint);
            self.has_ended = true;
        } else if line.is_empty() {
            // A blank line ends an event. Some servers keep the connection alive with one that is a plain word.
            if self.frame.starts_with(b"{") {
                extras.complaint = Some(Complaint::passing("a part of its reply was not JSON"));
            }
            self.frame.clear();
        }
        Vec::new()
    }
}

/// The data on a line of a server-sent event. llama.cpp has sent errors as a field `error`.
fn data_of(line: &[u8]) -> Option<&[u8]> {
    line.strip_prefix(b"data:").or(line.strip_prefix(b"error:")).map(<[u8]>::trim_ascii)
}

/// The error that a frame holds, in any of the shapes that servers give it.
pub fn complaint(frame: &Value, is_error: bool) -> Option<Complaint> {
    let nested = [&frame["error"], &frame["response"]["error"], &frame["choices"][0]["error"]];
    let is_error = is_error || frame["type"] == "error" || frame["object"] == "error";
    let error = nested.into_iter().find(|error| error.is_object() || error.is_string()).or(is_error.then_some(frame))?;
    let detail = error.to_string();
    let kind = format!("{} {}", error["type"], error["code"]);
    let named = [("rate_limit", 429), ("overloaded", 529), ("authentication", 401), ("invalid", 400)];
    let status = (error["code"].as_u64().filter(|code| (400..600).contains(code)).map(|code| code as u16))
        .or(named.into_iter().find(|(name, _)| kind.contains(name)).map(|(_, status)| status));
    let message = error["message"].as_str().or(error.as_str()).unwrap_or(&detail).to_owned();
    Some(Complaint { status: Some(status.unwrap_or(500)), message, detail, retry_after: None })
}
