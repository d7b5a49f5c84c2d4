//! The low-priority unit that packs conversations at rest, and removes what deleted ones have left.

use std::collections::HashSet;
use std::process::ExitCode;

use crate::config::Workspace;
use crate::context::{Context, units};
use crate::conversation::storage::{self, Chores, Drivers, Loose, Objects};
use crate::model::error::{Result, for_each};
use crate::model::name::{AgentId, WorkspaceName};
use crate::model::storage::{Packed, packing_times};
use crate::model::time::Usec;
use crate::store::agents;
use crate::substrate::directory::space_of;
use crate::systemd::{Helper, names};

/// What is due now, and when more will be if nothing happens meanwhile.
#[derive(Default)]
pub struct Plan {
    pub due: Vec<Chores>,
    pub next: Option<Usec>,
}

/// The drivers of one workspace, as the database has them. A run is there before its driver starts.
struct Runs<'a> {
    cx: &'a Context,
    workspace: &'a WorkspaceName,
}

impl Runs<'_> {
    /// Lists the root of each. One that has no conversation yet is `None`.
    fn roots(&self) -> Result<HashSet<Option<AgentId>>> {
        let running = self.cx.db.read(agents::running)?.into_iter().filter(|agent| agent.workspace == *self.workspace);
        Ok(running.map(|agent| agent.id.map(|id| id.root())).collect())
    }
}

impl Drivers for Runs<'_> {
    fn is_in_tree(&self, root: &AgentId) -> Result<bool> {
        Ok(self.roots()?.contains(&Some(root.clone())))
    }

    fn is_any(&self) -> Result<bool> {
        Ok(!self.roots()?.is_empty())
    }
}

fn at_rest(cx: &Context, workspace: &Workspace) -> Result<Vec<Loose>> {
    let driven = Runs { cx, workspace: &workspace.name }.roots()?;
    Ok(storage::loose(workspace).into_iter().filter(|tree| !driven.contains(&Some(tree.root.clone()))).collect())
}

pub fn plan(cx: &Context) -> Result<Plan> {
    let (now, pack_after, mut plan) = (Usec::now(), cx.config().storage.pack_after.0, Plan::default());
    for workspace in Workspace::all(&cx.paths) {
        let resting = at_rest(cx, &workspace)?;
        let times = packing_times(&Vec::from_iter(resting.iter().map(|tree| tree.touched)), pack_after);
        plan.next = times.iter().copied().filter(|time| *time > now).chain(plan.next).min();
        let trees = resting.into_iter().zip(times).filter(|(_, time)| *time <= now).map(|(tree, _)| tree).collect();
        let chores = Chores { trees, objects: Objects::of(&workspace), workspace };
        plan.due.extend(Some(chores).filter(|chores| !chores.is_empty()));
    }
    Ok(plan)
}

pub fn start(cx: &Context) -> Result<()> {
    cx.systemd.start_in_background(&Helper {
        name: names::PACKER.into(),
        description: "yog packing conversations".into(),
        command: units::command(cx, &["pack"]),
        environment: units::environment(cx),
    })
}

/// The main process of the unit.
pub fn run(cx: &Context) -> Result<ExitCode> {
    for_each(plan(cx)?.due, |chores| work(cx, &chores)).map(|()| ExitCode::SUCCESS)
}

fn work(cx: &Context, chores: &Chores) -> Result<()> {
    chores.work(&cx.paths, &Runs { cx, workspace: &chores.workspace.name })
}

/// Packs every tree that is at rest and collects every workspace, in this process and whether or not it is time.
pub fn pack_all(cx: &Context) -> Packed {
    let workspaces = Workspace::all(&cx.paths);
    let done = for_each(workspaces.clone(), |workspace| {
        work(cx, &Chores { trees: at_rest(cx, &workspace)?, objects: Objects::Garbage(Usec::now()), workspace })
    });
    Packed {
        conversations: workspaces.iter().map(storage::count_packed).sum::<usize>() as u64,
        bytes: space_of(&cx.paths.workspaces()),
        failure: done.err().map(|cause| cause.message),
    }
}
