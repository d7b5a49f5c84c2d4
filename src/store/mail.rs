//! The intent to deliver a staged letter. With it, a crash neither loses a letter nor sends it twice.

use rusqlite::Connection;

use super::sql::{Sql, first};
use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::model::time::Usec;

pub struct Intent {
    pub key: String,
    pub sender: String,
}

pub fn is_known(db: &Connection, key: &str) -> Result<bool> {
    db.exists("SELECT 1 FROM mail WHERE key = ?", [key])
}

pub fn intend(db: &Connection, key: &str, agent: Handle, sender: &str) -> Result<()> {
    db.run("INSERT OR IGNORE INTO mail (key, agent, sender, at) VALUES (?, ?, ?, ?)", (key, agent, sender, Usec::now()))
        .map(drop)
}

/// Lists an agent's letters that may still lack their delivery or their driver, oldest first.
pub fn unsettled(db: &Connection, agent: Handle) -> Result<Vec<Intent>> {
    let sql = "SELECT key, sender FROM mail WHERE agent = ? AND NOT settled ORDER BY rowid";
    db.all(sql, [agent], |row| Ok(Intent { key: row.get("key")?, sender: row.get("sender")? }))
}

pub fn agents_with_unsettled(db: &Connection) -> Result<Vec<Handle>> {
    db.all("SELECT DISTINCT agent FROM mail WHERE NOT settled", [], first)
}

/// Notes that the letters are delivered, and that the agent has been woken for them.
pub fn settle(db: &Connection, agent: Handle, letters: &[Intent]) -> Result<()> {
    super::changes::touch(db, agent)?;
    for letter in letters {
        db.run("UPDATE mail SET settled = 1 WHERE key = ?", [&letter.key])?;
    }
    Ok(())
}

pub fn forget_before(db: &Connection, time: Usec) -> Result<()> {
    db.run("DELETE FROM mail WHERE settled AND at < ?", [time]).map(drop)
}
