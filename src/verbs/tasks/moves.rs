//! Carries out what a fleet has [planned](crate::model::fleet). Each move is one of the operator's own actions.
//!
//! A move is stored with its request id before it is made. So after a crash it is finished, and not made anew.

use std::collections::BTreeMap;
use std::path::Path;

use super::close;
use crate::config::{Workspace, process};
use crate::context::Context;
use crate::model::delivery::RefusalKind;
use crate::model::environment::Environment;
use crate::model::error::{Error, Result, bail};
use crate::model::facts::Registration;
use crate::model::fleet::{Move, Update};
use crate::model::handle::Handle;
use crate::model::name::{RoleName, TaskId, WorkspaceName};
use crate::model::op::{Op, Verb};
use crate::model::options::{self, CloseTask, Plain};
use crate::model::progress::{Event, Supervisor};
use crate::model::spend::{Budget, Usd};
use crate::model::task::Fleet;
use crate::provider::spending;
use crate::store::ledger::{self, Account, Purpose};
use crate::store::tasks::{self, Entry, PendingMove};
use crate::store::{Connection, agents, jobs, private, requests};
use crate::substrate::balls::Project;
use crate::substrate::balls::command::Line;
use crate::verbs::action::{Action, Caller, rows};
use crate::verbs::agents::{start, steer, stop};
use crate::verbs::workspaces::models;
use crate::work::code_remote::CodeRemote;
use crate::work::tasks::backlog::bl;
use crate::work::tasks::{LoadedTask, claims};

/// Who asked, in the rows of what a fleet does.
pub const CLIENT: &str = "fleet";

/// A fleet, with what it takes to act for it. Whoever changes anything through it holds the fleet's lock.
pub struct Mover<'a> {
    cx: &'a Context,
    pub fleet: Fleet,
    /// The operator's variables. After a reboot, those that look secret are missing.
    environment: Environment,
    allow_env: Vec<String>,
}

impl<'a> Mover<'a> {
    pub fn of(cx: &'a Context, project: &Path) -> Result<Option<Self>> {
        Ok(cx.db.read(|db| tasks::fleet(db, project))?.map(|(fleet, filtered)| Self {
            cx,
            fleet,
            allow_env: filtered.0.keys().cloned().collect(),
            environment: private::kept_environment(&cx.paths.project_file(project, "fleet")).unwrap_or(filtered),
        }))
    }

    /// Finishes the move that a crash cut short, if there is one.
    pub fn finish_pending(cx: &'a Context, project: &Path) -> Result<()> {
        let Some(pending) = cx.db.read(|db| tasks::pending_move(db, project))? else { return Ok(()) };
        let Some(mover) = Self::of(cx, project)? else { return Ok(()) };
        mover.finish(&pending).map(drop)
    }

    /// Says why no agent could start or make a model call now.
    pub fn obstacle(&self) -> Result<Option<String>> {
        let Self { cx, fleet, .. } = self;
        if let Err(cause) = cx.in_force().require_some() {
            return Ok(Some(cause.message));
        }
        let workspace = Workspace::named(&cx.paths, &fleet.workspace.clone().unwrap_or_else(WorkspaceName::home));
        let choice = match models::choose(cx, &workspace, &RoleName::worker(), None, fleet.model.as_deref()) {
            Ok(choice) => choice,
            Err(cause) => return Ok(Some(cause.message)),
        };
        let call = Account { purpose: Purpose::Agent, agent: None, provider: &choice.provider, model: &choice.model };
        cx.db.read(|db| match spending::of_fleet(db, fleet)? {
            Some(why) => Ok(Some(why)),
            None => spending::obstacle(db, call),
        })
    }

