//! Packs conversations that are at rest, and brings them back.
//!
//! At each start litany runs git once for every branch under `agents/`, and it keeps several files for every step. So a
//! packed conversation has its branch under [`PACKED`], its steps in [one file](steps_file), and no worktree. Its
//! transcript and its summary are read where they are. For all else it is unpacked.
//!
//! A tree is packed and unpacked whole, since its agents write to each other. Whatever a crash interrupts, a
//! conversation has at least one of its two refs, and its steps are whole wherever they are.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gix::ObjectId;

use super::layout::names_in;
use super::locks::Locks;
use super::repo::{BRANCHES, PACKED, Repo};
use super::summary::{Tally, modified};
use super::transcript::newest_checked_out;
use super::{Layout, host, steps_file};
use crate::config::{Paths, Workspace};
use crate::model::error::{Doing, Error, Result, error};
use crate::model::name::AgentId;
use crate::model::time::Usec;
use crate::substrate::git::remove_folder;
use crate::substrate::{self, capture};

/// It is a little less than git waits for a lock.
const STALE_LOCK: Duration = Duration::from_secs(9);
/// The folders in which work is under way. A crash leaves them behind.
const BATCH: &str = ".batch";
const UNPACKING: &str = ".unpacking";

/// A tree that is not packed.
#[derive(Debug, Clone, PartialEq)]
pub struct Loose {
    pub root: AgentId,
    /// Those of its agents that have made a model call, the root first.
    members: Vec<AgentId>,
    /// When it last began a step, was unpacked, or was copied here.
    pub touched: Usec,
}

/// One conversation whose file has been written, and is not yet in its place.
struct Staged {
    agent: AgentId,
    /// The conversation of a program has no branch.
    tip: Option<ObjectId>,
    /// The time of its steps' folder before the file was written.
    written_after: Usec,
    /// The newest entry in its worktree. A driver that is killed can add a letter there, and change nothing else.
    newest_entry: Option<u32>,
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
        let touched = members.iter().filter_map(|agent| changed(&workspace.steps(agent))).max()?;
        (members[0] == root).then_some(Loose { root, members, touched })
    };
    trees.into_iter().filter_map(tree).collect()
}

/// Unlike the time of its contents, this is not kept by a copy, which may still be under way.
fn changed(folder: &Path) -> Option<Usec> {
    folder.metadata().ok().map(|own| Usec::of_last_change(&own))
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
    let held = substrate::lock(&workspace.git_dir(), "the packing of conversations");
    let held = held.doing(format_args!("lock the workspace {}", workspace.name))?;
    remove_stale_lock(workspace);
    Ok(held)
}

/// Removes the lock of `packed-refs`, if a killed git has left it. Under [`lock`], any other git has it for a moment.
fn remove_stale_lock(workspace: &Workspace) {
    let [staged, lock] = ["packed-refs.new", "packed-refs.lock"].map(|name| workspace.git_dir().join(name));
    if lock.exists() && modified(&lock).elapsed() > STALE_LOCK {
        let _ = std::fs::remove_file(staged);
        let _ = std::fs::remove_file(lock);
    }
}

/// Runs a git command that changes refs durably, under [`lock`].
fn change_refs(paths: &Paths, workspace: &Workspace, command: &[&str], input: &str) -> Result<()> {
    let (args, what) = ([&["-c", "core.fsync=reference"], command].concat(), "move a conversation's branch");
    let run = || host::git_in(paths, workspace, &args, what, input.as_bytes()).map(drop);
    // By the time that git gives up on a lock, that counts as stale.
    run().or_else(|_| {
        remove_stale_lock(workspace);
        run()
    })
}

/// Removes each agent's ref in the folder `from`, in one transaction. With a tip, the agent first gets one in `to`.
/// None of them may have a driver at work.
fn move_refs(
    paths: &Paths,
    workspace: &Workspace,
    [from, to]: [&str; 2],
    agents: &[(&AgentId, Option<ObjectId>)],
) -> Result<()> {
    let mut commands = String::new();
    for (agent, tip) in agents {
        for folder in [from, to] {
            let _ = std::fs::remove_file(workspace.git_dir().join(format!("{folder}{agent}.lock")));
        }
        if let Some(tip) = tip {
            commands += &format!("update {to}{agent} {tip}\n");
        }
        commands += &format!("delete {from}{agent}\n");
    }
    if agents.is_empty() { Ok(()) } else { change_refs(paths, workspace, &["update-ref", "--stdin"], &commands) }
}

/// Puts the refs that seldom change into one file. The server watches the others.
pub fn pack_refs(paths: &Paths, workspace: &Workspace) -> Result<()> {
    let _held = lock(workspace)?;
    let included = [PACKED, "refs/litany/cwd/", "refs/litany/returned/"].map(|folder| format!("--include={folder}*"));
    change_refs(paths, workspace, &["pack-refs", &included[0], &included[1], &included[2]], "")
}

impl<'a> Batch<'a> {
    pub fn new(paths: &'a Paths, workspace: &'a Workspace) -> Result<Self> {
        let folder = workspace.packed().join(BATCH);
        remove_folder(&folder);
        make_folder(workspace).and_then(|()| std::fs::create_dir(&folder)).doing("pack conversations")?;
        Ok(Self { paths, workspace, folder, trees: Vec::new() })
    }

