//! What an agent's jobs may write, and what they may not see.

mod caches;
pub mod denials;
pub mod form;
mod git;
pub mod secrets;

use std::path::{Path, PathBuf};

pub use self::form::Form;
pub use self::git::restore_links;
use super::protocol::{Enclosure, Landlocked, OwnTmp};
use crate::config::{Paths, SandboxSettings};
use crate::model::environment::Environment;
use crate::model::error::{Doing, Result};
use crate::model::facts::Confines;
use crate::systemd::sandbox::Sandbox;

/// Whoever can connect to one of these can act outside the sandbox, or forge the journal.
const SOCKETS: &[&str] = &[
    "/run/dbus",
    "/run/systemd/journal",
    "/run/systemd/private",
    "/run/docker.sock",
    "/run/podman",
    "/run/containerd",
    "/run/libvirt",
];

/// All that decides one job's sandbox.
pub struct Plan<'a> {
    pub form: Form,
    pub settings: &'a SandboxSettings,
    pub confines: &'a Confines,
    /// The paths that the operator opened for the project.
    pub allowed: Vec<PathBuf>,
    /// The folder that stands for `/tmp`.
    pub tmp: PathBuf,
    pub work: Work,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    /// An agent's command, or a check or a filter that an agent may have written.
    Untrusted,
    /// git puts delivered work into the user's checkout, and moves the branch there.
    Delivery,
    /// A program that the user has signed in to. It alone can read and refresh the login.
    SignedIn,
}

/// How a job is confined. Without a sandbox, neither part is there.
#[derive(Default)]
pub struct Walls {
    /// What systemd sets up.
    pub unit: Option<Sandbox>,
    /// What the unit's main process sets up.
    pub host: Option<Enclosure>,
}

impl Plan<'_> {
    /// Works out the sandbox, and fits the job's variables to it.
    pub fn walls(self, paths: &Paths, environment: &mut Environment) -> Result<Walls> {
        environment.0.retain(|name, _| {
            !["TMPDIR", "TMP", "TEMP", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"].contains(&name.as_str())
        });
        let sandbox = self.without_git(paths, environment)?;
        match self.form {
            Form::Namespaces => self.with_mounts(paths, sandbox, environment),
            Form::Landlock => {
                environment.0.insert("TMPDIR".into(), self.tmp.display().to_string());
                Ok(self.with_landlock(sandbox))
            }
        }
    }

    fn without_git(&self, paths: &Paths, environment: &Environment) -> Result<Sandbox> {
        let Self { settings, confines, allowed, tmp, .. } = self;
        std::fs::create_dir_all(tmp).doing(format_args!("make {}", tmp.display()))?;
        let mut sandbox = Sandbox { writable: allowed.clone(), network: settings.network, ..Sandbox::default() };
        // Links are followed, so no path counts that an agent has replaced with one, or could.
        sandbox.writable.push(confines.directory.clone());
        sandbox.writable.retain(|path| path.canonicalize().is_ok_and(|real| real == *path));
        let roots = sandbox.writable.clone();
        let further = settings.write.iter().cloned().chain(caches::of_installed_tools(paths, environment));
        sandbox.writable.extend(further.filter(|path| !roots.iter().any(|root| path.starts_with(root))));
        sandbox.writable.push(tmp.clone());
        // yog's own files are read-only anyway, unless a writable folder holds them.
        let own = [
            paths.data(),
            paths.cache(),
            paths.config_home.join("yog"),
            paths.config_home.join("systemd"),
            Paths::binary()?,
        ];
        sandbox
            .read_only
            .extend(own.into_iter().filter(|own| sandbox.writable.iter().any(|open| own.starts_with(open))));
        for folder in &sandbox.read_only {
            // A folder that is missing cannot be made read-only, and the job could make it.
            let _ = std::fs::create_dir_all(folder);
        }
        // The settings may be a link into a repository of dotfiles that the agent works on.
        sandbox.read_only.extend(paths.config_file().canonicalize());
        sandbox.hidden = secrets::all(paths, settings);
        if self.work == Work::SignedIn {
            let logins = paths.logins().canonicalize().doing("find the login")?;
            sandbox.hidden.retain(|path| path.canonicalize().ok().as_ref() != Some(&logins));
        }
        sandbox.hidden.push(paths.runtime.clone());
        Ok(sandbox)
    }

    fn with_mounts(self, paths: &Paths, mut sandbox: Sandbox, environment: &Environment) -> Result<Walls> {
        if let Some(folders) = &self.confines.git {
            git::open_with_mounts(&mut sandbox, folders);
        }
        sandbox.hidden.extend(SOCKETS.iter().map(PathBuf::from));
        let kept = kept_in_tmp(paths, &sandbox, self.confines, environment)?;
        let pinned = pinned_folders(&sandbox);
        let stash_of = self.confines.git.clone().filter(|git| git.own != git.common);
        let own_tmp = OwnTmp { folder: self.tmp, kept, pinned, stash_of };
        Ok(Walls { unit: Some(sandbox), host: Some(Enclosure::Mounts(own_tmp)) })
    }

    fn with_landlock(self, mut sandbox: Sandbox) -> Walls {
        let mut shared_git = None;
        match (&self.confines.git, self.work) {
            (Some(folders), Work::Untrusted | Work::SignedIn) => {
                shared_git = git::open_with_landlock(&mut sandbox, folders)
            }
            // git must make files at the top of the checkout and in `.git`, so nothing in those can stay closed.
            (Some(folders), Work::Delivery) => {
                sandbox.writable.push(folders.common.clone());
                sandbox.read_only.retain(|path| !path.starts_with(&folders.top));
                sandbox.hidden.retain(|path| !path.starts_with(&folders.top));
            }
            (None, _) => {}
        }
        Walls {
            unit: None,
            host: Some(Enclosure::Landlock(Landlocked { sandbox, shared_git, only_ports: Vec::new() })),
        }
    }
}

