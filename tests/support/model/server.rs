//! Which real server the scripted one stands in for, and what that tells a client about its model.

use serde_json::{Value, json};

/// The servers that speak chat completions differ in what they take.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Maker {
    /// Any server that knows only the protocol's common fields, and refuses the rest, as Groq does.
    #[default]
    Plain,
    OpenAi,
    OpenRouter,
    DeepSeek,
    Mistral,
    /// Gemini's compatible endpoint.
    Gemini,
    Vllm,
    LlamaCpp,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Server {
    pub maker: Maker,
    /// With a window, the server refuses a longer prompt, and reports the tokens that it counted.
    pub window: Option<u64>,
    pub is_blind: bool,
    pub reports_no_usage: bool,
}

impl Server {
    pub fn of(maker: Maker) -> Self {
        Self { maker, ..Self::default() }
    }

    pub fn with_window(self, tokens: u64) -> Self {
        Self { window: Some(tokens), ..self }
    }

    /// What it answers at a path that asks about its model.
    pub(super) fn describe(self, path: &str) -> Option<Value> {
        let list = |entry: Value| json!({"object": "list", "data": [entry]});
        let id = super::super::MODEL;
        Some(match (path, self.maker) {
            ("/v1/models", Maker::Vllm) => list(json!({"id": id, "owned_by": "vllm", "max_model_len": self.window})),
            ("/v1/models", Maker::LlamaCpp) => list(json!({"id": "model.gguf", "owned_by": "llamacpp"})),
            ("/props", Maker::LlamaCpp) => {
                json!({"default_generation_settings": {"n_ctx": self.window}, "modalities": {"vision": !self.is_blind}})
            }
            ("/api/show", _) => json!({
                "model_info": {"llama.context_length": self.window.unwrap_or(131_072)},
                "capabilities": if self.is_blind { json!(["tools"]) } else { json!(["tools", "vision"]) },
            }),
            _ => return None,
        })
    }
}
