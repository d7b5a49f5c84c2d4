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
    /// The size of the whole content.
    pub size: u64,
    pub media_type: String,
    /// How many lines the whole content has. Only `stat` gives it.
    pub lines: Option<u64>,
    /// The page as text. Binary content is shown in hexadecimal.
    pub text: Option<String>,
    /// The page's own bytes, when `text` is not exactly those.
    pub bytes: Option<Vec<u8>>,
    pub offset: Option<u64>,
    /// Where the next page begins. It is absent at the end.
    pub next_offset: Option<u64>,
    /// The number of matches. Only `grep` gives it.
    pub matches: Option<u64>,
    /// The blob that has all the matches, when `text` is folded.
    pub blob: Option<Handle>,
    /// The block that `text` was rendered from.
    #[serde(skip)]
    pub folded: Option<Block>,
}

impl Page {
    pub fn blocks(&self) -> Block {
        let mut blocks = Vec::new();
        if let Some(folded) = &self.folded {
            blocks.push(folded.clone());
        } else if let Some(text) = &self.text {
            blocks.push(Block::Page(text.clone()));
        }
        if let Some(lines) = self.lines {
            let stat = format!("{}: {}, {}, {}", self.handle, self.media_type, count(lines, "line"), size(self.size));
            blocks.push(Block::Remark(stat));
        } else if self.matches == Some(0) {
            blocks.push(Block::Remark("No line matches.".into()));
        }
        if let Some(offset) = self.next_offset {
            blocks.push(Block::More { source: self.handle, offset });
        }
        Block::Group(blocks)
    }
}
