//! What each protocol and each server is sent, and how their streams are read.

use crate::support::model::{Ending, Entry};
use crate::support::pictures::png;
use crate::support::*;

const THOUGHT: &str = "The README may say.";

/// Thinks, says something and makes two calls. Then it thinks again, and ends its turn.
fn reason(request: &Request) -> Reply {
    match request.round() {
        0 => think("The README ")
            .then(think("may say."))
            .then(say("Looking."))
            .then(bash("cat README"))
            .then(call("read_file", json!({"path": "dot.png"}))),
        _ => think("That will do.").then(say("Done.")),
    }
}

fn project() -> Repo {
    let repo = Repo::new("project");
    repo.write("dot.png", png(4, 4, 0));
    repo
}

/// Adds a provider that points at the scripted model, and runs two turns on it. Returns the last request.
#[track_caller]
fn two_turns(yog: &Yog, repo: &Repo, [provider, url, model]: [&str; 3], more: &[&str]) -> std::sync::Arc<Request> {
    cli(&["provider", "add", provider, "--url", url, "--key-stdin"]).args(more).stdin(KEY).ok();
    cli(&["model", provider, model, "--effort", "high"]).ok();
    let agent = yog.start_in(repo, "look around");
    yog.finish(&agent);
    yog.message(&agent, "and again");
    yog.finish(&agent);
    assert_eq!(yog.model.refusals(), [""; 0], "{provider} with {model}");
    assert_lacks(&yog.transcript(&agent).to_string(), "replay");
    yog.model.last()
}

