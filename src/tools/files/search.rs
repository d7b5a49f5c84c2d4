//! The `grep` and `glob` tools, on ripgrep's crates.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use schemars::JsonSchema;
use serde::Deserialize;

use super::FileTool;
use crate::model::error::{Doing, Result, error};
use crate::model::text::clip;

/// The length at which a line is cut. A longer one is nearly always minified code or data.
const LINE_BYTES: usize = 400;
/// The search stops once this many lines have not fitted the page.
const MOST_COUNTED: usize = 10_000;
/// A file with a longer line than this is skipped.
const HEAP_BYTES: usize = 64 << 20;

/// Search the contents of files. Each hit is path:line:text.
#[derive(Deserialize, JsonSchema)]
pub struct Grep {
    /// A regular expression, as ripgrep takes it.
    pattern: String,
    /// A file or directory. Default: the working directory.
    path: Option<String>,
    /// Only files that match, such as *.rs, or with ! before it those that do not.
    glob: Option<String>,
    #[serde(alias = "-i")]
    ignore_case: Option<bool>,
    /// Lines to show around each hit.
    #[serde(alias = "-C")]
    context: Option<usize>,
    /// Give only the paths.
    files_only: Option<bool>,
    /// Also look in what git ignores.
    ignored: Option<bool>,
}

/// List the files whose paths match a pattern.
#[derive(Deserialize, JsonSchema)]
pub struct Glob {
    /// Such as src/**/*.{ts,tsx}. Without a slash, it matches a name at any depth.
    pattern: String,
    /// A directory. Default: the working directory.
    path: Option<String>,
    /// Also list what git ignores.
    ignored: Option<bool>,
}

impl FileTool for Grep {
    fn paths(&self) -> Vec<String> {
        self.path.iter().cloned().collect()
    }

    fn work(self, page_bytes: usize) -> Result<Vec<u8>> {
        let mut matcher = RegexMatcherBuilder::new();
        matcher.case_insensitive(self.ignore_case == Some(true)).multi_line(true).crlf(true);
        let matcher =
            matcher.build(&self.pattern).map_err(|wrong| error!(InvalidArgs, "the pattern is wrong: {wrong}"))?;
        let context = self.context.unwrap_or(0).min(100);
        let mut searcher = SearcherBuilder::new();
        searcher.binary_detection(BinaryDetection::quit(0)).heap_limit(Some(HEAP_BYTES));
        searcher.line_terminator(grep_matcher::LineTerminator::crlf());
        let mut searcher = searcher.before_context(context).after_context(context).build();
        let mut page = Page::new(page_bytes);
        for file in files(self.path.as_deref(), self.glob.as_deref(), self.ignored)? {
            let hits = Hits {
                page: &mut page,
                path: &file,
                files_only: self.files_only == Some(true),
                has_begun: context == 0,
            };
            if searcher.search_path(&matcher, &file, hits).is_err() {
                page.unreadable += 1;
            }
            if page.left_out >= MOST_COUNTED {
                break;
            }
        }
        Ok(page.finish("No line matches", self.ignored))
    }
}

impl FileTool for Glob {
    fn paths(&self) -> Vec<String> {
        self.path.iter().cloned().chain(self.absolute().map(|(base, _)| base.to_owned())).collect()
    }

    fn work(self, page_bytes: usize) -> Result<Vec<u8>> {
        let (base, pattern) = match self.absolute() {
            Some((base, pattern)) => (Some(base), format!("./{pattern}")),
            None => (self.path.as_deref(), self.pattern.clone()),
        };
        let mut page = Page::new(page_bytes);
        for file in files(base, Some(&pattern), self.ignored)? {
            page.add(file.display().to_string());
            if page.left_out >= MOST_COUNTED {
                break;
            }
        }
        Ok(page.finish("No file matches", self.ignored))
    }
}

impl Glob {
    /// For a pattern that leads out of the directory, the folder before its first wildcard, and the rest.
    fn absolute(&self) -> Option<(&str, &str)> {
        let fixed = self.pattern.find(['*', '?', '[', '{']).unwrap_or(self.pattern.len());
        let slash = self.pattern[..fixed]
            .rfind('/')
            .filter(|_| ["/", "~/", "../"].iter().any(|start| self.pattern.starts_with(start)))?;
        Some(self.pattern.split_at(slash + 1))
    }
}

