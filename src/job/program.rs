//! The unit of an agent's program, and its host.
//!
//! The host listens on a loopback port inside the sandbox, and hands that socket to the driver. So the program reaches
//! the driver with no network, and no process has to pass its bytes on. The host then takes its brief from standard
//! input, and leaves all three descriptors to the program.

use std::io::{self, IoSlice, IoSliceMut, PipeReader, Write};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use serde::{Deserialize, Serialize};

use super::confines;
use super::host::confine;
use super::protocol::{self, Enclosure};
use super::sandbox::{Plan, Walls, Work};
use super::tail::Tail;
use crate::config::SandboxSettings;
use crate::context::{Context, units};
use crate::model::engine::Payment;
use crate::model::environment::Environment;
use crate::model::error::{Doing, Result, bail};
use crate::model::facts::{Confines, Registration};
use crate::systemd::sandbox::TURN_OFF;
use crate::systemd::{Service, names};

#[derive(Serialize, Deserialize)]
struct Brief {
    command: Vec<String>,
    directory: PathBuf,
    environment: Environment,
    enclosure: Option<Enclosure>,
}

/// What a program may reach.
pub struct Access<'a> {
    pub home: &'a Path,
    /// Its further folders, such as that of its login.
    pub writable: Vec<PathBuf>,
    /// Whether it may write what the agent's commands may.
    pub has_file_tools: bool,
    pub payment: Payment,
}

/// A unit whose host waits for its brief.
pub struct Unit {
    /// The socket that the program can connect to.
    pub listener: TcpListener,
    pub input: UnixStream,
    pub output: PipeReader,
    pub errors: Tail,
    enclosure: Option<Enclosure>,
}

impl Unit {
    /// Starts the unit for the program of the driver in `driver_unit`, and fits `environment` to its sandbox.
    pub fn start(
        cx: &Context,
        agent: &Registration,
        confines: &Confines,
        driver_unit: &str,
        access: &Access<'_>,
        environment: &mut Environment,
    ) -> Result<Self> {
        let what = "start the agent's program";
        let guards = confines::guards(cx, confines);
        let walls = match confines::form(cx, &guards) {
            Some(form) => {
                // A program's calls cannot get past the driver if it has no network.
                let settings = &SandboxSettings { network: access.payment != Payment::Key, ..guards.sandbox.clone() };
                let work = if access.payment == Payment::Subscription { Work::SignedIn } else { Work::Untrusted };
                let mut allowed = Vec::from_iter(access.writable.iter().filter_map(|path| path.canonicalize().ok()));
                let home = access.home.canonicalize().doing(what)?;
                let (confines, tmp) = if access.has_file_tools {
                    allowed.extend(confines::allowed(cx, confines)?.into_iter().chain([home]));
                    (confines.clone(), cx.paths.tmp(agent.root))
                } else {
                    (Confines { directory: home.clone(), project: home.clone(), git: None }, home.join("tmp"))
                };
                Plan { form, settings, confines: &confines, allowed, tmp, work }.walls(&cx.paths, environment)?
            }
            None => Walls::default(),
        };

        let (input, hosts_input) = UnixStream::pair().doing(what)?;
        let (output, hosts_output) = io::pipe().doing(what)?;
        let (errors, hosts_errors) = io::pipe().doing(what)?;
        let errors = Tail::of(errors);
        let service = Service {
            slices: names::slices(&agent.workspace, agent.root),
            limits: Some(guards.limits.job()),
            slice_limits: Some(guards.limits.tree()),
            stdio: Some([hosts_input.into(), hosts_output.into(), hosts_errors.into()]),
            sandbox: walls.unit,
            ..units::service(
                cx,
                names::program(driver_unit),
                format!("yog program of agent {}", agent.handle),
                &["program"],
            )
        };
        let started = cx.systemd.start(&service);
        drop(service);
        match started.and_then(|()| receive_listener(&input).doing("hear from its host")) {
            Ok(listener) => Ok(Self { listener, input, output, errors, enclosure: walls.host }),
            Err(cause) => bail!(Failed, "{}; {TURN_OFF}", errors.after(&format!("cannot {what}: {cause}"))),
        }
    }

    pub fn port(&self) -> Result<u16> {
        Ok(self.listener.local_addr().doing("find the program's port")?.port())
    }

    /// Has the host run the program, which may have a port of its own.
    pub fn run(
        &mut self,
        command: Vec<String>,
        directory: PathBuf,
        environment: Environment,
        own_port: Option<u16>,
    ) -> Result<()> {
        let (mut enclosure, port) = (self.enclosure.take(), self.port()?);
        // Without a network of its own, the program shares the machine's loopback.
        if let Some(Enclosure::Landlock(landlocked)) = &mut enclosure
            && !landlocked.sandbox.network
        {
            landlocked.only_ports = Vec::from_iter(own_port.into_iter().chain([port]));
        }
        let brief = Brief { command, directory, environment, enclosure };
        self.input.write_all(&protocol::frame(&brief)).doing("start the agent's program")
    }
}

fn receive_listener(from: &UnixStream) -> io::Result<TcpListener> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(from, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let sent = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    sent.map(TcpListener::from).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}

fn send_listener(to: &UnixStream) -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let descriptors = [listener.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(to, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}

/// The main process of a program's unit. The last thing that it prints is how the program ended.
pub fn host() -> Result<ExitCode> {
    let what = "take the program's brief";
    let driver = UnixStream::from(io::stdin().as_fd().try_clone_to_owned().doing(what)?);
    send_listener(&driver).doing("listen for the program")?;
    let Brief { command, directory, environment, enclosure } = protocol::read_frame(&driver).doing(what)?;
    let status = confine::run(enclosure.as_ref(), || {
        let mut program = Command::new(&command[0]);
        program.args(&command[1..]).current_dir(directory).env_clear().envs(environment.0);
        program.status().doing(format_args!("run {}", command[0]))
    })?;
    eprintln!("({status})");
    Ok(ExitCode::SUCCESS)
}
