//! The one place that decides what is shown whole, and what goes to a blob.

use std::ops::Range;

use super::content::{Content, TEXT};
use crate::config::Paths;
use crate::model::block::{Block, Folded};
use crate::model::error::{Error, Result};
use crate::model::handle::Handle;
use crate::model::text::complete_utf8;
use crate::store::{Db, blobs};

const MOST_BYTES: u64 = 2400;
const MOST_LINES: u64 = 80;
const HEAD_LINES: u64 = 10;
const TAIL_LINES: u64 = 5;

/// Folds every text in a tool's result, for a model that sees `most_bytes` whole.
pub fn block(paths: &Paths, db: &Db, block: Block, most_bytes: u64) -> Result<Block> {
    match block {
        Block::Text(text) if text.len() as u64 > most_bytes => {
            let content = Content::from(text.into_bytes());
            for_model(&content, blobs::put(paths, db, content.chunks(0))?, most_bytes)
        }
        Block::Group(blocks) => {
            let folded = blocks.into_iter().map(|inner| self::block(paths, db, inner, most_bytes));
            folded.collect::<Result<_>>().map(Block::Group)
        }
        sized => Ok(sized),
    }
}

/// The content as a model sees it: whole up to `most_bytes`, and past that only its two ends.
pub fn for_model(content: &Content, source: Handle, most_bytes: u64) -> Result<Block> {
    let bytes = content.len();
    let media_type = content.media_type()?;
    if media_type != TEXT {
        return Ok(Block::Binary { media_type: media_type.into(), bytes, source });
    }
    if bytes <= most_bytes {
        return Ok(Block::Page(String::from_utf8_lossy(&content.read(0..bytes)?).into_owned()));
    }
    // The tail gets the larger share, because a build or a test run says what went wrong at its end.
    let head_bytes = most_bytes / 3;
    let tail_bytes = most_bytes / 3 * 2;
    let lines_in = |range| Ok::<_, Error>(memchr::memchr_iter(b'\n', &content.read(range)?).count() as u64);
    let head_lines = lines_in(0..head_bytes)?.max(1);
    let tail_lines = lines_in(bytes - tail_bytes..bytes - 1)?.max(1);
    ends(content, source, (head_lines, tail_lines), |_| head_bytes)
}

/// Returns the content as it is shown. If that is not all of it, the whole is stored as a blob, whose handle is
/// returned too.
pub fn store(paths: &Paths, db: &Db, content: &Content) -> Result<(Block, Option<Handle>)> {
    if let Some(Ok(text)) = whole(content)?.map(String::from_utf8) {
        return Ok((Block::Text(text), None));
    }
    let blob = blobs::put(paths, db, content.chunks(0))?;
    Ok((show(content, blob)?, Some(blob)))
}

/// The content as it is shown, given that all of it can be read from `source`.
pub fn show(content: &Content, source: Handle) -> Result<Block> {
    let bytes = content.len();
    let media_type = content.media_type()?;
    if let Some(whole) = whole(content)? {
        return Ok(Block::Text(String::from_utf8_lossy(&whole).into_owned()));
    }
    if media_type != TEXT {
        return Ok(Block::Binary { media_type: media_type.into(), bytes, source });
    }
    // A few long lines get the room that fifteen would have shared.
    ends(content, source, (HEAD_LINES, TAIL_LINES), |shown_lines| (MOST_BYTES / shown_lines).min(800))
}

/// Folds content to its first and last lines. `line_bytes` says how long each may be, given how many there are.
fn ends(content: &Content, source: Handle, (head, tail): (u64, u64), line_bytes: impl Fn(u64) -> u64) -> Result<Block> {
    let bytes = content.len();
    let lines = content.count_lines()?;
    let head_lines = head.min(lines);
    let tail_lines = tail.min(lines - head_lines);
    let line_bytes = line_bytes(head_lines + tail_lines);
    let mut shown = 0;
    let mut clipped = |mut start: u64, lines: u64| {
        let mut text = String::new();
        for _ in 0..lines {
            let end = content.skip_lines(start, 1)?;
            text += &clip_line(content, start..end, line_bytes)?;
            shown += (end - start).min(line_bytes);
            start = end;
        }
        Ok::<_, Error>(text)
    };
    let head = clipped(0, head_lines)?;
    let tail = clipped(content.last_lines(tail_lines)?, tail_lines)?;
    let omitted_lines = lines - head_lines - tail_lines;
    Ok(Block::Folded(Folded { head, tail, lines, bytes, omitted_lines, omitted_bytes: bytes - shown, source }))
}

/// The bytes of a text that is small enough to show as it is.
fn whole(content: &Content) -> Result<Option<Vec<u8>>> {
    let fits = content.len() <= MOST_BYTES && content.count_lines()? <= MOST_LINES && content.media_type()? == TEXT;
    fits.then(|| content.read(0..MOST_BYTES)).transpose()
}

/// Reads a line with its newline. A line of more than `most` bytes loses its middle.
fn clip_line(content: &Content, line: Range<u64>, most: u64) -> Result<String> {
    let mut bytes = content.read(line.start..line.end.min(line.start + most))?;
    if line.end - line.start > most {
        bytes.truncate(complete_utf8(&bytes[..most as usize * 3 / 4]));
        bytes.extend("…".bytes());
        bytes.extend(content.read(line.end - most / 4..line.end)?.into_iter().skip_while(|byte| byte & 0xc0 == 0x80));
    }
    Ok(format!("{}\n", String::from_utf8_lossy(&bytes).trim_end_matches('\n')))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(bytes: impl Into<Vec<u8>>) -> Block {
        show(&bytes.into().into(), "K7M2QX".parse().unwrap()).unwrap()
    }

    #[test]
    fn text_folds_just_past_either_limit() {
        assert!(matches!(shown("x".repeat(2400)), Block::Text(_)) && matches!(shown("x\n".repeat(80)), Block::Text(_)));
        assert!(matches!(shown("x".repeat(2401)), Block::Folded(_)));
        let Block::Folded(folded) = shown((1..=81).map(|n| format!("{n}\n")).collect::<String>()) else {
            panic!("not folded")
        };
        assert_eq!(
            (&*folded.head, &*folded.tail, folded.omitted_lines),
            ("1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n", "77\n78\n79\n80\n81\n", 66)
        );
    }

    #[test]
    fn whatever_is_folded_is_small_and_splits_no_character() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..100 {
            let line = |_| "🦀é".repeat(random.usize(..400)) + "\n";
            let text = shown((0..fastrand::Rng::with_seed(9).usize(1..40)).map(line).collect::<String>()).plain();
            assert!(text.len() < 2700 && !text.contains('\u{fffd}'), "{text}");
        }
    }

    #[test]
    fn binary_output_is_named_and_a_stray_byte_is_not_binary() {
        assert!(
            matches!(shown(*b"\x89PNG\r\n\x1a\n\0\0"), Block::Binary { media_type, bytes: 10, .. } if media_type == "image/png")
        );
        assert_eq!(shown(*b"caf\xe9 au lait\n"), Block::Text("caf\u{fffd} au lait\n".into()));
    }
}
