//! Deleting agents and workspaces. The work that agents did, in worktrees and scratch directories too, is kept.

use super::survey::Survey;
use super::{Context, checkpoints, enrol, find, merge};
use crate::model::error::{Doing, Result, bail};
use crate::model::facts::Registration;
use crate::model::health::Done;
use crate::model::op::Op;
use crate::model::options::{Delete, DeleteWorkspace};
use crate::model::text::count;
use crate::store::{agents, jobs, providers};
use crate::substrate::litany::{Workspace, host};

pub fn agent(cx: &Context, op: &mut Op, [agent]: [&str; 1], options: Delete) -> Result<Done> {
    let top = find::subject(cx, op, agent)?;
    let _tree = cx.exclusive("tree", top.root);
    let workspace = Workspace::named(&cx.paths, &top.workspace);
    let deleted = cx.db.read(|db| agents::subtree(db, &top))?;
    require_at_rest(cx, &deleted)?;
    let descendants = count(deleted.len().saturating_sub(1), "descendant");
    if deleted.len() > 1 && !options.children {
        bail!(Refused, "agent {0} has {descendants}; `yog delete {0} --children` deletes them too", top.handle);
    }
    halt(cx, &deleted, op)?;
    if let Some(id) = top.id.as_ref().filter(|_| workspace.exists()) {
        let args = [&[id.as_str()][..], if options.children { &["--children"] } else { &[] }].concat();
        host::call(&cx.paths, "delete", &workspace.path, &args, "delete the agent")?;
    }
    forget(cx, &deleted)?;

    op.summary = format!("Deleted agent {}", top.handle);
    op.summary.extend((deleted.len() > 1).then(|| format!(" and {descendants}")));
    let own_folder =
        [cx.paths.worktree(top.handle), cx.paths.scratch(top.handle)].into_iter().find(|folder| folder.exists());
    op.summary.extend(own_folder.map(|folder| format!("; its work stays in {}", folder.display())));
    Ok(op.done())
}

pub fn workspace(cx: &Context, op: &mut Op, [name]: [&str; 1], options: DeleteWorkspace) -> Result<Done> {
    let workspace = Workspace::existing(&cx.paths, &name.parse()?)?;
    let name = op.workspace.insert(workspace.name.clone()).clone();
    let _creation = cx.exclusive("creation of", &name);
    let readable = enrol::workspace(cx, &workspace).is_ok();
    let deleted = cx.db.read(|db| agents::in_workspace(db, &name))?;
    require_at_rest(cx, &deleted)?;
    if (!deleted.is_empty() || !readable) && !options.agents {
        let held = if readable {
            format!("has {}", count(deleted.len(), "agent"))
        } else {
            "is damaged, and may have agents".into()
        };
        bail!(Refused, "the workspace {name} {held}; `yog workspace delete {name} --agents` deletes them too");
    }
    halt(cx, &deleted, op)?;
    // Moved away first, so that nobody sees half a workspace. The folder goes when this returns.
    let what = format!("delete the workspace {name}");
    let bin = tempfile::Builder::new().prefix(".deleted").tempdir_in(cx.paths.workspaces()).doing(&what)?;
    std::fs::rename(&workspace.path, bin.path().join("workspace")).doing(&what)?;
    forget(cx, &deleted)?;
    for key_file in
        cx.db.write(|db| providers::remove_workspace(db, &name))?.into_iter().filter_map(|provider| provider.key_file)
    {
        let _ = std::fs::remove_file(key_file);
    }
    op.summary = format!("Deleted the workspace {name}, with {}", count(deleted.len(), "agent"));
    Ok(op.done())
}

fn require_at_rest(cx: &Context, agents: &[Registration]) -> Result<()> {
    for agent in agents {
        if let Some(gate) = merge::running_job(cx, agent)? {
            bail!(Refused, "agent {} is being merged; wait with `yog wait {}`", agent.handle, gate.handle);
        }
    }
    let surveyed = Survey::new(&cx.paths).tree(agents.to_vec(), |_| None, |_| true);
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
fn halt(cx: &Context, deleted: &[Registration], op: &Op) -> Result<()> {
    cx.db.write(|db| {
        if let Some(woken) =
            agents::running(db)?.iter().find(|running| deleted.iter().any(|agent| agent.handle == running.handle))
        {
            bail!(Refused, "agent {0} has just been woken; stop it first with `yog stop {0}`", woken.handle);
        }
        deleted.iter().try_for_each(|agent| agents::halt(db, agent.handle, deleted[0].handle, op.id))
    })
}

fn forget(cx: &Context, deleted: &[Registration]) -> Result<()> {
    for unborn in deleted.iter().filter(|agent| agent.id.is_none()) {
        let _ = std::fs::remove_dir_all(cx.paths.birth(unborn.handle));
    }
    for root in deleted.iter().filter(|agent| agent.parent.is_none()) {
        let _ = std::fs::remove_dir_all(cx.paths.tmp(root.handle));
    }
    cx.db.write(|db| deleted.iter().try_for_each(|agent| agents::remove(db, agent.handle)))?;
    // The agents are gone either way, and the next sweep tries again.
    checkpoints::prune(cx).unwrap_or_else(|cause| log::warn!("{cause}"));
    Ok(())
}
