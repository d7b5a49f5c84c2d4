//! "Follow" in `docs/reading.md`: no gap and no repeat, from any cursor.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::*;
use crate::model::examples::assert_rows;
use crate::model::transcript::PartKind::{Message, Summary, Text, Thinking, ToolCall, ToolResult};

/// A conversation as a reader finds it at one moment.
#[derive(Clone, Default)]
struct Moment {
    entries: Vec<Entry>,
    parts: Vec<Vec<Part>>,
    /// The model call that is open, with its events so far. Each event counts as one byte.
    open_call: Option<(u32, Vec<Live>)>,
}

/// In a list of streamed texts, this stands for the start of an attempt.
const ATTEMPT: &str = "(attempt)";
/// This stands for an event with no text, such as a part of a tool call.
const OTHER: &str = "(other)";

impl Moment {
    fn entry(mut self, number: u32, blocks: &[(PartKind, &str)]) -> Self {
        let author = match blocks[0].0 {
            Message => Author::Operator,
            Summary => Author::Engine,
            ToolResult => Author::Tool,
            _ => Author::Model,
        };
        let mut hasher = DefaultHasher::new();
        blocks.hash(&mut hasher);
        self.entries.push(Entry { index: self.parts.len(), number, author, fingerprint: hasher.finish() as i64 });
        let numbered = blocks.iter().zip(1..);
        self.parts.push(numbered.map(|(&(kind, text), block)| Part::new(number, block, kind, text.into())).collect());
        self
    }

    fn streaming(mut self, step: u32, texts: &[&str]) -> Self {
        let event = |text: &&str| match *text {
            ATTEMPT => Live::Attempt,
            OTHER => Live::Other,
            text => Live::Text(text.into()),
        };
        self.open_call = Some((step, [ATTEMPT].iter().chain(texts).map(event).collect()));
        self
    }

    /// Answers one call of Follow. The cursor goes through its text, as a client's does.
    fn follow(&self, cursor: Cursor, most_bytes: usize) -> Vec<(Part, Cursor)> {
        let mut follower = Follower::new(cursor.to_string().parse().unwrap(), most_bytes);
        follower.take_entries(&self.entries, |entry| self.parts[entry.index].clone());
        if let Some((step, events)) = &self.open_call
            && let Some(offset) = follower.wants_step_from(*step)
        {
            follower.take_live(*step, events[offset as usize..].iter().map(|event| (event.clone(), 1)));
        }
        follower.into_pieces()
    }
}

fn asked() -> Moment {
    Moment::default().entry(1, &[(Message, "go")])
}

/// Reads to the end at each moment, and keeps at most `limit` pieces of each answer.
fn read(moments: &[Moment], mut cursor: Cursor, limit: usize) -> Vec<(Part, Cursor)> {
    let mut all = Vec::new();
    for moment in moments {
        loop {
            let mut pieces = moment.follow(cursor, usize::MAX);
            pieces.truncate(limit);
            let Some((_, last)) = pieces.last() else { break };
            cursor = *last;
            all.extend(pieces);
            assert!(all.len() < 100, "the pieces never end: {:?}", all.last());
        }
    }
    all
}

fn listed(pieces: &[(Part, Cursor)]) -> Vec<String> {
    let line = |(part, _): &(Part, Cursor)| match part.kind {
        PartKind::Discarded => "discarded".into(),
        kind => format!("{} {kind} {}", part.part, part.text),
    };
    pieces.iter().map(line).collect()
}

/// Returns the model's text and the other parts that stay on a reader's screen. They are kept apart because text is
/// streamed ahead of the tool calls of its reply.
fn screen(pieces: &[(Part, Cursor)]) -> (String, Vec<&str>) {
    let mut text = String::new();
    let mut others = Vec::new();
    let mut settled_length = 0;
    for (part, _) in pieces {
        match part.kind {
            Text => text += &part.text,
            PartKind::Discarded => text.truncate(settled_length),
            _ => {
                others.push(part.text.as_str());
                settled_length = text.len();
            }
        }
    }
    (text, others)
}

