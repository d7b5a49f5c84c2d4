//! The objects of a workspace's repository: packing the loose ones, and removing those of deleted conversations.

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use super::layout::names_in;
use super::repo::Repo;
use super::summary::modified;
use super::transcript::header_field;
use super::{Layout, host, inbox, packing};
use crate::config::{Paths, Workspace};
use crate::model::error::{Doing, Result};
use crate::model::name::AgentId;
use crate::model::time::Usec;
use crate::substrate;

/// git spreads its loose objects evenly over 256 folders, so these four hold a 64th of them.
const SAMPLE: [&str; 4] = ["00", "40", "80", "c0"];
/// A step makes about eight objects, and litany has git read half of its agent's loose ones again at every step.
const MOST_LOOSE: usize = 800;

pub fn has_many_loose(workspace: &Workspace) -> bool {
    let objects = workspace.git_dir().join("objects");
    SAMPLE.iter().flat_map(|folder| names_in(&objects.join(folder))).count() * 256 / SAMPLE.len() > MOST_LOOSE
}

fn has_loose(workspace: &Workspace) -> bool {
    let objects = workspace.git_dir().join("objects");
    names_in(&objects).any(|folder| folder.len() == 2 && names_in(&objects.join(folder)).next().is_some())
}

/// Waits until no other process packs the workspace, and keeps all from doing so. No driver takes this lock.
pub fn lock(workspace: &Workspace) -> Result<File> {
    substrate::lock(&workspace.git_dir().join("objects"), "another packing of the workspace")
        .doing(format_args!("lock the workspace {}", workspace.name))
}

/// Packs the loose objects, together with as many small packs as keeps their number low. It removes no object.
pub fn pack(paths: &Paths, workspace: &Workspace) -> Result<()> {
    repack(paths, workspace, "--geometric=2")
}

fn repack(paths: &Paths, workspace: &Workspace, how: &str) -> Result<()> {
    let args = ["repack", "-d", "-n", "--quiet", "--threads=1", "--window-memory=64m", "--no-write-bitmap-index", how];
    host::git_in(paths, workspace, &args, &format!("pack the workspace {}", workspace.name), b"").map(drop)
}

/// The file that is there from a deletion until its objects are gone.
fn garbage_mark(workspace: &Workspace) -> PathBuf {
    workspace.packed().join(".garbage")
}

pub fn note_garbage(workspace: &Workspace) -> Result<()> {
    let note = || File::create(garbage_mark(workspace))?.set_modified(std::time::SystemTime::now());
    packing::make_folder(workspace).and_then(|()| note()).doing("note the deletion")
}

/// Returns the time of the latest deletion, unless its objects are gone.
pub fn garbage_since(workspace: &Workspace) -> Option<Usec> {
    let mark = garbage_mark(workspace);
    mark.exists().then(|| modified(&mark))
}

/// Packs all objects that a ref or a worktree leads to, and removes the others.
///
/// git writes an object a moment before the ref that leads to it, and renews the time of one that it needs again. So
/// an object goes only if nothing has led to it for the time of `grace`.
pub fn collect(paths: &Paths, workspace: &Workspace, grace: Duration) -> Result<()> {
    let noted = garbage_since(workspace);
    // This makes the others loose, so that each has a time of its own.
    repack(paths, workspace, "-A")?;
    if has_loose(workspace) {
        let expiry = format!("--expire=@{} +0000", Usec::now().seconds());
        let needed = named_by_reports(workspace)?;
        std::thread::sleep(grace);
        let args = Vec::from_iter(["prune", &expiry, "--"].into_iter().chain(needed.iter().map(String::as_str)));
        host::git_in(paths, workspace, &args, "remove what deleted conversations have left", b"")?;
    }
    if noted.is_some() && garbage_since(workspace) == noted {
        std::fs::remove_file(garbage_mark(workspace)).doing("note the collection")?;
    }
    Ok(())
}

/// Lists the commits that children's unread reports name. litany cannot deliver such a report without its commit.
fn named_by_reports(workspace: &Workspace) -> Result<Vec<String>> {
    let repo = Repo::open(workspace)?;
    let inboxes = workspace.path.join("inbox");
    let letters = names_in(&inboxes).flat_map(|agent| Vec::from_iter(inbox::letters(&inboxes.join(agent))));
    let named = letters.filter_map(|letter| {
        let commit = header_field(&std::fs::read_to_string(letter.path).ok()?, "terminal_ref")?.parse().ok()?;
        repo.tree(commit).is_ok().then(|| commit.to_string())
    });
    Ok(named.collect())
}

/// Keeps the agent's commits if a retarget is about to replace them, since its steps and checkpoints name those.
/// litany deletes the mark with the agent, as it does all that end in its id.
pub fn keep_before_retarget(paths: &Paths, workspace: &Workspace, agent: &AgentId) -> Result<()> {
    let repo = Repo::open(workspace)?;
    let is_due = repo.mark("retarget", agent)?.is_some() || repo.mark("role", agent)?.is_some();
    let Some(tip) = repo.tip(agent)?.filter(|_| is_due) else { return Ok(()) };
    let args = ["update-ref", &format!("refs/litany/kept/{tip}/{agent}"), &tip.to_string()];
    host::git_in(paths, workspace, &args, "keep the agent's commits", b"").map(drop)
}
