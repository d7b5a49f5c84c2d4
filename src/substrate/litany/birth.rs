//! What Start leaves on disk for the first driver, which runs litany's `prompt` with it.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Workspace;
use crate::model::error::{Doing, Result};
use crate::model::name::RoleName;

/// The folder of an agent's branch that holds its pinned files. The manifest lists it, or no model would see them.
pub(super) const PIN_FOLDER: &str = "instructions";

#[derive(Debug, Serialize, Deserialize)]
pub struct Birth {
    pub goal: String,
    pub name: String,
    pub role: Option<RoleName>,
    /// The commit to continue from, for a fork.
    pub from: Option<String>,
    pub directory: PathBuf,
    /// Texts that stay in front of the model, in order.
    pub pins: Vec<String>,
}

impl Birth {
    pub fn save(&self, folder: &Path) -> Result<()> {
        let write = || {
            std::fs::create_dir_all(folder)?;
            let mut file = File::create(folder.join("birth.json"))?;
            file.write_all(&serde_json::to_vec(self)?)?;
            file.sync_all()
        };
        write().doing(format_args!("save the goal in {}", folder.display()))
    }

    pub fn load(folder: &Path) -> Result<Self> {
        let what = format!("read the goal in {}", folder.display());
        serde_json::from_slice(&std::fs::read(folder.join("birth.json")).doing(&what)?).doing(&what)
    }

    /// The command that makes the agent. litany reads pins from files, which go into `folder`.
    pub fn into_command(self, workspace: &Workspace, folder: &Path) -> Result<litany::cmd::Command> {
        let mut pin = Vec::new();
        for (at, text) in self.pins.iter().enumerate() {
            let source = folder.join(format!("{at:02}.md"));
            std::fs::write(&source, text).doing(format_args!("write {}", source.display()))?;
            pin.push(format!("{PIN_FOLDER}/{at:02}.md={}", source.display()));
        }
        Ok(litany::cmd::Command::Prompt(litany::cmd::prompt::Args {
            repo: workspace.path.clone(),
            message: self.goal,
            from: self.from,
            config: None,
            name: Some(self.name),
            pin,
            role: self.role.map(|role| role.to_string()),
            cwd: Some(self.directory),
        }))
    }
}
