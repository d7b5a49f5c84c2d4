//! Keeps the text of here-documents from the parser.
//!
//! Inside `$(…)` the parser takes a bracket or a quote in such text for shell, and that is where commit messages go.

use std::sync::LazyLock;

use regex::Regex;

const MARK: &str = "yog-here-document-";

/// A here-document's operator with its delimiter, and the rest of that line.
static OPENING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"[^<]<<(-?)[ \t]*['"\\]?([0-9A-Za-z_.-]+)[^\n]*\n"#).expect("the pattern is valid"));

/// The texts that were taken out of a line, each with whether the parser has come to its place.
#[derive(Default)]
pub struct Documents(Vec<(String, bool)>);

impl Documents {
    /// Puts a numbered mark in place of each text that looks like a here-document's.
    pub fn lift(line: &str) -> (String, Self) {
        let mut documents = Self::default();
        if !line.contains("$(") || !line.contains("<<") || line.contains(MARK) {
            return (line.to_owned(), documents);
        }
        let (mut lifted, mut rest) = (String::new(), line);
        while let Some(opening) = OPENING.captures(rest) {
            let (before, after) = rest.split_at(opening.get_match().end());
            let Some(length) = body_length(after, &opening[2], &opening[1] == "-") else { break };
            lifted += &format!("{before}{MARK}{}\n", documents.0.len());
            documents.0.push((after[..length].to_owned(), false));
            rest = &after[length..];
        }
        (lifted + rest, documents)
    }

    /// Returns the text of a here-document that the parser has found.
    pub fn body(&mut self, found: &str) -> String {
        let number = found.strip_prefix(MARK).and_then(|rest| rest.strip_suffix('\n')?.parse::<usize>().ok());
        let Some((text, is_found)) = number.and_then(|number| self.0.get_mut(number)) else { return found.to_owned() };
        *is_found = true;
        text.clone()
    }

    /// Whether each text really was a here-document's. One that only looked like it may have held commands.
    pub fn were_all_found(&self) -> bool {
        self.0.iter().all(|(_, is_found)| *is_found)
    }
}

/// Returns the length of the text before the line that is just the delimiter.
fn body_length(text: &str, delimiter: &str, may_be_indented: bool) -> Option<usize> {
    let mut length = 0;
    for line in text.split_inclusive('\n') {
        let bare = if may_be_indented { line.trim_start_matches('\t') } else { line };
        match bare.strip_prefix(delimiter) {
            Some("" | "\n") => return Some(length),
            // Inside `$(…)`, bash also ends the text at such a line.
            Some(rest) if rest.contains(')') => return None,
            _ => length += line.len(),
        }
    }
    None
}
