//! Reading the log from its end, and following it as it grows.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::time::Duration;

use super::Log;
use crate::model::error::{Doing, Result};
use crate::model::handle::Handle;
use crate::model::op::Op;
use crate::model::record::Map;
use crate::model::time::Usec;

const BLOCK_BYTES: u64 = 64 << 10;
const FORWARD_BYTES: u64 = 1 << 20;

/// A file's number and a byte in it. The current file has the number that rotation will give it.
pub type Spot = (u32, u64);

impl Log {
    /// Returns up to `limit` rows, newest first, from just before the row `after`. Each has the keys and values of
    /// `equal`, and `wanted` accepts it.
    ///
    /// Returns `None` if there is no such row. Rows stay untyped, so that those of any version can be read.
    pub fn page(
        &self,
        after: Option<&str>,
        limit: usize,
        equal: &[(&str, &str)],
        wanted: impl Fn(&Map) -> bool,
    ) -> Result<Option<Vec<Map>>> {
        // Parsing is slow, so a line must first have each value, up to where JSON may escape it.
        let plain_starts =
            equal.iter().filter_map(|(_, value)| value.split(|c: char| !c.is_ascii_alphanumeric()).next());
        let texts = Vec::from_iter(plain_starts.map(memchr::memmem::Finder::new));
        let mut rows = Vec::new();
        let mut sought = after;
        self.each_line_backward(|line| {
            if let Some(id) = sought {
                if row_with_id(line, id).is_some() {
                    sought = None;
                }
            } else if rows.len() < limit
                && texts.iter().all(|text| text.find(line).is_some())
                && let Ok(row) = serde_json::from_slice::<Map>(line)
                && equal.iter().all(|(key, value)| row.get(*key).is_some_and(|own| own == value))
                && wanted(&row)
            {
                rows.push(row);
            }
            stop_if(sought.is_none() && rows.len() >= limit)
        })?;
        Ok(sought.is_none().then_some(rows))
    }

    /// Reads one batch of rows from a spot on.
    ///
    /// Returns the rows, the spot after them unless that is the end, and the share of the log that lies before that spot.
    pub fn forward(&self, number: u32, at: u64) -> Result<(Vec<Map>, Option<Spot>, f64)> {
        let what = "read the ops log";
        // The current file is opened before the listing. If it is rotated in between, the listing has it under its number.
        let current = File::open(self.path()).ok();
        let mut files = self.rotated();
        let current_number = files.last().map_or(1, |(number, _)| number + 1);
        let is_listed = files
            .last()
            .is_some_and(|(_, path)| path.metadata().ok().map(|file| file.ino()) == current.as_ref().and_then(inode));
        if current.is_some() && !is_listed {
            files.push((current_number, self.path()));
        }

        let Some(index) = files.iter().position(|(own, _)| *own >= number) else { return Ok((Vec::new(), None, 1.0)) };
        let (found, path) = &files[index];
        let at = if *found == number { at.min(i64::MAX as u64) } else { 0 };
        let file = match current {
            Some(current) if *found == current_number => current,
            _ => File::open(path).doing(what)?,
        };
        let (bytes, is_file_done) = read_batch(file, at).doing(what)?;

        let end = at + bytes.len() as u64;
        let next = if is_file_done { files.get(index + 1).map(|(next, _)| (*next, 0)) } else { Some((*found, end)) };
        let share = (total_size(&files[..index]) + end) as f64 / total_size(&files).max(1) as f64;
        Ok((parse_rows(&bytes), next, share.min(1.0)))
    }

    /// Returns the row with this id, which was written at `since` or later.
    pub fn find(&self, id: Handle, since: Usec) -> Result<Option<Map>> {
        let mut found = None;
        self.each_line_back_to(since, |line| {
            found = row_with_id(line, id.as_str());
            stop_if(found.is_some())
        })?;
        Ok(found)
    }

    /// Returns up to `limit` rows from `time` on that `wanted` accepts, newest first. Only the lines that have `text`
    /// are parsed.
    pub fn since(&self, time: Usec, text: &str, limit: usize, wanted: impl Fn(&Op) -> bool) -> Result<Vec<Op>> {
        let text = memchr::memmem::Finder::new(text);
        let mut rows = Vec::new();
        self.each_line_back_to(time, |line| {
            if text.find(line).is_some()
                && let Ok(row) = serde_json::from_slice::<Op>(line)
                && row.ts_usec >= time
                && wanted(&row)
            {
                rows.push(row);
            }
            stop_if(rows.len() >= limit)
        })?;
        Ok(rows)
    }

