//! Every action happens once, wherever the server is killed inside it, and one that is slow or fails holds up no other.

mod cases;
mod crashes;
mod every_action;
mod fleets;
mod neighbours;

use crate::support::*;

fn database() -> rusqlite::Connection {
    rusqlite::Connection::open(state().join("state.db")).unwrap()
}

/// Runs a query whose one column is text.
fn texts(query: &str) -> Vec<String> {
    let db = database();
    let mut statement = db.prepare(query).unwrap();
    statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}
