//! Who may use the web view: the one-time code, and the secrets that browsers get for it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::handle::Handle;
use super::time::Usec;

pub const CODE_LIFE: Duration = Duration::from_secs(300);
const SECRET_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);

/// What OpenWeb returns.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Invitation {
    pub url: String,
    pub port: u16,
    /// It is never stored, so a repeat of the request lacks it.
    pub code: Option<String>,
    pub expires_usec: Usec,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

/// What is kept while the web view is on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Access {
    pub port: u16,
    code: Option<Credential>,
    secrets: Vec<Credential>,
}

/// A code or a secret, of which only the digest is kept. So the time that a comparison takes tells nothing either.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Credential {
    sha256: String,
    until: Usec,
}

impl Credential {
    fn new(text: &str, until: Usec) -> Self {
        Self { sha256: format!("{:x}", Sha256::digest(text)), until }
    }

    fn is(&self, text: &str, now: Usec) -> bool {
        now < self.until && self.sha256 == Self::new(text, now).sha256
    }
}

impl Access {
    pub fn new(port: u16) -> Self {
        Self { port, code: None, secrets: Vec::new() }
    }

    /// Makes a new code, in place of any other.
    ///
    /// It has 56 bits, so it needs no limit on wrong tries, with which an agent could keep the operator out.
    pub fn invite(&mut self, now: Usec, mut random: impl FnMut() -> u64) -> Invitation {
        let code = format!("{}{}", Handle::draw(&mut random), Handle::draw(&mut random));
        let expires_usec = now.after(CODE_LIFE);
        self.code = Some(Credential::new(&code, expires_usec));
        Invitation {
            // An agent's server could answer to `localhost` at another address.
            url: format!("http://127.0.0.1:{}/", self.port),
            port: self.port,
            code: Some([&code[..4], &code[4..8], &code[8..]].join("-")),
            expires_usec,
            notices: Vec::new(),
        }
    }

    /// Whether this is the code, in either letter case and with any dashes or blanks.
    pub fn has_code(&self, typed: &str, now: Usec) -> bool {
        let typed = typed.replace(|c: char| !c.is_ascii_alphanumeric(), "").to_ascii_uppercase();
        self.code.as_ref().is_some_and(|code| code.is(&typed, now))
    }

    /// Uses the code up, and returns a new secret for it.
    pub fn sign_in(&mut self, typed: &str, now: Usec, mut random: impl FnMut() -> u64) -> Option<String> {
        if !self.has_code(typed, now) {
            return None;
        }
        let secret = String::from_iter((0..4).map(|_| format!("{:016x}", random())));
        self.code = None;
        self.secrets.retain(|known| now < known.until);
        self.secrets.push(Credential::new(&secret, now.after(SECRET_LIFE)));
        Some(secret)
    }

    pub fn has_secret(&self, secret: &str, now: Usec) -> bool {
        self.secrets.iter().any(|known| known.is(secret, now))
    }

    pub fn sign_out(&mut self, secret: &str, now: Usec) {
        self.secrets.retain(|known| !known.is(secret, now));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_works_once_and_not_late_and_a_secret_ends_too() {
        let (mut access, mut rng, start) = (Access::new(1), fastrand::Rng::with_seed(1), Usec(0));
        let mut random = || rng.u64(..);
        let replaced = access.invite(start, &mut random).code.unwrap();
        let code = access.invite(start, &mut random).code.unwrap();
        for (wrong, at) in [(replaced.as_str(), start), ("", start), (&code, start.after(CODE_LIFE))] {
            assert_eq!(access.sign_in(wrong, at, &mut random), None, "{wrong}");
        }
        let typed = format!(" {}\n", code.to_lowercase().replace('-', " "));
        let secret = access.sign_in(&typed, start, &mut random).unwrap();
        assert_eq!(access.sign_in(&code, start, &mut random), None);
        assert!(access.has_secret(&secret, start) && !access.has_secret(&secret, start.after(SECRET_LIFE)));
        assert!(!serde_json::to_string(&access).unwrap().contains(&secret));
    }
}
