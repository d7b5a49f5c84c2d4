//! What differs between a tree and the files as they are now, or between two trees.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use gix::bstr::{BStr, BString, ByteSlice};
use gix::diff::blob::unified_diff::{ConsumeHunk, ContextSize, DiffLineKind, HunkHeader};
use gix::diff::blob::{Algorithm, InternedInput, UnifiedDiff, diff_with_slider_heuristics};

use super::Checkout;
use crate::model::error::{Doing, Result};
use crate::model::files::{Change, ChangeKind};
use crate::model::limits::DIFF_FILE_BYTES;

const WHAT: &str = "compare the files";

/// git's conversions, such as of line endings, with the index that they consult.
type Filters<'a> = (gix::filter::Pipeline<'a>, gix::worktree::IndexPersistedOrInMemory);

/// One side of a comparison.
#[derive(PartialEq)]
struct Version {
    mode: u16,
    content: Content,
}

#[derive(PartialEq)]
enum Content {
    Bytes(Vec<u8>),
    /// Too large to hold, so known by its object id.
    Huge(gix::ObjectId),
}

impl Checkout {
    /// Everything that differs from the tree `base`, committed or not, in the order of the paths and from behind `after`.
    pub fn changes_since<'a>(
        &'a self,
        base: &str,
        after: Option<&'a str>,
    ) -> Result<impl Iterator<Item = Result<Change>> + use<'a>> {
        let base = self
            .repo
            .find_tree(base.parse::<gix::ObjectId>().doing(WHAT)?)
            .doing("read the tree that the agent started from")?;
        let head = self.repo.find_tree(self.repo.head_tree_id_or_empty().doing(WHAT)?).doing(WHAT)?;
        let uncommitted: BTreeSet<BString> = self.uncommitted()?.collect::<Result<_>>()?;
        let mut paths = changed_paths(&self.repo, &base, &head)?;
        paths.extend(uncommitted.iter().cloned());
        let mut filters = self.repo.filter_pipeline(None).doing(WHAT)?;
        let compare = move |path: BString| {
            // The commit's version has been through git's filters, as the base has.
            let committed = if uncommitted.contains(&path) { None } else { in_tree(&head, path.as_ref())? };
            let now =
                committed.map_or_else(|| self.on_disk(path.as_ref(), &mut filters), |version| Ok(Some(version)))?;
            Ok(change(path.as_ref(), in_tree(&base, path.as_ref())?, now))
        };
        let later = move |path: &BString| after.is_none_or(|after| *path.to_str_lossy() > *after);
        Ok(paths.into_iter().filter(later).map(compare).filter_map(Result::transpose))
    }

    fn on_disk(&self, name: &BStr, (filters, index): &mut Filters<'_>) -> Result<Option<Version>> {
        let path = self.top.join(name.to_path_lossy());
        let what = format!("read {}", path.display());
        // To git, whatever is behind a linked folder is not in the checkout. It may be any file of the user's.
        let is_behind_link = path.ancestors().skip(1).take_while(|folder| *folder != self.top).any(Path::is_symlink);
        let Some(file) = path.symlink_metadata().ok().filter(|_| !is_behind_link) else { return Ok(None) };
        if file.is_symlink() {
            let content = Content::Bytes(path.read_link().doing(&what)?.into_os_string().into_vec());
            return Ok(Some(Version { mode: 0o120000, content }));
        }
        let content = match file.len() {
            _ if !file.is_file() => return Ok(None),
            0..=DIFF_FILE_BYTES => {
                let (file, mut bytes) = (std::fs::File::open(&path).doing(&what)?, Vec::new());
                filters
                    .convert_to_git(file, &name.to_path_lossy(), index)
                    .doing(&what)?
                    .read_to_end(&mut bytes)
                    .doing(&what)?;
                Content::Bytes(bytes)
            }
            size => {
                let (mut stream, kind) = (std::fs::File::open(&path).doing(&what)?, gix::object::Kind::Blob);
                let (progress, interrupt) = (&mut gix::progress::Discard, &Default::default());
                Content::Huge(
                    gix::objs::compute_stream_hash(
                        self.repo.object_hash(),
                        kind,
                        &mut stream,
                        size,
                        progress,
                        interrupt,
                    )
                    .doing(&what)?,
                )
            }
        };
        Ok(Some(Version { mode: if file.permissions().mode() & 0o100 == 0 { 0o100644 } else { 0o100755 }, content }))
    }
}

pub fn between(repo: &gix::Repository, old: &gix::Tree<'_>, new: &gix::Tree<'_>) -> Result<Vec<Change>> {
    let compare = |path: BString| Ok(change(path.as_ref(), in_tree(old, path.as_ref())?, in_tree(new, path.as_ref())?));
    changed_paths(repo, old, new)?.into_iter().map(compare).filter_map(Result::transpose).collect()
}

