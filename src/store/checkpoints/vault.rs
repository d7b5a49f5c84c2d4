//! The files of one project's checkpoints: an SQLite database of compressed contents, each stored once.
//!
//! It shares nothing with the project's repository, so it outlasts whatever an agent does to that.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use sha2::{Digest, Sha256};

use super::listing::{self, Listing};
use crate::config::{Paths, waits};
use crate::model::checkpoint::{ContentId, Difference, Node};
use crate::model::error::{Doing, Error, Result, error};
use crate::store::sql::{Sql, first, path};

/// `seen` has what `stat` said of each folder's entries at the last scan, so that the next reads only what changed.
const SCHEMA: &str = "
    PRAGMA auto_vacuum = FULL;
    CREATE TABLE IF NOT EXISTS contents (id BLOB NOT NULL UNIQUE, bytes BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS seen (
        directory TEXT NOT NULL, folder BLOB NOT NULL, listing BLOB NOT NULL, stamps BLOB NOT NULL,
        UNIQUE (directory, folder)
    );
    PRAGMA user_version = 1;";

/// One process has a vault open at a time, so nothing is swept between being stored and being listed in `state.db`.
pub struct Vault {
    db: Connection,
    path: PathBuf,
    _lock: File,
}

impl Sql for Vault {
    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&self.db).doing(format_args!("use the checkpoints in {}", self.path.display()))
    }
}

impl Vault {
    pub fn open(paths: &Paths, project: &Path) -> Result<Self> {
        let path = paths.checkpoints(project);
        let what = format!("open the checkpoints in {}", path.display());
        let _lock =
            waits::on(format_args!("another checkpoint of {}", project.display()), || lock(&path)).doing(&what)?;
        let vault = Self { db: Connection::open(&path).doing(&what)?, path, _lock };
        vault.with(|db| {
            db.pragma_update(None, "secure_delete", "FAST")?;
            let version: u32 = db.pragma_query_value(None, "user_version", first)?;
            if version == 0 { db.execute_batch(SCHEMA) } else { Ok(()) }
        })?;
        Ok(vault)
    }

    /// Runs `change` as one transaction, which an error rolls back.
    pub(super) fn write<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = self.with(|_| self.db.unchecked_transaction())?;
        let value = change()?;
        self.with(|_| transaction.commit())?;
        Ok(value)
    }

    fn damaged(&self) -> Error {
        error!(Failed, "the checkpoints in {} are damaged or gone; remove that file to begin anew", self.path.display())
    }

    pub fn put(&self, bytes: &[u8]) -> Result<ContentId> {
        let id: ContentId = Sha256::digest(bytes).into();
        if !self.has(id)? {
            let packed = zstd::bulk::compress(bytes, 1).doing("compress a file")?;
            self.run("INSERT INTO contents VALUES (?, ?)", (id, packed))?;
        }
        Ok(id)
    }

    pub fn get(&self, id: ContentId) -> Result<Vec<u8>> {
        let packed: Option<Vec<u8>> = self.one("SELECT bytes FROM contents WHERE id = ?", [id], first)?;
        let bytes = packed.and_then(|packed| zstd::decode_all(&packed[..]).ok());
        bytes.filter(|bytes| Sha256::digest(bytes)[..] == id).ok_or_else(|| self.damaged())
    }

    pub(super) fn listing(&self, folder: ContentId) -> Result<Listing> {
        listing::decode(&self.get(folder)?).ok_or_else(|| self.damaged())
    }

    /// Lists every path that differs between two folders, each folder before what is in it.
    pub fn differences(&self, old: ContentId, new: ContentId) -> Result<Vec<Difference>> {
        let mut found = Vec::new();
        self.compare(Path::new(""), Some(Node::Folder(old)), Some(Node::Folder(new)), &mut found)?;
        Ok(found)
    }

    fn compare(&self, path: &Path, old: Option<Node>, new: Option<Node>, found: &mut Vec<Difference>) -> Result<()> {
        if old == new {
            return Ok(());
        }
        let difference = Difference { path: path.to_owned(), old, new };
        // If one side did not save this path, what is below it cannot be compared.
        if difference.unsaved().is_some() {
            found.push(difference);
            return Ok(());
        }
        if !matches!((old, new), (Some(Node::Folder(_)), Some(Node::Folder(_)))) {
            found.push(difference);
        }
        let mut entries: BTreeMap<OsString, [Option<Node>; 2]> = BTreeMap::new();
        for (side, node) in [old, new].into_iter().enumerate() {
            if let Some(Node::Folder(folder)) = node {
                for (name, inner) in self.listing(folder)? {
                    entries.entry(name).or_default()[side] = Some(inner);
                }
            }
        }
        for (name, [old, new]) in entries {
            self.compare(&path.join(name), old, new, found)?;
        }
        Ok(())
    }

    /// Removes all that the folders in `kept` do not hold. With none kept, the vault's file goes.
    pub fn sweep(self, kept: Vec<ContentId>) -> Result<()> {
        if kept.is_empty() {
            return std::fs::remove_file(&self.path).doing(format_args!("remove {}", self.path.display()));
        }
        let reachable = self.reachable(kept)?;
        self.write(|| {
            for id in self.all("SELECT id FROM contents", [], first::<ContentId>)? {
                if !reachable.contains(&id) {
                    self.run("DELETE FROM contents WHERE id = ?", [id])?;
                }
            }
            self.run("DELETE FROM seen WHERE listing NOT IN (SELECT id FROM contents)", [])?;
            for directory in self.all("SELECT DISTINCT directory FROM seen", [], |row| path(row, "directory"))? {
                if !directory.exists() {
                    self.forget(&directory)?;
                }
            }
            Ok(())
        })
    }

    /// Returns these folders and all that they hold, at any depth.
    fn reachable(&self, mut pending: Vec<ContentId>) -> Result<HashSet<ContentId>> {
        // A file can have the same content as a listing, so the folders that were visited are kept apart.
        let mut folders = HashSet::new();
        let mut contents = HashSet::new();
        while let Some(folder) = pending.pop() {
            // A folder that is lost already, as after the vault was removed, holds nothing.
            if !folders.insert(folder) || !self.has(folder)? {
                continue;
            }
            for (_, node) in self.listing(folder)? {
                match node {
                    Node::Folder(inner) => pending.push(inner),
                    Node::File { content, .. } | Node::Link(content) => {
                        contents.insert(content);
                    }
                    Node::Unsaved(..) => {}
                }
            }
        }
        contents.extend(folders);
        Ok(contents)
    }

    fn has(&self, id: ContentId) -> Result<bool> {
        self.exists("SELECT 1 FROM contents WHERE id = ?", [id])
    }

    /// Drops what the scans of a directory have left to speed the next one up.
    pub fn forget(&self, directory: &Path) -> Result<()> {
        self.run("DELETE FROM seen WHERE directory = ?", [directory.to_string_lossy()]).map(drop)
    }
}

/// Opens and locks a vault's file, which is made if it is missing.
fn lock(path: &Path) -> std::io::Result<File> {
    loop {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
        let file = File::options().create(true).append(true).mode(0o600).open(path)?;
        file.lock()?;
        // The lock's previous holder may have found the vault empty, and removed it.
        if file.metadata()?.nlink() > 0 {
            return Ok(file);
        }
    }
}
