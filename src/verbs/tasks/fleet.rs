//! StartFleet and StopFleet, and the single steps that the server takes for a fleet.

use std::path::Path;

use super::close;
use crate::config::Workspace;
use crate::context::{Context, Lock};
use crate::model::agent::Agent;
use crate::model::delivery::RefusalKind;
use crate::model::environment::Environment;
use crate::model::error::{Result, bail};
use crate::model::handle::Handle;
use crate::model::health::Done;
use crate::model::limits::MOST_AGENTS;
use crate::model::name::{RoleName, TaskId, WorkspaceName};
use crate::model::op::{Op, Verb};
use crate::model::options::{self, CloseTask, OfTask, Paging, Plain, StartFleet};
use crate::model::provider::ModelChoice;
use crate::model::task::{Fleet, Stage, Supervisor};
use crate::model::text::count;
use crate::model::time::Usec;
use crate::provider::spending;
use crate::store::ledger::{Account, Purpose};
use crate::store::tasks::{self, Entry};
use crate::store::{Connection, jobs, private};
use crate::substrate::balls::Project;
use crate::substrate::balls::command::Line;
use crate::verbs::action::{self, Action};
use crate::verbs::agents::{start, steer};
use crate::verbs::workspaces::{models, prepare};
use crate::work::tasks::backlog::{bl, operator_environment, set_up};
use crate::work::{self, existing_directory};

/// Who asked, in the rows of what a fleet does.
pub const CLIENT: &str = "fleet";

/// A second call changes the fleet, ends its pause, and gives the tasks that never started their tries back.
pub fn start(cx: &Context, op: &mut Op, _: [&str; 0], options: StartFleet) -> Result<Fleet> {
    let StartFleet { directory, cap, auto_close, workspace, model, budget_usd, environment, allow_env } = options;
    let Some(cap @ 1..=MOST_AGENTS) = cap else {
        bail!(InvalidArgs, "option `cap` is needed: how many agents may run at once, from 1 to {MOST_AGENTS}");
    };
    let project = work::tasks::project(cx, directory.as_deref())?;
    op.cwd = Some(project.top.clone());
    let home = prepare::for_new_agents(cx, workspace.as_ref())?;
    models::choose(cx, &home, &RoleName::worker(), None, model.as_deref())?;
    let mut environment = operator_environment(cx, &project, environment)?;
    drop(set_up(cx, &project)?);
    private::keep_environment(&cx.paths.project_file(&project.top, "fleet"), &environment)?;
    cx.withhold_secrets(&mut environment, allow_env);

    let _pass = cx.lock(Lock::Fleet(project.top.to_owned()));
    let is_unchecked =
        cx.config().project(&cx.paths, &project.top).gate.is_empty() && !project.checkout()?.has_pre_commit_hook();
    let (project, notices) = (project.top, Vec::new());
    let mut fleet =
        Fleet { project, cap, auto_close, workspace, model, budget_usd, paused_by: None, why: None, notices };
    cx.db.write(|db| {
        let paused_by = tasks::fleet(db, &fleet.project)?.and_then(|(before, _)| before.paused_by);
        for entry in kept_by_fleet(db, &fleet.project)? {
            let agents = tasks::at_work(db, entry.handle)?;
            tasks::advance(db, entry.handle, |progress| {
                progress.supervisor = fleet.supervisor();
                if matches!(progress.stage, Stage::Stuck { .. }) && agents.iter().all(|agent| Some(*agent) == paused_by)
                {
                    (progress.stage, progress.failures) =
                        (Stage::Retry { due: Usec::now(), why: "the fleet was started again".into() }, 0);
                }
            })?;
        }
        tasks::put_fleet(db, &fleet, &environment)
    })?;
    op.summary = format!("Started the fleet of {}, with up to {}", fleet.project.display(), count(cap, "agent"));
    op.summary.extend(auto_close.then_some(", delivering finished work"));
    if auto_close && is_unchecked {
        fleet.notices.push(format!(
            "nothing will check this work before it is delivered: there is no pre-commit hook. Name your tests as \
             `projects.PATH.gate` in {}, where PATH is {}",
            cx.paths.config_file().display(),
            fleet.project.display()
        ));
        op.stdout = Some(fleet.notices.join("\n"));
    }
    Ok(fleet)
}

