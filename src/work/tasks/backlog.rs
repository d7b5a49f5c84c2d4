//! Changing a project's backlog, which is always done by running `bl`.

use std::time::Duration;

use crate::config::process;
use crate::context::Context;
use crate::model::environment::Environment;
use crate::model::error::{Result, bail};
use crate::model::limits::{WORD_BYTES, require_text};
use crate::model::op::Op;
use crate::model::text::quoted;
use crate::store::private;
use crate::substrate::balls::Project;
use crate::substrate::balls::command::{BacklogLock, Line, Printed};
use crate::systemd::names;

/// How long one `bl` may take, which only a remote that hangs makes it do.
const BL_TIME: Duration = Duration::from_secs(60);

/// Checks the name that `bl` is to record. If none is given, it is the user's, as with their own `bl`.
pub fn actor(given: Option<&str>) -> Result<String> {
    let name = given.map(str::to_owned).or_else(process::user).unwrap_or_else(|| "unknown".into());
    require_text("actor", &name, WORD_BYTES)?;
    if name.contains(char::is_control) || name.trim() != name || name.starts_with('-') {
        bail!(InvalidArgs, "{} is not a name to act as; give a plain one", quoted(&name));
    }
    Ok(name)
}

/// Returns the caller's variables, with their git identity.
///
/// Those that are `given` are kept for every later `bl`, which may need the caller's ssh agent.
pub fn operator_environment(cx: &Context, project: &Project, given: Option<Environment>) -> Result<Environment> {
    let file = cx.paths.project_file(&project.top, "environment");
    let is_given = given.is_some();
    let mut environment = given.unwrap_or_default().completed_by(process::environment())?;
    if !is_given {
        environment = environment.without_git();
    }
    for (name, value) in project.checkout()?.identity() {
        environment.0.entry(name.into()).or_insert(value);
    }
    if is_given {
        private::keep_environment(&file, &environment)?;
    }
    Ok(environment)
}

/// Returns the variables that were last kept for the project, or else this process's.
pub fn kept_environment(cx: &Context, project: &Project) -> Result<Environment> {
    match private::kept_environment(&cx.paths.project_file(&project.top, "environment")) {
        Some(kept) => Ok(kept),
        None => operator_environment(cx, project, None),
    }
}

/// Runs `bl` with the variables that were last kept for the project.
pub fn bl(cx: &Context, backlog: &BacklogLock, line: &Line) -> Result<Printed> {
    let environment = kept_environment(cx, &backlog.project)?;
    // A `bl` that is killed halfway leaves the store's files unlike its last commit, so it must outlive the server.
    // Without a scope it still works.
    backlog.run(line, &environment, &|process| drop(cx.systemd.adopt(&names::bl(process), process, BL_TIME)))
}

/// Returns the line for the store's commit message by which a repeat after a crash finds its own change.
pub fn stamp(op: &Op) -> String {
    format!("Through yog, in op {}", op.id)
}

/// Puts what `bl` said into the row, and returns what the caller should know of it.
pub fn report(op: &mut Op, printed: Printed) -> Vec<String> {
    let mut notices = Vec::new();
    if printed.missed_remote() {
        notices.push("the backlog's remote cannot be reached, so the change is only on this machine for now".into());
    }
    op.stdout = Some(printed.stdout).filter(|text| !text.is_empty());
    op.stderr = Some(printed.stderr).filter(|text| !text.is_empty());
    notices
}

/// Locks the project's backlog, and sets balls up there if this is its first use.
///
/// Without `--stealth`, setting up would push the backlog to `origin`.
pub fn set_up(cx: &Context, project: &Project) -> Result<BacklogLock> {
    if !project.checkout()?.has_commit() {
        bail!(Refused, "{} has no commit yet, and tasks need one; commit first", project.top.display());
    }
    let backlog = project.lock_backlog(&cx.paths)?;
    if !project.is_set_up() {
        bl(cx, &backlog, &Line::new(&["prime", "--stealth"]))?;
    }
    Ok(backlog)
}
