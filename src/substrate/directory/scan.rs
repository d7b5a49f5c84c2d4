//! Listing all that a checkpoint of a directory would hold, without reading any of it.

use std::ffi::{CString, OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, OFlags, RawDir, Stat};

use super::Directory;
use crate::model::checkpoint::{Cap, Item, ItemKind, Stamp, Unsaved};
use crate::model::error::{Doing, Result};
use crate::model::time::Usec;
use crate::substrate::git::Ignores;

/// The coarsest file systems keep a file's times to this many seconds.
const TIME_GRAIN: i64 = 2;
const MOST_IGNORE_BYTES: u64 = 1 << 20;

struct Walk<'a> {
    directory: &'a Directory,
    /// The paths that agents may not read, relative to the directory.
    hidden: Vec<&'a [u8]>,
    cap: Cap,
    device: u64,
    recent_since: i64,
    buffer: Vec<MaybeUninit<u8>>,
}

/// The repository that a folder is in.
struct Repository {
    ignores: Ignores,
    /// The walk's place, relative to the repository's top.
    path: Vec<u8>,
    /// Whether this is the agent's own repository, or a submodule of that. The files that those track do not count
    /// towards the cap.
    is_own: bool,
}

impl Directory {
    /// Lists the directory. `top` is the top of the work tree that it is in, or else the directory itself.
    pub fn scan(&self, top: &Path, hidden: &[PathBuf], cap: Cap) -> Result<Vec<Item>> {
        let what = format!("read {}", self.path.display());
        let hidden = hidden.iter().filter_map(|path| path.strip_prefix(&self.path).ok());
        let mut walk = Walk {
            directory: self,
            hidden: hidden.map(|path| path.as_os_str().as_bytes()).collect(),
            cap,
            device: rustix::fs::fstat(&self.handle).doing(&what)?.st_dev,
            recent_since: Usec::now().seconds() - TIME_GRAIN,
            buffer: vec![MaybeUninit::uninit(); 64 << 10],
        };
        let below_top = self.path.strip_prefix(top).unwrap_or(Path::new(""));
        let mut ignores = Ignores::of(top);
        let outer = Self::open(top)?;
        for folder in Vec::from_iter(below_top.ancestors().skip(1)).into_iter().rev() {
            ignores
                .enter(folder.as_os_str().as_bytes(), outer.read(&folder.join(".gitignore"), MOST_IGNORE_BYTES).ok());
        }
        let mut repository = Repository { ignores, path: below_top.as_os_str().as_bytes().to_owned(), is_own: true };
        let names = walk.names_in(b"").doing(&what)?;
        let mut items = walk.items(names, b"", &mut repository, false);
        apply_cap(&mut items, cap);
        Ok(items)
    }

    /// Finds what a commit of this work tree would not hold.
    pub fn survey(&self) -> Result<Survey> {
        let mut survey = Survey::default();
        survey.add(Path::new(""), &self.scan(&self.path, &[], Cap { file_bytes: u64::MAX, total_bytes: u64::MAX })?);
        Ok(survey)
    }
}

/// The nested repositories and the ignored paths of a work tree. Only the outermost of each are listed.
#[derive(Default)]
pub struct Survey {
    /// The repositories that git does not ignore.
    pub repositories: Vec<PathBuf>,
    pub ignored: Vec<PathBuf>,
}

impl Survey {
    fn add(&mut self, folder: &Path, items: &[Item]) {
        for Item { name, kind } in items {
            match kind {
                ItemKind::Folder(inner) if inner.iter().any(|item| item.name == ".git") => {
                    self.repositories.push(folder.join(name));
                }
                ItemKind::Folder(inner) => self.add(&folder.join(name), inner),
                ItemKind::Unsaved(Unsaved::Ignored, _) => self.ignored.push(folder.join(name)),
                _ => {}
            }
        }
    }
}

