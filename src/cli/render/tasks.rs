//! Tasks, boards, attempts and fleets.

use super::{fleet, millis, short};
use crate::cli::out::{ACCENT, BAD, BOLD, DIM, GOOD, NOTABLE, PLAIN, columns, lines, paint};
use crate::cli::table::{Cell, absent, align, cell, detail_row, labelled, maybe, styled, table};
use crate::model::import::{Imported, ImportedTask, Outcome};
use crate::model::name::EngineName;
use crate::model::spend::Usd;
use crate::model::task::{Attempt, Column, Fleet, Task};
use crate::model::text::count;
use crate::styled::fields::{self, joined};

/// How many closed tasks a whole board shows.
const LATEST_CLOSED: usize = 5;

/// The cell that says who has the task, or what it waits for.
fn standing(task: &Task) -> Cell {
    let agents = Vec::from_iter(task.live_attempts());
    let who = match agents[..] {
        [] if task.column == Column::Closed => joined(&task.agents[task.agents.len().saturating_sub(1)..]),
        [] => task.claimant.clone().or(task
            .blockers
            .first()
            .map(|first| format!("needs {first}{}", if task.blockers.len() > 1 { " …" } else { "" }))),
        [one] if task.attention.is_empty() => Some(format!("{} {}", one.agent, one.state)),
        [one] => Some(one.agent.to_string()),
        ref several => Some(count(several.len(), "attempt")),
    };
    match joined(&task.attention) {
        Some(signals) => styled(NOTABLE, Vec::from_iter(who.into_iter().chain([signals])).join(" ")),
        None => maybe(who),
    }
}

/// Renders a table for each project. Unless `uncut`, each has only its latest closed tasks.
pub fn board(tasks: &[Task], uncut: bool) -> String {
    let projects = Vec::from_iter(tasks.chunk_by(|a, b| a.project == b.project));
    if projects.len() <= 1 {
        return project_board(tasks, uncut);
    }
    let titled = |tasks: &[Task]| format!("{}\n{}", paint(BOLD, short(&tasks[0].project)), project_board(tasks, uncut));
    Vec::from_iter(projects.into_iter().map(titled)).join("\n")
}

fn project_board(tasks: &[Task], uncut: bool) -> String {
    let mut tasks = Vec::from_iter(tasks);
    tasks.sort_by_key(|task| (!matches!(task.column, Column::Claimed | Column::Gated), task.column));
    let closed = tasks.iter().filter(|task| task.column == Column::Closed).count();
    let older = if uncut { 0 } else { closed.saturating_sub(LATEST_CLOSED) };
    let mut rows = Vec::new();
    for task in &tasks[..tasks.len() - older] {
        rows.push([
            styled(ACCENT, &task.id),
            fields::column(task).into(),
            maybe(task.priority),
            standing(task),
            maybe(task.cost_usd.map(Usd)),
            cell(&task.title),
        ]);
        if let Some(remark) = task.remark() {
            rows.push(detail_row(styled(DIM, remark)));
        }
    }
    let heading = ["TASK", "COLUMN", "PRIORITY", "WITH", "COST", "TITLE"];
    let mut text = table(heading, rows, "No tasks. To add one: yog task create TITLE");
    if older > 0 {
        text += &paint(DIM, format_args!("… and {older} more closed: yog board --column closed\n"));
    }
    text
}

pub fn task(task: &Task) -> String {
    let details = labelled(fields::task(task));
    let body = task.body.as_deref().map(str::trim_end).filter(|body| !body.is_empty()).map(|body| format!("\n{body}"));
    let agents = if task.attempts.is_empty() { String::new() } else { format!("\n{}", attempts(task)) };
    format!("{} {}\n{details}{}{agents}", paint(ACCENT.bold(), &task.id), paint(BOLD, &task.title), lines(body))
}

pub fn attempts(task: &Task) -> String {
    let row = |attempt: &Attempt| {
        let signed = |style, sign, lines: Option<u32>| {
            lines.map_or_else(absent, |lines| styled(style, format_args!("{sign}{lines}")))
        };
        [
            styled(ACCENT, attempt.agent),
            if attempt.released { styled(DIM, "released") } else { cell(attempt.state) },
            maybe(attempt.files),
            signed(GOOD, '+', attempt.added_lines),
            signed(BAD, '-', attempt.removed_lines),
            maybe(attempt.cost_usd.map(Usd)),
            cell(millis(attempt.duration_ms)),
            cell(attempt.engine.clone().unwrap_or_else(EngineName::built_in)),
            maybe(attempt.model.as_ref()),
        ]
    };
    let none = format!("No agent has worked on it. To start some: yog task fan {}", task.id);
    table(
        ["AGENT", "STATE", "FILES", "ADDED", "REMOVED", "COST", "TIME", "ENGINE", "MODEL"],
        task.attempts.iter().map(row),
        &none,
    )
}

pub fn task_acted(what: &str, task: &Task) -> String {
    format!("{what} {}: {}\n", paint(ACCENT, &task.id), paint(PLAIN, &task.title))
}

pub fn task_claimed(task: &Task) -> String {
    let worktree = task.worktree.as_ref().map(|path| format!("Its worktree is {}", path.display()));
    task_acted("Claimed", task) + &lines(worktree)
}

pub fn fleet_started(started: &Fleet) -> String {
    let limits = paint(DIM, format_args!("In force: {}", started.limits.join("; ")));
    format!("{}{limits}\nTo watch it: yog board, or yog top. Afterwards: yog report\n", lines([fleet(started)]))
}

pub fn imported(Imported { summary, tasks, .. }: &Imported) -> String {
    let row = |task: &ImportedTask| {
        let style = if task.outcome == Outcome::Created { GOOD } else { NOTABLE };
        [task.id.as_ref().map_or_else(absent, |id| styled(ACCENT, id)), styled(style, task.outcome), cell(&task.title)]
    };
    let changed = tasks.iter().filter(|task| [Outcome::Created, Outcome::Updated].contains(&task.outcome));
    align(&Vec::from_iter(changed.map(row)), columns()) + &lines([summary])
}
