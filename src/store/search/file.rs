//! A SQLite file of the cache, which holds nothing that cannot be made again.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, ErrorCode};

use crate::model::error::{Error, Result, error};
use crate::store::sql::{Sql, first};

pub struct File {
    connection: Connection,
    path: PathBuf,
}

impl File {
    pub fn open(path: &Path, schema: &str) -> Result<Self> {
        Ok(Self { connection: connect(path, schema).map_err(|cause| explain(path, &cause))?, path: path.to_owned() })
    }

    /// Runs `change` as one transaction, which an error rolls back.
    pub fn write(&mut self, change: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let transaction = self.connection.unchecked_transaction().map_err(|cause| explain(&self.path, &cause))?;
        change(self)?;
        self.with(|_| transaction.commit())
    }
}

impl Sql for File {
    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&self.connection).map_err(|cause| explain(&self.path, &cause))
    }
}

fn explain(path: &Path, cause: &rusqlite::Error) -> Error {
    error!(Failed, "cannot use {}: {cause}; if it is damaged, yog makes it again", path.display())
}

fn connect(path: &Path, schema: &str) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")?;
    connection.execute_batch(schema)?;
    Ok(connection)
}

/// Whether the file itself is at fault. A lock, a full disk or a lack of rights is no damage.
pub fn is_damaged(path: &Path, schema: &str) -> bool {
    match connect(path, schema).and_then(|db| db.query_row("PRAGMA integrity_check(1)", [], first::<String>)) {
        Ok(verdict) => verdict != "ok",
        // SQLite has no code of its own for a table that is missing or has other columns.
        Err(cause) => matches!(
            cause.sqlite_error_code(),
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown)
        ),
    }
}

pub fn remove_files(path: &Path) {
    for extension in ["db", "db-wal", "db-shm"] {
        let _ = std::fs::remove_file(path.with_extension(extension));
    }
}
