//! Start and Fork: each checks everything, then makes the agent's place, registers it and launches its first driver.

use std::borrow::Cow;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::attach::Attachments;
use super::place::Wanted;
use super::tasks::claims::{self, Joining};
use super::tasks::{self, Subject};
use super::{Context, checkpoints, find, launch, policy, read, survey, workspaces, worktree};
use crate::config::process;
use crate::model::agent::Started;
use crate::model::error::{Result, bail, error};
use crate::model::facts::{Place, Registration, Setup};
use crate::model::handle::{Handle, Kind};
use crate::model::job::DETACH_AFTER;
use crate::model::limits::{TEXT_BYTES, require_text};
use crate::model::name::{AgentName, RoleName, TaskId};
use crate::model::op::Op;
use crate::model::options::{Fork, Start};
use crate::model::spend::Budget;
use crate::model::task::Supervisor;
use crate::model::text::title;
use crate::store::agents::{self, NewRoot};
use crate::store::runs::{self, Wake};
use crate::store::{self, handles};
use crate::substrate::git::Checkout;
use crate::substrate::litany::birth::Birth;
use crate::substrate::litany::repo::Repo;
use crate::substrate::litany::{self, Workspace};
use crate::verbs::models;

/// litany makes an agent in a fraction of this. Start waits for it, so that the record has the agent's id.
const BIRTH_WAIT: Duration = Duration::from_secs(1);

/// What the caller is told beside the record.
#[derive(Default)]
struct Remarks {
    notices: Vec<String>,
    withheld: Vec<String>,
    /// The project's `setup` runs before litany makes the agent.
    sets_up: bool,
}

/// Who wants the agent.
enum Occasion {
    Start,
    Fork {
        source: Box<Registration>,
        /// The commit of the source's conversation, and the number of its last entry. A first turn has none behind it.
        from: Option<(String, u32)>,
        /// The checkpoint whose files the fork gets.
        files: Option<Box<store::checkpoints::Entry>>,
    },
    Fan,
    Fleet(Supervisor),
}

pub fn start(cx: &Context, op: &mut Op, [goal]: [&str; 1], options: Start) -> Result<Started> {
    begin(cx, op, goal, Occasion::Start, options)
}

pub(super) fn attempt(cx: &Context, op: &mut Op, [goal]: [&str; 1], options: Start) -> Result<Started> {
    begin(cx, op, goal, Occasion::Fan, options)
}

pub(super) fn for_fleet(cx: &Context, op: &mut Op, [goal]: [&str; 1], options: Start) -> Result<Started> {
    begin(cx, op, goal, Occasion::Fleet(Supervisor::Fleet), options)
}

pub(super) fn for_closing_fleet(cx: &Context, op: &mut Op, [goal]: [&str; 1], options: Start) -> Result<Started> {
    begin(cx, op, goal, Occasion::Fleet(Supervisor::ClosingFleet), options)
}

/// A new root agent that has another's conversation behind it, and its directory, environment and model.
pub fn fork(cx: &Context, op: &mut Op, [agent, goal]: [&str; 2], options: Fork) -> Result<Started> {
    let source = find::subject(cx, op, agent)?;
    if options.turn.is_some()
        && (options.step.is_some() || options.directory.is_some() || options.worktree == Some(false))
    {
        bail!(InvalidArgs, "a fork from a turn gets a directory of its own, and has no step; leave those options out");
    }
    let source = if options.turn.is_some() { find::by_handle(cx, source.root)? } else { source };
    let files = options.turn.map(|turn| checkpoints::read::before_turn(cx, &source, turn)).transpose()?;
    let from = match (&files, options.step) {
        (Some(checkpoint), _) => checkpoint.context.conversation.clone(),
        (None, Some(step)) => Some(read::step_record(cx, &source, Some(step))?.commit().ok_or_else(|| {
            error!(Refused, "step {step} did not succeed, so litany kept no commit for it; choose another")
        })?),
        (None, None) => Some(format!("agents/{}", find::id_of(&source)?)),
    };
    let repo = Repo::open(&Workspace::named(&cx.paths, &source.workspace))?;
    let from = from.map(|commit| repo.last_entry_at(&commit).map(|entry| (commit, entry))).transpose()?;
    let is_sources = files.is_none() && options.directory.is_none();
    let (directory, base) = match (&files, &source.setup) {
        (Some(checkpoint), Some(setup)) => origin_of_worktree(&setup.place, checkpoint.context.head.as_deref()).unzip(),
        _ => (options.directory.or(survey::agent(cx, &source)?.member.record.directory), None),
    };
    if let Some(gone) = directory.as_ref().filter(|directory| is_sources && !directory.exists()) {
        let (agent, gone) = (source.handle, gone.display());
        bail!(InvalidArgs, "agent {agent} no longer has its directory {gone}; fork it with --turn N, or with -C DIR");
    }
    let environment = cx.db.read(|db| agents::environment(db, source.root))?;
    let pinned =
        source.setup.as_ref().filter(|setup| setup.model_pinned && options.model.is_none()).map(|setup| &setup.model);
    let options = Start {
        workspace: Some(source.workspace.clone()),
        directory,
        worktree: options.worktree.filter(|_| files.is_none()),
        base,
        task: None,
        name: options.name,
        role: options.role,
        provider: pinned.map(|choice| choice.provider.clone()),
        model: options.model.or(pinned.map(|choice| choice.model.clone())),
        // It was filtered when the source started.
        allow_env: environment.iter().flat_map(|environment| environment.0.keys().cloned()).collect(),
        environment,
        budget_usd: source.budget.usd,
        budget_tokens: source.budget.tokens,
        effort: source.setup.as_ref().and_then(|setup| setup.effort),
        attach: Vec::new(),
    };
    let handle = source.handle;
    let started =
        begin(cx, op, goal, Occasion::Fork { source: source.into(), from, files: files.map(Box::new) }, options)?;
    op.summary = format!("Forked agent {handle} as {}: {}", started.agent.handle, started.agent.title);
    Ok(started)
}

