//! Checks all that a new root agent needs, makes its place, and registers it together with its first run.
//!
//! So the agent is live from the moment that anyone can see it. Until then, its [`Footprint`] says what to take back.

use serde::{Deserialize, Serialize};

use super::attach::Attachments;
use super::footprint::{self, Footprint};
use crate::config::{Workspace, process};
use crate::context::{Context, Lock};
use crate::conversation::{self, FirstPrompt};
use crate::job::{confines, mcp};
use crate::model::environment::Environment;
use crate::model::error::{Result, bail};
use crate::model::facts::{Confines, Place, Registration, Run, Setup};
use crate::model::handle::{Handle, Kind};
use crate::model::limits::{TEXT_BYTES, require_text};
use crate::model::name::{AgentName, RoleName, TaskId};
use crate::model::options::Start;
use crate::model::progress::Supervisor;
use crate::model::provider::Role;
use crate::model::spend::Budget;
use crate::model::text::title;
use crate::store::agents::{self, NewRoot};
use crate::store::runs::{self, Begun, Wake};
use crate::store::{self, handles};
use crate::verbs::once::{Step, Stored};
use crate::verbs::workspaces::engines::{self, Chosen};
use crate::verbs::workspaces::prepare;
use crate::work::place::Wanted;
use crate::work::ports::Ports;
use crate::work::tasks::claims::{self, Joining};
use crate::work::tasks::{LoadedTask, backlog};
use crate::work::{checkpoints, worktree};

/// Who wants the agent.
pub enum Occasion {
    Start,
    Fork(Box<Source>),
    Fan,
    Fleet(Supervisor),
}

/// What a fork takes from another agent.
pub struct Source {
    pub agent: Registration,
    pub point: Option<ForkPoint>,
    /// The checkpoint whose files the fork gets.
    pub files: Option<store::checkpoints::Entry>,
}

pub struct ForkPoint {
    pub version: String,
    pub last_entry: u32,
}

/// A new agent that is in the database with its first run, whose unit has yet to be started.
#[derive(Serialize, Deserialize)]
pub struct Registered {
    pub agent: Handle,
    pub run: Run,
    pub notices: Vec<String>,
    /// The names of the caller's variables that the agent does not get.
    pub withheld: Vec<String>,
    /// Whether the project's `setup` runs before the conversation is made.
    pub has_setup: bool,
}

/// A Start that has passed its checks. Nothing has been made for it yet.
struct Checked {
    goal: String,
    wanted: Wanted,
    /// The instructions that stay in front of the model.
    pins: Vec<String>,
    attachments: Attachments,
    environment: Environment,
    workspace: Workspace,
    chosen: Chosen,
    notices: Vec<String>,
    withheld: Vec<String>,
}

/// Ends `step` by registering a new agent. After a failure, whatever was made for it is taken back.
pub fn register(
    cx: &Context,
    step: Step<'_>,
    goal: &str,
    occasion: &Occasion,
    options: Start,
) -> Result<Stored<Registered>> {
    let op = step.op.id;
    // A try that a crash cut short may have made a worktree or a claim.
    footprint::take_back(cx, op)?;
    let task = match &options.task {
        Some(task) => Some(LoadedTask::for_action(cx, step.op, task, options.directory.as_deref())?),
        None => None,
    };
    let checked = check(cx, goal, task.as_ref(), &options)?;

    let _name = options.name.as_ref().map(|name| cx.lock(Lock::Name(name.clone())));
    let name = free_name(cx, &checked.workspace, options.name.clone())?;
    let contested = checked.wanted.contested().filter(|_| task.is_none());
    let _directory = contested.map(|top| cx.lock(Lock::Directory(top.to_owned())));
    let footprint = cx.db.write(|db| {
        let agent = handles::mint(db, Kind::Agent)?;
        let footprint = match &task {
            Some(task) => Footprint::on_task(agent, task, matches!(occasion, Occasion::Fan)),
            None => Footprint::in_checkout(agent, &name, checked.wanted.checkout()),
        };
        footprint.keep(db, op)?;
        Ok(footprint)
    })?;
    let start = cx.lock(Lock::Start(footprint.agent));
    let new = NewAgent { footprint: &footprint, name, occasion, options: &options };
    let registered = new.make(cx, step, task, checked);
    drop(start);
    if registered.is_err()
        && let Err(cause) = footprint::take_back(cx, op)
    {
        log::warn!("A start that failed has left something behind: {cause}");
    }
    registered
}

fn check(cx: &Context, goal: &str, task: Option<&LoadedTask>, options: &Start) -> Result<Checked> {
    let goal = match task {
        Some(task) => format!("{}\n\n{goal}", task.spec.goal()).trim_end().to_owned(),
        None => goal.to_owned(),
    };
    require_text("goal", &goal, TEXT_BYTES)?;
    let wanted = match task {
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
        None => Wanted::check(cx, options.directory.as_deref(), options.worktree, options.base.clone())?,
    };
    let settings = cx.in_force();
    settings.require_some()?;
    let mut notices = Vec::from_iter(settings.trouble());
    let pins = wanted.instructions(cx, &mut notices)?;
    let attachments = Attachments::read(cx, wanted.top(), &options.attach)?;
    // A caller that sends no environment gets the server's, which is the user manager's.
    let mut environment = options.environment.clone().unwrap_or_default().completed_by(process::environment())?;
    environment.context()?;
    let withheld = cx.withhold_secrets(&mut environment, options.allow_env.clone());
    let workspace = prepare::for_new_agents(cx, options.workspace.as_ref())?;
    let mut chosen = engines::choose(cx, &workspace, wanted.top(), &environment, options)?;
    notices.append(&mut chosen.notices);
    Role::named(&prepare::ensure(cx, &workspace)?, &options.role.clone().unwrap_or_else(RoleName::worker))?;
    Ok(Checked { goal, wanted, pins, attachments, environment, workspace, chosen, notices, withheld })
}

