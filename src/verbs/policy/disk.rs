//! Reads the files on which a command's class depends. It runs no program that an agent could have written.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::model::checkpoint::{Item, ItemKind, Unsaved};
use crate::model::policy::{Disk, Site};
use crate::substrate::directory::Directory;
use crate::substrate::git::{self, Checkout};

const MOST_PACKAGE_BYTES: u64 = 1 << 20;

pub struct Files {
    site: Site,
    unsaved: OnceCell<Vec<(PathBuf, Unsaved)>>,
}

impl Files {
    pub fn at(site: &Site) -> Self {
        Self { site: site.clone(), unsaved: OnceCell::new() }
    }
}

#[derive(Deserialize)]
struct Package {
    #[serde(default)]
    scripts: BTreeMap<String, String>,
}

impl Disk for Files {
    fn git_alias(&self, directory: &Path, name: &str) -> Option<String> {
        // A folder that the line has yet to make still has the user's own aliases.
        git::alias(directory.ancestors().find(|folder| folder.is_dir())?, name, &self.site.git_variables)
    }

    fn is_ahead(&self, directory: &Path, branch: &str, start: &str) -> Option<bool> {
        let checkout = Checkout::around(directory).ok()??;
        let tip = checkout.tip(branch)?;
        let start = checkout.commit_named(start).ok().and_then(|commit| commit.parse().ok());
        Some(start.is_none_or(|start| !checkout.descends_from(start, tip)))
    }

    fn package_scripts(&self, directory: &Path) -> Option<(PathBuf, BTreeMap<String, String>)> {
        let name = Path::new("package.json");
        let folder =
            directory.ancestors().take_while(|folder| folder.is_dir()).find(|folder| folder.join(name).exists())?;
        let bytes = Directory::open(folder).ok()?.read(name, MOST_PACKAGE_BYTES).ok()?;
        let package: Package =
            serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes)).ok()?;
        Some((folder.to_owned(), package.scripts))
    }

    fn is_folder(&self, path: &Path) -> bool {
        path.symlink_metadata().is_ok_and(|own| own.is_dir())
    }

    fn file_bytes(&self, path: &Path) -> u64 {
        path.symlink_metadata().map_or(0, |own| own.len())
    }

    fn unsaved(&self) -> &[(PathBuf, Unsaved)] {
        self.unsaved.get_or_init(|| {
            let Site { root, top, secrets, cap, .. } = &self.site;
            let mut found = Vec::new();
            // If the directory cannot be read, the checkpoint before the command fails too, and the command is not run.
            if let Ok(items) = Directory::open(root).and_then(|directory| directory.scan(top, secrets, *cap)) {
                gather_unsaved(Path::new(""), &items, &mut found);
            }
            found
        })
    }
}

fn gather_unsaved(folder: &Path, items: &[Item], found: &mut Vec<(PathBuf, Unsaved)>) {
    for Item { name, kind } in items {
        match kind {
            ItemKind::Folder(inner) => gather_unsaved(&folder.join(name), inner, found),
            ItemKind::Unsaved(why, _) => found.push((folder.join(name), *why)),
            ItemKind::File { .. } | ItemKind::Link { .. } => {}
        }
    }
}
