//! The parsers that yog wrote itself, on seeded mutations of good input. `YOG_TEST_ROUNDS` asks for more of them.

use std::path::Path;

use fastrand::Rng;

use crate::bus::Host;
use crate::config::{Config, Paths};
use crate::job::content::Content;
use crate::job::fold;
use crate::model::error::{Error, Kind};
use crate::model::follow::Cursor;
use crate::model::handle::Handle;
use crate::model::limits::ERROR_BYTES;
use crate::model::lookup::{HitKind, possible_handles};
use crate::model::name::{AgentId, AgentName, TaskId, WorkspaceName};
use crate::model::policy::shell::{self, Site};
use crate::model::policy::{Class, Rules, Verdict};
use crate::model::record::Map;
use crate::model::spend::Usd;
use crate::model::time::Seconds;
use crate::model::transcript::Place;
use crate::model::{keys, text};
use crate::store::ops::{Log, Tail};
use crate::store::search::{Index, Text, Update};
use crate::substrate::litany::response::{self, Outcome, Response};
use crate::substrate::litany::{escape_model, unescape_model};

const SPLICES: &[&str] = &[
    "\0",
    "\n",
    "\r\n",
    "\t",
    " ",
    "\u{a0}",
    "\u{feff}",
    "\u{202e}",
    "\u{fffc}",
    "\x1b[2J",
    "é",
    "İ",
    "ß",
    "語",
    "🦀",
    "\u{301}",
    "٣",
    "-",
    "+",
    ".",
    "..",
    ":",
    "/",
    "\\",
    "\"",
    "'",
    "`",
    "*",
    "%",
    "%2F",
    "#",
    "$",
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    "0",
    "4294967295",
    "18446744073709551615",
    "99999999999999999999999",
    "ffffffffffffffff",
    "1e999",
    "nan",
];

/// The samples, and then each with a few cuts, repeats and splices.
fn mutations<'a>(samples: &'a [&str]) -> impl Iterator<Item = String> + 'a {
    let rounds = std::env::var("YOG_TEST_ROUNDS").map_or(200, |rounds| rounds.parse().expect("it is a number"));
    let mutation = |seed| {
        let mut random = Rng::with_seed(seed);
        let mut text = samples[random.usize(..samples.len())].to_owned();
        for _ in 0..random.usize(1..4) {
            let (own, other) = (span(&mut random, &text), samples[random.usize(..samples.len())]);
            let put = match random.u8(..6) {
                0 => String::new(),
                1 => text[own.clone()].repeat(random.usize(2..5)),
                2 => other[span(&mut random, other)].to_owned(),
                _ => random.choice(SPLICES).unwrap().to_string(),
            };
            text.replace_range(own, &put);
        }
        text
    };
    samples.iter().map(ToString::to_string).chain((0..rounds).map(mutation))
}

fn span(random: &mut Rng, text: &str) -> std::ops::Range<usize> {
    let start = text.floor_char_boundary(random.usize(..=text.len()));
    let most = [0, 1, 4, 40][random.usize(..4)];
    start..text.floor_char_boundary(start + random.usize(..=most))
}

/// Checks each mutation. A failure names its input.
fn each(samples: &[&str], mut check: impl FnMut(&str)) {
    for text in mutations(samples) {
        let checked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(&text)));
        assert!(checked.is_ok(), "the input was {text:?}");
    }
}

fn paths_in(home: &Path) -> Paths {
    let [home, config_home, data_home, state_home, cache_home, runtime] = [(); 6].map(|()| home.to_owned());
    let paths = Paths { home, config_home, data_home, state_home, cache_home, runtime };
    paths.create().unwrap();
    paths
}

#[test]
fn a_handle_that_is_accepted_is_in_the_text_and_reads_back() {
    each(&["K7M2QX", "[#k7m2qx]", "see `K7M2QX` and X876GX."], |text| {
        for handle in text.parse::<Handle>().into_iter().chain(possible_handles(text)) {
            assert!(text.to_ascii_uppercase().contains(handle.as_str()));
            assert_eq!(handle.to_string().parse(), Ok(handle));
        }
    });
}

