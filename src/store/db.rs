//! `state.db`: opening it, migrating it, and transactions on it from many processes.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, Transaction, TransactionBehavior};

use crate::config::{Paths, waits};
use crate::model::error::{Doing, Error, Result, bail, error};

/// Version `n` is what the first `n` of these leave. A released one is never edited.
const MIGRATIONS: &[&str] = &[include_str!("schema/1.sql")];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Durability {
    /// Each commit reaches the disk: for the server, which acknowledges requests.
    Synced,
    /// A power cut may lose the last commits, but harms none before them.
    Ordered,
}

pub struct Db {
    path: PathBuf,
    bell: PathBuf,
    durability: Durability,
    idle: Mutex<Vec<Connection>>,
}

impl Db {
    /// The file in the state folder that a writer opens and closes after a commit, to wake the server.
    pub const BELL: &str = "changed";

    pub fn new(paths: &Paths, durability: Durability) -> Self {
        Self {
            path: paths.state().join("state.db"),
            bell: paths.state().join(Self::BELL),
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
            let _ = File::options().create(true).append(true).open(&self.bell);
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
        // It holds the variables that the user let through. Closing any descriptor of an existing database would
        // drop SQLite's locks on it, so only a new file is opened here.
        let _ = File::options().create_new(true).write(true).mode(0o600).open(&self.path);
        let mut connection = Connection::open(&self.path).doing(format_args!("open {}", self.path.display()))?;
        connection.busy_timeout(Duration::from_secs(15))?;
        connection.set_prepared_statement_cache_capacity(64);
        // With the server down, every short-lived process would otherwise checkpoint and sync as it exits.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, self.durability == Durability::Ordered)?;
        connection.pragma_update(
            None,
            "synchronous",
            if self.durability == Durability::Synced { "FULL" } else { "NORMAL" },
        )?;
        if version(&connection)? != MIGRATIONS.len() {
            self.migrate(&mut connection)?;
        }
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
    Ok(connection.pragma_query_value(None, "user_version", |row| row.get(0))?)
}

pub fn quick_check(connection: &Connection) -> Result<()> {
    match connection.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))? {
        verdict if verdict == "ok" => Ok(()),
        verdict => bail!(Failed, "the database is damaged: {verdict}"),
    }
}

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        error!(Failed, "cannot use yog's database: {cause}; `yog doctor` says more")
    }
}
