//! What a prompt is rendered from, in brazen's types. Nothing here depends on the engine.

use brazen::{Content, Message, ServiceTier, Tool};

use crate::model::replay::Replay;

/// An entry of a conversation as a model is to be sent it.
#[derive(Debug, Clone)]
pub enum Item {
    /// Mail, with its header.
    Message {
        text: String,
        /// Whether it is from the one whom the agent works for: the operator, or a child's parent.
        is_users: bool,
    },
    Reply {
        blocks: Vec<Content>,
        replay: Option<Replay>,
    },
    Result {
        call: String,
        text: String,
        is_error: bool,
    },
}

/// What an engine asks for in a model call.
pub struct EngineRequest {
    pub goal: String,
    /// The rest of the system prompt: the agent's name and its role's text.
    pub role: String,
    /// The texts that stay in front of the conversation.
    pub pins: Vec<String>,
    /// The tools that the model may call.
    pub offered_tools: Vec<Tool>,
    /// The offered tools, and any other that `messages` calls.
    pub declared_tools: Vec<Tool>,
    /// The messages as the engine composed them, which may be only the latest.
    pub messages: Vec<Message>,
    pub cache_key: Option<String>,
    pub service_tier: Option<ServiceTier>,
}

impl EngineRequest {
    pub fn offered_names(&self) -> Vec<String> {
        let name = |tool: &Tool| if let Tool::Custom { name, .. } = tool { Some(name.clone()) } else { None };
        self.offered_tools.iter().filter_map(name).collect()
    }
}
