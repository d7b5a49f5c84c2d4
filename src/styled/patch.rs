//! Diffs, in colour.

use super::{ACCENT, BAD, BOLD, DIM, GOOD, Line, PLAIN};
use crate::model::edits;

/// Colours a patch of git's.
pub fn of_git(patch: &str) -> Vec<Line> {
    // Within a hunk, `--- x` is the removed line `-- x`.
    let mut is_in_hunk = false;
    let line = |line: &str| {
        is_in_hunk = line.starts_with('@') || (is_in_hunk && !line.starts_with("diff "));
        if is_in_hunk { of_hunk(line) } else { Line::of(BOLD, line) }
    };
    patch.lines().map(line).collect()
}

/// Colours the diff of an edit. The name of its only file is left out, since the call's heading has that.
pub fn of_edit(patch: &str, margin: &str) -> Vec<Line> {
    let has_several = patch.lines().filter(|line| line.starts_with(edits::FILE)).count() > 1;
    let line = |line: &str| match line.strip_prefix(edits::FILE) {
        Some(file) => has_several.then(|| Line::of(BOLD, file)),
        None if let Some(remark) = line.strip_prefix("\\ ") => Some(Line::of(DIM, &format!("… {remark}"))),
        None => Some(of_hunk(line)),
    };
    patch.lines().filter_map(line).map(|line| Line::of(PLAIN, margin).then(&line)).collect()
}

fn of_hunk(line: &str) -> Line {
    let style = match line.as_bytes().first() {
        Some(b'@') => ACCENT,
        Some(b'+') => GOOD,
        Some(b'-') => BAD,
        _ => PLAIN,
    };
    Line::of(style, line)
}
