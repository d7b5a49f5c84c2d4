//! Putting a scan of a directory into a vault. Only the files that have changed since the last scan are read.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Vault, listing};
use crate::model::checkpoint::{ContentId, Item, ItemKind, Node, Unsaved};
use crate::model::error::Result;
use crate::store::sql::Sql;

/// Gives the content of a file, or the target of a link.
pub type Reader<'a> = &'a dyn Fn(&Path, &ItemKind) -> io::Result<Vec<u8>>;

/// The stamp of an entry that has to be read again next time.
const UNSURE: [u8; 8] = [0; 8];

#[derive(Default)]
pub struct Saved {
    pub folder: ContentId,
    pub files: u64,
    pub bytes: u64,
    pub skipped: Vec<(PathBuf, Unsaved)>,
}

/// A folder at the last scan: its listing, and a stamp for each entry of that.
struct Seen {
    listing: ContentId,
    stamps: Vec<u8>,
}

struct Saving<'a> {
    vault: &'a Vault,
    directory: String,
    read: Reader<'a>,
    /// The folders that this scan has yet to reach.
    seen: HashMap<Vec<u8>, Seen>,
    saved: Saved,
}

impl Vault {
    pub fn save(&self, directory: &Path, items: &[Item], read: Reader<'_>) -> Result<Saved> {
        let directory = directory.to_string_lossy().into_owned();
        let seen = self.all("SELECT folder, listing, stamps FROM seen WHERE directory = ?", [&directory], |row| {
            Ok((row.get("folder")?, Seen { listing: row.get("listing")?, stamps: row.get("stamps")? }))
        })?;
        let seen = HashMap::from_iter(seen);
        let mut saving = Saving { vault: self, directory, read, seen, saved: Saved::default() };
        self.write(|| {
            let folder = saving.folder(Path::new(""), items)?;
            for gone in saving.seen.keys() {
                self.run("DELETE FROM seen WHERE directory = ? AND folder = ?", (&saving.directory, gone))?;
            }
            Ok(Saved { folder, ..saving.saved })
        })
    }
}

impl Saving<'_> {
    /// Stores a folder with all that is in it, and returns its listing.
    fn folder(&mut self, path: &Path, items: &[Item]) -> Result<ContentId> {
        let mut nodes = Vec::with_capacity(items.len());
        let mut stamps = Vec::with_capacity(items.len());
        for item in items {
            let (node, stamp) = self.survey(path, item)?;
            nodes.push(node);
            stamps.push(stamp);
        }

        let seen = self.seen.remove(path.as_os_str().as_bytes());
        let mut unchanged = HashMap::new();
        if let Some(seen) = &seen {
            if seen.stamps == stamps.as_flattened() && !stamps.contains(&UNSURE) {
                return Ok(seen.listing);
            }
            let before = seen.stamps.as_chunks().0.iter().zip(self.vault.listing(seen.listing)?);
            for (stamp, (_, node)) in before {
                if *stamp != UNSURE {
                    unchanged.insert(*stamp, node);
                }
            }
        }
        let mut entries = Vec::with_capacity(items.len());
        for ((Item { name, kind }, node), stamp) in items.iter().zip(nodes).zip(&mut stamps) {
            let node = match node.or_else(|| unchanged.get(stamp).copied()) {
                Some(node) => node,
                None => self.read(path.join(name), kind)?.unwrap_or_else(|| {
                    *stamp = UNSURE;
                    Node::Unsaved(Unsaved::Unreadable, 0)
                }),
            };
            entries.push((name.as_os_str(), node));
        }
        let listing = self.vault.put(&listing::encode(entries.into_iter()))?;
        if seen.is_none_or(|seen| seen.listing != listing || seen.stamps != stamps.as_flattened()) {
            let row = (&self.directory, path.as_os_str().as_bytes(), listing, stamps.as_flattened());
            self.vault.run("INSERT OR REPLACE INTO seen VALUES (?, ?, ?, ?)", row)?;
        }
        Ok(listing)
    }

    /// Counts an entry of the folder at `path`, and returns its stamp. Unless it is a file or a link, whose content may
    /// have to be read, its node is returned too.
    fn survey(&mut self, path: &Path, Item { name, kind }: &Item) -> Result<(Option<Node>, [u8; 8])> {
        Ok(match kind {
            ItemKind::Folder(inner) => {
                let listing = self.folder(&path.join(name), inner)?;
                (Some(Node::Folder(listing)), stamp_of(name, listing))
            }
            ItemKind::Unsaved(why, stamp) => {
                self.saved.skipped.push((path.join(name), *why));
                (Some(Node::Unsaved(*why, stamp.digest)), stamp_of(name, (why, stamp.digest)))
            }
            ItemKind::File { stamp, .. } | ItemKind::Link { stamp } => {
                self.saved.files += 1;
                self.saved.bytes += bytes_of(kind);
                (None, if stamp.is_recent { UNSURE } else { stamp_of(name, stamp.digest) })
            }
        })
    }

    /// Stores a file or a link, and returns its node. Returns `None` if it cannot be read.
    fn read(&mut self, path: PathBuf, kind: &ItemKind) -> Result<Option<Node>> {
        let Ok(bytes) = (self.read)(&path, kind) else {
            self.saved.files -= 1;
            self.saved.bytes -= bytes_of(kind);
            self.saved.skipped.push((path, Unsaved::Unreadable));
            return Ok(None);
        };
        let content = self.vault.put(&bytes)?;
        Ok(Some(match *kind {
            ItemKind::File { permissions, .. } => Node::File { permissions, content },
            _ => Node::Link(content),
        }))
    }
}

fn bytes_of(kind: &ItemKind) -> u64 {
    if let ItemKind::File { bytes, .. } = kind { *bytes } else { 0 }
}

fn stamp_of(name: &OsStr, state: impl Hash) -> [u8; 8] {
    let mut digest = DefaultHasher::new();
    (name, state).hash(&mut digest);
    digest.finish().to_le_bytes()
}
