//! Finds the agent or the job that a caller named.

use crate::context::Context;
use crate::model::error::{Result, bail, error};
use crate::model::facts::Registration;
use crate::model::handle::Handle;
use crate::model::job;
use crate::model::op::Op;
use crate::model::text::quoted;
use crate::store::{agents, jobs};

/// Finds an agent by its handle, its id or a name that is unique.
pub fn agent(cx: &Context, text: &str) -> Result<Registration> {
    if let Ok(handle) = text.parse()
        && let Some(agent) = cx.db.read(|db| agents::get(db, handle))?
    {
        return Ok(agent);
    }
    let mut called = cx.db.read(|db| agents::called(db, text.trim()))?;
    if called.len() > 1 {
        let candidates: Vec<String> =
            called.iter().take(10).map(|agent| format!("{} in {}", agent.handle, agent.workspace)).collect();
        bail!(Ambiguous, "{} names {}; use a handle", quoted(text), candidates.join(" and "));
    }
    called.pop().ok_or_else(|| error!(NotFound, "there is no agent {}; `yog list` shows them", quoted(text)))
}

/// Finds the agent that an action is about, and names it in the action's row.
pub fn for_action(cx: &Context, op: &mut Op, text: &str) -> Result<Registration> {
    let agent = agent(cx, text)?;
    op.set_agent(&agent);
    Ok(agent)
}

pub fn by_handle(cx: &Context, handle: Handle) -> Result<Registration> {
    cx.db
        .read(|db| agents::get(db, handle))?
        .ok_or_else(|| error!(NotFound, "there is no agent {handle}; `yog list` shows them"))
}

pub fn job(cx: &Context, text: &str) -> Result<job::Entry> {
    let unknown = |_| error!(NotFound, "there is no job {}; `yog job list` shows them", quoted(text));
    let handle = text.parse().map_err(unknown)?;
    cx.db.read(|db| jobs::get(db, handle))
}

/// Finds the job that an action is about, and names it in the action's row.
pub fn job_for_action(cx: &Context, op: &mut Op, text: &str) -> Result<job::Entry> {
    let job = job(cx, text)?;
    op.set_job(&job);
    Ok(job)
}

/// Returns the job if there is one, and it has not ended.
pub fn running_job(cx: &Context, job: Option<Handle>) -> Result<Option<job::Entry>> {
    let Some(job) = job else { return Ok(None) };
    Ok(cx.db.read(|db| jobs::find(db, job))?.filter(|job| job.end.is_none()))
}
