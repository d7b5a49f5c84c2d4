//! Desktop notifications whose buttons act.

mod buttons;
mod notifier;
mod service;
mod wording;

use std::path::PathBuf;

pub use notifier::{notify, relay};

/// What notifications need to know of this machine.
pub struct Desktop<'a> {
    /// Looks up a variable of the graphical session, which may begin after this process does.
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    /// The `PATH` in which a terminal is looked for.
    pub search_path: String,
    /// The yog binary that is run in the terminal.
    pub binary: PathBuf,
}

impl Desktop<'_> {
    fn has_display(&self) -> bool {
        ["DISPLAY", "WAYLAND_DISPLAY"].into_iter().any(|name| (self.variable)(name).is_some())
    }
}
