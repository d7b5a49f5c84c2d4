//! Running one check, with its output shown.

use std::io::{Read, Write};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use crate::model::delivery::{Refusal, RefusalKind};
use crate::model::error::{Doing, Result};

/// So much of the end of a check's output is searched for its failure.
const KEPT_BYTES: usize = 256 << 10;
/// How long output may still come after a check has ended, from a process that it left behind.
const LINGER: Duration = Duration::from_secs(1);

/// The outcome of a check. Its outer error is yog's own.
pub(super) type Passed<T = ()> = Result<Result<T, Refusal>>;

/// Runs a check with its output shown, and returns the end of that.
pub(super) fn run_check(name: &str, command: &mut Command) -> Passed<String> {
    println!("Running {name}");
    let (status, said) = run_shown(command).doing(format_args!("run {name}"))?;
    let why = match status.code() {
        Some(0) => return Ok(Ok(said)),
        Some(code @ (126 | 127)) => format!("{name} failed, for want of a program (status {code})"),
        Some(code) => format!("{name} failed with status {code}"),
        None => format!("{name} failed ({status})"),
    };
    Ok(Err(RefusalKind::Gate.because(why).with_output(&said)))
}

fn run_shown(command: &mut Command) -> std::io::Result<(ExitStatus, String)> {
    let (mut reader, writer) = std::io::pipe()?;
    let mut child = command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    // The command holds the pipe's writing end until it is given others.
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let (kept, (ended, end)) = (Arc::new(Mutex::new(Vec::new())), mpsc::channel());
    let shared = kept.clone();
    std::thread::spawn(move || {
        // Some test runners colour their output even for a pipe.
        let (mut chunk, mut colours) = ([0; 16 << 10], anstream::adapter::StripBytes::new());
        while let Ok(length @ 1..) = reader.read(&mut chunk) {
            let text: Vec<u8> = colours.strip_next(&chunk[..length]).flatten().copied().collect();
            let mut stdout = std::io::stdout().lock();
            let _ = stdout.write_all(&text).and_then(|()| stdout.flush());
            let mut kept = shared.lock().expect("nothing panics under it");
            kept.extend(text);
            if kept.len() > 2 * KEPT_BYTES {
                kept.drain(..KEPT_BYTES);
            }
        }
        let _ = ended.send(());
    });
    let status = child.wait()?;
    let _ = end.recv_timeout(LINGER);
    let said = String::from_utf8_lossy(&kept.lock().expect("nothing panics under it")).into_owned();
    Ok((status, said))
}