/// The fleet's agents go on, and come to the operator for review. Outside a repository this means the only fleet.
pub fn stop(cx: &Context, op: &mut Op, _: [&str; 0], options: OfTask) -> Result<Done> {
    let here = options
        .directory
        .map(|directory| Project::around(&cx.paths, &existing_directory(&directory)?))
        .transpose()?
        .flatten();
    let mut fleets = cx.db.read(tasks::fleets)?;
    fleets.retain(|fleet| here.as_ref().is_none_or(|project| project.top == fleet.project));
    let project = match &fleets[..] {
        [fleet] => &fleet.project,
        [] => bail!(NotFound, "no fleet runs here; `yog fleet list` shows those that do"),
        _ => bail!(Ambiguous, "several fleets run; name a project with -C, as `yog fleet list` shows them"),
    };
    op.cwd = Some(project.clone());
    // A start that is under way has to finish first, so that its task is handed over too.
    let _pass = cx.lock(Lock::Fleet(project.to_owned()));
    cx.db.write(|db| {
        let paused_by = tasks::fleet(db, project)?.and_then(|(fleet, _)| fleet.paused_by);
        for entry in kept_by_fleet(db, project)? {
            let tells_of_pause = tasks::at_work(db, entry.handle)?.iter().any(|agent| Some(*agent) == paused_by);
            tasks::advance(db, entry.handle, |progress| {
                (progress.supervisor, progress.failures, progress.returns) = (Supervisor::Operator, 0, 0);
                let is_about_fleet = match progress.stage {
                    Stage::Retry { .. } => true,
                    Stage::Stuck { .. } => tells_of_pause,
                    _ => false,
                };
                if is_about_fleet || progress.claimed_as.is_none() {
                    progress.stage = Stage::Working;
                }
            })?;
        }
        tasks::remove_fleet(db, project)
    })?;
    let _ = std::fs::remove_file(cx.paths.project_file(project, "fleet"));
    op.summary =
        format!("Stopped the fleet of {}; its running agents go on, and then wait for review", project.display());
    Ok(op.done())
}

pub fn list(cx: &Context, _: [&str; 0], options: Paging) -> Result<Vec<Fleet>> {
    options.apply(cx.db.read(tasks::fleets)?, |fleet| fleet.project.display().to_string())
}

pub fn kept_by_fleet(db: &Connection, project: &Path) -> Result<Vec<Entry>> {
    Ok(tasks::in_progress(db)?
        .into_iter()
        .filter(|entry| entry.project == project && entry.progress.supervisor != Supervisor::Operator)
        .collect())
}

/// A fleet with what it takes to act for it.
pub struct Steps<'a> {
    cx: &'a Context,
    pub fleet: Fleet,
    /// After a reboot, without the variables that look secret.
    environment: Environment,
    allow_env: Vec<String>,
}

impl<'a> Steps<'a> {
    pub fn of(cx: &'a Context, project: &Path) -> Result<Option<Self>> {
        Ok(cx.db.read(|db| tasks::fleet(db, project))?.map(|(fleet, filtered)| Self {
            cx,
            fleet,
            allow_env: filtered.0.keys().cloned().collect(),
            environment: private::kept_environment(&cx.paths.project_file(project, "fleet")).unwrap_or(filtered),
        }))
    }

    /// Why no agent could make a model call now.
    pub fn obstacle(&self) -> Result<Option<String>> {
        let workspace =
            Workspace::named(&self.cx.paths, &self.fleet.workspace.clone().unwrap_or_else(WorkspaceName::home));
        match models::choose(self.cx, &workspace, &RoleName::worker(), None, self.fleet.model.as_deref()) {
            Ok(ModelChoice { provider, model, .. }) => self.cx.db.read(|db| {
                spending::obstacle(
                    db,
                    Account { purpose: Purpose::Agent, agent: None, provider: &provider, model: &model },
                )
            }),
            Err(cause) => Ok(Some(cause.message)),
        }
    }

    /// Fetches a shared backlog.
    pub fn sync(&self) -> Result<()> {
        let backlog = Project::at(&self.cx.paths, &self.fleet.project).lock_backlog(&self.cx.paths)?;
        if bl(self.cx, &backlog, &Line::new(&["sync"]))?.missed_remote() {
            bail!(Failed, "the backlog's remote cannot be reached, so another machine could claim the same task");
        }
        Ok(())
    }

