//! What several faces show alike: styled lines, the fields of a record, the report, Markdown pages and N-Quads.

pub mod conversation;
pub mod document;
pub mod fields;
pub mod markdown;
pub mod moment;
pub mod nquads;
pub mod patch;
pub mod prompt;
pub mod report;
pub mod words;

use anstyle::{AnsiColor, Style};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::model::text::inert;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const NOTABLE: Style = AnsiColor::Yellow.on_default();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();

/// One line. Its text has no line break, and nothing that could drive a terminal.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Line {
    spans: Vec<(Style, String)>,
    /// For prose, how far the rows after its first are indented. Code has none, since breaks in it would be copied.
    pub hang: Option<usize>,
}

impl Line {
    pub fn of(style: Style, text: &str) -> Self {
        Self::default().and(style, text)
    }

    pub fn and(mut self, style: Style, text: &str) -> Self {
        self.push(style, text);
        self
    }

    pub fn push(&mut self, style: Style, text: &str) {
        let text = inert(text).replace('\n', " ");
        match self.spans.last_mut() {
            _ if text.is_empty() => {}
            Some((last, own)) if *last == style => *own += &text,
            _ => self.spans.push((style, text)),
        }
    }

    pub fn then(mut self, other: &Self) -> Self {
        for (style, text) in &other.spans {
            self.push(*style, text);
        }
        self
    }

    pub fn hanging(self, indent: usize) -> Self {
        Self { hang: Some(indent), ..self }
    }

    pub fn spans(&self) -> &[(Style, String)] {
        &self.spans
    }

    pub fn text(&self) -> String {
        self.spans.iter().map(|(_, text)| text.as_str()).collect()
    }

    pub fn width(&self) -> usize {
        self.spans.iter().map(|(_, text)| text.width()).sum()
    }

    /// Returns the part of the line at these bytes of its text.
    pub fn part(&self, bytes: std::ops::Range<usize>) -> Self {
        let (mut part, mut at) = (Self::default(), 0);
        for (style, text) in &self.spans {
            let within = |place: usize| place.saturating_sub(at).min(text.len());
            part.push(*style, &text[within(bytes.start)..within(bytes.end)]);
            at += text.len();
        }
        part
    }

    /// Writes the line with a terminal's escape codes, and without its end.
    pub fn ansi(&self) -> String {
        self.spans.iter().map(|(style, text)| format!("{style}{text}{style:#}")).collect()
    }

    /// Breaks the line into rows of at most `width` columns, after a blank where there is one. It gives at least one.
    pub fn wrapped(&self, width: usize) -> Vec<Self> {
        let indent = self.hang.filter(|indent| indent * 2 < width).unwrap_or(0);
        let (mut rows, mut row, mut used) = (Vec::new(), Vec::<(Style, char)>::new(), 0);
        let spans = Vec::from_iter(self.spans.iter().map(|(style, text)| (*style, text.replace('\t', "    "))));
        for (style, c) in spans.iter().flat_map(|(style, text)| text.chars().map(|c| (*style, c))) {
            let columns = c.width().unwrap_or(0);
            if used + columns > width && !row.is_empty() {
                let blank = row.iter().rposition(|(_, c)| *c == ' ').filter(|at| *at > row.len() / 2 && c != ' ');
                let carried = row.split_off(blank.map_or(row.len(), |at| at + 1));
                rows.push(Self::of_cells(&row));
                row = [vec![(PLAIN, ' '); indent], carried].concat();
                used = row.iter().filter_map(|(_, c)| c.width()).sum();
                if c == ' ' && self.hang.is_some() {
                    continue;
                }
            }
            row.push((style, c));
            used += columns;
        }
        rows.push(Self::of_cells(&row));
        rows
    }

    fn of_cells(cells: &[(Style, char)]) -> Self {
        let span = |run: &[(Style, char)]| (run[0].0, run.iter().map(|(_, c)| c).collect());
        Self { spans: cells.chunk_by(|one, other| one.0 == other.0).map(span).collect(), hang: None }
    }
}

/// Splits a text into lines of one style, and begins each with `margin`.
pub fn lines(style: Style, margin: &str, text: &str) -> Vec<Line> {
    text.trim_end().lines().map(|line| Line::of(PLAIN, margin).and(style, line)).collect()
}

/// Writes lines for a terminal, each with its end.
pub fn ansi(lines: &[Line]) -> String {
    lines.iter().map(|line| line.ansi() + "\n").collect()
}

/// Cuts a text that is wider than `columns`, and ends it with an ellipsis.
pub fn fit(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.to_owned();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < columns
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_wraps_after_a_blank_under_its_indent_and_loses_no_word() {
        let line = Line::of(PLAIN, "• one two ").and(BOLD, "three four").and(PLAIN, " 日本語日本語日本語").hanging(2);
        let rows = Vec::from_iter(line.wrapped(12).iter().map(Line::text));
        assert_eq!(rows, ["• one two ", "  three four", "  日本語日本", "  語日本語"]);
        assert_eq!(Line::default().wrapped(0).len(), 1);
    }

    #[test]
    fn a_cut_text_fits_with_its_ellipsis() {
        assert_eq!([fit("abcd", 4), fit("abcde", 4), fit("日本語", 4)], ["abcd", "abc…", "日…"]);
    }

    #[test]
    fn no_text_drives_a_terminal() {
        assert_eq!(Line::of(PLAIN, "a\x1b[2J\nb").ansi(), "a␛[2J b");
    }
}
