//! The worktrees that yog makes: getting one ready to build, and removing one without losing what is in it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use super::confined::{Confined, Step, stop_step};
use crate::config::process::random;
use crate::context::Context;
use crate::job::confines;
use crate::model::error::{Doing, Result, bail};
use crate::model::facts::Place;
use crate::model::handle::Handle;
use crate::model::text::some_of;
use crate::store::agents;
use crate::substrate::balls::Project;
use crate::substrate::git::Checkout;

/// The start of the names of the refs that have the work of removed worktrees.
pub const SAVED: &str = "refs/yog/saved/";

/// Makes a worktree of `branch` and checks it out, as far as that is not done. A new branch begins at `start`.
///
/// Returns what the operator should know of it.
pub fn open(confined: &Confined<'_>, path: &Path, branch: &str, start: &str) -> Result<Vec<String>> {
    end_earlier_checkout(confined.cx, path)?;
    if !path.exists() {
        Checkout::at(&confined.project)?.add_worktree(path, branch, start)?;
    }
    let top = path.canonicalize().doing("find the worktree")?;
    if !Checkout::at(&top)?.is_unfilled() {
        return Ok(Vec::new());
    }
    confined.run_as(checkout_step(&top), &top, Step::CheckOut, &mut std::io::sink())
}

/// The id of the step that checks a worktree out. It follows from the path, so that a later server can find the step.
fn checkout_step(top: &Path) -> Handle {
    let mut hasher = DefaultHasher::new();
    Handle::draw(|| {
        top.hash(&mut hasher);
        hasher.finish()
    })
}

/// Ends a checkout step that an earlier server started, which would otherwise go on writing in the worktree.
fn end_earlier_checkout(cx: &Context, path: &Path) -> Result<()> {
    let Ok(top) = path.canonicalize() else { return Ok(()) };
    if Checkout::at(&top).is_ok_and(|checkout| checkout.is_unfilled()) {
        stop_step(cx, checkout_step(&top))?;
    }
    Ok(())
}

/// Returns the checkout whose settings a worktree gets, or `None` if the place is no worktree.
pub fn project_of(cx: &Context, place: &Place) -> Result<Option<PathBuf>> {
    if !place.is_worktree() {
        return Ok(None);
    }
    Ok(Project::around(&cx.paths, &place.project)?.map(|project| project.top))
}

/// Checks the project's `copy` setting for a new worktree, and says whether a `setup` has to run there.
pub fn check_settings(cx: &Context, place: &Place, notices: &mut Vec<String>) -> Result<bool> {
    let Some(project) = project_of(cx, place)? else { return Ok(false) };
    let settings = cx.config().project(&cx.paths, &project);
    for path in &settings.copy {
        let visible = without_hidden(&project, path.clone(), &confines::hidden_paths(cx, Some(&project)));
        if visible != std::slice::from_ref(path) {
            notices.push(format!("what is hidden from agents in {} is not copied", path.display()));
        }
        if project.join(path).symlink_metadata().is_err() {
            notices.push(format!("{} is not copied, because the project has no such file", path.display()));
        } else if Checkout::at(&project)?.exclude(path)? {
            notices
                .push(format!("{} is now in .git/info/exclude, so that its copy is never delivered", path.display()));
        }
    }
    Ok(!settings.setup.is_empty())
}

/// Lists what may be copied of `path`: all of it, or the other parts of a folder that holds something `hidden`.
pub fn without_hidden(project: &Path, path: PathBuf, hidden: &[PathBuf]) -> Vec<PathBuf> {
    let Ok(real) = project.join(&path).canonicalize() else { return vec![path] };
    if hidden.iter().any(|hidden| real.starts_with(hidden)) {
        return Vec::new();
    }
    if !hidden.iter().any(|hidden| hidden.starts_with(&real)) {
        return vec![path];
    }
    // A link may lead back up.
    let parts = std::fs::read_dir(real).into_iter().flatten().flatten().filter(|part| !part.path().is_symlink());
    parts.flat_map(|part| without_hidden(project, path.join(part.file_name()), hidden)).collect()
}

/// Removes a worktree and its branch, which hold no work. Either may be missing.
pub fn discard_unused(cx: &Context, project: &Path, worktree: &Path, branch: Option<&str>) -> Result<()> {
    let main = Checkout::at(project)?;
    end_earlier_checkout(cx, worktree)?;
    main.remove_worktree(worktree)?;
    if let Some(branch) = branch {
        main.remove_branch(branch)?;
    }
    Ok(())
}

/// Names a ref to save work under. With an op's id as `mark`, a repeat of that op finds it again.
pub fn reference(label: &str, mark: Option<Handle>) -> String {
    format!("{SAVED}{label}-{}", mark.unwrap_or_else(|| Handle::draw(random)))
}

/// Names the folder for the files that the ref cannot hold.
fn folder_beside(cx: &Context, reference: &str) -> PathBuf {
    cx.paths.saved().join(reference.trim_start_matches(SAVED))
}

