//! The worktrees that yog makes: getting one ready to build, and removing one without losing what is in it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::jobs::{read, run};
use super::{Context, tasks};
use crate::config::process::random;
use crate::model::error::{Result, bail};
use crate::model::facts::Place;
use crate::model::facts::Registration;
use crate::model::handle::Handle;
use crate::model::text::one_line;
use crate::store::jobs;
use crate::substrate::balls::Project;
use crate::substrate::git::{self, Checkout};

/// The checkout whose settings a worktree gets.
fn project_of(cx: &Context, place: &Place) -> Result<Option<PathBuf>> {
    let project = (place.project != place.checkout).then(|| Project::around(&cx.paths, &place.project));
    Ok(project.transpose()?.flatten().map(|project| project.top))
}

/// Checks the project's `copy` setting for a new worktree, and says whether a `setup` has to run there.
pub(super) fn check_settings(cx: &Context, place: &Place, notices: &mut Vec<String>) -> Result<bool> {
    let Some(project) = project_of(cx, place)? else { return Ok(false) };
    let settings = cx.config().project(&cx.paths, &project);
    for path in &settings.copy {
        if project.join(path).symlink_metadata().is_err() {
            notices.push(format!("{} is not copied, because the project has no such file", path.display()));
        } else if Checkout::at(&project)?.exclude(path)? {
            notices
                .push(format!("{} is now in .git/info/exclude, so that its copy is never delivered", path.display()));
        }
    }
    Ok(!settings.setup.is_empty())
}

/// Runs in an agent's first driver, before the first model call. `setup` runs as the agent's own commands do.
pub fn furnish(cx: &Context, agent: &Registration, is_stopped: impl Fn() -> bool) -> Result<()> {
    let Some(place) = agent.setup.as_ref().map(|setup| &setup.place) else { return Ok(()) };
    let Some(project) = project_of(cx, place)? else { return Ok(()) };
    let settings = cx.config().project(&cx.paths, &project);
    settings.copy.iter().try_for_each(|path| git::copy_into(&project, path, &place.checkout))?;
    for command in &settings.setup {
        let order = run::order(cx, command, place.checkout.clone(), None)?;
        let job = run::register(cx, &format!("setup {}", random()), Some(agent.handle), &order)?;
        let ended =
            run::start_unit(cx, &job).and_then(|()| read::await_end(cx, job.clone(), Duration::MAX, |_| is_stopped()));
        cx.db.write(|db| jobs::set_reader(db, job.handle, None))?;
        let Some(end) = ended?.end else { bail!(Failed, "the set-up was cut short") };
        if end.exit != 0 {
            let said = end
                .failure
                .unwrap_or_else(|| one_line(end.output.plain().lines().last().unwrap_or("it printed nothing"), 300));
            bail!(
                Failed,
                "the project's setup, `{}`, exited with {} ({said}); see `yog job poll {}`",
                one_line(command, 100),
                end.exit,
                job.handle
            );
        }
    }
    Ok(())
}

/// Undoes the start of an agent that never got a conversation: its worktree and its claim go.
pub(super) fn abandon(cx: &Context, agent: &Registration, why: &str) -> Result<()> {
    let Some(place) = agent.setup.as_ref().map(|setup| &setup.place).filter(|place| place.project != place.checkout)
    else {
        return Ok(());
    };
    if std::fs::remove_dir_all(cx.paths.birth(agent.handle)).is_err() {
        return Ok(());
    }
    match &agent.assignment {
        Some(assignment) => tasks::claims::abandon(cx, agent, assignment, why),
        None => discard_unused(place),
    }
}

/// For a worktree of Start's own, in which no agent has worked.
pub(super) fn discard_unused(place: &Place) -> Result<()> {
    let main = Checkout::at(&place.project)?;
    main.remove_worktree(&place.checkout)?;
    place.branch.iter().try_for_each(|branch| main.remove_branch(branch))
}

/// Where work is saved. With an op's id as `mark`, a repeat of that op finds it again.
pub(super) fn reference(label: &str, mark: Option<Handle>) -> String {
    format!("refs/yog/saved/{label}-{}", mark.unwrap_or_else(|| Handle::draw(random)))
}

/// Nothing if no work was saved there.
pub(super) fn way_back(main: &Checkout, reference: &str) -> Option<String> {
    main.has_reference(reference)
        .then(|| format!("the work is saved; `git restore --source {reference} .` brings it back"))
}

/// Removes a worktree. If it had uncommitted work, this says where that is kept.
pub(super) fn remove(main: &Checkout, worktree: &Path, reference: &str) -> Result<Option<String>> {
    let dirty = worktree
        .canonicalize()
        .ok()
        .map(|top| Checkout::at(&top))
        .transpose()?
        .filter(|checkout| checkout.is_dirty() || checkout.branch().is_none());
    dirty.map(|checkout| checkout.snapshot(reference)).transpose()?;
    main.remove_worktree(worktree)?;
    Ok(way_back(main, reference))
}

/// Removes a worktree and its branch. If they had work that `target` lacks, this says where that is kept.
pub(super) fn discard(main: &Checkout, worktree: &Path, branch: &str, target: &str) -> Result<Option<String>> {
    let reference = reference(branch.rsplit('/').next().unwrap_or(branch), None);
    if remove(main, worktree, &reference)?.is_none() && !main.contains(target, branch) {
        main.keep_tip(branch, &reference)?;
    }
    main.remove_branch(branch).map(|()| way_back(main, &reference))
}