/// The directory and the commit from which to make a worktree like `place` with HEAD at `head`.
///
/// Nothing where git has no commit to start from. The fork then gets a scratch directory.
fn origin_of_worktree(place: &Place, head: Option<&str>) -> Option<(PathBuf, String)> {
    let main = Checkout::at(&place.project).ok()?;
    let commit = main.commit_named(head?).ok().or_else(|| main.head())?;
    Some((place.project.join(place.directory.strip_prefix(&place.checkout).ok()?), commit))
}

fn begin(cx: &Context, op: &mut Op, goal: &str, occasion: Occasion, options: Start) -> Result<Started> {
    let mut remarks = Remarks::default();
    let agent = match cx.db.read(|db| agents::started_by(db, op.id))? {
        Some(agent) => agent,
        None => create(cx, op, goal, &occasion, options, &mut remarks)?,
    };
    let Remarks { mut notices, withheld, sets_up } = remarks;
    find::concern(op, &agent);
    if let Some(run) = agent.run.as_ref().filter(|_| agent.id.is_none()) {
        op.unit = Some(run.unit.clone());
        if !cx.systemd.exists(&run.unit)? {
            launch::start_unit(cx, &agent, run)
                .or_else(|cause| worktree::abandon(cx, &agent, &cause.message).and(Err(cause)))?;
        }
    }
    if matches!(occasion, Occasion::Start | Occasion::Fork { .. }) {
        let now = await_birth(cx, agent.handle, if sets_up { DETACH_AFTER } else { BIRTH_WAIT })?;
        match now
            .ending
            .and_then(|ending| ending.failure)
            .filter(|_| now.id.is_none() && !cx.paths.birth(now.handle).exists())
        {
            Some(failure) => bail!(Failed, "{failure}"),
            None => notices.extend(
                (sets_up && now.id.is_none()).then(|| "the project's setup is running; `yog job list` shows it".into()),
            ),
        }
    }
    let limits = policy::spend::limits_on(cx, &agent)?;
    let agent = survey::agent(cx, &agent)?.member.record;
    op.summary = format!("Started agent {}: {}", agent.handle, agent.title);
    op.stdout = (!notices.is_empty()).then(|| notices.join("\n"));
    Ok(Started { agent, notices, withheld, limits })
}

