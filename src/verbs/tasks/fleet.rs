//! StartFleet, StopFleet and the list of fleets.

use std::path::{Path, PathBuf};

use super::moves::{self, Mover};
use crate::config::process;
use crate::context::{Context, Lock};
use crate::job::confines;
use crate::model::engine::Program;
use crate::model::error::{Result, bail};
use crate::model::health::Done;
use crate::model::limits::{MOST_AGENTS, MOST_WORDS};
use crate::model::op::Op;
use crate::model::options::{OfTask, Paging, Start, StartFleet};
use crate::model::progress::Event;
use crate::model::provider::ModelChoice;
use crate::model::spend::Usd;
use crate::model::task::{Fleet, require_tag};
use crate::model::text::count;
use crate::provider::spending;
use crate::store::{ledger, notified, private, tasks};
use crate::substrate::balls::Project;
use crate::verbs::once;
use crate::verbs::policy::{calls, spend};
use crate::verbs::workspaces::{engines, prepare};
use crate::work;
use crate::work::code_remote::CodeRemote;
use crate::work::tasks::backlog::{operator_environment, set_up};

/// Starts a project's fleet. A second call changes the fleet, ends its pause, counts its total budget anew, and gives
/// the tasks that never started their tries back.
pub fn start(cx: &Context, op: &mut Op, _: [&str; 0], options: StartFleet) -> Result<Fleet> {
    let cap = checked_cap(options.cap)?;
    if options.tags.len() > MOST_WORDS {
        bail!(LimitExceeded, "a fleet takes at most {MOST_WORDS} tags");
    }
    options.tags.iter().try_for_each(|tag| require_tag(tag))?;
    let project = work::tasks::project(cx, options.directory.as_deref())?;
    op.cwd = Some(project.top.clone());
    let variables = options.environment.clone().unwrap_or_default().completed_by(process::environment())?;
    let fleet = Fleet {
        project: project.top.clone(),
        cap,
        auto_close: options.auto_close,
        workspace: options.workspace,
        model: options.model,
        budget_usd: options.budget_usd,
        engine: options.engine,
        tags: options.tags,
        total_budget_usd: options.total_budget_usd,
        spent_usd: None,
        until_empty: options.until_empty,
        unattended: options.unattended,
        max_waiting: options.max_waiting.unwrap_or_else(Fleet::usual_max_waiting),
        context: variables.context()?,
        paused_by: None,
        why: None,
        idle: None,
        limits: Vec::new(),
        notices: Vec::new(),
    };
    let home = prepare::for_new_agents(cx, fleet.workspace.as_ref())?;
    let budget_usd = fleet.budget_usd.or(fleet.total_budget_usd);
    let start = Start { engine: fleet.engine.clone(), model: fleet.model.clone(), budget_usd, ..Start::default() };
    let chosen = engines::choose(cx, &home, Some(&project.top), &variables, &start)?;
    let operators = operator_environment(cx, &project, options.environment)?;
    drop(set_up(cx, &project)?);
    let notices = [chosen.notices, warnings(cx, &project, &fleet, &chosen.model)?].concat();

    let lock = cx.lock(Lock::Fleet(fleet.project.clone()));
    once::step(cx, op, "start", |step| {
        Mover::finish_pending(cx, &fleet.project)?;
        private::keep_environment(&cx.paths.project_file(&fleet.project, "fleet"), &operators)?;
        let mut filtered = operators;
        cx.withhold_secrets(&mut filtered, options.allow_env);
        step.commit(|db, _| {
            let paused_by = tasks::fleet(db, &fleet.project)?.and_then(|(before, _)| before.paused_by);
            for entry in tasks::kept_by_fleet(db, &fleet.project)? {
                let gets_new_tries = tasks::at_work(db, entry.handle)?.iter().all(|agent| Some(*agent) == paused_by);
                tasks::apply(db, entry.handle, Event::FleetStarted { supervisor: fleet.supervisor(), gets_new_tries })?;
            }
            ledger::restart_fleet(db, &fleet.project)?;
            notified::remove_fleet(db, &fleet.project)?;
            tasks::put_fleet(db, &fleet, &filtered)
        })
    })?;
    drop(lock);
    spend::resume(cx, &op.client);
    calls::wake_those_no_longer_held(cx);
    op.summary = format!("Started the fleet of {}, with up to {}", fleet.project.display(), count(cap, "agent"));
    if fleet.auto_close {
        op.summary += ", delivering finished work";
    }
    op.set_notices(&notices);
    Ok(Fleet { notices, limits: limits(cx, &fleet, chosen.program.as_ref())?, ..fleet })
}

fn checked_cap(cap: Option<u32>) -> Result<u32> {
    match cap {
        Some(cap @ 1..=MOST_AGENTS) => Ok(cap),
        Some(cap) => {
            bail!(InvalidArgs, "a fleet runs from 1 to {MOST_AGENTS} agents at once, so its cap cannot be {cap}")
        }
        None => bail!(InvalidArgs, "option `cap` is needed: how many agents may run at once, from 1 to {MOST_AGENTS}"),
    }
}

