//! The model servers that yog knows by name, and everything in which their requests differ.

use super::provider::{Auth, Protocol, Provider};

/// A server that `yog provider add` can set up from its name alone.
#[derive(Debug)]
pub struct Preset {
    pub name: &'static str,
    pub url: &'static str,
    pub protocol: Protocol,
    /// The variables in which the server's own tools look for a key, with how each is sent. A local server has none.
    pub key_variables: &'static [(&'static str, Option<Auth>)],
    /// The variable in which those tools look for another URL.
    pub url_variable: Option<&'static str>,
    pub model: Option<&'static str>,
    dialect: Dialect,
}

/// What one server needs beyond its protocol, or refuses of it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Dialect {
    /// The server takes `prompt_cache_key`. Groq and Gemini's compatible endpoint refuse the field.
    pub cache_key: bool,
    /// The server caches Claude's prompts only if the request has a `cache_control`.
    pub cache_control: bool,
    /// How a chat completion asks for an effort.
    pub effort: EffortField,
    /// Every assistant message must have a `reasoning_content`, even one that another model wrote.
    pub needs_reasoning: bool,
    /// The first call of every assistant message must have a thought signature.
    pub needs_signature: bool,
    /// A call's id is exactly nine letters and digits.
    pub short_call_ids: bool,
    /// A user message may not follow a tool's result directly.
    pub reply_after_results: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum EffortField {
    /// `"reasoning_effort": "high"`
    Flat,
    /// `"reasoning": {"effort": "high"}`
    Nested,
}

/// What any compatible server accepts.
const PLAIN: Dialect = Dialect {
    cache_key: false,
    cache_control: false,
    effort: EffortField::Flat,
    needs_reasoning: false,
    needs_signature: false,
    short_call_ids: false,
    reply_after_results: false,
};

const fn local(name: &'static str, url: &'static str, protocol: Protocol) -> Preset {
    Preset { name, url, protocol, key_variables: &[], url_variable: None, model: None, dialect: PLAIN }
}

/// The servers that yog knows by name. `yog start` takes the first whose key it finds.
pub const PRESETS: &[Preset] = &[
    Preset {
        name: "anthropic",
        url: "https://api.anthropic.com",
        protocol: Protocol::AnthropicMessages,
        key_variables: &[("ANTHROPIC_API_KEY", None), ("ANTHROPIC_AUTH_TOKEN", Some(Auth::Bearer))],
        url_variable: Some("ANTHROPIC_BASE_URL"),
        model: Some("claude-sonnet-5"),
        dialect: PLAIN,
    },
    Preset {
        name: "openai",
        url: "https://api.openai.com/v1",
        protocol: Protocol::OpenaiResponses,
        key_variables: &[("OPENAI_API_KEY", None)],
        url_variable: Some("OPENAI_BASE_URL"),
        model: Some("gpt-6.2-sol"),
        dialect: Dialect { cache_key: true, ..PLAIN },
    },
    Preset {
        name: "mistral",
        url: "https://api.mistral.ai/v1",
        protocol: Protocol::OpenaiChat,
        key_variables: &[("MISTRAL_API_KEY", None)],
        url_variable: Some("MISTRAL_BASE_URL"),
        model: Some("mistral-large-latest"),
        dialect: Dialect { short_call_ids: true, reply_after_results: true, ..PLAIN },
    },
    Preset {
        name: "gemini",
        url: "https://generativelanguage.googleapis.com",
        protocol: Protocol::GoogleGenerativeAi,
        key_variables: &[("GEMINI_API_KEY", None)],
        url_variable: Some("GOOGLE_GEMINI_BASE_URL"),
        model: Some("gemini-3.8-flash"),
        dialect: Dialect { needs_signature: true, ..PLAIN },
    },
    Preset {
        name: "openrouter",
        url: "https://openrouter.ai/api/v1",
        protocol: Protocol::OpenaiChat,
        key_variables: &[("OPENROUTER_API_KEY", None)],
        url_variable: None,
        model: Some("anthropic/claude-sonnet-5"),
        dialect: Dialect { cache_control: true, effort: EffortField::Nested, ..PLAIN },
    },
    Preset {
        name: "deepseek",
        url: "https://api.deepseek.com/v1",
        protocol: Protocol::OpenaiChat,
        key_variables: &[("DEEPSEEK_API_KEY", None)],
        url_variable: None,
        model: Some("deepseek-v4-pro"),
        dialect: Dialect { needs_reasoning: true, ..PLAIN },
    },
    // Only Ollama's own protocol can set the window. Its default is too small for any prompt of an agent's.
    local("ollama", "http://localhost:11434", Protocol::OllamaChat),
    local("vllm", "http://localhost:8000/v1", Protocol::OpenaiChat),
    local("llama.cpp", "http://localhost:8080/v1", Protocol::OpenaiChat),
];