/// The paths under the real `/tmp` and `/dev/shm` that a job needs. See [`OwnTmp::kept`].
fn kept_in_tmp(
    paths: &Paths,
    sandbox: &Sandbox,
    confines: &Confines,
    environment: &Environment,
) -> Result<Vec<PathBuf>> {
    let needed = [&paths.data(), Paths::binary()?.parent().unwrap_or(Path::new("/")), &paths.home].map(Path::to_owned);
    let git = confines.git.iter().flat_map(|git| [git.top.clone(), git.common.clone(), confines.project.clone()]);
    let on_path = environment.0.get("PATH").into_iter().flat_map(std::env::split_paths);
    let mut kept: Vec<PathBuf> = sandbox.writable.iter().cloned().chain(needed).chain(git).chain(on_path).collect();
    kept.retain(|path| (path.starts_with("/tmp") || path.starts_with("/dev/shm")) && path.exists());
    kept.sort();
    kept.dedup_by(|inner, outer| inner.starts_with(outer));
    Ok(kept)
}

/// The writable folders that hold something read-only or hidden. See [`OwnTmp::pinned`].
fn pinned_folders(sandbox: &Sandbox) -> Vec<PathBuf> {
    let closed = sandbox.read_only.iter().chain(&sandbox.hidden);
    let is_open = |folder: &&Path| sandbox.writable.iter().any(|open| folder.starts_with(open) && folder != open);
    let holders = closed.filter(|path| path.exists()).flat_map(|path| path.ancestors().skip(1).filter(is_open));
    let is_hidden = |folder: &&Path| sandbox.hidden.iter().any(|hidden| folder.starts_with(hidden));
    let pinned = std::collections::BTreeSet::from_iter(holders.filter(|folder| !is_hidden(folder)).map(Path::to_owned));
    pinned.into_iter().collect()
}
