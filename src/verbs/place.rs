//! Decides where a new agent works, and keeps the user's uncommitted work safe from it.

use std::path::{Path, PathBuf};

use super::Context;
use crate::model::error::{Doing, Result, bail, error};
use crate::model::facts::Place;
use crate::model::handle::Handle;
use crate::model::text::quoted;
use crate::store::agents;
use crate::substrate::git::Checkout;

/// The directory that a Start asked for, checked. Nothing has been created yet.
pub struct Wanted {
    /// Absent when the agent is to get a scratch directory.
    directory: Option<PathBuf>,
    checkout: Option<Checkout>,
    worktree: Option<bool>,
}

impl Wanted {
    pub fn check(cx: &Context, directory: Option<&Path>, worktree: Option<bool>) -> Result<Self> {
        let home = cx.paths.home.canonicalize().ok();
        let directory = directory.map(existing).transpose()?.filter(|directory| Some(directory) != home.as_ref());
        // A repository of dotfiles at the top of the home directory is not the project of every folder in it.
        let checkout = directory.as_deref().map(Checkout::around).transpose()?.flatten();
        let checkout = checkout.filter(|checkout| Some(&checkout.top) != home.as_ref());
        if worktree == Some(true) && checkout.is_none() {
            bail!(InvalidArgs, "a worktree needs a directory in a git repository; name one, or leave the worktree out");
        }
        Ok(Self { directory, checkout, worktree })
    }

    /// What two starts must not decide about at the same time.
    pub fn top(&self) -> Option<&Path> {
        self.checkout.as_ref().map(|checkout| checkout.top.as_path()).or(self.directory.as_deref())
    }

    /// The instructions that the agent starts with, each under the name of its file.
    pub fn instructions(&self, cx: &Context, notices: &mut Vec<String>) -> Result<Vec<String>> {
        super::instructions::pinned(cx, self.top().zip(self.directory.as_deref()), notices)
    }

    pub fn prepare(self, cx: &Context, agent: Handle, name: &str, notices: &mut Vec<String>) -> Result<Place> {
        let (Some(top), Some(directory)) = (self.top().map(Path::to_owned), self.directory) else {
            return scratch(cx, agent, notices);
        };
        let running = cx.db.read(agents::running)?;
        let neighbour =
            running.iter().find(|other| other.setup.as_ref().is_some_and(|setup| setup.place.checkout == top));
        let neighbour = neighbour.map(|other| format!("agent {} is running in {}", other.root, top.display()));
        let mut place =
            Place { directory, checkout: top.clone(), project: top, branch: None, base: None, snapshot: None };
        let Some(checkout) = self.checkout else {
            notices
                .push(format!("{} is not in a git repository, so yog cannot snapshot it", place.directory.display()));
            notices.extend(neighbour.map(|neighbour| format!("{neighbour} too")));
            return Ok(place);
        };

        let dirty = checkout.is_dirty();
        place.base = Some(checkout.head_tree()?);
        if self.worktree.unwrap_or(neighbour.is_some()) {
            let (branch, path) = (format!("yog/{name}-{agent}"), cx.paths.worktree(agent));
            checkout.add_worktree(&branch, &path)?;
            place.checkout = path.canonicalize().doing("find the new worktree")?;
            let below_top = place.directory.strip_prefix(&place.project).expect("the top was found above it");
            place.directory = place.checkout.components().chain(below_top.components()).collect();
            std::fs::create_dir_all(&place.directory).doing("make the directory in the worktree")?;
            let unasked = neighbour.filter(|_| self.worktree.is_none());
            notices
                .extend(unasked.map(|neighbour| {
                    format!("{neighbour}, so this one has a worktree of its own, on branch {branch}")
                }));
            notices.extend(dirty.then(|| "the worktree starts from HEAD, without the uncommitted changes".to_owned()));
            place.branch = Some(branch);
            return Ok(place);
        }
        if dirty {
            let reference = format!("refs/yog/snapshots/{agent}");
            place.base = Some(checkout.snapshot(&reference)?);
            notices.push(format!(
                "your uncommitted work is saved; `git restore --source {reference} PATH` brings a file back"
            ));
            place.snapshot = Some(reference);
        }
        place.branch = checkout.branch();
        Ok(place)
    }
}

pub fn existing(directory: &Path) -> Result<PathBuf> {
    let shown = quoted(&directory.to_string_lossy());
    if directory.is_relative() {
        bail!(InvalidArgs, "the directory {shown} is relative; give the whole path");
    }
    let real =
        directory.canonicalize().map_err(|cause| error!(InvalidArgs, "cannot use the directory {shown}: {cause}"))?;
    if !real.is_dir() {
        bail!(InvalidArgs, "{shown} is not a directory; name the folder to work in");
    }
    if real.to_str().is_none_or(|text| text.trim() != text) {
        bail!(InvalidArgs, "litany cannot work in {shown}: its path is not UTF-8, or ends in white space; rename it");
    }
    Ok(real)
}

/// It is a git repository, so that Diff can show what the agent made.
fn scratch(cx: &Context, agent: Handle, notices: &mut Vec<String>) -> Result<Place> {
    let path = cx.paths.scratch(agent);
    let directory =
        std::fs::create_dir_all(&path).and_then(|()| path.canonicalize()).doing("make a scratch directory")?;
    let base = Some(Checkout::init(&directory)?.head_tree()?);
    notices.push("it has a scratch directory; start it in a project, or name one, to work there".into());
    Ok(Place { checkout: directory.clone(), project: directory.clone(), directory, branch: None, base, snapshot: None })
}