#[test]
fn reasoning_goes_back_on_each_hosted_protocol_in_requests_that_fit_the_sdks_types() {
    session(|| {
        let (yog, repo) = (Yog::without_provider(reason), project());
        let (root, v1) = (yog.model.url(Protocol::Anthropic), yog.model.url(Protocol::OpenAi));

        let claude = two_turns(&yog, &repo, ["anthropic", &root, "claude-sonnet-5"], &[]);
        assert_has(&claude.body, json!({"output_config": {"effort": "high"}}));
        let reply = &claude.body["messages"][1]["content"];
        assert_eq!(reply.column("type"), ["thinking", "text", "tool_use", "tool_use"]);
        assert_eq!(reply[0]["thinking"], THOUGHT);
        assert_eq!(claude.everything().matches(r#""signature""#).count(), 3);
        let older = two_turns(&yog, &repo, ["anthropic", &root, "claude-haiku-4-5"], &[]);
        assert_has(&older.body["thinking"], json!({"type": "enabled", "budget_tokens": 24_000}));

        let gpt = two_turns(&yog, &repo, ["openai", &v1, "gpt-6.2-sol"], &["--protocol", "openai_responses"]);
        assert_has(&gpt.body, json!({"store": false, "reasoning": {"effort": "high", "summary": "auto"}}));
        assert!(gpt.tools().iter().all(|tool| tool["strict"] == false));
        let items = gpt.body["input"].items();
        assert_eq!(items.iter().filter(|item| item["encrypted_content"].is_string()).count(), 3);
        let phases: Vec<&str> = items.iter().filter_map(|item| item["phase"].as_str()).collect();
        assert_eq!(phases, ["commentary", "final_answer", "commentary"]);

        yog.model.stand_in_for(Server::of(Maker::OpenAi));
        let chat = two_turns(&yog, &repo, ["gateway", &v1, "gpt-6.2-sol"], &[]);
        assert_has(&chat.body, json!({"max_completion_tokens": 16_384, "reasoning_effort": "high"}));

        let gemini = two_turns(&yog, &repo, ["gemini", &root, "gemini-3.8-flash"], &[]);
        assert_eq!(gemini.headers["x-goog-api-key"], KEY);
        assert_eq!(gemini.body["generationConfig"]["thinkingConfig"]["thinkingLevel"], "HIGH");
        assert_eq!(gemini.everything().matches("thoughtSignature").count(), 2);
        assert_lacks(&gemini.everything(), "skip_thought_signature");

        let mut bodies =
            Vec::from_iter(yog.model.requests().iter().map(|sent| json!([sent.protocol.name(), sent.body])));
        assert!([&claude, &gpt, &chat, &gemini].iter().all(|sent| sent.images.len() == 2));
        // The check must be able to fail.
        for sent in [claude, gpt, chat, gemini] {
            let wrong = sent.everything().replacen(r#""role""#, r#""rôle""#, 1);
            bodies.push(json!([sent.protocol.name(), serde_json::from_str::<Value>(&wrong).unwrap()]));
        }
        let faults: Vec<Vec<String>> =
            serde_json::from_str(&clients::script("sdk_types.py").stdin(json!(bodies).to_string()).ok()).unwrap();
        let (right, wrong) = faults.split_at(faults.len() - 4);
        assert_eq!(right.concat(), [""; 0]);
        assert!(wrong.iter().all(|faults| !faults.is_empty()), "{wrong:?}");
    });
}

#[test]
fn each_compatible_server_gets_requests_that_it_accepts() {
    session(|| {
        let (yog, repo) = (Yog::without_provider(reason), project());
        let on = |maker, provider: &str, model: &str| {
            yog.model.stand_in_for(Server::of(maker));
            two_turns(&yog, &repo, [provider, &yog.model.url(Protocol::OpenAi), model], &[])
        };
        let routed = on(Maker::OpenRouter, "openrouter", "anthropic/claude-sonnet-5");
        assert_has(&routed.body, json!({"cache_control": {"type": "ephemeral"}, "reasoning": {"effort": "high"}}));
        assert_eq!(routed.body["messages"][2]["reasoning_details"].column("text"), [THOUGHT]);

        let deepseek = on(Maker::DeepSeek, "deepseek", "deepseek-v4-pro");
        assert_eq!(deepseek.body["messages"][2]["reasoning_content"], THOUGHT);
        assert!(deepseek.images.is_empty());
        assert_contains(deepseek.last_result(), "You cannot see image");

        assert_eq!(on(Maker::Vllm, "vllm", MODEL).body["messages"][2]["reasoning"], THOUGHT);
        assert_eq!(on(Maker::LlamaCpp, "llama.cpp", "any").body["messages"][2]["reasoning_content"], THOUGHT);
        assert_eq!(on(Maker::Mistral, "mistral", "mistral-large-latest").images.len(), 2);
        let compatible = on(Maker::Gemini, "google", "gemini-3.8-flash");
        assert_eq!(compatible.everything().matches("thought_signature").count(), 2);

        let ollama = two_turns(&yog, &repo, ["ollama", &yog.model.url(Protocol::Ollama), "qwen3"], &[]);
        assert_has(&ollama.body, json!({"think": true, "truncate": false}));
        assert_eq!(ollama.body["options"]["num_ctx"], 32_768);
        assert_eq!(ollama.body["messages"][2]["thinking"], THOUGHT);
    });
}

#[test]
fn a_conversation_moves_between_providers_and_takes_no_reasoning_along() {
    session(|| {
        let (yog, repo) = (Yog::scripted(reason), project());
        let agent = yog.start_in(&repo, "look around");
        yog.finish(&agent);
        let makers = [("deepseek", Maker::DeepSeek), ("mistral", Maker::Mistral)];
        let others = [Protocol::Gemini, Protocol::Responses, Protocol::Ollama, Protocol::Anthropic];
        let all = makers.map(|(name, maker)| (name, maker, Protocol::OpenAi)).into_iter();
        for (name, maker, protocol) in all.chain(others.map(|protocol| ("other", Maker::Plain, protocol))) {
            yog.model.stand_in_for(Server::of(maker));
            cli(&["provider", "add", name, "--url", &yog.model.url(protocol), "--protocol", protocol.name()]).ok();
            cli(&["model", name, MODEL]).ok();
            let before = yog.model.requests().len();
            yog.message(&agent, "and again");
            yog.finish(&agent);
            assert_lacks(&yog.model.requests()[before].everything(), THOUGHT);
        }
        assert_eq!(yog.model.refusals(), [""; 0]);
    });
}

#[test]
fn thinking_that_is_bound_to_a_prompt_is_dropped_once_that_changes_and_a_fork_keeps_the_rest() {
    session(|| {
        let (yog, repo) = (Yog::scripted(reason), project());
        cli(&["model", PROVIDER, "claude-sonnet-5"]).ok();
        let agent = yog.start_in(&repo, "look around");
        yog.finish(&agent);
        yog.edit_config("default", "souls/worker.md", |text| format!("{text}\nBe brief."));
        yog.message(&agent, "and again");
        yog.finish(&agent);
        assert_eq!(yog.model.last().everything().matches(r#""signature""#).count(), 1);

        // An older model's thinking is not bound, so it outlasts a new goal.
        let older = yog.start_with("look around", json!({"directory": repo.dir(), "model": "claude-haiku-4-5"}));
        yog.finish(&older);
        yog.finish(yog.bus.call("Agents.Fork", &[&older, "look again"], json!({})).text("handle"));
        assert_eq!(yog.model.last().everything().matches(r#""signature""#).count(), 3);
        assert_eq!(yog.model.refusals(), [""; 0]);
    });
}

#[test]
fn a_server_that_refuses_a_field_a_limit_or_old_reasoning_is_asked_without() {
    session(|| {
        let yog = Yog::scripted(|request| match request.goal() {
            "limit" if request.body.number("max_tokens") > 8192 => {
                http_error(400, "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens")
            }
            "signature" if request.round() == 0 => think("Hm.").then(bash("true")),
            "signature" if request.everything().contains("Hm.") => {
                http_error(400, "Invalid `signature` in `thinking` block")
            }
            _ => obey(request),
        });
        for goal in ["limit", "signature"] {
            let agent = yog.start(goal);
            yog.finish(&agent);
            let steps = yog.ask("Agents.Steps", &[&agent]);
            assert_eq!(steps.items().last().unwrap()["errors"].items().len(), 1, "{goal}");
        }
        yog.use_protocol(Protocol::OpenAi);
        yog.model.stand_in_for(Server::of(Maker::OpenAi));
        yog.finish(&yog.start("run: true"));
        assert_eq!(yog.model.refusals().len(), 1, "the refusal is remembered");
    });
}

#[test]
fn a_reply_of_nothing_or_of_only_thinking_is_not_sent_back() {
    session(|| {
        let yog = Yog::scripted(|request| match request.prompt() {
            "nothing" => say(""),
            "blanks" => say("\n\n"),
            "only thinking" => think("Hmm."),
            _ => say("Here."),
        });
        for protocol in Protocol::ALL {
            yog.use_protocol(protocol);
            let agent = yog.start("nothing");
            for text in ["blanks", "only thinking", "are you there?"] {
                yog.finish(&agent);
                yog.message(&agent, text);
            }
            assert_has(&yog.finish(&agent), json!({"last_said": "Here."}));
            assert!(!yog.model.last().entries.iter().any(|entry| matches!(entry, Entry::Assistant(..))));
        }
        assert_eq!(yog.model.refusals(), [""; 0]);
    });
}

#[test]
fn a_refusal_is_no_finished_turn() {
    session(|| {
        let yog = Yog::scripted(|_| say("I will").ending(Ending::Refusal));
        for protocol in [Protocol::Anthropic, Protocol::OpenAi, Protocol::Responses, Protocol::Gemini] {
            yog.use_protocol(protocol);
            let agent = yog.rest(&yog.start(protocol.name()));
            assert_has(&agent, json!({"state": "stopped", "stop_reason": "provider", "failure_cause": "refusal"}));
            assert_contains(agent.text("failure"), "yog message");
            assert_eq!(yog.model.requests_for(protocol.name()).len(), 1);
        }
    });
}

/// A chat completion's stream with these deltas.
fn chunks(deltas: Value, end: &str) -> Reply {
    let frame = |delta: &Value| format!("data:{}\r\n", json!({"choices": [{"delta": delta, "finish_reason": ""}]}));
    raw(format!(": keep-alive\n\n{}{end}", deltas.items().iter().map(frame).collect::<String>()))
}

#[test]
fn tool_calls_are_read_however_a_compatible_server_streams_them() {
    session(|| {
        const DONE: &str = "data: [DONE]\n\n";
        let long_id = format!("call_1__thought__{}+/==", "c2ln".repeat(60));
        let signed = long_id.clone();
        let yog = Yog::scripted(move |request| {
            let whole = |id: &str, word: &str| json!({"id": id, "function": {"name": "bash", "arguments": json!({"command": format!("echo {word}")}).to_string()}});
            let at_zero = |mut call: Value| {
                call["index"] = 0.into();
                json!({"tool_calls": [call]})
            };
            let piece = |function: Value| at_zero(json!({"id": "a", "function": function}));
            match request.goal() {
                _ if request.round() > 0 => say("Done."),
                "no index" => chunks(json!([{"tool_calls": [whole("a", "one"), whole("b", "two")]}]), DONE),
                "no index or id" => {
                    chunks(json!([{"tool_calls": [whole("", "one")]}, {"tool_calls": [whole("", "two")]}]), DONE)
                }
                "one index" => chunks(json!([at_zero(whole(&signed, "one")), at_zero(whole("b", "two"))]), DONE),
                "a late name, and parsed arguments" => chunks(
                    json!([
                        piece(json!({"arguments": "{\"command\":"})),
                        piece(json!({"name": "bash", "arguments": "\"echo one\""})),
                        piece(json!({"name": "bash", "arguments": "}"})),
                        {"tool_calls": [{"index": 1, "id": "b", "function": {"name": "bash", "arguments": {"command": "echo two"}}}]},
                    ]),
                    "data: {\"choices\":[{\"delta\":null,\"finish_reason\":\"stop\"}]}",
                ),
                _ => {
                    let message = json!({"content": null, "tool_calls": [whole("a", "one"), whole("b", "two")]});
                    raw(format!("{:#}", json!({"choices": [{"message": message, "finish_reason": "tool_calls"}]})))
                }
            }
        });
        yog.use_protocol(Protocol::OpenAi);
        for goal in ["no index", "no index or id", "a late name, and parsed arguments", "no stream", "one index"] {
            yog.finish(&yog.start(goal));
            let request = yog.model.last();
            let results = request.results();
            assert!(
                results.len() == 2 && results[0].contains("\none\n") && results[1].contains("\ntwo\n"),
                "{goal}: {results:?}"
            );
        }
        assert_eq!(yog.model.last().everything().matches(&long_id).count(), 2, "a gateway's signature is in that id");
    });
}

#[test]
fn a_grandchilds_cache_key_is_short_enough_and_only_servers_that_take_one_get_it() {
    session(|| {
        let yog = Yog::ready();
        yog.use_protocol(Protocol::Responses);
        yog.finish(&yog.start("delegate: delegate: say hello"));
        assert_eq!(yog.model.requests_for("say hello")[0].body.text("prompt_cache_key").len(), 64);
        yog.use_protocol(Protocol::OpenAi);
        yog.finish(&yog.start("say hello"));
        assert_eq!(yog.model.refusals(), [""; 0]);
    });
}

#[test]
fn a_server_that_reports_no_usage_is_estimated_and_budgets_still_bind() {
    session(|| {
        let yog = Yog::scripted(|_| bash("true"));
        yog.use_protocol(Protocol::OpenAi);
        yog.model.stand_in_for(Server { reports_no_usage: true, ..Server::default() });
        let agent = yog.start_with("count", json!({"budget_tokens": 6000}));
        let parked = yog.await_signal(&agent, "budget");
        assert_has(&parked, json!({"tokens_estimated": true}));
        let sent: u64 = yog.model.requests().iter().map(|request| request.tokens()).sum();
        assert!(sent.abs_diff(parked.number("input_tokens") as u64) < sent / 5, "{sent} tokens, and {parked}");
        assert_eq!(yog.model.requests().len(), 2);
        assert_has(&yog.ask("Policy.Spend", &[])[0], json!({"estimated": true, "calls": 2}));
        assert_contains(&cli(&["spend"]).ok(), "yog's estimate");
    });
}

#[test]
fn long_prompts_and_cache_writes_are_priced() {
    session(|| {
        let yog =
            Yog::scripted(|request| say("Done.").usage(request.goal().parse().unwrap(), 10_000).cache_write(100_000));
        let cost = |goal: &str| yog.finish(&yog.start(goal))["cost_usd"].as_f64().unwrap();
        let (root, v1) = (yog.model.url(Protocol::Anthropic), yog.model.url(Protocol::Responses));
        cli(&["provider", "add", "openai", "--url", &v1, "--protocol", "openai_responses"]).ok();
        cli(&["model", "openai", "gpt-6.2-sol"]).ok();
        assert_eq!([cost("200000"), cost("300000")], [0.55, 1.45]);
        cli(&["price", "openai", "gpt-6.2-sol", "10", "10", "--above", "150000"]).ok();
        assert_eq!([cost("100000"), cost("200000")], [0.35, 2.1]);

        write_config("model_calls:\n  cache: 1h\n");
        cli(&["provider", "add", "anthropic", "--url", &root]).ok();
        cli(&["model", "anthropic", "claude-sonnet-5"]).ok();
        assert_eq!(cost("100000"), 0.5);
        assert_eq!(yog.model.last().body["system"][0]["cache_control"]["ttl"], "1h");
    });
}

#[test]
fn a_gateways_token_goes_as_a_bearer() {
    session(|| {
        let yog = Yog::without_provider(obey);
        let start = cli(&["start", "say hello", "--effort", "low"]).env("ANTHROPIC_AUTH_TOKEN", KEY);
        yog.finish(start.env("ANTHROPIC_BASE_URL", yog.model.url(Protocol::Anthropic)).json().text("handle"));
        let request = yog.model.last();
        assert_eq!(
            (&request.headers["authorization"], request.headers.get("x-api-key")),
            (&format!("Bearer {KEY}"), None)
        );
        assert_eq!(request.body["output_config"]["effort"], "low");
    });
}

#[test]
fn model_calls_use_a_proxy_that_has_a_password_and_loopback_goes_direct() {
    session(|| {
        let (yog, proxy) = (Yog::ready(), Model::serve(obey));
        let address = proxy.url(Protocol::Anthropic).replace("//", "//ada:hunter2@");
        let start = |goal: &str| cli(&["start", goal]).env("http_proxy", &address).json().text("handle").to_owned();
        yog.finish(&start("say hello"));
        assert_eq!((yog.model.requests().len(), proxy.requests().len()), (1, 0));

        // Only the proxy is ever given this name, which no resolver knows.
        cli(&["provider", "add", PROVIDER, "--url", "http://model.invalid"]).ok();
        yog.finish(&start("run: env"));
        let request = proxy.last();
        assert_eq!(request.headers["proxy-authorization"], "Basic YWRhOmh1bnRlcjI=");
        assert_contains(request.last_result(), "PATH=");
        assert_lacks(&(request.everything() + &journal::everything()), "hunter2");
    });
}
