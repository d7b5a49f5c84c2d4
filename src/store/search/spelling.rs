//! What else a word of a search may stand for.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

/// The lengths of the words that are corrected. A shorter one is one slip away from too many others.
const CORRECTED: RangeInclusive<usize> = 4..=24;

/// Words that say nothing about a text.
const FILLERS: &str = "a about after all an and any are as at be been before but by can could did do does for from had \
    has have how i if in into is it its me my no not of on one or our so some than that the their them then there \
    these they this to too up us was we were what when where which while who why will with would you your";

pub fn is_filler(word: &str) -> bool {
    FILLERS.split(' ').any(|filler| filler.eq_ignore_ascii_case(word))
}

/// Returns the noun in -y of a verb, or the verb of such a noun. Porter's stemmer keeps `expiry` from `expired`.
pub fn other_form(word: &str) -> Option<String> {
    let stem = ["y", "ing", "ed", "es", "e", "s"].iter().find_map(|ending| word.strip_suffix(ending)).unwrap_or(word);
    let is_long_word = stem.len() >= 5 && stem.chars().all(|c| c.is_ascii_alphabetic());
    is_long_word.then(|| if word.ends_with('y') { stem.to_owned() } else { format!("{stem}y") })
}

/// Lists the words that are one slip of the fingers away: a letter too many, too few or wrong, or two swapped.
///
/// A word with a digit has none, since the next handle or error code is another thing altogether.
pub fn slips(word: &str) -> BTreeSet<String> {
    let letters = Vec::from_iter(word.chars());
    if !CORRECTED.contains(&letters.len()) || !letters.iter().all(|c| c.is_alphabetic() || *c == '_') {
        return BTreeSet::new();
    }
    let mut words = BTreeSet::new();
    for at in 0..=letters.len() {
        let (start, end) = letters.split_at(at);
        let mut add = |middle: &[char], rest: &[char]| words.insert(String::from_iter([start, middle, rest].concat()));
        for letter in 'a'..='z' {
            add(&[letter], end);
            add(&[letter], end.get(1..).unwrap_or_default());
        }
        if let [_, rest @ ..] = end {
            add(&[], rest);
        }
        if let [one, other, rest @ ..] = end {
            add(&[*other, *one], rest);
        }
    }
    words
}
