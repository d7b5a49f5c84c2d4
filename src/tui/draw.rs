//! The screen: a header, a list, the selection's detail, and a line for keys and remarks.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph, Row, Table};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::app::{App, DrawnCall, Tab};
use super::detail::Topic;
use super::rows;
use crate::model::agent::Agent;
use crate::model::text::inert;

/// The width from which the lists also show the columns in [`rows::EXTRAS`].
const WIDE: u16 = 100;

pub fn screen(frame: &mut Frame<'_>, app: &mut App) {
    let area = frame.area();
    let footer = footer(app, area.width.into());
    let list_height = if app.detail.wants_diff {
        2
    } else {
        (app.rows.len().min(1000) as u16 + 1).clamp(2, (area.height * 2 / 5).max(2))
    };
    let trouble =
        app.overview.config_error.as_ref().map(|error| wrapped(&inert(error), Style::new().red(), area.width.into()));
    let trouble = Vec::from_iter(trouble.into_iter().flatten().take(4));
    let heights = [
        Constraint::Length(1),
        Constraint::Length(trouble.len() as u16),
        Constraint::Length(list_height),
        Constraint::Fill(1),
        Constraint::Length(footer.len() as u16),
    ];
    let [top, banner, middle, lower, bottom] = Layout::vertical(heights).areas(area);
    header(frame, app, top);
    frame.render_widget(Paragraph::new(trouble), banner);
    list(frame, app, middle);
    detail(frame, app, lower);
    frame.render_widget(Paragraph::new(footer), bottom);
}

fn header(frame: &mut Frame<'_>, app: &App, area: Rect) {
    let tab = |(tab, number): (&Tab, u8)| {
        let label = Span::raw(format!(" {number} {tab} "));
        if *tab == app.tab { label.reversed().bold() } else { label }
    };
    let tabs = Line::from_iter(<Tab as clap::ValueEnum>::value_variants().iter().zip(1..).map(tab));
    let count = |test: fn(&Agent) -> bool| app.agents.values().filter(|agent| test(agent)).count();
    let running = count(|agent| agent.stoppable);
    let waiting = count(|agent| !agent.attention.is_empty());
    let mut summary = Vec::new();
    if app.is_up {
        if running > 0 {
            summary.push(format!("  {running} running").green());
        }
        if waiting > 0 {
            summary.push(format!("  {waiting} {} you", if waiting == 1 { "needs" } else { "need" }).yellow());
        }
        summary.push(format!("  {} today", app.overview.today_usd).into());
    } else {
        summary.push("waiting for yog to start".red().bold());
    }
    while !summary.is_empty() && tabs.width() + summary.iter().map(Span::width).sum::<usize>() > area.width.into() {
        summary.pop();
    }
    frame.render_widget(Line::from(summary).right_aligned(), area);
    frame.render_widget(tabs, area);
}

fn list(frame: &mut Frame<'_>, app: &mut App, area: Rect) {
    let heading = rows::heading(app.tab);
    let room = usize::from(area.height).saturating_sub(1).max(1);
    let Some(place) = app.place() else {
        return frame.render_widget(Paragraph::new(format!("\n{}", rows::when_empty(app.tab))), area);
    };
    app.first_row =
        app.first_row.min(app.rows.len().saturating_sub(room)).clamp((place + 1).saturating_sub(room), place);
    let fits = |(title, _): &&(&str, u16)| area.width >= WIDE || !rows::EXTRAS.contains(title);
    let rest = area.width.saturating_sub(heading.iter().filter(fits).map(|(_, width)| width + 1).sum::<u16>() - 1);
    let row = |(at, row): (usize, &rows::Row)| {
        let cells = rows::cells(app, row).unwrap_or_default().into_iter().zip(heading);
        let cells = cells
            .filter(|(_, column)| fits(column))
            .map(|(cell, (_, width))| cut(cell, if *width == 0 { rest } else { *width }));
        // The selected row drops its cells' colours, so that it shows as one even bar.
        if at == place { Row::new(cells.map(|cell| cell.content)).reversed() } else { Row::new(cells) }
    };
    let widths = heading
        .iter()
        .filter(fits)
        .map(|(_, width)| if *width == 0 { Constraint::Fill(1) } else { Constraint::Length(*width) });
    let table = Table::new(app.rows.iter().enumerate().skip(app.first_row).take(room).map(row), widths);
    frame.render_widget(table.header(Row::new(heading.iter().filter(fits).map(|(title, _)| *title)).bold()), area);
}

fn cut(cell: Span<'static>, width: u16) -> Span<'static> {
    if cell.width() <= width.into() {
        return cell;
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width.into()
    };
    Span::styled(String::from_iter(cell.content.chars().take_while(fits).chain(['…'])), cell.style)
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
    let place = app.place().map(|place| format!(" {} of {} ─ ↑↓ PgUp PgDn ─", place + 1, app.rows.len()));
    let block = Block::new()
        .borders(Borders::TOP)
        .border_style(Style::new().dim())
        .title(inert(&title).into_owned())
        .title(Line::from(host + &place.unwrap_or_default()).right_aligned());
    let inner = block.inner(area);
    frame.render_widget(block, area);
    let width = usize::from(inner.width);
    let height = usize::from(inner.height);

    let agent = app.agent().filter(|agent| !app.detail.wants_diff && (agent.held.is_some() || app.tab == Tab::Agents));
    let need = agent.map(|agent| need(agent, width)).unwrap_or_default();
    let call = agent.and_then(|agent| Some((agent.handle, agent.held.clone()?)));

    // What the agent needs goes at the end of the pane that shows without scrolling.
    let detail = &mut app.detail;
    let need_height = need.len();
    let wanted = height + detail.scroll;
    let gap = (need_height > 0).then(Line::default);
    let wrap = |(style, text): &(Style, String)| wrapped(text, *style, width);
    let mut lines: Vec<Line<'_>> = if detail.grows() {
        let earlier = detail.lines.iter().rev().flat_map(|line| wrap(line).into_iter().rev());
        need.into_iter().rev().chain(gap).chain(earlier).take(wanted).collect()
    } else {
        need.into_iter().chain(gap).chain(detail.lines.iter().flat_map(wrap)).take(wanted).collect()
    };
    detail.scroll = lines.len().saturating_sub(height);
    lines.drain(..detail.scroll);
    if detail.grows() {
        lines.reverse();
    }
    let is_whole = need_height <= height && detail.scroll == 0;
    app.drawn_call =
        call.map(|(agent, held)| DrawnCall { agent, is_whole: is_whole && !held.is_cut(), call: held.call });
    frame.render_widget(Paragraph::new(lines), inner);
}

/// The lines that say why the agent needs the operator, with the whole of a held command.
fn need(agent: &Agent, width: usize) -> Vec<Line<'static>> {
    let call = agent.held.iter().flat_map(|held| held.lines(agent.handle));
    let notes = agent.held.iter().flat_map(|held| held.notes());
    // Yellow is hard to read on a light background, and the command must be read.
    let why = agent.why.iter().map(|why| (why.clone(), Style::new().yellow()));
    let parts = why.chain(call.map(|line| (line, Style::new().bold()))).chain(notes.map(|note| (note, Style::new())));
    let mut lines = Vec::new();
    for (text, style) in parts {
        let text = inert(&text).replace('\t', "    ");
        lines.extend(text.lines().flat_map(|line| wrapped(line, style, width)));
    }
    lines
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
        if prompt.text.is_some() {
            lines.push(Line::from(prompt.help().dim()));
        }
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

/// Wraps text to `width`, after a blank where there is one. It returns at least one line.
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
