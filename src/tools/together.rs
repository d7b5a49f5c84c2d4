//! Runs the calls of one reply side by side, as far as they only read.

use super::{Answer, Call, Granted, acts};
use crate::model::error::Result;
use crate::model::policy::JudgedCall;
use crate::verbs::policy::calls;

/// The tools whose calls can take long, and touch nothing but files.
const TOOLS: [&str; 4] = ["bash", "read_file", "grep", "glob"];
const MOST_AT_ONCE: usize = 8;

/// Whether the calls after this one may run beside it.
pub fn can_lead(call: &Call<'_>, judged: &JudgedCall) -> bool {
    TOOLS.contains(&call.name) && judged.only_reads()
}

/// Answers `first`, which [can lead](can_lead), and with it the `later` calls up to the first that must wait its turn.
/// Each has its own verdict before any of them runs. The answers are in the calls' order.
pub fn answer<'a>(
    first: Call<'a>,
    judged: JudgedCall,
    later: impl Iterator<Item = Call<'a>>,
) -> Result<Vec<Result<Answer>>> {
    let granted = Granted::to(first.cx, first.agent)?;
    let can_follow = |call: &Call<'_>| TOOLS.contains(&call.name) && granted.run_of(call.name).is_some();
    let mut passed = vec![(first, judged)];
    for call in later.take(MOST_AT_ONCE - 1).take_while(can_follow) {
        let asked = call.asked();
        // A repeat may be part of a circle, which shows only once the earlier call has its result.
        if passed.iter().any(|(earlier, _)| earlier.asked().digest() == asked.digest()) {
            break;
        }
        let Some(judged) = calls::judge_early(call.cx, call.agent, &asked, |site| acts(call.cx, &asked, site))? else {
            break;
        };
        passed.push((call, judged));
    }
    let ran = std::thread::scope(|scope| {
        let others =
            Vec::from_iter(passed[1..].iter().map(|(call, judged)| scope.spawn(|| call.run(judged, &granted))));
        let own = first.run(&passed[0].1, &granted);
        let others = others.into_iter().map(|other| other.join().expect("a tool's panic ends the driver"));
        Vec::from_iter([own].into_iter().chain(others))
    });
    Ok(passed.iter().zip(ran).map(|((call, _), ran)| call.conclude(ran?)).collect())
}
