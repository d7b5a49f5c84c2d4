//! What the buttons do. Each says what its page showed, and does nothing once that is no longer so.

use serde::{Deserialize, Serialize};

use super::stamp::Stamp;
use super::work::Work;
use crate::bus::Client;
use crate::model::agent::Agent;
use crate::model::checkpoint::Label;
use crate::model::error::{Result, bail, error};
use crate::model::handle::Handle;
use crate::model::job::Job;
use crate::model::options::{self, Answer, Message, Plain};
use crate::model::policy::ToolVerdict;
use crate::model::text::{count, inert, one_line};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Act {
    /// Something that holds only for the agent as it was shown, which `stamp` stands for.
    Answer {
        agent: Handle,
        stamp: Stamp,
        answer: Reply,
    },
    /// Something that holds only for the work as it was shown.
    Settle {
        agent: Handle,
        stamp: Stamp,
        how: Settle,
    },
    /// Something that holds whatever the agent has done since, unless it would answer a call that was not shown.
    Steer {
        agent: Handle,
        shown_call: Option<String>,
        how: Steer,
    },
    Close {
        task: Handle,
        stamp: Stamp,
    },
    Kill {
        job: Handle,
        unit: String,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Pass,
    PassUnconfined,
    /// The typed text is the reason.
    Refuse,
    /// One of a question's choices, counted from 0.
    Choice(usize),
    /// The typed text answers the question.
    Text,
    /// The typed text is the new budget.
    Budget,
    Nudge,
    Seen,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Settle {
    Merge,
    Undo { to: Option<Label> },
    Discard,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Steer {
    Message,
    Interrupt,
    Stop,
}

impl Act {
    pub fn steer(agent: &Agent, how: Steer) -> Self {
        Self::Steer { agent: agent.handle, shown_call: agent.held.as_ref().map(|held| held.call.clone()), how }
    }
}

/// A press of a button, with what was typed beside it.
#[derive(Deserialize)]
pub struct Press {
    act: Act,
    /// A repeat of the request, as after a lost connection, has the same id.
    id: String,
    #[serde(default)]
    text: String,
    #[serde(default)]
    comments: Vec<Comment>,
}

/// What the operator has written on one line of a diff.
#[derive(Deserialize)]
struct Comment {
    path: String,
    line: u32,
    /// Whether the work removes the line. Its number is then that in the old file.
    removed: bool,
    code: String,
    text: String,
}

#[derive(Serialize)]
pub struct Outcome {
    said: String,
    /// The page that shows how it goes on.
    next: Option<String>,
}

impl Outcome {
    fn new(summary: String, notices: &[String]) -> Self {
        let sentences = Vec::from_iter([&summary].into_iter().chain(notices).map(|sentence| inert(sentence)));
        Self { said: sentences.join("; "), next: None }
    }

    fn of_gate(job: &Job) -> Self {
        Self {
            next: Some(format!("/{}", job.handle)),
            ..Self::new(format!("Job {} runs the gate", job.handle), &job.notices)
        }
    }
}

fn require_unchanged(is_unchanged: bool, handle: Handle) -> Result<()> {
    if !is_unchanged {
        bail!(Refused, "nothing was done, because {handle} has changed since this was shown; look at it again");
    }
    Ok(())
}

impl Press {
    pub fn perform(self, client: &Client) -> Result<Outcome> {
        let client = &client.with_id(Some(self.id));
        match self.act {
            Act::Answer { agent, stamp, answer } => {
                let agent = client.agents().get(agent.as_str(), Plain {})?;
                require_unchanged(stamp == Stamp::of_attention(&agent), agent.handle)?;
                reply(client, &agent, answer, self.text.trim())
            }
            Act::Settle { agent, stamp, how } => {
                require_unchanged(stamp == Work::read(client, agent.as_str())?.stamp(), agent)?;
                settle(client, agent, how)
            }
            Act::Steer { agent, shown_call, how } => {
                require_no_unseen_call(&client.agents().get(agent.as_str(), Plain {})?, shown_call, &how)?;
                steer(client, agent, how, &message(&self.text, &self.comments))
            }
            Act::Close { task, stamp } => {
                require_unchanged(stamp == Work::read(client, task.as_str())?.stamp(), task)?;
                Ok(Outcome::of_gate(&client.tasks().close(task.as_str(), Default::default())?))
            }
            Act::Kill { job, unit } => {
                require_unchanged(client.jobs().get(job.as_str(), Plain {})?.unit == unit, job)?;
                client.jobs().kill(job.as_str(), Plain {})?;
                Ok(Outcome::new(format!("Ended job {job}"), &[]))
            }
        }
    }
}

/// The server is told which call is meant, so an answer never reaches one that was held a moment later.
fn reply(client: &Client, agent: &Agent, reply: Reply, typed: &str) -> Result<Outcome> {
    let (handle, name) = (agent.handle, agent.handle.as_str());
    let held = || agent.held.as_ref().ok_or_else(|| error!(Refused, "agent {handle} has no held call"));
    let answer = |verdict: ToolVerdict, options: Answer| {
        client.policy().answer(name, verdict.as_str(), Answer { call: Some(held()?.call.clone()), ..options })
    };
    let say = |text: &str| {
        client.agents().message(name, text, Message { call: Some(held()?.call.clone()), ..Message::default() })
    };
    let done = match reply {
        Reply::Pass => answer(ToolVerdict::Pass, Answer::default()).map(|_| "Allowed the call of"),
        Reply::PassUnconfined => answer(ToolVerdict::Pass, Answer { unconfined: true, ..Answer::default() })
            .map(|_| "Allowed, unconfined, the call of"),
        Reply::Refuse => {
            let reason = (!typed.is_empty()).then(|| typed.to_owned());
            answer(ToolVerdict::Refuse, Answer { reason, ..Answer::default() }).map(|_| "Refused the call of")
        }
        Reply::Choice(at) => {
            say(held()?.choices.get(at).ok_or_else(|| error!(InvalidArgs, "there is no such choice"))?)
                .map(|_| "Answered")
        }
        Reply::Text => say(typed).map(|_| "Answered"),
        Reply::Budget => {
            let usd = Some(typed.parse().map_err(|wrong| error!(InvalidArgs, "{wrong}"))?);
            client
                .policy()
                .set_budget(name, options::SetBudget { usd, ..Default::default() })
                .map(|_| "Set the budget of")
        }
        Reply::Nudge => client.agents().nudge(name, Plain {}).map(|_| "Nudged"),
        Reply::Seen => client.agents().seen(name, Default::default()).map(|_| "Saw"),
    };
    Ok(Outcome::new(format!("{} {handle}", done?), &[]))
}

fn settle(client: &Client, agent: Handle, how: Settle) -> Result<Outcome> {
    let (agents, name) = (client.agents(), agent.as_str());
    match how {
        Settle::Merge => Ok(Outcome::of_gate(&agents.merge(name, Default::default())?)),
        Settle::Undo { to } => {
            let undone = agents.undo(name, options::Undo { to, ..Default::default() })?;
            Ok(Outcome::new(undone.summary, &undone.notices))
        }
        Settle::Discard => {
            let discarded = agents.discard(name, Default::default())?;
            Ok(Outcome { next: Some(format!("/{agent}")), ..Outcome::new(discarded.summary, &discarded.notices) })
        }
    }
}

/// A message answers a question, and leaves any other held call as it is.
fn require_no_unseen_call(agent: &Agent, shown_call: Option<String>, how: &Steer) -> Result<()> {
    let unseen = agent.held.as_ref().filter(|held| Some(&held.call) != shown_call.as_ref());
    if unseen.is_some_and(|held| held.is_question() || !matches!(how, Steer::Message)) {
        let handle = agent.handle;
        bail!(Refused, "nothing was done, because {handle} has asked for something since; answer that first");
    }
    Ok(())
}

fn steer(client: &Client, agent: Handle, how: Steer, text: &str) -> Result<Outcome> {
    let (agents, name) = (client.agents(), agent.as_str());
    match how {
        Steer::Message => {
            let sent = agents.message(name, text, Message::default())?;
            Ok(Outcome::new(format!("Sent a message to {agent}"), &sent.notices))
        }
        Steer::Interrupt => {
            agents.interrupt(name, text, Plain {})?;
            Ok(Outcome::new(format!("Interrupted {agent}"), &[]))
        }
        Steer::Stop => {
            agents.stop(name, Default::default())?;
            Ok(Outcome::new(format!("Stopped {agent}"), &[]))
        }
    }
}

/// Writes a review's comments and its own text as one message. Each line is quoted, since its number may have moved.
fn message(text: &str, comments: &[Comment]) -> String {
    let mut blocks = Vec::new();
    if !comments.is_empty() {
        blocks.push(format!("I have reviewed your changes, and have {}.", count(comments.len(), "comment")));
    }
    for Comment { path, line, removed, code, text } in comments {
        let place = if *removed { format!("{path}, the removed line {line}") } else { format!("{path}:{line}") };
        blocks.push(format!("{place}\n> {}\n\n{}", one_line(code, 300), text.trim()));
    }
    blocks.push(text.trim().to_owned());
    blocks.join("\n\n").trim_end().to_owned()
}
