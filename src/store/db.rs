//! `state.db`: opening it, migrating it, and transactions on it from many processes.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior};

use super::sql::{Sql, first};
use crate::config::{Paths, waits};
use crate::model::error::{Doing, Error, Result, bail, error};
use crate::model::text::one_line;

/// The schema's version `n` is the result of the first `n` migrations. A released migration is never edited.
const MIGRATIONS: &[&str] = &[include_str!("schema/1.sql"), include_str!("schema/2.sql")];

const IF_DAMAGED: &str = "yog never replaces it. Stop yog and move state.db* aside, then restore a backup if you have \
                          one; without it, conversations stay but get new handles";
const IF_READ_ONLY: &str = "make yog's state folder and its files writable";

const MOST_IDLE_CONNECTIONS: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Durability {
    /// Each commit reaches the disk. The server needs that, because it acknowledges requests.
    Synced,
    /// A power cut may lose the last commits, but harms none before them.
    Ordered,
}

pub struct Db {
    path: PathBuf,
    change_file: PathBuf,
    durability: Durability,
    idle: Mutex<Vec<Connection>>,
}

impl Db {
    /// The file in the state folder that a writer opens and closes after a commit, to wake the server.
    pub const CHANGE_FILE: &str = "changed";

    pub fn new(paths: &Paths, durability: Durability) -> Self {
        Self {
            path: paths.state().join("state.db"),
            change_file: paths.state().join(Self::CHANGE_FILE),
            durability,
            idle: Mutex::default(),
        }
    }

    pub fn read<T>(&self, query: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.with_connection(|connection| query(connection))
    }

    /// Runs `change` as one transaction, which an error rolls back.
    pub fn write<T>(&self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let (value, changed) = self.with_connection(|connection| {
            let before = connection.total_changes();
            let begin = || Transaction::new_unchecked(connection, TransactionBehavior::Immediate);
            let transaction = waits::on("another writer of state.db", begin)?;
            let value = change(&transaction)?;
            transaction.commit()?;
            Ok((value, connection.total_changes() != before))
        })?;
        if changed {
            // The commit stands either way, and the server also reads the changes at its next event.
            let _ = File::options().create(true).append(true).open(&self.change_file);
        }
        Ok(value)
    }

    /// Lends `work` an idle connection, or a new one if none is idle.
    fn with_connection<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let idle = || self.idle.lock().expect("nothing panics under it");
        let known = idle().pop();
        let mut connection = match known {
            Some(connection) => connection,
            None => self.open()?,
        };
        let result = work(&mut connection);
        if idle().len() < MOST_IDLE_CONNECTIONS {
            idle().push(connection);
        }
        result
    }

    fn open(&self) -> Result<Connection> {
        if self.path.metadata().is_ok_and(|file| file.len() > 0) {
            let connection = self.connect()?;
            if version(&connection)? == MIGRATIONS.len() {
                return Ok(connection);
            }
        }
        self.create_or_migrate()
    }

    /// Brings the database to the current version. A lock on the state folder lets one process do so at a time.
    fn create_or_migrate(&self) -> Result<Connection> {
        let what = format!("open {}", self.path.display());
        let folder = File::open(self.path.with_file_name("")).doing(&what)?;
        folder.lock().doing(&what)?;
        let is_new = match self.path.metadata() {
            // SQLite would take an empty file for a new database, and delete the log that may hold its data.
            Ok(file) if file.len() == 0 => {
                bail!(Failed, "{} is damaged: it is empty; {IF_DAMAGED}", self.path.display())
            }
            Ok(_) => false,
            Err(_) => true,
        };
        if is_new {
            // Only the user may read it, because it holds the variables that they let through.
            File::options().create_new(true).write(true).mode(0o600).open(&self.path).doing(&what)?;
        }
        let opened = self.connect().and_then(|mut connection| self.migrate(&mut connection).map(|()| connection));
        if opened.is_err() && is_new {
            let _ = std::fs::remove_file(&self.path);
        }
        opened
    }

    fn connect(&self) -> Result<Connection> {
        let connection = Connection::open(&self.path)?;
        // SQLite falls back to read-only, and this connection would stay so after the cause is gone.
        if connection.is_readonly(rusqlite::MAIN_DB)? {
            bail!(Failed, "{} is read-only; {IF_READ_ONLY}", self.path.display());
        }
        connection.busy_timeout(Duration::from_secs(15))?;
        connection.set_prepared_statement_cache_capacity(64);
        // With the server down, every short-lived process would otherwise checkpoint and sync as it exits.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, self.durability == Durability::Ordered)?;
        let synchronous = match self.durability {
            Durability::Synced => "FULL",
            Durability::Ordered => "NORMAL",
        };
        connection.pragma_update(None, "synchronous", synchronous)?;
        // A deleted agent's text must not stay in free pages.
        connection.pragma_update(None, "secure_delete", "ON")?;
        Ok(connection)
    }

    fn migrate(&self, connection: &mut Connection) -> Result<()> {
        connection.pragma_update(None, "journal_mode", "WAL")?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let found = version(&transaction)?;
        let Some(missing) = MIGRATIONS.get(found..) else {
            bail!(
                Failed,
                "{} has format {found}, from a newer yog; this one knows up to {}. Upgrade yog",
                self.path.display(),
                MIGRATIONS.len()
            );
        };
        for migration in missing {
            transaction.execute_batch(migration)?;
        }
        transaction.pragma_update(None, "user_version", MIGRATIONS.len())?;
        Ok(transaction.commit()?)
    }
}

fn version(connection: &Connection) -> Result<usize> {
    Ok(connection.pragma_query_value(None, "user_version", first)?)
}

/// Empties the write-ahead log, which has earlier versions of the pages that have changed.
pub fn empty_log(db: &impl Sql) -> Result<()> {
    db.one("PRAGMA wal_checkpoint(TRUNCATE)", [], first::<u8>).map(drop)
}

/// Fails if SQLite finds the database's structure damaged.
pub fn quick_check(connection: &Connection) -> Result<()> {
    let finding: String = connection.query_row("PRAGMA quick_check(1)", [], first)?;
    if finding != "ok" {
        bail!(Failed, "state.db is damaged: {}; {IF_DAMAGED}", one_line(&finding, 200));
    }
    Ok(())
}

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        let remedy = match cause.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => "make room on the disk",
            Some(ErrorCode::SystemIoFailure) => "the disk may be full, and `yog doctor` says more",
            Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen) => IF_READ_ONLY,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => IF_DAMAGED,
            _ => "`yog doctor` says more",
        };
        error!(Failed, "cannot use state.db: {cause}; {remedy}")
    }
}
