//! Taking times side by side, and printing them.

use std::time::Duration;

/// Sorted, in milliseconds.
pub struct Samples(Vec<f64>);

/// Runs the contenders in turn, so that a change in the machine's load falls on all alike.
///
/// The first round only warms them up, and each round begins with the next contender.
pub fn interleaved<const N: usize>(rounds: usize, contenders: [&dyn Fn() -> Duration; N]) -> [Samples; N] {
    let mut times = [(); N].map(|()| Vec::new());
    for round in 0..=rounds {
        for at in (0..N).map(|offset| (round + offset) % N) {
            times[at].push(contenders[at]());
        }
    }
    times.map(|times| Samples::of(times.into_iter().skip(1)))
}

impl Samples {
    pub fn of(times: impl Iterator<Item = Duration>) -> Self {
        let mut times: Vec<f64> = times.map(|time| time.as_secs_f64() * 1000.0).collect();
        times.sort_by(f64::total_cmp);
        Self(times)
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    fn percentile(&self, percent: usize) -> f64 {
        self.0[(self.0.len() - 1) * percent / 100]
    }

    pub fn print(&self, label: &str) {
        let (count, low, high) = (self.0.len(), self.percentile(10), self.percentile(90));
        row(label, self.median(), "ms", &format!("median of {count}; p10 {low:.1}, p90 {high:.1}"));
    }
}

pub fn row(label: &str, value: f64, unit: &str, note: &str) {
    let decimals = if value.abs() < 10.0 { 2 } else { 1 };
    println!("{}", format!("  {label:28}{value:9.decimals$} {unit:4}{note}").trim_end());
}

/// A figure with its target. A miss is printed and fails nothing: the machine may just be busy.
pub fn at_most(label: &str, value: f64, unit: &str, target: f64) {
    let outcome = if value <= target { "met" } else { "MISSED" };
    row(label, value, unit, &format!("target: at most {target} {unit}, {outcome}"));
}
