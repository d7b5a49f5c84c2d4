//! Other people's Python clients, which `tests/rig/prepare` installs, and the scripts in `tests/clients` that use them.

use super::Cmd;

pub const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

pub fn script(name: &str) -> Cmd {
    Cmd::new("python3", &[&format!("{CHECKOUT}/tests/clients/{name}")])
        .env("PYTHONPATH", format!("{CHECKOUT}/target/tools/clients"))
}
