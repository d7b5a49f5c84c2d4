//! One run of `notify.command`, in a unit of its own, so that a slow one delays nothing.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::process::{Command, ExitCode};
use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::context::{Context, units};
use crate::model::error::{Doing, Result};
use crate::model::op::Op;
use crate::model::text::one_line;
use crate::model::time::span;
use crate::substrate::file_in_memory;
use crate::systemd::{Service, names};

/// The status of `timeout` when it has ended its command, by asking and by force.
const TIMED_OUT: [i32; 2] = [124, 137];

/// What the unit's process gets on its standard input, since any bus client can read a unit's properties.
#[derive(Serialize, Deserialize)]
struct Brief {
    /// The row that is to record the run. Its summary says what the run is for.
    row: Op,
    record: Value,
}

/// Starts the command for one matter.
pub fn start(cx: &Context, row: Op, record: Value) -> Result<()> {
    let what = "start notify.command";
    let name = names::notify(row.id);
    let brief = file_in_memory(&serde_json::to_vec(&Brief { row, record }).doing(what)?).doing(what)?;
    let null = || File::options().write(true).open("/dev/null").doing(what);
    let service = Service {
        stdio: Some([brief.into(), null()?.into(), null()?.into()]),
        ..units::service(cx, name, "yog notify.command".into(), &["notify"])
    };
    units::start(cx, &service)
}

/// The main process of that unit. It runs the command, and writes the row.
pub fn run(cx: &Context) -> Result<ExitCode> {
    let Brief { mut row, record } = serde_json::from_reader(io::stdin().lock()).doing("read the matter")?;
    let began = Instant::now();
    let (exit, failure) = run_command(cx, &record).unwrap_or_else(|cause| (1, Some(cause.message)));
    row.exit = exit;
    row.duration_ms = Some(began.elapsed().as_millis() as u64);
    row.summary = match &failure {
        Some(failure) => format!("notify.command failed for {}: {failure}", row.summary),
        None => format!("Ran notify.command for {}", row.summary),
    };
    row.stderr = failure;
    cx.record(row).map(|()| ExitCode::SUCCESS)
}

/// Returns the command's status, and why it failed if it did.
fn run_command(cx: &Context, record: &Value) -> Result<(i32, Option<String>)> {
    let (config, what) = (cx.config().notify, "run notify.command");
    // Its errors go to a file, since a process that it leaves behind would keep a pipe open.
    let mut errors = file_in_memory(b"").doing(what)?;
    let mut command = Command::new("timeout");
    command.args(["--kill-after=2", &config.timeout.0.as_secs_f64().max(0.001).to_string(), "bash", "-c"]);
    command.arg(config.command().unwrap_or_default()).current_dir(&cx.paths.home);
    command.env_clear().envs(cx.systemd.environment()?.0);
    command
        .stdin(file_in_memory(format!("{record}\n").as_bytes()).doing(what)?)
        .stderr(errors.try_clone().doing(what)?);
    let exit = command.status().doing(what)?.code().unwrap_or(TIMED_OUT[1]);
    let mut said = Vec::new();
    errors.rewind().and_then(|()| errors.take(64 << 10).read_to_end(&mut said)).doing(what)?;
    let said = String::from_utf8_lossy(&said);
    let failure = match said.lines().rfind(|line| !line.trim().is_empty()) {
        _ if exit == 0 => None,
        _ if TIMED_OUT.contains(&exit) => {
            Some(format!("it was ended after {}, which is notify.timeout", span(config.timeout.0)))
        }
        Some(last) => Some(format!("it exited with {exit}: {}", one_line(last, 300))),
        None => Some(format!("it exited with {exit}")),
    };
    Ok((exit, failure))
}
