//! All knowledge of litany, balls, brazen and git: their files, their commands and their faults.

pub mod balls;
pub mod brazen;
pub mod git;
pub mod litany;

use std::io::Write;
use std::process::{Command, Stdio};

use crate::config::waits;
use crate::model::error::{Doing, Result, bail};

/// Runs a command to its end and returns what it printed. A failure carries its standard error.
pub fn capture(command: &mut Command, what: &str, input: &[u8]) -> Result<String> {
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = child.doing(format_args!("{what}: {} did not start", command.get_program().display()))?;
    // A command that ends without reading says why on its standard error.
    let _ = child.stdin.take().expect("it was piped").write_all(input);
    let output =
        waits::on(format_args!("process {}, to {what}", child.id()), || child.wait_with_output()).doing(what)?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        bail!(
            Failed,
            "cannot {what}: {}",
            if said.is_empty() { output.status.to_string() } else { said.trim().into() }
        );
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
}
