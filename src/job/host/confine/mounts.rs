//! The parts of the sandbox with user namespaces that a unit's settings cannot give.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use landlock::{Ruleset, RulesetAttr, Scope};
use rustix::mount::{MountFlags, mount_bind_recursive};
use rustix::thread::{CapabilitySet, CapabilitySets, UnshareFlags};

use crate::job::protocol::OwnTmp;
use crate::model::facts::GitFolders;

/// Puts the agent's own folder in place of `/tmp`, and an empty one in place of `/dev/shm`.
///
/// `PrivateTmp=` would give each job an empty one, and `BindPaths=` would confine the exit hook too.
pub fn mount_tmp(OwnTmp { folder, kept, pinned, stash_of }: &OwnTmp) -> io::Result<()> {
    let user = rustix::process::getuid().as_raw();
    let group = rustix::process::getgid().as_raw();
    // SAFETY: the host has one thread, and keeps its table of descriptors.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWUSER | UnshareFlags::NEWNS) }?;
    std::fs::write("/proc/self/setgroups", "deny")?;
    std::fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    std::fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    // Each pinned folder becomes a mount point, which cannot be renamed.
    for folder in pinned {
        mount_bind_recursive(folder, folder)?;
    }
    if let Some(git) = stash_of {
        mount_own_stash(git)?;
    }
    if Path::new("/dev/shm").is_dir() && !kept.iter().any(|path| path.starts_with("/dev/shm")) {
        rustix::mount::mount("tmpfs", "/dev/shm", "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, None)?;
    }
    // The kept folders are opened before they are covered, and mounted again with the rights that systemd gave
    // them.
    let kept: Vec<(&Path, File)> = kept
        .iter()
        .filter(|path| path.starts_with("/tmp"))
        .filter_map(|path| Some((path.as_path(), File::open(path).ok()?)))
        .collect();
    let own = File::open(folder)?;
    mount_bind_recursive(by_fd(&own), "/tmp")?;
    for (path, source) in kept {
        if source.metadata()?.is_dir() {
            std::fs::create_dir_all(path)?;
        } else {
            std::fs::create_dir_all(path.parent().unwrap_or(path))?;
            File::options().create(true).append(true).open(path)?;
        }
        mount_bind_recursive(by_fd(&source), path)?;
    }
    // The capabilities were only for the mounts.
    let none = CapabilitySet::empty();
    Ok(rustix::thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?)
}

fn by_fd(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

/// Gives a worktree a stash apart from the user's. lint-staged cannot run without one.
///
/// git keeps the stash as a file directly in `refs` and in `logs/refs`. Folders of the worktree's own take the place
/// of those two, and the real folders in them are mounted back as they were.
fn mount_own_stash(git: &GitFolders) -> io::Result<()> {
    let private = git.private_refs();
    let packed = std::fs::read_to_string(git.common.join("packed-refs")).unwrap_or_default();
    let packed_stash = packed.lines().find_map(|line| line.strip_suffix(" refs/stash"));
    for name in ["refs", "logs/refs"] {
        std::fs::create_dir_all(private.join(name))?;
    }
    // A stash that git has packed shows here too, and dropping the last entry would have to rewrite `packed-refs`.
    if let Some(id) = packed_stash.filter(|_| !private.join("refs/stash").exists()) {
        let _ = std::fs::copy(git.common.join("logs/refs/stash"), private.join("logs/refs/stash"));
        let loose = std::fs::read_to_string(git.common.join("refs/stash"));
        std::fs::write(private.join("refs/stash"), loose.unwrap_or_else(|_| format!("{id}\n")))?;
    }
    for name in ["refs", "logs/refs"] {
        let Ok(entries) = std::fs::read_dir(git.common.join(name)) else { continue };
        let folders = entries.flatten().map(|entry| entry.path()).filter(|path| path.is_dir());
        let folders: Vec<_> = folders.filter_map(|path| Some((File::open(&path).ok()?, path))).collect();
        mount_bind_recursive(private.join(name), git.common.join(name))?;
        for (real, path) in folders {
            std::fs::create_dir_all(&path)?;
            mount_bind_recursive(by_fd(&real), path)?;
        }
    }
    Ok(())
}

/// Keeps this thread, and all that it starts, from signalling other processes and from their abstract sockets. A kernel
/// that cannot do that is no error.
pub fn scope_this_thread() -> io::Result<()> {
    let rules = Ruleset::default().scope(Scope::Signal | Scope::AbstractUnixSocket).and_then(Ruleset::create);
    rules.and_then(|rules| rules.restrict_self()).map(drop).map_err(io::Error::other)
}
