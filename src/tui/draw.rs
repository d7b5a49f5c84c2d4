//! The screen: a header, a list, the selection's detail, and a line for keys and remarks.

use anstyle::Effects;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Modifier, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph, Row, Table};
use strum::VariantArray;

use super::app::{App, DrawnCall, Tab};
use super::detail::Topic;
use super::{keys, rows};
use crate::model::agent::Agent;
use crate::model::text::{inert, one_line};
use crate::styled::{self, BAD, BOLD, GOOD, NOTABLE, PLAIN};

pub fn screen(frame: &mut Frame<'_>, app: &mut App) {
    let area = frame.area();
    let footer = footer(app, area.width.into());
    let list_height = if app.detail.wants_diff {
        2
    } else {
        (app.rows.len().min(1000) as u16 + 1).clamp(2, (area.height * 2 / 5).max(2))
    };
    let trouble = app.overview.config_error.as_ref().map(|error| wrapped(error, BAD, area.width.into()));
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
    if app.wants_help {
        app.drawn_call = None;
        help(frame, middle.union(lower));
    } else {
        list(frame, app, middle);
        detail(frame, app, lower);
    }
    frame.render_widget(Paragraph::new(footer), bottom);
}

fn header(frame: &mut Frame<'_>, app: &App, area: Rect) {
    let tab = |(tab, number): (&Tab, u8)| {
        let label = Span::raw(format!(" {number} {tab} "));
        if *tab == app.tab { label.reversed().bold() } else { label }
    };
    let tabs = Line::from_iter(Tab::VARIANTS.iter().zip(1..).map(tab));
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

fn help(frame: &mut Frame<'_>, area: Rect) {
    let line = |(keys, about): &(&str, &str)| {
        Line::from_iter([format!(" {keys:<12}").cyan().bold(), (*about).to_owned().into()])
    };
    frame.render_widget(Paragraph::new(Vec::from_iter(keys::HELP.iter().map(line))), area);
}

fn list(frame: &mut Frame<'_>, app: &mut App, area: Rect) {
    let room = usize::from(area.height).saturating_sub(1).max(1);
    let Some(place) = app.place() else {
        let text =
            if app.filter.is_empty() { rows::when_empty(app.tab) } else { "Nothing matches. Esc shows all again." };
        return frame.render_widget(Paragraph::new(format!("\n{text}")), area);
    };
    app.first_row =
        app.first_row.min(app.rows.len().saturating_sub(room)).clamp((place + 1).saturating_sub(room), place);
    let columns = rows::columns(app.tab);
    let shown = || columns.iter().filter(|column| area.width >= column.from_width);
    // The columns with no width of their own share what is left.
    let rest = area.width.saturating_sub(shown().map(|column| column.width + 1).sum::<u16>() - 1);
    let share = rest / shown().filter(|column| column.width == 0).count() as u16;
    let width_of = |column: &rows::Column| if column.width == 0 { share } else { column.width };
    let row = |(at, row): (usize, &rows::Row)| {
        let cells = rows::cells(app, row).unwrap_or_default().into_iter().zip(columns);
        let cells = cells
            .filter(|(_, column)| area.width >= column.from_width)
            .map(|(cell, column)| cut(cell, width_of(column)));
        // The selected row drops its cells' colours, so that it shows as one even bar.
        if at == place { Row::new(cells.map(|cell| cell.content)).reversed() } else { Row::new(cells) }
    };
    let widths = shown().map(|column| Constraint::Length(width_of(column)));
    let table = Table::new(app.rows.iter().enumerate().skip(app.first_row).take(room).map(row), widths);
    frame.render_widget(table.header(Row::new(shown().map(|column| column.title)).bold()), area);
}

fn cut(cell: Span<'static>, width: u16) -> Span<'static> {
    Span::styled(styled::fit(&cell.content, width.into()), cell.style)
}

fn detail(frame: &mut Frame<'_>, app: &mut App, area: Rect) {
    let title = match app.detail.topic {
        Some(Topic::Transcript(agent)) => {
            let about = app.agent().map(|own| [own.model.as_deref().unwrap_or_default(), own.state.as_str()].join(" "));
            format!("─ {agent} {} ", about.unwrap_or_default().trim_start())
        }
        Some(Topic::AgentDiff(_) | Topic::TaskDiff(_)) => "─ diff ".into(),
        _ => String::new(),
    };
    let host = app.client.host().map(|host| format!(" {host} ─")).unwrap_or_default();
    let filter =
        if app.filter.is_empty() { String::new() } else { format!(" with {}", one_line(&inert(&app.filter), 20)) };
    let place = app.place().map(|place| format!(" {} of {}{filter} ─ ↑↓ PgUp PgDn ─", place + 1, app.rows.len()));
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
    let wrap = |line: &styled::Line| rows_of(line, width);
    let unfinished = detail.unfinished();
    let mut lines: Vec<Line<'_>> = if detail.grows() {
        let earlier = detail.lines.iter().chain(&unfinished).rev().flat_map(|line| wrap(line).into_iter().rev());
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
    let why = agent.why.iter().map(|why| (why.clone(), NOTABLE));
    let parts = why.chain(call.map(|line| (line, BOLD))).chain(notes.map(|note| (note, PLAIN)));
    parts.flat_map(|(text, style)| wrapped(&text, style, width)).collect()
}

fn footer(app: &App, width: usize) -> Vec<Line<'static>> {
    let one = |text: &str| inert(text).replace('\n', "⏎").replace('\t', " ");
    if let Some(prompt) = &app.prompt {
        let line = prompt
            .text
            .as_ref()
            .map_or_else(|| format!("{} y/n", prompt.label), |text| format!("{} {}▏", prompt.label, one(text)));
        let mut lines = wrapped(&line, BOLD, width);
        lines.drain(..lines.len().saturating_sub(4));
        if prompt.text.is_some() {
            lines.push(Line::from(prompt.help().dim()));
        }
        return lines;
    }
    let mut lines = match &app.remark {
        Some(Ok(remark)) => wrapped(&one(remark), GOOD, width),
        Some(Err(cause)) => wrapped(&one(&cause.message), BAD, width),
        None => Vec::new(),
    };
    lines.truncate(4);
    lines.push(Line::from_iter(
        app.keys().into_iter().flat_map(|(key, word)| [key.to_string().cyan().bold(), format!(" {word}  ").into()]),
    ));
    lines
}

fn wrapped(text: &str, style: anstyle::Style, width: usize) -> Vec<Line<'static>> {
    rows_of(&styled::Line::of(style, text), width)
}

/// Wraps a line to `width`, and gives its rows ratatui's styles. It returns at least one row.
fn rows_of(line: &styled::Line, width: usize) -> Vec<Line<'static>> {
    const EFFECTS: [(Effects, Modifier); 5] = [
        (Effects::BOLD, Modifier::BOLD),
        (Effects::DIMMED, Modifier::DIM),
        (Effects::ITALIC, Modifier::ITALIC),
        (Effects::UNDERLINE, Modifier::UNDERLINED),
        (Effects::STRIKETHROUGH, Modifier::CROSSED_OUT),
    ];
    let span = |(own, text): &(anstyle::Style, String)| {
        let effects = EFFECTS.into_iter().filter(|(effect, _)| own.get_effects().contains(*effect));
        let style = effects.fold(Style::new(), |style, (_, modifier)| style.add_modifier(modifier));
        match own.get_fg_color() {
            Some(anstyle::Color::Ansi(colour)) => Span::styled(text.clone(), style.fg(Color::Indexed(colour as u8))),
            _ => Span::styled(text.clone(), style),
        }
    };
    line.wrapped(width).iter().map(|row| row.spans().iter().map(span).collect()).collect()
}
