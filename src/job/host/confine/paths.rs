//! Confines a thread's reads and writes with Landlock.
//!
//! Landlock can only grant, and a grant on a folder holds for all that is below it. So a folder with something closed
//! in it is granted entry by entry, and nothing new can be made directly in it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError,
};
use rustix::fs::{FileType, Mode, OFlags};

use crate::systemd::sandbox::Sandbox;

/// The version of Ubuntu 24.04. Nothing newer is used, so the sandbox is the same on every kernel that has it.
const VERSION: ABI = ABI::V4;

/// With any `only_ports`, the thread can connect to no other TCP port.
pub fn restrict_this_thread(sandbox: &Sandbox, only_ports: &[u16]) -> Result<(), RulesetError> {
    let every_right = AccessFs::from_all(VERSION);
    let rules = Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(every_right)?;
    let mut rules = if only_ports.is_empty() { rules } else { rules.handle_access(AccessNet::ConnectTcp)? }.create()?;
    for port in only_ports {
        rules = rules.add_rule(NetPort::new(*port, AccessNet::ConnectTcp))?;
    }
    for (path, rights) in grants(sandbox) {
        // A path may have gone meanwhile. A link needs no rule, since its target's counts.
        let Ok(opened) = rustix::fs::open(&path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
        else {
            continue;
        };
        let rights = match rustix::fs::fstat(&opened).map(|own| FileType::from_raw_mode(own.st_mode)) {
            Ok(FileType::Directory) => rights,
            Ok(FileType::Symlink) | Err(_) => continue,
            Ok(_) => rights & AccessFs::from_file(VERSION),
        };
        rules = rules.add_rule(PathBeneath::new(opened, rights))?;
    }
    rules.restrict_self().map(drop)
}

fn grants(Sandbox { writable, read_only, hidden, .. }: &Sandbox) -> Vec<(PathBuf, BitFlags<AccessFs>)> {
    let hidden = Vec::from_iter(hidden.iter().map(|path| real(path)));
    let closed = Vec::from_iter(read_only.iter().map(|path| real(path)).chain(hidden.iter().cloned()));
    // Every folder can be listed, or else neither `/` nor the home directory could be.
    let mut grants = vec![("/".into(), AccessFs::ReadDir.into())];
    let readable = parts_outside(Path::new("/"), &hidden);
    grants.extend(readable.into_iter().map(|part| (part, AccessFs::ReadFile | AccessFs::Execute)));
    grants.push(("/dev".into(), AccessFs::WriteFile.into()));
    // POSIX semaphores are files in /dev/shm, and Python's process pools need those.
    for open in writable.iter().map(|path| real(path)).chain(["/dev/shm".into()]) {
        if !hidden.iter().any(|secret| open.starts_with(secret)) {
            grants.extend(parts_outside(&open, &closed).into_iter().map(|part| (part, AccessFs::from_all(VERSION))));
        }
    }
    grants
}

/// Follows the links in a path, as far as it exists.
fn real(path: &Path) -> PathBuf {
    let resolved = |folder: &Path| Some(folder.canonicalize().ok()?.join(path.strip_prefix(folder).ok()?));
    path.ancestors().find_map(resolved).map_or_else(|| path.to_owned(), |real| real.components().collect())
}

/// Returns the fewest paths that together are `path` without any of the `closed` ones.
fn parts_outside(path: &Path, closed: &[PathBuf]) -> Vec<PathBuf> {
    let within = Vec::from_iter(closed.iter().filter(|own| own.starts_with(path)).cloned());
    if within.is_empty() {
        return vec![path.to_owned()];
    }
    if within.iter().any(|own| own == path) {
        return Vec::new();
    }
    // A folder such as /home may let a user through without letting them list it.
    let on_the_way = within.iter().filter_map(|own| Some(path.join(own.strip_prefix(path).ok()?.iter().next()?)));
    let listed = std::fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
    BTreeSet::from_iter(listed.chain(on_the_way)).iter().flat_map(|entry| parts_outside(entry, &within)).collect()
}
