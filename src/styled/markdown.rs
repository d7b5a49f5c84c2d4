//! A model's Markdown, rendered line by line, so that a reply can be shown while it is written.

use anstyle::Style;
use pulldown_cmark::{Event, LinkType, Options, Parser, Tag};

use super::{ACCENT, BOLD, DIM, Line, PLAIN};

/// A longer table is aligned in parts, so that it is not held back for long.
const MOST_TABLE_ROWS: usize = 100;

#[derive(Clone, Default)]
pub struct Markdown {
    /// The fence of the block of code that is open.
    fence: Option<String>,
    /// The rows of a table, which are held back until its widths are known.
    table: Vec<String>,
}

impl Markdown {
    /// Takes the next whole line, and returns the lines that can be shown now.
    pub fn line(&mut self, line: &str) -> Vec<Line> {
        let text = line.trim();
        if self.fence.is_none() && text.starts_with('|') && self.table.len() < MOST_TABLE_ROWS {
            self.table.push(text.to_owned());
            return Vec::new();
        }
        let mut lines = self.finish();
        let mark = fence_of(text);
        match &self.fence {
            Some(open) if mark.is_some_and(|mark| mark == text && mark.starts_with(open.as_str())) => self.fence = None,
            Some(_) => lines.push(code(line)),
            None if mark.is_some() => self.fence = mark.map(str::to_owned),
            None if text.starts_with('|') => self.table.push(text.to_owned()),
            None => lines.push(prose(line)),
        }
        lines
    }

    /// Returns what was held back.
    pub fn finish(&mut self) -> Vec<Line> {
        table(&std::mem::take(&mut self.table))
    }

    /// Renders as much of an unfinished line as will look the same whatever follows.
    pub fn beginning(&self, line: &str) -> Line {
        let text = line.trim_start();
        if self.fence.is_some() {
            return if text.trim_start_matches(['`', '~']).is_empty() { Line::default() } else { code(line) };
        }
        // Until a word has begun, the marks so far may be those of a rule, a fence, a heading or a list.
        if !self.table.is_empty()
            || text.starts_with('|')
            || fence_of(text).is_some()
            || !text.contains(char::is_alphabetic)
        {
            return Line::default();
        }
        let rendered = prose(line);
        let mut stable = 0;
        for (style, text) in rendered.spans() {
            let may_open = |(at, c): &(usize, char)| match c {
                '_' => !text[..*at].ends_with(char::is_alphanumeric),
                _ => "*`[~<&\\".contains(*c),
            };
            if let Some((at, _)) = text.char_indices().find(may_open).filter(|_| style.get_fg_color().is_none()) {
                stable += at;
                break;
            }
            stable += text.len();
        }
        Line { hang: rendered.hang, ..rendered.part(0..stable) }
    }
}

/// Renders a whole text.
pub fn render(text: &str) -> Vec<Line> {
    let mut markdown = Markdown::default();
    let mut lines = Vec::from_iter(text.lines().flat_map(|line| markdown.line(line)));
    lines.extend(markdown.finish());
    lines
}

fn fence_of(text: &str) -> Option<&str> {
    let mark = text.chars().next().filter(|c| ['`', '~'].contains(c))?;
    let (fence, rest) = text.split_at(text.len() - text.trim_start_matches(mark).len());
    (fence.len() >= 3 && !rest.contains('`')).then_some(fence)
}

fn code(line: &str) -> Line {
    Line::of(PLAIN, "  ").and(ACCENT, line)
}

/// Renders a line that is outside any code or table.
fn prose(line: &str) -> Line {
    let text = line.trim_start();
    let indent = Line::of(PLAIN, &line[..line.len() - text.len()]);
    let (first, rest) = text.split_once(' ').unwrap_or((text, ""));
    let is_number = first.strip_suffix(['.', ')']).is_some_and(|digits| digits.parse::<u32>().is_ok());
    let is_rule = text.len() >= 3 && ['-', '*', '_'].iter().any(|mark| text.trim_end().chars().all(|c| c == *mark));
    let (start, style, rest) = match first {
        _ if is_rule => return Line::of(DIM, &"─".repeat(40)),
        "#" | "##" | "###" | "####" | "#####" | "######" if !rest.is_empty() => (indent, BOLD.underline(), rest),
        "-" | "*" | "+" if !rest.is_empty() => (indent.and(PLAIN, "• "), PLAIN, rest),
        ">" => (indent.and(DIM, "│ "), PLAIN.italic(), rest),
        _ if is_number => (indent.and(PLAIN, first).and(PLAIN, " "), PLAIN, rest),
        _ => (indent, PLAIN, text),
    };
    let hang = start.width();
    start.then(&inline(rest, style)).hanging(hang)
}

