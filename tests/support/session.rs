//! Runs a test's body in a session of its own, by running the test's binary again inside the rig.

use std::io::{Read, Seek};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

const INSIDE: &str = "YOG_TEST_INSIDE";
/// Printed inside, because a test name that matches nothing also exits with 0.
const PASSED: &str = "the body ran to its end";
const TIMEOUT: Duration = Duration::from_secs(150);
const RIG_CANNOT_START: i32 = 125;

/// The whole of a `#[test]`.
pub fn session(body: impl FnOnce()) {
    session_within(TIMEOUT, body);
}

/// The whole of a `#[test]` that has many cases, and may take longer than any other.
pub fn session_within(timeout: Duration, body: impl FnOnce()) {
    if is_inside() {
        std::thread::spawn(move || {
            std::thread::sleep(timeout);
            eprintln!("the test did not end within {timeout:?}");
            show_session();
            std::process::exit(1);
        });
        run_or_show_session(body);
        return println!("{PASSED}");
    }
    run_inside_within(timeout, std::thread::current().name().expect("a test's thread has its name"), &[]);
}

/// The variable that has the rig forbid user namespaces.
pub const NO_USER_NAMESPACES: (&str, &str) = ("YOG_TEST_NO_USER_NAMESPACES", "1");

/// The form of the sandbox that a session leaves yog.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Form {
    Namespaces,
    Landlock,
}

impl Form {
    /// Asks the kernel, so that no test passes for the second form in a session that has user namespaces.
    pub fn of_this_session() -> Self {
        let has_namespaces = Command::new("unshare").args(["--user", "true"]).output().unwrap().status.success();
        assert_eq!(has_namespaces, std::env::var_os(NO_USER_NAMESPACES.0).is_none());
        if has_namespaces { Self::Namespaces } else { Self::Landlock }
    }
}

/// The whole of a `#[test]` that runs in two sessions: one with user namespaces, and one without.
pub fn in_both_forms(body: impl FnOnce(Form)) {
    session(|| body(Form::of_this_session()));
    if !is_inside() {
        without_user_namespaces(|| ());
    }
}

/// The whole of a `#[test]` in whose session the kernel makes no user namespace.
pub fn without_user_namespaces(body: impl FnOnce()) {
    if !is_inside() {
        return run_inside(std::thread::current().name().expect("a test's thread has its name"), &[NO_USER_NAMESPACES]);
    }
    assert_eq!(Form::of_this_session(), Form::Landlock);
    session(body);
}

/// The variable that gives a session a network with nothing but loopback in it.
pub const ONLY_LOOPBACK: (&str, &str) = ("YOG_TEST_ONLY_LOOPBACK", "1");

/// The whole of a `#[test]` that runs a real agent program, in a session that has this form of the sandbox.
pub fn offline(form: Form, body: impl FnOnce()) {
    if is_inside() {
        assert_eq!(Form::of_this_session(), form);
        return session(body);
    }
    let variables = [ONLY_LOOPBACK, NO_USER_NAMESPACES];
    let variables = if form == Form::Landlock { &variables[..] } else { &variables[..1] };
    run_inside(std::thread::current().name().expect("a test's thread has its name"), variables);
}

/// Runs a test in a new session, where it has these `YOG_TEST_…` variables and must call [`session`].
pub fn run_inside(test: &str, variables: &[(&str, &str)]) {
    run_inside_within(TIMEOUT, test, variables);
}

fn run_inside_within(timeout: Duration, test: &str, variables: &[(&str, &str)]) {
    let mut log = tempfile::tempfile().unwrap();
    let mut rig = rig(timeout * 2);
    rig.args([test, "--exact", "--include-ignored", "--nocapture"]).envs(variables.iter().copied());
    let status = rig.stdout(log.try_clone().unwrap()).stderr(log.try_clone().unwrap()).status().unwrap();

    let mut output = Vec::new();
    log.rewind().and_then(|()| log.read_to_end(&mut output)).unwrap();
    let output = String::from_utf8_lossy(&output);
    print!("{output}");
    assert!(status.code() != Some(RIG_CANNOT_START), "the session could not start; the lines above say why");
    // The end of a long log may be all that is read, so the cause is said again there.
    let cause: Vec<_> = output.lines().skip_while(|line| !line.contains("panicked at")).take(12).collect();
    let has_passed = status.success() && output.contains(PASSED);
    assert!(has_passed, "the test failed in its session ({status}); see above\n{}", cause.join("\n"));
}

/// The whole of a `main`. Arguments go in, and output comes out as it is written.
pub fn session_main(timeout: Duration, body: impl FnOnce()) -> ExitCode {
    session_main_with(timeout, &[], body)
}

/// As [`session_main`], in a session that has these `YOG_TEST_…` variables.
pub fn session_main_with(timeout: Duration, variables: &[(&str, &str)], body: impl FnOnce()) -> ExitCode {
    if is_inside() {
        run_or_show_session(body);
        return ExitCode::SUCCESS;
    }
    let status = rig(timeout).args(std::env::args_os().skip(1)).envs(variables.iter().copied()).status().unwrap();
    status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8))
}

/// `cargo test NAME` and `cargo test -- --list` run every test binary, and may mean other tests than this `main`.
pub fn is_run_for_other_tests(own_name: &str) -> bool {
    std::env::args()
        .nth(1)
        .is_some_and(|first| first == "--list" || !(first.starts_with('-') || own_name.contains(&first)))
}

pub fn is_inside() -> bool {
    std::env::var_os(INSIDE).is_some()
}

/// This binary in a new session, where `yog` on PATH is the one under test.
fn rig(timeout: Duration) -> Command {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR"));
    let binary = std::env::var_os("YOG_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_yog").into());
    let binary = std::path::absolute(binary).unwrap();
    assert!(binary.is_file() && binary.ends_with("yog"), "YOG_TEST_BINARY must name a file called yog");
    let ours = [binary.parent().unwrap().to_owned(), checkout.join("target/tools/bin")];
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths(ours.into_iter().chain(std::env::split_paths(&inherited))).unwrap();

    let mut rig = Command::new("timeout");
    rig.args(["--foreground", "--verbose", &timeout.as_secs().to_string()]);
    rig.arg(checkout.join("tests/rig/with-session")).arg(std::env::current_exe().unwrap());
    rig.env(INSIDE, "1").env("PATH", path).stdin(Stdio::null());
    rig
}

fn run_or_show_session(body: impl FnOnce()) {
    if let Err(panic) = catch_unwind(AssertUnwindSafe(body)) {
        show_session();
        resume_unwind(panic);
    }
}

/// The session is about to be discarded, so this is all that is left to explain a failure.
fn show_session() {
    let script = r#"
        echo '--- the end of the journal'; journalctl --user --no-pager -o short-precise --no-hostname |
            grep -Ev 'systemd.*(target|slice|dbus)' | tail -n 40
        echo '--- units'; systemctl --user --no-pager --no-legend list-units 'yog*'
        echo '--- driver logs'; find "$HOME" -name driver.log -size +0 -exec tail -v -n 5 {} +
    "#;
    let _ = Command::new("sh").args(["-c", &format!("{{ {script} }} 2>&1 | cut -c -300 >&2")]).status();
}
