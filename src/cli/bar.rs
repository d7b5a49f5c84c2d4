//! `yog status --watch`: a line of waybar's JSON for each change.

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

/// A busy fleet changes many times a second.
const PACE: Duration = Duration::from_millis(200);
const LISTED: u32 = 8;

pub fn feed(client: &Client) -> Result<Infallible> {
    let (sender, receiver) = mpsc::channel();
    client.listen(&["Agents.Changed", "Manager.Op"], move |news| drop(sender.send(news)))?;
    let (mut shown, mut is_up) = (Value::Null, true);
    loop {
        // Asking a stopped server would start it.
        let now = if is_up { line(client) } else { Err(error!(Failed, "the service is stopped")) };
        let now = now.unwrap_or_else(|cause| entry("off", "yog off".into(), &[cause.message]));
        if std::mem::replace(&mut shown, now) != shown {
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
    let Overview { counts, today_usd, .. } = client.manager().status(Plain {})?;
    let waiting = client.agents().attention(Listing { limit: Some(LISTED), ..Listing::default() })?;
    let row = |agent: &Agent| format!("{} {}: {}", agent.handle, agent.attention[0], agent.title);
    let more = (counts.attention > LISTED).then(|| format!("… and {} more", counts.attention - LISTED));
    let tooltip =
        Vec::from_iter([format!("{counts}; {today_usd} today")].into_iter().chain(waiting.iter().map(row)).chain(more));
    let (class, text) = match (counts.running, counts.attention) {
        (0, 0) => ("idle", "yog".into()),
        (running, 0) => ("running", format!("yog {running}▶")),
        (0, attention) => ("attention", format!("yog {attention}!")),
        (running, attention) => ("attention", format!("yog {running}▶ {attention}!")),
    };
    let mut line = entry(class, text, &tooltip);
    (line["running"], line["attention"]) = (counts.running.into(), counts.attention.into());
    Ok(line)
}

fn entry(class: &str, text: String, tooltip: &[String]) -> Value {
    json!({ "text": text, "alt": class, "class": class, "tooltip": markup(&tooltip.join("\n")) })
}
