//! Single values that verbs set.

use std::marker::PhantomData;

use rusqlite::Connection;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::sql::{Json, Sql, json};
use crate::model::error::Result;
use crate::model::lookup::EmbeddingModel;
use crate::model::spend::{Armed, Usd};
use crate::model::web::Access;

pub struct Setting<T>(&'static str, PhantomData<T>);

pub const CEILING: Setting<Usd> = Setting::named("ceiling");
pub const MONITOR: Setting<Armed> = Setting::named("monitor");
pub const EMBEDDING: Setting<EmbeddingModel> = Setting::named("embedding");
/// It is absent while the web view is off.
pub const WEB: Setting<Access> = Setting::named("web");
/// Whether the server has found a `notify.command` in force since it last found none.
pub const NOTIFYING: Setting<bool> = Setting::named("notifying");

impl<T: Serialize + DeserializeOwned> Setting<T> {
    pub(super) const fn named(name: &'static str) -> Self {
        Self(name, PhantomData)
    }

    pub fn get(&self, db: &Connection) -> Result<Option<T>> {
        Ok(db.one("SELECT value FROM settings WHERE name = ?", [self.0], |row| json(row, "value"))?.flatten())
    }

    pub fn set(&self, db: &Connection, value: Option<&T>) -> Result<()> {
        db.run("INSERT OR REPLACE INTO settings VALUES (?, ?)", (self.0, Json(value))).map(drop)
    }
}