/// Registers the agent together with its first run, so that it is live from the moment that anyone can see it.
fn create(
    cx: &Context,
    op: &mut Op,
    goal: &str,
    occasion: &Occasion,
    options: Start,
    Remarks { notices, withheld, sets_up }: &mut Remarks,
) -> Result<Registration> {
    let task = options
        .task
        .as_ref()
        .map(|task| Subject::for_action(cx, op, task, options.directory.as_deref()))
        .transpose()?;
    let goal = &*task
        .as_ref()
        .map_or(Cow::from(goal), |task| format!("{}\n\n{goal}", task.spec.goal()).trim_end().to_owned().into());
    require_text("goal", goal, TEXT_BYTES)?;
    let wanted = match &task {
        Some(_) if options.worktree == Some(false) => {
            bail!(InvalidArgs, "a task is always worked on in its own worktree")
        }
        Some(_) if options.base.is_some() => {
            bail!(InvalidArgs, "a task's worktree starts from the branch that it is delivered to; leave the base out")
        }
        Some(task) => {
            tasks::operator_environment(cx, &task.project, options.environment.clone())?;
            Wanted::check(cx, Some(&task.project.top), None, None)?
        }
        None => Wanted::check(cx, options.directory.as_deref(), options.worktree, options.base)?,
    };
    let mut pins = wanted.instructions(cx, notices)?;
    let attachments = Attachments::read(cx, &options.attach)?;
    // A caller that sends no environment gets the server's, which is the user manager's.
    let mut environment = options.environment.unwrap_or_default().completed_by(process::environment())?;
    *withheld = cx.withhold_secrets(&mut environment, options.allow_env);
    let workspace = workspaces::for_new_agents(cx, options.workspace.as_ref())?;
    let role = options.role.clone().unwrap_or_else(RoleName::worker);
    let model = models::choose(cx, &workspace, &role, options.provider.as_ref(), options.model.as_deref())?;
    workspaces::ensure(cx, &workspace)?.role(&role)?;

    let _name = options.name.as_ref().map(|name| cx.exclusive("name", name));
    let name = free_name(cx, &workspace, options.name)?;
    let _place = wanted.contested().filter(|_| task.is_none()).map(|top| cx.exclusive("directory", top.display()));
    let task = task.map(|task| task.locked(cx)).transpose()?;
    let handle = cx.db.write(|db| handles::mint(db, Kind::Agent))?;
    let _start = cx.exclusive("start of", handle);
    let goal = &attachments.after(cx, handle, goal)?;
    let mut place = match &task {
        Some((task, backlog)) => claims::take(cx, backlog, task, handle, occasion.joining(), notices)?,
        None => wanted.prepare(cx, (handle, &name), &environment, notices)?,
    };
    if let Occasion::Fork { source, files: Some(_), .. } = occasion {
        place.target = source.setup.as_ref().and_then(|setup| setup.place.target.clone()).or(place.target);
    }
    pins.insert(0, briefing(&place, task.as_ref().map(|(task, _)| &task.spec.id)));
    let from = if let Occasion::Fork { from: Some((commit, _)), .. } = occasion { Some(commit.clone()) } else { None };
    let birth =
        Birth { goal: goal.to_owned(), name, role: options.role, from, directory: place.directory.clone(), pins };
    let setup =
        Setup { title: title(goal), place, model, model_pinned: options.model.is_some(), effort: options.effort };
    let root = NewRoot {
        handle,
        workspace: &workspace.name,
        name: &birth.name,
        op: op.id,
        setup: &setup,
        environment: &environment,
    };
    let mut register = || {
        if let Occasion::Fork { source, files: Some(checkpoint), .. } = occasion {
            notices.extend(checkpoints::undo::rewind(cx, source, checkpoint, &setup.place)?);
        }
        *sets_up = worktree::check_settings(cx, &setup.place, notices)?;
        birth.save(&cx.paths.birth(handle))?;
        let confines = policy::sandbox::confines_of(cx, &setup.place.directory, Some(&setup.place.project))?;
        cx.db.write(|db| {
            agents::insert_root(db, &root)?;
            task.iter().try_for_each(|(task, _)| store::tasks::assign(db, handle, task.entry.handle))?;
            store::policy::keep_confines(db, handle, &confines)?;
            store::ledger::set_budget(db, handle, Budget { usd: options.budget_usd, tokens: options.budget_tokens })?;
            if let Occasion::Fork { source, from: Some((_, entry)), .. } = occasion {
                store::windows::copy(db, source.handle, *entry, handle)?;
            }
            runs::begin(db, handle, Wake::Anyway)
        })
    };
    let Err(cause) = register() else { return find::by_handle(cx, handle) };
    if setup.place.is_worktree() && (task.is_none() || matches!(occasion, Occasion::Fan)) {
        worktree::discard_unused(&setup.place)?;
    }
    task.iter().try_for_each(|(task, backlog)| claims::undo(cx, backlog, task)).and(Err(cause))
}

/// What stays in front of the model, before the project's own instructions.
fn briefing(place: &Place, task: Option<&TaskId>) -> String {
    let text =
        format!("Your commands and file tools start in {}. That is where your work goes.", place.directory.display());
    let Some(task) = task else {
        return match place.branch.as_ref().filter(|_| place.is_worktree()) {
            Some(branch) => format!(
                "{text} It is a git worktree of your own. Stay on its branch, {branch}: the operator merges all that \
                 is there, committed or not."
            ),
            None => text,
        };
    };
    format!(
        "{text} It is the git worktree of task {task}. When you end your turn, all that is in it, committed or not, \
         goes to review and is then delivered for you. Stay on its branch, and do not push or close the task."
    )
}

impl Occasion {
    fn joining(&self) -> Joining {
        match self {
            Self::Fan => Joining::Attempt,
            Self::Fleet(supervisor) => Joining::Alone(*supervisor),
            Self::Start | Self::Fork { .. } => Joining::Alone(Supervisor::Operator),
        }
    }
}

fn free_name(cx: &Context, workspace: &Workspace, wanted: Option<AgentName>) -> Result<String> {
    let taken = cx.db.read(|db| agents::names(db, &workspace.name))?;
    match wanted {
        Some(name) if taken.contains(name.as_str()) => {
            bail!(Refused, "the workspace {} has an agent named {name}; choose another name", workspace.name)
        }
        Some(name) => Ok(name.to_string()),
        None => litany::mint_name(&taken),
    }
}

fn await_birth(cx: &Context, agent: Handle, wait: Duration) -> Result<Registration> {
    let deadline = Instant::now() + wait;
    while Instant::now() < deadline
        && find::by_handle(cx, agent).map(|agent| agent.id.is_none() && agent.run.is_some())?
    {
        std::thread::sleep(Duration::from_millis(10));
    }
    find::by_handle(cx, agent)
}
