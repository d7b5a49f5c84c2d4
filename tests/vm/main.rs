//! The checks that `tests/vm/run` makes in a virtual machine, where the kernel enforces limits and can go down.

#[path = "../support/mod.rs"]
mod support;

mod limits;
mod reboot;

use std::panic::{UnwindSafe, catch_unwind};
use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["limits"] => limits::CHECKS.iter().for_each(|(name, body)| check(name, body)),
        ["leave-running", name] => reboot::leave_running(name),
        ["find-stopped", name] => {
            check(&format!("after a {name}, an agent and its job read `reboot`"), || reboot::find_stopped(name))
        }
        _ => {
            eprintln!("This runs in a virtual machine. Use tests/vm/run.");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}

/// A boot is too dear to end at the first failure. `tests/vm/run` reads these lines.
fn check(name: &str, body: impl FnOnce() + UnwindSafe) {
    if catch_unwind(body).is_ok() {
        return println!("ok: {name}");
    }
    print!("{}", support::sh("journalctl --user --no-hostname --lines 30 | cut -c -200").run().said());
    println!("FAILED: {name}");
}
