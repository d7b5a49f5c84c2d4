//! What passes between a job's host and the rest of yog. The host runs in the sandbox, so nothing that it says is
//! trusted.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::config::{Paths, waits};
use crate::model::environment::Environment;
use crate::model::error::{Doing, Result};
use crate::model::handle::Handle;
use crate::model::job::{Order, Screen, ScreenSize};
use crate::store::private::fresh_file;
use crate::substrate;
use crate::systemd::sandbox::Sandbox;

/// The largest message. It is more than the largest screen takes, in colour.
const MOST_BYTES: u32 = 16 << 20;
const TIMEOUT: Duration = Duration::from_secs(10);

/// What a host is to run, and how.
#[derive(Serialize, Deserialize)]
pub struct Brief {
    pub order: Order,
    pub environment: Environment,
    /// Present when the job is in the sandbox.
    pub enclosure: Option<Enclosure>,
}

/// The part of the sandbox that a unit's main process sets up.
#[derive(Serialize, Deserialize)]
pub enum Enclosure {
    Mounts(OwnTmp),
    Landlock(Landlocked),
}

/// The whole of a sandbox that needs no namespace.
#[derive(Serialize, Deserialize)]
pub struct Landlocked {
    pub sandbox: Sandbox,
    /// The git folder that a linked worktree shares with the user's checkout.
    pub shared_git: Option<std::path::PathBuf>,
    /// The TCP ports that can be reached although the network is off.
    #[serde(default)]
    pub only_ports: Vec<u16>,
}

/// The mounts that a host makes for a job in the sandbox.
#[derive(Serialize, Deserialize)]
pub struct OwnTmp {
    pub folder: std::path::PathBuf,
    /// Paths under the real `/tmp` that the job must still find there, outermost first.
    pub kept: Vec<std::path::PathBuf>,
    /// Writable folders that hold something read-only or hidden, outermost first. They must not be renamed, or one
    /// could be replaced with all that is in it.
    pub pinned: Vec<std::path::PathBuf>,
    /// The linked worktree that is to have a stash of its own.
    pub stash_of: Option<crate::model::facts::GitFolders>,
}

/// What a host says of its command's run.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Report {
    /// The command's status as a shell reports it. It is absent if the host did not see the command end.
    pub exit: Option<i32>,
    /// Why the command did not start, or its output was not kept.
    pub failure: Option<String>,
    /// The unit was told to stop while the command ran.
    pub terminated: bool,
    pub left_processes: bool,
    pub screen: Option<Screen>,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    Screen,
    /// `once` tells a repeat of this request from a new one.
    Send {
        text: String,
        keys: Vec<String>,
        once: String,
    },
    Resize(ScreenSize),
    /// After the reply, the connection carries the output one way and typing the other.
    Attach,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Reply {
    pub screen: Option<Screen>,
    /// How much the command has written, which tells whether it has gone quiet.
    pub written: u64,
    /// What the history lacks because it is still on the screen.
    pub last_lines: String,
    pub snapshot: String,
    pub omitted_bytes: u64,
    pub refusal: Option<String>,
}

/// Encodes a message with its length first, so that the reader takes not one byte of what follows.
pub fn frame(message: &impl Serialize) -> Vec<u8> {
    let json = serde_json::to_vec(message).expect("messages are JSON");
    [&(json.len() as u32).to_le_bytes()[..], &json].concat()
}

pub fn read_frame<T: DeserializeOwned>(mut from: impl Read) -> io::Result<T> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let mut json = Vec::new();
    from.take(u32::from_le_bytes(length).min(MOST_BYTES).into()).read_to_end(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
}

/// Makes the host's three descriptors.
pub fn stdio(paths: &Paths, job: Handle, brief: &Brief) -> Result<[OwnedFd; 3]> {
    let make = || -> io::Result<_> {
        let briefing = fresh_file(&paths.job_file(job, "report"))?;
        std::os::unix::fs::FileExt::write_all_at(&briefing, &serde_json::to_vec(brief)?, 0)?;
        let socket = paths.job_file(job, "socket");
        let _ = std::fs::remove_file(&socket);
        Ok([briefing.into(), fresh_file(&paths.capture(job))?.into(), UnixListener::bind(socket)?.into()])
    };
    make().doing("make the job's files")
}

/// Reads a host's report. If the host never ran, the file still holds its brief, and the report is empty.
pub fn report(paths: &Paths, job: Handle) -> Report {
    let read = |file: File| serde_json::from_reader(io::BufReader::new(file).take(MOST_BYTES.into())).ok();
    File::open(paths.job_file(job, "report")).ok().and_then(read).unwrap_or_default()
}

/// Waits until no other process records the job's end, and keeps all from doing so. Once the end is recorded, there is
/// nothing to lock. Call it only when the host has gone, since that has the same file.
pub fn lock(paths: &Paths, job: Handle) -> Option<File> {
    substrate::lock(&paths.job_file(job, "report"), format_args!("the record of the end of job {job}")).ok()
}

/// Notes that the job's end is being recorded, and says whether this is the first try.
pub fn begin_ending(paths: &Paths, job: Handle) -> bool {
    File::create_new(paths.job_file(job, "ending")).is_ok()
}

pub fn remove_files(paths: &Paths, job: Handle) {
    for path in
        ["report", "socket", "ending"].map(|name| paths.job_file(job, name)).into_iter().chain([paths.capture(job)])
    {
        let _ = std::fs::remove_file(path);
    }
}

/// Sends a request to a job's host, and returns the reply and the connection. It fails once the host has ended.
pub fn ask(paths: &Paths, job: Handle, request: &Request) -> io::Result<(Reply, UnixStream)> {
    let mut stream = UnixStream::connect(paths.job_file(job, "socket"))?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_write_timeout(Some(TIMEOUT))?;
    stream.write_all(&frame(request))?;
    let reply = waits::on(format_args!("the host of job {job}"), || read_frame(&stream))?;
    stream.set_read_timeout(None)?;
    stream.set_write_timeout(None)?;
    Ok((reply, stream))
}
