//! The work that has passed a gate.

use std::collections::HashMap;
use std::path::Path;

use rusqlite::Connection;

use super::damage::Rows;
use super::sql::{Json, Sql, json};
use crate::model::delivery::{Delivered, DeliveryRecord};
use crate::model::error::Result;
use crate::model::name::TaskId;
use crate::model::time::Usec;

const DELIVERIES: Rows = Rows { noun: "the delivery of job", key: "job" };

/// Stores a delivery, unless its commit is known. A gate that was cut short finds that again when it is repeated.
pub fn add(db: &Connection, record: &DeliveryRecord) -> Result<()> {
    let DeliveryRecord { job, at_usec, project, task, delivered, .. } = record;
    let params = (job, at_usec, project.to_string_lossy(), task, &delivered.commit, Json(delivered), Json(record));
    db.run("INSERT OR IGNORE INTO deliveries VALUES (?, ?, ?, ?, ?, ?, ?)", params).map(drop)
}

/// Lists the deliveries from `time` on, oldest first.
pub fn since(db: &Connection, time: Usec) -> Result<Vec<DeliveryRecord>> {
    let sql = "SELECT job, record FROM deliveries WHERE at >= ? ORDER BY at";
    DELIVERIES.list(db, sql, [time], |row| json(row, "record"))
}

/// Returns the latest delivery of each of a project's tasks.
pub fn of_tasks(db: &Connection, project: &Path) -> Result<HashMap<TaskId, Delivered>> {
    let sql = "SELECT job, task, delivered FROM deliveries WHERE project = ? AND task IS NOT NULL ORDER BY at";
    let all =
        DELIVERIES.list(db, sql, [project.to_string_lossy()], |row| Ok((row.get("task")?, json(row, "delivered")?)))?;
    Ok(all.into_iter().collect())
}

pub fn of_task(db: &Connection, project: &Path, task: &TaskId) -> Result<Option<Delivered>> {
    let sql = "SELECT job, delivered FROM deliveries WHERE project = ? AND task = ? ORDER BY at DESC";
    DELIVERIES.find(db, sql, (project.to_string_lossy(), task), |row| json(row, "delivered"))
}
