//! The names of keys, and what a terminal sends for each.

use super::error::{Result, error};
use super::text::quoted;

const NAMED: &[(&str, &str)] = &[
    ("enter", "\r"),
    ("return", "\r"),
    ("tab", "\t"),
    ("backtab", "\x1b[Z"),
    ("space", " "),
    ("escape", "\x1b"),
    ("esc", "\x1b"),
    ("backspace", "\x7f"),
    ("insert", "\x1b[2~"),
    ("delete", "\x1b[3~"),
    ("pageup", "\x1b[5~"),
    ("pagedown", "\x1b[6~"),
];
const CURSOR: [(&str, char); 6] =
    [("up", 'A'), ("down", 'B'), ("right", 'C'), ("left", 'D'), ("home", 'H'), ("end", 'F')];
const FUNCTION: [&str; 12] = ["OP", "OQ", "OR", "OS", "[15~", "[17~", "[18~", "[19~", "[20~", "[21~", "[23~", "[24~"];

/// Returns what a terminal sends for a key. In `application` mode, which full-screen programs set, the cursor keys have
/// other codes.
pub fn encode(name: &str, application: bool) -> Result<String> {
    if name.chars().count() == 1 {
        return Ok(name.to_owned());
    }
    // The limit on the length bounds the recursion.
    if name.len() < 24
        && let Some(key) = strip_modifier(name, ["m-", "alt-", "alt+"])
    {
        return Ok(format!("\x1b{}", encode(key, application)?));
    }
    let code = match strip_modifier(name, ["c-", "ctrl-", "ctrl+"]) {
        Some(key) => control_code(key),
        None => named_code(name, application),
    };
    code.ok_or_else(|| {
        error!(
            InvalidArgs,
            "{} is not a key; use Enter, Tab, Escape, Backspace, Delete, Space, Up, Down, Left, Right, Home, End, PageUp, PageDown, F1 to F12, one character, C-x or M-x",
            quoted(name)
        )
    })
}

/// Returns the rest of `name` if it begins with one of a modifier's spellings, in any letter case.
fn strip_modifier<'a>(name: &'a str, spellings: [&str; 3]) -> Option<&'a str> {
    spellings.iter().find_map(|spelling| {
        let (start, rest) = name.split_at_checked(spelling.len())?;
        start.eq_ignore_ascii_case(spelling).then_some(rest)
    })
}

fn control_code(key: &str) -> Option<String> {
    match key.to_ascii_uppercase().as_bytes() {
        [letter @ b'@'..=b'_'] => Some(char::from(letter & 0x1f).into()),
        _ => None,
    }
}

fn named_code(name: &str, application: bool) -> Option<String> {
    let name = name.to_ascii_lowercase().replace(['_', '-'], "");
    if let Some((_, code)) = NAMED.iter().find(|(known, _)| *known == name) {
        return Some((*code).to_owned());
    }
    if let Some((_, letter)) = CURSOR.iter().find(|(known, _)| *known == name) {
        let introducer = if application { 'O' } else { '[' };
        return Some(format!("\x1b{introducer}{letter}"));
    }
    let number: usize = name.strip_prefix('f')?.parse().ok()?;
    let code = FUNCTION.get(number.checked_sub(1)?)?;
    Some(format!("\x1b{code}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_read_in_their_usual_spellings() {
        let keys = [
            ("Enter", "\r"),
            ("C-c", "\x03"),
            ("Ctrl+D", "\x04"),
            ("page_up", "\x1b[5~"),
            ("M-Left", "\x1b\x1b[D"),
            ("F5", "\x1b[15~"),
            ("q", "q"),
        ];
        for (name, code) in keys {
            assert_eq!(encode(name, false).unwrap(), code, "{name}");
        }
        assert_eq!(encode("up", true).unwrap(), "\x1bOA");
        assert!(["", "F0", "F13", "C-", "C-é", "Entr"].iter().all(|name| encode(name, false).is_err()));
    }
}
