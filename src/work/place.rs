//! Decides where a new agent works, and keeps the user's uncommitted work safe from it.

use std::path::{Path, PathBuf};

use super::confined::Confined;
use super::tasks::claims;
use super::{existing_directory, instructions, worktree};
use crate::context::Context;
use crate::conversation::FirstPrompt;
use crate::job::confines;
use crate::job::sandbox::Form;
use crate::model::checkpoint::{Unsaved, some_skipped};
use crate::model::environment::Environment;
use crate::model::error::{Doing, Result, bail};
use crate::model::facts::{Place, Registration};
use crate::model::handle::Handle;
use crate::store::agents;
use crate::substrate::balls::{self, Project};
use crate::substrate::directory::Directory;
use crate::substrate::git::{Checkout, Snapshot};

/// The start of the names of the refs that have the uncommitted work found at a start.
pub const SNAPSHOTS: &str = "refs/yog/snapshots/";

const LANDLOCK_NEEDS_WORKTREE: &str =
    "without user namespaces, only a worktree keeps git's config and hooks from an agent";

/// The directory that a Start asked for, checked. Nothing has been created yet.
pub struct Wanted {
    /// This is `None` if the agent is to get a scratch directory.
    directory: Option<PathBuf>,
    checkout: Option<Checkout>,
    worktree: Option<bool>,
    base: Option<Base>,
    /// Whether the sandbox is one that cannot guard a `.git` folder in the agent's own directory.
    has_landlock: bool,
}

/// What a worktree is to start from.
struct Base {
    /// The branch, tag or commit as the operator named it.
    name: String,
    commit: String,
}

impl Wanted {
    pub fn check(cx: &Context, directory: Option<&Path>, worktree: Option<bool>, base: Option<String>) -> Result<Self> {
        if base.is_some() && worktree == Some(false) {
            bail!(InvalidArgs, "a base is where a worktree starts, so the agent needs one; leave one of the two out");
        }
        let worktree = if base.is_some() { Some(true) } else { worktree };
        let home = cx.paths.home.canonicalize().ok();
        let directory =
            directory.map(existing_directory).transpose()?.filter(|directory| Some(directory) != home.as_ref());
        // A repository of dotfiles at the top of the home directory is not the project of every folder in it.
        let checkout = directory.as_deref().map(Checkout::around).transpose()?.flatten();
        let checkout = checkout.filter(|checkout| Some(&checkout.top) != home.as_ref());
        if worktree == Some(true) && checkout.is_none() {
            bail!(InvalidArgs, "a worktree needs a directory in a git repository; name one, or leave the worktree out");
        }
        let base = match (&checkout, base) {
            (Some(checkout), Some(name)) => Some(Base { commit: checkout.commit_named(&name)?, name }),
            _ => None,
        };
        let has_landlock = confines::form(cx, &confines::guards_in(cx, directory.as_deref())) == Some(Form::Landlock);
        Ok(Self { directory, checkout, worktree, base, has_landlock })
    }

    /// Whether only a worktree keeps git's config and hooks from the agent. It fails if the agent cannot have one.
    fn needs_worktree(&self, cx: &Context) -> Result<bool> {
        let Some(checkout) = self.checkout.as_ref().filter(|_| self.has_landlock) else { return Ok(false) };
        let is_scratch =
            cx.paths.data().canonicalize().is_ok_and(|data| checkout.top.starts_with(data.join("scratch")));
        let is_linked = checkout.folders().is_some_and(|git| git.own != git.common);
        if is_linked && (is_scratch || lasting_checkout(cx, checkout)?.is_some()) {
            return Ok(false);
        }
        if self.worktree == Some(false) {
            bail!(Refused, "{LANDLOCK_NEEDS_WORKTREE}; leave `--no-worktree` out");
        }
        if !checkout.has_commit() {
            bail!(
                Refused,
                "{LANDLOCK_NEEDS_WORKTREE}, and {} has no commit to make one from; commit first",
                checkout.top.display()
            );
        }
        Ok(true)
    }

    /// Returns the folder that two starts must not decide about at once. One that is sure to get a worktree has none.
    pub fn contested(&self) -> Option<&Path> {
        self.top().filter(|_| self.worktree != Some(true))
    }

    /// The top of the git work tree that holds the directory.
    pub fn checkout(&self) -> Option<&Path> {
        self.checkout.as_ref().map(|checkout| checkout.top.as_path())
    }

