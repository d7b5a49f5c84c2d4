//! Deleting agents and workspaces. The work that agents did, in worktrees and scratch directories too, is kept.

use crate::context::{Context, Lock};
use crate::conversation::{Conversation, FirstPrompt};
use crate::model::error::{Result, bail};
use crate::model::facts::Registration;
use crate::model::health::Done;
use crate::model::op::Op;
use crate::model::options::Delete;
use crate::model::text::count;
use crate::registry::find;
use crate::registry::survey::Survey;
use crate::store::{agents, jobs};
use crate::work::{checkpoints, merge};

pub fn delete(cx: &Context, op: &mut Op, [agent]: [&str; 1], options: Delete) -> Result<Done> {
    let top = find::for_action(cx, op, agent)?;
    let _tree = cx.lock(Lock::Tree(top.root));

    let deleted = cx.db.read(|db| agents::subtree(db, &top))?;
    require_at_rest(cx, &deleted)?;
    let descendants = count(deleted.len().saturating_sub(1), "descendant");
    if deleted.len() > 1 && !options.children {
        bail!(Refused, "agent {0} has {descendants}; `yog delete {0} --children` deletes them too", top.handle);
    }
    halt(cx, &deleted, op)?;
    if let Some(conversation) = Conversation::of(&cx.paths, &top) {
        conversation.delete()?;
    }
    forget(cx, &deleted)?;

    op.summary = format!("Deleted agent {}", top.handle);
    op.summary.extend((deleted.len() > 1).then(|| format!(" and {descendants}")));
    let own_folder =
        [cx.paths.worktree(top.handle), cx.paths.scratch(top.handle)].into_iter().find(|folder| folder.exists());
    op.summary.extend(own_folder.map(|folder| format!("; its work stays in {}", folder.display())));
    Ok(op.done())
}

pub fn require_at_rest(cx: &Context, agents: &[Registration]) -> Result<()> {
    for agent in agents {
        if let Some(gate) = merge::running_job(cx, agent)? {
            bail!(Refused, "agent {} is being merged; wait with `yog wait {}`", agent.handle, gate.handle);
        }
    }
    let surveyed = Survey::new(&cx.paths).agents(agents.to_vec());
    let jobs = cx.db.read(jobs::running)?;
    let has_job = |agent: &Registration| jobs.iter().any(|job| job.agent == Some(agent.handle));
    match surveyed.iter().find(|agent| agent.member.status.is_running() || has_job(&agent.registration)) {
        Some(running) => {
            bail!(Refused, "agent {0} is running; stop it first with `yog stop {0}`", running.registration.handle)
        }
        None => Ok(()),
    }
}

/// Keeps anything from waking the agents while their files go.
pub fn halt(cx: &Context, deleted: &[Registration], op: &Op) -> Result<()> {
    cx.db.write(|db| {
        if let Some(woken) =
            agents::running(db)?.iter().find(|running| deleted.iter().any(|agent| agent.handle == running.handle))
        {
            bail!(Refused, "agent {0} has just been woken; stop it first with `yog stop {0}`", woken.handle);
        }
        deleted.iter().try_for_each(|agent| agents::halt(db, agent.handle, deleted[0].handle, op.id))
    })
}

pub fn forget(cx: &Context, deleted: &[Registration]) -> Result<()> {
    for unborn in deleted.iter().filter(|agent| agent.id.is_none()) {
        FirstPrompt::remove(&cx.paths, unborn.handle);
    }
    for root in deleted.iter().filter(|agent| agent.parent.is_none()) {
        let _ = std::fs::remove_dir_all(cx.paths.tmp(root.handle));
    }
    cx.db.write(|db| deleted.iter().try_for_each(|agent| agents::remove(db, agent.handle)))?;
    // The agents are gone either way, and the next sweep tries again.
    checkpoints::prune(cx).unwrap_or_else(|cause| log::warn!("{cause}"));
    Ok(())
}
