//! The subcommands for providers and models.

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Args, Subcommand};

use super::input;
use super::out::{Out, lines, notice};
use super::table::{cell, maybe, table};
use crate::bus::Client;
use crate::model::environment::Environment;
use crate::model::error::Result;
use crate::model::name::{RoleName, WorkspaceName};
use crate::model::options::{AddProvider, Listing, Scope, SetModel};
use crate::model::provider::{AddedProvider, Auth, Effort, Key, ModelSetting, Protocol, Provider, Role};
use crate::model::servers::Preset;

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
        /// How hard the model is to think [default: its own]
        #[arg(long, requires = "model", ignore_case = true)]
        effort: Option<Effort>,
        /// The model's window, such as 32768 or 200k; auto lets yog find it out
        #[arg(long, value_name = "TOKENS", requires = "model", value_parser = window)]
        window: Option<u32>,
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
        /// anthropic, openai, gemini, openrouter, deepseek, mistral, ollama, vllm, llama.cpp, or any name together with --url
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
        /// Send the key as a bearer token, as some gateways want
        #[arg(long)]
        bearer: bool,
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
            Self::Provider(ProviderCommand::Add { name, url, protocol, key_stdin, bearer, only }) => {
                let mut options =
                    AddProvider { url, key: key_stdin.then(read_key).transpose()?, ..AddProvider::default() };
                // A key from the shell goes only where that shell's own tools would send it.
                if let (None, None, Some(preset)) = (&options.key, &options.url, Preset::named(&name))
                    && let Some((_, found)) = from_shell(preset, &client.environment()?)
                {
                    options = found;
                }
                let auth = bearer.then_some(Auth::Bearer).or(options.auth);
                let options = AddProvider { workspace: only.workspace, protocol, auth, ..options };
                out.result(&workspaces.add_provider(&name, options)?, added)
            }
            Self::Provider(ProviderCommand::List(only)) => out.list(workspaces.providers(only.into())?, providers),
            Self::Provider(ProviderCommand::Remove { name, only }) => {
                out.done(&workspaces.remove_provider(&name, only.into())?)
            }
            Self::Model {
                provider: Some(provider),
                model: Some(model),
                role,
                max_output_tokens,
                effort,
                window,
                only,
            } => {
                let options = SetModel { workspace: only.workspace, role, max_output_tokens, effort, window };
                out.result(&workspaces.set_model(&provider, &model, options)?, |setting| {
                    models(std::slice::from_ref(setting))
                })
            }
            Self::Model { only, .. } => out.list(workspaces.models(only.into())?, models),
            Self::Roles(only) => out.list(workspaces.roles(only.into())?, roles),
        })
    }
}

/// Finds the key and the URL that a provider's own tools would take from `environment`. Also returns the name of the
/// variable that held the key.
pub fn from_shell(preset: &Preset, environment: &Environment) -> Option<(&'static str, AddProvider)> {
    let variable = |name: &str| environment.0.get(name).filter(|value| !value.is_empty()).cloned();
    let (source, key, auth) =
        preset.key_variables.iter().find_map(|(name, auth)| Some((*name, variable(name)?, *auth)))?;
    let url = preset.url_variable.and_then(variable);
    Some((source, AddProvider { key: Some(Key(key)), url, auth, ..AddProvider::default() }))
}

/// Parses a number of tokens such as 32768, 32k or 1M. `auto` gives 0, which means that no window is set.
fn window(text: &str) -> Result<u32, &'static str> {
    const USAGE: &str = "give tokens, such as 32768 or 200k, or auto";
    let text = text.trim().to_lowercase().replace([',', '_'], "");
    if text == "auto" {
        return Ok(0);
    }
    let (number, suffix) = text.split_at(text.find(['k', 'm']).unwrap_or(text.len()));
    let unit = match suffix {
        "" => 1,
        "k" => 1000,
        "m" => 1_000_000,
        _ => return Err(USAGE),
    };
    number.parse::<u32>().ok().and_then(|number| number.checked_mul(unit)).ok_or(USAGE)
}

pub fn read_key() -> Result<Key> {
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
    let row = |Provider { name, workspace, url, protocol, key_file, .. }: &Provider| {
        [cell(name), all_or(workspace.as_ref()), cell(protocol), maybe(key_file.as_ref().map(|_| "stored")), cell(url)]
    };
    table(
        ["PROVIDER", "WORKSPACE", "PROTOCOL", "KEY", "URL"],
        providers.iter().map(row),
        "No providers. See: yog provider add --help",
    )
}

fn models(settings: &[ModelSetting]) -> String {
    let row = |ModelSetting { workspace, role, choice, window }: &ModelSetting| {
        [
            all_or(workspace.as_ref()),
            all_or(role.as_ref()),
            cell(&choice.provider),
            maybe(choice.max_output_tokens),
            maybe(*window),
            maybe(choice.effort),
            cell(&choice.model),
        ]
    };
    table(
        ["WORKSPACE", "ROLE", "PROVIDER", "OUTPUT LIMIT", "WINDOW", "EFFORT", "MODEL"],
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
