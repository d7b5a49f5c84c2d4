//! Wakes agents, and records the ends of their drivers. Each of the two can lead to the other.

use std::time::Duration;

use super::driver_end::{self, DriverEnd};
use super::{launch, results};
use crate::context::{Context, units};
use crate::conversation::Conversation;
use crate::conversation::mail::{self, Letter, Report, Sender};
use crate::model::error::{Result, for_each};
use crate::model::facts::{Registration, Run, Summary};
use crate::model::handle::Handle;
use crate::model::job::Reader;
use crate::model::status::Status;
use crate::registry::find;
use crate::store::runs::{self, Begun, Wake};
use crate::store::{self, agents, jobs};
use crate::systemd::Exit;
use crate::work::checkpoints;

/// Sees to it that the agent is driven, and says whether it will be. It will not under a stop mark.
pub fn wake(cx: &Context, agent: &Registration, wake: Wake) -> Result<bool> {
    match cx.db.write(|db| launch::begin(cx, db, agent, wake))? {
        Some(Begun::New(run)) => {
            start(cx, agent, &run)?;
            Ok(true)
        }
        other => launch(cx, agent, other),
    }
}

/// Does the second half of [`wake`], for a run that an action has recorded. A repeat of it starts no second driver.
pub fn launch(cx: &Context, agent: &Registration, begun: Option<Begun>) -> Result<bool> {
    match begun {
        Some(Begun::New(run)) => {
            // The unit is asked for first, because it goes only after its run has.
            if !cx.systemd.exists(&run.unit)? && find::by_handle(cx, agent.handle)?.run.as_ref() == Some(&run) {
                start(cx, agent, &run)?;
            }
        }
        Some(Begun::Deferred(run)) => settle_if_vanished(cx, agent.handle, &run, units::LAUNCH_TIME)?,
        Some(Begun::Queued) => {}
        Some(Begun::Halted) | None => return Ok(false),
    }
    Ok(true)
}

/// Gives a driver to each queued agent whose tree has a slot again, or is in no fleet any more.
pub fn launch_queued(cx: &Context) -> Result<()> {
    let mut queued = cx.db.read(agents::queued)?;
    queued.retain(|agent| !agent.lacks_slot());
    for_each(queued, |agent| {
        let begun = cx.db.write(|db| match runs::dequeue(db, agent.handle)? {
            Some(wake) => launch::begin(cx, db, &agent, wake),
            None => Ok(None),
        })?;
        launch(cx, &agent, begun).map(drop)
    })
}

/// Starts the unit of a recorded run. If that fails, the run's end is recorded with the cause.
fn start(cx: &Context, agent: &Registration, run: &Run) -> Result<()> {
    let Err(cause) = launch::start_unit(cx, agent, run) else { return Ok(()) };
    driver_ended(cx, agent.handle, &run.unit, &Exit::Unknown(cause.message.clone()))?;
    Err(cause)
}

/// Delivers an agent's posted letters, and wakes it. If it has no conversation yet, its first driver delivers them.
pub fn wake_with_mail(cx: &Context, agent: Handle) -> Result<()> {
    let letters = cx.db.read(|db| store::mail::unsettled(db, agent))?;
    if letters.is_empty() {
        return Ok(());
    }
    let agent = find::by_handle(cx, agent)?;
    let Some(conversation) = Conversation::of(&cx.paths, &agent) else {
        return wake(cx, &agent, Wake::ForMail).map(drop);
    };
    conversation.move_in(&letters)?;
    // A launch that fails is recorded as the agent's failure. Left unsettled, the letters would launch it again.
    let woken = wake(cx, &agent, Wake::ForMail);
    cx.db.write(|db| store::mail::settle(db, agent.handle, &letters))?;
    woken.map(drop)
}

/// Gives a job's result to its agent, if the job has ended and no tool call has read it.
pub(super) fn deliver_result(cx: &Context, job: Handle) -> Result<()> {
    let Some(job) = results::due(cx, job)? else { return Ok(()) };
    if let Some(agent) = results::post(cx, &job)? {
        wake_with_mail(cx, agent)?;
    }
    results::mark_delivered(cx, &job)
}

