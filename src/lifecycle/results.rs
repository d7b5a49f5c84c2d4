//! The letter with the result of an agent's job. Its key is the id of the job's last row, so it is posted once.

use crate::context::Context;
use crate::conversation::mail::{self, Letter, Sender};
use crate::job::output;
use crate::model::agent::StopReason;
use crate::model::block::Block;
use crate::model::error::Result;
use crate::model::facts::{Ending, Registration};
use crate::model::handle::Handle;
use crate::model::job::{End, EndReason, Entry, JobFailure, Reader};
use crate::model::status::Status;
use crate::model::text::command_line;
use crate::model::time::Usec;
use crate::registry::{find, survey};
use crate::store::runs::{self, Wake};
use crate::store::{agents, jobs};

/// Returns the job if it has ended and its result is for the inbox.
pub fn due(cx: &Context, job: Handle) -> Result<Option<Entry>> {
    // A file tool's job is forgotten as soon as its call has the result.
    let job = cx.db.read(|db| jobs::find(db, job))?;
    Ok(job.filter(|job| job.reader == Some(Reader::Inbox) && job.end.is_some()))
}

/// Posts the result, and returns the agent if it is to be woken. Otherwise the letter is left in its inbox.
pub fn post(cx: &Context, job: &Entry) -> Result<Option<Handle>> {
    let Some(agent) = job.agent else { return Ok(None) };
    let Some(agent) = cx.db.read(|db| agents::get(db, agent))?.filter(|agent| agent.id.is_some()) else {
        return Ok(None);
    };
    let heading = Block::Remark(format!("Job {} has ended: {}\n", job.handle, command_line(&job.order.command, 200)));
    let text = Block::Group(vec![heading, output::for_model(cx, job, agent.handle)?]).for_model();
    let letter = Letter { from: Sender::Job(job.handle), text: &text };
    mail::post(&cx.paths, &cx.db, &agent, job.exit_op.as_str(), &letter)?;

    if agent.run.is_none() && matches!(survey::status_at_rest(cx, &agent), Status::Stopped { .. }) {
        // Waking an agent that failed would repeat its model call, and only the operator may ask for that.
        mail::deliver(&cx.paths, &cx.db, &agent)?;
        return Ok(None);
    }
    if job.end.as_ref().is_some_and(went_down) {
        leave_for_resume(cx, job, &agent)?;
        return Ok(None);
    }
    Ok(Some(agent.handle))
}

/// Notes that the agent has the result, unless the job has been restarted meanwhile.
pub fn mark_delivered(cx: &Context, job: &Entry) -> Result<()> {
    cx.db.write(|db| {
        if jobs::get(db, job.handle)?.run == job.run {
            jobs::set_reader(db, job.handle, None)?;
        }
        Ok(())
    })
}

/// Whether a reboot or something else outside yog ended the job.
fn went_down(end: &End) -> bool {
    end.reason == EndReason::Reboot || end.failure == Some(JobFailure::StoppedFromOutside)
}

/// Leaves the result in the inbox for Resume. It starts no driver, since whatever stopped the job may be stopping
/// everything.
fn leave_for_resume(cx: &Context, job: &Entry, agent: &Registration) -> Result<()> {
    mail::deliver(&cx.paths, &cx.db, agent)?;
    if cx.db.write(|db| runs::defer(db, agent.handle, Wake::ForMail))? {
        return Ok(());
    }
    // The agent's wait for the job was work too, so the agent counts as stopped with it.
    let agent = find::by_handle(cx, agent.handle)?;
    if survey::status_at_rest(cx, &agent) != Status::Finished {
        return Ok(());
    }
    let ending = Ending {
        reason: StopReason::Crash,
        failure: Some(format!("job {}, which it waited for, was stopped from outside yog", job.handle)),
        position: survey::summary(cx, &agent).position,
        at: Usec::now(),
        boot: Some(job.run.boot.clone()),
    };
    cx.db.write(|db| agents::set_ending(db, agent.handle, Some(&ending)))
}