    /// Stores one of a plan's updates.
    pub fn update(&self, update: Update) -> Result<()> {
        let (cx, project) = (self.cx, &self.fleet.project);
        let set_hold = |db: &Connection, paused_by, why| {
            tasks::change_fleet(db, project, |fleet| {
                fleet.paused_by = paused_by;
                fleet.idle.clone_from(&why);
                fleet.why = why;
            })
        };
        let apply = |db: &Connection, id: &TaskId, event| {
            tasks::apply(db, tasks::register(db, project, id)?.handle, event).map(drop)
        };
        match update {
            Update::Task(id, event) => cx.db.write(|db| apply(db, &id, event)),
            Update::Hold(why) => cx.db.write(|db| set_hold(db, None, why)),
            Update::FreeSlot(id, root) => cx.db.write(|db| {
                if agents::tree(db, root)?.iter().any(|agent| agent.run.is_some()) {
                    return Ok(());
                }
                apply(db, &id, Event::LeftSlot)
            }),
            Update::End(why) => {
                let mut row = self.new_row(Verb::FleetStop)?;
                row.summary = format!("The fleet of {} has ended, since {why}", project.display());
                cx.db.write(|db| {
                    disband(cx, db, project)?;
                    requests::queue_row(db, &row)
                })?;
                rows::write_queued(cx);
                Ok(())
            }
            Update::Pause { task, agent, failure } => {
                let mut row = self.new_row(Verb::FleetPause)?;
                row.task = Some(task.clone());
                row.agent = Some(agent);
                row.summary = format!("Paused the fleet of {}: {failure}", project.display());
                cx.db.write(|db| {
                    set_hold(db, Some(agent), Some(format!("it is paused, because of agent {agent}: {failure}")))?;
                    apply(db, &task, Event::PausedFleet { failure })?;
                    requests::queue_row(db, &row)
                })?;
                rows::write_queued(cx);
                Ok(())
            }
        }
    }

    fn new_row(&self, verb: Verb) -> Result<Op> {
        let (cwd, context) = (Some(self.fleet.project.clone()), self.fleet.context.clone());
        Ok(Op { cwd, context, ..self.cx.new_op(verb, CLIENT)? })
    }

    /// Makes a move, and says whether it went without a failure. `claimant` is the task's, as the fleet saw it.
    pub fn make(&self, id: &TaskId, claimant: Option<String>, action: Move) -> Result<bool> {
        let pending = self.cx.db.write(|db| {
            let entry = tasks::register(db, &self.fleet.project, id)?;
            let request_id = format!("fleet {:016x}", process::random());
            let pending =
                PendingMove { request_id, task: entry.handle, action, failures: entry.progress.failures, claimant };
            tasks::set_pending_move(db, &self.fleet.project, Some(&pending))?;
            Ok(pending)
        })?;
        self.finish(&pending)
    }

    /// Makes a stored move, replaces it with its outcome in one transaction, and says whether it succeeded.
    fn finish(&self, pending: &PendingMove) -> Result<bool> {
        let cx = self.cx;
        let entry = cx.db.read(|db| tasks::get(db, pending.task))?;
        let events = entry.map(|entry| self.outcome(pending, &entry)).unwrap_or_default();
        let has_failed = events.iter().any(|event| matches!(event, Event::Failed { .. }));
        cx.db.write(|db| {
            for event in events {
                tasks::apply(db, pending.task, event)?;
            }
            tasks::set_pending_move(db, &self.fleet.project, None)
        })?;
        Ok(!has_failed)
    }

    /// Makes the move, and says what that means for its task.
    fn outcome(&self, pending: &PendingMove, entry: &Entry) -> Vec<Event> {
        let request_id = Some(pending.request_id.clone());
        let caller = Caller { client: CLIENT, context: self.fleet.context.as_ref(), request_id };
        let failed = |cause: Error| Event::Failed {
            why: cause.message,
            failures: pending.failures,
            policy: self.cx.config().fleet.retry_policy(),
        };
        match (self.ask(&caller, entry, &pending.action), &pending.action) {
            (Ok(()), Move::Start | Move::Close) => Vec::new(),
            (Ok(()), Move::Nudge(_) | Move::Continue(_)) => vec![Event::AgentWentOn],
            (Ok(()), Move::HandBack { .. }) => vec![Event::HandedBack],
            (Err(_), Move::Start) if self.has_lost_race(entry, pending.claimant.as_ref()) => vec![Event::LostRace],
            (Err(cause), Move::Start) => vec![Event::Adopted(self.fleet.supervisor()), failed(cause)],
            (Err(cause), _) => vec![failed(cause)],
        }
    }

