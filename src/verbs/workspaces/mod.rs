//! The verbs on workspaces, and on their providers, models and configs.

pub mod configs;
pub mod create;
pub mod delete;
pub mod engines;
pub mod models;
pub mod prepare;
pub mod providers;
