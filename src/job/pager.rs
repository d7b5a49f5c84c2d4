//! Reading a blob or a job's output in bounded pieces.

use std::io::{BufWriter, Write};

use regex::bytes::{Regex, RegexBuilder};

use super::content::{Content, TEXT};
use super::fold;
use crate::config::Paths;
use crate::model::error::{Doing, Result, bail, error};
use crate::model::handle::Handle;
use crate::model::limits::{MOST_PAGE_BYTES, PAGE_BYTES, QUERY_BYTES};
use crate::model::options;
use crate::model::page::{Operation, Page};
use crate::model::text::complete_utf8;
use crate::store::Db;

/// How many lines `head` and `tail` give by default.
const END_LINES: u64 = 40;
/// A line longer than this is searched in pieces.
const GREP_PIECE_BYTES: usize = 1 << 20;
/// Of a long line that matches, this much is shown on each side of the match.
const GREP_CONTEXT_BYTES: usize = 200;

pub fn page(
    paths: &Paths,
    db: &Db,
    handle: Handle,
    content: &Content,
    operation: Operation,
    options: options::Page,
) -> Result<Page> {
    let size = content.len();
    let media_type = content.media_type()?;
    let mut page = Page {
        handle,
        size,
        media_type: media_type.into(),
        lines: None,
        text: None,
        bytes: None,
        offset: None,
        next_offset: None,
        matches: None,
        blob: None,
        folded: None,
    };
    // A page of binary content is smaller, because in hexadecimal each byte takes over four.
    let most = options.bytes.unwrap_or(if media_type == TEXT { PAGE_BYTES } else { 1024 }).clamp(4, MOST_PAGE_BYTES);
    let (start, lines) = match (operation, options.offset, options.line) {
        (Operation::Stat, ..) => return Ok(Page { lines: Some(content.count_lines()?), ..page }),
        (Operation::Grep, ..) => {
            let (found, matches) = grep(paths, content, &pattern(options.pattern.as_deref())?)?;
            let (block, blob) = fold::store(paths, db, &found)?;
            return Ok(Page { text: Some(block.plain()), folded: Some(block), matches: Some(matches), blob, ..page });
        }
        (Operation::Read, Some(_), Some(_)) => bail!(InvalidArgs, "give `offset` or `line`, not both"),
        (Operation::Read, offset, line) => {
            (content.skip_lines(offset.unwrap_or(0).min(size), line.unwrap_or(1).saturating_sub(1))?, options.lines)
        }
        (Operation::Head, ..) => (0, options.lines.or(Some(END_LINES))),
        (Operation::Tail, ..) => {
            let start = content.last_lines(options.lines.unwrap_or(END_LINES))?.max(size.saturating_sub(most));
            let inside_a_character = content
                .read(start..start + 3)?
                .iter()
                .take_while(|byte| media_type == TEXT && *byte & 0xc0 == 0x80)
                .count();
            (start + inside_a_character as u64, None)
        }
    };

    let mut bytes = content.read(start..start + most)?;
    if media_type == TEXT && start + most < size {
        let line_end = memchr::memrchr(b'\n', &bytes).map(|at| at + 1).filter(|end| *end > bytes.len() / 2);
        bytes.truncate(line_end.unwrap_or(complete_utf8(&bytes)));
    }
    if let Some(lines) = lines {
        bytes.truncate(bytes.split_inclusive(|byte| *byte == b'\n').take(lines as usize).map(<[u8]>::len).sum());
    }
    let text =
        if media_type == TEXT { String::from_utf8_lossy(&bytes).into_owned() } else { hexadecimal(start, &bytes) };
    page.offset = Some(start);
    page.next_offset = Some(start + bytes.len() as u64).filter(|next| *next < size);
    page.bytes = (text.as_bytes() != bytes || bytes.contains(&0)).then_some(bytes);
    Ok(Page { text: Some(text), ..page })
}

fn hexadecimal(start: u64, bytes: &[u8]) -> String {
    let line = |(row, at): (&[u8], u64)| {
        let codes: String = row.iter().map(|byte| format!("{byte:02x} ")).collect();
        let letters: String =
            row.iter().map(|byte| if byte.is_ascii_graphic() { char::from(*byte) } else { '.' }).collect();
        format!("{at:08x}  {codes:48} {letters}\n")
    };
    bytes.chunks(16).zip((start..).step_by(16)).map(line).collect()
}

fn pattern(text: Option<&str>) -> Result<Regex> {
    let Some(text) = text else { bail!(InvalidArgs, "grep needs a `pattern`") };
    if text.len() > QUERY_BYTES {
        bail!(LimitExceeded, "the pattern is over the limit of {QUERY_BYTES} bytes; shorten it");
    }
    RegexBuilder::new(text)
        .build()
        .map_err(|wrong| error!(InvalidArgs, "the pattern is not a regular expression: {wrong}"))
}

/// Returns the matching lines, each after its number, and how many there are.
fn grep(paths: &Paths, content: &Content, pattern: &Regex) -> Result<(Content, u64)> {
    let what = "store the matches";
    let mut found = BufWriter::new(tempfile::tempfile_in(paths.data()).doing(what)?);
    let mut line = Vec::new();
    let mut number = 1u64;
    let mut last_match = 0;
    let mut matches = 0;
    let mut search = |line: &[u8], number: u64| {
        let Some(hit) = pattern.find(line.strip_suffix(b"\r").unwrap_or(line)).filter(|_| last_match != number) else {
            return Ok(());
        };
        let shown = hit.start().saturating_sub(GREP_CONTEXT_BYTES)
            ..line.len().min(hit.start() + hit.len().min(GREP_CONTEXT_BYTES) + GREP_CONTEXT_BYTES);
        let [before, after] = [shown.start > 0, shown.end < line.len()].map(|cut| if cut { "…" } else { "" });
        last_match = number;
        matches += 1;
        writeln!(found, "{number}:{before}{}{after}", String::from_utf8_lossy(&line[shown]).replace('\0', "␀"))
            .doing(what)
    };
    for chunk in content.chunks(0) {
        for piece in chunk?.split_inclusive(|byte| *byte == b'\n') {
            line.extend_from_slice(piece);
            if let Some(whole) = line.strip_suffix(b"\n") {
                search(whole, number)?;
                line.clear();
                number += 1;
            } else if line.len() > GREP_PIECE_BYTES {
                search(&line, number)?;
                // The pieces overlap, so that a match is not lost between two.
                line.drain(..line.len() - 4096);
            }
        }
    }
    if !line.is_empty() {
        search(&line, number)?;
    }
    Ok((Content::of_file(found.into_inner().doing(what)?)?, matches))
}
