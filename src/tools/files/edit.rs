//! The `edit` and `write` tools.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::text::{self, Text, with_plain_line_ends};
use super::{FileTool, nearest};
use crate::model::error::{Result, bail};
use crate::model::text::count;

/// Replace text in a file. The file keeps its line ends and its encoding.
#[derive(Deserialize, JsonSchema)]
pub struct Edit {
    #[serde(alias = "file_path")]
    path: String,
    /// The exact text, with its indentation and without line numbers. It must occur once.
    old_string: String,
    new_string: String,
    /// Replace every occurrence.
    replace_all: Option<bool>,
}

impl FileTool for Edit {
    fn paths(&self) -> Vec<String> {
        vec![self.path.clone()]
    }

    fn work(self, _: usize) -> Result<Vec<u8>> {
        let name = &self.path;
        let path = super::path(&self.path);
        let [old, new] = [&self.old_string, &self.new_string].map(|text| with_plain_line_ends(text));
        if old.is_empty() {
            bail!(InvalidArgs, "not changed: old_string is empty; to make a file, use write");
        }
        if old == new {
            bail!(InvalidArgs, "not changed: old_string and new_string are the same");
        }
        let text = Text::load(&path)?;
        let lines = lines_of_matches(&text.view, &old);
        if lines.is_empty() {
            let [file, wanted] = [&text.view, &old].map(|text| Vec::from_iter(text.lines()));
            bail!(NotFound, "not changed: old_string is not in {name}. {}", nearest::describe(&file, &wanted));
        }
        let times = lines.len();
        let places = nearest::lines(lines.into_iter());
        if times > 1 && self.replace_all != Some(true) {
            bail!(
                Ambiguous,
                "not changed: old_string occurs {times} times in {name}, at {places}; give more of the text around \
                 it, or set replace_all"
            );
        }
        if times == 1 && self.replace_all != Some(true) && text.view.find(&old) != text.view.rfind(&old) {
            bail!(
                Ambiguous,
                "not changed: old_string fits {name} in two ways that overlap, at {places}; give more of the text"
            );
        }
        text::save(&path, &text.encode(&text.view.replace(&old, &new))?)?;
        Ok(format!("Changed {name} at {places}.").into())
    }
}

/// The number of the line on which each occurrence of `wanted` begins.
fn lines_of_matches(view: &str, wanted: &str) -> Vec<usize> {
    let mut line = 1;
    let mut counted = 0;
    let line_of = |(at, _)| {
        line += memchr::memchr_iter(b'\n', &view.as_bytes()[counted..at]).count();
        counted = at;
        line
    };
    view.match_indices(wanted).map(line_of).collect()
}

/// Make a file, with any folders that it needs, or replace all of one.
#[derive(Deserialize, JsonSchema)]
pub struct Write {
    #[serde(alias = "file_path")]
    path: String,
    content: String,
}

impl FileTool for Write {
    fn paths(&self) -> Vec<String> {
        vec![self.path.clone()]
    }

    fn work(self, _: usize) -> Result<Vec<u8>> {
        let path = super::path(&self.path);
        let did = if path.exists() { "Replaced" } else { "Made" };
        text::save(&path, &in_place_of(&path, &self.content))?;
        Ok(format!("{did} {}, with {}.", self.path, count(self.content.lines().count(), "line")).into())
    }
}

/// Encodes a file's whole new text with the line ends and the encoding of the file that it replaces, as far as they can
/// be kept.
pub fn in_place_of(path: &Path, content: &str) -> Vec<u8> {
    // A model that writes carriage returns means them.
    let old = Text::load(path).ok().filter(|_| !content.contains('\r'));
    old.and_then(|old| old.encode(content).ok()).unwrap_or_else(|| content.into())
}
