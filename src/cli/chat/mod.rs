//! `yog chat`: a conversation in the terminal's own scrollback.
//!
//! This thread reads lines. [`session`] makes the calls on another, so typing never waits for one. The two share a
//! [`Scene`](scene::Scene).

mod editor;
mod scene;
mod session;
mod slash;
mod typed;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use self::editor::{Editor, Input};
use self::scene::Shared;
use self::session::{Order, Session, Target};
use super::out::{DIM, Out, lines, notice, paint, print};
use super::render;
use super::start::{NewAgent, adopt_key_for};
use crate::bus::Client;
use crate::model::agent::Agent;
use crate::model::error::{Error, Kind, Result, bail, error};
use crate::model::options::{List, Plain};

#[derive(Args)]
pub struct Chat {
    /// The agent to join; without it, your first message starts a new one
    #[arg(conflicts_with = "NewAgent")]
    agent: Option<String>,
    /// Join the agent that was last at work in this directory
    #[arg(short, long, conflicts_with_all = ["agent", "NewAgent"])]
    last: bool,
    /// Work in DIR
    #[arg(short = 'C', long, value_name = "DIR", default_value = ".", hide_default_value = true)]
    directory: PathBuf,
    #[command(flatten, next_help_heading = "For a new agent")]
    new: NewAgent,
}

impl Chat {
    /// `history` is the file that keeps the typed lines.
    pub fn run(self, client: &Client, out: Out, history: PathBuf) -> Result<ExitCode> {
        if !out.is_terminal() || !out.moves_cursor || !std::io::stdin().is_terminal() {
            bail!(InvalidArgs, "yog chat needs a terminal; a script has `yog start`, `yog message` and `yog follow`");
        }
        let client = &client.with_id(None);
        let target = self.target(client)?;
        print(&format!("{}\n", greeting(&target)));
        let scene = Shared::default();
        let mut editor = Editor::new(&scene, history)?;
        let session = Session::begin(client, &scene, target, editor.waker())?;
        let talked = talk(client, out, &scene, &session, &mut editor);
        session.end();
        let (rest, agent) = scene.lock().close();
        print(&rest);
        if let Some(Agent { handle, busy, .. }) = agent {
            let yog = render::yog_command(client);
            let state = if busy {
                format!("{handle} goes on. To stop it: {yog} stop {handle}")
            } else {
                format!("{handle} is at rest")
            };
            notice(format_args!("detached; {state}. To come back: {yog} chat {handle}"));
        }
        talked.map(|()| ExitCode::SUCCESS)
    }

    fn target(self, client: &Client) -> Result<Target> {
        if let Some(agent) = &self.agent {
            let found = client.agents().get(agent, Plain {}).map_err(|cause| match cause.kind {
                Kind::NotFound if agent.contains(' ') => {
                    Error { message: format!("{cause}. To start one, run `yog chat` and type"), ..cause }
                }
                _ => cause,
            });
            return Ok(Target::Joined(Box::new(found?)));
        }
        if self.last {
            let directory = client.path(&self.directory)?;
            let here = client.agents().list(List { directory: Some(directory.clone()), ..List::default() })?;
            let latest = here.into_iter().filter(|agent| agent.parent.is_none()).max_by_key(|agent| agent.updated_usec);
            let none = || error!(NotFound, "no agent has worked in {}; `yog chat` starts one", directory.display());
            return Ok(Target::Joined(Box::new(latest.ok_or_else(none)?)));
        }
        let options = self.new.options(client, &self.directory)?;
        adopt_key_for(client, &options)?;
        Ok(Target::New(Box::new(options)))
    }
}

fn greeting(target: &Target) -> String {
    let first = match target {
        Target::Joined(agent) => render::acted("Joined", agent),
        Target::New(options) if options.task.is_some() => String::new(),
        Target::New(options) => {
            let place = options.directory.as_deref().map(render::short).unwrap_or_default();
            lines([format!("Your first message starts an agent in {place}")])
        }
    };
    first + &paint(DIM, "Enter sends, Alt-Enter begins a line, Esc interrupts, Ctrl-D leaves. /help has more")
}

/// Reads lines until the operator leaves.
fn talk(client: &Client, out: Out, scene: &Shared, session: &Session, editor: &mut Editor) -> Result<()> {
    loop {
        match editor.read()? {
            Input::Leave => return scene.lock().fault.take().map_or(Ok(()), Err),
            Input::Interrupt => session.order(Order::Interrupt),
            Input::Line(line) => match slash::split(&line) {
                Some((name, rest)) => {
                    if slash::run(client, out, scene, session, name, rest).is_break() {
                        return Ok(());
                    }
                }
                None if line.trim().is_empty() => {}
                None => {
                    let order = scene.lock().order_for(line);
                    if let Some(order) = order {
                        session.order(order);
                    }
                }
            },
        }
    }
}
