//! The reasons of `docs/agents.md` for a driver's end, and those of `docs/dbus.md` for a job's.

use serde_json::json;

use super::*;
use crate::model::examples::*;
use crate::model::job::End;
use crate::model::status::Status;

/// How a driver ended, with the agent as it was then.
struct DriverExit {
    agent: Example,
    exit: Exit,
    notes: Notes,
    /// The boot in which the end is found.
    boot: &'static str,
}

fn ends(agent: Example, exit: Exit) -> DriverExit {
    DriverExit { agent, exit, notes: Notes { op: handle("P22222"), interrupted: false, report: None }, boot: BOOT }
}

impl DriverExit {
    fn reporting(mut self, report: Report) -> Self {
        self.notes.report = Some(report);
        self
    }

    fn interrupted(mut self) -> Self {
        self.notes.interrupted = true;
        self
    }

    fn after_reboot(self) -> Self {
        Self { boot: "the next boot", ..self }
    }

    fn ask<T>(&self, question: impl FnOnce(Driver<'_>) -> T) -> T {
        let Self { agent, exit, notes, .. } = self;
        question(Driver { agent: &agent.registration, run: &run(), notes, summary: &agent.summary, exit })
    }

    fn ending(&self) -> Option<Ending> {
        self.ask(|driver| driver.ending(self.boot, LATER))
    }

    /// Returns how the agent reads afterwards: its `stop_reason` if it has one, and otherwise its state.
    fn outcome(self) -> &'static str {
        let ending = self.ending();
        let status = Status::of(self.agent.with(|it| it.registration.ending = ending).facts());
        status.stop_reason().map_or(status.state().as_str(), StopReason::as_str)
    }
}

fn killed() -> Exit {
    Exit::Signal("KILL".into())
}

fn unheard() -> Exit {
    Exit::Unknown("its unit is gone".into())
}

const STOPPED: Exit = Exit::Stopped { slowly: false };

#[test]
fn a_drivers_end_gives_its_agent_the_stop_reason_of_the_manual() {
    let old_failure = failed().with(|it| it.summary.updated = CREATED);
    let mail_in_transit = finished().with(|it| it.registration.mail_in_transit = true);
    let rows = [
        ("a finished turn", ends(finished(), Exit::Code(0)), "quiescent"),
        ("a kill after the turn finished", ends(finished(), killed()), "quiescent"),
        ("a reboot after the turn finished", ends(finished(), unheard()).after_reboot(), "quiescent"),
        ("yog stop after the turn finished", ends(finished().halted(), STOPPED), "quiescent"),
        ("a held call", ends(held(), Exit::Code(0)), "quiescent"),
        ("a spending limit", ends(over_limit(), Exit::Code(0)), "quiescent"),
        ("a long wait for the provider", ends(parked_on_provider(), Exit::Code(0)), "quiescent"),
        ("yog stop", ends(unfinished().halted(), Exit::Code(0)).reporting(Report::Terminated), "operator"),
        ("yog stop that needed SIGKILL", ends(unfinished().halted(), Exit::Stopped { slowly: true }), "operator"),
        ("yog stop, and then a reboot", ends(unfinished().halted(), unheard()).after_reboot(), "operator"),
        ("yog stop during an interrupt", ends(unfinished().halted(), STOPPED).interrupted(), "operator"),
        ("a failed model call", ends(failed(), Exit::Code(1)).reporting(Report::Failed("x".into())), "provider"),
        ("a reply that was cut off", ends(truncated(), Exit::Code(1)), "output_limit"),
        ("out of memory", ends(unfinished(), Exit::OutOfMemory), "oom"),
        ("a power cut", ends(unfinished(), unheard()).after_reboot(), "reboot"),
        ("SIGKILL", ends(unfinished(), killed()), "crash"),
        ("SIGKILL with mail unread", ends(finished().with_mail(), killed()), "crash"),
        ("SIGKILL with mail on its way", ends(mail_in_transit, killed()), "crash"),
        ("systemctl stop", ends(unfinished(), STOPPED), "crash"),
        ("an error of its own", ends(unfinished(), Exit::Code(1)), "crash"),
        ("an error of its own, after an earlier driver's failed call", ends(old_failure, Exit::Code(1)), "crash"),
    ];
    assert_rows(DriverExit::outcome, rows);
}

