//! The parts of the sandbox that a unit's settings cannot give.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use landlock::{Ruleset, RulesetAttr, Scope};
use rustix::mount::{MountFlags, mount_bind_recursive};
use rustix::thread::UnshareFlags;

use crate::job::protocol::OwnTmp;
use crate::model::error::{Doing, Result};
use crate::systemd::sandbox::TURN_OFF;

/// Puts the agent's own folder in place of `/tmp`, and an empty one in place of `/dev/shm`.
///
/// `PrivateTmp=` would give each job an empty one, and `BindPaths=` would confine the exit hook too.
pub fn mount_tmp(OwnTmp { folder, kept, pinned }: &OwnTmp) -> Result<()> {
    let mount = || -> io::Result<()> {
        let (user, group) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
        // SAFETY: the host has one thread, and keeps its table of descriptors.
        unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWUSER | UnshareFlags::NEWNS) }?;
        std::fs::write("/proc/self/setgroups", "deny")?;
        std::fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        std::fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
        // A mount point cannot be renamed.
        pinned.iter().try_for_each(|folder| mount_bind_recursive(folder, folder))?;
        if Path::new("/dev/shm").is_dir() && !kept.iter().any(|path| path.starts_with("/dev/shm")) {
            rustix::mount::mount("tmpfs", "/dev/shm", "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, None)?;
        }
        // Opened before they are covered, and mounted again with the rights that systemd gave them.
        let kept: Vec<(&Path, File)> = kept
            .iter()
            .filter(|path| path.starts_with("/tmp"))
            .filter_map(|path| Some((path.as_path(), File::open(path).ok()?)))
            .collect();
        let own = File::open(folder)?;
        let by_fd = |file: &File| format!("/proc/self/fd/{}", file.as_raw_fd());
        mount_bind_recursive(by_fd(&own), "/tmp")?;
        for (path, source) in kept {
            std::fs::create_dir_all(path)?;
            mount_bind_recursive(by_fd(&source), path)?;
        }
        Ok(())
    };
    mount().doing(format_args!("set up the sandbox ({TURN_OFF})"))
}

/// Keeps the command from signalling other processes and from their abstract sockets, on kernels that can.
pub fn scope(command: &mut Command) -> io::Result<()> {
    let rules = Ruleset::default().scope(Scope::Signal | Scope::AbstractUnixSocket).and_then(Ruleset::create);
    let mut rules = Some(rules.map_err(io::Error::other)?);
    // SAFETY: the host has one thread, so the child may do anything.
    unsafe {
        command.pre_exec(move || {
            rules.take().map_or(Ok(()), |rules| rules.restrict_self().map(drop).map_err(io::Error::other))
        })
    };
    Ok(())
}