/// Azure serves OpenAI's models, in OpenAI's way, on a host of each customer's own.
const AZURE_HOSTS: [&str; 3] = [".openai.azure.com", ".services.ai.azure.com", ".cognitiveservices.azure.com"];

impl Preset {
    pub fn named(name: &str) -> Option<&'static Self> {
        PRESETS.iter().find(|preset| preset.name == name)
    }

    /// Finds the hosted server that a URL belongs to.
    fn hosting(url: &str) -> Option<&'static Self> {
        let own = host(url);
        if AZURE_HOSTS.iter().any(|suffix| own.ends_with(suffix)) {
            return Self::named("openai");
        }
        PRESETS.iter().find(|preset| !preset.key_variables.is_empty() && host(preset.url) == own)
    }

    /// Returns the default protocol of a provider that is added with this name and URL.
    pub fn protocol_for(name: &str, url: &str) -> Protocol {
        let path = url.trim_end_matches('/');
        let hosting = Self::hosting(url);
        match hosting.or(Self::named(name)).map(|preset| preset.protocol) {
            // Servers that stand in for OpenAI all speak its older protocol, and few its newer.
            Some(Protocol::OpenaiResponses) if hosting.is_none() => Protocol::OpenaiChat,
            // These two also have an endpoint that is compatible with OpenAI's.
            Some(Protocol::OllamaChat) if path.ends_with("/v1") => Protocol::OpenaiChat,
            Some(Protocol::GoogleGenerativeAi) if path.ends_with("/openai") => Protocol::OpenaiChat,
            Some(protocol) => protocol,
            None => Protocol::OpenaiChat,
        }
    }
}

impl Dialect {
    /// Finds a provider's dialect by its host, or else by its name if it also speaks that preset's protocol.
    pub fn of(provider: &Provider) -> Self {
        let named = Preset::named(provider.name.as_str()).filter(|preset| preset.protocol == provider.protocol);
        Preset::hosting(&provider.url).or(named).map_or(PLAIN, |preset| preset.dialect)
    }
}

fn host(url: &str) -> &str {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    rest.split(['/', ':']).next().unwrap_or(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_decides_the_protocol_before_a_name_does() {
        for (name, url, protocol) in [
            ("openai", "https://api.openai.com/v1/", Protocol::OpenaiResponses),
            ("openai", "https://shop.openai.azure.com/openai/v1", Protocol::OpenaiResponses),
            ("openai", "http://localhost:4000/v1", Protocol::OpenaiChat),
            ("work", "https://api.anthropic.com", Protocol::AnthropicMessages),
            ("anthropic", "https://gateway.example.org", Protocol::AnthropicMessages),
            ("ollama", "http://box:11434", Protocol::OllamaChat),
            ("ollama", "http://box:11434/v1", Protocol::OpenaiChat),
            ("gemini", "https://generativelanguage.googleapis.com/v1beta/openai/", Protocol::OpenaiChat),
            ("local", "http://localhost:11434", Protocol::OpenaiChat),
        ] {
            assert_eq!(Preset::protocol_for(name, url), protocol, "{name} at {url}");
        }
    }
}
