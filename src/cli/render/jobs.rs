//! Jobs and their screens.

use super::{ago, local_time, millis, short};
use crate::cli::out::{ACCENT, BAD, BOLD, DIM, GOOD, PLAIN, lines, paint};
use crate::cli::table::{Cell, cell, fields, maybe, styled, table};
use crate::model::job::{Job, JobScreen};
use crate::model::text::command_line;

fn state(job: &Job) -> Cell {
    match job.exit {
        None => styled(GOOD, job.state),
        Some(exit) => styled(if exit == 0 { PLAIN } else { BAD }, format_args!("{} {exit}", job.state)),
    }
}

pub fn jobs(jobs: &[Job]) -> String {
    let row = |job: &Job| {
        let took = job.readings.wall_usec.map(|usec| millis(usec / 1000));
        [
            styled(ACCENT, job.handle),
            state(job),
            styled(DIM, ago(job.started_usec)),
            maybe(took),
            maybe(job.agent),
            match &job.description {
                Some(description) => cell(format_args!("{}  # {description}", command_line(&job.command, 200))),
                None => cell(command_line(&job.command, 200)),
            },
        ]
    };
    table(
        ["JOB", "STATE", "STARTED", "TOOK", "AGENT", "COMMAND"],
        jobs.iter().map(row),
        "No jobs. To start one: yog run -- COMMAND",
    )
}

pub fn job(job: &Job) -> String {
    let details = fields([
        ("description", job.description.as_ref().map(cell)),
        ("state", Some(state(job))),
        ("rights", job.unconfined.map(|_| styled(BAD, "yours; it is unconfined"))),
        ("failure", job.failure.as_ref().map(|failure| styled(BAD, failure))),
        ("notices", (!job.notices.is_empty()).then(|| cell(job.notices.join("; ")))),
        ("used", Some(cell(job.readings))),
        ("started", Some(cell(local_time(job.started_usec)))),
        ("directory", Some(cell(short(&job.directory)))),
        ("agent", job.agent.map(cell)),
        ("unit", Some(cell(&job.unit))),
        ("blob", job.blob.map(cell)),
        ("follow", job.follow.as_ref().map(cell)),
    ]);
    let output = job
        .output
        .as_deref()
        .map(str::trim_end)
        .filter(|output| !output.is_empty())
        .map(|output| format!("\n{output}"));
    format!("{} {}\n{details}{}", paint(ACCENT.bold(), job.handle), paint(BOLD, &job.command), lines(output))
}

pub fn still_running(job: &Job) -> String {
    format!("job {0} is still running. To follow it: yog job attach {0}. To end it: yog job kill {0}", job.handle)
}

pub fn ending(job: &Job) -> String {
    let how = job.failure.clone().unwrap_or_else(|| job.readings.to_string());
    job.exit.map_or_else(|| still_running(job), |exit| format!("job {} exited with {exit} ({how})", job.handle))
}

pub fn job_outcome(job: &Job) -> String {
    lines([ending(job).replacen("job", "Job", 1)])
}

pub fn screen(screen: &JobScreen) -> String {
    let ended =
        screen.exit.map(|exit| paint(DIM, format_args!("[the last screen; the job exited with {exit}]")) + "\n");
    lines([&screen.screen.text]) + &ended.unwrap_or_default()
}
