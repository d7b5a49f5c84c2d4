//! Run, Kill and Restart.

use super::read;
use crate::config::process;
use crate::context::{Context, Lock};
use crate::job::unit;
use crate::lifecycle;
use crate::model::error::{Result, bail};
use crate::model::handle::Handle;
use crate::model::job::{Entry, Job, Order, Reader, ScreenSize};
use crate::model::op::Op;
use crate::model::options::{Plain, Run};
use crate::model::policy::Confinement;
use crate::model::text::command_line;
use crate::registry::find;
use crate::store::{jobs, private};
use crate::verbs::once;
use crate::work::existing_directory;

/// Starts the operator's job. Waiting for it is no part of the action, so that this row comes before the job's end.
pub fn run(cx: &Context, op: &mut Op, [command]: [&str; 1], options: Run) -> Result<Job> {
    let job = once::step(cx, op, "register", |step| {
        let directory = existing_directory(options.directory.as_deref().unwrap_or(&cx.paths.home))?;
        let terminal = if options.tty { Some(ScreenSize::new(options.rows, options.columns)?) } else { None };
        let environment = options.environment.unwrap_or_default().completed_by(process::environment())?;
        let order = Order { context: environment.context()?, ..unit::order(cx, command, directory, terminal)? };
        step.commit(|db, op| {
            let job = jobs::insert(db, op.id.as_str(), None, &order)?;
            // The variables are kept for Restart. They stay off the disk, since they hold the operator's secrets.
            private::keep_environment(&cx.paths.job_file(job.handle, "environment"), &environment)?;
            op.set_job(&job);
            op.summary = format!("Started job {}: {}", job.handle, command_line(command, 200));
            Ok(job.handle)
        })
    })?;
    start_run_of(cx, op, job)
}

/// Ends a job. One that has ended already is no error, since it may have done so an instant ago.
pub fn kill(cx: &Context, op: &mut Op, [job]: [&str; 1], _: Plain) -> Result<Job> {
    let job = find::job_for_action(cx, op, job)?;
    op.summary = match job.end {
        Some(_) => format!("Job {} had ended already", job.handle),
        None => format!("Killed job {}", job.handle),
    };
    once::commit(cx, op, "mark", |db, op| jobs::mark_killed(db, job.handle, &op.client))?;
    end_run_of(cx, op, job.handle)?;
    read::get(cx, [job.handle.as_str()], Plain {})
}

/// Runs the same command again under the same handle. The earlier output stays in its blob and its row.
pub fn restart(cx: &Context, op: &mut Op, [job]: [&str; 1], _: Plain) -> Result<Job> {
    let job = find::job_for_action(cx, op, job)?;
    if let Some(delivery) = job.order.delivery() {
        let (owner, command) = (delivery.owner(), delivery.command_to_repeat());
        bail!(Refused, "job {} is a part of delivering the work of {owner}; run `{command}` again", job.handle);
    }
    if job.order.confinement == Confinement::Unconfined {
        bail!(
            Refused,
            "job {} had leave to run outside the sandbox once; a new call of bash must ask again",
            job.handle
        );
    }
    let _job = cx.lock(Lock::Job(job.handle));
    once::step(cx, op, "begin the run", |step| {
        let old = cx.db.write(|db| {
            unit::require_not_halted(db, job.agent)?;
            let old = jobs::get(db, job.handle)?;
            // The agent is to hear how the new run ends, and not that the old one was ended for it.
            jobs::set_reader(db, old.handle, old.reader.map(|_| Reader::Call))?;
            jobs::mark_killed(db, old.handle, &step.op.client)?;
            Ok(old)
        })?;
        lifecycle::jobs::stop(cx, &old)?;
        // The old unit's exit hook must be through with the files.
        cx.systemd.stop(&[old.run.unit])?;
        step.commit(|db, op| {
            unit::require_not_halted(db, job.agent)?;
            op.set_job(&jobs::begin_run(db, job.handle, op.id.as_str(), job.agent.map(|_| Reader::Inbox))?);
            op.summary = format!("Restarted job {}: {}", job.handle, command_line(&job.order.command, 200));
            Ok(())
        })
    })?;
    start_run_of(cx, op, job.handle)
}

/// Returns the job if its latest run is still the one that the row names. Before a repeat, it may have been restarted.
fn run_of(cx: &Context, op: &Op, job: Handle) -> Result<Option<Entry>> {
    Ok(Some(cx.db.read(|db| jobs::get(db, job))?).filter(|job| op.unit.as_ref() == Some(&job.run.unit)))
}

fn start_run_of(cx: &Context, op: &Op, job: Handle) -> Result<Job> {
    let Some(job) = run_of(cx, op, job)? else { return read::get(cx, [job.as_str()], Plain {}) };
    lifecycle::jobs::start(cx, &job)?;
    Ok(job.record())
}

fn end_run_of(cx: &Context, op: &Op, job: Handle) -> Result<()> {
    let Some(job) = run_of(cx, op, job)? else { return Ok(()) };
    lifecycle::jobs::stop(cx, &job)
}
