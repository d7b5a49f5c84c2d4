//! Packs conversations that are at rest, and brings them back.
//!
//! At each start litany runs git once for every branch under `agents/`, and it keeps several files for every step. So a
//! packed conversation has its branch under [`PACKED`], its steps in [one file](steps_file), and no worktree. Its
//! transcript and its summary are read where they are. For all else it is unpacked.
//!
//! A tree is packed and unpacked whole, since its agents write to each other. Whatever a crash interrupts, a
//! conversation has at least one of its two refs, and its steps are whole wherever they are.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use gix::ObjectId;

use super::layout::names_in;
use super::locks::Locks;
use super::repo::{BRANCHES, PACKED, Repo};
use super::summary::{Tally, modified};
use super::{Layout, host, steps_file};
use crate::config::{Paths, Workspace, waits};
use crate::model::error::{Doing, Error, Result, error};
use crate::model::name::AgentId;
use crate::model::time::Usec;
use crate::substrate::capture;
use crate::substrate::git::remove_folder;

/// A tree that is not packed.
#[derive(Debug, Clone, PartialEq)]
pub struct Loose {
    pub root: AgentId,
    /// Those of its agents that have made a model call, the root first.
    members: Vec<AgentId>,
    /// When it last began a step, or was unpacked.
    pub touched: Usec,
}

/// One conversation whose file has been written, and is not yet in its place.
struct Staged {
    agent: AgentId,
    tip: ObjectId,
    /// The time of its steps' folder before the file was written.
    touched: Usec,
    /// Whether its worktree holds nothing that its branch lacks.
    is_clean: bool,
}

/// The trees of one workspace that are ready to be packed together. Only one may exist for a workspace at a time.
pub struct Batch<'a> {
    paths: &'a Paths,
    workspace: &'a Workspace,
    /// It holds the files that are written, and then the folders that they replace.
    folder: PathBuf,
    trees: Vec<Vec<Staged>>,
}

pub fn loose(workspace: &Workspace) -> Vec<Loose> {
    let mut trees: BTreeMap<AgentId, Vec<AgentId>> = BTreeMap::new();
    for agent in ids_in(&workspace.path.join("steps")) {
        trees.entry(agent.root()).or_default().push(agent);
    }
    let tree = |(root, members): (AgentId, Vec<AgentId>)| {
        let touched = members.iter().map(|agent| modified(&workspace.steps(agent))).max()?;
        (members[0] == root).then_some(Loose { root, members, touched })
    };
    trees.into_iter().filter_map(tree).collect()
}

pub fn count(workspace: &Workspace) -> usize {
    ids_in(&workspace.packed()).len()
}

/// Lists the agents that name the entries of a folder, each parent before its children.
fn ids_in(folder: &Path) -> BTreeSet<AgentId> {
    names_in(folder).filter_map(|name| name.parse().ok()).collect()
}

/// Makes the folder of packed steps, but not its workspace, which may just have been deleted.
pub(super) fn make_folder(workspace: &Workspace) -> io::Result<()> {
    match std::fs::create_dir(workspace.packed()) {
        Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => Err(cause),
        _ => Ok(()),
    }
}

/// Waits until no other process moves a conversation of the workspace, and keeps all from doing so.
fn lock(workspace: &Workspace) -> Result<File> {
    let take = || File::open(workspace.git_dir()).and_then(|folder| folder.lock().map(|()| folder));
    waits::on("the packing of conversations", take).doing(format_args!("lock the workspace {}", workspace.name))
}

/// Changes refs in one transaction. git makes the new ones, durably, before it removes any.
fn change_refs(paths: &Paths, workspace: &Workspace, commands: &str, what: &str) -> Result<()> {
    let args = ["-c", "core.fsync=reference", "update-ref", "--stdin"];
    host::git_in(paths, workspace, &args, what, commands.as_bytes()).map(drop)
}

impl<'a> Batch<'a> {
    pub fn new(paths: &'a Paths, workspace: &'a Workspace) -> Result<Self> {
        let folder = workspace.packed().join(".batch");
        remove_folder(&folder);
        make_folder(workspace).and_then(|()| std::fs::create_dir(&folder)).doing("pack conversations")?;
        Ok(Self { paths, workspace, folder, trees: Vec::new() })
    }

