//! The rows that wait in the database for the log, and how long requests are remembered.

use std::time::Duration;

use crate::context::{Context, Lock};
use crate::model::error::{Result, for_each};
use crate::store::requests::{self, Unlogged};
use crate::store::{clock, mail};

/// How long a request id and a letter's key are remembered.
const MEMORY: Duration = Duration::from_secs(30 * 86400);

/// Writes the rows that were [queued](requests::queue_row). What they record has happened, so this cannot fail it.
pub fn write_queued(cx: &Context) {
    let _rows = cx.lock(Lock::Rows);
    let written = cx.db.read(requests::queued_rows).and_then(|rows| for_each(rows, |row| write(cx, row)));
    written.unwrap_or_else(|cause| log::error!("{cause}"));
}

/// Writes the rows that a crash kept out of the log or the journal. No action may be running.
pub fn recover(cx: &Context) -> Result<()> {
    cx.log.catch_up()?;
    for_each(cx.db.read(requests::unlogged)?, |row| write(cx, row))
}

fn write(cx: &Context, Unlogged { id, row, since }: Unlogged) -> Result<()> {
    if !cx.log.has(row.id, since)? {
        cx.record(row)?;
    }
    cx.db.write(|db| requests::logged(db, &id))
}

pub fn forget_old_requests(cx: &Context) -> Result<()> {
    cx.db.write(|db| {
        let old = clock::trusted_now(db)?.before(MEMORY);
        requests::forget_before(db, old)?;
        mail::forget_before(db, old)
    })
}
