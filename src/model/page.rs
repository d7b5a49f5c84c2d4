//! Blobs, and the pages in which they are read.

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray, VariantNames};

use super::block::Block;
use super::handle::Handle;
use super::text::{count, size};
use super::word::impl_word;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Blob {
    pub handle: Handle,
    pub sha256: String,
    pub size: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Operation {
    Read,
    Head,
    Tail,
    Grep,
    Stat,
}
impl_word!(Operation);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Page {
    pub handle: Handle,
    /// Of the whole.
    pub size: u64,
    pub media_type: String,
    /// Of the whole; only from `stat`.
    pub lines: Option<u64>,
    /// Binary content shows in hexadecimal.
    pub text: Option<String>,
    /// The page's own bytes, when `text` is not exactly those.
    pub bytes: Option<Vec<u8>>,
    pub offset: Option<u64>,
    /// Where the next page begins. Absent at the end.
    pub next_offset: Option<u64>,
    /// Only from `grep`.
    pub matches: Option<u64>,
    /// Holds all the matches, when `text` is folded.
    pub blob: Option<Handle>,
    /// `text` before it was rendered.
    #[serde(skip)]
    pub folded: Option<Block>,
}

impl Page {
    pub fn blocks(&self) -> Block {
        let text = self.folded.clone().or(self.text.clone().map(Block::Page));
        let stat = self.lines.map(|lines| {
            format!("{}: {}, {}, {}", self.handle, self.media_type, count(lines, "line"), size(self.size))
        });
        let none = (self.matches == Some(0)).then(|| "No line matches.".to_owned());
        let more = self.next_offset.map(|offset| Block::More { source: self.handle, offset });
        Block::Group(text.into_iter().chain(stat.or(none).map(Block::Remark)).chain(more).collect())
    }
}