/// The regular files at or below `base` that match `glob`, in order.
fn files(
    base: Option<&str>,
    glob: Option<&str>,
    ignored: Option<bool>,
) -> Result<impl Iterator<Item = PathBuf> + use<>> {
    let base = super::path(base.filter(|base| !base.is_empty()).unwrap_or("."));
    base.metadata().doing(format_args!("search {}", base.display()))?;
    let is_negated = glob.is_some_and(|glob| glob.starts_with('!'));
    let glob =
        glob.map(|glob| glob.trim_start_matches('!')).filter(|glob| !glob.is_empty()).map(matcher).transpose()?;
    let mut walk = ignore::WalkBuilder::new(&base);
    walk.standard_filters(ignored != Some(true)).hidden(false).require_git(false);
    walk.filter_entry(|entry| entry.file_name() != ".git").sort_by_file_name(Ord::cmp);
    let regular = walk.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    Ok(regular.filter_map(move |entry| {
        let shown = entry.path().strip_prefix(".").unwrap_or(entry.path());
        // Models write a pattern from the folder that they search, or from the one that they are in.
        let is_match = |glob: &GlobMatcher| {
            glob.is_match(shown) || entry.path().strip_prefix(&base).is_ok_and(|below| glob.is_match(below))
        };
        glob.as_ref().is_none_or(|glob| is_match(glob) != is_negated).then(|| shown.to_owned())
    }))
}

fn matcher(glob: &str) -> Result<GlobMatcher> {
    let anchored = if glob.contains('/') { glob.trim_start_matches("./").to_owned() } else { format!("**/{glob}") };
    let built = GlobBuilder::new(&anchored).literal_separator(true).build();
    Ok(built.map_err(|wrong| error!(InvalidArgs, "the glob is wrong: {wrong}"))?.compile_matcher())
}

/// The lines that fit, and a count of the rest.
struct Page {
    text: String,
    bytes: usize,
    left_out: usize,
    unreadable: usize,
}

impl Page {
    fn new(bytes: usize) -> Self {
        Self { text: String::new(), bytes, left_out: 0, unreadable: 0 }
    }

    fn add(&mut self, line: String) {
        if self.left_out > 0 || self.text.len() + line.len() > self.bytes {
            self.left_out += 1;
        } else {
            self.text += &line;
            self.text.push('\n');
        }
    }

    fn finish(mut self, nothing: &str, ignored: Option<bool>) -> Vec<u8> {
        if self.left_out > 0 {
            let about = if self.left_out >= MOST_COUNTED { "at least " } else { "" };
            self.text += &format!("[{about}{} more lines do not fit; narrow the search]\n", self.left_out);
        } else if self.text.is_empty() {
            let skipped = if ignored == Some(true) { "" } else { ", outside what git ignores" };
            self.text = format!("[{nothing}{skipped}.]\n");
        }
        if self.unreadable > 0 {
            self.text += &format!("[{} could not be read]\n", crate::model::text::count(self.unreadable, "file"));
        }
        self.text.into()
    }
}

/// Writes one file's hits to the page.
struct Hits<'a> {
    page: &'a mut Page,
    path: &'a Path,
    files_only: bool,
    /// Whether the `--` before this file's hits has been written, or is not needed.
    has_begun: bool,
}

impl Hits<'_> {
    fn line(&mut self, number: Option<u64>, mark: char, bytes: &[u8]) -> bool {
        if !self.has_begun && !self.page.text.is_empty() {
            self.page.add("--".into());
        }
        self.has_begun = true;
        let text = String::from_utf8_lossy(&bytes[..bytes.len().min(LINE_BYTES + 8)]);
        let text = clip(text.trim_end_matches(['\r', '\n']), LINE_BYTES);
        self.page.add(format!("{}{mark}{}{mark}{text}", self.path.display(), number.unwrap_or(0)));
        self.page.left_out < MOST_COUNTED
    }
}

impl Sink for Hits<'_> {
    type Error = std::io::Error;

    fn matched(&mut self, _: &Searcher, hit: &SinkMatch<'_>) -> std::io::Result<bool> {
        if self.files_only {
            self.page.add(self.path.display().to_string());
            return Ok(false);
        }
        Ok(self.line(hit.line_number(), ':', hit.bytes()))
    }

    fn context(&mut self, _: &Searcher, around: &SinkContext<'_>) -> std::io::Result<bool> {
        Ok(self.files_only || self.line(around.line_number(), '-', around.bytes()))
    }

    fn context_break(&mut self, _: &Searcher) -> std::io::Result<bool> {
        self.page.add("--".into());
        Ok(true)
    }
}
