//! A strategy that damages good input. Purely random text would seldom get past a parser's first check.

use std::ops::Range;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

const INVISIBLE: &[&str] = &["\0", "\n", "\r\n", "\t", " ", "\u{a0}", "\u{feff}", "\u{202e}", "\u{fffc}", "\x1b[2J"];
const NOT_ASCII: &[&str] = &["é", "İ", "ß", "語", "🦀", "\u{301}", "٣"];
const PUNCTUATION: &[&str] =
    &["-", "+", ".", "..", ":", "/", "\\", "\"", "'", "`", "*", "%", "%2F", "#", "$", "(", ")", "[", "]", "{", "}"];
const NUMBERS: &[&str] =
    &["0", "4294967295", "18446744073709551615", "99999999999999999999999", "ffffffffffffffff", "1e999", "nan"];

/// A part of a text whose length is not known yet.
#[derive(Debug, Clone)]
struct Span {
    start: Index,
    bytes: usize,
}

impl Span {
    fn within(&self, text: &str) -> Range<usize> {
        let start = text.floor_char_boundary(self.start.index(text.len() + 1));
        start..text.floor_char_boundary(start + self.bytes)
    }
}

#[derive(Debug, Clone)]
enum Edit {
    Replace(&'static str),
    Repeat(usize),
}

fn spans() -> impl Strategy<Value = Span> {
    let bytes = prop_oneof![Just(0), 0..=1usize, 0..=4usize, 0..=40usize];
    (any::<Index>(), bytes).prop_map(|(start, bytes)| Span { start, bytes })
}

/// Gives one of the samples, with up to three parts cut out, repeated or replaced.
pub fn mutations(samples: &'static [&'static str]) -> impl Strategy<Value = String> {
    let edit = prop_oneof![
        1 => Just(Edit::Replace("")),
        1 => (2..5usize).prop_map(Edit::Repeat),
        1 => (select(samples), spans()).prop_map(|(other, span)| Edit::Replace(&other[span.within(other)])),
        3 => select([INVISIBLE, NOT_ASCII, PUNCTUATION, NUMBERS].concat()).prop_map(Edit::Replace),
    ];
    (select(samples), vec((spans(), edit), 1..=3)).prop_map(|(sample, edits)| {
        let mut text = sample.to_owned();
        for (span, edit) in edits {
            let range = span.within(&text);
            let replacement = match edit {
                Edit::Replace(other) => other.to_owned(),
                Edit::Repeat(times) => text[range.clone()].repeat(times),
            };
            text.replace_range(range, &replacement);
        }
        text
    })
}