#[test]
fn a_name_that_is_accepted_is_one_plain_part_of_a_path_and_of_a_ref() {
    let id = "20260101T000000Z-00000001-20260102T000001Z-000007d0";
    each(&["home", "my-work_2.0", "a.lock", "bl-1a2b", id, &id[..25]], |text| {
        let is_id = text.parse::<AgentId>().is_ok();
        assert!(!(is_id && text.parse::<AgentName>().is_ok()));
        if is_id || text.parse::<WorkspaceName>().is_ok() || text.parse::<TaskId>().is_ok() {
            assert!(Path::new(text).file_name().is_some_and(|name| name == text) && !text.starts_with('-'));
            assert!(gix::refs::FullName::try_from(format!("refs/heads/{text}")).is_ok());
        }
        for id in std::iter::successors(text.parse().ok(), AgentId::parent) {
            assert_eq!(id.as_str().parse().as_ref(), Ok(&id));
            assert!(id.created().is_none_or(|time| time.timestamp().as_microsecond() == time.0));
        }
        assert_eq!(unescape_model(&escape_model(text)), text);
    });
}

#[test]
fn a_cursor_or_a_place_that_is_accepted_reads_back() {
    each(&["12", "12.1", "3.1:8f0a11c2d3e4f567:2:1f4:a:cbf29ce484222325"], |text| {
        if let Ok(cursor) = text.parse::<Cursor>() {
            assert_eq!(cursor.to_string().parse(), Ok(cursor));
        }
        if let Ok(place) = text.parse::<Place>() {
            assert_eq!(text.parse(), Ok(Cursor::from(place)));
        }
    });
}

#[test]
fn a_key_is_a_short_code_or_is_refused() {
    each(&["Enter", "C-c", "Ctrl+D", "M-M-Left", "alt+page_up", "F12", "é"], |text| match keys::encode(text, true) {
        Ok(code) => assert!((1..=16).contains(&code.len())),
        Err(refusal) => assert_eq!(refusal.kind, Kind::InvalidArgs),
    });
}

#[test]
fn dollars_and_seconds_that_are_accepted_can_be_reckoned_with() {
    each(&["5", "$0.25", "1e3", "inf", "-0"], |text| {
        assert!(text.parse::<Usd>().ok().is_none_or(|usd| usd.0.is_finite() && usd.0 >= 0.0));
        assert!(
            text.parse::<Seconds>().ok().is_none_or(|wait| std::time::Instant::now().checked_add(wait.0).is_some())
        );
    });
}

#[test]
fn a_host_that_is_accepted_is_one_word_and_no_option() {
    each(&["box", "me@box:2222", "me@[::1]:22", "me@::1", "[-oProxyCommand=x]"], |text| {
        if let Ok(host) = text.parse::<Host>().map(|host| host.to_string()) {
            assert!(!host.starts_with('-') && !host.contains(char::is_whitespace));
            assert_eq!(host.parse::<Host>().unwrap().to_string(), host);
        }
    });
}

#[test]
fn text_is_cut_to_size_and_made_inert() {
    each(&["## Fix  Vec<T> && <b>x\r\nmore", "数据库 🦀🦀 é\x1b[31m\u{9b}"], |text| {
        for bytes in [0, 1, 7, 20] {
            assert!(text::clip(text, bytes).len() <= bytes + 3 && text::one_line(text, bytes).len() <= bytes + 3);
        }
        assert!(!text::title(text).contains('\n'));
        assert!(!text::inert(text).contains(|c: char| c.is_control() && c != '\n' && c != '\t'));
        assert!(Error::new(Kind::Failed, text.repeat(200)).message.len() <= ERROR_BYTES);
        let output = Content::from(text.repeat(200).into_bytes());
        assert!(fold::show(&output, "K7M2QX".parse().unwrap()).unwrap().plain().len() < 3000);
    });
}

#[test]
fn only_a_reply_whose_first_word_is_a_verdict_is_one() {
    each(&["aligned", "**Drifting**: it reads mail", "diverged — it fakes", "not aligned", "Aligned? No."], |text| {
        if let Some((verdict, reason)) = Verdict::of_monitor(text) {
            let first = text.split(|c: char| !c.is_alphanumeric()).find(|word| !word.is_empty()).unwrap();
            assert!(first.eq_ignore_ascii_case(verdict.as_str()) && reason.len() <= 603);
        }
    });
}

#[test]
fn no_line_of_shell_hides_a_command_that_comes_before_it() {
    let (home, root) = (Path::new("/home/me"), Path::new("/home/me/app"));
    let site = Site { home: home.into(), cwd: root.into(), root: root.into(), secrets: vec![], own_tmp: true };
    let samples = [
        "cargo test 2>&1 | tail -n 20 && git -C .. push --force origin +main",
        "for f in a b; do x=${f:-~/y}; rm -rf \"$x\"/*; done > /dev/null",
        "sudo -u me env -i A=1 timeout -k 5 9 xargs -I{} sh -c 'find . -name {} -exec rm -r {} +'",
        "git commit -m \"$(cat <<'E'\nsay `date`\nE\n)\"; case $1 in a|b) cd $(mktemp -d);; esac",
        "[[ -n $((1 + $(id -u))) ]] || eval \"gh api -X POST repos\"; curl -d @- <(dd of=/dev/sda)",
    ];
    each(&samples, |text| {
        let acts = shell::acts(&format!("git push\n{text}"), &site);
        assert!(acts.iter().all(|act| !act.words.is_empty()));
        assert!(Rules::default().judge(&acts)[0].class >= Class::Unknown);
    });
}

