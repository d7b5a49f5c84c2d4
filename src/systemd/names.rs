//! The names of yog's units.

use crate::model::handle::Handle;
use crate::model::name::WorkspaceName;

pub const SERVER: &str = "yog.service";

/// The `n`th driver of an agent.
pub fn driver(agent: Handle, n: u32) -> String {
    format!("yog-agent-{agent}-{n}.service")
}

/// The slices around a root agent's units, outermost first.
pub fn slices(workspace: &WorkspaceName, root: Handle) -> Vec<String> {
    // A dash in a slice's name nests it.
    let workspace = workspace.as_str().replace('-', r"\x2d");
    vec!["yog.slice".into(), format!("yog-{workspace}.slice"), format!("yog-{workspace}-{root}.slice")]
}
