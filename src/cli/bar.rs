//! `yog status --watch`, which prints a line of waybar's JSON for each change.

use std::convert::Infallible;
use std::sync::mpsc;
use std::time::Duration;

use serde_json::{Value, json};

use super::out::verbatim;
use crate::bus::Client;
use crate::bus::signals::News;
use crate::model::agent::Agent;
use crate::model::error::{Result, bail, error};
use crate::model::health::Overview;
use crate::model::options::{Listing, Plain};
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
                News::BusGone => bail!(Failed, "the connection to yog's bus is lost"),
                News::ServerUp => is_up = true,
                News::ServerDown => is_up = false,
                _ => {}
            }
        }
    }
}

fn line(client: &Client) -> Result<Value> {
    let Overview { counts, today_usd, config_error, .. } = client.manager().status(Plain {})?;
    let waiting = client.agents().attention(Listing { limit: Some(LISTED), ..Listing::default() })?;
    let row = |agent: &Agent| format!("{} {}: {}", agent.handle, agent.attention[0], agent.title);
    let mut tooltip = vec![format!("{counts}; {today_usd} today")];
    tooltip.extend(config_error);
    tooltip.extend(waiting.iter().map(row));
    if counts.attention > LISTED {
        tooltip.push(format!("… and {} more", counts.attention - LISTED));
    }
    let (class, text) = match (counts.running, counts.attention) {
        (0, 0) => ("idle", "yog".into()),
        (running, 0) => ("running", format!("yog {running}▶")),
        (0, attention) => ("attention", format!("yog {attention}!")),
        (running, attention) => ("attention", format!("yog {running}▶ {attention}!")),
    };
    let mut line = entry(class, text, &tooltip);
    line["running"] = counts.running.into();
    line["attention"] = counts.attention.into();
    Ok(line)
}

fn entry(class: &str, text: String, tooltip: &[String]) -> Value {
    json!({ "text": text, "alt": class, "class": class, "tooltip": markup(&tooltip.join("\n")) })
}
