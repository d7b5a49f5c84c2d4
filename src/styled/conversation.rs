//! A conversation's parts, as they come.

use anstyle::Style;

use super::markdown::Markdown;
use super::{ACCENT, BAD, BOLD, DIM, Line, NOTABLE, PLAIN, lines, patch};
use crate::model::held::call_lines;
use crate::model::text::size;
use crate::model::transcript::{Part, PartKind};

const MARGIN: &str = "  ";

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Look {
    /// Each part has a heading with its number, and a model's text is as it wrote it. This is for files and pipes.
    Typed,
    /// The same, with Markdown rendered.
    Numbered,
    /// Markdown is rendered, and parts have no headings.
    #[default]
    Compact,
}

/// Renders pieces one by one, and joins those of one reply's text.
#[derive(Clone, Default)]
pub struct Stream {
    look: Look,
    reply: Option<Reply>,
    has_begun: bool,
}

/// The text that is being written.
#[derive(Clone)]
struct Reply {
    entry: u32,
    markdown: Markdown,
    /// What has come since its last line's end.
    rest: String,
}

impl Stream {
    pub fn new(look: Look) -> Self {
        Self { look, ..Self::default() }
    }

    /// Returns the lines that a piece completes. `model` stands for the writer of a text that names none.
    pub fn piece(&mut self, piece: &Part, model: Option<&str>) -> Vec<Line> {
        let entry = piece.place().entry;
        let mut lines = Vec::new();
        if piece.kind != PartKind::Text || self.reply.as_ref().is_none_or(|reply| reply.entry != entry) {
            lines = self.finish();
            let follows_closely = matches!(piece.kind, PartKind::ToolResult | PartKind::Discarded);
            if std::mem::replace(&mut self.has_begun, true) && !follows_closely {
                lines.push(Line::default());
            }
            lines.extend(self.part(piece, model));
        }
        if piece.kind == PartKind::Text {
            let look = self.look;
            let reply =
                self.reply.get_or_insert_with(|| Reply { entry, markdown: Markdown::default(), rest: String::new() });
            for text in piece.text.split_inclusive('\n') {
                reply.rest += text;
                if text.ends_with('\n') {
                    lines.extend(reply.end_line(look));
                }
            }
        }
        lines
    }

    /// Passes over a part that the reader has seen in another form. Returns the lines that end before it.
    pub fn skip(&mut self) -> Vec<Line> {
        self.has_begun = true;
        self.finish()
    }

    /// Returns what can be shown of the line that is being written.
    pub fn open_line(&self) -> Line {
        match &self.reply {
            Some(reply) if self.look == Look::Typed => Line::of(PLAIN, reply.rest.trim_end_matches('\r')),
            Some(reply) => reply.markdown.beginning(&reply.rest),
            None => Line::default(),
        }
    }

    /// Ends the text that is being written, and returns its last lines.
    pub fn finish(&mut self) -> Vec<Line> {
        let Some(mut reply) = self.reply.take() else { return Vec::new() };
        let mut lines = if reply.rest.is_empty() { Vec::new() } else { reply.end_line(self.look) };
        lines.extend(reply.markdown.finish());
        lines
    }

