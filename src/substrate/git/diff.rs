//! What differs between a tree and the files as they are now, or between two trees.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use gix::bstr::{BStr, ByteSlice};
use gix::diff::blob::unified_diff::{ConsumeHunk, ContextSize, DiffLineKind, HunkHeader};
use gix::diff::blob::{Algorithm, InternedInput, UnifiedDiff, diff_with_slider_heuristics};

use super::{Access, Checkout, is_behind_link};
use crate::model::error::{Doing, Result};
use crate::model::files::{Change, ChangeKind};
use crate::model::limits::DIFF_FILE_BYTES;

const WHAT: &str = "compare the files";

/// git's conversions, such as of line endings, with the index that they consult.
type Filters<'a> = (gix::filter::Pipeline<'a>, gix::worktree::IndexPersistedOrInMemory);

/// The modes that git gives a link and a submodule.
const LINK: u16 = 0o120000;
const SUBMODULE: u16 = 0o160000;

/// One side of a comparison.
#[derive(PartialEq)]
pub struct Version {
    mode: u16,
    content: Content,
}

#[derive(PartialEq)]
enum Content {
    Bytes(Vec<u8>),
    /// A digest or an id of content that is not at hand, or too large to hold. Two are equal only if their marks are.
    Known(Vec<u8>),
}

impl Version {
    pub fn file(permissions: u32, bytes: Vec<u8>) -> Self {
        if bytes.len() as u64 > DIFF_FILE_BYTES {
            return Self::unread(permissions, &<sha2::Sha256 as sha2::Digest>::digest(bytes));
        }
        Self { mode: file_mode(permissions), content: Content::Bytes(bytes) }
    }

    /// A file of which only some mark of its content is known.
    pub fn unread(permissions: u32, mark: &[u8]) -> Self {
        Self { mode: file_mode(permissions), content: Content::Known(mark.to_owned()) }
    }

    pub fn link(target: Vec<u8>) -> Self {
        Self { mode: LINK, content: Content::Bytes(target) }
    }

    fn submodule(commit: impl std::fmt::Display) -> Self {
        Self { mode: SUBMODULE, content: Content::Bytes(format!("Subproject commit {commit}\n").into()) }
    }
}

/// How large some changes are, together.
#[derive(Default)]
pub struct Totals {
    pub files: u32,
    pub deleted_files: u32,
    pub added_lines: u32,
    pub removed_lines: u32,
}

impl Totals {
    pub fn of(changes: impl Iterator<Item = Result<Change>>) -> Result<Self> {
        let mut totals = Self::default();
        for change in changes {
            let change = change?;
            totals.files += 1;
            totals.deleted_files += u32::from(change.status == ChangeKind::Deleted);
            totals.added_lines += change.added_lines;
            totals.removed_lines += change.removed_lines;
        }
        Ok(totals)
    }
}

fn file_mode(permissions: u32) -> u16 {
    if permissions & 0o100 == 0 { 0o100644 } else { 0o100755 }
}

