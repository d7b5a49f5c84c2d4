//! All knowledge of litany, balls, brazen, git and the agent programs: their files, their commands and their faults.

pub mod balls;
pub mod brazen;
pub mod directory;
pub mod embedding;
pub mod git;
pub mod litany;
pub mod program;
pub mod search_path;
pub mod sent;

use std::fmt::Display;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use crate::config::waits;
use crate::model::error::{Doing, Result, bail};

/// Runs a command to its end and returns what it printed. A failure carries its standard error.
pub fn capture(command: &mut Command, what: &str, input: &[u8]) -> Result<String> {
    Ok(String::from_utf8_lossy(&output(command, what, input)?.stdout).trim_end().to_owned())
}

/// Does what [`capture`] does, but returns both streams as they were written.
fn output(command: &mut Command, what: &str, input: &[u8]) -> Result<Output> {
    require_success(run(command, what, input)?, what)
}

/// Runs a command to its end, however it ends.
pub fn run(command: &mut Command, what: &str, input: &[u8]) -> Result<Output> {
    // The input is not a pipe: a command that answers as it reads would fill the other one, and both would wait.
    let stdin = file_in_memory(input).doing(what)?;
    let child = command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let child = child.doing(format_args!("{what}: {} did not start", command.get_program().display()))?;
    waits::on(format_args!("process {}, to {what}", child.id()), || child.wait_with_output()).doing(what)
}

pub fn require_success(output: Output, what: &str) -> Result<Output> {
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        bail!(
            Failed,
            "cannot {what}: {}",
            if said.is_empty() { output.status.to_string() } else { said.trim().into() }
        );
    }
    Ok(output)
}

/// Waits for the `flock` of a file or a folder, and keeps it until the result is dropped. `holder` says who has it now.
pub fn lock(path: &Path, holder: impl Display) -> std::io::Result<File> {
    let file = File::open(path)?;
    waits::on(holder, || file.lock())?;
    Ok(file)
}

/// Returns a file with these bytes that is on no disk, for another process to read from its start.
pub fn file_in_memory(bytes: &[u8]) -> std::io::Result<File> {
    let file = File::from(rustix::fs::memfd_create("input", rustix::fs::MemfdFlags::CLOEXEC)?);
    file.write_all_at(bytes, 0)?;
    Ok(file)
}
