//! Start and Fork: each checks everything, then makes the agent's place, registers it and launches its first driver.

use std::borrow::Cow;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::attach::Attachments;
use super::read;
use crate::config::{Workspace, process};
use crate::context::{Context, Lock};
use crate::conversation::{self, Conversation, FirstPrompt};
use crate::job::confines;
use crate::lifecycle::drivers;
use crate::model::agent::Started;
use crate::model::error::{Result, bail};
use crate::model::facts::{Place, Registration, Setup};
use crate::model::handle::{Handle, Kind};
use crate::model::job::DETACH_AFTER;
use crate::model::limits::{TEXT_BYTES, require_text};
use crate::model::name::{AgentName, RoleName, TaskId};
use crate::model::op::Op;
use crate::model::options::{Fork, Start};
use crate::model::provider::Role;
use crate::model::spend::Budget;
use crate::model::task::Supervisor;
use crate::model::text::title;
use crate::registry::{find, survey};
use crate::store::agents::{self, NewRoot};
use crate::store::runs::{self, Begun, Wake};
use crate::store::{self, handles};
use crate::substrate::git::Checkout;
use crate::verbs::policy;
use crate::verbs::workspaces::{models, prepare};
use crate::work::place::{self, Wanted};
use crate::work::tasks::claims::{self, Joining};
use crate::work::tasks::{LoadedTask, backlog};
use crate::work::{checkpoints, worktree};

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

pub fn attempt(cx: &Context, op: &mut Op, [goal]: [&str; 1], options: Start) -> Result<Started> {
    begin(cx, op, goal, Occasion::Fan, options)
}

pub fn for_fleet(cx: &Context, op: &mut Op, [goal]: [&str; 1], options: Start) -> Result<Started> {
    begin(cx, op, goal, Occasion::Fleet(Supervisor::Fleet), options)
}

pub fn for_closing_fleet(cx: &Context, op: &mut Op, [goal]: [&str; 1], options: Start) -> Result<Started> {
    begin(cx, op, goal, Occasion::Fleet(Supervisor::ClosingFleet), options)
}

/// A new root agent that has another's conversation behind it, and its directory, environment and model.
pub fn fork(cx: &Context, op: &mut Op, [agent, goal]: [&str; 2], options: Fork) -> Result<Started> {
    let source = find::for_action(cx, op, agent)?;
    if options.turn.is_some()
        && (options.step.is_some() || options.directory.is_some() || options.worktree == Some(false))
    {
        bail!(InvalidArgs, "a fork from a turn gets a directory of its own, and has no step; leave those options out");
    }
    let source = if options.turn.is_some() { find::by_handle(cx, source.root)? } else { source };
    let files = options.turn.map(|turn| checkpoints::changes::before_turn(cx, &source, turn)).transpose()?;
    let from = match (&files, options.step) {
        (Some(checkpoint), _) => checkpoint.context.conversation.clone(),
        (None, Some(step)) => {
            let step = read::step_number(cx, &source, Some(step))?;
            Some(Conversation::required(&cx.paths, &source)?.version_at(step)?)
        }
        (None, None) => {
            Some(Conversation::required(&cx.paths, &source)?.version()?.ok_or_else(|| conversation::gone(&source))?)
        }
    };
    let workspace = Workspace::named(&cx.paths, &source.workspace);
    let from = from
        .map(|commit| conversation::workspace::last_entry_at(&workspace, &commit).map(|entry| (commit, entry)))
        .transpose()?;
    let is_sources = files.is_none() && options.directory.is_none();
    let (directory, base) = match (&files, &source.setup) {
        (Some(checkpoint), Some(setup)) => origin_of_worktree(&setup.place, checkpoint.context.head.as_deref()).unzip(),
        _ => (options.directory.or(survey::record(cx, &source)?.directory), None),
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
    op.set_agent(&agent);
    if let Some(run) = agent.run.as_ref().filter(|_| agent.id.is_none()) {
        op.unit = Some(run.unit.clone());
        drivers::launch(cx, &agent, Some(Begun::New(run.clone())))
            .or_else(|cause| place::abandon(cx, &agent, &cause.message).and(Err(cause)))?;
    }
    if matches!(occasion, Occasion::Start | Occasion::Fork { .. }) {
        let now = await_birth(cx, agent.handle, if sets_up { DETACH_AFTER } else { BIRTH_WAIT })?;
        match now
            .ending
            .and_then(|ending| ending.failure)
            .filter(|_| now.id.is_none() && !FirstPrompt::exists(&cx.paths, now.handle))
        {
            Some(failure) => bail!(Failed, "{failure}"),
            None => notices.extend(
                (sets_up && now.id.is_none()).then(|| "the project's setup is running; `yog job list` shows it".into()),
            ),
        }
    }
    let limits = policy::spend::limits_on(cx, &agent)?;
    let agent = survey::record(cx, &agent)?;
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
        .map(|task| LoadedTask::for_action(cx, op, task, options.directory.as_deref()))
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
            backlog::operator_environment(cx, &task.project, options.environment.clone())?;
            Wanted::check(cx, Some(&task.project.top), None, None)?
        }
        None => Wanted::check(cx, options.directory.as_deref(), options.worktree, options.base)?,
    };
    let mut pins = wanted.instructions(cx, notices)?;
    let attachments = Attachments::read(cx, &options.attach)?;
    // A caller that sends no environment gets the server's, which is the user manager's.
    let mut environment = options.environment.unwrap_or_default().completed_by(process::environment())?;
    *withheld = cx.withhold_secrets(&mut environment, options.allow_env);
    let workspace = prepare::for_new_agents(cx, options.workspace.as_ref())?;
    let role = options.role.clone().unwrap_or_else(RoleName::worker);
    let model = models::choose(cx, &workspace, &role, options.provider.as_ref(), options.model.as_deref())?;
    Role::named(&prepare::ensure(cx, &workspace)?, &role)?;

    let _name = options.name.as_ref().map(|name| cx.lock(Lock::Name(name.clone())));
    let name = free_name(cx, &workspace, options.name)?;
    let _place = wanted.contested().filter(|_| task.is_none()).map(|top| cx.lock(Lock::Directory(top.to_owned())));
    let task = task.map(|task| task.locked(cx)).transpose()?;
    let handle = cx.db.write(|db| handles::mint(db, Kind::Agent))?;
    let _start = cx.lock(Lock::Start(handle));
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
        FirstPrompt { goal: goal.to_owned(), name, role: options.role, from, directory: place.directory.clone(), pins };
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
            notices.extend(checkpoints::restore::rewind(cx, source, checkpoint, &setup.place)?);
        }
        *sets_up = worktree::check_settings(cx, &setup.place, notices)?;
        birth.save(&cx.paths, handle)?;
        let confines = confines::of_directory(cx, &setup.place.directory, Some(&setup.place.project))?;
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
        None => conversation::workspace::new_name(&taken),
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
