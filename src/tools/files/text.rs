//! Reads a file as text with `\n` for line ends, and writes it back so that only the changed lines differ.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, WINDOWS_1252};
use similar::{Algorithm, DiffOp};

use crate::model::error::{Doing, Result, bail};
use crate::model::limits::EDIT_FILE_BYTES;
use crate::model::text::size;

/// The longest time to spend on finding the changed lines. Past it, unchanged lines may be written anew, which shows
/// only in a file of mixed line ends.
const DIFF_TIME: Duration = Duration::from_secs(5);

pub struct Text {
    /// What the model sees and edits.
    pub view: String,
    /// The encoding that a byte order mark named, and that mark.
    marked: Option<(&'static Encoding, Vec<u8>)>,
    /// The file's bytes after its mark. UTF-16 is held as UTF-8, which loses nothing.
    bytes: Vec<u8>,
    /// The byte that ends a line. It is `\r` only in a file that has no `\n`.
    separator: u8,
}

/// One line of the file.
struct Line<'a> {
    text: &'a [u8],
    ending: &'a [u8],
}

impl Line<'_> {
    /// Whether the line is not UTF-8. Such a line is read as Windows-1252, which has a character for every byte.
    fn is_legacy(&self) -> bool {
        std::str::from_utf8(self.text).is_err()
    }
}

/// Reads all of a regular file.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let what = format!("read {}", path.display());
    // Opening a pipe would otherwise wait for its writer.
    let nonblocking = rustix::fs::OFlags::NONBLOCK.bits() as i32;
    let mut file = File::options().read(true).custom_flags(nonblocking).open(path).doing(&what)?;
    let metadata = file.metadata().doing(&what)?;
    if !metadata.is_file() {
        bail!(InvalidArgs, "{} is not a regular file", path.display());
    }
    if metadata.len() > EDIT_FILE_BYTES {
        let length = size(metadata.len());
        let most = size(EDIT_FILE_BYTES);
        bail!(
            LimitExceeded,
            "{} is {length}, over the file tools' limit of {most}; use grep or a command",
            path.display()
        );
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).doing(&what)?;
    Ok(bytes)
}

/// Gives a file new bytes, and keeps its mode and the links to it.
pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    let create = || {
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        std::fs::write(path, bytes)
    };
    // The bytes go to a second file first, so that a full disk or a kill leaves the old ones.
    let replace = |old: std::fs::Metadata| -> io::Result<()> {
        let real = path.canonicalize()?;
        let mut staged = tempfile::NamedTempFile::new_in(real.parent().unwrap_or(&real))?;
        staged.write_all(bytes)?;
        staged.as_file().set_permissions(old.permissions())?;
        staged.persist(real).map(drop).map_err(io::Error::from)
    };
    let saved = match path.metadata() {
        Ok(old) if !old.is_file() => bail!(InvalidArgs, "{} is not a regular file", path.display()),
        Ok(old) if old.nlink() == 1 => replace(old).or_else(|cause| match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Err(cause),
            // The folder may be read-only, or the file may be a mount point.
            _ => std::fs::write(path, bytes),
        }),
        _ => create(),
    };
    saved.doing(format_args!("write {}", path.display()))
}

impl Text {
    pub fn load(path: &Path) -> Result<Self> {
        match Self::decode(&read(path)?) {
            Some(text) => Ok(text),
            None => bail!(InvalidArgs, "{} is not a text file", path.display()),
        }
    }

    /// Returns `None` if the bytes are not text.
    pub fn decode(file: &[u8]) -> Option<Self> {
        let (marked, bytes) = match Encoding::for_bom(file) {
            None => (None, file.to_vec()),
            Some((encoding, length)) => {
                let (mark, rest) = file.split_at(length);
                let bytes = if encoding == UTF_8 {
                    rest.to_vec()
                } else {
                    encoding.decode_without_bom_handling_and_without_replacement(rest)?.as_bytes().to_vec()
                };
                (Some((encoding, mark.to_vec())), bytes)
            }
        };
        if bytes[..bytes.len().min(8 << 10)].contains(&0) {
            return None;
        }
        let separator = if bytes.contains(&b'\r') && !bytes.contains(&b'\n') { b'\r' } else { b'\n' };
        let mut text = Self { view: String::new(), marked, bytes, separator };
        let mut view = String::with_capacity(text.bytes.len());
        for line in text.lines() {
            view += &std::str::from_utf8(line.text)
                .map_or_else(|_| WINDOWS_1252.decode_without_bom_handling(line.text).0, Cow::Borrowed);
            view += if line.ending.is_empty() { "" } else { "\n" };
        }
        text.view = view;
        Some(text)
    }

    fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        self.bytes.split_inclusive(|byte| *byte == self.separator).map(|line| {
            let ending = if line.ends_with(b"\r\n") { 2 } else { usize::from(line.ends_with(&[self.separator])) };
            let (text, ending) = line.split_at(line.len() - ending);
            Line { text, ending }
        })
    }

    /// The file's bytes with `view` as its text. A new line gets the ending and the encoding of the one that it
    /// replaces.
    pub fn encode(&self, view: &str) -> Result<Vec<u8>> {
        let lines: Vec<Line<'_>> = self.lines().collect();
        let is_all_legacy =
            lines.iter().any(Line::is_legacy) && lines.iter().all(|line| line.is_legacy() || line.text.is_ascii());
        let [old, new] = [&*self.view, view].map(|text| Vec::from_iter(text.split_inclusive('\n')));
        let deadline = Some(Instant::now() + DIFF_TIME);
        let mut bytes = Vec::with_capacity(self.bytes.len());
        for change in similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline) {
            if let DiffOp::Equal { .. } = change {
                bytes.extend(lines[change.old_range()].iter().flat_map(|line| line.text.iter().chain(line.ending)));
                continue;
            }
            for (nth, line) in new[change.new_range()].iter().enumerate() {
                let at = counterpart(change.old_range(), nth);
                let replaces_legacy = !change.old_range().is_empty() && lines[at].is_legacy();
                let text = line.strip_suffix('\n').unwrap_or(line);
                bytes.extend_from_slice(&encode_line(text, is_all_legacy || replaces_legacy)?);
                if line.ends_with('\n') {
                    let mut endings = lines.iter().take(at + 1).rev().map(|line| line.ending);
                    bytes.extend_from_slice(endings.find(|ending| !ending.is_empty()).unwrap_or(b"\n"));
                }
            }
        }
        let Some((encoding, mark)) = &self.marked else { return Ok(bytes) };
        if *encoding != UTF_8 {
            let order = if *encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
            bytes = String::from_utf8_lossy(&bytes).encode_utf16().flat_map(order).collect();
        }
        Ok([&mark[..], &bytes].concat())
    }
}

/// The old line that the `nth` new one of a change stands for. For an insertion, that is the line before.
fn counterpart(old: Range<usize>, nth: usize) -> usize {
    (old.start + nth).min(old.end.saturating_sub(1))
}

fn encode_line(text: &str, is_legacy: bool) -> Result<Cow<'_, [u8]>> {
    if !is_legacy {
        return Ok(text.as_bytes().into());
    }
    match WINDOWS_1252.encode(text) {
        (bytes, _, false) => Ok(bytes),
        _ => bail!(InvalidArgs, "the file is not UTF-8, and its encoding cannot hold this line: {text}"),
    }
}

/// Gives a model's text the line ends of a [`Text::view`].
pub fn with_plain_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(file: &[u8], old: &str, new: &str) -> Vec<u8> {
        let text = Text::decode(file).unwrap();
        assert!(text.view.contains(old), "{:?}", text.view);
        text.encode(&text.view.replacen(old, new, 1)).unwrap()
    }

    #[test]
    fn an_edit_keeps_line_ends_marks_and_encodings() {
        assert_eq!(edited(b"a\r\nb\r\nc", "b\n", "x\ny\n"), b"a\r\nx\r\ny\r\nc");
        assert_eq!(edited(b"a\r\nb", "b", "b\nc"), b"a\r\nb\r\nc");
        assert_eq!(edited(b"a\nb\r\nc\nd\r\n", "a\nb\nc\nd", "A\nb\nc\nD"), b"A\nb\r\nc\nD\r\n");
        assert_eq!(edited(b"a\rb\r", "b", "x\ny"), b"a\rx\ry\r");
        assert_eq!(edited(b"\xef\xbb\xbfa\n", "a", "b"), b"\xef\xbb\xbfb\n");
        assert_eq!(edited(b"caf\xe9 = 1\nb\n", "café = 1\nb", "café = 2\nü"), b"caf\xe9 = 2\n\xfc\n");
        assert_eq!(edited(b"\xc3\xa9\n\xff = 1\nb\n", "= 1\nb", "= 2\nü"), b"\xc3\xa9\n\xff = 2\n\xc3\xbc\n");
        assert_eq!(edited(b"\xff\xfea\0\r\0\n\0", "a", "é\nb"), b"\xff\xfe\xe9\0\r\0\n\0b\0\r\0\n\0");
        assert_eq!(edited(b"\xfe\xff\0a", "a", "b"), b"\xfe\xff\0b");
        assert_eq!(edited(b"", "", "a\n"), b"a\n");
    }

    #[test]
    fn whatever_the_bytes_only_the_changed_line_differs() {
        let mut random = fastrand::Rng::with_seed(11);
        let pieces: [&[u8]; 9] = [b"\n", b"\r\n", b"\r", b"a", b" ", b"\xc3\xa9", b"\xe9", b"\x81", b"\t"];
        for _ in 0..2000 {
            let mut noise = || Vec::from_iter((0..random.usize(..12)).map(|_| pieces[random.usize(..9)])).concat();
            let before = noise();
            let after = noise();
            let file = |word: &[u8]| [&before[..], word, &after, b"\n"].concat();
            assert_eq!(edited(&file(b"OLD"), "OLD", "NEW"), file(b"NEW"));
        }
    }

    #[test]
    fn a_character_that_the_encoding_lacks_is_refused() {
        assert!(Text::decode(b"caf\xe9\n").unwrap().encode("café →\n").is_err());
    }
}
