//! Delete, for a workspace with all its agents.

use crate::config::Workspace;
use crate::context::{Context, Lock};
use crate::model::error::{Doing, Result, bail};
use crate::model::health::Done;
use crate::model::op::Op;
use crate::model::options::DeleteWorkspace;
use crate::model::text::count;
use crate::registry::register;
use crate::store::{agents, providers};
use crate::verbs::agents::delete::{forget, halt, require_at_rest};

pub fn delete(cx: &Context, op: &mut Op, [name]: [&str; 1], options: DeleteWorkspace) -> Result<Done> {
    let workspace = Workspace::existing(&cx.paths, &name.parse()?)?;
    let name = op.workspace.insert(workspace.name.clone()).clone();
    let _creation = cx.lock(Lock::Workspace(workspace.name.clone()));
    let readable = register::workspace(cx, &workspace).is_ok();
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
