//! Reading an agent: its transcript, its model calls, its mail and its files, and its place in the list.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

#[test]
fn a_transcript_is_collapsed_until_expanded_and_renders_as_text_markdown_or_json() {
    session(|| {
        let thoughts = format!("First thought.\n{}Last thought.", "Hmm.\n".repeat(40));
        let yog = Yog::scripted(move |request| match request.round() {
            0 => model::think(&thoughts).then(say("Counting.")).then(bash("echo '```'; seq 1070 1120")),
            _ => say("It is **done**."),
        });
        let agent = yog.start("count");
        yog.finish(&agent);
        let transcript = |flags: &[&str]| cli(&["transcript", &agent]).args(flags).ok();
        let shows = |flags: &[&str]| ["Last thought.", "1100"].map(|end| transcript(flags).contains(end));

        assert_eq!(shows(&[]), [false, false]);
        assert_contains(&transcript(&[]), "--expand 2.1");
        assert_contains(&transcript(&[]), "--expand 3.1");
        assert_eq!(shows(&["--expand", "2.1"]), [true, false]);
        assert_eq!(shows(&["--expand", "3"]), [false, true]);
        assert_eq!(shows(&["--full"]), [true, true]);
        cli(&["transcript", &agent, "--expand", "everything"]).exits(1);

        let (collapsed, full) = (yog.ask("Agents.Transcript", &[&agent]), yog.transcript(&agent));
        assert_eq!(serde_json::from_str::<Value>(&transcript(&["--format", "json"])).unwrap(), collapsed);
        for (cut, whole) in collapsed.items().iter().zip(full.items()) {
            let rest = whole.text("text").strip_prefix(cut.text("text")).unwrap();
            assert_eq!(rest.len() as i64, cut["omitted_bytes"].as_i64().unwrap_or(0));
        }

        let markdown = transcript(&["--format", "markdown", "--full"]);
        assert!(markdown.starts_with("## user"), "{markdown}");
        assert_contains(&markdown, "\nIt is **done**.\n");
        // The output holds a fence of three backticks, which must not end its block.
        assert_eq!(markdown.lines().filter(|line| *line == "````").count(), 4, "{markdown}");
    });
}

/// A whole reply in Anthropic's format, most of whose prompt was cached.
fn cached_reply() -> Reply {
    let usage = json!({"input_tokens": 5, "cache_read_input_tokens": 700, "cache_creation_input_tokens": 40});
    let events = [
        json!({"type": "message_start", "message": {"id": "m", "role": "assistant", "model": MODEL, "usage": usage}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Cached."}}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 9}}),
        json!({"type": "message_stop"}),
    ];
    raw(events.map(|event| format!("event: {}\ndata: {event}\n\n", event.text("type"))).concat())
}

#[test]
fn steps_give_each_calls_tokens_time_and_errors_and_step_gives_what_was_sent() {
    session(|| {
        let ((gate, held), attempts) = (Gate::pair(), AtomicUsize::new(0));
        let yog = Yog::scripted(move |_| match attempts.fetch_add(1, Ordering::SeqCst) {
            0 => after(&held).then(bash("echo from the tool")).usage(120, 7),
            1 => http_error(500, "try later"),
            2 => cached_reply(),
            _ => http_error(400, "never again"),
        });
        let agent = yog.start_with("take two steps", json!({"model": "vendor/model:7b"}));
        gate.await_arrivals(1);
        let asked = yog.model.last().arrived;
        assert_eq!(yog.ask("Agents.Steps", &[&agent]).column("state"), ["open"]);
        // File times move in ticks, so the call has to outlast a few.
        await_true("the call to take some time", || asked.elapsed().as_millis() > 100);
        gate.open();
        yog.finish(&agent);
        yog.message(&agent, "once more");
        assert_has(&yog.rest(&agent), json!({"input_tokens": 865, "output_tokens": 16}));

        let steps = cli(&["steps", &agent]).json();
        assert_eq!(steps.column("state"), ["complete", "complete", "failed"]);
        assert_has(&steps[0], json!({"step": 1, "input_tokens": 120, "output_tokens": 7, "errors": []}));
        assert!(
            steps[0].number("duration_ms") >= 80 && steps[0].number("started_usec") < steps[1].number("started_usec")
        );
        assert_has(&steps[1], json!({"input_tokens": 745, "cache_read_tokens": 700, "cache_write_tokens": 40}));
        assert_contains(&steps[1]["errors"].to_string(), "try later");
        assert_contains(&cli(&["steps", &agent]).ok(), "never again");

        let (sent, step) = (&yog.model.requests()[2], cli(&["step", &agent, "2"]).json());
        let request: Value = serde_json::from_str(step.text("request")).unwrap();
        assert_eq!(request["model"], sent.body["model"]);
        assert_eq!(request["tools"].column("name"), sent.body["tools"].column("name"));
        let shown = cli(&["step", &agent, "2"]).ok();
        for text in sent.messages().into_iter().chain([sent.system.as_str()]) {
            assert_contains(&shown, text);
        }
        assert_contains(&shown, "from the tool");
        assert_lacks(&shown, "once more");
        assert_lacks(&shown, KEY);
        assert_contains(&cli(&["step", &agent]).ok(), "once more");
        yog.bus.refused("NotFound", "Agents.Step", &[&agent], json!({"step": 4}));
    });
}

#[test]
fn inbox_shows_unread_mail_in_order_and_files_show_the_agents_own_branch() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let goal = format!("run: {PAUSE}");
        let agent = yog.start_in(&repo, &goal);
        repo.await_pause();
        let messages = ["first", "second\n---\nwith a rule", "third"];
        for text in &messages {
            yog.message(&agent, text);
        }
        let inbox = yog.ask("Agents.Inbox", &[&agent]);
        assert_eq!((inbox.column("text"), inbox.column("from")), (messages.to_vec(), vec!["user"; 3]));
        assert_contains(&cli(&["inbox", &agent]).ok(), "with a rule");
        repo.resume();
        yog.finish(&agent);
        assert_eq!(yog.ask("Agents.Inbox", &[&agent]), json!([]));

        let files = yog.ask("Agents.Files", &[&agent]);
        assert!(["goal.md", "soul.md", "messages/001-user.md"].iter().all(|path| files.column("path").contains(path)));
        assert_eq!(cli(&["files", &agent, "goal.md"]).ok(), goal);
        let page = yog.bus.call("Agents.Files", &[&agent], json!({"after": files[0]["path"], "limit": 2}));
        assert_eq!(page.items(), &files.items()[1..3]);
        for path in ["absent", "messages", "../../repo.git/config", "/goal.md", ""] {
            yog.bus.refused("NotFound", "Agents.Files", &[&agent], json!({"path": path}));
        }
    });
}

