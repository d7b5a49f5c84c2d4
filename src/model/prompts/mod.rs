//! The system prompts that yog gives a workspace's roles.

use sha2::{Digest, Sha256};

pub struct Prompt {
    /// The file in a workspace's config.
    pub file: &'static str,
    pub text: &'static str,
    /// The SHA-256 of each text that litany or a released yog has put in that file. Any other is the user's own.
    earlier: &'static [&'static str],
}

pub const PROMPTS: [Prompt; 2] = [
    Prompt {
        file: "souls/worker.md",
        text: include_str!("worker.md"),
        earlier: &["75eeb1611286583a1b4a2a4107b73612060a6f72b61f9740035d21a643c50151"],
    },
    Prompt {
        file: "souls/planner.md",
        text: include_str!("planner.md"),
        earlier: &["07d79218e9da4e509dafb0081c5c0b8fc1cb8f37ccd69ec0c22e9caa24c073c5"],
    },
];

impl Prompt {
    /// Whether `text` is an earlier version of this prompt, and so may be overwritten.
    pub fn replaces(&self, text: &str) -> bool {
        self.earlier.contains(&format!("{:x}", Sha256::digest(text)).as_str())
    }
}

/// What an agent program is told beside its own system prompt.
pub const FOR_PROGRAMS: &str = include_str!("program.md");
