//! Get, List, Poll and Page.

use std::time::Duration;

use crate::context::Context;
use crate::job::{output, pager};
use crate::model::error::{Result, error};
use crate::model::handle::Handle;
use crate::model::job::{Entry, Job};
use crate::model::options::{self, Jobs, Plain, Poll};
use crate::model::page::{Operation, Page};
use crate::model::text::quoted;
use crate::registry::find;
use crate::store::jobs;

/// The longest that a method waits, since each replies within 20 s. A client that wants more asks again.
const LONGEST_WAIT: Duration = Duration::from_secs(18);
const DEFAULT_JOBS: u32 = 100;
const MOST_JOBS: u32 = 2000;

pub fn get(cx: &Context, job: [&str; 1], _: Plain) -> Result<Job> {
    poll(cx, job, Poll::default())
}

pub fn list(cx: &Context, _: [&str; 0], options: Jobs) -> Result<Vec<Job>> {
    let agent = options.agent.map(|agent| find::agent(cx, &agent)).transpose()?.map(|agent| agent.handle);
    if let Some(after) = options.after {
        find::job(cx, after.as_str())?;
    }
    let entries = cx.db.read(|db| {
        let limit = options.limit.unwrap_or(DEFAULT_JOBS).min(MOST_JOBS);
        jobs::list(db, agent, options.state, options.context.as_ref(), options.after, limit)
    })?;
    Ok(entries.iter().map(Entry::record).collect())
}

pub fn poll(cx: &Context, [job]: [&str; 1], options: Poll) -> Result<Job> {
    let wait = options.wait.map_or(Duration::ZERO, |wait| wait.0.min(LONGEST_WAIT));
    let has_enough = |job: &Entry| {
        options.until_bytes.is_some_and(|bytes| output::capture(cx, job).is_some_and(|capture| capture.total >= bytes))
    };
    let job = output::await_end(cx, find::job(cx, job)?, wait, has_enough)?;
    let (job, output, output_bytes) = output::since(cx, job, options.since.unwrap_or(0))?;
    Ok(Job {
        output: Some(output.plain()),
        output_bytes: Some(output_bytes),
        readings: output::readings(cx, &job),
        ..job.record()
    })
}

pub fn page(cx: &Context, [handle, operation]: [&str; 2], options: options::Page) -> Result<Page> {
    let unknown =
        |_| error!(InvalidArgs, "{} is not an operation; use read, head, tail, grep or stat", quoted(operation));
    let handle: Handle = handle.parse()?;
    let operation: Operation = clap::ValueEnum::from_str(operation, true).map_err(unknown)?;
    pager::page(&cx.paths, &cx.db, handle, &output::content(cx, handle)?, operation, options)
}
