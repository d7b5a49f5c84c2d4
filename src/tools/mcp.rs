//! A call of a tool of one of the user's MCP servers.

use base64::Engine;
use serde_json::Value;

use super::{Answer, Call};
use crate::job::mcp::{self, host::Output};
use crate::job::picture::Picture;
use crate::model::block::Block;
use crate::model::error::{Doing, Result};
use crate::model::mcp::server_of;
use crate::model::text::one_line;

pub(super) fn run(call: &Call<'_>) -> Result<Answer> {
    let server = server_of(call.name).expect("only a server's tool is run here");
    let Output { content, structured_content, is_error } =
        mcp::call(call.cx, call.agent, server, (call.name, call.input), &|| call.is_stopped())?;

    // The texts are joined, so that many short ones fold as one long one does.
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for item in &content {
        match item["text"].as_str().or(item["resource"]["text"].as_str()) {
            Some(text) => texts.push(text.to_owned()),
            None if item["type"] == "image" => match keep_image(call, item) {
                Ok(marker) => images.push(Block::Remark(marker)),
                Err(cause) => texts.push(format!("[an image is left out: {cause}]")),
            },
            None if item["type"] == "resource_link" => texts.push(item.to_string()),
            None => {
                texts.push(format!("[content of the type {} is left out]", one_line(&item["type"].to_string(), 40)))
            }
        }
    }
    if let Some(structured) = structured_content.filter(|_| texts.is_empty()) {
        texts.push(structured.to_string());
    }
    let blocks = Block::Group([Block::Text(texts.join("\n"))].into_iter().chain(images).collect());
    Ok(Answer { blocks, status: (is_error == Some(true)).into() })
}

fn keep_image(call: &Call<'_>, item: &Value) -> Result<String> {
    let bytes = base64::prelude::BASE64_STANDARD.decode(item["data"].as_str().unwrap_or_default()).doing("read it")?;
    Picture::decode(bytes)?.keep(&call.cx.paths, &call.cx.db, call.agent.handle, call.name)
}