/// The manual does not give these sentences, so the rows pin the released words.
#[test]
fn a_driver_that_ended_early_says_why() {
    const FROM_OUTSIDE: &str = "its driver was ended by SIGTERM from outside yog, as at a logout";
    let with = |exit| ends(unfinished(), exit);
    let rows = [
        ("a signal", with(killed()), "its driver was killed by SIGKILL"),
        ("SIGTERM before it had a handler", with(STOPPED), FROM_OUTSIDE),
        ("SIGTERM that it handled", with(Exit::Code(0)).reporting(Report::Terminated), FROM_OUTSIDE),
        ("out of memory", with(Exit::OutOfMemory), "its driver ran out of memory and was killed"),
        ("a reboot", with(unheard()).after_reboot(), "the machine went down while it ran"),
        ("an end that systemd did not report", with(unheard()), "its unit is gone"),
        ("its own report", with(Exit::Code(1)).reporting(Report::Failed("no space left".into())), "no space left"),
        (
            "no report",
            with(Exit::Code(101)),
            "its driver exited with status 101; see `journalctl --user -u example.service`",
        ),
    ];
    assert_rows(|end: DriverExit| end.ending().and_then(|ending| ending.failure).unwrap_or_default(), rows);
}

/// The table under "Resume" in `docs/faults.md`.
#[test]
fn a_plain_resume_is_for_a_reboot_a_logout_or_systemctl_stop() {
    let rows = [
        ("a reboot", ends(unfinished(), unheard()).after_reboot(), true),
        ("SIGTERM before it had a handler", ends(unfinished(), STOPPED), true),
        ("SIGTERM that it handled", ends(unfinished(), Exit::Code(0)).reporting(Report::Terminated), true),
        ("yog stop", ends(unfinished().halted(), STOPPED), false),
        ("SIGKILL", ends(unfinished(), killed()), false),
        ("out of memory", ends(unfinished(), Exit::OutOfMemory), false),
    ];
    assert_rows(|end: DriverExit| end.ending().expect("it ended early").is_from_outside(), rows);
}

#[test]
fn an_interrupt_is_no_early_end_unless_something_else_ended_the_driver() {
    let interrupted = |exit| ends(unfinished(), exit).interrupted();
    let rows = [
        ("it handled the signal", interrupted(Exit::Code(0)).reporting(Report::Terminated), (true, None)),
        ("it had no handler yet", interrupted(STOPPED), (true, None)),
        ("it had to be killed", interrupted(killed()), (true, None)),
        ("it finished first", ends(finished(), Exit::Code(0)).interrupted(), (false, None)),
        ("it failed first", interrupted(Exit::Code(1)), (false, Some(StopReason::Crash))),
        ("it ran out of memory first", interrupted(Exit::OutOfMemory), (false, Some(StopReason::Oom))),
        ("a stop followed", ends(unfinished().halted(), STOPPED).interrupted(), (false, Some(StopReason::Operator))),
    ];
    let rule = |end: DriverExit| (end.ask(|driver| driver.was_interrupted()), end.ending().map(|ending| ending.reason));
    assert_rows(rule, rows);
}

/// How a job's unit ended, with what its host reported.
struct JobExit {
    exit: Exit,
    report: protocol::Report,
    killed_by: Option<&'static str>,
    limit_reached: Option<MemoryLimit>,
    boot: &'static str,
}

fn host(exit: Exit) -> JobExit {
    JobExit { exit, report: protocol::Report::default(), killed_by: None, limit_reached: None, boot: BOOT }
}

/// Returns the end of a host that saw its command exit with `status`.
fn command(status: i32) -> JobExit {
    JobExit { report: protocol::Report { exit: Some(status), ..Default::default() }, ..host(Exit::Code(status)) }
}

impl JobExit {
    fn terminated(mut self) -> Self {
        self.report.terminated = true;
        self
    }

    fn failing(mut self, failure: &str) -> Self {
        self.report.failure = Some(failure.into());
        self
    }

    fn killed(self) -> Self {
        Self { killed_by: Some("the operator"), ..self }
    }

    fn reason(self) -> (EndReason, Option<JobFailure>) {
        let Self { exit, report, killed_by, limit_reached, boot } = self;
        Job { run: &run(), killed_by, report: &report, exit: &exit, limit_reached }.reason(boot)
    }
}

