//! Text on its way into and out of FTS5.

use crate::model::text::head;

/// A zero-width space. It separates tokens, and is taken out again before anyone sees the text.
const SEPARATOR: char = '\u{200b}';
/// Making an excerpt takes time in the length of a passage, so long texts are cut into several.
const PASSAGE_BYTES: usize = 8 << 10;

/// Whether `c` is of a script that puts no blank between words, or between a word and its endings.
fn is_unspaced(c: char) -> bool {
    matches!(c as u32,
        0x0e00..=0x109f // Thai, Lao, Tibetan, Myanmar
        | 0x1780..=0x17ff // Khmer
        | 0x2e80..=0x9fff | 0xf900..=0xfaff | 0xff66..=0xff9f | 0x20000..=0x3ffff // Han and kana
        | 0xac00..=0xd7af // Hangul
    )
}

/// Makes each character of such a script a token, so that any run of them is found as a phrase.
fn separated(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            // SQLite's text functions stop at a NUL.
            '\0' => out.push(' '),
            _ if is_unspaced(c) => out.extend([SEPARATOR, c, SEPARATOR]),
            _ => out.push(c),
        }
    }
    out
}

/// Cuts a text into pieces of at most `bytes`: after a line or a sentence where it can, and else between words.
pub fn pieces(mut text: &str, bytes: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let start = head(text, bytes);
        let after = |end: &str| start.rfind(end).map(|at| at + end.len()).filter(|at| *at > start.len() / 2);
        let cut = ["\n", ". ", "。", " ", "\t"].into_iter().find_map(after).filter(|_| start.len() < text.len());
        let (piece, rest) = text.split_at(cut.unwrap_or(start.len()));
        text = rest;
        (!piece.is_empty()).then_some(piece)
    })
}

pub fn passages(text: &str) -> impl Iterator<Item = String> {
    pieces(text, PASSAGE_BYTES).map(separated)
}

/// Turns text from the index back into what was written.
pub fn as_written(text: &str) -> String {
    text.replace(SEPARATOR, "")
}

/// Splits a search into its words and its "phrases in quotes".
pub fn terms(text: &str) -> Vec<&str> {
    let pieces = text.split('"').enumerate();
    let terms =
        pieces.flat_map(|(at, piece)| if at % 2 == 1 { vec![piece] } else { piece.split_whitespace().collect() });
    terms.filter(|term| term.contains(char::is_alphanumeric)).collect()
}

/// Writes a term in FTS5's query language. Only a trailing `*` means anything there.
pub fn phrase(term: &str) -> String {
    format!("\"{}\"{}", separated(term), if term.ends_with('*') { "*" } else { "" })
}
