//! The user's MCP servers: how one is reached, and what its tools are called.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::error::{Result, bail};
use super::name::{KeyName, ServerName};
use super::text::{clip, head, shell_word};

/// What stands between a server's name and a tool's. No tool of yog's own has it.
const JOINT: &str = "__";
/// Providers take names of 64 characters, and a program puts up to ten before each.
const NAME_BYTES: usize = 54;
const DESCRIPTION_BYTES: usize = 4096;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Server {
    pub transport: Transport,
    /// How long it has to start, and to answer one call.
    pub timeout: Option<Duration>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Transport {
    Stdio { command: Vec<String>, environment: BTreeMap<String, String> },
    Http { url: String, headers: BTreeMap<String, String> },
}

/// Where the value of a `${NAME}` would go.
#[derive(Clone, Copy, PartialEq)]
pub enum Exposure {
    /// Into a command line, which every process can read.
    Public,
    Private,
}

impl Transport {
    /// Replaces each `${NAME}` and `${NAME:-default}` with what `value_of` gives.
    pub fn expanded(&self, value_of: impl Fn(&KeyName, Exposure) -> Result<Option<String>>) -> Result<Self> {
        let private = |text: &String| expand(text, |name| value_of(name, Exposure::Private));
        let values = |map: &BTreeMap<String, String>| -> Result<_> {
            map.iter().map(|(name, value)| Ok((name.clone(), private(value)?))).collect()
        };
        Ok(match self {
            Self::Stdio { command, environment } => {
                let words = command.iter().map(|word| expand(word, |name| value_of(name, Exposure::Public)));
                Self::Stdio { command: words.collect::<Result<_>>()?, environment: values(environment)? }
            }
            Self::Http { url, headers } => Self::Http { url: private(url)?, headers: values(headers)? },
        })
    }

    /// Shows all that decides what runs and what is sent, on one line.
    pub fn described(&self) -> String {
        let words: Vec<String> = match self {
            Self::Stdio { command, environment } => {
                let variables = environment.iter().map(|(name, value)| format!("{name}={}", shell_word(value)));
                variables.chain(command.iter().map(|word| shell_word(word))).collect()
            }
            Self::Http { url, headers } => {
                let headers = headers.iter().map(|(name, value)| shell_word(&format!("{name}: {value}")));
                [url.clone()].into_iter().chain(headers).collect()
            }
        };
        words.join(" ")
    }
}

fn expand(text: &str, value_of: impl Fn(&KeyName) -> Result<Option<String>>) -> Result<String> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, opened)) = rest.split_once("${")
        && let Some((inside, after)) = opened.split_once('}')
    {
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        let Some(value) = value_of(&name.parse()?)?.or(default.map(str::to_owned)) else {
            bail!(NotEnabled, "there is no key {name}; pipe it into `yog mcp key {name}`");
        };
        expanded += before;
        expanded += &value;
        rest = after;
    }
    Ok(expanded + rest)
}

/// A tool as a model is offered it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Declaration {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

impl Declaration {
    /// Declares a server's tool in a form that every provider takes. One that a provider refused would fail each of
    /// the agent's model calls.
    pub fn of_server(server: &ServerName, tool: &str, description: &str, mut schema: Value) -> Self {
        if !schema.is_object() {
            schema = json!({});
        }
        if let Some(top) = schema.as_object_mut() {
            top.retain(|key, _| !["$schema", "allOf", "anyOf", "enum", "not", "oneOf"].contains(&key.as_str()));
            top.retain(|key, value| key != "required" || value.is_array());
        }
        schema["type"] = "object".into();
        if !schema["properties"].is_object() {
            schema["properties"] = json!({});
        }
        Self { name: tool_name(server, tool), description: clip(description, DESCRIPTION_BYTES).into_owned(), schema }
    }
}

/// Returns the name under which a model is offered a server's tool. One that has to be changed gets a digest, so that
/// two stay apart.
fn tool_name(server: &ServerName, tool: &str) -> String {
    let whole = format!("{server}{JOINT}{tool}");
    let plain = whole.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if plain == whole && whole.len() <= NAME_BYTES {
        return whole;
    }
    format!("{}_{:.6x}", head(&plain, NAME_BYTES - 7), Sha256::digest(tool))
}

/// Returns the server that a tool's name belongs to, if it is a server's tool.
pub fn server_of(tool: &str) -> Option<ServerName> {
    tool.split_once(JOINT)?.0.parse().ok()
}

/// One line of McpServers.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ServerRecord {
    pub name: ServerName,
    /// The file that names it.
    pub file: PathBuf,
    /// Its command with its variables, or its URL with its headers. No key is filled in.
    pub reached_by: String,
    /// Whether agents get its tools.
    pub allowed: bool,
    /// For a repository's file, the digest of its content. AllowMcp takes it.
    pub digest: Option<String>,
    /// Why it cannot start, if that is known without starting it.
    pub problem: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tools_name_fits_every_provider_and_stays_apart_from_its_neighbours() {
        let server = "docs".parse().unwrap();
        assert_eq!(tool_name(&server, "find_page"), "docs__find_page");
        let long = "x".repeat(200);
        let names = ["a.b", "a/b", "é", &long, &format!("{long}y")].map(|tool| tool_name(&server, tool));
        for (at, name) in names.iter().enumerate() {
            assert!(name.len() <= NAME_BYTES && name.is_ascii() && !name.contains(['.', '/']), "{name}");
            assert_eq!(server_of(name).as_ref(), Some(&server));
            assert!(!names[..at].contains(name), "{name}");
        }
        assert_eq!(server_of("read_tool_output"), None);
    }

    #[test]
    fn a_key_is_filled_in_once_and_a_missing_one_is_named() {
        let value_of = |name: &KeyName| Ok((name.as_str() == "TOKEN").then(|| "${OTHER}".to_owned()));
        assert_eq!(expand("a ${TOKEN} ${PORT:-80} $HOME ${", value_of).unwrap(), "a ${OTHER} 80 $HOME ${");
        assert!(expand("${OTHER}", value_of).unwrap_err().message.contains("yog mcp key OTHER"));
    }
}