/// Each row has the moments at which a reader looks, and the pieces that it gets.
fn conversations() -> Vec<(&'static str, Vec<Moment>, Vec<&'static str>)> {
    let replied = |text| asked().entry(2, &[(Text, text)]);
    let ran_tool = || asked().entry(2, &[(Text, "Look."), (ToolCall, "ls")]).entry(3, &[(ToolResult, "a")]);
    let around_call = || asked().entry(2, &[(Text, "Before."), (ToolCall, "true"), (Text, "After.")]);
    vec![
        (
            "a conversation that is already there",
            vec![ran_tool(), ran_tool()],
            vec!["1.1 message go", "2.1 text Look.", "2.2 tool_call ls", "3.1 tool_result a"],
        ),
        (
            "thinking is left out",
            vec![asked().entry(2, &[(Thinking, "Hm."), (Text, "Yes.")])],
            vec!["1.1 message go", "2.2 text Yes."],
        ),
        (
            "a reply that is streamed whole",
            vec![
                asked().streaming(1, &["Один, "]),
                asked().streaming(1, &["Один, ", "二, 🦀"]),
                replied("Один, 二, 🦀"),
            ],
            vec!["1.1 message go", "2.1 text Один, ", "2.1 text 二, 🦀"],
        ),
        (
            "a reply that is committed before its end was streamed",
            vec![asked().streaming(1, &["Almost"]), replied("Almost done.")],
            vec!["1.1 message go", "2.1 text Almost", "2.1 text  done."],
        ),
        (
            "text on both sides of a tool call",
            vec![
                asked().streaming(1, &["Before."]),
                asked().streaming(1, &["Before.", OTHER, "After."]),
                around_call(),
            ],
            vec!["1.1 message go", "2.1 text Before.", "2.1 text After.", "2.2 tool_call true"],
        ),
        (
            "text after a tool call that was streamed in part",
            vec![asked().streaming(1, &["Before.", OTHER, "Af"]), around_call()],
            vec!["1.1 message go", "2.1 text Before.Af", "2.2 tool_call true", "2.3 text ter."],
        ),
        (
            "the next model call",
            vec![asked().streaming(1, &["Look."]), ran_tool().streaming(2, &["Done."])],
            vec!["1.1 message go", "2.1 text Look.", "2.2 tool_call ls", "3.1 tool_result a", "4.1 text Done."],
        ),
        (
            "a retry",
            vec![asked().streaming(1, &["False"]), asked().streaming(1, &["False", ATTEMPT, "True"]), replied("True.")],
            vec!["1.1 message go", "2.1 text False", "discarded", "2.1 text True", "2.1 text ."],
        ),
        (
            "a retry before the reader came",
            vec![asked().streaming(1, &["False", ATTEMPT, "True"])],
            vec!["1.1 message go", "2.1 text True"],
        ),
        (
            "a retry that was committed while the reader was away",
            vec![asked().streaming(1, &["False"]), replied("Truly so.")],
            vec!["1.1 message go", "2.1 text False", "discarded", "2.1 text Truly so."],
        ),
        (
            "an interrupt",
            vec![asked().streaming(1, &["Never"]), asked().entry(2, &[(Message, "enough")]).streaming(2, &["Well."])],
            vec!["1.1 message go", "2.1 text Never", "discarded", "2.1 message enough", "3.1 text Well."],
        ),
        (
            "a nudge after a driver died in its call",
            vec![asked().streaming(1, &["Never"]), asked().streaming(2, &["Again"])],
            vec!["1.1 message go", "2.1 text Never", "discarded", "2.1 text Again"],
        ),
    ]
}

#[test]
fn a_reader_gets_each_piece_once() {
    assert_rows(|moments: Vec<Moment>| listed(&read(&moments, Cursor::default(), usize::MAX)), conversations());
}

#[test]
fn a_reader_that_takes_one_piece_at_a_time_gets_the_same() {
    assert_rows(|moments: Vec<Moment>| listed(&read(&moments, Cursor::default(), 1)), conversations());
}

