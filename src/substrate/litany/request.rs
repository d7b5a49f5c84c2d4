//! The request that litany composes for a model call.

use std::io::Read;

use brazen::{CanonicalRequest, Content, Message, ReasoningEffort, Role, Tool};

use super::repo::Repo;
use super::unescape_model;
use crate::model::error::{Doing, Result};
use crate::model::facts::Registration;
use crate::model::name::{AgentId, ProviderName};
use crate::model::provider::{Effort, ModelChoice};
use crate::substrate::brazen::dialogue::{EngineRequest, Item};

/// litany wraps each file that it pins like this, and puts them before the first message.
const PIN_OPENING: &str = "<file path=\"";

/// A request of litany's. Its `messages` are only those that are [not shelved](super::shelf).
pub struct Request(pub CanonicalRequest);

impl Request {
    pub fn read(mut from: impl Read) -> Result<Self> {
        let mut bytes = Vec::new();
        from.read_to_end(&mut bytes).doing("read litany's request")?;
        serde_json::from_slice(&bytes).map(Self).doing("read litany's request")
    }

    /// The model to call. What the agent was started with outranks its role's, which litany names.
    pub fn choice(&self, provider: ProviderName, agent: Option<&Registration>) -> ModelChoice {
        let setup = agent.and_then(|agent| agent.setup.as_ref());
        let effort = setup.and_then(|setup| setup.effort).or(self.0.reasoning.map(|effort| match effort {
            ReasoningEffort::Low => Effort::Low,
            ReasoningEffort::Medium => Effort::Medium,
            _ => Effort::High,
        }));
        let of_role = ModelChoice { provider, model: unescape_model(&self.0.model), max_output_tokens: None, effort };
        let chosen = setup.filter(|setup| setup.model_pinned).map_or(of_role, |setup| setup.model.clone());
        ModelChoice { max_output_tokens: chosen.max_output_tokens.or(self.0.max_tokens), effort, ..chosen }
    }

    /// The request as JSON, with the model and the output limit that the agent's call had.
    pub fn into_json(mut self, agent: &Registration) -> Result<String> {
        let own = agent.setup.as_ref().filter(|setup| setup.model_pinned).map(|setup| &setup.model);
        self.0.model = own.map_or_else(|| unescape_model(&self.0.model), |own| own.model.clone());
        self.0.max_tokens = own.and_then(|own| own.max_output_tokens).or(self.0.max_tokens);
        serde_json::to_value(self.0).map(|json| json.to_string()).doing("write the request")
    }

    pub fn into_neutral(self) -> EngineRequest {
        let (goal, role) = self.goal_and_role();
        EngineRequest {
            goal: goal.to_owned(),
            role: role.to_owned(),
            pins: self.pins().map(|pin| unwrap_pin(pin).to_owned()).collect(),
            offered_tools: self.tools(),
            declared_tools: self.0.tools,
            messages: self.0.messages,
            cache_key: self.0.cache_key,
            service_tier: self.0.service_tier,
        }
    }

    /// The goal, and the rest of the system prompt: the agent's name and its role's text.
    fn goal_and_role(&self) -> (&str, &str) {
        let Some([Content::Text(system), ..]) = self.0.system.as_deref() else { return ("", "") };
        system.strip_prefix("<goal>\n").and_then(|rest| rest.rsplit_once("\n</goal>\n\n")).unwrap_or(("", system))
    }

    /// The files that the role's manifest keeps in front of the model, each in its wrapping.
    fn pins(&self) -> impl Iterator<Item = &str> {
        let first = self.0.messages.first().filter(|message| message.role == Role::User);
        first.into_iter().flat_map(|message| &message.content).map_while(|block| match block {
            Content::Text(text) if text.starts_with(PIN_OPENING) => Some(text.as_str()),
            _ => None,
        })
    }

    /// The tools that the model is offered. litany also declares, with no properties, any other that it finds called.
    fn tools(&self) -> Vec<Tool> {
        let is_offered = |tool: &&Tool| matches!(tool, Tool::Custom { input_schema, .. } if input_schema.get("properties").is_some());
        self.0.tools.iter().filter(is_offered).cloned().collect()
    }

    /// Puts the shelved entries back, so that the messages are the whole conversation up to the entry `last`.
    /// Only the tools that were offered stay.
    pub fn make_whole(&mut self, repo: &Repo, agent: &AgentId, last: u32) -> Result<()> {
        let pins = self.pins().map(|pin| Content::Text(pin.to_owned())).collect();
        let mut messages = vec![Message { role: Role::User, content: pins }];
        for entry in repo.entries(agent)?.iter().filter(|entry| entry.number <= last) {
            let (role, content) = match repo.item(agent, entry)? {
                Some(Item::Message { text, .. }) => (Role::User, vec![Content::Text(text)]),
                Some(Item::Reply { blocks, .. }) => (Role::Assistant, blocks),
                Some(Item::Result { call, text, is_error }) => {
                    let content = vec![Content::Text(text)];
                    (Role::Tool, vec![Content::ToolResult { tool_use_id: call, content, is_error }])
                }
                None => continue,
            };
            match messages.last_mut().filter(|last| last.role == role) {
                Some(last) => last.content.extend(content),
                None => messages.push(Message { role, content }),
            }
        }
        self.0.messages = messages;
        self.0.tools = self.tools();
        Ok(())
    }
}

/// A pinned file's text. yog's own pins say what they are, and the path on the agent's branch would only mislead.
fn unwrap_pin(pin: &str) -> &str {
    let own = pin.strip_prefix(PIN_OPENING).and_then(|rest| rest.strip_prefix(super::PIN_FOLDER));
    own.and_then(|rest| rest.split_once('\n')?.1.strip_suffix("\n</file>")).unwrap_or(pin)
}
