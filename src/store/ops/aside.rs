//! Rows that the log could not take, as on a full disk. They wait in the runtime folder, which is in memory.

use std::io;
use std::path::PathBuf;

use crate::config::Paths;
use crate::model::handle::Handle;
use crate::store::private;

#[derive(Debug, Clone)]
pub struct Aside(PathBuf);

impl Aside {
    pub fn new(paths: &Paths) -> Self {
        Self(paths.runtime.join("yog-rows"))
    }

    /// Keeps a row for later. If this fails too, only the journal has the row.
    pub fn put(&self, id: Handle, line: &str) {
        let _ = private::replace(&self.0.join(id.as_str()), line.as_bytes());
    }

    pub fn has(&self, id: Handle) -> bool {
        self.0.join(id.as_str()).exists()
    }

    /// Hands each line to `take`, oldest first, and forgets those that it took.
    pub fn drain(&self, mut take: impl FnMut(&str) -> io::Result<()>) -> io::Result<()> {
        let mut rows = Vec::from_iter(std::fs::read_dir(&self.0).into_iter().flatten().flatten());
        rows.retain(|row| row.file_name().to_string_lossy().parse::<Handle>().is_ok());
        rows.sort_by_cached_key(|row| row.metadata().and_then(|file| file.modified()).ok());
        for row in rows {
            take(&std::fs::read_to_string(row.path())?)?;
            std::fs::remove_file(row.path())?;
        }
        Ok(())
    }
}
