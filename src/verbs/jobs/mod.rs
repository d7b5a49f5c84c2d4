//! The verbs on jobs. An agent's tools and the operator's calls are the same ones.

pub mod exit;
pub mod read;
pub mod results;
pub mod run;
pub mod terminal;

use super::Context;
use crate::model::error::{Result, error};
use crate::model::job::Entry;
use crate::model::op::Op;
use crate::model::text::quoted;
use crate::store::jobs;

pub fn find(cx: &Context, text: &str) -> Result<Entry> {
    let handle =
        text.parse().map_err(|_| error!(NotFound, "there is no job {}; `yog job list` shows them", quoted(text)))?;
    cx.db.read(|db| jobs::get(db, handle))
}

/// Finds the job that an action is about, and names it in the action's row.
fn subject(cx: &Context, op: &mut Op, text: &str) -> Result<Entry> {
    find(cx, text).inspect(|job| concern(op, job))
}

fn concern(op: &mut Op, job: &Entry) {
    (op.job, op.agent) = (Some(job.handle), job.agent);
    op.task = job.order.delivery().and_then(|delivery| delivery.task.clone());
    (op.unit, op.cwd) = (Some(job.run.unit.clone()), Some(job.order.directory.clone()));
}
