//! A conversation as a stream: its committed entries, then the reply that is being written.
//!
//! The whole state is in the cursor, which the reader keeps. So any number of readers can follow from any point,
//! and a restart of the server costs them nothing.

use std::fmt;
use std::io::{Read, Seek, SeekFrom};
use std::str::FromStr;

use brazen::{Delta, Event};

use super::Workspace;
use super::events::LIVE;
use super::repo::Repo;
use super::response::{self, complete_lines};
use super::transcript::{Entry, Source};
use crate::model::error::{Error, Result, error};
use crate::model::name::AgentId;
use crate::model::text::quoted;
use crate::model::transcript::{Part, PartKind, Place};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Cursor {
    /// The last committed part that was read.
    place: Place,
    /// Of that part's entry, or zero if unknown. After a compaction another entry can have its number.
    fingerprint: i64,
    /// The last model call whose `response.json` was read.
    step: u32,
    /// How far that was read. Zero once the call's reply is committed or given up.
    offset: u64,
    /// The text that was streamed from there, which the entry will hold again.
    streamed: Digest,
}

/// A text's length and FNV-1a hash, which can be extended piece by piece.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Digest(usize, u64);

impl Digest {
    fn add(self, text: &str) -> Self {
        Self(
            self.0.wrapping_add(text.len()),
            text.bytes().fold(self.1, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)),
        )
    }
}

impl From<Place> for Cursor {
    fn from(place: Place) -> Self {
        Self { place, ..Self::default() }
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { place: Place { entry, block }, fingerprint, step, offset, streamed: Digest(length, hash) } = self;
        write!(f, "{entry}.{block}:{fingerprint:x}:{step:x}:{offset:x}:{length:x}:{hash:x}")
    }
}

impl FromStr for Cursor {
    type Err = Error;

    /// Takes a cursor, or the number of a part or an entry.
    fn from_str(text: &str) -> Result<Self> {
        let Some((place, rest)) = text.split_once(':') else { return text.parse::<Place>().map(Into::into) };
        let numbers: Option<Vec<u64>> =
            rest.splitn(6, ':').map(|number| u64::from_str_radix(number, 16).ok()).collect();
        let Some(&[fingerprint, step, offset, length, hash]) = numbers.as_deref() else {
            return Err(error!(
                InvalidArgs,
                "{} is not a cursor; give one that Follow returned, or a part such as 12.1",
                quoted(text)
            ));
        };
        let streamed = Digest(length as usize, hash);
        Ok(Self { place: place.parse()?, fingerprint: fingerprint as i64, step: step as u32, offset, streamed })
    }
}

/// Up to about `most_bytes` of what comes after `cursor`, each piece with the cursor behind it.
pub fn read(workspace: &Workspace, agent: &AgentId, cursor: Cursor, most_bytes: usize) -> Result<Vec<(Part, Cursor)>> {
    let repo = Repo::open(workspace)?;
    let tip = repo.tip(agent)?;
    let entries = repo.entries(agent)?;
    let mut stream = Stream { cursor, pieces: Vec::new(), room: most_bytes };
    let is_another = |entry: &Entry| entry.number == cursor.place.entry && entry.fingerprint() != cursor.fingerprint;
    let renumbered = entries.iter().any(is_another) || entries.iter().all(|entry| entry.number < cursor.place.entry);
    if cursor.fingerprint != 0 && cursor.place.entry > 0 && renumbered {
        stream.cursor.place = Place::default();
    }
    let mut first = stream.cursor.place.entry;
    // A summary stands for the entries that compaction dropped before this reader came to them.
    let next = entries.iter().find(|entry| entry.number > first);
    if first > 0
        && next.is_some_and(|next| next.number > first + 1)
        && entries.iter().all(|entry| entry.number != first)
    {
        (first, stream.cursor.place) = (0, Place::default());
    }
    for entry in entries.iter().filter(|entry| entry.number >= first) {
        stream.committed(entry, repo.parts(entry));
        if stream.room == 0 {
            return Ok(stream.pieces);
        }
    }

    let step = workspace.step_numbers(agent).pop().unwrap_or(0);
    let folder = workspace.step(agent, step);
    let offset = if step == stream.cursor.step { stream.cursor.offset } else { 0 };
    let mut events = Vec::new();
    let read = std::fs::File::open(folder.join(response::FILE)).and_then(|mut file| {
        file.seek(SeekFrom::Start(offset))?;
        file.take(most_bytes as u64).read_to_end(&mut events)
    });
    // litany takes the staging file away before it commits, so this reply follows the entries above.
    let is_open = folder.join(response::STAGING).exists() && repo.tip(agent)? == tip;
    if read.is_ok() && is_open && (step > stream.cursor.step || offset > 0) {
        stream.live(entries.last().map_or(1, |entry| entry.number + 1), step, offset, &events);
    }
    Ok(stream.pieces)
}

struct Stream {
    cursor: Cursor,
    pieces: Vec<(Part, Cursor)>,
    room: usize,
}

impl Stream {
    fn committed(&mut self, entry: &Entry, mut parts: Vec<Part>) {
        parts.retain(|part| part.kind != PartKind::Thinking && part.place() > self.cursor.place);
        if parts.is_empty() {
            return;
        }
        let said = parts.iter().filter(|part| part.kind == PartKind::Text && matches!(entry.source, Source::Model(_)));
        let said: String = said.map(|part| part.text.as_str()).collect();
        let streamed = self.cursor.streamed;
        let mut known = said.get(..streamed.0).filter(|start| Digest::default().add(start) == streamed).unwrap_or("");
        if known.is_empty() {
            self.discard(entry.number);
        }
        (self.cursor.fingerprint, self.cursor.offset) = (entry.fingerprint(), 0);
        for mut part in parts {
            self.cursor.place = part.place();
            if part.kind == PartKind::Text {
                let repeated = known.len().min(part.text.len());
                part.text.drain(..repeated);
                known = &known[repeated..];
            } else {
                part.collapse();
            }
            // A reader that stops at this part has still been given the text that follows it.
            self.cursor.streamed = Digest::default().add(known);
            if part.kind != PartKind::Text || !part.text.is_empty() {
                self.push(part);
            }
        }
    }

    fn live(&mut self, entry: u32, step: u32, offset: u64, events: &[u8]) {
        if step != self.cursor.step {
            self.discard(entry);
        }
        (self.cursor.step, self.cursor.offset) = (step, offset);
        let mut text = String::new();
        for line in complete_lines(events) {
            match serde_json::from_slice(line) {
                Ok(Event::ContentDelta { index: LIVE, delta: Delta::TextDelta(more) }) => text += &more,
                // Another attempt begins. What the last one said that is not yet sent is of no use.
                Ok(Event::MessageStart { .. }) => {
                    text.clear();
                    self.cursor.offset += line.len() as u64;
                    self.discard(entry);
                    continue;
                }
                _ => {}
            }
            self.cursor.offset += line.len() as u64;
        }
        if !text.is_empty() {
            self.cursor.streamed = self.cursor.streamed.add(&text);
            self.push(Part::new(entry, 1, PartKind::Text, text));
        }
    }

    /// Takes back the text that was streamed, if any was.
    fn discard(&mut self, entry: u32) {
        if std::mem::take(&mut self.cursor.streamed).0 > 0 {
            self.push(Part::new(entry, 0, PartKind::Discarded, "the reply above was given up".into()));
        }
    }

    fn push(&mut self, part: Part) {
        self.room = self.room.saturating_sub(part.text.len() + 256);
        self.pieces.push((part, self.cursor));
    }
}
