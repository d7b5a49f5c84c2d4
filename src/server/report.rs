//! Report: gathers its page from the live view, the boards, the ledger and the log.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::Server;
use crate::model::agent::Agent;
use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::model::name::{ContextName, TaskId};
use crate::model::op::{Op, Verb};
use crate::model::options::{self, Paging};
use crate::model::policy::{Judge, Verdict};
use crate::model::progress::{Progress, Stage};
use crate::model::report::{Refused, Report, TaskStanding};
use crate::model::text::command_line;
use crate::model::time::Usec;
use crate::store::{deliveries, ledger, tasks};
use crate::substrate::balls::Project;
use crate::verbs::tasks::fleet;
use crate::work::existing_directory;

const USUAL_SPAN: Duration = Duration::from_secs(24 * 3600);
const MOST_REFUSALS: usize = 1000;

/// Which projects and which context a report is about.
struct Scope {
    directory: Option<PathBuf>,
    context: Option<ContextName>,
}

impl Scope {
    fn has_place(&self, place: &Path) -> bool {
        self.directory.as_ref().is_none_or(|top| place.starts_with(top))
    }

    fn has_context(&self, context: Option<&ContextName>) -> bool {
        self.context.is_none() || self.context.as_ref() == context
    }

    fn has(&self, place: &Path, context: Option<&ContextName>) -> bool {
        self.has_place(place) && self.has_context(context)
    }

    fn has_agent(&self, agent: &Agent) -> bool {
        self.has(agent.home().unwrap_or(Path::new("")), agent.context.as_ref())
    }

    /// Goes by the agent while the view has it, and otherwise by the place.
    fn has_agent_or_place(&self, server: &Server, agent: Option<Handle>, place: Option<&Path>) -> bool {
        match agent.and_then(|agent| server.view().get(agent)) {
            Some(agent) => self.has_agent(&agent),
            None => self.has_place(place.unwrap_or(Path::new(""))),
        }
    }
}

pub fn report(server: &Server, _: [&str; 0], options: options::Report) -> Result<Report> {
    let cx = &server.cx;
    let directory = options.directory.as_deref().map(existing_directory).transpose()?;
    let project = directory.as_ref().map(|directory| Project::around(&cx.paths, directory)).transpose()?.flatten();
    let scope = Scope { directory: project.map(|project| project.top).or(directory), context: options.context };
    let until_usec = Usec::now();
    let since = options.since_usec.unwrap_or(until_usec.before(USUAL_SPAN));
    let mut report = Report {
        since_usec: since,
        until_usec,
        directory: scope.directory.clone(),
        context: scope.context.clone(),
        fleets: fleet::list(cx, [], Paging::default())?,
        ..Report::default()
    };
    report.fleets.retain(|fleet| scope.has(&fleet.project, fleet.context.as_ref()));

    let in_progress = cx.db.read(tasks::in_progress)?;
    let progress = HashMap::from_iter(in_progress.iter().map(|entry| (entry.handle, entry.progress.clone())));
    server.catch_up();
    let per_list = options.per_list.map(|most| most as usize);
    let mut projects = add_agents(server, &scope, &progress, per_list, &mut report)?;
    // These come after the agents, so that work which is delivered meanwhile is listed twice rather than not at all.
    report.delivered = cx.db.read(|db| deliveries::since(db, since))?;
    report.delivered.retain(|record| scope.has(&record.project, record.context.as_ref()));
    projects.extend(report.delivered.iter().map(|record| record.project.clone()));
    projects.extend(report.fleets.iter().map(|fleet| fleet.project.clone()));
    projects.extend(
        Project::all(&cx.paths)
            .into_iter()
            .map(|project| project.top)
            .filter(|top| scope.directory.as_ref() == Some(top)),
    );
    for top in projects {
        add_tasks(server, &Project::at(&cx.paths, &top), &progress, &mut report)?;
    }
    drop_delivered_from_at_work(&in_progress, &mut report);
    add_cost(server, &scope, &mut report)?;
    add_refusals(server, &scope, &mut report)?;
    if let Some(most) = per_list {
        report.shorten(most);
    }
    Ok(report)
}

