//! What Start leaves on disk for an agent's first driver, which makes the conversation from it.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config::Paths;
use crate::model::error::{Doing, Result};
use crate::model::handle::Handle;
use crate::model::name::RoleName;

const FILE: &str = "birth.json";

#[derive(Debug, Serialize, Deserialize)]
pub struct FirstPrompt {
    pub goal: String,
    pub name: String,
    pub role: Option<RoleName>,
    /// The [version](super::Conversation::version) of another conversation that a fork goes on from.
    pub from: Option<String>,
    pub directory: PathBuf,
    /// The texts that stay in front of the model, in order.
    pub pins: Vec<String>,
}

impl FirstPrompt {
    pub fn save(&self, paths: &Paths, agent: Handle) -> Result<()> {
        let folder = paths.first_prompt(agent);
        let write = || {
            std::fs::create_dir_all(&folder)?;
            let mut file = File::create(folder.join(FILE))?;
            file.write_all(&serde_json::to_vec(self)?)?;
            file.sync_all()
        };
        write().doing(format_args!("save the goal in {}", folder.display()))
    }

    pub fn load(paths: &Paths, agent: Handle) -> Result<Self> {
        let folder = paths.first_prompt(agent);
        let what = format!("read the goal in {}", folder.display());
        serde_json::from_slice(&std::fs::read(folder.join(FILE)).doing(&what)?).doing(&what)
    }

    pub fn exists(paths: &Paths, agent: Handle) -> bool {
        paths.first_prompt(agent).exists()
    }

    /// Removes the agent's first prompt, and says whether it had one.
    pub fn remove(paths: &Paths, agent: Handle) -> bool {
        std::fs::remove_dir_all(paths.first_prompt(agent)).is_ok()
    }
}
