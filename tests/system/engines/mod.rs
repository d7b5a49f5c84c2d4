//! Agents that a program conducts, with the scripted program in `tests/clients/agent.py`.

mod choice;
mod faults;
mod verbs;

use crate::support::programs::{SCRIPTED, scripted_engine};
use crate::support::*;

/// A yog whose default engine is the scripted program.
fn with_program(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Yog {
    let yog = Yog::scripted(script);
    configure(&yog, "");
    yog
}

fn configure(yog: &Yog, more: &str) {
    yog.configure(&format!("engine: {SCRIPTED}\n{more}{}", scripted_engine()));
}
