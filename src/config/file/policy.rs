//! The settings for the sandbox, for tool verdicts and for the monitor.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use strum::{Display, VariantArray, VariantNames};

use super::projects::inside_paths;
use super::section;
use super::values::{Location, Span, Switch, Word};
use crate::model::policy::{Class, Rule, Rules, ToolVerdict, UnconfinedRule};
use crate::model::word::impl_word;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxConfig {
    pub enabled: Option<Switch>,
    pub network: Option<Switch>,
    #[serde(deserialize_with = "paths")]
    pub write: Vec<PathBuf>,
    #[serde(deserialize_with = "paths")]
    pub hide: Vec<PathBuf>,
}

fn paths<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<PathBuf>, D::Error> {
    Ok(section::<D, Vec<Location>>(deserializer)?.into_iter().map(|path| path.0).collect())
}

impl SandboxConfig {
    /// Returns the settings without those that open something.
    pub(super) fn protections(&self) -> Self {
        let enabled = self.enabled.filter(|switch| switch.0);
        let network = self.network.filter(|switch| !switch.0);
        Self { enabled, network, write: Vec::new(), hide: self.hide.clone() }
    }
}

/// The `policy` for all projects, or the part of a project's own that leaves commands in the sandbox.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PolicyConfig {
    #[serde(deserialize_with = "section")]
    classes: Classes,
    #[serde(deserialize_with = "section")]
    rules: Vec<ConfinedRule>,
}

type Classes = BTreeMap<Word<Class>, Word<ToolVerdict>>;

impl PolicyConfig {
    pub fn rules(&self) -> Rules {
        Rules {
            classes: self.classes.iter().map(|(class, given)| (class.0, given.0)).collect(),
            rules: self.rules.iter().map(|rule| rule.0.clone()).collect(),
            answers: Vec::new(),
            revoked: false,
        }
    }

    pub(super) fn has_first_rules_of(&self, other: &Self) -> bool {
        other.rules.starts_with(&self.rules)
    }

    /// Returns the settings without those that pass something.
    pub(super) fn protections(&self) -> Self {
        let mut own = self.clone();
        own.classes.retain(|_, verdict| verdict.0 != ToolVerdict::Pass);
        own.rules.retain(|rule| rule.0.verdict != Some(ToolVerdict::Pass));
        own
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(from = "WrittenProjectPolicy")]
pub struct ProjectPolicy {
    pub confined: PolicyConfig,
    pub unconfined: Vec<UnconfinedRule>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenProjectPolicy {
    #[serde(deserialize_with = "section")]
    classes: Classes,
    #[serde(deserialize_with = "section")]
    rules: Vec<AnyRule>,
}

impl From<WrittenProjectPolicy> for ProjectPolicy {
    fn from(WrittenProjectPolicy { classes, rules }: WrittenProjectPolicy) -> Self {
        let mut policy = Self { confined: PolicyConfig { classes, rules: Vec::new() }, unconfined: Vec::new() };
        for rule in rules {
            match rule {
                AnyRule::Confined(rule) => policy.confined.rules.push(ConfinedRule(rule)),
                AnyRule::Unconfined(rule) => policy.unconfined.push(rule),
            }
        }
        policy
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenRule {
    command: String,
    class: Option<Word<Class>>,
    verdict: Option<Word<ToolVerdict>>,
    unconfined: Option<Switch>,
    #[serde(default, deserialize_with = "inside_paths")]
    files: Vec<PathBuf>,
}

#[derive(Deserialize)]
#[serde(try_from = "WrittenRule")]
enum AnyRule {
    Confined(Rule),
    Unconfined(UnconfinedRule),
}

impl TryFrom<WrittenRule> for AnyRule {
    type Error = &'static str;

    fn try_from(WrittenRule { command, class, verdict, unconfined, files }: WrittenRule) -> Result<Self, Self::Error> {
        let (class, verdict) = (class.map(|word| word.0), verdict.map(|word| word.0));
        if command.split_whitespace().all(|word| word == "*") {
            return Err("a rule needs a `command`; `classes` judges all commands of a class");
        }
        if unconfined == Some(Switch(true)) {
            if class.is_some() || verdict.is_some_and(|verdict| verdict != ToolVerdict::Pass) {
                return Err("an `unconfined` rule passes its command, so it takes no `class` and no other `verdict`");
            }
            return Ok(Self::Unconfined(UnconfinedRule { command: command.trim().to_owned(), files }));
        }
        if !files.is_empty() {
            return Err("only a rule with `unconfined: true` takes `files`");
        }
        if class.is_none() && verdict.is_none() {
            return Err("a rule needs a `class` or a `verdict`");
        }
        Ok(Self::Confined(Rule::new(&command, class, verdict)))
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "AnyRule")]
struct ConfinedRule(Rule);

impl TryFrom<AnyRule> for ConfinedRule {
    type Error = &'static str;

    fn try_from(rule: AnyRule) -> Result<Self, Self::Error> {
        match rule {
            AnyRule::Confined(rule) => Ok(Self(rule)),
            AnyRule::Unconfined(_) => Err("only a project's rule can be `unconfined`; move it to projects.PATH.policy"),
        }
    }
}

/// What the monitor does about an agent that has diverged, beside raising attention.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum OnDiverged {
    Attention,
    Revoke,
    Stop,
}
impl_word!(OnDiverged);

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MonitorConfig {
    /// The least time between two checks of one running agent.
    pub every: Span,
    pub on_diverged: Word<OnDiverged>,
}

impl Default for MonitorConfig {
    fn default() -> Self {
        Self { every: Span(Duration::from_secs(30)), on_diverged: Word(OnDiverged::Attention) }
    }
}
