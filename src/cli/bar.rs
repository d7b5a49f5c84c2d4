//! The counts for a desktop's bar and for a shell's prompt: `yog status --watch` and `yog status --prompt`.

use std::convert::Infallible;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use serde_json::{Value, json};

use super::out::{Out, lines, verbatim};
use crate::bus::Client;
use crate::bus::signals::{News, bus_is_gone};
use crate::model::agent::Agent;
use crate::model::error::{Result, error};
use crate::model::health::{Counts, Overview, PromptCounts};
use crate::model::name::ContextName;
use crate::model::options::{Attention, Plain};
use crate::model::text::markup;

/// The least time between two lines, since a busy fleet changes many times a second.
const PACE: Duration = Duration::from_millis(200);
/// How many of the agents that need the operator the tooltip lists.
const LISTED: u32 = 8;

pub fn feed(client: &Client) -> Result<Infallible> {
    let (sender, receiver) = mpsc::channel();
    client.listen(&["Agents.Changed", "Manager.Op"], move |news| drop(sender.send(news)))?;
    let mut shown = Value::Null;
    let mut is_up = true;
    loop {
        // Asking a stopped server would start it.
        let now = if is_up { line(client) } else { Err(error!(Failed, "the service is stopped")) };
        let now = now.unwrap_or_else(|cause| entry("off", "yog off".into(), &[cause.message]));
        if now != shown {
            shown = now;
            verbatim(format!("{shown}\n"));
        }
        let first = receiver.recv().unwrap_or(News::BusGone);
        std::thread::sleep(PACE);
        for news in [first].into_iter().chain(receiver.try_iter()) {
            match news {
                News::BusGone => return Err(bus_is_gone()),
                News::ServerUp => is_up = true,
                News::ServerDown => is_up = false,
                _ => {}
            }
        }
    }
}

fn line(client: &Client) -> Result<Value> {
    let Overview { counts, today_usd, config_error, .. } = client.manager().status(Plain {})?;
    let waiting = client.agents().attention(Attention { limit: Some(LISTED), ..Attention::default() })?;
    let row = |agent: &Agent| format!("{} {}: {}", agent.handle, agent.attention[0], agent.title);
    let mut tooltip = vec![format!("{counts}; {today_usd} today")];
    tooltip.extend(config_error);
    tooltip.extend(waiting.iter().map(row));
    if counts.attention > LISTED {
        tooltip.push(format!("… and {} more", counts.attention - LISTED));
    }
    let class = match (counts.running, counts.attention) {
        (0, 0) => "idle",
        (_, 0) => "running",
        _ => "attention",
    };
    let mut line = entry(class, brief(counts).unwrap_or_else(|| "yog".into()), &tooltip);
    line["running"] = counts.running.into();
    line["attention"] = counts.attention.into();
    Ok(line)
}

/// Writes the counts that are not zero, as in `yog 2▶ 1!`.
fn brief(counts: Counts) -> Option<String> {
    match (counts.running, counts.attention) {
        (0, 0) => None,
        (running, 0) => Some(format!("yog {running}▶")),
        (0, attention) => Some(format!("yog {attention}!")),
        (running, attention) => Some(format!("yog {running}▶ {attention}!")),
    }
}

/// Prints the counts of all agents, or of one context's. `kept` is absent while no server runs.
pub fn prompt(out: Out, kept: Option<PromptCounts>, context: Option<&ContextName>) -> ExitCode {
    let kept = kept.unwrap_or_default();
    let counts = context.map_or(kept.all, |context| kept.contexts.get(context).copied().unwrap_or_default());
    out.result(&counts, |counts| lines(brief(*counts)))
}

fn entry(class: &str, text: String, tooltip: &[String]) -> Value {
    json!({ "text": text, "alt": class, "class": class, "tooltip": markup(&tooltip.join("\n")) })
}