    /// Does the slow part for one tree. It changes nothing that anyone else sees, and so holds nobody up.
    pub fn add(&mut self, tree: &Loose) -> Result<()> {
        let repo = Repo::open(self.workspace)?;
        let stage = |agent: &AgentId| -> Result<Staged> {
            let (what, steps) = (format!("pack the conversation {agent}"), self.workspace.steps(agent));
            let tip = repo.tip(agent)?.ok_or_else(|| error!(Failed, "cannot {what}: it has no branch"))?;
            let (touched, tally) = (modified(&steps), Tally::of_folder(self.workspace, agent));
            let file = File::create(self.folder.join(agent.as_str()));
            file.and_then(|file| steps_file::write(&steps, &tally, &file)).doing(what)?;
            Ok(Staged { agent: agent.clone(), tip, touched, is_clean: self.is_clean(agent) })
        };
        let staged = tree.members.iter().map(stage).collect::<Result<_>>()?;
        self.trees.push(staged);
        Ok(())
    }

    fn is_clean(&self, agent: &AgentId) -> bool {
        let mut status = host::git(self.paths);
        status.current_dir(self.workspace.worktree(agent));
        status.args(["--no-optional-locks", "--git-dir=.git", "status", "--porcelain", "--ignored"]);
        capture(&mut status, "read the worktree", b"").is_ok_and(|changes| changes.is_empty())
    }

    /// Packs the trees that are as they were, unless `is_driven` says that a driver is on its way to one. A driver that
    /// comes later finds the tree packed.
    pub fn finish(self, is_driven: impl Fn(&AgentId) -> Result<bool>) -> Result<()> {
        let (workspace, what) = (self.workspace, "pack conversations");
        let held = lock(workspace)?;
        let (repo, drivers) = (Repo::open(workspace)?, Locks::now());
        let is_same = |Staged { agent, tip, touched, .. }: &Staged| {
            repo.tip(agent) == Ok(Some(*tip))
                && modified(&workspace.steps(agent)) == *touched
                && drivers.holder(workspace, agent).is_none()
        };
        let mut ready = Vec::new();
        for tree in &self.trees {
            if !is_driven(&tree[0].agent)? && tree.iter().all(is_same) {
                ready.extend(tree);
            }
        }

        let mut commands = String::new();
        for Staged { agent, tip, .. } in &ready {
            std::fs::rename(self.folder.join(agent.as_str()), workspace.packed_steps(agent)).doing(what)?;
            commands += &format!("update {PACKED}{agent} {tip}\ndelete {BRANCHES}{agent}\n");
        }
        File::open(workspace.packed()).and_then(|folder| folder.sync_all()).doing(what)?;
        change_refs(self.paths, workspace, &commands, what)?;
        // A root's steps go last, so that its tree is listed as loose until all is done.
        for staged in ready.into_iter().rev() {
            self.move_aside(staged).doing(what)?;
        }
        drop(held);
        remove_folder(&self.folder);
        Ok(())
    }

    fn move_aside(&self, Staged { agent, is_clean, .. }: &Staged) -> io::Result<()> {
        let aside = |folder: &Path, kind: &str| std::fs::rename(folder, self.folder.join(format!("{agent}.{kind}")));
        if *is_clean {
            let worktree = self.workspace.worktree(agent);
            let link = std::fs::read_to_string(worktree.join(".git"))?;
            let name = link.trim_end().rsplit('/').next().unwrap_or_default();
            aside(&worktree, "worktree")?;
            aside(&self.workspace.git_dir().join("worktrees").join(name), "git")?;
        }
        aside(&self.workspace.steps(agent), "steps")
    }
}

/// Lists the conversations from `top` down that have a packed ref or a packed file.
fn packed_within(workspace: &Workspace, repo: &Repo, top: &AgentId) -> Result<BTreeSet<AgentId>> {
    let with_ref = repo.refs_in(PACKED)?.into_iter().filter_map(|(name, _)| name.parse().ok());
    Ok(with_ref.chain(ids_in(&workspace.packed())).filter(|agent| agent.is_within(top)).collect())
}

