//! One model on one server, with all that yog knows of the two.

use super::{keys, probe, transport};
use crate::model::catalog::Family;
use crate::model::error::{Result, error};
use crate::model::name::{ProviderName, WorkspaceName};
use crate::model::provider::{Effort, ModelChoice, Protocol};
use crate::model::servers::Dialect;
use crate::model::window::{ASSUMED, Learned, Source, Window};
use crate::store::{Db, learned, providers};
use crate::substrate::brazen::Endpoint;

/// The window that yog asks Ollama for, unless the operator sets one. A larger one takes much more memory.
pub(super) const OLLAMA_TOKENS: u32 = 32_768;
/// However full the window seems, a reply may be this long. The server refuses if it really is full.
const LEAST_OUTPUT_TOKENS: u32 = 256;

pub struct Target {
    pub(super) endpoint: Endpoint,
    pub(super) model: String,
    pub(super) effort: Option<Effort>,
    pub(super) dialect: Dialect,
    pub(super) family: Option<Family>,
    pub(super) learned: Learned,
    /// One agent's own guess at the window.
    pub(super) guessed_tokens: Option<u32>,
    workspace: Option<WorkspaceName>,
    operators_window: Option<u32>,
    most_output_tokens: u32,
}

impl Target {
    /// Looks up a model and its provider, and asks the server nothing.
    pub fn look_up(db: &Db, workspace: Option<&WorkspaceName>, choice: ModelChoice) -> Result<Self> {
        let ModelChoice { provider, model, max_output_tokens, effort } = choice;
        let endpoint = endpoint(db, workspace, &provider)?;
        let (learned, operators_window) = db.read(|db| {
            Ok((learned::get(db, &endpoint.provider.url, &model)?, learned::window(db, &provider, &model)?))
        })?;
        Ok(Self {
            dialect: Dialect::of(&endpoint.provider),
            family: Family::of(&model),
            workspace: workspace.cloned(),
            most_output_tokens: max_output_tokens.unwrap_or(endpoint.provider.protocol.default_output_tokens()),
            endpoint,
            model,
            effort,
            learned,
            guessed_tokens: None,
            operators_window,
        })
    }

    /// Does what [`Self::look_up`] does, and asks the server about a model that is not in yog's table, once a day.
    pub fn open(db: &Db, workspace: Option<&WorkspaceName>, choice: ModelChoice) -> Result<Self> {
        let mut target = Self::look_up(db, workspace, choice)?;
        // A server on this machine may serve anything under a hosted model's name.
        let is_unknown = target.family.is_none()
            || target.protocol() == Protocol::OllamaChat
            || transport::is_loopback(&target.endpoint.provider.url);
        if is_unknown
            && !target.learned.asked
            && let Some(answer) = probe::ask(&target.endpoint, &target.model)
        {
            target.learn(db, |learned| {
                learned.window =
                    answer.window.map(|tokens| Window { tokens, source: Source::Server }).or(learned.window);
                learned.sees_images = answer.sees_images.or(learned.sees_images);
                learned.asked = true;
            })?;
        }
        Ok(target)
    }

    /// Takes up a key or a URL that the operator has corrected meanwhile.
    pub(super) fn reconnect(&mut self, db: &Db) -> Result<()> {
        let now = endpoint(db, self.workspace.as_ref(), self.provider())?;
        // The request in hand was made for this protocol.
        if now.provider.protocol == self.protocol() {
            self.endpoint = now;
        }
        Ok(())
    }

    pub(super) fn learn(&mut self, db: &Db, change: impl FnOnce(&mut Learned)) -> Result<()> {
        change(&mut self.learned);
        db.write(|db| learned::put(db, &self.endpoint.provider.url, &self.model, &self.learned))
    }

    pub(super) fn provider(&self) -> &ProviderName {
        &self.endpoint.provider.name
    }

    pub fn protocol(&self) -> Protocol {
        self.endpoint.provider.protocol
    }

    pub(super) fn is_claude(&self) -> bool {
        self.family.is_some_and(|family| family.is_claude())
    }

    /// Takes the key out of what the server has said. Providers quote one that they refuse, and their words end up in
    /// rows and conversations.
    pub(super) fn without_key(&self, said: &str) -> String {
        match self.endpoint.key.as_ref().filter(|key| key.0.len() >= 4) {
            Some(key) => said.replace(&key.0, "[key]"),
            None => said.to_owned(),
        }
    }

    /// Names this model on this server. Reasoning is sent back only to the origin that wrote it.
    pub(super) fn origin(&self) -> String {
        format!("{} {} {}", self.provider(), self.protocol(), self.model)
    }

    pub(super) fn window(&self) -> Window {
        self.guessed_tokens.map_or(self.known_window(), |tokens| Window { tokens, source: Source::Refusal })
    }

    pub(super) fn known_window(&self) -> Window {
        match (self.operators_window, self.learned.window, self.family) {
            (Some(set), Some(refused @ Window { tokens, source: Source::Refusal }), _) if tokens < set => refused,
            (Some(tokens), ..) => Window { tokens, source: Source::Operator },
            (None, Some(learned), _) => learned,
            _ if self.protocol() == Protocol::OllamaChat => Window { tokens: OLLAMA_TOKENS, source: Source::Assumed },
            (None, None, Some(family)) => Window { tokens: family.window, source: Source::Table },
            (None, None, None) => ASSUMED,
        }
    }

    /// A model of which nothing is known is sent images until its server refuses one.
    pub(super) fn sees_images(&self) -> bool {
        self.learned.sees_images.or(self.family.map(|family| family.sees_images)).unwrap_or(true)
    }

    pub(super) fn most_output_tokens(&self) -> u32 {
        self.learned.most_output_tokens.map_or(self.most_output_tokens, |most| most.min(self.most_output_tokens))
    }

    /// The longest prompt of this density that leaves room for a reply, and for an error in yog's estimate.
    pub(super) fn most_prompt_bytes(&self, tokens_per_byte: f64) -> usize {
        let window = self.window().tokens;
        let tokens = window - self.most_output_tokens().min(window / 5) - window / 20;
        (f64::from(tokens) / tokens_per_byte) as usize
    }

    /// The longest reply to ask for. vLLM and others refuse a prompt and a limit that together exceed the window.
    pub(super) fn output_tokens_after(&self, prompt_tokens: u64) -> u32 {
        let left = u64::from(self.window().tokens).saturating_sub(prompt_tokens + prompt_tokens / 16);
        (left as u32).max(LEAST_OUTPUT_TOKENS).min(self.most_output_tokens())
    }
}

fn endpoint(db: &Db, workspace: Option<&WorkspaceName>, name: &ProviderName) -> Result<Endpoint> {
    let visible = db.read(|db| providers::visible(db, workspace))?;
    let provider = visible.into_iter().find(|provider| provider.name == *name).ok_or_else(|| {
        error!(
            NotEnabled,
            "there is no provider {name}; add it with `yog provider add {name}`, or choose another with `yog model`"
        )
    })?;
    keys::endpoint(provider)
}
