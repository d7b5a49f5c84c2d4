//! Run, Kill and Restart.

use super::read;
use crate::config::process;
use crate::context::{Context, Lock};
use crate::job::unit;
use crate::lifecycle;
use crate::model::error::{Result, bail};
use crate::model::job::{Job, Reader, ScreenSize};
use crate::model::op::Op;
use crate::model::options::{Plain, Run};
use crate::model::text::one_line;
use crate::registry::find;
use crate::store::{jobs, private};
use crate::work::existing_directory;

/// Starts the operator's job. Waiting for it is no part of the action, so that this row comes before the job's end.
pub fn run(cx: &Context, op: &mut Op, [command]: [&str; 1], options: Run) -> Result<Job> {
    let directory = existing_directory(options.directory.as_deref().unwrap_or(&cx.paths.home))?;
    let order = unit::order(
        cx,
        command,
        directory,
        options.tty.then(|| ScreenSize::new(options.rows, options.columns)).transpose()?,
    )?;
    let environment = options.environment.unwrap_or_default().completed_by(process::environment())?;
    let job = unit::register(cx, op.id.as_str(), None, &order)?;
    op.set_job(&job);
    // Kept for Restart, and off the disk, since it has the operator's secrets.
    private::keep_environment(&cx.paths.job_file(job.handle, "environment"), &environment)?;
    lifecycle::jobs::start(cx, &job)?;
    op.summary = format!("Started job {}: {}", job.handle, one_line(command, 200));
    Ok(job.record())
}

/// A job that has ended already is no error: it may have done so an instant ago.
pub fn kill(cx: &Context, op: &mut Op, [job]: [&str; 1], _: Plain) -> Result<Job> {
    let job = find::job_for_action(cx, op, job)?;
    op.summary = if job.end.is_some() {
        format!("Job {} had ended already", job.handle)
    } else {
        format!("Killed job {}", job.handle)
    };
    cx.db.write(|db| jobs::mark_killed(db, job.handle, &op.client))?;
    lifecycle::jobs::stop(cx, &job)?;
    read::get(cx, [job.handle.as_str()], Plain {})
}

/// Runs the same command again under the same handle. The earlier output stays in its blob and its row.
pub fn restart(cx: &Context, op: &mut Op, [job]: [&str; 1], _: Plain) -> Result<Job> {
    let job = find::job_for_action(cx, op, job)?;
    if let Some(delivery) = job.order.delivery() {
        let (owner, command) = (delivery.owner(), delivery.command_to_repeat());
        bail!(Refused, "job {} is a part of delivering the work of {owner}; run `{command}` again", job.handle);
    }
    let _job = cx.lock(Lock::Job(job.handle));
    let job = match cx.db.read(|db| jobs::caused_by(db, op.id.as_str()))? {
        Some(begun) => begun,
        None => {
            cx.db.read(|db| unit::require_not_halted(db, job.agent))?;
            // The agent is to hear how the new run ends, and not that the old one was ended for it.
            let reader = job.agent.map(|_| Reader::Inbox);
            cx.db.write(|db| jobs::set_reader(db, job.handle, job.reader.map(|_| Reader::Call)))?;
            cx.db.write(|db| jobs::mark_killed(db, job.handle, &op.client))?;
            lifecycle::jobs::stop(cx, &job)?;
            // The old unit's exit hook must be through with the files.
            cx.systemd.stop(std::slice::from_ref(&job.run.unit))?;
            cx.db.write(|db| {
                unit::require_not_halted(db, job.agent)
                    .and_then(|()| jobs::begin_run(db, job.handle, op.id.as_str(), reader))
            })?
        }
    };
    op.set_job(&job);
    lifecycle::jobs::start(cx, &job)?;
    op.summary = format!("Restarted job {}: {}", job.handle, one_line(&job.order.command, 200));
    Ok(job.record())
}