    pub fn start(&self, task: &TaskId) -> Result<()> {
        let Fleet { project, workspace, model, budget_usd, .. } = self.fleet.clone();
        let (task, directory, environment) = (Some(task.to_string()), Some(project), Some(self.environment.clone()));
        let options = options::Start {
            task,
            directory,
            workspace,
            model,
            budget_usd,
            environment,
            allow_env: self.allow_env.clone(),
            ..Default::default()
        };
        let start: Action<1, _, _> = if self.fleet.auto_close { start::for_closing_fleet } else { start::for_fleet };
        action::call(self.cx, Verb::AgentStart, CLIENT, [""], &options, start).map(drop)
    }

    /// The same agent goes on, with what it has done so far.
    pub fn retry(&self, agent: &Agent) -> Result<()> {
        let (cx, handle) = (self.cx, agent.handle.as_str());
        let smaller = "Your reply was cut off at the output limit. Go on, in smaller steps.";
        match agent.truncated {
            true => action::call(
                cx,
                Verb::AgentMessage,
                CLIENT,
                [handle, smaller],
                &options::Message::default(),
                steer::message,
            )
            .map(drop),
            false => action::call(cx, Verb::AgentNudge, CLIENT, [handle], &Plain {}, steer::nudge).map(drop),
        }
    }

    pub fn close(&self, entry: &Entry) -> Result<()> {
        let options = CloseTask {
            environment: Some(self.environment.clone()),
            allow_env: self.allow_env.clone(),
            ..Default::default()
        };
        action::call(self.cx, Verb::TaskClose, CLIENT, [entry.handle.as_str()], &options, close::for_fleet).map(drop)
    }

    /// Tells the agent why its work was not delivered.
    pub fn hand_back(&self, entry: &Entry, agent: Handle, why: &str) -> Result<()> {
        let gate = entry.progress.job.map(|job| self.cx.db.read(|db| jobs::find(db, job))).transpose()?.flatten();
        let (key, end) = gate.map(|gate| (gate.exit_op, gate.end)).unzip();
        let end = end.flatten();
        let advice = match end.as_ref().and_then(|end| RefusalKind::of_status(end.exit)) {
            Some(RefusalKind::Conflict) => {
                "Resolve each conflict so that both changes survive, `git add` the files, run the tests"
            }
            _ => "Fix the cause, and leave the checks as they are",
        };
        let output = end.map(|end| end.output.for_model()).unwrap_or_default();
        let text = format!(
            "Task {} was not delivered: {why}.\n\n{output}\n{advice}, and end your turn. It is then tried again.",
            entry.id
        );
        let once = action::Once(format!("return {}", key.unwrap_or(agent)), options::Message::default());
        action::call(self.cx, Verb::AgentMessage, CLIENT, [agent.as_str(), &text], &once, steer::message).map(drop)
    }

    /// For an error that every agent would get. The one that got it first carries the news to the operator.
    pub fn pause(&mut self, entry: &Entry, agent: Handle, failure: &str) -> Result<()> {
        let why = format!("the fleet is paused until this agent goes on, or `yog fleet start` is run again: {failure}");
        let mut op = self.cx.new_op(Verb::FleetPause, CLIENT)?;
        (op.cwd, op.task, op.agent) = (Some(entry.project.clone()), Some(entry.id.clone()), Some(agent));
        op.summary = format!("Paused the fleet of {}: {failure}", entry.project.display());
        self.cx.db.write(|db| {
            tasks::advance(db, entry.handle, |progress| progress.stage = Stage::Stuck { at: Usec::now(), why })
        })?;
        self.set_hold(Some(agent), Some(format!("it is paused, because of agent {agent}: {failure}")))?;
        self.cx.record(op)
    }

    pub fn set_hold(&mut self, paused_by: Option<Handle>, why: Option<String>) -> Result<()> {
        if (paused_by, &why) == (self.fleet.paused_by, &self.fleet.why) {
            return Ok(());
        }
        (self.fleet.paused_by, self.fleet.why) = (paused_by, why.clone());
        self.cx.db.write(|db| {
            tasks::change_fleet(db, &self.fleet.project, |fleet| (fleet.paused_by, fleet.why) = (paused_by, why))
        })
    }
}
