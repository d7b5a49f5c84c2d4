//! Message, Interrupt, Nudge and Scan: the operator's ways to make an agent go on.

use std::path::PathBuf;

use super::attach::Attachments;
use super::survey::{self, Survey};
use super::{Context, enrol, exit, find, launch, mail, stop, workspaces};
use crate::model::agent::{Agent, Scanned};
use crate::model::error::{Result, bail};
use crate::model::facts::Registration;
use crate::model::limits::{TEXT_BYTES, require_text};
use crate::model::op::Op;
use crate::model::options::Plain;
use crate::model::text::{count, one_line, quoted};
use crate::store::runs::{self, Wake};
use crate::store::{agents, mail as intents};
use crate::substrate::litany::Workspace;
use crate::substrate::litany::inbox::{Letter, OPERATOR};
use crate::substrate::litany::repo::Repo;

pub fn message(
    cx: &Context,
    op: &mut Op,
    [agent, text]: [&str; 2],
    options: crate::model::options::Message,
) -> Result<Agent> {
    let agent = find::subject(cx, op, agent)?;
    let _tree = cx.exclusive("tree", agent.root);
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
    mail::flush(cx, agent.handle)?;
    op.summary = format!("Sent agent {} a message: {}", agent.handle, one_line(text, 200));
    Ok(survey::agent(cx, &agent)?.member.record)
}

/// Ends the model call or tool call that the agent is in, and has it read `text` instead. Its children go on.
pub fn interrupt(cx: &Context, op: &mut Op, [agent, text]: [&str; 2], _: Plain) -> Result<Agent> {
    let agent = find::subject(cx, op, agent)?;
    let _tree = cx.exclusive("tree", agent.root);
    write_to(cx, op, &agent, text, &[])?;
    super::policy::answers::refuse_held(cx, &agent, op, "the operator interrupted the agent; their message follows")?;
    // Ending a first driver halfway through making the agent would leave half an agent.
    let unit = if agent.id.is_some() { cx.db.write(|db| runs::interrupt(db, agent.handle))? } else { None };
    match unit {
        // Its exit hook delivers the letter and starts the next driver, so the agent never looks stopped.
        Some(unit) => cx.systemd.stop(&[unit])?,
        None => stop::end_drivers_started_by_hand(&[survey::agent(cx, &agent)?])?,
    }
    mail::flush(cx, agent.handle)?;
    op.summary = format!("Interrupted agent {}: {}", agent.handle, one_line(text, 200));
    Ok(survey::agent(cx, &agent)?.member.record)
}

fn write_to(cx: &Context, op: &Op, agent: &Registration, text: &str, attach: &[PathBuf]) -> Result<()> {
    require_text("message", text, TEXT_BYTES)?;
    let key = op.id.as_str();
    // A repeat after a crash must not undo a stop that came in between.
    if !cx.db.read(|db| intents::is_known(db, key))? {
        let attachments = Attachments::read(cx, attach)?;
        make_runnable(cx, agent)?;
        let text = &attachments.after(cx, agent.handle, text)?;
        mail::post(cx, agent, key, &Letter { sender: OPERATOR, sender_name: None, died_at: None, text })?;
    }
    Ok(())
}

/// Lifts the stop mark, after checking that there is an agent to drive.
fn make_runnable(cx: &Context, agent: &Registration) -> Result<()> {
    let workspace = Workspace::named(&cx.paths, &agent.workspace);
    if !workspace.exists() || agent.id.as_ref().map(|id| Repo::open(&workspace)?.tip(id)).transpose()? == Some(None) {
        return Err(survey::gone(agent));
    }
    if agent.id.is_none() && agent.run.is_none() && !cx.paths.birth(agent.handle).exists() {
        bail!(
            Refused,
            "the start of agent {0} failed and was undone, as `yog show {0}` says; start a new one",
            agent.handle
        );
    }
    workspaces::configure_all(cx, &workspace)?;
    cx.db.write(|db| agents::release(db, agent))
}

/// Drives the agent again from where it is, with no new message.
pub fn nudge(cx: &Context, op: &mut Op, [agent]: [&str; 1], _: Plain) -> Result<Agent> {
    let agent = find::subject(cx, op, agent)?;
    let _tree = cx.exclusive("tree", agent.root);
    let (handle, record) = (agent.handle, survey::agent(cx, &agent)?.member.record);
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
    launch::wake(cx, &agent, Wake::Anyway)?;
    op.summary = format!("Nudged agent {handle}");
    Ok(survey::agent(cx, &agent)?.member.record)
}

/// Delivers waiting mail, and tells parents of children that ended unheard.
///
/// litany's own scan would report held and starting children as dead, and turn drivers away by trying their locks.
pub fn scan(cx: &Context, op: &mut Op, [workspace]: [&str; 1], _: Plain) -> Result<Scanned> {
    let workspace = Workspace::existing(&cx.paths, &workspace.parse()?)?;
    op.workspace = Some(workspace.name.clone());
    enrol::workspace(cx, &workspace)?;
    let agents = cx.db.read(|db| agents::in_workspace(db, &workspace.name))?;
    let repo = Repo::open(&workspace)?;
    let mut scanned = Scanned { workspace: workspace.name.clone(), woken: Vec::new(), reported: Vec::new() };
    for found in Survey::new(&cx.paths).tree(agents, |_| None, |_| true) {
        let (agent, status) = (&found.registration, &found.member.status);
        if let Some(run) = &agent.run {
            launch::settle_if_vanished(cx, agent.handle, run, launch::LAUNCH_TIME)?;
        }
        if status.is_running() || agent.halted {
            continue;
        }
        let unheard = || agent.id.as_ref().is_some_and(|id| repo.mark("returned", id).is_ok_and(|mark| mark.is_none()));
        if found.reading.summary.mail.is_some() && !status.is_parked() {
            workspaces::configure_all(cx, &workspace)?;
            scanned.woken.extend(launch::wake(cx, agent, Wake::ForMail)?.then_some(agent.handle));
        } else if agent.parent.is_some() && unheard() && exit::tell_parent(cx, agent, status, &found.reading.summary)? {
            scanned.reported.push(agent.handle);
        }
    }
    let (woken, reported) = (count(scanned.woken.len(), "agent"), scanned.reported.len());
    op.summary =
        format!("Scanned {}: woke {woken}, and told the parents of {reported} that had stopped", workspace.name);
    Ok(scanned)
}
