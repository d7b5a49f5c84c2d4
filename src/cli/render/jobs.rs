//! Jobs and their screens.

use super::{ago, millis};
use crate::cli::out::{ACCENT, BOLD, DIM, lines, paint};
use crate::cli::table::{cell, labelled, maybe, styled, table};
use crate::model::job::{Job, JobScreen};
use crate::model::text::command_line;
use crate::styled::fields;

pub fn jobs(jobs: &[Job]) -> String {
    let row = |job: &Job| {
        let took = job.readings.wall_usec.map(|usec| millis(usec / 1000));
        [
            styled(ACCENT, job.handle),
            fields::job_state(job).into(),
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
    let details = labelled(fields::job(job));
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
