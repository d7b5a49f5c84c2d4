//! The sandbox, the policy and the limits that hold in one project.

use std::path::{Path, PathBuf};

use super::jobs::LimitsConfig;
use super::policy::{PolicyConfig, SandboxConfig};
use super::{Config, ProjectConfig};
use crate::config::Paths;
use crate::model::policy::{Rules, UnconfinedRule};

/// The settings for all projects, with a project's own laid over them.
#[derive(Debug, Clone)]
pub struct Guards {
    pub sandbox: SandboxSettings,
    pub rules: Rules,
    pub unconfined: Vec<UnconfinedRule>,
    pub limits: LimitsConfig,
    /// The folders in the project whose own protections do not hold, because the agent does not start in them.
    pub passed_over: Vec<PathBuf>,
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
    /// Returns the guards for the folder `below` in the project that goes by any of the real paths in `tops`.
    ///
    /// An entry holds in all of its folder, so that a submodule is guarded as its parent is. What it hides is hidden
    /// from the agents that start above it too.
    pub fn guards(&self, paths: &Paths, tops: &[&Path], below: &Path) -> Guards {
        let mut guards = Guards {
            sandbox: SandboxSettings { enabled: true, network: true, write: Vec::new(), hide: Vec::new() },
            rules: Rules::default(),
            unconfined: Vec::new(),
            limits: LimitsConfig::default(),
            passed_over: Vec::new(),
        };
        guards.add(paths, &paths.home, &self.sandbox, &self.policy, &self.limits);
        let mut entries = Vec::from_iter(self.real_projects(paths));
        entries.sort_by_key(|(folder, _)| folder.components().count());
        for (folder, own) in entries {
            if tops.iter().any(|top| top.join(below).starts_with(&folder)) {
                guards.add(paths, &folder, &own.sandbox, &own.policy.confined, &own.limits);
            } else if tops.iter().any(|top| folder.starts_with(top)) {
                guards.sandbox.hide.extend(own.sandbox.hide.iter().map(|path| paths.expand_from(&folder, path)));
                if own.protections().is_some() {
                    guards.passed_over.push(folder.clone());
                }
            }
            if tops.contains(&folder.as_path()) {
                guards.unconfined.extend(own.policy.unconfined.iter().cloned());
            }
        }
        guards
    }

    /// Returns the guards that hold in every project.
    pub fn general_guards(&self, paths: &Paths) -> Guards {
        self.guards(paths, &[], Path::new(""))
    }

    /// Lists the projects that have settings, and that are not on the disk.
    pub fn missing_projects(&self, paths: &Paths) -> Vec<PathBuf> {
        self.projects.keys().map(|top| paths.expand(&top.0)).filter(|top| !top.is_dir()).collect()
    }

    /// Whether these settings are `whole` without some that only let something through. No rule may have lost a part,
    /// since the rest of it would cover more.
    pub(super) fn only_opens_less_than(&self, whole: &Self) -> bool {
        let protections = |config: &Self| {
            let projects =
                config.projects.iter().filter_map(|(top, own)| Some((top.clone(), own.as_ref()?.protections()?)));
            let global = (config.sandbox.protections(), config.policy.protections(), config.limits.clone());
            (global, config.monitor.on_diverged, Vec::from_iter(projects))
        };
        let has_whole_rules = |(top, own): (_, &Option<ProjectConfig>)| {
            let own = own.clone().unwrap_or_default().policy;
            let other = whole.projects.get(top).cloned().flatten().unwrap_or_default().policy;
            other.unconfined.starts_with(&own.unconfined) && own.confined.has_first_rules_of(&other.confined)
        };
        protections(self) == protections(whole)
            && self.policy.has_first_rules_of(&whole.policy)
            && self.projects.iter().all(has_whole_rules)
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
        let expand = |path: &PathBuf| paths.expand_from(base, path);
        self.sandbox.enabled = sandbox.enabled.map_or(self.sandbox.enabled, |switch| switch.0);
        self.sandbox.network = sandbox.network.map_or(self.sandbox.network, |switch| switch.0);
        self.sandbox.write.extend(sandbox.write.iter().map(expand));
        self.sandbox.hide.extend(sandbox.hide.iter().map(expand));
        let Rules { classes, rules, .. } = policy.rules();
        self.rules.classes.extend(classes);
        // The first rule that covers a command decides, so those of the inner level go first.
        self.rules.rules.splice(..0, rules);
        self.limits = limits.over(&self.limits);
    }
}
