//! litany, the agent loop. It has no read API, so yog reads its files.

pub mod birth;
mod configs;
pub mod events;
pub mod follow;
pub mod host;
pub mod inbox;
pub mod locks;
pub mod repo;
pub mod request;
pub mod response;
pub mod results;
mod role;
pub mod said;
pub mod sent;
pub mod settings;
pub mod shelf;
pub mod steps;
pub mod summary;
pub mod transcript;
mod workspace;

pub use role::ResolvedRole;
pub use workspace::Workspace;

/// litany puts the model id in a file name, where the `/` of `org/model` would hide the reply in a folder.
pub fn escape_model(model: &str) -> String {
    model.replace('%', "%25").replace('/', "%2F")
}

pub fn unescape_model(model: &str) -> String {
    model.replace("%2F", "/").replace("%25", "%")
}

/// A name of litany's kind that is not among `taken`.
pub fn mint_name(taken: &std::collections::HashSet<String>) -> crate::model::error::Result<String> {
    use crate::model::error::Doing;
    litany::mint::mint(&litany::mint::SplitMix64::from_entropy(), taken).doing("name the agent")
}
