//! Agent programs: which there are, how each is started, and the protocol that they speak.

pub mod acp;
mod profiles;
pub mod rpc;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub use self::profiles::{DRIVER_VARIABLE, FileTools, Launch, Linked, Login, PauseBy, Profile, Route, SERVER, Session};
use super::search_path::{is_within, search_path, without_folders};
use crate::config::{Config, EngineConfig, Paths};
use crate::model::engine::Payment;
use crate::model::environment::Environment;
use crate::model::error::{Result, bail};
use crate::model::name::EngineName;
use crate::model::provider::Protocol;

/// Variables that begin like this would change a profile's settings, or send its calls elsewhere.
const PROGRAMS_OWN: [&str; 9] =
    ["ANTHROPIC_", "BUN_", "CLAUDE", "CODEX_", "GEMINI_", "GOOGLE_", "NODE_OPTIONS", "OPENAI_", "OPENCODE"];

/// A program that can conduct agents: its profile, with what `config.yaml` says of it.
pub struct Engine {
    pub name: EngineName,
    pub profile: &'static Profile,
    pub config: EngineConfig,
}

impl Engine {
    /// Lists the programs that yog has a profile for, and then the others that `config` gives a command.
    pub fn all(config: &Config) -> Vec<Self> {
        let settings = |name: &EngineName| config.engines.get(name).cloned().flatten().unwrap_or_default();
        let mut all = Vec::new();
        for profile in profiles::KNOWN {
            let name = profile.name.parse().expect("it is a name");
            all.push(Self { config: settings(&name), name, profile });
        }
        for name in config.engines.keys().filter(|name| **name != EngineName::built_in()) {
            if all.iter().all(|known| known.name != *name) && !settings(name).command.is_empty() {
                all.push(Self { name: name.clone(), profile: &profiles::OTHER, config: settings(name) });
            }
        }
        all
    }

    /// Finds a program by its name, in any letter case.
    pub fn named(config: &Config, name: &EngineName) -> Result<Self> {
        let mut all = Self::all(config);
        if let Some(at) = all.iter().position(|engine| engine.name.as_str().eq_ignore_ascii_case(name.as_str())) {
            return Ok(all.swap_remove(at));
        }
        let names = Vec::from_iter(all.iter().map(|engine| engine.name.as_str())).join(", ");
        bail!(
            NotFound,
            "there is no engine {name}; there are litany, {names}. Give any other a command, as \
             `engines.{name}.command` in config.yaml"
        )
    }

    pub fn has_profile(&self) -> bool {
        !self.profile.command.is_empty()
    }

    /// The name by which people know the program.
    pub fn title(&self) -> &str {
        if self.has_profile() { self.profile.title } else { self.name.as_str() }
    }

    /// The protocols of the providers whose keys the program can use.
    pub fn protocols(&self) -> Vec<Protocol> {
        match self.config.protocol {
            Some(protocol) if !self.has_profile() => vec![protocol.0],
            _ => self.profile.protocols.to_vec(),
        }
    }

    /// Says who pays for a new agent, unless its Start names a provider.
    pub fn usual_payment(&self, paths: &Paths) -> Payment {
        if self.profile.login.is_some() && paths.login_mark(&self.name).exists() {
            Payment::Subscription
        } else if self.protocols().is_empty() {
            Payment::OwnAccount
        } else {
            Payment::Key
        }
    }

    /// A program that can read a login gets no file tool of its own, or its model could read the login too.
    pub fn file_tools(&self, payment: Payment) -> FileTools {
        if payment == Payment::Subscription { FileTools::None } else { self.profile.file_tools }
    }

    pub fn install_command(&self) -> Option<String> {
        (self.has_profile() && self.config.command.is_empty())
            .then(|| format!("npm install --global {}", self.profile.package))
    }

    /// Returns the program's command, with the whole path of its first word.
    ///
    /// `writable` is what agents can write. A program there could be replaced with one that asks for no verdict.
    pub fn command(&self, paths: &Paths, environment: &Environment, writable: &[PathBuf]) -> Result<Vec<String>> {
        let mut words = self.config.command.clone();
        if words.is_empty() {
            words.extend(self.profile.command.iter().map(|word| (*word).to_owned()));
        }
        let candidates = match &words[0] {
            path if path.contains('/') => vec![paths.expand(Path::new(path))],
            name => search_path(environment).map(|folder| folder.join(name)).collect(),
        };
        let is_program =
            |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
        let (inside, outside): (Vec<_>, Vec<_>) =
            candidates.into_iter().filter(is_program).partition(|path| is_within(path, writable));
        let remedy = match self.install_command() {
            Some(install) => format!("install it with `{install}`"),
            None => format!("correct `engines.{}.command` in config.yaml", self.name),
        };
        match (outside.first(), inside.first()) {
            (Some(program), _) => words[0] = program.display().to_string(),
            (None, Some(program)) => {
                bail!(
                    Refused,
                    "{} is where the agent could change it, so yog does not run it; {remedy}",
                    program.display()
                )
            }
            (None, None) => {
                bail!(NotEnabled, "the engine {} needs {}, which is not installed; {remedy}", self.name, words[0])
            }
        }
        Ok(words)
    }

    /// Takes out of an agent's variables those by which the shell that started it, or its project, could steer the
    /// program.
    pub fn inherited(&self, mut environment: Environment, writable: &[PathBuf]) -> Environment {
        if self.has_profile() {
            environment.0.retain(|name, _| !PROGRAMS_OWN.iter().any(|own| name.starts_with(own)));
            environment = without_folders(environment, writable);
        }
        environment
    }
}