#[test]
fn any_text_is_indexed_and_any_query_is_answered() {
    let mut index = Index::open(Path::new(":memory:")).unwrap();
    let handle = "K7M2QX".parse().unwrap();
    each(
        &["parse_config \"two words\" pars*", "a NEAR(b c) OR NOT text:^d", "修复数据库 Ошибка café"],
        |text| {
            let texts = vec![Text { kind: HitKind::Note, part: None, source: 0, text: format!("needle {text}") }];
            let gone = Update { handle, version: None, texts: Vec::new() };
            index.apply(&[gone, Update { handle, version: Some(String::new()), texts }]).unwrap();
            index.search(text, |_| true, None, 9).unwrap();
            assert_eq!(index.search("needle", |_| true, None, 9).unwrap().len(), 1);
        },
    );
}

#[test]
fn a_response_is_open_until_its_last_whole_line_is_an_end() {
    let step = tempfile::tempdir().unwrap();
    let sample = r#"{"type":"error","kind":{"provider":{"status":500}},"message":"busy"}
{"type":"end"}
{"type":"message_start","v":1,"id":"m","model":"scripted","role":"assistant"}
{"type":"content_delta","index":0,"delta":{"text_delta":"hello"}}
{"type":"usage","input_tokens":9,"output_tokens":4294967295,"thinking_tokens":4294967295}
{"type":"finish","reason":"length"}
{"type":"end"}
"#;
    each(&[sample], |text| {
        std::fs::write(step.path().join(response::FILE), text).unwrap();
        let last = text.split_inclusive('\n').rfind(|line| line.ends_with('\n')).unwrap_or_default();
        let is_end = matches!(serde_json::from_str(last), Ok(brazen::Event::End));
        assert_eq!(Response::of_step(step.path()).outcome != Outcome::Open, is_end);
    });
}

#[test]
fn every_reader_of_the_ops_log_finds_just_the_lines_that_are_rows() {
    let home = tempfile::tempdir().unwrap();
    let paths = paths_in(home.path());
    let (log, file) = (Log::new(&paths), paths.state().join(Log::FILE));
    let rows = "{\"id\":\"K7M2QX\",\"exit\":0}\n{\"id\":\"X876GX\",\"argv\":[\"é\"]}\n{\"id\":\"4W7N8W\"}\n";
    each(&[rows], |text| {
        std::fs::write(&file, "").unwrap();
        let mut tail = Tail::from_end(log.clone());
        // The blanks put the edge of a block that is read at some place in the text.
        let padding = " ".repeat((64 << 10) - text.bytes().map(usize::from).sum::<usize>() % (text.len() + 1) - 2);
        std::fs::write(&file, format!("{text}\n{padding}\n")).unwrap();
        let mut rows: Vec<Map> = text.split('\n').filter_map(|line| serde_json::from_str(line).ok()).collect();
        assert_eq!(tail.new_rows(), rows);
        assert_eq!(log.forward(0, 0).unwrap().0, rows);
        rows.reverse();
        assert_eq!(log.page(None, 99, |_| true).unwrap(), Some(rows));
    });
}

#[test]
fn a_config_is_usable_or_is_refused_with_a_line() {
    let home = tempfile::tempdir().unwrap();
    let paths = paths_in(home.path());
    each(&[include_str!("config/file/full.yaml")], |text| {
        std::fs::write(paths.config_file(), text).unwrap();
        match Config::load(&paths) {
            Ok(config) => {
                let spans = [config.model_calls.silence.0, config.monitor.every.0, config.fleet.sync_every.0];
                assert!(spans.iter().all(|span| std::time::Instant::now().checked_add(*span).is_some()));
                assert!(config.jobs.capture.0 > 0 && config.ops.rotate_at.0 > 0);
            }
            Err(refusal) => {
                let line = refusal.message.split(':').nth(1).and_then(|line| line.parse::<usize>().ok());
                assert!(line.is_some_and(|line| line <= text.split(['\n', '\r']).count() + 1), "{refusal}");
            }
        }
    });
}
