//! Sends the log's rows on to the journal, from a mark that moves only once they are sent.
//!
//! So a row is sent again if journald was away or its writer was killed. At worst the journal has it twice.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::Log;
use super::read::Spot;
use crate::systemd::journal;

/// The file in the state folder that holds the mark. Only the holder of the log's lock touches it.
const MARK: &str = "ops.relayed";
/// With this file beside it, no row is sent.
pub const OFF: &str = "ops.unrelayed";

/// How far one call of the relay got.
#[derive(Debug, PartialEq)]
pub enum Progress {
    Done,
    /// Rows are left, because one writer should not wait for so many.
    More,
    /// journald does not listen.
    Unsendable,
}

pub struct Relay<'a> {
    log: &'a Log,
    mark: File,
    from: Spot,
}

impl<'a> Relay<'a> {
    /// Reads the mark. One that is missing, or lies past `end` because files were removed, is set to `end`.
    pub fn open(log: &'a Log, end: Spot) -> io::Result<Self> {
        let mark = File::options().create(true).truncate(false).read(true).write(true).open(log.folder.join(MARK))?;
        let text = io::read_to_string(&mark).unwrap_or_default();
        let stored = text.trim().split_once(' ').and_then(|(file, at)| file.parse().ok().zip(at.parse().ok()));
        let relay = Self { log, mark, from: stored.map_or(end, |stored| end.min(stored)) };
        if stored != Some(relay.from) {
            relay.set(relay.from)?;
        }
        Ok(relay)
    }

    pub fn send_up_to(self, end: Spot) -> Progress {
        if self.from == end || self.log.folder.join(OFF).exists() {
            return Progress::Done;
        }
        match self.send_batch(end) {
            Err(_) => Progress::Unsendable,
            Ok(None) => Progress::Done,
            // The rest of a rotated file must not hold up the rows of the next.
            Ok(Some(next @ (_, 0))) if next > self.from => Self { from: next, ..self }.send_up_to(end),
            Ok(Some(_)) => Progress::More,
        }
    }

    /// Sends one batch of rows and moves the mark. Returns where the next batch begins, if there is one.
    fn send_batch(&self, end: Spot) -> io::Result<Option<Spot>> {
        let mut sender = journal::Sender::connect()?;
        let (rows, next, _) = self.log.forward(self.from.0, self.from.1).map_err(io::Error::other)?;
        for op in rows.into_iter().filter_map(|row| serde_json::from_value(row.into()).ok()) {
            sender = sender.send(&op)?;
        }
        self.set(next.unwrap_or(end))?;
        Ok(next)
    }

    /// Writes the mark. It always has the same length, so that it needs no room on a full disk.
    fn set(&self, (file, at): Spot) -> io::Result<()> {
        self.mark.write_all_at(format!("{file:010} {at:020}\n").as_bytes(), 0)
    }
}
