//! Gc: what finished agents have left behind, and the removal of all of it that holds no work of its own.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::context::units::LAUNCH_TIME;
use crate::context::{Context, Lock};
use crate::lifecycle::storage;
use crate::model::delivery::{Merge, MergeState};
use crate::model::error::Result;
use crate::model::facts::{Place, Registration};
use crate::model::handle::Handle;
use crate::model::leftover::{Collected, Leftover, LeftoverKind};
use crate::model::op::Op;
use crate::model::options::Gc;
use crate::model::status::Status;
use crate::model::text::{count, size};
use crate::model::time::Usec;
use crate::registry::survey::Survey;
use crate::store::{self, agents, jobs, requests};
use crate::substrate::balls::Project;
use crate::substrate::directory::bytes_in;
use crate::substrate::git::{Checkout, remove_folder};
use crate::systemd::names;
use crate::work::confined::Confined;
use crate::work::place::SNAPSHOTS;
use crate::work::{checkpoints, existing_directory, merge, worktree};

/// One run of Gc, with the leftovers that it has found so far.
struct Collection<'a> {
    cx: &'a Context,
    op: &'a Op,
    /// If this is given, only what belongs to that checkout is collected.
    project: Option<PathBuf>,
    remove: bool,
    roots: HashMap<Handle, Root>,
    /// What is older has passed `checkpoints.keep`.
    expiry: Usec,
    leftovers: Vec<Leftover>,
}

struct Root {
    agent: Registration,
    /// An agent that failed or is parked may yet go on, and so is not finished.
    is_finished: bool,
}

pub fn gc(cx: &Context, op: &mut Op, _: [&str; 0], options: Gc) -> Result<Collected> {
    let _one_at_a_time = cx.lock(Lock::Gc);
    let directory = options.directory.as_deref().map(existing_directory).transpose()?;
    let top = |directory: PathBuf| {
        Project::around(&cx.paths, &directory).map(|found| found.map_or(directory, |project| project.top))
    };
    let project = directory.map(top).transpose()?;
    op.cwd = project.clone();
    let is_whole = options.remove && project.is_none();
    let (roots, expiry) = (roots(cx)?, checkpoints::expiry(cx)?);
    let mut collection = Collection { cx, op, project, remove: options.remove, roots, expiry, leftovers: Vec::new() };
    let projects = collection.projects();
    collection.worktrees();
    for project in &projects {
        collection.references(project)?;
    }
    collection.tmp_folders()?;
    // These belong to no project.
    if collection.project.is_none() {
        collection.scratch_folders();
        collection.saved_folders();
    }
    collection.checkpoints()?;

    let leftovers = collection.with_earlier_removals()?;
    let (kept, free): (Vec<&Leftover>, Vec<&Leftover>) = leftovers.iter().partition(|own| own.kept.is_some());
    let bytes = size(free.iter().filter_map(|own| own.bytes).sum());
    op.summary = match (options.remove, free.len()) {
        (_, 0) => "There is nothing to remove".into(),
        (true, removed) => format!("Removed {} ({bytes})", count(removed, "leftover")),
        (false, found) => format!("`yog gc --remove` removes {} ({bytes})", count(found, "leftover")),
    };
    if !kept.is_empty() {
        op.summary += &format!("; {} kept", kept.len());
    }
    Ok(Collected { summary: op.summary.clone(), leftovers, packed: is_whole.then(|| storage::pack_all(cx)) })
}

fn roots(cx: &Context) -> Result<HashMap<Handle, Root>> {
    let (all, running) = cx.db.read(|db| Ok((agents::all_roots(db)?, jobs::running(db)?)))?;
    let (mut survey, mut roots) = (Survey::new(&cx.paths), HashMap::new());
    for root in all {
        let tree = cx.db.read(|db| agents::tree(db, root))?;
        let Some(registration) = tree.iter().find(|agent| agent.handle == root).cloned() else { continue };
        let has_job = running.iter().any(|job| tree.iter().any(|agent| job.agent == Some(agent.handle)));
        let is_done = survey.agents(tree).first().is_none_or(|own| {
            let is_over = own.member.status == Status::Finished || registration.halted;
            is_over && !own.member.record.busy && own.member.record.waits_for.is_none()
        });
        let is_needed = registration.assignment.as_ref().is_some_and(|task| task.release.is_none())
            || registration.damage.is_some()
            || merge::running_job(cx, &registration)?.is_some();
        roots.insert(root, Root { agent: registration, is_finished: is_done && !has_job && !is_needed });
    }
    Ok(roots)
}

