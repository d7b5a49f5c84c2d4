//! Delete. The work that the agents did is kept, in their worktrees and scratch directories too.

use std::collections::HashSet;

use crate::context::{Context, Lock};
use crate::conversation::{Conversation, FirstPrompt};
use crate::model::error::{Result, bail};
use crate::model::facts::Registration;
use crate::model::handle::Handle;
use crate::model::health::Done;
use crate::model::op::Op;
use crate::model::options::Delete;
use crate::model::text::count;
use crate::registry::find;
use crate::registry::survey::Survey;
use crate::store::{self, Connection, agents, blobs, jobs, requests};
use crate::verbs::once;
use crate::work::{checkpoints, merge};

pub fn delete(cx: &Context, op: &mut Op, [agent]: [&str; 1], options: Delete) -> Result<Done> {
    // The agents leave the database last, so a repeat finds either them or this step.
    once::step(cx, op, "delete", |step| {
        let top = find::for_action(cx, step.op, agent)?;
        let _tree = cx.lock(Lock::Tree(top.root));
        let deleted = cx.db.read(|db| agents::subtree(db, &top))?;
        require_at_rest(cx, &deleted)?;
        let descendants = deleted.len().saturating_sub(1);
        if descendants > 0 && !options.children {
            let (handle, descendants) = (top.handle, count(descendants, "descendant"));
            bail!(Refused, "agent {handle} has {descendants}; `yog delete {handle} --children` deletes them too");
        }
        halt(cx, &deleted, step.op)?;
        if let Some(conversation) = Conversation::of(&cx.paths, &top) {
            conversation.delete()?;
        }
        for agent in &deleted {
            remove_files(cx, agent.handle);
        }
        step.commit(|db, op| {
            forget(cx, db, &deleted)?;
            op.summary = summary(cx, top.handle, descendants);
            Ok(())
        })
    })?;
    remove_traces(cx);
    Ok(op.done())
}

fn summary(cx: &Context, agent: Handle, descendants: usize) -> String {
    let mut summary = format!("Deleted agent {agent}");
    if descendants > 0 {
        summary += &format!(" and {}", count(descendants, "descendant"));
    }
    let own_folders = [cx.paths.worktree(agent), cx.paths.scratch(agent)];
    if let Some(folder) = own_folders.iter().find(|folder| folder.exists()) {
        summary += &format!("; its work stays in {}", folder.display());
    }
    summary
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
    if let Some(running) =
        surveyed.iter().find(|agent| agent.member.status.is_running() || has_job(&agent.registration))
    {
        bail!(Refused, "agent {0} is running; stop it first with `yog stop {0}`", running.registration.handle);
    }
    Ok(())
}

/// Keeps anything from waking the agents while their files go.
pub fn halt(cx: &Context, deleted: &[Registration], op: &Op) -> Result<()> {
    cx.db.write(|db| {
        let running = agents::running(db)?;
        for agent in deleted {
            if running.iter().any(|woken| woken.handle == agent.handle) {
                bail!(Refused, "agent {0} has just been woken; stop it first with `yog stop {0}`", agent.handle);
            }
            agents::halt(db, agent.handle, deleted[0].handle, op.id)?;
        }
        Ok(())
    })
}

/// Removes the files that an agent has outside its conversation, and that hold no work.
pub fn remove_files(cx: &Context, agent: Handle) {
    FirstPrompt::remove(&cx.paths, agent);
    let _ = std::fs::remove_file(cx.paths.lent_environment(agent));
    let _ = std::fs::remove_dir_all(cx.paths.tmp(agent));
}

/// Takes agents out of the database, with their jobs, and with the blobs that only they had.
pub fn forget(cx: &Context, db: &Connection, deleted: &[Registration]) -> Result<()> {
    let mut had = HashSet::new();
    for agent in deleted {
        had.extend(blobs::kept_by(db, agent.handle)?);
        had.extend(jobs::forget_those_of(db, agent.handle)?);
        agents::remove(db, agent.handle)?;
    }
    requests::remove_texts_of(db, &Vec::from_iter(deleted.iter().map(|agent| agent.handle)))?;
    blobs::remove_unused(&cx.paths, db, had)
}

/// Removes the checkpoints of deleted agents, and the old pages of the database. A failure is only logged, since the
/// next sweep tries again and the pages are written over in time.
pub fn remove_traces(cx: &Context) {
    for cause in [checkpoints::prune(cx), cx.db.read(store::empty_log)].into_iter().filter_map(Result::err) {
        log::warn!("{cause}");
    }
}
