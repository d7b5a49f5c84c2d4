//! The main process of the web view's unit.

use std::net::TcpListener;
use std::os::fd::FromRawFd;
use std::process::ExitCode;

use crate::bus::Client;
use crate::config::{Paths, Shim};
use crate::context::Context;
use crate::model::error::{Doing, Result, bail};
use crate::store::Durability;
use crate::verbs::manager::web;

/// Strangers reach this check, so it is made here and not by a call on the bus.
struct Stored {
    cx: Context,
    client: String,
}

impl crate::web::Access for Stored {
    fn sign_in(&self, code: &str) -> Result<Option<String>> {
        web::sign_in(&self.cx, &self.client, code)
    }

    fn sign_out(&self, secret: &str) -> Result<()> {
        web::sign_out(&self.cx, &self.client, secret)
    }

    fn has_secret(&self, secret: &str) -> Result<bool> {
        web::has_secret(&self.cx, secret)
    }

    fn is_proxy(&self, host: &str) -> bool {
        self.cx.config().web.hosts.iter().any(|name| name.0 == host)
    }
}

pub fn run(paths: &Paths) -> Result<ExitCode> {
    let sockets = sd_notify::listen_fds().doing("take the web view's sockets")?;
    // SAFETY: systemd has passed these descriptors to this process, and nothing else in it uses them.
    let listeners = Vec::from_iter(sockets.map(|fd| unsafe { TcpListener::from_raw_fd(fd) }));
    if listeners.is_empty() {
        bail!(InvalidArgs, "systemd starts this program; run `yog web`");
    }
    // The secrets pass through this process, so no other may read its memory, and it leaves no core dump.
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)
        .doing("guard the secrets")?;
    let client = format!("{}[{}]", Shim::Web.file_name(), std::process::id());
    let access = Stored { cx: Context::new(paths.clone(), Durability::Synced), client };
    crate::web::serve(listeners, Client::connect()?, access).map(|()| ExitCode::SUCCESS)
}
