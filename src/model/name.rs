//! Names that end up in paths, refs and unit names, checked once on the way in.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::error::{Error, Result, bail};
use super::text::{inert, quoted};
use super::time::Usec;

/// Declares a string type whose every value has passed `$check`.
macro_rules! checked_name {
    ($(#[$meta:meta])* $name:ident, $check:expr) => {
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = Error;

            fn try_from(text: String) -> Result<Self> {
                $check(&text)?;
                Ok(Self(text))
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

checked_name!(WorkspaceName, |text| require_word("workspace", text));
checked_name!(
    /// The name of one of a workspace's configs. litany keeps it on the branch `config/<name>`.
    ConfigName,
    |text| require_word("config", text)
);
checked_name!(ProviderName, |text| require_word("provider", text));
checked_name!(EngineName, |text| require_word("engine", text));
checked_name!(
    /// The name of one of the user's MCP servers. The names of its tools begin with it.
    ServerName,
    |text: &str| {
        let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
        let has_plain_ends = text.starts_with(|c: char| c.is_ascii_alphabetic()) && !text.ends_with('_');
        if !is_plain || !has_plain_ends || text.len() > 24 || text.contains("__") {
            bail!(
                InvalidArgs,
                "{} is not a valid name for an MCP server; use up to 24 letters, digits, '-' and single '_', starting \
                 with a letter",
                quoted(text)
            );
        }
        Ok(())
    }
);
checked_name!(
    /// The name of a key for MCP servers, as it stands in `${NAME}`.
    KeyName,
    |text: &str| {
        if text.is_empty() || text.len() > 64 || !text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            bail!(InvalidArgs, "{} is not a valid key name; use letters, digits and '_', as in GITHUB_TOKEN", quoted(text));
        }
        Ok(())
    }
);
checked_name!(
    /// A role of litany's, such as `worker` or `compactor`.
    RoleName,
    |text| require_word("role", text)
);
checked_name!(
    /// A name that the operator chooses for an agent.
    AgentName,
    |text: &str| {
        if text.split('-').next().is_some_and(is_timestamp) {
            bail!(InvalidArgs, "the name {} starts like an agent id; choose another", quoted(text));
        }
        require_word("agent", text)
    }
);
checked_name!(
    /// litany's id: `YYYYMMDDTHHMMSSZ-<8 hex>`, with one more such pair for each generation.
    AgentId,
    |text: &str| {
        let parts: Vec<&str> = text.split('-').collect();
        let is_pair = |pair: &[&str]| {
            matches!(pair, [time, hex] if is_timestamp(time) && hex.len() == 8 && hex.bytes().all(|b| b.is_ascii_hexdigit()))
        };
        if !parts.chunks(2).all(is_pair) {
            bail!(InvalidArgs, "{} is not an agent id", quoted(text));
        }
        Ok(())
    }
);

checked_name!(
    /// balls' name for a task, such as `bl-1a2b`.
    TaskId,
    |text: &str| {
        let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
        if !is_plain || text.len() > 64 || !text.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            bail!(InvalidArgs, "{} is not a task's id; `yog board` shows them, like bl-1a2b", quoted(text));
        }
        Ok(())
    }
);

checked_name!(
    /// The value of `YOG_CONTEXT`, which names the shell or the script that something was started from.
    ContextName,
    |text: &str| {
        if text.is_empty() || text.len() > 64 || text.trim() != text || inert(text) != text || text.contains(['\n', '\t']) {
            bail!(InvalidArgs, "{} is not a valid context; set YOG_CONTEXT to one line of up to 64 bytes", quoted(text));
        }
        Ok(())
    }
);

impl WorkspaceName {
    /// The workspace that every verb uses unless it is given another.
    pub fn home() -> Self {
        Self("home".into())
    }
}

impl EngineName {
    /// The engine that is linked into yog. Every other one is a program.
    pub fn built_in() -> Self {
        Self("litany".into())
    }
}

impl Default for ConfigName {
    fn default() -> Self {
        Self("default".into())
    }
}

impl RoleName {
    /// The role of an agent that was started without one.
    pub fn worker() -> Self {
        Self("worker".into())
    }

    /// The role whose model writes summaries, if it has one of its own.
    pub fn compactor() -> Self {
        Self("compactor".into())
    }
}

impl AgentId {
    const GENERATION_LEN: usize = "YYYYMMDDTHHMMSSZ-01234567".len();

    /// Makes an id of litany's form for a root agent that is made at `time`.
    pub fn at(time: jiff::Timestamp) -> Self {
        Self(format!("{}-{:08x}", time.strftime("%Y%m%dT%H%M%SZ"), time.subsec_nanosecond()))
    }

    pub fn parent(&self) -> Option<Self> {
        let end = self.0.len().checked_sub(Self::GENERATION_LEN + 1)?;
        Some(Self(self.0[..end].to_owned()))
    }

    pub fn root(&self) -> Self {
        Self(self.0[..Self::GENERATION_LEN].to_owned())
    }

    /// Whether this is `top`, or one of its descendants.
    pub fn is_within(&self, top: &Self) -> bool {
        self.0.starts_with(&top.0)
    }

    /// Returns when litany made the agent. The id's hex digits are the nanoseconds.
    pub fn created(&self) -> Option<Usec> {
        let (time, nanos) = self.0[self.0.len() - Self::GENERATION_LEN..].split_once("Z-")?;
        let second = jiff::civil::DateTime::strptime("%Y%m%dT%H%M%S", time).ok()?;
        let second = jiff::tz::Offset::UTC.to_timestamp(second).ok()?;
        let micros = i64::from_str_radix(nanos, 16).ok()? / 1000 % 1_000_000;
        Some(Usec(second.as_microsecond() + micros))
    }
}

fn is_timestamp(text: &str) -> bool {
    text.len() == 16
        && text.bytes().enumerate().all(|(at, byte)| match at {
            8 => byte == b'T',
            15 => byte == b'Z',
            _ => byte.is_ascii_digit(),
        })
}

fn require_word(what: &str, text: &str) -> Result<()> {
    let valid = text.len() <= 48
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'))
        && !text.contains("..")
        && !text.ends_with('.')
        && !text.ends_with(".lock");
    if !valid {
        bail!(
            InvalidArgs,
            "{} is not a valid {what} name; use up to 48 letters, digits, '-', '_' and '.', starting with a letter or digit",
            quoted(text)
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_knows_its_parent_and_its_time() {
        let child: AgentId = "20260101T000000Z-00000001-20260102T000001Z-000007d0".parse().unwrap();
        let root = child.parent().unwrap();
        assert_eq!(root.as_str(), "20260101T000000Z-00000001");
        assert_eq!(root.parent(), None);
        assert_eq!(child.created().unwrap().0, 1_767_312_001_000_002);
    }

    #[test]
    fn a_name_cannot_leave_its_folder() {
        for bad in ["", "..", "a/b", ".hidden", "-flag", "a b", "a\n", "a..b"] {
            assert!(bad.parse::<WorkspaceName>().is_err(), "{bad:?}");
        }
        assert!("my-work_2.0".parse::<WorkspaceName>().is_ok());
    }
}
