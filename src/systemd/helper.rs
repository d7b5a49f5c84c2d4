//! The transient units that belong to no agent: work in the background, and a service that a socket starts.

use std::net::SocketAddr;

use zbus::Variant;

use super::unit::{Properties, exec};

/// A service of yog's own, with no sandbox, no limits and no exit hook.
pub struct Helper {
    pub name: String,
    pub description: String,
    pub command: Vec<String>,
    /// Its variables, each as `NAME=value`.
    pub environment: Vec<String>,
}

impl Helper {
    pub(super) fn properties(&self, kind: &'static str) -> Properties<'static> {
        let program = self.command[0].rsplit('/').next().unwrap_or_default().to_owned();
        vec![
            ("Description", self.description.clone().into()),
            ("Type", kind.into()),
            ("ExecStart", exec(&self.command)),
            ("Environment", Variant::new(self.environment.clone())),
            ("SyslogIdentifier", program.into()),
            ("CollectMode", "inactive-or-failed".into()),
        ]
    }

    /// Makes it give way to all else. It is not starved altogether, since agents can keep every core busy for hours.
    pub(super) fn background_properties(&self) -> Properties<'static> {
        const IDLE_CLASS: i32 = 3;
        let mut properties = self.properties("exec");
        properties.extend([("Nice", 10.into()), ("CPUWeight", 20u64.into()), ("IOSchedulingClass", IDLE_CLASS.into())]);
        properties
    }

    /// Lets it be started any number of times. systemd would otherwise give up, and close its socket too.
    pub(super) fn activated_properties(&self) -> Properties<'static> {
        let mut properties = self.properties("exec");
        properties.push(("StartLimitIntervalUSec", 0u64.into()));
        properties
    }

    pub(super) fn socket_properties(&self, addresses: &[SocketAddr]) -> Properties<'static> {
        let listen = Vec::from_iter(addresses.iter().map(|address| ("Stream", address.to_string())));
        vec![
            ("Description", format!("The socket of {}", self.description).into()),
            ("Listen", Variant::new(listen)),
            ("NoDelay", true.into()),
            ("CollectMode", "inactive-or-failed".into()),
        ]
    }
}
