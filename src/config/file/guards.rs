//! The sandbox, the policy and the limits that hold in one project.

use std::path::{Path, PathBuf};

use super::Config;
use super::jobs::LimitsConfig;
use super::policy::{PolicyConfig, SandboxConfig};
use crate::config::Paths;
use crate::model::policy::{Rules, UnconfinedRule};

/// The settings for all projects, with a project's own laid over them.
#[derive(Debug, Clone)]
pub struct Guards {
    pub sandbox: SandboxSettings,
    pub rules: Rules,
    pub unconfined: Vec<UnconfinedRule>,
    pub limits: LimitsConfig,
}

#[derive(Debug, Clone, PartialEq)]
pub struct SandboxSettings {
    pub enabled: bool,
    pub network: bool,
    /// More paths that agents may write.
    pub write: Vec<PathBuf>,
    /// The paths that are hidden from agents, in addition to the usual places for keys.
    pub hide: Vec<PathBuf>,
}

impl Config {
    /// Returns the guards of the project that goes by any of the real paths in `tops`.
    ///
    /// The entry of a folder also holds for the projects in it, so that a submodule is guarded as its parent is.
    pub fn guards(&self, paths: &Paths, tops: &[&Path]) -> Guards {
        let mut guards = Guards {
            sandbox: SandboxSettings { enabled: true, network: true, write: Vec::new(), hide: Vec::new() },
            rules: Rules::default(),
            unconfined: Vec::new(),
            limits: LimitsConfig::default(),
        };
        guards.add(paths, &paths.home, &self.sandbox, &self.policy, &self.limits);
        let mut around = Vec::from_iter(self.real_projects(paths));
        around.retain(|(folder, _)| tops.iter().any(|top| top.starts_with(folder)));
        around.sort_by_key(|(folder, _)| folder.components().count());
        for (folder, own) in around {
            guards.add(paths, &folder, &own.sandbox, &own.policy.confined, &own.limits);
            if tops.contains(&folder.as_path()) {
                guards.unconfined.extend(own.policy.unconfined.iter().cloned());
            }
        }
        guards
    }

    /// Whether these settings protect just as `other` does. They may differ in what they let through.
    pub(super) fn protects_like(&self, other: &Self) -> bool {
        let protections = |config: &Self| {
            let projects =
                config.projects.iter().filter_map(|(top, own)| Some((top.clone(), own.as_ref()?.protections()?)));
            let global = (config.sandbox.protections(), config.policy.protections(), config.limits.clone());
            (global, config.monitor.on_diverged, Vec::from_iter(projects))
        };
        protections(self) == protections(other)
    }
}

impl Guards {
    /// Lays one more level of settings over these. Its relative paths are below `base`.
    fn add(
        &mut self,
        paths: &Paths,
        base: &Path,
        sandbox: &SandboxConfig,
        policy: &PolicyConfig,
        limits: &LimitsConfig,
    ) {
        let whole = |path: &PathBuf| if path.starts_with("~") { paths.expand(path) } else { base.join(path) };
        self.sandbox.enabled = sandbox.enabled.map_or(self.sandbox.enabled, |switch| switch.0);
        self.sandbox.network = sandbox.network.map_or(self.sandbox.network, |switch| switch.0);
        self.sandbox.write.extend(sandbox.write.iter().map(whole));
        self.sandbox.hide.extend(sandbox.hide.iter().map(whole));
        let Rules { classes, rules, .. } = policy.rules();
        self.rules.classes.extend(classes);
        self.rules.rules.splice(..0, rules);
        self.limits = limits.over(&self.limits);
    }
}