    /// The top of the project, which outside git is the directory.
    pub fn top(&self) -> Option<&Path> {
        self.checkout().or(self.directory.as_deref())
    }

    /// Returns the instructions that the agent starts with, each under the name of its file.
    pub fn instructions(&self, cx: &Context, notices: &mut Vec<String>) -> Result<Vec<String>> {
        instructions::pinned(cx, self.top().zip(self.directory.as_deref()), notices)
    }

    /// Makes the agent's place: a scratch directory, the directory itself with a snapshot of it, or a worktree.
    pub fn prepare(
        self,
        cx: &Context,
        (agent, name): (Handle, &str),
        environment: &Environment,
        notices: &mut Vec<String>,
    ) -> Result<Place> {
        let needs_worktree = self.needs_worktree(cx)?;
        let (Some(top), Some(directory)) = (self.top().map(Path::to_owned), self.directory) else {
            return scratch(cx, agent, self.has_landlock, notices);
        };
        let neighbour = neighbour_in(cx, &top)?;
        let confined = Confined::new(cx, &top, environment.clone());
        let mut place = Place { directory, ..Place::at(top) };
        let Some(checkout) = self.checkout else {
            if let Some(neighbour) = neighbour {
                notices.push(format!("{neighbour} too, and outside git there are no worktrees"));
            }
            let hidden = confines::hidden_paths(cx, Some(&place.directory));
            if self.has_landlock
                && let Some(path) = hidden.iter().find(|path| path.starts_with(&place.directory))
            {
                let path = path.display();
                notices.push(format!(
                    "{path} is hidden, so under Landlock the agent can make no file in the folders above it"
                ));
            }
            return Ok(place);
        };
        let gets_worktree = self.worktree.unwrap_or(needs_worktree || (neighbour.is_some() && checkout.has_commit()));
        if !gets_worktree {
            if let Some(neighbour) = neighbour {
                notices.push(format!("{neighbour} too"));
            }
            place.branch = checkout.branch();
            return snapshot(&confined, &checkout, agent, place, notices);
        }

        let branch = branch_name(agent, name);
        if self.worktree.is_none() {
            let why = neighbour.unwrap_or_else(|| LANDLOCK_NEEDS_WORKTREE.into());
            notices.push(format!("{why}, so this one has a worktree of its own, on branch {branch}"));
        }
        if self.base.is_none() && is_dirty(&confined, &checkout) {
            notices.push("the worktree starts from HEAD, without the uncommitted changes".into());
        }
        set_start_and_target(cx, &mut place, &checkout, self.base)?;
        place.checkout = cx.paths.worktree(agent);
        place.branch = Some(branch);
        notices.extend(into_worktree(&Confined::new(cx, &place.project, environment.clone()), &mut place)?);
        Ok(place)
    }
}

/// The branch of an agent's own worktree.
pub fn branch_name(agent: Handle, name: &str) -> String {
    format!("yog/{name}-{agent}")
}

/// Says which other agent is in the middle of a turn in `top`, as the start of a notice.
fn neighbour_in(cx: &Context, top: &Path) -> Result<Option<String>> {
    let others = worktree::roots_at_work_in(cx, top)?;
    Ok(others.first().map(|other| format!("agent {other} is at work in {}", top.display())))
}

/// Whether the checkout has uncommitted changes. A status that cannot be read counts as dirty.
fn is_dirty(confined: &Confined<'_>, checkout: &Checkout) -> bool {
    !checkout.uncommitted_paths(&confined.access(&checkout.top)).is_ok_and(|paths| paths.is_empty())
}

/// Decides which commit a worktree of `checkout` starts from, and which project and branch its work is for.
fn set_start_and_target(cx: &Context, place: &mut Place, checkout: &Checkout, base: Option<Base>) -> Result<()> {
    let (start, named) = base.map(|base| (base.commit, base.name)).unzip();
    let mut target = checkout.branch();
    place.start = start.or_else(|| checkout.head());
    if let Some(main) = lasting_checkout(cx, checkout)? {
        target = target_of_owner(cx, checkout)?.or(Checkout::at(&main)?.branch());
        place.directory = main.join(place.directory.strip_prefix(&checkout.top).expect("the top is above it"));
        place.project = main;
    }
    place.target = named.filter(|name| checkout.tip(name).is_some()).or(target);
    Ok(())
}

