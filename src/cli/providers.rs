//! The subcommands for providers and models.

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Args, Subcommand};

use super::input;
use super::out::{Out, lines, notice};
use super::table::{cell, maybe, table};
use crate::bus::Client;
use crate::model::error::Result;
use crate::model::name::{RoleName, WorkspaceName};
use crate::model::options::{AddProvider, Listing, Scope, SetModel};
use crate::model::provider::{AddedProvider, Key, ModelSetting, Preset, Protocol, Provider, Role};

const ADD_EXAMPLES: &str = "\
Examples:
  yog provider add anthropic                  takes the key from ANTHROPIC_API_KEY
  pass show openai | yog provider add openai --key-stdin
  yog provider add ollama
  yog provider add local --url http://localhost:8080/v1";

#[derive(Args)]
pub struct Only {
    /// For this workspace only
    #[arg(short, long)]
    workspace: Option<WorkspaceName>,
}

impl From<Only> for Listing {
    fn from(Only { workspace }: Only) -> Self {
        Self { workspace, ..Self::default() }
    }
}

impl From<Only> for Scope {
    fn from(Only { workspace }: Only) -> Self {
        Self { workspace }
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Add, list and remove model providers
    #[command(subcommand)]
    Provider(ProviderCommand),
    /// Choose the model that agents use; without arguments, show the choices
    Model {
        #[arg(requires = "model")]
        provider: Option<String>,
        model: Option<String>,
        /// For this role only, such as worker or compactor
        #[arg(long, requires = "model")]
        role: Option<RoleName>,
        /// The longest reply that the model may give
        #[arg(long, value_name = "N", requires = "model")]
        max_output_tokens: Option<u32>,
        #[command(flatten)]
        only: Only,
    },
    /// Show a workspace's roles, with their models and tools
    Roles(Only),
}

#[derive(Subcommand)]
pub enum ProviderCommand {
    /// Add a provider, or change one
    #[command(after_help = ADD_EXAMPLES)]
    Add {
        /// anthropic, openai, mistral, ollama, or any name together with --url
        name: String,
        /// Where the provider's API is
        #[arg(long)]
        url: Option<String>,
        /// What it speaks [default: its own, or openai_chat]
        #[arg(long)]
        protocol: Option<Protocol>,
        /// Read the key from standard input
        #[arg(long)]
        key_stdin: bool,
        #[command(flatten)]
        only: Only,
    },
    /// List the providers
    List(Only),
    /// Remove a provider and its key
    Remove {
        name: String,
        #[command(flatten)]
        only: Only,
    },
}

impl Command {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let workspaces = client.workspaces();
        Ok(match self {
            Self::Provider(ProviderCommand::Add { name, mut url, protocol, key_stdin, only }) => {
                let mut key = key_stdin.then(read_key).transpose()?;
                // A key from the shell goes only where that shell's own tools would send it.
                if let (None, None, Some((key_variable, url_variable))) =
                    (&key, &url, Preset::named(&name.parse()?).and_then(|preset| preset.variables))
                {
                    let mut variables = client.environment()?.0;
                    variables.retain(|_, value| !value.is_empty());
                    key = variables.remove(key_variable).map(Key);
                    url = variables.remove(url_variable).filter(|_| key.is_some());
                }
                let options = AddProvider { workspace: only.workspace, url, protocol, key };
                out.result(&workspaces.add_provider(&name, options)?, added)
            }
            Self::Provider(ProviderCommand::List(only)) => out.list(workspaces.providers(only.into())?, providers),
            Self::Provider(ProviderCommand::Remove { name, only }) => {
                out.done(&workspaces.remove_provider(&name, only.into())?)
            }
            Self::Model { provider: Some(provider), model: Some(model), role, max_output_tokens, only } => {
                let options = SetModel { workspace: only.workspace, role, max_output_tokens };
                out.result(&workspaces.set_model(&provider, &model, options)?, |setting| {
                    models(std::slice::from_ref(setting))
                })
            }
            Self::Model { only, .. } => out.list(workspaces.models(only.into())?, models),
            Self::Roles(only) => out.list(workspaces.roles(only.into())?, roles),
        })
    }
}

fn read_key() -> Result<Key> {
    if std::io::stdin().is_terminal() {
        notice("paste the key, then press Enter and Ctrl-D");
    }
    input::text("-").map(Key)
}

fn added(AddedProvider { provider, model }: &AddedProvider) -> String {
    let Provider { name, url, protocol, key_file, .. } = provider;
    let key = key_file.as_ref().map(|file| format!("Its key is in {}", file.display()));
    let next = match model {
        Some(model) => format!("Agents use {model}; to change that: yog model {name} MODEL"),
        None => format!("To use it: yog model {name} MODEL"),
    };
    lines([format!("Added {name}: {protocol} at {url}")].into_iter().chain(key).chain([next]))
}

fn all_or(one: Option<impl ToString>) -> super::table::Cell {
    cell(one.map_or("all".into(), |one| one.to_string()))
}

fn providers(providers: &[Provider]) -> String {
    let row = |Provider { name, workspace, url, protocol, key_file }: &Provider| {
        [cell(name), all_or(workspace.as_ref()), cell(protocol), maybe(key_file.as_ref().map(|_| "stored")), cell(url)]
    };
    table(
        ["PROVIDER", "WORKSPACE", "PROTOCOL", "KEY", "URL"],
        providers.iter().map(row),
        "No providers. See: yog provider add --help",
    )
}

fn models(settings: &[ModelSetting]) -> String {
    let row = |ModelSetting { workspace, role, choice }: &ModelSetting| {
        [
            all_or(workspace.as_ref()),
            all_or(role.as_ref()),
            cell(&choice.provider),
            maybe(choice.max_output_tokens),
            cell(&choice.model),
        ]
    };
    table(
        ["WORKSPACE", "ROLE", "PROVIDER", "OUTPUT LIMIT", "MODEL"],
        settings.iter().map(row),
        "No model is chosen. Run: yog model PROVIDER MODEL",
    )
}

fn roles(roles: &[Role]) -> String {
    let row = |Role { role, choice, tools }: &Role| {
        [cell(role), cell(&choice.provider), cell(&choice.model), cell(tools.join(" "))]
    };
    table(["ROLE", "PROVIDER", "MODEL", "TOOLS"], roles.iter().map(row), "No roles.")
}