    /// Renders a whole part. Of a model's text, it gives only the heading.
    fn part(&self, part: &Part, model: Option<&str>) -> Vec<Line> {
        let from = part.from.as_deref().or(model.filter(|_| part.kind == PartKind::Text)).unwrap_or_default();
        let is_compact = self.look == Look::Compact;
        let result = if part.is_error == Some(true) { BAD } else { DIM };
        let (heading, body) = match part.kind {
            PartKind::Message if is_compact => (None, lines(BOLD, "» ", &format!("{from}: {}", part.text))),
            PartKind::Message => (Some((ACCENT.bold(), from.into())), lines(PLAIN, "", &part.text)),
            PartKind::Text if is_compact => return Vec::new(),
            PartKind::Text => return vec![self.heading(BOLD, from, part)],
            PartKind::Thinking => (Some((DIM, "thinking".into())), lines(DIM, "", &part.text)),
            PartKind::Summary => (Some((DIM, "summary of earlier entries".into())), lines(DIM, "", &part.text)),
            PartKind::Discarded => (None, lines(NOTABLE, "", &part.text)),
            PartKind::Damaged => (Some((BAD, "damaged".into())), lines(BAD, "", &part.text)),
            PartKind::ToolCall => return self.call(part),
            PartKind::ToolResult if is_compact => {
                let mut lines = result_lines(part, result);
                // Every result that went well begins with this line, so it tells the reader nothing.
                if part.text.starts_with("Exit code: 0\n") {
                    lines.remove(0);
                }
                return lines;
            }
            PartKind::ToolResult => {
                return [vec![self.heading(result, "← result", part)], result_lines(part, DIM)].concat();
            }
        };
        let heading = heading.map(|(style, label): (Style, String)| self.heading(style, &label, part));
        heading.into_iter().chain(body).chain(omitted(part).map(|note| Line::of(DIM, &note))).collect()
    }

    fn heading(&self, style: Style, label: &str, part: &Part) -> Line {
        let line = Line::of(style, label);
        if self.look == Look::Compact { line } else { line.and(PLAIN, " ").and(DIM, &format!("[{}]", part.part)) }
    }

    fn call(&self, part: &Part) -> Vec<Line> {
        let tool = part.tool.as_deref().unwrap_or_default();
        let more = omitted(part).map(|note| Line::of(PLAIN, MARGIN).and(DIM, &note));
        let is_one_line =
            self.look == Look::Compact && !part.text.trim_end().contains('\n') && part.description.is_none();
        let (about, body) = match (&part.patch, &part.brief) {
            (Some(patch), brief) => (brief.clone().unwrap_or_default(), patch::of_edit(patch, MARGIN)),
            (None, Some(brief)) if brief.ends_with('…') && more.is_none() => {
                let arguments = call_lines(tool, &part.text).into_iter().skip(1);
                (String::new(), arguments.map(|line| Line::of(PLAIN, MARGIN).and(PLAIN, &line)).collect())
            }
            (None, Some(brief)) => (brief.clone(), Vec::from_iter(more)),
            (None, None) if is_one_line => (part.text.trim_end().to_owned(), Vec::from_iter(more)),
            (None, None) => (String::new(), lines(PLAIN, MARGIN, &part.text).into_iter().chain(more).collect()),
        };
        let purpose = part.description.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
        let label = format!("→ {tool}{purpose} {about}");
        [vec![self.heading(ACCENT, label.trim_end(), part)], body].concat()
    }
}

impl Reply {
    fn end_line(&mut self, look: Look) -> Vec<Line> {
        let line = std::mem::take(&mut self.rest);
        let line = line.trim_end_matches(['\n', '\r']);
        if look == Look::Typed { vec![Line::of(PLAIN, line)] } else { self.markdown.line(line) }
    }
}

/// Renders the start of a result, and the end of a command's too.
fn result_lines(part: &Part, style: Style) -> Vec<Line> {
    let tail = part.tail.as_deref().unwrap_or_default();
    match omitted(part) {
        Some(note) => {
            [lines(style, MARGIN, &part.text), lines(DIM, MARGIN, &note), lines(style, MARGIN, tail)].concat()
        }
        None => lines(style, MARGIN, &format!("{}{tail}", part.text)),
    }
}

/// Says how much of a part is not shown, and how to see it.
pub fn omitted(part: &Part) -> Option<String> {
    let bytes = part.omitted_bytes?.saturating_sub(part.tail.as_ref().map_or(0, |tail| tail.len() as u64));
    (bytes > 0).then(|| format!("… {} more: transcript --expand {}", size(bytes), part.part))
}

/// Renders whole parts.
pub fn render(parts: &[Part], look: Look) -> Vec<Line> {
    let mut stream = Stream::new(look);
    let mut all = Vec::new();
    for part in parts {
        all.extend(stream.piece(part, None));
        all.extend(stream.finish());
        if part.kind == PartKind::Text {
            all.extend(omitted(part).map(|note| Line::of(DIM, &note)));
        }
    }
    all
}
