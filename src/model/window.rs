//! A model's window: how large it is, how full, and how a conversation is cut to fit it.

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray, VariantNames};

use super::word::impl_word;

/// The window of a model of which nothing is known. A refusal corrects it.
pub const ASSUMED: Window = Window { tokens: 128_000, source: Source::Assumed };
/// The smallest window that can hold yog's prompt and tools.
pub const LEAST_TOKENS: u32 = 4096;
/// The most of one tool result that any model sees before a fold.
const MOST_RESULT_BYTES: u64 = 16 << 10;
/// The most of a file, or of a search's hits, that any model gets at once.
const MOST_PAGE_BYTES: u64 = 32 << 10;

/// How yog knows the size of a window.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Source {
    Operator,
    Refusal,
    Server,
    Table,
    Assumed,
    /// The agent's program has said so.
    Engine,
}
impl_word!(Source);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub tokens: u32,
    pub source: Source,
}

impl Window {
    /// How much of a file the model gets at once. It is about an eighth of a small window.
    pub fn page_bytes(self) -> u64 {
        MOST_PAGE_BYTES.min(u64::from(self.tokens) / 2)
    }

    /// How much of a command's output the model sees before a fold.
    pub fn result_bytes(self) -> u64 {
        self.page_bytes().min(MOST_RESULT_BYTES)
    }

    /// Whether the model sees less of a file than any other.
    pub fn is_small(self) -> bool {
        self.page_bytes() < MOST_PAGE_BYTES
    }
}

/// An agent's window, as of its latest model call.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Fill {
    pub window: Window,
    /// The tokens of the prompt and the reply together.
    pub used_tokens: u64,
    /// What the provider counted for each byte of the prompt. The next prompt is estimated with it.
    pub tokens_per_byte: f64,
}

/// The size of a window, as guessed from a refusal that named none. The refusal may have had another cause, so the
/// guess applies to one agent only.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Guess {
    pub tokens: u32,
    /// The model that the guess is about.
    pub origin: String,
    /// The window that yog knew for that model. The guess lapses when the model or this window changes.
    pub instead_of: Window,
}

/// Which parts of a conversation the model is sent. It changes seldom, so that the provider's cache holds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rendering {
    /// The number of the first entry that is sent. `summary` stands for those before it.
    pub first_entry: u32,
    pub summary: Option<String>,
    /// The user's messages from before `first_entry`, which are sent all the same.
    pub kept_messages: Vec<u32>,
    /// Entries before this one are sent without their reasoning, and without the images that tools gave.
    pub lean_before: u32,
    /// Entries before this one are sent without any image, because the provider refused a request that had theirs.
    pub no_images_before: u32,
    pub guess: Option<Guess>,
    /// What the system prompt says about where the agent works. It is refreshed with each summary.
    pub surroundings: Option<String>,
}

/// What a model's server has said of it, when asked or in a refusal.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Learned {
    pub window: Option<Window>,
    pub sees_images: Option<bool>,
    pub most_output_tokens: Option<u32>,
    pub refused_fields: Vec<super::failure::Field>,
    /// Whether the server has been asked, so that it need not be at each call.
    pub asked: bool,
}
