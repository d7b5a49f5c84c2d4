//! A program's model call, on its way through the driver.

use std::io;
use std::sync::mpsc;

use super::door::Door;
use super::http::Response;
use super::turn::Event;
use crate::conversation::Conversation;
use crate::lifecycle::outage;
use crate::model::error::{Result, error};
use crate::model::provider::ModelChoice;
use crate::provider::relay::{Aim, ProgramCall, Relayed};
use crate::provider::{Caller, Progress, Target};
use crate::store::ledger::Purpose;
use crate::substrate::program::PauseBy;
use crate::verbs::policy::{runaways, spend};

/// What a model call is to the turn.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    /// The turn cannot go on without it.
    Main,
    /// It has no tools, and is for another model than the agent's. The program does without it if it fails.
    Side,
}

/// The turn's answer to a call that asks to be made.
pub enum Admission {
    AsStep(u32),
    /// The prompt is being ended.
    Paused,
    OutsideTurn,
}

pub fn serve(door: &Door, call: &ProgramCall, mut response: Response) -> io::Result<()> {
    let is_side = call.tools.is_empty() && call.model != door.driver.model.model;
    let role = if is_side { Role::Side } else { Role::Main };
    match call.aim {
        Aim::Title => return response.refuse(400, "yog gives its agents their titles"),
        Aim::Count => {
            let _ = relay(door, call, Role::Side, None, &mut response);
            return Ok(());
        }
        Aim::Reply => {}
    }
    let (sender, admission) = mpsc::channel();
    let gone = |_| io::Error::from(io::ErrorKind::BrokenPipe);
    door.events.send(Event::ModelCallAsks { model: call.model.clone(), role, admission: sender }).map_err(gone)?;
    let step = match admission.recv() {
        Ok(Admission::AsStep(step)) => step,
        Ok(Admission::Paused) => return pause(door, response),
        Ok(Admission::OutsideTurn) | Err(_) => {
            return response.refuse(400, "yog passes on no model call outside a turn");
        }
    };
    let relayed = relay(door, call, role, Some(step), &mut response).unwrap_or_else(Relayed::from);
    door.events.send(Event::ModelCallEnded { step, relayed: relayed.clone() }).map_err(gone)?;
    match (relayed, role) {
        (Relayed::Hopeless(_), Role::Main) => pause(door, response),
        (Relayed::Hopeless(failure), Role::Side) => response.refuse(400, &failure.message),
        _ => Ok(()),
    }
}

fn pause(door: &Door, response: Response) -> io::Result<()> {
    match door.driver.engine.profile.pause_by {
        PauseBy::Cancel => response.withhold(),
        PauseBy::Refusal => response.refuse(400, "yog is pausing this agent"),
    }
}

fn relay(door: &Door, call: &ProgramCall, role: Role, step: Option<u32>, response: &mut Response) -> Result<Relayed> {
    let Door { driver, events, .. } = door;
    let (cx, agent) = (&driver.cx, &driver.agent_now()?);
    if let Some(shell) = call.tools.iter().find(|tool| driver.engine.profile.shells.contains(&tool.as_str())) {
        let package = driver.engine.profile.package;
        return Err(error!(
            Refused,
            "{} offered its model its own {shell} tool, whose commands would get no verdict, so the call was not made; \
             install the version that yog knows, with `npm install --global {package}`",
            driver.engine.title()
        ));
    }
    let choice = ModelChoice { model: call.model.clone(), ..driver.model.clone() };
    let mut target = Target::look_up(&cx.db, Some(&agent.workspace), choice)?;
    if let Some(step) = step {
        Conversation::required(&cx.paths, agent)?.keep_sent(step, &call.body, 0)?;
        runaways::count_model_call(cx, agent)?;
    }
    let report = |progress: Progress<'_>| {
        let event = match (progress, step) {
            (Progress::OverLimit(account, why), _) if role == Role::Main => {
                return spend::park(cx, agent, account, why);
            }
            (Progress::Retrying(retry), _) if role == Role::Main => return outage::note(cx, agent, retry),
            (Progress::Usage(before, now), Some(step)) => Event::ModelCallUsed { step, before, now },
            (Progress::CallEnded(Some(error)), Some(step)) => Event::AttemptFailed { step, error: error.to_owned() },
            _ => return Ok(()),
        };
        // Once the turn is over, the ledger alone has to know.
        let _ = events.send(event);
        Ok(())
    };
    let caller = Caller { paths: &cx.paths, db: &cx.db, agent: Some(agent), purpose: Purpose::Agent, report: &report };
    Ok(caller.relay(&mut target, call, response))
}
