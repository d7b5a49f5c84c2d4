//! All that a Start may make before its agent is registered. It is written down first, so that it can be taken back.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::context::{Context, Lock};
use crate::conversation::FirstPrompt;
use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::model::name::TaskId;
use crate::store::requests::{self, FOOTPRINT};
use crate::store::{Connection, agents};
use crate::substrate::git::{Checkout, remove_folder};
use crate::work::tasks::LoadedTask;
use crate::work::tasks::claims::{self, Attempt};
use crate::work::{place, worktree};

#[derive(Serialize, Deserialize)]
pub struct Footprint {
    pub agent: Handle,
    site: Site,
}

#[derive(Serialize, Deserialize)]
enum Site {
    /// The agent gets a scratch directory, or works in a folder outside git.
    OutsideGit,
    /// The agent gets a snapshot in this checkout's repository, or a worktree on `branch`.
    Checkout { top: PathBuf, branch: String },
    /// The agent gets the task's claim. In a fan it also gets a worktree of its own.
    Task { project: PathBuf, id: TaskId, attempt: Option<Attempt> },
}

impl Footprint {
    pub(super) fn in_checkout(agent: Handle, name: &str, top: Option<&Path>) -> Self {
        let site = match top {
            Some(top) => Site::Checkout { top: top.to_owned(), branch: place::branch_name(agent, name) },
            None => Site::OutsideGit,
        };
        Self { agent, site }
    }

    pub(super) fn on_task(agent: Handle, task: &LoadedTask, is_attempt: bool) -> Self {
        let attempt = is_attempt.then(|| Attempt::new(&task.project));
        Self { agent, site: Site::Task { project: task.project.top.clone(), id: task.spec.id.clone(), attempt } }
    }

    pub(super) fn attempt(&self) -> Option<&Attempt> {
        match &self.site {
            Site::Task { attempt, .. } => attempt.as_ref(),
            Site::OutsideGit | Site::Checkout { .. } => None,
        }
    }

    pub(super) fn keep(&self, db: &Connection, op: Handle) -> Result<()> {
        requests::keep_step(db, op, FOOTPRINT, self)
    }

    /// Removes whichever parts were made. No agent has worked in any of them.
    fn remove(&self, cx: &Context) -> Result<()> {
        FirstPrompt::remove(&cx.paths, self.agent);
        match &self.site {
            Site::OutsideGit => {
                remove_folder(&cx.paths.scratch(self.agent));
                remove_folder(&cx.paths.scratch_repository(self.agent));
            }
            Site::Checkout { top, branch } => {
                worktree::discard_unused(cx, top, &cx.paths.worktree(self.agent), Some(branch))?;
                let (checkout, snapshot) = (Checkout::at(top)?, format!("{}{}", place::SNAPSHOTS, self.agent));
                if checkout.has_reference(&snapshot) {
                    checkout.remove_reference(&snapshot)?;
                }
            }
            Site::Task { project, id, attempt } => {
                let (task, backlog) = LoadedTask::of(cx, project, id)?.locked(cx)?;
                if let Some(Attempt { worktree, branch }) = attempt {
                    worktree::discard_unused(cx, project, worktree, Some(branch))?;
                }
                // An earlier claim, and the work in its worktree, are not this Start's to take back.
                if task.spec.claimant.as_ref().is_none_or(|claimant| *claimant == claims::claimant_for(self.agent)) {
                    claims::give_back_unused(cx, &backlog, &task)?;
                }
            }
        }
        Ok(())
    }
}

pub(super) fn forget(db: &Connection, op: Handle) -> Result<()> {
    requests::forget_step(db, op, FOOTPRINT)
}

/// Takes back what the Start of `op` has made, if it did not get as far as registering its agent.
pub(super) fn take_back(cx: &Context, op: Handle) -> Result<()> {
    match cx.db.read(|db| requests::step::<Footprint>(db, op, FOOTPRINT))? {
        Some(footprint) => Abandoned { op, agent: footprint.agent }.take_back(cx),
        None => Ok(()),
    }
}

/// One try of a Start that has ended without an agent.
pub struct Abandoned {
    op: Handle,
    agent: Handle,
}

impl Abandoned {
    /// Lists the Starts that a crash cut short. No action may be running.
    pub fn all(cx: &Context) -> Result<Vec<Self>> {
        let footprints = cx.db.read(|db| requests::steps_named(db, FOOTPRINT))?;
        Ok(footprints.into_iter().map(|(op, Footprint { agent, .. })| Self { op, agent }).collect())
    }

    pub fn take_back(self, cx: &Context) -> Result<()> {
        let _start = cx.lock(Lock::Start(self.agent));
        // A repeat of the Start may have taken this try back already, and begun another.
        let footprint = cx.db.read(|db| requests::step::<Footprint>(db, self.op, FOOTPRINT))?;
        let Some(footprint) = footprint.filter(|footprint| footprint.agent == self.agent) else { return Ok(()) };
        footprint.remove(cx)?;
        cx.db.write(|db| {
            // The database may have the agent's attachments and its unsaved files.
            agents::remove(db, self.agent)?;
            forget(db, self.op)
        })
    }
}
