//! Digests of what a page showed, by which a button is known to be stale.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::model::agent::Agent;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Stamp(String);

impl Stamp {
    pub fn of(shown: impl Serialize) -> Self {
        let mut hash = Sha256::new();
        serde_json::to_writer(&mut hash, &shown).expect("records have string keys");
        Self(format!("{:.16x}", hash.finalize()))
    }

    /// Stands for why the agent needs the operator. Its time counts only at rest, since work changes that all along.
    pub fn of_attention(agent: &Agent) -> Self {
        Self::of((&agent.attention, &agent.why, &agent.held, (!agent.stoppable).then_some(agent.updated_usec)))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
