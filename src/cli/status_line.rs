//! One line that stays at the bottom of the terminal while the output scrolls above it.

use signal_hook::consts::{SIGHUP, SIGQUIT, SIGTERM};

use super::out::verbatim;
use super::table::fit;
use crate::config::process;
use crate::model::error::{Doing, Result};
use crate::model::text::{inert, one_line};

/// Lets the whole screen scroll again and clears below the cursor, which stays where it is.
const RELEASE: &str = "\x1b7\x1b[r\x1b8\x1b[J";

pub struct StatusLine {
    /// The terminal's rows and columns, and the text, as they were last drawn.
    drawn: Option<((u16, u16), String)>,
}

impl StatusLine {
    pub fn new() -> Result<Self> {
        let mut signals =
            signal_hook::iterator::Signals::new([SIGTERM, SIGHUP, SIGQUIT]).doing("listen for signals")?;
        std::thread::spawn(move || {
            for signal in &mut signals {
                verbatim(RELEASE);
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        });
        Ok(Self { drawn: None })
    }

    pub fn show(&mut self, text: &str) {
        let size = rustix::termios::tcgetwinsize(std::io::stdout()).map_or((0, 0), |size| (size.ws_row, size.ws_col));
        let ((rows, columns), now) = (size, Some((size, text.to_owned())));
        if rows < 3 || self.drawn == now || process::variable("TERM").is_none_or(|term| term == "dumb") {
            return;
        }
        if self.drawn.as_ref().is_none_or(|(drawn, _)| *drawn != size) {
            // Down and up again, so that the cursor is not on the last row.
            verbatim(format!("{RELEASE}\x1bD\x1b[A\x1b7\x1b[1;{}r\x1b8", rows - 1));
        }
        let line = fit(&one_line(&inert(text), 1000), usize::from(columns).saturating_sub(2));
        verbatim(format!("\x1b7\x1b[{rows};1H\x1b[2K\x1b[7m {line} \x1b[m\x1b8"));
        self.drawn = now;
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        if self.drawn.is_some() {
            verbatim(RELEASE);
        }
    }
}