impl Checkout {
    /// The `wanted` paths that differ from the tree `base`, committed or not, in the order of their names.
    pub fn changes_since<'a>(
        &'a self,
        base: &str,
        wanted: &dyn Fn(&Path) -> bool,
        access: &Access<'_>,
    ) -> Result<impl Iterator<Item = Result<Change>> + use<'a>> {
        let isolated = self.isolated()?;
        let base = self.tree(base)?;
        let head = self.tree(&self.head_tree()?)?;
        let status = self.status(&isolated, &base)?;
        let submodules = self.submodules();
        let mut uncommitted = status.paths();
        uncommitted.extend(status.nested);
        let mut paths =
            Vec::from_iter(&(&self.committed_since(&base)? | &uncommitted) | &submodules.keys().cloned().collect());
        paths.retain(|path| wanted(path) && !self.is_hidden(path, access));
        paths.sort_by(|a, b| a.to_string_lossy().cmp(&b.to_string_lossy()));
        let filtered = self.with_filter(&isolated, paths.iter().filter(|path| uncommitted.contains(*path)))?;
        let cleaned = self.cleaned(filtered, access)?;
        let mut filters = self.repo.filter_pipeline(None).doing(WHAT)?;
        let compare = move |path: PathBuf| {
            // The commit's version has been through git's filters, as the base has.
            let committed = if uncommitted.contains(&path) { None } else { in_tree(&head, &path)? };
            let now = if let Some(own) = submodules.get(&path) {
                let dirt = if own.seems_dirty() { "-dirty" } else { "" };
                own.head().map(|head| Version::submodule(format_args!("{head}{dirt}")))
            } else if let Some(id) = cleaned.get(&path) {
                let permissions = self.top.join(&path).metadata().doing(WHAT)?.permissions().mode();
                Some(stored(&self.repo, file_mode(permissions), *id)?)
            } else if committed.is_some() {
                committed
            } else {
                self.on_disk(&path, &mut filters)?
            };
            Ok(change(&path, in_tree(&base, &path)?, now))
        };
        Ok(paths.into_iter().map(compare).filter_map(Result::transpose))
    }

    /// The `wanted` paths that differ between two commits, in the order of their names.
    pub fn changes_between<'a>(
        &'a self,
        old: &str,
        new: &str,
        wanted: &dyn Fn(&Path) -> bool,
    ) -> Result<impl Iterator<Item = Result<Change>> + use<'a>> {
        let (old, new) = (self.tree_in(old)?, self.tree_in(new)?);
        let mut paths = Vec::from_iter(changed_paths(&self.repo, &old, &new)?);
        paths.retain(|path| wanted(path));
        paths.sort_by(|a, b| a.to_string_lossy().cmp(&b.to_string_lossy()));
        let compare = move |path: PathBuf| Ok(change(&path, in_tree(&old, &path)?, in_tree(&new, &path)?));
        Ok(paths.into_iter().map(compare).filter_map(Result::transpose))
    }

    fn on_disk(&self, name: &Path, (filters, index): &mut Filters<'_>) -> Result<Option<Version>> {
        let path = self.top.join(name);
        let what = format!("read {}", path.display());
        let Some(file) = path.symlink_metadata().ok().filter(|_| !is_behind_link(&self.top, name)) else {
            return Ok(None);
        };
        if file.is_symlink() {
            return Ok(Some(Version::link(path.read_link().doing(&what)?.into_os_string().into_vec())));
        }
        if !file.is_file() {
            return Ok(None);
        }
        let permissions = file.permissions().mode();
        let Ok(mut opened) = std::fs::File::open(&path) else { return Ok(Some(Version::unread(permissions, b""))) };
        if file.len() > DIFF_FILE_BYTES {
            let hash = self.repo.object_hash();
            let kind = gix::object::Kind::Blob;
            let progress = &mut gix::progress::Discard;
            let interrupt = &Default::default();
            let id = gix::objs::compute_stream_hash(hash, kind, &mut opened, file.len(), progress, interrupt);
            return Ok(Some(Version::unread(permissions, id.doing(&what)?.as_bytes())));
        }
        let mut bytes = Vec::new();
        filters.convert_to_git(opened, name, index).doing(&what)?.read_to_end(&mut bytes).doing(&what)?;
        Ok(Some(Version::file(permissions, bytes)))
    }
}

pub fn between(repo: &gix::Repository, old: &gix::Tree<'_>, new: &gix::Tree<'_>) -> Result<Vec<Change>> {
    let compare = |path: PathBuf| Ok(change(&path, in_tree(old, &path)?, in_tree(new, &path)?));
    changed_paths(repo, old, new)?.into_iter().map(compare).filter_map(Result::transpose).collect()
}

/// The files, links and submodules that differ between two trees.
pub(super) fn changed_paths(
    repo: &gix::Repository,
    old: &gix::Tree<'_>,
    new: &gix::Tree<'_>,
) -> Result<BTreeSet<PathBuf>> {
    use gix::diff::tree::recorder::Change::{Addition, Deletion, Modification};
    // `diff_tree_to_tree` would read the index too.
    let [old, new] = [old, new].map(|tree| gix::objs::TreeRefIter::from_bytes(&tree.data, repo.object_hash()));
    let mut changes = gix::diff::tree::Recorder::default();
    gix::diff::tree(old, new, gix::diff::tree::State::default(), &repo.objects, &mut changes).doing(WHAT)?;
    let leaf = |change| {
        let (Addition { entry_mode, path, .. }
        | Deletion { entry_mode, path, .. }
        | Modification { entry_mode, path, .. }) = change;
        (!entry_mode.is_tree()).then(|| std::ffi::OsString::from_vec(path.into()).into())
    };
    Ok(changes.records.into_iter().filter_map(leaf).collect())
}

