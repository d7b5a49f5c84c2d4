//! Diffs: a file's, with a number on each line to comment at, and that of one edit.

use maud::{Markup, html};

use super::code::{self, Extent};
use super::text;
use crate::model::edits;
use crate::model::files::{Change, ChangeKind};

#[derive(Debug, PartialEq)]
struct Hunk<'a> {
    heading: &'a str,
    lines: Vec<Line<'a>>,
}

#[derive(Debug, PartialEq)]
struct Line<'a> {
    kind: Kind,
    /// Its number in the new file, or in the old one if it is removed.
    number: u32,
    text: &'a str,
}

#[derive(Debug, Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Kind {
    Added,
    Removed,
    Same,
    /// git's word that the line before has no end.
    Remark,
}

impl Kind {
    /// Splits a line of a hunk into what its mark says and its text.
    fn of(line: &str) -> (Self, &str) {
        let marks = [('+', Self::Added), ('-', Self::Removed), (' ', Self::Same)];
        marks
            .into_iter()
            .find_map(|(mark, kind)| Some((kind, line.strip_prefix(mark)?)))
            .unwrap_or((Self::Remark, line))
    }

    fn class(self) -> &'static str {
        self.into()
    }
}

/// Splits one file's patch into the lines before its first hunk, and its hunks.
fn parse(patch: &str) -> (Vec<&str>, Vec<Hunk<'_>>) {
    let (mut header, mut hunks) = (Vec::new(), Vec::<Hunk<'_>>::new());
    let (mut old, mut new) = (0, 0);
    for line in patch.split_terminator('\n') {
        if line.starts_with("@@ ") {
            let start =
                |mark| line.split(' ').find_map(|word| word.strip_prefix(mark)?.split(',').next()?.parse().ok());
            (old, new) = (start('-').unwrap_or(0), start('+').unwrap_or(0));
            hunks.push(Hunk { heading: line, lines: Vec::new() });
        } else if let Some(hunk) = hunks.last_mut() {
            let (kind, text) = Kind::of(line);
            hunk.lines.push(Line { kind, number: if kind == Kind::Removed { old } else { new }, text });
            old += u32::from(matches!(kind, Kind::Removed | Kind::Same));
            new += u32::from(matches!(kind, Kind::Added | Kind::Same));
        } else {
            header.push(line);
        }
    }
    (header, hunks)
}

fn extension(path: &str) -> &str {
    path.rsplit('.').next().unwrap_or_default()
}

/// Renders the hunks of one file. With `takes_comments`, each line's number is a button.
pub fn of_file(change: &Change, takes_comments: bool) -> Markup {
    let (header, hunks) = parse(&change.patch);
    // The file's heading says what these do, but not that its mode has changed or that it is binary.
    let is_routine = |line: &&&str| {
        ["diff ", "index ", "--- ", "+++ "].iter().any(|start| line.starts_with(start))
            || line.ends_with("file mode 100644")
    };
    let extent = if change.status == ChangeKind::Modified { Extent::Excerpt } else { Extent::Whole };
    html! {
        div.diff data-path=(change.path) {
            @for line in header.iter().filter(|line| !is_routine(line)) { div.hunk { (line) } }
            @for Hunk { heading, lines } in hunks {
                div.hunk { (heading) }
                @let texts = Vec::from_iter(lines.iter().map(|line| line.text));
                @let shown = code::lines(extension(&change.path), &texts, extent);
                @for (Line { kind, number, .. }, code) in lines.iter().zip(shown) {
                    div.line.(kind.class()) {
                        @match kind {
                            Kind::Remark => span.number {},
                            _ if takes_comments => {
                                button.number type="button" tabindex="-1" title="Comment on this line" { (number) }
                            },
                            _ => span.number { (number) },
                        }
                        code { (code) }
                    }
                }
            }
        }
    }
}

pub fn counts(added_lines: u32, removed_lines: u32) -> Markup {
    html! { span.good { "+" (added_lines) } " " span.bad { "−" (removed_lines) } }
}

/// Renders what an edit asks for. It has no line numbers.
pub fn of_edit(patch: &str) -> Markup {
    html! {
        div.diff {
            @for line in patch.lines() {
                @match (line.strip_prefix(edits::FILE), Kind::of(line)) {
                    (Some(path), _) => div.hunk { (path) },
                    (None, (Kind::Remark, remark)) => div.hunk { (remark.trim_start_matches("\\ ")) },
                    (None, (kind, code)) => div.line.(kind.class()) { code { (text(code)) } },
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Kind::*;
    use super::*;

    #[test]
    fn each_line_has_the_number_that_its_own_file_gives_it() {
        let patch = "diff --git a/q b/q\n--- a/q\n+++ b/q\n@@ -7,3 +9,3 @@ -1 +1\n\
            \x20a\n--- b\n+++ c\r\n d\n\\ No newline\n@@ -20 +22,0 @@\n-e\n";
        let (header, hunks) = parse(patch);
        let lines =
            Vec::from_iter(hunks.iter().flat_map(|hunk| &hunk.lines).map(|line| (line.kind, line.number, line.text)));
        let wanted = [
            (Same, 9, "a"),
            (Removed, 8, "-- b"),
            (Added, 10, "++ c\r"),
            (Same, 11, "d"),
            (Remark, 12, "\\ No newline"),
            (Removed, 20, "e"),
        ];
        assert_eq!((header.len(), lines), (3, wanted.into()));
    }
}
