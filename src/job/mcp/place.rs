//! Where a local server runs.
//!
//! Most runtimes load code from their working directory and their caches. So an agent that can write those could have a
//! server hand over its key, and a server with a key gets a directory and caches of its own.

use std::path::PathBuf;

use sha2::{Digest, Sha256};

use crate::context::Context;
use crate::job::confines;
use crate::job::sandbox::{Plan, Walls, Work};
use crate::model::environment::Environment;
use crate::model::error::{Doing, Result, bail};
use crate::model::facts::{Confines, Registration};
use crate::model::mcp::Transport;
use crate::substrate::search_path::{is_within, without_folders};

/// The variables that move the caches from which `npx`, `uvx` and their like run a package.
const CACHES: [&str; 7] = [
    "BUN_INSTALL_CACHE_DIR",
    "DENO_DIR",
    "PIP_CACHE_DIR",
    "UV_CACHE_DIR",
    "UV_PYTHON_INSTALL_DIR",
    "XDG_CACHE_HOME",
    "npm_config_cache",
];

pub struct Place {
    pub directory: PathBuf,
    pub environment: Environment,
    pub walls: Walls,
}

impl Place {
    /// The server runs as one of the agent's jobs does.
    pub fn with_agent(
        cx: &Context,
        agent: &Registration,
        confines: &Confines,
        mut environment: Environment,
    ) -> Result<Self> {
        let walls = confines::walls(cx, confines, Work::Untrusted, cx.paths.tmp(agent.root), &mut environment)?;
        Ok(Self { directory: confines.directory.clone(), environment, walls })
    }

    /// `written` is the server as its settings have it, and `command` has its variables filled in.
    pub fn apart(
        cx: &Context,
        confines: &Confines,
        written: &Transport,
        command: &[String],
        environment: Environment,
    ) -> Result<Self> {
        let agents_own = confines::within_agents_reach(cx, confines)?;
        let mut named = command.iter().map(|word| confines.directory.join(word));
        if let Some(file) = named.find(|path| path.is_file() && is_within(path, &agents_own)) {
            bail!(Refused, "it gets a key, and agents could change {}; move that out of their reach", file.display());
        }
        let directory = cx.paths.mcp_homes().join(format!("{:.16x}", Sha256::digest(written.described())));
        let made = std::fs::create_dir_all(&directory).and_then(|()| directory.canonicalize());
        let directory = made.doing("make the server's folder")?;
        let mut environment = without_folders(environment, &agents_own);
        environment
            .0
            .extend(CACHES.map(|name| (name.to_owned(), directory.join(name.to_lowercase()).display().to_string())));

        let guards = confines::guards(cx, confines);
        let own = Confines { directory: directory.clone(), project: directory.clone(), git: None };
        let walls = match confines::form(cx, &guards) {
            Some(form) => {
                let (settings, tmp) = (&guards.sandbox, directory.join("tmp"));
                let plan = Plan { form, settings, confines: &own, allowed: Vec::new(), tmp, work: Work::Untrusted };
                plan.walls(&cx.paths, &mut environment)?
            }
            None => Walls::default(),
        };
        Ok(Self { directory, environment, walls })
    }
}
