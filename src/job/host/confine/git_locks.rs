//! Makes, for git in a worktree, the few files that it needs beside the repository's config.
//!
//! Every commit and rebase takes `packed-refs.lock`, and a stash is a file in `refs`. Landlock could allow those only
//! with the whole folder. So seccomp hands such calls to a free thread, which makes them for just these names. Any other
//! call goes on as it was, and Landlock judges it.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use libc::{O_ACCMODE, O_APPEND, O_CLOEXEC, O_CREAT, O_EXCL, O_RDWR, O_WRONLY, c_long, seccomp_notif};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};

use super::seccomp::Call;

const FILES: [&str; 5] =
    ["packed-refs.lock", "refs/stash", "refs/stash.lock", "logs/refs/stash", "logs/refs/stash.lock"];

/// The system calls behind the C library's `unlink` and `rename`, each with the places of its paths.
#[cfg(target_arch = "x86_64")]
const UNLINK_AND_RENAME: [(c_long, &[usize]); 2] = [(libc::SYS_unlink, &[0]), (libc::SYS_rename, &[0, 1])];
#[cfg(not(target_arch = "x86_64"))]
const UNLINK_AND_RENAME: [(c_long, &[usize]); 2] = [(libc::SYS_unlinkat, &[1]), (RENAMEAT, &[1, 3])];
/// Its number on AArch64. Some other processors have no such call, so the C library has no name for it there.
#[cfg(not(target_arch = "x86_64"))]
const RENAMEAT: c_long = 38;

/// The calls to look at: those that open a file as git opens a lock or a log, and those that remove or rename one.
pub fn calls() -> Vec<Call> {
    let (lock, log) = (O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, O_WRONLY | O_APPEND);
    let opens = [(lock | O_ACCMODE, lock), (log | O_ACCMODE | O_CLOEXEC, log)];
    let opens = opens.map(|(mask, value)| Call::with_bits(libc::SYS_openat, 2, mask, value));
    opens.into_iter().chain(UNLINK_AND_RENAME.map(|(number, _)| Call::any(number))).collect()
}

/// Answers calls until no confined process is left. `folder` is the real path of the shared git folder.
pub fn serve(listener: OwnedFd, folder: &Path) {
    loop {
        let mut polled = [PollFd::new(&listener, PollFlags::IN)];
        let _ = poll(&mut polled, None);
        if polled[0].revents().contains(PollFlags::HUP) {
            return;
        }
        // SAFETY: the struct is plain numbers, and the kernel wants it zeroed.
        let mut call: seccomp_notif = unsafe { std::mem::zeroed() };
        // This fails if the caller has been killed meanwhile.
        if ask(&listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call).is_err() {
            continue;
        }
        let mut answer = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags: 0 };
        match make(&listener, &call, folder) {
            None => answer.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Some(Ok(result)) => answer.val = result.into(),
            Some(Err(cause)) => answer.error = -cause.raw_os_error().unwrap_or(libc::EIO),
        }
        let _ = ask(&listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer);
    }
}

/// Makes the call and returns its result, if all its paths are among [`FILES`].
fn make(listener: &OwnedFd, call: &seccomp_notif, folder: &Path) -> Option<io::Result<i32>> {
    let path = |at: usize| own_file(call.pid, call.data.args[at], folder);
    let places = UNLINK_AND_RENAME.iter().find(|(number, _)| *number == c_long::from(call.data.nr));
    match places.map(|(_, places)| *places) {
        Some(&[only]) => Some(std::fs::remove_file(path(only)?).map(|()| 0)),
        Some(&[from, to]) => {
            let (from, to) = (path(from)?, path(to)?);
            (from == to.with_added_extension("lock")).then(|| std::fs::rename(from, to).map(|()| 0))
        }
        _ => Some(open_for(listener, call, &path(1)?)),
    }
}

/// Reads a path from a process's memory, and returns it if it names one of [`FILES`]. git gives those whole.
fn own_file(process: u32, address: u64, folder: &Path) -> Option<PathBuf> {
    let mut bytes = [0; libc::PATH_MAX as usize];
    let length = File::open(format!("/proc/{process}/mem")).ok()?.read_at(&mut bytes, address).ok()?;
    let path = Path::new(OsStr::from_bytes(CStr::from_bytes_until_nul(&bytes[..length]).ok()?.to_bytes()));
    let name =
        path.file_name().filter(|name| path.is_absolute() && FILES.iter().any(|own| Path::new(own).ends_with(name)))?;
    let real = path.parent()?.canonicalize().ok()?.join(name);
    FILES.iter().map(|own| folder.join(own)).find(|own| *own == real)
}

/// Opens a file, and returns the number that the descriptor has in the caller.
fn open_for(listener: &OwnedFd, call: &seccomp_notif, path: &Path) -> io::Result<i32> {
    let asked = call.data.args[2] as i32;
    let flags = OFlags::from_bits_truncate((asked & (O_ACCMODE | O_CREAT | O_EXCL | O_APPEND)) as u32);
    let file = rustix::fs::open(path, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::from_raw_mode(0o666))?;
    let mut given = libc::seccomp_notif_addfd {
        id: call.id,
        flags: 0,
        srcfd: file.as_raw_fd() as u32,
        newfd: 0,
        newfd_flags: (asked & O_CLOEXEC) as u32,
    };
    ask(listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut given).inspect_err(|_| {
        // A lock that its taker never got would stay for ever.
        if asked & O_EXCL != 0 {
            let _ = std::fs::remove_file(path);
        }
    })
}

fn ask<T>(listener: &OwnedFd, request: libc::Ioctl, data: &mut T) -> io::Result<i32> {
    // SAFETY: each caller passes the struct that its request takes.
    match unsafe { libc::ioctl(listener.as_raw_fd(), request, std::ptr::from_mut(data)) } {
        ..0 => Err(io::Error::last_os_error()),
        result => Ok(result),
    }
}
