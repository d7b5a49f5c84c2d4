//! What an agent is confined to, and Allow, which opens more.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::config::Paths;
use crate::config::process::random;
use crate::job::protocol::{self, Brief, OwnTmp};
use crate::job::sandbox;
use crate::model::environment::Environment;
use crate::model::error::{Doing, Result, bail, error};
use crate::model::facts::{Confines, Registration};
use crate::model::handle::Handle;
use crate::model::health::{Check, Done};
use crate::model::op::Op;
use crate::model::options::Allow;
use crate::store::{Durability, policy};
use crate::substrate::git::Checkout;
use crate::substrate::litany::Workspace;
use crate::substrate::litany::repo::Repo;
use crate::systemd::sandbox::{Sandbox, TURN_OFF};
use crate::verbs::{Context, find, jobs, place};

/// An agent that another program made is confined to where its root is when it first uses a tool.
pub fn confines(cx: &Context, agent: &Registration) -> Result<Confines> {
    if let Some(fixed) = cx.db.read(|db| policy::confines(db, agent.root))? {
        return Ok(fixed);
    }
    let (root, workspace) = (find::by_handle(cx, agent.root)?, Workspace::named(&cx.paths, &agent.workspace));
    let cwd = root
        .id
        .and_then(|id| Repo::open(&workspace).ok()?.cwd(&id))
        .filter(|cwd| !cwd.starts_with(cx.paths.workspaces()) && *cwd != cx.paths.home);
    let directory = cwd.unwrap_or_else(|| cx.paths.scratch(agent.root));
    let directory = std::fs::create_dir_all(&directory)
        .and_then(|()| directory.canonicalize())
        .doing(format_args!("make {}", directory.display()))?;
    let confines = confines_of(cx, &directory, None)?;
    cx.db.write(|db| policy::keep_confines(db, agent.root, &confines)).map(|()| confines)
}

/// `project` is the checkout that a worktree was made from.
pub fn confines_of(cx: &Context, directory: &Path, project: Option<&Path>) -> Result<Confines> {
    let checkout = Checkout::around(directory)?.filter(|checkout| checkout.top != cx.paths.home);
    let project = project.or(checkout.as_ref().map(|checkout| checkout.top.as_path())).unwrap_or(directory).to_owned();
    Ok(Confines { directory: directory.to_owned(), project, git: checkout.and_then(|checkout| checkout.folders()) })
}

