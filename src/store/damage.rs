//! Reading tables in which a row may be damaged, that is, hold a value that cannot be decoded.
//!
//! One such row must not keep yog from serving the others.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, OnceLock};

use rusqlite::types::{FromSql, ValueRef};
use rusqlite::{Connection, Params, Row};
use serde::de::DeserializeOwned;

use super::sql::{Json, Sql};
use crate::model::error::{Error, Result, error};
use crate::model::text::one_line;

/// One kind of row. It runs queries, and names any damaged row that they meet.
pub struct Rows {
    /// What a row stands for, such as "job".
    pub noun: &'static str,
    /// The column that names a row. Each query must select it.
    pub key: &'static str,
}

impl Rows {
    /// Reads a query's first row. If that is damaged, the error says which row it is and what is wrong.
    pub fn get<T>(
        &self,
        db: &Connection,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        db.one(sql, params, |row| self.decode(row, read))?.transpose()
    }

    /// Reads a query's first sound row. A damaged one counts as missing, with a warning in the journal.
    pub fn find<T>(
        &self,
        db: &Connection,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.page(db, sql, params, 1, read)?.pop())
    }

    /// Reads a query's rows. A damaged one is left out, with a warning in the journal.
    pub fn list<T>(
        &self,
        db: &Connection,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.page(db, sql, params, u32::MAX, read)
    }

    /// Does what [`Self::list`] does, up to `limit` sound rows.
    ///
    /// SQL's `LIMIT` would count the damaged rows too, and a short page looks like the last one.
    pub fn page<T>(
        &self,
        db: &Connection,
        sql: &str,
        params: impl Params,
        limit: u32,
        mut read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut statement = db.prepare_cached(sql)?;
        let mut rows = statement.query(params)?;
        let mut sound = Vec::new();
        while sound.len() < limit as usize
            && let Some(row) = rows.next()?
        {
            match self.decode(row, &mut read)? {
                Ok(value) => sound.push(value),
                Err(damage) => warn_once(damage),
            }
        }
        Ok(sound)
    }

    /// Runs `read`. The inner error is damage to the row, and the outer one is a fault of the query.
    fn decode<T>(
        &self,
        row: &Row<'_>,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Result<T>> {
        let damage = match read(row) {
            Ok(value) => return Ok(Ok(value)),
            Err(cause) => describe(row, cause)?,
        };
        let name = match row.get_ref(self.key)? {
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => one_line(&String::from_utf8_lossy(bytes), 200),
            other => format!("{other:?}"),
        };
        Ok(Err(error!(Failed, "{} {name} is damaged: {damage}", self.noun)))
    }
}

/// Logs a damaged row the first time that this process meets it. Some lists are read at every event.
fn warn_once(damage: Error) {
    static LOGGED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if LOGGED.lock().expect("nothing panics under it").insert(damage.message.clone()) {
        log::warn!("Left out a row, because {damage}");
    }
}

/// Says which column could not be decoded, and why. An error of any other kind is passed on.
fn describe(row: &Row<'_>, cause: rusqlite::Error) -> rusqlite::Result<String> {
    let (position, why) = match cause {
        rusqlite::Error::FromSqlConversionFailure(position, _, why) => (position, why.to_string()),
        rusqlite::Error::InvalidColumnType(position, _, found) => (position, format!("its type is {found}")),
        rusqlite::Error::IntegralValueOutOfRange(position, number) => (position, format!("{number} is out of range")),
        rusqlite::Error::Utf8Error(position, why) => (position, why.to_string()),
        other => return Err(other),
    };
    // rusqlite does not know the position of a value that was taken with `get_ref`.
    let column = row.as_ref().column_name(position).map_or_else(|_| "a value".into(), |name| format!("`{name}`"));
    Ok(format!("{column} in state.db cannot be read ({})", one_line(&why, 200)))
}

