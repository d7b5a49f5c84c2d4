//! StartFleet, StopFleet and the list of fleets.

use std::path::{Path, PathBuf};

use super::moves::Mover;
use crate::config::process;
use crate::context::{Context, Lock};
use crate::model::error::{Result, bail};
use crate::model::health::Done;
use crate::model::limits::MOST_AGENTS;
use crate::model::op::Op;
use crate::model::options::{OfTask, Paging, Start, StartFleet};
use crate::model::progress::Event;
use crate::model::task::Fleet;
use crate::model::text::count;
use crate::store::{private, tasks};
use crate::substrate::balls::Project;
use crate::verbs::once;
use crate::verbs::workspaces::{engines, prepare};
use crate::work::tasks::backlog::{operator_environment, set_up};
use crate::work::{self, existing_directory};

/// Starts a project's fleet. A second call changes the fleet, ends its pause, and gives the tasks that never started
/// their tries back.
pub fn start(cx: &Context, op: &mut Op, _: [&str; 0], options: StartFleet) -> Result<Fleet> {
    let StartFleet { directory, cap, auto_close, engine, workspace, model, budget_usd, environment, allow_env } =
        options;
    let Some(cap @ 1..=MOST_AGENTS) = cap else {
        bail!(InvalidArgs, "option `cap` is needed: how many agents may run at once, from 1 to {MOST_AGENTS}");
    };
    let project = work::tasks::project(cx, directory.as_deref())?;
    op.cwd = Some(project.top.clone());
    let home = prepare::for_new_agents(cx, workspace.as_ref())?;
    let start = Start { engine: engine.clone(), model: model.clone(), budget_usd, ..Start::default() };
    let variables = environment.clone().unwrap_or_default().completed_by(process::environment())?;
    let mut notices = engines::choose(cx, &home, Some(&project.top), &variables, &start)?.notices;
    let operators = operator_environment(cx, &project, environment)?;
    drop(set_up(cx, &project)?);

    let has_checks =
        !cx.config().project(&cx.paths, &project.top).gate.is_empty() || project.checkout()?.has_pre_commit_hook();
    if auto_close && !has_checks {
        notices.push(format!(
            "nothing will check this work before it is delivered: there is no pre-commit hook. Name your tests as \
             `projects.PATH.gate` in {}, where PATH is {}",
            cx.paths.config_file().display(),
            project.top.display()
        ));
    }

    let project = project.top;
    let fleet = Fleet {
        project,
        cap,
        auto_close,
        workspace,
        model,
        budget_usd,
        engine,
        paused_by: None,
        why: None,
        notices: Vec::new(),
    };
    let _fleet = cx.lock(Lock::Fleet(fleet.project.clone()));
    once::step(cx, op, "start", |step| {
        Mover::finish_pending(cx, &fleet.project)?;
        private::keep_environment(&cx.paths.project_file(&fleet.project, "fleet"), &operators)?;
        let mut filtered = operators;
        cx.withhold_secrets(&mut filtered, allow_env);
        step.commit(|db, _| {
            let paused_by = tasks::fleet(db, &fleet.project)?.and_then(|(before, _)| before.paused_by);
            for entry in tasks::kept_by_fleet(db, &fleet.project)? {
                let gets_new_tries = tasks::at_work(db, entry.handle)?.iter().all(|agent| Some(*agent) == paused_by);
                tasks::apply(db, entry.handle, Event::FleetStarted { supervisor: fleet.supervisor(), gets_new_tries })?;
            }
            tasks::put_fleet(db, &fleet, &filtered)
        })
    })?;
    op.summary = format!("Started the fleet of {}, with up to {}", fleet.project.display(), count(cap, "agent"));
    if auto_close {
        op.summary += ", delivering finished work";
    }
    op.set_notices(&notices);
    Ok(Fleet { notices, ..fleet })
}

/// Stops a fleet. Its agents go on, and come to the operator for review.
pub fn stop(cx: &Context, op: &mut Op, _: [&str; 0], options: OfTask) -> Result<Done> {
    once::step(cx, op, "stop", |step| {
        let project = &meant_fleet(cx, options.directory.as_deref())?;
        step.op.cwd = Some(project.clone());
        // A start that is under way has to finish first, so that its task is handed over too.
        let _fleet = cx.lock(Lock::Fleet(project.clone()));
        Mover::finish_pending(cx, project)?;
        let _ = std::fs::remove_file(cx.paths.project_file(project, "fleet"));
        step.commit(|db, op| {
            let paused_by = tasks::fleet(db, project)?.and_then(|(fleet, _)| fleet.paused_by);
            for entry in tasks::kept_by_fleet(db, project)? {
                let paused_fleet = tasks::at_work(db, entry.handle)?.iter().any(|agent| Some(*agent) == paused_by);
                tasks::apply(db, entry.handle, Event::FleetStopped { paused_fleet })?;
            }
            op.summary = format!(
                "Stopped the fleet of {}; its running agents go on, and then wait for review",
                project.display()
            );
            tasks::remove_fleet(db, project)
        })
    })?;
    Ok(op.done())
}

/// Returns the project of the fleet that runs in `directory`. Outside a repository, that is the only fleet's.
fn meant_fleet(cx: &Context, directory: Option<&Path>) -> Result<PathBuf> {
    let here = match directory {
        Some(directory) => Project::around(&cx.paths, &existing_directory(directory)?)?,
        None => None,
    };
    let mut fleets = cx.db.read(tasks::fleets)?;
    fleets.retain(|fleet| here.as_ref().is_none_or(|project| project.top == fleet.project));
    match &fleets[..] {
        [fleet] => Ok(fleet.project.clone()),
        [] => bail!(NotFound, "no fleet runs here; `yog fleet list` shows those that do"),
        _ => bail!(Ambiguous, "several fleets run; name a project with -C, as `yog fleet list` shows them"),
    }
}

pub fn list(cx: &Context, _: [&str; 0], options: Paging) -> Result<Vec<Fleet>> {
    options.apply(cx.db.read(tasks::fleets)?, |fleet| fleet.project.display().to_string())
}
