//! The verbs on jobs. An agent's tools and the operator's calls use the same ones.

pub mod read;
pub mod run;
pub mod terminal;
