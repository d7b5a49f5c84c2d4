//! The main process of a job's unit. It runs the command, keeps its output, and answers requests about its terminal.

mod clients;
mod command;
pub mod confine;
mod terminal;

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal, WaitOptions, wait};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGTERM};

use self::clients::Clients;
use self::terminal::Terminal;
use super::capture::Capture;
use super::protocol::{self, Brief, Reply, Report, Request};
use crate::model::error::{Doing, Result};
use crate::model::keys;
use crate::model::limits::KEYS_BYTES;
use crate::model::text::complete_utf8;
use crate::systemd::cgroup::Cgroup;

/// How long output may still come after the command has ended, as from `> >(tee log)`.
const LINGER: Duration = Duration::from_millis(200);
/// How long the job's processes have between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(3);
/// How much of the output so far a client gets when it attaches to a job without a terminal.
const SNAPSHOT_BYTES: u64 = 1 << 20;

struct Host {
    /// The command's pipe or terminal. It is absent once nothing can write to it any more.
    output: Option<File>,
    capture: Capture,
    terminal: Option<Terminal>,
    /// The input that the command has yet to read.
    typed: VecDeque<u8>,
    /// The `once` of each of the latest sends, by which a repeat is known.
    sent: VecDeque<String>,
    /// How many bytes the command has written.
    written: u64,
    clients: Clients,
    report: Report,
}

pub fn run() -> Result<ExitCode> {
    let own = |fd: std::os::fd::BorrowedFd<'_>| fd.try_clone_to_owned().doing("take the job's descriptors");
    let briefing = File::from(own(io::stdin().as_fd())?);
    let capture = File::from(own(io::stdout().as_fd())?);
    let listener = UnixListener::from(own(io::stderr().as_fd())?);
    let brief: Brief = serde_json::from_reader(io::BufReader::new(&briefing)).doing("read the job's brief")?;
    let save = |report: &Report| {
        let json = serde_json::to_vec(report).expect("a report is JSON");
        let _ = briefing.write_all_at(&json, 0).and_then(|()| briefing.set_len(json.len() as u64));
    };
    let mut host = Host {
        output: None,
        capture: Capture::open(capture, brief.order.capture_bytes),
        terminal: brief.order.terminal.map(Terminal::new),
        typed: VecDeque::new(),
        sent: VecDeque::new(),
        written: 0,
        clients: Clients::default(),
        report: Report::default(),
    };
    save(&host.report);
    if let Err(cause) = host.supervise(&brief, &listener, save) {
        host.report.failure = Some(cause.message);
    }
    if let Some(mut terminal) = host.terminal.take() {
        host.report.screen = Some(terminal.screen());
        let mut last = terminal.last_lines();
        if terminal.screen().alternate {
            // The lines from before the full-screen program belong to the history too.
            terminal.show(b"\x1b[?1049l");
            last.insert_str(0, &terminal.last_lines());
        }
        host.keep(last.as_bytes());
    }
    save(&host.report);
    host.clients.finish();
    // The command's status is in the report. If it were the unit's own, systemd would log every failing test run as an
    // error.
    Ok(ExitCode::SUCCESS)
}

