//! Scan: delivers waiting mail, and tells parents of children whose end they have not heard of.
//!
//! litany's own scan would report held and starting children as dead, and turn drivers away by trying their locks.

use serde::{Deserialize, Serialize};

use crate::config::Workspace;
use crate::context::{Context, units};
use crate::conversation::Conversation;
use crate::lifecycle::{drivers, launch};
use crate::model::agent::Scanned;
use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::model::op::Op;
use crate::model::options::Plain;
use crate::model::status::Status;
use crate::model::text::count;
use crate::registry::survey::{self, Survey, Surveyed};
use crate::registry::{find, register};
use crate::store::agents;
use crate::store::runs::Wake;
use crate::verbs::once;
use crate::verbs::workspaces::prepare;

#[derive(Default, Serialize, Deserialize)]
struct Found {
    with_mail: Vec<Handle>,
    unreported: Vec<Handle>,
}

pub fn scan(cx: &Context, op: &mut Op, [workspace]: [&str; 1], _: Plain) -> Result<Scanned> {
    let workspace = prepare::named_or_home(cx, Some(&workspace.parse()?))?;
    op.workspace = Some(workspace.name.clone());
    let found = once::decide(cx, op, |_| find_due(cx, &workspace))?;
    if !found.with_mail.is_empty() {
        prepare::configure_all(cx, &workspace)?;
    }
    let (mut woken, mut reported, mut notices) = (Vec::new(), Vec::new(), Vec::new());
    for agent in found.with_mail {
        match wake(cx, op, agent) {
            Ok(true) => woken.push(agent),
            Ok(false) => {}
            Err(cause) => notices.push(format!("agent {agent} is not woken: {cause}")),
        }
    }
    for child in found.unreported {
        match report(cx, child) {
            Ok(()) => reported.push(child),
            Err(cause) => notices.push(format!("the parent of agent {child} is not told: {cause}")),
        }
    }
    op.summary = format!(
        "Scanned {}: woke {}, and told the parents of {} that had stopped",
        workspace.name,
        count(woken.len(), "agent"),
        reported.len()
    );
    op.set_notices(&notices);
    Ok(Scanned { workspace: workspace.name, woken, reported, notices })
}

fn find_due(cx: &Context, workspace: &Workspace) -> Result<Found> {
    register::workspace(cx, workspace)?;
    let agents = cx.db.read(|db| agents::in_workspace(db, &workspace.name))?;
    let mut found = Found::default();
    for Surveyed { registration: agent, reading, member, .. } in Survey::new(&cx.paths).agents(agents) {
        if let Some(run) = &agent.run
            && let Err(cause) = drivers::settle_if_vanished(cx, agent.handle, run, units::LAUNCH_TIME)
        {
            log::warn!("Could not compare agent {} with its unit: {cause}", agent.handle);
        }
        if member.status.is_running() || agent.halted {
            continue;
        }
        let is_failed_child =
            agent.parent.is_some() && matches!(member.status, Status::Stopped { failure: Some(_), .. });
        if reading.summary().mail.is_some() && !member.status.is_parked() {
            found.with_mail.push(agent.handle);
        } else if is_failed_child && Conversation::of(&cx.paths, &agent).is_some_and(|own| own.is_unreported()) {
            found.unreported.push(agent.handle);
        }
    }
    Ok(found)
}

fn wake(cx: &Context, op: &mut Op, agent: Handle) -> Result<bool> {
    let agent = find::by_handle(cx, agent)?;
    let name = format!("wake {}", agent.handle);
    let begun = once::commit(cx, op, &name, |db, _| launch::begin(cx, db, &agent, Wake::ForMail))?;
    drivers::launch(cx, &agent, begun)
}

fn report(cx: &Context, child: Handle) -> Result<()> {
    let child = survey::agent(cx, &find::by_handle(cx, child)?)?;
    drivers::tell_parent(cx, &child.registration, &child.member.status, child.reading.summary())
}
