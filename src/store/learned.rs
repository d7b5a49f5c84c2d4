//! What is known of each model beyond yog's table: the window that the operator set, and what its server has said.

use std::time::Duration;

use rusqlite::Connection;

use super::sql::{Json, Sql, first, json};
use crate::model::error::Result;
use crate::model::name::ProviderName;
use crate::model::time::Usec;
use crate::model::window::Learned;

/// How long a server's word is believed. A local server may be started again with another window, and a hosted one
/// gains features.
const LIFETIME: Duration = Duration::from_secs(86400);

pub fn set_window(db: &Connection, provider: &ProviderName, model: &str, tokens: Option<u32>) -> Result<()> {
    match tokens {
        Some(tokens) => db.run("INSERT OR REPLACE INTO windows VALUES (?, ?, ?)", (provider, model, tokens)),
        None => db.run("DELETE FROM windows WHERE provider = ? AND model = ?", (provider, model)),
    }
    .map(drop)
}

pub fn window(db: &Connection, provider: &ProviderName, model: &str) -> Result<Option<u32>> {
    db.one("SELECT tokens FROM windows WHERE provider = ? AND model = ?", (provider, model), first)
}

pub fn get(db: &Connection, url: &str, model: &str) -> Result<Learned> {
    let sql = "SELECT learned FROM learned WHERE url = ? AND model = ? AND at > ?";
    Ok(db.one(sql, (url, model, Usec::now().before(LIFETIME)), |row| json(row, "learned"))?.unwrap_or_default())
}

pub fn put(db: &Connection, url: &str, model: &str, learned: &Learned) -> Result<()> {
    db.run("INSERT OR REPLACE INTO learned VALUES (?, ?, ?, ?)", (url, model, Usec::now(), Json(learned))).map(drop)
}

/// Forgets what a server has said, so that it is asked again after the operator has changed something about it.
pub fn forget(db: &Connection, url: &str) -> Result<()> {
    db.run("DELETE FROM learned WHERE url = ?", [url]).map(drop)
}
