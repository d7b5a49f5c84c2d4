//! Sets up the part of the sandbox that is not systemd's.

mod git_locks;
mod mounts;
mod paths;
mod seccomp;

use std::io;
use std::sync::mpsc;

use rustix::process::{DumpableBehavior, set_dumpable_behavior};

use crate::job::protocol::{Enclosure, Landlocked};
use crate::model::error::{Doing, Result};
use crate::systemd::sandbox::TURN_OFF;

/// Runs `work` confined, and with it every process that it starts. This process must have no other thread yet.
///
/// Landlock and seccomp confine one thread. `work` gets a thread of its own, so that the others stay free to end the
/// job's processes and to take git's locks.
pub fn run<T: Send>(enclosure: Option<&Enclosure>, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let Some(enclosure) = enclosure else { return work() };
    let what = format!("set up the sandbox ({TURN_OFF})");
    let restrict: Box<dyn FnOnce() -> io::Result<()> + Send> = match enclosure {
        Enclosure::Mounts(own_tmp) => {
            mounts::mount_tmp(own_tmp).doing(&what)?;
            Box::new(mounts::scope_this_thread)
        }
        Enclosure::Landlock(landlocked) => Box::new(prepare_landlock(landlocked).doing(&what)?),
    };
    let confined = || {
        restrict().doing(&what)?;
        work()
    };
    std::thread::scope(|threads| {
        let thread = std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(threads, confined).doing(&what)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Starts the helper for git's locks, if one is needed, and returns the function that confines a thread.
fn prepare_landlock(landlocked: &Landlocked) -> io::Result<impl FnOnce() -> io::Result<()> + Send> {
    let Landlocked { sandbox, shared_git, only_ports } = landlocked;
    // A command that could trace the confined thread could write the memory of the free ones.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let (sender, listeners) = mpsc::channel();
    if let Some(folder) = shared_git.clone() {
        std::thread::Builder::new()
            .spawn(move || listeners.recv().map(|listener| git_locks::serve(listener, &folder)))?;
    }
    Ok(move || {
        paths::restrict_this_thread(sandbox, only_ports).map_err(io::Error::other)?;
        seccomp::deny(sandbox.network || !only_ports.is_empty())?;
        if !only_ports.is_empty() {
            seccomp::deny_all_but_tcp()?;
        }
        if shared_git.is_some() {
            sender.send(seccomp::pass_to_listener(&git_locks::calls())?).map_err(io::Error::other)?;
        }
        Ok(())
    })
}
