//! A transient service as yog asks for it, and how one ended.

use std::os::fd::OwnedFd;
use std::time::Duration;

use zbus::Variant;

use crate::config::process::variable;
use crate::config::{Limit, Limits};

pub(super) type Properties<'a> = Vec<(&'static str, Variant<'a>)>;

/// How long a unit's processes have between SIGTERM and SIGKILL.
const STOP_GRACE: Duration = Duration::from_secs(3);

/// A transient service. Any bus client can read all of this, so it must hold no goal, command or key.
pub struct Service {
    pub name: String,
    pub description: String,
    /// Its slices, outermost first. The service goes in the last.
    pub slices: Vec<String>,
    pub command: Vec<String>,
    /// The command that runs once every process of the unit has gone, however it ended. It may be empty.
    pub exit_hook: Vec<String>,
    /// Its variables, each as `NAME=value`.
    pub environment: Vec<String>,
    pub limits: Option<Limits>,
    /// After this long, it is stopped.
    pub time_limit: Option<Duration>,
    /// The limits of the innermost slice, if this service is the one that makes it.
    pub slice_limits: Option<Limits>,
    /// Standard input, output and error. Without them, output goes to the journal.
    pub stdio: Option<[OwnedFd; 3]>,
    /// The sandbox applies to the command, and not to the exit hook.
    pub sandbox: Option<super::sandbox::Sandbox>,
}

impl Service {
    pub(super) fn properties(&self) -> Properties<'_> {
        // A job's host does the killing itself, so this time is only for its exit hook, which shares the job's limits.
        let grace = if self.stdio.is_some() { STOP_GRACE * 4 } else { STOP_GRACE };
        let mut properties = vec![
            ("Description", self.description.clone().into()),
            ("Slice", self.slices.last().cloned().unwrap_or_default().into()),
            // The start job then fails if the program cannot be run.
            ("Type", "exec".into()),
            ("ExecStart", exec(&self.command)),
            // The sandbox is not for the exit hook.
            ("PermissionsStartOnly", true.into()),
            ("Environment", Variant::new(self.environment.clone())),
            ("WorkingDirectory", "/".into()),
            ("SyslogIdentifier", "yog-unit".into()),
            ("TimeoutStopUSec", (grace.as_micros() as u64).into()),
            // The exit hook has recorded a failure, so the unit need not stay loaded to show it.
            ("CollectMode", "inactive-or-failed".into()),
            // This lets the exit hook ask for more time than `TimeoutStopUSec`.
            ("NotifyAccess", "exec".into()),
            ("OOMPolicy", "stop".into()),
        ];
        if !self.exit_hook.is_empty() {
            properties.push(("ExecStopPost", exec(&self.exit_hook)));
        }
        if let Some(limit) = self.time_limit {
            properties.push(("RuntimeMaxUSec", (limit.as_micros() as u64).into()));
        }
        if let Some(limits) = self.limits {
            properties.extend(limit_properties(limits));
        }
        if let Some(sandbox) = &self.sandbox {
            properties.extend(sandbox.properties());
        }
        if let Some(stdio) = &self.stdio {
            let names = ["StandardInputFileDescriptor", "StandardOutputFileDescriptor", "StandardErrorFileDescriptor"];
            properties.extend(names.into_iter().zip(stdio).map(|(name, fd)| (name, Variant::Fd(fd.into()))));
            // An interactive shell ignores SIGTERM.
            properties.push(("SendSIGHUP", true.into()));
        }
        properties
    }

    pub(super) fn slice_properties(&self, slice: &String) -> Properties<'static> {
        let mut properties = vec![("StopWhenUnneeded", true.into()), ("CollectMode", "inactive-or-failed".into())];
        if let Some(limits) = self.slice_limits
            && self.slices.last() == Some(slice)
        {
            properties.extend(limit_properties(limits));
        }
        properties
    }
}

/// Puts a command into the form that systemd takes.
///
/// systemd expands a `$` in the arguments and not in the program's path, so the first argument is only its file name.
/// `ExecStartEx` could turn that off, but systemd 252 loses it, and the exit hook too, at a daemon-reload.
pub(super) fn exec(argv: &[String]) -> Variant<'static> {
    let name = argv[0].rsplit('/').next().unwrap_or_default().to_owned();
    Variant::new(vec![(argv[0].clone(), [&[name], &argv[1..]].concat(), false)])
}

fn limit_properties(limits: Limits) -> Properties<'static> {
    let limit = |limit: Limit, [absolute, relative]: [&'static str; 2]| match limit {
        Limit::Amount(amount) => (absolute, amount.into()),
        Limit::Share(share) => (relative, ((share * f64::from(u32::MAX)) as u32).into()),
        Limit::None => (absolute, u64::MAX.into()),
    };
    let mut properties = vec![
        limit(limits.memory, ["MemoryMax", "MemoryMaxScale"]),
        limit(limits.processes, ["TasksMax", "TasksMaxScale"]),
    ];
    if limits.memory != Limit::None {
        // With swap, reaching the limit would slow the machine down and end no process.
        properties.push(("MemorySwapMax", 0u64.into()));
    }
    if let Some(cores) = limits.cores {
        properties.push(("CPUQuotaPerSecUSec", ((cores * 1e6) as u64).into()));
    }
    properties
}

/// Asks systemd for more time for this exit hook. It has only [`STOP_GRACE`], which is too little on a busy machine.
pub fn allow_exit_hook_time() {
    let _ = sd_notify::notify(&[sd_notify::NotifyState::ExtendTimeoutUsec(120_000_000)]);
}

/// How a unit's main process ended.
#[derive(Debug, Clone, PartialEq)]
pub enum Exit {
    Code(i32),
    Signal(String),
    OutOfMemory,
    /// It was told to stop, and died of that: before it had its handler, or of SIGKILL for being slow.
    Stopped {
        slowly: bool,
    },
    /// systemd did not get to run it, or yog never learned how it ended.
    Unknown(String),
}

impl Exit {
    /// Reads the end from the variables that systemd gives an exit hook.
    pub fn of_this_unit() -> Self {
        let result = variable("SERVICE_RESULT").unwrap_or_default();
        match (variable("EXIT_CODE").as_deref(), variable("EXIT_STATUS")) {
            _ if result == "oom-kill" => Self::OutOfMemory,
            (Some("killed"), _) if result == "timeout" => Self::Stopped { slowly: true },
            (Some("killed"), Some(signal)) if signal == "TERM" => Self::Stopped { slowly: false },
            (Some("exited"), Some(code)) => Self::Code(code.parse().unwrap_or(1)),
            (Some(_), Some(signal)) => Self::Signal(signal),
            _ => Self::Unknown(format!("systemd could not run it ({result})")),
        }
    }

    /// Returns the status as a shell reports it: 128 + n for signal n.
    pub fn status(&self) -> i32 {
        const SIGNALS: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT \
            STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
        match self {
            Self::Code(code) => *code,
            Self::Signal(name) => {
                128 + SIGNALS.split(' ').position(|known| known == name).map_or(0, |at| at as i32 + 1)
            }
            Self::OutOfMemory | Self::Stopped { slowly: true } => 128 + 9,
            Self::Stopped { slowly: false } => 128 + 15,
            Self::Unknown(_) => 1,
        }
    }
}
