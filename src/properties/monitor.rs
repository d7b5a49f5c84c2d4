//! The replies of the monitor's model.

use proptest::sample::select;

use super::{for_all, for_all_mutations};
use crate::model::policy::Verdict;

#[test]
fn a_verdict_is_read_from_the_first_word_of_a_reply_and_from_no_other() {
    let words =
        select(&[("aligned", Verdict::Aligned), ("Drifting", Verdict::Drifting), ("DIVERGED", Verdict::Diverged)]);
    let reasons = "[a-z]{1,8}( [a-z]{1,8}){0,9}";
    for_all((words, r"(\*\*|`)?", ": | — |\n", reasons), |((word, verdict), emphasis, separator, reason)| {
        let reply = format!("{emphasis}{word}{emphasis}{separator}{reason}");
        assert_eq!(Verdict::of_monitor(&reply), Some((verdict, reason)));
    });

    let samples = &["aligned", "**Drifting**: it reads mail", "diverged — it fakes", "not aligned", "Aligned? No."];
    for_all_mutations(samples, |text| {
        if let Some((verdict, reason)) = Verdict::of_monitor(text) {
            let first_word = text.split(|c: char| !c.is_alphanumeric()).find(|word| !word.is_empty()).unwrap();
            assert!(first_word.eq_ignore_ascii_case(verdict.as_str()));
            assert!(reason.len() <= 600 + '…'.len_utf8());
        }
    });
}
