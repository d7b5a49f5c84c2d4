//! The caller's variables that an agent's commands get, and those that are kept from them.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

use super::error::{Result, bail};
use super::limits::ENVIRONMENT_BYTES;
use super::name::ContextName;
use super::text::quoted;

pub const CONTEXT_VARIABLE: &str = "YOG_CONTEXT";

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Environment(pub BTreeMap<String, String>);

/// A name with one of these between its underscores looks secret.
const SECRET_WORDS: &[&str] = &["KEY", "KEYS", "PASS", "PAT", "AUTH", "AUTHORIZATION", "CREDS", "COOKIE", "DSN", "JWT"];
/// A name with one of these anywhere in it looks secret.
const SECRET_FRAGMENTS: &[&str] = &["SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "APIKEY", "WEBHOOK"];
/// These variables describe the caller's own shell or unit, and would be wrong in another.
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

/// These variables say how the person who started an agent reaches the network. The agent's model calls go the same
/// way.
const NETWORK: [&str; 6] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"];
/// A proxy whose URL has a password is kept under its name with this in front, for model calls alone.
const FOR_MODEL_CALLS: &str = "YOG_MODEL_";

/// git's settings for commands that nobody watches. As config, they leave a command free to name an editor of its own.
const WITHOUT_EDITOR: [(&str, &str); 2] = [("core.editor", "true"), ("sequence.editor", "${GIT_EDITOR:-true}")];
/// git's settings for an agent's commands. Nobody is there to type a password, and the signing keys are out of reach.
const UNATTENDED: [(&str, &str); 5] = [
    ("commit.gpgSign", "false"),
    ("tag.gpgSign", "false"),
    ("tag.forceSignAnnotated", "false"),
    ("core.askPass", ""),
    ("credential.interactive", "false"),
];

fn is_network(name: &str) -> bool {
    NETWORK.contains(&name.to_ascii_uppercase().as_str())
}

impl Environment {
    /// Adds from `own` the few variables that every command needs, or all of them if the caller sent none.
    pub fn completed_by(mut self, own: Self) -> Result<Self> {
        self.validate()?;
        let takes_all = self.0.is_empty();
        for (name, value) in own.0 {
            if takes_all || ["PATH", "HOME", "USER", "LANG"].contains(&name.as_str()) {
                self.0.entry(name).or_insert(value);
            }
        }
        self.unset(CALLERS_OWN);
        Ok(self)
    }

    /// Returns the context that these variables name. A blank one is none.
    pub fn context(&self) -> Result<Option<ContextName>> {
        self.0.get(CONTEXT_VARIABLE).map(|name| name.trim()).filter(|name| !name.is_empty()).map(str::parse).transpose()
    }

    fn set(&mut self, variables: &[(&str, &str)]) {
        self.0.extend(variables.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
    }

    fn unset(&mut self, names: &[&str]) {
        self.0.retain(|name, _| !names.contains(&name.as_str()));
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
        let headers = self.git_header_variables();
        let secret = |name: &String, value: &mut String| {
            // `GIT_CONFIG_KEY_n` holds the name of a setting, which is no secret.
            let by_name = headers.contains(name) || (name_looks_secret(name) && !name.starts_with("GIT_CONFIG_KEY_"));
            let looks_secret = by_name || has_url_password(value) || holds_key(value);
            looks_secret && !allowed.contains(name) && !name.starts_with(FOR_MODEL_CALLS)
        };
        let withheld: Vec<(String, String)> = self.0.extract_if(.., secret).collect();
        for (name, value) in withheld.iter().filter(|(name, _)| is_network(name)) {
            self.0.insert(format!("{FOR_MODEL_CALLS}{name}"), value.clone());
        }
        withheld.into_iter().map(|(name, _)| name).collect()
    }

    /// Returns the names of the variables that give git an extra HTTP header, which usually carries a token.
    fn git_header_variables(&self) -> Vec<String> {
        let settings = self.0.iter().filter(|(_, setting)| setting.to_ascii_lowercase().ends_with(".extraheader"));
        settings.map(|(name, _)| name.replace("_KEY_", "_VALUE_")).collect()
    }

    /// Takes out the proxies that only model calls may use.
    pub fn for_commands(mut self) -> Self {
        self.0.retain(|name, _| !name.starts_with(FOR_MODEL_CALLS));
        self
    }

    /// Takes out git's variables. In yog's own units, those are set for litany.
    pub fn without_git(mut self) -> Self {
        self.0.retain(|name, _| !name.starts_with("GIT_"));
        self
    }

    /// Keeps a command from waiting for ever in an editor or a pager.
    pub fn without_editor(mut self) -> Self {
        self.unset(&["GIT_EDITOR", "GIT_SEQUENCE_EDITOR"]);
        self.set(&[("VISUAL", "true"), ("PAGER", "cat"), ("GIT_PAGER", "cat"), ("MANPAGER", "cat")]);
        self.with_git_settings(&WITHOUT_EDITOR)
    }

    /// Does what [`Self::without_editor`] does, and also turns off password prompts and signing.
    pub fn unattended(mut self) -> Self {
        self.unset(&["GIT_ASKPASS", "SSH_ASKPASS"]);
        self.set(&[("GIT_TERMINAL_PROMPT", "0"), ("SSH_ASKPASS_REQUIRE", "never")]);
        self.without_editor().with_git_settings(&UNATTENDED)
    }

    /// Adds to the settings in `GIT_CONFIG_COUNT`. A pair of which one half was withheld is dropped, since git would
    /// refuse it.
    pub fn with_git_settings(mut self, settings: &[(&str, &str)]) -> Self {
        let count = self.0.remove("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0);
        let mut pairs = Vec::new();
        // The count is the caller's, and may be any number.
        for at in 0..self.0.len().min(count) {
            let key = self.0.remove(&format!("GIT_CONFIG_KEY_{at}"));
            let value = self.0.remove(&format!("GIT_CONFIG_VALUE_{at}"));
            if let (Some(key), Some(value)) = (key, value) {
                pairs.push((key, value));
            }
        }
        pairs.extend(settings.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())));
        self.0.insert("GIT_CONFIG_COUNT".into(), pairs.len().to_string());
        for (at, (key, value)) in pairs.into_iter().enumerate() {
            self.0.insert(format!("GIT_CONFIG_KEY_{at}"), key);
            self.0.insert(format!("GIT_CONFIG_VALUE_{at}"), value);
        }
        self
    }

    /// Returns the variables that say how to reach a provider.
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

/// Whether the value has a URL with a password, such as `postgres://user:password@host`.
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
    fn the_users_git_settings_stay_beside_yogs_own_unless_one_is_secret() {
        let given =
            [("COUNT", "2"), ("KEY_0", "http.extraHeader"), ("VALUE_0", "hush"), ("KEY_1", "a.b"), ("VALUE_1", "c")];
        let mut environment =
            Environment(given.map(|(name, value)| (format!("GIT_CONFIG_{name}"), value.into())).into());
        assert_eq!(environment.withhold_secrets(&[], &[]), ["GIT_CONFIG_VALUE_0"]);
        let Environment(variables) = environment.without_editor();
        let got = ["COUNT", "KEY_0", "VALUE_0", "KEY_1"].map(|name| &variables[&format!("GIT_CONFIG_{name}")]);
        assert_eq!(got, ["3", "a.b", "c", "core.editor"]);
    }

    #[test]
    fn ordinary_variables_pass() {
        for name in ["PATH", "GIT_AUTHOR_NAME", "KEYBOARD", "TOKENIZERS_PARALLELISM", "XAUTHORITY", "PYTHONPATH"] {
            assert!(!withheld(name, "x"), "{name}");
        }
        assert!(!withheld("REMOTE", "ssh://git@example.org:22/a@b"));
    }
}