fn in_tree(tree: &gix::Tree<'_>, path: &Path) -> Result<Option<Version>> {
    match tree.lookup_entry_by_path(path).doing(WHAT)? {
        Some(entry) if entry.mode().is_commit() => Ok(Some(Version::submodule(entry.object_id()))),
        Some(entry) if !entry.mode().is_tree() => {
            stored(tree.repo(), entry.mode().kind() as u16, entry.object_id()).map(Some)
        }
        _ => Ok(None),
    }
}

fn stored(repo: &gix::Repository, mode: u16, id: gix::ObjectId) -> Result<Version> {
    // A partial clone may lack the object.
    let content = match repo.try_find_header(id).doing(WHAT)?.map(|header| header.size()) {
        Some(0..=DIFF_FILE_BYTES) => Content::Bytes(repo.find_blob(id).doing(WHAT)?.detach().data),
        _ => Content::Known(id.as_bytes().to_owned()),
    };
    Ok(Version { mode, content })
}

/// The patch from one version of a path to another. Returns `None` if git would see no difference.
pub fn change(name: &Path, old: Option<Version>, new: Option<Version>) -> Option<Change> {
    let path: &BStr = name.as_os_str().as_bytes().into();
    let (status, modes) = match (&old, &new) {
        _ if old == new => return None,
        // To git, a file that became a link was deleted, and a link added.
        (Some(was), Some(is)) if was.mode >> 12 != is.mode >> 12 => {
            let gone = change(name, old, None)?;
            let come = change(name, None, new)?;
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
    let a = old.as_ref().map_or("/dev/null", |_| &a);
    let b = new.as_ref().map_or("/dev/null", |_| &b);
    let (Some(before), Some(after)) = (text(old.as_ref()), text(new.as_ref())) else {
        change.patch += &format!("Binary files {a} and {b} differ\n");
        return Some(change);
    };
    if before != after {
        let input = InternedInput::new(before, after);
        let diff = diff_with_slider_heuristics(Algorithm::Histogram, &input);
        let hunks = UnifiedDiff::new(&diff, &input, Hunks::default(), ContextSize::symmetrical(3)).consume();
        change.patch += &format!("--- {a}\n+++ {b}\n{}", hunks.expect("it writes to memory"));
        change.added_lines = diff.count_additions();
        change.removed_lines = diff.count_removals();
    }
    Some(change)
}

/// The text of a version. A missing file has an empty one. A huge file has none, and nor has one that a D-Bus string
/// cannot carry unchanged.
fn text(version: Option<&Version>) -> Option<&[u8]> {
    match version.map(|version| &version.content) {
        None => Some(&[]),
        Some(Content::Bytes(bytes)) if !bytes.contains(&0) && bytes.is_utf8() => Some(bytes),
        Some(_) => None,
    }
}

/// A name as git writes it in a patch, where a line break in it could forge a line.
fn quoted(name: String) -> String {
    let is_special = |c: char| c.is_ascii_control() || c == '"' || c == '\\';
    if !name.contains(is_special) {
        return name;
    }
    let escape = |c: char| if is_special(c) { format!("\\{:03o}", c as u8) } else { c.into() };
    format!("\"{}\"", name.chars().map(escape).collect::<String>())
}

/// Writes the hunks of a patch. gix's own writer adds a missing last newline, and the patch then does not apply.
#[derive(Default)]
struct Hunks(Vec<u8>);

impl ConsumeHunk for Hunks {
    type Out = String;

    fn consume_hunk(&mut self, header: HunkHeader, lines: &[(DiffLineKind, &[u8])]) -> std::io::Result<()> {
        let range = |start: u32, length: u32| format!("{},{length}", if length == 0 { start - 1 } else { start });
        let before = range(header.before_hunk_start, header.before_hunk_len);
        let after = range(header.after_hunk_start, header.after_hunk_len);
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