/// Returns the project's own checkout, if `checkout` is a worktree that yog made and will remove.
fn lasting_checkout(cx: &Context, checkout: &Checkout) -> Result<Option<PathBuf>> {
    let holds = |folder: PathBuf| folder.canonicalize().is_ok_and(|real| checkout.top.starts_with(real));
    if !holds(cx.paths.data().join("worktrees")) && !holds(balls::state(&cx.paths)) {
        return Ok(None);
    }
    Ok(Project::around(&cx.paths, &checkout.top)?.map(|project| project.top))
}

/// Returns the branch that the work of an agent's worktree is for, since the worktree's own branch will not last.
fn target_of_owner(cx: &Context, worktree: &Checkout) -> Result<Option<String>> {
    let Some(owner) = worktree.top.file_name().and_then(|name| name.to_str()?.parse().ok()) else { return Ok(None) };
    Ok(cx.db.read(|db| agents::get(db, owner))?.and_then(|owner| owner.setup?.place.target))
}

/// Makes the worktree that a place names, and moves the place's directory into it.
fn into_worktree(confined: &Confined<'_>, place: &mut Place) -> Result<Vec<String>> {
    let (branch, start) = (place.branch.as_deref().unwrap_or_default(), place.start.as_deref().unwrap_or("HEAD"));
    let notices = worktree::open(confined, &place.checkout, branch, start)?;
    place.checkout = place.checkout.canonicalize().doing("find the new worktree")?;
    place.base = Some(Checkout::at(&place.checkout)?.head_tree()?);
    let below_top = place.directory.strip_prefix(&place.project).expect("the top was found above it");
    Directory::open(&place.checkout)?.make_folder(below_top).doing("make the directory in the worktree")?;
    place.directory = place.checkout.components().chain(below_top.components()).collect();
    Ok(notices)
}

/// Saves the uncommitted work of a checkout that an agent is to work in.
fn snapshot(
    confined: &Confined<'_>,
    checkout: &Checkout,
    agent: Handle,
    place: Place,
    notices: &mut Vec<String>,
) -> Result<Place> {
    let (reference, cap) = (format!("{SNAPSHOTS}{agent}"), confined.cx.config().checkpoints.cap());
    let Snapshot { tree, mut skipped } = checkout.snapshot(&reference, cap, &confined.access(&checkout.top))?;
    if tree.is_some() {
        notices.push(format!(
            "your uncommitted work is saved; `git restore --source {reference} PATH` brings a file back"
        ));
    }
    skipped.retain(|(_, why)| *why != Unsaved::Hidden);
    if !skipped.is_empty() {
        confined.cx.db.write(|db| agents::keep_unsaved(db, agent, skipped.iter().map(|(path, _)| path)))?;
        notices.push(format!("not saved, so no undo can bring it back: {}", some_skipped(&skipped)));
    }
    let snapshot = tree.is_some().then_some(reference);
    let base = match tree {
        Some(tree) => tree,
        None => checkout.head_tree()?,
    };
    Ok(Place { base: Some(base), snapshot, ..place })
}

/// Makes a scratch directory. It is a git repository, so that Diff can show what the agent made.
fn scratch(cx: &Context, agent: Handle, has_landlock: bool, notices: &mut Vec<String>) -> Result<Place> {
    let path = cx.paths.scratch(agent);
    let directory =
        std::fs::create_dir_all(&path).and_then(|()| path.canonicalize()).doing("make a scratch directory")?;
    let checkout = if has_landlock {
        Checkout::init_as_worktree(&directory, &cx.paths.scratch_repository(agent))?
    } else {
        Checkout::init(&directory)?
    };
    let base = Some(checkout.head_tree()?);
    notices.push("it has a scratch directory; start it in a project, or name one, to work there".into());
    Ok(Place { base, ..Place::at(directory) })
}

/// Undoes the start of an agent that never got a conversation: its worktree and its claim go.
pub fn abandon(cx: &Context, agent: &Registration, why: &str) -> Result<()> {
    let Some(place) = agent.place().filter(|place| place.is_worktree()) else { return Ok(()) };
    // Only one of two callers gets to remove the first prompt, and that one goes on.
    if !FirstPrompt::remove(&cx.paths, agent.handle) {
        return Ok(());
    }
    match &agent.assignment {
        Some(assignment) => claims::abandon(cx, agent, assignment, why),
        None => worktree::discard_unused(cx, &place.project, &place.checkout, place.branch.as_deref()),
    }
}
