//! The caller's variables that an agent's commands get, and those that are kept from them.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

use super::error::{Result, bail};
use super::limits::ENVIRONMENT_BYTES;
use super::text::quoted;

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Environment(pub BTreeMap<String, String>);

/// A name with one of these between its underscores looks secret.
const SECRET_WORDS: &[&str] = &["KEY", "KEYS", "PASS", "PAT", "AUTH", "AUTHORIZATION", "CREDS", "COOKIE", "DSN", "JWT"];
/// So does a name with one of these anywhere in it.
const SECRET_FRAGMENTS: &[&str] = &["SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "APIKEY", "WEBHOOK"];
/// These describe the caller's own shell or unit, and would be wrong in another.
const CALLERS_OWN: &[&str] = &[
    "_",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "MALLOC_ARENA_MAX",
    "MALLOC_MMAP_THRESHOLD_",
    "MANAGERPID",
    "NOTIFY_SOCKET",
    "SYSTEMD_EXEC_PID",
    "WATCHDOG_PID",
    "WATCHDOG_USEC",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_WORK_TREE",
];

/// How the person who started an agent reaches the network. Its model calls go the same way.
const NETWORK: [&str; 6] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"];
/// A proxy whose URL has a password is kept under its name with this in front, for model calls alone.
const FOR_MODEL_CALLS: &str = "YOG_MODEL_";

fn is_network(name: &str) -> bool {
    NETWORK.contains(&name.to_ascii_uppercase().as_str())
}

impl Environment {
    /// A caller's variables with the few that every command needs, or all of `own` if the caller sent none.
    pub fn completed_by(mut self, own: Self) -> Result<Self> {
        self.validate()?;
        let all = self.0.is_empty();
        for (name, value) in
            own.0.into_iter().filter(|(name, _)| all || ["PATH", "HOME", "USER", "LANG"].contains(&name.as_str()))
        {
            self.0.entry(name).or_insert(value);
        }
        self.0.retain(|name, _| !CALLERS_OWN.contains(&name.as_str()));
        Ok(self)
    }

    fn validate(&self) -> Result<()> {
        if let Some(name) = self.0.keys().find(|name| name.is_empty() || name.contains('=')) {
            bail!(InvalidArgs, "{} is not the name of an environment variable", quoted(name));
        }
        let bytes: usize = self.0.iter().map(|(name, value)| name.len() + value.len()).sum();
        if bytes > ENVIRONMENT_BYTES {
            bail!(LimitExceeded, "the environment is {bytes} bytes, over the limit of {ENVIRONMENT_BYTES}");
        }
        Ok(())
    }

    /// Takes out whatever looks secret or holds one of `keys`, unless it is `allowed`, and returns those names.
    pub fn withhold_secrets(&mut self, allowed: &[String], keys: &[String]) -> Vec<String> {
        self.0.retain(|name, _| !CALLERS_OWN.contains(&name.as_str()) && !name.starts_with("LITANY_"));
        let holds_key = |value: &str| keys.iter().any(|key| key.len() >= 8 && value.contains(key.as_str()));
        let secret = |name: &String, value: &mut String| {
            let looks_secret = name_looks_secret(name) || has_url_password(value) || holds_key(value);
            looks_secret && !allowed.contains(name) && !name.starts_with(FOR_MODEL_CALLS)
        };
        let withheld: Vec<(String, String)> = self.0.extract_if(.., secret).collect();
        for (name, value) in withheld.iter().filter(|(name, _)| is_network(name)) {
            self.0.insert(format!("{FOR_MODEL_CALLS}{name}"), value.clone());
        }
        withheld.into_iter().map(|(name, _)| name).collect()
    }

    /// Takes out the proxies that only model calls may use.
    pub fn for_commands(mut self) -> Self {
        self.0.retain(|name, _| !name.starts_with(FOR_MODEL_CALLS));
        self
    }

    /// The variables that say how to reach a provider.
    pub fn for_model_calls(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.0.iter().map(|(name, value)| (name.trim_start_matches(FOR_MODEL_CALLS), value.as_str()));
        all.filter(|(name, _)| is_network(name))
    }
}

fn name_looks_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    SECRET_FRAGMENTS.iter().any(|fragment| name.contains(fragment))
        || name.ends_with("_PWD")
        || name.split(['_', '-', '.']).any(|word| SECRET_WORDS.contains(&word) || word.ends_with("TOKEN"))
}

/// `postgres://user:password@host`
fn has_url_password(value: &str) -> bool {
    value.split("://").skip(1).any(|rest| {
        let authority = rest.split(['/', ' ']).next().unwrap_or(rest);
        authority.rsplit_once('@').is_some_and(|(user, _)| user.contains(':'))
    })
}

impl<'de> Deserialize<'de> for Environment {
    /// Takes a map, or a list of `NAME=value` as systemd's own methods do.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a map of strings (a{{ss}}) or a list of NAME=value (as)")]
        enum Form {
            Map(BTreeMap<String, String>),
            List(Vec<String>),
        }
        let split = |entry: &String| match entry.split_once('=') {
            Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
            None => Err(serde::de::Error::custom("an entry has no '='; write NAME=value")),
        };
        match Form::deserialize(deserializer)? {
            Form::Map(map) => Ok(Self(map)),
            Form::List(list) => list.iter().map(split).collect::<Result<_, _>>().map(Self),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn withheld(name: &str, value: &str) -> bool {
        let mut environment = Environment([(name.to_owned(), value.to_owned())].into());
        !environment.withhold_secrets(&[], &["sk-stored-key".into()]).is_empty()
    }

    #[test]
    fn secrets_are_withheld_by_name_or_by_value() {
        for name in
            ["ANTHROPIC_API_KEY", "GH_TOKEN", "npm_config__authToken", "PGPASSWORD", "SSH_AUTH_SOCK", "MYSQL_PWD"]
        {
            assert!(withheld(name, "x"), "{name}");
        }
        assert!(withheld("DATABASE_URL", "postgres://app:hunter2@db/app"));
        assert!(withheld("HEADER", "Bearer sk-stored-key"));
    }

    #[test]
    fn ordinary_variables_pass() {
        for name in ["PATH", "GIT_AUTHOR_NAME", "KEYBOARD", "TOKENIZERS_PARALLELISM", "XAUTHORITY", "PYTHONPATH"] {
            assert!(!withheld(name, "x"), "{name}");
        }
        assert!(!withheld("REMOTE", "ssh://git@example.org:22/a@b"));
    }
}