struct NewAgent<'a> {
    footprint: &'a Footprint,
    name: String,
    occasion: &'a Occasion,
    options: &'a Start,
}

impl NewAgent<'_> {
    /// Makes the agent's place and its first prompt, and then ends `step` by storing the agent.
    fn make(
        self,
        cx: &Context,
        step: Step<'_>,
        task: Option<LoadedTask>,
        checked: Checked,
    ) -> Result<Stored<Registered>> {
        let Self { footprint, name, occasion, options } = self;
        let Checked { goal, wanted, mut pins, attachments, mut environment, workspace, chosen, mut notices, withheld } =
            checked;
        let handle = footprint.agent;
        let source = if let Occasion::Fork(source) = occasion { Some(source.as_ref()) } else { None };
        let goal = attachments.append_to(cx, handle, &goal)?;

        // The backlog stays locked until the agent is registered, so nobody sees the claim without its agent.
        let (task, backlog) = task.map(|task| task.locked(cx)).transpose()?.unzip();
        let mut place = match task.as_ref().zip(backlog.as_ref()) {
            Some((task, backlog)) => {
                let joining = match (footprint.attempt(), occasion) {
                    (Some(attempt), _) => Joining::Attempt(attempt),
                    (None, Occasion::Fleet(supervisor)) => Joining::Alone(*supervisor),
                    (None, _) => Joining::Alone(Supervisor::Operator),
                };
                claims::take(cx, backlog, task, handle, joining, &mut notices)?
            }
            None => wanted.prepare(cx, (handle, &name), &environment, &mut notices)?,
        };
        if let Some(Source { agent: source, files: Some(checkpoint), .. }) = source {
            place.target = source.place().and_then(|place| place.target.clone()).or(place.target);
            notices.extend(checkpoints::restore::rewind(cx, source, checkpoint, &place)?);
        }
        let has_setup = worktree::check_settings(cx, &place, &mut notices)?;
        let confines = confines::of_directory(cx, &place.directory, Some(&place.project))?;
        notices.extend(passed_over_settings(cx, &confines));
        notices.extend(mcp::named::notice(cx, &confines));

        let mut briefing = briefing(&place, task.as_ref().map(|task| &task.spec.id));
        if place.is_worktree()
            && let Some(ports) = Ports::of(cx, &place.checkout)?
        {
            ports.add_to(&mut environment);
            briefing += &format!(
                " Other agents share this machine, so listen only on the ports {ports}; $YOG_PORT is the first."
            );
        }
        pins.insert(0, briefing);
        let point = source.and_then(|source| source.point.as_ref());
        let (role, directory) = (options.role.clone(), place.directory.clone());
        let first = FirstPrompt { goal, name, role, from: point.map(|point| point.version.clone()), directory, pins };
        first.save(&cx.paths, handle)?;

        let Chosen { program, model, .. } = chosen;
        // A program's record shows the model that it really calls.
        let model_pinned = options.model.is_some() && program.is_none();
        let (effort, context, unattended) = (options.effort, environment.context()?, options.unattended);
        let setup =
            Setup { title: title(&first.goal), place, model, model_pinned, effort, program, context, unattended };
        step.commit(|db, op| {
            let (workspace, name) = (&workspace.name, &first.name);
            agents::insert_root(
                db,
                &NewRoot { handle, workspace, name, op: op.id, setup: &setup, environment: &environment },
            )?;
            if let Some(task) = &task {
                store::tasks::assign(db, handle, task.entry.handle)?;
            }
            store::policy::keep_confines(db, handle, &confines)?;
            store::ledger::set_budget(db, handle, Budget { usd: options.budget_usd, tokens: options.budget_tokens })?;
            if let Some((source, point)) = source.zip(point) {
                store::windows::copy(db, source.agent.handle, point.last_entry, handle)?;
            }
            footprint::forget(db, op.id)?;
            let Begun::New(run) = runs::begin(db, handle, Wake::Anyway)? else {
                bail!(Failed, "the new agent {handle} cannot be given a driver");
            };
            Ok(Registered { agent: handle, run, notices, withheld, has_setup })
        })
    }
}

/// Returns a notice for each folder whose settings do not hold for an agent in these confines.
fn passed_over_settings(cx: &Context, confines: &Confines) -> impl Iterator<Item = String> + use<> {
    confines::guards(cx, confines).passed_over.into_iter().map(|folder| {
        let folder = folder.display();
        format!("of the settings for {folder}, only `sandbox.hide` holds for an agent that starts outside it")
    })
}

/// Returns what stays in front of the model, before the project's own instructions.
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
