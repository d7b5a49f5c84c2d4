//! What yog knows of hosted models before it has called one: their windows, their abilities and their prices.

use super::spend::{LongPrompt, Price, PricedModel, Rates, Usd};

/// Where the figures below are from, and when they were read.
pub const SOURCE: &str = "the price table of LiteLLM 1.114.2, read on 2026-12-25";

/// What the models whose ids begin alike have in common.
#[derive(Debug, Clone, Copy)]
pub struct Family {
    prefix: &'static str,
    /// The longest prompt, in tokens.
    pub window: u32,
    pub sees_images: bool,
    pub thinking: Thinking,
}

/// How a model is told to think, where its maker's protocol has two ways.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Thinking {
    /// The request gives a number of tokens.
    Budget,
    /// The request gives a word, such as `high`.
    Level,
}

const fn family(prefix: &'static str, window: u32, thinking: Thinking) -> Family {
    Family { prefix, window, sees_images: true, thinking }
}

/// The first family whose prefix matches a model's id is that model's.
const FAMILIES: &[Family] = &[
    family("claude-3", 200_000, Thinking::Budget),
    family("claude-haiku-4", 200_000, Thinking::Budget),
    family("claude-opus-4-1", 200_000, Thinking::Budget),
    family("claude-opus-4-5", 200_000, Thinking::Budget),
    family("claude-sonnet-4-5", 200_000, Thinking::Budget),
    family("claude-", 1_000_000, Thinking::Level),
    family("gpt-4o", 128_000, Thinking::Level),
    family("gpt-4.1", 1_047_576, Thinking::Level),
    family("gpt-5.5", 922_000, Thinking::Level),
    family("gpt-5.6", 922_000, Thinking::Level),
    family("gpt-5", 272_000, Thinking::Level),
    family("gpt-6", 922_000, Thinking::Level),
    family("gemini-2", 1_048_576, Thinking::Budget),
    family("gemini-", 1_048_576, Thinking::Level),
    family("deepseek-flash", 1_000_000, Thinking::Level),
    family("deepseek-v4-flash", 1_000_000, Thinking::Level),
    Family { sees_images: false, ..family("deepseek-v4-pro", 1_000_000, Thinking::Level) },
    family("mistral-large-latest", 1_048_576, Thinking::Level),
];

impl Family {
    /// Finds a model's family. Gateways put the maker before the id, as in `anthropic/claude-sonnet-5`.
    pub fn of(model: &str) -> Option<Self> {
        let id = model.rsplit('/').next().unwrap_or(model);
        FAMILIES.iter().find(|family| id.starts_with(family.prefix)).copied()
    }

    pub fn is_claude(self) -> bool {
        self.prefix.starts_with("claude-")
    }

    /// Whether the models are OpenAI's. Those refuse `max_tokens` in a chat completion, through any gateway.
    pub fn is_openais(self) -> bool {
        self.prefix.starts_with("gpt-")
    }

    /// Whether a thinking block is valid only after exactly the prompt that it was written for.
    pub fn binds_reasoning(self) -> bool {
        self.is_claude() && self.thinking == Thinking::Level
    }
}

/// Input, output, cache read and cache write, in dollars per million tokens at the standard tier.
type Dollars = [f64; 4];

/// The provider, the model, its rates, and the rates of a prompt that is longer than so many tokens.
type Row = (&'static str, &'static str, Dollars, Option<(u64, Dollars)>);

const PRICES: &[Row] = &[
    ("anthropic", "claude-haiku-4-5", [1.0, 5.0, 0.1, 1.25], None),
    ("anthropic", "claude-haiku-5-5", [0.1, 0.5, 0.01, 0.125], Some((100_000, [0.5, 2.5, 0.05, 0.625]))),
    ("anthropic", "claude-opus-5", [5.0, 25.0, 0.5, 6.25], None),
    ("anthropic", "claude-opus-5-5", [4.0, 20.0, 0.2, 5.0], None),
    ("anthropic", "claude-sonnet-5", [2.0, 10.0, 0.2, 2.5], None),
    ("anthropic", "claude-sonnet-5-5", [2.0, 10.0, 0.1, 2.5], None),
    ("deepseek", "deepseek-flash", [0.3, 1.2, 0.006, 0.3], None),
    ("deepseek", "deepseek-v4-pro", [1.32, 3.96, 0.044, 1.32], None),
    ("gemini", "gemini-3.1-pro-preview", [2.0, 12.0, 0.2, 2.0], Some((200_000, [4.0, 18.0, 0.4, 4.0]))),
    ("gemini", "gemini-3.8-flash", [0.75, 3.75, 0.075, 0.75], None),
    ("mistral", "mistral-large-latest", [0.7, 2.1, 0.07, 0.7], None),
    ("openai", "gpt-6-luna", [0.1, 0.5, 0.01, 0.125], Some((272_000, [0.2, 0.75, 0.02, 0.25]))),
    ("openai", "gpt-6.2-sol", [2.0, 10.0, 0.1, 2.5], Some((272_000, [4.0, 15.0, 0.2, 5.0]))),
];

pub fn prices() -> impl Iterator<Item = PricedModel> {
    let rates = |dollars: Dollars| {
        let [input, output, cache_read, cache_write] = dollars.map(Usd);
        Rates { input, output, cache_read, cache_write }
    };
    PRICES.iter().map(move |&(provider, model, usual, long)| {
        let long_prompt = long.map(|(above_tokens, dollars)| LongPrompt { above_tokens, rates: rates(dollars) });
        PricedModel {
            provider: provider.parse().expect("it is a name"),
            model: model.into(),
            price: Price { rates: rates(usual), long_prompt },
            source: Some(SOURCE.into()),
        }
    })
}
