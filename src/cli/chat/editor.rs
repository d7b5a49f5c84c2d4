//! The line editor, with the conversation scrolling above it and a status line under it.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reedline::{
    EditCommand, Emacs, ExternalOutput, FileBackedHistory, Highlighter, KeyCode, KeyModifiers, Prompt, PromptEditMode,
    PromptHistorySearch, Reedline, ReedlineEvent, RepaintSignal, Signal, StatusLine, StyledText,
    default_emacs_keybindings,
};

use super::scene::Shared;
use super::slash;
use crate::cli::out::{DIM, notice};
use crate::model::error::{Doing, Result};
use crate::styled::{self, Line, fit};

const HISTORY_LINES: usize = 1000;
/// How often the editor looks for lines to print.
const PACE: Duration = Duration::from_millis(40);

pub enum Input {
    Line(String),
    Interrupt,
    Leave,
}

pub struct Editor {
    lines: Reedline,
    scene: Shared,
    must_leave: Arc<AtomicBool>,
}

/// Lets another thread have the editor draw again, or end.
pub struct Waker {
    repaint: RepaintSignal,
    must_leave: Arc<AtomicBool>,
}

impl Waker {
    pub fn repaint(&self) {
        self.repaint.request_repaint();
    }

    pub fn leave(&self) {
        self.must_leave.store(true, Ordering::Relaxed);
    }
}

impl Editor {
    pub fn new(scene: &Shared, history: PathBuf) -> Result<Self> {
        let mut keys = default_emacs_keybindings();
        keys.add_binding(KeyModifiers::NONE, KeyCode::Esc, ReedlineEvent::ExecuteHostCommand(String::new()));
        // Some terminals keep Alt for themselves.
        keys.add_binding(
            KeyModifiers::CONTROL,
            KeyCode::Char('j'),
            ReedlineEvent::Edit(vec![EditCommand::InsertNewline]),
        );
        // Leaving this way puts the terminal back as it was.
        let must_leave = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register(signal_hook::consts::SIGTERM, must_leave.clone()).doing("listen for signals")?;
        let mut lines = Reedline::create()
            .with_edit_mode(Box::new(Emacs::new(keys)))
            .use_bracketed_paste(true)
            .with_ansi_colors(has_colours())
            .with_highlighter(Box::new(Unstyled))
            .with_transient_prompt(Box::new(Mark(None)))
            .with_status_line(Box::new(scene.clone()))
            .with_external_printer(scene.clone())
            .with_break_signal(must_leave.clone())
            .with_poll_interval(PACE);
        match FileBackedHistory::with_file(HISTORY_LINES, history) {
            Ok(history) => lines = lines.with_history(Box::new(history)),
            Err(cause) => notice(format_args!("the history of earlier chats is not loaded: {cause}")),
        }
        Ok(Self { lines, scene: scene.clone(), must_leave })
    }

    pub fn waker(&mut self) -> Waker {
        Waker { repaint: self.lines.repaint_signal(), must_leave: self.must_leave.clone() }
    }

    pub fn read(&mut self) -> Result<Input> {
        loop {
            match self.lines.read_line(&Mark(Some(self.scene.clone()))).doing("read from the terminal")? {
                Signal::Success(line) => {
                    // A history that cannot be written costs no message.
                    let _ = self.lines.sync_history();
                    return Ok(Input::Line(line));
                }
                Signal::HostCommand(_) => return Ok(Input::Interrupt),
                Signal::CtrlC(dropped) if !dropped.is_empty() => self.scene.lock().remark(DIM, "  (not sent)"),
                _ => return Ok(Input::Leave),
            }
        }
    }
}

fn has_colours() -> bool {
    anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never
}

/// Takes the colours out of text that does not go through [`crate::cli::out::print`], if they are not wanted.
fn as_wanted(text: String) -> String {
    if has_colours() { text } else { anstream::adapter::strip_str(&text).to_string() }
}

impl ExternalOutput for Shared {
    fn drain(&mut self) -> std::io::Result<Vec<String>> {
        let text = as_wanted(self.lock().take_output());
        Ok(if text.is_empty() { Vec::new() } else { vec![text] })
    }
}

impl StatusLine for Shared {
    fn status(&mut self, line: &str, _: usize, columns: u16, _: bool) -> String {
        let mut scene = self.lock();
        if line.is_empty() {
            scene.note_empty_input();
        }
        let text = slash::hint(line).unwrap_or_else(|| scene.status());
        as_wanted(Line::of(DIM, &fit(&format!("  {text}"), usize::from(columns).saturating_sub(1))).ansi())
    }
}

/// The prompt. While a line is typed, it has the scene above it. A line that was sent keeps only the mark.
struct Mark(Option<Shared>);

impl Prompt for Mark {
    fn render_prompt_left(&self) -> Cow<'_, str> {
        let above = self.0.as_ref().map_or(vec![Line::default()], |scene| scene.lock().above_input());
        // The editor gives the prompt a colour of its own, which this takes back.
        as_wanted(format!("{}{}", anstyle::Reset, styled::ansi(&above))).into()
    }

    fn render_prompt_right(&self) -> Cow<'_, str> {
        "".into()
    }

    fn render_prompt_indicator(&self, _: PromptEditMode) -> Cow<'_, str> {
        "› ".into()
    }

    fn render_prompt_multiline_indicator(&self) -> Cow<'_, str> {
        "  ".into()
    }

    fn render_prompt_history_search_indicator(&self, search: PromptHistorySearch) -> Cow<'_, str> {
        format!("search {} › ", search.term).into()
    }
}

/// Leaves typed text in the terminal's own colour.
struct Unstyled;

impl Highlighter for Unstyled {
    fn highlight(&self, line: &str, _: usize) -> StyledText {
        let mut text = StyledText::new();
        text.push((Default::default(), line.to_owned()));
        text
    }
}
