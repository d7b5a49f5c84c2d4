//! Create, and a workspace's record.

use super::prepare;
use crate::config::Workspace;
use crate::context::{Context, Lock};
use crate::conversation::configs;
use crate::model::error::{Result, bail};
use crate::model::op::Op;
use crate::model::options::Plain;
use crate::model::workspace::WorkspaceRecord;
use crate::verbs::once;

pub fn create(cx: &Context, op: &mut Op, [name]: [&str; 1], _: Plain) -> Result<WorkspaceRecord> {
    let workspace = Workspace::named(&cx.paths, &name.parse()?);
    op.workspace = Some(workspace.name.clone());
    let _creation = cx.lock(Lock::Workspace(workspace.name.clone()));
    once::decide(cx, op, |_| {
        if workspace.exists() {
            bail!(Refused, "there is a workspace {name} already; choose another name");
        }
        Ok(())
    })?;
    if !workspace.exists() {
        prepare::make(cx, &workspace)?;
    }
    op.summary = format!("Created the workspace {name}");
    Ok(describe(workspace))
}

/// Returns a workspace's record, with no agents counted.
pub fn describe(workspace: Workspace) -> WorkspaceRecord {
    let (configs, failure) = match configs::names(&workspace) {
        Ok(configs) => (configs, None),
        Err(cause) => (Vec::new(), Some(cause.message)),
    };
    WorkspaceRecord {
        name: workspace.name,
        path: workspace.path,
        agents: 0,
        counts: Default::default(),
        configs,
        damaged: failure.is_some().then_some(true),
        failure,
    }
}
