//! An emulated terminal, which keeps a job's screen and history.

use crate::model::job::{Screen, ScreenSize};
use crate::model::text::complete_utf8;

pub struct Terminal {
    parser: vt100::Parser<Effects>,
    /// The start of a control sequence or character whose end has not come.
    unfinished: Vec<u8>,
}

#[derive(Default)]
pub struct Effects {
    /// Lines that have scrolled off the top. A full-screen redraw makes none.
    pub history: String,
    /// What a real terminal would answer.
    pub answers: String,
    /// This state knows whether the last line of the history has ended or only wrapped.
    capture: vt100::capture::BasicFormattedCaptureState,
}

impl vt100::Callbacks for Effects {
    fn on_scroll(&mut self, row: vt100::capture::RowContents<'_>, alternate_screen: bool) {
        if !alternate_screen {
            let mut formatted = String::new();
            let _ = row.write_formatted_basic(&mut formatted, &mut self.capture);
            self.history.extend(vt100::capture::basic_formatted_to_plain(&formatted));
        }
    }

    /// Answers the queries for the terminal's state. Line editors ask where the cursor is, and hang without an answer.
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        marker: Option<u8>,
        _: Option<u8>,
        params: &[&[u16]],
        command: char,
    ) {
        let (row, column) = screen.cursor_position();
        match (marker, params, command) {
            (None, [[6]], 'n') => self.answers += &format!("\x1b[{};{}R", row + 1, column + 1),
            (None, [[5]], 'n') => self.answers += "\x1b[0n",
            (None, _, 'c') => self.answers += "\x1b[?1;2c",
            _ => {}
        }
    }
}

impl Terminal {
    pub fn new(size: ScreenSize) -> Self {
        Self {
            parser: vt100::Parser::new_with_callbacks(size.rows, size.columns, 0, Effects::default()),
            unfinished: Vec::new(),
        }
    }

    pub fn show(&mut self, bytes: &[u8]) {
        self.parser.process(bytes);
        self.unfinished.extend_from_slice(&bytes[bytes.len().saturating_sub(4096)..]);
        self.unfinished.drain(..finished(&self.unfinished).max(self.unfinished.len().saturating_sub(4096)));
    }

    pub fn resize(&mut self, size: ScreenSize) {
        self.parser.set_size(size.rows, size.columns);
    }

    pub fn take_effects(&mut self) -> Effects {
        let effects = self.parser.callbacks_mut();
        std::mem::replace(effects, Effects { capture: effects.capture.clone(), ..Effects::default() })
    }

    pub fn wants_application_keys(&self) -> bool {
        self.parser.screen().application_cursor()
    }

    pub fn screen(&self) -> Screen {
        let screen = self.parser.screen();
        let (rows, columns) = screen.size();
        let (cursor_row, cursor_column) = screen.cursor_position();
        let lines: Vec<String> = screen.rows(0, columns.get()).map(|row| row.trim_end().to_owned()).collect();
        let text = lines.join("\n").trim_end().to_owned();
        Screen {
            text,
            rows: rows.get(),
            columns: columns.get(),
            cursor_row,
            cursor_column,
            alternate: screen.alternate_screen(),
        }
    }

    /// The lines that are still on the screen, as the history would have them.
    pub fn last_lines(&self) -> String {
        let mut formatted = String::new();
        let state = &mut self.parser.callbacks().capture.clone();
        let _ = self
            .parser
            .screen()
            .write_contents_formatted_basic(&mut formatted, vt100::capture::BasicFormattedCaptureRange::Full(state));
        let text: String = vt100::capture::basic_formatted_to_plain(&formatted).collect();
        if text.is_empty() { text } else { format!("{}\n", text.trim_end()) }
    }

    /// Returns the codes that draw the screen, and the unfinished bytes that must follow them before any later output.
    pub fn snapshot(&self) -> (String, &[u8]) {
        let screen = self.parser.screen();
        (
            format!("{}{}", if screen.alternate_screen() { "\x1b[?1049h" } else { "" }, screen.state_formatted()),
            &self.unfinished,
        )
    }
}

/// How many bytes come before a last control sequence or character that is not complete.
fn finished(bytes: &[u8]) -> usize {
    let Some(escape) = memchr::memrchr(0x1b, bytes) else { return complete_utf8(bytes) };
    let is_complete = match &bytes[escape + 1..] {
        [b'[', rest @ ..] => rest.iter().any(|byte| (0x40..=0x7e).contains(byte)),
        [b']' | b'P' | b'_' | b'^' | b'X', rest @ ..] => rest.contains(&0x07),
        rest => rest.iter().any(|byte| *byte >= 0x30),
    };
    if is_complete { complete_utf8(bytes) } else { escape }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_taken_at_any_byte_loses_none() {
        let size = ScreenSize::new(Some(4), Some(20)).unwrap();
        let output = "one\r\n\x1b[1;31m🦀\x1b[m\x1b]0;title\x07two\x1b[3;5Hé\x1b(Bend".as_bytes();
        for cut in 0..output.len() {
            let mut host = Terminal::new(size);
            let mut client = Terminal::new(size);
            for chunk in output[..cut].chunks(3) {
                host.show(chunk);
            }
            let (snapshot, unfinished) = host.snapshot();
            client.show(&[snapshot.as_bytes(), unfinished, &output[cut..]].concat());
            host.show(&output[cut..]);
            assert_eq!(client.screen(), host.screen(), "cut at {cut}");
        }
    }
}