impl Host {
    /// Starts the command, and serves its output, its clients and the signals until it has ended.
    fn supervise(&mut self, brief: &Brief, listener: &UnixListener, save: impl Fn(&Report)) -> Result<()> {
        let (signals, terminated) = listen().doing("listen for signals")?;
        let (command, output) = confine::run(brief.enclosure.as_ref(), || command::start(brief))?;
        self.output = Some(output);
        listener.set_nonblocking(true).doing("listen on the job's socket")?;
        let mut buffer = vec![0; 256 << 10];
        // `deadline` is set once the command has ended, and `kill_at` once the unit is told to stop.
        let mut deadline: Option<Instant> = None;
        let mut kill_at: Option<Instant> = None;
        loop {
            let accept_typing = self.typed.len() < KEYS_BYTES;
            let output_flags = if self.typed.is_empty() { PollFlags::IN } else { PollFlags::IN | PollFlags::OUT };
            let mut fds = vec![PollFd::new(&signals, PollFlags::IN), PollFd::new(listener, PollFlags::IN)];
            if let Some(output) = &self.output {
                fds.push(PollFd::new(output, output_flags));
            }
            fds.extend(self.clients.poll_fds(accept_typing));
            let timeout = deadline
                .or(kill_at)
                .and_then(|deadline| deadline.saturating_duration_since(Instant::now()).try_into().ok());
            let _ = poll(&mut fds, timeout.as_ref());
            let [signalled, called] = [0, 1].map(|at| !fds[at].revents().is_empty());

            self.take_output(&mut buffer);
            if signalled {
                let _ = (&signals).read(&mut buffer);
                if terminated.load(Ordering::SeqCst) && deadline.is_none() && !self.report.terminated {
                    kill_at = Some(Instant::now() + GRACE);
                    self.report.terminated = true;
                    self.report.screen = self.terminal.as_ref().map(Terminal::screen);
                    save(&self.report);
                }
                self.reap(command);
                if deadline.is_none() && self.report.exit.is_some() {
                    deadline = Some(Instant::now() + LINGER);
                }
            }
            if called && let Ok((stream, _)) = listener.accept() {
                let _ = self.answer(stream);
            }
            self.clients.serve(accept_typing.then_some(&mut self.typed));
            self.pass_typing();
            if deadline.is_some_and(|deadline| self.output.is_none() || Instant::now() >= deadline) {
                // A host that was held up has yet to read the end. The reads are bounded, since something may still
                // write.
                for _ in 0..256 {
                    if !self.take_output(&mut buffer) {
                        break;
                    }
                }
                self.reap(command);
                self.end_leftovers(command);
                return Ok(());
            }
            if kill_at.take_if(|at| Instant::now() >= *at).is_some() {
                signal_others(Signal::KILL);
            }
        }
    }

    /// Ends the processes that the command left behind. systemd would too, but only after the long timeout that the
    /// exit hook needs.
    fn end_leftovers(&mut self, command: Pid) {
        let left = self.report.left_processes;
        let began = Instant::now();
        if left {
            signal_others(Signal::TERM);
        }
        while self.report.left_processes && began.elapsed() < GRACE * 2 {
            if began.elapsed() > GRACE {
                signal_others(Signal::KILL);
            }
            std::thread::sleep(Duration::from_millis(5));
            self.reap(command);
        }
        self.report.left_processes = left;
    }