impl Collection<'_> {
    fn place(&self, agent: Handle) -> Option<&Place> {
        Some(&self.roots.get(&agent)?.agent.setup.as_ref()?.place)
    }

    fn is_wanted(&self, project: Option<&Path>) -> bool {
        self.project.is_none() || self.project.as_deref() == project
    }

    /// Lists a leftover, and removes it if that is asked for and nothing speaks against it.
    fn add(&mut self, mut leftover: Leftover, remove: impl FnOnce() -> Result<()>) {
        if self.remove && leftover.kept.is_none() {
            leftover.kept = self.note_removal(&leftover).and_then(|()| remove()).err().map(|cause| cause.message);
            leftover.removed = leftover.kept.is_none();
        }
        self.leftovers.push(leftover);
    }

    /// Writes down that a leftover is about to go, since a repeat after a crash would no longer find it.
    fn note_removal(&self, leftover: &Leftover) -> Result<()> {
        let (name, position) = (name_of(leftover), self.leftovers.len());
        self.cx.db.write(|db| requests::keep_step(db, self.op.id, &name, &(position, leftover)))
    }

    /// Returns the leftovers, with those that an earlier try removed in the places that they had.
    fn with_earlier_removals(mut self) -> Result<Vec<Leftover>> {
        let found: HashSet<String> = self.leftovers.iter().map(name_of).collect();
        let mut earlier: Vec<(usize, Leftover)> = self.cx.db.read(|db| requests::steps(db, self.op.id))?;
        earlier.retain(|(_, leftover)| !found.contains(&name_of(leftover)));
        earlier.sort_by_key(|(position, _)| *position);
        for (position, leftover) in earlier {
            self.leftovers.insert(position.min(self.leftovers.len()), Leftover { removed: true, ..leftover });
        }
        Ok(self.leftovers)
    }

    /// Lists one checkout of each repository that yog has worked in.
    fn projects(&self) -> BTreeSet<PathBuf> {
        let of_agents = self.roots.keys().filter_map(|agent| Some(self.place(*agent)?.project.clone()));
        let of_worktrees = self.worktrees_of_deleted().into_iter().map(|(_, place)| place.project);
        let of_tasks = Project::all(&self.cx.paths).into_iter().map(|project| project.top);
        let all: BTreeSet<PathBuf> =
            of_agents.chain(of_worktrees).chain(of_tasks).chain(self.project.clone()).collect();
        let mut repositories = BTreeSet::new();
        let is_new = |top: &PathBuf| {
            Checkout::at(top).ok().and_then(|own| own.folders()).is_some_and(|git| repositories.insert(git.common))
        };
        all.into_iter().filter(|top| self.is_wanted(Some(top))).filter(is_new).collect()
    }

    /// Lists the worktrees whose agents have been deleted.
    fn worktrees_of_deleted(&self) -> Vec<(Handle, Place)> {
        let place = |(agent, folder): (Handle, PathBuf)| {
            let checkout = Checkout::at(&folder.canonicalize().ok()?).ok()?;
            let project = Project::around(&self.cx.paths, &checkout.top).ok()??.top;
            // The agent may have checked one of the user's branches out.
            let branch = checkout.branch().filter(|own| own.starts_with("yog/") && own.ends_with(agent.as_str()));
            let place = Place { project, branch, ..Place::at(checkout.top) };
            place.is_worktree().then_some((agent, place))
        };
        let orphans = by_handle(&self.cx.paths.data().join("worktrees")).filter(|(agent, _)| self.is_deleted(*agent));
        orphans.filter_map(place).collect()
    }

    /// Whether the handle's agent is gone. A start that is under way has its worktree before its agent, and does not
    /// count.
    fn is_deleted(&self, agent: Handle) -> bool {
        !self.roots.contains_key(&agent)
            && !self.cx.is_locked(&Lock::Start(agent))
            && self.cx.db.read(|db| agents::root_of(db, agent)) == Ok(None)
    }

    fn worktrees(&mut self) {
        let finished = self.roots.iter().filter(|(_, root)| root.is_finished);
        // A task's own worktree goes with its claim, and a later claim has the same one.
        let is_own = |agent: &Registration, place: &Place| {
            agent.assignment.as_ref().is_none_or(|task| place.branch != Some(Project::branch(&task.id)))
        };
        let mut worktrees: Vec<(Handle, Place)> = finished
            .filter_map(|(handle, root)| {
                Some((*handle, self.place(*handle).filter(|own| is_own(&root.agent, own))?.clone()))
            })
            .filter(|(_, place)| place.is_worktree() && place.checkout.exists())
            .chain(self.worktrees_of_deleted())
            .filter(|(_, place)| self.is_wanted(Some(&place.project)))
            .collect();
        worktrees.sort_by_key(|(agent, _)| *agent);
        for (agent, place) in worktrees {
            let cx = self.cx;
            // No message may wake the agent between the look at its worktree and the removal.
            let (_worktree, _tree) = (cx.lock(Lock::Worktree(agent)), cx.lock(Lock::Tree(agent)));
            if worktree::require_unshared(cx, &place.checkout, None).is_err() {
                continue;
            }
            let confined = Confined::of_project(cx, &place.project);
            let kept = self.why_to_keep(&confined, agent, &place).unwrap_or_else(|cause| Some(cause.message));
            let leftover = Leftover {
                reference: place.branch.clone(),
                kept,
                ..folder(LeftoverKind::Worktree, Some(agent), &place.checkout)
            };
            self.add(leftover, || {
                // Attention would otherwise still ask for a merge. A repeat would not find the worktree to say so.
                cx.db.write(|db| agents::set_merge(db, agent, &Merge::now(MergeState::Merged, None)))?;
                worktree::discard_unused(cx, &place.project, &place.checkout, place.branch.as_deref())
            });
        }
    }

    fn why_to_keep(&self, confined: &Confined<'_>, agent: Handle, place: &Place) -> Result<Option<String>> {
        let main = Checkout::at(&place.project)?;
        let is_merged = merge::target_of(&main, place).zip(place.branch.as_ref()).is_some_and(|(target, branch)| {
            main.contains(&target, branch) || main.tip(branch).map(|tip| tip.to_string()) == place.start
        });
        if is_merged && !worktree::has_loose_work(confined, &place.checkout, place.branch.as_deref())? {
            return Ok(None);
        }
        let remedy = match self.roots.get(&agent).map(|root| &root.agent.assignment) {
            Some(None) => format!("`yog merge {agent}` or `yog discard {agent}`"),
            Some(Some(_)) => format!("`yog discard {agent}` saves it"),
            None => "its agent is deleted, so use git".into(),
        };
        Ok(Some(format!("it has work that is not merged; {remedy}")))
    }

    fn references(&mut self, project: &Path) -> Result<()> {
        let (main, confined) = (Checkout::at(project)?, Confined::of_project(self.cx, project));
        let leftover = |kind, agent, name: &str, kept| Leftover {
            reference: Some(name.to_owned()),
            kept,
            ..unmeasured(kind, agent, project)
        };
        for (name, made) in main.references(SNAPSHOTS)? {
            let agent = name.rsplit('/').next().and_then(|handle| handle.parse().ok());
            let Some(agent) = agent.filter(|agent| self.is_idle(*agent)) else { continue };
            let top = self.place(agent).map_or(project, |place| &place.checkout).to_owned();
            let still_has = || Checkout::at(&top)?.still_has(&name, &confined.access(&top));
            let kept = (made >= self.expiry && still_has() != Ok(true))
                .then(|| "the checkout no longer has all that it saved; it goes after checkpoints.keep".to_owned());
            let cx = self.cx;
            self.add(leftover(LeftoverKind::Snapshot, Some(agent), &name, kept), || {
                cx.db.write(|db| agents::forget_snapshot(db, agent))?;
                main.remove_reference(&name)
            });
        }
        for (name, _) in main.references(worktree::SAVED)? {
            let is_merged = main.branch().is_some_and(|target| main.contains_saved(&target, &name));
            let kept =
                (!is_merged).then(|| format!("it is the only copy of its work; `git update-ref -d {name}` drops it"));
            self.add(leftover(LeftoverKind::Saved, None, &name, kept), || main.remove_reference(&name));
        }
        Ok(())
    }

    fn add_folder(&mut self, kind: LeftoverKind, agent: Option<Handle>, path: &Path, kept: Option<String>) {
        self.add(Leftover { kept, ..folder(kind, agent, path) }, || {
            remove_folder(path);
            Ok(())
        });
    }

    fn tmp_folders(&mut self) -> Result<()> {
        let cx = self.cx;
        for (owner, path) in by_handle(&cx.paths.data().join("tmp")) {
            let project = self.place(owner).map(|place| place.project.as_path());
            // A step has its folder a moment before its unit.
            let is_new = || {
                path.metadata().and_then(|own| own.modified()).is_ok_and(|at| Usec::from(at).elapsed() < LAUNCH_TIME)
            };
            let belongs_to_step =
                !self.roots.contains_key(&owner) && (is_new() || cx.systemd.exists(&names::step(owner))?);
            if self.is_wanted(project) && self.is_idle(owner) && !belongs_to_step {
                let agent = Some(owner).filter(|owner| self.roots.contains_key(owner));
                self.add_folder(LeftoverKind::Tmp, agent, &path, None);
            }
        }
        Ok(())
    }

    fn scratch_folders(&mut self) {
        let (cx, data) = (self.cx, self.cx.paths.data());
        for (agent, path) in by_handle(&data.join("scratch")) {
            if self.is_idle(agent) {
                let has_files =
                    std::fs::read_dir(&path).into_iter().flatten().flatten().any(|own| own.file_name() != ".git");
                let has_work = has_files || Checkout::at(&path).is_ok_and(|scratch| scratch.has_commit());
                let kept = has_work.then(|| "it has the agent's work; remove the folder yourself".to_owned());
                self.add_folder(LeftoverKind::Scratch, Some(agent), &path, kept);
            }
        }
        for (agent, path) in by_handle(&data.join("scratch-git")) {
            if self.is_idle(agent) && !cx.paths.scratch(agent).exists() {
                self.add_folder(LeftoverKind::Scratch, Some(agent), &path, None);
            }
        }
    }

    fn saved_folders(&mut self) {
        for path in std::fs::read_dir(self.cx.paths.saved()).into_iter().flatten().flatten().map(|entry| entry.path()) {
            let kept = Some("it is the only copy of its files; remove the folder yourself".to_owned());
            self.leftovers.push(Leftover { kept, ..folder(LeftoverKind::Saved, None, &path) });
        }
    }

    /// Whether an agent is finished or deleted. One that is being started is neither.
    fn is_idle(&self, agent: Handle) -> bool {
        self.roots.get(&agent).map_or_else(|| self.is_deleted(agent), |root| root.is_finished)
    }

    fn checkpoints(&mut self) -> Result<()> {
        let (cx, expiry) = (self.cx, self.expiry);
        for project in cx.db.read(|db| store::checkpoints::projects_with_expired(db, expiry))? {
            if self.is_wanted(Some(&project)) {
                let leftover = unmeasured(LeftoverKind::Checkpoints, None, &project);
                self.add(leftover, || checkpoints::sweep(cx, &project, expiry));
            }
        }
        Ok(())
    }
}

/// Tells a leftover from all others.
fn name_of(Leftover { kind, path, reference, .. }: &Leftover) -> String {
    format!("{kind} {} {}", path.display(), reference.as_deref().unwrap_or_default())
}

fn folder(kind: LeftoverKind, agent: Option<Handle>, path: &Path) -> Leftover {
    Leftover { bytes: Some(bytes_in(path)), ..unmeasured(kind, agent, path) }
}

fn unmeasured(kind: LeftoverKind, agent: Option<Handle>, path: &Path) -> Leftover {
    Leftover { kind, agent, path: path.to_owned(), reference: None, bytes: None, kept: None, removed: false }
}

/// Lists the folders in `parent` that are named by a handle, in order.
fn by_handle(parent: &Path) -> impl Iterator<Item = (Handle, PathBuf)> + use<> {
    let entries = std::fs::read_dir(parent).into_iter().flatten().flatten();
    let named = entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path())));
    BTreeSet::from_iter(named).into_iter()
}
