//! What the driver itself says to a program's model.

use base64::Engine;
use serde_json::{Value, json};

use super::Driver;
use crate::conversation::program::{Folder, Log};
use crate::job::confines;
use crate::job::content::Content;
use crate::model::error::{Doing, Result};
use crate::model::facts::Confines;
use crate::model::image;
use crate::model::prompts::FOR_PROGRAMS;
use crate::model::text::{clip, one_line};
use crate::model::transcript::{Author, Part, PartKind};
use crate::store::blobs;
use crate::substrate::program::FileTools;

/// The sender of the driver's own messages.
pub const YOG: &str = "yog";

pub const HELD: &str = "This call has not run: it is held until the operator has answered. You are paused until then, \
                        and its outcome will come to you as a message.";
pub const AFTER_HELD: &str = "not run: an earlier call is held. Make this one again once you have its outcome.";
pub const PAUSED: &str = "not run: you are being paused.";
pub const CUT_OFF: &str =
    "This call has no result, because yog was cut off while it ran. Check what it did before you repeat it.";
pub const UNFINISHED: &str = "This call had no result when the model's turn was ended.";
pub const MAKE_AGAIN: &str = "It is passed, and has not run yet. Make exactly the same call again.";
pub const MAY_REPEAT: &str =
    "Your last prompt was cut short, so what follows may repeat a message that you have had. It is meant only once.";
pub const GO_ON: &str = "Your turn was cut short. Go on from where you were.";

const MOST_IMAGES: usize = 8;
/// How much of the conversation so far a new session is given.
const RECAP_BYTES: usize = 96 << 10;

/// Returns what stays in front of the model.
pub fn instructions(driver: &Driver, confines: &Confines, folder: &Folder) -> Result<String> {
    let mut text = format!("{FOR_PROGRAMS}- Sandbox: {}\n", confines::described(&driver.cx, confines)?);
    if driver.engine.file_tools(driver.program.payment) == FileTools::None {
        text += "- Your program was started in an empty directory. That is not the project, whatever else you are told \
                 of it. Read and change files only with yog's tools.\n";
    }
    Ok(format!("{text}\n{}", folder.instructions()?))
}

/// Returns a text for each entry that the program has yet to get.
///
/// Each begins with a header. So none can begin with a `/`, which a program would take for a command of its own.
pub fn unheard(folder: &Folder, log: &Log) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for entry in log.unheard() {
        for Part { kind, from, tool, call, text, .. } in folder.read::<Vec<Part>>(entry.parts)? {
            texts.push(match kind {
                PartKind::Message => from_sender(&from.unwrap_or_default(), &text),
                _ => {
                    let (tool, input) = (tool.unwrap_or_default(), input_of(folder, log, call)?);
                    from_sender(YOG, &format!("This is the outcome of your call of {tool}, with {input}\n\n{text}"))
                }
            });
        }
    }
    Ok(texts)
}

/// Returns the start of a call's command or input.
fn input_of(folder: &Folder, log: &Log, call: Option<String>) -> Result<String> {
    let made = log.entries.iter().rfind(|(entry, _)| entry.author == Author::Model && entry.call == call);
    let parts: Vec<Part> = made.map(|(entry, _)| folder.read(entry.parts)).transpose()?.unwrap_or_default();
    Ok(parts.last().map(|part| one_line(&part.text, 200)).unwrap_or_default())
}

pub fn from_sender(sender: &str, text: &str) -> String {
    format!("---\nfrom: {sender}\n---\n{text}")
}

/// Tells a new session what an earlier one had heard and done: the goal, and as much of the rest as fits.
pub fn recap(folder: &Folder, log: &Log) -> Result<String> {
    let line = |mut part: Part| {
        part.collapse();
        let who = part.from.or(part.tool).map(|who| format!(" {who}")).unwrap_or_default();
        format!("[{}{who}] {}\n", part.kind, part.text.trim_end())
    };
    let Some(((goal, _), rest)) = log.entries.split_first() else { return Ok(String::new()) };
    let goal: String = folder.read::<Vec<Part>>(goal.parts)?.into_iter().map(|part| part.text).collect();
    let (mut lines, mut bytes) = (Vec::new(), 0);
    for (index, (entry, _)) in rest.iter().enumerate().rev() {
        if bytes > RECAP_BYTES {
            lines.push(format!("[{} earlier entries are left out]\n", index + 1));
            break;
        }
        // The goal is entry 1. What the program has not heard yet comes with the prompt itself.
        let number = index as u32 + 2;
        if !entry.is_for_prompt || number <= log.heard {
            let parts =
                folder.read::<Vec<Part>>(entry.parts)?.into_iter().filter(|part| part.kind != PartKind::Thinking);
            lines.push(parts.map(line).collect());
            bytes += lines.last().map_or(0, String::len);
        }
    }
    let so_far: String = lines.into_iter().rev().collect();
    let goal = clip(&goal, RECAP_BYTES);
    Ok(from_sender(
        YOG,
        &format!("This session goes on from an earlier one. Its goal was:\n{goal}\n\nSince then:\n{so_far}"),
    ))
}

/// Returns a text as content blocks, followed by the images that it names. ACP and MCP spell both alike.
pub fn with_images(driver: &Driver, text: &str) -> Result<Vec<Value>> {
    let Driver { cx, agent, .. } = driver;
    let mut blocks = vec![text_block(text)];
    for handle in image::named_in(text).take(MOST_IMAGES) {
        // Any output can look like a marker, so only the conversation's own blobs count.
        let Some(blob) = cx.db.read(|db| blobs::kept(db, agent.handle, handle))? else { continue };
        let bytes = std::fs::read(blobs::path(&cx.paths, &blob)).doing(format_args!("read image {handle}"))?;
        let data = base64::prelude::BASE64_STANDARD.encode(&bytes);
        let media_type = Content::from(bytes).media_type()?;
        if media_type.starts_with("image/") {
            blocks.push(json!({ "type": "image", "mimeType": media_type, "data": data }));
        }
    }
    Ok(blocks)
}

pub fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}
