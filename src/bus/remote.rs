//! Another machine's yog, reached through ssh as `systemctl --host` reaches another systemd.

use std::ffi::OsString;
use std::fmt;
use std::process::{Command, Stdio};
use std::str::FromStr;
use std::sync::OnceLock;

use zbus::address::Address;
use zbus::address::transport::{Transport, Unixexec};

use crate::model::environment::Environment;
use crate::model::error::{Doing, Result, bail};
use crate::model::text::one_line;

/// The bridge of systemd 252 ignores `--user`, so it is given the socket. `sh` runs this whatever the login shell is.
const BRIDGE: &str = r#"sh -c 'exec systemd-stdio-bridge -p "unix:path=${XDG_RUNTIME_DIR:-/run/user/$(id -u)}/bus"'"#;
/// A profile may print a greeting, so a line of yog's comes before the variables.
const LOGIN: &str = r#"sh -c 'exec "$SHELL" -lc "echo; echo yog-environment; exec env -0"'"#;
const BEFORE_VARIABLES: &str = "\nyog-environment\n";

/// `[USER@]HOST[:PORT]`
#[derive(Debug, Clone)]
pub struct Host {
    login: String,
    port: Option<u16>,
}

impl FromStr for Host {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let with_port = text.rsplit_once(':').filter(|(login, _)| !login.contains(':') || login.ends_with(']'));
        let (login, port) = with_port.map_or((text, None), |(login, port)| (login, Some(port.parse())));
        if login.is_empty() || login.starts_with('-') || login.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return Err("expected USER@HOST, or a name from your ssh config");
        }
        Ok(Self { login: login.to_owned(), port: port.transpose().map_err(|_| "expected a port after the colon")? })
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.login, self.port.map(|port| format!(":{port}")).unwrap_or_default())
    }
}

impl Host {
    fn ssh_arguments(&self, command: &str) -> Vec<OsString> {
        let port = self.port.map(|port| format!("-p{port}"));
        // Without keep-alives, a dead link would look like a quiet one for hours.
        let options = ["-xT", "-oServerAliveInterval=15"].map(String::from).into_iter().chain(port);
        options.chain(["--".into(), self.login.replace(['[', ']'], ""), command.into()]).map(Into::into).collect()
    }

    pub(super) fn bridge(&self) -> Address {
        Address::new(Transport::Unixexec(Unixexec::new("ssh".into(), None, self.ssh_arguments(BRIDGE))))
    }
}

pub(super) struct Remote {
    pub host: Host,
    environment: OnceLock<Environment>,
}

impl Remote {
    pub fn new(host: Host) -> Self {
        Self { host, environment: OnceLock::new() }
    }

    pub fn environment(&self) -> Result<Environment> {
        if let Some(known) = self.environment.get() {
            return Ok(known.clone());
        }
        let output =
            Command::new("ssh").args(self.host.ssh_arguments(LOGIN)).stdin(Stdio::null()).output().doing("run ssh")?;
        let text = String::from_utf8_lossy(&output.stdout);
        let Some((_, variables)) = text.split_once(BEFORE_VARIABLES).filter(|_| output.status.success()) else {
            bail!(
                Failed,
                "cannot read the login environment of {}: {}",
                self.host,
                one_line(&String::from_utf8_lossy(&output.stderr), 400)
            );
        };
        let pairs = variables.split('\0').filter_map(|variable| variable.split_once('='));
        // These describe a login that has ended by now.
        let lasting = pairs.filter(|(name, _)| !["SSH_CLIENT", "SSH_CONNECTION", "XDG_SESSION_ID"].contains(name));
        Ok(self
            .environment
            .get_or_init(|| Environment(lasting.map(|(name, value)| (name.into(), value.into())).collect()))
            .clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_may_have_a_port_and_is_never_an_option_of_ssh() {
        let parts = |text: &str| text.parse::<Host>().map(|host| (host.login, host.port));
        assert_eq!(parts("me@box:2222"), Ok(("me@box".into(), Some(2222))));
        assert_eq!(parts("me@::1"), Ok(("me@::1".into(), None)));
        assert_eq!(parts("me@[::1]:22"), Ok(("me@[::1]".into(), Some(22))));
        assert!(parts("-oProxyCommand=x").is_err() && parts("box:ssh").is_err() && parts("").is_err());
    }
}
