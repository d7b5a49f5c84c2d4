//! A folder's entries as a vault stores them.
//!
//! Each is a byte for its kind, two for its permissions, 32 for its content, and its name with a NUL after it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::model::checkpoint::{ContentId, Node, Unsaved};

pub type Listing = Vec<(OsString, Node)>;

/// A reason is stored as its place in this list, so new ones go at its end.
const REASONS: [Unsaved; 8] = [
    Unsaved::TooLarge,
    Unsaved::OverCap,
    Unsaved::Unreadable,
    Unsaved::Hidden,
    Unsaved::OtherFileSystem,
    Unsaved::FilterFailed,
    Unsaved::History,
    Unsaved::Ignored,
];

pub fn encode<'a>(entries: impl Iterator<Item = (&'a OsStr, Node)>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (name, node) in entries {
        let (kind, number, content) = match node {
            Node::File { permissions, content } => (b'f', permissions, content),
            Node::Link(content) => (b'l', 0, content),
            Node::Folder(content) => (b'd', 0, content),
            Node::Unsaved(why, stamp) => {
                let mut content = ContentId::default();
                content[..8].copy_from_slice(&stamp.to_le_bytes());
                (b'u', REASONS.iter().position(|known| *known == why).expect("every reason is listed") as u16, content)
            }
        };
        for part in [&[kind][..], &number.to_le_bytes(), &content, name.as_bytes(), b"\0"] {
            bytes.extend_from_slice(part);
        }
    }
    bytes
}

/// Returns `None` if the bytes are damaged.
pub fn decode(mut bytes: &[u8]) -> Option<Listing> {
    let mut listing = Vec::new();
    while let Some((kind, rest)) = bytes.split_first() {
        let (number, rest) = rest.split_first_chunk()?;
        let (content, rest): (&ContentId, _) = rest.split_first_chunk()?;
        let (name, rest) = rest.split_at(memchr::memchr(0, rest)?);
        let number = u16::from_le_bytes(*number);
        let node = match kind {
            b'f' => Node::File { permissions: number, content: *content },
            b'l' => Node::Link(*content),
            b'd' => Node::Folder(*content),
            b'u' => Node::Unsaved(*REASONS.get(usize::from(number))?, u64::from_le_bytes(*content.first_chunk()?)),
            _ => return None,
        };
        listing.push((OsStr::from_bytes(name).to_owned(), node));
        bytes = &rest[1..];
    }
    Some(listing)
}
