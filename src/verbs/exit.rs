//! The end of a driver: its row, its cause, word to the parent, and the next driver if one is due.

use super::{Context, checkpoints, enrol, find, gate, jobs, launch, mail, outage, survey};
use crate::config::process::boot_id;
use crate::model::agent::StopReason;
use crate::model::error::Result;
use crate::model::facts::{Ending, Facts, Registration, Run, Summary, Turn};
use crate::model::handle::Handle;
use crate::model::op::{Op, Verb};
use crate::model::status::{Park, Status};
use crate::model::time::Usec;
use crate::store::agents;
use crate::store::runs::{self, Begun, Notes, Report, Wake};
use crate::substrate::litany::host;
use crate::substrate::litany::{Workspace, inbox, repo::Repo};
use crate::systemd::Exit;

/// Runs in the unit's exit hook, so it works with the server down. A second call for the same unit does nothing.
pub fn driver_ended(cx: &Context, agent: Handle, unit: &str, exit: &Exit) -> Result<()> {
    let agent = find::by_handle(cx, agent)?;
    let agent = enrol::newborn(cx, agent.clone()).unwrap_or(agent);
    let (Some(run), Some(notes)) = (&agent.run, cx.db.read(|db| runs::notes(db, unit))?) else { return Ok(()) };
    let mut summary = survey::summary(cx, &agent);
    // litany takes mail out of the inbox a moment before it commits it.
    let workspace = Workspace::named(&cx.paths, &agent.workspace);
    let has_stray = |id| workspace.uncommitted_entries(id, summary.position.entry).next().is_some();
    if summary.turn == Turn::Finished && agent.id.as_ref().is_some_and(has_stray) {
        summary.turn = Turn::Unfinished;
    }
    let signalled = matches!(exit, Exit::Signal(_) | Exit::Stopped { .. }) || notes.report == Some(Report::Terminated);
    let interrupted = notes.interrupted && signalled && !agent.halted;
    let ending = if interrupted { None } else { ending(&agent, run, &notes, &summary, exit) };
    let at_rest = Registration { run: None, ending: ending.clone(), ..agent.clone() };
    let status = Status::of(Facts { registration: &at_rest, summary: &summary, driven_by_hand: false });

    let is_from_outside = ending.as_ref().is_some_and(Ending::is_from_outside);
    // The run stays open until the last step, so that whoever waits for the agent finds all of this done.
    let mut row = row(&agent, run, notes.op, exit, &status);
    if interrupted {
        row.summary = format!("Agent {} was interrupted", agent.handle);
        (row.exit, row.reason, row.stderr) = (0, Some("interrupted".into()), None);
    }
    let is_repeat = matches!(exit, Exit::Unknown(_)) && cx.log.has(notes.op, run.started)?;
    let recorded = if is_repeat { Ok(()) } else { cx.record(row) };
    let told = if interrupted || is_from_outside { Ok(false) } else { tell_parent(cx, &agent, &status, &summary) };
    let had_mail = match (&agent.id, &notes.report) {
        // To wake the agent now would be to settle this very run again.
        (Some(_), _) => mail::leave(cx, &agent),
        (None, Some(Report::Failed(why))) if !agent.halted => super::worktree::abandon(cx, &agent, why).map(|()| false),
        (None, _) => Ok(false),
    };
    let timed = match &status {
        Status::Parked(Park::Provider(retry)) => outage::set_timer(cx, agent.handle, retry),
        _ => Ok(()),
    };

    checkpoints::after_work(cx, &agent, Some(agent.handle));
    if status == Status::Finished && agent.parent.is_none() {
        // The gate looks again, and its verdict is what counts.
        gate::note_cautions(cx, &agent).unwrap_or_else(|cause| log::warn!("{cause}"));
    }

    let next = cx.db.write(|db| {
        let deferred = runs::end(db, agent.handle, unit)?.or((had_mail == Ok(true)).then_some(Wake::ForMail));
        agents::set_ending(db, agent.handle, ending.as_ref())?;
        let wake = if interrupted { Some(Wake::Anyway) } else { deferred.filter(|_| !is_from_outside) };
        Ok(wake.map(|wake| launch::begin(cx, db, &agent, wake)).transpose()?.flatten())
    })?;
    if let Some(Begun::New(run)) = &next {
        jobs::results::detach_all(cx, agent.handle).and(launch::start_unit(cx, &agent, run))?;
    }
    let detached =
        if !matches!(next, Some(Begun::New(_))) { jobs::results::detach_all(cx, agent.handle) } else { Ok(()) };
    // Two drivers that end together each see the other still running.
    checkpoints::after_work(cx, &agent, None);
    recorded.and(told).and(had_mail).and(timed).and(detached)
}

