//! The rows that wait in the database for the log, and how long requests are remembered.

use std::fs::File;
use std::time::Duration;

use crate::context::Context;
use crate::model::error::{Doing, Result, for_each};
use crate::store::requests::{self, Unlogged};
use crate::store::{clock, mail};
use crate::substrate;

/// How long a request id and a letter's key are remembered.
const MEMORY: Duration = Duration::from_secs(30 * 86400);

/// Writes the rows that were [queued](requests::queue_row). What they record has happened, so this cannot fail it.
pub fn write_queued(cx: &Context) {
    let write_all = || {
        if cx.db.read(requests::queued_rows)?.is_empty() {
            return Ok(());
        }
        let _writer = lock(cx)?;
        for_each(cx.db.read(requests::queued_rows)?, |row| write(cx, row))
    };
    write_all().unwrap_or_else(|cause| log::error!("{cause}"));
}

/// Keeps two threads or processes from both finding that the log lacks a row. Drivers do actions too.
fn lock(cx: &Context) -> Result<File> {
    substrate::lock(&cx.paths.data(), "another writer of rows").doing("lock the rows that wait")
}

/// Writes the rows that a crash kept out of the log or the journal. No action may be running.
pub fn recover(cx: &Context) -> Result<()> {
    cx.log.catch_up()?;
    let _writer = lock(cx)?;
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
