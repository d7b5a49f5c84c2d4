//! What a typed line means while a call is held or a question is open.

use crate::model::agent::Held;

#[derive(Debug, PartialEq)]
pub enum Answer {
    Once,
    /// It passes every call of this kind that the agent makes.
    Always,
    Unconfined,
    /// It has the reason, if one was given.
    Refuse(Option<String>),
}

/// Reads an answer to a held call. A pass must be the whole line, since "yes, but first…" is no consent.
pub fn answer(line: &str) -> Option<Answer> {
    let line = line.trim();
    let (word, rest) =
        line.split_at(line.find(|c: char| c.is_whitespace() || ",.:;!".contains(c)).unwrap_or(line.len()));
    let rest = rest.trim_start_matches(|c: char| c.is_whitespace() || ",.:;!".contains(c));
    match (word.to_lowercase().as_str(), rest) {
        ("y" | "yes", "") => Some(Answer::Once),
        ("always", "") => Some(Answer::Always),
        ("unconfined", "") => Some(Answer::Unconfined),
        ("n" | "no", "") => Some(Answer::Refuse(None)),
        ("no", reason) => Some(Answer::Refuse(Some(reason.to_owned()))),
        _ => None,
    }
}

/// Returns the choice that a number stands for, or else the line itself.
pub fn choice(line: String, question: &Held) -> String {
    let chosen = line.trim().parse::<usize>().ok().and_then(|number| question.choices.get(number.checked_sub(1)?));
    chosen.cloned().unwrap_or(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_yes_passes_a_call() {
        for (line, wanted) in [
            (" Yes. ", Some(Answer::Once)),
            ("yes, but first run the tests", None),
            ("always use tabs", None),
            ("nobody asked", None),
            ("NO", Some(Answer::Refuse(None))),
            ("no, open a pull request", Some(Answer::Refuse(Some("open a pull request".into())))),
        ] {
            assert_eq!(answer(line), wanted, "{line}");
        }
    }
}