/// The cause of an early end, where litany's own files would give a wrong one or none.
fn ending(agent: &Registration, run: &Run, notes: &Notes, summary: &Summary, exit: &Exit) -> Option<Ending> {
    let crash = |failure: String| (StopReason::Crash, Some(failure));
    let (reason, failure) = match (exit, &notes.report) {
        _ if summary.turn == Turn::Finished && summary.mail.is_none() && !agent.mail_in_transit => return None,
        _ if agent.halted => (StopReason::Operator, None),
        _ if run.boot != boot_id() => (StopReason::Reboot, Some("the machine went down while it ran".into())),
        (Exit::OutOfMemory, _) => (StopReason::Oom, Some("its driver ran out of memory and was killed".into())),
        (Exit::Signal(signal), _) => crash(format!("its driver was killed by SIG{signal}")),
        (Exit::Unknown(cause), _) => crash(cause.clone()),
        (Exit::Stopped { .. }, _) | (_, Some(Report::Terminated)) => {
            crash("its driver was ended by SIGTERM from outside yog, as at a logout".into())
        }
        (Exit::Code(0), _) => return None,
        _ if matches!(summary.turn, Turn::Failed(_) | Turn::Truncated) && summary.updated >= run.started => {
            return None;
        }
        (_, Some(Report::Failed(cause))) => crash(cause.clone()),
        (Exit::Code(code), None) => {
            crash(format!("its driver exited with status {code}; see `journalctl --user -u {}`", run.unit))
        }
    };
    let from_outside = reason == StopReason::Crash
        && (notes.report == Some(Report::Terminated) || matches!(exit, Exit::Stopped { .. }));
    Some(Ending {
        reason,
        failure,
        position: summary.position,
        at: Usec::now(),
        boot: from_outside.then(|| run.boot.clone()),
    })
}

fn row(agent: &Registration, run: &Run, id: Handle, exit: &Exit, status: &Status) -> Op {
    let mut op = Op::new(id, Verb::AgentExit, "systemd");
    find::concern(&mut op, agent);
    op.unit = Some(run.unit.clone());
    op.duration_ms = Some(run.started.elapsed().as_millis() as u64);
    op.exit = exit.status();
    let (reason, outcome) = match status {
        Status::Stopped { reason, failure: Some(failure) } => {
            op.stderr = Some(failure.clone());
            (reason.as_str(), format!("stopped: {failure}"))
        }
        Status::Stopped { reason, failure: None } => (reason.as_str(), "stopped, as the operator asked".into()),
        Status::Parked(Park::Held(held)) => ("held", format!("waits for an answer: {}", held.reason)),
        Status::Parked(Park::Question(held)) => ("question", format!("asks: {}", held.reason)),
        Status::Parked(Park::Budget(why)) => ("budget", format!("is parked: {why}")),
        Status::Parked(Park::Provider(retry)) => {
            ("retry", format!("is parked until {:.0}, because {}", retry.at_usec.timestamp(), retry.why))
        }
        Status::Finished | Status::Live | Status::InFlight => ("finished", "finished its turn".into()),
    };
    op.reason = Some(reason.into());
    op.summary = format!("Agent {} {outcome}", agent.handle);
    op
}

/// litany tells a parent nothing when its child fails, so the parent would wait for ever.
/// Says whether this is news: the same end is told once.
pub(super) fn tell_parent(cx: &Context, child: &Registration, status: &Status, summary: &Summary) -> Result<bool> {
    let (Some(parent), Some(id), Status::Stopped { failure: Some(failure), .. }) = (child.parent, &child.id, status)
    else {
        return Ok(false);
    };
    let workspace = Workspace::named(&cx.paths, &child.workspace);
    let Some(tip) = Repo::open(&workspace)?.tip(id)?.map(|tip| tip.to_string()) else { return Ok(false) };
    let text = format!("This agent stopped without a result: {failure}");
    let letter = inbox::Letter {
        sender: id.as_str(),
        sender_name: child.name.as_deref(),
        died_at: Some(tip.clone()),
        text: &text,
    };
    let key = format!("died-{}-{}-{}", child.handle, summary.position.step, summary.position.entry);
    let news = mail::send(cx, &find::by_handle(cx, parent)?, &key, &letter)?;
    host::mark_returned(&cx.paths, &workspace, id, &tip)?;
    Ok(news)
}
