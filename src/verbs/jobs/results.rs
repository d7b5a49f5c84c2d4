//! Gets the result of an agent's job into its inbox, exactly once.

use crate::model::agent::StopReason;
use crate::model::block::Block;
use crate::model::error::Result;
use crate::model::facts::Ending;
use crate::model::facts::Registration;
use crate::model::handle::Handle;
use crate::model::job::Entry;
use crate::model::job::{EndReason, Reader, STOPPED_FROM_OUTSIDE};
use crate::model::status::Status;
use crate::model::text::one_line;
use crate::model::time::Usec;
use crate::store::runs::{self, Wake};
use crate::store::{agents, jobs};
use crate::substrate::litany::inbox::{JOB_SENDER, Letter};
use crate::verbs::{Context, find, mail, survey};

/// Puts the result in the agent's inbox, if the job has ended and nobody has read it.
pub fn deliver(cx: &Context, job: Handle) -> Result<()> {
    // A file tool's job is forgotten as soon as its call has the result.
    let Some(job) = cx.db.read(|db| jobs::find(db, job))? else { return Ok(()) };
    let (Some(Reader::Inbox), Some(end), Some(agent)) = (job.reader, &job.end, job.agent) else { return Ok(()) };
    if let Some(agent) = cx.db.read(|db| agents::get(db, agent))?
        && let Some(id) = &agent.id
    {
        // An agent replies to whoever wrote last, and a child must go on replying to its parent.
        let sender = id.parent().unwrap_or_else(|| id.clone());
        let heading = Block::Remark(format!("Job {} has ended: {}\n", job.handle, one_line(&job.order.command, 200)));
        let text = Block::Group(vec![heading, super::read::for_model(cx, &job, agent.handle)?]).for_model();
        let name = format!("{JOB_SENDER}{}", job.handle);
        let letter = Letter { sender: sender.as_str(), sender_name: Some(&name), died_at: None, text: &text };
        mail::post(cx, &agent, job.exit_op.as_str(), &letter)?;
        let went_down = end.reason == EndReason::Reboot || end.failure.as_deref() == Some(STOPPED_FROM_OUTSIDE);
        match agent.run.is_none() && matches!(survey::status_at_rest(cx, &agent), Status::Stopped { .. }) {
            // Waking an agent that failed would repeat its model call, and only the operator may ask for that.
            true => drop(mail::leave(cx, &agent)?),
            false if went_down => leave_for_resume(cx, &job, &agent)?,
            false => mail::flush(cx, agent.handle)?,
        }
    }
    cx.db.write(
        |db| if jobs::get(db, job.handle)?.run == job.run { jobs::set_reader(db, job.handle, None) } else { Ok(()) },
    )
}

/// Starts no driver, since whatever stopped the job may be stopping everything.
fn leave_for_resume(cx: &Context, job: &Entry, agent: &Registration) -> Result<()> {
    mail::leave(cx, agent)?;
    if cx.db.write(|db| runs::defer(db, agent.handle, Wake::ForMail))? {
        return Ok(());
    }
    // Its wait for the job was work too.
    let agent = find::by_handle(cx, agent.handle)?;
    if survey::status_at_rest(cx, &agent) != Status::Finished {
        return Ok(());
    }
    let failure = Some(format!("job {}, which it waited for, was stopped from outside yog", job.handle));
    let (position, boot) = (survey::summary(cx, &agent).position, Some(job.run.boot.clone()));
    let ending = Ending { reason: StopReason::Crash, failure, position, at: Usec::now(), boot };
    cx.db.write(|db| agents::set_ending(db, agent.handle, Some(&ending)))
}

/// A tool call that was waiting for a job went with its driver, so the result goes to the inbox after all.
pub fn detach_all(cx: &Context, agent: Handle) -> Result<()> {
    for job in
        cx.db.read(|db| jobs::unread(db, Some(agent)))?.into_iter().filter(|job| job.reader == Some(Reader::Call))
    {
        cx.db.write(|db| jobs::set_reader(db, job.handle, Some(Reader::Inbox)))?;
        deliver(cx, job.handle)?;
    }
    Ok(())
}

/// Finishes the deliveries that a crash cut short.
pub fn recover(cx: &Context) -> Result<()> {
    cx.db.read(|db| jobs::unread(db, None))?.iter().map(|job| deliver(cx, job.handle)).fold(Ok(()), Result::and)
}
