//! Bytes that may be too many to hold, and the places in them where lines begin.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use crate::model::error::{Doing, Result};
use crate::model::text::complete_utf8;

const CHUNK_BYTES: u64 = 128 << 10;
pub const TEXT: &str = "text/plain";

#[derive(Clone)]
pub enum Segment {
    File(Arc<File>, Range<u64>),
    Bytes(Vec<u8>),
}

impl Segment {
    fn len(&self) -> u64 {
        match self {
            Self::File(_, range) => range.end - range.start,
            Self::Bytes(bytes) => bytes.len() as u64,
        }
    }
}

pub struct Content(pub Vec<Segment>);

impl From<Vec<u8>> for Content {
    fn from(bytes: Vec<u8>) -> Self {
        Self(vec![Segment::Bytes(bytes)])
    }
}

impl Content {
    pub fn of_file(file: File) -> Result<Self> {
        let size = file.metadata().doing("read the output")?.len();
        Ok(Self(vec![Segment::File(Arc::new(file), 0..size)]))
    }

    pub fn len(&self) -> u64 {
        self.0.iter().map(Segment::len).sum()
    }

    /// The part of `range` that exists.
    pub fn slice(&self, range: Range<u64>) -> Self {
        let mut start = 0;
        let cut = |segment: &Segment| {
            let own = |at: u64| at.saturating_sub(start).min(segment.len());
            let from = own(range.start);
            let to = own(range.end.max(range.start));
            start += segment.len();
            match segment {
                Segment::File(file, whole) => Segment::File(file.clone(), whole.start + from..whole.start + to),
                Segment::Bytes(bytes) => Segment::Bytes(bytes[from as usize..to as usize].to_vec()),
            }
        };
        Self(self.0.iter().map(cut).collect())
    }

    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for segment in self.slice(range).0 {
            let filled = bytes.len();
            bytes.resize(filled + segment.len() as usize, 0);
            match segment {
                Segment::File(file, range) => {
                    file.read_exact_at(&mut bytes[filled..], range.start).doing("read the output")?
                }
                Segment::Bytes(own) => bytes[filled..].copy_from_slice(&own),
            }
        }
        Ok(bytes)
    }

    pub fn chunks(&self, from: u64) -> impl Iterator<Item = Result<Vec<u8>>> {
        (from..self.len()).step_by(CHUNK_BYTES as usize).map(|start| self.read(start..start + CHUNK_BYTES))
    }

    /// Counts the lines, including a last one that has no newline.
    pub fn count_lines(&self) -> Result<u64> {
        let mut lines = 0;
        let mut ends_mid_line = false;
        for chunk in self.chunks(0) {
            let chunk = chunk?;
            lines += memchr::memchr_iter(b'\n', &chunk).count() as u64;
            ends_mid_line = !chunk.ends_with(b"\n");
        }
        Ok(lines + u64::from(ends_mid_line))
    }

    /// The offset that is `lines` lines after the offset `from`.
    pub fn skip_lines(&self, mut from: u64, mut lines: u64) -> Result<u64> {
        // The next line end is seldom far, so the first pieces are small.
        let mut piece_bytes = 1 << 10;
        while lines > 0 && from < self.len() {
            let chunk = self.read(from..from + piece_bytes)?;
            piece_bytes = CHUNK_BYTES.min(piece_bytes * 8);
            let newlines = memchr::memchr_iter(b'\n', &chunk).count() as u64;
            if newlines >= lines {
                return Ok(
                    from + memchr::memchr_iter(b'\n', &chunk).nth(lines as usize - 1).map_or(0, |at| at as u64 + 1)
                );
            }
            from += chunk.len() as u64;
            lines -= newlines;
        }
        Ok(from)
    }

    /// The offset at which the last `lines` lines begin.
    pub fn last_lines(&self, mut lines: u64) -> Result<u64> {
        // The last byte is part of the last line, whether or not it is a newline.
        let mut end = self.len().saturating_sub(1);
        while end > 0 && lines > 0 {
            let start = end.saturating_sub(CHUNK_BYTES);
            for at in memchr::memrchr_iter(b'\n', &self.read(start..end)?) {
                lines -= 1;
                if lines == 0 {
                    return Ok(start + at as u64 + 1);
                }
            }
            end = start;
        }
        Ok(if lines == 0 { self.len() } else { 0 })
    }

    /// Guesses the media type from the first bytes. Text with a stray byte of another encoding still counts as text.
    pub fn media_type(&self) -> Result<&'static str> {
        let start = self.read(0..8 << 10)?;
        let start = &start[..complete_utf8(&start)];
        let invalid: usize = start.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
        if !start.contains(&0) && invalid * 4 <= start.len() {
            return Ok(TEXT);
        }
        Ok(infer::get(start).map_or("application/octet-stream", |known| known.mime_type()))
    }
}