/// The position of each column in one select list, which is looked up once in a process.
///
/// rusqlite finds a name by asking SQLite for the name of every column before it, at each read. For a wide row, that
/// takes longer than the query.
pub struct Positions(OnceLock<HashMap<String, usize>>);

impl Positions {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    fn of(&self, row: &Row<'_>, column: &str) -> rusqlite::Result<usize> {
        let positions = self.0.get_or_init(|| {
            let mut positions = HashMap::new();
            for (position, name) in row.as_ref().column_names().into_iter().enumerate() {
                positions.insert(name.to_owned(), position);
            }
            positions
        });
        positions.get(column).copied().ok_or_else(|| rusqlite::Error::InvalidColumnName(column.into()))
    }
}

/// Reads as much of a row as can be decoded, and notes what could not be.
pub struct PartialRow<'a> {
    row: &'a Row<'a>,
    positions: &'a Positions,
    damage: Option<String>,
}

impl<'a> PartialRow<'a> {
    /// Every row that is read with `positions` must come from the same select list.
    pub fn new(row: &'a Row<'a>, positions: &'a Positions) -> Self {
        Self { row, positions, damage: None }
    }

    /// Reads a column without which the row is of no use.
    pub fn required<T: FromSql>(&self, column: &str) -> rusqlite::Result<T> {
        self.row.get(self.positions.of(self.row, column)?)
    }

    /// Reads a column. A damaged value reads as the type's default.
    pub fn get<T: FromSql + Default>(&mut self, column: &str) -> rusqlite::Result<T> {
        match self.required(column) {
            Ok(value) => Ok(value),
            Err(cause) => {
                let damage = describe(self.row, cause)?;
                self.damage.get_or_insert(damage);
                Ok(T::default())
            }
        }
    }

    /// Reads a column that holds JSON. NULL and a damaged value read as the type's default.
    pub fn json<T: DeserializeOwned + Default>(&mut self, column: &str) -> rusqlite::Result<T> {
        let stored: Option<Json<Option<T>>> = self.get(column)?;
        Ok(stored.and_then(|Json(value)| value).unwrap_or_default())
    }

    /// Says what is wrong with the first damaged column that was read.
    pub fn into_damage(self) -> Option<String> {
        self.damage
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::sql::json;

    const THINGS: Rows = Rows { noun: "thing", key: "name" };
    const ALL: &str = "SELECT name, size FROM things ORDER BY name";

    fn things() -> Connection {
        let db = Connection::open_in_memory().unwrap();
        let sql = "CREATE TABLE things (name, size);
                   INSERT INTO things VALUES ('a', '1'), ('b', '{'), ('c', x'00'), ('d', CAST(x'ff' AS TEXT)),
                                             ('e', '5'), ('f', '6')";
        db.execute_batch(sql).unwrap();
        db
    }

    fn size(row: &Row<'_>) -> rusqlite::Result<u32> {
        json(row, "size")
    }

    #[test]
    fn damaged_rows_are_left_out_and_do_not_shorten_a_page() {
        assert_eq!(THINGS.list(&things(), ALL, [], size), Ok(vec![1, 5, 6]));
        assert_eq!(THINGS.page(&things(), ALL, [], 2, size), Ok(vec![1, 5]));
    }

    #[test]
    fn getting_a_damaged_row_names_it_and_its_column() {
        for name in ["b", "c", "d"] {
            let cause = THINGS.get(&things(), "SELECT * FROM things WHERE name = ?", [name], size).unwrap_err();
            assert!(cause.message.starts_with(&format!("thing {name} is damaged: `size` in state.db")), "{cause}");
        }
    }

    #[test]
    fn a_fault_of_the_query_is_not_taken_for_damage() {
        assert!(THINGS.list(&things(), ALL, [], |row| json::<u32>(row, "weight")).is_err());
        let positions = Positions::new();
        assert!(things().all(ALL, [], |row| PartialRow::new(row, &positions).json::<u32>("weight")).is_err());
    }
}
