//! litany, the agent loop. It has no read API, so yog reads its files.

pub mod calls;
pub mod children;
mod configs;
pub mod debris;
mod dialogue;
pub mod events;
pub mod host;
pub mod inbox;
mod layout;
pub mod live;
pub mod locks;
pub mod objects;
pub mod packing;
pub mod repo;
pub mod request;
pub mod response;
pub mod results;
mod role;
pub mod settings;
pub mod shelf;
pub mod steps;
mod steps_file;
pub mod summary;
pub mod transcript;

pub use layout::Layout;

/// The folder of an agent's branch that holds its pinned files. The manifest lists it, or no model would see them.
pub const PIN_FOLDER: &str = "instructions";

/// Escapes a model id for litany, which puts it in a file name. There the `/` of `org/model` would hide the reply in a
/// folder.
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
