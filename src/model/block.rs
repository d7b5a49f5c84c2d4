//! What a tool returns: a tree of typed blocks, which is folded in one place and rendered for each kind of reader.

use serde::{Deserialize, Serialize};

use super::handle::Handle;
use super::text::{count, size};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Block {
    /// A sentence of yog's own.
    Remark(String),
    /// Output of any size, until it is folded.
    Text(String),
    /// Output that was asked for in this size, and is never folded.
    Page(String),
    Folded(Folded),
    Binary {
        media_type: String,
        bytes: u64,
        source: Handle,
    },
    /// The offset at which the reader can continue.
    More {
        source: Handle,
        offset: u64,
    },
    Group(Vec<Block>),
}

/// The two ends of a text that is too long to show.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Folded {
    pub head: String,
    pub tail: String,
    pub lines: u64,
    pub bytes: u64,
    /// How many lines are left out between the two ends. It is zero when lines were only clipped.
    pub omitted_lines: u64,
    pub omitted_bytes: u64,
    /// The blob or the running job that has the whole text.
    pub source: Handle,
}

/// Where the part that the reader was not shown begins.
enum Rest {
    All,
    FromLine(usize),
    FromByte(u64),
}

impl Folded {
    fn rest(&self) -> Rest {
        if self.omitted_lines == 0 { Rest::All } else { Rest::FromLine(self.head.lines().count() + 1) }
    }

    /// Joins the two ends with a line that says what is missing. `advice` says how to get it.
    pub fn around(&self, advice: &str) -> String {
        let Self { head, tail, lines, bytes, omitted_lines, omitted_bytes, .. } = self;
        let omitted = match omitted_lines {
            0 => size(*omitted_bytes),
            _ => format!("{}, {}", count(*omitted_lines, "line"), size(*omitted_bytes)),
        };
        format!("{head}[… {omitted} omitted, of {}, {}; {advice}]\n{tail}", count(*lines, "line"), size(*bytes))
    }
}

impl Block {
    /// Renders the block as text. `pager` writes the advice on how this reader gets the rest.
    fn render(&self, pager: fn(Handle, Rest) -> String) -> String {
        match self {
            Self::Remark(sentence) => format!("{sentence}\n"),
            Self::Text(text) | Self::Page(text) => text.clone(),
            Self::Folded(folded) => folded.around(&pager(folded.source, folded.rest())),
            Self::Binary { media_type, bytes, source } => {
                format!("[binary: {media_type}, {}; {}]\n", size(*bytes), pager(*source, Rest::All))
            }
            Self::More { source, offset } => format!("[more follows; {}]\n", pager(*source, Rest::FromByte(*offset))),
            Self::Group(blocks) => {
                let ended = |text: String| if text.is_empty() || text.ends_with('\n') { text } else { text + "\n" };
                blocks.iter().map(|block| ended(block.render(pager))).collect()
            }
        }
    }

    /// Returns the output alone. yog's own remarks name the job and its times, which differ for each call.
    pub fn output(&self) -> String {
        match self {
            Self::Remark(_) | Self::More { .. } => String::new(),
            Self::Group(blocks) => blocks.iter().map(Self::output).collect(),
            Self::Folded(Folded { head, tail, bytes, .. }) => format!("{head}{bytes}{tail}"),
            Self::Text(_) | Self::Page(_) | Self::Binary { .. } => self.plain(),
        }
    }

    pub fn for_model(&self) -> String {
        self.render(|source, rest| match rest {
            Rest::All => format!("read_tool_output with address {source} reads or greps it"),
            Rest::FromLine(line) => format!("read_tool_output with address {source} and line {line} reads them"),
            Rest::FromByte(offset) => format!("read_tool_output with address {source}@{offset} goes on"),
        })
    }

    /// Renders the block for the bus and the journal.
    pub fn plain(&self) -> String {
        self.render(|source, rest| match rest {
            Rest::All | Rest::FromLine(_) => format!("yog page {source} read"),
            Rest::FromByte(offset) => format!("yog page {source} read --offset {offset}"),
        })
    }
}
