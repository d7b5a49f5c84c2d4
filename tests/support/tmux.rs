//! A real terminal with a shell in it.

use super::{Cmd, await_some, await_true};

pub struct Terminal(String);

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "--- the terminal\n{}",
                Cmd::new("tmux", &["-u", "-L", &self.0, "capture-pane", "-p"]).run().said()
            );
        }
    }
}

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

    /// Leaves only the shell's prompt, so that a later wait cannot be met by earlier text.
    #[track_caller]
    pub fn clear(&self) {
        self.enter("clear");
        await_true("the screen to clear", || self.text().trim() == "ready>");
    }

    /// Takes tmux's name of a key, such as `C-c`.
    pub fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    /// Pastes text, as a terminal does for a program that has asked to be told of pastes.
    pub fn paste(&self, text: &str) {
        self.tmux(&["set-buffer", "--", text]);
        self.tmux(&["paste-buffer", "-p"]);
    }

    /// The screen and what has scrolled off it, with the escape codes of its colours.
    pub fn coloured(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-e", "-S", "-"])
    }

    pub fn resize(&self, rows: u32, columns: u32) {
        self.tmux(&["resize-window", "-x", &columns.to_string(), "-y", &rows.to_string()]);
    }

    /// The screen and what has scrolled off it, with wrapped lines joined.
    pub fn text(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J", "-S", "-"])
    }

    /// Only what is in view, row by row.
    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    /// Expands one of tmux's formats, such as `#{cursor_flag}`.
    pub fn property(&self, format: &str) -> String {
        self.tmux(&["display-message", "-p", format]).trim_end().to_owned()
    }

    /// The screen, once it shows all these at once.
    #[track_caller]
    pub fn await_screen(&self, parts: &[&str]) -> String {
        let shows_all = |screen: &String| parts.iter().all(|part| screen.contains(part));
        await_some(&format!("the screen to show {parts:?}"), || Some(self.screen()).filter(shows_all))
    }

    #[track_caller]
    pub fn await_text(&self, part: &str) -> String {
        await_some(&format!("the terminal to show {part:?}"), || Some(self.text()).filter(|text| text.contains(part)))
    }
}
