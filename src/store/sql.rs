//! yog's types as SQL values, and short forms of the usual statements.

use std::path::PathBuf;

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use rusqlite::{Connection, OptionalExtension, Params, Row, RowIndex};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::model::name::{AgentId, ContextName, ProviderName, TaskId, WorkspaceName};
use crate::model::time::Usec;

pub trait Sql {
    /// Lends the connection. The error names this file, and what to do about it.
    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T>;

    /// Runs a statement, and returns the number of rows that it changed.
    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.with(|db| db.prepare_cached(sql)?.execute(params))
    }

    /// Whether a query has any row.
    fn exists(&self, sql: &str, params: impl Params) -> Result<bool> {
        self.with(|db| db.prepare_cached(sql)?.exists(params))
    }

    /// Reads a query's first row, if it has one.
    fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        self.with(|db| db.prepare_cached(sql)?.query_row(params, read).optional())
    }

    /// Reads all of a query's rows, and fails if one cannot be decoded. [`super::damage::Rows`] goes on without it.
    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.with(|db| db.prepare_cached(sql)?.query_map(params, read)?.collect())
    }
}

/// A bare connection is one to `state.db`.
impl Sql for Connection {
    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        Ok(work(self)?)
    }
}

/// Reads the column of a query that has only one.
pub fn first<T: FromSql>(row: &Row<'_>) -> rusqlite::Result<T> {
    row.get(0)
}

/// Reads a column that holds a path as text.
pub fn path(row: &Row<'_>, column: impl RowIndex) -> rusqlite::Result<PathBuf> {
    row.get::<_, String>(column).map(PathBuf::from)
}

/// Reads a column that holds JSON. NULL reads as JSON's null.
pub fn json<T: DeserializeOwned>(row: &Row<'_>, column: impl RowIndex) -> rusqlite::Result<T> {
    row.get(column).map(|Json(value)| value)
}

/// Reads a column that holds one word of an enum.
pub fn word<T: clap::ValueEnum>(row: &Row<'_>, column: impl RowIndex) -> rusqlite::Result<T> {
    row.get(column).map(|Word(value)| value)
}

/// A value that is stored as one word of an enum.
pub struct Word<T>(pub T);

impl<T: clap::ValueEnum> FromSql for Word<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        T::from_str(value.as_str()?, false).map(Self).map_err(|cause| FromSqlError::Other(cause.into()))
    }
}

/// A value that is stored as JSON.
pub struct Json<T>(pub T);

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let text = value.as_str_or_null()?.unwrap_or("null");
        serde_json::from_str(text).map(Self).map_err(|cause| FromSqlError::Other(cause.into()))
    }
}

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        serde_json::to_string(&self.0)
            .map_err(|cause| rusqlite::Error::ToSqlConversionFailure(cause.into()))?
            .into_sql(to)
    }
}

macro_rules! stored_as_text {
    ($($type:ty),+) => {$(
        impl ToSql for $type {
            fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
                self.as_str().to_sql(to)
            }
        }

        impl FromSql for $type {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                value.as_str()?.parse().map_err(|cause| FromSqlError::Other(Box::new(cause)))
            }
        }
    )+};
}
stored_as_text!(Handle, AgentId, ContextName, ProviderName, TaskId, WorkspaceName);

impl ToSql for Usec {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(to)
    }
}

impl FromSql for Usec {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_i64().map(Self)
    }
}