    /// Visits the lines from the last one back to `time`, and a few before that.
    fn each_line_back_to(&self, time: Usec, mut visit: impl FnMut(&[u8]) -> ControlFlow<()>) -> Result<()> {
        // Rows are stamped before they are appended, so their order is only nearly that of their times.
        let too_old = time.before(Duration::from_secs(60)).0;
        let mut lines = 0u32;
        self.each_line_backward(|line| {
            visit(line)?;
            lines += 1;
            let stamp = || serde_json::from_slice::<Map>(line).ok()?.get("ts_usec")?.as_i64();
            let is_past = lines.is_multiple_of(64) && stamp().is_some_and(|stamp| stamp < too_old);
            stop_if(is_past)
        })
    }

    fn each_line_backward(&self, mut visit: impl FnMut(&[u8]) -> ControlFlow<()>) -> Result<()> {
        // The current file is opened before the listing. If it is rotated in between, it is listed twice and not missed.
        let current = File::open(self.path()).ok();
        let current_inode = current.as_ref().and_then(inode);
        let earlier = self.rotated().into_iter().rev().filter_map(|(_, path)| File::open(path).ok());
        for file in current.into_iter().chain(earlier.filter(|file| inode(file) != current_inode)) {
            let mut end = file.metadata().doing("read the ops log")?.len();
            let (mut block, mut carried) = (Vec::new(), Vec::new());
            while end > 0 {
                let start = end.saturating_sub(BLOCK_BYTES);
                block.resize((end - start) as usize, 0);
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
                carried.extend(&block[..line_end.min(BLOCK_BYTES as usize)]);
                end = start;
            }
            if visit(&carried).is_break() {
                break;
            }
        }
        Ok(())
    }
}

fn stop_if(is_done: bool) -> ControlFlow<()> {
    if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

/// Reads up to [`FORWARD_BYTES`] of whole lines from `at` on, and says whether that reached the file's end.
fn read_batch(mut file: File, at: u64) -> std::io::Result<(Vec<u8>, bool)> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(at))?;
    file.take(FORWARD_BYTES).read_to_end(&mut bytes)?;
    let is_file_done = (bytes.len() as u64) < FORWARD_BYTES;
    if !is_file_done && let Some(newline) = memchr::memrchr(b'\n', &bytes) {
        bytes.truncate(newline + 1);
    }
    Ok((bytes, is_file_done))
}

/// Parses each line as a row, and skips those that are none.
fn parse_rows(lines: &[u8]) -> Vec<Map> {
    lines.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
}

fn total_size(files: &[(u32, PathBuf)]) -> u64 {
    files.iter().filter_map(|(_, path)| path.metadata().ok()).map(|file| file.len()).sum()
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
    /// The start of a line whose end has not been written yet.
    partial: Vec<u8>,
}

impl Tail {
    pub fn from_end(log: Log) -> Self {
        let file = File::open(log.path()).and_then(|mut file| file.seek(SeekFrom::End(0)).map(|_| file)).ok();
        Self { log, file, partial: Vec::new() }
    }

    pub fn new_rows(&mut self) -> Vec<Map> {
        // The current file is opened first. Once it has the name, nothing more is written to the one before it.
        let current = File::open(self.log.path()).ok();
        let successor = current.filter(|current| inode(current) != self.file.as_ref().and_then(inode));
        let between = successor.as_ref().map(|successor| self.files_before(successor)).unwrap_or_default();
        for mut file in self.file.iter().chain(&between).chain(&successor) {
            let _ = file.read_to_end(&mut self.partial);
        }
        if successor.is_some() {
            self.file = successor;
        }
        let complete = memchr::memrchr(b'\n', &self.partial).map_or(0, |at| at + 1);
        let rest = self.partial.split_off(complete);
        parse_rows(&std::mem::replace(&mut self.partial, rest))
    }

    /// Opens the files between the one being read and `latest`. There are some if the log was rotated more than once.
    fn files_before(&self, latest: &File) -> Vec<File> {
        let held = self.file.as_ref().and_then(inode);
        let rotated = self.log.rotated().into_iter().filter_map(|(_, path)| File::open(path).ok());
        rotated.skip_while(|file| inode(file) != held).skip(1).take_while(|file| inode(file) != inode(latest)).collect()
    }
}
