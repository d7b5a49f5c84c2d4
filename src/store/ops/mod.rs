//! `ops.jsonl`: appended to by many processes at once, rotated by size, and never truncated.

mod read;

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

pub use read::Tail;

use crate::config::Paths;
use crate::model::error::{Doing, Result};
use crate::model::op::Op;
use crate::model::time::Usec;
use crate::systemd::journal;

#[derive(Debug, Clone)]
pub struct Log {
    folder: PathBuf,
}

impl Log {
    pub const FILE: &str = "ops.jsonl";

    pub fn new(paths: &Paths) -> Self {
        Self { folder: paths.state() }
    }

    fn path(&self) -> PathBuf {
        self.folder.join(Self::FILE)
    }

    /// The earlier files, `ops.000001.jsonl` and up, oldest first.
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

    /// Writes a row to the file and to the journal. Either is written even if the other cannot be.
    pub fn append(&self, mut op: Op, rotate_at: u64) -> Result<()> {
        let line = op.seal(Usec::now());
        let written = self.append_line(&line, rotate_at);
        if let Err(cause) = journal::send(&op) {
            eprintln!("yog: row {} did not reach the journal: {cause}", op.id);
        }
        written.doing(format_args!("write {}", self.path().display()))
    }

    fn append_line(&self, line: &str, rotate_at: u64) -> io::Result<()> {
        loop {
            let mut file = File::options().create(true).read(true).append(true).mode(0o600).open(self.path())?;
            file.lock()?;
            let held = file.metadata()?;
            if !self.path().metadata().is_ok_and(|current| current.ino() == held.ino()) {
                // It was rotated while this process waited for the lock.
                continue;
            }
            if held.len() >= rotate_at {
                let next = self.rotated().last().map_or(1, |(number, _)| number + 1);
                std::fs::rename(self.path(), self.folder.join(format!("ops.{next:06}.jsonl")))?;
                continue;
            }
            let mut last = [b'\n'];
            file.read_at(&mut last, held.len().saturating_sub(1))?;
            // A writer that died left half a line. Ending it keeps this row whole.
            let separator = if last == [b'\n'] { "" } else { "\n" };
            return file.write_all(format!("{separator}{line}").as_bytes());
        }
    }

    /// Waits until every row so far is on the disk.
    pub fn sync(&self) -> Result<()> {
        File::open(self.path()).and_then(|file| file.sync_data()).doing(format_args!("sync {}", self.path().display()))
    }
}
