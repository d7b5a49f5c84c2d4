//! Each method's `a{sv}` options. Every action also takes `request_id`.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::agent::State;
use super::environment::Environment;
use super::handle::Handle;
use super::name::{AgentName, ProviderName, RoleName, WorkspaceName};
use super::provider::{Key, Protocol};

macro_rules! options {
    ($($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty),* $(,)? })+) => {$(
        $(#[$meta])*
        #[derive(Debug, Clone, Default, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name { $($(#[$doc])* pub $field: $type),* }
    )+};
}

options! {
    /// For a method that has no options.
    Plain {}

    /// For a method that works on one workspace, or on what all of them share.
    Scope { workspace: Option<WorkspaceName> }

    Start {
        workspace: Option<WorkspaceName>,
        directory: Option<PathBuf>,
        /// Absent: a worktree only when another agent is running in the directory.
        worktree: Option<bool>,
        name: Option<AgentName>,
        role: Option<RoleName>,
        provider: Option<ProviderName>,
        model: Option<String>,
        environment: Option<Environment>,
        /// Variables to let through although they look secret.
        allow_env: Vec<String>,
    }

    List {
        workspace: Option<WorkspaceName>,
        /// Only agents that work in, or were started from, this directory or one below it.
        directory: Option<PathBuf>,
        state: Option<State>,
        limit: Option<u32>,
        after: Option<Handle>,
    }

    Transcript {
        /// Parts, or whole entries, to show uncut.
        expand: Vec<String>,
        full: bool,
        limit: Option<u32>,
        after: Option<String>,
    }

    Ops {
        agent: Option<String>,
        verb: Option<String>,
        failed: bool,
        limit: Option<u32>,
        after: Option<String>,
    }

    AddProvider {
        workspace: Option<WorkspaceName>,
        url: Option<String>,
        protocol: Option<Protocol>,
        key: Option<Key>,
    }

    SetModel {
        workspace: Option<WorkspaceName>,
        role: Option<RoleName>,
        max_output_tokens: Option<u32>,
    }
}
