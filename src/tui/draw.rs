//! The screen: a header, a list, the selection's detail, and a line for keys and remarks.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph, Row, Table};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::app::{App, Tab};
use super::detail::Topic;
use super::rows;
use crate::model::agent::Agent;
use crate::model::text::inert;

pub fn screen(frame: &mut Frame<'_>, app: &mut App) {
    let area = frame.area();
    let footer = footer(app, area.width.into());
    let list_height = if app.detail.wants_diff {
        2
    } else {
        (app.rows.len().min(1000) as u16 + 1).clamp(2, (area.height * 2 / 5).max(2))
    };
    let heights = [
        Constraint::Length(1),
        Constraint::Length(list_height),
        Constraint::Fill(1),
        Constraint::Length(footer.len() as u16),
    ];
    let [top, middle, lower, bottom] = Layout::vertical(heights).areas(area);
    header(frame, app, top);
    list(frame, app, middle);
    detail(frame, app, lower);
    frame.render_widget(Paragraph::new(footer), bottom);
}

fn header(frame: &mut Frame<'_>, app: &App, area: Rect) {
    let tab = |(tab, number): (&Tab, u8)| {
        let label = Span::raw(format!(" {number} {tab} "));
        if *tab == app.tab { label.reversed().bold() } else { label }
    };
    let count = |test: fn(&Agent) -> bool| app.agents.values().filter(|agent| test(agent)).count();
    let summary = match app.is_up {
        false => Line::from("waiting for yog to start".red().bold()),
        true => Line::from(vec![
            format!("{} run ", count(|agent| agent.stoppable)).green(),
            format!("{} need you ", count(|agent| !agent.attention.is_empty())).yellow(),
            format!("{} today", app.overview.today_usd).into(),
        ]),
    };
    frame.render_widget(summary.right_aligned(), area);
    frame.render_widget(Line::from_iter(<Tab as clap::ValueEnum>::value_variants().iter().zip(1..).map(tab)), area);
}

fn list(frame: &mut Frame<'_>, app: &mut App, area: Rect) {
    let (heading, room) = (rows::heading(app.tab), usize::from(area.height).saturating_sub(1).max(1));
    let Some(place) = app.place() else {
        return frame.render_widget(Paragraph::new(format!("\n{}", rows::when_empty(app.tab))), area);
    };
    app.first_row =
        app.first_row.min(app.rows.len().saturating_sub(room)).clamp((place + 1).saturating_sub(room), place);
    let row = |(at, row): (usize, &rows::Row)| {
        let cells = rows::cells(app, row).unwrap_or_default();
        // One bar, and not a patch of each cell's colour.
        if at == place { Row::new(cells.into_iter().map(|cell| cell.content)).reversed() } else { Row::new(cells) }
    };
    let widths =
        heading.iter().map(|(_, width)| if *width == 0 { Constraint::Fill(1) } else { Constraint::Length(*width) });
    let table = Table::new(app.rows.iter().enumerate().skip(app.first_row).take(room).map(row), widths);
    frame.render_widget(table.header(Row::new(heading.iter().map(|(title, _)| *title)).bold()), area);
}

