//! A transient service as yog asks for it, and how one ended.

use std::time::Duration;

use zbus::Variant;

use crate::config::process::variable;

pub(super) type Properties = Vec<(&'static str, Variant<'static>)>;

/// How long a unit's processes have between SIGTERM and SIGKILL.
const STOP_GRACE: Duration = Duration::from_secs(3);

/// Any bus client can read all of this, so it must hold no goal, command or key.
pub struct Service {
    pub name: String,
    pub description: String,
    /// Outermost first. The service goes in the last.
    pub slices: Vec<String>,
    pub command: Vec<String>,
    /// Runs once every process of the unit has gone, however it ended.
    pub exit_hook: Vec<String>,
    /// As `NAME=value`.
    pub environment: Vec<String>,
}

impl Service {
    pub(super) fn properties(&self) -> Properties {
        // Without `no-env-expand`, systemd would expand a `$` in a path.
        let exec = |argv: &[String]| Variant::new(vec![(argv[0].clone(), argv.to_vec(), vec!["no-env-expand"])]);
        vec![
            ("Description", self.description.clone().into()),
            ("Slice", self.slices.last().cloned().unwrap_or_default().into()),
            // The start job then fails if the program cannot be run.
            ("Type", "exec".into()),
            ("ExecStartEx", exec(&self.command)),
            ("ExecStopPostEx", exec(&self.exit_hook)),
            ("Environment", Variant::new(self.environment.clone())),
            ("WorkingDirectory", "/".into()),
            ("SyslogIdentifier", "yog-unit".into()),
            ("TimeoutStopUSec", (STOP_GRACE.as_micros() as u64).into()),
            // The exit hook has recorded a failure, so the unit need not stay behind to show it.
            ("CollectMode", "inactive-or-failed".into()),
        ]
    }

    pub(super) fn slice_properties(&self) -> Properties {
        vec![("StopWhenUnneeded", true.into()), ("CollectMode", "inactive-or-failed".into())]
    }
}

/// How a unit's main process ended.
#[derive(Debug, Clone, PartialEq)]
pub enum Exit {
    Code(i32),
    Signal(String),
    OutOfMemory,
    /// systemd did not get to run it, or yog did not get to hear.
    Unknown(String),
}

impl Exit {
    /// What systemd tells an exit hook.
    pub fn of_this_unit() -> Self {
        let result = variable("SERVICE_RESULT").unwrap_or_default();
        match (variable("EXIT_CODE").as_deref(), variable("EXIT_STATUS")) {
            _ if result == "oom-kill" => Self::OutOfMemory,
            (Some("exited"), Some(code)) => Self::Code(code.parse().unwrap_or(1)),
            (Some(_), Some(signal)) => Self::Signal(signal),
            _ => Self::Unknown(format!("systemd could not run it ({result})")),
        }
    }

    /// As a shell reports it: 128 + n for signal n.
    pub fn status(&self) -> i32 {
        const SIGNALS: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT \
            STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
        match self {
            Self::Code(code) => *code,
            Self::Signal(name) => {
                128 + SIGNALS.split(' ').position(|known| known == name).map_or(0, |at| at as i32 + 1)
            }
            Self::OutOfMemory => 128 + 9,
            Self::Unknown(_) => 1,
        }
    }
}
