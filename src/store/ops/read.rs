//! Reading the log from its end, and following it as it grows.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::Duration;

use super::Log;
use crate::model::error::{Doing, Result};
use crate::model::handle::Handle;
use crate::model::record::Map;
use crate::model::time::Usec;

const BLOCK_BYTES: u64 = 64 << 10;
const FORWARD_BYTES: u64 = 1 << 20;

/// A file's number and a byte in it. The current file has the number that rotation will give it.
pub type Spot = (u32, u64);

impl Log {
    /// Up to `limit` rows that `wanted` accepts, newest first, from just before the row `after`.
    /// Nothing if there is no such row. Rows stay untyped, so that those of any version can be read.
    pub fn page(&self, after: Option<&str>, limit: usize, wanted: impl Fn(&Map) -> bool) -> Result<Option<Vec<Map>>> {
        let mut rows = Vec::new();
        let mut sought = after;
        self.each_line_backward(|line| {
            match sought {
                Some(id) => sought = sought.filter(|_| row_with_id(line, id).is_none()),
                None if rows.len() < limit => rows.extend(serde_json::from_slice(line).ok().filter(&wanted)),
                None => {}
            }
            if sought.is_none() && rows.len() >= limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(sought.is_none().then_some(rows))
    }

    /// The rows from a spot on, the spot behind them unless that is the end, and the share of the log that is read then.
    pub fn forward(&self, number: u32, at: u64) -> Result<(Vec<Map>, Option<Spot>, f64)> {
        // Opened before the listing: if it is rotated in between, the listing then has it under its number.
        let (current, mut files) = (File::open(self.path()).ok(), self.rotated());
        let current_number = files.last().map_or(1, |(number, _)| number + 1);
        let is_listed = files
            .last()
            .is_some_and(|(_, path)| path.metadata().ok().map(|file| file.ino()) == current.as_ref().and_then(inode));
        files.extend(current.is_some().then(|| (current_number, self.path())).filter(|_| !is_listed));
        let Some(index) = files.iter().position(|(own, _)| *own >= number) else { return Ok((Vec::new(), None, 1.0)) };
        let (own, what) = (files[index].0, "read the ops log");
        let at = if own == number { at.min(i64::MAX as u64) } else { 0 };
        let mut file =
            current.filter(|_| own == current_number).map_or_else(|| File::open(&files[index].1).doing(what), Ok)?;
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(at)).and_then(|_| file.take(FORWARD_BYTES).read_to_end(&mut bytes)).doing(what)?;
        let is_file_done = (bytes.len() as u64) < FORWARD_BYTES;
        bytes.truncate(memchr::memrchr(b'\n', &bytes).filter(|_| !is_file_done).map_or(bytes.len(), |end| end + 1));
        let end = at + bytes.len() as u64;
        let next = if is_file_done { files.get(index + 1).map(|(next, _)| (*next, 0)) } else { Some((own, end)) };
        let size = |files: &[(u32, std::path::PathBuf)]| {
            files.iter().filter_map(|(_, path)| path.metadata().ok()).map(|file| file.len()).sum::<u64>()
        };
        let rows = bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect();
        Ok((rows, next, ((size(&files[..index]) + end) as f64 / size(&files).max(1) as f64).min(1.0)))
    }

    /// The row with this id, which was written at `since` or later.
    pub fn find(&self, id: Handle, since: Usec) -> Result<Option<Map>> {
        // Rows are stamped before they are appended, so their order is only nearly that of their times.
        let too_old = since.before(Duration::from_secs(60)).0;
        let mut found = None;
        let mut lines = 0u32;
        self.each_line_backward(|line| {
            found = row_with_id(line, id.as_str());
            lines += 1;
            let time = || serde_json::from_slice::<Map>(line).ok()?.get("ts_usec")?.as_i64();
            let past = lines.is_multiple_of(64) && time().is_some_and(|time| time < too_old);
            if found.is_some() || past { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(found)
    }

    fn each_line_backward(&self, mut visit: impl FnMut(&[u8]) -> ControlFlow<()>) -> Result<()> {
        // Opened before the listing: if it is rotated in between, it is then met twice and not missed.
        let current = File::open(self.path()).ok();
        let current_inode = current.as_ref().and_then(inode);
        let earlier = self.rotated().into_iter().rev().filter_map(|(_, path)| File::open(path).ok());
        for file in current.into_iter().chain(earlier.filter(|file| inode(file) != current_inode)) {
            let mut end = file.metadata().doing("read the ops log")?.len();
            let mut carried = Vec::new();
            while end > 0 {
                let start = end.saturating_sub(BLOCK_BYTES);
                let mut block = vec![0; (end - start) as usize];
                file.read_exact_at(&mut block, start).doing("read the ops log")?;
                block.append(&mut carried);
                let mut line_end = block.len();
                for newline in memchr::memrchr_iter(b'\n', &block) {
                    if visit(&block[newline + 1..line_end]).is_break() {
                        return Ok(());
                    }
                    line_end = newline;
                }
                // No row is as long as a block, so what is cut here was no row.
                block.truncate(line_end.min(BLOCK_BYTES as usize));
                (carried, end) = (block, start);
            }
            if visit(&carried).is_break() {
                break;
            }
        }
        Ok(())
    }
}

fn inode(file: &File) -> Option<u64> {
    file.metadata().ok().map(|file| file.ino())
}

fn row_with_id(line: &[u8], id: &str) -> Option<Map> {
    memchr::memmem::find(line, id.as_bytes())?;
    serde_json::from_slice::<Map>(line).ok().filter(|row| row.get("id").is_some_and(|own| own == id))
}

/// Yields the rows that any process appends from now on.
pub struct Tail {
    log: Log,
    file: Option<File>,
    partial: Vec<u8>,
}

impl Tail {
    pub fn from_end(log: Log) -> Self {
        let file = File::open(log.path()).and_then(|mut file| file.seek(SeekFrom::End(0)).map(|_| file)).ok();
        Self { log, file, partial: Vec::new() }
    }

    pub fn new_rows(&mut self) -> Vec<Map> {
        // Opened first: once another file has the name, nothing more is written to the one before it.
        let current = File::open(self.log.path()).ok();
        let rotated = current.filter(|current| inode(current) != self.file.as_ref().and_then(inode));
        let (held, latest) = (self.file.as_ref().and_then(inode), rotated.as_ref().and_then(inode));
        let earlier = latest.into_iter().flat_map(|_| self.log.rotated()).filter_map(|(_, path)| File::open(path).ok());
        // It may have been rotated more than once.
        let between: Vec<File> =
            earlier.skip_while(|file| inode(file) != held).skip(1).take_while(|file| inode(file) != latest).collect();
        for mut file in self.file.iter().chain(&between).chain(&rotated) {
            let _ = file.read_to_end(&mut self.partial);
        }
        self.file = rotated.or(self.file.take());
        let complete = memchr::memrchr(b'\n', &self.partial).map_or(0, |at| at + 1);
        let rest = self.partial.split_off(complete);
        let lines = std::mem::replace(&mut self.partial, rest);
        lines.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }
}
