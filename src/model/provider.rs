//! Model providers, and which model plays which role.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray, VariantNames};

use super::error::{Result, error};
use super::facts::RoleOrigin;
use super::name::{ProviderName, RoleName, WorkspaceName};
use super::word::impl_word;

/// A wire format that brazen speaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Protocol {
    OpenaiChat,
    AnthropicMessages,
    OpenaiResponses,
    GoogleGenerativeAi,
    OllamaChat,
}
impl_word!(Protocol);

impl Protocol {
    /// Returns a limit that leaves room to write a large file in one reply, and that the protocol's usual models
    /// accept.
    pub fn default_output_tokens(self) -> u32 {
        match self {
            Self::AnthropicMessages | Self::OpenaiResponses | Self::GoogleGenerativeAi => 32_000,
            Self::OpenaiChat | Self::OllamaChat => 16_384,
        }
    }
}

/// A way to send a key other than its protocol's own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Auth {
    Bearer,
}
impl_word!(Auth);

/// How hard a model is asked to think.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Effort {
    Low,
    Medium,
    High,
}
impl_word!(Effort);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Provider {
    pub name: ProviderName,
    /// The workspace that may use the provider. It is absent if every workspace may.
    pub workspace: Option<WorkspaceName>,
    pub url: String,
    pub protocol: Protocol,
    /// The file that holds the key. It is absent for a provider that needs none.
    pub key_file: Option<PathBuf>,
    pub auth: Option<Auth>,
}

/// What AddProvider returns.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AddedProvider {
    #[serde(flatten)]
    pub provider: Provider,
    /// The model that agents now use on this provider, if any.
    pub model: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ModelChoice {
    pub provider: ProviderName,
    pub model: String,
    pub max_output_tokens: Option<u32>,
    /// If this is absent, the model uses its own default.
    pub effort: Option<Effort>,
}

/// A model that SetModel chose.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ModelSetting {
    /// If this is absent, the setting applies to every workspace without one of its own.
    pub workspace: Option<WorkspaceName>,
    /// If this is absent, the setting applies to every role without one of its own.
    pub role: Option<RoleName>,
    #[serde(flatten)]
    pub choice: ModelChoice,
    /// The window that the operator set for this model, in tokens.
    pub window: Option<u32>,
}

/// A role as a workspace's `providers.yaml` has it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Role {
    pub role: RoleName,
    #[serde(flatten)]
    pub choice: ModelChoice,
    pub tools: Vec<String>,
}

/// A provider's secret. It prints as stars, so that no error or row can hold it.
#[derive(Clone, PartialEq, Serialize)]
pub struct Key(pub String);

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

impl<'de> Deserialize<'de> for Key {
    /// Replaces serde's message for a wrong type, which would quote the value.
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self).map_err(|_| serde::de::Error::custom("expected a string"))
    }
}

/// Returns the setting that applies to `role` in `workspace`. One for the workspace outranks one for the role.
pub fn effective<'a>(
    settings: &'a [ModelSetting],
    workspace: &WorkspaceName,
    role: &RoleName,
) -> Option<&'a ModelSetting> {
    settings
        .iter()
        .filter(|setting| setting.workspace.as_ref().is_none_or(|own| own == workspace))
        .filter(|setting| setting.role.as_ref().is_none_or(|own| own == role))
        .max_by_key(|setting| (setting.workspace.is_some(), setting.role.is_some()))
}

impl Role {
    /// Finds the role with this name among those of a config.
    pub fn named(roles: &[Role], name: &RoleName) -> Result<Role> {
        roles.iter().find(|role| role.role == *name).cloned().ok_or_else(|| {
            let known: Vec<&str> = roles.iter().map(|role| role.role.as_str()).collect();
            error!(NotFound, "there is no role {name}; the roles are {}", known.join(", "))
        })
    }
}

/// The role that an agent plays now.
pub struct ResolvedRole {
    pub role: RoleName,
    /// Every role of the config that the agent follows.
    pub roles: Vec<Role>,
    /// The origin to store and to pass as `known` next time, if that would save time.
    pub to_keep: Option<RoleOrigin>,
}
