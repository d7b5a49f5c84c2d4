//! Retarget and SetWorkflow, which move an agent to another of its workspace's configs.

use crate::config::Workspace;
use crate::context::Context;
use crate::conversation::Conversation;
use crate::model::agent::Agent;
use crate::model::error::Result;
use crate::model::op::Op;
use crate::model::options::{Retarget, SetWorkflow};
use crate::model::provider::Role;
use crate::registry::{find, survey};
use crate::verbs::workspaces::prepare;

/// From its next step on, the agent follows another config, plays another role, or both.
pub fn retarget(cx: &Context, op: &mut Op, [agent]: [&str; 1], options: Retarget) -> Result<Agent> {
    let agent = find::for_action(cx, op, agent)?;
    agent.require_litany("retarget")?;
    let config = options.config.unwrap_or_default();
    let roles = prepare::configure(cx, &Workspace::named(&cx.paths, &agent.workspace), &config)?;
    op.summary = format!("Moved agent {} to the config {config}", agent.handle);
    if let Some(role) = &options.role {
        Role::named(&roles, role)?;
        op.summary += &format!(", as {role}");
    }
    Conversation::required(&cx.paths, &agent)?.retarget(&config, options.role.as_ref())?;
    survey::record(cx, &agent)
}

/// From its next step on, the agent and its descendants take `workflow.yaml` from another config.
pub fn set_workflow(cx: &Context, op: &mut Op, [agent]: [&str; 1], options: SetWorkflow) -> Result<Agent> {
    let agent = find::for_action(cx, op, agent)?;
    agent.require_litany("workflow")?;
    op.summary = match &options.config {
        Some(config) => {
            prepare::configure(cx, &Workspace::named(&cx.paths, &agent.workspace), config)?;
            format!("Gave agent {} the workflow of the config {config}", agent.handle)
        }
        None => format!("Gave agent {} its own config's workflow again", agent.handle),
    };
    Conversation::required(&cx.paths, &agent)?.set_workflow(options.config.as_ref())?;
    survey::record(cx, &agent)
}