/// Renders emphasis, code and links. A link shows its address, so that its text cannot hide where it leads.
fn inline(text: &str, base: Style) -> Line {
    // After this word, nothing in the text can begin a block.
    const LEAD: &str = "a ";
    let source = format!("{LEAD}{text}");
    let (mut line, mut open) = (Line::default(), Vec::<(Style, String)>::new());
    for (event, range) in Parser::new_ext(&source, Options::ENABLE_STRIKETHROUGH).into_offset_iter() {
        let style = open.last().map_or(base, |(style, _)| *style);
        match event {
            // In a text about code, `__init__` is a name far more often than it is emphasis.
            Event::Start(Tag::Strong) if source[range].starts_with('_') => {
                line.push(style, "__");
                open.push((style, "__".into()));
            }
            Event::Start(Tag::Strong) => open.push((style.bold(), String::new())),
            Event::Start(Tag::Emphasis) => open.push((style.italic(), String::new())),
            Event::Start(Tag::Strikethrough) => open.push((style.strikethrough(), String::new())),
            Event::Start(Tag::Link { link_type: LinkType::Inline, dest_url, .. } | Tag::Image { dest_url, .. }) => {
                open.push((style.underline(), format!(" ({dest_url})")));
            }
            Event::Start(_) => open.push((style, String::new())),
            Event::End(_) => {
                let (_, after) = open.pop().unwrap_or_default();
                line.push(open.last().map_or(base, |(style, _)| *style), &after);
            }
            Event::Code(code) => line.push(style.fg_color(ACCENT.get_fg_color()), &code),
            Event::Text(text) | Event::InlineHtml(text) => line.push(style, &text),
            _ => line.push(style, " "),
        }
    }
    line.part(LEAD.len()..usize::MAX)
}

fn table(rows: &[String]) -> Vec<Line> {
    let is_rule = |row: &&String| row.contains('-') && row.chars().all(|c| "|-: ".contains(c));
    let has_heading = rows.get(1).is_some_and(|row| is_rule(&row));
    let cells = |(at, row): (usize, &String)| {
        let style = if at == 0 && has_heading { BOLD } else { PLAIN };
        let inner = row[1..].strip_suffix('|').unwrap_or(&row[1..]).replace("\\|", "\0");
        Vec::from_iter(inner.split('|').map(|cell| inline(&cell.trim().replace('\0', "|"), style)))
    };
    let rows = Vec::from_iter(rows.iter().filter(|row| !is_rule(row)).enumerate().map(cells));
    let width_of = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(Line::width).max().unwrap_or(0);
    let widths = Vec::from_iter((0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width_of));
    let row = |cells: &Vec<Line>| {
        let mut line = Line::default();
        for (at, cell) in cells.iter().enumerate() {
            line = line.then(cell);
            if at + 1 < cells.len() {
                line = line.and(PLAIN, &" ".repeat(widths[at] - cell.width())).and(DIM, " │ ");
            }
        }
        line
    };
    rows.iter().map(row).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLY: &str = "## What I **did**\n\n- Fixed `sum_of()` in __init__.py, for Vec<T> &amp; a_b_c\n  2. See [it](https://example.org)\n\
        > 2 * 3 is *six*\n\n```py\n# not **bold**\n```\n---\n| File | Lines |\n|---|--:|\n| `a.py` | 1 \\| 2 |\nDone";

    #[test]
    fn marks_become_styles_and_nothing_else_is_lost() {
        let lines = render(REPLY);
        let wanted = "What I did\n\n• Fixed sum_of() in __init__.py, for Vec<T> & a_b_c\n  2. See it (https://example.org)\n\
            │ 2 * 3 is six\n\n  # not **bold**\n────────────────────────────────────────\nFile │ Lines\na.py │ 1 | 2\nDone";
        assert_eq!(Vec::from_iter(lines.iter().map(Line::text)).join("\n"), wanted);
        assert_eq!(lines[2].spans()[1], (ACCENT, "sum_of()".into()));
    }

    #[test]
    fn the_beginning_of_a_line_is_never_taken_back() {
        let mut markdown = Markdown::default();
        for line in REPLY.lines() {
            let beginnings = Vec::from_iter(line.char_indices().map(|(at, _)| markdown.beginning(&line[..at]).text()));
            let whole = markdown.line(line).last().map(Line::text).unwrap_or_default();
            assert!(beginnings.iter().all(|beginning| whole.starts_with(beginning)), "{whole:?} after {beginnings:?}");
        }
        assert_eq!(markdown.beginning("It **is** nearly `do").text(), "It is nearly ");
    }
}
