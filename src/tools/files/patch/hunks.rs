//! Finds each hunk's place in a text, and applies them all.

use std::ops::Range;

use super::parse::{Hunk, Line};
use crate::model::error::{Result, bail};
use crate::model::text::quoted;
use crate::tools::files::nearest;

/// Ways to compare two lines, strictest first. Models get white space wrong more often than anything else.
const LIKENESS: [fn(&str) -> &str; 3] = [|line| line, str::trim_end, str::trim];

/// The new text, and the line at which each hunk was found.
pub fn apply(view: &str, hunks: &[Hunk<'_>]) -> Result<(String, Vec<usize>)> {
    let file: Vec<&str> = view.split_terminator('\n').collect();
    let mut placed: Vec<(Range<usize>, &[Line<'_>])> = Vec::new();
    for (hunk, number) in hunks.iter().zip(1..) {
        let after = placed.last().map_or(0, |(place, _)| place.end);
        // A blank line between two hunks reads as the last of the first.
        let blank = hunk.lines.iter().rev().take_while(|line| **line == Line::Context("")).count();
        let bare = &hunk.lines[..hunk.lines.len() - blank];
        let found = locate(&file, hunk, &hunk.lines, after).map(|place| (place, &hunk.lines[..]));
        match found.or_else(|cause| locate(&file, hunk, bare, after).map(|place| (place, bare)).map_err(|_| cause)) {
            Ok(found) => placed.push(found),
            Err(cause) => bail!(NotFound, "hunk {number} {cause}"),
        }
    }
    placed.sort_by_key(|(place, _)| place.start);

    let (mut lines, mut done) = (Vec::new(), 0);
    for (place, hunk) in &placed {
        // Two hunks may share lines that neither changes.
        let shared = done.max(place.start) - place.start;
        if hunk.iter().take(shared).any(|line| !matches!(line, Line::Context(_))) {
            bail!(InvalidArgs, "two hunks overlap at line {}; make them one", place.start + 1);
        }
        lines.extend(&file[done.min(place.start)..place.start]);
        done = done.max(place.start);
        for line in hunk.iter().skip(shared) {
            match line {
                Line::Added(text) => lines.push(*text),
                Line::Removed(_) => done += 1,
                Line::Context(_) => {
                    lines.push(file[done]);
                    done += 1;
                }
            }
        }
    }
    lines.extend(&file[done..]);
    let has_last_end = !lines.is_empty() && (view.is_empty() || view.ends_with('\n'));
    Ok((
        lines.join("\n") + if has_last_end { "\n" } else { "" },
        placed.iter().map(|(place, _)| place.start + 1).collect(),
    ))
}

/// The lines of the file that `lines` stand for. `after` is where the hunk before ended.
fn locate(file: &[&str], hunk: &Hunk<'_>, lines: &[Line<'_>], after: usize) -> Result<Range<usize>> {
    let of_file = |line: &Line<'_>| match line {
        Line::Context(text) | Line::Removed(text) => Some(text.to_string()),
        Line::Added(_) => None,
    };
    let wanted: Vec<String> = lines.iter().filter_map(of_file).collect();
    let anchor = find_anchor(file, &hunk.anchors, after).or_else(|| find_anchor(file, &hunk.anchors, 0));
    if wanted.is_empty() {
        return match (anchor, hunk.anchors.last()) {
            (Some(line), _) if !hunk.is_at_end => Ok(line + 1..line + 1),
            (None, Some(missing)) => bail!(NotFound, "is to follow {}, which is not in the file", quoted(missing)),
            _ => Ok(file.len()..file.len()),
        };
    }
    for likeness in LIKENESS {
        let is_match =
            |start: &usize| file[*start..].iter().zip(&wanted).all(|(own, text)| likeness(own) == likeness(text));
        let all: Vec<usize> = (0..(file.len() + 1).saturating_sub(wanted.len())).filter(is_match).collect();
        let later: Vec<usize> = all.iter().copied().filter(|start| *start >= after).collect();
        let start = match (anchor, &later[..], &all[..]) {
            (_, _, []) => continue,
            (_, _, [.., last]) if hunk.is_at_end => *last,
            // The anchor's own line may be the hunk's first.
            (Some(anchor), ..) if let Some(start) = all.iter().find(|start| **start >= anchor) => *start,
            (_, [only], _) | (_, _, [only]) => *only,
            _ => bail!(
                Ambiguous,
                "fits at {}; give more lines around it, or name its function after @@",
                nearest::lines(all.iter().map(|start| start + 1))
            ),
        };
        return Ok(start..start + wanted.len());
    }
    let wanted: Vec<&str> = wanted.iter().map(String::as_str).collect();
    bail!(NotFound, "does not match the file. {}", nearest::describe(file, &wanted))
}

/// The line of the last anchor, with each one after the one before it. An anchor may be only a part of its line.
fn find_anchor(file: &[&str], anchors: &[&str], mut from: usize) -> Option<usize> {
    let mut found = None;
    for anchor in anchors {
        let rest = || file.iter().enumerate().skip(from);
        let whole = rest().find(|(_, line)| line.trim() == *anchor);
        let (at, _) = whole.or_else(|| rest().find(|(_, line)| line.contains(anchor)))?;
        (found, from) = (Some(at), at + 1);
    }
    found
}

#[cfg(test)]
mod tests {
    use super::super::parse::{Kind, parse};
    use super::*;

    const FILE: &str = "def a():\n    x = 1\n    return x\n\ndef b():\n    x = 1\n    return x\n";

    fn patched(file: &str, hunks: &str) -> Result<String> {
        let patch = format!("*** Begin Patch\n*** Update File: f\n{hunks}\n*** End Patch");
        let Kind::Update { hunks, .. } = parse(&patch)?.remove(0).kind else { panic!("not an update") };
        apply(file, &hunks).map(|(text, _)| text)
    }

    #[test]
    fn an_anchor_picks_one_of_two_places_even_when_it_is_the_hunks_own_first_line() {
        let wanted = FILE.replace("b():\n    x = 1", "b():\n    x = 2");
        for hunk in [
            "@@ def b():\n-    x = 1\n+    x = 2",
            "@@ def b\n-    x = 1\n+    x = 2",
            "@@ def b():\n def b():\n-    x = 1\n+    x = 2",
            "@@ -5,2 +5,2 @@ def b():\n-    x = 1\n+    x = 2\n",
            "@@\n def b():  \n-  x = 1\n+    x = 2",
            "@@\n-    x = 1\n+    x = 2\n     return x\n*** End of File",
        ] {
            assert_eq!(patched(FILE, hunk).unwrap(), wanted, "{hunk}");
        }
    }

    #[test]
    fn hunks_may_come_in_any_order_share_context_or_only_add() {
        assert_eq!(patched("a\nb\nc", "@@\n-c\n+C\n@@\n-a\n+A").unwrap(), "A\nb\nC");
        assert_eq!(patched("a\nb\nc\n", "@@\n-a\n+A\n b\n@@\n b\n-c\n+C").unwrap(), "A\nb\nC\n");
        assert_eq!(patched("a\nb\n", "@@ a\n+after\n@@\n+last").unwrap(), "a\nafter\nb\nlast\n");
        assert_eq!(patched("a\n", "-a").unwrap(), "");
    }

    #[test]
    fn a_hunk_that_fits_twice_or_nowhere_is_refused_with_lines() {
        assert!(patched(FILE, "-    x = 1\n+    x = 2").unwrap_err().message.contains("fits at lines 2, 6"));
        let missing = patched(FILE, " def b():\n-    x = 11\n+    x = 2").unwrap_err().message;
        assert!(missing.contains("at line 5, and first differs in line 6:\n5\tdef b():\n6\t    x = 1"), "{missing}");
        assert!(
            patched(FILE, "@@\n def a():\n-    x = 1\n@@ def a\n-    x = 1").unwrap_err().message.contains("overlap")
        );
    }
}