/// Says how to get back what was saved under `reference`, if anything was.
pub fn ways_back(cx: &Context, main: &Checkout, reference: &str) -> Result<Vec<String>> {
    let way = |(name, _): (String, _)| match name.strip_prefix(reference) {
        Some("") => format!("the work is saved; `git merge --squash --ff {name}` brings it back"),
        Some("-again") => format!("the work as it was at this second try is saved as {name}"),
        Some("-branch") => format!("the commits of its branch are saved as {name}"),
        _ => format!("its stash is saved; `git stash apply {name}` brings it back"),
    };
    let mut ways = Vec::from_iter(main.references(reference)?.into_iter().map(way));
    let folder = folder_beside(cx, reference);
    if let Ok(entries) = std::fs::read_dir(&folder) {
        let names = some_of(entries.flatten().map(|entry| entry.file_name().display().to_string()));
        ways.push(format!("what git cannot hold is now in {}: {names}", folder.display()));
    }
    Ok(ways)
}

/// Lists the root of each agent that is in the middle of a turn in the work tree at `top`.
pub(super) fn roots_at_work_in(cx: &Context, top: &Path) -> Result<Vec<Handle>> {
    let mut agents = cx.db.read(agents::in_mid_turn)?;
    agents.retain(|agent| agent.place().is_some_and(|place| place.checkout == top));
    Ok(agents.iter().map(|agent| agent.root).collect())
}

/// Refuses to end a worktree in which an agent other than its `owner` is in the middle of a turn.
pub fn require_unshared(cx: &Context, top: &Path, owner: Option<Handle>) -> Result<()> {
    if let Some(other) = roots_at_work_in(cx, top)?.into_iter().find(|root| Some(*root) != owner) {
        bail!(Refused, "agent {other} is at work in {}; wait for it, or run `yog stop {other}`", top.display());
    }
    Ok(())
}

/// Whether removing a worktree would lose more than its `branch` has.
pub fn has_loose_work(confined: &Confined<'_>, top: &Path, branch: Option<&str>) -> Result<bool> {
    let checkout = Checkout::at(top)?;
    if checkout.is_unfilled() {
        return Ok(false);
    }
    checkout.notice_all_files()?;
    let main = Checkout::at(&confined.project)?;
    Ok(checkout.branch().as_deref() != branch
        || !checkout.uncommitted_paths(&confined.access(top))?.is_empty()
        || !checkout.own_stashes().is_empty()
        || !checkout.repositories_to_keep(&main)?.is_empty()
        || !checkout.ignored_work(&main)?.is_empty())
}

/// Removes a worktree, and says where the work is that its branch lacks.
pub fn remove(confined: &Confined<'_>, worktree: &Path, reference: &str) -> Result<Vec<String>> {
    let main = Checkout::at(&confined.project)?;
    end_earlier_checkout(confined.cx, worktree)?;
    let checkout = worktree.canonicalize().ok().map(|top| Checkout::at(&top)).transpose()?;
    if let Some(checkout) = checkout.filter(|checkout| !checkout.is_unfilled()) {
        save(confined, &main, &checkout, reference)?;
    }
    main.remove_worktree(worktree)?;
    ways_back(confined.cx, &main, reference)
}

/// Saves a worktree's loose work under `reference`, and moves out the files that git cannot hold.
fn save(confined: &Confined<'_>, main: &Checkout, checkout: &Checkout, reference: &str) -> Result<()> {
    let cx = confined.cx;
    checkout.return_to_branch()?;
    checkout.notice_all_files()?;
    // After a crash, files may have been moved out already, or changed since. Both snapshots stay.
    let fresh = if main.has_reference(reference) { format!("{reference}-again") } else { reference.to_owned() };
    let cap = cx.config().checkpoints.cap();
    let snapshot = checkout.snapshot(&fresh, cap, &confined.access(&checkout.top))?;
    if let (None, None, Some(head)) = (&snapshot.tree, checkout.branch(), checkout.head()) {
        main.set_reference(&fresh, &head)?;
    }
    for (commit, number) in checkout.own_stashes().iter().zip(1..) {
        main.set_reference(&format!("{reference}-stash-{number}"), commit)?;
    }
    let skipped = snapshot.skipped.into_iter().map(|(path, _)| path);
    for path in checkout.repositories_to_keep(main)?.into_iter().chain(skipped).chain(checkout.ignored_work(main)?) {
        // It may have gone along with a repository that holds it.
        if checkout.top.join(&path).symlink_metadata().is_ok() {
            checkout.move_out(&path, &folder_beside(cx, reference))?;
        }
    }
    Ok(())
}

/// Removes a worktree and its branch, and says where the work is that `target` lacks.
pub fn discard(
    confined: &Confined<'_>,
    worktree: &Path,
    branch: &str,
    target: Option<&str>,
    reference: &str,
) -> Result<Vec<String>> {
    let main = Checkout::at(&confined.project)?;
    remove(confined, worktree, reference)?;
    if let Some(tip) = main.tip(branch)
        && !target.is_some_and(|target| main.contains(target, branch))
    {
        if !main.has_reference(reference) {
            main.set_reference(reference, &tip.to_string())?;
        } else if !main.leads_to(reference, tip) {
            main.set_reference(&format!("{reference}-branch"), &tip.to_string())?;
        }
    }
    main.remove_branch(branch)?;
    ways_back(confined.cx, &main, reference)
}