/// Lists work that has landed only among the deliveries, though its task has yet to be closed.
fn drop_delivered_from_at_work(in_progress: &[tasks::Entry], report: &mut Report) {
    for landed in in_progress.iter().filter(|entry| matches!(entry.progress.stage, Stage::Landed { .. })) {
        let is_it =
            |project: Option<&PathBuf>, task: Option<&TaskId>| project.zip(task) == Some((&landed.project, &landed.id));
        if report.delivered.iter().any(|record| is_it(Some(&record.project), record.task.as_ref())) {
            report.at_work.retain(|matter| !is_it(matter.project.as_ref(), matter.task.as_ref()));
        }
    }
}

fn add_cost(server: &Server, scope: &Scope, report: &mut Report) -> Result<()> {
    for share in server.cx.db.read(|db| ledger::shares_since(db, report.since_usec, scope.context.as_ref()))? {
        if scope.has_agent_or_place(server, share.root, share.project.as_deref()) {
            report.cost += share.cost;
        }
    }
    Ok(())
}

fn add_refusals(server: &Server, scope: &Scope, report: &mut Report) -> Result<()> {
    let is_wanted = |row: &Op| {
        scope.has_context(row.context.as_ref()) && scope.has_agent_or_place(server, row.agent, row.cwd.as_deref())
    };
    let rows = server.cx.log.since(report.since_usec, r#""verdict":"refuse""#, MOST_REFUSALS, is_wanted)?;
    report.refused = rows.into_iter().rev().filter_map(refusal).collect();
    Ok(())
}

/// Adds the root agents, oldest first, and returns the projects in which one has worked on a task in the report's time.
fn add_agents(
    server: &Server,
    scope: &Scope,
    progress: &HashMap<Handle, Progress>,
    per_list: Option<usize>,
    report: &mut Report,
) -> Result<BTreeSet<PathBuf>> {
    let mut task_of = HashMap::new();
    for (task, progress) in progress {
        task_of.extend(server.cx.db.read(|db| tasks::at_work(db, *task))?.into_iter().map(|agent| (agent, progress)));
    }
    let is_root = |agent: &&Arc<Agent>| agent.parent.is_none() && scope.has_agent(agent);
    let roots = Vec::from_iter(server.view().agents().rev().filter(is_root).cloned());
    let mut projects = BTreeSet::new();
    for root in roots {
        let parked = root.waits_for.and_then(|agent| server.view().get(agent));
        let task = task_of.get(&root.handle).map(|progress| TaskStanding {
            stage: &progress.stage,
            supervisor: progress.supervisor,
            failing_lines: &progress.failing_lines,
        });
        report.add_agent(&root, parked.as_deref(), task);
        if let Some(most) = per_list {
            report.shorten_finished(most);
        }
        if root.task.is_some() && root.updated_usec >= report.since_usec {
            projects.extend(root.project.clone());
        }
    }
    Ok(projects)
}

/// Adds those of a project's tasks that the report does not have yet.
fn add_tasks(
    server: &Server,
    project: &Project,
    progress: &HashMap<Handle, Progress>,
    report: &mut Report,
) -> Result<()> {
    let matters = [&report.failed, &report.waiting, &report.at_work].into_iter().flatten();
    let open = HashSet::<_>::from_iter(
        matters.filter(|own| own.project.as_ref() == Some(&project.top)).filter_map(|own| own.task.clone()),
    );
    let delivered = report.delivered.iter().filter(|record| record.project == project.top);
    let delivered = HashSet::<_>::from_iter(delivered.filter_map(|record| record.task.clone()));
    for (task, spec) in server.records(project)? {
        let is_anothers = task.live_attempts().next().is_some();
        let is_listed = open.contains(&task.id) || (spec.closed && delivered.contains(&task.id));
        if !is_listed && !is_anothers {
            report.add_task(&task, &progress.get(&task.handle).map(|own| own.stage.clone()).unwrap_or_default());
        }
    }
    Ok(())
}

/// Reads the row of a refused tool call. What a gate refuses shows with its task.
fn refusal(row: Op) -> Option<Refused> {
    let judge = row.judge.filter(|judge| matches!(judge, Judge::Tool | Judge::Operator))?;
    if row.verb != Verb::Verdict || row.verdict != Some(Verdict::Refuse) {
        return None;
    }
    let command = match &row.argv[..] {
        [tool, command] if tool == "bash" => command.clone(),
        words => words.join(" "),
    };
    let (command, reason) = (command_line(&command, 400), row.reason.unwrap_or_default());
    Some(Refused { id: row.id, ts_usec: row.ts_usec, agent: row.agent, task: row.task, judge, command, reason })
}
