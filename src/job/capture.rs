//! The file that takes a job's output: its start, and a ring that holds its end.
//!
//! The first eight bytes count all that was written, so the file can be read at any moment, whatever became of
//! its writer. It never grows past its limit.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::content::{Content, Segment};
use crate::model::text::size;

const HEADER: u64 = 8;

pub struct Capture {
    file: Arc<File>,
    /// The size of the file's start, which is also that of the ring.
    half: u64,
    pub total: u64,
}

impl Capture {
    pub fn open(file: File, limit: u64) -> Self {
        let half = limit.div_ceil(2);
        let mut header = [0; HEADER as usize];
        let claimed = file.read_exact_at(&mut header, 0).map_or(0, |()| u64::from_le_bytes(header));
        // A power cut can keep the count and lose the bytes.
        let held = file.metadata().map_or(0, |file| file.len().saturating_sub(HEADER));
        Self {
            file: Arc::new(file),
            half,
            total: if held < half.saturating_mul(2) { claimed.min(held) } else { claimed },
        }
    }

    /// The place in the file of the output's byte at `offset`.
    fn position(&self, offset: u64) -> u64 {
        HEADER + offset.checked_sub(self.half).map_or(offset, |past| self.half + past % self.half)
    }

    pub fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let room = self.half - self.total % self.half;
            let (now, later) = bytes.split_at(bytes.len().min(room as usize));
            self.file.write_all_at(now, self.position(self.total))?;
            self.total += now.len() as u64;
            bytes = later;
        }
        self.file.write_all_at(&self.total.to_le_bytes(), 0)
    }

    /// How much of the middle the ring has overwritten.
    pub fn dropped(&self) -> u64 {
        self.total.saturating_sub(self.half.saturating_mul(2))
    }

    /// The output after `since`, with a line in place of the part that was overwritten.
    pub fn content(&self, since: u64) -> Content {
        let mut segments = Vec::new();
        let mut offset = since;
        while offset < self.total {
            let ring_start = self.half + self.dropped();
            if (self.half..ring_start).contains(&offset) {
                segments.push(Segment::Bytes(format!("\n[… {} not captured …]\n", size(ring_start - offset)).into()));
                offset = ring_start;
            }
            let start = self.position(offset);
            let length = (self.half - offset % self.half).min(self.total - offset);
            segments.push(Segment::File(self.file.clone(), start..start + length));
            offset += length;
        }
        Content(segments)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_start_and_the_end_are_kept_however_the_writes_fall() {
        let mut random = fastrand::Rng::with_seed(11);
        for _ in 0..200 {
            let file = tempfile::tempfile().unwrap();
            let half = random.usize(1..40);
            let whole: Vec<u8> = (0..random.usize(..200)).map(|_| random.u8(..)).collect();
            let mut writer = Capture::open(file.try_clone().unwrap(), half as u64 * 2);
            for chunk in whole.chunks(random.usize(1..90)) {
                writer.append(chunk).unwrap();
            }

            let kept = Capture::open(file, half as u64 * 2).content(0).read(0..u64::MAX).unwrap();
            let expected = match whole.len().saturating_sub(half * 2) {
                0 => whole.clone(),
                dropped => {
                    [&whole[..half], format!("\n[… {dropped} B not captured …]\n").as_bytes(), &whole[half + dropped..]]
                        .concat()
                }
            };
            assert_eq!(kept, expected);
        }
    }
}
