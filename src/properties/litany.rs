//! What yog reads from litany's files, and writes for them.

use proptest::prelude::any;
use serde_json::json;

use super::{for_all, for_all_mutations, names};
use crate::substrate::litany::response::{self, Outcome, Response};
use crate::substrate::litany::{escape_model, unescape_model};

const TWO_ATTEMPTS: &str = r#"{"type":"error","kind":{"provider":{"status":500}},"message":"busy"}
{"type":"end"}
{"type":"message_start","v":1,"id":"m","model":"scripted","role":"assistant"}
{"type":"content_delta","index":0,"delta":{"text_delta":"hello"}}
{"type":"usage","input_tokens":9,"output_tokens":4294967295,"thinking_tokens":4294967295}
{"type":"finish","reason":"length"}
{"type":"end"}
"#;

#[test]
fn an_escaped_model_id_has_no_slash_and_reads_back() {
    for_all(("[a-z]{1,9}", "[a-z0-9.:-]{1,20}"), |(maker, model)| {
        assert_eq!(escape_model(&format!("{maker}/{model}")), format!("{maker}%2F{model}"));
    });

    let assert_reads_back = |model: &str| {
        let escaped = escape_model(model);
        assert!(!escaped.contains('/'));
        assert_eq!(unescape_model(&escaped), model);
    };
    for_all("(%|/|2F|25|a){0,8}", |model| assert_reads_back(&model));
    for_all_mutations(names::SAMPLES, assert_reads_back);
}

#[test]
fn a_response_is_open_until_its_last_whole_line_is_an_end() {
    let step = tempfile::tempdir().unwrap();
    let read = |text: &str| {
        std::fs::write(step.path().join(response::FILE), text).unwrap();
        Response::of_step(step.path())
    };

    for_all(("[a-z0-9-]{1,20}", any::<(u32, u32, bool)>()), |(model, (input, output, is_truncated))| {
        let (reason, outcome) = if is_truncated { ("length", Outcome::Truncated) } else { ("stop", Outcome::Complete) };
        let events = [
            json!({"type": "message_start", "v": 1, "id": "m", "model": model, "role": "assistant"}),
            json!({"type": "usage", "input_tokens": input, "output_tokens": output}),
            json!({"type": "finish", "reason": reason}),
            json!({"type": "end"}),
        ];
        let response = read(&events.map(|event| format!("{event}\n")).concat());
        assert_eq!(response.outcome, outcome);
        assert_eq!(response.model, Some(model));
        assert_eq!(response.usage.input_tokens, u64::from(input));
        assert_eq!(response.usage.output_tokens, u64::from(output));
    });

    for_all_mutations(&[TWO_ATTEMPTS], |text| {
        let last_line = text.split_inclusive('\n').rfind(|line| line.ends_with('\n')).unwrap_or_default();
        let is_end = matches!(serde_json::from_str(last_line), Ok(brazen::Event::End));
        assert_eq!(read(text).outcome != Outcome::Open, is_end);
    });
}
