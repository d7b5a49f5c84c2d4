//! A conversation as text.

use crate::cli::out::{ACCENT, BAD, BOLD, DIM, NOTABLE, PLAIN, paint};
use crate::model::text::size;
use crate::model::transcript::{Part, PartKind};

pub fn transcript(parts: &[Part]) -> String {
    if parts.is_empty() {
        return "Nothing has been said yet.\n".into();
    }
    parts.iter().map(part).collect::<String>().trim_start_matches('\n').to_owned()
}

fn part(part: &Part) -> String {
    let from = part.from.as_deref().unwrap_or_default();
    let heading =
        |style, label: &str| format!("\n{} {}\n", paint(style, label), paint(DIM, format_args!("[{}]", part.part)));
    let (heading, margin, style) = match part.kind {
        PartKind::Message => (heading(ACCENT.bold(), from), "", PLAIN),
        PartKind::Text => (heading(BOLD, from), "", PLAIN),
        PartKind::Thinking => (heading(DIM, "thinking"), "", DIM),
        PartKind::Summary => (heading(DIM, "summary of earlier entries"), "", DIM),
        PartKind::Discarded => (String::new(), "", NOTABLE),
        PartKind::Damaged => (heading(BAD, "damaged"), "", BAD),
        PartKind::ToolCall => {
            let purpose = part.description.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
            (heading(ACCENT, &format!("→ {}{purpose}", part.tool.as_deref().unwrap_or_default())), "  ", PLAIN)
        }
        PartKind::ToolResult => {
            // A result follows its call with no blank line between them.
            let style = if part.is_error == Some(true) { BAD } else { DIM };
            (heading(style, "← result")[1..].into(), "  ", DIM)
        }
    };
    let body: String = part.text.trim_end().lines().map(|line| format!("{margin}{}\n", paint(style, line))).collect();
    heading + &body + &omitted(part).map(|note| format!("{margin}{}\n", paint(DIM, note))).unwrap_or_default()
}

pub(super) fn omitted(part: &Part) -> Option<String> {
    part.omitted_bytes.map(|bytes| format!("… {} more: transcript --expand {}", size(bytes), part.part))
}

pub fn inbox(letters: &[Part]) -> String {
    if letters.is_empty() { "No mail is waiting.\n".into() } else { transcript(letters) }
}

/// Renders pieces one by one, joining those of one reply's text.
#[derive(Default)]
pub struct Stream {
    /// The entry whose text was printed last, and whether that ended its line.
    speaking: Option<(u32, bool)>,
}

impl Stream {
    pub fn piece(&mut self, piece: &Part, model: Option<&str>) -> String {
        if piece.kind != PartKind::Text {
            return self.end_line() + &part(piece);
        }
        let entry = piece.place().entry;
        let mut text = String::new();
        if self.speaking.is_none_or(|(speaking, _)| speaking != entry) {
            let from = piece.from.as_deref().or(model).unwrap_or("model").to_owned();
            text = self.end_line() + &part(&Part { from: Some(from), text: String::new(), ..piece.clone() });
        }
        self.speaking = Some((entry, piece.text.ends_with('\n')));
        text + &paint(PLAIN, &piece.text)
    }

    /// Returns a newline if the text that was printed last did not end its line.
    pub fn end_line(&mut self) -> String {
        if let Some((_, false)) = self.speaking.take() { "\n".into() } else { String::new() }
    }
}