fn because(reason: EndReason, sentence: &str) -> (EndReason, Option<JobFailure>) {
    (reason, Some(JobFailure::Other(sentence.into())))
}

/// The reasons are the manual's. It does not give the sentences, so the rows pin the released words.
#[test]
fn a_jobs_end_has_a_reason_and_says_why_unless_the_command_just_exited() {
    use EndReason::{Crash, Exited, Killed, Oom, Reboot};
    let by_operator = || because(Killed, "it was ended by the operator");
    let from_outside = || (Crash, Some(JobFailure::StoppedFromOutside));
    let short_of = |limit_reached| JobExit { limit_reached, ..host(Exit::OutOfMemory) };
    let oom = |limit: &str| because(Oom, &format!("it ran out of memory and was killed; {limit}"));
    let rows = [
        ("success", command(0), (Exited, None)),
        ("the command's own failure", command(3), (Exited, None)),
        ("the command's own status 226", command(226), (Exited, None)),
        ("output that was not kept", command(0).failing("the disk is full"), because(Exited, "the disk is full")),
        ("a kill that came too late", command(0).killed(), (Exited, None)),
        ("yog job kill", command(143).terminated().killed(), by_operator()),
        ("yog job kill that needed SIGKILL", host(Exit::Stopped { slowly: true }).killed(), by_operator()),
        ("systemctl stop", command(143).terminated(), from_outside()),
        ("systemctl stop before the host had a handler", host(STOPPED), from_outside()),
        ("a killed host", host(killed()), because(Crash, "its host was killed by SIGKILL")),
        ("an end that systemd did not report", host(unheard()), because(Crash, "its unit is gone")),
        ("a command that did not start", host(Exit::Code(1)).failing("no bash"), because(Crash, "no bash")),
        (
            "a host that left no report",
            host(Exit::Code(101)),
            because(Crash, "its host exited with status 101; see `journalctl --user -u example.service`"),
        ),
        (
            "a sandbox that cannot be set up",
            host(Exit::Code(226)),
            because(
                Crash,
                &format!("it was not run, because systemd could not set up the sandbox (status 226); {TURN_OFF}"),
            ),
        ),
        (
            "a reboot",
            JobExit { boot: "the next boot", ..host(unheard()) },
            because(Reboot, "the machine went down while it ran"),
        ),
        (
            "the job's memory limit",
            short_of(Some(MemoryLimit::OfJob(4 << 30))),
            oom("a job's limit is 4.0 GiB, which is limits.job.memory in config.yaml"),
        ),
        (
            "the tree's memory limit",
            short_of(Some(MemoryLimit::OfTree(4 << 30))),
            oom("its agent's tree has a limit of 4.0 GiB, which is limits.agent.memory in config.yaml"),
        ),
        ("the machine's memory", short_of(None), oom("the whole machine was short of it")),
        (
            "a command that the kernel killed for memory, as its host saw",
            JobExit { exit: Exit::OutOfMemory, ..command(137) },
            oom("the whole machine was short of it"),
        ),
    ];
    assert_rows(JobExit::reason, rows);
}

#[test]
fn a_stored_end_of_a_job_reads_as_its_typed_failure_and_is_written_back_the_same() {
    const RELEASED: &str = "its unit was stopped from outside yog, as at a logout or a shutdown";
    let rows = [
        ("the released sentence", Some(RELEASED), Some(JobFailure::StoppedFromOutside)),
        ("any other sentence", Some("its unit was stopped"), Some(JobFailure::Other("its unit was stopped".into()))),
        ("no failure", None, None),
    ];
    let read = |failure: Option<&str>| {
        let readings = json!({
            "wall_usec": 41_000, "cpu_usec": 16_000, "memory_peak": null, "pids_peak": null,
            "cpu_pressure_usec": null, "memory_pressure_usec": null, "io_pressure_usec": null,
        });
        let stored = json!({
            "at": 400, "exit": 143, "reason": "crash", "failure": failure, "notices": [], "readings": readings,
            "output": {"text": "one\n"}, "blob": null, "output_bytes": 4, "screen": null,
        });
        let end: End = serde_json::from_str(&stored.to_string()).unwrap();
        assert_eq!(json!(end), stored);
        end.failure
    };
    assert_rows(read, rows);
}