/// Finishes the deliveries of letters and of results that a crash cut short.
pub fn recover(cx: &Context) -> Result<()> {
    let letters = for_each(cx.db.read(store::mail::agents_with_unsettled)?, |agent| wake_with_mail(cx, agent));
    let results = for_each(cx.db.read(|db| jobs::unread(db, None))?, |job| deliver_result(cx, job.handle));
    letters?;
    results
}

/// Records the end of a run whose exit hook never ran.
pub fn settle_if_vanished(cx: &Context, agent: Handle, run: &Run, older_than: Duration) -> Result<()> {
    units::if_vanished(cx, run, older_than, |exit| driver_ended(cx, agent, &run.unit, exit))
}

/// Records a driver's end, and starts the next one if that is due. A second call for the same unit does nothing.
///
/// It runs in the unit's exit hook, so it works with the server down.
pub fn driver_ended(cx: &Context, agent: Handle, unit: &str, exit: &Exit) -> Result<()> {
    let Some(end) = DriverEnd::read(cx, agent, unit, exit)? else { return Ok(()) };
    let agent = &end.agent;

    // The run stays open through these steps, so that whoever waits for the agent finds them done. One that fails
    // must not keep the agent running, so its error waits until the end.
    let mut outcomes = vec![end.stop_helpers(cx), end.write_row(cx)];
    if end.concerns_parent() {
        outcomes.push(tell_parent(cx, agent, &end.status, &end.summary));
    }
    if end.has_finished_abruptly() {
        outcomes.push(send_lost_report(cx, agent));
    }
    let had_mail = end.deliver_mail(cx);
    outcomes.push(end.undo_failed_start(cx));
    outcomes.push(end.set_timer(cx));
    driver_end::save_work(cx, agent, &end.status);

    let next = end.close_run(cx, had_mail == Ok(true))?;
    outcomes.push(had_mail.map(drop));
    outcomes.push(send_awaited_results_to_inbox(cx, agent.handle));
    if let Some(run) = next {
        start(cx, agent, &run)?;
    }
    // Two drivers that end together each see the other still running, so neither took the checkpoint above.
    checkpoints::after_work(cx, agent, None);
    outcomes.into_iter().collect()
}

/// Sends to the inbox the results that tool calls were waiting for, since those calls ended with their driver.
fn send_awaited_results_to_inbox(cx: &Context, agent: Handle) -> Result<()> {
    let mut awaited = cx.db.read(|db| jobs::unread(db, Some(agent)))?;
    awaited.retain(|job| job.reader == Some(Reader::Call));
    for_each(awaited, |job| {
        cx.db.write(|db| jobs::set_reader(db, job.handle, Some(Reader::Inbox)))?;
        deliver_result(cx, job.handle)
    })
}

/// Tells a parent that its child has failed, since it would otherwise wait for ever. One failure is told once.
pub fn tell_parent(cx: &Context, child: &Registration, status: &Status, summary: &Summary) -> Result<()> {
    let (Some(parent), Status::Stopped { failure: Some(failure), .. }) = (child.parent, status) else {
        return Ok(());
    };
    let Some(conversation) = Conversation::of(&cx.paths, child) else { return Ok(()) };
    let Some(version) = conversation.version()? else { return Ok(()) };
    let text = format!("This agent stopped without a result: {failure}");
    let letter = Letter { from: Sender::Child(child, Report::Died { tip: &version }), text: &text };
    let key = format!("died-{}-{}-{}", child.handle, summary.position.step, summary.position.entry);
    mail::post(&cx.paths, &cx.db, &find::by_handle(cx, parent)?, &key, &letter)?;
    wake_with_mail(cx, parent)?;
    conversation.mark_reported(&version)
}

/// Does what a child's driver may not have lived to do: sends the parent the child's report, and wakes it.
fn send_lost_report(cx: &Context, child: &Registration) -> Result<()> {
    let (Some(parent), Some(conversation)) = (child.parent, Conversation::of(&cx.paths, child)) else { return Ok(()) };
    let parent = find::by_handle(cx, parent)?;
    let (Some(text), Some(version)) = (conversation.unsent_report()?, conversation.version()?) else {
        return wake(cx, &parent, Wake::ForMail).map(drop);
    };
    let letter = Letter { from: Sender::Child(child, Report::Finished { tip: &version }), text: &text };
    mail::post(&cx.paths, &cx.db, &parent, &format!("report-{version}"), &letter)?;
    wake_with_mail(cx, parent.handle)?;
    conversation.mark_reported(&version)
}
