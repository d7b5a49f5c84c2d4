//! Finds each hunk's place in a text, and applies them all.

use std::ops::Range;

use super::parse::{Hunk, Line};
use crate::model::error::{Result, bail, error};
use crate::model::text::quoted;
use crate::tools::files::nearest;

/// The ways to normalise two lines before they are compared, strictest first. Models get white space wrong more often
/// than anything else.
const NORMALISERS: [fn(&str) -> &str; 3] = [|line| line, str::trim_end, str::trim];

/// Returns the new text, and for each hunk the line of the old text at which it first changes something.
pub fn apply(view: &str, hunks: &[Hunk<'_>]) -> Result<(String, Vec<usize>)> {
    let file: Vec<&str> = view.split_terminator('\n').collect();
    let mut placed: Vec<(Range<usize>, &[Line<'_>])> = Vec::new();
    for (hunk, number) in hunks.iter().zip(1..) {
        let after = placed.last().map_or(0, |(place, _)| place.end);
        let place = locate(&file, hunk, after).map_err(|cause| error!(NotFound, "hunk {number} {cause}"))?;
        placed.push((place, &hunk.lines));
    }
    placed.sort_by_key(|(place, _)| place.start);

    let mut lines = Vec::new();
    // This counts the lines of the old text that have been copied or removed.
    let mut done = 0;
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
    let first_change = |(place, hunk): &(Range<usize>, &[Line<'_>])| {
        place.start + hunk.iter().take_while(|line| matches!(line, Line::Context(_))).count() + 1
    };
    Ok((lines.join("\n") + if has_last_end { "\n" } else { "" }, placed.iter().map(first_change).collect()))
}

/// Finds the lines of the file that a hunk stands for. `after` is where the previous hunk ended.
fn locate(file: &[&str], hunk: &Hunk<'_>, after: usize) -> Result<Range<usize>> {
    let wanted = Vec::from_iter(hunk.lines.iter().filter_map(|line| match line {
        Line::Context(text) | Line::Removed(text) => Some(*text),
        Line::Added(_) => None,
    }));
    let anchor = find_anchor(file, &hunk.anchors, after).or_else(|| find_anchor(file, &hunk.anchors, 0));
    if wanted.is_empty() {
        return match (anchor, hunk.anchors.last()) {
            (Some(line), _) if !hunk.is_at_end => Ok(line + 1..line + 1),
            (None, Some(missing)) => bail!(NotFound, "is to follow {}, which is not in the file", quoted(missing)),
            _ => Ok(file.len()..file.len()),
        };
    }
    for normalise in NORMALISERS {
        let is_match =
            |start: &usize| file[*start..].iter().zip(&wanted).all(|(own, text)| normalise(own) == normalise(text));
        let all: Vec<usize> = (0..(file.len() + 1).saturating_sub(wanted.len())).filter(is_match).collect();
        let later: Vec<usize> = all.iter().copied().filter(|start| *start >= after).collect();
        let places = || nearest::lines(all.iter().map(|start| start + 1));
        let start = match (anchor, &later[..], &all[..]) {
            (_, _, []) => continue,
            (_, _, [.., last]) if hunk.is_at_end => *last,
            (Some(anchor), ..) => {
                let below = all.iter().find(|start| **start >= anchor);
                // The anchor's own line may be one of the hunk's.
                let around = all.iter().find(|start| **start + wanted.len() > anchor);
                let Some(start) = below.or(around) else {
                    bail!(NotFound, "fits only at {}, which is above its @@ line, line {}", places(), anchor + 1)
                };
                *start
            }
            (_, [only], _) | (_, _, [only]) => *only,
            _ => bail!(Ambiguous, "fits at {}; give more lines around it, or name its function after @@", places()),
        };
        return Ok(start..start + wanted.len());
    }
    bail!(NotFound, "does not match the file. {}", nearest::describe(file, &wanted))
}

/// Finds each anchor after the previous one, and returns the line of the last. An anchor may be only some words of its
/// line.
fn find_anchor(file: &[&str], anchors: &[&str], mut from: usize) -> Option<usize> {
    let mut found = None;
    for anchor in anchors {
        let rest = || file.iter().enumerate().skip(from);
        let whole = rest().find(|(_, line)| line.trim() == *anchor);
        let (at, _) = whole.or_else(|| rest().find(|(_, line)| has_words(line, anchor)))?;
        found = Some(at);
        from = at + 1;
    }
    found
}

/// Whether `words` are in the line, and do not end inside a longer name.
fn has_words(line: &str, words: &str) -> bool {
    let is_of_name = |c: char| c.is_alphanumeric() || c == '_';
    line.match_indices(words)
        .any(|(at, _)| !(words.ends_with(is_of_name) && line[at + words.len()..].starts_with(is_of_name)))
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
    fn an_anchor_is_never_passed_over_or_taken_for_a_longer_name() {
        let file = "def get_all():\n    x = 1\n    y = 1\ndef get(key):\n    x = 1\n";
        assert!(patched(file, "@@ def get\n-    x = 1\n+    x = 2").unwrap().ends_with("get(key):\n    x = 2\n"));
        let above = patched(file, "@@ def get(key):\n-    y = 1\n+    y = 2").unwrap_err().message;
        assert!(above.contains("fits only at line 3"), "{above}");
    }

    #[test]
    fn an_empty_line_counts_only_inside_a_hunk() {
        assert_eq!(patched("a\nb\n\nc\n", "@@ a\n+new\n\n@@\n b\n\n-c\n+C\n\n").unwrap(), "a\nnew\nb\n\nC\n");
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