/// The sandbox for an agent's job or a gate, unless that is turned off. `tmp` stands for its `/tmp`.
pub fn for_job(
    cx: &Context,
    confines: &Confines,
    tmp: PathBuf,
    environment: &mut Environment,
) -> Result<Option<(Sandbox, OwnTmp)>> {
    let config = cx.config();
    if !config.sandbox.enabled.0 {
        return Ok(None);
    }
    environment.0.retain(|name, _| {
        !["TMPDIR", "TMP", "TEMP", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"].contains(&name.as_str())
    });
    sandbox::around(&cx.paths, &config, confines, allowed(cx, confines)?, tmp, environment).map(Some)
}

fn allowed(cx: &Context, confines: &Confines) -> Result<Vec<PathBuf>> {
    Ok(cx
        .db
        .read(policy::allowed)?
        .into_iter()
        .filter(|(project, _)| *project == confines.project)
        .map(|(_, path)| path)
        .collect())
}

/// What a job that was denied a write is told, and through it the operator.
pub fn denied_write(cx: &Context, agent: &Registration) -> Result<String> {
    let confines = confines(cx, agent)?;
    Ok(format!(
        "the sandbox denied a write. Writable: {}. The operator can open another path for this project with `yog allow \
         PATH -C {}`",
        writable(cx, &confines)?,
        confines.project.display()
    ))
}

/// What a job in a worktree is told when git could not write a ref.
pub fn denied_ref(cx: &Context, agent: &Registration) -> Result<Option<String>> {
    let branch = confines(cx, agent)?.git.filter(|git| git.own != git.common).and_then(|git| git.branch);
    Ok(branch.map(|branch| {
        format!(
            "in this worktree, git can make or move no branch or tag but {branch}. Stay on that branch and commit \
             there, since the work is delivered from it. To try something apart, use `git stash`"
        )
    }))
}

/// What a model is told of its sandbox.
pub fn described(cx: &Context, confines: &Confines) -> Result<String> {
    let config = cx.config().sandbox;
    if !config.enabled.0 {
        return Ok("off. Your commands can do all that the developer can, so take care.".into());
    }
    let network = if config.network.0 { "on" } else { "off" };
    Ok(format!(
        "you can write {}. Keys are hidden, there is no sudo, and the network is {network}.",
        writable(cx, confines)?
    ))
}

fn writable(cx: &Context, confines: &Confines) -> Result<String> {
    let configured = cx.config().sandbox.write.iter().map(|path| cx.paths.expand(path)).collect::<Vec<_>>();
    let open = [confines.directory.clone()].into_iter().chain(allowed(cx, confines)?).chain(configured);
    let is_linked = confines.git.as_ref().is_some_and(|git| git.own != git.common);
    Ok(format!(
        "{}, /tmp and the usual build caches, but not git's config and hooks{}",
        Vec::from_iter(open.map(|path| path.display().to_string())).join(", "),
        if is_linked { ", nor any tag or branch but this worktree's own" } else { "" },
    ))
}

pub fn allow(cx: &Context, op: &mut Op, [path]: [&str; 1], options: Allow) -> Result<Done> {
    let directory = options
        .directory
        .ok_or_else(|| error!(InvalidArgs, "option `directory` is needed: it says which project this is for"))?;
    let project = confines_of(cx, &place::existing(&directory)?, None)?.project;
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
    if !cx.db.write(|db| policy::set_allowed(db, &project, &path, !options.remove))? && options.remove {
        bail!(NotFound, "{} is not open for {}; `yog rules` shows what is", path.display(), project.display());
    }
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

/// Runs a command in the sandbox, which must be able to write what it is given and not what is beside it.
pub fn try_out(cx: &Context) -> Check {
    let config = cx.config();
    if !config.sandbox.enabled.0 {
        return Check::warning(
            "sandbox",
            "it is off, so agents' commands can do all that you can",
            "remove `sandbox.enabled` from config.yaml",
        );
    }
    let run = || -> Result<bool> {
        // In folders of its own, so that it works before yog is installed and leaves nothing behind.
        let folder = tempfile::Builder::new().prefix(".yog-probe").tempdir_in(&cx.paths.home).doing("make a folder")?;
        let [data_home, state_home, cache_home] = ["data", "state", "cache"].map(|name| folder.path().join(name));
        let cx = &Context::new(Paths { data_home, state_home, cache_home, ..cx.paths.clone() }, Durability::Ordered);
        cx.paths.create().and_then(|()| cx.paths.link_shims())?;
        let confines = Confines {
            directory: folder.path().canonicalize().doing("make a folder")?.join("work"),
            project: folder.path().into(),
            git: None,
        };
        std::fs::create_dir(&confines.directory).doing("make a folder")?;
        let (job, environment) = (Handle::draw(random), Environment::default());
        let (sandbox, own_tmp) =
            sandbox::around(&cx.paths, &config, &confines, Vec::new(), folder.path().join("tmp"), &environment)?;
        let order = jobs::run::order(cx, ": > /tmp/probe && : > inside && ! : > ../outside", confines.directory, None)?;
        let stdio = protocol::stdio(&cx.paths, job, &Brief { order, environment, own_tmp: Some(own_tmp) })?;
        let service = jobs::run::probe_service(cx, format!("yog-probe-{job}.service"), stdio, sandbox);
        let started = cx.systemd.start(&service);
        for _ in 0..500 {
            if started.is_err() || !cx.systemd.exists(&service.name)? {
                break;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        let report = protocol::report(&cx.paths, job);
        protocol::remove_files(&cx.paths, job);
        report.failure.map_or(started, |failure| Err(error!(Failed, "{failure}"))).map(|()| report.exit == Some(0))
    };
    let remedy =
        format!("agents' commands are refused until this system allows unprivileged user namespaces; {TURN_OFF}");
    match run() {
        Ok(true) => Check::ok("sandbox", "a command in it can write its own directory, and not the one above"),
        Ok(false) => Check::failed("sandbox", "systemd could not set it up", remedy),
        Err(cause) => Check::failed("sandbox", cause.message, remedy),
    }
}
