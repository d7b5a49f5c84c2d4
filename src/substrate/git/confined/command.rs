//! Running one check, with its output shown.

use std::io::{Read, Write};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use crate::model::delivery::{Refusal, RefusalKind};
use crate::model::error::{Doing, Result};

/// How much of the end of a check's output is searched for its failure.
const KEPT_BYTES: usize = 256 << 10;
/// How long output may still come after a check has ended, from a process that it left behind.
const LINGER: Duration = Duration::from_secs(1);

/// The outcome of a check. The inner error is the check's refusal, and the outer one is a failure of yog's own.
pub(super) type Passed<T = ()> = Result<Result<T, Refusal>>;

/// Runs a check with its output shown, and returns the end of that output.
pub(super) fn run_check(name: &str, command: &mut Command) -> Passed<String> {
    println!("Running {name}");
    let (status, printed) = run_shown(command).doing(format_args!("run {name}"))?;
    let why = match status.code() {
        Some(0) => return Ok(Ok(printed)),
        Some(code @ (126 | 127)) => format!("{name} failed, for want of a program (status {code})"),
        Some(code) => format!("{name} failed with status {code}"),
        None => format!("{name} failed ({status})"),
    };
    Ok(Err(RefusalKind::Gate.because(why).with_output(&printed)))
}

fn run_shown(command: &mut Command) -> std::io::Result<(ExitStatus, String)> {
    let (mut reader, writer) = std::io::pipe()?;
    let mut child = command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    // The command holds the pipe's writing end until it is given others.
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let kept = Arc::new(Mutex::new(Vec::new()));
    let shared = kept.clone();
    let (ended, end) = mpsc::channel();
    std::thread::spawn(move || {
        // Some test runners colour their output even for a pipe.
        let mut colours = anstream::adapter::StripBytes::new();
        let mut chunk = [0; 16 << 10];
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
    let printed = String::from_utf8_lossy(&kept.lock().expect("nothing panics under it")).into_owned();
    Ok((status, printed))
}
