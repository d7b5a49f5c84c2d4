//! A project's `code_remote`: each delivery is pushed to it, and each claim begins with what it has.

use std::fs::File;
use std::path::Path;

use super::confined::{Confined, Step};
use super::tasks::backlog;
use crate::context::Context;
use crate::model::error::{Result, bail};
use crate::substrate::balls::Project;
use crate::substrate::balls::command::{self, ProjectLock};
use crate::substrate::git::{Checkout, Remote};

pub struct CodeRemote<'a> {
    cx: &'a Context,
    project: Project,
    /// The name of one of the repository's remotes, or a URL.
    remote: String,
}

/// How a branch stands to the remote's, once it has all that it can take from there.
#[must_use]
pub enum Standing {
    Level,
    /// It has commits that the remote lacks. This says so, with what to do.
    Apart(String),
}

impl Standing {
    /// Refuses a branch with commits of the operator's own, which a delivery on top of them would publish.
    pub fn require_level(self) -> Result<()> {
        match self {
            Self::Level => Ok(()),
            Self::Apart(why) => bail!(Refused, "{why}"),
        }
    }
}

impl<'a> CodeRemote<'a> {
    /// Returns `None` unless the project at `top` has the setting.
    pub fn of(cx: &'a Context, top: &Path) -> Option<Self> {
        let remote = cx.config().project(&cx.paths, top).code_remote?;
        Some(Self { cx, project: Project::at(&cx.paths, top), remote })
    }

    /// Keeps every other process from fetching or pushing. Between a push and its squash, the branch is behind.
    pub fn lock(&self) -> Result<File> {
        command::lock(&self.cx.paths, &self.project.top, ProjectLock::Code)
    }

    fn open<'c>(&self, main: &'c Checkout) -> Result<Remote<'c>> {
        main.remote(&self.remote, backlog::kept_environment(self.cx, &self.project)?)
    }

    /// Fetches a branch, and moves it on to the remote's tip if it is only behind that.
    pub fn catch_up(&self, branch: &str) -> Result<Standing> {
        let (lock, main) = (self.lock()?, self.project.checkout()?);
        let top = main.top.display();
        let Some(theirs) = self.open(&main)?.fetch(branch)? else {
            drop(lock);
            return match main.branch().filter(|own| own != branch && Project::is_task_branch(branch)) {
                // A parent task's branch is yog's to publish. The commits that it began from are not.
                Some(own) => self.catch_up(&own),
                None => Ok(Standing::Apart(format!("the code's remote lacks {branch} of {top}; push it first"))),
            };
        };
        main.ensure_branch(branch, &theirs.to_string())?;
        let Some(ours) = main.tip(branch).filter(|ours| *ours != theirs) else { return Ok(Standing::Level) };
        if !main.descends_from(theirs, ours) {
            let remedy = if main.descends_from(ours, theirs) { "push them" } else { "pull, and push them" };
            return Ok(Standing::Apart(format!(
                "{branch} in {top} has commits that the code's remote lacks; {remedy} first"
            )));
        }
        let (base, commit) = (ours.to_string(), theirs.to_string());
        let has_moved = match main.holder_of(branch) {
            Some(top) => Confined::of_project(self.cx, &main.top)
                .run(&top, Step::Advance { branch: branch.into(), base, commit })?,
            None => main.move_branch(branch, &base, &commit)?,
        };
        if !has_moved {
            bail!(Failed, "{branch} moved while it was being fetched; try again");
        }
        Ok(Standing::Level)
    }

    /// Pushes a delivery. Returns false if another machine was first.
    pub fn push(&self, branch: &str, commit: &str) -> Result<bool> {
        self.open(&self.project.checkout()?)?.push(branch, commit)
    }
}
