//! Every path that yog uses, resolved once from the XDG variables.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::model::error::{Doing, Result, error};
use crate::model::files::expand_home;
use crate::model::handle::Handle;
use crate::model::name::{EngineName, KeyName, ProviderName, WorkspaceName};

#[derive(Debug, Clone)]
pub struct Paths {
    pub home: PathBuf,
    /// The XDG base directories, not yog's folders in them.
    pub config_home: PathBuf,
    pub data_home: PathBuf,
    pub state_home: PathBuf,
    pub cache_home: PathBuf,
    pub runtime: PathBuf,
}

/// A name under which yog re-executes itself. litany takes bare paths, with no room for a leading argument.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shim {
    /// The main process and the exit hook of yog's transient units.
    Unit,
    /// litany's `driver_target`.
    Litany,
    /// litany's `adapter_target`.
    Adapter,
    /// The parser of commands, and litany's `tool_control` in format 1.
    Control,
    /// balls and its plugins.
    Balls,
    /// The web view. Rows name their client by the name of its process.
    Web,
}

impl Shim {
    pub const ALL: [Self; 6] = [Self::Unit, Self::Litany, Self::Adapter, Self::Control, Self::Balls, Self::Web];

    pub fn file_name(self) -> &'static str {
        match self {
            Self::Unit => "yog-unit",
            Self::Litany => "yog-litany",
            Self::Adapter => "yog-bz",
            Self::Control => "yog-control",
            Self::Balls => "yog-bl",
            Self::Web => "yog-web",
        }
    }
}

