//! The `read_file` tool.

use std::fmt::Write;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::FileTool;
use super::text::{self, Text};
use crate::model::error::{Doing, Result, bail};
use crate::model::image;
use crate::model::limits::ATTACHMENT_BYTES;
use crate::model::text::{count, head, size};

/// The length at which a line is cut. A longer one is nearly always minified code or data.
const LINE_BYTES: usize = 2000;

/// Read a text file with its line numbers, look at an image, or list a directory. A long file comes in pages.
#[derive(Deserialize, JsonSchema)]
pub struct ReadFile {
    #[serde(alias = "file_path")]
    path: String,
    /// The first line, from 1.
    offset: Option<usize>,
    /// How many lines at most.
    limit: Option<usize>,
}

impl FileTool for ReadFile {
    fn paths(&self) -> Vec<String> {
        vec![self.path.clone()]
    }

    fn work(self, page_bytes: usize) -> Result<Vec<u8>> {
        let path = super::path(&self.path);
        if path.is_dir() {
            let names = names_in(&path)?;
            return self.page(names.iter().cloned(), names.len(), page_bytes);
        }
        let bytes = text::read(&path)?;
        let media_type = infer::get(&bytes).map(|kind| kind.mime_type());
        let Some(Text { view, .. }) = Text::decode(&bytes) else {
            if media_type.is_some_and(image::is_picture) && bytes.len() as u64 <= ATTACHMENT_BYTES {
                return Ok(bytes);
            }
            let what = format!("{}, {}", media_type.unwrap_or("binary"), size(bytes.len() as u64));
            bail!(InvalidArgs, "{} cannot be shown ({what}); look into it with a command", self.path);
        };
        // One line alone may fill the page.
        let line_bytes = if self.limit == Some(1) { page_bytes } else { LINE_BYTES.min(page_bytes) };
        let numbered = |(line, number): (&str, usize)| match head(line, line_bytes) {
            start if start.len() == line.len() => format!("{number}\t{line}"),
            start => format!("{number}\t{start}[… {} more in this line]", size((line.len() - start.len()) as u64)),
        };
        self.page(view.split_terminator('\n').zip(1..).map(numbered), view.split_terminator('\n').count(), page_bytes)
    }
}

impl ReadFile {
    /// Renders the lines that were asked for, as far as they fit, and says where to go on.
    fn page(&self, lines: impl Iterator<Item = String>, total: usize, page_bytes: usize) -> Result<Vec<u8>> {
        let first = self.offset.unwrap_or(1).max(1);
        if total == 0 {
            return Ok(format!("[{} is empty]", self.path).into());
        }
        if first > total {
            bail!(InvalidArgs, "{} has only {}", self.path, count(total, "line"));
        }
        let mut page = String::new();
        let mut next = first;
        for line in lines.skip(first - 1).take(self.limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX)) {
            if !page.is_empty() && page.len() + line.len() > page_bytes {
                break;
            }
            let _ = writeln!(page, "{line}");
            next += 1;
        }
        if next <= total {
            let _ = writeln!(page, "[lines {first} to {} of {total}; offset {next} goes on]", next - 1);
        }
        Ok(page.into())
    }
}

/// The sorted names in a folder, with a slash after each subfolder.
fn names_in(folder: &Path) -> Result<Vec<String>> {
    let entries = std::fs::read_dir(folder).doing(format_args!("list {}", folder.display()))?;
    let name = |entry: std::fs::DirEntry| {
        format!("{}{}", entry.file_name().display(), if entry.path().is_dir() { "/" } else { "" })
    };
    let mut names: Vec<String> = entries.flatten().map(name).collect();
    names.sort();
    Ok(names)
}
