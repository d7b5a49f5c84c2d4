//! Makes a patch's changes on the disk: all of them, or none.

use std::path::{Path, PathBuf};

use crate::config::process::random;
use crate::model::error::{Doing, Result, bail};
use crate::tools::files::text;

pub enum Step {
    Save(PathBuf, Vec<u8>),
    Move(PathBuf, PathBuf),
    Remove(PathBuf),
}

/// A step that was taken, with what it needs to be taken back.
enum Taken<'a> {
    Made(&'a Path),
    Replaced(&'a Path, Vec<u8>),
    Moved {
        from: &'a Path,
        to: &'a Path,
    },
    /// The file has another name until every step is done.
    Removed {
        from: &'a Path,
        aside: PathBuf,
    },
}

pub fn take_all(steps: &[Step]) -> Result<()> {
    let mut taken = Vec::new();
    for step in steps {
        match step.take() {
            Ok(step) => taken.push(step),
            Err(cause) => match taken.iter().rev().try_for_each(Taken::undo) {
                Ok(()) => bail!(Failed, "nothing was changed: {cause}"),
                Err(also) => bail!(Failed, "{cause}; some changes before that one stand, because yog {also}"),
            },
        }
    }
    for step in taken {
        if let Taken::Removed { aside, .. } = step {
            remove(&aside)?;
        }
    }
    Ok(())
}

impl Step {
    fn take(&self) -> Result<Taken<'_>> {
        match self {
            Self::Save(path, bytes) => {
                let taken = if path.exists() { Taken::Replaced(path, text::read(path)?) } else { Taken::Made(path) };
                text::save(path, bytes)?;
                Ok(taken)
            }
            Self::Move(from, to) => rename(from, to).map(|()| Taken::Moved { from, to }),
            Self::Remove(from) => {
                let aside = from.with_file_name(format!(".yog-deleted-{:x}", random()));
                std::fs::rename(from, &aside).doing(format_args!("delete {}", from.display()))?;
                Ok(Taken::Removed { from, aside })
            }
        }
    }
}

impl Taken<'_> {
    fn undo(&self) -> Result<()> {
        match self {
            Self::Made(path) => remove(path),
            Self::Replaced(path, bytes) => text::save(path, bytes),
            Self::Moved { from, to } => rename(to, from),
            Self::Removed { from, aside } => rename(aside, from),
        }
    }
}

fn rename(from: &Path, to: &Path) -> Result<()> {
    std::fs::create_dir_all(to.parent().unwrap_or(to)).and_then(|()| std::fs::rename(from, to)).doing(format_args!(
        "move {} to {}",
        from.display(),
        to.display()
    ))
}

fn remove(path: &Path) -> Result<()> {
    std::fs::remove_file(path).doing(format_args!("delete {}", path.display()))
}
