//! A conversation as text.

use crate::cli::out::{ACCENT, BAD, BOLD, DIM, PLAIN, paint};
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
        PartKind::Damaged => (heading(BAD, "damaged"), "", BAD),
        PartKind::ToolCall => {
            (heading(ACCENT, &format!("→ {}", part.tool.as_deref().unwrap_or_default())), "  ", PLAIN)
        }
        PartKind::ToolResult => {
            (heading(if part.is_error == Some(true) { BAD } else { DIM }, "← result")[1..].into(), "  ", DIM)
        }
    };
    let body: String = part.text.trim_end().lines().map(|line| format!("{margin}{}\n", paint(style, line))).collect();
    let omitted =
        part.omitted_bytes.map(|bytes| format!("{margin}… {} more; --expand {} shows it", size(bytes), part.part));
    heading + &body + &omitted.map(|note| paint(DIM, note) + "\n").unwrap_or_default()
}
