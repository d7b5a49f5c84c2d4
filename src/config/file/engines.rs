//! The settings for agent programs, and for the user's MCP servers.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

use super::section;
use super::values::{Location, Span, Word};
use crate::model::mcp::{Server, Transport};
use crate::model::name::{EngineName, ServerName};
use crate::model::provider::Protocol;

/// Changes to a program that yog has a profile for, or all that yog knows of another.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EngineConfig {
    #[serde(deserialize_with = "words")]
    pub command: Vec<String>,
    pub model: Option<String>,
    /// The protocol of its model calls. With one, they pass through yog.
    pub protocol: Option<Word<Protocol>>,
    #[serde(alias = "environment", deserialize_with = "section")]
    pub env: BTreeMap<String, String>,
    /// The folders that the program itself may write, beside the agent's directory.
    #[serde(deserialize_with = "section")]
    pub write: Vec<Location>,
}

/// Reads an engine's name in any letter case.
pub(super) fn engine_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<EngineName>, D::Error> {
    let name = Option::<String>::deserialize(deserializer)?;
    name.map(|name| name.to_lowercase().parse().map_err(serde::de::Error::custom)).transpose()
}

/// Reads a command as a list of words, or as one line that is split at blanks. No shell reads it.
fn words<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    struct Words;
    impl<'de> serde::de::Visitor<'de> for Words {
        type Value = Vec<String>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a command, as a line or as a list of words")
        }

        fn visit_str<E: serde::de::Error>(self, line: &str) -> Result<Self::Value, E> {
            if line.contains(['"', '\'']) {
                return Err(E::custom(
                    "no shell reads this command; write it as a list, such as [tool, \"two words\"]",
                ));
            }
            Ok(line.split_whitespace().map(str::to_owned).collect())
        }

        fn visit_seq<A: serde::de::SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
            Vec::deserialize(serde::de::value::SeqAccessDeserializer::new(list))
        }
    }
    deserializer.deserialize_any(Words)
}

/// A server with the keys that other MCP clients use too, so that its own instructions can be followed.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenServer {
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(deserialize_with = "words")]
    command: Vec<String>,
    #[serde(deserialize_with = "section")]
    args: Vec<String>,
    #[serde(deserialize_with = "section")]
    env: BTreeMap<String, String>,
    url: Option<String>,
    #[serde(deserialize_with = "section")]
    headers: BTreeMap<String, String>,
    timeout: Option<Span>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "WrittenServer")]
pub struct ServerConfig(pub Server);

impl TryFrom<WrittenServer> for ServerConfig {
    type Error = &'static str;

    fn try_from(written: WrittenServer) -> Result<Self, Self::Error> {
        let WrittenServer { kind, command, args, env, url, headers, timeout } = written;
        if kind.is_some_and(|kind| kind.eq_ignore_ascii_case("sse")) {
            return Err(
                "yog does not speak MCP's older SSE transport; give the server's HTTP address, which often ends in /mcp",
            );
        }
        let transport = match (command.is_empty(), url) {
            (false, None) if headers.is_empty() => {
                Transport::Stdio { command: [command, args].concat(), environment: env }
            }
            (true, Some(url)) if args.is_empty() && env.is_empty() => Transport::Http { url, headers },
            _ => return Err("an MCP server has either a `command` with `args` and `env`, or a `url` with `headers`"),
        };
        Ok(Self(Server { transport, timeout: timeout.map(|span| span.0) }))
    }
}

/// Reads a repository's `.mcp.json`. Comments, and other clients' own keys, are passed over.
pub fn servers_in_json(json: &[u8]) -> Result<BTreeMap<ServerName, Server>, String> {
    #[derive(Deserialize)]
    struct File {
        #[serde(rename = "mcpServers")]
        servers: BTreeMap<ServerName, serde_json::Map<String, serde_json::Value>>,
    }
    let mut text = encoding_rs::UTF_8.decode(json).0.into_owned();
    json_strip_comments::strip(&mut text).map_err(|wrong| wrong.to_string())?;
    let file: File = serde_json::from_str(&text).map_err(|wrong| wrong.to_string())?;
    let mut servers = BTreeMap::new();
    for (name, mut keys) in file.servers {
        if keys.get("disabled").is_some_and(|disabled| disabled == true) {
            continue;
        }
        keys.retain(|key, _| ["type", "command", "args", "env", "url", "headers"].contains(&key.as_str()));
        // Other clients take the command as one word, even with a blank in it.
        if let Some(command) = keys.get_mut("command").filter(|command| command.is_string()) {
            *command = serde_json::json!([command]);
        }
        let ServerConfig(server) = serde_json::from_value(keys.into()).map_err(|wrong| format!("{name}: {wrong}"))?;
        servers.insert(name, server);
    }
    Ok(servers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repositorys_file_may_have_comments_and_cannot_exhaust_the_stack() {
        let typed =
            "\u{feff}// Ours\r\n{\"mcpServers\": {\"docs\": {\"url\": \"https://example.org/mcp\", \"note\": 1},}}";
        let servers = servers_in_json(typed.as_bytes()).unwrap();
        assert_eq!(Vec::from_iter(servers.values().map(|own| own.transport.described())), ["https://example.org/mcp"]);
        let deep = format!("{{\"mcpServers\": {{\"docs\": {{\"args\": {}", "[".repeat(200_000));
        assert!(servers_in_json(deep.as_bytes()).unwrap_err().contains("recursion limit"));
    }
}