/// Brings the agent's tree back, if it is packed.
pub fn unpack(paths: &Paths, workspace: &Workspace, agent: &AgentId) -> Result<()> {
    let (root, _held) = (agent.root(), lock(workspace)?);
    let repo = Repo::open(workspace)?;
    // A root is the first to be packed, and the last to come back.
    if !workspace.packed_steps(&root).exists() && repo.packed_tip(&root)?.is_none() {
        return Ok(());
    }
    let (members, what) = (packed_within(workspace, &repo, &root)?, "unpack the conversation");
    let mut commands = String::new();
    for agent in &members {
        unpack_steps(workspace, agent)?;
        if let (Some(_), Some(tip)) = (repo.packed_tip(agent)?, repo.tip(agent)?) {
            commands += &format!("update {BRANCHES}{agent} {tip}\ndelete {PACKED}{agent}\n");
        }
    }
    sync(workspace).doing(what)?;
    change_refs(paths, workspace, &commands, what)?;
    members.iter().rev().try_for_each(|agent| remove_file(&workspace.packed_steps(agent))).doing(what)
}

fn unpack_steps(workspace: &Workspace, agent: &AgentId) -> Result<()> {
    let (file, steps) = (workspace.packed_steps(agent), workspace.steps(agent));
    if steps.exists() || !file.exists() {
        return Ok(());
    }
    let staged = workspace.packed().join(".unpacking");
    remove_folder(&staged);
    let unpack = || {
        std::fs::create_dir(&staged)?;
        steps_file::unpack(&file, &staged)?;
        std::fs::create_dir_all(workspace.path.join("steps"))?;
        std::fs::rename(&staged, &steps)
    };
    unpack().map_err(|cause| {
        remove_folder(&staged);
        damaged(&file, &cause)
    })
}

pub(super) fn damaged(file: &Path, cause: &io::Error) -> Error {
    error!(
        Failed,
        "cannot unpack {}: {cause}; if that file is damaged, move it away, and the agent goes on without the records \
         of its earlier model calls",
        file.display()
    )
}

fn remove_file(file: &Path) -> io::Result<()> {
    match std::fs::remove_file(file) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cause),
        _ => Ok(()),
    }
}

/// Unpacks an agent, and gives it its worktree again. litany would make that only if mail was waiting.
pub fn ready_for_drive(paths: &Paths, workspace: &Workspace, agent: &AgentId) -> Result<()> {
    unpack(paths, workspace, agent)?;
    // litany would commit half a checkout as the loss of the other half. So this file is there until it is whole.
    let (worktree, unfinished) = (workspace.worktree(agent), workspace.packed().join(format!(".checkout-{agent}")));
    if (worktree.exists() && !unfinished.exists()) || Repo::open(workspace)?.tip(agent)?.is_none() {
        return Ok(());
    }
    let what = "check the conversation out";
    make_folder(workspace).and_then(|()| File::create(&unfinished)?.sync_all()).doing(what)?;
    remove_folder(&worktree);
    remove_folder(&workspace.git_dir().join("worktrees").join(agent.as_str()));
    let args = ["worktree", "add", "--force", &worktree.to_string_lossy(), &format!("agents/{agent}")];
    host::git_in(paths, workspace, &args, what, b"")?;
    sync(workspace).and_then(|()| std::fs::remove_file(unfinished)).doing(what)
}

fn sync(workspace: &Workspace) -> io::Result<()> {
    Ok(rustix::fs::syncfs(File::open(&workspace.path)?)?)
}

/// Deletes a conversation and its descendants, whether they are packed or not.
pub fn delete(paths: &Paths, workspace: &Workspace, top: &AgentId) -> Result<()> {
    let (what, _held) = ("delete the agent", lock(workspace)?);
    host::call(paths, "delete", &workspace.path, &[top.as_str(), "--children"], what)?;
    let packed = packed_within(workspace, &Repo::open(workspace)?, top)?;
    if packed.is_empty() {
        return Ok(());
    }
    packed.iter().try_for_each(|agent| remove_file(&workspace.packed_steps(agent))).doing(what)?;
    change_refs(
        paths,
        workspace,
        &String::from_iter(packed.iter().map(|agent| format!("delete {PACKED}{agent}\n"))),
        what,
    )
}
