//! A real terminal with a shell in it.

use super::{Cmd, await_some};

pub struct Terminal(String);

impl Terminal {
    pub fn open(name: &str, rows: u32, columns: u32) -> Self {
        let (terminal, rows, columns) = (Self(name.to_owned()), rows.to_string(), columns.to_string());
        let shell = "PS1='ready> ' exec bash --norc --noprofile";
        terminal.tmux(&["new-session", "-d", "-x", &columns, "-y", &rows, shell]);
        terminal.await_text("ready>");
        terminal
    }

    /// Each terminal has a server of its own.
    #[track_caller]
    fn tmux(&self, args: &[&str]) -> String {
        Cmd::new("tmux", &["-u", "-f", "/dev/null", "-L", &self.0]).args(args).env("SHELL", "/bin/sh").ok()
    }

    pub fn enter(&self, line: &str) {
        self.tmux(&["send-keys", "-l", "--", &format!("{line}\r")]);
    }

    /// Takes tmux's name of a key, such as `C-c`.
    pub fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    pub fn resize(&self, rows: u32, columns: u32) {
        self.tmux(&["resize-window", "-x", &columns.to_string(), "-y", &rows.to_string()]);
    }

    /// The screen and what has scrolled off it, with wrapped lines joined.
    pub fn text(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J", "-S", "-"])
    }

    #[track_caller]
    pub fn await_text(&self, part: &str) -> String {
        await_some(&format!("the terminal to show {part:?}"), || Some(self.text()).filter(|text| text.contains(part)))
    }
}
