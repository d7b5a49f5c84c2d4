//! Says where a file comes nearest to lines that it does not have.

use crate::model::text::{clip, head};

/// How many of the wanted lines are compared with each place in the file. The longest are taken.
const SAMPLES: usize = 6;
/// The most lines of the nearest place that are shown.
const SHOWN_LINES: usize = 20;

/// Describes the nearest match in a sentence and numbered lines. It follows a sentence that says that there was no
/// match.
pub fn describe(file: &[&str], wanted: &[&str]) -> String {
    let Some(start) = nearest(file, wanted) else { return "Nothing in the file comes near it.".into() };
    let found = &file[start..file.len().min(start + wanted.len())];
    let differs = found.iter().zip(wanted).position(|(found, wanted)| found != wanted).unwrap_or(0);
    let is_spacing = found
        .iter()
        .flat_map(|line| line.split_whitespace())
        .eq(wanted.iter().flat_map(|line| line.split_whitespace()));
    let how = if is_spacing { ", only in white space" } else { "" };
    let shown = found.iter().zip(start + 1..).skip(differs.saturating_sub(SHOWN_LINES / 2)).take(SHOWN_LINES);
    let shown: String = shown.map(|(line, number)| format!("\n{number}\t{}", clip(line, 400))).collect();
    format!(
        "The nearest match is at line {}, and first differs in line {}{how}:{shown}",
        start + 1,
        start + differs + 1
    )
}

fn nearest(file: &[&str], wanted: &[&str]) -> Option<usize> {
    let mut samples: Vec<(usize, &str)> = wanted.iter().map(|line| head(line.trim(), 200)).enumerate().collect();
    samples.sort_by_key(|(_, line)| std::cmp::Reverse(line.len()));
    samples.truncate(SAMPLES);
    let score = |start: usize| -> f64 {
        let likeness = |(at, sample): &(usize, &str)| match file.get(start + at).map(|line| head(line.trim(), 200)) {
            Some(line) if !sample.is_empty() && line.contains(sample) => 1.0,
            Some(line) => strsim::sorensen_dice(line, sample),
            None => 0.0,
        };
        samples.iter().map(likeness).sum::<f64>() / samples.len() as f64
    };
    let best = (0..file.len()).rev().map(|start| (start, score(start))).max_by(|a, b| a.1.total_cmp(&b.1))?;
    (best.1 > 0.25).then_some(best.0)
}

/// Words line numbers for a sentence, as in "lines 2, 6".
pub fn lines(numbers: impl ExactSizeIterator<Item = usize>) -> String {
    let word = if numbers.len() == 1 { "line" } else { "lines" };
    let more = if numbers.len() > 10 { " and more" } else { "" };
    format!("{word} {}{more}", Vec::from_iter(numbers.take(10).map(|number| number.to_string())).join(", "))
}