#[test]
fn list_draws_children_under_their_parents_with_titles_from_their_goals() {
    session(|| {
        let yog = Yog::scripted(|request| match (request.prompt(), request.round()) {
            ("\n# Lead the work\n\nDetails follow.", 0) => dispatch("delegate: dig").then(dispatch("sweep")),
            _ => obey(request),
        });
        yog.finish(&yog.start("\n# Lead the work\n\nDetails follow."));
        yog.finish(&yog.start("newest"));
        let agents = yog.list();
        let titled = |title: &str| agents.iter().position(|agent| agent["title"] == title).expect(title);
        assert_eq!([titled("newest"), titled("Lead the work"), titled("dig")], [0, 1, titled("delegate: dig") + 1]);

        let listed = cli(&["list"]).ok();
        let branch = |(line, agent): (&str, &Value)| {
            assert_contains(line, agent.text("title"));
            line.split_once(agent.text("handle")).unwrap().0.to_owned()
        };
        let branches = Vec::from_iter(listed.lines().skip(1).zip(&agents).map(branch));
        // Children that are born in one second come in either order.
        let children =
            if titled("sweep") == 4 { ["├─", "│ └─", "└─"] } else { ["├─", "└─", "  └─"] };
        assert_eq!(branches, [&["", ""][..], &children].concat(), "{listed}");
    });
}

#[test]
fn no_reading_command_lets_markup_or_escapes_act() {
    session(|| {
        const TEXT: &str = "Vec<T> && <b>x \x1b]0;owned\x07\x1b[2J\u{9b}1m\u{202e}";
        let yog = Yog::scripted(|request| match (request.prompt(), request.round()) {
            ("fail", _) => http_error(400, TEXT),
            (_, 0) => say(TEXT).then(bash(&format!("echo '{TEXT}' | tee '{TEXT}'; {PAUSE}"))),
            _ => say(TEXT),
        });
        let repo = Repo::new("project");
        let agent = &yog.start_in(&repo, TEXT);
        let on_a_terminal = |command: String| {
            let screen = Cmd::new("script", &["--quiet", "--command", &format!("yog {command}"), "/dev/null"]).ok();
            assert_contains(&screen, "Vec<T> && <b>x");
            for escape in ["\x1b]", "\x07", "\x1b[2J", "\u{9b}", "\u{202e}"] {
                assert_lacks(&screen, escape);
            }
        };
        repo.await_pause();
        yog.message(agent, TEXT);
        on_a_terminal("dump".into());
        on_a_terminal(format!("inbox {agent}"));
        repo.resume();
        yog.finish(agent);
        yog.message(agent, "fail");
        yog.rest(agent);
        yog.bus.call("Agents.Flag", &[agent], json!({"reason": TEXT}));
        let note = yog.ask("Manager.Note", &[TEXT]);
        yog.await_index();

        for verb in ["follow", "transcript --format markdown", "steps", "step", "diff", "diff --stat", "show"] {
            on_a_terminal(format!("{verb} {agent}"));
        }
        let others = ["list", "attention", "search Vec"].map(String::from);
        for other in others {
            on_a_terminal(other);
        }
        on_a_terminal(format!("files {agent} goal.md"));
        on_a_terminal(format!("show {}", note.text("handle")));
        assert_has(&yog.get(agent), json!({"title": TEXT}));
    });
}
