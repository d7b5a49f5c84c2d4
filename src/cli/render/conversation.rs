//! A conversation as text.

use crate::model::transcript::Part;
use crate::styled::conversation::{self, Look};
use crate::styled::{Line, ansi};

pub fn transcript(parts: &[Part], look: Look) -> String {
    if parts.is_empty() { "Nothing has been said yet.\n".into() } else { ansi(&conversation::render(parts, look)) }
}

pub fn inbox(letters: &[Part]) -> String {
    if letters.is_empty() { "No mail is waiting.\n".into() } else { transcript(letters, Look::Typed) }
}

/// Renders pieces for output that only grows. A line is printed as it is written, and never drawn again.
pub struct Stream {
    lines: conversation::Stream,
    /// What has been printed of the line that is being written.
    printed: String,
}

impl Stream {
    pub fn new(look: Look) -> Self {
        Self { lines: conversation::Stream::new(look), printed: String::new() }
    }

    pub fn piece(&mut self, piece: &Part, model: Option<&str>) -> String {
        let whole = self.lines.piece(piece, model);
        let mut text = self.whole_lines(&whole);
        let open = self.lines.open_line();
        if open.text().starts_with(&self.printed) {
            text += &open.part(self.printed.len()..usize::MAX).ansi();
            self.printed = open.text();
        }
        text
    }

    /// Returns the rest of the text that is being written, with its line's end.
    pub fn end_line(&mut self) -> String {
        let last = self.lines.finish();
        self.whole_lines(&last)
    }

    fn whole_lines(&mut self, lines: &[Line]) -> String {
        let Some((first, others)) = lines.split_first() else { return String::new() };
        let printed = std::mem::take(&mut self.printed);
        // A line that has come to look otherwise is printed again, whole.
        if first.text().starts_with(&printed) {
            ansi(&[first.part(printed.len()..usize::MAX)]) + &ansi(others)
        } else {
            format!("\n{}", ansi(lines))
        }
    }
}