fn changed_paths(repo: &gix::Repository, old: &gix::Tree<'_>, new: &gix::Tree<'_>) -> Result<BTreeSet<BString>> {
    let changes = repo.diff_tree_to_tree(old, new, gix::diff::Options::default()).doing(WHAT)?;
    Ok(changes.iter().map(|change| change.location().to_owned()).collect())
}

fn in_tree(tree: &gix::Tree<'_>, path: &BStr) -> Result<Option<Version>> {
    let entry = tree.lookup_entry(path.split_str("/")).doing(WHAT)?;
    let Some(entry) = entry.filter(|entry| entry.mode().is_blob_or_symlink()) else { return Ok(None) };
    let content = match entry.id().header().doing(WHAT)?.size() {
        0..=DIFF_FILE_BYTES => Content::Bytes(entry.object().doing(WHAT)?.detach().data),
        _ => Content::Huge(entry.object_id()),
    };
    Ok(Some(Version { mode: entry.mode().kind() as u16, content }))
}

fn change(path: &BStr, old: Option<Version>, new: Option<Version>) -> Option<Change> {
    let (status, modes) = match (&old, &new) {
        _ if old == new => return None,
        // To git, a file that became a link was deleted, and a link added.
        (Some(was), Some(is)) if was.mode >> 12 != is.mode >> 12 => {
            let (gone, come) = (change(path, old, None)?, change(path, None, new)?);
            return Some(Change {
                status: ChangeKind::Modified,
                removed_lines: gone.removed_lines,
                patch: gone.patch + &come.patch,
                ..come
            });
        }
        (Some(old), Some(new)) if old.mode != new.mode => {
            (ChangeKind::Modified, format!("old mode {:o}\nnew mode {:o}\n", old.mode, new.mode))
        }
        (None, Some(new)) => (ChangeKind::Added, format!("new file mode {:o}\n", new.mode)),
        (Some(old), None) => (ChangeKind::Deleted, format!("deleted file mode {:o}\n", old.mode)),
        _ => (ChangeKind::Modified, String::new()),
    };
    let [a, b] = ["a", "b"].map(|side| quoted(format!("{side}/{path}")));
    let patch = format!("diff --git {a} {b}\n{modes}");
    let mut change = Change { path: path.to_string(), status, added_lines: 0, removed_lines: 0, patch };
    let (a, b) = (old.as_ref().map_or("/dev/null", |_| &a), new.as_ref().map_or("/dev/null", |_| &b));
    let (Some(before), Some(after)) = (text(old.as_ref()), text(new.as_ref())) else {
        change.patch += &format!("Binary files {a} and {b} differ\n");
        return Some(change);
    };
    if before != after {
        let input = InternedInput::new(before, after);
        let diff = diff_with_slider_heuristics(Algorithm::Histogram, &input);
        let hunks = UnifiedDiff::new(&diff, &input, Hunks::default(), ContextSize::symmetrical(3)).consume();
        change.patch += &format!("--- {a}\n+++ {b}\n{}", hunks.expect("it writes to memory"));
        (change.added_lines, change.removed_lines) = (diff.count_additions(), diff.count_removals());
    }
    Some(change)
}

/// A missing file is empty text. A huge one is none, nor is one that a D-Bus string cannot carry unchanged.
fn text(version: Option<&Version>) -> Option<&[u8]> {
    match version.map(|version| &version.content) {
        None => Some(&[]),
        Some(Content::Bytes(bytes)) if !bytes.contains(&0) && bytes.is_utf8() => Some(bytes),
        Some(_) => None,
    }
}

/// A name as git writes it in a patch, where a line break in it could forge a line.
fn quoted(name: String) -> String {
    if !name.contains(|c: char| c.is_ascii_control() || c == '"' || c == '\\') {
        return name;
    }
    let escape =
        |c: char| if c.is_ascii_control() || c == '"' || c == '\\' { format!("\\{:03o}", c as u8) } else { c.into() };
    format!("\"{}\"", name.chars().map(escape).collect::<String>())
}

/// gix's own writer adds a missing last newline, and the patch then does not apply.
#[derive(Default)]
struct Hunks(Vec<u8>);

impl ConsumeHunk for Hunks {
    type Out = String;

    fn consume_hunk(&mut self, header: HunkHeader, lines: &[(DiffLineKind, &[u8])]) -> std::io::Result<()> {
        let range = |start: u32, length: u32| format!("{},{length}", if length == 0 { start - 1 } else { start });
        let (before, after) = (
            range(header.before_hunk_start, header.before_hunk_len),
            range(header.after_hunk_start, header.after_hunk_len),
        );
        writeln!(self.0, "@@ -{before} +{after} @@")?;
        for (kind, line) in lines {
            self.0.push(kind.to_prefix() as u8);
            self.0.extend_from_slice(line);
            if !line.ends_with(b"\n") {
                self.0.extend_from_slice(b"\n\\ No newline at end of file\n");
            }
        }
        Ok(())
    }

    fn finish(self) -> String {
        String::from_utf8_lossy(&self.0).into_owned()
    }
}
