//! `yog top`: a dashboard that signals keep current. Calls run on other threads, so the screen never waits for one.

mod app;
mod detail;
mod draw;
mod keys;
mod rows;

use std::io::IsTerminal;
use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use ratatui::crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste};
use ratatui::crossterm::execute;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use self::app::{App, Input};
use crate::bus::Client;
use crate::model::error::{Doing, Result, bail};

/// The least time between two frames.
const FRAME: Duration = Duration::from_millis(30);
/// How often ages and readings are updated.
const TICK: Duration = Duration::from_secs(1);

/// Puts the terminal back as it was. ratatui does the same for a panic.
struct Restore;

impl Drop for Restore {
    fn drop(&mut self) {
        let _ = execute!(std::io::stdout(), DisableBracketedPaste, ratatui::crossterm::cursor::Show);
        let _ = ratatui::try_restore();
    }
}

pub fn run(client: &Client, selected: Option<&str>, directory: &Path) -> Result<()> {
    if !std::io::stdout().is_terminal() {
        bail!(InvalidArgs, "yog top needs a terminal; `yog list`, `yog board` and `yog status --watch` print the same");
    }
    let (sender, inputs) = mpsc::channel();
    let news = sender.clone();
    let keys = sender.clone();
    let quits = sender.clone();
    client
        .listen(&["Agents", "Jobs", "Tasks", "Policy", "Manager.Op"], move |item| drop(news.send(Input::News(item))))?;
    // For another machine this runs ssh, which may ask for a password, so it comes before the terminal is taken.
    client.environment()?;
    let mut app = App::new(client.with_id(None), sender, selected, client.path(directory)?)?;
    let mut signals =
        signal_hook::iterator::Signals::new([SIGTERM, SIGHUP, SIGINT, SIGQUIT]).doing("listen for signals")?;
    std::thread::spawn(move || {
        for _ in signals.forever() {
            let _ = quits.send(Input::Quit);
        }
    });

    let _restore = Restore;
    let mut terminal = ratatui::try_init().doing("set up the terminal")?;
    execute!(std::io::stdout(), EnableBracketedPaste).doing("set up the terminal")?;
    std::thread::spawn(move || while keys.send(event::read().map_or(Input::Quit, Input::Terminal)).is_ok() {});
    let mut ticked = Instant::now();
    loop {
        app.refresh();
        terminal.draw(|frame| draw::screen(frame, &mut app)).doing("draw on the terminal")?;
        std::thread::sleep(FRAME);
        for input in inputs.recv_timeout(TICK).into_iter().chain(inputs.try_iter().take(10_000)) {
            if app.on_input(input)?.is_break() {
                return Ok(());
            }
        }
        if ticked.elapsed() >= TICK {
            ticked = Instant::now();
            app.tick();
        }
    }
}
