//! Aligned columns.

use std::fmt::Display;

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::out::{BOLD, DIM, PLAIN, columns, paint};
use crate::model::text::inert;
use crate::styled::fields::{Field, Text};
use crate::styled::fit;

/// The last column is never cut to less than this.
const LEAST_ROOM: usize = 20;

pub struct Cell(String, Style, Fit);

/// What happens to a last cell that is wider than the screen.
#[derive(PartialEq)]
enum Fit {
    Cut,
    Wrap,
}

impl From<Text> for Cell {
    fn from(Text { style, text }: Text) -> Self {
        styled(style, text)
    }
}

pub fn cell(text: impl Display) -> Cell {
    styled(PLAIN, text)
}

pub fn styled(style: Style, text: impl Display) -> Cell {
    Cell(inert(&text.to_string()).replace(['\n', '\t'], " "), style, Fit::Cut)
}

/// A cell that is never cut, for what the operator is asked to approve.
pub fn whole(style: Style, text: impl Display) -> Cell {
    Cell(styled(style, text).0, style, Fit::Wrap)
}

/// The cell that stands for an absent value.
pub fn absent() -> Cell {
    styled(DIM, "-")
}

pub fn maybe(text: Option<impl Display>) -> Cell {
    text.map_or_else(absent, cell)
}

/// A row that says more about the row above it. Only its last column is filled.
pub fn detail_row<const N: usize>(last: Cell) -> [Cell; N] {
    let mut row = std::array::from_fn(|_| cell(""));
    row[N - 1] = last;
    row
}

/// Renders rows under a heading, or the sentence `empty` if there are none. On a terminal the last column is cut to
/// fit.
pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [Cell; N]>, empty: &str) -> String {
    table_without(&[], heading, rows, empty)
}

/// Does what [`table`] does. On a narrow terminal it leaves out the `optional` columns, in that order, until the last
/// has some room.
pub fn table_without<const N: usize>(
    optional: &[&str],
    heading: [&str; N],
    rows: impl IntoIterator<Item = [Cell; N]>,
    empty: &str,
) -> String {
    let mut rows: Vec<_> = [heading.map(|title| styled(BOLD, title))].into_iter().chain(rows).collect();
    let screen = columns();
    for at in optional.iter().filter_map(|title| heading.iter().position(|own| own == title)) {
        if screen.is_some_and(|screen| widths(&rows)[..N - 1].iter().sum::<usize>() + LEAST_ROOM > screen) {
            rows.iter_mut().for_each(|row| row[at] = cell(""));
        }
    }
    if rows.len() == 1 { format!("{empty}\n") } else { align(&rows, screen) }
}

/// Returns the width of each column with its gap. One that is empty in every row takes no room.
fn widths<const N: usize>(rows: &[[Cell; N]]) -> [usize; N] {
    std::array::from_fn(|at| {
        rows.iter().map(|row| row[at].0.width()).max().filter(|width| *width > 0).map_or(0, |width| width + 2)
    })
}

/// Renders one value to a line, after its label. None is cut.
pub fn labelled(fields: Vec<Field<'_>>) -> String {
    align(&Vec::from_iter(fields.into_iter().map(|(label, value)| [styled(DIM, label), value.into()])), None)
}

pub fn align<const N: usize>(rows: &[[Cell; N]], screen: Option<usize>) -> String {
    let widths = widths(rows);
    let room = screen.map_or(usize::MAX, |screen| screen.saturating_sub(widths[..N - 1].iter().sum()).max(LEAST_ROOM));
    let mut text = String::new();
    for row in rows {
        let (Cell(last, last_style, last_fit), leading) = row.split_last().expect("a table has a column");
        for (Cell(content, style, _), width) in leading.iter().zip(widths) {
            text += &paint(*style, content);
            text.extend(std::iter::repeat_n(' ', width - content.width()));
        }
        if !last.is_empty() {
            text += &paint(*last_style, fit(last, if *last_fit == Fit::Cut { room } else { usize::MAX }));
        }
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_and_escapes_keep_the_columns_straight() {
        let rows = [[cell("日本"), cell("a".repeat(30))], [cell("\x1b[H"), cell("b\nc")]];
        assert_eq!(align(&rows, Some(26)), format!("日本  {}…\n␛[H   b c\n", "a".repeat(19)));
    }
}