#[test]
fn a_reader_that_leaves_after_any_piece_and_comes_back_at_any_later_moment_ends_with_the_same_screen() {
    for (name, moments, _) in conversations() {
        for back_at in 0..moments.len() {
            let present = read(&moments[..=back_at], Cursor::default(), 1);
            for (index, (_, cursor)) in present.iter().enumerate() {
                let mut away = present[..=index].to_vec();
                away.extend(read(&moments[back_at..=back_at], *cursor, 1));
                assert_eq!(screen(&away), screen(&present), "{name}: from piece {index} to moment {back_at}");
            }
        }
    }
}

#[test]
fn a_reader_begins_again_with_the_summary_only_if_compaction_took_its_place() {
    let before = asked().entry(2, &[(Text, "One.")]);
    let summary = || Moment::default().entry(0, &[(Summary, "So far")]);
    let rows = [
        (
            "its entry is kept",
            summary().entry(2, &[(Text, "One.")]).entry(3, &[(Message, "on")]),
            vec!["3.1 message on"],
        ),
        ("all that was dropped was read", summary().entry(3, &[(Message, "on")]), vec!["3.1 message on"]),
        (
            "an unread entry was dropped",
            summary().entry(4, &[(Text, "Two.")]),
            vec!["0.1 summary So far", "4.1 text Two."],
        ),
        ("its number was reused", summary().entry(2, &[(Text, "Two.")]), vec!["0.1 summary So far", "2.1 text Two."]),
        (
            "the numbers began again",
            summary().entry(1, &[(Message, "on")]),
            vec!["0.1 summary So far", "1.1 message on"],
        ),
    ];
    let (_, cursor) = read(&[before], Cursor::default(), 1).pop().unwrap();
    assert_rows(|after| listed(&read(&[after], cursor, 1)), rows);
}

#[test]
fn after_takes_a_part_an_entry_or_a_cursor_and_nothing_else() {
    let moment = asked().entry(2, &[(Text, "Look."), (ToolCall, "ls")]).entry(3, &[(ToolResult, "a")]);
    let cursor = moment.follow(Cursor::default(), usize::MAX)[2].1.to_string();
    let rows = [
        ("a part", "2.1", "2.2 3.1"),
        ("an entry", "2", "3.1"),
        ("the last entry", "3", ""),
        ("an entry that is yet to come", "9", ""),
        ("a cursor", &cursor, "3.1"),
        ("a word", "next", "InvalidArgs"),
        ("a negative number", "-1", "InvalidArgs"),
        ("a cursor that is not hexadecimal", "1.1:zz", "InvalidArgs"),
        ("a cursor with too few numbers", "1.1:0:0:0:0", "InvalidArgs"),
        ("a cursor with too many numbers", "1.1:0:0:0:0:0:0", "InvalidArgs"),
    ];
    let parts_after = |text: &str| match text.parse() {
        Ok(cursor) => {
            Vec::from_iter(moment.follow(cursor, usize::MAX).into_iter().map(|(part, _)| part.part)).join(" ")
        }
        Err(Error { kind, .. }) => format!("{kind:?}"),
    };
    assert_rows(parts_after, rows);
}

#[test]
fn a_full_answer_ends_with_its_entry_and_streams_nothing_ahead_of_the_rest() {
    let moment = asked().entry(2, &[(Text, "Look."), (ToolCall, "ls")]).streaming(2, &["Next"]);
    let first = moment.follow(Cursor::default(), 1);
    assert_eq!(listed(&first), ["1.1 message go"]);
    let second = moment.follow(first[0].1, 1);
    assert_eq!(listed(&second), ["2.1 text Look.", "2.2 tool_call ls"]);
    assert_eq!(listed(&moment.follow(second[1].1, 1)), ["3.1 text Next"]);
}

#[test]
fn a_long_tool_result_is_collapsed_and_a_long_reply_is_not() {
    let long = "a line\n".repeat(100);
    let pieces =
        asked().entry(2, &[(Text, &long)]).entry(3, &[(ToolResult, &long)]).follow(Cursor::default(), usize::MAX);
    let sizes = Vec::from_iter(pieces[1..].iter().map(|(part, _)| (part.text.lines().count(), part.omitted_bytes)));
    assert_eq!(sizes, [(100, None), (4, Some(96 * 7))]);
}
