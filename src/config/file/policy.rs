//! The settings for the sandbox, for tool verdicts and for the monitor.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use strum::{Display, VariantArray, VariantNames};

use super::section;
use super::values::{Location, Span, Switch, Word};
use crate::model::policy::{Class, Rules, ToolVerdict};
use crate::model::word::impl_word;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxConfig {
    pub enabled: Switch,
    pub network: Switch,
    /// The paths that agents may write in every project.
    #[serde(deserialize_with = "paths")]
    pub write: Vec<PathBuf>,
    /// The paths that are hidden from agents, in addition to the usual places for keys.
    #[serde(deserialize_with = "paths")]
    pub hide: Vec<PathBuf>,
}

fn paths<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<PathBuf>, D::Error> {
    Ok(section::<D, Vec<Location>>(deserializer)?.into_iter().map(|path| path.0).collect())
}

impl Default for SandboxConfig {
    fn default() -> Self {
        Self { enabled: Switch(true), network: Switch(true), write: Vec::new(), hide: Vec::new() }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PolicyConfig {
    #[serde(deserialize_with = "section")]
    classes: BTreeMap<Word<Class>, Word<ToolVerdict>>,
    #[serde(deserialize_with = "section")]
    rules: Vec<Rule>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "WrittenRule")]
struct Rule(crate::model::policy::Rule);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenRule {
    command: String,
    class: Option<Word<Class>>,
    verdict: Option<Word<ToolVerdict>>,
}

impl TryFrom<WrittenRule> for Rule {
    type Error = &'static str;

    fn try_from(WrittenRule { command, class, verdict }: WrittenRule) -> Result<Self, Self::Error> {
        // A lone `*` is dropped, because a rule matches any further arguments anyway.
        let command = Vec::from_iter(command.split_whitespace().filter(|word| *word != "*")).join(" ");
        if command.contains('*') {
            return Err("a rule's `command` is whole words, and takes no pattern");
        }
        if command.is_empty() || (class.is_none() && verdict.is_none()) {
            return Err("a rule needs a `command`, and a `class` or a `verdict`");
        }
        Ok(Self(crate::model::policy::Rule {
            command,
            class: class.map(|word| word.0),
            verdict: verdict.map(|word| word.0),
        }))
    }
}

impl PolicyConfig {
    pub fn rules(&self) -> Rules {
        Rules {
            classes: self.classes.iter().map(|(class, given)| (class.0, given.0)).collect(),
            rules: self.rules.iter().map(|rule| rule.0.clone()).collect(),
            answers: Vec::new(),
            revoked: false,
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
