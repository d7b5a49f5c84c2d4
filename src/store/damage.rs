//! Reading tables in which a row may be damaged, that is, hold a value that cannot be decoded.
//!
//! One such row must not keep yog from serving the others.

use std::collections::BTreeSet;
use std::sync::Mutex;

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

/// Reads as much of a row as can be decoded, and notes what could not be.
///
/// It is fastest when the columns are read in the order in which they were selected.
pub struct PartialRow<'a> {
    row: &'a Row<'a>,
    /// The position after that of the column which was read last.
    next: usize,
    damage: Option<String>,
}

impl<'a> PartialRow<'a> {
    pub fn new(row: &'a Row<'a>) -> Self {
        Self { row, next: 0, damage: None }
    }

    /// Finds a column, searching from the one that was read last.
    ///
    /// rusqlite searches from the first column at each read, so its time grows with the square of a row's width.
    fn position(&mut self, column: &str) -> rusqlite::Result<usize> {
        let statement = self.row.as_ref();
        let mut position = self.next;
        while let Ok(name) = statement.column_name(position) {
            if name == column {
                self.next = position + 1;
                return Ok(position);
            }
            position += 1;
        }
        statement.column_index(column)
    }

    /// Reads a column without which the row is of no use.
    pub fn required<T: FromSql>(&mut self, column: &str) -> rusqlite::Result<T> {
        self.row.get(self.position(column)?)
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
    fn a_partial_row_is_read_in_any_order_and_keeps_its_first_damage() {
        let read = |row: &Row<'_>| {
            let mut row = PartialRow::new(row);
            let values: [u32; 4] = [row.get("b")?, row.json("d")?, row.get("c")?, row.get("a")?];
            Ok((values, row.into_damage().unwrap()))
        };
        let (values, damage) = things().one("SELECT 1 AS a, 2 AS b, -3 AS c, '{' AS d", [], read).unwrap().unwrap();
        assert_eq!(values, [2, 0, 0, 1]);
        assert!(damage.starts_with("`d` in state.db cannot be read"), "{damage}");
    }

    #[test]
    fn a_fault_of_the_query_is_not_taken_for_damage() {
        assert!(THINGS.list(&things(), ALL, [], |row| json::<u32>(row, "weight")).is_err());
        assert!(things().all(ALL, [], |row| PartialRow::new(row).json::<u32>("weight")).is_err());
    }
}
