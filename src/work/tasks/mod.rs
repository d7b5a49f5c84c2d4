//! Tasks, as balls keeps them and as far as yog has come with them.

pub mod arrivals;
pub mod backlog;
pub mod claims;
pub mod delivered;

use std::path::Path;

use super::confined::Confined;
use super::{existing_directory, require_directory};
use crate::context::Context;
use crate::model::error::{Result, bail, error};
use crate::model::facts::Registration;
use crate::model::job;
use crate::model::name::TaskId;
use crate::model::op::Op;
use crate::model::progress::Event;
use crate::model::task::TaskSpec;
use crate::model::text::quoted;
use crate::registry::find;
use crate::store::tasks::{self, Entry};
use crate::substrate::balls::command::BacklogLock;
use crate::substrate::balls::{Project, Store};

/// A task as balls and yog have it at one moment.
pub struct LoadedTask {
    pub project: Project,
    pub store: Store,
    pub spec: TaskSpec,
    pub entry: Entry,
}

/// Returns the project that a directory is in.
pub fn project(cx: &Context, directory: Option<&Path>) -> Result<Project> {
    let directory = existing_directory(require_directory(directory)?)?;
    let outside = || {
        error!(
            InvalidArgs,
            "{} is not in a git repository, and tasks need one; name a project with -C, as `yog board --all` lists \
             them",
            directory.display()
        )
    };
    Project::around(&cx.paths, &directory)?.ok_or_else(outside)
}

/// Returns the project that a directory is in, if the caller named one and it is in a repository.
pub fn project_around(cx: &Context, directory: Option<&Path>) -> Result<Option<Project>> {
    let Some(directory) = directory else { return Ok(None) };
    Project::around(&cx.paths, &existing_directory(directory)?)
}

impl LoadedTask {
    /// Finds a task by its id, with or without the `bl-`, or by its handle. Outside a repository, any project's task is
    /// found.
    pub fn find(cx: &Context, text: &str, directory: Option<&Path>) -> Result<Self> {
        if let Ok(handle) = text.parse()
            && let Some(entry) = cx.db.read(|db| tasks::get(db, handle))?
        {
            return Self::of(cx, &entry.project, &entry.id);
        }
        let bare: TaskId = text.trim().trim_start_matches('[').trim_end_matches(']').parse()?;
        let lower = bare.as_str().to_ascii_lowercase();
        let ids = [Some(bare), lower.parse().ok(), format!("bl-{lower}").parse().ok()];
        let here = project_around(cx, directory)?;
        let place = here.as_ref().map(|project| format!(" in {}", project.top.display())).unwrap_or_default();
        let mut found = Vec::new();
        for project in here.map_or_else(|| Project::all(&cx.paths), |project| vec![project]) {
            let Some(store) = project.store()? else { continue };
            // An open task wins over a closed one whose id is another spelling of the text.
            let open = ids.iter().flatten().find(|id| store.is_open(id));
            let mut candidates = open.into_iter().chain(ids.iter().flatten());
            if let Some(spec) = candidates.find_map(|id| store.spec(id).transpose()) {
                found.push((project, store, spec?));
            }
        }
        if let [(one, ..), (other, ..), ..] = &found[..] {
            bail!(
                Ambiguous,
                "{} and {} both have a task {text}; name one with -C",
                one.top.display(),
                other.top.display()
            );
        }
        let (project, store, spec) = found
            .pop()
            .ok_or_else(|| error!(NotFound, "there is no task {}{place}; `yog board` shows them", quoted(text)))?;
        Self::registered(cx, project, store, spec)
    }

    pub fn of(cx: &Context, top: &Path, id: &TaskId) -> Result<Self> {
        let project = Project::at(&cx.paths, top);
        let missing = || error!(NotFound, "there is no task {id} in {}; `yog board` shows them", top.display());
        let store = project.store()?.ok_or_else(missing)?;
        let spec = store.spec(id)?.ok_or_else(missing)?;
        Self::registered(cx, project, store, spec)
    }

    fn registered(cx: &Context, project: Project, store: Store, spec: TaskSpec) -> Result<Self> {
        let known = cx.db.read(|db| tasks::find(db, &project.top, &spec.id))?;
        let entry = match known {
            Some(entry) => entry,
            None => cx.db.write(|db| tasks::register(db, &project.top, &spec.id))?,
        };
        Ok(Self { project, store, spec, entry })
    }

    /// Finds the task that an action is about, and names it in the action's row.
    pub fn for_action(cx: &Context, op: &mut Op, text: &str, directory: Option<&Path>) -> Result<Self> {
        Self::find(cx, text, directory).inspect(|task| task.name_in(op))
    }

    /// Names the task in a row.
    pub fn name_in(&self, op: &mut Op) {
        op.task = Some(self.spec.id.clone());
        op.cwd = Some(self.project.top.clone());
    }

    /// Reads the task again, as it is now.
    pub fn reload(&self, cx: &Context) -> Result<Self> {
        Self::of(cx, &self.project.top, &self.spec.id)
    }

    /// Waits for the backlog's lock, and reads the task as it is then.
    pub fn locked(&self, cx: &Context) -> Result<(Self, BacklogLock)> {
        let backlog = self.project.lock_backlog(&cx.paths)?;
        Ok((self.reload(cx)?, backlog))
    }

    pub fn require_open(&self) -> Result<()> {
        if self.spec.closed {
            bail!(Refused, "task {0} is closed; `yog task reopen {0}` opens it again", self.spec.id);
        }
        Ok(())
    }

    /// Returns the first of the task's subtasks that is still open.
    pub fn open_subtask(&self) -> Option<&TaskId> {
        self.spec.subtasks.iter().find(|subtask| self.store.is_open(subtask))
    }

    pub fn confined<'a>(&self, cx: &'a Context) -> Confined<'a> {
        Confined::of_project(cx, &self.project.top)
    }

    /// Returns the branch that the task's work is delivered to.
    pub fn target(&self) -> Result<String> {
        self.project.target(&self.store, &self.spec)
    }

    /// Lists the root agents that still work on the task.
    pub fn at_work(&self, cx: &Context) -> Result<Vec<Registration>> {
        cx.db
            .read(|db| tasks::at_work(db, self.entry.handle))?
            .into_iter()
            .map(|agent| find::by_handle(cx, agent))
            .collect()
    }

    /// Returns the gate or the pull request command that runs for the task now.
    pub fn running_job(&self, cx: &Context) -> Result<Option<job::Entry>> {
        find::running_job(cx, self.entry.progress.job)
    }

    /// Whether the agent has a worktree beside the task's own, as each agent of a fan has.
    pub fn is_attempt(&self, agent: &Registration) -> bool {
        agent.place().is_some_and(|place| place.branch != Some(Project::branch(&self.spec.id)))
    }

    pub fn apply(&self, cx: &Context, event: Event) -> Result<()> {
        cx.db.write(|db| tasks::apply(db, self.entry.handle, event)).map(drop)
    }
}
