//! The verbs on tasks and fleets.

pub mod attempts;
pub mod claims;
pub mod close;
pub mod edit;
pub mod fleet;
pub mod gate;
pub mod read;

use std::path::Path;
use std::time::Duration;

use crate::config::process;
use crate::model::environment::Environment;
use crate::model::error::{Result, bail, error};
use crate::model::facts::Registration;
use crate::model::limits::{WORD_BYTES, require_text};
use crate::model::name::TaskId;
use crate::model::op::Op;
use crate::model::task::{Progress, TaskSpec};
use crate::model::text::quoted;
use crate::store::private;
use crate::store::tasks::{self, Entry};
use crate::substrate::balls::command::{BacklogLock, Line, Said};
use crate::substrate::balls::{Project, Store};
use crate::systemd::names;
use crate::verbs::confined::Confined;
use crate::verbs::{Context, place};

/// How long one `bl` may take, which only a remote that hangs makes it do.
const BL_TIME: Duration = Duration::from_secs(60);

/// A task as balls and yog have it at one moment.
pub struct Subject {
    pub project: Project,
    pub store: Store,
    pub spec: TaskSpec,
    pub entry: Entry,
}

/// The project that a directory is in.
pub fn project(cx: &Context, directory: Option<&Path>) -> Result<Project> {
    let directory = directory
        .ok_or_else(|| error!(InvalidArgs, "option `directory` is needed: it says which project this is for"))?;
    let directory = place::existing(directory)?;
    let outside = || {
        error!(
            InvalidArgs,
            "{} is not in a git repository, and tasks need one; name a project with -C, as `yog board --all` lists them",
            directory.display()
        )
    };
    Project::around(&cx.paths, &directory)?.ok_or_else(outside)
}

impl Subject {
    /// Takes an id, with or without its `bl-`, or a handle. Outside a repository, any project's task is found.
    pub fn find(cx: &Context, text: &str, directory: Option<&Path>) -> Result<Self> {
        if let Some(entry) =
            text.parse().ok().map(|handle| cx.db.read(|db| tasks::get(db, handle))).transpose()?.flatten()
        {
            return Self::of(cx, &entry.project, &entry.id);
        }
        let bare: TaskId = text.trim().trim_start_matches('[').trim_end_matches(']').parse()?;
        let lower = bare.as_str().to_ascii_lowercase();
        let ids = [Some(bare), lower.parse().ok(), format!("bl-{lower}").parse().ok()];
        let here =
            directory.map(|directory| Project::around(&cx.paths, &place::existing(directory)?)).transpose()?.flatten();
        let place = here.as_ref().map(|project| format!(" in {}", project.top.display())).unwrap_or_default();
        let mut found = Vec::new();
        for project in here.map_or_else(|| Project::all(&cx.paths), |project| vec![project]) {
            let Some(store) = project.store()? else { continue };
            let id = ids.iter().flatten().find(|id| store.is_open(id));
            let spec =
                id.into_iter().chain(ids.iter().flatten()).find_map(|id| store.spec(id).transpose()).transpose()?;
            found.extend(spec.map(|spec| (project, store, spec)));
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
        Self::enrolled(cx, project, store, spec)
    }

    pub fn of(cx: &Context, top: &Path, id: &TaskId) -> Result<Self> {
        let (project, missing) = (Project::at(&cx.paths, top), || {
            error!(NotFound, "there is no task {id} in {}; `yog board` shows them", top.display())
        });
        let store = project.store()?.ok_or_else(missing)?;
        let spec = store.spec(id)?.ok_or_else(missing)?;
        Self::enrolled(cx, project, store, spec)
    }

    fn enrolled(cx: &Context, project: Project, store: Store, spec: TaskSpec) -> Result<Self> {
        let known = cx.db.read(|db| tasks::find(db, &project.top, &spec.id))?;
        let entry = known.map_or_else(|| cx.db.write(|db| tasks::enrol(db, &project.top, &spec.id)), Ok)?;
        Ok(Self { project, store, spec, entry })
    }

    /// Finds the task that an action is about, and names it in the action's row.
    pub(super) fn for_action(cx: &Context, op: &mut Op, text: &str, directory: Option<&Path>) -> Result<Self> {
        Self::find(cx, text, directory).inspect(|task| task.concern(op))
    }

    fn concern(&self, op: &mut Op) {
        (op.task, op.cwd) = (Some(self.spec.id.clone()), Some(self.project.top.clone()));
    }

    fn again(&self, cx: &Context) -> Result<Self> {
        Self::of(cx, &self.project.top, &self.spec.id)
    }

    /// Waits for the project's turn, and reads the task as it is then.
    pub(super) fn locked(&self, cx: &Context) -> Result<(Self, BacklogLock)> {
        let backlog = self.project.lock_backlog(&cx.paths)?;
        Ok((self.again(cx)?, backlog))
    }

    pub(super) fn require_open(&self) -> Result<()> {
        if self.spec.closed {
            bail!(Refused, "task {} is closed; `yog task create` makes a new one", self.spec.id);
        }
        Ok(())
    }

    fn confined<'a>(&self, cx: &'a Context) -> Confined<'a> {
        Confined::of_project(cx, &self.project.top)
    }

    fn target(&self) -> Result<String> {
        self.project.target(&self.store, &self.spec)
    }

    fn at_work(&self, cx: &Context) -> Result<Vec<Registration>> {
        cx.db
            .read(|db| tasks::at_work(db, self.entry.handle))?
            .into_iter()
            .map(|agent| super::find::by_handle(cx, agent))
            .collect()
    }

    fn advance(&self, cx: &Context, change: impl FnOnce(&mut Progress)) -> Result<()> {
        cx.db.write(|db| tasks::advance(db, self.entry.handle, change)).map(drop)
    }
}

