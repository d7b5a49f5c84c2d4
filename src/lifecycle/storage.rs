//! The low-priority unit that packs conversations at rest, and removes what deleted ones have left.

use std::process::ExitCode;

use crate::config::Workspace;
use crate::context::{Context, units};
use crate::conversation::storage::{self, Due, Objects};
use crate::model::error::{Result, for_each};
use crate::model::facts::Registration;
use crate::model::storage::{Packed, packing_times};
use crate::model::time::Usec;
use crate::store::agents;
use crate::substrate::directory::space_of;
use crate::systemd::names;

/// What is due now, and when more will be if nothing happens meanwhile.
#[derive(Default)]
pub struct Plan {
    pub due: Vec<Due>,
    pub next: Option<Usec>,
}

/// Lists the workspace's agents that have a run, which is there before its driver starts.
fn running(cx: &Context, workspace: &Workspace) -> Result<Vec<Registration>> {
    let mut running = cx.db.read(agents::running)?;
    running.retain(|agent| agent.workspace == workspace.name);
    Ok(running)
}

pub fn plan(cx: &Context) -> Result<Plan> {
    let (now, pack_after, mut plan) = (Usec::now(), cx.config().storage.pack_after.0, Plan::default());
    for workspace in Workspace::all(&cx.paths) {
        let resting = storage::at_rest(&workspace, &running(cx, &workspace)?);
        let times = packing_times(&Vec::from_iter(resting.iter().map(|tree| tree.touched)), pack_after);
        plan.next = times.iter().copied().filter(|time| *time > now).chain(plan.next).min();
        let trees = resting.into_iter().zip(times).filter(|(_, time)| *time <= now).map(|(tree, _)| tree).collect();
        let due = Due { trees, objects: Objects::of(&workspace), workspace };
        if !due.is_empty() {
            plan.due.push(due);
        }
    }
    Ok(plan)
}

pub fn start(cx: &Context) -> Result<()> {
    let description = "yog packing conversations".into();
    cx.systemd.start_in_background(&units::helper(cx, names::PACKER.into(), description, &["pack"]))
}

/// The main process of the unit.
pub fn run(cx: &Context) -> Result<ExitCode> {
    for_each(plan(cx)?.due, |due| work(cx, &due)).map(|()| ExitCode::SUCCESS)
}

fn work(cx: &Context, due: &Due) -> Result<()> {
    due.work(&cx.paths, || running(cx, &due.workspace))
}

/// Packs every tree that is at rest and collects every workspace, in this process and whether or not it is time.
pub fn pack_all(cx: &Context) -> Packed {
    let workspaces = Workspace::all(&cx.paths);
    let done = for_each(workspaces.clone(), |workspace| {
        let trees = storage::at_rest(&workspace, &running(cx, &workspace)?);
        work(cx, &Due { trees, objects: Objects::Garbage(Usec::now()), workspace })
    });
    Packed {
        conversations: workspaces.iter().map(storage::count_packed).sum::<usize>() as u64,
        bytes: space_of(&cx.paths.workspaces()),
        failure: done.err().map(|cause| cause.message),
    }
}
