//! Waiting for a job, and reading what it has printed.

use std::fs::File;
use std::time::{Duration, Instant};

use super::capture::Capture;
use super::content::{Content, Segment};
use super::fold;
use super::picture::Picture;
use super::protocol::{self, Request};
use crate::config::waits;
use crate::context::Context;
use crate::model::block::Block;
use crate::model::error::{Result, bail};
use crate::model::handle::Handle;
use crate::model::image;
use crate::model::job::{Entry, Readings};
use crate::model::limits::ATTACHMENT_BYTES;
use crate::model::text::complete_utf8;
use crate::registry::find;
use crate::store::{blobs, jobs};

/// Returns the job once it has ended, `wait` is over, or `enough` says so.
pub fn await_end(cx: &Context, mut job: Entry, wait: Duration, enough: impl Fn(&Entry) -> bool) -> Result<Entry> {
    let began = Instant::now();
    waits::on(format!("the end of job {}", job.handle), || {
        while job.end.is_none() && began.elapsed() < wait && !enough(&job) {
            // The sleep grows with the wait, so the answer is late by only a small part of it and a long wait costs
            // little.
            std::thread::sleep((began.elapsed() / 32).clamp(Duration::from_millis(1), Duration::from_millis(50)));
            job = cx.db.read(|db| jobs::get(db, job.handle))?;
        }
        Ok(job)
    })
}

pub fn readings(cx: &Context, job: &Entry) -> Readings {
    job.end.as_ref().map(|end| end.readings).unwrap_or_else(|| {
        let readings = cx.systemd.cgroup(Some(&job.run.unit)).map(|cgroup| cgroup.readings()).unwrap_or_default();
        Readings { wall_usec: Some(job.run.started.elapsed().as_micros() as u64), ..readings }
    })
}

pub fn capture(cx: &Context, job: &Entry) -> Option<Capture> {
    File::open(cx.paths.capture(job.handle)).ok().map(|file| Capture::open(file, job.order.capture_bytes))
}

/// Returns the job as it is now, its output after `since` as it is shown, and the place where that ends.
pub fn since(cx: &Context, job: Entry, since: u64) -> Result<(Entry, Block, u64)> {
    let (job, capture) = with_capture(cx, job)?;
    let (block, end) = match (&job.end, capture) {
        // Once the middle has been dropped, a place in the stream is no place in the blob.
        (Some(end), _) if since == 0 || end.output_bytes > job.order.capture_bytes => {
            (end.output.clone(), end.output_bytes)
        }
        (Some(end), _) => {
            (fold::show(&kept(cx, &job)?.slice(since..u64::MAX), end.blob.unwrap_or(job.handle))?, end.output_bytes)
        }
        (None, None) => (Block::Text(String::new()), 0),
        (None, Some(capture)) => {
            let mut content = capture.content(since);
            let last = content.read(content.len().saturating_sub(3)..u64::MAX)?;
            let half_a_character = (last.len() - complete_utf8(&last)) as u64;
            content = content.slice(0..content.len() - half_a_character);
            content.0.extend(on_screen(cx, &job));
            (fold::show(&content, job.handle)?, capture.total - half_a_character)
        }
    };
    Ok((job, block, end))
}

/// A job's result as its agent's model sees it, or its output so far. That is more than people are shown.
pub fn for_model(cx: &Context, job: &Entry, agent: Handle) -> Result<Block> {
    let most_bytes = find::by_handle(cx, agent)?.window().result_bytes();
    let Some(end) = &job.end else { return fold::for_model(&content(cx, job.handle)?, job.handle, most_bytes) };
    // The blob is gone once it is past its retention.
    let output = match end.blob.and_then(|blob| Some((blob, content(cx, blob).ok()?))) {
        Some((blob, content)) => match as_picture(cx, agent, &content, &format!("the output of job {}", job.handle))? {
            Some(marker) => marker,
            None => fold::for_model(&content, blob, most_bytes)?,
        },
        None => end.output.clone(),
    };
    Ok(end.blocks(job.handle, output))
}

/// If the content is an image, stores it and returns the line that shows it to a model.
pub fn as_picture(cx: &Context, agent: Handle, content: &Content, name: &str) -> Result<Option<Block>> {
    if !image::is_picture(content.media_type()?) || content.len() > ATTACHMENT_BYTES {
        return Ok(None);
    }
    Ok(Some(Block::Remark(match Picture::decode(content.read(0..content.len())?) {
        Ok(picture) => picture.keep(&cx.paths, &cx.db, agent, name)?,
        Err(cause) => format!("[{name} begins like an image, but yog {cause}]"),
    })))
}

/// Opens a running job's capture file. That file is removed just after the job's end is recorded, so a job without one
/// is read again.
fn with_capture(cx: &Context, job: Entry) -> Result<(Entry, Option<Capture>)> {
    if job.end.is_some() {
        return Ok((job, None));
    }
    match capture(cx, &job) {
        Some(capture) => Ok((job, Some(capture))),
        None => Ok((cx.db.read(|db| jobs::get(db, job.handle))?, None)),
    }
}

/// The lines that are still on a job's screen, which its history lacks.
fn on_screen(cx: &Context, job: &Entry) -> Option<Segment> {
    let (reply, _) = job.order.terminal.and_then(|_| protocol::ask(&cx.paths, job.handle, &Request::Screen).ok())?;
    Some(Segment::Bytes(reply.last_lines.into()))
}

/// All that is kept of a finished job's output.
pub fn kept(cx: &Context, job: &Entry) -> Result<Content> {
    match job.end.as_ref().map(|end| (end.blob, &end.output)) {
        Some((Some(blob), _)) => content(cx, blob),
        Some((None, output)) => Ok(output.plain().into_bytes().into()),
        None => Ok(Vec::new().into()),
    }
}

pub fn content(cx: &Context, handle: Handle) -> Result<Content> {
    if let Some(blob) = cx.db.read(|db| blobs::get(db, handle))? {
        return Content::of_file(blobs::open(&cx.paths, &blob)?);
    }
    let Some(job) = cx.db.read(|db| jobs::find(db, handle))? else {
        bail!(NotFound, "there is no blob or job {handle}; those older than jobs.keep in config.yaml are removed");
    };
    match with_capture(cx, job)? {
        (job, Some(capture)) => Ok(Content(capture.content(0).0.into_iter().chain(on_screen(cx, &job)).collect())),
        (job, None) => kept(cx, &job),
    }
}
