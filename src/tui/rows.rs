//! Each tab's list: its order, and the cells of a row. Only the rows on the screen get cells.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt::Display;
use std::path::Path;

use ratatui::style::{Style, Stylize};
use ratatui::text::Span;

use super::app::{App, Tab};
use crate::model::agent::{Agent, State};
use crate::model::attention::Signal;
use crate::model::handle::Handle;
use crate::model::record;
use crate::model::spend::Usd;
use crate::model::task;
use crate::model::text::{command_line, inert, size};
use crate::model::time::{Usec, span};

pub type Key = Handle;

pub struct Row {
    pub key: Key,
    /// How many generations it is below its root.
    depth: usize,
}

/// Lists the tab's rows that have every word of the filter in their cells, in any letter case.
pub fn list(app: &App) -> Vec<Row> {
    let mut rows = all(app);
    let filter = app.filter.to_lowercase();
    if !filter.is_empty() {
        rows.retain(|row| {
            let cells = Vec::from_iter(cells(app, row).into_iter().flatten().map(|cell| cell.content.to_lowercase()));
            filter.split_whitespace().all(|word| cells.iter().any(|cell| cell.contains(word)))
        });
    }
    rows
}

fn all(app: &App) -> Vec<Row> {
    let flat = |key| Row { key, depth: 0 };
    match app.tab {
        Tab::Agents => trees(&app.agents),
        Tab::Board => {
            let mut tasks = Vec::from_iter(app.tasks.values());
            tasks.sort_by_key(|task| {
                let latest = Reverse((task.column == task::Column::Closed).then_some(task.updated_usec));
                let is_idle = !matches!(task.column, task::Column::Claimed | task::Column::Gated);
                (
                    task.attention.is_empty(),
                    is_idle,
                    task.column,
                    latest,
                    task.priority.is_none(),
                    task.priority,
                    task.updated_usec,
                    &task.id,
                )
            });
            tasks.iter().map(|task| flat(task.handle)).collect()
        }
        Tab::Jobs => app.jobs.iter().map(|job| flat(job.handle)).collect(),
        Tab::Verdicts => app.verdicts.iter().filter_map(|row| record::text(row, "id").parse().ok()).map(flat).collect(),
    }
}

/// Where a tree stands in the list, from the top down. Thousands of agents may be `done` and never seen, so they come
/// after those at work, which they would otherwise push off the screen.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    NeedsOperator(Signal),
    BusyWithSomeDone,
    Busy,
    Done,
    Idle,
}

impl Rank {
    /// `signal` is the most urgent one in the tree.
    fn of(signal: Option<Signal>, is_busy: bool) -> Self {
        match (signal, is_busy) {
            (Some(Signal::Done), true) => Self::BusyWithSomeDone,
            (Some(Signal::Done), false) => Self::Done,
            (Some(signal), _) => Self::NeedsOperator(signal),
            (None, true) => Self::Busy,
            (None, false) => Self::Idle,
        }
    }
}

/// Orders the agents as trees: by rank, and within a rank the newest first.
fn trees(agents: &HashMap<Handle, Agent>) -> Vec<Row> {
    let parent = |agent: &Agent| agents.get(&agent.parent?);
    let mut roots = Vec::new();
    let mut children = HashMap::<Handle, Vec<&Agent>>::new();
    let mut urgency = HashMap::new();
    for agent in agents.values() {
        match parent(agent) {
            Some(parent) => children.entry(parent.handle).or_default().push(agent),
            None => roots.push(agent),
        }
        if let Some(&signal) = agent.attention.first() {
            let root = std::iter::successors(Some(agent), |agent| parent(agent)).last().unwrap_or(agent);
            urgency.entry(root.handle).and_modify(|known| *known = signal.min(*known)).or_insert(signal);
        }
    }
    // The order is reversed, since the stack below is taken from its end.
    roots.sort_by_cached_key(|root| {
        let rank = Rank::of(urgency.get(&root.handle).copied(), root.busy);
        Reverse((rank, Reverse(root.created_usec), root.handle))
    });
    let mut rows = Vec::new();
    let mut stack = Vec::from_iter(roots.into_iter().map(|root| (root, 0)));
    while let Some((agent, depth)) = stack.pop() {
        rows.push(Row { key: agent.handle, depth });
        let mut own = children.remove(&agent.handle).unwrap_or_default();
        own.sort_by_key(|child| Reverse(child.created_usec));
        stack.extend(own.into_iter().map(|child| (child, depth + 1)));
    }
    rows
}

pub struct Column {
    pub title: &'static str,
    /// A column whose width is 0 takes a share of what the others leave.
    pub width: u16,
    /// A narrower screen goes without it.
    pub from_width: u16,
}

const fn column(title: &'static str, width: u16, from_width: u16) -> Column {
    Column { title, width, from_width }
}

