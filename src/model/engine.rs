//! What conducts an agent's conversation: litany, or a program such as Claude Code.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray, VariantNames};

use super::name::EngineName;
use super::provider::Protocol;
use super::word::impl_word;

/// Who pays for a program's model calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Payment {
    /// The key of one of yog's providers. Each call passes through the driver.
    Key,
    /// The user's plan, to which they have signed in with the program's own command.
    Subscription,
    /// Whatever account the user has given a program that yog has no profile for.
    OwnAccount,
}
impl_word!(Payment);

/// The program that conducts an agent, as Start settled it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub engine: EngineName,
    pub payment: Payment,
    /// The model that the program is told to use. Without one, it chooses.
    pub model: Option<String>,
}

impl Program {
    /// Says why yog cannot hold this program to a limit in dollars, unless it can.
    pub fn why_unmetered(&self) -> Option<String> {
        let account = match self.payment {
            Payment::Key => return None,
            Payment::Subscription => "your subscription",
            Payment::OwnAccount => "an account of its own",
        };
        Some(format!(
            "{} runs on {account}, so yog does not see its model calls and cannot hold it to dollars",
            self.engine
        ))
    }
}

/// One line of Engines.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct EngineRecord {
    pub engine: EngineName,
    /// Whether Start takes it when it is given none.
    pub default: bool,
    pub installed: bool,
    pub path: Option<PathBuf>,
    /// The command that installs a missing program.
    pub install: Option<String>,
    pub payment: Payment,
    /// The protocols of the providers whose keys it can use. It is empty for litany, which can use all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub protocols: Vec<Protocol>,
    /// What it can do without a verdict.
    pub unjudged: Option<String>,
}
