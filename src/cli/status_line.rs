//! One line that stays at the bottom of the terminal while the output scrolls above it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::termios::{tcgetpgrp, tcgetwinsize};
use signal_hook::consts::{SIGHUP, SIGQUIT, SIGTERM, SIGTSTP};
use unicode_width::UnicodeWidthChar;

use super::out::verbatim;
use crate::model::error::{Doing, Result};
use crate::model::text::{inert, one_line};
use crate::styled::fit;

/// Lets the whole screen scroll again and clears below the cursor, which stays where it is.
const RELEASE: &str = "\x1b7\x1b[r\x1b8\x1b[J";

pub struct StatusLine {
    /// Whether the last row is kept out of the scrolling.
    is_pinned: Arc<AtomicBool>,
    /// The terminal's size and the text when the line was last drawn.
    drawn: ((u16, u16), String),
    /// The column that the output above has reached.
    column: usize,
}

impl StatusLine {
    pub fn new() -> Result<Self> {
        let mut signals =
            signal_hook::iterator::Signals::new([SIGTERM, SIGHUP, SIGQUIT, SIGTSTP]).doing("listen for signals")?;
        let line = Self { is_pinned: Arc::default(), drawn: Default::default(), column: 0 };
        let is_pinned = line.is_pinned.clone();
        std::thread::spawn(move || {
            for signal in &mut signals {
                let _no_more_drawing = std::io::stdout().lock();
                release(&is_pinned);
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        });
        Ok(line)
    }

    /// Follows the cursor's column through output that is printed above the line.
    pub fn track_output(&mut self, output: &str) {
        let columns = usize::from(size().1);
        for c in anstream::adapter::strip_str(output).flat_map(str::chars) {
            let width = c.width().unwrap_or(0);
            self.column = match c {
                '\n' => 0,
                '\t' => (self.column + 1).next_multiple_of(8).min(columns.saturating_sub(1)),
                _ if self.column + width > columns => width,
                _ => self.column + width,
            };
        }
    }

    pub fn show(&mut self, text: &str) {
        let stdout = std::io::stdout().lock();
        let (rows, columns) = size();
        let now = ((rows, columns), text.to_owned());
        let was_pinned = self.is_pinned.load(Ordering::SeqCst);
        let is_in_front = tcgetpgrp(&stdout).is_ok_and(|group| group == rustix::process::getpgrp());
        // After a full row, tmux restores the cursor onto the last character, which the next one then replaces.
        let is_row_full = self.column == usize::from(columns);
        if rows < 3 || !is_in_front || is_row_full || (was_pinned && self.drawn == now) {
            return;
        }
        if !was_pinned || self.drawn.0 != now.0 {
            // Moving down and up again ensures that the cursor is not on the last row.
            verbatim(format!("{RELEASE}\x1bD\x1b[A\x1b7\x1b[1;{}r\x1b8", rows - 1));
            self.is_pinned.store(true, Ordering::SeqCst);
        }
        let line = fit(&one_line(&inert(text), 1000), usize::from(columns).saturating_sub(2));
        verbatim(format!("\x1b7\x1b[{rows};1H\x1b[2K\x1b[7m {line} \x1b[m\x1b8"));
        self.drawn = now;
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        release(&self.is_pinned);
    }
}

fn release(is_pinned: &AtomicBool) {
    if is_pinned.swap(false, Ordering::SeqCst) {
        verbatim(RELEASE);
    }
}

/// The terminal's rows and columns.
fn size() -> (u16, u16) {
    tcgetwinsize(std::io::stdout()).map_or((0, 0), |size| (size.ws_row, size.ws_col))
}
