//! Checkpoints: what one holds, how it is named, and what it leaves out.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use strum::{Display, VariantArray, VariantNames};

use super::error::{Error, error};
use super::text::{quoted, some_of};
use super::time::Usec;
use super::word::impl_word;

/// Why a checkpoint was taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Occasion {
    BeforeTurn,
    /// The agent went on with the same turn, as after an answer to a held call.
    Resumed,
    BeforeCommand,
    AtRest,
    BeforeUndo,
    AfterUndo,
}
impl_word!(Occasion);

impl Occasion {
    /// Whether what changes between such a checkpoint and the next is the agent's work.
    pub fn starts_work(self) -> bool {
        matches!(self, Self::BeforeTurn | Self::Resumed | Self::BeforeCommand)
    }
}

/// A checkpoint's name. `3` is the one before turn 3, and `3.1` the next one after that.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Label {
    pub turn: u32,
    pub within: u32,
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.within == 0 { write!(f, "{}", self.turn) } else { write!(f, "{}.{}", self.turn, self.within) }
    }
}

impl FromStr for Label {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (turn, within) = text.trim().split_once('.').unwrap_or((text.trim(), "0"));
        match (turn.parse(), within.parse()) {
            (Ok(turn), Ok(within)) => Ok(Self { turn, within }),
            _ => Err(error!(InvalidArgs, "{} is not a turn, such as 3, or a checkpoint, such as 3.1", quoted(text))),
        }
    }
}

impl Serialize for Label {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Label {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a turn's number, or a checkpoint's name as a string")]
        enum Form {
            Turn(u32),
            Name(String),
        }
        match Form::deserialize(deserializer)? {
            Form::Turn(turn) => Ok(Self { turn, within: 0 }),
            Form::Name(name) => name.parse().map_err(serde::de::Error::custom),
        }
    }
}

/// Why a path is not in a checkpoint or a snapshot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Unsaved {
    TooLarge,
    OverCap,
    Unreadable,
    Hidden,
    OtherFileSystem,
    FilterFailed,
    /// The path is a repository's `.git`.
    History,
    Ignored,
}
impl_word!(Unsaved);

impl Unsaved {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::TooLarge => "over checkpoints.file_size",
            Self::OverCap => "past checkpoints.size",
            Self::Unreadable => "unreadable",
            Self::Hidden => "hidden from agents",
            Self::OtherFileSystem => "another file system",
            Self::FilterFailed => "its git filter failed",
            Self::History => "a repository's history",
            Self::Ignored => "ignored by git",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub path: String,
    pub why: Unsaved,
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.path, self.why.in_words())
    }
}

/// Lists the first few paths that were left out, each with its reason.
pub fn some_skipped(paths: &[(PathBuf, Unsaved)]) -> String {
    some_of(paths.iter().map(|(path, why)| Skipped { path: path.display().to_string(), why: *why }))
}

/// How much a checkpoint or a snapshot may hold.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Cap {
    pub file_bytes: u64,
    /// The limit on the total size of the files that git does not have.
    pub total_bytes: u64,
}

impl Cap {
    /// No file counts for less, so that the cap also bounds their number.
    const LEAST_BYTES: u64 = 1024;

    /// Returns the files that do not fit. The smallest are saved first.
    pub fn left_out<T>(self, mut files: Vec<(u64, T)>) -> impl Iterator<Item = (T, Unsaved)> {
        files.sort_by_key(|(bytes, _)| *bytes);
        let mut total = 0u64;
        files.into_iter().filter_map(move |(bytes, file)| {
            total = total.saturating_add(bytes.max(Self::LEAST_BYTES));
            if bytes > self.file_bytes {
                Some((file, Unsaved::TooLarge))
            } else if total > self.total_bytes {
                Some((file, Unsaved::OverCap))
            } else {
                None
            }
        })
    }
}

/// One name in a folder, as a scan of the disk found it.
pub struct Item {
    pub name: OsString,
    pub kind: ItemKind,
}

pub enum ItemKind {
    File { permissions: u16, bytes: u64, is_tracked: bool, stamp: Stamp },
    Link { stamp: Stamp },
    Folder(Vec<Item>),
    Unsaved(Unsaved, Stamp),
}

/// What `stat` says of a file, in a form that only tells whether it is the same as before.
#[derive(Debug, Clone, Copy, Default)]
pub struct Stamp {
    pub digest: u64,
    /// Whether the file changed so recently that it could change again and keep its timestamps.
    pub is_recent: bool,
}

/// The SHA-256 of a file's content, a link's target or a folder's entries.
pub type ContentId = [u8; 32];

/// What a checkpoint has under one name.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Node {
    File {
        permissions: u16,
        content: ContentId,
    },
    Link(ContentId),
    Folder(ContentId),
    /// A path that was left out, with a number that differs once the file has changed.
    Unsaved(Unsaved, u64),
}

/// A path that is not the same in two checkpoints. A folder counts only when it came or went.
#[derive(Debug, Clone, PartialEq)]
pub struct Difference {
    pub path: PathBuf,
    pub old: Option<Node>,
    pub new: Option<Node>,
}

impl Difference {
    /// Returns why one of the two checkpoints lacks the path's content, if one does.
    pub fn unsaved(&self) -> Option<Unsaved> {
        [self.old, self.new].into_iter().find_map(|node| match node {
            Some(Node::Unsaved(why, _)) => Some(why),
            _ => None,
        })
    }

    /// Whether a file or a link is on either side.
    pub fn is_of_file(&self) -> bool {
        [self.old, self.new].iter().any(|node| matches!(node, Some(Node::File { .. } | Node::Link(_))))
    }
}

/// Where a work tree's HEAD stands, and how far its log has come.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HeadMark {
    pub head: Option<String>,
    pub head_log_bytes: Option<u64>,
}

/// A checkpoint as clients see it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Checkpoint {
    pub checkpoint: Label,
    pub turn: u32,
    pub occasion: Occasion,
    /// The start of the turn's message, or the command.
    pub about: Option<String>,
    pub created_usec: Usec,
    /// How long the checkpoint took, including any wait for another one in the project.
    pub duration_usec: u64,
    pub files: u64,
    pub bytes: u64,
    /// How many files changed since the checkpoint before.
    pub changed_files: u64,
    /// The first few paths that were left out. Those that git ignores come last.
    pub skipped: Vec<Skipped>,
    pub skipped_paths: u64,
}

/// What Undo did.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Undone {
    pub summary: String,
    /// The checkpoint that Undo went back to.
    pub to: Label,
    /// The first few files that Undo changed.
    pub paths: Vec<String>,
    pub files: u64,
    pub notices: Vec<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_reads_as_it_is_written() {
        for text in ["3", "3.1", "12.10"] {
            assert_eq!(text.parse::<Label>().unwrap().to_string(), text);
        }
        for text in ["", "three", "3.", "-1", "3.1.2"] {
            assert!(text.parse::<Label>().is_err(), "{text}");
        }
    }

    #[test]
    fn the_cap_leaves_out_the_largest_files_first() {
        let cap = Cap { file_bytes: 5000, total_bytes: 6000 };
        let files = vec![(9000, "huge"), (4000, "large"), (0, "empty"), (3000, "middle")];
        assert_eq!(Vec::from_iter(cap.left_out(files)), [("large", Unsaved::OverCap), ("huge", Unsaved::TooLarge)]);
    }
}
