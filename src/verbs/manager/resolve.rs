//! Resolve: from a handle to whatever it names.

use crate::context::Context;
use crate::model::agent::Agent;
use crate::model::error::{self, Result, error};
use crate::model::facts::Registration;
use crate::model::handle::{Handle, Kind};
use crate::model::lookup::{Resolved, Thing};
use crate::model::options::Plain;
use crate::model::text::quoted;
use crate::model::time::Usec;
use crate::registry::find;
use crate::store::{self, agents, blobs, handles, notes};
use crate::verbs::{jobs, tasks};
use crate::work::tasks::LoadedTask;

/// Looks up a handle, a task's id, or an agent's id or name. `record` gives an agent's record, which the server has at
/// hand.
pub fn resolve(cx: &Context, text: &str, record: impl FnOnce(&Registration) -> Result<Agent>) -> Result<Resolved> {
    let (handle, kind) = identify(cx, text)?;
    let thing = match kind {
        Kind::Agent => {
            cx.db.read(|db| agents::get(db, handle))?.as_ref().map(record).transpose()?.map(Box::new).map(Thing::Agent)
        }
        Kind::Job if cx.db.read(|db| store::jobs::find(db, handle))?.is_none() => None,
        Kind::Job => Some(Thing::Job(Box::new(jobs::read::get(cx, [handle.as_str()], Plain {})?))),
        Kind::Task => Some(Thing::Task(Box::new(tasks::read::get(cx, [handle.as_str()], Default::default())?))),
        Kind::Blob => cx.db.read(|db| blobs::get(db, handle))?.map(Thing::Blob),
        Kind::Note => cx.db.read(|db| notes::get(db, handle))?.map(Thing::Note),
        Kind::Op => cx.log.find(handle, Usec(0))?.map(|row| Thing::Op { handle, row }),
    };
    let thing = thing
        .ok_or_else(|| error!(NotFound, "the {kind} {handle} is gone; `yog search {handle}` finds what mentions it"))?;
    Ok(Resolved { thing, notes: cx.db.read(|db| notes::mentioning(db, handle))? })
}

/// Tries `text` as a handle, then as an agent, and then as a task.
fn identify(cx: &Context, text: &str) -> Result<(Handle, Kind)> {
    if let Ok(handle) = text.parse()
        && let Some(kind) = cx.db.read(|db| handles::kind(db, handle))?
    {
        return Ok((handle, kind));
    }
    match find::agent(cx, text) {
        Ok(agent) => return Ok((agent.handle, Kind::Agent)),
        Err(cause) if cause.kind != error::Kind::NotFound => return Err(cause),
        Err(_) => {}
    }
    match LoadedTask::find(cx, text, None) {
        Ok(task) => Ok((task.entry.handle, Kind::Task)),
        Err(cause) if cause.kind == error::Kind::Ambiguous => Err(cause),
        Err(_) => Err(error!(
            NotFound,
            "there is no handle, agent or task {}; `yog list` and `yog search` find them",
            quoted(text)
        )),
    }
}
