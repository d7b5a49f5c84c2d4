//! Retarget, SetWorkflow and SwitchModel, which change what an agent goes by from its next step on.

use crate::config::Workspace;
use crate::context::{Context, Lock};
use crate::conversation::Conversation;
use crate::model::agent::Agent;
use crate::model::engine::{Payment, Program};
use crate::model::error::{Result, bail};
use crate::model::facts::{Registration, Setup};
use crate::model::name::EngineName;
use crate::model::op::Op;
use crate::model::options::{Plain, Retarget, SetWorkflow, Start};
use crate::model::provider::{ModelChoice, Role};
use crate::registry::{find, survey};
use crate::store::{agents, providers};
use crate::verbs::once;
use crate::verbs::policy::spend;
use crate::verbs::workspaces::{engines, models, prepare};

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

/// From its next model call on, the agent's whole tree uses another model. A program takes it up in its next turn.
pub fn switch_model(cx: &Context, op: &mut Op, [agent, model]: [&str; 2], _: Plain) -> Result<Agent> {
    let agent = find::for_action(cx, op, agent)?;
    let _tree = cx.lock(Lock::Tree(agent.root));
    once::step(cx, op, "switch", |step| {
        let Some(setup) = find::by_handle(cx, agent.root)?.setup else {
            bail!(
                NotEnabled,
                "yog did not start agent {}, so its roles choose its model; use `yog model`",
                agent.handle
            );
        };
        let setup = with_model(cx, &agent, setup, model)?;
        let ModelChoice { provider, model, .. } = &setup.model;
        step.op.summary = format!("Switched agent {} to {model} on {provider}", agent.root);
        step.commit(|db, _| agents::set_setup(db, agent.root, &setup))
    })?;
    spend::resume_on_other_model(cx, agent.root, &op.client)?;
    survey::record(cx, &agent)
}

fn with_model(cx: &Context, agent: &Registration, setup: Setup, model: &str) -> Result<Setup> {
    let engine = setup.program.as_ref().map_or_else(EngineName::built_in, |program| program.engine.clone());
    // A bare id is one of the agent's own provider's.
    let is_metered = setup.program.as_ref().is_none_or(|program| program.payment == Payment::Key);
    let known = cx.db.read(|db| providers::visible(db, Some(&agent.workspace)))?;
    let names_provider = models::named_provider(&known, None, Some(model))?.is_some();
    let provider = (is_metered && !names_provider).then(|| setup.model.provider.clone());
    let options = Start { engine: Some(engine), provider, model: Some(model.to_owned()), ..Start::default() };
    let (workspace, environment) = (Workspace::named(&cx.paths, &agent.workspace), cx.environment_of(agent)?);
    let chosen = engines::choose(cx, &workspace, Some(&setup.place.project), &environment, &options)?;
    let payment = |program: &Option<Program>| program.as_ref().map(|program| program.payment);
    if payment(&chosen.program) != payment(&setup.program) {
        bail!(Refused, "another account would pay for {model}, and an agent keeps its account; start a new one");
    }
    Ok(Setup { model: chosen.model, model_pinned: chosen.program.is_none(), program: chosen.program, ..setup })
}
