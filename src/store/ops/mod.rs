//! `ops.jsonl`: appended to by many processes at once, rotated by size, and never truncated.

mod aside;
mod read;
mod relay;

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

pub use read::Tail;

use crate::config::Paths;
use crate::model::error::{Doing, Result};
use crate::model::handle::Handle;
use crate::model::op::Op;
use crate::model::time::Usec;
use crate::systemd::journal;

#[derive(Debug, Clone)]
pub struct Log {
    folder: PathBuf,
    aside: aside::Aside,
}

impl Log {
    pub const FILE: &str = "ops.jsonl";

    pub fn new(paths: &Paths) -> Self {
        Self { folder: paths.state(), aside: aside::Aside::new(paths) }
    }

    fn path(&self) -> PathBuf {
        self.folder.join(Self::FILE)
    }

    /// Lists the earlier files, `ops.000001.jsonl` and up, oldest first.
    fn rotated(&self) -> Vec<(u32, PathBuf)> {
        let numbered = |entry: std::fs::DirEntry| {
            let number = entry.file_name().to_str()?.strip_prefix("ops.")?.strip_suffix(".jsonl")?.parse().ok()?;
            Some((number, entry.path()))
        };
        let mut files: Vec<_> =
            std::fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(numbered).collect();
        files.sort();
        files
    }

    /// Returns the number that rotation will give the current file.
    fn number(&self) -> u32 {
        self.rotated().last().map_or(1, |(number, _)| number + 1)
    }

    /// Writes a row to the file and to the journal. Whichever cannot take it now gets it with a later row.
    pub fn append(&self, mut op: Op, rotate_at: u64) -> Result<()> {
        let line = op.seal(Usec::now());
        let written = self.write(Some(&line), rotate_at);
        if written.is_err() {
            self.aside.put(op.id, &line);
        }
        // Without the relay, the row goes to the journal directly.
        if !matches!(written, Ok(Some(_))) {
            let _ = journal::Sender::connect().and_then(|sender| sender.send(&op));
        }
        written.map(drop).doing(format_args!("write {}", self.path().display()))
    }

    /// Keeps this log's rows out of the journal, whichever process writes them. That is for a log that is thrown away.
    pub fn keep_from_journal(&self) -> Result<()> {
        File::create(self.folder.join(relay::OFF)).map(drop).doing("keep the rows out of the journal")
    }

    /// Gives the file and the journal the rows that each has missed.
    pub fn catch_up(&self) -> Result<()> {
        loop {
            let progress = self.write(None, u64::MAX).doing(format_args!("write {}", self.path().display()))?;
            if progress != Some(relay::Progress::More) {
                return Ok(());
            }
        }
    }

    /// Whether the row with this id, from `since` or later, has been appended.
    pub fn has(&self, id: Handle, since: Usec) -> Result<bool> {
        Ok(self.aside.has(id) || self.find(id, since)?.is_some())
    }

    /// Appends the rows that were put aside and then `line`, and relays them to the journal. Returns how far the relay
    /// got, or `None` if its mark cannot be kept.
    fn write(&self, line: Option<&str>, rotate_at: u64) -> io::Result<Option<relay::Progress>> {
        let file = self.lock(rotate_at)?;
        let number = self.number();
        let relay = relay::Relay::open(self, (number, file.metadata()?.len()));
        // A writer may have died between appending a row that was put aside and forgetting it.
        self.aside.drain(|line| if ends_with(&file, line)? { Ok(()) } else { append_line(&file, line) })?;
        if let Some(line) = line {
            append_line(&file, line)?;
        }
        let end = (number, file.metadata()?.len());
        Ok(relay.ok().map(|relay| relay.send_up_to(end)))
    }

    /// Opens and locks the current file. If that has `rotate_at` bytes or more, it is rotated first.
    fn lock(&self, rotate_at: u64) -> io::Result<File> {
        loop {
            let file = File::options().create(true).read(true).append(true).mode(0o600).open(self.path())?;
            file.lock()?;
            let held = file.metadata()?;
            if !self.path().metadata().is_ok_and(|current| current.ino() == held.ino()) {
                // It was rotated while this process waited for the lock.
                continue;
            }
            if held.len() < rotate_at {
                return Ok(file);
            }
            std::fs::rename(self.path(), self.folder.join(format!("ops.{:06}.jsonl", self.number())))?;
        }
    }

    pub fn check_writable(&self) -> Result<()> {
        match File::options().append(true).open(self.path()) {
            Err(missing) if missing.kind() == io::ErrorKind::NotFound => Ok(()),
            opened => opened.map(drop).doing(format_args!("write {}", self.path().display())),
        }
    }

    /// Waits until every row so far is on the disk.
    pub fn sync(&self) -> Result<()> {
        File::open(self.path()).and_then(|file| file.sync_data()).doing(format_args!("sync {}", self.path().display()))
    }
}

fn ends_with(file: &File, text: &str) -> io::Result<bool> {
    let mut end = vec![0; text.len()];
    file.read_at(&mut end, file.metadata()?.len().saturating_sub(text.len() as u64))?;
    Ok(end == text.as_bytes())
}

fn append_line(mut file: &File, line: &str) -> io::Result<()> {
    // A writer that died left half a line. Ending it keeps this row whole.
    let separator = if file.metadata()?.len() == 0 || ends_with(file, "\n")? { "" } else { "\n" };
    file.write_all(format!("{separator}{line}").as_bytes())
}
