//! What the adapter tells litany of a model call: one event on each line of standard output.
//!
//! litany keeps all of it in `response.json`, and acts only on what it knows. So the text can stream, and attempts can
//! fail, before the one reply that counts.

use std::io::{self, Write};

use brazen::{CanonicalError, Content, ContentKind, Delta, ErrorKind, Event, FinishReason, Role};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::dialogue::REPLAY_MARK;
use crate::model::failure::Failure;
use crate::model::replay::Replay;
use crate::model::usage::Usage;
use crate::substrate::brazen::Reply;

/// The index of text that is shown as it comes. No block of that index is ever opened, so litany drops it.
pub(super) const LIVE: u32 = u32::MAX;
/// The key of an error's detail that holds its [`Cause`](crate::model::failure::Cause).
pub(super) const CAUSE: &str = "yog_cause";

/// An event of yog's own.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Own {
    /// A call has ended whose reply is not the step's: an attempt that failed, or a summary.
    CallEnded { error: Option<String> },
    /// The usage before this is yog's own count.
    UsageEstimated,
}

fn print(event: &impl Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string(event)?)
}

fn print_all(events: &[Event]) -> io::Result<()> {
    for event in events {
        print(event)?;
    }
    Ok(())
}

pub fn begin(model: Option<&str>) -> io::Result<()> {
    print(&Event::message_start(None, model.map(str::to_owned), Role::Assistant))
}

pub fn live_text(text: &str) -> io::Result<()> {
    print(&Event::ContentDelta { index: LIVE, delta: Delta::TextDelta(text.to_owned()) })
}

/// Reports usage. It gives only the figures that have changed since `before`, because litany's own budgets add the
/// events up.
pub fn usage(before: Usage, now: Usage) -> io::Result<()> {
    let changed = |figure: fn(&Usage) -> u64| Some(figure(&now)).filter(|tokens| *tokens != figure(&before));
    let input = changed(|usage| usage.input_tokens);
    print(&json!({
        "type": "usage",
        "input_tokens": input,
        "input_total_tokens": input,
        "output_tokens": changed(|usage| usage.output_tokens),
        "cache_read_tokens": changed(|usage| usage.cache_read_tokens),
        "cache_write_tokens": changed(|usage| usage.cache_write_tokens),
    }))?;
    if now.estimated { print(&Own::UsageEstimated) } else { Ok(()) }
}

pub fn call_ended(error: Option<&str>) -> io::Result<()> {
    print(&Own::CallEnded { error: error.map(str::to_owned) })
}

/// Gives litany the reply to commit, and ends the call.
pub fn reply(reply: Reply) -> io::Result<()> {
    let has_calls = reply.has_calls();
    let Reply { blocks, replay, is_cut_off } = reply;
    let mut streamed = Vec::new();
    for block in blocks {
        streamed.push(match block {
            Content::Text(text) => (ContentKind::Text {}, Delta::TextDelta(text)),
            Content::Thinking { text, .. } => (ContentKind::Thinking { id: None }, Delta::ThinkingDelta(text)),
            Content::ToolUse { id, name, input, .. } => {
                (ContentKind::ToolUse { id, name }, Delta::JsonDelta(input.to_string()))
            }
            _ => continue,
        });
    }
    // litany drops signatures but keeps a thinking block's text, so in one the replay is committed with the reply
    // itself.
    if replay != Replay::default() {
        let text = format!("{REPLAY_MARK}{}", serde_json::to_string(&replay)?);
        streamed.push((ContentKind::Thinking { id: None }, Delta::ThinkingDelta(text)));
    }
    for ((kind, delta), index) in streamed.into_iter().zip(0..) {
        print_all(&[
            Event::ContentStart { index, kind },
            Event::ContentDelta { index, delta },
            Event::ContentStop { index },
        ])?;
    }
    let reason = match (is_cut_off, has_calls) {
        (true, _) => FinishReason::Length,
        (false, true) => FinishReason::ToolUse,
        (false, false) => FinishReason::Stop,
    };
    print_all(&[Event::Finish { reason }, Event::End])
}

/// Ends the call with an error of a kind that litany does not retry, and returns the adapter's exit status.
pub fn fail(Failure { cause, message }: Failure) -> io::Result<u8> {
    let provider_detail = Some(json!({ CAUSE: cause }));
    let error = CanonicalError { kind: ErrorKind::Config, message, provider_detail, retry_after_seconds: None };
    let status = error.exit_code();
    print_all(&[Event::Error(error), Event::End])?;
    Ok(status)
}