/// The name that `bl` records. Without one, it is the user's, as with their own `bl`.
fn actor(given: Option<&str>) -> Result<String> {
    let name = given.map(str::to_owned).or_else(process::user).unwrap_or_else(|| "unknown".into());
    require_text("actor", &name, WORD_BYTES)?;
    if name.contains(char::is_control) || name.trim() != name || name.starts_with('-') {
        bail!(InvalidArgs, "{} is not a name to act as; give a plain one", quoted(&name));
    }
    Ok(name)
}

/// The caller's variables, with their git identity. They are kept for every later `bl`, which may need their ssh agent.
pub(super) fn operator_environment(cx: &Context, project: &Project, given: Option<Environment>) -> Result<Environment> {
    let file = cx.paths.project_file(&project.top, "environment");
    let is_given = given.is_some();
    let mut environment = given.unwrap_or_default().completed_by(process::environment())?;
    if !is_given {
        environment = environment.without_git();
    }
    for (name, value) in project.checkout()?.identity() {
        environment.0.entry(name.into()).or_insert(value);
    }
    if is_given {
        private::keep_environment(&file, &environment)?;
    }
    Ok(environment)
}

fn bl(cx: &Context, backlog: &BacklogLock, line: &Line) -> Result<Said> {
    let kept = private::kept_environment(&cx.paths.project_file(&backlog.project.top, "environment"));
    let environment = kept.map_or_else(|| operator_environment(cx, &backlog.project, None), Ok)?;
    // A `bl` that is killed halfway leaves the store's files unlike its last commit, so it must outlive the server.
    // Without a scope it still works.
    backlog.run(line, &environment, &|process| drop(cx.systemd.adopt(&names::bl(process), process, BL_TIME)))
}

/// The line in a commit of the store by which a repeat after a crash finds its own change.
fn stamp(op: &Op) -> String {
    format!("Through yog, in op {}", op.id)
}

/// Puts what `bl` said into the row, and returns what the caller should know of it.
fn report(op: &mut Op, said: Said) -> Vec<String> {
    let notice = said
        .missed_remote()
        .then(|| "the backlog's remote cannot be reached, so the change is only on this machine for now".to_owned());
    [op.stdout, op.stderr] = [said.stdout, said.stderr].map(|text| Some(text).filter(|text| !text.is_empty()));
    Vec::from_iter(notice)
}

/// The first use in a repository sets balls up. Without `--stealth`, that would push the backlog to `origin`.
fn set_up(cx: &Context, project: &Project) -> Result<BacklogLock> {
    if !project.checkout()?.has_commit() {
        bail!(Refused, "{} has no commit yet, and tasks need one; commit first", project.top.display());
    }
    let backlog = project.lock_backlog(&cx.paths)?;
    if !project.is_set_up() {
        bl(cx, &backlog, &Line::new(&["prime", "--stealth"]))?;
    }
    Ok(backlog)
}
