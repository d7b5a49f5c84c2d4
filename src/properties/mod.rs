//! Property tests of the parsers that yog wrote itself.
//!
//! Each test has two halves. Good input that proptest builds must be read as the value that it was built from, so a
//! parser cannot pass by refusing everything. Damaged input must be refused, or read as something that is safe to use.

mod config;
mod cursors;
mod handles;
mod hosts;
mod keys;
mod litany;
mod monitor;
mod mutation;
mod names;
mod ops_log;
mod quantities;
mod search;
mod shell;
mod text;

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestRunner};

const DEFAULT_CASES: u32 = 200;

/// Runs `check` on values from `strategy`, and reports the smallest one on which it panics.
///
/// The values are the same in every run. `YOG_TEST_ROUNDS` sets their number.
#[track_caller]
fn for_all<S: Strategy>(strategy: S, check: impl Fn(S::Value)) {
    let cases = match std::env::var("YOG_TEST_ROUNDS") {
        Ok(rounds) => rounds.parse().expect("YOG_TEST_ROUNDS is a number"),
        Err(_) => DEFAULT_CASES,
    };
    let config = Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&strategy, |value| {
        check(value);
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
}

/// Runs `check` on each sample as it is, and then on damaged copies of the samples.
#[track_caller]
fn for_all_mutations(samples: &'static [&'static str], check: impl Fn(&str)) {
    for sample in samples {
        // The test harness shows this only if the test fails.
        println!("checking the sample {sample:?}");
        check(sample);
    }
    for_all(mutation::mutations(samples), |text| check(&text));
}