/// Lists what would spoil the night, while the operator is still there to fix it.
fn warnings(cx: &Context, project: &Project, fleet: &Fleet, model: &ModelChoice) -> Result<Vec<String>> {
    let (top, file) = (project.top.display(), cx.paths.config_file());
    let mut warnings = Vec::new();
    let has_checks =
        !cx.config().project(&cx.paths, &project.top).gate.is_empty() || project.checkout()?.has_pre_commit_hook();
    if fleet.auto_close && !has_checks {
        warnings.push(format!(
            "nothing will check this work before it is delivered: there is no pre-commit hook. Name your tests as \
             `projects.PATH.gate` in {}, where PATH is {top}",
            file.display()
        ));
    }
    if fleet.auto_close && project.is_shared() && CodeRemote::of(cx, &project.top).is_none() {
        warnings.push(format!(
            "the backlog is shared, and the code is not: a task that needs another machine's work waits until you \
             pull that. `projects.PATH.code_remote` in {} has yog push and fetch",
            file.display()
        ));
    }
    if fleet.budget_usd.or(fleet.total_budget_usd).is_some() {
        let unpriced = cx.db.read(|db| spending::lack_of_price(db, &model.provider, &model.model))?;
        warnings.extend(unpriced.map(|why| format!("its agents will park at once, since {why}")));
    }
    if !fleet.tags.is_empty() {
        let open = project.store()?.map(|store| store.open_specs()).transpose()?.unwrap_or_default();
        if !open.iter().any(|spec| fleet.takes(spec)) {
            warnings.push(format!("no open task has the tag {}", fleet.tags.join(" or ")));
        }
    }
    Ok(warnings)
}

fn limits(cx: &Context, fleet: &Fleet, program: Option<&Program>) -> Result<Vec<String>> {
    let budgets = [
        fleet.budget_usd.map(|usd| format!("a budget of {usd} for each task")),
        fleet.total_budget_usd.map(|usd| format!("a total budget of {usd} from now on")),
    ];
    let guards = confines::guards_in(cx, Some(&fleet.project));
    let mut limits =
        vec![format!("{} at once", count(fleet.cap, "agent")), format!("{} more may wait for you", fleet.max_waiting)];
    limits.extend(spend::limits_with(cx, Vec::from_iter(budgets.into_iter().flatten()), program, &guards)?);
    if fleet.unattended {
        limits.push(spend::UNATTENDED.to_owned());
    }
    Ok(limits)
}

/// Stops a fleet. Its agents go on, and come to the operator for review.
pub fn stop(cx: &Context, op: &mut Op, _: [&str; 0], options: OfTask) -> Result<Done> {
    once::step(cx, op, "stop", |step| {
        let project = &meant_fleet(cx, options.directory.as_deref())?;
        step.op.cwd = Some(project.clone());
        // A start that is under way has to finish first, so that its task is handed over too.
        let _fleet = cx.lock(Lock::Fleet(project.clone()));
        Mover::finish_pending(cx, project)?;
        step.commit(|db, op| {
            let fleet = tasks::fleet_settings(db, project)?;
            op.summary = format!(
                "Stopped the fleet of {}; its running agents go on, and then wait for review",
                project.display()
            );
            if fleet.as_ref().is_some_and(|fleet| fleet.total_budget_usd.is_some()) {
                op.summary += ". They share the rest of its total budget, and `yog budget` gives one more";
            }
            op.context = fleet.and_then(|fleet| fleet.context);
            moves::disband(cx, db, project)
        })
    })?;
    // Those that its total budget held are now held by their own.
    spend::resume(cx, &op.client);
    Ok(op.done())
}

/// Returns the project of the fleet that runs in `directory`. Outside a repository, that is the only fleet's.
fn meant_fleet(cx: &Context, directory: Option<&Path>) -> Result<PathBuf> {
    let here = work::tasks::project_around(cx, directory)?;
    let mut fleets = cx.db.read(tasks::fleets)?;
    fleets.retain(|fleet| here.as_ref().is_none_or(|project| project.top == fleet.project));
    match &fleets[..] {
        [fleet] => Ok(fleet.project.clone()),
        [] => bail!(NotFound, "no fleet runs here; `yog fleet list` shows those that do"),
        _ => bail!(Ambiguous, "several fleets run; name a project with -C, as `yog fleet list` shows them"),
    }
}

pub fn list(cx: &Context, _: [&str; 0], options: Paging) -> Result<Vec<Fleet>> {
    let mut fleets = options.apply(cx.db.read(tasks::fleets)?, |fleet| fleet.project.display().to_string())?;
    for fleet in &mut fleets {
        fleet.spent_usd = Some(Usd(cx.db.read(|db| ledger::of_fleet(db, &fleet.project))?.usd));
    }
    Ok(fleets)
}
