//! Cutting text to size, and keeping it from acting on whatever shows it.

use std::borrow::Cow;

/// Returns the longest start of `text` that fits in `bytes`.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// Returns `text` if it fits in `bytes`, and otherwise as much as fits and an ellipsis.
pub fn clip(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes { text.into() } else { format!("{}…", head(text, bytes).trim_end()).into() }
}

/// Returns the start of `text` on one line, with each run of white space as one blank.
pub fn one_line(text: &str, bytes: usize) -> String {
    let mut line = String::new();
    for word in text.split_whitespace() {
        if line.len() > bytes {
            break;
        }
        if !line.is_empty() {
            line.push(' ');
        }
        line.push_str(head(word, bytes + 4));
    }
    clip(&line, bytes).into_owned()
}

/// Does what [`one_line`] does, but marks where each line of a command ends. Otherwise a comment would seem to swallow
/// the lines after it.
pub fn command_line(command: &str, bytes: usize) -> String {
    let lines = command.split('\n').map(|line| one_line(line, bytes)).filter(|line| !line.is_empty());
    clip(&Vec::from_iter(lines.take(bytes)).join(" ⏎ "), bytes).into_owned()
}

/// Returns a goal's first line, without the marks of a Markdown heading.
pub fn title(goal: &str) -> String {
    let first = goal.trim_start_matches('\u{feff}').lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or("");
    let heading = first.trim_start_matches('#').strip_prefix(' ');
    one_line(heading.unwrap_or(first), 100)
}

/// Quotes and shortens outside text for an error message.
pub fn quoted(text: &str) -> String {
    format!("{:?}", clip(text, 120))
}

/// Whether a character can drive a terminal, or change the order or the lines in which text is shown.
fn acts(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Writes those characters in JSON or N-Quads as escapes, which mean the same and cannot drive a terminal.
pub fn inert_json(json: &str) -> Cow<'_, str> {
    if !json.contains(acts) {
        return json.into();
    }
    json.chars().map(|c| if acts(c) { format!("\\u{:04x}", c as u32) } else { c.into() }).collect::<String>().into()
}

/// Shows control characters as their symbols, so that they cannot drive a terminal. Newlines and tabs stay.
pub fn inert(text: &str) -> Cow<'_, str> {
    if !text.contains(acts) {
        return text.into();
    }
    let symbol = |c: char| match c {
        _ if !acts(c) => c,
        '\0'..='\x1f' => char::from_u32(0x2400 + c as u32).expect("the control pictures are characters"),
        _ => char::REPLACEMENT_CHARACTER,
    };
    text.replace("\r\n", "\n").chars().map(symbol).collect::<String>().into()
}

/// Escapes text for Pango markup, which notifications use too.
pub fn markup(text: &str) -> String {
    inert(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Returns the length of `bytes` without an incomplete last character.
pub fn complete_utf8(bytes: &[u8]) -> usize {
    let is_start = |at: &usize| {
        std::str::from_utf8(&bytes[*at..]).is_err_and(|cut| cut.valid_up_to() == 0 && cut.error_len().is_none())
    };
    (bytes.len().saturating_sub(3)..bytes.len()).find(is_start).unwrap_or(bytes.len())
}

/// Quotes text as one word for a shell.
pub fn shell_word(text: &str) -> String {
    let plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:,+@%".contains(c));
    if plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// Writes a number with its noun, as in `1 agent` or `2 agents`.
pub fn count(n: impl TryInto<u64>, noun: &str) -> String {
    match n.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        n => format!("{n} {noun}s"),
    }
}

/// Lists the first few names, and says how many more there are.
pub fn some_of(names: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let mut names = names.into_iter();
    let first = Vec::from_iter(names.by_ref().take(5).map(|name| one_line(&name.to_string(), 160))).join(", ");
    match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

/// Writes a size as people read it: `512 B`, `2.4 KiB`, `64.0 MiB`.
pub fn size(bytes: u64) -> String {
    match [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(|(shift, _)| bytes >> shift > 0) {
        Some((shift, unit)) => format!("{:.1} {unit}", bytes as f64 / (1u64 << shift) as f64),
        None => format!("{bytes} B"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_shown_and_not_obeyed() {
        assert_eq!(inert("a\x1b[2J\x07\0\r\n\tb\u{9b}\r"), "a␛[2J␇␀\n\tb\u{fffd}␍");
    }

    #[test]
    fn a_title_is_the_first_line_as_typed() {
        assert_eq!(title("\u{feff}\r\n## Fix  Vec<T> && <b>x\r\nmore"), "Fix Vec<T> && <b>x");
        assert_eq!(title("#12 is broken"), "#12 is broken");
        assert_eq!(title(&"é".repeat(500)), format!("{}…", "é".repeat(50)));
    }
}
