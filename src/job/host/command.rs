//! Starts a job's command, on a pipe or on a terminal.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::fs::MemfdFlags;
use rustix::process::Pid;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, Winsize};

use crate::config::process;
use crate::job::protocol::Brief;
use crate::model::error::{Doing, Result, bail};
use crate::model::job::ScreenSize;

/// Returns the command's process, and the descriptor of its output, which for a terminal is also its input.
pub fn start(Brief { order, environment, .. }: &Brief) -> Result<(Pid, File)> {
    if !order.directory.is_dir() {
        bail!(Failed, "the directory {} is gone", order.directory.display());
    }
    // yog's own PATH comes first, since the job's may lead into its directory.
    let search_path = format!("{}:{}", process::search_path(), environment.0.get("PATH").map_or("", String::as_str));
    let mut programs = std::env::split_paths(&search_path).map(|folder| folder.join("bash"));
    let Some(bash) = programs.find(|program| program.is_absolute() && program.is_file()) else {
        bail!(Failed, "there is no bash on PATH; install it");
    };
    let spawn = || -> io::Result<_> {
        // The command is passed in a file. As an argument it could be only 128 KiB, and `pkill -f` in it would match
        // its own shell.
        let mut script = File::from(rustix::fs::memfd_create("command", MemfdFlags::empty())?);
        script.write_all(order.command.as_bytes())?;
        let mut command = Command::new(&bash);
        command.arg0("bash").args(["-c", &format!(r#"eval -- "$(</proc/self/fd/{})""#, script.as_raw_fd())]);
        command.current_dir(&order.directory).env_clear().envs(&environment.0);
        let own_end = match order.terminal {
            Some(size) => on_terminal(&mut command, size)?,
            None => on_pipe(&mut command)?,
        };
        rustix::io::ioctl_fionbio(&own_end, true)?;
        Ok((Pid::from_child(&command.spawn()?), own_end.into()))
    };
    spawn().doing("start bash")
}

fn on_pipe(command: &mut Command) -> io::Result<OwnedFd> {
    let (reader, writer) = io::pipe()?;
    // A larger pipe means fewer switches between the command and the host. Past the user's quota the usual size will
    // do.
    let _ = rustix::pipe::fcntl_setpipe_size(&reader, 256 << 10);
    // The command gets a process group of its own, so that `kill 0` in it spares the host.
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).process_group(0);
    Ok(reader.into())
}

fn on_terminal(command: &mut Command, size: ScreenSize) -> io::Result<OwnedFd> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = pty::openpt(flags)?;
    pty::unlockpt(&master)?;
    resize(&master, size)?;
    let slave = pty::ioctl_tiocgptpeer(&master, flags)?;
    let mut modes = termios::tcgetattr(&slave)?;
    modes.input_modes |= termios::InputModes::IUTF8;
    termios::tcsetattr(&slave, termios::OptionalActions::Now, &modes)?;
    command.stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave).env("TERM", "xterm-256color");
    command.env_remove("COLUMNS").env_remove("LINES");
    let take_terminal =
        || Ok(rustix::process::setsid().and_then(|_| rustix::process::ioctl_tiocsctty(rustix::stdio::stdin()))?);
    // SAFETY: it makes two system calls and allocates nothing.
    unsafe { command.pre_exec(take_terminal) };
    Ok(master)
}

pub fn resize(master: impl std::os::fd::AsFd, size: ScreenSize) -> io::Result<()> {
    Ok(termios::tcsetwinsize(
        master,
        Winsize { ws_row: size.rows.get(), ws_col: size.columns.get(), ws_xpixel: 0, ws_ypixel: 0 },
    )?)
}
