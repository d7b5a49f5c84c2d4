//! Files that yog shows: those it keeps in git, and those an agent changed.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct File {
    pub path: String,
    pub size: u64,
    /// Only for a file that was asked for by its path.
    pub text: Option<String>,
}

super::words! {
    ChangeKind { Added = "added", Modified = "modified", Deleted = "deleted" }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    pub path: String,
    pub status: ChangeKind,
    pub added_lines: u32,
    pub removed_lines: u32,
    /// A unified diff that `git apply` takes. For a binary or huge file it only says that the file differs.
    pub patch: String,
}
