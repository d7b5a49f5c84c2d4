//! The lower pane: the selected agent's live transcript, a diff, or whatever else is selected.

use std::collections::VecDeque;

use ratatui::style::Style;
use serde_json::Value;

use super::app::{App, Tab};
use crate::bus::Client;
use crate::model::error::Result;
use crate::model::files::Change;
use crate::model::handle::Handle;
use crate::model::held::call_lines;
use crate::model::job::Job;
use crate::model::options::{OfTask, Paging, Plain, TaskDiff};
use crate::model::record::Map;
use crate::model::task::Task;
use crate::model::text::{inert, size};
use crate::model::transcript::{PartKind, Piece};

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
    pub lines: VecDeque<(Style, String)>,
    /// How many lines the pane is scrolled: back from the end if its text grows, and otherwise down from the top.
    pub scroll: usize,
    cursor: Option<String>,
    /// The entry that the last line belongs to, if that line is a model's text.
    speaking: Option<u32>,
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

    fn add(&mut self, style: Style, margin: &str, text: &str) {
        self.lines.extend(plain(text).trim_end().split('\n').map(|line| (style, format!("{margin}{line}"))));
    }

    fn piece(&mut self, Piece { part, cursor, .. }: Piece) {
        self.cursor = Some(cursor);
        let entry = part.place().entry;
        let goes_on = self.speaking == Some(entry);
        self.speaking = (part.kind == PartKind::Text).then_some(entry);
        match part.kind {
            PartKind::Text => {
                let start = if goes_on && let Some((_, line)) = self.lines.pop_back() { line } else { String::new() };
                self.lines.extend((start + &plain(&part.text)).split('\n').map(|line| (Style::new(), line.to_owned())));
            }
            PartKind::Message => {
                if !self.lines.is_empty() {
                    self.lines.push_back(Default::default());
                }
                self.add(Style::new().bold(), "» ", &format!("{}: {}", part.from.unwrap_or_default(), part.text))
            }
            PartKind::ToolCall => {
                self.add(Style::new().cyan(), "→ ", &format!("{} {}", part.tool.unwrap_or_default(), part.text))
            }
            PartKind::ToolResult if part.is_error == Some(true) => self.add(Style::new().red(), "  ", &part.text),
            _ => self.add(Style::new().dim(), "  ", &part.text),
        }
        if let Some(bytes) = part.omitted_bytes {
            self.add(
                Style::new().dim(),
                "  ",
                &format!("… {} more: yog transcript --expand {}", size(bytes), part.part),
            );
        }
        if self.lines.len() > MOST_LINES {
            self.lines.drain(..self.lines.len() - MOST_LINES);
            self.lines[0] = (Style::new().dim(), "… `yog transcript` has the earlier part".into());
        }
    }

    fn apply(&mut self, loaded: Result<Loaded>) {
        let is_diff = matches!(self.topic, Some(Topic::AgentDiff(_) | Topic::TaskDiff(_)));
        let style = |line: &str| match line.as_bytes() {
            _ if !is_diff => Style::new(),
            [b'd', b'i', b'f', b'f', ..] => Style::new().bold(),
            [b'@', ..] => Style::new().cyan(),
            [b'+', ..] => Style::new().green(),
            [b'-', ..] => Style::new().red(),
            _ => Style::new(),
        };
        match loaded {
            Ok(Loaded::Pieces(pieces)) => {
                // The transcript may be longer than one reply, so it is asked for again until a reply is empty.
                self.is_stale |= !pieces.is_empty();
                for piece in pieces {
                    self.piece(piece);
                }
            }
            Ok(Loaded::Text(text)) => {
                self.lines = plain(&text).lines().map(|line| (style(line), line.to_owned())).collect()
            }
            Err(cause) => {
                self.lines = [(Style::new().red(), plain(&cause.message))].into();
                self.cursor = None;
            }
        }
    }
}

fn plain(text: &str) -> String {
    inert(text).replace('\t', "    ")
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

fn load(client: &Client, topic: Topic, after: Option<String>, verdict: Option<Map>) -> Result<Loaded> {
    let patch = |changes: Vec<Change>| {
        if changes.is_empty() { "No changes.".into() } else { changes.into_iter().map(|change| change.patch).collect() }
    };
    Ok(Loaded::Text(match topic {
        Topic::Transcript(agent) => {
            return client.agents().follow(agent.as_str(), Paging { limit: None, after }).map(Loaded::Pieces);
        }
        Topic::AgentDiff(agent) => patch(client.agents().diff(agent.as_str(), Default::default())?),
        Topic::TaskDiff(task) => patch(client.tasks().diff(task.as_str(), TaskDiff::default())?),
        Topic::Task(task) => {
            let Task { title, body, why, project, .. } = client.tasks().get(task.as_str(), OfTask::default())?;
            format!(
                "{title}\nin {}\n{}\n{}",
                project.display(),
                why.map(|why| why + "\n").unwrap_or_default(),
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
            let word = |key| row.get(key).and_then(Value::as_str).unwrap_or_default();
            let call =
                row.get("argv").and_then(|argv| Some(call_lines(argv[0].as_str()?, argv[1].as_str()?).join("\n")));
            call.map_or_else(
                || word("summary").to_owned(),
                |call| format!("{}\n{}\n{call}", word("reason"), word("stdout")),
            )
        }
    }))
}
