//! Sends the log's rows on to the journal, from a mark that moves only once they are sent.
//!
//! So a row is sent again if journald was away or its writer was killed. At worst the journal has it twice.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::Log;
use super::read::Spot;
use crate::systemd::journal;

/// In the state folder. Only the holder of the log's lock touches it.
const MARK: &str = "ops.relayed";

#[derive(Debug, PartialEq)]
pub enum Left {
    Nothing,
    /// There was more than one writer should wait for.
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
    /// A mark that is missing, or lies past `end` because files were removed, starts there.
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

    pub fn send_up_to(self, end: Spot) -> Left {
        if self.from == end {
            return Left::Nothing;
        }
        let send = || {
            let sender = journal::Sender::connect().ok()?;
            let (rows, next, _) = self.log.forward(self.from.0, self.from.1).ok()?;
            let mut ops = rows.into_iter().filter_map(|row| serde_json::from_value(row.into()).ok());
            ops.try_fold(sender, |sender, op| sender.send(&op)).ok()?;
            self.set(next.unwrap_or(end)).ok().map(|()| next)
        };
        match send() {
            None => Left::Unsendable,
            Some(None) => Left::Nothing,
            // The rest of a rotated file must not hold up the rows of the next.
            Some(Some(next @ (_, 0))) if next > self.from => Self { from: next, ..self }.send_up_to(end),
            Some(Some(_)) => Left::More,
        }
    }

    /// Always of one length, so that it needs no room on a full disk.
    fn set(&self, (file, at): Spot) -> io::Result<()> {
        self.mark.write_all_at(format!("{file:010} {at:020}\n").as_bytes(), 0)
    }
}
