//! Which of its two forms the sandbox has on this machine. A trial in a real unit decides.

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Plan, Work};
use crate::config::process::random;
use crate::config::{Paths, SandboxSettings};
use crate::context::{Context, units};
use crate::job::protocol::{self, Brief};
use crate::model::environment::Environment;
use crate::model::error::{Doing, Result, bail, error};
use crate::model::facts::Confines;
use crate::model::handle::Handle;
use crate::model::job::Order;
use crate::store::Durability;
use crate::substrate::directory::temporary_folder;
use crate::systemd::Service;

/// The kernel's settings that allow or forbid user namespaces. A trial holds for as long as they stay the same.
const SWITCHES: [&str; 3] =
    ["user/max_user_namespaces", "kernel/apparmor_restrict_unprivileged_userns", "kernel/unprivileged_userns_clone"];

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Form {
    /// systemd's mounts, in a user namespace.
    Namespaces,
    /// Landlock and seccomp, which need no namespace.
    Landlock,
}

impl Form {
    /// Returns the form to use. If neither works it is the first, in which each command is then refused.
    pub fn in_force(cx: &Context) -> Self {
        let kept: Option<(Self, Vec<String>)> =
            std::fs::read(memory(&cx.paths)).ok().and_then(|json| serde_json::from_slice(&json).ok());
        match kept {
            Some((form, then)) if switches() == then => form,
            _ => Self::try_out(cx).unwrap_or(Self::Namespaces),
        }
    }

    /// Tries each form in turn, and remembers the first that works.
    pub fn try_out(cx: &Context) -> Result<Self> {
        let form = match Self::Namespaces.probe(cx) {
            Ok(()) => Self::Namespaces,
            Err(first) => {
                let both = |second| error!(Failed, "with user namespaces, {first}; with Landlock, {second}");
                Self::Landlock.probe(cx).map_err(both)?;
                Self::Landlock
            }
        };
        // Without the file, the next job only has to try again.
        let _ = std::fs::write(memory(&cx.paths), serde_json::to_vec(&(form, switches())).unwrap_or_default());
        Ok(form)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Namespaces => "user namespaces",
            Self::Landlock => "Landlock and seccomp",
        }
    }

    /// Checks that a command in this form can write its own directory, and not the one above.
    fn probe(self, cx: &Context) -> Result<()> {
        let folder = temporary_folder(&cx.paths.home, ".yog-probe").doing("make a folder")?;
        let cx = &context_in(folder.path(), &cx.paths)?;
        let directory = folder.path().canonicalize().doing("make a folder")?.join("work");
        std::fs::create_dir(&directory).doing("make a folder")?;
        let confines = &Confines { directory: directory.clone(), project: folder.path().into(), git: None };
        let settings = &SandboxSettings { enabled: true, network: true, write: Vec::new(), hide: Vec::new() };
        let (job, tmp, mut environment) = (Handle::draw(random), folder.path().join("tmp"), Environment::default());
        let plan = Plan { form: self, settings, confines, allowed: Vec::new(), tmp, work: Work::Untrusted };
        let walls = plan.walls(&cx.paths, &mut environment)?;
        let order = Order::new(r#": > "${TMPDIR:-/tmp}/probe" && : > inside && ! : > ../outside"#, directory, 4096);
        let service = Service {
            stdio: Some(protocol::stdio(&cx.paths, job, &Brief { order, environment, enclosure: walls.host })?),
            sandbox: walls.unit,
            ..units::service(cx, format!("yog-probe-{job}.service"), "yog trying its sandbox".into(), &["host"])
        };

        let started = cx.systemd.start(&service);
        if started.is_ok() {
            await_removal(cx, &service.name)?;
        }
        let report = protocol::report(&cx.paths, job);
        protocol::remove_files(&cx.paths, job);
        match (report.failure, report.exit) {
            (Some(failure), _) => bail!(Failed, "{failure}"),
            (None, Some(0)) => Ok(()),
            (None, Some(_)) => bail!(Failed, "it does not confine a command as it should"),
            (None, None) => bail!(Failed, "systemd could not set it up"),
        }
    }
}

fn memory(paths: &Paths) -> std::path::PathBuf {
    paths.runtime.join("yog/sandbox.json")
}

fn switches() -> Vec<String> {
    Vec::from(SWITCHES.map(|name| std::fs::read_to_string(Path::new("/proc/sys").join(name)).unwrap_or_default()))
}

/// Makes a context with its data in `folder`, so that the probe works before yog is installed and leaves no files.
fn context_in(folder: &Path, paths: &Paths) -> Result<Context> {
    let [data_home, state_home, cache_home] = ["data", "state", "cache"].map(|name| folder.join(name));
    let cx = Context::new(Paths { data_home, state_home, cache_home, ..paths.clone() }, Durability::Ordered);
    cx.paths.create()?;
    cx.paths.link_shims()?;
    Ok(cx)
}

/// Waits about fifteen seconds at most for a unit to go.
fn await_removal(cx: &Context, unit: &str) -> Result<()> {
    for _ in 0..1500 {
        if !cx.systemd.exists(unit)? {
            break;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}