    /// Does the slow part for one tree. It changes nothing that anyone else sees, and so holds nobody up.
    pub fn add(&mut self, tree: &Loose) -> Result<()> {
        let repo = Repo::open(self.workspace)?;
        let stage = |agent: &AgentId| -> Result<Staged> {
            let (what, steps) = (format!("pack the conversation {agent}"), self.workspace.steps(agent));
            let (tip, newest_entry) = (repo.tip(agent)?, newest_checked_out(self.workspace, agent));
            let (written_after, tally) = (modified(&steps), Tally::of_folder(self.workspace, agent));
            let file = File::create(self.folder.join(agent.as_str()));
            file.and_then(|file| steps_file::write(&steps, &tally, &file)).doing(what)?;
            Ok(Staged { agent: agent.clone(), tip, written_after, newest_entry, is_clean: self.is_clean(agent) })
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

    /// Packs the trees that are as they were, except those that a driver is on its way to. `driven` lists their roots,
    /// and is asked under the lock, so a driver that comes later finds its tree packed.
    pub fn finish(self, driven: impl FnOnce() -> Result<HashSet<AgentId>>) -> Result<()> {
        let (workspace, what) = (self.workspace, "pack conversations");
        let held = lock(workspace)?;
        let (driven, repo, drivers) = (driven()?, Repo::open(workspace)?, Locks::now());
        let is_same = |staged: &Staged| {
            let agent = &staged.agent;
            repo.tip(agent) == Ok(staged.tip)
                && modified(&workspace.steps(agent)) == staged.written_after
                && newest_checked_out(workspace, agent) == staged.newest_entry
                && drivers.holder(workspace, agent).is_none()
        };
        let is_ready = |tree: &&Vec<Staged>| !driven.contains(&tree[0].agent) && tree.iter().all(is_same);
        let ready = Vec::from_iter(self.trees.iter().filter(is_ready).flatten());

        for Staged { agent, .. } in &ready {
            std::fs::rename(self.folder.join(agent.as_str()), workspace.packed_steps(agent)).doing(what)?;
        }
        File::open(workspace.packed()).and_then(|folder| folder.sync_all()).doing(what)?;
        let with_branch = ready.iter().filter(|own| own.tip.is_some()).map(|own| (&own.agent, own.tip));
        move_refs(self.paths, workspace, [BRANCHES, PACKED], &Vec::from_iter(with_branch))?;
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

/// Removes what a crash has left, which may have the text of a conversation. No [`Batch`] may exist.
pub fn tidy(workspace: &Workspace) -> Result<()> {
    remove_folder(&workspace.packed().join(BATCH));
    let _held = lock(workspace)?;
    remove_folder(&workspace.packed().join(UNPACKING));
    Ok(())
}

/// Lists the conversations from `top` down that have a packed ref or a packed file.
fn packed_within(workspace: &Workspace, repo: &Repo, top: &AgentId) -> Result<BTreeSet<AgentId>> {
    let with_ref = repo.agents_in(PACKED)?.into_iter();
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
    let members = packed_within(workspace, &repo, &root)?;
    let unpacked = unpack_steps(workspace, &members);
    remove_folder(&workspace.packed().join(UNPACKING));
    unpacked?;
    let mut with_ref = Vec::new();
    for agent in &members {
        if repo.packed_tip(agent)?.is_some() {
            with_ref.push((agent, repo.tip(agent)?));
        }
    }
    move_refs(paths, workspace, [PACKED, BRANCHES], &with_ref)?;
    for agent in members.iter().rev() {
        remove_file(&workspace.packed_steps(agent)).doing("unpack the conversation")?;
    }
    Ok(())
}

/// Gives each agent its folder of steps, which is on the disk before it has its name.
fn unpack_steps(workspace: &Workspace, agents: &BTreeSet<AgentId>) -> Result<()> {
    let is_due = |agent: &&AgentId| workspace.packed_steps(agent).exists() && !workspace.steps(agent).exists();
    let (due, staged) = (Vec::from_iter(agents.iter().filter(is_due)), workspace.packed().join(UNPACKING));
    remove_folder(&staged);
    for agent in &due {
        let (file, folder) = (workspace.packed_steps(agent), staged.join(agent.as_str()));
        let unpacked = std::fs::create_dir_all(&folder).and_then(|()| steps_file::unpack(&file, &folder));
        unpacked.map_err(|cause| damaged(&file, &cause))?;
    }
    let move_in = || {
        let steps = workspace.path.join("steps");
        std::fs::create_dir_all(&steps)?;
        sync(workspace)?;
        due.iter().try_for_each(|agent| std::fs::rename(staged.join(agent.as_str()), workspace.steps(agent)))?;
        File::open(steps)?.sync_all()
    };
    move_in().doing("unpack the conversation")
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
    remove_file(&workspace.git_dir().join(format!("{BRANCHES}{agent}.lock"))).doing(what)?;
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
    packed.iter().try_for_each(|agent| remove_file(&workspace.packed_steps(agent))).doing(what)?;
    move_refs(paths, workspace, [PACKED, BRANCHES], &Vec::from_iter(packed.iter().map(|agent| (agent, None))))
}
