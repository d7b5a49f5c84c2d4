//! Plain types and pure rules. Nothing here touches the disk, the bus or the environment.

pub mod agent;
pub mod attention;
pub mod block;
pub mod catalog;
pub mod checkpoint;
pub mod conventions;
pub mod delivery;
pub mod environment;
pub mod error;
#[cfg(test)]
pub mod examples;
pub mod facts;
pub mod failure;
pub mod files;
pub mod follow;
pub mod handle;
pub mod health;
pub mod history;
pub mod image;
pub mod job;
pub mod keys;
pub mod leftover;
pub mod limits;
pub mod lookup;
pub mod name;
pub mod op;
pub mod options;
pub mod page;
pub mod policy;
pub mod prompts;
pub mod provider;
pub mod record;
pub mod replay;
pub mod reply;
pub mod servers;
pub mod spend;
pub mod status;
pub mod step;
pub mod task;
pub mod text;
pub mod time;
pub mod transcript;
pub mod tree;
pub mod undo;
pub mod usage;
pub mod window;
pub mod workspace;

/// Declares an enum whose variants are single words, spelt the same on the bus, on disk and on the command line.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, clap::ValueEnum)]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $word)] #[value(name = $word)] $variant),+
        }

        impl $name {
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word),+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}
pub(crate) use words;