pub fn columns(tab: Tab) -> &'static [Column] {
    const AGENTS: &[Column] = &[
        column("AGENT", 6, 0),
        column("NAME", 12, 80),
        column("NEEDS", 9, 0),
        column("STATE", 9, 150),
        column("CPU", 4, 100),
        column("MEMORY", 9, 100),
        column("COST", 7, 0),
        column("AGE", 4, 120),
        column("PROJECT", 12, 120),
        column("DOING", 0, 0),
        column("TITLE", 0, 0),
    ];
    const BOARD: &[Column] = &[
        column("TASK", 8, 0),
        column("NEEDS", 9, 0),
        column("COLUMN", 7, 0),
        column("WITH", 16, 0),
        column("COST", 7, 0),
        column("PROJECT", 12, 100),
        column("DOING", 0, 120),
        column("TITLE", 0, 0),
    ];
    const JOBS: &[Column] = &[
        column("JOB", 6, 0),
        column("STATE", 10, 0),
        column("AGENT", 6, 0),
        column("TOOK", 7, 0),
        column("COMMAND", 0, 0),
    ];
    const VERDICTS: &[Column] = &[
        column("AGO", 4, 0),
        column("AGENT", 6, 0),
        column("JUDGE", 8, 0),
        column("VERDICT", 8, 0),
        column("WHY", 0, 0),
    ];
    match tab {
        Tab::Agents => AGENTS,
        Tab::Board => BOARD,
        Tab::Jobs => JOBS,
        Tab::Verdicts => VERDICTS,
    }
}

pub fn folder(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

fn age(moment: Usec) -> Span<'static> {
    let seconds = moment.elapsed().as_secs();
    let unit = [(86_400, 'd'), (3600, 'h'), (60, 'm')].into_iter().find(|(length, _)| seconds >= *length);
    let (length, letter) = unit.unwrap_or((1, 's'));
    text(format_args!("{}{letter}", seconds / length)).dim()
}

pub fn when_empty(tab: Tab) -> &'static str {
    match tab {
        Tab::Agents => "No agents. Press n to start one.",
        Tab::Board => "No tasks. `yog task create TITLE` adds one.",
        Tab::Jobs => "No jobs.",
        Tab::Verdicts => "No verdicts.",
    }
}

fn text(text: impl Display) -> Span<'static> {
    Span::raw(inert(&text.to_string()).replace(['\n', '\t'], " "))
}

fn maybe(value: Option<impl Display>) -> Span<'static> {
    value.map(text).unwrap_or_default()
}

pub fn cells(app: &App, Row { key, depth }: &Row) -> Option<Vec<Span<'static>>> {
    let needs = |signals: &[Signal]| maybe(signals.first()).yellow().bold();
    Some(match app.tab {
        Tab::Agents => {
            let agent = app.agents.get(key)?;
            let reading = app.readings.get(key);
            let style = match agent.state {
                State::InFlight | State::Live => Style::new().green(),
                State::Stopped if agent.failure.is_some() => Style::new().red(),
                State::Stopped | State::Quiescent => Style::new().dim(),
            };
            let branch = if *depth == 0 { String::new() } else { "  ".repeat(depth - 1) + "└ " };
            vec![
                text(key).cyan(),
                maybe(agent.name.as_ref()),
                needs(&agent.attention),
                text(agent.state).style(style),
                maybe(reading.and_then(|reading| reading.cores).map(|cores| format!("{:.0}%", cores * 100.0))),
                maybe(reading.and_then(|reading| reading.memory).map(size)),
                maybe(agent.cost_usd.map(Usd)),
                age(agent.created_usec),
                maybe(agent.home().map(folder)),
                text(&agent.doing).style(style),
                text(branch + &agent.title),
            ]
        }
        Tab::Board => {
            let task = app.tasks.get(key)?;
            let agent = task.live_attempts().next_back().map(|attempt| format!("{} {}", attempt.agent, attempt.state));
            let holder = task.claimant.clone().filter(|_| task.column != task::Column::Closed);
            let with = agent.or(holder).or(task.blockers.first().map(|first| format!("needs {first}")));
            let style = if matches!(task.column, task::Column::Blocked | task::Column::Closed) {
                Style::new().dim()
            } else {
                Style::new()
            };
            vec![
                text(&task.id).cyan(),
                needs(&task.attention),
                text(task.column).style(style),
                maybe(with),
                maybe(task.cost_usd.map(Usd)),
                text(folder(&task.project)),
                maybe(task.remark()).dim(),
                text(&task.title),
            ]
        }
        Tab::Jobs => {
            let job = app.jobs.iter().find(|job| job.handle == *key)?;
            let state = match job.exit {
                None => text(job.state).green(),
                Some(0) => text("exited 0").dim(),
                Some(exit) => text(format_args!("exited {exit}")).red(),
            };
            let took = job.ended_usec.unwrap_or_else(Usec::now).since(job.started_usec);
            vec![text(key).cyan(), state, maybe(job.agent), text(span(took)), text(command_line(&job.command, 300))]
        }
        Tab::Verdicts => {
            let row = app.verdict(*key)?;
            let word = |key| record::text(row, key);
            let verdict = match word("verdict") {
                good @ ("pass" | "aligned") => text(good).green(),
                open @ ("hold" | "drifting") => text(open).yellow(),
                bad => text(bad).red(),
            };
            vec![
                age(Usec(row.get("ts_usec")?.as_i64()?)),
                text(word("agent")).cyan(),
                text(word("judge")),
                verdict,
                text(word("reason")),
            ]
        }
    })
}
