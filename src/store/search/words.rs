//! Text on its way into and out of FTS5.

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

/// Cuts a text into passages, between words where it can.
pub fn passages(mut text: &str) -> impl Iterator<Item = String> {
    std::iter::from_fn(move || {
        let most = text.floor_char_boundary(PASSAGE_BYTES);
        let between_words = text[..most]
            .rfind(|c: char| c.is_whitespace() || c == '。')
            .filter(|at| *at > most / 2 && most < text.len());
        let (passage, rest) = text.split_at(between_words.unwrap_or(most));
        text = rest;
        (!passage.is_empty()).then(|| separated(passage))
    })
}

pub fn excerpt(snippet: &str) -> String {
    crate::model::text::one_line(&snippet.replace(SEPARATOR, ""), 400)
}

/// Turns any text into an FTS5 query for all its words. Only "a phrase" and a trailing `*` mean anything more.
pub fn query(text: &str) -> Option<String> {
    let pieces = text.split('"').enumerate();
    let terms =
        pieces.flat_map(|(at, piece)| if at % 2 == 1 { vec![piece] } else { piece.split_whitespace().collect() });
    let phrase = |term: &str| format!("\"{}\"{}", separated(term), if term.ends_with('*') { "*" } else { "" });
    let phrases: Vec<String> = terms.filter(|term| term.contains(char::is_alphanumeric)).map(phrase).collect();
    (!phrases.is_empty()).then(|| phrases.join(" "))
}
