//! `yog job attach`

use std::io::{IsTerminal, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{self, OptionalActions, Termios};

use super::out::{Out, PLAIN, notice, paint, print, verbatim};
use super::{jobs, render};
use crate::bus::Client;
use crate::model::error::{Doing, Kind, Result, bail};
use crate::model::job::Attachment;
use crate::model::options::{Plain, Resize};
use crate::model::text::{complete_utf8, size};

/// Ctrl-]
const DETACH: u8 = 0x1d;
/// Undoes what a full-screen program may have set: its screen, the hidden cursor, colours, mouse and key modes.
const RESET: &str = "\x1b7\x1b[?1047l\x1b[r\x1b8\x1b[?25h\x1b[m\x1b[?1000;1002;1003;1006;2004;1l\x1b>\r\n";

/// From now on Ctrl-C does not end this process. The function says whether it was pressed.
pub fn ctrl_c() -> Result<impl Fn() -> bool> {
    let pressed = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(signal_hook::consts::SIGINT, pressed.clone()).doing("listen for Ctrl-C")?;
    Ok(move || pressed.load(Ordering::SeqCst))
}

pub fn run(client: &Client, out: Out, job: &str) -> Result<ExitCode> {
    let (stream, attachment) = match client.jobs().attach(job) {
        Err(ended) if ended.kind == Kind::Refused => {
            return Ok(jobs::conclude(out, &client.jobs().get(job, Plain {})?));
        }
        attached => attached?,
    };
    if out.json {
        return Ok(out.result(&attachment, |_| String::new()));
    }
    let handle = attachment.handle;
    if attachment.omitted_bytes > 0 {
        notice(format_args!(
            "the first {} are left out; to read them: yog page {handle} read",
            size(attachment.omitted_bytes)
        ));
    }
    let detached = relay(client, out, stream, attachment)?;
    let timeout = if detached { Duration::ZERO } else { Duration::from_secs(10) };
    let job = jobs::await_end(client, handle.as_str(), Some(Instant::now() + timeout))?;
    match job.exit {
        None if detached => notice(format_args!("detached; {}", render::still_running(&job))),
        None => {
            bail!(Failed, "job {handle} writes faster than this could read, and goes on; use `yog page {handle} tail`")
        }
        Some(_) => notice(render::ending(&job)),
    }
    Ok((job.exit.unwrap_or(0) as u8).into())
}

/// Copies both ways until the job ends or the operator detaches, and says whether they did.
fn relay(
    client: &Client,
    out: Out,
    mut stream: UnixStream,
    Attachment { handle, tty, snapshot, .. }: Attachment,
) -> Result<bool> {
    let (interrupted, stdin) = (ctrl_c()?, std::io::stdin());
    let raw = (tty && stdin.is_terminal() && out.is_terminal()).then(Raw::enter).transpose()?;
    // A job with a terminal is meant to drive this one. Any other's output is only text.
    let mut unshown = Vec::new();
    let mut show = |bytes: &[u8]| {
        if tty || !out.is_terminal() {
            return verbatim(bytes);
        }
        unshown.extend_from_slice(bytes);
        print(&paint(PLAIN, String::from_utf8_lossy(unshown.drain(..complete_utf8(&unshown)).as_slice())));
    };
    show(snapshot.as_bytes());
    let (mut buffer, mut types, mut known_size) = (vec![0; 64 << 10], tty, None);
    while !interrupted() {
        let size = raw.as_ref().and_then(|_| termios::tcgetwinsize(&stdin).ok()).map(|size| (size.ws_row, size.ws_col));
        if let Some((rows, columns)) = size.filter(|_| std::mem::replace(&mut known_size, size) != size) {
            // A job that has just ended, or a terminal of no size, is no reason to stop showing it.
            let _ = client
                .with_id(None)
                .jobs()
                .resize(handle.as_str(), Resize { rows: Some(rows.into()), columns: Some(columns.into()) });
        }
        let mut fds = vec![PollFd::new(&stream, PollFlags::IN)];
        fds.extend(types.then(|| PollFd::new(&stdin, PollFlags::IN)));
        let _ = poll(&mut fds, Some(&Timespec { tv_sec: 0, tv_nsec: 250_000_000 }));
        let [has_output, has_input] = [0, 1].map(|at| fds.get(at).is_some_and(|fd| !fd.revents().is_empty()));
        if has_output {
            match stream.read(&mut buffer) {
                Ok(length @ 1..) => show(&buffer[..length]),
                _ => return Ok(false),
            }
        }
        if has_input {
            let length = rustix::io::read(&stdin, &mut buffer[..4096]).unwrap_or(0);
            let typed = buffer[..length].split(|byte| *byte == DETACH).next().unwrap_or_default();
            types = length > 0 && stream.write_all(typed).is_ok();
            if typed.len() < length {
                break;
            }
        }
    }
    Ok(true)
}

/// The terminal passes on every key for as long as this lives.
struct Raw(Termios);

impl Raw {
    fn enter() -> Result<Self> {
        let before = termios::tcgetattr(std::io::stdin()).doing("read the terminal's modes")?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(std::io::stdin(), OptionalActions::Drain, &raw).doing("set the terminal's modes")?;
        Ok(Self(before))
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(std::io::stdin(), OptionalActions::Drain, &self.0);
        verbatim(RESET);
    }
}
