//! Message, Interrupt and Nudge: the operator's ways to make an agent go on.

use serde::{Deserialize, Serialize};

use super::attach::Attachments;
use crate::config::Workspace;
use crate::context::{Context, Lock};
use crate::conversation::mail::{self, Letter, Sender};
use crate::conversation::{self, Conversation, FirstPrompt};
use crate::lifecycle::{drivers, launch, stop};
use crate::model::agent::{Agent, Sent};
use crate::model::error::{Result, bail};
use crate::model::facts::Registration;
use crate::model::handle::Handle;
use crate::model::limits::{TEXT_BYTES, require_text};
use crate::model::op::Op;
use crate::model::options::{Message, Plain};
use crate::model::policy::Cause;
use crate::model::text::{one_line, quoted};
use crate::registry::{find, survey};
use crate::store::runs::{self, Wake};
use crate::store::{agents, mail as intents, turns};
use crate::verbs::action::crash;
use crate::verbs::once;
use crate::verbs::policy::answers;
use crate::verbs::workspaces::prepare;

pub fn message(cx: &Context, op: &mut Op, [agent, text]: [&str; 2], options: Message) -> Result<Sent> {
    let agent = find::for_action(cx, op, agent)?;
    let _tree = cx.lock(Lock::Tree(agent.root));
    require_text("message", text, TEXT_BYTES)?;
    if !is_posted(cx, op)? {
        if let Some(call) = &options.call {
            require_open_question(cx, agent.handle, call)?;
        }
        let attachments = Attachments::read(cx, agent.place().map(|place| place.project.as_path()), &options.attach)?;
        make_runnable(cx, &agent)?;
        post(cx, op, &agent, &attachments.append_to(cx, agent.handle, text)?)?;
    }
    drivers::wake_with_mail(cx, agent.handle)?;
    op.summary = format!("Sent agent {} a message: {}", agent.handle, one_line(text, 200));
    let record = survey::record(cx, &agent)?;
    let queued = record.queued.map(|_| format!("agent {} reads this once its fleet has a free slot", agent.handle));
    let notices = Vec::from_iter(why_unread(&agent).or(queued));
    op.set_notices(&notices);
    Ok(Sent { agent: record, notices })
}

/// Says why the agent will not read a message yet, and what to do about that.
fn why_unread(agent: &Registration) -> Option<String> {
    let handle = agent.handle;
    match (&agent.held, &agent.over_limit) {
        (Some(held), _) if !matches!(held.cause, Cause::Question { .. }) => Some(format!(
            "agent {handle} reads this only once its held call is answered; to refuse that and say why, run \
             `yog answer {handle} refuse \"REASON\"`"
        )),
        (_, Some(limit)) => Some(format!("agent {handle} reads this only once it may go on: {limit}")),
        _ => None,
    }
}

fn require_open_question(cx: &Context, agent: Handle, call: &str) -> Result<()> {
    let now = find::by_handle(cx, agent)?;
    if now.run.is_some() || now.queued || now.held.is_none_or(|held| held.call != call) {
        bail!(Refused, "the question {} of agent {agent} is no longer open; see `yog show {agent}`", quoted(call));
    }
    Ok(())
}

/// Whether an earlier try has posted the letter, whose key is the op's id.
///
/// Posting is this action's step, so that a repeat does not undo a stop that came since.
fn is_posted(cx: &Context, op: &Op) -> Result<bool> {
    cx.db.read(|db| intents::is_known(db, op.id.as_str()))
}

fn post(cx: &Context, op: &Op, agent: &Registration, text: &str) -> Result<()> {
    mail::post(&cx.paths, &cx.db, agent, op.id.as_str(), &Letter { from: Sender::Operator, text })?;
    crash::point(op, "after post");
    Ok(())
}

/// The driver that an Interrupt found. A repeat must not end the next one.
#[derive(Serialize, Deserialize)]
enum Interrupted {
    Nothing,
    Unit(String),
    ByHand { pid: i32 },
}

/// Ends the model call or tool call that the agent is in, and has it read `text` instead. Its children go on.
pub fn interrupt(cx: &Context, op: &mut Op, [agent, text]: [&str; 2], _: Plain) -> Result<Agent> {
    let agent = find::for_action(cx, op, agent)?;
    let _tree = cx.lock(Lock::Tree(agent.root));
    require_text("message", text, TEXT_BYTES)?;
    let interrupted = once::step(cx, op, "mark the driver", |step| {
        if !is_posted(cx, step.op)? {
            make_runnable(cx, &agent)?;
            post(cx, step.op, &agent, text)?;
        }
        let by_hand = survey::agent(cx, &agent)?.by_hand;
        step.commit(|db, op| {
            answers::refuse_held(
                cx,
                db,
                &agent,
                &op.client,
                "the operator interrupted the agent; their message follows",
            )?;
            // Ending a first driver halfway through making the conversation would leave half a conversation.
            let unit = if agent.id.is_some() { runs::interrupt(db, agent.handle)? } else { None };
            Ok(match (unit, by_hand) {
                (Some(unit), _) => Interrupted::Unit(unit),
                (None, Some(pid)) => Interrupted::ByHand { pid: pid.as_raw_pid() },
                (None, None) => Interrupted::Nothing,
            })
        })
    })?;
    match interrupted {
        // Its exit hook delivers the letter and starts the next driver, so the agent never looks stopped.
        Interrupted::Unit(unit) => cx.systemd.stop(&[unit])?,
        Interrupted::ByHand { pid } => {
            let still_driving = survey::agent(cx, &agent)?.by_hand.filter(|now| now.as_raw_pid() == pid);
            stop::end_drivers_started_by_hand(Vec::from_iter(still_driving))?;
        }
        Interrupted::Nothing => {}
    }
    drivers::wake_with_mail(cx, agent.handle)?;
    op.summary = format!("Interrupted agent {}: {}", agent.handle, one_line(text, 200));
    survey::record(cx, &agent)
}

/// Drives the agent again from where it is, with no new message.
pub fn nudge(cx: &Context, op: &mut Op, [agent]: [&str; 1], _: Plain) -> Result<Agent> {
    let agent = find::for_action(cx, op, agent)?;
    let _tree = cx.lock(Lock::Tree(agent.root));
    let begun = once::step(cx, op, "wake", |step| {
        require_nudgeable(&survey::record(cx, &agent)?)?;
        make_runnable(cx, &agent)?;
        step.commit(|db, _| launch::begin(cx, db, &agent, Wake::Anyway))
    })?;
    drivers::launch(cx, &agent, begun)?;
    op.summary = format!("Nudged agent {}", agent.handle);
    survey::record(cx, &agent)
}

fn require_nudgeable(record: &Agent) -> Result<()> {
    let handle = record.handle;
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
    Ok(())
}

/// Lifts the stop mark and begins a turn, after checking that there is an agent to drive.
fn make_runnable(cx: &Context, agent: &Registration) -> Result<()> {
    cx.in_force().require_some()?;
    let workspace = Workspace::named(&cx.paths, &agent.workspace);
    let exists = match Conversation::of(&cx.paths, agent) {
        Some(conversation) => conversation.exists()?,
        None => workspace.exists(),
    };
    if !exists {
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
    cx.db.write(|db| {
        // A held call keeps its place in the turn, or a message would get a circle going again.
        if agent.held.is_none() {
            turns::begin(db, agent)?;
        }
        agents::release(db, agent)
    })
}
