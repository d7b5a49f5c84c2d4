//! Whether the code that a task needs is on this machine. In a shared backlog, a close can come long before its code.

use std::collections::HashMap;

use super::LoadedTask;
use crate::context::Context;
use crate::model::error::{Result, bail};
use crate::model::name::TaskId;
use crate::model::task::TaskSpec;
use crate::substrate::balls::{Board, Project};
use crate::substrate::git::{Checkout, branch_ref};
use crate::work::code_remote::CodeRemote;

pub struct Arrivals<'a> {
    main: Checkout,
    board: &'a Board,
    /// The commit of each closed task whose work a yog has delivered.
    commits: HashMap<&'a TaskId, &'a str>,
}

impl<'a> Arrivals<'a> {
    /// Returns `None` for a backlog that is not shared, all of whose work was delivered here.
    pub fn in_project(project: &Project, board: &'a Board) -> Option<Self> {
        if !project.is_shared() {
            return None;
        }
        let main = project.checkout().ok()?;
        let commits = board.specs().into_iter().filter_map(|spec| Some((&spec.id, spec.commit.as_deref()?))).collect();
        Some(Self { main, board, commits })
    }

    /// Returns a closed task that `task` needs, and whose work its worktree would lack.
    pub fn missing_for(&self, task: &TaskSpec) -> Option<TaskId> {
        let mut needed = task.needs.iter().chain(&task.subtasks).filter_map(|id| Some((id, *self.commits.get(id)?)));
        let (missing, _) =
            needed.find(|(id, commit)| !self.branches_of(task).iter().any(|branch| self.has(branch, id, commit)))?;
        Some(missing.clone())
    }

    /// Lists the task's own branch, and the one that it begins from and is merged with.
    fn branches_of(&self, task: &TaskSpec) -> Vec<String> {
        let parent = task.parent.as_ref().and_then(|parent| self.board.open_spec(parent));
        let of_parent =
            parent.filter(|parent| parent.subtasks.contains(&task.id)).map(|parent| Project::branch(&parent.id));
        let target = of_parent.filter(|branch| self.main.tip(branch).is_some()).or_else(|| self.main.branch());
        [Project::branch(&task.id)].into_iter().chain(target).filter(|branch| self.main.tip(branch).is_some()).collect()
    }

    fn has(&self, branch: &str, task: &TaskId, commit: &str) -> bool {
        let is_there = commit.parse().is_ok_and(|id| self.main.leads_to(&branch_ref(branch), id));
        // After a rebase or a squash, only its message is the same.
        is_there || self.main.commit_with_line(branch, &format!("[{task}]")).is_some()
    }
}

/// Fetches what a new claim is to begin from, and refuses the claim if that lacks the work of a task that it needs.
pub fn require_arrived(cx: &Context, task: &LoadedTask) -> Result<()> {
    let (id, project) = (&task.spec.id, &task.project);
    let remote = CodeRemote::of(cx, &project.top);
    if let Some(remote) = &remote {
        // The operator's own commits keep a delivery from being pushed, and no claim from being made.
        let _ = remote.catch_up(&task.target()?)?;
        if !task.spec.subtasks.is_empty() {
            let _ = remote.catch_up(&Project::branch(id))?;
        }
    }
    if !project.is_shared() || (task.spec.needs.is_empty() && task.spec.subtasks.is_empty()) {
        return Ok(());
    }
    let board = project.board(&Default::default())?;
    let Some(missing) = Arrivals::in_project(project, &board).and_then(|here| here.missing_for(&task.spec)) else {
        return Ok(());
    };
    let how =
        if remote.is_some() { "have it pushed from there" } else { "pull it, or set `projects.PATH.code_remote`" };
    bail!(Refused, "task {id} needs the code of {missing}, which was delivered elsewhere and has not arrived; {how}")
}