    /// Collects the children that have ended, and notes the command's status and whether any child still runs.
    fn reap(&mut self, command: Pid) {
        self.report.left_processes = loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == command => {
                    self.report.exit = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
                }
                Ok(Some(_)) => {}
                more => break more.is_ok(),
            }
        };
    }

    /// Reads from the command once, and passes the output on. Returns whether there was any.
    fn take_output(&mut self, buffer: &mut [u8]) -> bool {
        let bytes = match self.output.as_mut().map(|output| output.read(buffer)) {
            Some(Ok(length @ 1..)) => &buffer[..length],
            Some(Err(later)) if matches!(later.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => return false,
            // The descriptor is leaked, because closing a terminal's master would hang up a command that has only
            // redirected its output.
            _ => {
                std::mem::forget(self.output.take());
                return false;
            }
        };
        self.written += bytes.len() as u64;
        self.clients.send(bytes);
        match &mut self.terminal {
            Some(terminal) => {
                terminal.show(bytes);
                self.apply_effects();
            }
            None => self.keep(bytes),
        }
        true
    }

    fn apply_effects(&mut self) {
        let effects = self.terminal.as_mut().map(Terminal::take_effects).unwrap_or_default();
        self.keep(effects.history.as_bytes());
        // An attached terminal answers for itself.
        if self.clients.is_empty() && self.typed.len() < KEYS_BYTES {
            self.typed.extend(effects.answers.as_bytes());
        }
    }

    /// Adds output to the capture file. On a full disk the command goes on, and the result says that output is missing.
    fn keep(&mut self, bytes: &[u8]) {
        if !bytes.is_empty()
            && let Err(cause) = self.capture.append(bytes)
        {
            self.report.failure.get_or_insert_with(|| format!("some output could not be kept: {cause}"));
        }
    }

    fn pass_typing(&mut self) {
        match self.output.as_mut().filter(|_| self.terminal.is_some() && !self.typed.is_empty()) {
            Some(master) => {
                let written = master.write(self.typed.as_slices().0).unwrap_or(0);
                self.typed.drain(..written);
            }
            None => self.typed.clear(),
        }
    }

    fn answer(&mut self, mut stream: UnixStream) -> io::Result<()> {
        stream.set_read_timeout(Some(Duration::from_secs(2)))?;
        stream.set_write_timeout(Some(Duration::from_secs(2)))?;
        let mut reply = Reply::default();
        match (protocol::read_frame(&stream)?, &mut self.terminal) {
            (Request::Attach, _) => return self.attach(stream),
            (Request::Send { .. }, _) if self.typed.len() >= KEYS_BYTES => {
                reply.refusal =
                    Some("the program has not read what was typed before; look at its screen, or kill it".into());
            }
            (Request::Send { text, keys, once }, Some(terminal)) if !self.sent.contains(&once) => {
                let keys = keys.iter().filter_map(|key| keys::encode(key, terminal.wants_application_keys()).ok());
                // A keyboard has no line feed: its Enter sends a carriage return.
                self.typed.extend(text.replace("\r\n", "\r").replace('\n', "\r").into_bytes());
                self.typed.extend(keys.flat_map(String::into_bytes));
                self.sent.push_front(once);
                self.sent.truncate(64);
            }
            (Request::Resize(size), Some(terminal)) => {
                terminal.resize(size);
                if let Some(master) = &self.output {
                    command::resize(master, size)?;
                }
                self.apply_effects();
            }
            _ => {}
        }
        reply.screen = self.terminal.as_ref().map(Terminal::screen);
        reply.written = self.written;
        reply.last_lines = self.terminal.as_ref().map(Terminal::last_lines).unwrap_or_default();
        stream.write_all(&protocol::frame(&reply))
    }

    /// Adds a client, and sends it a snapshot. Nothing is read from the command between the two, so the client misses
    /// no byte.
    fn attach(&mut self, stream: UnixStream) -> io::Result<()> {
        let omitted_bytes = if self.terminal.is_some() { 0 } else { self.capture.total.saturating_sub(SNAPSHOT_BYTES) };
        let (snapshot, unfinished) = match &self.terminal {
            Some(terminal) => {
                let (codes, unfinished) = terminal.snapshot();
                (codes, unfinished.to_vec())
            }
            None => {
                let mut bytes = self.capture.content(omitted_bytes).read(0..u64::MAX).map_err(io::Error::other)?;
                // A record can hold only text, so everything from the first other byte on goes through the descriptor.
                let text = bytes[..complete_utf8(&bytes)].utf8_chunks().next().map_or("", |chunk| chunk.valid());
                let text = text.split('\0').next().unwrap_or_default().to_owned();
                let rest = bytes.split_off(text.len());
                (text, rest)
            }
        };
        let reply = Reply { snapshot, omitted_bytes, ..Reply::default() };
        self.clients.add(stream, &[protocol::frame(&reply), unfinished].concat());
        Ok(())
    }
}

fn signal_others(signal: Signal) {
    for process in
        Cgroup::own().iter().flat_map(Cgroup::processes).filter(|process| *process != rustix::process::getpid())
    {
        let _ = rustix::process::kill_process(process, signal);
    }
}

/// A socket that becomes readable on a signal, and a flag that says whether one asked the unit to stop.
fn listen() -> io::Result<(UnixStream, Arc<AtomicBool>)> {
    // Orphans become the host's children, so it can tell whether the command left any behind.
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let (reader, writer) = UnixStream::pair()?;
    let terminated = Arc::new(AtomicBool::new(false));
    for signal in [SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, terminated.clone())?;
    }
    for signal in [SIGTERM, SIGHUP, SIGCHLD] {
        signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
    }
    Ok((reader, terminated))
}