impl Walk<'_> {
    /// The sorted names in a folder, each with what `lstat` says of it. A name that has gone meanwhile is left out.
    fn names_in(&mut self, path: &[u8]) -> rustix::io::Result<Vec<(CString, Stat)>> {
        let folder: OwnedFd = self.directory.open_below(OsStr::from_bytes(path).as_ref(), OFlags::DIRECTORY)?;
        let mut entries = RawDir::new(&folder, &mut self.buffer);
        let mut names = Vec::new();
        while let Some(entry) = entries.next() {
            let entry = entry?;
            if !matches!(entry.file_name().to_bytes(), b"." | b"..") {
                names.push(entry.file_name().to_owned());
            }
        }
        names.sort_unstable();
        let about = |name: CString| match rustix::fs::statat(&folder, &name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(rustix::io::Errno::NOENT) => None,
            stat => Some(stat.map(|stat| (name, stat))),
        };
        names.into_iter().filter_map(about).collect()
    }

    /// The items of the folder at `path`. If it `is_ignored`, only what git tracks is saved.
    fn items(
        &mut self,
        names: Vec<(CString, Stat)>,
        path: &[u8],
        repo: &mut Repository,
        is_ignored: bool,
    ) -> Vec<Item> {
        let own_patterns = names.iter().find(|(name, _)| name.as_bytes() == b".gitignore").and_then(|_| {
            self.directory.read(&Path::new(OsStr::from_bytes(path)).join(".gitignore"), MOST_IGNORE_BYTES).ok()
        });
        let outer_patterns = repo.ignores.enter(&repo.path, own_patterns);
        let mut items = Vec::with_capacity(names.len());
        let mut inner = path.to_owned();
        let length = repo.path.len();
        for (name, stat) in names {
            descend(&mut inner, name.as_bytes());
            descend(&mut repo.path, name.as_bytes());
            let kind = match name.as_bytes() {
                b".git" => Some(ItemKind::Unsaved(Unsaved::History, Stamp::default())),
                _ if self.hidden.contains(&&inner[..]) => Some(ItemKind::Unsaved(Unsaved::Hidden, Stamp::default())),
                _ => self.kind(&inner, &stat, repo, is_ignored),
            };
            items.extend(kind.map(|kind| Item { name: OsString::from_vec(name.into_bytes()), kind }));
            inner.truncate(path.len());
            repo.path.truncate(length);
        }
        repo.ignores.leave(outer_patterns);
        items
    }

    /// Says how a path is saved. Returns `None` for a socket, a pipe or a device.
    fn kind(&mut self, path: &[u8], stat: &Stat, repo: &mut Repository, in_ignored: bool) -> Option<ItemKind> {
        let file_type = FileType::from_raw_mode(stat.st_mode);
        let is_tracked = repo.ignores.tracks(&repo.path);
        let is_ignored = !is_tracked && (in_ignored || repo.ignores.ignores(&repo.path, file_type.is_dir()));
        let bytes = stat.st_size as u64;
        let stamp = self.stamp(stat);
        Some(match file_type {
            FileType::Directory if is_ignored && !repo.ignores.tracks_below(&repo.path) => {
                ItemKind::Unsaved(Unsaved::Ignored, Stamp::default())
            }
            FileType::Directory => self.folder(path, stat, repo, is_ignored),
            FileType::RegularFile | FileType::Symlink if is_ignored => ItemKind::Unsaved(Unsaved::Ignored, stamp),
            FileType::RegularFile if bytes > self.cap.file_bytes => ItemKind::Unsaved(Unsaved::TooLarge, stamp),
            FileType::RegularFile => {
                let permissions = (stat.st_mode & 0o777) as u16;
                ItemKind::File { permissions, bytes, is_tracked: is_tracked && repo.is_own, stamp }
            }
            FileType::Symlink => ItemKind::Link { stamp },
            _ => return None,
        })
    }

    fn folder(&mut self, path: &[u8], stat: &Stat, repo: &mut Repository, is_ignored: bool) -> ItemKind {
        if stat.st_dev != self.device {
            return ItemKind::Unsaved(Unsaved::OtherFileSystem, Stamp::default());
        }
        let Ok(names) = self.names_in(path) else { return ItemKind::Unsaved(Unsaved::Unreadable, Stamp::default()) };
        if !names.iter().any(|(name, _)| name.as_bytes() == b".git") {
            return ItemKind::Folder(self.items(names, path, repo, is_ignored));
        }
        let ignores = Ignores::of(&self.directory.path.join(OsStr::from_bytes(path)));
        let mut nested =
            Repository { ignores, path: Vec::new(), is_own: repo.is_own && repo.ignores.tracks(&repo.path) };
        ItemKind::Folder(self.items(names, path, &mut nested, false))
    }

    fn stamp(&self, stat: &Stat) -> Stamp {
        let mut digest = DefaultHasher::new();
        let times = [stat.st_mtime, stat.st_mtime_nsec as i64, stat.st_ctime, stat.st_ctime_nsec as i64];
        (times, stat.st_size, stat.st_ino, stat.st_mode).hash(&mut digest);
        Stamp { digest: digest.finish(), is_recent: stat.st_ctime >= self.recent_since }
    }
}

fn descend(path: &mut Vec<u8>, name: &[u8]) {
    if !path.is_empty() {
        path.push(b'/');
    }
    path.extend_from_slice(name);
}

fn apply_cap(items: &mut [Item], cap: Cap) {
    let mut untracked = Vec::new();
    gather_untracked(items, &mut untracked);
    for ((kind, stamp), why) in cap.left_out(untracked) {
        *kind = ItemKind::Unsaved(why, stamp);
    }
}

fn gather_untracked<'a>(items: &'a mut [Item], found: &mut Vec<(u64, (&'a mut ItemKind, Stamp))>) {
    for Item { kind, .. } in items {
        match *kind {
            ItemKind::File { is_tracked: false, bytes, stamp, .. } => found.push((bytes, (kind, stamp))),
            ItemKind::Folder(ref mut inner) => gather_untracked(inner, found),
            _ => {}
        }
    }
}
