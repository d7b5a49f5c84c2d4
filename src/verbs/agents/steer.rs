//! Message, Interrupt, Nudge and Scan: the operator's ways to make an agent go on.

use std::path::PathBuf;

use super::attach::Attachments;
use crate::config::Workspace;
use crate::context::{Context, Lock, units};
use crate::conversation::mail::{self, Letter, Sender};
use crate::conversation::{self, Conversation, FirstPrompt};
use crate::lifecycle::{drivers, stop};
use crate::model::agent::{Agent, Scanned};
use crate::model::error::{Result, bail};
use crate::model::facts::Registration;
use crate::model::limits::{TEXT_BYTES, require_text};
use crate::model::op::Op;
use crate::model::options::Plain;
use crate::model::text::{count, one_line, quoted};
use crate::registry::survey::{self, Survey};
use crate::registry::{find, register};
use crate::store::runs::{self, Wake};
use crate::store::{agents, mail as intents};
use crate::verbs::workspaces::prepare;

pub fn message(
    cx: &Context,
    op: &mut Op,
    [agent, text]: [&str; 2],
    options: crate::model::options::Message,
) -> Result<Agent> {
    let agent = find::for_action(cx, op, agent)?;
    let _tree = cx.lock(Lock::Tree(agent.root));
    if let Some(call) = options.call
        && !cx.db.read(|db| intents::is_known(db, op.id.as_str()))?
        && find::by_handle(cx, agent.handle)
            .map(|now| now.run.is_some() || now.held.is_none_or(|held| held.call != call))?
    {
        bail!(
            Refused,
            "the question {} of agent {1} is no longer open; see `yog show {1}`",
            quoted(&call),
            agent.handle
        );
    }
    write_to(cx, op, &agent, text, &options.attach)?;
    drivers::wake_with_mail(cx, agent.handle)?;
    op.summary = format!("Sent agent {} a message: {}", agent.handle, one_line(text, 200));
    survey::record(cx, &agent)
}

/// Ends the model call or tool call that the agent is in, and has it read `text` instead. Its children go on.
pub fn interrupt(cx: &Context, op: &mut Op, [agent, text]: [&str; 2], _: Plain) -> Result<Agent> {
    let agent = find::for_action(cx, op, agent)?;
    let _tree = cx.lock(Lock::Tree(agent.root));
    write_to(cx, op, &agent, text, &[])?;
    crate::verbs::policy::answers::refuse_held(
        cx,
        &agent,
        op,
        "the operator interrupted the agent; their message follows",
    )?;
    // Ending a first driver halfway through making the agent would leave half an agent.
    let unit = if agent.id.is_some() { cx.db.write(|db| runs::interrupt(db, agent.handle))? } else { None };
    match unit {
        // Its exit hook delivers the letter and starts the next driver, so the agent never looks stopped.
        Some(unit) => cx.systemd.stop(&[unit])?,
        None => stop::end_drivers_started_by_hand(Vec::from_iter(survey::agent(cx, &agent)?.by_hand))?,
    }
    drivers::wake_with_mail(cx, agent.handle)?;
    op.summary = format!("Interrupted agent {}: {}", agent.handle, one_line(text, 200));
    survey::record(cx, &agent)
}

fn write_to(cx: &Context, op: &Op, agent: &Registration, text: &str, attach: &[PathBuf]) -> Result<()> {
    require_text("message", text, TEXT_BYTES)?;
    let key = op.id.as_str();
    // A repeat after a crash must not undo a stop that came in between.
    if !cx.db.read(|db| intents::is_known(db, key))? {
        let attachments = Attachments::read(cx, attach)?;
        make_runnable(cx, agent)?;
        let text = &attachments.after(cx, agent.handle, text)?;
        mail::post(&cx.paths, &cx.db, agent, key, &Letter { from: Sender::Operator, text })?;
    }
    Ok(())
}

/// Lifts the stop mark, after checking that there is an agent to drive.
fn make_runnable(cx: &Context, agent: &Registration) -> Result<()> {
    let workspace = Workspace::named(&cx.paths, &agent.workspace);
    if !workspace.exists() || Conversation::of(&cx.paths, agent).map(|own| own.exists()).transpose()? == Some(false) {
        return Err(conversation::gone(agent));
    }
    if agent.id.is_none() && agent.run.is_none() && !FirstPrompt::exists(&cx.paths, agent.handle) {
        bail!(
            Refused,
            "the start of agent {0} failed and was undone, as `yog show {0}` says; start a new one",
            agent.handle
        );
    }
    prepare::configure_all(cx, &workspace)?;
    cx.db.write(|db| agents::release(db, agent))
}

/// Drives the agent again from where it is, with no new message.
pub fn nudge(cx: &Context, op: &mut Op, [agent]: [&str; 1], _: Plain) -> Result<Agent> {
    let agent = find::for_action(cx, op, agent)?;
    let _tree = cx.lock(Lock::Tree(agent.root));
    let (handle, record) = (agent.handle, survey::record(cx, &agent)?);
    if record.truncated {
        bail!(
            Refused,
            "agent {handle} was cut off at the output limit, and a nudge would repeat that; use `yog message {handle} TEXT`"
        );
    }
    if !record.nudgeable {
        bail!(
            Refused,
            "agent {handle} is running, so there is nothing to nudge; `yog follow {handle}` shows what it does"
        );
    }
    make_runnable(cx, &agent)?;
    drivers::wake(cx, &agent, Wake::Anyway)?;
    op.summary = format!("Nudged agent {handle}");
    survey::record(cx, &agent)
}

/// Delivers waiting mail, and tells parents of children that ended unheard.
///
/// litany's own scan would report held and starting children as dead, and turn drivers away by trying their locks.
pub fn scan(cx: &Context, op: &mut Op, [workspace]: [&str; 1], _: Plain) -> Result<Scanned> {
    let workspace = Workspace::existing(&cx.paths, &workspace.parse()?)?;
    op.workspace = Some(workspace.name.clone());
    register::workspace(cx, &workspace)?;
    let agents = cx.db.read(|db| agents::in_workspace(db, &workspace.name))?;

    let mut scanned = Scanned { workspace: workspace.name.clone(), woken: Vec::new(), reported: Vec::new() };
    for found in Survey::new(&cx.paths).agents(agents) {
        let (agent, status) = (&found.registration, &found.member.status);
        if let Some(run) = &agent.run {
            drivers::settle_if_vanished(cx, agent.handle, run, units::LAUNCH_TIME)?;
        }
        if status.is_running() || agent.halted {
            continue;
        }
        let unheard = || Conversation::of(&cx.paths, agent).is_some_and(|own| own.is_unreported());
        if found.reading.summary().mail.is_some() && !status.is_parked() {
            prepare::configure_all(cx, &workspace)?;
            scanned.woken.extend(drivers::wake(cx, agent, Wake::ForMail)?.then_some(agent.handle));
        } else if agent.parent.is_some()
            && unheard()
            && drivers::tell_parent(cx, agent, status, found.reading.summary())?
        {
            scanned.reported.push(agent.handle);
        }
    }
    let (woken, reported) = (count(scanned.woken.len(), "agent"), scanned.reported.len());
    op.summary =
        format!("Scanned {}: woke {woken}, and told the parents of {reported} that had stopped", workspace.name);
    Ok(scanned)
}
