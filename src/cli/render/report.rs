//! The report, for a terminal.

use crate::cli::out::{ACCENT, BOLD, DIM, NOTABLE, PLAIN, wrap_prose};
use crate::model::report::Report;
pub use crate::styled::report::markdown;
use crate::styled::report::{Detail, Entry, Section, overview, rest, sections, title};
use crate::styled::{Line, markdown};

/// How many lines of an agent's summary a terminal shows.
const SUMMARY_LINES: usize = 8;
const INDENT: &str = "    ";

pub fn text(report: &Report) -> String {
    let sections = sections(report);
    let mut lines = vec![Line::of(BOLD, &title(report))];
    lines.extend(overview(report, &sections).iter().map(|sentence| Line::of(PLAIN, sentence).hanging(2)));
    for Section { title, style, entries, more } in sections {
        lines.extend([Line::default(), Line::of(style.bold(), title)]);
        for Entry { names, title, details } in entries {
            lines.push(
                Line::of(PLAIN, "  ").and(ACCENT, &names).and(PLAIN, "  ").and(BOLD, &title).hanging(INDENT.len()),
            );
            lines.extend(details.iter().flat_map(detail_lines));
        }
        lines.extend(rest(more).map(|rest| Line::of(PLAIN, "  ").and(DIM, &rest)));
    }
    wrap_prose(lines)
}

fn detail_lines(detail: &Detail) -> Vec<Line> {
    let indented = |style, text: &str| Line::of(PLAIN, INDENT).and(style, text);
    match detail {
        Detail::Words(text) => vec![indented(PLAIN, text).hanging(INDENT.len())],
        Detail::Caution(text) => vec![indented(NOTABLE, text).hanging(INDENT.len())],
        Detail::Verbatim(lines) => lines.iter().map(|line| indented(DIM, "│ ").and(PLAIN, line)).collect(),
        Detail::Command(command) => vec![indented(NOTABLE, &format!("→ {command}"))],
        Detail::Summary(text) => {
            let mut lines = markdown::render(text);
            lines.retain(|line| line.width() > 0);
            if lines.len() > SUMMARY_LINES + 1 {
                lines.truncate(SUMMARY_LINES);
                lines.push(Line::of(DIM, "… the commit has the rest"));
            }
            let quoted =
                |line: &Line| indented(DIM, "│ ").then(line).hanging(INDENT.len() + 2 + line.hang.unwrap_or(0));
            lines.iter().map(quoted).collect()
        }
    }
}
