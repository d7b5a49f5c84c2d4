//! Delete, for a workspace with all its agents.

use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::prepare;
use crate::config::Workspace;
use crate::context::{Context, Lock};
use crate::model::error::{Doing, Result, bail, error};
use crate::model::handle::Handle;
use crate::model::health::Done;
use crate::model::op::Op;
use crate::model::options::DeleteWorkspace;
use crate::model::text::count;
use crate::registry::register;
use crate::store::{agents, providers};
use crate::substrate::git::remove_folder;
use crate::verbs::agents::delete::{forget, halt, remove_files, remove_traces, require_at_rest};
use crate::verbs::once;

#[derive(Serialize, Deserialize)]
struct Deletion {
    folder: FolderId,
    agents: Vec<Handle>,
}

/// Tells a workspace's folder from a later one of the same name.
#[derive(PartialEq, Serialize, Deserialize)]
struct FolderId {
    inode: u64,
    created: Option<SystemTime>,
}

impl FolderId {
    fn of(workspace: &Workspace) -> Option<Self> {
        let folder = workspace.path.metadata().ok()?;
        Some(Self { inode: folder.ino(), created: folder.created().ok() })
    }
}

pub fn delete(cx: &Context, op: &mut Op, [name]: [&str; 1], options: DeleteWorkspace) -> Result<Done> {
    let workspace = Workspace::named(&cx.paths, &name.parse()?);
    let name = &workspace.name;
    op.workspace = Some(name.clone());
    let _workspace = cx.lock(Lock::Workspace(name.clone()));
    let first = once::decide(cx, op, |op| check_and_halt(cx, op, &workspace, options.agents))?;

    // The folder is moved away first, so that nobody sees half a workspace.
    let bin = cx.paths.workspaces().join(format!("{}-{}", prepare::BEING_DELETED, op.id));
    if FolderId::of(&workspace) == Some(first.folder) {
        // Before a repeat, an agent may have been started or woken here.
        check_and_halt(cx, op, &workspace, options.agents)?;
        std::fs::rename(&workspace.path, &bin).doing(format_args!("delete the workspace {name}"))?;
    }
    // Before a repeat, a new workspace may have been given the name. Its agents stay.
    let mut deleted = cx.db.read(|db| agents::in_workspace(db, name))?;
    deleted.retain(|agent| !workspace.exists() || first.agents.contains(&agent.handle));
    for agent in &deleted {
        remove_files(cx, agent.handle);
    }
    once::commit(cx, op, "forget", |db, op| {
        forget(cx, db, &deleted)?;
        for key_file in providers::remove_workspace(db, name)?.into_iter().filter_map(|provider| provider.key_file) {
            let _ = std::fs::remove_file(key_file);
        }
        op.summary = format!("Deleted the workspace {name}, with {}", count(deleted.len(), "agent"));
        Ok(())
    })?;
    remove_folder(&bin);
    remove_traces(cx);
    Ok(op.done())
}

fn check_and_halt(cx: &Context, op: &Op, workspace: &Workspace, with_agents: bool) -> Result<Deletion> {
    let name = &workspace.name;
    Workspace::existing(&cx.paths, name)?;
    let is_readable = register::workspace(cx, workspace).is_ok();
    let deleted = cx.db.read(|db| agents::in_workspace(db, name))?;
    require_at_rest(cx, &deleted)?;
    if (!deleted.is_empty() || !is_readable) && !with_agents {
        let holds = if is_readable {
            format!("has {}", count(deleted.len(), "agent"))
        } else {
            "is damaged, and may have agents".into()
        };
        bail!(Refused, "the workspace {name} {holds}; `yog workspace delete {name} --agents` deletes them too");
    }
    halt(cx, &deleted, op)?;
    let folder = FolderId::of(workspace).ok_or_else(|| error!(Failed, "cannot read {}", workspace.path.display()))?;
    Ok(Deletion { folder, agents: deleted.iter().map(|agent| agent.handle).collect() })
}
