//! `state.db`: opening it, migrating it, and transactions on it from many processes.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior};

use super::sql::first;
use crate::config::{Paths, waits};
use crate::model::error::{Doing, Error, Result, bail, error};
use crate::model::text::one_line;

/// Version `n` is what the first `n` of these leave. A released one is never edited.
const MIGRATIONS: &[&str] = &[include_str!("schema/1.sql"), include_str!("schema/2.sql")];

const IF_DAMAGED: &str = "yog never replaces it. Stop yog and move state.db* aside, then restore a backup if you have \
                          one; without it, conversations stay but get new handles";
const IF_READ_ONLY: &str = "make yog's state folder and its files writable";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Durability {
    /// Each commit reaches the disk: for the server, which acknowledges requests.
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
        self.with(|connection| query(connection))
    }

    /// Runs `change` as one transaction, which an error rolls back.
    pub fn write<T>(&self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let (value, changed) = self.with(|connection| {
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

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let idle = || self.idle.lock().expect("nothing panics under it");
        let known = idle().pop();
        let mut connection = known.map_or_else(|| self.open(), Ok)?;
        let result = work(&mut connection);
        if idle().len() < 4 {
            idle().push(connection);
        }
        result
    }

    fn open(&self) -> Result<Connection> {
        let is_empty = || self.path.metadata().map(|file| file.len() == 0);
        if let Ok(false) = is_empty() {
            let connection = self.connect()?;
            if version(&connection)? == MIGRATIONS.len() {
                return Ok(connection);
            }
        }
        let what = format!("open {}", self.path.display());
        let _one_maker = File::open(self.change_file.with_file_name(""))
            .and_then(|folder| folder.lock().map(|()| folder))
            .doing(&what)?;
        let is_new = match is_empty() {
            // SQLite would take it for a new one, and delete the log that may hold its data.
            Ok(true) => bail!(Failed, "{} is damaged: it is empty; {IF_DAMAGED}", self.path.display()),
            Ok(false) => false,
            // It holds the variables that the user let through.
            Err(_) => {
                File::options().create_new(true).write(true).mode(0o600).open(&self.path).map(|_| true).doing(&what)?
            }
        };
        let opened = self.connect().and_then(|mut connection| self.migrate(&mut connection).map(|()| connection));
        if opened.is_err() && is_new {
            let _ = std::fs::remove_file(&self.path);
        }
        opened
    }

    fn connect(&self) -> Result<Connection> {
        let connection = Connection::open(&self.path)?;
        // SQLite falls back to reading, and this connection would go on so after the cause is gone.
        if connection.is_readonly(rusqlite::MAIN_DB)? {
            bail!(Failed, "{} is read-only; {IF_READ_ONLY}", self.path.display());
        }
        connection.busy_timeout(Duration::from_secs(15))?;
        connection.set_prepared_statement_cache_capacity(64);
        // With the server down, every short-lived process would otherwise checkpoint and sync as it exits.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, self.durability == Durability::Ordered)?;
        connection.pragma_update(
            None,
            "synchronous",
            if self.durability == Durability::Synced { "FULL" } else { "NORMAL" },
        )?;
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
        missing.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
        transaction.pragma_update(None, "user_version", MIGRATIONS.len())?;
        Ok(transaction.commit()?)
    }
}

fn version(connection: &Connection) -> Result<usize> {
    Ok(connection.pragma_query_value(None, "user_version", first)?)
}

pub fn quick_check(connection: &Connection) -> Result<()> {
    match connection.query_row("PRAGMA quick_check(1)", [], first::<String>)? {
        verdict if verdict == "ok" => Ok(()),
        verdict => bail!(Failed, "state.db is damaged: {}; {IF_DAMAGED}", one_line(&verdict, 200)),
    }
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
