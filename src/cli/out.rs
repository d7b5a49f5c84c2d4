//! Printing: as JSON or for people, with colour only on a terminal.

use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write};
use std::process::ExitCode;

use anstyle::Style;
use clap::ValueEnum;
use serde::Serialize;

use super::Globals;
use crate::model::error::Error;
use crate::model::health::Done;
use crate::model::record;
use crate::model::text::{inert, inert_json};
use crate::styled::conversation::Look;
pub use crate::styled::{ACCENT, BAD, BOLD, DIM, GOOD, NOTABLE, PLAIN};
use crate::styled::{Line, ansi};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    #[value(alias = "md")]
    Markdown,
    Json,
}

#[derive(Clone, Copy)]
pub struct Out {
    pub json: bool,
    /// The terminal, if there is one, obeys cursor movements.
    pub moves_cursor: bool,
}

impl Out {
    pub fn new(globals: &Globals) -> Self {
        Self { json: globals.json, moves_cursor: globals.term.as_ref().is_some_and(|term| term != "dumb") }
    }

    /// Applies a subcommand's `--format`, where `json` means the same as `--json`.
    pub fn in_format(self, format: Format) -> Self {
        Self { json: self.json || format == Format::Json, ..self }
    }

    /// Prints a verb's result. `render` must put all text that yog did not write through [`paint`] or [`lines`].
    pub fn result<T: Serialize>(self, value: &T, render: impl FnOnce(&T) -> String) -> ExitCode {
        if self.json {
            verbatim(&*inert_json(&format!("{:#}\n", record::to_value(value))));
        } else {
            print(&render(value));
        }
        ExitCode::SUCCESS
    }

    pub fn list<T: Serialize>(self, records: Vec<T>, render: impl FnOnce(&[T]) -> String) -> ExitCode {
        self.result(&records, |records| render(records))
    }

    pub fn done(self, done: &Done) -> ExitCode {
        self.result(done, |done| lines([&done.summary]))
    }

    /// Prints one record of a stream. As JSON, each is one line.
    pub fn line<T: Serialize>(self, value: &T, render: impl FnOnce(&T) -> String) {
        if self.json {
            verbatim(&*inert_json(&format!("{}\n", record::to_value(value))))
        } else {
            print(&render(value))
        }
    }

    /// Prints a file or a patch: rendered for a terminal, and byte for byte for another program.
    pub fn document(self, value: &impl Serialize, bytes: &[u8], render: impl FnOnce() -> String) -> ExitCode {
        if self.json || self.is_terminal() {
            return self.result(value, |_| render());
        }
        verbatim(bytes);
        ExitCode::SUCCESS
    }

    /// The exit status to end with. With `--json` it is always 0, because the printed record holds the outcome.
    pub fn status(self, status: u8) -> ExitCode {
        if self.json { ExitCode::SUCCESS } else { status.into() }
    }

    pub fn is_terminal(self) -> bool {
        !self.json && std::io::stdout().is_terminal()
    }

    /// How a conversation is printed. Markdown is rendered only for a person.
    pub fn look(self) -> Look {
        if self.is_terminal() { Look::Numbered } else { Look::Typed }
    }
}

pub fn print(text: &str) {
    let mut stdout = anstream::stdout().lock();
    exit_if_failed(stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()));
}

/// Prints bytes as they are. [`print`] goes through the colour filter, which drops control characters.
pub fn verbatim(bytes: impl AsRef<[u8]>) {
    let mut stdout = std::io::stdout().lock();
    exit_if_failed(stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()));
}

fn exit_if_failed(result: std::io::Result<()>) {
    match result {
        Ok(()) => {}
        // The reader, such as `head`, has seen enough.
        Err(closed) if closed.kind() == ErrorKind::BrokenPipe => std::process::exit(0),
        Err(cause) => {
            notice(format_args!("cannot write the output: {cause}"));
            std::process::exit(1)
        }
    }
}

/// Says something beside the result, on standard error.
pub fn notice(text: impl Display) {
    let _ = writeln!(anstream::stderr(), "{} {}", paint(NOTABLE, "yog:"), paint(PLAIN, text));
}

pub fn notices(texts: impl IntoIterator<Item = impl Display>) {
    for text in texts {
        notice(text);
    }
}

pub fn fail(error: &Error) -> ExitCode {
    let _ =
        writeln!(anstream::stderr(), "{} {}", paint(BAD, format_args!("yog: {}:", error.kind)), paint(PLAIN, error));
    ExitCode::FAILURE
}

/// Styles text, and makes its control characters visible so that they cannot drive the terminal.
pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", inert(&text.to_string()))
}

pub fn lines(texts: impl IntoIterator<Item = impl Display>) -> String {
    texts.into_iter().map(|text| paint(PLAIN, text) + "\n").collect()
}

/// Renders styled lines, with their prose wrapped to the terminal's width. Code is never wrapped.
pub fn wrap_prose(lines: Vec<Line>) -> String {
    let Some(width) = columns() else { return ansi(&lines) };
    let rows = |line: Line| if line.hang.is_some() { line.wrapped(width) } else { vec![line] };
    ansi(&Vec::from_iter(lines.into_iter().flat_map(rows)))
}

/// The terminal's width, unless the output goes elsewhere.
pub fn columns() -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(std::io::stdout()).ok()?;
    Some(usize::from(size.ws_col)).filter(|columns| *columns > 0)
}
