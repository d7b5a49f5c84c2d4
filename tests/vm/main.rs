//! The checks that `tests/vm/run` makes in a virtual machine, which has the package, enforces limits and can go down.

#[path = "../support/mod.rs"]
mod support;

mod limits;
mod package;
mod reboot;

use std::panic::catch_unwind;
use std::process::ExitCode;

/// A name to pick it by, what it shows, and its body.
type Check = (&'static str, &'static str, fn());

fn main() -> ExitCode {
    let mut checks = [package::FIRST, limits::CHECKS, reboot::CHECKS, package::LAST].into_iter().flatten();
    let arguments = Vec::from_iter(std::env::args().skip(1));
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["list"] => checks.for_each(|(name, ..)| println!("{name}")),
        ["check", name] => check(checks.find(|check| check.0 == name).expect("a name from the list")),
        ["leave-running", name] => reboot::leave_running(name),
        _ => {
            eprintln!("This runs in a virtual machine. Use tests/vm/run.");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}

/// A boot is too dear to end at the first failure. `tests/vm/run` reads these lines.
fn check((name, shows, body): &Check) {
    if catch_unwind(body).is_ok() {
        return println!("ok: {name}: {shows}");
    }
    print!("{}", support::sh("journalctl --user --no-hostname --lines 30 | cut -c -200").run().said());
    println!("FAILED: {name}: {shows}");
    // What it left running would fail the next check too.
    support::systemd::systemctl(&["stop", "yog.slice"]).run();
}
