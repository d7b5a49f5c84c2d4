//! An agent's directory, read and written from outside the sandbox. No link in it is ever followed.

mod scan;

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{AtFlags, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use tempfile::TempDir;

use super::git::remove_folder;
use crate::config::process::random;
use crate::model::error::{Doing, Result};

/// No process works on a temporary folder for this long.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// An open directory. Every path that its methods take is relative to it.
pub struct Directory {
    path: PathBuf,
    handle: OwnedFd,
}

impl Directory {
    /// Opens the directory at a real path. It fails if a part of the path has become a link.
    pub fn open(path: &Path) -> Result<Self> {
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let handle = rustix::fs::openat2(rustix::fs::CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
        Ok(Self { path: path.to_owned(), handle: handle.doing(format_args!("open {}", path.display()))? })
    }

    fn open_below(&self, path: &Path, flags: OFlags) -> rustix::io::Result<OwnedFd> {
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        rustix::fs::openat2(&self.handle, path, flags | OFlags::CLOEXEC, Mode::empty(), resolve)
    }

    /// The folder that holds a path, and the path's name in it.
    fn locate<'p>(&self, path: &'p Path) -> rustix::io::Result<(OwnedFd, &'p OsStr)> {
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        Ok((self.open_below(folder, OFlags::DIRECTORY)?, name))
    }

    /// Reads a file. It fails for one of more than `most_bytes`, and for anything that is not a regular file.
    pub fn read(&self, path: &Path, most_bytes: u64) -> io::Result<Vec<u8>> {
        // A pipe would otherwise wait for a writer.
        let file = File::from(self.open_below(path, OFlags::RDONLY | OFlags::NONBLOCK)?);
        let about = file.metadata()?;
        if !about.is_file() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let mut bytes = Vec::with_capacity(about.len().min(most_bytes) as usize);
        file.take(most_bytes.saturating_add(1)).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > most_bytes { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes) }
    }

    pub fn read_link(&self, path: &Path) -> io::Result<Vec<u8>> {
        let (folder, name) = self.locate(path)?;
        Ok(rustix::fs::readlinkat(folder, name, Vec::new())?.into_bytes())
    }

    pub fn write_file(&self, path: &Path, permissions: u16, bytes: &[u8]) -> io::Result<()> {
        self.replace(path, |folder, name| {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(rustix::fs::openat(folder, name, flags, Mode::RUSR | Mode::WUSR)?);
            file.write_all(bytes)?;
            file.set_permissions(Permissions::from_mode(permissions.into()))
        })
    }

    pub fn write_link(&self, path: &Path, target: &[u8]) -> io::Result<()> {
        self.replace(path, |folder, name| Ok(rustix::fs::symlinkat(OsStr::from_bytes(target), folder, name)?))
    }

    /// Has `make` write under another name and then renames that, so that nobody sees half a file.
    fn replace(&self, path: &Path, make: impl FnOnce(&OwnedFd, &str) -> io::Result<()>) -> io::Result<()> {
        self.make_folder(path.parent().unwrap_or(path))?;
        let (folder, name) = self.locate(path)?;
        let staged = format!(".yog-{:x}", random());
        let made = make(&folder, &staged).and_then(|()| Ok(rustix::fs::renameat(&folder, &staged, &folder, name)?));
        if made.is_err() {
            let _ = rustix::fs::unlinkat(&folder, &staged, AtFlags::empty());
        }
        made
    }

    /// Makes a folder, and the folders above it.
    pub fn make_folder(&self, path: &Path) -> io::Result<()> {
        if self.open_below(path, OFlags::DIRECTORY).is_ok() {
            return Ok(());
        }
        self.make_folder(path.parent().ok_or(io::ErrorKind::NotFound)?)?;
        let (folder, name) = self.locate(path)?;
        Ok(rustix::fs::mkdirat(folder, name, Mode::from_raw_mode(0o777))?)
    }

    /// Removes a file, a link or an empty folder. A folder that holds anything stays.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        let removed =
            self.locate(path).and_then(|(folder, name)| match rustix::fs::unlinkat(&folder, name, AtFlags::empty()) {
                Err(Errno::ISDIR) => rustix::fs::unlinkat(&folder, name, AtFlags::REMOVEDIR),
                removed => removed,
            });
        match removed {
            Err(Errno::NOENT | Errno::NOTEMPTY | Errno::NOTDIR) => Ok(()),
            removed => Ok(removed?),
        }
    }
}

/// The size of a file, or of all the files below a folder. A link has none.
pub fn bytes_in(path: &Path) -> u64 {
    if path.is_symlink() {
        return 0;
    }
    walk(path).filter_map(|entry| entry.metadata().ok()).filter(|file| file.is_file()).map(|file| file.len()).sum()
}

/// What a file or a folder takes on its disk, with all that is below it.
pub fn space_of(path: &Path) -> u64 {
    walk(path).filter_map(|entry| entry.metadata().ok()).map(|own| own.blocks() * 512).sum()
}

/// Lists all that is below a folder of `top` and is not itself a folder, with paths relative to `top`.
pub fn files_below(top: &Path, folder: &Path) -> impl Iterator<Item = PathBuf> {
    let files = walk(top.join(folder)).filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
    files.filter_map(move |file| Some(file.path().strip_prefix(top).ok()?.to_owned()))
}

/// Makes a folder that goes when it is dropped, and removes those with this prefix that killed processes have left.
pub fn temporary_folder(parent: &Path, prefix: &str) -> io::Result<TempDir> {
    remove_abandoned(parent, prefix);
    tempfile::Builder::new().prefix(prefix).tempdir_in(parent)
}

/// Removes the temporary folders with this prefix that no process works on any more.
pub fn remove_abandoned(parent: &Path, prefix: &str) {
    for entry in std::fs::read_dir(parent).into_iter().flatten().flatten() {
        let changed = || entry.metadata().and_then(|folder| folder.modified());
        if entry.file_name().as_bytes().starts_with(prefix.as_bytes())
            && changed().is_ok_and(|at| at.elapsed().is_ok_and(|age| age > ABANDONED_AFTER))
        {
            remove_folder(&entry.path());
        }
    }
}

/// Lists a path and all that can be read below it, whatever git ignores.
fn walk(path: impl AsRef<Path>) -> impl Iterator<Item = ignore::DirEntry> {
    ignore::WalkBuilder::new(path).standard_filters(false).build().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_temporary_folder_clears_away_only_old_ones_of_its_kind() {
        let parent = tempfile::tempdir().unwrap();
        let long_ago = std::time::SystemTime::now() - ABANDONED_AFTER * 2;
        let [left, other, in_use] = [".trial-left", "other", ".trial-in-use"].map(|name| parent.path().join(name));
        for folder in [&left, &other, &in_use] {
            std::fs::create_dir(folder).unwrap();
        }
        for folder in [&left, &other] {
            File::open(folder).unwrap().set_modified(long_ago).unwrap();
        }
        let new = temporary_folder(parent.path(), ".trial").unwrap();
        assert_eq!([&left, &other, &in_use, new.path()].map(Path::exists), [false, true, true, true]);
    }
}
