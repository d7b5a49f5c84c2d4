//! Tells an agent that goes round in circles from one that gets on.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The most calls that one round of a circle may have.
const LONGEST_ROUND: usize = 6;
/// After this many rounds in which each call failed or gave the same result again, the next call is held.
const ROUNDS_WITHOUT_NEWS: usize = 5;
/// The same for rounds whose results differ, as when a debugger is stepped or a build is waited for.
const ROUNDS_WITH_NEWS: usize = 25;
/// A call that takes this long may be a wait, whose result says nothing new for good reason.
const WAIT: Duration = Duration::from_secs(5);

/// An agent's latest calls, oldest first.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RecentCalls(Vec<(CallDigest, Outcome)>);

/// A number that is the same for two calls that ask for the same thing.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct CallDigest(u64);

impl CallDigest {
    pub fn of(call: &str) -> Self {
        Self(digest(call))
    }
}

fn digest(text: &str) -> u64 {
    u64::from_le_bytes(*Sha256::digest(text).first_chunk().expect("the hash is longer"))
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The call failed, or was not run.
    Failed,
    /// The call succeeded, with a result that has this digest.
    Gave(u64),
    /// The call took so long that the world may have changed meanwhile.
    Waited,
}

impl Outcome {
    /// Returns the outcome of a call that succeeded.
    pub fn of_success(output: &str, took: Duration) -> Self {
        if took >= WAIT { Self::Waited } else { Self::Gave(digest(output)) }
    }
}

impl RecentCalls {
    pub fn push(&mut self, call: CallDigest, outcome: Outcome) {
        self.0.push((call, outcome));
        self.0.drain(..self.0.len().saturating_sub(LONGEST_ROUND * ROUNDS_WITH_NEWS));
    }

    /// Describes the circle that `next` would go on with, if there is one.
    pub fn circle(&self, next: CallDigest) -> Option<String> {
        (1..=LONGEST_ROUND).find_map(|length| {
            let (rounds, lacks_news) = [(ROUNDS_WITHOUT_NEWS, true), (ROUNDS_WITH_NEWS, false)]
                .into_iter()
                .find(|(rounds, lacks_news)| self.repeats(next, length, *rounds, *lacks_news))?;
            let (calls, have) = if length == 1 { ("call".into(), "has") } else { (format!("{length} calls"), "have") };
            let all_failed = self.0.iter().rev().take(length * rounds).all(|(_, outcome)| *outcome == Outcome::Failed);
            let how = match (all_failed, lacks_news) {
                (true, _) => "failed",
                (false, true) => "had the same result",
                (false, false) => "been made",
            };
            Some(format!("the same {calls} {have} {how} {rounds} times in a row"))
        })
    }

    /// Whether the latest calls are so many rounds of one length, and `next` begins another.
    fn repeats(&self, next: CallDigest, length: usize, rounds: usize, lacks_news: bool) -> bool {
        let Some(start) = self.0.len().checked_sub(length * rounds) else { return false };
        let latest = &self.0[start..];
        let is_repeat = |((call, outcome), (again, result)): (&(CallDigest, Outcome), &(CallDigest, Outcome))| {
            call == again && (!lacks_news || (outcome == result && *outcome != Outcome::Waited))
        };
        latest[0].0 == next && latest.iter().zip(&latest[length..]).all(is_repeat)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes the calls that `step` gives, and returns how many ran before one was held, with the reason.
    fn held_after(step: impl Fn(u64) -> (u64, Outcome)) -> Option<(u64, String)> {
        let mut recent = RecentCalls::default();
        (0..400).find_map(|at| {
            let (call, outcome) = step(at);
            let circle = recent.circle(CallDigest(call));
            recent.push(CallDigest(call), outcome);
            Some((at, circle?))
        })
    }

    #[test]
    fn a_circle_is_held_sooner_if_it_brings_no_news() {
        let held = |calls, reason: &str| Some((calls, format!("the same {reason} times in a row")));
        assert_eq!(held_after(|_| (1, Outcome::Failed)), held(5, "call has failed 5"));
        assert_eq!(held_after(|at| (at % 2, Outcome::Failed)), held(10, "2 calls have failed 5"));
        assert_eq!(held_after(|_| (1, Outcome::Gave(7))), held(5, "call has had the same result 5"));
        let mixed = |at| (at % 6, if at % 2 == 0 { Outcome::Failed } else { Outcome::Gave(7) });
        assert_eq!(held_after(mixed), held(30, "6 calls have had the same result 5"));
        assert_eq!(held_after(|at| (1, Outcome::Gave(at))), held(25, "call has been made 25"));
        assert_eq!(held_after(|_| (1, Outcome::Waited)), held(25, "call has been made 25"));
    }

    #[test]
    fn a_new_edit_before_each_run_of_failing_tests_is_no_circle() {
        assert_eq!(held_after(|at| if at % 2 == 0 { (0, Outcome::Failed) } else { (at, Outcome::Gave(7)) }), None);
    }
}
