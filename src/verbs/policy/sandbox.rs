//! Allow, which lets a project's agents write one more path, and the doctor's trial of the sandbox.

use std::path::Path;
use std::time::Duration;

use crate::config::process::random;
use crate::config::{Config, Paths};
use crate::context::Context;
use crate::job::protocol::{self, Brief};
use crate::job::{confines, sandbox, unit};
use crate::model::environment::Environment;
use crate::model::error::{Doing, Result, bail, error};
use crate::model::facts::Confines;
use crate::model::handle::Handle;
use crate::model::health::{Check, Done};
use crate::model::op::Op;
use crate::model::options::Allow;
use crate::store::{Durability, policy};
use crate::systemd::sandbox::TURN_OFF;
use crate::verbs::once;
use crate::work::existing_directory;

pub fn allow(cx: &Context, op: &mut Op, [path]: [&str; 1], options: Allow) -> Result<Done> {
    let directory = options
        .directory
        .ok_or_else(|| error!(InvalidArgs, "option `directory` is needed: it says which project this is for"))?;
    let project = confines::of_directory(cx, &existing_directory(&directory)?, None)?.project;
    let asked = directory.join(path.strip_prefix("~/").map_or(path.into(), |below| cx.paths.home.join(below)));
    let path = match asked.canonicalize() {
        Err(_) if options.remove => asked,
        real => real.map_err(|cause| error!(InvalidArgs, "cannot open {asked:?}: {cause}; make it first"))?,
    };
    let own = [cx.paths.data(), cx.paths.cache(), cx.paths.config_home.join("yog"), cx.paths.runtime.clone()];
    if let Some(closed) =
        sandbox::secrets(&cx.paths, &cx.config()).into_iter().chain(own).find(|closed| path.starts_with(closed))
    {
        bail!(Refused, "{} holds keys or yog's own state, and cannot be opened to agents", closed.display());
    }
    once::commit(cx, op, "allow", |db, _| {
        let has_changed = policy::set_allowed(db, &project, &path, !options.remove)?;
        if options.remove && !has_changed {
            bail!(NotFound, "{} is not open for {}; `yog rules` shows what is", path.display(), project.display());
        }
        Ok(())
    })?;
    op.summary = format!(
        "Agents in {} may {} write {}",
        project.display(),
        if options.remove { "no longer" } else { "now" },
        path.display()
    );
    if !options.remove && path.starts_with(&project) {
        op.summary += "; an agent's checkpoints still hold only its own directory";
    }
    op.cwd = Some(project);
    Ok(op.done())
}

/// Checks that the sandbox works on this system.
pub fn try_out(cx: &Context) -> Check {
    let config = cx.config();
    if !config.sandbox.enabled.0 {
        return Check::warning(
            "sandbox",
            "it is off, so agents' commands can do all that you can",
            "remove `sandbox.enabled` from config.yaml",
        );
    }

    let remedy =
        format!("agents' commands are refused until this system allows unprivileged user namespaces; {TURN_OFF}");
    match probe(cx, &config) {
        Ok(true) => Check::ok("sandbox", "a command in it can write its own directory, and not the one above"),
        Ok(false) => Check::failed("sandbox", "systemd could not set it up", remedy),
        Err(cause) => Check::failed("sandbox", cause.message, remedy),
    }
}

/// Runs a command in the sandbox, and says whether it could write its own directory and not the one above.
fn probe(cx: &Context, config: &Config) -> Result<bool> {
    let folder = tempfile::Builder::new().prefix(".yog-probe").tempdir_in(&cx.paths.home).doing("make a folder")?;
    let cx = &context_in(folder.path(), &cx.paths)?;
    let confines = Confines {
        directory: folder.path().canonicalize().doing("make a folder")?.join("work"),
        project: folder.path().into(),
        git: None,
    };
    std::fs::create_dir(&confines.directory).doing("make a folder")?;
    let (job, environment) = (Handle::draw(random), Environment::default());
    let (sandbox, own_tmp) =
        sandbox::around(&cx.paths, config, &confines, Vec::new(), folder.path().join("tmp"), &environment)?;
    let order = unit::order(cx, ": > /tmp/probe && : > inside && ! : > ../outside", confines.directory, None)?;
    let stdio = protocol::stdio(&cx.paths, job, &Brief { order, environment, own_tmp: Some(own_tmp) })?;
    let service = unit::probe_service(cx, format!("yog-probe-{job}.service"), stdio, sandbox);

    let started = cx.systemd.start(&service);
    if started.is_ok() {
        await_removal(cx, &service.name)?;
    }
    let report = protocol::report(&cx.paths, job);
    protocol::remove_files(&cx.paths, job);
    if let Some(failure) = report.failure {
        bail!(Failed, "{failure}");
    }
    started?;
    Ok(report.exit == Some(0))
}

/// Makes a context with its data in `folder`, so that the probe works before yog is installed and leaves no files.
fn context_in(folder: &Path, paths: &Paths) -> Result<Context> {
    let [data_home, state_home, cache_home] = ["data", "state", "cache"].map(|name| folder.join(name));
    let cx = Context::new(Paths { data_home, state_home, cache_home, ..paths.clone() }, Durability::Ordered);
    cx.paths.create()?;
    cx.paths.link_shims()?;
    Ok(cx)
}

/// Waits about five seconds at most for a unit to go.
fn await_removal(cx: &Context, unit: &str) -> Result<()> {
    for _ in 0..500 {
        if !cx.systemd.exists(unit)? {
            break;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}
