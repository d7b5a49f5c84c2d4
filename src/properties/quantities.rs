//! Dollars and seconds, as options give them.

use std::time::{Duration, Instant};

use super::{for_all, for_all_mutations};
use crate::model::spend::Usd;
use crate::model::time::Seconds;

const SAMPLES: &[&str] = &["5", "$0.25", "1e3", "inf", "-0"];

#[test]
fn dollars_are_read_as_written_and_are_finite_and_not_negative() {
    for_all((r"\$?", 0..100_000_000u32), |(sign, cents)| {
        let written = format!("{sign}{}.{:02}", cents / 100, cents % 100);
        assert_eq!(written.parse(), Ok(Usd(f64::from(cents) / 100.0)));
    });

    for_all_mutations(SAMPLES, |text| {
        if let Ok(Usd(dollars)) = text.parse() {
            assert!(dollars.is_finite() && dollars >= 0.0);
        }
    });
}

#[test]
fn seconds_are_read_as_written_and_never_overflow_a_clock() {
    // A float holds quarters exactly.
    for_all(0..4_000_000u64, |quarters| {
        let millis = quarters * 250;
        let written = format!("{}.{:03}", millis / 1000, millis % 1000);
        assert_eq!(written.parse(), Ok(Seconds(Duration::from_millis(millis))));
    });

    for_all_mutations(SAMPLES, |text| {
        if let Ok(Seconds(wait)) = text.parse() {
            assert!(Instant::now().checked_add(wait).is_some());
        }
    });
}