fn detail(frame: &mut Frame<'_>, app: &mut App, area: Rect) {
    let title = match app.detail.topic {
        Some(Topic::Transcript(agent)) => {
            format!("─ {agent} {} ", app.agent().and_then(|agent| agent.model.as_deref()).unwrap_or_default())
        }
        Some(Topic::AgentDiff(_) | Topic::TaskDiff(_)) => "─ diff ".into(),
        _ => String::new(),
    };
    let host = app.client.host().map(|host| format!(" {host} ─")).unwrap_or_default();
    let place = format!("{host} {} of {} ─ ↑↓ PgUp PgDn ─", app.place().map_or(0, |place| place + 1), app.rows.len());
    let block = Block::new()
        .borders(Borders::TOP)
        .border_style(Style::new().dim())
        .title(inert(&title).into_owned())
        .title(Line::from(place).right_aligned());
    let inner = block.inner(area);
    frame.render_widget(block, area);
    let (width, height) = (usize::from(inner.width), usize::from(inner.height));

    let agent = app.agent().filter(|agent| !app.detail.wants_diff && (agent.held.is_some() || app.tab == Tab::Agents));
    let mut need = agent.map(|agent| need(agent, width)).unwrap_or_default();
    let (call, is_whole) =
        (agent.and_then(|agent| Some((agent.handle, agent.held.as_ref()?.call.clone()))), need.len() <= height);
    if let (false, Some(agent)) = (is_whole, agent) {
        need.truncate(height.saturating_sub(1));
        need.push(format!("… too long to answer here; see `yog show {}`", agent.handle).yellow().into());
    }
    app.drawn_call = call.filter(|_| is_whole);

    let (room, detail) = (height.saturating_sub(need.len()), &mut app.detail);
    let wanted = room + detail.scroll;
    let wrap = |(style, text): &(Style, String)| wrapped(text, *style, width);
    let mut lines: Vec<Line<'_>> = match detail.grows() {
        true => detail.lines.iter().rev().flat_map(|line| wrap(line).into_iter().rev()).take(wanted).collect(),
        false => detail.lines.iter().flat_map(wrap).take(wanted).collect(),
    };
    detail.scroll = lines.len().saturating_sub(room);
    lines.drain(..detail.scroll);
    if detail.grows() {
        lines.reverse();
    }
    lines.extend(need);
    frame.render_widget(Paragraph::new(lines), inner);
}

/// Why the agent needs the operator, with the whole of a held command.
fn need(agent: &Agent, width: usize) -> Vec<Line<'static>> {
    let command = agent.held.as_ref().and_then(|held| held.command.as_ref()).map(|command| format!("$ {command}"));
    let text =
        Vec::from_iter(agent.why.iter().chain(&command).map(|text| inert(text).replace('\t', "    "))).join("\n");
    text.lines().flat_map(|line| wrapped(line, Style::new().yellow(), width)).collect()
}

fn footer(app: &App, width: usize) -> Vec<Line<'static>> {
    let one = |text: &str| inert(text).replace('\n', "⏎").replace('\t', " ");
    if let Some(prompt) = &app.prompt {
        let line = prompt
            .text
            .as_ref()
            .map_or_else(|| format!("{} y/n", prompt.label), |text| format!("{} {}▏", prompt.label, one(text)));
        let mut lines = wrapped(&line, Style::new().bold(), width);
        lines.drain(..lines.len().saturating_sub(4));
        lines.extend(prompt.text.is_some().then(|| Line::from("Enter sends, Esc cancels".dim())));
        return lines;
    }
    let mut lines = match &app.remark {
        Some(Ok(remark)) => wrapped(&one(remark), Style::new().green(), width),
        Some(Err(cause)) => wrapped(&one(&cause.message), Style::new().red(), width),
        None => Vec::new(),
    };
    lines.truncate(4);
    lines.push(Line::from_iter(
        app.keys().into_iter().flat_map(|(key, word)| [key.to_string().cyan().bold(), format!(" {word}  ").into()]),
    ));
    lines
}

/// Breaks after a blank where there is one. There is always at least one line.
fn wrapped(mut text: &str, style: Style, width: usize) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    loop {
        let mut used = 0;
        let overflow = text.char_indices().find(|(at, c)| {
            used += c.width().unwrap_or(0);
            used > width && *at > 0
        });
        let Some((end, _)) = overflow else { break };
        let (line, rest) = text.split_at(
            text[..end].rfind(' ').filter(|blank| text[..*blank].width() > width / 2).map_or(end, |blank| blank + 1),
        );
        lines.push(Line::styled(line.to_owned(), style));
        text = rest;
    }
    lines.push(Line::styled(text.to_owned(), style));
    lines
}
