//! The lower pane: the selected agent's live transcript, a diff, or whatever else is selected.

use std::collections::VecDeque;

use super::app::{App, Tab};
use crate::bus::{Client, all_pages};
use crate::model::error::Result;
use crate::model::files::Change;
use crate::model::handle::Handle;
use crate::model::held::call_lines;
use crate::model::job::Job;
use crate::model::options::{Diff, OfTask, Paging, Plain, TaskDiff};
use crate::model::record::{self, Map};
use crate::model::task::Task;
use crate::model::transcript::Piece;
use crate::styled::conversation::Stream;
use crate::styled::{self, BAD, DIM, Line, PLAIN, patch};

/// How many lines of a transcript are kept, the latest ones.
const MOST_LINES: usize = 2000;

#[derive(Clone, Copy, PartialEq)]
pub enum Topic {
    Transcript(Handle),
    AgentDiff(Handle),
    TaskDiff(Handle),
    Task(Handle),
    Job(Handle),
    Verdict(Handle),
}

#[derive(Default)]
pub struct Detail {
    pub topic: Option<Topic>,
    pub wants_diff: bool,
    pub is_stale: bool,
    is_loading: bool,
    pub lines: VecDeque<Line>,
    /// How many lines the pane is scrolled: back from the end if its text grows, and otherwise down from the top.
    pub scroll: usize,
    cursor: Option<String>,
    stream: Stream,
}

enum Loaded {
    Pieces(Vec<Piece>),
    Text(String),
}

impl Detail {
    pub fn is_about(&self, handle: Handle) -> bool {
        matches!(self.topic, Some(Topic::Transcript(own) | Topic::Task(own) | Topic::Job(own)) if own == handle)
    }

    pub fn grows(&self) -> bool {
        matches!(self.topic, Some(Topic::Transcript(_) | Topic::Job(_)))
    }

    /// Returns the lines that the model is still writing, as they would look if it ended now.
    pub fn unfinished(&self) -> Vec<Line> {
        self.stream.clone().finish()
    }

    fn piece(&mut self, Piece { part, cursor, .. }: Piece) {
        self.cursor = Some(cursor);
        self.lines.extend(self.stream.piece(&part, None));
        if self.lines.len() > MOST_LINES {
            self.lines.drain(..self.lines.len() - MOST_LINES);
            self.lines[0] = Line::of(DIM, "… `yog transcript` has the earlier part");
        }
    }

    fn apply(&mut self, loaded: Result<Loaded>) {
        match loaded {
            Ok(Loaded::Pieces(pieces)) => {
                // The transcript may be longer than one reply, so it is asked for again until a reply is empty.
                self.is_stale |= !pieces.is_empty();
                for piece in pieces {
                    self.piece(piece);
                }
            }
            Ok(Loaded::Text(text)) if matches!(self.topic, Some(Topic::AgentDiff(_) | Topic::TaskDiff(_))) => {
                self.lines = patch::of_git(&text).into();
            }
            Ok(Loaded::Text(text)) => self.lines = styled::lines(PLAIN, "", &text).into(),
            Err(cause) => {
                self.lines = [Line::of(BAD, &cause.message)].into();
                self.cursor = None;
                self.stream = Stream::default();
            }
        }
    }
}

impl App {
    /// Loads the detail of the selection, if it is stale. Only one call runs at a time, so that holding a key down does
    /// not ask for every row that it passes.
    pub fn load_detail(&mut self) {
        let topic = self.selected.get(&self.tab).and_then(|&key| match (self.tab, self.detail.wants_diff) {
            (Tab::Board, true) => Some(Topic::TaskDiff(key)),
            (_, true) => self.agent().map(|agent| Topic::AgentDiff(agent.handle)),
            (Tab::Agents, false) => Some(Topic::Transcript(key)),
            (Tab::Board, false) => Some(Topic::Task(key)),
            (Tab::Jobs, false) => Some(Topic::Job(key)),
            (Tab::Verdicts, false) => Some(Topic::Verdict(key)),
        });
        if topic != self.detail.topic {
            let Detail { wants_diff, is_loading, .. } = self.detail;
            self.detail = Detail { topic, wants_diff, is_loading, is_stale: true, ..Detail::default() };
        }
        let Some(topic) = topic.filter(|_| self.detail.is_stale && !self.detail.is_loading && self.is_up) else {
            return;
        };
        self.detail.is_stale = false;
        self.detail.is_loading = true;
        let after = self.detail.cursor.clone();
        let verdict = if let Topic::Verdict(id) = topic { self.verdict(id).cloned() } else { None };
        let asked_after = after.clone();
        self.ask(
            move |client| load(client, topic, asked_after, verdict),
            move |app, loaded| {
                app.detail.is_loading = false;
                if app.detail.topic == Some(topic) && app.detail.cursor == after {
                    if after.is_none() {
                        app.detail.lines.clear();
                    }
                    app.detail.apply(loaded);
                }
            },
        );
    }
}

fn patch(page: impl Fn(Option<String>) -> Result<Vec<Change>>) -> Result<String> {
    let changes = all_pages(None, page, |change| &change.path)?;
    Ok(if changes.is_empty() { "No changes.".into() } else { changes.into_iter().map(|change| change.patch).collect() })
}

fn load(client: &Client, topic: Topic, after: Option<String>, verdict: Option<Map>) -> Result<Loaded> {
    Ok(Loaded::Text(match topic {
        Topic::Transcript(agent) => {
            return client.agents().follow(agent.as_str(), Paging { limit: None, after }).map(Loaded::Pieces);
        }
        Topic::AgentDiff(agent) => {
            patch(|after| client.agents().diff(agent.as_str(), Diff { after, ..Diff::default() }))?
        }
        Topic::TaskDiff(task) => {
            patch(|after| client.tasks().diff(task.as_str(), TaskDiff { after, ..TaskDiff::default() }))?
        }
        Topic::Task(task) => {
            let Task { title, body, why, project, delivered, .. } =
                client.tasks().get(task.as_str(), OfTask::default())?;
            format!(
                "{title}\nin {}\n{}\n{}",
                project.display(),
                why.or(delivered.map(|own| format!("delivered as {own}"))).map(|why| why + "\n").unwrap_or_default(),
                body.unwrap_or_default()
            )
        }
        Topic::Job(job) => {
            let Job { command, output, failure, readings, .. } = client.jobs().get(job.as_str(), Plain {})?;
            format!(
                "$ {command}\n{}\n[{}]",
                output.unwrap_or_default().trim_end(),
                failure.unwrap_or_else(|| readings.to_string())
            )
        }
        Topic::Verdict(_) => {
            let row = verdict.unwrap_or_default();
            let word = |key| record::text(&row, key);
            let call =
                row.get("argv").and_then(|argv| Some(call_lines(argv[0].as_str()?, argv[1].as_str()?).join("\n")));
            call.map_or_else(
                || word("summary").to_owned(),
                |call| format!("{}\n{}\n{call}", word("reason"), word("stdout")),
            )
        }
    }))
}