impl Paths {
    pub fn from_environment() -> Result<Self> {
        let home = std::env::home_dir().ok_or_else(|| error!(Failed, "cannot find your home directory; set HOME"))?;
        let base = |variable: &str, default: PathBuf| {
            std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute()).unwrap_or(default)
        };
        Ok(Self {
            config_home: base("XDG_CONFIG_HOME", home.join(".config")),
            data_home: base("XDG_DATA_HOME", home.join(".local/share")),
            state_home: base("XDG_STATE_HOME", home.join(".local/state")),
            cache_home: base("XDG_CACHE_HOME", home.join(".cache")),
            runtime: base("XDG_RUNTIME_DIR", format!("/run/user/{}", rustix::process::getuid().as_raw()).into()),
            home,
        })
    }

    /// Creates yog's folders, with `home` for every base directory.
    #[cfg(test)]
    pub fn created_in(home: &Path) -> Self {
        let [home, config_home, data_home, state_home, cache_home, runtime] = [(); 6].map(|()| home.to_owned());
        let paths = Self { home, config_home, data_home, state_home, cache_home, runtime };
        paths.create().unwrap();
        paths
    }

    /// Returns the variables that make another process resolve the same paths.
    pub fn variables(&self) -> [(&'static str, &Path); 6] {
        [
            ("HOME", &self.home),
            ("XDG_CONFIG_HOME", &self.config_home),
            ("XDG_DATA_HOME", &self.data_home),
            ("XDG_STATE_HOME", &self.state_home),
            ("XDG_CACHE_HOME", &self.cache_home),
            ("XDG_RUNTIME_DIR", &self.runtime),
        ]
    }

    pub fn config_file(&self) -> PathBuf {
        self.config_home.join("yog/config.yaml")
    }

    /// The user's own instructions, which every agent gets.
    pub fn instructions_file(&self) -> PathBuf {
        self.config_home.join("yog/AGENTS.md")
    }

    pub fn data(&self) -> PathBuf {
        self.data_home.join("yog")
    }

    pub fn state(&self) -> PathBuf {
        self.state_home.join("yog")
    }

    pub fn cache(&self) -> PathBuf {
        self.cache_home.join("yog")
    }

    /// yog's folder in the runtime directory, which is in memory and does not outlast a reboot.
    fn volatile(&self) -> PathBuf {
        self.runtime.join("yog")
    }

    pub fn workspaces(&self) -> PathBuf {
        self.data().join("workspaces")
    }

    pub fn litany_home(&self) -> PathBuf {
        self.data().join("litany")
    }

    pub fn keys(&self) -> PathBuf {
        self.data().join("keys")
    }

    pub fn key_file(&self, workspace: Option<&WorkspaceName>, provider: &ProviderName) -> PathBuf {
        self.keys().join(workspace.map_or_else(|| provider.to_string(), |workspace| format!("{provider}@{workspace}")))
    }

    /// The file of a key for MCP servers. No provider's name has a `+`.
    pub fn mcp_key_file(&self, key: &KeyName) -> PathBuf {
        self.keys().join(format!("mcp+{key}"))
    }

    /// The folder that holds a folder for each program that the user has signed in to. Jobs cannot read it.
    pub fn logins(&self) -> PathBuf {
        self.data().join("logins")
    }

    pub fn login(&self, engine: &EngineName) -> PathBuf {
        self.logins().join(engine.as_str())
    }

    /// The file that says that a sign-in has succeeded. yog opens nothing in the login's own folder.
    pub fn login_mark(&self, engine: &EngineName) -> PathBuf {
        self.state().join(format!("signed-in.{engine}"))
    }

    /// The folder that holds a working directory for each local MCP server that gets a key.
    pub fn mcp_homes(&self) -> PathBuf {
        self.data().join("mcp")
    }

    /// The folder that holds the socket of each MCP server that runs for an agent.
    pub fn mcp_sockets(&self, agent: Handle) -> PathBuf {
        self.volatile().join(format!("{agent}.mcp"))
    }

    /// The place that holds an agent's goal and instructions from Start until its conversation is made.
    pub fn first_prompt(&self, agent: Handle) -> PathBuf {
        self.data().join("births").join(agent.as_str())
    }

    pub fn worktree(&self, agent: Handle) -> PathBuf {
        self.data().join("worktrees").join(agent.as_str())
    }

    pub fn scratch(&self, agent: Handle) -> PathBuf {
        self.data().join("scratch").join(agent.as_str())
    }

    /// The repository of a scratch directory that cannot hold its own, as under Landlock.
    pub fn scratch_repository(&self, agent: Handle) -> PathBuf {
        self.data().join("scratch-git").join(agent.as_str())
    }

    /// The folder that an agent's tree sees as `/tmp`.
    pub fn tmp(&self, root: Handle) -> PathBuf {
        self.data().join("tmp").join(root.as_str())
    }

    /// Resolves a path from the config. `~/x`, and any relative path, is below the home directory.
    pub fn expand(&self, path: &Path) -> PathBuf {
        self.expand_from(&self.home, path)
    }

    /// Resolves a user's path. `~/x` is below the home directory, and any other relative path below `base`.
    pub fn expand_from(&self, base: &Path, path: &Path) -> PathBuf {
        base.join(expand_home(path, &self.home))
    }

    /// The database that holds the files of a project's checkpoints. Agents can neither read nor write it, like all of
    /// the state folder.
    pub fn checkpoints(&self, project: &Path) -> PathBuf {
        self.state().join("checkpoints").join(format!("{}.db", short_name(project)))
    }

    /// The folder for those files of a removed worktree that git cannot hold.
    pub fn saved(&self) -> PathBuf {
        self.state().join("saved")
    }

    pub fn blobs(&self) -> PathBuf {
        self.data().join("blobs")
    }

    /// The output of a job that is running.
    pub fn capture(&self, job: Handle) -> PathBuf {
        self.data().join("captures").join(job.as_str())
    }

    /// One of a job's files that must never reach the disk, or must not outlast a reboot.
    pub fn job_file(&self, job: Handle, extension: &str) -> PathBuf {
        self.volatile().join(format!("{job}.{extension}"))
    }

    /// The operator's variables for an agent's unconfined call, from their answer until the call starts.
    pub fn lent_environment(&self, agent: Handle) -> PathBuf {
        self.volatile().join(format!("{agent}.lent"))
    }

    /// One of a project's files that must never reach the disk, or must not outlast a reboot.
    pub fn project_file(&self, project: &Path, extension: &str) -> PathBuf {
        self.volatile().join(format!("{}.{extension}", short_name(project)))
    }

    pub fn prompt_counts(&self) -> PathBuf {
        self.volatile().join("prompt.json")
    }

    /// The file that says that the web view has listened since the user manager started.
    pub fn web_mark(&self) -> PathBuf {
        self.volatile().join("web-listened")
    }

    /// The lines that were typed into `yog chat`.
    pub fn chat_history(&self) -> PathBuf {
        self.state().join("chat-history")
    }

    /// The folder that holds yog's copy of the embedding model, under the digest of its files.
    pub fn embedding_models(&self) -> PathBuf {
        self.data().join("embedding")
    }

    /// The file with the vectors that the model of this digest has made.
    pub fn vectors(&self, digest: &str) -> PathBuf {
        self.cache().join(format!("vectors-{digest}.db"))
    }

    pub fn shim(&self, shim: Shim) -> PathBuf {
        self.data().join("libexec").join(shim.file_name())
    }

    /// Makes yog's folders, which only the user may enter.
    pub fn create(&self) -> Result<()> {
        use std::os::unix::fs::DirBuilderExt;
        let libexec = self.data().join("libexec");
        for folder in [self.workspaces(), self.keys(), self.logins(), libexec, self.state(), self.cache()] {
            let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder);
            made.doing(format_args!("create {}", folder.display()))?;
        }
        Ok(())
    }

    /// Points every shim at the running binary's path, which stays valid when the file is upgraded.
    pub fn link_shims(&self) -> Result<()> {
        let binary = Self::binary()?;
        for link in Shim::ALL.map(|shim| self.shim(shim)) {
            if link.read_link().is_ok_and(|target| target == binary) {
                continue;
            }
            let staged = link.with_extension(format!("{:x}", super::process::random()));
            std::os::unix::fs::symlink(&binary, &staged)
                .and_then(|()| std::fs::rename(&staged, &link))
                .doing(format_args!("link {}", link.display()))?;
        }
        Ok(())
    }

    /// Returns where the running binary is installed. The kernel adds ` (deleted)` to that path after an upgrade.
    pub fn binary() -> Result<PathBuf> {
        let path = std::env::current_exe().doing("find the yog binary")?;
        let bytes = path.as_os_str().as_bytes();
        Ok(std::ffi::OsStr::from_bytes(bytes.strip_suffix(b" (deleted)").unwrap_or(bytes)).into())
    }
}

fn short_name(project: &Path) -> String {
    format!("{:.16x}", Sha256::digest(project.as_os_str().as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_first_part_of_a_tilde_means_the_home_directory() {
        let paths = Paths { home: "/home/me".into(), ..Paths::from_environment().unwrap() };
        for (written, meant) in [
            ("~", "/home/me"),
            ("~/x", "/home/me/x"),
            ("~//x", "/home/me/x"),
            ("~x", "/base/~x"),
            ("x/~", "/base/x/~"),
            ("/x", "/x"),
        ] {
            assert_eq!(paths.expand_from(Path::new("/base"), Path::new(written)), Path::new(meant), "{written}");
        }
    }
}