    /// Calls the action that a move stands for.
    fn ask(&self, caller: &Caller<'_>, entry: &Entry, action: &Move) -> Result<()> {
        let cx = self.cx;
        let (environment, allow_env) = (Some(self.environment.clone()), self.allow_env.clone());
        let message = |agent: &Handle, text: &str| {
            let options = options::Message::default();
            caller.call(cx, Verb::AgentMessage, steer::message, [agent.as_str(), text], options).map(drop)
        };
        match action {
            Move::Start => {
                let Fleet { project, workspace, engine, model, budget_usd, auto_close, .. } = self.fleet.clone();
                let (task, directory) = (Some(entry.id.to_string()), Some(project));
                let options = options::Start {
                    task,
                    directory,
                    workspace,
                    engine,
                    model,
                    budget_usd,
                    environment,
                    allow_env,
                    ..Default::default()
                };
                let start: Action<1, _, _> = if auto_close { start::for_closing_fleet } else { start::for_fleet };
                caller.call(cx, Verb::AgentStart, start, [""], options).map(drop)
            }
            Move::Nudge(agent) => caller.call(cx, Verb::AgentNudge, steer::nudge, [agent.as_str()], Plain {}).map(drop),
            Move::Continue(agent) => {
                message(agent, "Your reply was cut off at the output limit. Go on, in smaller steps.")
            }
            Move::HandBack { agent, why } => message(agent, &self.why_not_delivered(entry, why)?),
            Move::Close => {
                let options = CloseTask { environment, allow_env, ..Default::default() };
                caller.call(cx, Verb::TaskClose, close::for_fleet, [entry.handle.as_str()], options).map(drop)
            }
        }
    }

    /// Returns the message that sends work back to its agent, with what its gate printed.
    fn why_not_delivered(&self, entry: &Entry, why: &str) -> Result<String> {
        let gate = entry.progress.job.map(|job| self.cx.db.read(|db| jobs::find(db, job))).transpose()?.flatten();
        let end = gate.and_then(|gate| gate.end);
        let advice = match end.as_ref().and_then(|end| RefusalKind::of_status(end.exit)) {
            Some(RefusalKind::Conflict) => {
                "Resolve each conflict so that both changes survive, `git add` the files, run the tests"
            }
            _ => "Fix the cause, and leave the checks as they are",
        };
        let (id, output) = (&entry.id, end.map(|end| end.output.for_model()).unwrap_or_default());
        Ok(format!(
            "Task {id} was not delivered: {why}.\n\n{output}\n{advice}, and end your turn. It is then tried again."
        ))
    }

    /// Whether a start failed because someone else has claimed or closed the task, which is no failure of the task.
    fn has_lost_race(&self, entry: &Entry, claimant_before: Option<&String>) -> bool {
        let project = Project::at(&self.cx.paths, &entry.project);
        if project.is_shared() {
            // If the remote cannot be reached, the fleet's own next sync says so.
            let _ = sync(self.cx, &project);
        }
        LoadedTask::of(self.cx, &entry.project, &entry.id).is_ok_and(|LoadedTask { spec, .. }| {
            spec.closed || (spec.claimant.is_some() && spec.claimant.as_ref() != claimant_before)
        })
    }
}

