//! Allow, which lets a project's agents write one more path, and the doctor's trial of the sandbox.

use std::path::Path;

use super::confines_of;
use crate::context::Context;
use crate::job::confines;
use crate::job::sandbox::Form;
use crate::model::error::{Result, bail, error};
use crate::model::health::{Check, Done};
use crate::model::op::Op;
use crate::model::options::Allow;
use crate::store::policy;
use crate::systemd::sandbox::TURN_OFF;
use crate::verbs::once;
use crate::work::require_directory;

pub fn allow(cx: &Context, op: &mut Op, [path]: [&str; 1], options: Allow) -> Result<Done> {
    let directory = require_directory(options.directory)?;
    let project = confines_of(cx, &directory)?.project;
    let asked = cx.paths.expand_from(&directory, Path::new(path));
    let path = match asked.canonicalize() {
        Err(_) if options.remove => asked,
        real => real.map_err(|cause| error!(InvalidArgs, "cannot open {asked:?}: {cause}; make it first"))?,
    };
    let own = [cx.paths.data(), cx.paths.cache(), cx.paths.config_home.join("yog"), cx.paths.runtime.clone()];
    if let Some(closed) =
        confines::hidden_paths(cx, Some(&project)).into_iter().chain(own).find(|closed| path.starts_with(closed))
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
    if !confines::guards_in(cx, None).sandbox.enabled {
        return Check::warning(
            "sandbox",
            "it is off, so agents' commands can do all that you can",
            "remove `sandbox.enabled` from config.yaml, and run `yog reload`",
        );
    }
    match Form::try_out(cx) {
        Ok(form @ Form::Namespaces) => Check::ok("sandbox", format!("it works, with {}", form.name())),
        Ok(form @ Form::Landlock) => Check::ok(
            "sandbox",
            format!(
                "it works, with {}, as there are no user namespaces; docs/landlock.md has what differs",
                form.name()
            ),
        ),
        Err(cause) => Check::failed(
            "sandbox",
            cause.message,
            format!("agents' commands are refused until this system has user namespaces or Landlock; {TURN_OFF}"),
        ),
    }
}
