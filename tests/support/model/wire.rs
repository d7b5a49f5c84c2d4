//! A reply as server-sent events: Anthropic's Messages stream, or OpenAI's chat-completion chunks.

use std::io::Result;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use super::http::Response;
use super::reply::Part;
use super::{Protocol, Reply, Request};

pub fn send(request: &Request, reply: Reply, response: Response) -> Result<()> {
    let usage = reply.usage.unwrap_or((100, 10));
    let ends_raw = matches!(reply.parts.last(), Some(Part::Raw(_)));
    let mut stream = Stream { request, response, usage, begun: false, open: None, blocks: 0, calls: 0 };
    for part in reply.parts {
        match part {
            Part::Text(text) => stream.prose("text", &text)?,
            Part::Thinking(text) => stream.prose("thinking", &text)?,
            Part::Call { name, input } => stream.call(&name, &input)?,
            Part::Bash(command)
                if request.tool("bash").is_some_and(|schema| schema["properties"]["wait"].is_object()) =>
            {
                stream.call("bash", &json!({"command": command, "wait": 600}))?;
            }
            Part::Bash(command) => stream.call("bash", &json!({"command": command}))?,
            Part::Wait(gate) => gate.pass(),
            Part::HangUp => return Ok(()),
            Part::Raw(bytes) => stream.response.chunk(&bytes)?,
            Part::HttpError(status, message) => {
                return stream.response.whole(status, &error(status, &message).to_string());
            }
        }
    }
    if !ends_raw {
        stream.finish(reply.cut_off)?;
    }
    stream.response.end()
}

/// Both protocols put the cause under `error`.
fn error(status: u16, message: &str) -> Value {
    let kind = match status {
        401 => "authentication_error",
        429 => "rate_limit_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    json!({"type": "error", "error": {"type": kind, "message": message}})
}

struct Stream<'a> {
    request: &'a Request,
    response: Response,
    usage: (u64, u64),
    begun: bool,
    /// The type of Anthropic's open block.
    open: Option<&'static str>,
    /// How many of Anthropic's blocks have closed.
    blocks: usize,
    calls: usize,
}

impl Stream<'_> {
    /// `kind` is `text` or `thinking`.
    fn prose(&mut self, kind: &'static str, text: &str) -> Result<()> {
        self.begin()?;
        if self.request.protocol == Protocol::OpenAi {
            let key = if kind == "text" { "content" } else { "reasoning_content" };
            return self.choice(json!({key: text}), None);
        }
        if self.open != Some(kind) {
            self.open_block(kind, json!({"type": kind, kind: ""}))?;
        }
        self.block_delta(json!({"type": format!("{kind}_delta"), kind: text}))
    }

    /// The input goes in two pieces, as real providers split it.
    fn call(&mut self, name: &str, input: &Value) -> Result<()> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        self.begin()?;
        let (id, index) = (format!("call_{}", NEXT_ID.fetch_add(1, Ordering::Relaxed)), self.calls);
        self.calls += 1;
        let input = input.to_string();
        let pieces = <[&str; 2]>::from(input.split_at(input.floor_char_boundary(input.len() / 2)));
        if self.request.protocol == Protocol::OpenAi {
            let head =
                json!({"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": ""}});
            let rest = pieces.map(|piece| json!({"index": index, "function": {"arguments": piece}}));
            return [head]
                .into_iter()
                .chain(rest)
                .try_for_each(|call| self.choice(json!({"tool_calls": [call]}), None));
        }
        self.open_block("tool_use", json!({"type": "tool_use", "id": id, "name": name, "input": {}}))?;
        pieces.iter().try_for_each(|piece| self.block_delta(json!({"type": "input_json_delta", "partial_json": piece})))
    }

    fn begin(&mut self) -> Result<()> {
        match self.request.protocol {
            _ if std::mem::replace(&mut self.begun, true) => Ok(()),
            Protocol::OpenAi => self.choice(json!({"role": "assistant", "content": ""}), None),
            Protocol::Anthropic => self.event(json!({"type": "message_start", "message": {
                "id": "msg_scripted", "type": "message", "role": "assistant", "model": self.request.body["model"],
                "content": [], "usage": {"input_tokens": self.usage.0, "output_tokens": 1},
            }})),
        }
    }

    fn finish(&mut self, cut_off: bool) -> Result<()> {
        self.begin()?;
        let (input, output) = self.usage;
        let (anthropic, openai) = match self.calls {
            _ if cut_off => ("max_tokens", "length"),
            0 => ("end_turn", "stop"),
            _ => ("tool_use", "tool_calls"),
        };
        if self.request.protocol == Protocol::OpenAi {
            self.choice(json!({}), Some(openai))?;
            self.chunk(
                json!([]),
                json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output}),
            )?;
            return self.response.chunk(b"data: [DONE]\n\n");
        }
        self.close_block()?;
        self.event(
            json!({"type": "message_delta", "delta": {"stop_reason": anthropic}, "usage": {"output_tokens": output}}),
        )?;
        self.event(json!({"type": "message_stop"}))
    }

    fn open_block(&mut self, kind: &'static str, block: Value) -> Result<()> {
        self.close_block()?;
        self.open = Some(kind);
        self.event(json!({"type": "content_block_start", "index": self.blocks, "content_block": block}))
    }

    fn block_delta(&mut self, delta: Value) -> Result<()> {
        self.event(json!({"type": "content_block_delta", "index": self.blocks, "delta": delta}))
    }

    fn close_block(&mut self) -> Result<()> {
        if self.open.take().is_some() {
            self.event(json!({"type": "content_block_stop", "index": self.blocks}))?;
            self.blocks += 1;
        }
        Ok(())
    }

    fn event(&mut self, event: Value) -> Result<()> {
        self.response.chunk(format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()).as_bytes())
    }

    fn choice(&mut self, delta: Value, finish_reason: Option<&str>) -> Result<()> {
        self.chunk(json!([{"index": 0, "delta": delta, "finish_reason": finish_reason}]), Value::Null)
    }

    fn chunk(&mut self, choices: Value, usage: Value) -> Result<()> {
        let chunk = json!({
            "id": "chatcmpl-scripted", "object": "chat.completion.chunk", "created": 0,
            "model": self.request.body["model"], "choices": choices, "usage": usage,
        });
        self.response.chunk(format!("data: {chunk}\n\n").as_bytes())
    }
}
