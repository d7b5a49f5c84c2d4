//! A workspace's name and folder. Only its engine knows what is inside the folder.

use std::path::{Path, PathBuf};

use super::Paths;
use crate::model::error::{Result, bail};
use crate::model::name::WorkspaceName;

#[derive(Debug, Clone, PartialEq)]
pub struct Workspace {
    pub name: WorkspaceName,
    pub path: PathBuf,
}

impl Workspace {
    pub fn named(paths: &Paths, name: &WorkspaceName) -> Self {
        Self { name: name.clone(), path: paths.workspaces().join(name.as_str()) }
    }

    pub fn existing(paths: &Paths, name: &WorkspaceName) -> Result<Self> {
        let workspace = Self::named(paths, name);
        if !workspace.exists() {
            bail!(
                NotFound,
                "there is no workspace {name}; `yog workspace create {name}` makes it{}",
                if *name == WorkspaceName::home() { ", as the first `yog start` does" } else { "" }
            );
        }
        Ok(workspace)
    }

    /// Finds the workspace that `path` leads to, through any links.
    pub fn at(paths: &Paths, path: &Path) -> Option<Self> {
        let real = path.canonicalize().ok()?;
        Self::all(paths).into_iter().find(|workspace| workspace.path.canonicalize().is_ok_and(|own| own == real))
    }

    pub fn all(paths: &Paths) -> Vec<Self> {
        let entries = std::fs::read_dir(paths.workspaces()).into_iter().flatten().flatten();
        let mut names: Vec<WorkspaceName> =
            entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        names.sort();
        names.iter().map(|name| Self::named(paths, name)).filter(Self::exists).collect()
    }

    pub fn exists(&self) -> bool {
        self.path.is_dir()
    }
}
