//! A conversation as a stream: its committed entries, then the reply that is being written.
//!
//! The whole state is in the cursor, which the reader keeps. So any number of readers can follow from any point,
//! and a restart of the server costs them nothing.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use super::error::{Error, Result, error};
use super::text::quoted;
use super::transcript::{Author, Entry, Part, PartKind, Place};

/// What a piece is counted as beside its text, for the other keys of its record.
const PIECE_OVERHEAD_BYTES: usize = 256;

/// How far a reader has read, both in the committed entries and in the reply that is being written.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Cursor {
    /// The last committed part that was read.
    place: Place,
    /// The fingerprint of that part's entry, or zero if unknown. After a compaction another entry can have its number.
    fingerprint: i64,
    /// The last model call whose events were read.
    step: u32,
    /// How many bytes of that call's events were read. It is zero once the call's reply is committed or given up.
    offset: u64,
    /// The text that the reader was given ahead of its entry. It is left out when that entry is read.
    streamed: Digest,
}

/// A text's length and FNV-1a hash, which can be extended piece by piece.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Digest {
    length: usize,
    hash: u64,
}

impl Digest {
    const FNV_PRIME: u64 = 0x100_0000_01b3;

    fn of(text: &str) -> Self {
        Self::default().add(text)
    }

    fn add(self, text: &str) -> Self {
        let mut hash = self.hash;
        for byte in text.bytes() {
            hash = (hash ^ u64::from(byte)).wrapping_mul(Self::FNV_PRIME);
        }
        Self { length: self.length.wrapping_add(text.len()), hash }
    }

    /// Returns the start of `text` that has this digest, which is empty if `text` starts otherwise.
    fn prefix_of(self, text: &str) -> &str {
        match text.get(..self.length) {
            Some(prefix) if Self::of(prefix) == self => prefix,
            _ => "",
        }
    }
}

impl From<Place> for Cursor {
    fn from(place: Place) -> Self {
        Self { place, ..Self::default() }
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { place: Place { entry, block }, fingerprint, step, offset, streamed: Digest { length, hash } } = self;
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
        let streamed = Digest { length: length as usize, hash };
        Ok(Self { place: place.parse()?, fingerprint: fingerprint as i64, step: step as u32, offset, streamed })
    }
}

/// Something that happened while a model wrote its reply.
#[derive(Debug, Clone, PartialEq)]
pub enum Live {
    /// An attempt at the call began, and so any earlier one was given up.
    Attempt,
    Text(String),
    Other,
}

/// Collects the pieces that come after a cursor, each with the cursor that goes on after it.
pub struct Follower {
    cursor: Cursor,
    pieces: Vec<(Part, Cursor)>,
    /// How many more bytes the answer may take.
    room: usize,
    /// The number that the reply being written will have once it is committed.
    next_entry: u32,
}

impl Follower {
    pub fn new(cursor: Cursor, most_bytes: usize) -> Self {
        Self { cursor, pieces: Vec::new(), room: most_bytes, next_entry: 1 }
    }

    pub fn into_pieces(self) -> Vec<(Part, Cursor)> {
        self.pieces
    }

    /// Takes what is new among the committed entries. `parts` reads the parts of one entry.
    pub fn take_entries(&mut self, entries: &[Entry], parts: impl Fn(&Entry) -> Vec<Part>) {
        self.next_entry = entries.last().map_or(1, |entry| entry.number + 1);
        if self.has_lost_its_place(entries) {
            self.cursor.place = Place::default();
        }
        let first = self.cursor.place.entry;
        for entry in entries.iter().filter(|entry| entry.number >= first) {
            self.take_entry(entry, parts(entry));
            if self.room == 0 {
                break;
            }
        }
    }

    /// Whether a compaction has changed the entries so that the reader must begin again, with the summaries.
    fn has_lost_its_place(&self, entries: &[Entry]) -> bool {
        let Cursor { place: Place { entry: number, .. }, fingerprint, .. } = self.cursor;
        if number == 0 {
            return false;
        }
        let same_number = entries.iter().find(|entry| entry.number == number);
        let next = entries.iter().find(|entry| entry.number > number);
        match (same_number, next) {
            (Some(entry), _) => fingerprint != 0 && entry.fingerprint != fingerprint,
            // Entries were dropped before this reader came to them.
            (None, Some(next)) => next.number > number + 1,
            // The entries are numbered from 1 again, unless the reader only named an entry that is yet to come.
            (None, None) => fingerprint != 0,
        }
    }

    /// Takes the new parts of one entry, without the text that was streamed already.
    fn take_entry(&mut self, entry: &Entry, mut parts: Vec<Part>) {
        parts.retain(|part| part.kind != PartKind::Thinking && part.place() > self.cursor.place);
        if parts.is_empty() {
            return;
        }
        let is_reply_text = |part: &&Part| part.kind == PartKind::Text && entry.author == Author::Model;
        let reply: String = parts.iter().filter(is_reply_text).map(|part| part.text.as_str()).collect();
        let mut already_given = self.cursor.streamed.prefix_of(&reply);
        if already_given.is_empty() {
            self.discard(entry.number);
        }
        self.cursor.fingerprint = entry.fingerprint;
        self.cursor.offset = 0;
        for mut part in parts {
            self.cursor.place = part.place();
            if part.kind == PartKind::Text {
                let repeated = already_given.len().min(part.text.len());
                part.text.drain(..repeated);
                already_given = &already_given[repeated..];
            } else {
                part.annotate();
                part.collapse();
            }
            // The streamed text may reach past this part, and a reader that stops here must not get it again.
            self.cursor.streamed = Digest::of(already_given);
            if part.kind != PartKind::Text || !part.text.is_empty() {
                self.push(part);
            }
        }
    }

    /// Says from which byte to read the events of the model call `step`.
    ///
    /// Returns `None` if there is no room, or if that call's reply has been taken as a committed entry.
    pub fn wants_step_from(&self, step: u32) -> Option<u64> {
        match step.cmp(&self.cursor.step) {
            _ if self.room == 0 => None,
            Ordering::Greater => Some(0),
            Ordering::Equal if self.cursor.offset > 0 => Some(self.cursor.offset),
            Ordering::Equal | Ordering::Less => None,
        }
    }

    /// Takes the events of the open model call `step`, each with its length in bytes.
    pub fn take_live(&mut self, step: u32, events: impl IntoIterator<Item = (Live, u64)>) {
        if step != self.cursor.step {
            self.discard(self.next_entry);
            self.cursor.step = step;
            self.cursor.offset = 0;
        }
        let mut text = String::new();
        for (event, bytes) in events {
            self.cursor.offset += bytes;
            match event {
                Live::Text(more) => text += &more,
                Live::Attempt => {
                    text.clear();
                    self.discard(self.next_entry);
                }
                Live::Other => {}
            }
        }
        if !text.is_empty() {
            self.cursor.streamed = self.cursor.streamed.add(&text);
            self.push(Part::new(self.next_entry, 1, PartKind::Text, text));
        }
    }

    /// Takes back the text that was streamed, if any was.
    fn discard(&mut self, entry: u32) {
        let streamed = std::mem::take(&mut self.cursor.streamed);
        if streamed.length > 0 {
            self.push(Part::new(entry, 0, PartKind::Discarded, "the reply above was given up".into()));
        }
    }

    fn push(&mut self, part: Part) {
        self.room = self.room.saturating_sub(part.bytes() + PIECE_OVERHEAD_BYTES);
        self.pieces.push((part, self.cursor));
    }
}

#[cfg(test)]
mod tests;