/// Fetches a shared backlog, and then the code that its closed tasks have delivered.
pub fn sync(cx: &Context, project: &Project) -> Result<()> {
    if project.is_shared() && bl(cx, &project.lock_backlog(&cx.paths)?, &Line::new(&["sync"]))?.missed_remote() {
        bail!(Failed, "the backlog's remote cannot be reached, so another machine could claim the same task");
    }
    let Some(remote) = CodeRemote::of(cx, &project.top) else { return Ok(()) };
    if let Some(branch) = project.checkout()?.branch() {
        remote.catch_up(&branch)?.require_level()?;
    }
    // Subtasks deliver to their parents' branches.
    let Some(store) = project.store()? else { return Ok(()) };
    let mut parents = store.open_specs()?;
    parents.retain(|spec| spec.subtasks.iter().any(|subtask| !store.is_open(subtask)));
    parents.sort_by(|a, b| a.rank().cmp(&b.rank()));
    parents.iter().try_for_each(|parent| remote.catch_up(&Project::branch(&parent.id)).map(drop))
}

/// Removes a fleet, and hands its tasks to the operator.
pub(super) fn disband(cx: &Context, db: &Connection, project: &Path) -> Result<()> {
    let _ = std::fs::remove_file(cx.paths.project_file(project, "fleet"));
    let fleet = tasks::fleet_settings(db, project)?;
    let paused_by = fleet.as_ref().and_then(|fleet| fleet.paused_by);
    let mut at_work = Vec::new();
    for entry in tasks::kept_by_fleet(db, project)? {
        let own = tasks::at_work(db, entry.handle)?;
        let paused_fleet = own.iter().any(|agent| Some(*agent) == paused_by);
        tasks::apply(db, entry.handle, Event::FleetStopped { paused_fleet })?;
        at_work.extend(own);
    }
    if let Some(total) = fleet.and_then(|fleet| fleet.total_budget_usd) {
        share_out(db, (total.0 - ledger::of_fleet(db, project)?.usd).max(0.0), &at_work)?;
    }
    tasks::remove_fleet(db, project)
}

/// Gives each agent that may go on by itself a budget of its own, so that together they spend at most `left`.
fn share_out(db: &Connection, left: f64, roots: &[Handle]) -> Result<()> {
    let in_turn = agents::in_mid_turn(db)?;
    let mut budgets = BTreeMap::new();
    for root in roots {
        // The end of a job that was left running wakes its agent.
        let may_go_on =
            |own: &&Registration| own.job.is_some() || in_turn.iter().any(|other| other.handle == own.handle);
        if let Some(agent) = agents::tree(db, *root)?.iter().find(may_go_on) {
            budgets.insert(*root, agent.budget);
        }
    }
    for (root, budget) in &budgets {
        let most = ledger::of_tree(db, *root)?.usd + left / budgets.len() as f64;
        let usd = Some(Usd(budget.usd.map_or(most, |own| own.0.min(most))));
        ledger::set_budget(db, *root, Budget { usd, ..*budget })?;
    }
    Ok(())
}

/// Lets go of a task that another program has closed, or whose claim it has taken away.
pub fn let_go_if_lost(cx: &Context, entry: &Entry) -> Result<()> {
    let (task, _backlog) = LoadedTask::of(cx, &entry.project, &entry.id)?.locked(cx)?;
    let progress = &task.entry.progress;
    let is_lost = task.spec.closed || (progress.claimed_as.is_some() && progress.claimed_as != task.spec.claimant);
    if !is_lost {
        return Ok(());
    }
    // Another machine may be at the same work by now, so a fleet's agents do not go on.
    if progress.supervisor != Supervisor::Operator {
        for agent in task.at_work(cx)? {
            let caller =
                Caller { client: CLIENT, context: None, request_id: Some(format!("fleet lost {}", agent.handle)) };
            if agent.run.is_some() || agent.queued || caller.is_unfinished(cx)? {
                // The stop has its own row, also if it fails.
                let _ = caller.call(cx, Verb::AgentStop, stop::stop, [agent.handle.as_str()], Default::default());
            }
        }
    }
    claims::settle(cx, &task)
}
