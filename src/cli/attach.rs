//! `yog job attach`, which connects this terminal to a running job.

use std::io::{IsTerminal, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{self, OptionalActions, Termios};

use super::out::{Out, notice, verbatim};
use super::spool::{Shown, Spool};
use super::{jobs, render};
use crate::bus::Client;
use crate::model::error::{Doing, Kind, Result, bail};
use crate::model::job::Attachment;
use crate::model::options::{Plain, Resize};
use crate::model::text::size;

/// The byte that Ctrl-] sends.
const DETACH: u8 = 0x1d;
/// Undoes what a full-screen program may have set: its screen, the hidden cursor, colours, mouse and key modes.
const RESET: &str = "\x1b7\x1b[?1047l\x1b[r\x1b8\x1b[?25h\x1b[m\x1b[?1000;1002;1003;1006;2004;1l\x1b>\r\n";

/// Stops Ctrl-C from ending this process, and returns a function that says whether it has been pressed since.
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
    let (is_terminal, skipped_bytes) = (attachment.tty, attachment.omitted_bytes);
    let Relayed { detached, bytes } = relay(client, out, stream, attachment)?;
    let timeout = if detached { Duration::ZERO } else { Duration::from_secs(10) };
    let job = jobs::await_end(client, handle.as_str(), Some(Instant::now() + timeout))?;
    match job.exit {
        None if detached => notice(format_args!("detached; {}", render::still_running(&job))),
        None => {
            bail!(Failed, "job {handle} writes faster than this could read, and goes on; use `yog page {handle} tail`")
        }
        Some(_) if !detached && !is_terminal && job.output_bytes > Some(skipped_bytes + bytes) => bail!(
            Failed,
            "job {handle} wrote faster than this could read, so only {} of its {} came; use `yog page {handle} read`",
            size(bytes),
            size(job.output_bytes.unwrap_or_default())
        ),
        Some(_) => notice(render::ending(&job)),
    }
    Ok(ExitCode::from(job.exit.unwrap_or(0) as u8))
}

struct Relayed {
    /// Whether the operator detached. Otherwise the job closed the stream.
    detached: bool,
    /// How much of the job's output came.
    bytes: u64,
}

/// Copies the job's output to this terminal and the operator's keys to the job.
fn relay(
    client: &Client,
    out: Out,
    mut stream: UnixStream,
    Attachment { handle, tty, snapshot, .. }: Attachment,
) -> Result<Relayed> {
    let interrupted = ctrl_c()?;
    let stdin = std::io::stdin();
    let raw = (tty && stdin.is_terminal() && out.is_terminal()).then(Raw::enter).transpose()?;
    // A job with a terminal may send escape sequences to this one. Any other job's output is shown as plain text.
    let mut spool = Spool::new(if tty || !out.is_terminal() { Shown::Verbatim } else { Shown::AsText });
    spool.add(snapshot.as_bytes());
    let mut buffer = vec![0; 64 << 10];
    let mut forwards_input = tty;
    let mut known_size = None;
    while !interrupted() {
        let size = raw.as_ref().and_then(|_| termios::tcgetwinsize(&stdin).ok()).map(|size| (size.ws_row, size.ws_col));
        if let Some((rows, columns)) = size
            && size != known_size
        {
            known_size = size;
            // The job may have just ended, or the terminal may have no size. Its output is still worth showing.
            let _ = client
                .with_id(None)
                .jobs()
                .resize(handle.as_str(), Resize { rows: Some(rows.into()), columns: Some(columns.into()) });
        }
        let mut fds = vec![PollFd::new(&stream, PollFlags::IN)];
        if forwards_input {
            fds.push(PollFd::new(&stdin, PollFlags::IN));
        }
        let _ = poll(&mut fds, Some(&Timespec { tv_sec: 0, tv_nsec: 250_000_000 }));
        let [has_output, has_input] = [0, 1].map(|at| fds.get(at).is_some_and(|fd| !fd.revents().is_empty()));
        if has_output {
            match stream.read(&mut buffer) {
                Ok(length @ 1..) => spool.add(&buffer[..length]),
                _ => return Ok(Relayed { detached: !spool.drain(&interrupted), bytes: spool.added }),
            }
        }
        if has_input {
            let length = rustix::io::read(&stdin, &mut buffer[..4096]).unwrap_or(0);
            let typed = buffer[..length].split(|byte| *byte == DETACH).next().unwrap_or_default();
            forwards_input = length > 0 && stream.write_all(typed).is_ok();
            if typed.len() < length {
                break;
            }
        }
    }
    Ok(Relayed { detached: true, bytes: spool.added })
}

/// Keeps the terminal in raw mode, in which it passes on every key, until this is dropped.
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
