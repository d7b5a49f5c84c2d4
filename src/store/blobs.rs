//! Content-addressed files, each with a handle. The same content gets the same one.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;

use rusqlite::Connection;
use sha2::{Digest, Sha256};

use super::sql::{Sql, first};
use super::{Db, handles};
use crate::config::Paths;
use crate::model::error::{Doing, Result};
use crate::model::handle::{Handle, Kind};
use crate::model::page::Blob;
use crate::model::time::Usec;

pub fn put(paths: &Paths, db: &Db, chunks: impl Iterator<Item = Result<Vec<u8>>>) -> Result<Handle> {
    let what = format!("store a blob in {}", paths.blobs().display());
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(paths.blobs()).doing(&what)?;
    let mut file = tempfile::NamedTempFile::new_in(paths.blobs()).doing(&what)?;
    let (mut hash, mut size) = (Sha256::new(), 0);
    for chunk in chunks {
        let chunk = chunk?;
        hash.update(&chunk);
        size += chunk.len();
        file.write_all(&chunk).doing(&what)?;
    }
    let sha256 = format!("{:x}", hash.finalize());
    // In the transaction, so that pruning cannot remove the file between the two.
    db.write(|db| {
        file.persist(paths.blobs().join(&sha256)).doing(&what)?;
        if let Some(known) =
            db.one("UPDATE blobs SET used = ? WHERE sha256 = ? RETURNING handle", (Usec::now(), &sha256), first)?
        {
            return Ok(known);
        }
        let handle = handles::mint(db, Kind::Blob)?;
        db.run("INSERT INTO blobs VALUES (?, ?, ?, ?)", (handle, &sha256, size, Usec::now())).map(|_| handle)
    })
}

pub fn get(db: &Connection, handle: Handle) -> Result<Option<Blob>> {
    db.one("SELECT sha256, size FROM blobs WHERE handle = ?", [handle], |row| {
        Ok(Blob { handle, sha256: row.get(0)?, size: row.get(1)? })
    })
}

pub fn open(paths: &Paths, blob: &Blob) -> Result<File> {
    File::open(paths.blobs().join(&blob.sha256)).doing(format_args!("read the blob {}", blob.handle))
}

/// Removes the blobs last stored before `time`, and the oldest of the rest past `most_bytes`.
pub fn prune(paths: &Paths, db: &Connection, time: Usec, most_bytes: u64) -> Result<()> {
    let sql = "DELETE FROM blobs WHERE used < ? OR handle IN (
                   SELECT handle FROM (SELECT handle, sum(size) OVER (ORDER BY used DESC) - size AS newer FROM blobs) WHERE newer >= ?
               ) RETURNING sha256";
    for sha256 in db.all(sql, (time, most_bytes.min(i64::MAX as u64)), first::<String>)? {
        let _ = std::fs::remove_file(paths.blobs().join(sha256));
    }
    Ok(())
}
