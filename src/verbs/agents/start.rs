//! Start: registers a new agent, and launches its first driver.

use std::time::{Duration, Instant};

use super::new_agent::{self, Occasion, Registered};
use crate::context::Context;
use crate::conversation::FirstPrompt;
use crate::lifecycle::drivers;
use crate::model::agent::Started;
use crate::model::error::{Result, bail};
use crate::model::facts::{Ending, Registration};
use crate::model::job::DETACH_AFTER;
use crate::model::op::Op;
use crate::model::options::Start;
use crate::model::progress::Supervisor;
use crate::registry::{find, survey};
use crate::store::runs::Begun;
use crate::verbs::{once, policy};
use crate::work::place;

/// A conversation is made in a fraction of this. Start waits for it, so that the record has the agent's id.
const CONVERSATION_WAIT: Duration = Duration::from_secs(1);

pub fn start(cx: &Context, op: &mut Op, [goal]: [&str; 1], options: Start) -> Result<Started> {
    let registered = register(cx, op, goal, Occasion::Start, options)?;
    launch_and_wait(cx, op, registered)
}

/// Starts one attempt of a fan.
pub fn attempt(cx: &Context, op: &mut Op, [goal]: [&str; 1], options: Start) -> Result<Started> {
    start_without_waiting(cx, op, goal, Occasion::Fan, options)
}

/// Starts an agent whose finished work its fleet leaves to the operator.
pub fn for_fleet(cx: &Context, op: &mut Op, [goal]: [&str; 1], options: Start) -> Result<Started> {
    start_without_waiting(cx, op, goal, Occasion::Fleet(Supervisor::Fleet), options)
}

/// Starts an agent whose finished work its fleet delivers.
pub fn for_closing_fleet(cx: &Context, op: &mut Op, [goal]: [&str; 1], options: Start) -> Result<Started> {
    start_without_waiting(cx, op, goal, Occasion::Fleet(Supervisor::ClosingFleet), options)
}

fn register(cx: &Context, op: &mut Op, goal: &str, occasion: Occasion, options: Start) -> Result<Registered> {
    once::step(cx, op, "register", |step| new_agent::register(cx, step, goal, &occasion, options))
}

fn start_without_waiting(cx: &Context, op: &mut Op, goal: &str, occasion: Occasion, options: Start) -> Result<Started> {
    let registered = register(cx, op, goal, occasion, options)?;
    let agent = launch(cx, op, &registered)?;
    result(cx, op, &agent, registered)
}

/// Launches the first driver, and waits a moment to see that it has made the conversation.
pub(super) fn launch_and_wait(cx: &Context, op: &mut Op, mut registered: Registered) -> Result<Started> {
    let mut agent = launch(cx, op, &registered)?;
    let deadline = Instant::now() + if registered.has_setup { DETACH_AFTER } else { CONVERSATION_WAIT };
    while agent.id.is_none() && agent.run.is_some() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(10));
        agent = find::by_handle(cx, agent.handle)?;
    }
    if agent.id.is_none() {
        let was_undone = !FirstPrompt::exists(&cx.paths, agent.handle);
        if let Some(Ending { failure: Some(failure), .. }) = &agent.ending
            && was_undone
        {
            bail!(Failed, "{failure}");
        }
        if registered.has_setup {
            registered.notices.push("the project's setup is running; `yog job list` shows it".into());
        }
    }
    result(cx, op, &agent, registered)
}

fn launch(cx: &Context, op: &mut Op, registered: &Registered) -> Result<Registration> {
    let agent = find::by_handle(cx, registered.agent)?;
    op.set_agent(&agent);
    op.unit = Some(registered.run.unit.clone());
    if let Err(cause) = drivers::launch(cx, &agent, Some(Begun::New(registered.run.clone()))) {
        place::abandon(cx, &agent, &cause.message)?;
        return Err(cause);
    }
    Ok(agent)
}

fn result(cx: &Context, op: &mut Op, agent: &Registration, registered: Registered) -> Result<Started> {
    let Registered { notices, withheld, .. } = registered;
    let limits = policy::spend::limits_on(cx, agent)?;
    let agent = survey::record(cx, agent)?;
    op.summary = format!("Started agent {}: {}", agent.handle, agent.title);
    op.set_notices(&notices);
    Ok(Started { agent, notices, withheld, limits })
}
