//! Content-addressed files, each with a handle. The same content gets the same handle.

use std::collections::HashSet;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use rusqlite::Connection;
use sha2::{Digest, Sha256};

use super::sql::{Sql, first};
use super::{Db, handles, jobs};
use crate::config::Paths;
use crate::model::error::{Doing, Result};
use crate::model::handle::{Handle, Kind};
use crate::model::page::Blob;
use crate::model::time::Usec;

pub fn put(paths: &Paths, db: &Db, chunks: impl Iterator<Item = Result<Vec<u8>>>) -> Result<Handle> {
    store(paths, db, chunks, None)
}

/// Stores a blob that lasts as long as the agent's conversation.
pub fn put_kept(paths: &Paths, db: &Db, agent: Handle, bytes: Vec<u8>) -> Result<Handle> {
    store(paths, db, std::iter::once(Ok(bytes)), Some(agent))
}

fn store(
    paths: &Paths,
    db: &Db,
    chunks: impl Iterator<Item = Result<Vec<u8>>>,
    owner: Option<Handle>,
) -> Result<Handle> {
    let what = format!("store a blob in {}", paths.blobs().display());
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(paths.blobs()).doing(&what)?;
    let mut file = tempfile::NamedTempFile::new_in(paths.blobs()).doing(&what)?;
    let mut hash = Sha256::new();
    let mut size = 0;
    for chunk in chunks {
        let chunk = chunk?;
        hash.update(&chunk);
        size += chunk.len();
        file.write_all(&chunk).doing(&what)?;
    }
    let sha256 = format!("{:x}", hash.finalize());
    // The file is renamed inside the transaction, so that pruning cannot remove it before its row is written.
    db.write(|db| {
        file.persist(paths.blobs().join(&sha256)).doing(&what)?;
        let known =
            db.one("UPDATE blobs SET used = ? WHERE sha256 = ? RETURNING handle", (Usec::now(), &sha256), first)?;
        let handle = match known {
            Some(handle) => handle,
            None => handles::mint(db, Kind::Blob)?,
        };
        db.run("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?, ?)", (handle, &sha256, size, Usec::now()))?;
        if let Some(agent) = owner {
            db.run("INSERT OR IGNORE INTO kept VALUES (?, ?)", (agent, handle))?;
        }
        Ok(handle)
    })
}

/// Returns the blob, if it is a part of the agent's conversation.
pub fn kept(db: &Connection, agent: Handle, blob: Handle) -> Result<Option<Blob>> {
    let is_kept = db.exists("SELECT 1 FROM kept WHERE agent = ? AND blob = ?", (agent, blob))?;
    if is_kept { get(db, blob) } else { Ok(None) }
}

pub fn get(db: &Connection, handle: Handle) -> Result<Option<Blob>> {
    db.one("SELECT sha256, size FROM blobs WHERE handle = ?", [handle], |row| {
        Ok(Blob { handle, sha256: row.get("sha256")?, size: row.get("size")? })
    })
}

pub fn path(paths: &Paths, blob: &Blob) -> PathBuf {
    paths.blobs().join(&blob.sha256)
}

pub fn open(paths: &Paths, blob: &Blob) -> Result<File> {
    File::open(path(paths, blob)).doing(format_args!("read the blob {}", blob.handle))
}

/// Removes the blobs last stored before `time`, and the oldest of the rest past `most_bytes`. Those that a
/// conversation keeps are neither removed nor counted.
pub fn prune(paths: &Paths, db: &Connection, time: Usec, most_bytes: u64) -> Result<()> {
    let sql = "DELETE FROM blobs WHERE handle IN (
                   SELECT handle FROM (
                       SELECT handle, used, sum(size) OVER (ORDER BY used DESC) - size AS newer FROM blobs
                       WHERE handle NOT IN (SELECT blob FROM kept)
                   ) WHERE used < ? OR newer >= ?
               ) RETURNING sha256";
    for sha256 in db.all(sql, (time, most_bytes.min(i64::MAX as u64)), first::<String>)? {
        let _ = std::fs::remove_file(paths.blobs().join(sha256));
    }
    Ok(())
}

pub fn kept_by(db: &Connection, agent: Handle) -> Result<Vec<Handle>> {
    db.all("SELECT blob FROM kept WHERE agent = ?", [agent], first)
}

/// Removes those of the blobs that no conversation keeps, and that hold no job's output.
pub fn remove_unused(paths: &Paths, db: &Connection, mut blobs: HashSet<Handle>) -> Result<()> {
    if blobs.is_empty() {
        return Ok(());
    }
    for used in jobs::blobs(db)? {
        blobs.remove(&used);
    }
    let sql =
        "DELETE FROM blobs WHERE handle = ?1 AND NOT EXISTS (SELECT 1 FROM kept WHERE blob = ?1) RETURNING sha256";
    for blob in blobs {
        if let Some(sha256) = db.one(sql, [blob], first::<String>)? {
            let _ = std::fs::remove_file(paths.blobs().join(sha256));
        }
    }
    Ok(())
}
