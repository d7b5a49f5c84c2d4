//! When conversations are packed.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::time::Usec;

/// With more trees than this at rest and not packed, a start would be noticeably slower.
const CROWD: usize = 16;
/// How many of a crowd, the latest, keep their usual time.
const SPARED: usize = 4;
/// How long the others of a crowd rest before they are packed. A gate may still send work back within this time.
const LEAST_REST: Duration = Duration::from_secs(120);

/// Returns when each of a workspace's trees at rest is to be packed, given when each was last touched.
pub fn packing_times(touched: &[Usec], pack_after: Duration) -> Vec<Usec> {
    let mut latest_first = touched.to_vec();
    latest_first.sort_by_key(|time| std::cmp::Reverse(*time));
    let newest_of_crowd = (touched.len() > CROWD).then(|| latest_first[SPARED]);
    let time = |touched: &Usec| {
        let is_crowded = newest_of_crowd.is_some_and(|newest| *touched <= newest);
        touched.after(if is_crowded { pack_after.min(LEAST_REST) } else { pack_after })
    };
    touched.iter().map(time).collect()
}

/// The conversations of all workspaces, once Gc has packed them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Packed {
    pub conversations: u64,
    /// What all workspaces take on the disk.
    pub bytes: u64,
    /// Why something is not packed or collected.
    pub failure: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn at(second: usize) -> Usec {
        Usec(second as i64 * 1_000_000)
    }

    #[test]
    fn a_few_trees_each_rest_for_the_set_time() {
        let touched = Vec::from_iter((0..CROWD).map(at));
        assert_eq!(packing_times(&touched, HOUR), Vec::from_iter(touched.iter().map(|time| time.after(HOUR))));
    }

    #[test]
    fn of_a_crowd_only_the_latest_rest_that_long() {
        let times = packing_times(&Vec::from_iter((0..20).map(at)), HOUR);
        assert_eq!([times[0], times[15], times[16]], [at(120), at(135), at(3616)]);
    }

    #[test]
    fn a_crowd_delays_no_tree_past_the_set_time() {
        let times = packing_times(&Vec::from_iter((0..20).map(at)), Duration::from_secs(1));
        assert_eq!(times, Vec::from_iter((1..21).map(at)));
    }
}
