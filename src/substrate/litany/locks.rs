//! Who holds an agent's lock. Trying the lock would turn away a driver that starts at that instant.

use std::os::unix::fs::MetadataExt;

use rustix::process::Pid;

use super::Layout;
use crate::config::Workspace;
use crate::model::name::AgentId;

/// The `flock`s that were held at one moment, as inode and holder.
pub struct Locks(Vec<(u64, Pid)>);

impl Locks {
    /// Reads `/proc/locks`. That takes the kernel about ten milliseconds, so one reading should serve many agents.
    pub fn now() -> Self {
        // A line looks like this: `1: FLOCK  ADVISORY  WRITE 4711 fe:00:131090 0 EOF`.
        let lock = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, "FLOCK", _, "WRITE", pid, file, ..] => {
                Some((file.rsplit(':').next()?.parse().ok()?, Pid::from_raw(pid.parse().ok().filter(|pid| *pid > 0)?)?))
            }
            _ => None,
        };
        Self(std::fs::read_to_string("/proc/locks").unwrap_or_default().lines().filter_map(lock).collect())
    }

    /// The driver that holds an agent's lock. A process that merely has the inbox open is not one.
    pub fn holder(&self, workspace: &Workspace, agent: &AgentId) -> Option<Pid> {
        let inbox = workspace.inbox(agent).metadata().ok()?;
        // /proc/locks names the device differently from stat on btrfs and overlayfs, so the holder's files decide.
        let has_it_open = |pid: &Pid| {
            let open = std::fs::read_dir(format!("/proc/{}/fd", pid.as_raw_nonzero())).into_iter().flatten().flatten();
            open.filter_map(|fd| fd.path().metadata().ok())
                .any(|file| (file.dev(), file.ino()) == (inbox.dev(), inbox.ino()))
        };
        self.0.iter().filter(|(inode, _)| *inode == inbox.ino()).map(|(_, pid)| *pid).find(has_it_open)
    }
}
