//! `yog web`, which turns the web view on and lets a browser in.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};

use clap::Args;

use super::out::{ACCENT, BOLD, Out, notice, notices, paint};
use crate::bus::Client;
use crate::model::error::Result;
use crate::model::options::{OpenWeb, Plain};
use crate::model::web::{CODE_LIFE, Invitation};

#[derive(Args)]
pub struct Web {
    /// Open the page of this agent, job, task, note, blob or op
    handle: Option<String>,
    /// Only print the address and the code
    #[arg(long)]
    no_open: bool,
    /// Sign every browser out, so that each needs a new code
    #[arg(long)]
    new_secret: bool,
    /// Turn the web view off, and sign every browser out
    #[arg(long, conflicts_with_all = ["handle", "no_open", "new_secret"])]
    off: bool,
}

impl Web {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let manager = client.manager();
        if self.off {
            return Ok(out.done(&manager.close_web(Plain {})?));
        }
        let shown = self.handle.map(|handle| manager.resolve(&handle, Plain {})).transpose()?;
        let mut invitation = manager.open_web(OpenWeb { new_secret: self.new_secret })?;
        if let Some(shown) = shown {
            invitation.url += shown.thing.handle().as_str();
        }
        notices(&invitation.notices);
        match client.host() {
            Some(host) => notice(format_args!(
                "that address is on {host}; to have it here too, run: ssh -N -L {0}:127.0.0.1:{0} ssh://{host}",
                invitation.port
            )),
            None if !self.no_open && !out.json => open_browser(client, &invitation.url)?,
            None => {}
        }
        Ok(out.result(&invitation, |Invitation { url, code, .. }| {
            let about_code = match code {
                Some(code) => format!(
                    "If it asks for a code, type {}. That works once, within {} minutes.",
                    paint(BOLD, code),
                    CODE_LIFE.as_secs() / 60
                ),
                None => "This request was made before, and a code is shown only once. For a new one: yog web".into(),
            };
            format!("The web view is at {}\n{about_code}\n", paint(ACCENT, url))
        }))
    }
}

/// The browser gets no code, since any process can read another's arguments.
fn open_browser(client: &Client, url: &str) -> Result<()> {
    let variables = client.environment()?.0;
    let is_set = |name: &str| variables.get(name).is_some_and(|value| !value.is_empty());
    if !["BROWSER", "DISPLAY", "WAYLAND_DISPLAY"].into_iter().any(is_set) {
        return Ok(());
    }
    let mut open = Command::new("xdg-open");
    // In a group of its own, the browser does not get this terminal's Ctrl-C.
    open.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    if let Err(cause) = open.spawn() {
        notice(format_args!("cannot run xdg-open ({cause}); open the address in your browser"));
    }
    Ok(())
}
